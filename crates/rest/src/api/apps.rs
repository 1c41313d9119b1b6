//! Applications of either kind: why they wait, killing and holding them, and what was measured.

use std::collections::BTreeMap;

use axum::extract::Query;
use axum::{Extension, Json};
use warpline_core::Locality::{Any, Node, Rack};
use warpline_core::{AppId, AttemptId, LocalityTable};
use warpline_http::{ApiError, By, Id, JsonBody, Result, Target};
use warpline_service::reports::{find_attempt, preemption, summary, wait};
use warpline_service::{Caller, FORECAST_PATIENCE};
use warpline_wire::{
    Apps, AskedFor, AttemptMetrics, Explanation, HoldOutcome, HoldRequest, KillRequest, Killed,
    Locality, Preemptions, Selection,
};

const MAX_AT_ONCE: usize = 10_000;

/// Pages through all applications, the last to be submitted first.
#[utoipa::path(get, path = "/api/v1/apps", tag = "applications", params(Selection),
    responses((status = OK, description = "A page of applications", body = Apps)))]
pub(super) async fn list_apps(
    By(caller): By,
    Query(selection): Query<Selection>,
) -> Result<Json<Apps>> {
    Ok(Json(caller.page_of_apps(&selection).await?))
}

/// Kills applications in one step, so that none of them starts in the room of another.
#[utoipa::path(post, path = "/api/v1/apps/kill", tag = "applications", request_body = KillRequest,
    responses((status = OK, description = "What became of each", body = Killed)))]
pub(super) async fn kill_apps(
    By(caller): By,
    JsonBody(request): JsonBody<KillRequest>,
) -> Result<(Extension<Target>, Json<Killed>)> {
    let ids = ids_of(&request.apps)?;
    let orders = ids.iter().map(|&id| (id, caller.killed_by(id, None))).collect();
    let (mut killed, config) = (Killed::default(), caller.config());
    for (outcome, id) in caller.kill_all(orders).await?.into_iter().zip(ids) {
        match outcome {
            Ok(()) => killed.apps.push(summary(&config.cluster.types, &caller.app(id).await?.view)),
            Err(cause) => drop(killed.refused.insert(id.to_string(), cause.to_string())),
        }
    }
    let ended = killed.apps.iter().map(|app| app.id.clone());
    Ok((audited(ended, &killed.refused), Json(killed)))
}

/// Puts jobs on hold: no run of them starts until they are released, and those that run go on.
#[utoipa::path(post, path = "/api/v1/apps/hold", tag = "jobs", request_body = HoldRequest,
    responses((status = OK, description = "What became of each", body = HoldOutcome)))]
pub(super) async fn hold_apps(
    By(caller): By,
    JsonBody(request): JsonBody<HoldRequest>,
) -> Result<(Extension<Target>, Json<HoldOutcome>)> {
    set_on_hold(&caller, &request, true).await
}

/// Releases jobs that are on hold. A hold by somebody else is not for the job's owner to lift.
#[utoipa::path(post, path = "/api/v1/apps/release", tag = "jobs", request_body = HoldRequest,
    responses((status = OK, description = "What became of each", body = HoldOutcome)))]
pub(super) async fn release_apps(
    By(caller): By,
    JsonBody(request): JsonBody<HoldRequest>,
) -> Result<(Extension<Target>, Json<HoldOutcome>)> {
    set_on_hold(&caller, &request, false).await
}

async fn set_on_hold(
    caller: &Caller,
    request: &HoldRequest,
    is_on_hold: bool,
) -> Result<(Extension<Target>, Json<HoldOutcome>)> {
    let (ids, mut done) = (ids_of(&request.apps)?, HoldOutcome::default());
    for (outcome, id) in caller.set_on_hold(&ids, is_on_hold).await?.into_iter().zip(ids) {
        match outcome {
            Ok(()) => done.apps.push(id.to_string()),
            Err(cause) => drop(done.refused.insert(id.to_string(), cause.to_string())),
        }
    }
    Ok((audited(done.apps.iter().cloned(), &done.refused), Json(done)))
}

fn ids_of(apps: &[String]) -> Result<Vec<AppId>> {
    if apps.len() > MAX_AT_ONCE {
        return Err(ApiError::invalid(format!("apps: name at most {MAX_AT_ONCE} at once")));
    }
    Ok(apps.iter().map(|id| id.parse()).collect::<Result<_, _>>()?)
}

fn audited(
    done: impl Iterator<Item = String>,
    refused: &BTreeMap<String, String>,
) -> Extension<Target> {
    let named = done.chain(refused.keys().map(|id| format!("{id} (refused)")));
    Extension(Target(Vec::from_iter(named).join(", ")))
}

/// Each waiting ask of an application, the limit that binds it, and why nodes were refused.
#[utoipa::path(get, path = "/api/v1/apps/{id}/explain", tag = "applications", params(("id" = String, Path)),
    responses((status = OK, description = "The explanation", body = Explanation)))]
pub(super) async fn explain_app(By(caller): By, Id(id): Id<AppId>) -> Result<Json<Explanation>> {
    let (mut view, config) = (caller.listed_app(id).await?.view, caller.config());
    caller.foresee(&mut view, FORECAST_PATIENCE).await;
    let types = &config.cluster.types;
    let waits =
        caller.explain(id).await?.iter().map(|explanation| wait(types, explanation)).collect();
    Ok(Json(Explanation { app: summary(types, &view), waits }))
}

/// An attempt's first-container delay and locality table. They stay readable after it ends.
#[utoipa::path(get, path = "/api/v1/attempts/{id}/metrics", tag = "applications", params(("id" = String, Path)),
    responses((status = OK, description = "The metrics", body = AttemptMetrics)))]
pub(super) async fn get_attempt_metrics(
    By(caller): By,
    Id(id): Id<AttemptId>,
) -> Result<Json<AttemptMetrics>> {
    let record = caller.listed_app(id.app).await?.view.record;
    let attempt = find_attempt(&record, id)?;
    Ok(Json(AttemptMetrics {
        attempt: id.to_string(),
        first_container_delay_ms: attempt.first_container_delay,
        locality: locality(&attempt.locality),
    }))
}

pub(crate) fn locality(table: &LocalityTable) -> Locality {
    let [node_local, rack_local, off_switch] = [Node, Rack, Any].map(|landed| AskedFor {
        node: table.get(landed, Node).unwrap_or(0),
        rack: table.get(landed, Rack),
        anywhere: table.get(landed, Any),
    });
    Locality { total: table.total(), node_local, rack_local, off_switch }
}

/// Who lost what for whom.
#[utoipa::path(get, path = "/api/v1/preemptions", tag = "applications",
    responses((status = OK, description = "The latest preemptions", body = Preemptions)))]
pub(super) async fn list_preemptions(By(caller): By) -> Result<Json<Preemptions>> {
    let viewer = caller.viewer().await?;
    let preemptions =
        viewer.preemptions().rev().map(|record| preemption(&viewer.snapshot.cluster.types, record));
    Ok(Json(Preemptions { preemptions: preemptions.collect() }))
}
