//! The replay: virtual time jumps from one event to the next, and the real scheduler decides at each.

mod account;
mod agenda;
mod ask;
mod bookings;
mod containers;
mod jobs;
mod master;
mod outlook;
mod queues;
mod reasons;
mod samples;
mod start;
#[cfg(test)]
mod tests;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use warpline_core::{AppId, AttemptId, ContainerId, Effect, Millis, Rejected, Scheduler};

pub(crate) use account::Account;
use agenda::Agenda;
use bookings::Bookings;
use containers::Running;
use master::Master;
use queues::Router;

use crate::layout::Layout;
use crate::report::{Run, Scope, Unfinished};
use crate::simulation::Setup;
use crate::trace::{Place, Trace};

/// After this long with nothing happening, the scheduler's periodic work is done less and less often...
const QUIET: Millis = 10_000;
/// ...so that a timer is late by at most this part of the time that it ran.
const TIMER_PRECISION: Millis = 50;
/// With nothing running or still to come, jobs that get nothing for this long never will.
const STUCK: Millis = 30 * 86_400_000;
const TASKS_IN_PROGRESS_REPORT: u64 = 4096;

struct Replay<'a> {
    trace: &'a Trace,
    layout: &'a Layout,
    setup: &'a Setup,
    scheduler: Scheduler,
    router: Router,
    bookings: Bookings,
    /// Whether a job with a deadline has gone to a queue without a plan.
    has_unbookable_jobs: bool,
    has_time_limits: bool,
    /// How many jobs will have arrived by the next forecast.
    next_forecast: usize,
    now: Millis,
    /// When a job or a container last came or went.
    last_activity: Millis,
    /// How many jobs have been submitted. A job's position in the trace is its application's number.
    arrived: usize,
    /// When a job has tasks to ask for, or its lifetime ends.
    wakes: BinaryHeap<Reverse<(Millis, AppId)>>,
    masters: FxHashMap<AppId, Master<'a>>,
    running_masters: FxHashMap<ContainerId, Running>,
    running_tasks: Agenda<Running>,
    /// How many containers all jobs wait for.
    waiting: u64,
    /// Jobs that have asked for more in this step.
    asking: Vec<AppId>,
    /// When each waiting job's reason is to be asked for again.
    stale_reasons: BinaryHeap<Reverse<(Millis, AppId)>>,
    accounts: Vec<Account>,
    account_numbers: HashMap<Arc<str>, usize>,
    scarcest: usize,
    /// Grants made between two looks by the masters.
    budget: usize,
    unfinished: Vec<Unfinished>,
    tasks_done: u64,
    effects: Vec<Effect>,
    granted: Vec<AttemptId>,
}

pub(crate) fn replay(
    trace: &Trace,
    layout: &Layout,
    setup: &Setup,
    progress: &dyn Fn(u64),
) -> Result<Run, String> {
    let mut replay = Replay::new(trace, layout, setup).map_err(|refusal| refusal.to_string())?;
    let mut reported = 0;
    while let Some(next) = replay.next_time() {
        replay.step(next).map_err(|refusal| refusal.to_string())?;
        if replay.tasks_done - reported >= TASKS_IN_PROGRESS_REPORT {
            progress(replay.tasks_done - reported);
            reported = replay.tasks_done;
        }
    }
    progress(trace.task_count() - reported);
    replay
        .scheduler
        .audit()
        .map_err(|fault| format!("the scheduler's books are wrong: {fault}"))?;
    Ok(replay.close(&setup.name))
}

impl<'a> Replay<'a> {
    fn new(trace: &'a Trace, layout: &'a Layout, setup: &'a Setup) -> Result<Self, Rejected> {
        let spec = start::cluster_spec(trace, layout, setup)?;
        let mut scheduler = start::scheduler(spec.clone(), (setup.policy)(), layout)?;
        // A task must be struck off all its hosts and racks before the next grant.
        let mut places = trace.jobs.iter().flat_map(|job| &job.tasks).map(|tasks| &tasks.place);
        let has_inputs = places.any(|place| matches!(place, Place::Hosts(_) | Place::Replicas(_)));
        Ok(Self {
            trace,
            layout,
            setup,
            router: Router::new(&scheduler.queue_views(0)),
            bookings: Bookings::new(&spec, &mut scheduler),
            has_unbookable_jobs: false,
            has_time_limits: trace.jobs.iter().any(|job| job.time_limit.is_some()),
            scarcest: scheduler.types().index(&layout.scarcest).unwrap_or(0),
            scheduler,
            now: 0,
            last_activity: 0,
            arrived: 0,
            next_forecast: 0,
            wakes: BinaryHeap::new(),
            masters: FxHashMap::default(),
            running_masters: FxHashMap::default(),
            running_tasks: Agenda::new(),
            waiting: 0,
            asking: Vec::new(),
            stale_reasons: BinaryHeap::new(),
            accounts: Vec::new(),
            account_numbers: HashMap::new(),
            budget: if has_inputs { 1 } else { 10_000 },
            unfinished: Vec::new(),
            tasks_done: 0,
            effects: Vec::new(),
            granted: Vec::new(),
        })
    }

    /// The next arrival, end of a task, or change in a plan.
    fn next_event(&self) -> Option<Millis> {
        let arrival = self.trace.jobs.get(self.arrived).map(|job| job.submitted);
        if arrival.is_none() && self.masters.is_empty() {
            return None;
        }
        let wake = self.wakes.peek().map(|Reverse((at, _))| *at);
        [arrival, wake, self.running_tasks.next_end(), self.bookings.next_change]
            .into_iter()
            .flatten()
            .min()
    }

    fn next_time(&self) -> Option<Millis> {
        let (event, quiet) = (self.next_event(), self.now - self.last_activity);
        if self.waiting == 0 || (event.is_none() && quiet > STUCK) {
            return event;
        }
        let soonest = self.now + if quiet > QUIET { quiet / TIMER_PRECISION } else { 1 };
        let timer = self.scheduler.next_deadline().map(|deadline| deadline.max(soonest));
        event.into_iter().chain(timer).min()
    }

    fn step(&mut self, now: Millis) -> Result<(), Rejected> {
        self.now = self.now.max(now);
        while let Some((container, running)) = self.running_tasks.take_ended(now) {
            self.task_ends(container, &running)?;
        }
        while let Some(&Reverse((at, app))) = self.wakes.peek()
            && at <= now
        {
            self.wakes.pop();
            self.advance(app)?;
        }
        self.bookings.follow(self.now, &mut self.scheduler);
        while self.trace.jobs.get(self.arrived).is_some_and(|job| job.submitted <= now) {
            self.submit_next()?;
        }
        self.settle()?;
        if let Some(analysis) = self.scheduler.analysis(self.now) {
            let proposals = analysis.run();
            self.scheduler.preempt(self.now, proposals);
            self.settle()?;
        }
        if self.has_time_limits {
            self.note_promises();
            self.note_forecasts();
        }
        self.explain_waits();
        Ok(())
    }

    /// Lets the scheduler and the masters answer each other until neither has more to do at this time.
    fn settle(&mut self) -> Result<(), Rejected> {
        loop {
            let has_more = self.scheduler.schedule(self.now, self.budget);
            let (mut effects, mut granted) =
                (std::mem::take(&mut self.effects), std::mem::take(&mut self.granted));
            self.scheduler.take_effects(&mut effects);
            self.scheduler.take_granted(&mut granted);
            let asked_before = self.asking.len();
            let mut was_told = false;
            for attempt in granted.drain(..) {
                was_told |= self.collect_grants(attempt)?;
            }
            let had_effects = !effects.is_empty();
            effects.drain(..).try_for_each(|effect| self.carry_out(effect))?;
            (self.effects, self.granted) = (effects, granted);
            if !(has_more || had_effects || was_told || self.asking.len() > asked_before) {
                return Ok(());
            }
        }
    }

    /// Asks why the jobs that have just asked must wait, and the same again of those whose reason is stale.
    fn explain_waits(&mut self) {
        while let Some(app) = self.asking.pop() {
            self.explain(app);
        }
        while let Some(&Reverse((at, app))) = self.stale_reasons.peek()
            && at <= self.now
            // Once only stuck jobs are left, time no longer counts.
            && self.next_event().is_some()
        {
            self.stale_reasons.pop();
            if self.masters.get(&app).is_some_and(|master| master.waiter.stale_at == at) {
                self.explain(app);
            }
        }
    }

    fn explain(&mut self, app: AppId) {
        let Some(master) = self.masters.get_mut(&app).filter(|master| master.waiter.containers > 0)
        else {
            return;
        };
        let (wait, dialect) =
            (self.scheduler.wait(self.now, app), self.scheduler.settings().dialect);
        let listed_at = master.waiter.stale_at;
        self.accounts[master.account].reasons.explain(&mut master.waiter, self.now, wait, dialect);
        if master.waiter.stale_at != listed_at {
            self.stale_reasons.push(Reverse((master.waiter.stale_at, app)));
        }
    }

    fn close(mut self, name: &str) -> Run {
        let mut stuck: Vec<AppId> = self.masters.keys().copied().collect();
        stuck.sort();
        let (gave_up, end) = (self.now, self.last_activity);
        self.now = end;
        for app in stuck {
            let wait = self.scheduler.wait(gave_up, app).map(|wait| wait.to_string());
            self.abandon(app, format!("waits for ever: {}", wait.unwrap_or_default()));
        }
        for account in &mut self.accounts {
            account.at(end);
        }
        let cluster = self.scheduler.cluster_view(gave_up);
        let scope =
            Scope { types: cluster.types, total: cluster.total, scarcest: self.scarcest, end };
        let unbooked = "Jobs with a deadline book nothing in a queue that is not reservable.";
        let unbooked = self.has_unbookable_jobs.then(|| unbooked.to_owned());
        let assumptions = self.router.assumption().into_iter().chain(unbooked).collect();
        Run::new(name, cluster.policy, self.accounts, &scope, assumptions, self.unfinished)
    }
}
