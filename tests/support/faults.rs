//! Wraps the warehouse, the lake and the queue, so that a test can fail or delay any call.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::BoxFuture;
use tidemark_core::format::{Layout, Rows};
use tidemark_core::lake::{Entry, Lake, Upload};
use tidemark_core::model::{SqlType, Value};
use tidemark_core::run::{Message, Queue};
use tidemark_core::warehouse::{Connection, Dialect, Driver, Sql, Table};
use tidemark_core::{Error, Result};
use tokio::sync::mpsc::Sender;

use super::openrowset::StandIn;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    /// The call has no effect.
    Before,
    /// The call takes effect, and its reply is lost.
    After,
}

pub struct Call<'a> {
    pub kind: &'static str,
    /// The statement or path.
    pub about: &'a str,
    /// Whether any worker has a transaction open, so that another writer would wait.
    pub in_transaction: bool,
}

type Hook = Arc<dyn Fn(Call<'_>) -> BoxFuture<'static, Option<Fault>> + Send + Sync>;

#[derive(Default)]
pub struct Faults {
    hook: Mutex<Option<Hook>>,
    transactions: AtomicUsize,
    rewording: Mutex<Option<(&'static str, &'static str)>>,
}

impl Faults {
    pub fn set(&self, hook: impl Fn(Call<'_>) -> BoxFuture<'static, Option<Fault>> + Send + Sync + 'static) {
        *self.hook.lock().unwrap() = Some(Arc::new(hook));
    }

    pub fn decide(&self, decide: impl Fn(Call<'_>) -> Option<Fault> + Send + Sync + 'static) {
        self.set(move |call| Box::pin(std::future::ready(decide(call))));
    }

    /// Replaces a part of every query, for an answer that the test server would never give.
    pub fn reword(&self, from: &'static str, to: &'static str) {
        *self.rewording.lock().unwrap() = Some((from, to));
    }

    pub fn clear(&self) {
        *self.hook.lock().unwrap() = None;
    }

    async fn around<T>(
        &self,
        kind: &'static str,
        about: &str,
        call: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let hook = self.hook.lock().unwrap().clone();
        let in_transaction = self.transactions.load(Ordering::SeqCst) > 0;
        let fault = match hook {
            Some(hook) => hook(Call { kind, about, in_transaction }).await,
            None => None,
        };
        match fault {
            None => return call.await,
            Some(Fault::After) => drop(call.await),
            Some(Fault::Before) => {}
        }
        Err(Error::transient(format!("an injected fault in {kind}")))
    }
}

pub struct Faulty<T>(pub T, pub Arc<Faults>);

#[async_trait]
impl Driver for Faulty<(Arc<dyn Driver>, Arc<StandIn>)> {
    async fn connect(&self) -> Result<(Box<dyn Connection>, &'static dyn Dialect)> {
        let (inner, dialect) = self.1.around("connect", "", self.0.0.connect()).await?;
        let (faults, stand_in) = (self.1.clone(), self.0.1.clone());
        Ok((Box::new(FaultyConnection { inner, faults, stand_in, in_transaction: false }), dialect))
    }

    async fn export(&self, sql: &str, layout: Arc<Layout>, out: Sender<Rows>) -> Result<()> {
        self.1.around("export", sql, self.0.0.export(sql, layout, out)).await
    }

    async fn run_script(&self, sql: &str) -> Result<Table> {
        self.0.0.run_script(sql).await
    }
}

struct FaultyConnection {
    inner: Box<dyn Connection>,
    faults: Arc<Faults>,
    stand_in: Arc<StandIn>,
    in_transaction: bool,
}

impl FaultyConnection {
    fn note(&mut self, in_transaction: bool) {
        match (std::mem::replace(&mut self.in_transaction, in_transaction), in_transaction) {
            (false, true) => self.faults.transactions.fetch_add(1, Ordering::SeqCst),
            (true, false) => self.faults.transactions.fetch_sub(1, Ordering::SeqCst),
            _ => 0,
        };
    }
}

impl Drop for FaultyConnection {
    fn drop(&mut self) {
        self.note(false);
    }
}

#[async_trait]
impl Connection for FaultyConnection {
    async fn batch(&mut self, sql: &str) -> Result<()> {
        // The pool's own test of an idle connection comes by the wall clock, not by the seed.
        if sql == "SELECT 1" {
            return self.inner.batch(sql).await;
        }
        let statements = self.stand_in.rewrite(sql);
        let all = async {
            for statement in &statements {
                self.inner.batch(statement).await?;
            }
            Ok(())
        };
        self.faults.around("sql", sql, all).await?;
        self.note(
            sql.starts_with("BEGIN") || (self.in_transaction && !["COMMIT", "ROLLBACK"].contains(&sql)),
        );
        Ok(())
    }

    async fn execute(&mut self, sql: &Sql) -> Result<i64> {
        self.faults.around("sql", &sql.text, self.inner.execute(sql)).await
    }

    async fn query(&mut self, sql: &Sql) -> Result<Table> {
        let text = self
            .faults
            .rewording
            .lock()
            .unwrap()
            .map_or(sql.text.clone(), |(from, to)| sql.text.replace(from, to));
        self.faults.around("sql", &sql.text, self.inner.query(&Sql { text, ..sql.clone() })).await
    }

    async fn fetch(&mut self, sql: &str, layout: Arc<Layout>, out: Sender<Rows>) -> Result<()> {
        self.faults.around("fetch", sql, self.inner.fetch(sql, layout, out)).await
    }

    async fn insert(&mut self, table: &str, types: &[SqlType], rows: Vec<Vec<Value<'static>>>) -> Result<()> {
        self.faults.around("insert", table, self.inner.insert(table, types, rows)).await
    }
}

#[async_trait]
impl Lake for Faulty<Arc<dyn Lake>> {
    async fn create(&self, path: &str) -> Result<Box<dyn Upload>> {
        Ok(Box::new(Faulty(self.1.around("create", path, self.0.create(path)).await?, self.1.clone())))
    }

    async fn read(&self, path: &str) -> Result<Option<Bytes>> {
        self.1.around("read", path, self.0.read(path)).await
    }

    async fn list(&self, folder: &str) -> Result<Vec<Entry>> {
        self.1.around("list", folder, self.0.list(folder)).await
    }

    async fn delete(&self, path: &str) -> Result<()> {
        self.1.around("delete", path, self.0.delete(path)).await
    }

    fn location(&self) -> String {
        self.0.location()
    }
}

#[async_trait]
impl Upload for Faulty<Box<dyn Upload>> {
    async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.1.around("write", "", self.0.write(bytes)).await
    }

    async fn commit(self: Box<Self>) -> Result<bool> {
        self.1.around("commit", "", self.0.commit()).await
    }
}

#[async_trait]
impl Queue for Faulty<Arc<dyn Queue>> {
    async fn send(&self, message: Message, delay: Duration) -> Result<()> {
        self.1.around("send", "", self.0.send(message, delay)).await
    }

    fn patience(&self) -> Duration {
        self.0.patience()
    }

    fn poll_interval(&self) -> Duration {
        self.0.poll_interval()
    }
}
