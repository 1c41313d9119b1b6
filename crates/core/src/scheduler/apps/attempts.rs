//! An attempt's life, which is mostly its master's.

use crate::ask::Purpose;
use crate::books::Session;
use crate::scheduler::State;
use crate::scheduler::granting::asks::Total;
use crate::scheduler::granting::containers::{EndedBy, Phase};
use crate::{
    AppKey, AppKind, AppState, AttemptId, AttemptRecord, AttemptState, Container, Effect, Exit,
    ExitReason, MAX_ATTEMPTS, MasterRecord, Millis, NodeKey, Outcome, PartitionId, Rejected, Role,
    Scheduler, Timer,
};

const KEPT_ATTEMPTS: usize = 100;

impl Scheduler {
    /// The master has done its work. Its tasks are stopped; it is left to exit by itself.
    pub fn finish_master(
        &mut self,
        now: Millis,
        attempt: AttemptId,
        outcome: Outcome,
        diagnostics: &str,
        tracking_url: Option<String>,
    ) -> Result<(), Rejected> {
        self.advance(now);
        let key = self.state.current_attempt(attempt)?;
        let app = &self.state.books.apps[key];
        if app.attempt().state == AttemptState::Finishing {
            return Ok(());
        }
        if !app.session.registered {
            return Err(Rejected::NotRegistered(attempt));
        }
        self.state.set_tracking_url(key, tracking_url)?;
        self.state.decide(key, AppState::Finished, outcome, diagnostics);
        if self.state.books.apps[key].attempt().master.is_none() {
            self.end_attempt(key, AttemptState::Finished, false);
            self.remove_app(key);
            return Ok(());
        }
        self.state.books.apps[key].attempt_mut().state = AttemptState::Finishing;
        self.stop_work(key, |role, _| role == Role::Master);
        self.state.expect_master(key);
        Ok(())
    }

    /// Fails the current attempt, as an operator may. It counts towards the limit on attempts.
    pub fn fail_attempt(
        &mut self,
        now: Millis,
        attempt: AttemptId,
        diagnostics: &str,
    ) -> Result<(), Rejected> {
        self.advance(now);
        let key = self.state.current_attempt(attempt)?;
        if self.state.books.apps[key].record.state.is_final() {
            return Err(Rejected::AppEnded(attempt.app));
        }
        self.attempt_failed(key, diagnostics, true);
        Ok(())
    }

    pub(crate) fn start_attempt(&mut self, key: AppKey) {
        let now = self.state.now;
        let record = &mut self.state.books.apps[key].record;
        let id = record.id.attempt(record.attempts.last().map_or(1, |last| last.id.number + 1));
        let (state, first_ask) = match &record.spec.kind {
            AppKind::Unmanaged => (AttemptState::Launched, None),
            AppKind::Managed { .. } => (AttemptState::Scheduled, Some(now)),
            AppKind::Job(job) => {
                record.runs.waiting = job.runs;
                (AttemptState::Scheduled, Some(now))
            }
        };
        if record.attempts.len() >= KEPT_ATTEMPTS {
            let dropped = record.attempts.remove(0);
            record.earlier_failures.extend(dropped.finished.filter(|_| dropped.counts_as_failure));
        }
        record.attempts.push(AttemptRecord {
            id,
            state,
            started: now,
            first_ask,
            ..AttemptRecord::default()
        });
        self.state.announce(key);
        self.resume_attempt(key);
    }

    /// Asks, or waits, for whatever the current attempt needs next.
    pub(crate) fn resume_attempt(&mut self, key: AppKey) {
        let app = &self.state.books.apps[key];
        let spec = app.record.spec.clone();
        match &spec.kind {
            AppKind::Managed { .. } if app.gave_way.is_some() => {}
            AppKind::Managed { master, label } if app.attempt().master.is_none() => {
                let partition = self.state.own_partition(key, label.as_deref());
                self.set_own_ask(key, Purpose::Master, Total::new(master.clone(), partition, 1));
            }
            AppKind::Job(_) => self.ask_for_runs(key),
            _ => self.state.expect_master(key),
        }
    }

    /// The master's container has ended and is out of the books.
    pub(crate) fn master_ended(&mut self, key: AppKey, node: Option<NodeKey>, exit: Exit) {
        let app = &mut self.state.books.apps[key];
        let has_registered = app.attempt().registration.is_some();
        let attempt = app.attempt_mut();
        if let Some(master) = &mut attempt.master {
            master.exit = Some(exit.clone());
        }
        if attempt.state == AttemptState::Finishing {
            self.end_attempt(key, AttemptState::Finished, false);
            return self.remove_app(key);
        }
        if let Some(node) = node.filter(|_| !exit.is_success()) {
            // One that has registered did not fail at once.
            let delay = attempt.first_container_delay.unwrap_or(0);
            let granted = if has_registered { 0 } else { attempt.started + delay };
            self.judge_end(key, node, granted, &exit);
        }
        let diagnostics = match (exit.reason, exit.message()) {
            (ExitReason::Exited, "") => {
                format!("The master exited with code {} without unregistering.", exit.code)
            }
            (ExitReason::Exited, text) => {
                format!("The master exited with code {} without unregistering: {text}", exit.code)
            }
            (_, text) => format!("The master's container ended with status {}: {text}", exit.code),
        };
        self.attempt_failed(key, &diagnostics, !exit.reason.is_blameless());
    }

    pub(crate) fn master_may_be_silent(&mut self, key: AppKey) {
        let app = &mut self.state.books.apps[key];
        app.session.silence_timer = None;
        match app.session.silent_at {
            Some(at) if at > self.state.now => self.state.arm_silence_timer(key, at),
            Some(_) if app.attempt().state == AttemptState::Finishing => {
                self.end_attempt(key, AttemptState::Finished, false);
                self.remove_app(key);
            }
            Some(_) => {
                let seconds = self.state.books.settings.master_expiry / 1000;
                self.attempt_failed(key, &format!("The master was silent for {seconds} s."), true);
            }
            None => {}
        }
    }

    pub(crate) fn attempt_failed(&mut self, key: AppKey, diagnostics: &str, counts: bool) {
        let diagnostics = self.state.clip(diagnostics);
        let (now, books) = (self.state.end_time(), &mut self.state.books);
        let app = &mut books.apps[key];
        let attempt = app.attempt_mut();
        (attempt.counts_as_failure, attempt.diagnostics, attempt.finished) =
            (counts, diagnostics.clone(), Some(now));
        let (number, spec) = (attempt.id.number, &app.record.spec);
        let since = now.saturating_sub(spec.failure_window.unwrap_or(Millis::MAX));
        app.record.earlier_failures.retain(|&at| at >= since);
        let failures = app
            .record
            .attempts
            .iter()
            .filter(|attempt| attempt.counts_as_failure && attempt.finished >= Some(since))
            .count()
            + app.record.earlier_failures.len();
        let wanted = spec
            .max_attempts
            .filter(|&most| most > 0)
            .unwrap_or(books.settings.default_max_attempts);
        let allowed = wanted.min(books.settings.max_attempts).clamp(1, MAX_ATTEMPTS);
        if matches!(spec.kind, AppKind::Managed { .. }) && failures < allowed as usize {
            let keep_containers = spec.keep_containers;
            self.end_attempt(key, AttemptState::Failed, keep_containers);
            self.state.books.apps[key].record.diagnostics =
                self.state.clip(&format!("Attempt {number} failed. {diagnostics}"));
            self.state.set_app_state(key, AppState::Accepted);
            return self.start_attempt(key);
        }
        self.state.decide(
            key,
            AppState::Failed,
            Outcome::Failed,
            &format!("Attempt {number}, the last allowed, failed. {diagnostics}"),
        );
        self.state.books.apps[key].attempt_mut().diagnostics = diagnostics;
        self.end_attempt(key, AttemptState::Failed, false);
        self.remove_app(key);
    }

    pub(crate) fn end_attempt(&mut self, key: AppKey, ending: AttemptState, keep_containers: bool) {
        self.stop_work(key, |role, phase| {
            keep_containers && role == Role::Task && matches!(phase, Phase::Running)
        });
        let state = &mut self.state;
        state.abandon_runs(key);
        state.unwarn_app(key);
        let (ended, app) = (state.end_time(), &mut state.books.apps[key]);
        let session = std::mem::take(&mut app.session);
        let Session {
            summary, blocklist, finished, unacknowledged, silence_timer, resizes, ..
        } = session;
        let attempt = app.attempt_mut();
        (attempt.state, attempt.finished, attempt.containers) =
            (ending, Some(ended), summary.0.into());
        let id = attempt.id;
        if keep_containers {
            (app.session.finished, app.session.unacknowledged) = (finished, unacknowledged);
            app.session.resizes = resizes.map(|it| Box::new(it.inherited()));
        } else {
            state.effects.extend(
                unacknowledged
                    .into_iter()
                    .map(|(container, node)| Effect::Acknowledge { container, node }),
            );
        }
        blocklist.into_iter().for_each(|place| state.nodes.places.release(place));
        if let Some(at) = silence_timer {
            state.timers.remove(&(at, Timer::Silence(key)));
        }
        state.granted.remove(&id);
        state.effects.push(Effect::AttemptEnded(id));
    }

    /// Drops the application's asks, and stops its containers but those that `spare` lets run.
    fn stop_work(&mut self, key: AppKey, spare: impl Fn(Role, Phase) -> bool) {
        let state = &self.state;
        let mut doomed: Vec<_> = state.books.apps[key]
            .containers
            .iter()
            .map(|&container| (state.containers[container].id, container))
            .collect();
        doomed.retain(|&(_, container)| {
            !spare(state.containers[container].role, state.containers[container].phase)
        });
        // Newest first, which is the cheap end of the list of undelivered ones.
        doomed.sort_unstable_by_key(|&(order, _)| std::cmp::Reverse(order));
        let exit = Exit::because(ExitReason::Killed);
        for (_, container) in doomed {
            self.remove_container(container, &exit, EndedBy::Manager);
        }
        self.clear_asks(key);
    }
}

impl State {
    /// The application whose current attempt this is, if it is of a kind that has a master.
    #[inline]
    pub(crate) fn current_attempt(&self, id: AttemptId) -> Result<AppKey, Rejected> {
        let is_current = |&key: &AppKey| {
            let app = &self.books.apps[key];
            app.attempt().id == id && !matches!(app.record.spec.kind, AppKind::Job(_))
        };
        self.app_keys.get(&id.app).copied().filter(is_current).ok_or(Rejected::UnknownAttempt(id))
    }

    /// The partition for the manager's own ask. A label that has gone since the submission leaves the ask waiting for it.
    pub(crate) fn own_partition(&mut self, key: AppKey, label: Option<&str>) -> PartitionId {
        let app = &self.books.apps[key];
        let default = self.books.queues[app.queue].spec.default_label.as_deref();
        let named = self.books.settings.label_of([label, app.record.spec.label.as_deref()]);
        let label = named.or(default).unwrap_or_default().trim().to_owned();
        self.partition_slot(&label)
    }

    pub(crate) fn master_allocated(&mut self, key: AppKey, container: &Container) {
        let attempt = self.books.apps[key].attempt_mut();
        attempt.state = AttemptState::Allocated;
        attempt.master = Some(MasterRecord {
            container: container.id,
            node: container.node.id.as_str().into(),
            node_http_address: container.node.http_address.as_str().into(),
            exit: None,
        });
        self.announce(key);
    }

    /// Gives the master another full period in which to be heard from.
    #[inline]
    pub(crate) fn expect_master(&mut self, key: AppKey) {
        let at = self.now.saturating_add(self.books.settings.master_expiry);
        let session = &mut self.books.apps[key].session;
        session.silent_at = Some(at);
        // The timer is moved only when it fires, so that a heartbeat costs nothing here.
        if session.silence_timer.is_none() {
            self.arm_silence_timer(key, at);
        }
    }

    fn arm_silence_timer(&mut self, key: AppKey, at: Millis) {
        self.books.apps[key].session.silence_timer = Some(at);
        self.timers.insert((at, Timer::Silence(key)));
    }
}
