//! The HTTP API, behind the Functions host or on its own.

mod guard;
mod problem;
mod request;
mod runs;
mod tables;

use std::net::SocketAddr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::extract::DefaultBodyLimit;
use axum::response::Redirect;
use axum::routing::get;
use axum::{Json, Router, middleware};
use tidemark_core::run::Engine;
use tidemark_core::{Error, Result};
use utoipa::OpenApi;
use utoipa::openapi::security::{ApiKey, ApiKeyValue, SecurityRequirement, SecurityScheme};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub use guard::Access;
pub use problem::status_of;
pub use request::Call;

use crate::app::{self, Connections};
use crate::web;

/// Far above the longest clause and load filter together.
pub const LARGEST_BODY: usize = 128 << 10;

type Opener = Box<dyn FnOnce() -> Result<Arc<Engine>> + Send>;

pub struct Service {
    /// Opened at first use, so that the host's first request waits for nothing.
    engine: LazyLock<Result<Arc<Engine>>, Opener>,
    pub access: Access,
}

impl Service {
    pub fn new(access: Access, open: impl FnOnce() -> Result<Arc<Engine>> + Send + 'static) -> Arc<Self> {
        Arc::new(Self { engine: LazyLock::new(Box::new(open)), access })
    }

    pub fn engine(&self) -> Result<Arc<Engine>> {
        self.engine.clone().map_err(|error| Error::failed(format!("the app's settings are wrong: {error}")))
    }
}

#[derive(OpenApi)]
#[openapi(info(title = "Tidemark", description = "Archives, loads and rolls back SCD2 history."))]
struct Document;

pub fn router(service: Arc<Service>) -> Router {
    let (router, mut document) = OpenApiRouter::with_openapi(Document::openapi())
        .routes(routes!(runs::archive))
        .routes(routes!(runs::rollback))
        .routes(routes!(runs::load, tables::loads))
        .routes(routes!(runs::restore))
        .routes(routes!(runs::verify))
        .routes(routes!(runs::undo))
        .routes(routes!(runs::list))
        .routes(routes!(runs::poll))
        .routes(routes!(runs::retry))
        .routes(routes!(runs::cancel))
        .routes(routes!(tables::list))
        .routes(routes!(tables::show, tables::save))
        .routes(routes!(tables::checks))
        .routes(routes!(tables::settings))
        .routes(routes!(tables::set_setting))
        .split_for_parts();
    let key = SecurityScheme::ApiKey(ApiKey::Header(ApiKeyValue::new(guard::KEY_HEADER)));
    document.components.get_or_insert_default().add_security_scheme("key", key);
    document.security = Some(vec![SecurityRequirement::new("key", [""; 0])]);
    router
        .route("/api/openapi.json", get(async || Json(document)))
        .merge(web::router())
        .fallback(problem::no_such_route)
        .method_not_allowed_fallback(problem::no_such_method)
        .layer(DefaultBodyLimit::max(LARGEST_BODY))
        .layer(middleware::from_fn_with_state(service.clone(), guard::guard))
        .with_state(service)
}

#[derive(clap::Args)]
pub struct ServeArguments {
    /// Any address but a loopback one needs a key
    #[arg(long, default_value = "127.0.0.1:7071", value_name = "ADDRESS:PORT")]
    listen: SocketAddr,
    /// What callers must send as x-functions-key or ?code=
    #[arg(long, env = "TIDEMARK_API_KEY", hide_env_values = true)]
    key: Option<String>,
}

pub async fn listen(address: SocketAddr, router: Router) -> Result<()> {
    let listener = tokio::net::TcpListener::bind(address).await;
    let listener = listener.map_err(|error| {
        Error::failed(format!("cannot listen on {address}: {error}; choose another port"))
    })?;
    tracing::info!(address = %listener.local_addr().map_err(Error::failed)?, "listening");
    axum::serve(listener, router).await.map_err(Error::failed)
}

/// `tidemark serve`: runs go through the queue in this process, and resume when it restarts.
pub async fn serve(
    connections: &Connections,
    ServeArguments { listen: address, key }: ServeArguments,
) -> Result<()> {
    let access = match app::present(&key) {
        Some(key) if key.len() < 16 => {
            return Err(Error::invalid("the key is too easy to guess; use 16 random characters or more"));
        }
        Some(key) => Access::Key(key.to_owned()),
        None if address.ip().is_loopback() => Access::ThisMachine,
        None => {
            return Err(Error::invalid(format!(
                "{address} can be reached from other machines; set TIDEMARK_API_KEY, or listen on 127.0.0.1"
            )));
        }
    };
    let engine = Engine::local(connections.context()?, connections.tiers()?);
    let sweeper = engine.clone();
    tokio::spawn(async move {
        loop {
            sweeper
                .sweep()
                .await
                .unwrap_or_else(|error| tracing::warn!("the sweep did not complete: {error}"));
            tokio::time::sleep(Duration::from_secs(5)).await;
        }
    });
    if address.port() != 0 {
        eprintln!("The page is at http://{address}{}", web::HOME);
    }
    let home = get(async |uri: axum::http::Uri| {
        Redirect::to(&format!("{}?{}", web::HOME, uri.query().unwrap_or_default()))
    });
    listen(address, router(Service::new(access, || Ok(engine))).route("/", home)).await
}
