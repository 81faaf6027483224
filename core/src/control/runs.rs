//! Runs, and each table's part in one. All of a run's state is here; messages carry only ids.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Json;
use crate::clock::Timestamp;

words! {
    RunKind {
        Archive = "archive",
        Load = "load",
        Rollback = "rollback",
        Undo = "undo",
        Restore = "restore",
        Verify = "verify",
    }
}

words! {
    RunState {
        Running = "running",
        Succeeded = "succeeded",
        Failed = "failed",
        Cancelled = "cancelled",
    }
}

words! {
    TierState {
        Untouched = "untouched",
        Raising = "raising",
        Raised = "raised",
        Reverting = "reverting",
        Reverted = "reverted",
        /// Someone else changed the tier meanwhile, or the raise never took.
        LeftAlone = "left alone",
        /// It could not be put back.
        Stuck = "stuck",
    }
}

/// What was asked for, beyond the kind of run and its tables.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RunOptions {
    pub copy_only: bool,
    pub running_tier: Option<String>,
    pub revert_to_tier: Option<String>,
    pub allow_empty: bool,
    pub moment: Option<Timestamp>,
    /// The table's latest load when a rollback was planned. A later one voids the plan.
    pub latest_load: Option<i64>,
    /// The rollback that an undo was asked for.
    pub rollback: Option<Uuid>,
    pub reason: Option<String>,
    pub force: bool,
}

record! {
    #[derive(Default)]
    Run in "LoadManagement"."Run" {
        id: Uuid = "RunId",
        kind: RunKind = "Kind",
        state: RunState = "State",
        options: Json<RunOptions> = "Options",
        actor: String = "StartedBy",
        /// Stands for the request that the idempotency key first came with.
        request_digest: Option<String> = "RequestDigest" [64],
        /// Whether another process goes on with it when its own has died.
        resumable: bool = "Resumable",
        started_at: Timestamp = "StartedAt",
        finished_at: Option<Timestamp> = "FinishedAt",
        alive_until: Timestamp = "AliveUntil",
        /// Counts the messages sent for the run itself, as a task's does.
        turn: i64 = "Turn",
        cancel_requested: bool = "CancelRequested",
        tier_state: TierState = "TierState",
        previous_tier: Option<String> = "PreviousTier" [60],
        tier_operation: Option<String> = "TierOperation",
        error: Option<String> = "Error",
    }
}

words! {
    Step {
        Copy = "copy",
        Purge = "purge",
        View = "view",
        Load = "load",
        Rollback = "rollback",
        Undo = "undo",
        Restore = "restore",
        Verify = "verify",
    }
}

impl RunKind {
    pub fn first_step(self) -> Step {
        match self {
            Self::Archive => Step::Copy,
            Self::Load => Step::Load,
            Self::Rollback => Step::Rollback,
            Self::Undo => Step::Undo,
            Self::Restore => Step::Restore,
            Self::Verify => Step::Verify,
        }
    }
}

words! {
    TaskState {
        Waiting = "waiting",
        Queued = "queued",
        Running = "running",
        Succeeded = "succeeded",
        Failed = "failed",
        Cancelled = "cancelled",
    }
}

impl TaskState {
    pub fn is_in_flight(self) -> bool {
        matches!(self, Self::Queued | Self::Running)
    }
}

/// Where a step stands. It is saved in the same transaction as the work that it records.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Progress {
    /// The copy that this run makes or keeps, and the condition and layout that it has.
    pub copy: Option<Uuid>,
    pub condition: Option<String>,
    pub layout: Option<String>,
    pub is_copied: bool,
    pub rows_to_copy: i64,
    /// The last catalogued file that a verification has read.
    pub verified_through: i64,
    pub problems: Vec<String>,
}

record! {
    #[derive(Default)]
    Task in "LoadManagement"."RunTable" {
        id: i64 = "TaskId",
        run: Uuid = "RunId",
        table_id: i64 = "TableId",
        table: String = "Target" [300],
        step: Step = "Step",
        state: TaskState = "State",
        /// Counts the messages sent for it. Only one with the present number is acted on.
        turn: i64 = "Turn",
        tries: i64 = "Tries",
        alive_until: Timestamp = "AliveUntil",
        started_at: Option<Timestamp> = "StartedAt",
        finished_at: Option<Timestamp> = "FinishedAt",
        rows_copied: Option<i64> = "RowsCopied",
        rows_present: Option<i64> = "RowsPresent",
        rows_deleted: i64 = "RowsDeleted",
        rows_restored: i64 = "RowsRestored",
        purge: Option<String> = "PurgeOutcome",
        view: Option<String> = "ViewOutcome",
        progress: Json<Progress> = "Progress",
        /// Set by the transaction that does the work, so that a repeat finds it done.
        result: Option<Json<serde_json::Value>> = "Result",
        error: Option<String> = "Error",
    }
}
