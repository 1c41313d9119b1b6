//! An application's attempts and their live containers.

use axum::extract::Path;
use axum::response::Response;
use serde::Serialize;
use warpline_core::{
    AppId, AppView, AttemptId, AttemptRecord, ContainerId, ContainerView, Rejected, ResourceTypes,
};
use warpline_http::{By, Id, Result};
use warpline_service::reports::{attempt_diagnostics, find_attempt};
use warpline_service::{Caller, Signal, choice};

use super::Format;
use super::resource::entries;

pub(super) async fn list_attempts(
    By(caller): By,
    format: Format,
    Id(id): Id<AppId>,
) -> Result<Response> {
    let app = caller.see(id).await?.app.view;
    let attempts: Vec<_> =
        app.record.attempts.iter().map(|attempt| attempt_info(&caller, &app, attempt)).collect();
    Ok(format.wrapped("appAttempts", &object! { appAttempt: attempts }))
}

fn attempt_info<'a>(
    caller: &Caller,
    app: &'a AppView,
    attempt: &'a AttemptRecord,
) -> impl Serialize + use<'a> {
    let (master, user) = (attempt.master.as_ref(), &app.record.spec.user.name);
    object! {
        id: attempt.id.number,
        startTime: attempt.started,
        finishedTime: attempt.finished.unwrap_or(0),
        containerId: master.map_or(String::new(), |master| master.container.to_string()),
        nodeHttpAddress: master.map_or("", |master| &*master.node_http_address),
        nodeId: master.map_or("", |master| &*master.node),
        logsLink: master.map_or(String::new(), |master| caller.container_logs_url(&master.node_http_address, master.container, user)),
        blacklistedNodes: if attempt.finished.is_none() { app.blocklist.join(", ") } else { String::new() },
        nodesBlacklistedBySystem: "",
        appAttemptId: attempt.id.to_string(),
        exportPorts: "",
        appAttemptState: attempt.state.name(),
    }
}

/// The application, once it is known to have this attempt.
async fn app_with_attempt(
    caller: &Caller,
    id: &str,
    attempt: &str,
) -> Result<(AppView, AttemptId)> {
    let (id, attempt) = (id.parse()?, attempt.parse()?);
    let app = caller.viewable_app(id).await?;
    find_attempt(&app.record, attempt)?;
    Ok((app, attempt))
}

pub(super) async fn one_attempt(
    By(caller): By,
    format: Format,
    Path((id, attempt)): Path<(String, String)>,
) -> Result<Response> {
    let (app, id) = app_with_attempt(&caller, &id, &attempt).await?;
    let attempt = find_attempt(&app.record, id)?;
    let registration = attempt.registration.as_ref();
    let report = object! {
        appAttemptId: id.to_string(),
        host: registration.map_or("N/A", |master| &master.host),
        rpcPort: registration.map_or(-1, |master| master.rpc_port),
        originalTrackingUrl: caller.original_tracking_url(&app.record, attempt),
        diagnosticsInfo: attempt_diagnostics(&app, attempt),
        appAttemptState: attempt.state.name(),
        startedTime: attempt.started,
        finishedTime: attempt.finished.unwrap_or(0),
        trackingUrl: caller.tracking_url(&app.record, attempt);
        amContainerId: attempt.master.as_ref().map(|master| master.container.to_string()),
    };
    Ok(format.flat("appAttempt", &report))
}

pub(super) async fn list_containers(
    By(caller): By,
    format: Format,
    Path((id, attempt)): Path<(String, String)>,
) -> Result<Response> {
    let (app, attempt) = app_with_attempt(&caller, &id, &attempt).await?;
    let containers = caller.containers_of(&app, attempt).await?;
    let types = &caller.types();
    let infos: Vec<_> = containers
        .iter()
        .map(|container| container_info(&caller, types, &app, container))
        .collect();
    Ok(format.flat("containers", &object! { container: infos }))
}

pub(super) async fn one_container(
    By(caller): By,
    format: Format,
    Path((id, attempt, container)): Path<(String, String, String)>,
) -> Result<Response> {
    let (app, attempt) = app_with_attempt(&caller, &id, &attempt).await?;
    let id: ContainerId = container.parse()?;
    if id.app() != attempt.app {
        return Err(Rejected::UnknownContainer(id).into());
    }
    let container = caller.container(id).await?;
    Ok(format.wrapped("container", &container_info(&caller, &caller.types(), &app, &container)))
}

fn container_info<'a>(
    caller: &Caller,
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
        elapsedTime: warpline_service::now().saturating_sub(container.granted),
        logUrl: caller.container_logs_url(&node.http_address, container.id, &app.record.spec.user.name),
        containerExitStatus: 0,
        containerState: "RUNNING",
        nodeHttpAddress: caller.node_url(&node.http_address),
        nodeId: &node.id,
        allocatedResources: entries(types, container.size.clone()),
        exposedPorts: "",
    }
}

pub(super) async fn signal(
    By(caller): By,
    Path((container, command)): Path<(String, String)>,
) -> Result<()> {
    let command = choice("command", &command, &Signal::ALL.map(Signal::name))?;
    for signal in Signal::ALL.into_iter().filter(|signal| signal.name() == command) {
        caller.signal(container.parse()?, signal).await?;
    }
    Ok(())
}
