//! The connection string, read once for both drivers.

use connection_string::AdoNetString;

use crate::credential::{Credential, CredentialKind, Identity};
use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Encryption {
    /// Only the login is encrypted, unless the server insists.
    Optional,
    Required,
    /// TDS 8: TLS from the first byte.
    Strict,
}

pub enum Login {
    Password { user: String, password: String },
    Entra(Credential),
}

pub struct Address {
    pub host: String,
    pub port: u16,
    pub database: String,
    pub login: Login,
    pub encryption: Encryption,
    pub trust_certificate: bool,
    pub host_in_certificate: Option<String>,
}

pub const TOKEN_SCOPE: &str = "https://database.windows.net/.default";

impl Address {
    /// No error quotes the string, which may hold a password.
    pub fn parse(text: &str, identity: &Identity) -> Result<Self> {
        let pairs: AdoNetString = text.parse().map_err(|_| {
            Error::invalid(
                "the connection string cannot be read; write Server=host;Database=name;… in ASCII, \
                 and put a password that holds ; = { or a quote between quotes",
            )
        })?;
        let squeeze = |text: &str| text.replace(' ', "").to_lowercase();
        let get = |keys: &[&str]| {
            let found = pairs.iter().find(|(key, _)| keys.contains(&squeeze(key).as_str()));
            found.map(|(_, value)| value.clone()).filter(|value| !value.is_empty())
        };
        let word = |key: &str| get(&[key]).map(|value| squeeze(&value));

        let server = get(&["server", "datasource", "address", "addr"])
            .ok_or_else(|| Error::invalid("the connection string names no server; add Server=host"))?;
        let server = squeeze(&server);
        let server = server.trim_start_matches("tcp:");
        let (host, port) = match server.split_once(',') {
            Some((host, port)) => (host, port.parse().ok()),
            None => (server, (!server.contains(['\\', ':'])).then_some(1433)),
        };
        let port =
            port.ok_or_else(|| Error::invalid("give the server's port after a comma: Server=host,1433"))?;
        let host = match without_instance(host) {
            "." | "(local)" => "localhost",
            host => host,
        };

        let user = get(&["userid", "uid", "user", "username"]);
        let entra =
            |identity: &Identity| identity.credential("a warehouse without a password").map(Login::Entra);
        let login = match (word("authentication").as_deref(), user, get(&["password", "pwd"])) {
            (None | Some("sqlpassword"), Some(user), Some(password)) => Login::Password { user, password },
            (None | Some("sqlpassword"), Some(_), None) | (None | Some("sqlpassword"), None, Some(_)) => {
                return Err(Error::invalid("a SQL login needs both User ID and Password"));
            }
            (None | Some("activedirectorydefault"), ..) => entra(identity)?,
            (Some("activedirectorymanagedidentity" | "activedirectorymsi"), user, _) => entra(&Identity {
                kind: Some(CredentialKind::ManagedIdentity),
                client_id: user.or_else(|| identity.client_id.clone()),
            })?,
            _ => {
                return Err(Error::invalid(
                    "that Authentication is not supported; give User ID and Password, or leave all \
                     three out and pass --credential",
                ));
            }
        };

        let encryption = match word("encrypt").as_deref() {
            None | Some("true" | "yes" | "mandatory") => Encryption::Required,
            Some("false" | "no" | "optional") => Encryption::Optional,
            Some("strict") => Encryption::Strict,
            Some(_) => return Err(Error::invalid("Encrypt must be true, false or strict")),
        };
        let trust_certificate = match word("trustservercertificate").as_deref() {
            None | Some("false" | "no") => false,
            Some("true" | "yes") => true,
            Some(_) => return Err(Error::invalid("TrustServerCertificate must be true or false")),
        };
        Ok(Self {
            host: host.to_owned(),
            port,
            database: get(&["database", "initialcatalog"]).unwrap_or_default(),
            login,
            encryption,
            trust_certificate,
            host_in_certificate: get(&["hostnameincertificate"]),
        })
    }
}

/// With a port known, `\instance` adds nothing. Azure's redirect may carry one.
pub fn without_instance(host: &str) -> &str {
    host.split('\\').next().unwrap_or(host)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Address> {
        Address::parse(text, &Identity::default())
    }

    #[test]
    fn the_portal_string_is_read_and_tls_is_verified_by_default() {
        let address = parse(
            "Server=tcp:acme.invalid,1444;Initial Catalog=dwh;Persist Security Info=False;\
             User ID=me;Password='a;b';Connection Timeout=30;",
        )
        .unwrap();
        assert_eq!((&*address.host, address.port, &*address.database), ("acme.invalid", 1444, "dwh"));
        assert!(matches!(&address.login, Login::Password { password, .. } if password == "a;b"));
        assert_eq!((address.encryption, address.trust_certificate), (Encryption::Required, false));
    }

    #[test]
    fn errors_name_the_remedy_and_never_the_password() {
        for (text, remedy) in [
            ("Server=a;User ID=me;Password=hunter2;oops", "between quotes"),
            ("User ID=me;Password=hunter2", "Server=host"),
            ("Server=a:1433;User ID=me;Password=hunter2", "after a comma"),
            ("Server=a;Database=b", "--credential"),
        ] {
            let message = parse(text).err().unwrap().message;
            assert!(message.contains(remedy) && !message.contains("hunter2"), "{message}");
        }
    }
}
