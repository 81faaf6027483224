//! A connection on loan. One that is left mid-statement or mid-transaction is closed, not reused.

use std::sync::Arc;

use deadpool::managed::Object;
use tokio::sync::mpsc::{self, Sender};

use super::pool::Connector;
use super::{Dialect, FromValue, Row, Scope, Sql};
use crate::format::{Layout, Rows};
use crate::model::{Shape, SqlType, TableName, Value};
use crate::{Error, Result};

pub struct Session {
    pub dialect: &'static dyn Dialect,
    open: Option<Object<Connector>>,
    /// Whether a call has failed or was abandoned.
    is_spoilt: bool,
    transaction: Transaction,
}

#[derive(Clone, Copy, PartialEq)]
enum Transaction {
    None,
    Open,
    /// The server may have rolled it back, and a further statement would then commit on its own.
    InDoubt,
}

impl Drop for Session {
    fn drop(&mut self) {
        if self.is_spoilt || self.transaction != Transaction::None {
            drop(self.open.take().map(Object::take));
        }
    }
}

/// Runs one call on the connection, and remembers if it failed or was abandoned.
macro_rules! call {
    ($session:ident.$method:ident($($argument:expr),*)) => {{
        let before = ($session.is_spoilt, $session.transaction);
        $session.transaction = match $session.transaction {
            Transaction::InDoubt => return Err(Error::transient("an earlier statement of this transaction failed")),
            Transaction::Open => Transaction::InDoubt,
            Transaction::None => Transaction::None,
        };
        $session.is_spoilt = true;
        let open = $session.open.as_mut().expect("present until dropped");
        let outcome = open.0.$method($($argument),*).await;
        if outcome.is_ok() {
            ($session.is_spoilt, $session.transaction) = before;
        }
        outcome
    }};
}

impl Session {
    pub(super) fn new(open: Object<Connector>) -> Self {
        Self { dialect: open.1, open: Some(open), is_spoilt: false, transaction: Transaction::None }
    }

    pub async fn batch(&mut self, sql: &str) -> Result<()> {
        call!(self.batch(sql))
    }

    pub async fn batches(
        &mut self,
        statements: impl IntoIterator<Item = String, IntoIter: Send>,
    ) -> Result<()> {
        for statement in statements {
            self.batch(&statement).await?;
        }
        Ok(())
    }

    pub async fn execute(&mut self, sql: impl Into<Sql>) -> Result<i64> {
        call!(self.execute(&sql.into()))
    }

    pub async fn query(&mut self, sql: impl Into<Sql>) -> Result<Vec<Row>> {
        Ok(call!(self.query(&sql.into()))?.into_rows().collect())
    }

    pub async fn row(&mut self, sql: impl Into<Sql>) -> Result<Row> {
        self.query(sql).await?.pop().ok_or_else(|| Error::failed("a query that gives one row gave none"))
    }

    /// The first value of the first row, if there is one and it is not NULL.
    pub async fn scalar<T: FromValue>(&mut self, sql: impl Into<Sql>) -> Result<Option<T>> {
        self.query(sql).await?.first().map_or(Ok(None), |row| row.get(0))
    }

    /// Counts the rows of `from`, which may end in a WHERE clause.
    pub async fn count(&mut self, from: &str) -> Result<i64> {
        self.row(format!("SELECT {}(*) FROM {from}", self.dialect.count())).await?.get(0)
    }

    pub async fn any(&mut self, from: &str) -> Result<bool> {
        Ok(!self.query(self.dialect.first(1, &format!("1 FROM {from}"))).await?.is_empty())
    }

    pub async fn fetch(&mut self, sql: &str, layout: Arc<Layout>, out: Sender<Rows>) -> Result<()> {
        call!(self.fetch(sql, layout, out))
    }

    /// Hands each batch of a result to `each` as it arrives.
    pub async fn for_each(
        &mut self,
        sql: &str,
        layout: Arc<Layout>,
        mut each: impl FnMut(Rows) -> Result<()>,
    ) -> Result<()> {
        let (sender, mut receiver) = mpsc::channel(1);
        let consume = async {
            while let Some(rows) = receiver.recv().await {
                each(rows)?;
            }
            Ok(())
        };
        tokio::try_join!(self.fetch(sql, layout, sender), consume).map(drop)
    }

    pub async fn insert(
        &mut self,
        table: &str,
        types: &[SqlType],
        rows: Vec<Vec<Value<'static>>>,
    ) -> Result<()> {
        call!(self.insert(table, types, rows))
    }

    /// Dropping the session before [`Self::commit`] rolls back.
    pub async fn begin(&mut self) -> Result<()> {
        if self.transaction == Transaction::None {
            self.transaction = Transaction::Open;
        }
        self.batch(self.dialect.begin()).await
    }

    pub async fn commit(&mut self) -> Result<()> {
        self.end("COMMIT").await
    }

    pub async fn roll_back(&mut self) -> Result<()> {
        self.end("ROLLBACK").await
    }

    async fn end(&mut self, statement: &str) -> Result<()> {
        self.batch(statement).await?;
        self.transaction = Transaction::None;
        Ok(())
    }

    pub async fn shapes(&mut self, scope: Scope<'_>) -> Result<Vec<Shape>> {
        self.dialect.catalog().shapes(self, scope).await
    }

    pub async fn find_shape(&mut self, name: &TableName) -> Result<Option<Shape>> {
        Ok(self.shapes(Scope::Table(name)).await?.pop())
    }

    pub async fn shape(&mut self, name: &TableName) -> Result<Shape> {
        self.find_shape(name).await?.ok_or_else(|| {
            Error::not_found(format!(
                "table {name} does not exist, or this login cannot see it; if it was renamed, \
                 run `tidemark table set {name} --renamed-to NEW`, and if it was dropped, create it again"
            ))
        })
    }

    pub async fn exists(&mut self, name: &TableName) -> Result<bool> {
        self.any(&self.dialect.object_named(name)).await
    }
}
