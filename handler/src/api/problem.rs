//! Errors as `application/problem+json`.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use tidemark_core::run::RunStatus;
use tidemark_core::{Error, ErrorKind};

pub type Answer<T = Response> = Result<T, Problem>;

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct Problem {
    title: &'static str,
    status: u16,
    detail: String,
    /// The run that failed or was cancelled.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<Box<RunStatus>>,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl ToString) -> Self {
        Self {
            title: status.canonical_reason().unwrap_or_default(),
            status: status.as_u16(),
            detail: detail.to_string(),
            run: None,
        }
    }
}

pub fn status_of(error: &Error) -> StatusCode {
    match error.kind {
        ErrorKind::Invalid => StatusCode::BAD_REQUEST,
        ErrorKind::NotFound => StatusCode::NOT_FOUND,
        ErrorKind::Conflict | ErrorKind::Fenced => StatusCode::CONFLICT,
        ErrorKind::Failed => StatusCode::INTERNAL_SERVER_ERROR,
        ErrorKind::Transient => StatusCode::SERVICE_UNAVAILABLE,
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        if status_of(&error).is_server_error() {
            tracing::error!("{error}");
        }
        Self::new(status_of(&error), error)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        (status, [(header::CONTENT_TYPE, "application/problem+json")], Json(self)).into_response()
    }
}

pub async fn no_such_route() -> Problem {
    Problem::new(StatusCode::NOT_FOUND, "there is no such route; see /api/openapi.json")
}

pub async fn no_such_method() -> Problem {
    Problem::new(
        StatusCode::METHOD_NOT_ALLOWED,
        "this route does not take that method; see /api/openapi.json",
    )
}
