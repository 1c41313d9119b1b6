//! Reading applications: `apps`, `apps/ID` and `appstatistics`.

use std::num::NonZeroUsize;

use axum::Router;
use axum::extract::{Path, State};
use axum::response::Response;
use axum::routing::get;

use super::Format;
use super::app_info::Describer;
use super::filter::{APP_STATES, Params, app_filter};
use crate::auth::Caller;
use crate::error::ApiError;
use crate::shared::Shared;

pub(super) fn routes() -> Router<Shared> {
    Router::new()
        .route("/apps", get(list))
        .route("/apps/{id}", get(one))
        .route("/appstatistics", get(statistics))
}

async fn list(
    State(shared): State<Shared>,
    caller: Caller,
    format: Format,
    params: Params,
) -> Result<Response, ApiError> {
    let limit = params.parsed("limit")?.map_or(usize::MAX, NonZeroUsize::get);
    let viewer = caller.viewer(&shared).await?;
    let describer = Describer::new(&shared, viewer.snapshot.clone(), &params)?;
    let wanted = app_filter(&params)?;
    let mut apps: Vec<_> = viewer.apps().filter(|app| wanted(&app.record)).cloned().collect();
    // YARN cuts the list at random; the newest are the ones worth keeping.
    apps.drain(..apps.len().saturating_sub(limit));
    shared.engine.foresee_all(&mut apps).await;
    Ok(format.listing("apps", "app", apps, move |app, encoder| {
        encoder.put(&describer.describe(&viewer.shown(&app)))
    }))
}

async fn one(
    State(shared): State<Shared>,
    caller: Caller,
    format: Format,
    Path(id): Path<String>,
    params: Params,
) -> Result<Response, ApiError> {
    let view = caller.app(&shared, id.parse()?).await?;
    let describer = Describer::new(&shared, shared.snapshot().await?, &params)?;
    Ok(format.wrapped("app", &describer.describe(&view)))
}

async fn statistics(
    State(shared): State<Shared>,
    caller: Caller,
    format: Format,
    params: Params,
) -> Result<Response, ApiError> {
    let asked = params.choices("states", &APP_STATES)?;
    let mut types: Vec<_> = params.list("applicationTypes").map(str::to_lowercase).collect();
    if types.is_empty() {
        types.push("*".into());
    }
    let viewer = caller.viewer(&shared).await?;
    let mut items = Vec::new();
    for state in APP_STATES.into_iter().filter(|state| asked.is_empty() || asked.contains(state)) {
        for app_type in &types {
            let records =
                viewer.apps().map(|app| &app.record).filter(|app| app.state.name() == state);
            let count = records
                .filter(|app| {
                    app_type == "*" || app.spec.app_type.trim().eq_ignore_ascii_case(app_type)
                })
                .count();
            items.push(object! { state: state, r#type: app_type, count: count });
        }
    }
    Ok(format.wrapped("appStatInfo", &object! { statItem: items }))
}
