//! Reads a job's output as it grows. Its place in each log is kept here, so a server may restart at any moment.

mod lines;

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use warpline_node::Attachment;
pub(crate) use warpline_node::Stream;
use warpline_wire::{Job, OFFSET_HEADER, Run, RunState, Runs};

use crate::client::{Client, broken, escape, for_up_to};
use lines::Lines;

/// Indexes in one request for runs.
const PAGE: u32 = 256;
/// A trickle of output is fetched no more often than this.
const QUICKEST_LOOK: Duration = Duration::from_millis(40);
/// More than this in one look is no trickle.
const TRICKLE_BYTES: u64 = 32 << 10;
/// The server answers as soon as there is news. The wait grows to this while there is none.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
/// For a server that has no connection to spare for waiting.
const CROWDED_PAUSE: Duration = Duration::from_secs(1);

/// Whoever reads a job.
pub(crate) trait Reader {
    /// By line, `bytes` lack a line end only if none is to come.
    fn output(&mut self, run: &Run, stream: Stream, bytes: &[u8]) -> Result<()>;

    /// Called in place of output that is no longer kept.
    fn cut(&mut self, run: &Run, stream: Stream, bytes: u64) -> Result<()>;

    /// Called once for each try, after the last of its output.
    fn try_ended(&mut self, _run: &Run) {}

    /// Called after each look at the job.
    fn progress(&mut self, _job: &Job) {}

    fn remark(&mut self, text: &str);
}

/// How far one log has been read.
#[derive(Default)]
struct Place {
    offset: u64,
    /// As far as the server knows.
    acknowledged: u64,
    lines: Lines,
}

pub(crate) struct Tail<'a> {
    logs: Logs<'a>,
    /// The indexes that may have more to say: those in `open`, and all of `unseen`.
    open: BTreeMap<u32, Progress>,
    unseen: Range<u32>,
}

/// The job's logs, and how they are read.
struct Logs<'a> {
    client: &'a Client,
    id: &'a str,
    /// Whether to pass on whole lines only, so that those of different runs do not mix.
    by_line: bool,
    /// Whether the runs wait for us rather than have unread output cut.
    is_attached: bool,
    /// Set while we pass output on, which takes as long as our own reader likes.
    is_busy: Arc<AtomicBool>,
    /// Whether some of them are on another member of a pair.
    are_incomplete: Cell<bool>,
}

#[derive(Default)]
struct Progress {
    ended_tries: BTreeSet<u32>,
    /// Whether one of those is its last.
    is_over: bool,
    /// Those that are being read, by try.
    places: BTreeMap<u32, [Place; 2]>,
}

impl<'a> Tail<'a> {
    pub(crate) fn new(client: &'a Client, id: &'a str, indexes: Range<u32>, by_line: bool) -> Self {
        let logs = Logs {
            client,
            id,
            by_line,
            is_attached: false,
            is_busy: Arc::default(),
            are_incomplete: false.into(),
        };
        Self { logs, open: BTreeMap::new(), unseen: indexes }
    }

    /// For the reader that the job was submitted with.
    pub(crate) fn attached(mut self) -> Self {
        self.logs.is_attached = true;
        let (client, is_busy) = (self.logs.client.clone(), Arc::clone(&self.logs.is_busy));
        let still_here = format!("/api/v1/jobs/{}?attached=true", self.logs.id);
        thread::spawn(move || {
            loop {
                thread::sleep(Attachment::LEASE / 6);
                if is_busy.load(Ordering::Relaxed) {
                    let _ = client.get::<Job>(&still_here);
                }
            }
        });
        self
    }

    /// Passes on all output until the runs asked for have ended, and returns the job as it then is.
    pub(crate) fn follow(&mut self, reader: &mut impl Reader) -> Result<Job> {
        let (mut version, mut wait) = (String::new(), QUICKEST_LOOK);
        loop {
            let began = Instant::now();
            let (job, passed_on) = patiently(reader, |reader| {
                let Logs { client, id, is_attached, .. } = self.logs;
                let (after, wait_ms) = (escape(&version), wait.as_millis());
                let job: Job = client.get(&format!(
                    "/api/v1/jobs/{id}?after={after}&wait_ms={wait_ms}&output=true&attached={is_attached}"
                ))?;
                let has_ended = job.app.ended_at.is_some();
                let has_begun = job.runs.waiting < job.count || job.app.state != "ACCEPTED";
                let may_have_more = has_ended || (has_begun && job.version != version);
                let passed_on = if may_have_more { self.look(reader, has_ended)? } else { 0 };
                Ok((job, passed_on))
            })?;
            reader.progress(&job);
            let has_ended = job.app.ended_at.is_some();
            let is_reading = self.open.values().any(|progress| !progress.places.is_empty());
            let all_read = self.open.is_empty() && self.unseen.is_empty();
            if (has_ended && !is_reading)
                || (all_read && self.unseen.end < job.index_bound.max(job.count))
            {
                return Ok(job);
            }
            let pause = match passed_on {
                TRICKLE_BYTES.. => Duration::ZERO,
                0 if job.version == version && !has_ended => wait.min(CROWDED_PAUSE),
                // A large job changes all the time; do not ask about every change.
                0 if job.count == 1 && !has_ended => Duration::ZERO,
                _ if job.count == 1 && version.is_empty() => Duration::ZERO,
                _ => QUICKEST_LOOK,
            };
            thread::sleep(pause.saturating_sub(began.elapsed()));
            wait =
                if job.version == version { LONGEST_WAIT.min(wait * 2) } else { QUICKEST_LOOK * 8 };
            version = job.version;
        }
    }

    /// Passes on the output that is there now.
    pub(crate) fn read(&mut self, reader: &mut impl Reader) -> Result<()> {
        self.pages(true, |tail, run| {
            let mut places = <[Place; 2]>::default();
            tail.logs.read(run, &mut places, true, reader).map(drop)
        })
    }

    pub(crate) fn has_missed_output(&self) -> bool {
        self.logs.are_incomplete.get()
    }

    /// Returns how many bytes were new.
    fn look(&mut self, reader: &mut impl Reader, has_ended: bool) -> Result<u64> {
        let mut passed_on = 0;
        self.pages(has_ended, |tail, run| {
            tail.follow_try(run, reader).map(|bytes| passed_on += bytes)
        })?;
        Ok(passed_on)
    }

    /// Visits each try of the indexes that may have more to say.
    fn pages(
        &mut self,
        is_last: bool,
        mut visit: impl FnMut(&mut Self, &Run) -> Result<()>,
    ) -> Result<()> {
        let mut from = 0;
        loop {
            from = self
                .open
                .range(from..)
                .next()
                .map_or(from.max(self.unseen.start), |(&index, _)| index);
            if from >= self.unseen.end {
                return Ok(());
            }
            let (id, limit) = (self.logs.id, PAGE.min(self.unseen.end - from));
            let page: Runs = self
                .logs
                .client
                .get(&format!("/api/v1/jobs/{id}/runs?from={from}&limit={limit}"))?;
            // A job need not have every index.
            let end = self.unseen.end;
            page.runs
                .iter()
                .take_while(|run| run.index < end)
                .try_for_each(|run| visit(self, run))?;
            // Runs begin in order, so an empty page of new ones ends the search while the job lasts.
            match page.next {
                Some(next) if is_last || !page.runs.is_empty() || from < self.unseen.start => {
                    from = next
                }
                _ => return Ok(()),
            }
        }
    }

    fn follow_try(&mut self, run: &Run, reader: &mut impl Reader) -> Result<u64> {
        if self.unseen.contains(&run.index) {
            self.open.insert(run.index, Progress::default());
            self.unseen.start = run.index + 1;
        }
        let Some(progress) = self.open.get_mut(&run.index) else { return Ok(0) };
        if progress.ended_tries.contains(&run.try_number) {
            return Ok(0);
        }
        let places = progress.places.entry(run.try_number).or_default();
        let passed_on = self.logs.read(run, places, !run.writing, reader)?;
        if !run.writing {
            reader.try_ended(run);
            progress.places.remove(&run.try_number);
            progress.ended_tries.insert(run.try_number);
            progress.is_over |= run.state != RunState::Retried;
            if progress.is_over && progress.places.is_empty() {
                self.open.remove(&run.index);
            }
        }
        Ok(passed_on)
    }
}

impl Logs<'_> {
    /// Returns how many bytes were new. The `last` read holds nothing back.
    fn read(
        &self,
        run: &Run,
        places: &mut [Place; 2],
        last: bool,
        reader: &mut impl Reader,
    ) -> Result<u64> {
        if run.output_elsewhere && !self.are_incomplete.replace(true) {
            reader.remark(&format!(
                "output is missing: run {}, and perhaps others, ended under another member, which has it in logs/{} of its data folder",
                run.index, self.id
            ));
        }
        let mut passed_on = 0;
        for ((stream, size), place) in
            Stream::BOTH.into_iter().zip([run.stdout_bytes, run.stderr_bytes]).zip(places)
        {
            let before = place.offset;
            // No further than `size`, or a run that never pauses would keep us from the others.
            while place.offset < size
                && self.read_piece(run, stream, place, size - place.offset, reader)?
            {}
            if self.is_attached && run.writing && place.acknowledged < place.offset {
                self.read_piece(run, stream, place, 0, reader)?;
            }
            if last {
                self.pass_on(run, stream, &place.lines.take()?, reader)?;
            }
            passed_on += place.offset - before;
        }
        Ok(passed_on)
    }

    /// Returns whether it got any further.
    fn read_piece(
        &self,
        run: &Run,
        stream: Stream,
        place: &mut Place,
        limit: u64,
        reader: &mut impl Reader,
    ) -> Result<bool> {
        let (id, attached, offset) = (self.id, self.is_attached, place.offset);
        let (index, number, name) = (run.index, run.try_number, stream.name());
        let reply = self.client.download(&format!(
            "/api/v1/jobs/{id}/runs/{index}/{name}?try={number}&offset={offset}&limit={limit}&attached={attached}"
        ))?;
        place.acknowledged = offset;
        let start =
            reply.headers().get(OFFSET_HEADER).and_then(|start| start.to_str().ok()?.parse().ok());
        let start: u64 = start
            .context("cannot read the server's reply; is it a Warpline server of this release?")?;
        // Whole, so that a slow reader of ours keeps no connection waiting.
        let bytes = reply.bytes().map_err(broken)?;
        if start > offset {
            self.pass_on(run, stream, &place.lines.take()?, reader)?;
            reader.cut(run, stream, start - offset)?;
        }
        place.offset = start + bytes.len() as u64;
        match self.by_line {
            true => self.pass_on(run, stream, &place.lines.push(&bytes)?, reader)?,
            false => self.pass_on(run, stream, &bytes, reader)?,
        }
        Ok(place.offset > offset)
    }

    fn pass_on(
        &self,
        run: &Run,
        stream: Stream,
        bytes: &[u8],
        reader: &mut impl Reader,
    ) -> Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        self.is_busy.store(true, Ordering::Relaxed);
        let outcome = reader.output(run, stream, bytes);
        self.is_busy.store(false, Ordering::Relaxed);
        outcome
    }
}

/// Repeats a call for as long as the server is away, and says so once.
fn patiently<R: Reader, T>(reader: &mut R, mut call: impl FnMut(&mut R) -> Result<T>) -> Result<T> {
    for_up_to(Duration::MAX, |failures| {
        if failures == 1 {
            reader.remark("the server does not answer; the job carries on, and its output follows when the server is back");
        }
        let answer = call(reader)?;
        if failures > 0 {
            reader.remark("the server is back");
        }
        Ok(answer)
    })
}

/// How the output of runs is shown.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Layout {
    AsWritten,
    /// A last line is given an end, or the next run's first would go on from it.
    Lines,
    /// And the run's index is put before each.
    Prefixed,
}

impl Layout {
    pub(crate) fn of(runs: usize, prefix: bool) -> Self {
        match (runs, prefix) {
            (_, true) => Self::Prefixed,
            (2.., false) => Self::Lines,
            (_, false) => Self::AsWritten,
        }
    }

    pub(crate) fn apply<'b>(self, run: &Run, bytes: &'b [u8]) -> Cow<'b, [u8]> {
        match self {
            Self::Lines if !bytes.ends_with(b"\n") => [bytes, b"\n"].concat().into(),
            Self::AsWritten | Self::Lines => bytes.into(),
            Self::Prefixed => {
                let tag = format!("[{}] ", run.index);
                let lines = bytes.strip_suffix(b"\n").unwrap_or(bytes).split(|&byte| byte == b'\n');
                Vec::from_iter(lines.flat_map(|line| [tag.as_bytes(), line, b"\n"])).concat().into()
            }
        }
    }
}
