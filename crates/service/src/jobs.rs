//! The rules on jobs: what one may be made of, running one again, and holding it or killing its runs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use warpline_core::{AppId, AppKind, AppSpec, JobSpec, OffEmbedded, Rejected, RunState, Subset};
use warpline_node::raw;

use crate::reports::RUNS_IN_READ;
use crate::{AppDetail, Caller, JobTexts, LaunchSpec, Result};

/// The kernel takes 128 KiB for a variable with its name.
const MAX_LINE_BYTES: usize = 100 << 10;
const MAX_SCRIPT_BYTES: usize = 4 << 20;
const MAX_PATTERN_BYTES: usize = 4096;
/// Paths that lead somewhere else for each process that opens them.
const OF_A_PROCESS: [&str; 4] = ["/dev/fd/", "/dev/std", "/dev/tty", "/proc/"];

/// A job that has ended, made ready to be submitted again. It has no environment yet.
pub struct Repeat {
    pub spec: AppSpec,
    pub launch: LaunchSpec,
    /// Those of the first job that the new environment lacks, or has another value for.
    pub changed_variables: Vec<String>,
}

/// Refuses now what no node could start later.
pub(crate) fn check_job(job: &JobSpec, launch: &LaunchSpec) -> Result<(), Rejected> {
    let JobTexts { lines, script, .. } = &launch.texts;
    let has_nul = |text: &str| raw::unescape(text).as_encoded_bytes().contains(&0);
    let (words, is_unfit) = (&launch.commands, |name: &str| name.is_empty() || name.contains('='));
    let faults = [
        ("command", "name a program to run", words.first().is_none_or(String::is_empty)),
        ("command", "an argument holds a NUL character", words.iter().any(|it| has_nul(it))),
        (
            "env",
            "a name is empty, or holds `=` or a NUL character",
            launch.env.keys().any(|name| is_unfit(name) || has_nul(name)),
        ),
        ("env", "a value holds a NUL character", launch.env.values().any(|it| has_nul(it))),
        (
            "cwd",
            "give an absolute path",
            launch.cwd.as_ref().is_some_and(|cwd| has_nul(cwd) || !cwd.starts_with('/')),
        ),
        ("time_limit_ms", "give more than 0, or leave it out", job.time_limit == Some(0)),
        (
            "count",
            "leave it out, since there is a run for each line",
            !lines.is_empty() && lines.len() != job.runs as usize,
        ),
    ];
    if let Some((field, cause, _)) = faults.into_iter().find(|fault| fault.2) {
        return Err(Rejected::invalid(field, cause));
    }
    if let Some(at) = lines.iter().position(|line| line.len() > MAX_LINE_BYTES || has_nul(line)) {
        let cause =
            format!("that of run {at} is longer than {MAX_LINE_BYTES} bytes, or holds a NUL");
        return Err(Rejected::invalid("lines", cause));
    }
    let fault = match script {
        Some(text) if text.len() > MAX_SCRIPT_BYTES => Some("it is larger than 4 MiB"),
        Some(text) if has_nul(text) => Some("it is not text; run a program by its name instead"),
        Some(text) if text.split('\n').next().is_some_and(|line| line.ends_with('\r')) => {
            Some("its lines end in CR LF, which a shell takes for part of them; save it with LF")
        }
        Some(_) | None => None,
    };
    fault.map_or(Ok(()), |cause| Err(Rejected::invalid("script", cause)))?;
    for (field, pattern) in [("output", &launch.output), ("error", &launch.error)] {
        let Some(pattern) = pattern else { continue };
        let mut names = pattern.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
        let cause = if let Some(name) = names.find(|name| !["app", "index"].contains(name)) {
            format!("{{{name:.40}}} stands for nothing; there are {{app}} and {{index}}")
        } else if pattern.is_empty() || pattern.len() > MAX_PATTERN_BYTES || has_nul(pattern) {
            "this is not a path".into()
        } else if OF_A_PROCESS.iter().any(|start| pattern.starts_with(start)) {
            "that is not a file, and would mean something else on the node; leave the option out"
                .into()
        } else if !pattern.starts_with('/') && launch.cwd.is_none() {
            "give an absolute path, or a working folder".into()
        } else if job.index_bound() > 1 && !pattern.contains("{index}") && pattern != "/dev/null" {
            "the runs would overwrite each other's; put {index} in it".into()
        } else {
            continue;
        };
        return Err(Rejected::invalid(field, cause));
    }
    let has_files = launch.output.is_some() || launch.error.is_some();
    if launch.inheritance.has_terminal && (job.runs > 1 || has_files) {
        return Err(Rejected::invalid("pty", "a terminal is for one run, and has all its output"));
    }
    Ok(())
}

impl Caller {
    /// Keeps a job that has a terminal to the embedded node, if it may run there.
    pub(crate) fn keep_to_this_machine(&self, spec: &mut AppSpec) -> Result<()> {
        let cause = match spec.off_embedded.replace(OffEmbedded::Terminal) {
            _ if self.embedded_node().is_none() => "this cluster has none",
            Some(bar) => bar.explanation(),
            None => return Ok(()),
        };
        let cause = format!(
            "a NodeManager cannot give a run a terminal, only the embedded node can, and {cause}"
        );
        Err(Rejected::invalid("pty", cause).into())
    }

    /// The job again, with all its runs or with those that did not succeed. Only its owner may have it, since it runs as the caller.
    pub async fn repeat_of(
        &self,
        id: AppId,
        only_failed: bool,
        env: BTreeMap<String, String>,
    ) -> Result<Repeat> {
        self.require_modify(id).await?;
        let app = self.app(id).await?;
        let (record, mut job) = (&app.view.record, job_of(&app)?.clone());
        let refuse = |cause: String| Err(Rejected::invalid("application", cause).into());
        if record.spec.user.name != self.user.name {
            let owner = &record.spec.user.name;
            return Err(self.denied(format!("run {id} again, whose command is {owner}'s")));
        } else if !record.state.is_final() {
            return refuse(format!("{id} has not ended; wait for it, or kill it"));
        } else if record.spec.off_embedded == Some(OffEmbedded::Terminal) {
            return refuse(format!("{id} had a terminal; start another with `warpline run --pty`"));
        } else if only_failed && record.runs.succeeded == job.runs {
            return refuse(format!("every run of {id} has succeeded"));
        }
        let mut texts = self.engine.job_texts(&app).await?;
        let changed_variables = texts.changed_variables(id, &env);
        texts.marks.clear();
        // The runs of a gang cannot do without each other.
        if only_failed && record.runs.succeeded > 0 && !job.gang {
            let succeeded = self.succeeded_runs(id).await?;
            let left = (0..job.runs).filter(|&at| !succeeded.contains(&job.index_at(at)));
            let left = Vec::from_iter(left);
            texts.lines =
                left.iter().filter_map(|&at| texts.lines.get(at as usize).cloned()).collect();
            let indexes = left.iter().map(|&at| job.index_at(at)).collect();
            job.subset = Some(Arc::new(Subset { indexes, of: job.index_bound() }));
            job.runs = left.len() as u32;
        }
        // One that never started still needs what it was waiting for, unless that is why it ended.
        let mut after = Vec::new();
        for dependency in job.after.iter().filter(|_| record.launched.is_none()) {
            if self.app(dependency.app).await.is_ok_and(|it| !it.view.record.state.is_final()) {
                after.push(*dependency);
            }
        }
        job.after = after.into();
        let (user, kind) = (self.user.clone(), AppKind::Job(job));
        let spec = AppSpec { user, kind, ..AppSpec::clone(&record.spec) };
        let commands = self.command(&app).await?;
        let launch = LaunchSpec { commands, env, texts, ..LaunchSpec::clone(&app.launch) };
        Ok(Repeat { spec, launch, changed_variables })
    }

    async fn succeeded_runs(&self, id: AppId) -> Result<BTreeSet<u32>> {
        let (mut succeeded, mut from) = (BTreeSet::new(), 0);
        loop {
            let page = self.runs(id, from, RUNS_IN_READ).await?;
            let Some(last) = page.last() else { return Ok(succeeded) };
            from = last.index + 1;
            succeeded.extend(
                page.iter().filter(|it| it.state == RunState::Succeeded).map(|it| it.index),
            );
        }
    }

    /// The lines of at most `limit` runs from the index `from` on, by index: of all runs, or `only` of these.
    pub async fn lines(
        &self,
        id: AppId,
        only: Option<BTreeSet<u32>>,
        from: u32,
        limit: usize,
    ) -> Result<BTreeMap<u32, String>> {
        self.require_view(id).await?;
        let app = self.app(id).await?;
        let (job, texts) = (job_of(&app)?, self.engine.job_texts(&app).await?);
        let positions = match only {
            Some(only) => only.into_iter().filter_map(|index| job.position_of(index)).collect(),
            None => Vec::from_iter(0..job.runs),
        };
        let line = |at: u32| Some((job.index_at(at), texts.lines.get(at as usize)?));
        let lines = positions.into_iter().map_while(line);
        let page = lines.filter(|(index, _)| *index >= from).take(limit);
        Ok(page.map(|(index, line)| (index, raw::shown(line))).collect())
    }

    /// Puts jobs on hold or releases them, in one step. Returns the outcome for each.
    pub async fn set_on_hold(&self, jobs: &[AppId], is_on_hold: bool) -> Result<Vec<Result<()>>> {
        let (mut verdicts, mut allowed) = (Vec::new(), Vec::new());
        for &id in jobs {
            verdicts.push(self.require_modify(id).await.map(|()| allowed.push(id)));
        }
        let (by, may_overrule) = (self.user.name.as_str().into(), self.manages_all());
        let outcomes = self.engine.set_on_hold(allowed, is_on_hold, by, may_overrule).await?;
        Ok(crate::calls::after_verdicts(verdicts, outcomes))
    }

    /// Returns how many of them had not ended already.
    pub async fn kill_runs(&self, id: AppId, indexes: Vec<u32>) -> Result<u32> {
        self.require_modify(id).await?;
        self.engine.kill_runs(id, indexes, format!("killed by user {}", self.user.name)).await
    }
}

fn job_of(app: &AppDetail) -> Result<&JobSpec, Rejected> {
    let record = &app.view.record;
    match &record.spec.kind {
        AppKind::Job(job) => Ok(job),
        AppKind::Managed { .. } | AppKind::Unmanaged => {
            let cause = format!("{} has a master of its own, and is not a job", record.id);
            Err(Rejected::invalid("application", cause))
        }
    }
}
