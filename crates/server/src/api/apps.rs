//! Applications of either kind: why they wait, killing them, and what was measured.

use std::collections::BTreeMap;

use axum::extract::{Path, State};
use axum::{Extension, Json};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use warpline_core::Locality::{Any, Node, Rack};
use warpline_core::{
    AppId, AppKind, AppRecord, AppView, AttemptId, AttemptRecord, LocalityTable, NodeVerdicts,
    Outcome, PreemptionRecord, ResourceTypes,
};

use warpline_engine::Engine;

use super::amounts;
use crate::auth::{Caller, Target};
use crate::body::JsonBody;
use crate::error::ApiError;
use crate::shared::Shared;
use crate::wire::{
    App, AskedFor, AttemptMetrics, Expected, Explanation, KillRequest, Killed, Locality,
    Preemption, Preemptions, Wait,
};
use crate::yarn::control::killed_by;

const MAX_KILLS: usize = 10_000;

pub(super) fn routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new()
        .routes(routes!(kill_apps))
        .routes(routes!(explain_app))
        .routes(routes!(get_attempt_metrics))
        .routes(routes!(list_preemptions))
}

pub(crate) fn summary(types: &ResourceTypes, view: &AppView) -> App {
    let record = &view.record;
    App {
        id: record.id.to_string(),
        name: record.spec.name.clone(),
        user: record.spec.user.name.clone(),
        queue: record.queue.to_string(),
        kind: record.spec.app_type.clone(),
        job: matches!(record.spec.kind, AppKind::Job(_)),
        state: record.state.name().into(),
        final_status: final_status(record).into(),
        progress: view.progress,
        diagnostics: view.diagnostics(),
        submitted_at: record.submitted,
        ended_at: record.finished,
        used: amounts(types, &view.usage.allocated()),
        containers: view.usage.containers,
        pending_containers: view.usage.pending_containers,
        expected: expected(view),
    }
}

pub(crate) fn expected(view: &AppView) -> Expected {
    let start = view.expected.as_ref().and_then(|start| start.as_ref().ok());
    Expected {
        expected_start: start.map(|start| start.at),
        expected_start_basis: start.map(|start| start.basis.name().into()),
        expected_node: start.map(|start| start.node.id.clone()),
        no_expected_start_because: view
            .expected
            .as_ref()
            .and_then(|it| Some(it.as_ref().err()?.to_string())),
    }
}

/// Kills applications in one step, so that none of them starts in the room of another.
#[utoipa::path(post, path = "/api/v1/apps/kill", tag = "applications", request_body = KillRequest,
    responses((status = OK, description = "What became of each", body = Killed)))]
async fn kill_apps(
    State(shared): State<Shared>,
    caller: Caller,
    JsonBody(request): JsonBody<KillRequest>,
) -> Result<(Extension<Target>, Json<Killed>), ApiError> {
    if request.apps.len() > MAX_KILLS {
        return Err(ApiError::invalid(format!("apps: name at most {MAX_KILLS} at once")));
    }
    let ids = request.apps.iter().map(|id| id.parse()).collect::<Result<Vec<AppId>, _>>()?;
    let orders = ids.iter().map(|&id| (id, killed_by(&caller, id, None))).collect();
    let (mut killed, config) = (Killed::default(), shared.engine.config());
    for (outcome, id) in shared.engine.kill_all(orders, caller.by()).await?.into_iter().zip(ids) {
        match outcome {
            Ok(()) => {
                killed.apps.push(summary(&config.cluster.types, &shared.engine.app(id).await?.view))
            }
            Err(cause) => drop(killed.refused.insert(id.to_string(), cause.to_string())),
        }
    }
    let ended = killed.apps.iter().map(|app| app.id.clone());
    let named: Vec<_> =
        ended.chain(killed.refused.keys().map(|id| format!("{id} (refused)"))).collect();
    Ok((Extension(Target(named.join(", "))), Json(killed)))
}

pub(crate) fn final_status(record: &AppRecord) -> &'static str {
    record.outcome.map_or("UNDEFINED", Outcome::name)
}

/// Each waiting ask of an application, the limit that binds it, and why nodes were refused.
#[utoipa::path(get, path = "/api/v1/apps/{id}/explain", tag = "applications", params(("id" = String, Path)),
    responses((status = OK, description = "The explanation", body = Explanation)))]
async fn explain_app(
    State(shared): State<Shared>,
    caller: Caller,
    Path(id): Path<String>,
) -> Result<Json<Explanation>, ApiError> {
    let id = id.parse()?;
    let (mut view, config) = (caller.listed_app(&shared, id).await?.view, shared.engine.config());
    shared.engine.foresee(&mut view, Engine::FORECAST_PATIENCE).await;
    let types = &config.cluster.types;
    let waits = explanations(&shared, id)
        .await?
        .iter()
        .map(|explanation| wait(types, explanation))
        .collect();
    Ok(Json(Explanation { app: summary(types, &view), waits }))
}

/// None for an application that has ended.
pub(crate) async fn explanations(
    shared: &Shared,
    id: AppId,
) -> Result<Vec<warpline_core::Explanation>, ApiError> {
    Ok(shared
        .engine
        .read(move |scheduler, now| scheduler.explain(now, id).unwrap_or_default())
        .await?)
}

pub(crate) fn wait(types: &ResourceTypes, explanation: &warpline_core::Explanation) -> Wait {
    let warpline_core::Explanation { ask, wait, nodes, .. } = explanation;
    Wait {
        priority: ask.priority,
        count: ask.count.into(),
        resources: amounts(types, &ask.size),
        reason: wait.reason.kind().into(),
        message: wait.to_string(),
        setting: wait.setting_key().or(wait.preemption_key()).map(Into::into),
        limit: wait.reason.limit().map(|limit| crate::wire::Limit {
            queue: wait.queue.to_string(),
            resource: types.name(limit.resource).into(),
            asked: limit.asked,
            used: limit.used,
            limit: limit.limit,
        }),
        refused_nodes: refusals(types, nodes),
        nodes_with_room: nodes.with_room.into(),
    }
}

fn refusals(types: &ResourceTypes, nodes: &NodeVerdicts) -> BTreeMap<String, u64> {
    let causes = [
        ("unhealthy or draining", nodes.unusable),
        ("another label", nodes.other_label),
        ("of a kind that cannot launch it", nodes.other_kind),
        ("too small", nodes.too_small),
        ("blocklisted", nodes.blocklisted),
        ("avoided after failures", nodes.failing),
        ("not a host or rack asked for", nodes.not_local),
        ("held for another ask", nodes.held),
        ("heartbeats overdue", nodes.overdue),
        ("at the grant rate", nodes.rate_limited),
    ];
    let lacking = nodes
        .lacking
        .iter()
        .map(|(index, count)| (format!("not enough free {}", types.name(index)), count));
    let causes = causes.into_iter().map(|(cause, count)| (cause.to_owned(), count.into()));
    causes.chain(lacking).filter(|&(_, count)| count > 0).collect()
}

/// An attempt's first-container delay and locality table. They stay readable after it ends.
#[utoipa::path(get, path = "/api/v1/attempts/{id}/metrics", tag = "applications", params(("id" = String, Path)),
    responses((status = OK, description = "The metrics", body = AttemptMetrics)))]
async fn get_attempt_metrics(
    State(shared): State<Shared>,
    caller: Caller,
    Path(id): Path<String>,
) -> Result<Json<AttemptMetrics>, ApiError> {
    let id: AttemptId = id.parse()?;
    let record = caller.listed_app(&shared, id.app).await?.view.record;
    let attempt = find_attempt(&record, id)?;
    Ok(Json(AttemptMetrics {
        attempt: id.to_string(),
        first_container_delay_ms: attempt.first_container_delay,
        locality: locality(&attempt.locality),
    }))
}

pub(crate) fn find_attempt(record: &AppRecord, id: AttemptId) -> Result<&AttemptRecord, ApiError> {
    let found = record.attempts.iter().find(|attempt| attempt.id == id);
    found.ok_or_else(|| ApiError::not_found(format!("{} has no attempt {id}", record.id)))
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
async fn list_preemptions(
    State(shared): State<Shared>,
    caller: Caller,
) -> Result<Json<Preemptions>, ApiError> {
    let viewer = caller.viewer(&shared).await?;
    let preemptions =
        viewer.preemptions().rev().map(|record| preemption(&viewer.snapshot.cluster.types, record));
    Ok(Json(Preemptions { preemptions: preemptions.collect() }))
}

pub(crate) fn preemption(types: &ResourceTypes, record: &PreemptionRecord) -> Preemption {
    Preemption {
        at: record.at,
        container: record.container.to_string(),
        app: record.container.app().to_string(),
        queue: record.queue.to_string(),
        node: record.node.to_string(),
        resources: amounts(types, &record.size),
        ran_for_ms: record.ran_for,
        for_app: record.for_app.to_string(),
        for_queue: record.for_queue.to_string(),
        cause: record.cause.into(),
    }
}
