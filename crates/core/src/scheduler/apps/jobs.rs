//! Jobs: applications whose runs the manager asks for, launches and retries itself.

use std::cmp::Ordering;

use crate::ask::Purpose;
use crate::scheduler::State;
use crate::scheduler::granting::asks::Total;
use crate::scheduler::granting::containers::EndedBy;
use crate::{
    AppKey, AppState, AttemptState, Container, Effect, Exit, ExitReason, JobSpec, Millis, NodeKey,
    Outcome, RunRecord, RunState, Scheduler, Timer,
};

/// A first retry is asked for at once. Before each later one the pause doubles, from the first to the longest.
const FIRST_PAUSE: Millis = 1000;
const LONGEST_PAUSE: Millis = 60_000;

impl Scheduler {
    /// Asks for the runs that wait, or ends the job if none waits or runs.
    pub(crate) fn ask_for_runs(&mut self, key: AppKey) {
        let app = &self.state.books.apps[key];
        let (counts, paused) = (app.record.runs, app.job.paused.len() as u32);
        if counts.waiting == 0 && counts.running == 0 {
            return self.end_job(key);
        }
        let job = self.state.job_spec(key);
        let (size, JobSpec { gang, time_limit, max_running, .. }) = (job.size.clone(), job);
        let (gang, time_limit, terms) = (*gang, *time_limit, job.terms());
        let places = max_running.map_or(u32::MAX, |most| most.saturating_sub(counts.running));
        let is_stayed = app.record.on_hold_by.is_some() || gang && paused > 0;
        let count = if is_stayed { 0 } else { places.min(counts.waiting - paused) };
        let partition = self.state.own_partition(key, None);
        self.set_own_ask(
            key,
            Purpose::Run,
            Total { size, partition, count, gang, time_limit, terms },
        );
        self.rest_if_on_hold(key);
    }

    /// The run's container has ended and is out of the books.
    pub(crate) fn run_ended(&mut self, key: AppKey, index: u32, node: Option<NodeKey>, exit: Exit) {
        if let Some(node) = node {
            let started = self.state.books.apps[key].job.run_mut(index).started;
            self.judge_end(key, node, started, &exit);
        }
        let state = &mut self.state;
        let JobSpec { retries, gang, max_running, .. } = *state.job_spec(key);
        state.books.apps[key].job.run_mut(index).failures += u32::from(exit.is_failure());
        let failures = if exit.is_success() { 0 } else { state.failures_of(key, index) };
        let next = match failures.cmp(&retries) {
            _ if exit.is_success() => RunState::Succeeded,
            Ordering::Greater => RunState::Failed,
            Ordering::Less | Ordering::Equal => RunState::Waiting,
        };
        state.leave_run(key, index, next, Some(exit.clone()));
        if next == RunState::Waiting {
            state.queue_retry(key, index, failures);
        }
        if gang && next != RunState::Succeeded {
            self.stop_gang(key, index, &exit, next == RunState::Waiting);
        }
        let record = &self.state.books.apps[key].record;
        let is_restrained = max_running.is_some() || record.on_hold_by.is_some();
        let is_over = record.runs.waiting + record.runs.running == 0;
        if next == RunState::Waiting || is_restrained || is_over {
            self.ask_for_runs(key);
        }
    }

    /// Stops the runs that would wait in vain for the one that has ended. If the gang starts again, so do those of its runs
    /// that had finished, since the others cannot begin without them.
    fn stop_gang(&mut self, key: AppKey, ended: u32, cause: &Exit, starts_again: bool) {
        let (reason, fate) = match cause.reason {
            ExitReason::Preempted => (cause.reason, "was preempted"),
            reason if reason.is_blameless() => (reason, "lost its node"),
            _ => (ExitReason::Killed, "failed"),
        };
        let exit = Exit::because(reason)
            .with_diagnostics(format!("stopped as run {ended} of its gang {fate}"));
        for at in 0..self.state.books.apps[key].job.runs.len() {
            let run = &self.state.books.apps[key].job.runs[at];
            let index = run.index;
            let exit = match run.state {
                RunState::Running => {
                    // After a restart its node may not have reported yet, and is told when it does.
                    if let Some(container) = self.state.container_key(run.container) {
                        self.remove_container(container, &exit, EndedBy::Manager);
                    }
                    self.state.charge_if_awaited(key, index);
                    Some(exit.clone())
                }
                RunState::Succeeded if starts_again => None,
                RunState::Succeeded | RunState::Waiting | RunState::Failed | RunState::Killed => {
                    continue;
                }
            };
            let next = if starts_again { RunState::Waiting } else { RunState::Killed };
            self.state.leave_run(key, index, next, exit);
            self.state.books.apps[key].job.retries.extend(starts_again.then_some(index));
        }
    }

    /// Asks again for the runs whose pause is over.
    pub(crate) fn end_pauses(&mut self, key: AppKey) {
        let (now, job) = (self.state.now, &mut self.state.books.apps[key].job);
        let before = job.retries.len();
        let due = job.paused.extract_if(..=(now, u32::MAX), |_| true);
        job.retries.extend(due.map(|(_, index)| index));
        if job.retries.len() > before {
            self.ask_for_runs(key);
        }
    }

    fn end_job(&mut self, key: AppKey) {
        let app = &self.state.books.apps[key];
        let first_failure = app.job.runs.iter().find(|run| run.state == RunState::Failed);
        let diagnostics = first_failure.map(|run| {
            let exit = run.exit.clone().unwrap_or_default();
            let cause = match exit.message() {
                "" => format!("exited with code {}", exit.code),
                text => format!("ended with code {}: {text}", exit.code),
            };
            format!(
                "{} of {} runs failed. Run {} {cause}",
                app.record.runs.failed,
                app.job.runs.len(),
                run.index
            )
        });
        let (state, outcome, ending, diagnostics) = match (diagnostics, app.record.runs.killed) {
            (Some(cause), _) => (AppState::Failed, Outcome::Failed, AttemptState::Failed, cause),
            (None, 0) => {
                (AppState::Finished, Outcome::Succeeded, AttemptState::Finished, String::new())
            }
            (None, killed) => {
                let cause = format!("{killed} of {} runs were killed.", app.job.runs.len());
                (AppState::Killed, Outcome::Killed, AttemptState::Killed, cause)
            }
        };
        // Ends that were dated by their nodes need not have come in order.
        let ends = app.job.runs.iter().filter_map(|run| run.finished);
        let last_end = ends.max().filter(|_| app.record.runs.killed == 0);
        let dated = std::mem::replace(&mut self.state.ended, last_end);
        self.state.decide(key, state, outcome, &diagnostics);
        self.end_attempt(key, ending, false);
        self.state.ended = dated;
        self.remove_app(key);
    }
}

impl State {
    fn job_spec(&self, key: AppKey) -> &JobSpec {
        self.books.apps[key].job_spec().expect("only jobs have runs")
    }

    /// The failures that count against a run's retries. A gang's runs have theirs in common.
    fn failures_of(&self, key: AppKey, index: u32) -> u32 {
        let job = &self.books.apps[key].job;
        match self.job_spec(key).gang {
            true => job.runs.iter().map(|run| run.failures).sum(),
            false => job.run(index).map_or(0, |run| run.failures),
        }
    }

    /// Moves a run that was running, and so has an `exit`, or had succeeded or waited, to another state.
    pub(crate) fn leave_run(
        &mut self,
        key: AppKey,
        index: u32,
        next: RunState,
        exit: Option<Exit>,
    ) {
        let (ended, app) = (self.end_time(), &mut self.books.apps[key]);
        let run = app.job.run_mut(index);
        *app.record.runs.of(run.state) -= 1;
        *app.record.runs.of(next) += 1;
        run.state = next;
        if exit.is_some() {
            (run.finished, run.exit) = (Some(ended.max(run.started)), exit);
        }
        self.effects.push(Effect::RunChanged(app.record.id, Box::new(run.clone())));
        app.view = None;
    }

    /// Puts a waiting run in line again: after a pause if it has failed again, and otherwise at once.
    fn queue_retry(&mut self, key: AppKey, index: u32, failures: u32) {
        let job = &mut self.books.apps[key].job;
        let run = job.run_mut(index);
        let pause = (FIRST_PAUSE << failures.saturating_sub(2).min(16)).min(LONGEST_PAUSE);
        // The clock may have been set back since it ended.
        let due = run.finished.unwrap_or(0).min(self.now).saturating_add(pause);
        if failures > 1 && run.exit.as_ref().is_some_and(Exit::is_failure) && due > self.now {
            job.paused.insert((due, index));
            self.timers.insert((due, Timer::Retry(key)));
        } else {
            job.retries.push_back(index);
        }
    }

    /// Takes back a job's stored runs, which say more of what it has used than its record, stored less often, does.
    pub(crate) fn restore_runs(&mut self, key: AppKey, runs: Vec<RunRecord>) {
        let app = &mut self.books.apps[key];
        let Some(job) = app.job_spec() else { return };
        let ran = runs.iter().filter_map(|run| Some(run.finished?.saturating_sub(run.started)));
        app.record.resource_millis = job.size.times(ran.fold(0, Millis::saturating_add));
        let waiting = runs.iter().filter(|run| run.state == RunState::Waiting);
        let waiting: Vec<_> = waiting.map(|run| (run.index, run.failures)).collect();
        app.job.runs = runs;
        waiting.into_iter().for_each(|(index, failures)| self.queue_retry(key, index, failures));
    }

    pub(crate) fn run_started(&mut self, key: AppKey, index: u32, container: &Container) {
        let app = &mut self.books.apps[key];
        if let Err(at) = app.job.place_of(index) {
            app.job.runs.insert(at, RunRecord { index, ..RunRecord::default() });
        }
        let run = app.job.run_mut(index);
        (run.state, run.started, run.finished, run.exit) =
            (RunState::Running, self.now, None, None);
        (run.container, run.node, run.tries) =
            (container.id, container.node.id.as_str().into(), run.tries + 1);
        self.effects.push(Effect::RunChanged(app.record.id, Box::new(run.clone())));
        app.record.runs.waiting -= 1;
        app.record.runs.running += 1;
        app.attempt_mut().state = AttemptState::Running;
        self.set_app_state(key, AppState::Running);
    }

    /// Marks as killed every run that will now never finish.
    pub(crate) fn abandon_runs(&mut self, key: AppKey) {
        if self.expects_nodes() {
            let runs = self.books.apps[key].job.runs.iter();
            let running = runs.filter(|run| run.state == RunState::Running).map(|run| run.index);
            Vec::from_iter(running).into_iter().for_each(|run| self.charge_if_awaited(key, run));
        }
        let app = &mut self.books.apps[key];
        app.job.paused.clear();
        let counts = &mut app.record.runs;
        counts.killed += std::mem::take(&mut counts.waiting) + std::mem::take(&mut counts.running);
        for run in app
            .job
            .runs
            .iter_mut()
            .filter(|run| matches!(run.state, RunState::Waiting | RunState::Running))
        {
            if run.state == RunState::Running {
                (run.finished, run.exit) =
                    (Some(self.now), Some(Exit::because(ExitReason::Killed)));
            }
            run.state = RunState::Killed;
            self.effects.push(Effect::RunChanged(app.record.id, Box::new(run.clone())));
        }
    }
}
