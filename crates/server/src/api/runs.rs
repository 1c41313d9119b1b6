//! A job's runs and their output.

use std::io::{self, ErrorKind, SeekFrom};
use std::path::PathBuf;
use std::slice;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::header;
use axum::response::IntoResponse;
use futures_util::stream;
use serde::Deserialize;
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncSeekExt};
use utoipa::IntoParams;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use warpline_core::{AppId, Exit, RunRecord};
use warpline_engine::Engine;
use warpline_engine::node::Stream;

use super::jobs::job_spec;
use super::page_size;
use crate::auth::Caller;
use crate::error::ApiError;
use crate::shared::{Shared, blocking};
use crate::wire::{Run, RunState, Runs};

const CHUNK_BYTES: u64 = 256 << 10;
const FOLLOW_INTERVAL: Duration = Duration::from_millis(100);

pub(super) fn routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new().routes(routes!(list_runs)).routes(routes!(get_output))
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
    job_spec(&shared.engine.app(id).await?.view)?;
    runs(&shared, id, page.from.unwrap_or(0), page_size(page.limit, 1000)?).await.map(Json)
}

pub(crate) async fn runs(
    shared: &Shared,
    id: AppId,
    from: u32,
    limit: usize,
) -> Result<Runs, ApiError> {
    let records = shared.engine.runs(id, from, limit + 1).await?;
    shared.fetch_output(&records).await;
    let engine = shared.engine.clone();
    blocking(move || {
        let mut by_index = records.chunk_by(|one, other| one.index == other.index);
        let page = by_index.by_ref().take(limit);
        let runs = page.flat_map(|tries| {
            (0..tries.len()).map(|at| describe(&engine, &tries[at], at + 1 < tries.len()))
        });
        Runs { runs: runs.collect(), next: by_index.next().map(|tries| tries[0].index) }
    })
    .await
}

fn describe(engine: &Engine, run: &RunRecord, superseded: bool) -> Run {
    let size =
        |stream| engine.log_path(run.container, stream).metadata().map_or(0, |file| file.len());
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
            _ => RunState::Failed,
        },
        container: run.container.to_string(),
        node: run.node.to_string(),
        // A negative code is YARN's status for an end that the command had no part in.
        exit_code: exit.map(|exit| exit.code).filter(|&code| code >= 0),
        cause: exit.map(|exit| exit.reason.name().into()),
        diagnostics: exit.map_or("", Exit::message).into(),
        started_at: run.started,
        ended_at: run.finished,
        stdout_bytes: size(Stream::Stdout),
        stderr_bytes: size(Stream::Stderr),
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Excerpt {
    /// Counted from 1; defaults to the latest.
    r#try: Option<u32>,
    /// The first byte to send.
    offset: Option<u64>,
    /// Wait for the try to begin, and keep sending until it ends.
    follow: Option<bool>,
}

/// What a run has written.
#[utoipa::path(get, path = "/api/v1/jobs/{id}/runs/{index}/{stream}", tag = "jobs",
    params(("id" = String, Path), ("index" = u32, Path), ("stream" = String, Path, description = "`stdout` or `stderr`"), Excerpt),
    responses((status = OK, description = "The bytes as they were written", body = String, content_type = "text/plain")))]
async fn get_output(
    State(shared): State<Shared>,
    caller: Caller,
    Path((id, index, stream)): Path<(String, u32, String)>,
    Query(excerpt): Query<Excerpt>,
) -> Result<impl IntoResponse, ApiError> {
    let (id, follow) = (id.parse()?, excerpt.follow == Some(true));
    let stream = match stream.as_str() {
        "stdout" => Stream::Stdout,
        "stderr" => Stream::Stderr,
        other => {
            return Err(ApiError::not_found(format!(
                "a run has stdout and stderr, but no {other:?}"
            )));
        }
    };
    caller.require_view(&shared, id).await?;
    let run = loop {
        let app = shared.engine.app(id).await?.view;
        let count = job_spec(&app)?.runs;
        if index >= count {
            return Err(ApiError::not_found(format!(
                "{id} has no run {index}; its last is {}",
                count - 1
            )));
        }
        if let Some(run) = find_try(&shared.engine, id, index, excerpt.r#try).await? {
            break run;
        }
        if !follow || app.record.state.is_final() || shared.stopping.is_cancelled() {
            let which = excerpt.r#try.map_or(String::new(), |number| format!("try {number} of "));
            return Err(ApiError::not_found(format!("{which}run {index} of {id} has not begun")));
        }
        tokio::time::sleep(FOLLOW_INTERVAL).await;
    };
    let path = shared.engine.log_path(run.container, stream);
    let is_copied = shared.remote_runs.is_some() || path.exists();
    if shared.engine.embedded_node() != Some(&run.node) && !is_copied {
        return Err(ApiError::not_found(format!(
            "the output of {} is kept by its node, {}",
            run.container, run.node
        )));
    }
    shared.fetch_output(slice::from_ref(&run)).await;
    let offset = excerpt.offset.unwrap_or(0).min(i64::MAX as u64);
    let tail = Tail { growing: follow && run.finished.is_none(), shared, run, path, offset };
    Ok((
        [(header::CONTENT_TYPE, "text/plain; charset=utf-8")],
        Body::from_stream(stream::try_unfold(tail, Tail::next)),
    ))
}

async fn find_try(
    engine: &Engine,
    id: AppId,
    index: u32,
    number: Option<u32>,
) -> Result<Option<RunRecord>, ApiError> {
    let tries = engine.runs(id, index, 1).await?;
    Ok(tries
        .into_iter()
        .rfind(|run| run.index == index && number.is_none_or(|number| run.tries == number)))
}

/// A place in a log file.
struct Tail {
    shared: Shared,
    run: RunRecord,
    path: PathBuf,
    offset: u64,
    /// The end of the file is not yet the end of the output.
    growing: bool,
}

impl Tail {
    async fn next(mut self) -> io::Result<Option<(Vec<u8>, Self)>> {
        loop {
            let chunk = self.read().await?;
            if !chunk.is_empty() {
                self.offset += chunk.len() as u64;
                return Ok(Some((chunk, self)));
            }
            if !self.growing {
                return Ok(None);
            }
            // An error cuts the reply short, so that the client can tell it from the end of the output.
            if self.shared.stopping.is_cancelled() {
                return Err(io::Error::other("the server is stopping"));
            }
            tokio::time::sleep(FOLLOW_INTERVAL).await;
            self.shared.fetch_output(slice::from_ref(&self.run)).await;
            let RunRecord { container, index, tries, .. } = self.run;
            let run = find_try(&self.shared.engine, container.app(), index, Some(tries)).await;
            self.growing = run
                .map_err(|error| io::Error::other(error.message))?
                .is_some_and(|run| run.finished.is_none());
        }
    }

    async fn read(&self) -> io::Result<Vec<u8>> {
        let mut chunk = Vec::new();
        match File::open(&self.path).await {
            Ok(mut file) if file.metadata().await?.len() > self.offset => {
                file.seek(SeekFrom::Start(self.offset)).await?;
                file.take(CHUNK_BYTES).read_to_end(&mut chunk).await?;
            }
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        Ok(chunk)
    }
}
