//! The pages of runs and of health findings.

use askama::Template;
use axum::extract::Query;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use tidemark_core::control::{Finding, RunKind, RunState};
use tidemark_core::run::{self, RunStatus};

use super::{About, answer, drawing, render};
use crate::api::Call;
use crate::show;

#[derive(Template)]
#[template(path = "runs.html")]
struct RunList<'a> {
    call: &'a Call,
    runs: Vec<RunStatus>,
}

pub async fn list(call: Call) -> Response {
    answer(&call, async {
        render(StatusCode::OK, &RunList { call: &call, runs: run::recent_runs(call.context(), 50).await? })
    })
    .await
}

#[derive(Template)]
#[template(path = "run.html")]
struct RunPage<'a> {
    call: &'a Call,
    run: RunStatus,
}

pub async fn run(call: Call, Query(About { name }): Query<About>) -> Response {
    answer(&call, async {
        let mut run =
            run::status(call.context(), run::find_run(call.context(), &name).await?.id, true).await?;
        // What needs attention comes first.
        run.tables
            .iter_mut()
            .for_each(|tables| tables.sort_by_key(|task| (task.error.is_none(), !task.state.is_in_flight())));
        render(StatusCode::OK, &RunPage { call: &call, run })
    })
    .await
}

pub async fn retry(call: Call, Query(About { name }): Query<About>) -> Response {
    answer(&call, async {
        let id = run::find_run(call.context(), &name).await?.id;
        call.engine.retry(id, &call.caller(&())).await.map(|_| call.go_to("/run", id))
    })
    .await
}

pub async fn cancel(call: Call, Query(About { name }): Query<About>) -> Response {
    answer(&call, async {
        let id = run::find_run(call.context(), &name).await?.id;
        call.engine.cancel(id, &call.actor).await.map(|()| call.go_to("/run", id))
    })
    .await
}

#[derive(Template)]
#[template(path = "health.html")]
struct HealthPage<'a> {
    call: &'a Call,
    findings: Vec<Finding>,
}

pub async fn health(call: Call) -> Response {
    answer(&call, async {
        render(
            StatusCode::OK,
            &HealthPage { call: &call, findings: tidemark_core::health::findings(call.context()).await? },
        )
    })
    .await
}

pub async fn check_now(call: Call) -> Response {
    answer(&call, async {
        tidemark_core::health::check(call.context())
            .await
            .map(|_| Redirect::to(&call.page("/health")).into_response())
    })
    .await
}
