//! Sends steps to the Storage queue that the host listens on. Its own client is used rather than an
//! output binding, which can neither delay a message nor serve a forwarded HTTP request.

use std::time::Duration;

use async_trait::async_trait;
use azure_core::http::Url;
use azure_storage_queue::QueueClient;
use azure_storage_queue::models::{QueueClientSendMessageOptions, QueueMessage};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use tidemark_core::credential::{Identity, azure_error};
use tidemark_core::run::{Message, Queue};
use tidemark_core::{Error, Result};

/// `queueName` in the step function's function.json.
const NAME: &str = "tidemark-steps";

pub struct StorageQueue(QueueClient);

impl StorageQueue {
    pub fn new(service: &str, identity: &Identity) -> Result<Self> {
        let unusable = || {
            Error::invalid("TidemarkQueue__queueServiceUri must be https://account.queue.core.windows.net")
        };
        let url = Url::parse(&format!("{}/{NAME}", service.trim_end_matches('/'))).map_err(|_| unusable())?;
        QueueClient::new(url, Some(identity.credential("the queue")?.0), None)
            .map(Self)
            .map_err(|_| unusable())
    }
}

#[async_trait]
impl Queue for StorageQueue {
    async fn send(&self, message: Message, delay: Duration) -> Result<()> {
        let failed = |error| azure_error(&error).within("sending a step to the queue");
        // The host expects base64, and this client does not encode.
        let body = QueueMessage {
            message_text: Some(BASE64_STANDARD.encode(serde_json::json!(message).to_string())),
        };
        let options = QueueClientSendMessageOptions {
            visibility_timeout: Some(delay.as_secs() as i32),
            ..Default::default()
        };
        self.0.send_message(body.try_into().map_err(failed)?, Some(options)).await.map(drop).map_err(failed)
    }

    /// Longer than the host's polling, a cold start and the delay after a failure together.
    fn patience(&self) -> Duration {
        Duration::from_secs(180)
    }

    fn poll_interval(&self) -> Duration {
        Duration::from_secs(3)
    }
}
