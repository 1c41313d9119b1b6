//! The life of one run, from its first process to its last.

use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, WaitStatus, kill_process_group};

use super::ledger::Claim;
use super::processes::{Identity, Process};
use super::spawn::Spawned;
use crate::node::cgroup::RunGroup;
use crate::node::model::now_ms;
use crate::node::{Cause, Exit, RunId, RunSpec};

/// After the command exits, what it left in the background has this long to pass on its last output.
const LINGER: Duration = Duration::from_millis(250);

#[derive(Clone, Copy)]
enum Phase {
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
}

pub(super) struct Run {
    pub(super) id: RunId,
    pub(super) leader: Identity,
    pub(super) started_at_ms: u64,
    pub(super) claim: Claim,
    /// Whether a server cares how it ends.
    pub(super) wanted: bool,
    cgroup: Option<RunGroup>,
    time_limit: Duration,
    phase: Phase,
    /// The leader's, once it is collected. From then on its pid may be another's.
    status: Option<WaitStatus>,
    /// Set if we ended it.
    verdict: Option<(Cause, String)>,
    was_over_memory: bool,
}

impl Run {
    pub(super) fn new(spec: RunSpec, claim: Claim, Spawned { leader, cgroup }: Spawned) -> Self {
        let time_limit_at = spec.time_limit.and_then(|limit| Instant::now().checked_add(limit));
        Self {
            id: spec.id,
            leader,
            started_at_ms: now_ms(),
            claim,
            wanted: true,
            cgroup,
            time_limit: spec.time_limit.unwrap_or_default(),
            phase: Phase::Running { time_limit_at },
            status: None,
            verdict: None,
            was_over_memory: false,
        }
    }

    pub(super) fn leader_is_collected(&self) -> bool {
        self.status.is_some()
    }

    pub(super) fn leader_exited(&mut self, status: WaitStatus, now: Instant) {
        self.status = Some(status);
        if let Phase::Running { .. } = self.phase {
            self.phase = Phase::Ending { at: now + LINGER };
        }
    }

    /// The first cause stands, and a command that has already exited keeps its own outcome.
    pub(super) fn stop(&mut self, cause: Cause, diagnostics: &str, now: Instant) {
        if let Phase::Running { .. } = self.phase {
            self.verdict = Some((cause, diagnostics.to_owned()));
            self.phase = Phase::Ending { at: now };
        }
    }

    pub(super) fn deadline(&self) -> Option<Instant> {
        match self.phase {
            Phase::Running { time_limit_at } => time_limit_at,
            Phase::Ending { at } | Phase::Terminated { kill_at: at } => Some(at),
            Phase::Killed => None,
        }
    }

    /// Sends whatever signal is due. `members` are its processes other than the leader.
    pub(super) fn advance(&mut self, members: &[Process], grace: Duration, now: Instant) {
        match self.phase {
            Phase::Running { time_limit_at: Some(at) } if at <= now => {
                let limit = humantime::format_duration(self.time_limit);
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
            Phase::Running { .. } | Phase::Ending { .. } | Phase::Terminated { .. } => {}
        }
    }

    /// Kills a run that is over its memory at two looks in a row. One is not enough: between
    /// `vfork` and `exec`, a child seems to hold all of its parent's memory again.
    pub(super) fn watch_memory(&mut self, members: &[Process]) {
        let limit_mb = self.claim.memory_mb;
        if self.cgroup.is_some() || limit_mb == 0 {
            return;
        }
        let leader = self.status.is_none().then(|| Process::read(self.leader.pid)).flatten();
        let excess = |bytes: fn(&Process) -> u64| {
            let used_mb = leader.iter().chain(members).map(bytes).sum::<u64>().div_ceil(1 << 20);
            (used_mb > limit_mb).then_some(used_mb)
        };
        let used_mb = excess(Process::resident_bytes).and_then(|_| excess(Process::own_bytes));
        if let Some(used_mb) = used_mb.filter(|_| self.was_over_memory) {
            let reason =
                format!("killed for using {used_mb} MB of memory; its limit is {limit_mb} MB");
            self.stop(Cause::MemoryLimit, &reason, Instant::now());
            self.kill(members);
        }
        self.was_over_memory = used_mb.is_some();
    }

    /// Until the leader is collected its pid is ours, and so is the group of that number.
    pub(super) fn signal(&self, members: &[Process], signal: Signal) {
        let group = Pid::from_raw(self.leader.pid).filter(|_| self.status.is_none());
        if let Some(group) = group {
            let _ = kill_process_group(group, signal);
        }
        let leader = group.and_then(|_| Process::read(self.leader.pid));
        for process in leader.iter().chain(members) {
            if group.is_none() || process.group != self.leader.pid {
                process.identity.signal(signal);
            }
        }
    }

    fn kill(&mut self, members: &[Process]) {
        self.phase = Phase::Killed;
        self.signal(members, Signal::KILL);
        if let Some(cgroup) = &self.cgroup {
            cgroup.kill();
        }
    }

    /// How it ended, once no process is left.
    pub(super) fn into_exit(self) -> Exit {
        let signal = self.status.and_then(WaitStatus::terminating_signal);
        let code =
            self.status.and_then(WaitStatus::exit_status).or(signal.map(|signal| 128 + signal));
        let (cause, diagnostics) = match (self.verdict, signal) {
            (Some(verdict), _) => verdict,
            _ if code != Some(0)
                && self.cgroup.as_ref().is_some_and(RunGroup::ran_out_of_memory) =>
            {
                let limit_mb = self.claim.memory_mb;
                (
                    Cause::MemoryLimit,
                    format!("killed for lack of memory; its limit is {limit_mb} MB"),
                )
            }
            (None, Some(signal)) => (Cause::Finished, ended_by(signal)),
            (None, None) => (Cause::Finished, String::new()),
        };
        let started_at_ms = Some(self.started_at_ms);
        Exit { id: self.id, cause, code, started_at_ms, ended_at_ms: now_ms(), diagnostics }
    }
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
