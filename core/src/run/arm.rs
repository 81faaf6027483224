//! Tiers through Azure Resource Manager, which needs no db_owner in the database.

use std::time::Duration;

use async_trait::async_trait;
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};
use url::Url;

use super::{Tier, TierChange, Tiers};
use crate::credential::Credential;
use crate::{Error, Result};

const API_VERSION: &str = "2021-11-01";

const LASTING_CONFLICTS: [&str; 5] = [
    "CurrentMemoryUsageExceedsSkuQuota",
    "ServerDisabled",
    "ServerDtuQuotaExceeded",
    "SubscriptionDisabled",
    "UnableToAlterDatabaseInReplication",
];

pub struct ResourceManager {
    database: Url,
    credential: Credential,
}

struct Answer {
    status: StatusCode,
    operation: Option<String>,
    body: Value,
}

impl ResourceManager {
    /// `id` is `/subscriptions/…/providers/Microsoft.Sql/servers/…/databases/…`.
    pub fn new(endpoint: &str, id: &str, credential: Credential) -> Result<Self> {
        let (id, lower) = (id.trim().trim_matches('/'), id.to_lowercase());
        let is_database =
            lower.contains("/providers/microsoft.sql/servers/") && lower.contains("/databases/");
        let mut database = Url::parse(endpoint).ok().filter(|_| is_database).ok_or_else(|| {
            Error::invalid(
                "TIDEMARK_DATABASE_ID must be /subscriptions/…/providers/Microsoft.Sql/servers/…/databases/…",
            )
        })?;
        database.set_path(id);
        database.set_query(Some(&format!("api-version={API_VERSION}")));
        Ok(Self { database, credential })
    }

    async fn call(&self, method: Method, url: Url, body: Option<Value>) -> Result<Answer> {
        let unreachable = |error: reqwest::Error| {
            Error::transient(format!("Resource Manager did not answer: {}", error.without_url()))
        };
        let token = self
            .credential
            .token(&format!("{}/.default", self.database.origin().ascii_serialization()))
            .await?;
        let client =
            reqwest::Client::builder().timeout(Duration::from_secs(60)).build().map_err(unreachable)?;
        let request = client.request(method, url).bearer_auth(token);
        let response = body
            .into_iter()
            .fold(request, |request, body| request.json(&body))
            .send()
            .await
            .map_err(unreachable)?;
        let header = |name: &str| response.headers().get(name)?.to_str().ok().map(str::to_owned);
        let (status, operation) =
            (response.status(), header("Azure-AsyncOperation").or_else(|| header("Location")));
        let body: Value = response.json().await.unwrap_or_default();
        let refusal = format!("Resource Manager answered {status}: {}", message(&body));
        match status.as_u16() {
            200..300 => Ok(Answer { status, operation, body }),
            409 if LASTING_CONFLICTS.iter().any(|code| body["error"]["code"] == *code) => {
                Err(Error::failed(refusal))
            }
            // Any other 409 is an operation on the database that has yet to end.
            408 | 409 | 429 | 500.. => Err(Error::transient(refusal)),
            401 | 403 => Err(Error::failed(format!(
                "{refusal}; let the identity write the database, and read its operations in the resource group"
            ))),
            _ => Err(Error::failed(refusal)),
        }
    }
}

fn message(body: &Value) -> &str {
    body["error"]["message"].as_str().unwrap_or("no reason given")
}

#[async_trait]
impl Tiers for ResourceManager {
    async fn read(&self) -> Result<Tier> {
        let body = self.call(Method::GET, self.database.clone(), None).await?.body;
        let text = |name: &str| body["properties"][name].as_str().map(str::to_owned);
        let current = text("currentServiceObjectiveName")
            .ok_or_else(|| Error::transient("Resource Manager gave no current tier"))?;
        let requested = text("requestedServiceObjectiveName").filter(|requested| *requested != current);
        Ok(Tier {
            is_pooled: text("elasticPoolId").is_some() || current == "ElasticPool",
            current,
            requested,
        })
    }

    async fn request(&self, tier: &str) -> Result<Option<String>> {
        let answer =
            self.call(Method::PATCH, self.database.clone(), Some(json!({ "sku": { "name": tier } }))).await?;
        Ok(answer.operation.filter(|_| answer.status == StatusCode::ACCEPTED))
    }

    async fn follow(&self, operation: &str) -> Result<TierChange> {
        // The address was stored in the warehouse, and the token must go nowhere else.
        let url = Url::parse(operation).ok().filter(|url| url.origin() == self.database.origin());
        let url = url.ok_or_else(|| Error::failed("the operation to follow is not Resource Manager's"))?;
        let answer = self.call(Method::GET, url, None).await?;
        Ok(match answer.body["status"].as_str() {
            Some("Succeeded") => TierChange::Done,
            Some("Failed" | "Canceled") => TierChange::Failed(message(&answer.body).to_owned()),
            None if answer.status != StatusCode::ACCEPTED => TierChange::Done,
            _ => TierChange::Underway,
        })
    }
}
