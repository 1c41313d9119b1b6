//! An application's attempts and their live containers.

use axum::Router;
use axum::extract::{Path, State};
use axum::response::Response;
use axum::routing::{get, post};
use serde::Serialize;
use warpline_core::{
    AppId, AppView, AttemptId, AttemptRecord, ContainerId, ContainerView, Rejected, ResourceTypes,
};
use warpline_engine::Signal;

use super::Format;
use super::app_info::{container_logs_url, tracking};
use super::filter::choice;
use super::resource::entries;
use crate::api::apps::find_attempt;
use crate::auth::Caller;
use crate::error::ApiError;
use crate::shared::Shared;

pub(crate) const SIGNALS: [(&str, Signal); 3] = [
    ("OUTPUT_THREAD_DUMP", Signal::ThreadDump),
    ("GRACEFUL_SHUTDOWN", Signal::Terminate),
    ("FORCEFUL_SHUTDOWN", Signal::Kill),
];

pub(super) fn routes() -> Router<Shared> {
    Router::new()
        .route("/apps/{id}/appattempts", get(list_attempts))
        .route("/apps/{id}/appattempts/{attempt}", get(one_attempt))
        .route("/apps/{id}/appattempts/{attempt}/containers", get(list_containers))
        .route("/apps/{id}/appattempts/{attempt}/containers/{container}", get(one_container))
        .route("/containers/{container}/signal/{command}", post(signal))
}

async fn list_attempts(
    State(shared): State<Shared>,
    caller: Caller,
    format: Format,
    Path(id): Path<String>,
) -> Result<Response, ApiError> {
    let app = caller.app(&shared, id.parse()?).await?;
    let attempts: Vec<_> =
        app.record.attempts.iter().map(|attempt| attempt_info(&app, attempt)).collect();
    Ok(format.wrapped("appAttempts", &object! { appAttempt: attempts }))
}

fn attempt_info<'a>(app: &'a AppView, attempt: &'a AttemptRecord) -> impl Serialize {
    let (master, user) = (attempt.master.as_ref(), &app.record.spec.user.name);
    object! {
        id: attempt.id.number,
        startTime: attempt.started,
        finishedTime: attempt.finished.unwrap_or(0),
        containerId: master.map_or(String::new(), |master| master.container.to_string()),
        nodeHttpAddress: master.map_or("", |master| &*master.node_http_address),
        nodeId: master.map_or("", |master| &*master.node),
        logsLink: master.map_or(String::new(), |master| container_logs_url(&master.node_http_address, master.container, user)),
        blacklistedNodes: if attempt.finished.is_none() { app.blocklist.join(", ") } else { String::new() },
        nodesBlacklistedBySystem: "",
        appAttemptId: attempt.id.to_string(),
        exportPorts: "",
        appAttemptState: attempt.state.name(),
    }
}

/// The application, once it is known to have this attempt.
async fn app_with_attempt(
    shared: &Shared,
    caller: &Caller,
    id: &str,
    attempt: &str,
) -> Result<(AppView, AttemptId), ApiError> {
    let (id, attempt) = (id.parse()?, attempt.parse()?);
    let app = caller.viewable_app(shared, id).await?;
    find_attempt(&app.record, attempt)?;
    Ok((app, attempt))
}

async fn one_attempt(
    State(shared): State<Shared>,
    caller: Caller,
    format: Format,
    Path((id, attempt)): Path<(String, String)>,
) -> Result<Response, ApiError> {
    let (app, id) = app_with_attempt(&shared, &caller, &id, &attempt).await?;
    let attempt = find_attempt(&app.record, id)?;
    let registration = attempt.registration.as_ref();
    let report = object! {
        appAttemptId: id.to_string(),
        host: registration.map_or("N/A", |master| &master.host),
        rpcPort: registration.map_or(-1, |master| master.rpc_port),
        originalTrackingUrl: registration.map_or("N/A", |master| &master.tracking_url),
        diagnosticsInfo: &*attempt.diagnostics,
        appAttemptState: attempt.state.name(),
        startedTime: attempt.started,
        finishedTime: attempt.finished.unwrap_or(0);
        trackingUrl: tracking(&shared.url, &app.record).1,
        amContainerId: attempt.master.as_ref().map(|master| master.container.to_string()),
    };
    Ok(format.flat("appAttempt", &report))
}

pub(crate) async fn live_containers(
    shared: &Shared,
    id: AppId,
) -> Result<Vec<ContainerView>, ApiError> {
    Ok(shared.engine.read(move |scheduler, _| scheduler.containers(id)).await?)
}

async fn list_containers(
    State(shared): State<Shared>,
    caller: Caller,
    format: Format,
    Path((id, attempt)): Path<(String, String)>,
) -> Result<Response, ApiError> {
    let (app, attempt) = app_with_attempt(&shared, &caller, &id, &attempt).await?;
    // Containers that outlive their attempt belong to the current one.
    let is_current = app.record.attempts.last().is_some_and(|last| last.id == attempt);
    let containers =
        if is_current { live_containers(&shared, attempt.app).await? } else { Vec::new() };
    let types = &shared.engine.config().cluster.types;
    let infos: Vec<_> =
        containers.iter().map(|container| container_info(types, &app, container)).collect();
    Ok(format.flat("containers", &object! { container: infos }))
}

async fn one_container(
    State(shared): State<Shared>,
    caller: Caller,
    format: Format,
    Path((id, attempt, container)): Path<(String, String, String)>,
) -> Result<Response, ApiError> {
    let (app, attempt) = app_with_attempt(&shared, &caller, &id, &attempt).await?;
    let id: ContainerId = container.parse()?;
    let found = shared.engine.read(move |scheduler, _| scheduler.container(id)).await?;
    let container =
        found.filter(|_| id.app() == attempt.app).ok_or(Rejected::UnknownContainer(id))?;
    Ok(format.wrapped(
        "container",
        &container_info(&shared.engine.config().cluster.types, &app, &container),
    ))
}

fn container_info<'a>(
    types: &'a ResourceTypes,
    app: &AppView,
    view: &'a ContainerView,
) -> impl Serialize + use<'a> {
    let (container, node) = (&view.container, &view.container.node);
    object! {
        containerId: container.id.to_string(),
        allocatedMB: container.size.memory(),
        allocatedVCores: container.size.vcores(),
        assignedNodeId: &node.id,
        priority: container.priority,
        startedTime: container.granted,
        finishedTime: 0,
        elapsedTime: warpline_engine::now().saturating_sub(container.granted),
        logUrl: container_logs_url(&node.http_address, container.id, &app.record.spec.user.name),
        containerExitStatus: 0,
        containerState: "RUNNING",
        nodeHttpAddress: if node.http_address.is_empty() { String::new() } else { format!("http://{}", node.http_address) },
        nodeId: &node.id,
        allocatedResources: entries(types, container.size.clone()),
        exposedPorts: "",
    }
}

async fn signal(
    State(shared): State<Shared>,
    caller: Caller,
    Path((container, command)): Path<(String, String)>,
) -> Result<(), ApiError> {
    let command = choice("command", &command, &SIGNALS.map(|(name, _)| name))?;
    for (_, signal) in SIGNALS.into_iter().filter(|&(name, _)| name == command) {
        shared.engine.signal(container.parse()?, caller.by(), signal).await?;
    }
    Ok(())
}
