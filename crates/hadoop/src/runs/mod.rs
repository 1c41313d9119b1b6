//! What the embedded node does for a job's runs and a NodeManager does not: time limits, and keeping their output here.

mod output;

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{StreamExt, stream};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};
use warpline_core::{
    AppId, ContainerId, Exit, ExitReason, Millis, NodeInfo, ReportedContainer, RunState, Scheduler,
};
use warpline_engine::{Engine, Signal, now};

use crate::error::Result;
use crate::lock;
use output::Output;

/// From TERM to KILL, and for a run that we stopped to write its last words.
pub(crate) const GRACE: Duration = Duration::from_secs(5);
/// However many read a run, its node is asked no more often than this.
const REFRESH_INTERVAL: Duration = Duration::from_millis(400);
/// For how long readers wait for a slow node.
const REFRESH_PATIENCE: Duration = Duration::from_secs(3);
/// For how long the news of a run's end, and with it the node's heartbeat, waits for its output.
const LAST_COPY_PATIENCE: Duration = Duration::from_secs(30);
const COPIES_AT_ONCE: usize = 16;

/// The runs that are on NodeManagers now. Clones share them.
#[derive(Clone)]
pub struct RemoteRuns {
    engine: Engine,
    http: reqwest::Client,
    live: Arc<Mutex<BTreeMap<ContainerId, Arc<Run>>>>,
}

struct Run {
    output: Output,
    is_overdue: Arc<AtomicBool>,
    _time_limit: DropGuard,
}

impl RemoteRuns {
    pub(crate) fn new(engine: Engine) -> reqwest::Result<Self> {
        // A node may point to a log server, but we fetch only from the address that it registered.
        let http =
            reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        let http = http
            .tls_certs_only([])
            .connect_timeout(REFRESH_PATIENCE)
            .read_timeout(LAST_COPY_PATIENCE)
            .build()?;
        Ok(Self { engine, http, live: Arc::default() })
    }

    /// Brings the files at [`Engine::log_path`] up to date for those of these containers that run on NodeManagers.
    /// Nothing is fetched while nobody looks, until a run ends.
    pub async fn refresh(&self, containers: impl IntoIterator<Item = ContainerId>) {
        self.copy(containers, Instant::now() - REFRESH_INTERVAL).await;
    }

    /// For runs that are about to be stopped: a node serves no output of an application that has ended.
    pub(crate) async fn save(&self, containers: &[ContainerId]) {
        self.copy(containers.iter().copied(), Instant::now()).await;
    }

    async fn copy(&self, containers: impl IntoIterator<Item = ContainerId>, since: Instant) {
        let runs: Vec<_> = containers.into_iter().filter_map(|id| self.find(id)).collect();
        if runs.is_empty() {
            return;
        }
        let copies = stream::iter(runs)
            .for_each_concurrent(COPIES_AT_ONCE, move |run| async move {
                run.output.refresh(since).await
            });
        // Spawned, so that it goes on when the reader does not.
        let _ = timeout(REFRESH_PATIENCE, tokio::spawn(copies)).await;
    }

    pub(crate) fn watch(
        &self,
        id: ContainerId,
        node: &NodeInfo,
        user: &str,
        time_left: Option<Millis>,
    ) {
        let (ended, is_overdue) = (CancellationToken::new(), Arc::<AtomicBool>::default());
        if let Some(left) = time_left.map(Duration::from_millis) {
            let enforcing = stop_after(left, self.engine.clone(), id, Arc::clone(&is_overdue));
            tokio::spawn(ended.clone().run_until_cancelled_owned(enforcing));
        }
        let output = Output::new(&self.engine, &self.http, id, node, user);
        let run = Run { output, is_overdue, _time_limit: ended.drop_guard() };
        lock(&self.live).entry(id).or_insert_with(|| Arc::new(run));
    }

    /// Finds the runs that were started before our restart among what a node reports.
    pub(crate) async fn adopt(
        &self,
        node: &NodeInfo,
        containers: &[ReportedContainer],
    ) -> Result<()> {
        let mut reported = BTreeMap::<AppId, Vec<_>>::new();
        containers.iter().for_each(|container| {
            reported.entry(container.id.app()).or_default().push(container.id)
        });
        if reported.is_empty() {
            return Ok(());
        }
        let find_runs = move |core: &mut Scheduler, _| -> Vec<_> {
            let runs = reported.iter().flat_map(|(&app, ids)| {
                core.runs(app)
                    .iter()
                    .filter(|run| run.state == RunState::Running && ids.contains(&run.container))
            });
            runs.map(|run| (run.container, run.started)).collect()
        };
        for (id, started) in self.engine.read(find_runs).await? {
            let app = self.engine.app(id.app()).await?;
            let time_left = app
                .view
                .record
                .spec
                .kind
                .time_limit()
                .map(|limit| started.saturating_add(limit).saturating_sub(now()));
            self.watch(id, node, &app.view.record.spec.user.name, time_left);
        }
        Ok(())
    }

    /// Fetches the last output of the runs among these containers, so that whoever hears of an end can read it all.
    pub(crate) async fn conclude<'a>(
        &self,
        ended: impl Iterator<Item = (ContainerId, &'a mut Exit)>,
    ) {
        let deadline = Instant::now() + LAST_COPY_PATIENCE;
        let copies: Vec<_> =
            ended.filter_map(|(id, exit)| Some(self.find(id)?.conclude(exit, deadline))).collect();
        join_all(copies).await;
    }

    /// For a run that the scheduler is done with. If we stopped it, its node may never report its end.
    pub(crate) async fn release(self, id: ContainerId) {
        if let Some(run) = self.find(id).filter(|run| !run.output.is_complete()) {
            run.output.refresh(Instant::now()).await;
            sleep(GRACE).await;
            run.output.complete(Instant::now() + LAST_COPY_PATIENCE).await;
        }
        self.remove(id);
    }

    pub(crate) fn contains(&self, id: ContainerId) -> bool {
        lock(&self.live).contains_key(&id)
    }

    pub(crate) fn remove(&self, id: ContainerId) {
        lock(&self.live).remove(&id);
    }

    fn find(&self, id: ContainerId) -> Option<Arc<Run>> {
        lock(&self.live).get(&id).cloned()
    }
}

impl Run {
    async fn conclude(self: Arc<Self>, exit: &mut Exit, deadline: Instant) {
        let has_output = self.output.complete(deadline).await;
        if self.is_overdue.load(Ordering::Relaxed) && !exit.is_success() {
            *exit = Exit::because(ExitReason::TimeLimit);
        } else if has_output && exit.reason == ExitReason::Exited {
            // The node's diagnostics only repeat the code and the end of the output.
            exit.diagnostics = None;
        }
    }
}

async fn stop_after(limit: Duration, engine: Engine, id: ContainerId, is_overdue: Arc<AtomicBool>) {
    sleep(limit).await;
    is_overdue.store(true, Ordering::Relaxed);
    let mut signal = Signal::Terminate;
    // Repeated, because a node drops a signal for a container that it has not started yet.
    loop {
        if engine.signal(id, None, signal).await.is_ok() {
            signal = Signal::Kill;
        }
        sleep(GRACE).await;
    }
}
