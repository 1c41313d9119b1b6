//! A job's runs, and where their output is.

use std::sync::Arc;

use warpline_core::{
    AppId, AppKind, AppView, AttemptRecord, ContainerId, Exit, ExitReason, Resources, RunRecord,
};
use warpline_node::Stream;
use warpline_wire::{Run, RunState, Runs};

use crate::{Active, Error, ErrorKind, Result, blocking};

pub(crate) const RUNS_IN_READ: usize = 10_000;

impl Active {
    /// Brings the output of those of these runs that are on NodeManagers up to date here.
    pub async fn fetch_output(&self, runs: &[RunRecord]) {
        if let Some(remote) = self.remote_output() {
            remote.refresh(runs.iter().map(|run| run.container).collect()).await;
        }
    }

    pub async fn page_of_runs(
        self: &Arc<Self>,
        id: AppId,
        from: u32,
        limit: usize,
    ) -> Result<Runs> {
        self.page_of(self.tries(id, from, limit + 1).await?, limit).await
    }

    /// Likewise, of the runs that have not succeeded.
    pub async fn page_of_unsucceeded(
        self: &Arc<Self>,
        id: AppId,
        from: u32,
        limit: usize,
    ) -> Result<Runs> {
        let records = match self.app(id).await?.view.record.spec.kind {
            AppKind::Job(_) => self.engine.unsucceeded_runs(id, from, limit + 1).await?,
            AppKind::Managed { .. } | AppKind::Unmanaged => {
                let tries = self.tries(id, from, 1).await?;
                let has_succeeded =
                    tries.iter().any(|it| it.state == warpline_core::RunState::Succeeded);
                if has_succeeded { Vec::new() } else { tries }
            }
        };
        self.page_of(records, limit).await
    }

    async fn page_of(self: &Arc<Self>, records: Vec<RunRecord>, limit: usize) -> Result<Runs> {
        self.fetch_output(&records).await;
        let this = Arc::clone(self);
        blocking(move || {
            let mut by_index = records.chunk_by(|one, other| one.index == other.index);
            let page = by_index.by_ref().take(limit);
            let runs = page.flat_map(|tries| {
                (0..tries.len()).map(|at| this.describe(&tries[at], at + 1 < tries.len()))
            });
            Runs { runs: runs.collect(), next: by_index.next().map(|tries| tries[0].index) }
        })
        .await
    }

    /// Every try of at most `limit` runs, from the index `from` on.
    pub async fn tries(&self, id: AppId, from: u32, limit: usize) -> Result<Vec<RunRecord>> {
        let view = self.app(id).await?.view;
        shape(&view)?;
        if let AppKind::Job(_) = view.record.spec.kind {
            return self.runs(id, from, limit).await;
        }
        let masters = view.record.attempts.iter().filter(|_| from == 0).filter_map(master_as_try);
        let (here, elsewhere): (Vec<_>, Vec<_>) = masters.partition(|master| self.is_here(master));
        match elsewhere.last() {
            Some(master) if here.is_empty() => Err(kept_elsewhere(master)),
            _ => Ok(here),
        }
    }

    /// The embedded node's name may have changed since, with the machine's.
    pub fn is_here(&self, run: &RunRecord) -> bool {
        self.has_output_of(run.container, &run.node)
    }

    pub fn has_output_of(&self, container: ContainerId, node: &str) -> bool {
        self.embedded_node() == Some(node) || self.log_path(container, Stream::Stdout).exists()
    }

    /// Once this is false, its logs are complete.
    pub fn is_writing(&self, run: &RunRecord) -> bool {
        // The end of a run that exited is told only once its logs are complete.
        let was_stopped = run.exit.as_ref().is_none_or(|exit| exit.reason != ExitReason::Exited);
        let is_open = || {
            self.remote_output().is_some_and(|runs| runs.contains(run.container))
                || Stream::BOTH
                    .iter()
                    .any(|&stream| self.log(run.container, stream).is_being_written())
        };
        let is_awaited = || {
            self.remote_output().is_some_and(|runs| runs.fetches_earlier())
                && self.lacks_output(run)
        };
        run.finished.is_none() || (was_stopped && is_open()) || is_awaited()
    }

    /// In a pair, whether a run on a NodeManager has ended while another member kept its output.
    pub fn lacks_output(&self, run: &RunRecord) -> bool {
        run.finished.is_some()
            && run.container.epoch() < self.engine.epoch().into()
            && self.pair().is_some()
            && self.remote_output().is_some()
            && !self.log(run.container, Stream::Stdout).is_whole()
    }

    fn describe(&self, run: &RunRecord, superseded: bool) -> Run {
        // Before the sizes, or the last bytes could come in between.
        let writing = self.is_writing(run);
        let size = |stream| self.log(run.container, stream).end();
        let exit = run.exit.as_ref();
        Run {
            index: run.index,
            try_number: run.tries,
            state: run_state(run, superseded),
            container: run.container.to_string(),
            node: run.node.to_string(),
            gpus: self.gpus_of(run.container).unwrap_or_default(),
            // A negative code is YARN's status for an end that the command had no part in.
            exit_code: exit.map(|exit| exit.code).filter(|&code| code >= 0),
            cause: exit.map(|exit| exit.cause().into()),
            diagnostics: exit.map_or("", Exit::message).into(),
            started_at: run.started,
            ended_at: run.finished,
            stdout_bytes: size(Stream::Stdout),
            stderr_bytes: size(Stream::Stderr),
            writing,
            output_elsewhere: !writing && self.lacks_output(run),
        }
    }
}

/// A try is `superseded` by a later one of its run.
pub fn run_state(run: &RunRecord, superseded: bool) -> RunState {
    match run.state {
        _ if superseded => RunState::Retried,
        warpline_core::RunState::Waiting => RunState::Retried,
        warpline_core::RunState::Running => RunState::Running,
        warpline_core::RunState::Succeeded => RunState::Succeeded,
        warpline_core::RunState::Killed => RunState::Killed,
        warpline_core::RunState::Failed => RunState::Failed,
    }
}

/// The number of runs and the size of each. A master that we start counts as one run, whose tries
/// are its attempts.
pub fn shape(view: &AppView) -> Result<(u32, &Resources)> {
    match &view.record.spec.kind {
        AppKind::Job(job) => Ok((job.runs, &job.size)),
        AppKind::Managed { master, .. } => Ok((1, master)),
        AppKind::Unmanaged => Err(ErrorKind::NotFound.because(format!(
            "{} has a master that runs outside the cluster, and is not a job",
            view.record.id
        ))),
    }
}

pub fn kept_elsewhere(run: &RunRecord) -> Error {
    ErrorKind::NotFound
        .because(format!("the output of {} is kept by its node, {}", run.container, run.node))
}

fn master_as_try(attempt: &AttemptRecord) -> Option<RunRecord> {
    let master = attempt.master.as_ref()?;
    let state = match &master.exit {
        _ if attempt.finished.is_none() => warpline_core::RunState::Running,
        Some(exit) if exit.is_success() => warpline_core::RunState::Succeeded,
        Some(exit) if exit.reason != ExitReason::Killed => warpline_core::RunState::Failed,
        Some(_) | None => warpline_core::RunState::Killed,
    };
    Some(RunRecord {
        state,
        tries: attempt.id.number,
        container: master.container,
        node: master.node.clone(),
        started: attempt.started,
        finished: attempt.finished,
        exit: master.exit.clone(),
        ..RunRecord::default()
    })
}
