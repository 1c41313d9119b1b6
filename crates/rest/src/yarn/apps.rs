//! Reading applications: `apps`, `apps/ID` and `appstatistics`.

use std::num::NonZeroUsize;

use axum::response::Response;
use warpline_core::AppId;
use warpline_http::{By, Id, Result};
use warpline_service::{APP_STATES, AppFilter};

use super::Format;
use super::app_info::Describer;
use super::filter::{Params, app_filter};

pub(super) async fn list(By(caller): By, format: Format, params: Params) -> Result<Response> {
    let limit = params.parsed("limit")?.map_or(usize::MAX, NonZeroUsize::get);
    let viewer = caller.viewer().await?;
    let describer = Describer::new(&caller, viewer.snapshot.clone(), &params)?;
    let filter = app_filter(&params)?;
    let mut apps: Vec<_> =
        viewer.apps().filter(|app| filter.passes(&app.record)).cloned().collect();
    // YARN cuts the list at random; the newest are the ones worth keeping.
    apps.drain(..apps.len().saturating_sub(limit));
    caller.foresee_all(&mut apps).await;
    Ok(format.listing("apps", "app", apps, move |app, encoder| {
        encoder.put(&describer.describe(&viewer.shown(&app)))
    }))
}

pub(super) async fn one(
    By(caller): By,
    format: Format,
    Id(id): Id<AppId>,
    params: Params,
) -> Result<Response> {
    let view = caller.see(id).await?.app.view;
    let describer = Describer::new(&caller, caller.snapshot().await?, &params)?;
    Ok(format.wrapped("app", &describer.describe(&view)))
}

pub(super) async fn statistics(By(caller): By, format: Format, params: Params) -> Result<Response> {
    let asked = params.choices("states", &APP_STATES)?;
    let mut types: Vec<_> = params.list("applicationTypes").map(str::to_lowercase).collect();
    if types.is_empty() {
        types.push("*".into());
    }
    let viewer = caller.viewer().await?;
    let mut items = Vec::new();
    for state in APP_STATES.into_iter().filter(|state| asked.is_empty() || asked.contains(state)) {
        for app_type in &types {
            let types = Vec::from_iter((app_type != "*").then(|| app_type.clone()));
            let filter = AppFilter { states: vec![state], types, ..AppFilter::default() };
            let count = viewer.apps().filter(|app| filter.passes(&app.record)).count();
            items.push(object! { state: state, r#type: app_type, count: count });
        }
    }
    Ok(format.wrapped("appStatInfo", &object! { statItem: items }))
}
