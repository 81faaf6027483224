//! The web page: rendered here, with no script and no outside assets.

mod drawing;
mod runs;
mod tables;

use std::sync::Arc;

use askama::Template;
use axum::Router;
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use tidemark_core::{Error, Result};

use crate::api::{Call, Service, status_of};

/// Under `/api`, where the Functions host checks the caller's key.
pub const HOME: &str = "/api/ui";

pub fn router() -> Router<Arc<Service>> {
    let pages = Router::new()
        .route("/", get(tables::overview))
        .route("/table", get(tables::table))
        .route("/rule", post(tables::save_rule))
        .route("/plan", post(tables::plan_rollback))
        .route("/rollback", post(tables::roll_back))
        .route("/runs", get(runs::list))
        .route("/run", get(runs::run))
        .route("/retry", post(runs::retry))
        .route("/cancel", post(runs::cancel))
        .route("/health", get(runs::health).post(runs::check_now));
    Router::new().nest(HOME, pages)
}

/// Which table or run a page is about. A name may hold anything, so it is not part of the path.
#[derive(serde::Deserialize)]
pub struct About {
    name: String,
}

impl Call {
    fn page(&self, page: &str) -> String {
        self.link(&format!("{HOME}{page}"), &[])
    }

    fn page_of(&self, page: &str, name: impl ToString) -> String {
        self.link(&format!("{HOME}{page}"), &[("name", &name.to_string())])
    }

    fn go_to(&self, page: &str, name: impl ToString) -> Response {
        Redirect::to(&self.page_of(page, name)).into_response()
    }
}

fn render(status: StatusCode, page: &impl Template) -> Result<Response> {
    Ok((status, Html(page.render().map_err(Error::failed)?)).into_response())
}

#[derive(Template)]
#[template(path = "error.html")]
struct ErrorPage<'a> {
    call: &'a Call,
    message: &'a str,
}

/// The page, or else its error as a page.
async fn answer(call: &Call, page: impl Future<Output = Result<Response>>) -> Response {
    page.await.unwrap_or_else(|error| {
        let page = render(status_of(&error), &ErrorPage { call, message: &error.message });
        page.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
    })
}
