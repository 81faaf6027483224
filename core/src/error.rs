//! One error type, sorted by what the caller should do next.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    utoipa::ToSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "camelCase")]
#[strum(serialize_all = "camelCase")]
pub enum ErrorKind {
    /// The input is wrong. Nothing was changed.
    Invalid,
    /// The input names something that does not exist.
    NotFound,
    /// Someone else holds what is needed.
    Conflict,
    /// Trying again will not help until the cause is mended.
    Failed,
    /// Trying again later may help.
    Transient,
    /// Another worker has taken this work over.
    Fenced,
}

/// A message names the cause and, where there is one, the remedy. It never holds a secret.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub fn not_found(message: impl Display) -> Self {
        Self::new(ErrorKind::NotFound, message)
    }

    pub fn conflict(message: impl Display) -> Self {
        Self::new(ErrorKind::Conflict, message)
    }

    pub fn failed(message: impl Display) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    pub fn transient(message: impl Display) -> Self {
        Self::new(ErrorKind::Transient, message)
    }

    pub fn is_transient(&self) -> bool {
        self.kind == ErrorKind::Transient
    }

    /// Whether the fault lies in the work itself, so that a repeat would meet it again.
    pub fn is_permanent(&self) -> bool {
        !matches!(self.kind, ErrorKind::Transient | ErrorKind::Fenced)
    }

    /// Says what was being done, and keeps the kind.
    pub fn within(self, doing: impl Display) -> Self {
        Self::new(self.kind, format!("{doing}: {}", self.message))
    }

    /// Blames the caller's input, unless a repeat may succeed.
    pub fn into_invalid(self) -> Self {
        if self.is_permanent() { Self::invalid(self.message) } else { self }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::failed(format!("stored JSON cannot be read: {error}"))
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(error: tokio::task::JoinError) -> Self {
        Self::failed(format!("a worker stopped unexpectedly: {error}"))
    }
}
