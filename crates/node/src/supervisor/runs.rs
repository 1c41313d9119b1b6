//! All the runs of one supervisor: those held back, those running, and those whose end is yet to be stored.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, io, mem};

use rustix::process::{Signal, WaitOptions, wait};

use super::holdings::{Claim, Holdings, Shortage};
use super::journal::{Entry, Journal, SUPERVISOR_KILLED};
use super::keepers::Keepers;
use super::predecessor::Predecessor;
use super::run::{Run, STOPPED_EARLY, cannot_start};
use crate::cgroup::RunGroup;
use crate::keeper::{Assignment, Failure, Order, Report};
use crate::processes::{Identity, ProcessTable, TAG_VARIABLE};
use crate::protocol::{Home, Request, Tags, Terms};
use crate::{Attachment, Cause, Event, Exit, Logs, RunId, RunSpec};

const WATCH_INTERVAL: Duration = Duration::from_millis(200);
/// On a crowded machine the interval grows, so that watching takes at most this part of a core.
const WATCH_COST_DIVISOR: u32 = 20;
/// The processes of a killed keeper are killed in turn, but not waited for any longer than this.
const STRAY_PATIENCE: Duration = Duration::from_secs(10);

pub(super) struct Runs {
    tags: Tags,
    terms: Terms,
    logs: Logs,
    journal: Journal,
    holdings: Holdings,
    table: ProcessTable,
    keepers: Keepers,
    predecessor: Option<Predecessor>,
    held: Vec<RunSpec>,
    /// By the pid of their keeper.
    live: BTreeMap<i32, Run>,
    /// Those whose keeper was killed, and when.
    unkept: Vec<(Run, Instant)>,
    events: Vec<Event>,
    watch_at: Instant,
    renew_at: Instant,
    /// Whether some room has been given back since the held runs were last tried.
    room_freed: bool,
    /// Whether a server has said which runs it expects.
    attached: bool,
    abandoned: bool,
}

impl Runs {
    /// Takes over from the previous supervisor. If it was killed, its runs are ended and count as lost.
    pub(super) fn recover(home: &Home, data_dir: &Path) -> io::Result<Self> {
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id")?;
        let since = Identity::of(std::process::id() as i32).since;
        let (mut journal, previous) = Journal::open(&home.path, boot.trim(), since)?;
        let tags = home.tags()?;
        journal.write_off(previous, &tags);
        Ok(Self {
            tags,
            terms: Terms::default(),
            logs: Logs::new(data_dir),
            journal,
            holdings: Holdings::default(),
            table: ProcessTable::default(),
            keepers: Keepers::new(data_dir)?,
            predecessor: Predecessor::find(data_dir, boot.trim())?,
            held: Vec::new(),
            live: BTreeMap::new(),
            unkept: Vec::new(),
            events: Vec::new(),
            watch_at: Instant::now(),
            renew_at: Instant::now(),
            room_freed: false,
            attached: false,
            abandoned: false,
        })
    }

    /// When this can be read, [`Self::advance`] has something to do.
    pub(super) fn reports(&self) -> io::Result<UnixDatagram> {
        self.keepers.reports()
    }

    pub(super) fn apply(&mut self, request: Request) {
        if let Some(predecessor) = &mut self.predecessor {
            match &request {
                Request::Stop(id) | Request::Forget(id) if predecessor.has(id) => {
                    return predecessor.pass_on(&Request::Stop(id.clone()));
                }
                Request::Signal(id, _) if predecessor.has(id) => {
                    return predecessor.pass_on(&request);
                }
                Request::Enforce { .. } => predecessor.pass_on(&request),
                _ => {}
            }
        }
        match request {
            Request::Attach { terms, expected } => self.attach(terms, expected),
            // The next supervisor will say that it never started.
            Request::Start(_) if self.abandoned => {}
            Request::Start(spec) => self.start_or_hold(*spec),
            Request::Stop(id) => self.stop(&id),
            Request::Forget(id) => self.forget(&id),
            Request::Signal(id, number) => {
                if let Some((run, signal)) = self.find(&id).zip(Signal::from_named_raw(number)) {
                    run.signal_group(signal);
                }
            }
            Request::Enforce { grace, memory } => {
                (self.terms.grace, self.terms.enforce_memory) = (grace, memory)
            }
            Request::Resize(room) => (self.holdings.room, self.room_freed) = (room, true),
        }
    }

    fn find(&mut self, id: &RunId) -> Option<&mut Run> {
        if let Some(Entry::Exited(_)) = self.journal.entries().get(id) {
            return None;
        }
        let unkept = self.unkept.iter_mut().map(|(run, _)| run);
        self.live.values_mut().chain(unkept).find(|run| run.id == *id)
    }

    /// Tells a server what became of each run that it expects.
    fn attach(&mut self, terms: Terms, expected: Vec<RunId>) {
        (self.holdings.room, self.room_freed) = (terms.room.clone(), true);
        (self.terms, self.attached) = (terms, true);
        let held: HashSet<RunId> = self.held.iter().map(|spec| spec.id.clone()).collect();
        let wanted: HashSet<&RunId> = expected.iter().collect();
        let known = self.journal.entries().keys().chain(&held);
        for id in known.filter(|id| !wanted.contains(id)).cloned().collect::<Vec<_>>() {
            self.forget(&id);
        }
        if let Some(predecessor) = &mut self.predecessor {
            let is_unknown =
                |id: &&RunId| !self.journal.entries().contains_key(id) && !held.contains(id);
            let unknown = expected.iter().filter(is_unknown).cloned().collect();
            self.events.extend(predecessor.attach(&self.terms, unknown, &mut self.holdings));
        }
        for id in expected {
            if let Some(run) = self.find(&id) {
                run.wanted = true;
                if let Some(&Entry::Started { at_ms, .. }) = self.journal.entries().get(&id) {
                    self.events.push(Event::Started { id, at_ms });
                }
            } else if !held.contains(&id)
                && !self.predecessor.as_ref().is_some_and(|it| it.has(&id))
            {
                self.report(self.journal.end_of(&id));
            }
        }
        self.journal.mark_complete();
        if let Err(error) = self.journal.catch_up() {
            eprintln!("cannot write the journal: {error}");
        }
    }

    fn start_or_hold(&mut self, spec: RunSpec) {
        let id = spec.id.clone();
        let outcome = match self.holdings.claim(&spec) {
            Err(Shortage::ForNow) => return self.held.push(spec),
            Err(Shortage::ForGood(reason)) => Err(Failure::new(reason)),
            Ok(claim) => match self.assign(&spec, &claim) {
                Ok((keeper, cgroup)) => Ok(Run::new(&spec, keeper, claim, cgroup)),
                Err(failure) => {
                    self.holdings.release(&claim);
                    Err(failure)
                }
            },
        };
        match outcome {
            Ok(run) => {
                if self.live.is_empty() {
                    self.watch_at = Instant::now() + WATCH_INTERVAL;
                }
                self.live.insert(run.keeper.pid, run);
            }
            Err(failure) => self.report(cannot_start(id, failure)),
        }
    }

    /// Returns the run's keeper and its cgroup.
    fn assign(
        &mut self,
        spec: &RunSpec,
        claim: &Claim,
    ) -> Result<(Identity, Option<RunGroup>), Failure> {
        self.journal
            .record(&spec.id, Entry::Starting)
            .map_err(Failure::because("record its start"))?;
        let mut variables = self.holdings.variables(claim);
        variables.insert(TAG_VARIABLE.into(), self.tags.of(&spec.id));
        let root = self.terms.cgroup.as_deref();
        let cgroup = root.map(|root| RunGroup::create(root, spec, self.terms.enforce_memory));
        let cgroup = cgroup.transpose().map_err(Failure::because("create its cgroup"))?;
        let assignment = Assignment {
            spec: spec.clone(),
            variables,
            cgroup: cgroup.as_ref().map(RunGroup::entrance),
        };
        let keeper = self.keepers.assign(&Order::Keep(assignment.into()));
        Ok((keeper.map_err(Failure::because("start its keeper"))?, cgroup))
    }

    fn stop(&mut self, id: &RunId) {
        // A run that has just ended by itself must keep its own outcome.
        self.hear_keepers();
        if let Some(place) = self.held.iter().position(|spec| spec.id == *id) {
            self.held.remove(place);
            self.report(Exit::unseen(id.clone(), Cause::Stopped, STOPPED_EARLY));
        } else if let Some(keeper) = self.find(id).map(|run| run.keeper.pid) {
            self.end(keeper, Cause::Stopped, "stopped by the scheduler");
        }
    }

    fn end(&mut self, keeper: i32, cause: Cause, diagnostics: &str) {
        let Some(run) = self.live.get_mut(&keeper) else { return };
        run.stop(cause, diagnostics, Instant::now());
        if run.is_starting() {
            // If the keeper is gone, we are about to learn of it.
            let _ = self.keepers.tell(keeper, &Order::Withdraw);
        }
    }

    fn forget(&mut self, id: &RunId) {
        self.held.retain(|spec| spec.id != *id);
        match self.find(id) {
            Some(run) => {
                run.wanted = false;
                self.stop(id);
            }
            None => self.journal.forget(id),
        }
    }

    /// Ends every run and takes no more, so that the supervisor can leave.
    pub(super) fn abandon(&mut self, reason: &str) {
        if mem::replace(&mut self.abandoned, true) {
            return;
        }
        self.held.clear();
        // Its runs are its own, and the next supervisor takes them up again.
        self.predecessor = None;
        for keeper in Vec::from_iter(self.live.keys().copied()) {
            self.end(keeper, Cause::Lost, reason);
        }
    }

    /// When [`Self::advance`] next has something to do, unless a keeper reports or ends first.
    pub(super) fn next_deadline(&self, latest: Instant) -> Instant {
        let is_watching =
            !self.live.is_empty() || !self.unkept.is_empty() || self.predecessor.is_some();
        let watch_at = is_watching.then_some(self.watch_at);
        self.live.values().filter_map(Run::deadline).chain(watch_at).fold(latest, Instant::min)
    }

    /// Takes in what has happened, enforces limits and sends the signals that are due.
    pub(super) fn advance(&mut self) {
        self.hear_keepers();
        self.collect_children();
        self.hear_predecessor();
        let now = Instant::now();
        if self.next_deadline(now + WATCH_INTERVAL) <= now {
            self.enforce(now);
        }
        if mem::take(&mut self.room_freed) {
            mem::take(&mut self.held).into_iter().for_each(|spec| self.start_or_hold(spec));
        }
        self.keepers.dismiss_idle(now);
        if !self.live.is_empty() {
            self.journal.touch();
        }
    }

    fn enforce(&mut self, now: Instant) {
        let census = self.table.census(self.keepers.pids());
        let watch = self.watch_at <= now;
        for (keeper, run) in &mut self.live {
            let members = census.kept.get(keeper).map_or(&[][..], Vec::as_slice);
            if watch && self.terms.enforce_memory {
                run.watch_memory(members);
            }
            run.advance(members, self.terms.grace, now);
        }
        if watch {
            self.watch_at = now + WATCH_INTERVAL.max(now.elapsed() * WATCH_COST_DIVISOR);
        }
        census.strays.iter().for_each(|stray| stray.identity.signal(Signal::KILL));
        let is_over = |(_, since): &mut (Run, Instant)| {
            census.strays.is_empty() || *since + STRAY_PATIENCE <= now
        };
        for (run, _) in Vec::from_iter(self.unkept.extract_if(.., is_over)) {
            self.finish(run, Run::into_exit);
        }
    }

    fn hear_keepers(&mut self) {
        while let Some((keeper, report)) = self.keepers.next_report() {
            let Some(run) = self.live.get_mut(&keeper) else { continue };
            match report {
                Report::Started { leader, at_ms } => {
                    run.started(leader, at_ms, Instant::now());
                    let (id, keeper) = (run.id.clone(), Some(run.keeper));
                    self.record(&id, Entry::Started { leader, at_ms, keeper });
                    self.events.push(Event::Started { id, at_ms });
                }
                Report::LeaderExited(status) => run.leader_exited(status, Instant::now()),
                Report::Vacated { at_ms } => {
                    run.vacated(at_ms);
                    let claim = run.claim.take();
                    self.release(claim);
                }
                Report::Done { output_error } => {
                    if let Some(error) = output_error {
                        run.lose(format!("some of its output could not be written: {error}"));
                    }
                    self.relieve(keeper, Run::into_exit);
                }
                Report::NotStarted(failure) => {
                    self.relieve(keeper, |run| run.into_unstarted(failure))
                }
            }
        }
    }

    /// Collects keepers, and the processes that a killed one has left to us.
    fn collect_children(&mut self) {
        while let Ok(Some((pid, _))) = wait(WaitOptions::NOHANG) {
            // Its last reports may have come since we looked.
            self.hear_keepers();
            self.keepers.has_ended(pid.as_raw_pid());
            if let Some(mut run) = self.live.remove(&pid.as_raw_pid()) {
                run.lose(SUPERVISOR_KILLED.into());
                self.watch_at = Instant::now();
                self.unkept.push((run, self.watch_at));
            }
        }
    }

    fn hear_predecessor(&mut self) {
        let Some(mut predecessor) = self.predecessor.take_if(|_| self.attached) else { return };
        for event in predecessor.news(&mut self.holdings) {
            match event {
                Event::Started { .. } => self.events.push(event),
                Event::Exited(exit) => {
                    self.room_freed = true;
                    self.report(exit);
                }
            }
        }
        let is_done = predecessor.is_idle() && self.is_recorded();
        self.predecessor = (!(is_done && predecessor.dismiss())).then_some(predecessor);
    }

    fn relieve(&mut self, keeper: i32, end: impl FnOnce(Run) -> Exit) {
        self.keepers.is_free_again(keeper);
        if let Some(run) = self.live.remove(&keeper) {
            self.finish(run, end);
        }
    }

    fn finish(&mut self, mut run: Run, end: impl FnOnce(Run) -> Exit) {
        self.release(run.claim.take());
        if run.wanted { self.report(end(run)) } else { self.journal.forget(&run.id) }
    }

    fn release(&mut self, claim: Option<Claim>) {
        if let Some(claim) = claim {
            self.holdings.release(&claim);
            self.room_freed = true;
        }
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

    /// For while there is no server, through which a reader could say that it is still there.
    pub(super) fn keep_readers_attached(&mut self) {
        if self.renew_at <= Instant::now() && !self.abandoned {
            self.renew_at = Instant::now() + Attachment::LEASE / 12;
            // A killed run's reader has often gone, as after `| head`, and would keep us here for good.
            let read = self.live.values().filter(|run| !run.was_stopped());
            let apps: BTreeSet<&str> = read.map(|run| &*run.id.app).collect();
            let attachments = apps.into_iter().map(|app| self.logs.attachment(app));
            attachments.filter(Attachment::holds).for_each(|attachment| attachment.renew());
        }
    }

    pub(super) fn take_events(&mut self) -> Vec<Event> {
        mem::take(&mut self.events)
    }

    /// A predecessor's runs do not count: it records their ends itself.
    pub(super) fn is_idle(&self) -> bool {
        self.live.is_empty() && self.unkept.is_empty() && self.held.is_empty()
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
