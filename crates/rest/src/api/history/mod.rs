//! The ended applications as a workload for `warpline simulate`.

mod workload;

use std::future::ready;
use std::io;

use axum::body::Body;
use axum::extract::Query;
use axum::http::header;
use axum::response::IntoResponse;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;
use warpline_core::{AppId, AppKind, AppRecord, Millis, RunRecord};
use warpline_http::{ApiError, By, Result};
use warpline_service::{Active, Caller, blocking};

use workload::{App, Header};

const APPS_IN_READ: usize = 256;
const RUNS_IN_READ: usize = 10_000;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Period {
    /// Only applications submitted at or after this time, in milliseconds since the Unix epoch.
    since: Option<u64>,
}

/// Streams the nodes, then each ended application with the containers that it ran, for `warpline simulate`.
#[utoipa::path(get, path = "/api/v1/history", tag = "applications", params(Period),
    responses((status = OK, description = "One JSON object a line", body = String, content_type = "application/x-ndjson")))]
pub(super) async fn export_history(
    By(caller): By,
    Query(period): Query<Period>,
) -> Result<impl IntoResponse> {
    caller.require_admin()?;
    let snapshot = caller.snapshot().await?;
    let types = snapshot.cluster.types.clone();
    let first = line(&Header::new(&types, snapshot.nodes.iter().map(AsRef::as_ref)));
    let apps = ended_apps(caller.clone(), period.since.unwrap_or(0)).and_then(move |app| {
        let (active, types) = (caller.clone(), types.clone());
        async move {
            let tries = tries(&active, &app).await?;
            blocking(move || line(&App::new(&types, &app, &tries))).await?
        }
    });
    // An error cuts the reply short, so that the client can tell it from the end of the history.
    let lines =
        stream::once(ready(first)).chain(apps).map_err(|error| io::Error::other(error.message));
    Ok(([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines)))
}

fn line(value: &impl Serialize) -> Result<String> {
    serde_json::to_string(value).map(|json| json + "\n").map_err(ApiError::internal)
}

/// The last to end comes first.
fn ended_apps(caller: Caller, since: Millis) -> impl Stream<Item = Result<AppRecord>> {
    let end = |app: &AppRecord| app.finished.unwrap_or(app.submitted);
    let pages = stream::try_unfold(None, move |before: Option<(Millis, AppId)>| {
        let stored = caller.history(before).map(|all| all.take(APPS_IN_READ));
        async move {
            let mut page = blocking(|| stored?.collect::<Result<Vec<_>, _>>()).await??;
            page.retain(|app| end(app) >= since);
            let last = page.last().map(|app| (end(app), app.id));
            Ok::<_, ApiError>(last.map(|last| (stream::iter(page).map(Ok), Some(last))))
        }
    });
    pages.try_flatten().try_filter(move |app| ready(app.submitted >= since))
}

async fn tries(active: &Active, app: &AppRecord) -> Result<Vec<RunRecord>> {
    let AppKind::Job(job) = &app.spec.kind else { return Ok(Vec::new()) };
    let (mut all, mut from) = (Vec::new(), 0);
    while from < job.index_bound() {
        let page = active.runs(app.id, from, RUNS_IN_READ).await?;
        from = page.last().map_or(u32::MAX, |run| run.index + 1);
        // A run that was killed before it started has a record, but no try.
        all.extend(page.into_iter().filter(|run| run.tries > 0));
    }
    Ok(all)
}
