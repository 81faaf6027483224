//! The queue of the command line and of `tidemark serve`: the same steps, in this process.

use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use uuid::Uuid;

use super::{Engine, Message, Queue, Tiers};
use crate::Result;
use crate::control::lease::LIFE;
use crate::control::{Context, Run, RunState};
use crate::warehouse::with_retries;

struct LocalQueue(Weak<Engine>);

#[async_trait]
impl Queue for LocalQueue {
    async fn send(&self, message: Message, delay: Duration) -> Result<()> {
        let Some(engine) = self.0.upgrade() else { return Ok(()) };
        tokio::spawn(async move {
            tokio::time::sleep(delay).await;
            if let Err(error) = with_retries(|| engine.handle(message)).await {
                tracing::error!("{error}");
                engine.give_up(message).await.unwrap_or_else(|error| tracing::error!("{error}"));
            }
        });
        Ok(())
    }

    fn patience(&self) -> Duration {
        LIFE
    }

    fn poll_interval(&self) -> Duration {
        Duration::from_millis(250)
    }
}

impl Engine {
    pub fn local(context: Arc<Context>, tiers: Option<Arc<dyn Tiers>>) -> Arc<Self> {
        Arc::new_cyclic(|engine| Self::build(context, Arc::new(LocalQueue(engine.clone())), tiers, None))
    }

    /// Waits for a run to end, and is its sweeper meanwhile.
    pub async fn wait(&self, id: Uuid) -> Result<Run> {
        loop {
            tokio::time::timeout(LIFE / 4, self.run_ended.notified()).await.ok();
            let look = || async {
                let run: Run = self.context.session().await?.get(id).await?;
                if run.state == RunState::Running {
                    self.revive(&run).await?;
                }
                Ok(run)
            };
            let run = with_retries(look).await?;
            if run.state != RunState::Running {
                return Ok(run);
            }
        }
    }
}
