//! Statements, through tiberius.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::TryStreamExt;
use tiberius::numeric::Numeric;
use tiberius::time::{Date, DateTime2, DateTimeOffset, Time};
use tiberius::{AuthMethod, Client, ColumnData, Config, EncryptionLevel, QueryItem, ToSql, TokenRow};
use tokio::net::TcpStream;
use tokio::sync::mpsc::Sender;
use tokio_util::compat::{Compat, TokioAsyncWriteCompatExt};

use super::address::{Address, Encryption, Login, TOKEN_SCOPE, without_instance};
use super::failure::lost;
use super::{CONNECT_SECONDS, PACKET_BYTES, STATEMENT_SECONDS, TSql, wire};
use crate::format::{Layout, Rows, RowsBuilder};
use crate::model::{SqlType, TICKS_PER_DAY, Value};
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

fn decode<'a>(data: &'a ColumnData<'_>) -> Value<'a> {
    let of_day = |time: Time| time.increments() * wire::step(time.scale());
    let ticks = |value: DateTime2| wire::ticks(value.date().days(), of_day(value.time()));
    let value = match data {
        ColumnData::Bit(it) => it.map(Value::Bool),
        ColumnData::U8(it) => it.map(|it| Value::Int(it.into())),
        ColumnData::I16(it) => it.map(|it| Value::Int(it.into())),
        ColumnData::I32(it) => it.map(|it| Value::Int(it.into())),
        ColumnData::I64(it) => it.map(Value::Int),
        ColumnData::F32(it) => it.map(|it| Value::Float(it.into())),
        ColumnData::F64(it) => it.map(Value::Float),
        ColumnData::Numeric(it) => it.map(|it| Value::Decimal(it.value(), it.scale())),
        ColumnData::String(it) => it.as_deref().map(|it| Value::Text(it.into())),
        ColumnData::Xml(it) => it.as_ref().map(|it| it.to_string().into()),
        ColumnData::Binary(it) => it.as_deref().map(|it| Value::Bytes(it.into())),
        ColumnData::Guid(it) => it.map(Value::Guid),
        ColumnData::Date(it) => it.map(|it| wire::date(it.days())),
        ColumnData::Time(it) => it.map(|it| Value::Time(of_day(it) as i64)),
        ColumnData::SmallDateTime(it) => it.map(|it| wire::small_datetime(it.days(), it.seconds_fragments())),
        ColumnData::DateTime(it) => it.map(|it| wire::datetime(it.days(), it.seconds_fragments())),
        ColumnData::DateTime2(it) => it.map(|it| Value::DateTime(ticks(it))),
        // The date and time on the wire are already UTC.
        ColumnData::DateTimeOffset(it) => {
            it.map(|it| Value::DateTimeOffset(ticks(it.datetime2()), it.offset()))
        }
    };
    value.unwrap_or(Value::Null)
}

/// Times go out in `scale`, since tiberius would rescale them through a float.
fn encode<'a>(value: &'a Value<'_>, scale: u8) -> ColumnData<'a> {
    let date = |days: i64| Date::new((days + wire::DAYS_BEFORE_EPOCH) as u32);
    let time = |ticks: i64| Time::new(ticks.rem_euclid(TICKS_PER_DAY) as u64 / wire::step(scale), scale);
    let both = |ticks: i64| DateTime2::new(date(ticks.div_euclid(TICKS_PER_DAY)), time(ticks));
    match value {
        Value::Null => ColumnData::String(None),
        Value::Bool(it) => ColumnData::Bit(Some(*it)),
        Value::Int(it) => ColumnData::I64(Some(*it)),
        Value::Float(it) => ColumnData::F64(Some(*it)),
        Value::Decimal(digits, scale) => ColumnData::Numeric(Some(Numeric::new_with_scale(*digits, *scale))),
        Value::Text(it) => ColumnData::String(Some(Cow::Borrowed(it))),
        Value::Bytes(it) => ColumnData::Binary(Some(Cow::Borrowed(it))),
        Value::Guid(it) => ColumnData::Guid(Some(*it)),
        Value::Date(days) => ColumnData::Date(Some(date((*days).into()))),
        Value::Time(ticks) => ColumnData::Time(Some(time(*ticks))),
        Value::DateTime(ticks) => ColumnData::DateTime2(Some(both(*ticks))),
        Value::DateTimeOffset(ticks, offset) => {
            ColumnData::DateTimeOffset(Some(DateTimeOffset::new(both(*ticks), *offset)))
        }
    }
}

/// A bulk insert needs every value, NULL too, in its column's very type.
fn encode_as<'a>(value: &'a Value<'_>, work_type: &SqlType) -> ColumnData<'a> {
    match (value, work_type) {
        (Value::Null, SqlType::Bit) => ColumnData::Bit(None),
        (Value::Null, SqlType::BigInt) => ColumnData::I64(None),
        (Value::Null, SqlType::Float) => ColumnData::F64(None),

        (Value::Null, SqlType::VarBinary(_)) => ColumnData::Binary(None),
        (Value::Null, SqlType::Guid) => ColumnData::Guid(None),
        (Value::Null, SqlType::Date) => ColumnData::Date(None),

        (Value::Null, SqlType::DateTime2(_)) => ColumnData::DateTime2(None),

        (_, SqlType::DateTime2(scale)) => encode(value, *scale),
        _ => encode(value, 7),
    }
}

impl ToSql for Value<'_> {
    fn to_sql(&self) -> ColumnData<'_> {
        encode(self, 7)
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tiberius_values_have_their_literal_meaning() {
        let at = |days, increments, scale| DateTime2::new(Date::new(days), Time::new(increments, scale));
        for (data, text) in [
            (ColumnData::DateTime2(Some(at(3_652_058, 863_999_999_999, 7))), "9999-12-31 23:59:59.9999999"),
            (ColumnData::DateTime2(Some(at(0, 1_500, 3))), "0001-01-01 00:00:01.500"),
            (
                ColumnData::DateTimeOffset(Some(DateTimeOffset::new(at(719_162, 36_000, 0), 120))),
                "1970-01-01 12:00:00+02:00",
            ),
            (ColumnData::U8(Some(255)), "255"),
            (ColumnData::Numeric(Some(Numeric::new_with_scale(i64::MAX.into(), 4))), "922337203685477.5807"),
            (ColumnData::String(Some("a\0b".into())), "a\0b"),
        ] {
            let value = decode(&data);
            assert_eq!(value.to_string(), text);
            assert_eq!(decode(&encode(&value, 7)), value);
        }
    }
}
