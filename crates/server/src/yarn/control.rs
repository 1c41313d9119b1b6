//! What can be changed about an application: its state, queue, priority and lifetime.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, State};
use axum::response::Response;
use axum::routing::{get, put};
use serde::Deserialize;
use warpline_core::{AppId, AppRecord};

use super::Format;
use super::app_info::lifetime;
use super::filter::choice;
use crate::auth::Caller;
use crate::body::{Rooted, YarnBody};
use crate::error::ApiError;
use crate::shared::Shared;

pub(super) fn routes() -> Router<Shared> {
    Router::new()
        .route("/apps/{id}/state", get(get_state).put(put_state))
        .route("/apps/{id}/queue", get(get_queue).put(put_queue))
        .route("/apps/{id}/priority", get(get_priority).put(put_priority))
        .route("/apps/{id}/timeouts", get(get_timeouts))
        .route("/apps/{id}/timeouts/{type}", get(get_timeout))
        .route("/apps/{id}/timeout", put(put_timeout))
}

async fn record(shared: &Shared, id: &str) -> Result<Arc<AppRecord>, ApiError> {
    Ok(shared.engine.app(id.parse()?).await?.view.record)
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
    State(shared): State<Shared>,
    format: Format,
    Path(id): Path<String>,
) -> Result<Response, ApiError> {
    Ok(format.flat(NewState::ROOT, &object! { state: record(&shared, &id).await?.state.name() }))
}

async fn put_state(
    State(shared): State<Shared>,
    caller: Caller,
    format: Format,
    Path(id): Path<String>,
    YarnBody(body): YarnBody<NewState>,
) -> Result<Response, ApiError> {
    choice("state", &body.state, &["KILLED"])?;
    kill(&shared, &caller, id.parse()?, body.diagnostics).await?;
    get_state(State(shared), format, Path(id)).await
}

pub(crate) async fn kill(
    shared: &Shared,
    caller: &Caller,
    id: AppId,
    note: Option<String>,
) -> Result<(), ApiError> {
    Ok(shared.engine.kill(id, caller.by(), killed_by(caller, id, note)).await?)
}

/// The diagnostics of an application that the caller kills.
pub(crate) fn killed_by(caller: &Caller, id: AppId, note: Option<String>) -> String {
    let note = note
        .filter(|note| !note.trim().is_empty())
        .map_or(String::new(), |note| format!(": {note}"));
    format!("Application {id} was killed by user {}{note}", caller.user.name)
}

#[derive(Deserialize)]
struct NewQueue {
    queue: String,
}

impl Rooted for NewQueue {
    const ROOT: &str = "appqueue";
}

async fn get_queue(
    State(shared): State<Shared>,
    format: Format,
    Path(id): Path<String>,
) -> Result<Response, ApiError> {
    Ok(format.flat(NewQueue::ROOT, &object! { queue: record(&shared, &id).await?.queue.clone() }))
}

async fn put_queue(
    State(shared): State<Shared>,
    caller: Caller,
    format: Format,
    Path(id): Path<String>,
    YarnBody(body): YarnBody<NewQueue>,
) -> Result<Response, ApiError> {
    let queue = shared.engine.move_app(id.parse()?, caller.by(), body.queue).await?;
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
    State(shared): State<Shared>,
    format: Format,
    Path(id): Path<String>,
) -> Result<Response, ApiError> {
    Ok(format.flat(NewPriority::ROOT, &object! { priority: record(&shared, &id).await?.priority }))
}

async fn put_priority(
    State(shared): State<Shared>,
    caller: Caller,
    format: Format,
    Path(id): Path<String>,
    YarnBody(body): YarnBody<NewPriority>,
) -> Result<Response, ApiError> {
    let priority = shared.engine.set_priority(id.parse()?, caller.by(), body.priority).await?;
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
    State(shared): State<Shared>,
    format: Format,
    Path(id): Path<String>,
) -> Result<Response, ApiError> {
    let record = record(&shared, &id).await?;
    Ok(format
        .wrapped("timeouts", &object! { timeout: [lifetime(&record, warpline_engine::now())] }))
}

async fn get_timeout(
    State(shared): State<Shared>,
    format: Format,
    Path((id, kind)): Path<(String, String)>,
) -> Result<Response, ApiError> {
    choice("type", &kind, &["LIFETIME"])?;
    let record = record(&shared, &id).await?;
    Ok(format.wrapped(NewTimeout::ROOT, &lifetime(&record, warpline_engine::now())))
}

async fn put_timeout(
    State(shared): State<Shared>,
    caller: Caller,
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
    shared
        .engine
        .set_expiry(id.parse()?, caller.by(), at.as_millisecond().try_into().unwrap_or(0))
        .await?;
    get_timeout(State(shared), format, Path((id, body.r#type))).await
}
