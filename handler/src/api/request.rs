//! What every route wants to know of its request.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use tidemark_core::control::{Context, UsedTable};
use tidemark_core::model::TableName;
use tidemark_core::run::{Caller, Engine};

use super::guard::{self, Access, text};
use super::problem::{Answer, Problem};
use super::{LARGEST_BODY, Service};

/// Who calls, and how to address this server for them.
pub struct Call {
    pub engine: Arc<Engine>,
    pub actor: String,
    /// `https://host`
    pub origin: String,
    /// The key, if it came in the address. Links must then carry it on.
    code: Option<String>,
    idempotency_key: Option<String>,
    path: String,
}

impl FromRequestParts<Arc<Service>> for Call {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> Answer<Self> {
        let (headers, access) = (&parts.headers, &service.access);
        let principal = text(headers, "x-ms-client-principal-name");
        // Only with Easy Auth on is it certain that the caller did not write this header.
        let actor = match (access, principal) {
            (Access::Host { has_easy_auth: true, .. }, Some(name)) => format!("{name:.200}"),
            _ => format!(
                "{:.200} (claimed by the caller)",
                text(headers, "x-tidemark-actor").or(principal).unwrap_or("unknown")
            ),
        };
        let host = access.host(headers);
        let is_secure = matches!(access, Access::Host { host_name: Some(name), .. } if !name.starts_with("localhost"))
            || text(headers, "x-forwarded-proto") == Some("https");
        Ok(Self {
            engine: service.engine()?,
            actor,
            origin: format!("http{}://{host}", if is_secure { "s" } else { "" }),
            code: guard::code(&parts.uri),
            idempotency_key: text(headers, "idempotency-key")
                .filter(|key| !key.is_empty())
                .map(str::to_owned),
            path: parts.uri.path().to_owned(),
        })
    }
}

impl Call {
    pub fn context(&self) -> &Context {
        &self.engine.context
    }

    /// `request` is what an idempotency key must come with each time.
    pub fn caller(&self, request: &impl serde::Serialize) -> Caller {
        let repeatable = self
            .idempotency_key
            .clone()
            .map(|key| (key, format!("{} {}", self.path, serde_json::json!(request))));
        Caller { actor: self.actor.clone(), repeatable, resumable: true }
    }

    /// A path on this server with its query, which this caller can follow.
    pub fn link(&self, path: &str, query: &[(&str, &str)]) -> String {
        let pairs = query.iter().copied().chain(self.code.as_deref().map(|code| ("code", code)));
        let pairs: Vec<String> = pairs
            .map(|(name, value)| format!("{name}={}", utf8_percent_encode(value, NON_ALPHANUMERIC)))
            .collect();
        if pairs.is_empty() { path.to_owned() } else { format!("{path}?{}", pairs.join("&")) }
    }
}

/// The one variable part of a route's path.
pub struct Named(pub String);

impl<S: Send + Sync> FromRequestParts<S> for Named {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Answer<Self> {
        let name = Path::from_request_parts(parts, state).await;
        name.map(|Path(name)| Self(name))
            .map_err(|rejection| Problem::new(rejection.status(), rejection.body_text()))
    }
}

/// A table's name at the very end of a path.
pub struct TableAtEnd(pub String);

impl FromRequestParts<Arc<Service>> for TableAtEnd {
    type Rejection = Problem;

    /// The Functions host cuts a path at an encoded `#` or `?`, so what arrives may name another table.
    async fn from_request_parts(parts: &mut Parts, service: &Arc<Service>) -> Answer<Self> {
        let Named(text) = Named::from_request_parts(parts, service).await?;
        if !matches!(service.access, Access::Host { .. }) {
            return Ok(Self(text));
        }
        let mut tables = UsedTable::list(&mut service.engine()?.context.session().await?).await?;
        tables.retain(|table| table.target.contains(['#', '?']));
        let cut = |table: &UsedTable| {
            TableName::new(&table.target_schema, table.target.split(['#', '?']).next().unwrap_or_default())
        };
        match TableName::matching(&text, tables, cut).pop() {
            None => Ok(Self(text)),
            Some(table) => Err(Problem::new(
                StatusCode::BAD_REQUEST,
                format!(
                    "this may mean {}, since the Functions host cuts a path at # or ?; use the page or the command line",
                    table.name()
                ),
            )),
        }
    }
}

/// A JSON object with no unknown field, or `None` for an empty body.
pub struct Body<T>(pub Option<T>);

impl<T> Body<T> {
    /// The Functions host drops a body that comes without Content-Length, and that must not read
    /// as a request for every table.
    pub fn required(self) -> Answer<T> {
        self.0.ok_or_else(|| {
            Problem::new(
                StatusCode::BAD_REQUEST,
                "the body is empty; send a JSON object, {} for the defaults, with a Content-Length",
            )
        })
    }
}

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, state: &S) -> Answer<Self> {
        let bad = |detail: String| Problem::new(StatusCode::BAD_REQUEST, detail);
        if let Some((name, _)) =
            guard::query_pairs(request.uri()).into_iter().find(|(name, _)| name != "code")
        {
            return Err(bad(format!(
                "the query parameter '{name:.60}' is not read; put it in the JSON body"
            )));
        }
        let bytes = Bytes::from_request(request, state).await.map_err(|rejection| {
            Problem::new(
                rejection.status(),
                format!("the body cannot be read; it may be at most {} KB", LARGEST_BODY >> 10),
            )
        })?;
        match bytes.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(&bytes).trim_ascii() {
            [] => Ok(Self(None)),
            json @ [b'{', ..] => serde_json::from_slice(json)
                .map(|it| Self(Some(it)))
                .map_err(|error| bad(format!("the body is not valid: {error}"))),
            _ => Err(bad("the body must be a JSON object".to_owned())),
        }
    }
}
