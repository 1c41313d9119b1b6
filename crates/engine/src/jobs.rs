//! What is particular to jobs: their dependencies, holds, single runs, and what is kept to run them again.

use std::collections::BTreeMap;
use std::sync::Arc;

use warpline_core::{AppId, AppKind, AppSpec, Ending, Outcome, Rejected, ResourceTypes};

use crate::commands::{Origin, unblock};
use crate::error::Result;
use crate::state::State;
use crate::stored::{self, JOB_TEXTS};
use crate::{AppDetail, Engine, JobTexts};

/// Enough to tell that a variable has changed, and too little to tell its value.
fn mark(job: AppId, value: &str) -> u32 {
    let salted = job.to_string().into_bytes().into_iter().chain(value.bytes());
    salted
        .fold(0x811c_9dc5, |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
        .wrapping_mul(0x9e37_79b1)
        >> 16
}

impl JobTexts {
    pub(crate) fn with_marks_of(&self, job: AppId, env: &BTreeMap<String, String>) -> Self {
        let marks = env.iter().map(|(name, value)| (name.clone(), mark(job, value))).collect();
        Self { marks, ..self.clone() }
    }

    /// The variables of the job that has ended which `env` lacks, or has another value for.
    pub fn changed_variables(&self, job: AppId, env: &BTreeMap<String, String>) -> Vec<String> {
        let is_same = |name: &String, old| env.get(name).is_some_and(|new| mark(job, new) == old);
        self.marks.iter().filter(|it| !is_same(it.0, *it.1)).map(|it| it.0.clone()).collect()
    }
}

impl Engine {
    /// Those of a job that has ended are only on the disk.
    pub async fn job_texts(&self, app: &AppDetail) -> Result<JobTexts> {
        if !app.view.record.state.is_final() {
            return Ok(app.launch.texts.clone());
        }
        let key = stored::app_key(app.view.record.id);
        unblock(&self.shared, move |shared| {
            let texts = stored::get(&shared.store, JOB_TEXTS, key, &ResourceTypes::default())?;
            Ok(texts.unwrap_or_default())
        })
        .await
    }

    /// Puts jobs on hold in the name of `by`, or releases them, in one step. Returns the outcome for each.
    ///
    /// The owner of a job may neither lift nor replace a hold by somebody else, unless they `may_overrule`.
    pub async fn set_on_hold(
        &self,
        jobs: Vec<AppId>,
        is_on_hold: bool,
        by: Arc<str>,
        may_overrule: bool,
    ) -> Result<Vec<Result<()>>> {
        let set = move |state: &mut State, id| {
            state.check_is_live(id)?;
            let record = state.scheduler.app_record(id).ok_or(Rejected::UnknownApp(id))?;
            if let Some(other) = record.on_hold_by.as_ref().filter(|other| **other != by)
                && *record.spec.user.name == *by
                && !may_overrule
            {
                let action = format!("change the hold that {other} has put on {id}");
                return Err(Rejected::Denied { user: by.to_string(), action }.into());
            }
            Ok(state.scheduler.set_on_hold(state.now, id, is_on_hold.then(|| by.clone()))?)
        };
        let work = move |state: &mut State| Ok(jobs.into_iter().map(|id| set(state, id)).collect());
        self.shared.call(Origin::Client, work).await
    }

    /// Returns how many of them had not ended already.
    pub async fn kill_runs(
        &self,
        id: AppId,
        indexes: Vec<u32>,
        diagnostics: String,
    ) -> Result<u32> {
        self.change(id, move |core, now| core.kill_runs(now, id, &indexes, &diagnostics)).await
    }
}

impl State {
    /// How those of a new job's dependencies ended that have. One that is not known refuses the job, so there are no circles.
    pub(crate) fn past_dependencies(&mut self, spec: &AppSpec) -> Result<Vec<Ending>> {
        let AppKind::Job(job) = &spec.kind else { return Ok(Vec::new()) };
        let mut endings = Vec::new();
        for id in job.after.iter().map(|dependency| dependency.app) {
            if !self.apps.contains_key(&id) {
                let unknown =
                    || Rejected::invalid("after", format!("there is no application {id}"));
                endings.push(self.ending_of(id)?.ok_or_else(unknown)?);
            }
        }
        Ok(endings)
    }

    /// After all applications have been restored.
    pub(crate) fn restore_dependencies(&mut self) -> Result<()> {
        self.absorb_effects();
        for job in Vec::from_iter(self.apps.keys().copied()) {
            for app in self.scheduler.unknown_dependencies(job) {
                // Had one that has since left the history failed, the job would have ended then.
                let forgotten = Ending { app, outcome: Outcome::Succeeded, at: 0 };
                let ending = self.ending_of(app)?.unwrap_or(forgotten);
                self.scheduler.ended_earlier(self.now, ending);
            }
        }
        Ok(())
    }

    fn ending_of(&mut self, id: AppId) -> Result<Option<Ending>> {
        Ok(self.find_anywhere(id)?.and_then(|app| Ending::of(&app.view.record)))
    }
}
