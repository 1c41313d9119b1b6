//! Applications of either kind: paging through them, why they wait, and what was measured.

use std::collections::BTreeMap;

use axum::Json;
use axum::extract::{Path, Query, State};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use warpline_core::Locality::{Any, Node, Rack};
use warpline_core::{
    AppId, AppKind, AppRecord, AppView, AttemptId, AttemptRecord, LocalityTable, Millis,
    NodeVerdicts, Outcome, PreemptionRecord, ResourceTypes, is_within,
};

use super::{amounts, page_size};
use crate::auth::Caller;
use crate::error::ApiError;
use crate::shared::{Shared, blocking};
use crate::wire::{
    App, Apps, AskedFor, AttemptMetrics, Explanation, Locality, Preemption, Preemptions, Wait,
};
use crate::yarn::filter::{APP_STATES, choices};

pub(super) fn routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new()
        .routes(routes!(list_apps))
        .routes(routes!(explain_app))
        .routes(routes!(get_attempt_metrics))
        .routes(routes!(list_preemptions))
}

#[derive(Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(crate) struct Selection {
    /// The `next` of the previous page.
    pub(crate) cursor: Option<String>,
    /// Defaults to 100.
    pub(crate) limit: Option<usize>,
    /// YARN's states, with commas between them.
    pub(crate) states: Option<String>,
    pub(crate) user: Option<String>,
    /// A queue and all below it.
    pub(crate) queue: Option<String>,
    /// Part of an id, name, user, queue, type or tag, in any letter case.
    pub(crate) search: Option<String>,
}

/// Where a page ends: among the applications in memory, which go by id, or the older ones, which go by their end.
enum Cursor {
    Recent(Option<AppId>),
    Stored(Millis, AppId),
}

impl Cursor {
    fn parse(text: Option<&str>) -> Option<Self> {
        let Some(text) = text.filter(|text| !text.is_empty()) else {
            return Some(Self::Recent(None));
        };
        Some(match text.split_once('-') {
            Some((ended, id)) => Self::Stored(ended.parse().ok()?, id.parse().ok()?),
            None => Self::Recent(Some(text.parse().ok()?)),
        })
    }
}

/// Pages through all applications, back through the whole history.
#[utoipa::path(get, path = "/api/v1/apps", tag = "applications", params(Selection),
    responses((status = OK, description = "A page of applications", body = Apps)))]
async fn list_apps(
    State(shared): State<Shared>,
    caller: Caller,
    Query(selection): Query<Selection>,
) -> Result<Json<Apps>, ApiError> {
    page(&shared, &caller, selection).await.map(Json)
}

pub(crate) async fn page(
    shared: &Shared,
    caller: &Caller,
    selection: Selection,
) -> Result<Apps, ApiError> {
    let limit = page_size(selection.limit, 100)?;
    let cursor = Cursor::parse(selection.cursor.as_deref());
    let cursor =
        cursor.ok_or_else(|| ApiError::invalid("cursor must be the `next` of an earlier page"))?;
    let wanted = predicate(selection)?;
    let (viewer, engine) = (caller.viewer(shared).await?, shared.engine.clone());
    blocking(move || {
        let (snapshot, wanted) =
            (&viewer.snapshot, |app: &AppRecord| wanted(app) && viewer.lists(app));
        let types = &snapshot.cluster.types;
        let mut found = Vec::new();
        let stored_before = match cursor {
            Cursor::Stored(ended, id) => Some((ended, id)),
            Cursor::Recent(before) => {
                let earlier: Vec<_> = snapshot
                    .all_apps()
                    .filter(|app| before.is_none_or(|id| app.record.id < id))
                    .collect();
                let matches =
                    earlier.into_iter().rev().filter(|app| wanted(&app.record)).take(limit + 1);
                found
                    .extend(matches.map(|app| {
                        (app.record.id.to_string(), summary(types, &viewer.shown(app)))
                    }));
                snapshot
                    .ended
                    .iter()
                    .map(|app| (app.record.finished.unwrap_or(0), app.record.id))
                    .min()
            }
        };
        let mut stored = engine.history(stored_before);
        while found.len() <= limit
            && let Some(record) = stored.next().transpose()?
        {
            if wanted(&record) && snapshot.app(record.id).is_none() {
                let cursor = format!("{}-{}", record.finished.unwrap_or(0), record.id);
                found.push((
                    cursor,
                    summary(types, &viewer.shown(&AppView::of_ended(record.into()))),
                ));
            }
        }
        let next = (found.len() > limit).then(|| found[limit - 1].0.clone());
        Ok(Apps { apps: found.into_iter().take(limit).map(|(_, app)| app).collect(), next })
    })
    .await?
}

fn predicate(selection: Selection) -> Result<impl Fn(&AppRecord) -> bool, ApiError> {
    let given = |text: Option<String>| {
        text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
    };
    let states = choices(
        "states",
        selection.states.iter().flat_map(|states| states.split(',')),
        &APP_STATES,
    )?;
    let (user, queue) = (given(selection.user), given(selection.queue));
    let search = given(selection.search).map(|search| search.to_lowercase());
    Ok(move |app: &AppRecord| {
        let spec = &app.spec;
        let mentions = |search: &String| {
            let texts =
                [&*app.id.to_string(), &spec.name, &spec.user.name, &app.queue, &spec.app_type];
            texts
                .into_iter()
                .chain(spec.tags.iter().map(String::as_str))
                .any(|text| text.to_lowercase().contains(search))
        };
        (states.is_empty() || states.contains(&app.state.name()))
            && user.as_ref().is_none_or(|user| *user == spec.user.name)
            && queue.as_ref().is_none_or(|queue| is_within(&app.queue, queue))
            && search.as_ref().is_none_or(mentions)
    })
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
    }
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
    let (view, config) = (caller.listed_app(&shared, id).await?.view, shared.engine.config());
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
