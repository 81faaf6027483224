//! One row per table that archive, load, rollback and restore take turns on.
//!
//! Each taking raises the fence. A holder begins every transaction by updating the row with its own
//! number, so one that stalled and was replaced can commit nothing, whatever its clock says.

use std::time::Duration;

use uuid::Uuid;

use super::{Load, LoadStatus, Run, RunKind, Task, filter};
use crate::clock::Timestamp;
use crate::warehouse::Session;
use crate::{Error, ErrorKind, Result};

/// How long a worker counts as alive after its last sign of life.
pub const LIFE: Duration = Duration::from_secs(20);

record! {
    #[derive(Default)]
    Lease in "LoadManagement"."TableLease" {
        table_id: i64 = "TableNumber",
        fence: i64 = "Fence",
        /// A run, or the token of a user's own loader.
        holder: Option<Uuid> = "Holder",
        purpose: Option<RunKind> = "Purpose",
        actor: Option<String> = "Actor",
        /// Only a loader's lease expires by itself. A run's lasts while its task is alive.
        expires_at: Option<Timestamp> = "ExpiresAt",
    }
}

impl Lease {
    /// Whether anyone but `run` holds it and is alive.
    pub async fn excludes(&self, session: &mut Session, run: Uuid, now: Timestamp) -> Result<bool> {
        let Some(holder) = self.holder.filter(|holder| *holder != run) else { return Ok(false) };
        if let Some(expiry) = self.expires_at {
            return Ok(expiry >= now);
        }
        let task: Option<Task> =
            session.find(filter("TableId = @P1 AND RunId = @P2").bind(self.table_id).bind(holder)).await?;
        Ok(task.is_some_and(|task| task.state.is_in_flight() && task.alive_until >= now))
    }

    pub fn conflict(&self, table: &str) -> Error {
        let (purpose, holder) = (self.purpose.unwrap_or_default(), self.holder.unwrap_or_default());
        let actor = self.actor.as_deref().unwrap_or_default();
        let whose = match self.expires_at {
            Some(expiry) => {
                format!("a load that {actor} began with spBeginLoad, until spEndLoad or {expiry}")
            }
            None => format!("{purpose} run {holder}, started by {actor}"),
        };
        Error::conflict(format!("{table} is held by {whose}"))
    }

    /// Call it with the row locked and [`Self::excludes`] false. Returns the new fence.
    pub async fn take(mut self, session: &mut Session, run: &Run) -> Result<i64> {
        if let Some(token) = self.holder.filter(|_| self.expires_at.is_some()) {
            let changes = vec![
                ("LoadStatus", LoadStatus::Failed.into()),
                ("Error", "It did not end within its lease.".into()),
            ];
            session.set::<Load>(changes, filter("WorkFlow = @P1").bind(token)).await?;
        }
        let (holder, purpose, actor) = (Some(run.id), Some(run.kind), Some(run.actor.clone()));
        let taken = Self { fence: self.fence + 1, holder, purpose, actor, expires_at: None, ..self };
        session.change(&mut self, |lease| *lease = taken).await?;
        Ok(self.fence)
    }
}

/// The first statement of a holder's transaction. The row stays locked until that ends.
pub async fn assert_held(session: &mut Session, table_id: i64, fence: i64) -> Result<()> {
    let own = filter("TableNumber = @P1 AND Fence = @P2").bind(table_id).bind(fence);
    match session.set::<Lease>(vec![("Fence", fence.into())], own).await? {
        1 => Ok(()),
        _ => Err(Error::new(ErrorKind::Fenced, "another worker has taken the table over")),
    }
}

/// Frees the table if `run` holds it, and fences off any worker of that run.
pub async fn release(session: &mut Session, table_id: i64, run: Uuid) -> Result<()> {
    let table = <Lease as super::Record>::table(session.dialect);
    let sql = format!(
        "UPDATE {table} SET Holder = NULL, Fence = Fence + 1 WHERE TableNumber = @P1 AND Holder = @P2"
    );
    session.execute(filter(sql).bind(table_id).bind(run)).await.map(drop)
}
