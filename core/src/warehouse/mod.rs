//! The database, at the level of statements. Code above this never asks which one it has.

mod catalog;
mod dialect;
mod hazard;
mod mssql;
mod pool;
mod session;
mod sqlite;
mod table;

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::mpsc::Sender;

pub use catalog::{Catalog, Index, Scope, Size};
pub use dialect::{Dialect, LakeScan, LakeSource};
pub use hazard::{Act, Hazard};
pub use mssql::TSql;
pub use pool::{Warehouse, with_retries};
pub use session::Session;
pub use table::{FromValue, Row, Table};

use crate::Result;
use crate::credential::Identity;
use crate::format::{Layout, Rows};
use crate::lake::Lake;
use crate::model::{SqlType, Value};

/// A statement with its parameters, which the text calls `@P1`, `@P2` and so on.
#[derive(Debug, Clone, Default)]
pub struct Sql {
    pub text: String,
    pub params: Vec<Value<'static>>,
}

impl Sql {
    pub fn bind(mut self, value: impl Into<Value<'static>>) -> Self {
        self.params.push(value.into());
        self
    }

    /// Adds a parameter and returns its name. NULL is written out, as it has no type to send.
    pub fn parameter(&mut self, value: Value<'static>) -> String {
        if value.is_null() {
            return "NULL".to_owned();
        }
        self.params.push(value);
        format!("@P{}", self.params.len())
    }
}

impl<T: Into<String>> From<T> for Sql {
    fn from(text: T) -> Self {
        Self { text: text.into(), params: Vec::new() }
    }
}

/// Closing a connection rolls back its open transaction.
#[async_trait]
pub trait Connection: Send {
    /// Runs statements whose effect lasts for the connection: DDL, options, transactions.
    async fn batch(&mut self, sql: &str) -> Result<()>;
    /// Returns the number of rows that the statement itself changed.
    async fn execute(&mut self, sql: &Sql) -> Result<i64>;
    async fn query(&mut self, sql: &Sql) -> Result<Table>;
    /// Sends the result in batches, and fails if `out` is closed before the end.
    async fn fetch(&mut self, sql: &str, layout: Arc<Layout>, out: Sender<Rows>) -> Result<()>;
    /// Fills a work table whose columns have the [`Dialect::work_type`] of each of `types`.
    async fn insert(&mut self, table: &str, types: &[SqlType], rows: Vec<Vec<Value<'static>>>) -> Result<()>;
}

#[async_trait]
pub trait Driver: Send + Sync {
    async fn connect(&self) -> Result<(Box<dyn Connection>, &'static dyn Dialect)>;
    /// As [`Connection::fetch`], on a connection of its own that is made for reading in bulk.
    async fn export(&self, sql: &str, layout: Arc<Layout>, out: Sender<Rows>) -> Result<()>;
    /// Runs SQL that a user wrote, and returns its last result with every value exact.
    async fn run_script(&self, sql: &str) -> Result<Table>;
}

#[derive(Clone, Default)]
pub struct DriverOptions {
    pub identity: Identity,
    /// What SQLite's views read the archive from.
    pub lake: Option<Arc<dyn Lake>>,
    /// Whether a SQLite file that does not exist is created.
    pub create: bool,
}

/// Takes an ADO.NET connection string or the path of a SQLite file. Nothing is connected yet.
pub fn driver(address: &str, options: DriverOptions) -> Result<Arc<dyn Driver>> {
    let address = address.trim();
    if address.contains("://") {
        return Err(crate::Error::invalid(
            "the warehouse is a URL; give an ADO.NET connection string \
             (Server=host;Database=name;…) or the path of a SQLite file",
        ));
    }
    if address.contains('=') && !std::path::Path::new(address).is_file() {
        Ok(Arc::new(mssql::SqlServer::new(address, &options.identity)?))
    } else {
        Ok(Arc::new(sqlite::Sqlite::new(address, options)))
    }
}

fn receiver_gone() -> crate::Error {
    crate::Error::failed("the reader of the rows has stopped")
}
