//! What every operation works with.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};

use uuid::Uuid;

use super::install;
use crate::clock::{Clock, Timestamp};
use crate::lake::Lake;
use crate::model::{Shape, TableName};
use crate::warehouse::{Scope, Session, Warehouse};
use crate::{Error, Result};

/// Rows to move and rows moved by this process, for a progress bar.
#[derive(Default)]
pub struct Meter {
    expected: AtomicI64,
    done: AtomicI64,
}

impl Meter {
    pub fn expect(&self, rows: i64) {
        self.expected.fetch_add(rows, Ordering::Relaxed);
    }

    pub fn advance(&self, rows: usize) {
        self.done.fetch_add(rows as i64, Ordering::Relaxed);
    }

    /// Done, and expected.
    pub fn read(&self) -> (i64, i64) {
        (self.done.load(Ordering::Relaxed), self.expected.load(Ordering::Relaxed))
    }
}

type Shapes = Arc<HashMap<TableName, Shape>>;

pub struct Context {
    pub warehouse: Warehouse,
    pub clock: Arc<dyn Clock>,
    pub meter: Meter,
    lake: Option<Arc<dyn Lake>>,
    is_installed: AtomicBool,
    shapes: tokio::sync::Mutex<Option<(Uuid, Shapes)>>,
}

impl Context {
    pub fn new(warehouse: Warehouse, lake: Option<Arc<dyn Lake>>, clock: Arc<dyn Clock>) -> Arc<Self> {
        Arc::new(Self {
            warehouse,
            lake,
            clock,
            meter: Meter::default(),
            is_installed: false.into(),
            shapes: None.into(),
        })
    }

    pub fn now(&self) -> Timestamp {
        self.clock.now()
    }

    pub fn lake(&self) -> Result<&Arc<dyn Lake>> {
        self.lake
            .as_ref()
            .ok_or_else(|| Error::invalid("this needs the lake; pass --lake or set TIDEMARK_LAKE"))
    }

    /// A session on a warehouse that has this release's control tables.
    pub async fn session(&self) -> Result<Session> {
        let mut session = self.warehouse.session().await?;
        if !self.is_installed.load(Ordering::Relaxed) {
            install::require(&mut session).await?;
            self.is_installed.store(true, Ordering::Relaxed);
        }
        Ok(session)
    }

    pub async fn transaction(&self) -> Result<Session> {
        let mut session = self.session().await?;
        session.begin().await?;
        Ok(session)
    }

    /// Every table's shape at some time during `run`, read once. It may be out of date, so it
    /// serves only to see that a table needs nothing.
    pub async fn shapes_during(&self, run: Uuid, session: &mut Session) -> Result<Shapes> {
        let mut known = self.shapes.lock().await;
        if let Some((_, shapes)) = known.as_ref().filter(|(of, _)| *of == run) {
            return Ok(shapes.clone());
        }
        let shapes = session.shapes(Scope::All).await?.into_iter().map(|shape| (shape.name.clone(), shape));
        Ok(known.insert((run, Arc::new(shapes.collect()))).1.clone())
    }
}
