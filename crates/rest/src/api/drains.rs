//! Draining a node: its deadline, the work that remains, and a way back.

use std::time::Duration;

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use warpline_core::NodeState;
use warpline_http::{By, JsonBody, Result, Serving};
use warpline_service::reports::nodes_in;
use warpline_wire::{Drain, DrainRequest, Drains};

/// Starts a drain, or moves its deadline if one is given.
#[utoipa::path(put, path = "/api/v1/nodes/{id}/drain", tag = "nodes", params(("id" = String, Path)),
    request_body = DrainRequest, responses((status = OK, description = "The drain", body = Drain)))]
pub(super) async fn drain_node(
    By(caller): By,
    Path(id): Path<String>,
    JsonBody(body): JsonBody<DrainRequest>,
) -> Result<Json<Drain>> {
    caller.drain_node(id.clone(), body.timeout_ms.map(Duration::from_millis)).await?;
    Ok(Json(caller.drains(vec![caller.node(id).await?]).await?.remove(0)))
}

/// Cancels a drain. The node takes work again.
#[utoipa::path(delete, path = "/api/v1/nodes/{id}/drain", tag = "nodes", params(("id" = String, Path)),
    responses((status = NO_CONTENT, description = "Cancelled")))]
pub(super) async fn cancel_drain(By(caller): By, Path(id): Path<String>) -> Result<StatusCode> {
    caller.cancel_drain(id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// The drains that are under way.
#[utoipa::path(get, path = "/api/v1/drains", tag = "nodes", responses((status = OK, description = "The drains", body = Drains)))]
pub(super) async fn list_drains(Serving(active): Serving) -> Result<Json<Drains>> {
    let draining =
        nodes_in(&*active.snapshot().await?, NodeState::Decommissioning).cloned().collect();
    Ok(Json(Drains { drains: active.drains(draining).await? }))
}
