//! Routes that start runs and follow them.

use axum::Json;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use serde::{Deserialize, Serialize};
use tidemark_core::Result;
use tidemark_core::control::{RunKind, RunOptions, RunState};
use tidemark_core::rollback::{Plan, RollbackRequest};
use tidemark_core::run::{self, NewRun, RunStatus};
use utoipa::ToSchema;
use uuid::Uuid;

use super::problem::{Answer, Problem};
use super::request::{Body, Call, Named};
use crate::app::{self, ArchiveRequest};

/// What every route that starts a run may answer. It is here only to be documented.
#[derive(utoipa::IntoResponses)]
#[expect(dead_code)]
enum Started {
    /// The run has started. Poll its Location.
    #[response(status = 202, headers(("Location" = String), ("Retry-After" = i32)))]
    Accepted(RunStatus),
    /// Bad input, an unknown table, or a conflict that names who holds the table.
    #[response(status = "4XX", content_type = "application/problem+json")]
    Refused(Problem),
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

fn accepted(call: &Call, status: RunStatus) -> Answer {
    let location = format!("{}{}", call.origin, call.link(&format!("/api/runs/{}", status.id), &[]));
    Ok((
        StatusCode::ACCEPTED,
        [(header::LOCATION, location), (header::RETRY_AFTER, "2".to_owned())],
        Json(status),
    )
        .into_response())
}

async fn follow(call: &Call, id: Uuid) -> Answer {
    accepted(call, run::status(call.context(), id, false).await?)
}

/// A repeat is recognized before `new` is worked out, which the first request may have made impossible.
async fn start(call: &Call, request: &impl Serialize, new: impl Future<Output = Result<NewRun>>) -> Answer {
    let caller = call.caller(request);
    let run = match call.engine.repeated(&caller).await? {
        Some(run) => run,
        None => call.engine.start(&new.await?, &caller).await?,
    };
    follow(call, run.id).await
}

/// Archive all tables that have a rule, or some
#[utoipa::path(post, path = "/api/archive-runs", request_body = ArchiveRequest, responses(Started),
    params(("Idempotency-Key" = Option<String>, Header, description = "Every POST that starts a run takes one")))]
pub async fn archive(call: Call, body: Body<ArchiveRequest>) -> Answer {
    let request = body.required()?;
    start(&call, &request, request.run(call.context())).await
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct RollbackBody {
    /// A moment, with an offset or zone name unless the TimeZone setting has one.
    to: Option<String>,
    before_load: Option<i64>,
    /// Without it, this is a dry run.
    execute: bool,
    reason: Option<String>,
    /// Go on despite the plan's objections.
    force: bool,
}

/// Plan a rollback, or carry it out
#[utoipa::path(post, path = "/api/tables/{table}/rollbacks", params(("table" = String, Path)), request_body = RollbackBody,
    responses((status = 200, description = "The plan of a dry run", body = Plan), Started))]
pub async fn rollback(call: Call, Named(table): Named, body: Body<RollbackBody>) -> Answer {
    let body = body.required()?;
    let request = RollbackRequest {
        to: body.to.clone(),
        before_load: body.before_load,
        reason: body.reason.clone(),
        force: body.force,
    };
    let plan = request.plan(call.context(), &table, &call.actor, !body.execute);
    if !body.execute {
        return Ok(Json(plan.await?).into_response());
    }
    start(&call, &body, async { app::rollback_run(call.context(), &request, &plan.await?).await }).await
}

#[derive(Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct LoadBody {
    /// Let an empty STAGE close or erase every row.
    allow_empty: bool,
}

/// Merge STAGE into history
#[utoipa::path(post, path = "/api/tables/{table}/loads", params(("table" = String, Path)), request_body = Option<LoadBody>, responses(Started))]
pub async fn load(call: Call, Named(table): Named, Body(body): Body<LoadBody>) -> Answer {
    let body = body.unwrap_or_default();
    let options = RunOptions { allow_empty: body.allow_empty, ..RunOptions::default() };
    start(&call, &body, app::table_run(call.context(), RunKind::Load, &table, options)).await
}

async fn start_plain(call: &Call, kind: RunKind, table: &str) -> Answer {
    start(call, &(), app::table_run(call.context(), kind, table, RunOptions::default())).await
}

/// Bring the purged rows back
#[utoipa::path(post, path = "/api/tables/{table}/restores", params(("table" = String, Path)), request_body = Option<Nothing>, responses(Started))]
pub async fn restore(call: Call, Named(table): Named, _: Body<Nothing>) -> Answer {
    start_plain(&call, RunKind::Restore, &table).await
}

/// Read the table's files back against the catalogue
#[utoipa::path(post, path = "/api/tables/{table}/verifications", params(("table" = String, Path)), request_body = Option<Nothing>, responses(Started))]
pub async fn verify(call: Call, Named(table): Named, _: Body<Nothing>) -> Answer {
    start_plain(&call, RunKind::Verify, &table).await
}

/// Reverse the latest rollback
#[utoipa::path(post, path = "/api/tables/{table}/undo", params(("table" = String, Path)), request_body = Option<Nothing>, responses(Started))]
pub async fn undo(call: Call, Named(table): Named, _: Body<Nothing>) -> Answer {
    start_plain(&call, RunKind::Undo, &table).await
}

/// The latest 50 runs
#[utoipa::path(get, path = "/api/runs", operation_id = "runs", responses((status = 200, body = Vec<RunStatus>)))]
pub async fn list(call: Call) -> Answer<Json<Vec<RunStatus>>> {
    Ok(Json(run::recent_runs(call.context(), 50).await?))
}

/// A run's state
#[utoipa::path(get, path = "/api/runs/{id}", params(("id" = Uuid, Path)), responses(
    (status = 200, description = "It succeeded", body = RunStatus),
    (status = 202, description = "It is still active", body = RunStatus),
    (status = 409, description = "It was cancelled", body = Problem, content_type = "application/problem+json"),
    (status = 500, description = "It failed", body = Problem, content_type = "application/problem+json"),
))]
pub async fn poll(call: Call, Named(id): Named) -> Answer {
    let run = run::find_run(call.context(), &id).await?;
    let status = run::status(call.context(), run.id, run.state != RunState::Running).await?;
    let code = match status.state {
        RunState::Running => return accepted(&call, status),
        RunState::Succeeded => return Ok(Json(status).into_response()),
        RunState::Cancelled => StatusCode::CONFLICT,
        RunState::Failed => StatusCode::INTERNAL_SERVER_ERROR,
    };
    let mut problem = Problem::new(code, status.failure().unwrap_or_default());
    problem.run = Some(Box::new(status));
    Err(problem)
}

/// Run the failed tables again
#[utoipa::path(post, path = "/api/runs/{id}/retry", params(("id" = Uuid, Path)), request_body = Option<Nothing>, responses(Started))]
pub async fn retry(call: Call, Named(id): Named, _: Body<Nothing>) -> Answer {
    let id = run::find_run(call.context(), &id).await?.id;
    call.engine.retry(id, &call.caller(&())).await?;
    follow(&call, id).await
}

/// Stop at the next file
#[utoipa::path(post, path = "/api/runs/{id}/cancel", params(("id" = Uuid, Path)), request_body = Option<Nothing>, responses(Started))]
pub async fn cancel(call: Call, Named(id): Named, _: Body<Nothing>) -> Answer {
    let id = run::find_run(call.context(), &id).await?.id;
    call.engine.cancel(id, &call.actor).await?;
    follow(&call, id).await
}
