//! The identity endpoint and Resource Manager, played by wiremock on loopback.

use std::sync::{Arc, Mutex, MutexGuard};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use wiremock::matchers::{header, header_exists, method, path, path_regex};
use wiremock::{Mock, MockServer, Request, ResponseTemplate};

use super::json;

const DATABASE: &str = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Sql/servers/v/databases/d";
pub const CLIENT_ID: &str = "00000000-0000-0000-0000-00000000c11e";

#[derive(Default)]
pub struct Database {
    pub tier: String,
    /// Each tier that a change has ended at.
    pub changes: Vec<String>,
    pub is_pooled: bool,
    /// How many of the next requests get a 429.
    pub throttled: u32,
    /// A change to this tier fails.
    pub unavailable: Option<String>,
    /// Each change is answered with a 409 of this code.
    pub conflict: Option<&'static str>,
    /// The tier asked for, and how many more looks find it under way.
    pending: Option<(String, u32)>,
}

impl Database {
    fn answer(&mut self, request: &Request, origin: &str) -> ResponseTemplate {
        if self.throttled > 0 {
            self.throttled -= 1;
            return ResponseTemplate::new(429).insert_header("Retry-After", "1");
        }
        if let Some(code) = self.conflict.filter(|_| request.method == "PATCH") {
            return ResponseTemplate::new(409)
                .set_body_json(json!({ "error": { "code": code, "message": code } }));
        }
        if request.method == "PATCH" {
            let tier =
                request.body_json::<serde_json::Value>().unwrap()["sku"]["name"].as_str().unwrap().to_owned();
            let operation = format!("{origin}/subscriptions/s/operations/{tier}");
            self.pending = Some((tier, 1));
            return ResponseTemplate::new(202).insert_header("Azure-AsyncOperation", operation);
        }
        match self.pending.take() {
            Some((tier, 0)) if self.unavailable.as_ref() == Some(&tier) => {}
            Some((tier, 0)) => {
                self.changes.push(std::mem::replace(&mut self.tier, tier.clone()) + ">" + &tier)
            }
            pending => self.pending = pending.map(|(tier, looks)| (tier, looks - 1)),
        }
        ResponseTemplate::new(200).set_body_json(
            match request.url.path().strip_prefix("/subscriptions/s/operations/") {
                Some(_) if self.pending.is_some() => json!({ "status": "InProgress" }),
                Some(tier) if tier == self.tier => json!({ "status": "Succeeded" }),
                Some(_) => {
                    json!({ "status": "Failed", "error": { "message": "no capacity in this region" } })
                }
                None => json!({ "properties": {
                "currentServiceObjectiveName": self.tier,
                "requestedServiceObjectiveName": self.pending.as_ref().map_or(&self.tier, |(tier, _)| tier),
                "elasticPoolId": self.is_pooled.then_some("pool"),
            } }),
            },
        )
    }
}

/// Unsigned, which is enough for Azurite.
fn token(request: &Request) -> ResponseTemplate {
    let resource = request.url.query_pairs().find(|(name, _)| name == "resource").unwrap().1;
    let now = chrono::Utc::now().timestamp();
    let claims = json!({ "aud": resource, "iss": "https://sts.windows.net/t/", "iat": now - 60, "nbf": now - 60, "exp": now + 3600 });
    let [head, claims] = [json!({ "alg": "none", "typ": "JWT" }), claims]
        .map(|it| BASE64_URL_SAFE_NO_PAD.encode(it.to_string()));
    ResponseTemplate::new(200).set_body_json(json!({
        "access_token": format!("{head}.{claims}.x"), "expires_on": (now + 3600).to_string(),
        "resource": resource, "token_type": "Bearer",
    }))
}

pub struct Cloud {
    server: MockServer,
    database: Arc<Mutex<Database>>,
}

impl Cloud {
    pub async fn start() -> Self {
        let server = MockServer::builder().start().await;
        let database = Arc::new(Mutex::new(Database { tier: "S0".into(), ..Default::default() }));
        let identity =
            Mock::given(method("GET")).and(path("/identity")).and(header("x-identity-header", "mock"));
        identity.respond_with(token).mount(&server).await;
        let (shared, origin) = (database.clone(), server.uri());
        let manager = Mock::given(path_regex("^/subscriptions/")).and(header_exists("authorization"));
        manager
            .respond_with(move |request: &Request| shared.lock().unwrap().answer(request, &origin))
            .mount(&server)
            .await;
        Self { server, database }
    }

    pub fn database(&self) -> MutexGuard<'_, Database> {
        self.database.lock().unwrap()
    }

    pub fn settings(&self) -> Vec<(&'static str, String)> {
        vec![
            ("IDENTITY_ENDPOINT", format!("{}/identity", self.server.uri())),
            ("IDENTITY_HEADER", "mock".into()),
            ("TIDEMARK_CREDENTIAL", "managed-identity".into()),
            ("TIDEMARK_CLIENT_ID", CLIENT_ID.into()),
            ("TIDEMARK_RESOURCE_MANAGER", self.server.uri()),
            ("TIDEMARK_DATABASE_ID", DATABASE.into()),
        ]
    }

    /// The query of each request for a token.
    pub async fn token_requests(&self) -> Vec<String> {
        let requests = self.server.received_requests().await.unwrap().into_iter();
        requests
            .filter(|it| it.url.path() == "/identity")
            .map(|it| it.url.query().unwrap().to_owned())
            .collect()
    }
}
