//! Draining a node: its deadline, the work that remains, and a way back.

use std::collections::BTreeSet;
use std::time::Duration;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use warpline_core::{NodeState, NodeView, Rejected, Scheduler};

use crate::auth::Caller;
use crate::body::JsonBody;
use crate::error::ApiError;
use crate::shared::Shared;
use crate::wire::{Drain, DrainRequest, Drains};

pub(super) fn routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new().routes(routes!(drain_node, cancel_drain)).routes(routes!(list_drains))
}

/// Starts a drain, or moves its deadline if one is given.
#[utoipa::path(put, path = "/api/v1/nodes/{id}/drain", tag = "nodes", params(("id" = String, Path)),
    request_body = DrainRequest, responses((status = OK, description = "The drain", body = Drain)))]
async fn drain_node(
    State(shared): State<Shared>,
    caller: Caller,
    Path(id): Path<String>,
    JsonBody(body): JsonBody<DrainRequest>,
) -> Result<Json<Drain>, ApiError> {
    caller.require_admin()?;
    shared.engine.drain_node(id.clone(), body.timeout_ms.map(Duration::from_millis)).await?;
    let endangered = endangered(&shared).await?;
    let drain = shared.engine.read(move |scheduler, _| {
        scheduler
            .node_view(&id)
            .map(|node| describe(scheduler, &node, &endangered))
            .ok_or(Rejected::UnknownNode(id))
    });
    Ok(Json(drain.await??))
}

/// Cancels a drain. The node takes work again.
#[utoipa::path(delete, path = "/api/v1/nodes/{id}/drain", tag = "nodes", params(("id" = String, Path)),
    responses((status = NO_CONTENT, description = "Cancelled")))]
async fn cancel_drain(
    State(shared): State<Shared>,
    caller: Caller,
    Path(id): Path<String>,
) -> Result<StatusCode, ApiError> {
    caller.require_admin()?;
    shared.engine.cancel_drain(id).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// The drains that are under way.
#[utoipa::path(get, path = "/api/v1/drains", tag = "nodes", responses((status = OK, description = "The drains", body = Drains)))]
async fn list_drains(State(shared): State<Shared>) -> Result<Json<Drains>, ApiError> {
    let endangered = endangered(&shared).await?;
    let drains = shared.engine.read(move |scheduler, _| {
        let nodes = scheduler.node_views();
        let draining = nodes.iter().filter(|node| node.state == NodeState::Decommissioning);
        draining.map(|node| describe(scheduler, node, &endangered)).collect()
    });
    Ok(Json(Drains { drains: drains.await? }))
}

async fn endangered(shared: &Shared) -> Result<Vec<String>, ApiError> {
    Ok(shared.engine.endangered_bookings().await?.iter().map(ToString::to_string).collect())
}

fn describe(scheduler: &Scheduler, node: &NodeView, endangered: &[String]) -> Drain {
    let containers = scheduler.node_containers(&node.info.id);
    let apps: BTreeSet<_> = containers.iter().map(|view| view.container.id.app()).collect();
    Drain {
        node: node.info.id.clone(),
        state: node.state.name().into(),
        deadline: node.drain_deadline,
        containers: containers.len(),
        apps: apps.iter().map(ToString::to_string).collect(),
        endangered_reservations: endangered.to_vec(),
    }
}
