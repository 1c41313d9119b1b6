//! Jobs: applications whose runs the manager asks for, launches and retries itself.

use super::State;
use super::asks::Total;
use crate::ask::Purpose;
use crate::{
    AppKey, AppKind, AppState, AttemptState, Container, Effect, Exit, ExitReason, JobSpec, NodeKey,
    Outcome, RunRecord, RunState, Scheduler,
};

impl Scheduler {
    /// Asks for the runs that wait, or ends the job if none waits or runs.
    pub(super) fn ask_for_runs(&mut self, key: AppKey) {
        let counts = self.state.books.apps[key].record.runs;
        if counts.waiting == 0 && counts.running == 0 {
            return self.end_job(key);
        }
        let JobSpec { size, gang, .. } = self.state.job_spec(key).clone();
        let partition = self.state.own_partition(key, None);
        self.set_own_ask(key, Purpose::Run, Total { size, partition, count: counts.waiting, gang });
    }

    /// The run's container has ended and is out of the books.
    pub(super) fn run_ended(&mut self, key: AppKey, index: u32, node: Option<NodeKey>, exit: Exit) {
        let state = &mut self.state;
        state.shun(key, node, &exit);
        let retries = state.job_spec(key).retries;
        let app = &mut state.books.apps[key];
        let (run, counts) = (&mut app.job.runs[index as usize], &mut app.record.runs);
        run.failures += u32::from(!exit.is_success() && !exit.reason.is_blameless());
        counts.running -= 1;
        let (next, count) = match exit.is_success() {
            true => (RunState::Succeeded, &mut counts.succeeded),
            false if run.failures <= retries => (RunState::Waiting, &mut counts.waiting),
            false => (RunState::Failed, &mut counts.failed),
        };
        *count += 1;
        (run.state, run.finished, run.exit) = (next, Some(state.now), Some(exit));
        state.effects.push(Effect::RunChanged(app.record.id, Box::new(run.clone())));
        app.view = None;
        if next == RunState::Waiting {
            app.job.retries.push_back(index);
        }
        if next == RunState::Waiting || counts.waiting + counts.running == 0 {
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
        let (state, outcome, ending) = match diagnostics {
            None => (AppState::Finished, Outcome::Succeeded, AttemptState::Finished),
            Some(_) => (AppState::Failed, Outcome::Failed, AttemptState::Failed),
        };
        self.state.decide(key, state, outcome, &diagnostics.unwrap_or_default());
        self.end_attempt(key, ending, false);
        self.remove_app(key);
    }
}

impl State {
    fn job_spec(&self, key: AppKey) -> &JobSpec {
        match &self.books.apps[key].record.spec.kind {
            AppKind::Job(job) => job,
            _ => unreachable!("only jobs have runs"),
        }
    }

    pub(super) fn run_started(&mut self, key: AppKey, index: u32, container: &Container) {
        let app = &mut self.books.apps[key];
        if app.job.runs.len() == index as usize {
            app.job.runs.push(RunRecord { index, ..RunRecord::default() });
        }
        let run = &mut app.job.runs[index as usize];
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
    pub(super) fn abandon_runs(&mut self, key: AppKey) {
        let app = &mut self.books.apps[key];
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
