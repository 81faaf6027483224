//! Moves a run on: the tier goes up, tables start as others end, the tier goes back, the run ends.

use std::time::Duration;

use uuid::Uuid;

use super::tier::Readiness;
use super::{Engine, Message};
use crate::control::{
    Record, Run, RunKind, RunState, Setting, Settings, StepLog, StepStatus, Task, TaskState, TierState,
    UsedTable, filter,
};
use crate::warehouse::Session;
use crate::{Result, health};

impl Engine {
    /// A message for the run itself.
    pub(super) async fn wake(&self, message: Message) -> Result<()> {
        let run: Option<Run> =
            self.context.session().await?.find(filter("RunId = @P1").bind(message.run)).await?;
        match run.filter(|run| run.turn == message.turn) {
            Some(run) => self.advance(run.id).await,
            None => Ok(()),
        }
    }

    /// Replaces any message that is on its way for the run itself.
    pub(super) async fn wake_later(&self, id: Uuid, delay: Duration) -> Result<()> {
        let mut session = self.context.transaction().await?;
        let mut run: Run = session.lock(id).await?;
        session
            .change(&mut run, |run| (run.turn, run.alive_until) = (run.turn + 1, self.expected_by(delay)))
            .await?;
        session.commit().await?;
        self.queue.send(Message { run: id, task: None, turn: run.turn }, delay).await
    }

    /// Safe to call at any time, from any number of workers.
    pub(super) async fn advance(&self, id: Uuid) -> Result<()> {
        let run: Run = self.context.session().await?.get(id).await?;
        if run.state != RunState::Running {
            return Ok(());
        }
        let tier_poll = self.queue.poll_interval().max(Duration::from_secs(1));
        if self.raise_tier(run).await? == Readiness::Waiting {
            return self.wake_later(id, tier_poll).await;
        }
        let Some(run) = self.start_tables(id).await? else { return Ok(()) };
        // While the tier is still high, since some checks read whole tables.
        if run.kind == RunKind::Archive && run.tier_state != TierState::Reverting {
            let _alive = self.keep_alive::<Run>(id.into());
            if let Err(error) = self.look_after_warehouse(&run).await {
                tracing::warn!("the health checks were not refreshed: {error}");
            }
        }
        match self.revert_tier(run).await? {
            Readiness::Waiting => self.wake_later(id, tier_poll).await,
            Readiness::Ready => self.finish(id).await,
        }
    }

    /// Fills the free places. Returns the run if all its tables have ended.
    async fn start_tables(&self, id: Uuid) -> Result<Option<Run>> {
        let mut session = self.context.transaction().await?;
        let mut run: Run = session.lock(id).await?;
        let (now, waiting) = (self.context.now(), || filter("RunId = @P1 AND State = 'waiting'").bind(id));
        if run.cancel_requested || run.error.is_some() {
            let state = if run.error.is_some() { TaskState::Failed } else { TaskState::Cancelled };
            let changes = vec![
                ("State", state.into()),
                ("Error", run.error.clone().into()),
                ("FinishedAt", now.into()),
            ];
            session.set::<Task>(changes, waiting()).await?;
        }
        let places =
            Settings::read(&mut session).await?.number(Setting::ArchiveTablesInFlight).unwrap_or(1) as usize;
        let in_flight = session
            .select::<Task>(filter("RunId = @P1 AND State IN ('queued', 'running')").bind(id))
            .await?
            .len();
        let (mut started, alive_until) = (Vec::new(), self.expected_by(Duration::ZERO));
        if in_flight < places {
            started = session.select_first::<Task>(places - in_flight, waiting()).await?;
        }
        for task in &mut started {
            let queued = Task {
                state: TaskState::Queued,
                turn: task.turn + 1,
                alive_until,
                started_at: Some(now),
                ..task.clone()
            };
            session.change(task, |task| *task = queued).await?;
        }
        session.change(&mut run, |run| run.alive_until = alive_until).await?;
        session.commit().await?;
        drop(session);
        for task in &started {
            self.send(task, Duration::ZERO).await?;
        }
        Ok((in_flight == 0 && started.is_empty() && run.state == RunState::Running).then_some(run))
    }

    pub(super) async fn send(&self, task: &Task, delay: Duration) -> Result<()> {
        self.queue.send(Message { run: task.run, task: Some(task.id), turn: task.turn }, delay).await
    }

    /// Refreshes the findings for the run's tables, and trims the logs.
    async fn look_after_warehouse(&self, run: &Run) -> Result<()> {
        let mut session = self.context.session().await?;
        let settings = Settings::read(&mut session).await?;
        let own = format!(
            "Active = 1 AND TableId IN (SELECT k.TableId FROM {} k WHERE k.RunId = @P1)",
            Task::table(session.dialect)
        );
        let tables: Vec<UsedTable> = session.select(filter(own).bind(run.id)).await?;
        let deadline =
            self.context.now() + chrono::Duration::seconds(settings.number(Setting::StepSeconds)?.max(60));
        self.trim_logs(&mut session, settings.number(Setting::LogRetentionDays)?).await?;
        drop(session);
        health::refresh(&self.context, &tables, Some(deadline)).await
    }

    /// Loads, rollbacks and the audit are kept: rollbacks and blocks rest on them.
    async fn trim_logs(&self, session: &mut Session, days: i64) -> Result<()> {
        let (dialect, before) = (session.dialect, self.context.now() - chrono::Duration::days(days));
        let old = "StartedAt < @P1 AND State <> 'running' AND TierState <> 'stuck'";
        session
            .remove::<StepLog>(filter(format!("{} < @P1", dialect.quote("DateTime"))).bind(before))
            .await?;
        session
            .remove::<Task>(
                filter(format!("RunId IN (SELECT RunId FROM {} WHERE {old})", Run::table(dialect)))
                    .bind(before),
            )
            .await?;
        session.remove::<Run>(filter(old).bind(before)).await.map(drop)
    }

    async fn finish(&self, id: Uuid) -> Result<()> {
        let mut session = self.context.transaction().await?;
        let mut run: Run = session.lock(id).await?;
        let others: Vec<Task> =
            session.select(filter("RunId = @P1 AND State <> 'succeeded'").bind(id)).await?;
        // A retry may have set it going again since the caller looked.
        if run.state != RunState::Running || others.iter().any(|task| task.finished_at.is_none()) {
            return session.commit().await;
        }
        let failed = others.iter().filter(|task| task.state == TaskState::Failed).count();
        let state = match () {
            _ if failed > 0 || run.error.is_some() => RunState::Failed,
            _ if others.is_empty() => RunState::Succeeded,
            _ => RunState::Cancelled,
        };
        session
            .change(&mut run, |run| (run.state, run.finished_at) = (state, Some(self.context.now())))
            .await?;
        let status = if state == RunState::Failed { StepStatus::Failed } else { StepStatus::Succeeded };
        self.log_workflow(&mut session, &run, StepLog::new("End Workflow").status(status).detail(state))
            .await?;
        session.commit().await?;
        match state {
            RunState::Failed => {
                tracing::error!(run = %id, event = "run-failed", tables = failed, "the {} run failed", run.kind)
            }
            _ => tracing::info!(run = %id, event = "run-ended", "the {} run ended: {state}", run.kind),
        }
        drop(session);
        self.run_ended.notify_one();
        Ok(())
    }
}
