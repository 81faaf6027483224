//! Who may call, and from where.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Query, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use axum::middleware::Next;
use subtle::ConstantTimeEq;
use tracing::Instrument;

use super::Service;
use super::problem::{Answer, Problem};

pub const KEY_HEADER: &str = "x-functions-key";

pub enum Access {
    /// The Functions host has checked the caller's key.
    Host {
        has_easy_auth: bool,
        host_name: Option<String>,
    },
    Key(String),
    /// No key, so only from loopback.
    ThisMachine,
}

pub fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    std::str::from_utf8(headers.get(name)?.as_bytes()).ok()
}

pub fn query_pairs(uri: &Uri) -> Vec<(String, String)> {
    Query::try_from_uri(uri).map_or(Vec::new(), |Query(pairs)| pairs)
}

/// The key, if it came in the address.
pub fn code(uri: &Uri) -> Option<String> {
    query_pairs(uri).into_iter().find(|(name, _)| name == "code").map(|(_, code)| code)
}

impl Access {
    /// The name under which callers reach this server.
    pub fn host<'a>(&'a self, headers: &'a HeaderMap) -> &'a str {
        match self {
            Self::Host { host_name: Some(name), .. } => name,
            _ => text(headers, "host").unwrap_or_default(),
        }
    }

    fn admit(&self, request: &Request) -> Answer<()> {
        let (headers, host) = (request.headers(), self.host(request.headers()));
        match self {
            Self::Host { .. } => {}
            Self::Key(key) => {
                let given = text(headers, KEY_HEADER)
                    .map(str::to_owned)
                    .or_else(|| code(request.uri()))
                    .unwrap_or_default();
                if !bool::from(given.as_bytes().ct_eq(key.as_bytes())) {
                    return Err(Problem::new(
                        StatusCode::UNAUTHORIZED,
                        "send the key as x-functions-key or ?code=",
                    ));
                }
            }
            // Another site can point its own name at 127.0.0.1, but the browser still sends that name.
            Self::ThisMachine if !is_loopback(host) => {
                return Err(Problem::new(
                    StatusCode::FORBIDDEN,
                    "without a key, this server answers only to localhost",
                ));
            }
            Self::ThisMachine => {}
        }
        // Browsers say where a request comes from, and pages cannot make them lie. Scripts say nothing.
        let is_foreign = match (text(headers, "sec-fetch-site"), text(headers, "origin")) {
            (Some(site), _) => site != "same-origin" && site != "none",
            (None, Some(origin)) => {
                origin.split_once("://").is_none_or(|(_, name)| !name.eq_ignore_ascii_case(host))
            }
            (None, None) => false,
        };
        if is_foreign && !request.method().is_safe() {
            return Err(Problem::new(
                StatusCode::FORBIDDEN,
                "a page of another site may not send this request",
            ));
        }
        Ok(())
    }
}

fn is_loopback(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost")
            || name.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    })
}

pub async fn guard(State(service): State<Arc<Service>>, request: Request, next: Next) -> Answer {
    service.access.admit(&request)?;
    let span = crate::host::invocation_span(request.headers());
    let mut response = next.run(request).instrument(span).await;
    for (name, value) in [
        (
            header::CONTENT_SECURITY_POLICY,
            "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
        ),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    Ok(response)
}
