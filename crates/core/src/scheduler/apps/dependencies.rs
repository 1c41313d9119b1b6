//! Jobs that wait for other applications to end. Such a job stays at a gate of its own, so it counts towards no limit.

use std::collections::BTreeSet;

use crate::scheduler::State;
use crate::{
    AppId, AppKey, AppRecord, AppState, AttemptState, Blocked, Millis, Outcome, Scheduler, Timer,
};

/// How and when an application ended, which is all that its dependents need to know.
#[derive(Clone, Copy, Debug)]
pub struct Ending {
    pub app: AppId,
    pub outcome: Outcome,
    pub at: Millis,
}

impl Ending {
    /// `None` while it has not ended.
    pub fn of(record: &AppRecord) -> Option<Self> {
        let outcome = record.outcome.unwrap_or_default();
        Some(Self { app: record.id, outcome, at: record.finished? })
    }

    /// Why a job that was to run after its success never will.
    pub fn objection(&self) -> Option<String> {
        let fate = match self.outcome {
            Outcome::Succeeded => return None,
            Outcome::Failed => "failed",
            Outcome::Killed => "was killed",
            Outcome::Undefined | Outcome::Ended => "ended without saying that it had succeeded",
        };
        Some(format!("it was to run after {}, which {fate}", self.app))
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Dependencies {
    /// Each awaited application, with a job that waits for it.
    pairs: BTreeSet<(AppId, AppId)>,
    /// Followed by a timer, so that a long chain unwinds in a loop, and in the middle of no other command.
    endings: Vec<Ending>,
}

impl Scheduler {
    /// The applications that a job waits for and that are not live. Answer each with [`Self::ended_earlier`].
    pub fn unknown_dependencies(&self, job: AppId) -> Vec<AppId> {
        let state = &self.state;
        let awaited = state.app_key(job).map(|key| state.books.apps[key].job.awaited.keys());
        awaited.into_iter().flatten().copied().filter(|id| state.app_key(*id).is_err()).collect()
    }

    /// Tells of an application that had left the core before a job that waits for it was submitted or restored.
    pub fn ended_earlier(&mut self, now: Millis, ending: Ending) {
        self.advance(now);
        self.state.tell_dependents(ending);
    }

    pub(crate) fn follow_endings(&mut self) {
        while let Some(ending) = self.state.dependencies.endings.pop() {
            let pairs = self.state.dependencies.pairs.range((ending.app, AppId::new(0, 0))..);
            let jobs = pairs.take_while(|(awaited, _)| *awaited == ending.app);
            for job in Vec::from_iter(jobs.map(|&(_, job)| job)) {
                self.state.dependencies.pairs.remove(&(ending.app, job));
                self.follow_ending(self.state.app_keys[&job], &ending);
            }
        }
    }

    fn follow_ending(&mut self, key: AppKey, ending: &Ending) {
        let needs_success = self.state.books.apps[key].job.awaited.remove(&ending.app);
        if let Some(cause) = ending.objection().filter(|_| needs_success == Some(true)) {
            let diagnostics = format!("Never started, since {cause}.");
            self.state.decide(key, AppState::Killed, Outcome::Killed, &diagnostics);
            self.end_attempt(key, AttemptState::Killed, false);
            return self.remove_app(key);
        }
        self.state.count_wait_from(key, ending.at);
        self.state.ungate(key);
        self.try_activate(key);
    }
}

impl State {
    pub(crate) fn note_dependencies(&mut self, key: AppKey) {
        let app = &mut self.books.apps[key];
        let Some(after) = app.job_spec().map(|job| job.after.clone()) else { return };
        for dependency in after.iter().filter(|_| app.record.launched.is_none()) {
            *app.job.awaited.entry(dependency.app).or_default() |= dependency.needs_success;
            self.dependencies.pairs.insert((dependency.app, app.record.id));
        }
    }

    /// For an application that leaves the books.
    pub(crate) fn settle_dependencies(&mut self, key: AppKey) {
        let app = &self.books.apps[key];
        for &awaited in app.job.awaited.keys() {
            self.dependencies.pairs.remove(&(awaited, app.id()));
        }
        Ending::of(&app.record).into_iter().for_each(|ending| self.tell_dependents(ending));
    }

    fn tell_dependents(&mut self, ending: Ending) {
        let next = self.dependencies.pairs.range((ending.app, AppId::new(0, 0))..).next();
        if next.is_some_and(|(awaited, _)| *awaited == ending.app) {
            self.dependencies.endings.push(ending);
            self.timers.insert((self.now, Timer::Dependents));
        }
    }

    /// The time for which a job was not ready to run is no part of its wait for a first container.
    pub(crate) fn count_wait_from(&mut self, key: AppKey, ready: Millis) {
        let attempt = self.books.apps[key].attempt_mut();
        if attempt.first_container_delay.is_none() {
            attempt.first_ask = attempt.first_ask.max(Some(ready.min(self.now)));
        }
    }

    /// What keeps a job that has nothing running from asking at all.
    pub(crate) fn unreadiness(&self, key: AppKey) -> Option<Blocked> {
        let app = &self.books.apps[key];
        if app.record.on_hold_by.is_some() && app.record.runs.running == 0 {
            return Some(Blocked::OnHold);
        }
        let (&first, &needs_success) = app.job.awaited.first_key_value()?;
        let others = app.job.awaited.len() as u32 - 1;
        Some(Blocked::Dependency { app: first, needs_success, others })
    }
}
