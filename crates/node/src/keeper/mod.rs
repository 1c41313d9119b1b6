//! The process between the supervisor and a run. It keeps one run at a time, and many in turn.
//!
//! Whatever the run's processes do to their session or environment, they stay its descendants. And
//! whatever the run makes it wait for, a disk, a reader or a submitter, holds up no other run.

mod account;
mod files;
mod log_dir;
mod relay;
pub(super) mod signals;
mod spawn;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::os::fd::AsFd;
use std::os::unix::net::UnixDatagram;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::process::{Signal, WaitOptions, getpid, set_child_subreaper, wait};
use serde::{Deserialize, Serialize};

use super::model::now_ms;
use super::processes::{Identity, ProcessTable};
use super::{LogWriter, Logs, RunSpec, Stream, input};
use files::{OutputFile, ScriptCopy};
use log_dir::LogDir;
use relay::Relay;
pub(super) use spawn::Failure;
use spawn::{Surroundings, find_account, spawn};

const GPU_VARIABLE: &str = "CUDA_VISIBLE_DEVICES";
/// How often we look whether the attached reader has made room: less and less often while it has not.
const QUICKEST_LOOK: Duration = Duration::from_millis(1);
const SLOWEST_LOOK: Duration = Duration::from_millis(200);

/// A line of the keeper's standard input. When that ends, it kills what it has and leaves.
#[derive(Serialize, Deserialize)]
pub(super) enum Order {
    Keep(Box<Assignment>),
    /// Do not start the run, unless you already have.
    Withdraw,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Assignment {
    pub(super) spec: RunSpec,
    /// Its tag and its devices.
    pub(super) variables: BTreeMap<String, String>,
    /// The file through which a process joins the run's cgroup.
    pub(super) cgroup: Option<PathBuf>,
}

/// Sent with the keeper's pid, as a datagram on its standard output, which all keepers share.
#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    Started {
        leader: Identity,
        at_ms: u64,
    },
    /// The command itself has ended.
    LeaderExited(Status),
    /// No process is left.
    Vacated {
        at_ms: u64,
    },
    /// The last report on a run that started: its logs are complete, or else this is why not.
    Done {
        output_error: Option<String>,
    },
    /// The only report on a run that did not start. It has no failure if it was withdrawn.
    NotStarted(Option<Failure>),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Status {
    Code(i32),
    Signal(i32),
}

/// A text may quote a word or a path of any length, and its report must fit the supervisor's buffer.
fn brief(text: &str) -> String {
    text.chars().take(2000).collect()
}

/// The whole life of a keeper, which the supervisor of `data_dir` has started.
pub fn keep(data_dir: &Path) -> io::Result<()> {
    set_child_subreaper(Some(getpid()))?;
    // It would go by the last part of `/proc/self/exe`.
    let _ = std::fs::write("/proc/self/comm", "warpline-keep");
    let mut keeper = Keeper {
        orders: BufReader::new(io::stdin().as_fd().try_clone_to_owned()?.into()),
        reports: io::stdout().as_fd().try_clone_to_owned()?.into(),
        child_notices: signals::child_notices()?,
        logs: Logs::new(data_dir),
    };
    let outcome = keeper.serve();
    kill_descendants();
    outcome
}

struct Keeper {
    orders: BufReader<File>,
    reports: UnixDatagram,
    child_notices: File,
    logs: Logs,
}

/// A run that has started.
struct Kept {
    leader: Identity,
    relays: [Relay; 2],
    log_dir: Option<LogDir>,
    _script: Option<ScriptCopy>,
}

impl Keeper {
    fn serve(&mut self) -> io::Result<()> {
        while let Some(order) = self.next_order()? {
            let Order::Keep(assignment) = order else { continue };
            let last = match self.start(&assignment) {
                Ok(Some(run)) => self.see_through(run)?,
                unstarted => Report::NotStarted(unstarted.err()),
            };
            self.report(last)?;
        }
        Ok(())
    }

    fn next_order(&mut self) -> io::Result<Option<Order>> {
        let mut line = String::new();
        self.orders.read_line(&mut line)?;
        Ok(line.ends_with('\n').then(|| serde_json::from_str(&line)).transpose()?)
    }

    fn report(&self, report: Report) -> io::Result<()> {
        self.reports.send(&serde_json::to_vec(&(std::process::id(), report))?).map(drop)
    }

    /// `None` if it is withdrawn.
    fn start(&self, assignment: &Assignment) -> Result<Option<Kept>, Failure> {
        let spec = &assignment.spec;
        let account = spec.account.as_deref().map(find_account).transpose()?;
        let no_logs = Failure::because("create its logs");
        let folder = self.logs.create_folder(&spec.id.app).map_err(&no_logs)?;
        let relay = |stream| {
            let log = LogWriter::open(self.logs.log(&spec.id, stream), spec.max_output)?;
            let (relay, entrance) = Relay::new(log)?;
            account.iter().try_for_each(|account| account.hand_over(&entrance))?;
            Ok((relay, entrance))
        };
        let [out, errors] = Stream::BOTH.map(relay);
        let (mut out, mut errors) = (out.map_err(&no_logs)?, errors.map_err(&no_logs)?);
        let log_dir = spec.log_files.as_ref().map(|names| LogDir::create(names, account.as_ref()));
        let log_dir = log_dir.transpose().map_err(&no_logs)?;

        if let Some(gpus) = assignment.variables.get(GPU_VARIABLE).filter(|ids| !ids.is_empty()) {
            std::fs::write(self.logs.gpu_note(&spec.id), gpus).map_err(&no_logs)?;
        }
        let name = spec.command.first().map_or("", String::as_str);
        let script = spec.script.as_ref().map(|it| ScriptCopy::create(name, it, account.as_ref()));
        let script = script.transpose().map_err(Failure::because("copy its script"))?;

        let ticket = spec.inheritance.input_ticket.as_ref().filter(|_| !self.has_order());
        let input = ticket
            .and_then(|ticket| input::take(ticket, spec.try_number, self.orders.get_ref().as_fd()));
        if self.has_order() {
            return Ok(None);
        }
        if spec.inheritance.has_terminal && input.is_none() {
            let why = "cannot reach its terminal: `warpline run --pty` must wait for it, on the server's machine";
            return Err(Failure::new(why.into()));
        }
        for (relay, path) in [&mut out.0, &mut errors.0].into_iter().zip(&spec.output_files) {
            let create = |path| OutputFile::create(path, account.as_ref(), spec.inheritance.umask);
            relay.file =
                path.as_deref().map(create).transpose().map_err(Failure::because("write"))?;
        }
        let surroundings = Surroundings {
            script: script.as_ref(),
            account: account.as_ref(),
            input,
            output: [out.1, errors.1],
            folder: &folder,
            log_dir: log_dir.as_ref().map(LogDir::path),
        };
        let leader = spawn(assignment, &surroundings)?;
        Ok(Some(Kept { leader, relays: [out.0, errors.0], log_dir, _script: script }))
    }

    /// While it has a run, an order can only be the withdrawal, or the end of all orders.
    fn has_order(&self) -> bool {
        let mut orders = [PollFd::new(self.orders.get_ref(), PollFlags::IN)];
        !self.orders.buffer().is_empty() || poll(&mut orders, Some(&Timespec::default())) == Ok(1)
    }

    /// Returns the last report.
    fn see_through(&mut self, run: Kept) -> io::Result<Report> {
        let Kept { leader, mut relays, log_dir, _script } = run;
        self.report(Report::Started { leader, at_ms: now_ms() })?;
        let (mut leader, mut is_vacated, mut pause) = (Some(leader.pid), false, QUICKEST_LOOK);
        while !(is_vacated && relays.iter().all(Relay::is_done)) {
            let [order, child, pipes @ ..] = self.wait(&relays, pause)?;
            if order && self.next_order()?.is_none() {
                for relay in &mut relays {
                    relay.advance();
                }
                return Err(io::Error::other("the supervisor has gone"));
            }
            pause = SLOWEST_LOOK.min(pause + pause / 4);
            for (relay, is_ready) in relays.iter_mut().zip(pipes) {
                if (is_ready || relay.is_held_up()) && relay.advance() {
                    pause = QUICKEST_LOOK;
                }
            }
            if child && !self.collect_children(&mut leader)? && !is_vacated {
                is_vacated = true;
                self.report(Report::Vacated { at_ms: now_ms() })?;
                relays.iter_mut().for_each(Relay::no_more_is_coming);
            }
        }
        if let Some(log_dir) = log_dir {
            log_dir.empty_into(&mut relays);
        }
        let output_error = relays.into_iter().find_map(|relay| relay.failure);
        Ok(Report::Done { output_error: output_error.map(|error| brief(&error.to_string())) })
    }

    /// Returns which can be read: the orders, the notices of children, and each relay's pipe.
    fn wait(&self, relays: &[Relay; 2], pause: Duration) -> io::Result<[bool; 4]> {
        let [out, errors] = relays.each_ref().map(|relay| relay.awaited().map(AsFd::as_fd));
        let files =
            [Some(self.orders.get_ref().as_fd()), Some(self.child_notices.as_fd()), out, errors];
        let mut polled: Vec<_> =
            files.iter().flatten().map(|file| PollFd::new(file, PollFlags::IN)).collect();
        let timeout =
            Timespec::try_from(pause).ok().filter(|_| relays.iter().any(Relay::is_held_up));
        rustix::io::retry_on_intr(|| poll(&mut polled, timeout.as_ref()))?;
        let mut ready = polled.iter().map(|file| !file.revents().is_empty());
        Ok(files.map(|file| file.is_some() && ready.next() == Some(true)))
    }

    /// Collects the leader and orphans alike. Returns whether any child is left.
    fn collect_children(&mut self, leader: &mut Option<i32>) -> io::Result<bool> {
        let _ = self.child_notices.read(&mut [0; 1024]);
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) => {
                    if leader.take_if(|leader| *leader == pid.as_raw_pid()).is_some() {
                        let code = Status::Code(status.exit_status().unwrap_or_default());
                        self.report(Report::LeaderExited(
                            status.terminating_signal().map_or(code, Status::Signal),
                        ))?;
                    }
                }
                Ok(None) => return Ok(true),
                Err(Errno::CHILD) => return Ok(false),
                Err(error) => return Err(error.into()),
            }
        }
    }
}

/// Without a supervisor nobody would enforce a run's limits, or learn how it ends.
fn kill_descendants() {
    let mut table = ProcessTable::default();
    while let Ok(collected) = wait(WaitOptions::NOHANG) {
        if collected.is_none() {
            let left = table.census(std::iter::empty()).strays;
            left.iter().for_each(|process| process.identity.signal(Signal::KILL));
            std::thread::sleep(Duration::from_millis(10));
        }
    }
}
