//! Reads a job's output as it grows. Its place in each log is kept here, so a server may restart at any moment.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde::Serialize;
use warpline_server::wire::{Job, Run, RunState, Runs};

use crate::client::{Client, RECONNECT_PAUSE, Unreachable, broken, escape};

/// Indexes in one request for runs.
const PAGE: u32 = 256;
/// A line longer than this is passed on in pieces.
const LONGEST_LINE: usize = 1 << 20;
/// While a job runs we look for output this often, and less and less often while there is none.
const QUICKEST_LOOK: Duration = Duration::from_millis(40);
const SLOWEST_LOOK: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Stream {
    Stdout,
    Stderr,
}

/// Whoever reads a job.
pub(crate) trait Reader {
    fn output(&mut self, run: &Run, stream: Stream, bytes: &[u8]) -> Result<()>;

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
    /// Read, but held back until its line is whole.
    partial: Vec<u8>,
}

pub(crate) struct Tail<'a> {
    client: &'a Client,
    id: &'a str,
    /// Whether to pass on whole lines only, so that those of different runs do not mix.
    by_line: bool,
    /// The indexes that may have more to say: those in `open`, and all of `unseen`.
    open: BTreeMap<u32, Progress>,
    unseen: Range<u32>,
}

#[derive(Default)]
struct Progress {
    ended_tries: BTreeSet<u32>,
    /// By try.
    places: BTreeMap<u32, [Place; 2]>,
}

impl<'a> Tail<'a> {
    pub(crate) fn new(client: &'a Client, id: &'a str, indexes: Range<u32>, by_line: bool) -> Self {
        Self { client, id, by_line, open: BTreeMap::new(), unseen: indexes }
    }

    /// Passes on all output until the runs asked for have ended, and returns the job as it then is.
    pub(crate) fn follow(&mut self, reader: &mut impl Reader) -> Result<Job> {
        let mut version = String::new();
        let mut pause = QUICKEST_LOOK;
        loop {
            let began = Instant::now();
            let (job, had_output) = patiently(reader, |reader| {
                let (id, after, wait_ms) = (self.id, escape(&version), pause.as_millis());
                let job: Job = self
                    .client
                    .get(&format!("/api/v1/jobs/{id}?after={after}&wait_ms={wait_ms}"))?;
                let had_output = self.read(reader, job.app.ended_at.is_some())?;
                Ok((job, had_output))
            })?;
            reader.progress(&job);
            let all_read = self.open.is_empty() && self.unseen.is_empty();
            if job.app.ended_at.is_some() || (all_read && self.unseen.end < job.count) {
                return Ok(job);
            }
            pause = if had_output { QUICKEST_LOOK } else { SLOWEST_LOOK.min(pause + pause / 4) };
            // A large job changes all the time; do not ask about every change.
            if job.count > 1 {
                std::thread::sleep(QUICKEST_LOOK.saturating_sub(began.elapsed()));
            }
            version = job.version;
        }
    }

    /// Passes on the output that is there now, and returns whether there was any. The `last` read
    /// holds nothing back.
    pub(crate) fn read(&mut self, reader: &mut impl Reader, last: bool) -> Result<bool> {
        let mut had_output = false;
        let mut from = 0;
        loop {
            from = self
                .open
                .range(from..)
                .next()
                .map_or(from.max(self.unseen.start), |(&index, _)| index);
            if from >= self.unseen.end {
                break;
            }
            let limit = PAGE.min(self.unseen.end - from);
            let page: Runs = self
                .client
                .get(&format!("/api/v1/jobs/{}/runs?from={from}&limit={limit}", self.id))?;
            for run in &page.runs {
                had_output |= self.read_try(run, reader, last)?;
            }
            // Runs begin in order, so an empty page of new ones ends the search while the job lasts.
            match page.next {
                Some(next) if last || !page.runs.is_empty() || from < self.unseen.start => {
                    from = next
                }
                _ => break,
            }
        }
        Ok(had_output)
    }

    fn read_try(&mut self, run: &Run, reader: &mut impl Reader, last: bool) -> Result<bool> {
        if self.unseen.contains(&run.index) {
            self.open
                .extend((self.unseen.start..=run.index).map(|index| (index, Progress::default())));
            self.unseen.start = run.index + 1;
        }
        let Some(progress) = self.open.get_mut(&run.index) else { return Ok(false) };
        if progress.ended_tries.contains(&run.try_number) {
            return Ok(false);
        }
        let ended = !matches!(run.state, RunState::Running);
        let logs = [
            (Stream::Stdout, "stdout", run.stdout_bytes),
            (Stream::Stderr, "stderr", run.stderr_bytes),
        ];
        let mut had_output = false;
        for ((stream, name, size), place) in
            logs.into_iter().zip(progress.places.entry(run.try_number).or_default())
        {
            let mut pass_on = |bytes: &[u8]| {
                if bytes.is_empty() { Ok(()) } else { reader.output(run, stream, bytes) }
            };
            if size > place.offset {
                had_output = true;
                let (id, index, number, offset) =
                    (self.id, run.index, run.try_number, place.offset);
                let log = self.client.download(&format!(
                    "/api/v1/jobs/{id}/runs/{index}/{name}?try={number}&offset={offset}"
                ))?;
                // No further than `size`, or a run that never pauses would keep us from the others.
                place.copy(log.take(size - offset), self.by_line, &mut pass_on)?;
            }
            if ended || last {
                pass_on(&std::mem::take(&mut place.partial))?;
            }
        }
        if ended {
            reader.try_ended(run);
            progress.places.remove(&run.try_number);
            progress.ended_tries.insert(run.try_number);
            if !matches!(run.state, RunState::Retried) {
                self.open.remove(&run.index);
            }
        }
        Ok(had_output)
    }
}

impl Place {
    fn copy(
        &mut self,
        mut log: impl Read,
        by_line: bool,
        pass_on: &mut impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut buffer = vec![0; 1 << 16];
        loop {
            let length = log.read(&mut buffer).map_err(broken)?;
            if length == 0 {
                return Ok(());
            }
            self.offset += length as u64;
            self.partial.extend_from_slice(&buffer[..length]);
            let whole = match buffer[..length].iter().rposition(|&byte| byte == b'\n') {
                _ if !by_line => self.partial.len(),
                Some(end) => self.partial.len() - length + end + 1,
                None if self.partial.len() >= LONGEST_LINE => self.partial.len(),
                None => 0,
            };
            pass_on(self.partial.drain(..whole).as_slice())?;
        }
    }
}

/// Repeats a call for as long as the server is away, and says so once.
fn patiently<R: Reader, T>(reader: &mut R, mut call: impl FnMut(&mut R) -> Result<T>) -> Result<T> {
    let mut away = false;
    loop {
        match call(reader) {
            Err(error) if error.is::<Unreachable>() => {
                if !std::mem::replace(&mut away, true) {
                    reader.remark("the server does not answer; the job carries on, and its output follows when the server is back");
                }
                std::thread::sleep(RECONNECT_PAUSE);
            }
            outcome => {
                if away && outcome.is_ok() {
                    reader.remark("the server is back");
                }
                return outcome;
            }
        }
    }
}

/// Puts the run's index before each line, and ends the last one.
pub(crate) fn tagged(run: &Run, bytes: &[u8]) -> Vec<u8> {
    let tag = format!("[{}] ", run.index);
    let lines = bytes.strip_suffix(b"\n").unwrap_or(bytes).split(|&byte| byte == b'\n');
    lines.flat_map(|line| [tag.as_bytes(), line, b"\n"]).flatten().copied().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn half_a_line_waits_for_its_end() {
        let mut place = Place::default();
        let mut pieces = Vec::new();
        for arrival in ["one\ntw", "o", "\nthree\nfo"] {
            let mut keep = |bytes: &[u8]| {
                pieces.push(String::from_utf8(bytes.to_vec())?);
                Ok(())
            };
            place.copy(arrival.as_bytes(), true, &mut keep).unwrap();
        }
        assert_eq!(pieces, ["one\n", "", "two\nthree\n"]);
        assert_eq!((place.offset, place.partial.as_slice()), (16, &b"fo"[..]));
    }
}
