//! Routes for tables, settings and health findings.

use axum::Json;
use serde::Deserialize;
use tidemark_core::control::{Finding, Load, SettingValue};
use tidemark_core::tables::{self, Saved, TableChange, TableDetail, TableSummary};
use tidemark_core::{ErrorKind, health};

use super::problem::Answer;
use super::request::{Body, Call, Named, TableAtEnd};
use crate::app;

/// All tables, with their live and archived rows
#[utoipa::path(get, path = "/api/tables", operation_id = "tables", responses((status = 200, body = Vec<TableSummary>)))]
pub async fn list(call: Call) -> Answer<Json<Vec<TableSummary>>> {
    Ok(Json(tables::overview(call.context()).await?))
}

/// One table
#[utoipa::path(get, path = "/api/tables/{table}", params(("table" = String, Path)), responses((status = 200, body = TableDetail)))]
pub async fn show(call: Call, TableAtEnd(table): TableAtEnd) -> Answer<Json<TableDetail>> {
    Ok(Json(tables::detail(call.context(), &table).await?))
}

/// Add a table, or change the options that the body names
#[utoipa::path(put, path = "/api/tables/{table}", params(("table" = String, Path)), request_body = TableChange, responses((status = 200, body = Saved)))]
pub async fn save(call: Call, TableAtEnd(table): TableAtEnd, body: Body<TableChange>) -> Answer<Json<Saved>> {
    let (context, change) = (call.context(), body.required()?);
    Ok(Json(match app::table(context, &table).await {
        Err(error) if error.kind == ErrorKind::NotFound => {
            tables::add(context, &table, &change, &call.actor).await?
        }
        known => tables::set(context, &known?.name().to_string(), &change, &call.actor).await?,
    }))
}

/// The table's latest 1,000 loads, newest first
#[utoipa::path(get, path = "/api/tables/{table}/loads", params(("table" = String, Path)), responses((status = 200, body = Vec<Load>)))]
pub async fn loads(call: Call, Named(table): Named) -> Answer<Json<Vec<Load>>> {
    let table = app::table(call.context(), &table).await?;
    Ok(Json(tables::loads(&mut call.context().session().await?, &table, 1000).await?))
}

/// Run the health checks
#[utoipa::path(get, path = "/api/checks", responses((status = 200, body = Vec<Finding>)))]
pub async fn checks(call: Call) -> Answer<Json<Vec<Finding>>> {
    Ok(Json(health::check(call.context()).await?))
}

/// All settings
#[utoipa::path(get, path = "/api/settings", responses((status = 200, body = Vec<SettingValue>)))]
pub async fn settings(call: Call) -> Answer<Json<Vec<SettingValue>>> {
    Ok(Json(app::settings(call.context()).await?))
}

#[derive(Deserialize, utoipa::ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewValue {
    /// A string, number or boolean.
    value: serde_json::Value,
}

/// Change a setting
#[utoipa::path(put, path = "/api/settings/{name}", params(("name" = String, Path)), request_body = NewValue, responses((status = 200, body = SettingValue)))]
pub async fn set_setting(call: Call, Named(name): Named, body: Body<NewValue>) -> Answer<Json<SettingValue>> {
    let value = match body.required()?.value {
        serde_json::Value::String(text) => text,
        serde_json::Value::Null => String::new(),
        other => other.to_string(),
    };
    Ok(Json(app::set_setting(call.context(), &name, &value, &call.actor).await?))
}
