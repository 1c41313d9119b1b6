//! An application master's three calls, for any program that speaks HTTP.

use axum::Json;
use axum::http::StatusCode;
use warpline_core::{
    AllocateRequest, AskUpdate, AttemptId, Location, Outcome, Registration, ResourceTypes,
    Resources,
};
use warpline_http::{ApiError, By, Id, JsonBody, Result};
use warpline_service::reports::amounts;
use warpline_wire::{
    Allocate, Allocation, Ask, Container, Finish, FinishedContainer, MasterRegistered,
    MasterRegistration,
};

use super::resources;

/// Registers an attempt's master, which makes the application `RUNNING`.
#[utoipa::path(post, path = "/api/v1/attempts/{id}/register", tag = "masters", params(("id" = String, Path)),
    request_body = MasterRegistration, responses((status = OK, description = "Registered", body = MasterRegistered)))]
pub(super) async fn register_master(
    By(caller): By,
    Id(id): Id<AttemptId>,
    JsonBody(body): JsonBody<MasterRegistration>,
) -> Result<Json<MasterRegistered>> {
    caller.require_master_of(id.app).await?;
    let MasterRegistration { host, rpc_port, tracking_url } = body;
    let registration = Registration { host, rpc_port: rpc_port.into(), tracking_url };
    let reply = caller.register_master(id, registration).await?;
    let types = &caller.types();
    Ok(Json(MasterRegistered {
        queue: reply.queue.to_string(),
        max_resources: amounts(types, &reply.max_allocation),
        kept: reply.kept.iter().map(|kept| container(types, kept)).collect(),
    }))
}

/// Asks for containers and collects them. Where there is room, they come in the same reply.
#[utoipa::path(post, path = "/api/v1/attempts/{id}/allocate", tag = "masters", params(("id" = String, Path)),
    request_body = Allocate, responses((status = OK, description = "What happened since the last call", body = Allocation)))]
pub(super) async fn allocate(
    By(caller): By,
    Id(id): Id<AttemptId>,
    JsonBody(body): JsonBody<Allocate>,
) -> Result<Json<Allocation>> {
    caller.require_master_of(id.app).await?;
    let types = caller.types();
    let request = AllocateRequest {
        response_id: body.response_id,
        progress: body.progress,
        asks: body.asks.into_iter().map(|ask| ask_update(&types, ask)).collect::<Result<_, _>>()?,
        releases: body.release.iter().map(|id| id.parse()).collect::<Result<_, _>>()?,
        blocklist_add: body.blocklist_add,
        blocklist_remove: body.blocklist_remove,
        ..Default::default()
    };

    let reply = caller.allocate(id, request).await?;
    let finished = reply.finished.iter().map(|(id, exit)| FinishedContainer {
        id: id.to_string(),
        exit_code: exit.code,
        cause: exit.cause().into(),
        diagnostics: exit.message().into(),
    });
    Ok(Json(Allocation {
        response_id: reply.response_id,
        granted: reply.granted.iter().map(|granted| container(&types, granted)).collect(),
        finished: finished.collect(),
        kept: reply.kept.iter().map(|kept| container(&types, kept)).collect(),
        preempting: reply.preempting.iter().map(ToString::to_string).collect(),
        updated_nodes: reply
            .updated_nodes
            .iter()
            .map(|node| (node.info.id.clone(), node.state.name().into()))
            .collect(),
        headroom: amounts(&types, &reply.headroom),
        cluster_nodes: reply.cluster_nodes,
    }))
}

/// Ends the application with the given status.
#[utoipa::path(post, path = "/api/v1/attempts/{id}/finish", tag = "masters", params(("id" = String, Path)),
    request_body = Finish, responses((status = NO_CONTENT, description = "Finished")))]
pub(super) async fn finish_master(
    By(caller): By,
    Id(id): Id<AttemptId>,
    JsonBody(body): JsonBody<Finish>,
) -> Result<StatusCode> {
    caller.require_master_of(id.app).await?;
    let outcome = Outcome::ALL
        .into_iter()
        .find(|outcome| outcome.name().eq_ignore_ascii_case(body.final_status.trim()))
        .ok_or_else(|| {
            ApiError::invalid("final_status: give SUCCEEDED, FAILED, KILLED, ENDED or UNDEFINED")
        })?;
    caller.finish_master(id, outcome, body.diagnostics, body.tracking_url).await?;
    Ok(StatusCode::NO_CONTENT)
}

fn ask_update(types: &ResourceTypes, ask: Ask) -> Result<AskUpdate> {
    let size = resources(types, &ask.resources, Resources::ZERO)?;
    let location = Location::from_name(ask.location.as_deref().map_or("*", str::trim));
    let mut update = AskUpdate::new(ask.priority, size, ask.count).at(location);
    update.request_id = ask.request_id;
    update.relax_locality = ask.relax_locality.unwrap_or(true);
    update.label = ask.label;
    update.gang = ask.gang;
    Ok(update)
}

pub(super) fn container(types: &ResourceTypes, container: &warpline_core::Container) -> Container {
    Container {
        id: container.id.to_string(),
        node: container.node.id.clone(),
        resources: amounts(types, &container.size),
        priority: container.priority,
        request_id: container.request_id,
    }
}
