//! Finds work whose message or worker is gone.

use std::time::Duration;

use uuid::Uuid;

use super::Engine;
use super::start::active_archive_run;
use crate::Result;
use crate::control::{Run, RunState, Task, TaskState, filter};
use crate::warehouse::Session;

const ABANDONED: &str = "the process that ran it died; run it again, or use `tidemark retry`";

async fn in_flight(session: &mut Session, run: Uuid) -> Result<Vec<Task>> {
    session.select(filter("RunId = @P1 AND State IN ('queued', 'running')").bind(run)).await
}

impl Engine {
    fn has_stalled(&self, task: &Task) -> bool {
        task.alive_until < self.context.now() && !self.is_at_work(task.id)
    }

    /// Sends again what has stalled. A run from a command line that has died is ended instead:
    /// whoever pressed Ctrl-C does not expect it to go on elsewhere.
    pub async fn sweep(&self) -> Result<()> {
        let runs: Vec<Run> = self.context.session().await?.select(filter("State = 'running'")).await?;
        let mut outcome = Ok(());
        for run in runs {
            outcome = outcome.and(if run.resumable {
                self.revive(&run).await
            } else {
                self.abandon_if_dead(run.id).await
            });
        }
        outcome
    }

    pub(super) async fn revive(&self, run: &Run) -> Result<()> {
        let mut session = self.context.session().await?;
        let (tasks, now) = (in_flight(&mut session, run.id).await?, self.context.now());
        for task in tasks.iter().filter(|task| self.has_stalled(task)) {
            // The turn stays, so the old message still counts if it does arrive.
            let unchanged =
                "TaskId = @P1 AND Turn = @P2 AND State IN ('queued', 'running') AND AliveUntil < @P3";
            let changes = vec![
                ("State", TaskState::Queued.into()),
                ("AliveUntil", self.expected_by(Duration::ZERO).into()),
            ];
            if session.set::<Task>(changes, filter(unchanged).bind(task.id).bind(task.turn).bind(now)).await?
                == 1
            {
                tracing::warn!(run = %run.id, table = task.table, "the {} step had stalled, and is sent again", task.step);
                self.send(task, Duration::ZERO).await?;
            }
        }
        if run.alive_until < now { self.wake_later(run.id, Duration::ZERO).await } else { Ok(()) }
    }

    /// Ends the active archive run if nothing is working on it any more.
    pub async fn take_over(&self) -> Result<()> {
        match active_archive_run(&mut self.context.session().await?).await? {
            Some(run) => self.abandon_if_dead(run.id).await,
            None => Ok(()),
        }
    }

    pub async fn abandon_if_dead(&self, id: Uuid) -> Result<()> {
        let mut session = self.context.transaction().await?;
        let mut run: Run = session.lock(id).await?;
        let tasks = in_flight(&mut session, id).await?;
        if run.state != RunState::Running
            || run.alive_until >= self.context.now()
            || !tasks.iter().all(|task| self.has_stalled(task))
        {
            return session.commit().await;
        }
        session.change(&mut run, |run| run.error = run.error.take().or(Some(ABANDONED.to_owned()))).await?;
        session.commit().await?;
        for task in tasks {
            self.fail_if(id, task.id, ABANDONED, |task| self.has_stalled(task)).await?;
        }
        self.advance(id).await
    }
}
