//! Azure SQL and SQL Server. Statements go through tiberius and bulk reads through mssql-tds, so a
//! copy and its proof rest on two independent decoders.

mod address;
mod catalog;
mod connection;
mod decoder;
mod dialect;
mod export;
mod failure;
mod hazards;
mod lake_scan;
mod values;
mod wire;

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::mpsc::Sender;

pub use dialect::TSql;

use super::{Connection, Dialect, Driver, Table};
use crate::Result;
use crate::credential::Identity;
use crate::format::{Layout, Rows};

/// Each wait for the server. A large delete on a small tier is slow, but it does answer.
const STATEMENT_SECONDS: u32 = 4 * 3600;
const CONNECT_SECONDS: u32 = 30;
/// SQL Server takes at most 16,383 on an encrypted connection.
const PACKET_BYTES: u16 = 16_000;

pub struct SqlServer {
    address: address::Address,
    logins: failure::Logins,
}

impl SqlServer {
    pub fn new(connection_string: &str, identity: &Identity) -> Result<Self> {
        Ok(Self {
            address: address::Address::parse(connection_string, identity)?,
            logins: Default::default(),
        })
    }
}

#[async_trait]
impl Driver for SqlServer {
    async fn connect(&self) -> Result<(Box<dyn Connection>, &'static dyn Dialect)> {
        let (connection, dialect) = self.logins.judge(connection::open(&self.address).await)?;
        Ok((Box::new(connection), dialect))
    }

    async fn export(&self, sql: &str, layout: Arc<Layout>, out: Sender<Rows>) -> Result<()> {
        export::stream(self.logins.judge(export::open(&self.address).await)?, sql, layout, out).await
    }

    async fn run_script(&self, sql: &str) -> Result<Table> {
        export::last_result(export::open(&self.address).await?, sql).await
    }
}
