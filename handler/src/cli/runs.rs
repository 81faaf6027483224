//! The commands that start, retry and cancel runs.

use std::time::Duration;

use tidemark_core::control::{Run, RunKind, RunOptions, RunState};
use tidemark_core::rollback::{self, Plan, RollbackRequest};
use tidemark_core::run::{self, Caller, NewRun, RunStatus, TaskStatus};
use tidemark_core::warehouse::with_retries;
use tidemark_core::{ErrorKind, Result, archive};
use uuid::Uuid;

use super::output::{Report, confirm, facts, grid, members, printable, with_progress};
use super::{Terminal, tables};
use crate::app::{self, ArchiveRequest};
use crate::show::{self, count, count_if};

impl Terminal {
    fn caller(&self) -> Caller {
        // The key lets a start whose answer was lost be repeated.
        Caller {
            actor: self.actor.clone(),
            repeatable: Some((Uuid::new_v4().to_string(), String::new())),
            resumable: false,
        }
    }

    /// Starts a run once nobody is in its way, and waits for its end.
    pub(super) async fn carry_out(&self, new: &NewRun) -> Result<RunStatus> {
        let (caller, mut said) = (self.caller(), String::new());
        let run = loop {
            match with_retries(|| self.engine.start(new, &caller)).await {
                Err(error) if error.kind == ErrorKind::Conflict => {
                    if std::mem::replace(&mut said, error.message) != said {
                        eprintln!("Waiting: {}", printable(&said));
                    }
                    tokio::time::sleep(Duration::from_secs(1)).await;
                    with_retries(|| self.engine.take_over()).await?;
                }
                other => break other?,
            }
        };
        self.follow(&run).await
    }

    async fn follow(&self, run: &Run) -> Result<RunStatus> {
        let interruptions = async {
            tokio::signal::ctrl_c().await.ok();
            eprintln!("\nStopping at the next file. Press Ctrl-C again to quit at once, which is safe too.");
            tokio::select! {
                _ = async { self.engine.cancel(run.id, &self.actor).await.ok(); std::future::pending::<()>().await } => {}
                _ = tokio::signal::ctrl_c() => {}
            }
            Err(tidemark_core::Error::failed("interrupted; what was not committed is rolled back"))
        };
        let ending = async {
            tokio::select! { ended = self.engine.wait(run.id) => ended, quit = interruptions => quit }
        };
        with_progress(&self.context, ending).await?;
        with_retries(|| run::status(&self.context, run.id, false)).await
    }

    async fn report_on(&self, new: &NewRun) -> Result<Report> {
        Ok(self.report(&self.carry_out(new).await?))
    }

    fn report(&self, status: &RunStatus) -> Report {
        // A failure belongs on stderr too, where a script's log keeps it.
        if let Some(failure) = status.failure() {
            eprintln!("error: {}", printable(&failure));
        }
        Report::new(status, describe(status)).failed_if(status.state != RunState::Succeeded)
    }
}

pub fn describe(status: &RunStatus) -> String {
    let tables = status.tables.as_deref().unwrap_or_default();
    let mut text = String::new();
    if status.kind == RunKind::Archive && tables.is_empty() {
        text += "No table has an archiving rule. Give one with `tidemark table set TABLE --mode closed --retention 10y`.\n";
    } else if status.kind == RunKind::Archive {
        let row = |task: &TaskStatus| {
            let (purge, view) =
                (task.purge.clone().unwrap_or_default(), task.view.clone().unwrap_or_default());
            [
                task.table.clone(),
                task.state.to_string(),
                count_if(task.rows_copied),
                count_if(task.rows_present),
                count(task.rows_deleted),
                purge,
                view,
            ]
        };
        text += &grid(
            &["Table", "State", "Copied", "At recount", "Deleted", "Purge", "View"],
            tables.iter().map(row),
        );
    }
    for task in tables {
        text.extend(task.result.as_ref().map(|result| describe_result(status.kind, &task.table, result)));
        text.extend(task.error.as_ref().map(|error| format!("{}: {error}\n", task.table)));
    }
    text.extend(status.error.as_ref().map(|error| format!("{error}\n")));
    text + &format!("The {} run {}: {}\n", status.kind, status.id, status.state)
}

fn describe_result(kind: RunKind, table: &str, result: &serde_json::Value) -> String {
    let mut result = result.clone();
    if let Some(load) = result.as_object_mut().filter(|_| kind == RunKind::Load) {
        load.retain(|name, _| {
            name == "id" || name == "etlDate" || name.ends_with("Rows") || name.starts_with("watermark")
        });
    }
    let again = result["rowsTheRuleWillMoveAgain"].as_i64().filter(|rows| *rows > 0).map(|rows| {
        format!("The next purge will move {} rows out again. To keep them: tidemark table set {table} --mode off\n", count(rows))
    });
    members(&result) + &again.unwrap_or_default()
}

pub async fn preview(terminal: &Terminal, request: &ArchiveRequest) -> Result<Report> {
    let previews = archive::preview(&terminal.context, &request.selection(), request.copy_only).await?;
    let row = |it: &archive::Preview| {
        let action = match (&it.error, it.mode, it.would_purge) {
            (Some(error), ..) => format!("fail: {error}"),
            (_, None, _) => "refresh the view".to_owned(),
            (.., true) => "copy and purge".to_owned(),
            _ => "copy only".to_owned(),
        };
        [it.table.clone(), count_if(it.matching_rows), action, it.condition.clone().unwrap_or_default()]
    };
    let text = grid(&["Table", "Rows", "A run would", "Condition"], previews.iter().map(row))
        + "Dry run: nothing was changed.";
    Ok(Report::new(&previews, text).failed_if(previews.iter().any(|it| it.error.is_some())))
}

pub async fn archive(terminal: &Terminal, request: &ArchiveRequest) -> Result<Report> {
    terminal.report_on(&request.run(&terminal.context).await?).await
}

pub async fn load(terminal: &Terminal, table: &str, allow_empty: bool) -> Result<Report> {
    let options = RunOptions { allow_empty, ..RunOptions::default() };
    terminal.report_on(&app::table_run(&terminal.context, RunKind::Load, table, options).await?).await
}

pub fn describe_plan(plan: &Plan) -> String {
    let mut text = format!("Rollback of {}\n{}", plan.table, facts(show::plan_facts(plan)));
    if !plan.loads.is_empty() {
        text += &format!("\nLoads to remove\n{}", tables::load_grid(&plan.loads));
    }
    text.extend(plan.objections.iter().map(|objection| format!("\nNeeds --force: {objection}.\n")));
    text
}

pub async fn rollback(
    terminal: &Terminal,
    table: &str,
    request: &RollbackRequest,
    dry_run: bool,
    yes: bool,
) -> Result<Report> {
    let plan = request.plan(&terminal.context, table, &terminal.actor, dry_run).await?;
    if dry_run {
        let text = format!(
            "{}\n{};\n\nDry run: nothing was changed.",
            describe_plan(&plan),
            plan.script.join(";\n")
        );
        return Ok(Report::new(&plan, text));
    }
    confirm(terminal.json, &describe_plan(&plan), &format!("Roll {} back?", plan.table), yes)?;
    terminal.report_on(&app::rollback_run(&terminal.context, request, &plan).await?).await
}

pub async fn undo(terminal: &Terminal, name: &str, yes: bool) -> Result<Report> {
    let plan = rollback::plan_undo(&terminal.context, &app::table(&terminal.context, name).await?).await?;
    confirm(terminal.json, &members(&serde_json::json!(plan)), "Undo that rollback?", yes)?;
    let options = RunOptions { rollback: Some(plan.rollback), ..RunOptions::default() };
    terminal.report_on(&app::table_run(&terminal.context, RunKind::Undo, name, options).await?).await
}

pub async fn restore(terminal: &Terminal, name: &str, yes: bool) -> Result<Report> {
    let plan = archive::plan_restore(&terminal.context, &app::table(&terminal.context, name).await?).await?;
    let summary = format!("{} has {} purged rows in {} files.", plan.table, count(plan.rows), plan.files);
    confirm(terminal.json, &summary, "Bring them back?", yes || plan.rows == 0)?;
    terminal
        .report_on(&app::table_run(&terminal.context, RunKind::Restore, name, RunOptions::default()).await?)
        .await
}

pub async fn retry(terminal: &Terminal, run: &str) -> Result<Report> {
    let id = run::find_run(&terminal.context, run).await?.id;
    terminal.engine.abandon_if_dead(id).await?;
    Ok(terminal.report(&terminal.follow(&terminal.engine.retry(id, &terminal.caller()).await?).await?))
}

pub async fn cancel(terminal: &Terminal, run: &str) -> Result<Report> {
    let id = run::find_run(&terminal.context, run).await?.id;
    terminal.engine.cancel(id, &terminal.actor).await?;
    terminal.engine.abandon_if_dead(id).await?;
    let status = run::status(&terminal.context, id, false).await?;
    let text = match status.state {
        RunState::Running => format!("Run {id} will stop at its next file."),
        state => format!("Run {id} has ended: {state}"),
    };
    Ok(Report::new(&status, text))
}
