//! Statements, through tiberius.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::TryStreamExt;
use tiberius::{AuthMethod, Client, Config, EncryptionLevel, QueryItem, ToSql, TokenRow};
use tokio::net::TcpStream;
use tokio::sync::mpsc::Sender;
use tokio_util::compat::{Compat, TokioAsyncWriteCompatExt};

use super::address::{Address, Encryption, Login, TOKEN_SCOPE, without_instance};
use super::failure::lost;
use super::values::{decode, encode_as};
use super::{CONNECT_SECONDS, PACKET_BYTES, STATEMENT_SECONDS, TSql};
use crate::format::{Layout, Rows, RowsBuilder};
use crate::model::{SqlType, Value};
use crate::warehouse::{Connection, Dialect, Sql, Table, receiver_gone};
use crate::{Error, Result};

type Tds = Client<Compat<TcpStream>>;

pub struct SqlServerConnection(Tds);

/// An error ends the whole transaction, and row counts are reported whatever the server's default.
const OPTIONS: &str = "SET XACT_ABORT ON; SET NOCOUNT OFF; SET QUOTED_IDENTIFIER ON; \
    SET ANSI_WARNINGS ON; SET ARITHABORT ON; SET IMPLICIT_TRANSACTIONS OFF";

/// tiberius's bulk insert refuses larger values, even in a `(max)` column.
const LARGEST_BULK_VALUE: usize = 65_535;

pub async fn open(address: &Address) -> Result<(SqlServerConnection, &'static dyn Dialect)> {
    let mut config = Config::new();
    config.host(&address.host);
    config.port(address.port);
    config.database(&address.database);
    config.application_name("Tidemark");
    config.packet_size(PACKET_BYTES.into());
    config.handshake_timeout(Some(Duration::from_secs(CONNECT_SECONDS.into())));
    config.command_timeout(Some(Duration::from_secs(STATEMENT_SECONDS.into())));
    config.encryption(match address.encryption {
        Encryption::Optional => EncryptionLevel::Off,
        Encryption::Required => EncryptionLevel::Required,
        Encryption::Strict => EncryptionLevel::Strict,
    });
    if address.trust_certificate {
        config.trust_cert();
    }
    address.host_in_certificate.iter().for_each(|host| config.hostname_in_certificate(host));
    config.authentication(match &address.login {
        Login::Password { user, password } => AuthMethod::sql_server(user, password),
        Login::Entra(credential) => AuthMethod::aad_token(credential.token(TOKEN_SCOPE).await?),
    });
    let client = match log_in(&config).await? {
        // Azure's gateway sends clients inside Azure on to the database's own node.
        Err(tiberius::error::Error::Routing { host, port }) => {
            config.host(without_instance(&host));
            config.port(port);
            log_in(&config).await??
        }
        other => other?,
    };
    let mut connection = SqlServerConnection(client);
    let probe = format!("{OPTIONS}; SELECT CAST(SERVERPROPERTY('BabelfishVersion') AS nvarchar(50))");
    let version = connection.query(&probe.into()).await?;
    let is_babelfish = version.rows.iter().flatten().any(|value| !value.is_null());
    Ok((connection, if is_babelfish { &TSql::BABELFISH } else { &TSql::SQL_SERVER }))
}

async fn log_in(config: &Config) -> Result<tiberius::Result<Tds>> {
    let address = config.get_addr();
    let socket =
        tokio::time::timeout(Duration::from_secs(CONNECT_SECONDS.into()), TcpStream::connect(&address));
    let socket = socket.await.unwrap_or_else(|elapsed| Err(elapsed.into()));
    let socket = socket.map_err(|error| lost(format!("{address}: {error}")))?;
    socket.set_nodelay(true).map_err(lost)?;
    Ok(Client::connect(config.clone(), socket.compat_write()).await)
}

fn parameters(sql: &Sql) -> Vec<&dyn ToSql> {
    sql.params.iter().map(|value| value as _).collect()
}

fn fits_bulk(value: &Value<'_>) -> bool {
    match value {
        // UTF-16 takes at most twice the bytes of UTF-8.
        Value::Text(text) => text.len() * 2 <= LARGEST_BULK_VALUE,
        Value::Bytes(bytes) => bytes.len() <= LARGEST_BULK_VALUE,
        _ => true,
    }
}

#[async_trait]
impl Connection for SqlServerConnection {
    async fn batch(&mut self, sql: &str) -> Result<()> {
        self.0.simple_query(sql).await?.into_results().await?;
        Ok(())
    }

    async fn execute(&mut self, sql: &Sql) -> Result<i64> {
        let outcome = self.0.execute(&sql.text, &parameters(sql)).await?;
        // Any earlier counts are those of triggers.
        Ok(outcome.rows_affected().last().map_or(0, |count| *count as i64))
    }

    async fn query(&mut self, sql: &Sql) -> Result<Table> {
        let mut items = match sql.params.is_empty() {
            true => self.0.simple_query(&sql.text).await?,
            false => self.0.query(&sql.text, &parameters(sql)).await?,
        };
        let mut table = Table::default();
        while let Some(item) = items.try_next().await? {
            match item {
                QueryItem::Metadata(about) => {
                    let columns = about.columns().iter().map(|column| column.name().to_owned()).collect();
                    table = Table { columns, rows: Vec::new() };
                }
                QueryItem::Row(row) => {
                    table.rows.push(row.cells().map(|(_, it)| decode(it).into_owned()).collect())
                }
            }
        }
        Ok(table)
    }

    async fn fetch(&mut self, sql: &str, layout: Arc<Layout>, out: Sender<Rows>) -> Result<()> {
        let mut builder = RowsBuilder::new(layout);
        let mut rows = self.0.simple_query(sql).await?.into_row_stream();
        while let Some(row) = rows.try_next().await? {
            for (column, (_, data)) in row.cells().enumerate() {
                builder.push(column, &decode(data))?;
            }
            if builder.end_row() {
                out.send(builder.take()?).await.map_err(|_| receiver_gone())?;
            }
        }
        if !builder.is_empty() {
            out.send(builder.take()?).await.map_err(|_| receiver_gone())?;
        }
        Ok(())
    }

    async fn insert(
        &mut self,
        table: &str,
        types: &[SqlType],
        mut rows: Vec<Vec<Value<'static>>>,
    ) -> Result<()> {
        let types: Vec<SqlType> = types.iter().map(|ty| TSql::SQL_SERVER.work_type(ty)).collect();
        for (value, ty) in rows.iter_mut().flat_map(|row| row.iter_mut().zip(&types)) {
            if matches!(ty, SqlType::NVarChar(_)) && !matches!(value, Value::Null | Value::Text(_)) {
                *value = value.to_string().into();
            }
        }
        let (small, large): (Vec<_>, Vec<_>) = rows.into_iter().partition(|row| row.iter().all(fits_bulk));
        if !small.is_empty() {
            let mut bulk = self.0.bulk_insert(table).await?;
            for row in &small {
                let mut token = TokenRow::with_capacity(row.len());
                row.iter().zip(&types).for_each(|(value, ty)| token.push(encode_as(value, ty)));
                bulk.send(token).await?;
            }
            if bulk.finalize().await?.total() != small.len() as u64 {
                return Err(Error::failed("the server did not take every row of a bulk insert"));
            }
        }
        for row in large {
            let mut sql = Sql::default();
            let values: Vec<String> = row.into_iter().map(|value| sql.parameter(value)).collect();
            sql.text = format!("INSERT INTO {table} VALUES ({})", values.join(", "));
            self.execute(&sql).await?;
        }
        Ok(())
    }
}
