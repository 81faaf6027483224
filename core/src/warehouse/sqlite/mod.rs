//! Embedded SQLite, for trying Tidemark out. Schema and table form one name, `"ODS.Customer"`.

mod catalog;
mod dialect;
mod lake_table;

use std::panic::AssertUnwindSafe;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rusqlite::config::DbConfig;
use rusqlite::fallible_iterator::FallibleIterator;
use rusqlite::functions::FunctionFlags;
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{ErrorCode, Statement};
use sha2::{Digest, Sha512};
use tokio::sync::mpsc::Sender;

use super::{Connection, Dialect, Driver, DriverOptions, Sql, Table, receiver_gone};
use crate::format::{Layout, Rows, RowsBuilder};
use crate::model::{SqlType, Value};
use crate::{Error, Result};

pub struct Sqlite {
    path: PathBuf,
    options: DriverOptions,
}

impl Sqlite {
    pub fn new(path: &str, options: DriverOptions) -> Self {
        Self { path: path.into(), options }
    }

    async fn open(&self) -> Result<SqliteConnection> {
        let path = self.path.display();
        if !self.options.create && !self.path.is_file() {
            return Err(Error::invalid(format!(
                "there is no SQLite file at {path}; correct --warehouse, or create it with `tidemark init`"
            )));
        }
        let unusable = |error: Error| error.within(format!("opening {path}")).into_invalid();
        let opened = tokio_rusqlite::Connection::open(&self.path).await;
        let connection = SqliteConnection(opened.map_err(|error| unusable(error.into()))?);
        let lake = Arc::new(lake_table::Access {
            lake: AssertUnwindSafe(self.options.lake.clone()),
            runtime: tokio::runtime::Handle::current(),
        });
        let prepare = move |db: &mut rusqlite::Connection| {
            // There is one writer at a time, and a load of a large table is one transaction.
            db.busy_timeout(Duration::from_secs(3600))?;
            db.execute_batch(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -32000",
            )?;
            // Otherwise a quoted name that is no column would be read as a string.
            db.set_db_config(DbConfig::SQLITE_DBCONFIG_DQS_DML, false)?;
            db.create_scalar_function("tidemark_sha512", 1, FunctionFlags::SQLITE_DETERMINISTIC, |call| {
                Ok(Sha512::digest(call.get_raw(0).as_bytes().unwrap_or_default()).to_vec())
            })?;
            Ok(lake_table::register(db, lake)?)
        };
        connection.call(prepare).await.map_err(unusable)?;
        Ok(connection)
    }
}

#[async_trait]
impl Driver for Sqlite {
    async fn connect(&self) -> Result<(Box<dyn Connection>, &'static dyn Dialect)> {
        Ok((Box::new(self.open().await?), &dialect::SqliteDialect))
    }

    async fn export(&self, sql: &str, layout: Arc<Layout>, out: Sender<Rows>) -> Result<()> {
        self.open().await?.fetch(sql, layout, out).await
    }

    async fn run_script(&self, sql: &str) -> Result<Table> {
        self.open().await?.script(sql).await
    }
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        match (&error, error.sqlite_error_code()) {
            (_, Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked)) => Self::transient(error),
            (rusqlite::Error::SqlInputError { msg, .. }, _) => Self::failed(msg),
            _ => Self::failed(error),
        }
    }
}

fn decode(value: ValueRef<'_>) -> Option<Value<'_>> {
    Some(match value {
        ValueRef::Null => Value::Null,
        ValueRef::Integer(it) => Value::Int(it),
        ValueRef::Real(it) => Value::Float(it),
        ValueRef::Text(it) => Value::Text(std::str::from_utf8(it).ok()?.into()),
        ValueRef::Blob(it) => Value::Bytes(it.into()),
    })
}

const NOT_UTF8: &str = "text that is not UTF-8";

impl rusqlite::ToSql for Value<'_> {
    fn to_sql(&self, slot: Assign) -> rusqlite::Result<()> {
        match self {
            Value::Null => slot.assign_null(),
            Value::Bool(it) => it.to_sql(slot),
            Value::Int(it) => it.to_sql(slot),
            Value::Float(it) => it.to_sql(slot),
            Value::Text(it) => it.to_sql(slot),
            Value::Bytes(it) => it.to_sql(slot),
            other => dialect::as_text(other).as_str().to_sql(slot),
        }
    }
}

fn prepare<'a>(db: &'a rusqlite::Connection, sql: &Sql) -> Result<Statement<'a>> {
    let mut statement = db.prepare(&sql.text)?;
    for (value, number) in sql.params.iter().zip(1..) {
        statement.raw_bind_parameter(format!("@P{number}").as_str(), value)?;
    }
    Ok(statement)
}

fn collect(statement: &mut Statement<'_>) -> Result<Table> {
    let columns: Vec<String> = statement.column_names().map(Into::into).collect();
    let (mut rows, mut found) = (Vec::new(), statement.raw_query());
    while let Some(row) = found.next()? {
        let value = |at: usize| {
            let value = decode(row.get_ref(at)?).map(Value::into_owned);
            value.ok_or_else(|| Error::failed(format!("column {} holds {NOT_UTF8}", columns[at])))
        };
        rows.push((0..columns.len()).map(value).collect::<Result<_>>()?);
    }
    Ok(Table { columns, rows })
}

struct SqliteConnection(tokio_rusqlite::Connection);

impl SqliteConnection {
    async fn call<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut rusqlite::Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.0.call_raw(work).await.map_err(Error::failed)?
    }

    /// Runs each statement, and returns the last result.
    async fn script(&self, sql: &str) -> Result<Table> {
        let sql = sql.to_owned();
        self.call(move |db| {
            let (mut statements, mut last) = (rusqlite::Batch::new(db, &sql), Table::default());
            while let Some(mut statement) = statements.next()? {
                let table = collect(&mut statement)?;
                if !table.columns.is_empty() {
                    last = table;
                }
            }
            Ok(last)
        })
        .await
    }
}

#[async_trait]
impl Connection for SqliteConnection {
    async fn batch(&mut self, sql: &str) -> Result<()> {
        self.script(sql).await.map(drop)
    }

    async fn execute(&mut self, sql: &Sql) -> Result<i64> {
        let sql = sql.clone();
        self.call(move |db| Ok(prepare(db, &sql)?.raw_execute()? as i64)).await
    }

    async fn query(&mut self, sql: &Sql) -> Result<Table> {
        let sql = sql.clone();
        self.call(move |db| collect(&mut prepare(db, &sql)?)).await
    }

    async fn fetch(&mut self, sql: &str, layout: Arc<Layout>, out: Sender<Rows>) -> Result<()> {
        let sql = sql.to_owned();
        self.call(move |db| {
            let mut statement = db.prepare(&sql)?;
            let (width, mut builder) = (layout.columns.len(), RowsBuilder::new(layout));
            let mut rows = statement.raw_query();
            while let Some(row) = rows.next()? {
                for column in 0..width {
                    let value =
                        decode(row.get_ref(column)?).ok_or_else(|| builder.refusal(column, NOT_UTF8))?;
                    builder.push(column, &value)?;
                }
                if builder.end_row() {
                    out.blocking_send(builder.take()?).map_err(|_| receiver_gone())?;
                }
            }
            if !builder.is_empty() {
                out.blocking_send(builder.take()?).map_err(|_| receiver_gone())?;
            }
            Ok(())
        })
        .await
    }

    async fn insert(&mut self, table: &str, types: &[SqlType], rows: Vec<Vec<Value<'static>>>) -> Result<()> {
        let sql = format!("INSERT INTO {table} VALUES ({})", vec!["?"; types.len()].join(", "));
        self.call(move |db| {
            let mut statement = db.prepare(&sql)?;
            for row in rows {
                statement.execute(rusqlite::params_from_iter(row))?;
            }
            Ok(())
        })
        .await
    }
}
