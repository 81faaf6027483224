//! The Azure Functions custom handler. The host calls `POST /<function>` for timers and queue
//! messages, and forwards HTTP requests as they are.

mod envelope;
mod queue;

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::json;
use tidemark_core::run::{Caller, Engine};
use tidemark_core::warehouse::{Warehouse, with_retries};
use tidemark_core::{Error, ErrorKind, Result};
use tracing::Instrument;

use crate::api::{self, Access, Service};
use crate::app::{self, ArchiveRequest, Connections};

/// Both lie under host.json's `functionTimeout` of 30 minutes, at which the host would kill the
/// process and every other invocation in it.
const STEP_LIMIT: Duration = Duration::from_secs(25 * 60);
const INVOCATION_LIMIT: Duration = Duration::from_secs(29 * 60);

const LONGEST_IDLE: Duration = Duration::from_secs(120);

const INVOCATION_HEADER: &str = "x-azure-functions-invocationid";

/// The host and the app settings give all of these.
#[derive(clap::Args)]
pub struct HostArguments {
    #[arg(long, env = "FUNCTIONS_CUSTOMHANDLER_PORT")]
    port: u16,
    #[arg(long, env = "TidemarkQueue__queueServiceUri", hide_env_values = true)]
    queue_service: Option<String>,
    #[arg(long, env = "TIDEMARK_RUNNING_TIER")]
    running_tier: Option<String>,
    #[arg(long, env = "TIDEMARK_REVERT_TO_TIER")]
    revert_to_tier: Option<String>,
    #[arg(long, env = "WEBSITE_AUTH_ENABLED")]
    easy_auth: Option<String>,
    #[arg(long, env = "WEBSITE_HOSTNAME")]
    host_name: Option<String>,
}

pub async fn serve(connections: Connections, arguments: HostArguments) -> Result<()> {
    let HostArguments { port, queue_service, running_tier, revert_to_tier, easy_auth, host_name } = arguments;
    let has_easy_auth = easy_auth.is_some_and(|value| value.eq_ignore_ascii_case("true"));
    let service = Service::new(Access::Host { has_easy_auth, host_name }, move || {
        let address = app::present(&queue_service)
            .ok_or_else(|| Error::invalid("TidemarkQueue__queueServiceUri is not set"))?;
        let queue = queue::StorageQueue::new(address, &connections.identity()?)?;
        let context = connections.context()?;
        tokio::spawn(close_idle_connections(context.warehouse.clone()));
        Ok(Engine::new(context, Arc::new(queue), connections.tiers()?, Some(STEP_LIMIT)))
    });
    let nightly = ArchiveRequest { running_tier, revert_to_tier, ..ArchiveRequest::default() };
    let functions = Router::new()
        .route("/", get(async || "Tidemark"))
        .route(
            "/archive-timer",
            post(move |service, headers| archive_timer(service, headers, nightly.clone())),
        )
        .route("/step", post(step))
        .route("/step-poison", post(step_poison))
        .route("/sweeper", post(sweeper))
        .with_state(service.clone());
    api::listen((Ipv4Addr::LOCALHOST, port).into(), functions.merge(api::router(service))).await
}

async fn close_idle_connections(warehouse: Warehouse) {
    loop {
        tokio::time::sleep(LONGEST_IDLE).await;
        warehouse.close_idle_connections(LONGEST_IDLE);
    }
}

fn invocation_id(headers: &HeaderMap) -> Option<&str> {
    headers.get(INVOCATION_HEADER)?.to_str().ok()
}

pub fn invocation_span(headers: &HeaderMap) -> tracing::Span {
    tracing::info_span!("invocation", invocation = invocation_id(headers))
}

/// Any status but 2xx makes the host deliver a queue message again.
async fn invoke<F>(service: &Service, headers: &HeaderMap, work: impl FnOnce(Arc<Engine>) -> F) -> Response
where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let span = invocation_span(headers);
    let outcome = async {
        // A task of its own, so that a host that hangs up does not stop a step half-way.
        let work = tokio::spawn(
            tokio::time::timeout(INVOCATION_LIMIT, work(service.engine()?)).instrument(span.clone()),
        );
        work.await?.unwrap_or_else(|_| Err(Error::transient("the invocation ran out of time")))
    };
    match outcome.await {
        Ok(()) => Json(json!({ "Outputs": {}, "Logs": [] })).into_response(),
        Err(error) => {
            span.in_scope(|| {
                if error.is_transient() { tracing::warn!("{error}") } else { tracing::error!("{error}") }
            });
            (StatusCode::INTERNAL_SERVER_ERROR, error.message).into_response()
        }
    }
}

async fn archive_timer(
    State(service): State<Arc<Service>>,
    headers: HeaderMap,
    request: ArchiveRequest,
) -> Response {
    let key = invocation_id(&headers).map_or_else(|| uuid::Uuid::new_v4().to_string(), str::to_owned);
    let caller =
        Caller { actor: "timer".to_owned(), repeatable: Some((key, String::new())), resumable: true };
    invoke(&service, &headers, async move |engine| {
        // The host does not repeat a timer that fails.
        match with_retries(|| async { engine.start(&request.run(&engine.context).await?, &caller).await })
            .await
        {
            Ok(run) => {
                tracing::info!(run = %run.id, event = "schedule-started", "the scheduled run has started")
            }
            Err(error) if error.kind == ErrorKind::Conflict => {
                tracing::warn!("the scheduled run is skipped: {error}")
            }
            Err(error) => return Err(error),
        }
        Ok(())
    })
    .await
}

async fn step(State(service): State<Arc<Service>>, headers: HeaderMap, body: String) -> Response {
    invoke(&service, &headers, async move |engine| engine.handle(envelope::message(&body)?).await).await
}

async fn step_poison(State(service): State<Arc<Service>>, headers: HeaderMap, body: String) -> Response {
    invoke(&service, &headers, async move |engine| match envelope::message(&body) {
        Ok(message) => engine.give_up(message).await,
        Err(error) => {
            tracing::error!("a poisoned message is dropped: {error}");
            Ok(())
        }
    })
    .await
}

async fn sweeper(State(service): State<Arc<Service>>, headers: HeaderMap) -> Response {
    invoke(&service, &headers, async |engine| engine.sweep().await).await
}
