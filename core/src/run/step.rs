//! One invocation: claim a task, do its step, and pass it on.

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use futures::FutureExt;
use tokio::task::JoinSet;

use super::{Engine, Message};
use crate::control::lease::{self, LIFE};
use crate::control::{Job, Outcome, Pause, Record, Step, Task, TaskState, filter};
use crate::model::Value;
use crate::{Error, ErrorKind, Result, archive, load, rollback};

async fn perform(job: &mut Job) -> Result<Outcome> {
    if job.task.result.is_some() {
        return Ok(Outcome::Done);
    }
    match job.task.step {
        Step::Copy => archive::copy(job).boxed().await,
        Step::Purge => archive::purge(job).boxed().await,
        Step::View => archive::view::refresh(job).boxed().await,
        Step::Load => load::load(job).boxed().await,
        Step::Rollback => rollback::rollback(job).boxed().await,
        Step::Undo => rollback::undo(job).boxed().await,
        Step::Restore => archive::restore(job).boxed().await,
        Step::Verify => archive::verify_step(job).boxed().await,
    }
}

/// Marks a task as being worked on here until it is dropped.
struct AtWork<'a>(&'a Engine, i64);

impl Drop for AtWork<'_> {
    fn drop(&mut self) {
        self.0.at_work.lock().expect("task set").remove(&self.1);
    }
}

impl Engine {
    pub(super) async fn work(&self, id: i64, message: Message) -> Result<()> {
        let Some(mut job) = self.claim(id, message).await? else { return Ok(()) };
        tracing::Span::current().record("table", &job.task.table).record("step", job.task.step.to_string());
        tracing::info!(event = "step-started", "step started");
        let outcome = {
            self.at_work.lock().expect("task set").insert(id);
            let _guards = (AtWork(self, id), self.keep_alive::<Task>(id.into()));
            let step = AssertUnwindSafe(perform(&mut job)).catch_unwind();
            match tokio::time::timeout(self.step_limit.unwrap_or(Duration::MAX), step).await {
                Ok(Ok(outcome)) => outcome,
                Ok(Err(_)) => Err(Error::failed(
                    "the step stopped on a bug in Tidemark; what it had not committed was rolled back",
                )),
                Err(_) => Err(Error::failed(
                    "the step did not fit in the host's functionTimeout, and what it had not committed \
                     was rolled back; run it from the command line, or at a higher tier",
                )),
            }
        };
        tracing::info!(event = "step-ended", "step ended");
        match self.pass_on(job, outcome).await {
            Err(error) if error.kind == ErrorKind::Fenced => {
                tracing::warn!("{error}");
                Ok(())
            }
            other => other,
        }
    }

    async fn pass_on(&self, job: Job, outcome: Result<Outcome>) -> Result<()> {
        let mut session = job.begin().await?;
        // As stored: what a failed step changed in its own copy was never committed.
        let mut task: Task = session.lock(job.task.id).await?;
        let (next, delay) = match outcome {
            Ok(Outcome::Next(step)) => (step, Duration::ZERO),
            Ok(Outcome::Paused(Pause::OutOfTime)) => (task.step, Duration::ZERO),
            Ok(Outcome::Paused(Pause::GiveWay)) => {
                lease::release(&mut session, task.table_id, task.run).await?;
                (task.step, self.queue.poll_interval())
            }
            Err(error) if !error.is_permanent() => {
                let waiting = Task {
                    state: TaskState::Queued,
                    alive_until: self.expected_by(Duration::ZERO),
                    error: Some(error.to_string()),
                    ..task.clone()
                };
                session.save(&task, &waiting).await?;
                return session.commit().await.and(Err(error));
            }
            ended => {
                let (state, error) = match ended {
                    Err(error) => (TaskState::Failed, Some(error.message)),
                    Ok(Outcome::Paused(_)) => (TaskState::Cancelled, None),
                    Ok(_) => {
                        session.change(&mut task, |task| task.result = job.task.result.clone()).await?;
                        (TaskState::Succeeded, None)
                    }
                };
                self.end_task(&mut session, &job.run, &mut task, state, error).await?;
                session.commit().await?;
                drop(session);
                return self.advance(task.run).await;
            }
        };
        let pass = |task: &mut Task| {
            (task.step, task.tries, task.error) = (next, 0, None);
            self.requeue(task, delay);
        };
        session.change(&mut task, pass).await?;
        session.commit().await?;
        drop(session);
        self.send(&task, delay).await
    }

    /// Shows that a task or run is alive, until the result is dropped.
    pub(super) fn keep_alive<R: Record + 'static>(&self, id: Value<'static>) -> JoinSet<()> {
        let (context, mut beating) = (self.context.clone(), JoinSet::new());
        beating.spawn(async move {
            loop {
                tokio::time::sleep(LIFE / 4).await;
                let until = context.now() + LIFE;
                let own =
                    filter(format!("{} = @P1 AND State = 'running' AND AliveUntil < @P2", R::COLUMNS[0]))
                        .bind(id.clone())
                        .bind(until);
                let beat = async {
                    context.session().await?.set::<R>(vec![("AliveUntil", until.into())], own).await
                };
                if let Err(error) = beat.await {
                    tracing::warn!("a sign of life was not recorded: {error}");
                }
            }
        });
        beating
    }
}
