//! One worker's turn on one table.

use std::sync::Arc;

use chrono::NaiveDate;
use serde::Serialize;

use super::lease::{self, LIFE};
use super::{
    Audit, Context, Json, Process, Run, RunKind, Settings, Step, StepLog, StepStatus, Task, UsedTable, filter,
};
use crate::Result;
use crate::clock::Timestamp;
use crate::warehouse::Session;

/// Why a step stops between two files.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Pause {
    OutOfTime,
    Cancelled,
    /// A rollback or undo is waiting for the table.
    GiveWay,
}

#[must_use]
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Outcome {
    Next(Step),
    Paused(Pause),
    Done,
}

pub struct Job {
    pub context: Arc<Context>,
    pub run: Run,
    pub table: UsedTable,
    pub settings: Settings,
    /// Changes to it are stored by the next [`Self::commit`].
    pub task: Task,
    pub fence: i64,
    deadline: Timestamp,
    stored: Task,
}

impl Job {
    pub fn new(
        context: Arc<Context>,
        run: Run,
        task: Task,
        table: UsedTable,
        settings: Settings,
        fence: i64,
    ) -> Self {
        // A spoilt setting makes each turn one file long, and is a health finding.
        let deadline = context.now()
            + chrono::Duration::seconds(settings.number(super::Setting::StepSeconds).unwrap_or(0));
        Self { stored: task.clone(), context, run, table, settings, task, fence, deadline }
    }

    /// The day that the run's cutoffs count back from.
    pub fn day(&self) -> NaiveDate {
        self.run.started_at.date_naive()
    }

    pub async fn begin(&self) -> Result<Session> {
        let mut session = self.context.session().await?;
        self.enter(&mut session).await.map(|()| session)
    }

    /// Begins a transaction, which fails if another worker has taken the table over.
    pub async fn enter(&self, session: &mut Session) -> Result<()> {
        session.begin().await?;
        lease::assert_held(session, self.table.id, self.fence).await
    }

    pub async fn commit(&mut self, session: &mut Session) -> Result<()> {
        self.task.alive_until = self.task.alive_until.max(self.context.now() + LIFE);
        session.save(&self.stored, &self.task).await?;
        session.commit().await?;
        self.stored = self.task.clone();
        Ok(())
    }

    /// Stores the task, with one line of log.
    pub async fn checkpoint(&mut self, line: StepLog) -> Result<()> {
        let mut session = self.begin().await?;
        self.log(&mut session, [line]).await?;
        self.commit(&mut session).await
    }

    /// Records the work as done. Commit it together with the work.
    pub fn conclude(&mut self, result: &impl Serialize) {
        self.task.result = Some(Json(serde_json::json!(result)));
    }

    pub async fn log(&self, session: &mut Session, lines: impl IntoIterator<Item = StepLog>) -> Result<()> {
        let process = Process::of(self.run.kind);
        let complete = |line: StepLog| {
            let (rows, detail) = (line.rows, line.detail.as_deref());
            match line.status {
                StepStatus::Failed => tracing::error!(rows, detail, "{}", line.step),
                _ => tracing::info!(rows, detail, "{}", line.step),
            }
            let (task, table) = (Some(self.task.id), Some(self.task.table.clone()));
            StepLog { run: self.run.id, task, table, process, at: self.context.now(), ..line }
        };
        let lines: Vec<StepLog> = lines.into_iter().map(complete).collect();
        session.add_all(&lines).await
    }

    pub async fn audit(
        &self,
        session: &mut Session,
        action: &str,
        mut detail: serde_json::Value,
    ) -> Result<()> {
        detail["run"] = self.run.id.to_string().into();
        session.add(&Audit::new(self.context.now(), &self.run.actor, action, Some(&self.table), detail)).await
    }

    pub fn is_out_of_time(&self) -> bool {
        self.context.now() >= self.deadline
    }

    /// Ask after a file, never before the first, so that every turn gets somewhere.
    pub async fn pause(&self) -> Result<Option<Pause>> {
        let mut session = self.context.session().await?;
        Ok(if session.get::<Run>(self.run.id).await?.cancel_requested {
            Some(Pause::Cancelled)
        } else if self.run.kind == RunKind::Archive
            && Task::is_wanted_back(&mut session, self.table.id, self.context.now()).await?
        {
            Some(Pause::GiveWay)
        } else {
            self.is_out_of_time().then_some(Pause::OutOfTime)
        })
    }
}

impl Task {
    /// Whether a rollback or undo of the table is waiting or at work.
    pub async fn is_wanted_back(session: &mut Session, table_id: i64, now: Timestamp) -> Result<bool> {
        let wanted = "TableId = @P1 AND State IN ('queued', 'running') AND Step IN ('rollback', 'undo') AND AliveUntil >= @P2";
        Ok(session.find::<Task>(filter(wanted).bind(table_id).bind(now)).await?.is_some())
    }
}
