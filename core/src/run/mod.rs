//! Runs: each table's steps as messages on a queue, with all state in the warehouse.
//!
//! A message is only a hint that a task may have work. Acting on one starts with a claim that
//! succeeds once, and the sweeper sends again what seems lost, so messages may be lost, late or
//! repeated without changing a result.

mod advance;
mod arm;
mod claim;
mod local;
mod start;
mod status;
mod step;
mod sweep;
mod tier;

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tracing::Instrument;
use uuid::Uuid;

pub use arm::ResourceManager;
pub use start::{Caller, NewRun};
pub use status::{RunStatus, TaskStatus, find_run, recent_runs, status};
pub use tier::{Tier, TierChange, Tiers};

use crate::Result;
use crate::clock::Timestamp;
use crate::control::Context;

/// It names a table's task, or with no task the run itself.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub run: Uuid,
    pub task: Option<i64>,
    pub turn: i64,
}

/// Delivers each message at least once, and again after [`Engine::handle`] fails.
#[async_trait]
pub trait Queue: Send + Sync {
    async fn send(&self, message: Message, delay: Duration) -> Result<()>;
    /// How long a message may take to arrive before it counts as lost.
    fn patience(&self) -> Duration;
    /// How soon to look again at something that is waited for.
    fn poll_interval(&self) -> Duration;
}

pub struct Engine {
    pub context: Arc<Context>,
    queue: Arc<dyn Queue>,
    tiers: Option<Arc<dyn Tiers>>,
    /// Tasks that this process is working on, which it need not guess about.
    at_work: Mutex<HashSet<i64>>,
    run_ended: Notify,
    /// A step that takes longer fails, rather than have its host kill the process.
    step_limit: Option<Duration>,
}

impl Engine {
    pub fn new(
        context: Arc<Context>,
        queue: Arc<dyn Queue>,
        tiers: Option<Arc<dyn Tiers>>,
        step_limit: Option<Duration>,
    ) -> Arc<Self> {
        Arc::new(Self::build(context, queue, tiers, step_limit))
    }

    fn build(
        context: Arc<Context>,
        queue: Arc<dyn Queue>,
        tiers: Option<Arc<dyn Tiers>>,
        step_limit: Option<Duration>,
    ) -> Self {
        Self { context, queue, tiers, step_limit, at_work: Mutex::default(), run_ended: Notify::new() }
    }

    /// Does one step. An error asks for the message to be delivered again; a step that fails for
    /// good is recorded, and is no error here.
    pub async fn handle(&self, message: Message) -> Result<()> {
        let (table, step) = (tracing::field::Empty, tracing::field::Empty);
        let span = tracing::info_span!("message", run = %message.run, table, step);
        match message.task {
            Some(task) => self.work(task, message).instrument(span).await,
            None => self.wake(message).instrument(span).await,
        }
    }

    /// Until when a message that is sent now counts as on its way.
    fn expected_by(&self, delay: Duration) -> Timestamp {
        self.context.now() + delay + self.queue.patience()
    }

    fn is_at_work(&self, task: i64) -> bool {
        self.at_work.lock().expect("task set").contains(&task)
    }
}
