//! The overview, a table's page with its rule form, and the two steps of a rollback.

use askama::Template;
use axum::Form;
use axum::extract::Query;
use axum::http::StatusCode;
use axum::response::Response;
use serde::Deserialize;
use tidemark_core::control::Settings;
use tidemark_core::rollback::{Plan, RollbackRequest};
use tidemark_core::tables::{self, TableChange, TableDetail, TableSummary};
use tidemark_core::{Error, Result, health};

use super::drawing::{self, share};
use super::{About, answer, render};
use crate::api::{Call, status_of};
use crate::{app, show};

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview<'a> {
    call: &'a Call,
    tables: Vec<TableSummary>,
    purge_enabled: bool,
    findings: usize,
}

fn all_rows(table: &TableSummary) -> i64 {
    table.live_rows.unwrap_or(0) + table.archived_rows
}

impl Overview<'_> {
    fn total(&self, part: &str) -> i64 {
        let of = |it: &TableSummary| match part {
            "live" => it.live_rows.unwrap_or(0),
            "archived" => it.archived_rows,
            _ => it.archived_bytes,
        };
        self.tables.iter().map(of).sum()
    }

    /// The widths of a table's live and archived parts, against the largest table.
    fn widths(&self, table: &TableSummary) -> [String; 2] {
        let largest = self.tables.first().map_or(0, all_rows);
        [table.live_rows.unwrap_or(0), table.archived_rows].map(|rows| share(rows, largest))
    }
}

pub async fn overview(call: Call) -> Response {
    answer(&call, async {
        let mut tables = tables::overview(call.context()).await?;
        tables.sort_by_key(|table| std::cmp::Reverse(all_rows(table)));
        let purge_enabled =
            Settings::read(&mut call.context().session().await?).await?.purge_enabled().unwrap_or(false);
        render(
            StatusCode::OK,
            &Overview {
                call: &call,
                tables,
                purge_enabled,
                findings: health::findings(call.context()).await?.len(),
            },
        )
    })
    .await
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RuleForm {
    mode: String,
    retention: String,
    column: String,
    clause: String,
}

#[derive(Template)]
#[template(path = "table.html")]
struct TablePage<'a> {
    call: &'a Call,
    table: TableDetail,
    form: RuleForm,
    /// What came of saving the rule, and whether that is an error.
    notice: Option<(String, bool)>,
}

async fn table_page(
    call: &Call,
    name: &str,
    status: StatusCode,
    typed: Option<RuleForm>,
    notice: Option<(String, bool)>,
) -> Result<Response> {
    let table = tables::detail(call.context(), name).await?;
    let TableChange { mode, retention, column, clause, .. } = table.summary.info.options.clone();
    let [mode, retention, column, clause] = [mode, retention, column, clause].map(Option::unwrap_or_default);
    render(
        status,
        &TablePage {
            call,
            table,
            form: typed.unwrap_or(RuleForm { mode, retention, column, clause }),
            notice,
        },
    )
}

pub async fn table(call: Call, Query(About { name }): Query<About>) -> Response {
    answer(&call, table_page(&call, &name, StatusCode::OK, None, None)).await
}

pub async fn save_rule(
    call: Call,
    Query(About { name }): Query<About>,
    Form(form): Form<RuleForm>,
) -> Response {
    let [mode, retention, column, clause] =
        [&form.mode, &form.retention, &form.column, &form.clause].map(|text| Some(text.clone()));
    let change = TableChange { mode, retention, column, clause, ..TableChange::default() };
    let (status, typed, notice) = match tables::set(call.context(), &name, &change, &call.actor).await {
        Ok(saved) => {
            let filter = saved.suggested_load_filter.map(|filter| format!(" Suggested LoadFilter: {filter}"));
            (StatusCode::OK, None, (format!("Saved.{}", filter.unwrap_or_default()), false))
        }
        Err(error) => (status_of(&error), Some(form), (format!("Not saved: {error}"), true)),
    };
    answer(&call, table_page(&call, &name, status, typed, Some(notice))).await
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RollbackForm {
    to: String,
    before_load: Option<i64>,
    reason: String,
    force: bool,
    /// From the plan that the user saw.
    latest_load: Option<i64>,
}

impl RollbackForm {
    fn request(&self) -> RollbackRequest {
        let given = |text: &str| Some(text.trim().to_owned()).filter(|text| !text.is_empty());
        RollbackRequest {
            to: given(&self.to),
            before_load: self.before_load,
            reason: given(&self.reason),
            force: self.force,
        }
    }
}

#[derive(Template)]
#[template(path = "plan.html")]
struct PlanPage<'a> {
    call: &'a Call,
    plan: Plan,
    form: &'a RollbackForm,
}

pub async fn plan_rollback(
    call: Call,
    Query(About { name }): Query<About>,
    Form(form): Form<RollbackForm>,
) -> Response {
    answer(&call, async {
        let plan = form.request().plan(call.context(), &name, &call.actor, true).await?;
        render(StatusCode::OK, &PlanPage { call: &call, plan, form: &form })
    })
    .await
}

pub async fn roll_back(
    call: Call,
    Query(About { name }): Query<About>,
    Form(form): Form<RollbackForm>,
) -> Response {
    answer(&call, async {
        let request = form.request();
        let plan = request.plan(call.context(), &name, &call.actor, false).await?;
        if plan.latest_load != form.latest_load {
            return Err(Error::conflict(
                "the table was loaded after you saw the plan, so nothing was changed; look at the plan again",
            ));
        }
        let run = call
            .engine
            .start(&app::rollback_run(call.context(), &request, &plan).await?, &call.caller(&()))
            .await?;
        Ok(call.go_to("/run", run.id))
    })
    .await
}
