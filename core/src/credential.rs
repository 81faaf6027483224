//! Entra tokens from the one source that the user chose. Nothing is probed for.

use std::sync::Arc;

use azure_core::credentials::TokenCredential;
use azure_identity::{
    AzureCliCredential, ManagedIdentityCredential, ManagedIdentityCredentialOptions, UserAssignedId,
};

use crate::{Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "kebab-case")]
pub enum CredentialKind {
    ManagedIdentity,
    AzureCli,
}

/// Who Tidemark is to Azure.
#[derive(Debug, Clone, Default)]
pub struct Identity {
    pub kind: Option<CredentialKind>,
    /// Of a user-assigned managed identity.
    pub client_id: Option<String>,
}

impl Identity {
    /// `service` names what needs the token, for the error when no credential was chosen.
    pub fn credential(&self, service: &str) -> Result<Credential> {
        let source: azure_core::Result<Arc<dyn TokenCredential>> = match self.kind {
            Some(CredentialKind::AzureCli) => AzureCliCredential::new(None).map(|c| c as _),
            Some(CredentialKind::ManagedIdentity) => {
                // Without these two, the SDK falls back on the VM metadata address.
                let is_set = |name| std::env::var(name).is_ok();
                if !(is_set("IDENTITY_ENDPOINT") && is_set("IDENTITY_HEADER")) {
                    return Err(Error::invalid(
                        "managed identity needs IDENTITY_ENDPOINT and IDENTITY_HEADER, which Azure \
                         Functions sets once the app has an identity; elsewhere use --credential azure-cli",
                    ));
                }
                let user_assigned_id = self.client_id.clone().map(UserAssignedId::ClientId);
                let options = ManagedIdentityCredentialOptions { user_assigned_id, ..Default::default() };
                ManagedIdentityCredential::new(Some(options)).map(|c| c as _)
            }
            None => {
                return Err(Error::invalid(format!(
                    "{service} needs a credential; pass --credential azure-cli or \
                     --credential managed-identity (TIDEMARK_CREDENTIAL)"
                )));
            }
        };
        source.map(Credential).map_err(|error| azure_error(&error).into_invalid())
    }
}

#[derive(Clone)]
pub struct Credential(pub Arc<dyn TokenCredential>);

impl Credential {
    /// Ask for each use: a managed identity keeps its token until five minutes before it expires.
    pub async fn token(&self, scope: &str) -> Result<String> {
        let token = self.0.get_token(&[scope], None).await;
        let token = token.map_err(|error| azure_error(&error).within("getting an Entra token"))?;
        Ok(token.token.secret().to_owned())
    }
}

/// Sorts an SDK error. Its own text is used only where it cannot quote a URL, which may hold a SAS.
pub fn azure_error(error: &azure_core::Error) -> Error {
    use azure_core::error::ErrorKind;
    match error.kind() {
        ErrorKind::HttpResponse { status, error_code, .. } => {
            let status = u16::from(*status);
            let answer = format!("Azure answered {status} {}", error_code.as_deref().unwrap_or(""));
            let answer = answer.trim_end();
            match status {
                401 | 403 => Error::failed(format!(
                    "{answer}; check the identity's role or the SAS, and the account's firewall"
                )),
                408 | 429 | 500.. => Error::transient(answer),
                _ => Error::failed(answer),
            }
        }
        ErrorKind::Connection | ErrorKind::Io => {
            Error::transient("the connection to Azure failed; check the address, network and certificate")
        }
        ErrorKind::Credential => Error::transient(format!("the credential gave no token: {error}")),
        kind => Error::failed(format!("Azure's answer cannot be used ({kind})")),
    }
}
