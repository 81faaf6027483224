//! Getting a connection, and trying again when one is lost.

use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use deadpool::managed::{self, Metrics, Pool, PoolError, QueueMode, RecycleError, RecycleResult};

use super::{Connection, Dialect, Driver, Session};
use crate::{Error, Result};

type Open = (Box<dyn Connection>, &'static dyn Dialect);

/// A connection that has lain idle for this long is tried before it is handed out.
const TRUSTED_IDLE: Duration = Duration::from_secs(2);

pub(super) struct Connector(Arc<dyn Driver>);

impl managed::Manager for Connector {
    type Type = Open;
    type Error = Error;

    async fn create(&self) -> Result<Open> {
        self.0.connect().await
    }

    async fn recycle(&self, open: &mut Open, metrics: &Metrics) -> RecycleResult<Error> {
        if metrics.last_used() > TRUSTED_IDLE {
            // A connection that a gateway dropped in silence would otherwise hang.
            let answer = tokio::time::timeout(Duration::from_secs(5), open.0.batch("SELECT 1")).await;
            answer.map_err(|_| RecycleError::message("no answer"))??;
        }
        Ok(())
    }
}

#[derive(Clone)]
pub struct Warehouse {
    pool: Pool<Connector>,
}

impl Warehouse {
    pub fn new(driver: Arc<dyn Driver>) -> Self {
        let pool = Pool::builder(Connector(driver)).max_size(96).queue_mode(QueueMode::Lifo).build();
        Self { pool: pool.expect("a pool without timeouts needs no runtime") }
    }

    /// A serverless database pauses only once no session is left.
    pub fn close_idle_connections(&self, idle: Duration) {
        self.pool.retain(|_, metrics| metrics.last_used() < idle);
    }

    pub fn driver(&self) -> &dyn Driver {
        &*self.pool.manager().0
    }

    pub async fn session(&self) -> Result<Session> {
        let open = self.pool.get().await.map_err(|error| match error {
            PoolError::Backend(error) => error,
            other => Error::transient(other),
        })?;
        Ok(Session::new(open))
    }
}

/// Repeats work that is safe to repeat while it fails for a passing reason. The minute or so that
/// it allows covers a failover, or the waking of a paused serverless database.
pub async fn with_retries<T, F>(work: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    work.retry(ExponentialBuilder::new().with_max_times(6))
        .when(Error::is_transient)
        .notify(|error, delay| tracing::warn!("{error}; trying again in {} s", delay.as_secs()))
        .await
}
