//! The life of one run, from its first process to its last.

use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process_group};

use super::holdings::Claim;
use crate::cgroup::RunGroup;
use crate::keeper::{Failure, Status};
use crate::model::now_ms;
use crate::processes::{Identity, Process};
use crate::{Cause, Exit, RunId, RunSpec};

/// After the command exits, what it left in the background has this long to pass on its last output.
const LINGER: Duration = Duration::from_millis(250);
pub(super) const STOPPED_EARLY: &str = "stopped before it started";

#[derive(Clone, Copy)]
enum Phase {
    /// Its keeper has not started it yet.
    Starting,
    Running {
        time_limit_at: Option<Instant>,
    },
    /// TERM is due.
    Ending {
        at: Instant,
    },
    Terminated {
        kill_at: Instant,
    },
    /// KILL is sent again at each look, for processes that were born meanwhile.
    Killed,
    /// No process is left, but its logs are not complete yet.
    Vacated {
        at_ms: u64,
    },
}

pub(super) struct Run {
    pub(super) id: RunId,
    pub(super) keeper: Identity,
    /// Given back as soon as no process is left.
    pub(super) claim: Option<Claim>,
    /// Whether a server cares how it ends.
    pub(super) wanted: bool,
    memory_mb: u64,
    cgroup: Option<RunGroup>,
    time_limit: Option<Duration>,
    phase: Phase,
    /// Its first process, whose pid is also that of its group, and when that began.
    started: Option<(Identity, u64)>,
    /// A signal that came before it had a process.
    early_signal: Option<Signal>,
    /// The leader's, once it has ended.
    status: Option<Status>,
    /// Set if we ended it.
    verdict: Option<(Cause, String)>,
    was_over_memory: bool,
}

impl Run {
    pub(super) fn new(
        spec: &RunSpec,
        keeper: Identity,
        claim: Claim,
        cgroup: Option<RunGroup>,
    ) -> Self {
        Self {
            id: spec.id.clone(),
            keeper,
            claim: Some(claim),
            wanted: true,
            memory_mb: spec.memory_mb,
            cgroup,
            time_limit: spec.time_limit,
            phase: Phase::Starting,
            started: None,
            early_signal: None,
            status: None,
            verdict: None,
            was_over_memory: false,
        }
    }

    pub(super) fn is_starting(&self) -> bool {
        matches!(self.phase, Phase::Starting)
    }

    pub(super) fn was_stopped(&self) -> bool {
        matches!(self.verdict, Some((Cause::Stopped, _)))
    }

    pub(super) fn started(&mut self, leader: Identity, at_ms: u64, now: Instant) {
        self.started = Some((leader, at_ms));
        self.phase = match self.verdict {
            Some(_) => Phase::Ending { at: now },
            None => Phase::Running {
                time_limit_at: self.time_limit.and_then(|limit| now.checked_add(limit)),
            },
        };
        if let Some(signal) = self.early_signal.take() {
            self.signal_group(signal);
        }
    }

    pub(super) fn leader_exited(&mut self, status: Status, now: Instant) {
        self.status = Some(status);
        if let Phase::Running { .. } = self.phase {
            self.phase = Phase::Ending { at: now + LINGER };
        }
    }

    pub(super) fn vacated(&mut self, at_ms: u64) {
        self.phase = Phase::Vacated { at_ms };
    }

    /// The first cause stands, and a command that has already exited keeps its own outcome.
    pub(super) fn stop(&mut self, cause: Cause, diagnostics: &str, now: Instant) {
        if let Phase::Starting | Phase::Running { .. } = self.phase {
            self.verdict.get_or_insert((cause, diagnostics.to_owned()));
        }
        if let Phase::Running { .. } = self.phase {
            self.phase = Phase::Ending { at: now };
        }
    }

    /// Whatever the command made of it, nobody can have all of its output.
    pub(super) fn lose(&mut self, diagnostics: String) {
        self.verdict.get_or_insert((Cause::Lost, diagnostics));
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        match self.phase {
            Phase::Running { time_limit_at } => time_limit_at,
            Phase::Ending { at } | Phase::Terminated { kill_at: at } => Some(at),
            Phase::Starting | Phase::Killed | Phase::Vacated { .. } => None,
        }
    }

    /// Sends whatever signal is due. `members` are all its processes.
    pub(super) fn advance(&mut self, members: &[Process], grace: Duration, now: Instant) {
        match self.phase {
            Phase::Running { time_limit_at: Some(at) } if at <= now => {
                let limit = humantime::format_duration(self.time_limit.unwrap_or_default());
                self.stop(Cause::TimeLimit, &format!("stopped at its time limit of {limit}"), now);
            }
            Phase::Ending { at } if at <= now => {
                self.signal(members, Signal::TERM);
                // A suspended process cannot act on TERM.
                self.signal(members, Signal::CONT);
                self.phase = Phase::Terminated { kill_at: now + grace };
            }
            Phase::Terminated { kill_at } if kill_at <= now => self.kill(members),
            Phase::Killed => self.kill(members),
            // Its keeper waits for a process that is stuck before its exec, as in a folder that does not answer.
            Phase::Starting if self.verdict.is_some() => {
                members.iter().for_each(|process| process.identity.signal(Signal::KILL));
            }
            Phase::Starting
            | Phase::Running { .. }
            | Phase::Ending { .. }
            | Phase::Terminated { .. }
            | Phase::Vacated { .. } => {}
        }
    }

    /// Kills a run that is over its memory at two looks in a row. One is not enough: between
    /// `vfork` and `exec`, a child seems to hold all of its parent's memory again.
    pub(super) fn watch_memory(&mut self, members: &[Process]) {
        let limit_mb = self.memory_mb;
        if self.cgroup.is_some() || limit_mb == 0 || self.is_starting() {
            return;
        }
        let excess = |bytes: fn(&Process) -> u64| {
            let used_mb = members.iter().map(bytes).sum::<u64>().div_ceil(1 << 20);
            (used_mb > limit_mb).then_some(used_mb)
        };
        let used_mb = excess(Process::resident_bytes).and_then(|_| excess(Process::own_bytes));
        if let Some(used_mb) = used_mb.filter(|_| self.was_over_memory) {
            let reason =
                format!("killed for using {used_mb} MB of memory; its limit is {limit_mb} MB");
            // Also if the command has exited, and it is what it left behind that grew.
            self.verdict.get_or_insert((Cause::MemoryLimit, reason));
            self.kill(members);
        }
        self.was_over_memory = used_mb.is_some();
    }

    /// Returns the group, if it was signalled: once the leader is collected, that number may be another's.
    pub(super) fn signal_group(&mut self, signal: Signal) -> Option<i32> {
        let Some((leader, _)) = self.started else {
            self.early_signal = Some(signal);
            return None;
        };
        let group = Pid::from_raw(leader.pid).filter(|_| leader.is_there())?;
        kill_process_group(group, signal).ok().map(|()| leader.pid)
    }

    fn signal(&mut self, members: &[Process], signal: Signal) {
        let group = self.signal_group(signal);
        for process in members.iter().filter(|process| Some(process.group) != group) {
            process.identity.signal(signal);
        }
    }

    fn kill(&mut self, members: &[Process]) {
        self.phase = Phase::Killed;
        self.signal(members, Signal::KILL);
        if let Some(cgroup) = &self.cgroup {
            cgroup.kill();
        }
    }

    /// How it ended, if it never had a process. Without a failure, it was withdrawn.
    pub(super) fn into_unstarted(self, failure: Option<Failure>) -> Exit {
        match (failure, self.verdict) {
            (Some(failure), _) => cannot_start(self.id, failure),
            (None, Some((Cause::Stopped, _))) => {
                Exit::unseen(self.id, Cause::Stopped, STOPPED_EARLY)
            }
            (None, _) => Exit::unseen(self.id, Cause::NeverStarted, STOPPED_EARLY),
        }
    }

    /// How it ended, once no process is left.
    pub(super) fn into_exit(self) -> Exit {
        let (code, signal) = match self.status {
            Some(Status::Code(code)) => (Some(code), None),
            Some(Status::Signal(signal)) => (Some(128 + signal), Some(signal)),
            None => (None, None),
        };
        let (cause, diagnostics) = match (self.verdict, signal) {
            (Some(verdict), _) => verdict,
            _ if code != Some(0)
                && self.cgroup.as_ref().is_some_and(RunGroup::ran_out_of_memory) =>
            {
                let limit_mb = self.memory_mb;
                (
                    Cause::MemoryLimit,
                    format!("killed for lack of memory; its limit is {limit_mb} MB"),
                )
            }
            _ if code != Some(0)
                && let Some(most) = self.cgroup.as_ref().and_then(RunGroup::process_limit_met) =>
            {
                let why = format!(
                    "it met its limit of {most} processes and threads (set by node.max_processes)"
                );
                (Cause::Finished, why)
            }
            (None, Some(signal)) => (Cause::Finished, ended_by(signal)),
            (None, None) => (Cause::Finished, String::new()),
        };
        let started_at_ms = self.started.map(|(_, at_ms)| at_ms);
        let ended_at_ms = if let Phase::Vacated { at_ms } = self.phase { at_ms } else { now_ms() };
        Exit { id: self.id, cause, code, started_at_ms, ended_at_ms, diagnostics }
    }
}

pub(super) fn cannot_start(id: RunId, failure: Failure) -> Exit {
    Exit { code: Some(failure.code), ..Exit::unseen(id, Cause::CannotStart, failure.reason) }
}

fn ended_by(signal: i32) -> String {
    let meaning = match Signal::from_named_raw(signal) {
        Some(Signal::SEGV) => " (segmentation fault)",
        Some(Signal::BUS) => " (bus error)",
        Some(Signal::ILL) => " (illegal instruction)",
        Some(Signal::FPE) => " (arithmetic error)",
        Some(Signal::ABORT) => " (aborted)",
        Some(Signal::KILL) => " (killed, perhaps by the kernel for lack of memory)",
        Some(Signal::TERM) => " (terminated)",
        _ => "",
    };
    format!("ended by signal {signal}{meaning}")
}
