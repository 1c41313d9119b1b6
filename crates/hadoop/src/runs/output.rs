//! Copies a run's output from its NodeManager's web service to where the embedded node would have put it.

use std::io;
use std::path::Path;

use futures_util::TryStreamExt;
use reqwest::StatusCode;
use tokio::fs::{DirBuilder, File};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt};
use tokio::sync::Mutex;
use tokio::time::{Instant, timeout_at};
use tokio_util::io::StreamReader;
use warpline_core::{ContainerId, NodeInfo};
use warpline_engine::Engine;
use warpline_engine::node::Stream;

/// Of each of a run's two outputs. The rest stays with the node.
const MAX_BYTES: u64 = 64 << 20;
/// A whole cluster's output must not take the store's last room.
const MIN_FREE_BYTES: u64 = 256 << 20;
/// The service gives the first or the last so many bytes, never those from an offset. We try this many of the last.
const FIRST_WINDOW: u64 = 16 << 10;
const MAX_HEADER_BYTES: u64 = 4096;

pub(super) struct Output {
    engine: Engine,
    http: reqwest::Client,
    container: ContainerId,
    /// The container's logs on its node.
    url: String,
    user: String,
    /// Held while copying.
    progress: Mutex<Progress>,
}

enum Progress {
    /// When the last copy began.
    Partial(Option<Instant>),
    Complete {
        is_whole: bool,
    },
}

impl Output {
    pub(super) fn new(
        engine: &Engine,
        http: &reqwest::Client,
        container: ContainerId,
        node: &NodeInfo,
        user: &str,
    ) -> Self {
        Self {
            engine: engine.clone(),
            http: http.clone(),
            container,
            url: format!("http://{}/ws/v1/node/containers/{container}/logs", node.http_address),
            user: user.into(),
            progress: Mutex::new(Progress::Partial(None)),
        }
    }

    /// Copies what is new, unless another copy has begun `since`.
    pub(super) async fn refresh(&self, since: Instant) {
        if let Progress::Partial(began) = &mut *self.progress.lock().await
            && *began < Some(since)
        {
            *began = Some(Instant::now());
            if let Err(error) = self.copy_both().await {
                tracing::debug!("cannot fetch the output of {}: {error}", self.container);
                // Those who queued behind a slow failure need not each repeat it.
                *began = Some(Instant::now());
            }
        }
    }

    pub(super) fn is_complete(&self) -> bool {
        self.progress
            .try_lock()
            .is_ok_and(|progress| matches!(*progress, Progress::Complete { .. }))
    }

    /// The last copy. What it cannot bring is told at the end of the errors. Returns whether it brought everything.
    pub(super) async fn complete(&self, deadline: Instant) -> bool {
        let Ok(mut progress) = timeout_at(deadline, self.progress.lock()).await else {
            return false;
        };
        if let Progress::Complete { is_whole } = *progress {
            return is_whole;
        }
        let copied = timeout_at(deadline, self.copy_both()).await;
        let is_whole = match copied
            .unwrap_or_else(|_| Err(io::Error::other("the node is too slow")))
        {
            Ok(was_there) => was_there,
            Err(cause) => {
                let remark = format!(
                    "warpline: this output may be incomplete ({cause}); the node keeps it at {}\n",
                    self.url
                );
                let _ = append(
                    &self.engine.log_path(self.container, Stream::Stderr),
                    remark.as_bytes(),
                )
                .await;
                false
            }
        };
        *progress = Progress::Complete { is_whole };
        is_whole
    }

    /// Returns whether the node has the files, which it has not before the command starts.
    async fn copy_both(&self) -> io::Result<bool> {
        if self.engine.stats().free_bytes < MIN_FREE_BYTES {
            return Err(io::Error::other("the server's disk is nearly full"));
        }
        let (out, errors) =
            tokio::join!(self.copy(Stream::Stdout, "stdout"), self.copy(Stream::Stderr, "stderr"));
        Ok(out? && errors?)
    }

    async fn copy(&self, stream: Stream, name: &str) -> io::Result<bool> {
        let path = self.engine.log_path(self.container, stream);
        let have = tokio::fs::metadata(&path).await.map_or(0, |file| file.len());
        let mut window = (have > 0).then_some(FIRST_WINDOW);
        loop {
            let size = window.map_or(MAX_BYTES.to_string(), |window| format!("-{window}"));
            let Some(mut body) = self.get(name, &size).await? else { return Ok(false) };
            let length = read_header(&mut body).await?;
            let start = window.map_or(0, |window| length.saturating_sub(window));
            let wanted = length.min(MAX_BYTES).saturating_sub(have);
            if wanted > 0 && start > have {
                // Twice what is missing, since more is being written meanwhile.
                window = (length < MAX_BYTES).then(|| (length - have) * 2);
                continue;
            }
            if wanted > 0 {
                tokio::io::copy(&mut (&mut body).take(have - start), &mut tokio::io::sink())
                    .await?;
                if append(&path, body.take(wanted)).await? < wanted {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
            }
            if length > MAX_BYTES {
                return Err(io::Error::other(format!(
                    "only the first {} MB are copied",
                    MAX_BYTES >> 20
                )));
            }
            return Ok(true);
        }
    }

    async fn get(
        &self,
        name: &str,
        size: &str,
    ) -> io::Result<Option<impl AsyncBufRead + Unpin + use<>>> {
        let failed = |error: reqwest::Error| io::Error::other(error.without_url());
        let request = self.http.get(format!("{}/{name}", self.url));
        let reply = request
            .query(&[("size", size), ("user.name", &self.user)])
            .send()
            .await
            .map_err(failed)?;
        match reply.status() {
            StatusCode::OK => Ok(Some(StreamReader::new(reply.bytes_stream().map_err(failed)))),
            status if status == StatusCode::NOT_FOUND || status.is_redirection() => Ok(None),
            status => Err(io::Error::other(format!("the node answered {status}"))),
        }
    }
}

/// Reads the lines that come before the bytes, and returns the length of the whole file.
async fn read_header(body: impl AsyncBufRead + Unpin) -> io::Result<u64> {
    let (mut lines, mut length) = (body.take(MAX_HEADER_BYTES).lines(), None);
    while let Some(line) = lines.next_line().await? {
        match (line.split_once(':'), length) {
            (Some(("LogLength", bytes)), _) => length = bytes.trim().parse().ok(),
            (Some(("LogContents", _)), Some(length)) => return Ok(length),
            _ => {}
        }
    }
    Err(io::Error::other("the node's answer is not a log"))
}

async fn append(path: &Path, mut bytes: impl AsyncBufRead + Unpin) -> io::Result<u64> {
    if let Some(folder) = path.parent() {
        DirBuilder::new().recursive(true).mode(0o700).create(folder).await?;
    }
    let mut file = File::options().create(true).append(true).open(path).await?;
    let copied = tokio::io::copy_buf(&mut bytes, &mut file).await;
    file.flush().await?;
    copied
}
