//! What can be changed about an application: its state, queue, priority and lifetime.

use std::sync::Arc;

use axum::Router;
use axum::extract::Path;
use axum::response::Response;
use axum::routing::{get, put};
use serde::Deserialize;
use warpline_core::AppRecord;
use warpline_http::{ApiError, By, Serving};
use warpline_service::{Active, choice};

use super::Format;
use super::app_info::lifetime;
use crate::yarn::body::{Rooted, YarnBody};

pub(super) fn routes() -> Router {
    Router::new()
        .route("/apps/{id}/state", get(get_state).put(put_state))
        .route("/apps/{id}/queue", get(get_queue).put(put_queue))
        .route("/apps/{id}/priority", get(get_priority).put(put_priority))
        .route("/apps/{id}/timeouts", get(get_timeouts))
        .route("/apps/{id}/timeouts/{type}", get(get_timeout))
        .route("/apps/{id}/timeout", put(put_timeout))
}

async fn record(active: &Arc<Active>, id: &str) -> Result<Arc<AppRecord>, ApiError> {
    Ok(active.app(id.parse()?).await?.view.record)
}

#[derive(Deserialize)]
struct NewState {
    state: String,
    diagnostics: Option<String>,
}

impl Rooted for NewState {
    const ROOT: &str = "appstate";
}

async fn get_state(
    Serving(active): Serving,
    format: Format,
    Path(id): Path<String>,
) -> Result<Response, ApiError> {
    Ok(format.flat(NewState::ROOT, &object! { state: record(&active, &id).await?.state.name() }))
}

async fn put_state(
    By(caller): By,
    format: Format,
    Path(id): Path<String>,
    YarnBody(body): YarnBody<NewState>,
) -> Result<Response, ApiError> {
    choice("state", &body.state, &["KILLED"])?;
    let app = id.parse()?;
    caller.kill(app, caller.killed_by(app, body.diagnostics)).await?;
    get_state(Serving(Arc::clone(&caller)), format, Path(id)).await
}

#[derive(Deserialize)]
struct NewQueue {
    queue: String,
}

impl Rooted for NewQueue {
    const ROOT: &str = "appqueue";
}

async fn get_queue(
    Serving(active): Serving,
    format: Format,
    Path(id): Path<String>,
) -> Result<Response, ApiError> {
    Ok(format.flat(NewQueue::ROOT, &object! { queue: record(&active, &id).await?.queue.clone() }))
}

async fn put_queue(
    By(caller): By,
    format: Format,
    Path(id): Path<String>,
    YarnBody(body): YarnBody<NewQueue>,
) -> Result<Response, ApiError> {
    let queue = caller.move_app(id.parse()?, body.queue).await?;
    Ok(format.flat(NewQueue::ROOT, &object! { queue: queue }))
}

#[derive(Deserialize)]
struct NewPriority {
    priority: i32,
}

impl Rooted for NewPriority {
    const ROOT: &str = "applicationpriority";
}

async fn get_priority(
    Serving(active): Serving,
    format: Format,
    Path(id): Path<String>,
) -> Result<Response, ApiError> {
    Ok(format.flat(NewPriority::ROOT, &object! { priority: record(&active, &id).await?.priority }))
}

async fn put_priority(
    By(caller): By,
    format: Format,
    Path(id): Path<String>,
    YarnBody(body): YarnBody<NewPriority>,
) -> Result<Response, ApiError> {
    let priority = caller.set_priority(id.parse()?, body.priority).await?;
    Ok(format.flat(NewPriority::ROOT, &object! { priority: priority }))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NewTimeout {
    r#type: String,
    expiry_time: String,
}

impl Rooted for NewTimeout {
    const ROOT: &str = "timeout";
}

async fn get_timeouts(
    Serving(active): Serving,
    format: Format,
    Path(id): Path<String>,
) -> Result<Response, ApiError> {
    let record = record(&active, &id).await?;
    Ok(format.wrapped("timeouts", &object! { timeout: [lifetime(&record)] }))
}

async fn get_timeout(
    Serving(active): Serving,
    format: Format,
    Path((id, kind)): Path<(String, String)>,
) -> Result<Response, ApiError> {
    choice("type", &kind, &["LIFETIME"])?;
    let record = record(&active, &id).await?;
    Ok(format.wrapped(NewTimeout::ROOT, &lifetime(&record)))
}

async fn put_timeout(
    By(caller): By,
    format: Format,
    Path(id): Path<String>,
    YarnBody(body): YarnBody<NewTimeout>,
) -> Result<Response, ApiError> {
    choice("type", &body.r#type, &["LIFETIME"])?;
    let at: jiff::Timestamp = body.expiry_time.trim().parse().map_err(|cause| {
        ApiError::invalid(format!(
            "expiryTime: give a time with its offset, such as 2030-01-31T12:00:00.000+0000: {cause}"
        ))
    })?;
    caller.set_expiry(id.parse()?, at.as_millisecond().try_into().unwrap_or(0)).await?;
    get_timeout(Serving(Arc::clone(&caller)), format, Path((id, body.r#type))).await
}
