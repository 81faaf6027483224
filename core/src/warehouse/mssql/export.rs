//! Bulk reads, through mssql-tds.

use std::sync::Arc;
use std::time::Duration;

use mssql_tds::connection::client_context::{ClientContext, TdsAuthenticationMethod};
use mssql_tds::connection::tds_client::{ExecuteOptions, ResultSet, TdsClient};
use mssql_tds::connection_provider::tds_connection_provider::TdsConnectionProvider;
use mssql_tds::core::EncryptionSetting;
use tokio::sync::mpsc::Sender;

use super::address::{Address, Encryption, Login, TOKEN_SCOPE};
use super::decoder::Decoder;
use super::failure::lost;
use super::{CONNECT_SECONDS, PACKET_BYTES, STATEMENT_SECONDS};
use crate::format::{Layout, Rows, RowsBuilder};
use crate::warehouse::{Table, receiver_gone};
use crate::{Error, Result};

pub async fn open(address: &Address) -> Result<TdsClient> {
    let mut context = ClientContext::default();
    context.database = address.database.clone();
    context.application_name = "Tidemark".to_owned();
    context.packet_size = PACKET_BYTES;
    context.connect_timeout = CONNECT_SECONDS;
    // The run engine decides what is tried again.
    context.connect_retry_count = 0;
    context.encryption_options.mode = match address.encryption {
        Encryption::Optional => EncryptionSetting::PreferOff,
        Encryption::Required => EncryptionSetting::Required,
        Encryption::Strict => EncryptionSetting::Strict,
    };
    context.encryption_options.trust_server_certificate = address.trust_certificate;
    context.encryption_options.host_name_in_cert = address.host_in_certificate.clone();
    match &address.login {
        Login::Password { user, password } => {
            (context.user_name, context.password) = (user.clone(), password.clone())
        }
        Login::Entra(credential) => {
            context.tds_authentication_method = TdsAuthenticationMethod::AccessToken;
            context.access_token = Some(credential.token(TOKEN_SCOPE).await?);
        }
    }
    let source = format!("tcp:{},{}", address.host, address.port);
    Ok(Box::pin(TdsConnectionProvider {}.create_client(context, &source, None)).await?)
}

/// Returns whether the statement has a result.
async fn start(client: &mut TdsClient, sql: &str) -> Result<bool> {
    in_time(async { Ok(client.execute(sql.to_owned(), ExecuteOptions::default()).await?) }).await?;
    Ok(client.on_rows() || client.advance_to_rows().await?)
}

/// The driver's own timeout would read the clock twice a row.
async fn in_time<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::time::timeout(Duration::from_secs(STATEMENT_SECONDS.into()), work).await.map_err(lost)?
}

/// Returns whether the batch is full, so that more rows may follow.
async fn fill(client: &mut TdsClient, decoder: &mut Decoder<RowsBuilder>) -> Result<bool> {
    while client.next_row_into(decoder).await? {
        decoder.check()?;
        if decoder.cells.end_row() {
            return Ok(true);
        }
    }
    // An error that cut the result short comes after its last row.
    while client.advance_to_rows().await? {}
    Ok(false)
}

pub async fn stream(mut client: TdsClient, sql: &str, layout: Arc<Layout>, out: Sender<Rows>) -> Result<()> {
    let mut decoder = Decoder::new(RowsBuilder::new(layout));
    if !start(&mut client, sql).await? {
        return Err(Error::failed("the server sent no result"));
    }
    let mut has_more = true;
    while has_more {
        has_more = in_time(fill(&mut client, &mut decoder)).await?;
        if !decoder.cells.is_empty() {
            out.send(decoder.cells.take()?).await.map_err(|_| receiver_gone())?;
        }
    }
    Ok(())
}

pub async fn last_result(mut client: TdsClient, sql: &str) -> Result<Table> {
    let mut table = Table::default();
    let mut more = start(&mut client, sql).await?;
    while more {
        let columns = client.get_metadata().iter().map(|column| column.column_name.clone()).collect();
        table = Table { columns, rows: Vec::new() };
        let mut decoder = Decoder::new(Vec::new());
        while client.next_row_into(&mut decoder).await? {
            decoder.check()?;
            table.rows.push(std::mem::take(&mut decoder.cells));
        }
        more = client.advance_to_rows().await?;
    }
    Ok(table)
}
