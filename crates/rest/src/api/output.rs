//! What a run has written.

use std::sync::Arc;
use std::time::Duration;
use std::{io, slice};

use axum::Extension;
use axum::body::Body;
use axum::extract::{Path, Query};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use serde::Deserialize;
use utoipa::IntoParams;
use warpline_core::{AppId, AppKind, RunRecord};
use warpline_http::connections::Crowded;
use warpline_http::{ApiError, By, Result};
use warpline_node::{Log, Piece, Stream, cut_notice};
use warpline_service::reports::{kept_elsewhere, shape};
use warpline_service::{Active, Error, blocking};
use warpline_wire::OFFSET_HEADER;

use super::jobs::admit_reader;

const CHUNK_BYTES: u64 = 256 << 10;
const MAX_PIECE_BYTES: u64 = 4 << 20;
/// A follower looks no more often than this for a trickle, or for the last words of a killed run.
const QUICKEST_LOOK: Duration = Duration::from_millis(40);
const SLOWEST_LOOK: Duration = Duration::from_secs(60);
const TEXT: (header::HeaderName, &str) = (header::CONTENT_TYPE, "text/plain; charset=utf-8");

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Excerpt {
    /// Counted from 1; defaults to the latest.
    r#try: Option<u32>,
    /// The first byte to send, counted in all that the run has written.
    offset: Option<u64>,
    /// Wait for the try to begin, and keep sending until it ends.
    follow: Option<bool>,
    /// Send one piece of at most this many bytes, and at most 4 MiB, with no notice of a cut in it. The header
    /// `Warpline-Offset` says where it begins, which is past `offset` if that part has been cut.
    limit: Option<u64>,
    /// You are the reader that the job was submitted with, and have all that is before `offset`.
    attached: Option<bool>,
}

/// What a run has written. Where a part has been cut, a line says so.
#[utoipa::path(get, path = "/api/v1/jobs/{id}/runs/{index}/{stream}", tag = "jobs",
    params(("id" = String, Path), ("index" = u32, Path), ("stream" = String, Path, description = "`stdout` or `stderr`"), Excerpt),
    responses((status = OK, description = "The bytes as they were written", body = String, content_type = "text/plain")))]
pub(super) async fn get_output(
    By(caller): By,
    Path((id, index, stream)): Path<(String, u32, String)>,
    Query(excerpt): Query<Excerpt>,
    crowded: Option<Extension<Crowded>>,
) -> Result<Response> {
    let (id, follow) = (id.parse()?, excerpt.follow == Some(true));
    let stream =
        Stream::BOTH.into_iter().find(|known| known.name() == stream).ok_or_else(|| {
            ApiError::not_found(format!("a run has stdout and stderr, but no {stream:?}"))
        })?;
    let is_attached = admit_reader(&caller, id, excerpt.attached).await?;
    if follow && crowded.is_some() {
        return Err(Crowded::refusal());
    }
    let run = match find_try(&caller, id, index, excerpt.r#try).await? {
        Some(run) => run,
        None => await_try(&caller, id, index, excerpt.r#try, follow).await?,
    };
    if caller.remote_output().is_none() && !caller.is_here(&run) {
        return Err(kept_elsewhere(&run).into());
    }
    if excerpt.limit.is_none() && !caller.is_writing(&run) && caller.lacks_output(&run) {
        return Err(ApiError::not_found(format!(
            "{} ended under another member, which has its output in logs/{id} of its data folder",
            run.container
        )));
    }
    let log = caller.log(run.container, stream);
    let offset = excerpt.offset.unwrap_or(0).min(i64::MAX as u64);
    if is_attached {
        log.mark_read(offset);
    }
    caller.fetch_output(slice::from_ref(&run)).await;
    if let Some(limit) = excerpt.limit {
        let piece =
            read(&log, offset, limit.min(MAX_PIECE_BYTES)).await.map_err(ApiError::internal)?;
        return Ok(([TEXT], [(OFFSET_HEADER, piece.offset)], piece.bytes).into_response());
    }
    // Without an end of its own, a reply about a run that never pauses would have none.
    let end = if follow { u64::MAX } else { log.end() };
    let tail = Tail { active: Arc::clone(&caller), run, log, offset, end, growing: follow };
    Ok(([TEXT], Body::from_stream(stream::try_unfold(tail, Tail::next))).into_response())
}

async fn find_try(
    active: &Arc<Active>,
    id: AppId,
    index: u32,
    number: Option<u32>,
) -> Result<Option<RunRecord>> {
    let is_meant =
        |run: &RunRecord| run.index == index && number.is_none_or(|number| run.tries == number);
    Ok(active.tries(id, index, 1).await?.into_iter().rfind(is_meant))
}

/// For a try that has not begun. Unless it is to `wait`, it only says why there is none.
async fn await_try(
    active: &Arc<Active>,
    id: AppId,
    index: u32,
    number: Option<u32>,
    wait: bool,
) -> Result<RunRecord> {
    loop {
        let (news, app) = active.follow(id, false, active.app(id)).await;
        let app = app?.view;
        let (last, has_it) = match &app.record.spec.kind {
            AppKind::Job(job) => (job.index_at(job.runs - 1), job.position_of(index).is_some()),
            AppKind::Managed { .. } | AppKind::Unmanaged => (shape(&app)?.0 - 1, index == 0),
        };
        if !has_it {
            return Err(ApiError::not_found(format!(
                "{id} has no run {index}; its last is {last}"
            )));
        }
        if let Some(run) = find_try(active, id, index, number).await? {
            return Ok(run);
        }
        let may_begin = wait && !app.record.state.is_final();
        if !may_begin || active.closing.run_until_cancelled(news.more(SLOWEST_LOOK)).await.is_none()
        {
            let which = number.map_or(String::new(), |number| format!("try {number} of "));
            return Err(ApiError::not_found(format!("{which}run {index} of {id} has not begun")));
        }
    }
}

async fn read(log: &Log, offset: u64, limit: u64) -> io::Result<Piece> {
    let log = log.clone();
    blocking(move || log.read(offset, limit)).await.map_err(io::Error::other)?
}

/// A place in a log.
struct Tail {
    active: Arc<Active>,
    run: RunRecord,
    log: Log,
    offset: u64,
    end: u64,
    /// The end of the log is not yet the end of the output.
    growing: bool,
}

impl Tail {
    async fn next(mut self) -> io::Result<Option<(Vec<u8>, Self)>> {
        while self.offset < self.end {
            let (app, is_live) =
                (self.run.container.app(), self.growing && self.run.finished.is_none());
            let piece = read(&self.log, self.offset, CHUNK_BYTES.min(self.end - self.offset));
            let (news, piece) = self.active.follow(app, is_live, piece).await;
            let piece = piece?;
            if piece.end() > self.offset {
                let cut = piece.offset - std::mem::replace(&mut self.offset, piece.end());
                let notice = if cut > 0 { cut_notice(cut) } else { String::new() };
                return Ok(Some(([notice.as_bytes(), &piece.bytes].concat(), self)));
            }
            if !self.growing {
                break;
            }
            let run = find_try(&self.active, app, self.run.index, Some(self.run.tries)).await;
            self.run = run.map_err(|error| io::Error::other(error.message))?.unwrap_or(self.run);
            self.growing = self.active.is_writing(&self.run);
            if self.growing {
                let more = async {
                    tokio::time::sleep(QUICKEST_LOOK).await;
                    if self.run.finished.is_none() {
                        news.more(SLOWEST_LOOK).await;
                    }
                };
                // An error cuts the reply short, so that the client can tell it from the end of the output.
                let stopping = || io::Error::other(Error::Stopped);
                self.active.closing.run_until_cancelled(more).await.ok_or_else(stopping)?;
                self.active.fetch_output(slice::from_ref(&self.run)).await;
            }
        }
        Ok(None)
    }
}
