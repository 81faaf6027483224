//! Starting, retrying and cancelling runs.

use uuid::Uuid;

use super::{Engine, tier};
use crate::control::install::Installation;
use crate::control::lease::Lease;
use crate::control::{
    Json, Process, Progress, Run, RunKind, RunOptions, RunState, StepLog, Task, TaskState, TierState,
    UsedTable, filter,
};
use crate::warehouse::Session;
use crate::{Error, Result};

#[derive(Debug, Clone, Default)]
pub struct Caller {
    pub actor: String,
    /// An idempotency key, and the request that came with it.
    pub repeatable: Option<(String, String)>,
    /// Whether the run should outlive this process. One from the command line should not.
    pub resumable: bool,
}

impl Caller {
    /// The id that the key gives its run, and the request's digest.
    fn identity(&self) -> Option<(Uuid, String)> {
        let (key, request) = self.repeatable.as_ref()?;
        Some((
            Uuid::new_v5(&Uuid::NAMESPACE_OID, key.as_bytes()),
            blake3::hash(request.as_bytes()).to_string(),
        ))
    }
}

#[derive(Debug, Clone)]
pub struct NewRun {
    pub kind: RunKind,
    pub tables: Vec<UsedTable>,
    pub options: RunOptions,
}

async fn repeated(session: &mut Session, caller: &Caller) -> Result<Option<Run>> {
    let Some((id, digest)) = caller.identity() else { return Ok(None) };
    match session.find::<Run>(filter("RunId = @P1").bind(id)).await? {
        Some(run) if run.request_digest != Some(digest) => {
            Err(Error::invalid("this Idempotency-Key came with another request before; use a new key"))
        }
        found => Ok(found),
    }
}

pub(super) async fn active_archive_run(session: &mut Session) -> Result<Option<Run>> {
    session.find(filter("State = 'running' AND Kind = 'archive'")).await
}

/// Call it with the installation locked.
async fn refuse_second_archive_run(session: &mut Session, kind: RunKind) -> Result<()> {
    match active_archive_run(session).await?.filter(|_| kind == RunKind::Archive) {
        Some(run) => {
            Err(Error::conflict(format!("archive run {}, started by {}, is still active", run.id, run.actor)))
        }
        None => Ok(()),
    }
}

impl Engine {
    /// The run that an earlier request with this idempotency key started.
    pub async fn repeated(&self, caller: &Caller) -> Result<Option<Run>> {
        repeated(&mut self.context.session().await?, caller).await
    }

    /// Fails with a conflict while another archive run is active, or someone holds the table.
    pub async fn start(&self, new: &NewRun, caller: &Caller) -> Result<Run> {
        let options = tier::clean_options(&new.options, self.tiers.is_some())?;
        if new.kind != RunKind::Load {
            self.context.lake()?;
        }
        let (id, request_digest) =
            caller.identity().map_or((Uuid::new_v4(), None), |(id, digest)| (id, Some(digest)));
        let (mut session, now) = (self.context.session().await?, self.context.now());
        for table in new.tables.iter().filter(|_| new.kind != RunKind::Archive) {
            let lease: Lease = session.get(table.id).await?;
            let gives_way = lease.purpose == Some(RunKind::Archive)
                && matches!(new.kind, RunKind::Rollback | RunKind::Undo);
            if !gives_way && lease.excludes(&mut session, id, now).await? {
                return Err(lease.conflict(&table.name().to_string()));
            }
        }

        session.begin().await?;
        Installation::lock(&mut session).await?;
        if let Some(run) = repeated(&mut session, caller).await? {
            return session.commit().await.map(|()| run);
        }
        refuse_second_archive_run(&mut session, new.kind).await?;
        let run = Run {
            id,
            kind: new.kind,
            options: Json(options),
            actor: caller.actor.clone(),
            request_digest,
            resumable: caller.resumable,
            started_at: now,
            alive_until: self.expected_by(Default::default()),
            ..Run::default()
        };
        let task = |table: &UsedTable| Task {
            run: id,
            table_id: table.id,
            table: table.name().to_string(),
            step: new.kind.first_step(),
            alive_until: now,
            ..Task::default()
        };
        session.add(&run).await?;
        session.add_all(&new.tables.iter().map(task).collect::<Vec<_>>()).await?;
        self.log_workflow(&mut session, &run, StepLog::new("Start workflow").rows(new.tables.len() as i64))
            .await?;
        session.commit().await?;
        drop(session);
        self.set_going(&run).await;
        Ok(run)
    }

    /// The run is recorded, so if this fails the sweeper does it later.
    async fn set_going(&self, run: &Run) {
        let outcome = match tier::is_wanted(run) {
            true => self.wake_later(run.id, Default::default()).await,
            false => self.advance(run.id).await,
        };
        if let Err(error) = outcome {
            tracing::warn!(run = %run.id, "the run is left to the sweeper: {error}");
        }
    }

    pub(super) async fn log_workflow(&self, session: &mut Session, run: &Run, line: StepLog) -> Result<()> {
        session
            .add(&StepLog { run: run.id, process: Process::Workflow, at: self.context.now(), ..line })
            .await
    }

    /// Takes up again the tables that failed or were cancelled, and no others.
    pub async fn retry(&self, id: Uuid, caller: &Caller) -> Result<Run> {
        let mut session = self.context.transaction().await?;
        Installation::lock(&mut session).await?;
        let mut run: Run = session.lock(id).await?;
        if run.state == RunState::Running {
            return Err(Error::conflict(format!("run {id} is still active; retry it when it has ended")));
        }
        refuse_second_archive_run(&mut session, run.kind).await?;
        tier::clean_options(&run.options, self.tiers.is_some())?;
        let tasks: Vec<Task> =
            session.select(filter("RunId = @P1 AND State IN ('failed', 'cancelled')").bind(id)).await?;
        if tasks.is_empty() {
            return Err(Error::invalid(format!("no table of run {id} failed, so there is nothing to retry")));
        }
        for task in &tasks {
            let (state, step, progress) =
                (TaskState::Waiting, run.kind.first_step(), Json(Progress::default()));
            let again = Task {
                state,
                step,
                progress,
                tries: 0,
                finished_at: None,
                error: None,
                purge: None,
                ..task.clone()
            };
            session.save(task, &again).await?;
        }
        let again = Run {
            state: RunState::Running,
            resumable: caller.resumable,
            alive_until: self.expected_by(Default::default()),
            cancel_requested: false,
            tier_state: if run.tier_state == TierState::Stuck {
                TierState::Raised
            } else {
                TierState::Untouched
            },
            tier_operation: None,
            finished_at: None,
            error: None,
            ..run.clone()
        };
        session.change(&mut run, |run| *run = again).await?;
        self.log_workflow(
            &mut session,
            &run,
            StepLog::new("Retry").rows(tasks.len() as i64).detail(&caller.actor),
        )
        .await?;
        session.commit().await?;
        drop(session);
        self.set_going(&run).await;
        Ok(run)
    }

    /// Each table stops at its next file. What is done stays done.
    pub async fn cancel(&self, id: Uuid, actor: &str) -> Result<()> {
        let mut session = self.context.transaction().await?;
        let mut run: Run = session.lock(id).await?;
        if run.state == RunState::Running && !run.cancel_requested {
            session.change(&mut run, |run| run.cancel_requested = true).await?;
            self.log_workflow(&mut session, &run, StepLog::new("Cancel").detail(actor)).await?;
        }
        session.commit().await
    }
}
