//! A node's calls. A node is told other users' commands, so only an administrator may play one.

use axum::Json;
use axum::extract::Path;
use axum::http::StatusCode;
use warpline_core::{Exit, NodeSpec, ReportedContainer, ResourceTypes, Resources, Role};
use warpline_http::{ApiError, By, JsonBody, Result};
use warpline_service as service;
use warpline_service::Caller;
use warpline_service::reports::amounts;
use warpline_wire::{Heartbeat, Launch, NodeOrder, NodeRegistered, NodeRegistration};

use super::masters::container;
use super::resources;

const MAX_ID_BYTES: usize = 300;

fn check_may_play(caller: &Caller, id: &str) -> Result<()> {
    caller.require_admin_of_secrets()?;
    if caller.embedded_node() == Some(id) {
        return Err(ApiError::conflict(format!("{id} is the server's own node")));
    }
    Ok(())
}

/// Registers a node, or registers it again.
#[utoipa::path(post, path = "/api/v1/nodes", tag = "nodes", request_body = NodeRegistration,
    responses((status = OK, description = "Registered", body = NodeRegistered)))]
pub(super) async fn register_node(
    By(caller): By,
    JsonBody(body): JsonBody<NodeRegistration>,
) -> Result<Json<NodeRegistered>> {
    let id = body.id.trim();
    check_may_play(&caller, id)?;
    if id.is_empty()
        || id.len() > MAX_ID_BYTES
        || !id.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:[]".contains(c))
    {
        return Err(ApiError::invalid("id: give a host name, or HOST:PORT"));
    }
    let config = caller.config();
    let types = &config.cluster.types;
    let mut spec = NodeSpec::new(id, resources(types, &body.resources, Resources::ZERO)?);
    if let Some(rack) = body.rack {
        spec = spec.in_rack(format!("/{}", rack.trim().trim_start_matches('/')));
    }
    (spec.label, spec.attributes) = (body.label, body.attributes);
    for running in body.containers {
        let mut reported = ReportedContainer::new(
            running.id.parse()?,
            resources(types, &running.resources, Resources::ZERO)?,
        );
        (reported.priority, reported.request_id, reported.started) =
            (running.priority, running.request_id, service::now());
        spec.containers.push(reported);
    }
    let capacity = caller.register_node(service::NodeRegistration::new(spec)).await?;
    Ok(Json(NodeRegistered {
        resources: amounts(types, &capacity),
        heartbeat_interval_ms: config.cluster.settings.heartbeat_interval,
    }))
}

/// Reports a node's containers, and collects what it must start and stop.
#[utoipa::path(post, path = "/api/v1/nodes/{id}/heartbeat", tag = "nodes", params(("id" = String, Path)),
    request_body = Heartbeat, responses((status = OK, description = "What the node must do", body = NodeOrder)))]
pub(super) async fn heartbeat(
    By(caller): By,
    Path(id): Path<String>,
    JsonBody(body): JsonBody<Heartbeat>,
) -> Result<Json<NodeOrder>> {
    check_may_play(&caller, &id)?;
    let mut heartbeat = service::Heartbeat {
        response_id: body.response_id,
        running: body.running.iter().map(|id| id.parse()).collect::<Result<_, _>>()?,
        unhealthy: body.unhealthy.is_some(),
        health_report: body.unhealthy.unwrap_or_default(),
        ..Default::default()
    };
    for exited in body.finished {
        let mut exit = Exit::code(exited.exit_code);
        exit.diagnostics = exited.diagnostics.map(Into::into);
        heartbeat.finished.push((exited.id.parse()?, exit));
    }
    let tells_of_ends = !heartbeat.finished.is_empty();
    let order = caller.heartbeat(&id, heartbeat)?;
    // Such a node forgets an end once it is answered, and the run would then be taken for lost.
    if tells_of_ends {
        caller.until_stored().await?;
    }
    let reply = match order {
        service::NodeOrder::Continue(reply) => reply,
        service::NodeOrder::Resync(reason) => return Ok(Json(NodeOrder::Resync { reason })),
        service::NodeOrder::Shutdown(reason) => return Ok(Json(NodeOrder::Shutdown { reason })),
    };
    let types = &caller.types();
    let signal = reply.signals.iter().map(|(id, signal)| (id.to_string(), signal.name().into()));
    Ok(Json(NodeOrder::Continue {
        response_id: reply.response_id,
        start: reply.start.iter().map(|start| launch(types, start)).collect(),
        stop: reply.stop.iter().map(ToString::to_string).collect(),
        signal: signal.collect(),
        ended_apps: reply.ended_apps.iter().map(ToString::to_string).collect(),
    }))
}

/// Takes a node out of the cluster at once. Its containers count as lost.
#[utoipa::path(delete, path = "/api/v1/nodes/{id}", tag = "nodes", params(("id" = String, Path)),
    responses((status = NO_CONTENT, description = "Unregistered")))]
pub(super) async fn unregister_node(By(caller): By, Path(id): Path<String>) -> Result<StatusCode> {
    check_may_play(&caller, &id)?;
    caller.unregister_node(id).await?;
    Ok(StatusCode::NO_CONTENT)
}

fn launch(types: &ResourceTypes, launch: &service::Launch) -> Launch {
    let spec = &launch.spec;
    let mut env = spec.env.clone();
    env.extend(launch.variables().into_iter().map(|(name, value)| (name.to_owned(), value)));
    let ([output, error], merges_output) = launch.outputs();
    Launch {
        container: container(types, &launch.container),
        user: launch.app.user.name.clone(),
        command: match launch.container.role {
            Role::Master => vec!["sh".into(), "-c".into(), spec.commands.join(" ")],
            Role::Task | Role::Run(_) => spec.commands.clone(),
        },
        env,
        cwd: spec.cwd.clone(),
        time_limit_ms: launch.time_limit(),
        script: spec.texts.script.as_deref().map(String::from),
        output,
        error,
        merges_output,
    }
}
