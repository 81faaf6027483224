//! Runs as people and scripts are shown them.

use serde::Serialize;
use uuid::Uuid;

use crate::clock::Timestamp;
use crate::control::{
    Context, Record, Run, RunKind, RunState, Step, StepLog, Task, TaskState, TierState, filter,
};
use crate::{Error, Result};

#[derive(Debug, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TaskStatus {
    pub table: String,
    pub state: TaskState,
    pub step: Step,
    pub rows_to_copy: i64,
    pub rows_copied: Option<i64>,
    /// At the recount before the purge.
    pub rows_present: Option<i64>,
    pub rows_deleted: i64,
    pub rows_restored: i64,
    pub purge: Option<String>,
    pub view: Option<String>,
    /// What a load, rollback, undo, restore or verification came to.
    pub result: Option<serde_json::Value>,
    pub error: Option<String>,
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunStatus {
    pub id: Uuid,
    pub kind: RunKind,
    pub state: RunState,
    pub started_by: String,
    #[schema(value_type = String, format = DateTime)]
    pub started_at: Timestamp,
    #[schema(value_type = Option<String>, format = DateTime)]
    pub finished_at: Option<Timestamp>,
    pub cancel_requested: bool,
    pub tier: TierState,
    pub error: Option<String>,
    pub table_count: i64,
    pub tables_failed: i64,
    /// Left out of a list of runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tables: Option<Vec<TaskStatus>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub log: Option<Vec<StepLog>>,
}

impl RunStatus {
    fn of(run: Run, table_count: i64, tables_failed: i64) -> Self {
        let Run {
            id,
            kind,
            state,
            actor: started_by,
            started_at,
            finished_at,
            cancel_requested,
            tier_state: tier,
            error,
            ..
        } = run;
        Self {
            id,
            kind,
            state,
            started_by,
            started_at,
            finished_at,
            cancel_requested,
            tier,
            error,
            table_count,
            tables_failed,
            tables: None,
            log: None,
        }
    }

    /// Why it did not succeed, in one line.
    pub fn failure(&self) -> Option<String> {
        let first = self
            .tables
            .iter()
            .flatten()
            .find_map(|task| Some(format!("{}: {}", task.table, task.error.as_ref()?)));
        let more = if self.tables_failed > 1 {
            format!(" (and {} more tables)", self.tables_failed - 1)
        } else {
            Default::default()
        };
        match self.state {
            RunState::Failed => self.error.clone().or(first.map(|first| first + &more)),
            RunState::Cancelled => Some("the run was cancelled".to_owned()),
            _ => None,
        }
    }
}

pub async fn find_run(context: &Context, text: &str) -> Result<Run> {
    let unknown =
        || Error::not_found(format!("there is no run '{text:.60}'; `tidemark status` lists the latest"));
    let id: Uuid = text.trim().parse().map_err(|_| unknown())?;
    context.session().await?.find(filter("RunId = @P1").bind(id)).await?.ok_or_else(unknown)
}

pub async fn status(context: &Context, id: Uuid, with_log: bool) -> Result<RunStatus> {
    let mut session = context.session().await?;
    let run: Run = session.get(id).await?;
    let tasks: Vec<Task> = session.select(filter("RunId = @P1").bind(id)).await?;
    let log = if with_log { Some(session.select(filter("WorkflowID = @P1").bind(id)).await?) } else { None };
    let failed = tasks.iter().filter(|task| task.state == TaskState::Failed).count();
    let show = |task: Task| {
        let Task {
            table,
            state,
            step,
            rows_copied,
            rows_present,
            rows_deleted,
            rows_restored,
            purge,
            view,
            error,
            ..
        } = task;
        let (rows_to_copy, result) = (task.progress.rows_to_copy, task.result.map(|result| result.0));
        TaskStatus {
            table,
            state,
            step,
            rows_to_copy,
            rows_copied,
            rows_present,
            rows_deleted,
            rows_restored,
            purge,
            view,
            result,
            error,
        }
    };
    let summary = RunStatus::of(run, tasks.len() as i64, failed as i64);
    Ok(RunStatus { tables: Some(tasks.into_iter().map(show).collect()), log, ..summary })
}

/// Newest first.
pub async fn recent_runs(context: &Context, most: usize) -> Result<Vec<RunStatus>> {
    let mut session = context.session().await?;
    let mut runs = Vec::new();
    for run in session.select_first::<Run>(most, filter("1 = 1 ORDER BY StartedAt DESC")).await? {
        let counts = format!(
            "SELECT COUNT(*), COUNT(CASE WHEN State = 'failed' THEN 1 END) FROM {} WHERE RunId = @P1",
            Task::table(session.dialect)
        );
        let row = session.row(filter(counts).bind(run.id)).await?;
        runs.push(RunStatus::of(run, row.get(0)?, row.get(1)?));
    }
    Ok(runs)
}
