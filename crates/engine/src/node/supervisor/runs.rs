//! All the runs of one supervisor: those held back, those running, and those whose end is yet to be stored.

use std::collections::{BTreeMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};
use std::{fs, io, mem};

use rustix::process::{Signal, WaitOptions, wait};

use super::journal::{Entry, Journal};
use super::ledger::{Claim, Ledger, Shortage};
use super::processes::{Leader, Process, ProcessTable, has_no_child_but, kill_survivors};
use super::run::Run;
use super::spawn::{Failure, Spawned, spawn};
use crate::node::protocol::{Home, Request, Terms};
use crate::node::{Cause, Event, Exit, Logs, RunId, RunSpec};

const WATCH_INTERVAL: Duration = Duration::from_millis(200);
/// On a crowded machine the interval grows, so that watching takes at most this part of a core.
const WATCH_COST_DIVISOR: u32 = 20;

pub(super) struct Runs {
    /// Sets this data folder's tags apart from any other's on the machine.
    tag_prefix: String,
    terms: Terms,
    logs: Logs,
    journal: Journal,
    ledger: Ledger,
    table: ProcessTable,
    held: Vec<RunSpec>,
    /// By tag.
    live: BTreeMap<String, Run>,
    events: Vec<Event>,
    watch_at: Instant,
    /// Whether a child has ended since we last looked at the processes.
    child_ended: bool,
    abandoned: bool,
}

impl Runs {
    /// Takes over from the previous supervisor. If it was killed, its runs are ended and count as lost.
    pub(super) fn recover(home: &Home, logs: Logs) -> io::Result<Self> {
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
        let own = Process::read(std::process::id() as i32)
            .ok_or_else(|| io::Error::other("cannot read /proc"))?;
        let (journal, previous) = Journal::open(&home.path, boot.trim(), own.identity.since)?;
        let folder = home.handle.metadata()?;
        let mut runs = Self {
            tag_prefix: format!("{}.{}", folder.dev(), folder.ino()),
            terms: Terms::default(),
            logs,
            journal,
            ledger: Ledger::default(),
            table: ProcessTable::default(),
            held: Vec::new(),
            live: BTreeMap::new(),
            events: Vec::new(),
            watch_at: Instant::now(),
            child_ended: false,
            abandoned: false,
        };
        runs.write_off_unfinished(previous);
        Ok(runs)
    }

    fn write_off_unfinished(&mut self, previous_supervisor: Option<u64>) {
        let reason = match previous_supervisor {
            Some(_) => "lost when the supervisor of runs was killed",
            None => "lost when the machine restarted",
        };
        let mut leaders = HashSet::new();
        let mut lost = Vec::new();
        for (id, entry) in self.journal.entries() {
            let exit = Exit::unseen(id.clone(), Cause::Lost, reason);
            match *entry {
                Entry::Starting => lost.push(exit),
                Entry::Started { leader, at_ms } => {
                    leaders.insert(leader);
                    lost.push(Exit { started_at_ms: Some(at_ms), ..exit });
                }
                Entry::Exited(_) => {}
            }
        }
        if let Some(since) = previous_supervisor.filter(|_| !lost.is_empty()) {
            kill_survivors(since, &lost.iter().map(|exit| self.tag(&exit.id)).collect(), leaders);
        }
        for exit in lost {
            self.record(&exit.id.clone(), Entry::Exited(exit));
        }
    }

    pub(super) fn apply(&mut self, request: Request) {
        match request {
            Request::Attach { terms, expected } => self.attach(terms, expected),
            // The next supervisor will say that it never started.
            Request::Start(_) if self.abandoned => {}
            Request::Start(spec) => self.start_or_hold(*spec),
            Request::Stop(id) => self.stop(&id),
            Request::Forget(id) => self.forget(&id),
            Request::Signal(id, number) => {
                if let Some((run, signal)) =
                    self.live.get(&self.tag(&id)).zip(Signal::from_named_raw(number))
                {
                    run.signal(&[], signal);
                }
            }
            Request::Enforce { grace, memory } => {
                (self.terms.grace, self.terms.enforce_memory) = (grace, memory)
            }
            Request::Resize(room) => {
                self.ledger.room = room;
                self.start_held();
            }
        }
    }

    /// Tells a server what became of each run that it expects.
    fn attach(&mut self, terms: Terms, expected: Vec<RunId>) {
        self.ledger.room = terms.room.clone();
        self.terms = terms;
        let held: HashSet<RunId> = self.held.iter().map(|spec| spec.id.clone()).collect();
        let wanted: HashSet<&RunId> = expected.iter().collect();
        let known = self.journal.entries().keys().chain(&held);
        for id in known.filter(|id| !wanted.contains(id)).cloned().collect::<Vec<_>>() {
            self.forget(&id);
        }
        for id in expected {
            if let Some(run) = self.live.get_mut(&self.tag(&id)) {
                run.wanted = true;
            }
            match self.journal.entries().get(&id) {
                Some(Entry::Exited(exit)) => self.events.push(Event::Exited(exit.clone())),
                Some(&Entry::Started { at_ms, .. }) => {
                    self.events.push(Event::Started { id, at_ms })
                }
                None if held.contains(&id) => {}
                None if self.journal.is_complete() => {
                    let reason = "the server stopped before it could be started";
                    self.events.push(Event::Exited(Exit::unseen(id, Cause::NeverStarted, reason)));
                }
                Some(Entry::Starting) | None => {
                    let reason = "lost: the machine restarted, or its record of runs is gone";
                    self.report(Exit::unseen(id, Cause::Lost, reason));
                }
            }
        }
        self.journal.mark_complete();
        if let Err(error) = self.journal.catch_up() {
            eprintln!("cannot write the journal: {error}");
        }
        self.start_held();
    }

    fn start_or_hold(&mut self, spec: RunSpec) {
        let failure = match self.ledger.claim(&spec) {
            Err(Shortage::ForNow) => return self.held.push(spec),
            Err(Shortage::ForGood(reason)) => Failure::new(reason),
            Ok(claim) => match self.spawn(&spec, &claim) {
                Ok(spawned) => return self.started(Run::new(spec, claim, spawned)),
                Err(failure) => {
                    self.ledger.release(&claim);
                    failure
                }
            },
        };
        let exit = Exit::unseen(spec.id, Cause::CannotStart, failure.reason);
        self.report(Exit { code: Some(failure.code), ..exit });
    }

    fn start_held(&mut self) {
        for spec in mem::take(&mut self.held) {
            self.start_or_hold(spec);
        }
    }

    fn spawn(&mut self, spec: &RunSpec, claim: &Claim) -> Result<Spawned, Failure> {
        self.journal
            .record(&spec.id, Entry::Starting)
            .map_err(Failure::because("record its start"))?;
        let devices = self.ledger.variables(claim);
        let cgroup = self.terms.cgroup.as_deref().filter(|_| self.terms.enforce_memory);
        spawn(spec, &self.tag(&spec.id), devices, &self.logs, cgroup)
    }

    fn started(&mut self, run: Run) {
        let at_ms = run.started_at_ms;
        self.record(&run.id, Entry::Started { leader: run.leader, at_ms });
        self.events.push(Event::Started { id: run.id.clone(), at_ms });
        if self.live.is_empty() {
            self.watch_at = Instant::now() + WATCH_INTERVAL;
        }
        self.live.insert(self.tag(&run.id), run);
    }

    fn stop(&mut self, id: &RunId) {
        // A run that has just ended by itself must keep its own outcome.
        self.collect_children();
        if let Some(run) = self.live.get_mut(&self.tag(id)) {
            run.stop(Cause::Stopped, "stopped by the scheduler", Instant::now());
        } else if let Some(place) = self.held.iter().position(|spec| spec.id == *id) {
            self.held.remove(place);
            self.report(Exit::unseen(id.clone(), Cause::Stopped, "stopped before it started"));
        }
    }

    fn forget(&mut self, id: &RunId) {
        self.held.retain(|spec| spec.id != *id);
        match self.live.get_mut(&self.tag(id)) {
            Some(run) => {
                run.wanted = false;
                run.stop(Cause::Stopped, "stopped by the scheduler", Instant::now());
            }
            None => self.journal.forget(id),
        }
    }

    /// Ends every run and takes no more, so that the supervisor can leave.
    pub(super) fn abandon(&mut self, reason: &str) {
        self.abandoned = true;
        self.held.clear();
        for run in self.live.values_mut() {
            run.stop(Cause::Lost, reason, Instant::now());
        }
    }

    /// When [`Self::advance`] next has something to do, unless a child ends first.
    pub(super) fn next_deadline(&self, latest: Instant) -> Instant {
        let watch_at = (!self.live.is_empty()).then_some(self.watch_at);
        self.live.values().filter_map(Run::deadline).chain(watch_at).fold(latest, Instant::min)
    }

    /// Collects what has ended, enforces limits and sends the signals that are due.
    pub(super) fn advance(&mut self) {
        self.collect_children();
        let now = Instant::now();
        let child_ended = mem::take(&mut self.child_ended);
        if self.next_deadline(now + WATCH_INTERVAL) > now {
            if !child_ended {
                return;
            }
            let running = self.live.values().filter(|run| !run.leader_is_collected());
            if has_no_child_but(&running.map(|run| run.leader.pid).collect()) {
                self.finish_where(|_| true);
                return self.start_held();
            }
        }
        let census = self.table.census(self.live.iter().map(|(tag, run)| Leader {
            tag,
            identity: run.leader,
            collected: run.leader_is_collected(),
        }));
        let watch = self.watch_at <= now;
        for (tag, run) in &mut self.live {
            let members = census.by_tag.get(tag).map_or(&[][..], Vec::as_slice);
            if watch && self.terms.enforce_memory {
                run.watch_memory(members);
            }
            run.advance(members, self.terms.grace, now);
        }
        if watch {
            self.watch_at = now + WATCH_INTERVAL.max(now.elapsed() * WATCH_COST_DIVISOR);
        }
        let any_ended = self.finish_where(|tag| !census.by_tag.contains_key(tag));
        // A stray can only be from a run that began before it.
        let oldest = self.live.values().map(|run| run.leader.since).min().unwrap_or(u64::MAX);
        for stray in census.strays.iter().filter(|stray| stray.identity.since < oldest) {
            stray.identity.signal(Signal::KILL);
        }
        if any_ended {
            self.start_held();
        }
    }

    /// Collects leaders and orphans alike.
    fn collect_children(&mut self) {
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            self.child_ended = true;
            let led_by_it =
                |run: &&mut Run| run.leader.pid == pid.as_raw_pid() && !run.leader_is_collected();
            if let Some(run) = self.live.values_mut().find(led_by_it) {
                run.leader_exited(status, Instant::now());
            }
        }
    }

    /// Ends the runs that have lost their leader and, by their tag, have no other process. Returns whether there were any.
    fn finish_where(&mut self, is_empty: impl Fn(&str) -> bool) -> bool {
        let is_over = |tag: &String, run: &mut Run| run.leader_is_collected() && is_empty(tag);
        let over: Vec<Run> = self.live.extract_if(.., is_over).map(|(_, run)| run).collect();
        let any = !over.is_empty();
        for run in over {
            self.ledger.release(&run.claim);
            if run.wanted { self.report(run.into_exit()) } else { self.journal.forget(&run.id) }
        }
        any
    }

    fn report(&mut self, exit: Exit) {
        self.record(&exit.id, Entry::Exited(exit.clone()));
        self.events.push(Event::Exited(exit));
    }

    /// A failure is not fatal: we remember, and stay until it is written or a server has heard it.
    fn record(&mut self, id: &RunId, entry: Entry) {
        if let Err(error) = self.journal.record(id, entry) {
            eprintln!("cannot write the journal: {error}");
        }
    }

    fn tag(&self, id: &RunId) -> String {
        format!("{}/{}/{}", self.tag_prefix, id.app, id.name)
    }

    pub(super) fn take_events(&mut self) -> Vec<Event> {
        mem::take(&mut self.events)
    }

    pub(super) fn is_idle(&self) -> bool {
        self.live.is_empty() && self.held.is_empty()
    }

    pub(super) fn is_abandoned(&self) -> bool {
        self.abandoned
    }

    /// Whether the next supervisor will know all that we do.
    pub(super) fn is_recorded(&mut self) -> bool {
        self.journal.sync().is_ok()
    }

    pub(super) fn close(mut self) -> io::Result<()> {
        self.journal.sync()
    }
}
