//! What can be changed about an application: its state, queue, priority and lifetime.

use std::sync::Arc;

use axum::extract::Path;
use axum::response::Response;
use serde::Deserialize;
use warpline_core::{AppId, AppRecord};
use warpline_http::{ApiError, By, Id, Result, Serving};
use warpline_service::{Active, choice};

use super::Format;
use super::app_info::lifetime;
use crate::yarn::body::{Rooted, YarnBody};

async fn record(active: &Arc<Active>, id: AppId) -> Result<Arc<AppRecord>> {
    Ok(active.app(id).await?.view.record)
}

#[derive(Deserialize)]
pub(super) struct NewState {
    state: String,
    diagnostics: Option<String>,
}
rooted!(NewState, "appstate");

pub(super) async fn get_state(
    Serving(active): Serving,
    format: Format,
    Id(id): Id<AppId>,
) -> Result<Response> {
    Ok(format.flat(NewState::ROOT, &object! { state: record(&active, id).await?.state.name() }))
}

pub(super) async fn put_state(
    By(caller): By,
    format: Format,
    Id(id): Id<AppId>,
    YarnBody(body): YarnBody<NewState>,
) -> Result<Response> {
    choice("state", &body.state, &["KILLED"])?;
    caller.kill(id, caller.killed_by(id, body.diagnostics)).await?;
    get_state(Serving(Arc::clone(&caller)), format, Id(id)).await
}

#[derive(Deserialize)]
pub(super) struct NewQueue {
    queue: String,
}
rooted!(NewQueue, "appqueue");

pub(super) async fn get_queue(
    Serving(active): Serving,
    format: Format,
    Id(id): Id<AppId>,
) -> Result<Response> {
    let queue = record(&active, id).await?.queue.clone();
    Ok(format.flat(NewQueue::ROOT, &object! { queue: active.config().queue_for_clients(&queue) }))
}

pub(super) async fn put_queue(
    By(caller): By,
    format: Format,
    Id(id): Id<AppId>,
    YarnBody(body): YarnBody<NewQueue>,
) -> Result<Response> {
    let queue = caller.move_app(id, body.queue).await?;
    Ok(format.flat(NewQueue::ROOT, &object! { queue: caller.config().queue_for_clients(&queue) }))
}

#[derive(Deserialize)]
pub(super) struct NewPriority {
    priority: i32,
}
rooted!(NewPriority, "applicationpriority");

pub(super) async fn get_priority(
    Serving(active): Serving,
    format: Format,
    Id(id): Id<AppId>,
) -> Result<Response> {
    Ok(format.flat(NewPriority::ROOT, &object! { priority: record(&active, id).await?.priority }))
}

pub(super) async fn put_priority(
    By(caller): By,
    format: Format,
    Id(id): Id<AppId>,
    YarnBody(body): YarnBody<NewPriority>,
) -> Result<Response> {
    let priority = caller.set_priority(id, body.priority).await?;
    Ok(format.flat(NewPriority::ROOT, &object! { priority: priority }))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct NewTimeout {
    r#type: String,
    expiry_time: String,
}
rooted!(NewTimeout, "timeout");

pub(super) async fn get_timeouts(
    Serving(active): Serving,
    format: Format,
    Id(id): Id<AppId>,
) -> Result<Response> {
    let record = record(&active, id).await?;
    Ok(format.wrapped("timeouts", &object! { timeout: [lifetime(&record)] }))
}

pub(super) async fn get_timeout(
    Serving(active): Serving,
    format: Format,
    Path((id, kind)): Path<(String, String)>,
) -> Result<Response> {
    choice("type", &kind, &["LIFETIME"])?;
    let record = record(&active, id.parse()?).await?;
    Ok(format.wrapped(NewTimeout::ROOT, &lifetime(&record)))
}

pub(super) async fn put_timeout(
    By(caller): By,
    format: Format,
    Id(id): Id<AppId>,
    YarnBody(body): YarnBody<NewTimeout>,
) -> Result<Response> {
    choice("type", &body.r#type, &["LIFETIME"])?;
    let at: jiff::Timestamp = body.expiry_time.trim().parse().map_err(|cause| {
        ApiError::invalid(format!(
            "expiryTime: give a time with its offset, such as 2030-01-31T12:00:00.000+0000: {cause}"
        ))
    })?;
    caller.set_expiry(id, at.as_millisecond().try_into().unwrap_or(0)).await?;
    Ok(format.wrapped(NewTimeout::ROOT, &lifetime(&*record(&caller, id).await?)))
}
