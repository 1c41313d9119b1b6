//! Forecasts: the scheduler itself, run ahead on a copy, with each container ending when it is expected to.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use crate::scheduler::granting::containers::EndedBy;
use crate::scheduler::{Live, Timer};
use crate::{
    App, AppId, Basis, Calendar, ContainerId, Effect, Exit, ExpectedStart, Forecast, Millis,
    Resources, Role, RunState, Scheduler, Unforeseen,
};

/// Grants and moments in one forecast. Those who are further back in line get no time.
const MAX_STEPS: usize = 250_000;
/// Applications and containers gone over in all its looks for starvation.
const MAX_ANALYSED: usize = 400_000;
/// Pairs of a borrower and a hold in all its looks for loans. Held room stays idle after that, so later starts are estimates.
const MAX_LOAN_TRIALS: usize = 8_000_000;
/// With nothing known to end, nobody starts after a longer time than this without a start.
const LONGEST_LULL: Millis = 60 * 86_400_000;

struct RunAhead<'a> {
    scheduler: Scheduler,
    calendar: &'a mut dyn Calendar,
    starts: FxHashMap<AppId, Option<ExpectedStart>>,
    unstarted: usize,
    /// How long each application's finished containers of each size took.
    usual: FxHashMap<AppId, Vec<(Resources, Millis)>>,
    ends: BinaryHeap<Reverse<(Millis, ContainerId, Basis)>>,
    /// The weakest of all that has happened so far.
    basis: Basis,
    steps: usize,
    analysed: usize,
    next_analysis: Millis,
    /// When the last cause for preemption arose.
    stirred: Millis,
}

impl Scheduler {
    /// When each application that waits, or `only` one, would get its next container if nothing else arrived.
    pub fn forecast(self, calendar: &mut dyn Calendar, only: Option<AppId>) -> Forecast {
        self.forecast_within(MAX_LOAN_TRIALS, calendar, only)
    }

    fn forecast_within(
        mut self,
        loan_trials: usize,
        calendar: &mut dyn Calendar,
        only: Option<AppId>,
    ) -> Forecast {
        let state = &mut self.state;
        // Nobody reports to a copy, and it must not conclude that they have all died.
        let settings = &mut state.books.settings;
        (settings.master_expiry, settings.container_expiry) = (Millis::MAX, Millis::MAX);
        state.timers.retain(|(_, timer)| !matches!(timer, Timer::Silence(_) | Timer::RollBack(_)));
        (state.expiry_sweep, state.tracks_granted) = (None, true);
        state.holds.loan_review.allowance = Some(loan_trials);

        let (made, apps) = (state.now, || state.books.apps.iter().map(|(_, app)| app));
        let waits = |app: &&App| {
            only.is_none_or(|id| id == app.id())
                && app.record.on_hold_by.is_none()
                && (app.record.runs.waiting > 0
                    || app.asks.values().any(|&ask| state.asks[ask].count > 0))
        };
        let starts: FxHashMap<_, _> = apps().filter(waits).map(|app| (app.id(), None)).collect();
        let usual = apps().map(|app| (app.id(), usual_times(app))).filter(|(_, it)| !it.is_empty());
        let mut ahead = RunAhead {
            unstarted: starts.len(),
            starts,
            usual: usual.collect(),
            scheduler: self,
            calendar,
            ends: BinaryHeap::new(),
            basis: Basis::Limits,
            steps: 0,
            analysed: 0,
            next_analysis: made,
            stirred: made,
        };
        let rest = ahead.run();
        Forecast::new(made, ahead.starts, rest)
    }
}

fn usual_times(app: &App) -> Vec<(Resources, Millis)> {
    let mut totals: Vec<(Resources, Millis, u64)> = Vec::new();
    let mut add = |size: &Resources, time: Millis, count: u64| match totals
        .iter_mut()
        .find(|(known, ..)| known == size)
    {
        Some((_, sum, all)) => (*sum, *all) = (sum.saturating_add(time), *all + count),
        None => totals.push((size.clone(), time, count)),
    };
    match app.job_spec() {
        Some(job) if job.time_limit.is_some() => {}
        Some(job) => (app.job.runs.iter())
            .filter(|run| matches!(run.state, RunState::Succeeded | RunState::Failed))
            .for_each(|run| {
                add(&job.size, run.finished.unwrap_or(0).saturating_sub(run.started), 1)
            }),
        None => (app.session.summary.0.iter().filter(|group| !group.is_master))
            .for_each(|group| add(&group.size, group.total_duration, group.count)),
    }
    totals.into_iter().map(|(size, sum, count)| (size, (sum / count.max(1)).max(1))).collect()
}

impl RunAhead<'_> {
    fn now(&self) -> Millis {
        self.scheduler.state.now
    }

    /// Returns why those who have not started have not.
    fn run(&mut self) -> Unforeseen {
        for app in self.scheduler.state.books.apps.keys() {
            self.scheduler.deliver(app);
        }
        let running = self.scheduler.state.containers.iter();
        self.ends = running.filter_map(|(_, live)| self.end_of(live)).collect();
        let mut last_busy = self.now();
        let mut next_change = Some(last_busy);
        let mut time = Some(last_busy);
        while let Some(now) = time.filter(|_| self.unstarted > 0) {
            if self.steps >= MAX_STEPS {
                return Unforeseen::TooFar;
            }
            self.skip_to(now);
            let before = self.steps;
            self.end_containers();
            if next_change.is_some_and(|at| at <= now) {
                next_change = self.calendar.follow(&mut self.scheduler, now);
                (self.stirred, self.next_analysis) = (now, now);
            }
            self.grant();
            self.look_for_starvation();
            let state = &self.scheduler.state;
            // What a periodic update would change, the first after a change does.
            let has_changed = self.steps > before || state.holds.has_resting();
            let update = has_changed.then(|| state.next_update());
            last_busy = if self.steps > before { now } else { last_busy };
            self.steps += 1;

            let may_preempt = state.books.settings.preemption.enabled || !state.booked.is_empty();
            let look =
                Some(self.next_analysis).filter(|_| may_preempt && self.analysed < MAX_ANALYSED);
            let end = self.ends.peek().map(|Reverse((at, ..))| *at);
            let timer = state.timers.first().map(|&(at, _)| at).filter(|at| *at < Millis::MAX);
            let certain = end.into_iter().chain(timer).min();
            let horizon = certain.unwrap_or(last_busy.saturating_add(LONGEST_LULL));
            let chances =
                [update, look, next_change].into_iter().flatten().filter(|at| *at <= horizon);
            time = chances.map(|at| at.max(now + 1)).chain(certain).min();
        }
        if self.scheduler.state.containers.len() > 0 {
            Unforeseen::NoLimits
        } else {
            Unforeseen::Never
        }
    }

    /// The periodic updates in between would have changed nothing, but they set the time of the next.
    fn skip_to(&mut self, time: Millis) {
        let state = &mut self.scheduler.state;
        let interval = state.books.settings.update_interval.max(1);
        if let Some(last) = &mut state.last_update {
            *last += time.saturating_sub(*last + 1) / interval * interval;
        }
        self.scheduler.advance(time);
    }

    /// `None` if nothing says when.
    fn end_of(&self, live: &Live) -> Option<Reverse<(Millis, ContainerId, Basis)>> {
        let now = self.now();
        let (at, basis) = match live.role {
            _ if live.limit_at <= now => (self.scheduler.state.latest_end(live), Basis::Limits),
            _ if live.limit_at < Millis::MAX => (live.limit_at, Basis::Limits),
            Role::Master => return None,
            Role::Task | Role::Run(_) => {
                let usual =
                    self.usual.get(&live.id.app())?.iter().find(|(size, _)| *size == live.size)?.1;
                // One that is already slower than usual is given as long again.
                let rounds = now.saturating_sub(live.granted) / usual + 1;
                (live.granted.saturating_add(usual.saturating_mul(rounds)), Basis::Estimate)
            }
        };
        Some(Reverse((at.max(now), live.id, basis)))
    }

    fn end_containers(&mut self) {
        while let Some(&Reverse((at, id, basis))) = self.ends.peek()
            && at <= self.now()
        {
            self.ends.pop();
            if let Some(key) = self.scheduler.state.container_key(id) {
                self.scheduler.end_container(key, Exit::code(0), EndedBy::Node);
                (self.basis, self.steps) = (self.basis.max(basis), self.steps + 1);
            }
        }
    }

    fn grant(&mut self) {
        let (now, mut effects, mut attempts) = (self.now(), Vec::new(), Vec::new());
        let mut has_more = true;
        while has_more && self.steps < MAX_STEPS {
            has_more = self.scheduler.schedule(now, 4096);
            if self.scheduler.state.holds.loan_review.allowance == Some(0) {
                self.basis = Basis::Estimate;
            }
            self.scheduler.take_effects(&mut effects);
            self.scheduler.take_granted(&mut attempts);
            let mut granted = Vec::new();
            for effect in effects.drain(..) {
                if let Effect::Launch(container) = effect {
                    granted.push(container);
                } else if let Effect::Preempted(_) = effect {
                    (self.basis, self.stirred) = (Basis::Estimate, now);
                }
            }
            for attempt in attempts.drain(..) {
                let app = self.scheduler.state.app_key(attempt.app);
                granted.extend(app.into_iter().flat_map(|app| self.scheduler.deliver(app)));
            }
            self.steps +=
                granted.len() + usize::from(has_more) * 4096usize.saturating_sub(granted.len());
            for container in granted {
                let state = &self.scheduler.state;
                let end = state
                    .container_key(container.id)
                    .and_then(|key| self.end_of(&state.containers[key]));
                self.ends.extend(end);
                if let Some(start @ None) = self.starts.get_mut(&container.id.app()) {
                    *start =
                        Some(ExpectedStart { at: now, basis: self.basis, node: container.node });
                    self.unstarted -= 1;
                }
            }
        }
    }

    /// Each look goes over everything, so they grow further apart, the faster the larger the cluster.
    fn look_for_starvation(&mut self) {
        let (now, state) = (self.now(), &self.scheduler.state);
        if now < self.next_analysis || self.analysed >= MAX_ANALYSED {
            return;
        }
        let size = 1 + state.books.apps.len() + state.containers.len();
        let fineness = (MAX_ANALYSED / 16 / size).clamp(1, 50) as Millis;
        let interval = state.books.settings.update_interval.max(1);
        self.next_analysis = now + interval.max((now - self.stirred) / fineness);
        if let Some(analysis) = self.scheduler.analysis(now) {
            self.analysed += size;
            self.scheduler.preempt(now, analysis.run());
            self.grant();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{AppKind, AppSpec, ClusterSpec, Fifo, JobSpec, NodeSpec, User};

    #[test]
    fn past_its_allowance_a_forecast_lends_no_room_and_calls_later_starts_estimates() {
        const MINUTE: Millis = 60_000;
        let slots = |count| Resources::new(1024, 1).times(count);
        let last_start = |loan_trials| {
            let mut scheduler = Scheduler::new(ClusterSpec::default(), Box::new(Fifo), 0).unwrap();
            scheduler.register_node(0, NodeSpec::new("n1", slots(4))).unwrap();
            // The third holds the node until the first has ended, and the last two fit in before that.
            for ((size, minutes), number) in
                [(2, 10), (2, 1), (4, 5), (2, 2), (2, 2)].into_iter().zip(1..)
            {
                let job =
                    JobSpec { time_limit: Some(minutes * MINUTE), ..JobSpec::new(1, slots(size)) };
                let spec = AppSpec::new(User::new("ann"), AppKind::Job(job));
                scheduler.submit(0, AppId::new(1, number), spec).unwrap();
            }
            scheduler.schedule(0, usize::MAX);
            let forecast = scheduler.forecast_within(loan_trials, &mut (), None);
            forecast.start_of(AppId::new(1, 5)).map(|start| (start.at / MINUTE, start.basis))
        };
        assert_eq!(last_start(MAX_LOAN_TRIALS), Ok((3, Basis::Limits)));
        assert_eq!(last_start(1), Ok((15, Basis::Estimate)));
    }
}
