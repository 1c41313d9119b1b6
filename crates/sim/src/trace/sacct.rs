//! Slurm's accounting as `sacct -P` prints it, with whichever columns were asked for.

use std::collections::HashSet;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use warpline_core::memory_unit;

use super::builder::{Builder, millis, task_count};
use super::{Job, Tasks};
use crate::input::{Fault, Header, Row};
use crate::size::Size;

const IDS: [&str; 2] = ["jobid", "jobidraw"];
const ARRIVALS: [&str; 3] = ["submit", "eligible", "start"];
const DURATIONS: [&str; 4] = ["elapsedraw", "elapsed", "timelimitraw", "timelimit"];
const CPUS: [&str; 3] = ["alloccpus", "ncpus", "reqcpus"];
const NODES: [&str; 3] = ["allocnodes", "nnodes", "reqnodes"];
const TRES: [&str; 2] = ["alloctres", "reqtres"];
const GRES: [&str; 2] = ["allocgres", "reqgres"];
const QUEUES: [&str; 3] = ["partition", "account", "qos"];
/// What Slurm writes where there is no value.
const ABSENT: [&str; 6] = ["", "unknown", "none", "unlimited", "partition_limit", "invalid"];
const COMMAND: &str =
    "sacct -aXP -S DATE -o JobID,User,Partition,Submit,Start,End,Timelimit,AllocTRES,ReqTRES";

pub(super) fn header(row: &Row) -> Option<Header> {
    let header = Header::with(row, &[])?.without_gaps();
    let kinds = [&IDS[..], &ARRIVALS, &DURATIONS, &CPUS, &NODES, &TRES, &QUEUES];
    let others = ["end", "jobname", "reqmem", "state", "user"];
    let known = kinds.into_iter().flatten().chain(&others).filter(|name| header.has(name));
    (known.count() >= 2).then_some(header)
}

#[derive(Default)]
pub(super) struct Reader {
    header: Option<Header>,
    /// Ids and times of submission. Reports on periods that follow each other both have a job that spans them.
    seen: HashSet<(String, u64)>,
}

impl Reader {
    pub(super) fn read(&mut self, row: &Row, out: &mut Builder) -> Result<(), String> {
        let is_header = |it: &Header| self.header.is_none() || !row.has_digits() && it.has_times();
        if let Some(header) = header(row).filter(is_header) {
            if !header.has_times() {
                return Err(format!(
                    "no column says how long jobs ran; make the file with: {COMMAND}"
                ));
            }
            self.header = Some(header);
        } else if row.text(0).starts_with("---") {
            return Err(format!(
                "empty cells cannot be told apart without -P; make the file with: {COMMAND}"
            ));
        } else if let Some(header) = &self.header {
            let record = Record { header, row };
            if !record.is_step() {
                let outcome = record.job(&mut self.seen, out);
                out.tally.count(row.line, outcome)?;
            }
        } else if let Some(fault) = row.before_header() {
            out.tally.count(row.line, Err(fault))?;
        }
        Ok(())
    }
}

impl Header {
    fn has_times(&self) -> bool {
        DURATIONS.iter().any(|name| self.has(name)) || self.has("start") && self.has("end")
    }
}

struct Record<'a> {
    header: &'a Header,
    row: &'a Row,
}

impl Record<'_> {
    fn text(&self, name: &str) -> Option<&str> {
        let text = self.header.text(self.row, name);
        (!ABSENT.iter().any(|word| word.eq_ignore_ascii_case(text))).then_some(text)
    }

    fn first_text(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.text(name))
    }

    fn value(&self, name: &str, parse: fn(&str) -> Option<u64>) -> Result<Option<u64>, String> {
        let is_time = name == "end" || ARRIVALS.contains(&name);
        let advice = if is_time {
            "; write times as 2025-03-01T10:00:00, as sacct does without SLURM_TIME_FORMAT"
        } else {
            ""
        };
        let read =
            |text| parse(text).ok_or_else(|| format!("{name} cannot be read: {text:.40}{advice}"));
        self.text(name).map(read).transpose()
    }

    /// The first that is above zero: a job that never started was allocated none.
    fn first(&self, names: &[&str], parse: fn(&str) -> Option<u64>) -> Result<Option<u64>, String> {
        let values = names.iter().filter_map(|name| self.value(name, parse).transpose());
        values.into_iter().find(|value| *value != Ok(0)).transpose()
    }

    /// The steps of a job run inside its allocation, and have neither a user nor a partition.
    fn is_step(&self) -> bool {
        let lacks = |name: &str| self.header.has(name) && self.text(name).is_none();
        match self.first_text(&IDS) {
            // A spreadsheet may have added `.0` to a job's own id.
            Some(id) => id.contains('.') && self.first_text(&["user", "partition"]).is_none(),
            None => {
                lacks("user")
                    || lacks("partition")
                    || matches!(self.text("jobname"), Some("batch" | "extern"))
            }
        }
    }

    fn job(&self, seen: &mut HashSet<(String, u64)>, out: &mut Builder) -> Result<(), Fault> {
        self.header.check_width(self.row)?;
        let id = self.first_text(&IDS);
        let name = id.map_or("a job".into(), |id| format!("job {id}"));
        let submitted = self.first(&ARRIVALS, moment)?;
        if submitted.is_none() && ARRIVALS.iter().any(|name| self.header.has(name)) {
            return Err(Fault::Empty(format!("{name} has no time of submission")));
        }
        if id.is_some_and(|id| !seen.insert((id.into(), submitted.unwrap_or(0)))) {
            return Err(Fault::Empty(format!("{name} is listed twice")));
        }
        if !self.header.has("submit") && !self.header.has("eligible") {
            out.assume(match submitted {
                Some(_) => "With no column Submit, a job is submitted when it started.",
                None => "With no column Submit or Start, all jobs are submitted at once.",
            });
        }
        let started = self.value("start", moment)?;
        let limit = self.first(&["timelimitraw"], |text| count(text)?.checked_mul(60_000))?;
        let time_limit = limit.or(self.first(&["timelimit"], span)?);
        let duration = self.duration(submitted, started, time_limit, out)?;
        let duration = duration
            .ok_or_else(|| Fault::Empty(format!("{name} has no run time and no time limit")))?;
        let (size, width) = self.shape(out)?;
        let copies = id.map_or(Some(1), array_size).ok_or_else(|| format!("{name} is no id"))?;
        // The elements of an array that still wait share one row.
        let (jobs, tasks) = if width > 1 { (copies, width) } else { (1, copies) };
        out.expect_jobs(task_count(jobs)?.into())?;
        let job = Job {
            name,
            user: self.text("user").map(Into::into),
            // One that waits may name several partitions.
            queue: self.first_text(&QUEUES).and_then(|it| it.split(',').next()).map(Into::into),
            submitted: submitted.unwrap_or(0),
            tasks: vec![Tasks::new(out.size(size)?, task_count(tasks)?, duration)],
            gang: width > 1,
            time_limit,
            recorded_wait: (started.zip(self.value("submit", moment)?))
                .map(|(started, submitted)| started.saturating_sub(submitted) as f64),
            line: self.row.line,
            ..Job::default()
        };
        std::iter::repeat_n(job, jobs as usize).try_for_each(|job| out.push(job))
    }

    fn duration(
        &self,
        submitted: Option<u64>,
        started: Option<u64>,
        limit: Option<u64>,
        out: &mut Builder,
    ) -> Result<Option<u64>, String> {
        let ended = self.value("end", moment)?;
        let since = |from: Option<u64>| Some(ended?.saturating_sub(from?));
        let raw = self.value("elapsedraw", |text| count(text)?.checked_mul(1000))?;
        let took = raw.or(self.value("elapsed", span)?).or(since(started));
        let is_pending = self.text("state").is_some_and(|it| it.eq_ignore_ascii_case("pending"));
        if is_pending || self.header.has("start") && started.is_none() {
            out.assume("A job that never started runs for its time limit, or for as long as it existed if that is less.");
            return Ok(limit.into_iter().chain(since(submitted)).min());
        }
        if took.is_none() && limit.is_some() {
            out.assume("A job with no run time runs for its time limit.");
        }
        Ok(took.or(limit))
    }

    /// The size of each of its tasks, and how many start together.
    fn shape(&self, out: &mut Builder) -> Result<(Size, u64), String> {
        let tres = |key: &str, parse: fn(&str) -> Option<u64>| {
            let all = self.first_text(&TRES).unwrap_or_default().split(',');
            let amounts = all.filter_map(|it| it.split_once('=')).filter(|it| it.0.trim() == key);
            let read = |(_, text): (_, &str)| {
                parse(text).ok_or(format!("{key} cannot be read: {text:.40}"))
            };
            amounts.map(read).next().transpose().map(|amount| amount.filter(|&it| it > 0))
        };
        let nodes = tres("node", count)?.or(self.first(&NODES, count)?);
        let cpus = tres("cpu", count)?.or(self.first(&CPUS, count)?);
        let width = nodes.or(cpus).unwrap_or(1);
        out.assume(match nodes {
            Some(_) => "Each node of a job is a task with an equal part of it, and a job's tasks start together.",
            None => "Each processor of a job is a task of one core, and a job's tasks start together.",
        });
        let cores = match cpus {
            Some(cpus) => cpus.div_ceil(width),
            None => out.model_task_size().vcores,
        };
        // Before Slurm 21.08 a last letter says whether it is for each processor or for each node.
        let asked =
            self.first(&["reqmem"], |it| megabytes(it.trim_end_matches(['c', 'n', '?'])))?;
        let per = self.text("reqmem").and_then(|text| text.chars().next_back());
        let memory = match (tres("mem", megabytes)?, asked, per) {
            (None, Some(each), Some('c')) => each.saturating_mul(cores),
            (None, Some(each), Some('n')) if nodes.is_some() => each,
            (Some(all), ..) | (None, Some(all), _) => all.div_ceil(width),
            (None, None, _) => out.model_task_size().memory_mb,
        };
        let gres = self.first_text(&GRES).unwrap_or_default().split(',');
        let gres = gres.filter_map(|it| count(it.strip_prefix("gpu:")?.rsplit(':').next()?)).sum();
        let gpus = tres("gres/gpu", count)?.unwrap_or(gres).div_ceil(width);
        Ok((Size::new(memory, cores).with("gpu", gpus), width))
    }
}

/// A figure, and the letters after it.
fn figure(text: &str) -> Option<(f64, &str)> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    Some((number.trim().parse().ok().filter(|number| (0.0..1e15).contains(number))?, unit.trim()))
}

/// Slurm writes 1,536 processors as `1.50K`.
fn count(text: &str) -> Option<u64> {
    match figure(text)? {
        (number, "") if number.fract() == 0.0 && !crate::input::may_be_grouped(text) => {
            Some(number as u64)
        }
        (number, "K" | "k") => Some((number * 1024.0).round() as u64),
        _ => None,
    }
}

fn megabytes(text: &str) -> Option<u64> {
    let (number, unit) = figure(text)?;
    Some((number * memory_unit(unit)?).ceil() as u64)
}

/// `[DAYS-][HOURS:]MINUTES:SECONDS`
fn span(text: &str) -> Option<u64> {
    let (days, clock) = text.split_once('-').unwrap_or(("0", text));
    let number = |text| figure(text).filter(|it| it.1.is_empty()).map(|it| it.0);
    let seconds = match clock.split(':').map(number).collect::<Option<Vec<_>>>()?[..] {
        [minutes, seconds] => minutes * 60.0 + seconds,
        [hours, minutes, seconds] => hours * 3600.0 + minutes * 60.0 + seconds,
        _ => return None,
    };
    Some(millis(number(days)? * 86_400.0 + seconds))
}

/// In ISO 8601, or in seconds since the epoch. Only differences count, so the zone need not be known.
fn moment(text: &str) -> Option<u64> {
    let without_zone = || TimeZone::UTC.to_timestamp(text.parse::<DateTime>().ok()?).ok();
    let of_seconds = text.parse().ok().and_then(|seconds| Timestamp::from_second(seconds).ok());
    of_seconds.or(text.parse().ok()).or_else(without_zone)?.as_millisecond().try_into().ok()
}

/// How many jobs an id stands for: `7_[0-9:3,20%2]` is five.
fn array_size(id: &str) -> Option<u64> {
    let Some((_, indexes)) = id.split_once("_[") else { return Some(1) };
    let size = |range: &str| {
        let (range, step) = range.split_once(':').unwrap_or((range, "1"));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let [first, last, step] = [first, last, step].map(|it| it.parse::<u32>().ok());
        Some(u64::from(last?.checked_sub(first?)?.checked_div(step?)?) + 1)
    };
    indexes.split(['%', ']']).next()?.split(',').map(size).sum()
}
