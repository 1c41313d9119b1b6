//! A job's runs.

use axum::Json;
use axum::extract::{Path, Query, State};
use serde::Deserialize;
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use warpline_core::{AppId, AppKind, AttemptRecord, Exit, ExitReason, RunRecord};
use warpline_node::Stream;

use super::jobs::shape;
use super::page_size;
use crate::auth::Caller;
use crate::error::ApiError;
use crate::shared::{Shared, blocking};
use crate::wire::{Run, RunState, Runs};

pub(super) fn routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new().routes(routes!(list_runs)).merge(super::output::routes())
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Page {
    /// The first index; defaults to 0.
    from: Option<u32>,
    /// The most runs, each with all its tries; defaults to 1,000.
    limit: Option<usize>,
}

/// Every try of the runs that have begun.
#[utoipa::path(get, path = "/api/v1/jobs/{id}/runs", tag = "jobs", params(("id" = String, Path), Page),
    responses((status = OK, description = "A page of runs", body = Runs)))]
async fn list_runs(
    State(shared): State<Shared>,
    caller: Caller,
    Path(id): Path<String>,
    Query(page): Query<Page>,
) -> Result<Json<Runs>, ApiError> {
    let id = id.parse()?;
    caller.require_view(&shared, id).await?;
    runs(&shared, id, page.from.unwrap_or(0), page_size(page.limit, 1000)?).await.map(Json)
}

pub(crate) async fn runs(
    shared: &Shared,
    id: AppId,
    from: u32,
    limit: usize,
) -> Result<Runs, ApiError> {
    let records = tries(shared, id, from, limit + 1).await?;
    shared.fetch_output(&records).await;
    let shared = shared.clone();
    blocking(move || {
        let mut by_index = records.chunk_by(|one, other| one.index == other.index);
        let page = by_index.by_ref().take(limit);
        let runs = page.flat_map(|tries| {
            (0..tries.len()).map(|at| describe(&shared, &tries[at], at + 1 < tries.len()))
        });
        Runs { runs: runs.collect(), next: by_index.next().map(|tries| tries[0].index) }
    })
    .await
}

/// Every try of at most `limit` runs, from the index `from` on.
pub(super) async fn tries(
    shared: &Shared,
    id: AppId,
    from: u32,
    limit: usize,
) -> Result<Vec<RunRecord>, ApiError> {
    let view = shared.engine.app(id).await?.view;
    shape(&view)?;
    if let AppKind::Job(_) = view.record.spec.kind {
        return Ok(shared.engine.runs(id, from, limit).await?);
    }
    let masters = view.record.attempts.iter().filter(|_| from == 0).filter_map(master_as_try);
    let (here, elsewhere): (Vec<_>, Vec<_>) = masters.partition(|master| is_here(shared, master));
    match elsewhere.last() {
        Some(master) if here.is_empty() => Err(kept_elsewhere(master)),
        _ => Ok(here),
    }
}

fn master_as_try(attempt: &AttemptRecord) -> Option<RunRecord> {
    let master = attempt.master.as_ref()?;
    let state = match &master.exit {
        _ if attempt.finished.is_none() => warpline_core::RunState::Running,
        Some(exit) if exit.is_success() => warpline_core::RunState::Succeeded,
        Some(exit) if exit.reason != ExitReason::Killed => warpline_core::RunState::Failed,
        Some(_) | None => warpline_core::RunState::Killed,
    };
    Some(RunRecord {
        state,
        tries: attempt.id.number,
        container: master.container,
        node: master.node.clone(),
        started: attempt.started,
        finished: attempt.finished,
        exit: master.exit.clone(),
        ..RunRecord::default()
    })
}

/// The embedded node's name may have changed since, with the machine's.
pub(super) fn is_here(shared: &Shared, run: &RunRecord) -> bool {
    shared.engine.embedded_node() == Some(&run.node)
        || shared.engine.log_path(run.container, Stream::Stdout).exists()
}

pub(super) fn kept_elsewhere(run: &RunRecord) -> ApiError {
    ApiError::not_found(format!(
        "the output of {} is kept by its node, {}",
        run.container, run.node
    ))
}

/// Ask before looking at the logs, or their last bytes may come in between.
pub(super) fn is_writing(shared: &Shared, run: &RunRecord) -> bool {
    // The end of a run that exited is told only once its logs are complete.
    let was_stopped = run.exit.as_ref().is_none_or(|exit| exit.reason != ExitReason::Exited);
    let is_open = || {
        shared.remote_runs.as_ref().is_some_and(|runs| runs.contains(run.container))
            || Stream::BOTH
                .iter()
                .any(|&stream| shared.engine.log(run.container, stream).is_being_written())
    };
    run.finished.is_none() || (was_stopped && is_open())
}

fn describe(shared: &Shared, run: &RunRecord, superseded: bool) -> Run {
    let writing = is_writing(shared, run);
    let size = |stream| shared.engine.log(run.container, stream).end();
    let exit = run.exit.as_ref();
    Run {
        index: run.index,
        try_number: run.tries,
        state: match run.state {
            _ if superseded => RunState::Retried,
            warpline_core::RunState::Waiting => RunState::Retried,
            warpline_core::RunState::Running => RunState::Running,
            warpline_core::RunState::Succeeded => RunState::Succeeded,
            warpline_core::RunState::Killed => RunState::Killed,
            warpline_core::RunState::Failed => RunState::Failed,
        },
        container: run.container.to_string(),
        node: run.node.to_string(),
        // A negative code is YARN's status for an end that the command had no part in.
        exit_code: exit.map(|exit| exit.code).filter(|&code| code >= 0),
        cause: exit.map(|exit| exit.cause().into()),
        diagnostics: exit.map_or("", Exit::message).into(),
        started_at: run.started,
        ended_at: run.finished,
        stdout_bytes: size(Stream::Stdout),
        stderr_bytes: size(Stream::Stderr),
        writing,
    }
}
