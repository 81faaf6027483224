//! Turning a message into the sole right to work on a table, and ending a task.

use uuid::Uuid;

use super::{Engine, Message};
use crate::control::install::Installation;
use crate::control::lease::{self, LIFE, Lease};
use crate::control::{
    Job, Json, Process, Progress, Run, RunKind, Settings, Step, StepLog, StepStatus, Task, TaskState,
    UsedTable, filter,
};
use crate::warehouse::Session;
use crate::{Result, load, rollback};

/// Above the queues' five deliveries, so that it only ends a step that keeps killing its worker.
const MOST_TRIES: i64 = 8;

impl Engine {
    fn is_due(&self, task: &Task, turn: i64) -> bool {
        let is_deserted = task.state == TaskState::Running
            && task.alive_until < self.context.now()
            && !self.is_at_work(task.id);
        task.turn == turn && (task.state == TaskState::Queued || is_deserted)
    }

    /// `None` if the message is stale, or if the task was put off or ended instead.
    pub(super) async fn claim(&self, id: i64, message: Message) -> Result<Option<Job>> {
        let mut session = self.context.session().await?;
        let task: Option<Task> =
            session.find(filter("TaskId = @P1 AND RunId = @P2").bind(id).bind(message.run)).await?;
        let Some(seen) = task.filter(|task| self.is_due(task, message.turn)) else { return Ok(None) };
        // A newer release may have migrated the tables since this process started.
        Installation::read(&mut session).await?;
        let run: Run = session.get(seen.run).await?;
        let mut lease: Lease = session.get(seen.table_id).await?;
        // A holder keeps the row locked through its transactions, which may be long.
        let is_held = lease.excludes(&mut session, run.id, self.context.now()).await?;

        session.begin().await?;
        if !is_held {
            lease = session.lock(seen.table_id).await?;
        }
        let mut task: Task = session.lock(id).await?;
        let (table, now): (UsedTable, _) = (session.get(task.table_id).await?, self.context.now());
        let ending = match () {
            _ if !self.is_due(&task, message.turn) => return session.commit().await.map(|()| None),
            _ if run.cancel_requested => Some((TaskState::Cancelled, None)),
            _ if !table.active => Some((TaskState::Failed, Some("the table was removed".to_owned()))),
            _ if task.tries >= MOST_TRIES => {
                let last = task
                    .error
                    .as_deref()
                    .unwrap_or("its worker died each time; look at its memory and time limits");
                Some((TaskState::Failed, Some(format!("gave up after {} tries: {last}", task.tries))))
            }
            _ => None,
        };
        if let Some((state, error)) = ending {
            self.end_task(&mut session, &run, &mut task, state, error).await?;
            session.commit().await?;
            return self.advance(run.id).await.map(|()| None);
        }
        let gives_way =
            run.kind == RunKind::Archive && Task::is_wanted_back(&mut session, table.id, now).await?;
        if is_held || gives_way || lease.excludes(&mut session, run.id, now).await? {
            let delay = self.queue.poll_interval();
            if lease.holder == Some(run.id) {
                lease::release(&mut session, table.id, run.id).await?;
            }
            session.change(&mut task, |task| self.requeue(task, delay)).await?;
            session.commit().await?;
            return self.send(&task, delay).await.map(|()| None);
        }

        // Whoever had the table in between may have changed the rows that were copied.
        let starts_over = lease.holder != Some(run.id) && matches!(task.step, Step::Copy | Step::Purge);
        let fence = lease.take(&mut session, &run).await?;
        let claim = |task: &mut Task| {
            (task.state, task.tries, task.alive_until) = (TaskState::Running, task.tries + 1, now + LIFE);
            if starts_over {
                (task.step, task.progress) = (Step::Copy, Json(Progress::default()));
            }
        };
        session.change(&mut task, claim).await?;
        let settings = Settings::read(&mut session).await?;
        session.commit().await?;
        Ok(Some(Job::new(self.context.clone(), run, task, table, settings, fence)))
    }

    /// Makes a task wait for a new message.
    pub(super) fn requeue(&self, task: &mut Task, delay: std::time::Duration) {
        (task.state, task.turn, task.alive_until) =
            (TaskState::Queued, task.turn + 1, self.expected_by(delay));
    }

    /// Call it in a transaction that has locked the lease and then the task. Read `run` before it:
    /// whoever locks a run goes on to read its tasks.
    pub(super) async fn end_task(
        &self,
        session: &mut Session,
        run: &Run,
        task: &mut Task,
        state: TaskState,
        error: Option<String>,
    ) -> Result<()> {
        let now = self.context.now();
        // Its work may have been committed by a worker that never heard so.
        let (state, error) =
            if task.result.is_some() { (TaskState::Succeeded, None) } else { (state, error) };
        session
            .change(task, |task| {
                (task.state, task.error, task.finished_at) = (state, error.clone(), Some(now))
            })
            .await?;
        lease::release(session, task.table_id, task.run).await?;
        if state == TaskState::Succeeded {
            return Ok(());
        }
        let error = Some(error.unwrap_or_else(|| "cancelled".to_owned()));
        let table: UsedTable = session.get(task.table_id).await?;
        match run.kind {
            RunKind::Load => {
                session
                    .add(&crate::control::Load { error: error.clone(), ..load::log_entry(run, &table, now) })
                    .await?
            }
            RunKind::Rollback => {
                session
                    .add(&crate::control::Rollback {
                        error: error.clone(),
                        ..rollback::log_entry(run, &table, now)
                    })
                    .await?
            }
            _ => {}
        }
        if state == TaskState::Failed {
            tracing::error!(run = %run.id, table = task.table, detail = error, "the table failed");
        }
        let line = StepLog::new(&format!("{} {state}", task.step)).status(StepStatus::Failed);
        let (table, process) = (Some(task.table.clone()), Process::of(run.kind));
        session
            .add(&StepLog {
                run: run.id,
                task: Some(task.id),
                table,
                process,
                at: now,
                detail: error,
                ..line
            })
            .await
    }

    /// Fails a task for which `is_lost` holds once it is locked, whoever was working on it.
    pub(super) async fn fail_if(
        &self,
        run: Uuid,
        id: i64,
        reason: &str,
        is_lost: impl Fn(&Task) -> bool,
    ) -> Result<()> {
        let mut session = self.context.session().await?;
        let seen = session.find::<Task>(filter("TaskId = @P1 AND RunId = @P2").bind(id).bind(run)).await?;
        let Some(seen) = seen else { return Ok(()) };
        let run: Run = session.get(run).await?;
        session.begin().await?;
        session.lock::<Lease>(seen.table_id).await?;
        let mut task: Task = session.lock(id).await?;
        if task.state.is_in_flight() && is_lost(&task) {
            let error = task.error.as_ref().map_or(reason.to_owned(), |last| format!("{reason}: {last}"));
            self.end_task(&mut session, &run, &mut task, TaskState::Failed, Some(error)).await?;
        }
        session.commit().await
    }

    /// For a message that its queue has stopped delivering. Its table fails, and the run goes on.
    pub async fn give_up(&self, message: Message) -> Result<()> {
        // The sweeper keeps a run's own messages coming, so that its tier does go back.
        let Some(id) = message.task else { return Ok(()) };
        self.fail_if(message.run, id, "gave up after repeated failures", |task| {
            self.is_due(task, message.turn)
        })
        .await?;
        self.advance(message.run).await
    }
}
