//! Sorts both drivers' errors into passing and lasting ones.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::{Error, Result};

/// Azure SQL's documented transient errors, deadlock (1205), lock timeout (1222), resource limits
/// (10928, 10929) and a killed session (596).
const TRANSIENT: [u32; 18] = [
    596, 615, 926, 1205, 1222, 4221, 10928, 10929, 40143, 40197, 40501, 40540, 40613, 42108, 42109, 49918,
    49919, 49920,
];

/// Errors of this class and above end the connection, not because of the statement.
const FATAL_CLASS: i32 = 20;

fn server(number: u32, class: i32, message: &str) -> Error {
    let message = format!("{} (SQL error {number})", message.trim_end_matches('.'));
    if TRANSIENT.contains(&number) || class >= FATAL_CLASS {
        Error::transient(message)
    } else {
        Error::failed(message)
    }
}

pub fn lost(cause: impl std::fmt::Display) -> Error {
    Error::transient(format!("the connection to the warehouse failed: {cause}"))
}

/// A server that is starting, or a database in recovery, refuses logins as if they were wrong.
#[derive(Default)]
pub struct Logins {
    has_worked: AtomicBool,
}

impl Logins {
    /// Once a login has worked, its failure counts as passing.
    pub fn judge<T>(&self, login: Result<T>) -> Result<T> {
        match self.has_worked.fetch_or(login.is_ok(), Ordering::Relaxed) {
            true => login.map_err(|error| Error::transient(error.message)),
            false => login,
        }
    }
}

fn untrusted(cause: impl std::fmt::Display) -> Error {
    let cause = cause.to_string();
    if !cause.to_lowercase().contains("certificate") {
        return lost(cause);
    }
    Error::failed(format!(
        "the server's certificate is not trusted ({cause}); install its authority, or for a test \
         server add TrustServerCertificate=true"
    ))
}

impl From<tiberius::error::Error> for Error {
    fn from(error: tiberius::error::Error) -> Self {
        use tiberius::error::Error::*;
        match &error {
            Server(token) => server(token.code(), token.class().into(), token.message()),
            Io { message, .. } => lost(message),
            Tls(cause) => untrusted(cause),
            _ => Self::failed(error),
        }
    }
}

impl From<mssql_tds::error::Error> for Error {
    fn from(error: mssql_tds::error::Error) -> Self {
        use mssql_tds::error::Error::*;
        match &error {
            SqlServerError { diagnostics } if !diagnostics.errors.is_empty() => {
                let first = &diagnostics.errors[0];
                server(first.number, first.class, &first.message)
            }
            TlsHandshakeError { source, .. } => untrusted(source),
            Io(_) | ConnectionError(_) | ConnectionClosed(_) | TimeoutError(_) => lost(error),
            _ => Self::failed(error),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failover_is_retried_and_a_bad_statement_is_not() {
        assert!(server(40613, 17, "not currently available").is_transient());
        assert!(server(1205, 13, "deadlock").is_transient());
        assert!(!server(207, 16, "Invalid column name").is_transient());
    }

    #[test]
    fn a_login_is_retried_only_once_it_has_worked() {
        let logins = Logins::default();
        let refused = || logins.judge::<()>(Err(server(4060, 11, "Cannot open database"))).unwrap_err();
        assert!(refused().is_permanent());
        logins.judge(Ok(())).unwrap();
        assert!(refused().is_transient());
    }
}
