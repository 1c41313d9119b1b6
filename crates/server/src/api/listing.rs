//! Paging through the applications of either kind, back through the whole history.

use axum::Json;
use axum::extract::{Query, State};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use warpline_core::{AppId, AppRecord, Outcome, is_within};
use warpline_engine::Engine;

use super::apps::{final_status, summary};
use super::page_size;
use crate::auth::Caller;
use crate::error::ApiError;
use crate::shared::{Shared, blocking};
use crate::wire::Apps;
use crate::yarn::filter::{APP_STATES, choices};

pub(super) fn routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new().routes(routes!(list_apps))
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
    /// Final statuses, with commas between them. Applications that ended so are listed beside those of `states`.
    pub(crate) outcomes: Option<String>,
    pub(crate) user: Option<String>,
    /// A queue and all below it.
    pub(crate) queue: Option<String>,
    /// Part of an id, name, user, queue, type or tag, in any letter case.
    pub(crate) search: Option<String>,
    /// The number that ends an id.
    pub(crate) number: Option<u32>,
}

/// Pages through all applications, the last to be submitted first.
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
    let (limit, number) = (page_size(selection.limit, 100)?, selection.number);
    let before =
        selection.cursor.as_deref().filter(|text| !text.is_empty()).map(str::parse::<AppId>);
    let before = (before.transpose())
        .map_err(|_| ApiError::invalid("cursor must be the `next` of an earlier page"))?;
    let wanted = predicate(selection)?;
    let (viewer, engine) = (caller.viewer(shared).await?, shared.engine.clone());
    let types = viewer.snapshot.cluster.types.clone();
    let mut found = blocking(move || {
        let all = engine.newest_first(&viewer.snapshot, before, number);
        let listed = all.filter(|app| {
            app.as_ref().map_or(true, |it| wanted(&it.record) && viewer.lists(&it.record))
        });
        let shown =
            listed.take(limit + 1).map(|app| app.map(|app| viewer.shown(&app).into_owned()));
        shown.collect::<Result<Vec<_>, _>>()
    })
    .await??;
    let next = (found.len() > limit).then(|| found[limit - 1].record.id.to_string());
    found.truncate(limit);
    // Who looks a number up wants only the id.
    if number.is_none() && found.iter().any(|app| app.wait.is_some()) {
        let forecast = shared.engine.forecast(Engine::FORECAST_PATIENCE).await;
        found.iter_mut().for_each(|app| forecast.annotate(app));
    }
    Ok(Apps { apps: found.iter().map(|app| summary(&types, app)).collect(), next })
}

fn predicate(selection: Selection) -> Result<impl Fn(&AppRecord) -> bool, ApiError> {
    let given = |text: Option<String>| {
        text.map(|text| text.trim().to_owned()).filter(|text| !text.is_empty())
    };
    let among = |name, list: &Option<String>, known: &[&'static str]| {
        choices(name, list.iter().flat_map(|list| list.split(',')), known)
    };
    let states = among("states", &selection.states, &APP_STATES)?;
    let outcomes = among("outcomes", &selection.outcomes, &Outcome::ALL.map(Outcome::name))?;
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
        (states.is_empty() && outcomes.is_empty()
            || states.contains(&app.state.name())
            || app.state.is_final() && outcomes.contains(&final_status(app)))
            && user.as_ref().is_none_or(|user| *user == spec.user.name)
            && queue.as_ref().is_none_or(|queue| is_within(&app.queue, queue))
            && search.as_ref().is_none_or(mentions)
    })
}
