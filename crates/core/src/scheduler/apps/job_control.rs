//! What can be done to a job short of killing it: putting it on hold, and killing some of its runs.

use std::sync::Arc;

use crate::scheduler::State;
use crate::scheduler::granting::containers::EndedBy;
use crate::{
    AppId, AppKey, Exit, ExitReason, JobSpec, Millis, Rejected, RunRecord, RunState, Scheduler,
};

impl Scheduler {
    /// While a job is on hold by somebody no run of it starts, and those that have started go on. `None` releases it.
    pub fn set_on_hold(
        &mut self,
        now: Millis,
        id: AppId,
        by: Option<Arc<str>>,
    ) -> Result<(), Rejected> {
        self.advance(now);
        let (key, _) = self.state.job(id, "be put on hold")?;
        let is_released = by.is_none();
        let before = std::mem::replace(&mut self.state.books.apps[key].record.on_hold_by, by);
        if is_released && before.is_some() {
            self.state.count_wait_from(key, self.state.now);
        }
        self.state.announce(key);
        self.state.ungate(key);
        self.try_activate(key);
        self.ask_for_runs(key);
        Ok(())
    }

    /// Ends these runs for good, whether or not they have started. Returns how many had not ended already.
    pub fn kill_runs(
        &mut self,
        now: Millis,
        id: AppId,
        indexes: &[u32],
        diagnostics: &str,
    ) -> Result<u32, Rejected> {
        self.advance(now);
        let (key, job) = self.state.job(id, "have some of its runs killed")?;
        if job.gang {
            let cause = "the runs of a gang cannot do without each other; kill the job";
            return Err(Rejected::invalid("run", cause));
        }
        if let Some(index) = indexes.iter().find(|&&index| job.position_of(index).is_none()) {
            return Err(Rejected::invalid("run", format!("{id} has no run {index}")));
        }
        let exit = Exit::because(ExitReason::Killed).with_diagnostics(self.state.clip(diagnostics));
        let runs = &mut self.state.books.apps[key].job;
        let unstarted = indexes.iter().filter(|&&index| runs.run(index).is_none());
        let unstarted = unstarted.map(|&index| RunRecord { index, ..RunRecord::default() });
        let unstarted = Vec::from_iter(unstarted);
        runs.runs.extend(unstarted);
        runs.runs.sort_by_key(|run| run.index);
        runs.runs.dedup_by_key(|run| run.index);
        let mut killed = 0;
        for &index in indexes {
            let run = self.state.books.apps[key].job.run_mut(index);
            let exit = match (run.state, run.container) {
                (RunState::Running, container) => {
                    // After a restart its node may not have reported yet, and is told when it does.
                    if let Some(container) = self.state.container_key(container) {
                        self.remove_container(container, &exit, EndedBy::Manager);
                    }
                    self.state.charge_if_awaited(key, index);
                    Some(exit.clone())
                }
                (RunState::Waiting, _) => None,
                (RunState::Succeeded | RunState::Failed | RunState::Killed, _) => continue,
            };
            self.state.leave_run(key, index, RunState::Killed, exit);
            killed += 1;
        }
        self.state.books.apps[key].job.forget_killed();
        self.ask_for_runs(key);
        Ok(killed)
    }

    /// A job on hold gives up its place among the running applications with its last run.
    pub(crate) fn rest_if_on_hold(&mut self, key: AppKey) {
        if self.state.books.apps[key].active && self.state.unreadiness(key).is_some() {
            self.follow_releases();
            self.suspend(key);
            self.tell_policy_active(key, true, false);
            self.try_activate(key);
            self.open_gates(self.state.books.apps[key].queue, key);
        }
    }
}

impl State {
    fn job(&self, id: AppId, only_a_job_can: &str) -> Result<(AppKey, JobSpec), Rejected> {
        let key = self.unfinished_app(id)?;
        let job = self.books.apps[key].job_spec().ok_or_else(|| {
            let cause =
                format!("{id} has a master of its own, and only a job can {only_a_job_can}");
            Rejected::invalid("application", cause)
        })?;
        Ok((key, job.clone()))
    }
}
