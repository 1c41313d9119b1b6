//! Copies a run's output from its NodeManager's web service to where the embedded node would have put it.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::{Buf, Bytes};
use futures_util::TryStreamExt;
use reqwest::StatusCode;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};
use tokio::sync::{Mutex, Notify};
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};
use tokio_util::io::StreamReader;
use warpline_core::{ContainerId, Millis, NodeInfo};
use warpline_node::{LogWriter, Stream};
use warpline_service::Active;

use crate::outbound::{Outbound, failed};

/// The service gives the last so many bytes, never those from an offset. We ask for this many more than
/// we know to be missing, since more is being written meanwhile.
const FIRST_SLACK: u64 = 16 << 10;
/// Rather than read past more that we do not want, we ask again.
const MOST_DISCARDED: u64 = 4 << 20;
const MAX_HEADER_BYTES: u64 = 4096;
const CHUNK_BYTES: u64 = 1 << 20;
/// How often we look whether the attached reader has made room.
const ROOM_INTERVAL: Duration = Duration::from_millis(20);
const LAST_COPY_TRIES: u32 = 3;
const RETRY_PAUSE: Duration = Duration::from_millis(500);

pub(super) struct Output {
    active: Arc<Active>,
    http: Outbound,
    container: ContainerId,
    /// The container's logs on its node.
    url: String,
    user: String,
    /// Held while copying.
    progress: Arc<Mutex<Progress>>,
    /// Tells a reader who waits for a copy that the copy waits for a reader.
    held_up: Notify,
}

enum Progress {
    /// When the last copy began.
    Partial(Option<Instant>),
    Complete,
}

impl Output {
    pub(super) fn new(
        active: &Arc<Active>,
        http: &Outbound,
        container: ContainerId,
        node: &NodeInfo,
        user: &str,
    ) -> Self {
        Self {
            active: active.clone(),
            http: http.clone(),
            container,
            url: format!(
                "{}://{}/ws/v1/node/containers/{container}/logs",
                http.scheme, node.http_address
            ),
            user: user.into(),
            progress: Arc::new(Mutex::new(Progress::Partial(None))),
            held_up: Notify::new(),
        }
    }

    /// Copies what is new, unless another copy is under way or has begun `since`.
    pub(super) async fn refresh(self: Arc<Self>, since: Instant) {
        let Ok(mut progress) = Arc::clone(&self.progress).try_lock_owned() else { return };
        if !matches!(*progress, Progress::Partial(began) if began < Some(since)) {
            return;
        }
        *progress = Progress::Partial(Some(Instant::now()));
        let (this, held_up) = (Arc::clone(&self), self.held_up.notified());
        let copy = self.active.spawn(async move {
            if let Err(error) = this.copy_both().await {
                tracing::debug!("cannot fetch the output of {}: {error}", this.container);
                // Or the next reader would repeat a slow failure at once.
                *progress = Progress::Partial(Some(Instant::now()));
            }
        });
        tokio::select! { _ = copy => {}, () = held_up => {} }
    }

    /// The last copy. What it cannot bring is told at the end of the errors. Returns whether it brought everything.
    pub(super) async fn complete(&self) -> bool {
        let mut progress = self.progress.lock().await;
        *progress = Progress::Complete;
        let mut copied = self.copy_both().await;
        for _ in 1..LAST_COPY_TRIES {
            if copied.is_err() {
                sleep(RETRY_PAUSE).await;
                copied = self.copy_both().await;
            }
        }
        if let Err(cause) = &copied
            && let Ok(log) = self.open(Stream::Stderr).await
        {
            let url = &self.url;
            let remark = format!(
                "warpline: this output may be incomplete ({cause}); the node keeps it at {url}\n"
            );
            let _ = self.append(log, remark.into()).await;
        }
        self.mark_whole().await;
        copied.unwrap_or(false)
    }

    /// For a run that ended under another member.
    pub(super) async fn copy_ended(&self) {
        if self.copy_both().await.unwrap_or(false) {
            self.mark_whole().await;
        }
    }

    /// In a pair, a run that wrote nothing must be told from one whose output is elsewhere.
    async fn mark_whole(&self) {
        if self.active.pair().is_some() && self.open(Stream::Stdout).await.is_ok() {
            let log = self.active.log(self.container, Stream::Stdout);
            let _ = spawn_blocking(move || log.mark_partial(false)).await;
        }
    }

    /// When the command ended, by its node's clock.
    pub(super) async fn ended_at(&self) -> Option<Millis> {
        let mut body = self.get("ended", "100").await.ok()??;
        read_header(&mut body).await.ok()?;
        body.take(MAX_HEADER_BYTES).lines().next_line().await.ok()??.parse().ok()
    }

    /// Returns whether the node has the files, which it has not before the command starts.
    async fn copy_both(&self) -> io::Result<bool> {
        let (out, errors) = tokio::join!(self.copy(Stream::Stdout), self.copy(Stream::Stderr));
        Ok(out? && errors?)
    }

    async fn copy(&self, stream: Stream) -> io::Result<bool> {
        let mut have = self.active.log(self.container, stream).end();
        // The length that the node last gave, and the first that it gave, which is where this copy may stop.
        let (mut length, mut goal, mut slack) = (have, None, FIRST_SLACK);
        loop {
            let window = if have == 0 { i64::MAX as u64 } else { length - have + slack };
            let Some(mut body) = self.get(stream.name(), &format!("-{window}")).await? else {
                return Ok(false);
            };
            length = read_header(&mut body).await?;
            if length <= have {
                return Ok(true);
            }
            let (goal, start) = (*goal.get_or_insert(length), length.saturating_sub(window));
            let mut log = self.open(stream).await?;
            let surplus = log.surplus(length);
            if surplus > 0 {
                log.skip(surplus)?;
                have = log.end();
            }
            if start > have {
                slack += (start - have) * 2;
            } else if have - start <= slack + MOST_DISCARDED {
                tokio::io::copy(&mut (&mut body).take(have - start), &mut tokio::io::sink())
                    .await?;
                have = self.download(log, body, length).await?;
                if have >= goal {
                    return Ok(true);
                }
            }
        }
    }

    /// Goes on until `end`, or until it is better to ask again. Returns how far it came, which is further than before.
    async fn download(
        &self,
        mut log: LogWriter,
        mut body: impl AsyncBufRead + Unpin,
        end: u64,
    ) -> io::Result<u64> {
        let before = log.end();
        while log.end() < end && (log.end() == before || log.surplus(end) == 0) {
            let mut chunk = Vec::new();
            let read =
                (&mut body).take(CHUNK_BYTES.min(end - log.end())).read_to_end(&mut chunk).await;
            match read {
                Ok(1..) => log = self.append(log, chunk.into()).await?,
                // A node hangs up on a copy that has waited long for its reader.
                _ if log.end() > before => break,
                failure => {
                    return Err(failure.err().unwrap_or(io::ErrorKind::UnexpectedEof.into()));
                }
            }
        }
        Ok(log.end())
    }

    async fn open(&self, stream: Stream) -> io::Result<LogWriter> {
        let (log, cap) =
            (self.active.log(self.container, stream), self.active.config().history.max_output);
        // The run may end while another member is active.
        let first = self.active.pair().map(|_| self.active.log(self.container, Stream::Stdout));
        let open = move || {
            let writer = LogWriter::open(log, cap)?;
            first.map_or(Ok(()), |first| first.mark_partial(true)).map(|()| writer)
        };
        spawn_blocking(open).await?
    }

    async fn append(&self, mut log: LogWriter, mut bytes: Bytes) -> io::Result<LogWriter> {
        while !bytes.is_empty() {
            let rest = bytes.clone();
            let taken;
            (log, taken) =
                spawn_blocking(move || log.write(&rest).map(|taken| (log, taken))).await??;
            bytes.advance(taken);
            if taken == 0 {
                self.held_up.notify_waiters();
                sleep(ROOM_INTERVAL).await;
            }
        }
        Ok(log)
    }

    async fn get(
        &self,
        name: &str,
        size: &str,
    ) -> io::Result<Option<impl AsyncBufRead + Unpin + use<>>> {
        let request = self.http.http.get(format!("{}/{name}", self.url));
        let reply =
            self.http.send(request.query(&[("size", size), ("user.name", &self.user)])).await?;
        match reply.status() {
            StatusCode::OK => Ok(Some(StreamReader::new(reply.bytes_stream().map_err(failed)))),
            status if status == StatusCode::NOT_FOUND || status.is_redirection() => Ok(None),
            // A secure node says so to whoever may not read them.
            StatusCode::INTERNAL_SERVER_ERROR if self.active.gate().login().is_some() => Err(
                io::Error::other("the node answered 500; its yarn.admin.acl must have the manager"),
            ),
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
