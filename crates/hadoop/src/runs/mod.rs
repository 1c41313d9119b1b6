//! What the embedded node does for a job's runs and a NodeManager does not: time limits, device ids, and
//! keeping their output here.

mod earlier;
mod gpus;
mod output;
mod reports;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::{StreamExt, stream};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};
use warpline_core::{AppId, ContainerId, Millis, NodeInfo, ReportedContainer, RunRecord};
use warpline_service::{Active, RemoteOutput, Signal, lock, now};

use crate::context::settings;
use crate::error::Result;
use crate::outbound::Outbound;
use output::Output;

pub(crate) use gpus::Gpus;

/// From TERM to KILL, and for a run that we stopped to write its last words.
pub(crate) const GRACE: Duration = Duration::from_secs(5);
/// However many read a run, its node is asked no more often than this.
const REFRESH_INTERVAL: Duration = Duration::from_millis(400);
/// For how long readers wait for a slow node.
const REFRESH_PATIENCE: Duration = Duration::from_secs(3);
const COPIES_AT_ONCE: usize = 16;

/// The runs that are on NodeManagers, or whose output is still being copied from one. Clones share them.
#[derive(Clone)]
pub(crate) struct RemoteRuns {
    active: Arc<Active>,
    http: Outbound,
    live: Arc<Mutex<Live>>,
    fetches_earlier: Arc<AtomicBool>,
}

#[derive(Default)]
struct Live {
    /// Each with the id of its node.
    outputs: BTreeMap<ContainerId, (String, Arc<Output>)>,
    nodes: HashMap<String, NodeRuns>,
}

#[derive(Default)]
struct NodeRuns {
    runs: BTreeMap<ContainerId, Run>,
    /// Applications of whose end the node is yet to be told.
    ended_apps: BTreeSet<AppId>,
    /// The id of the last reply that told it of any, and which. That reply may have to be repeated.
    last_told: (i32, Vec<AppId>),
}

struct Run {
    gpus: Vec<u64>,
    is_overdue: Arc<AtomicBool>,
    /// `None` once the node has reported its end.
    running: Option<DropGuard>,
}

impl RemoteRuns {
    pub(crate) fn new(active: Arc<Active>) -> std::io::Result<Self> {
        let config = active.config();
        let http =
            Outbound::new(config.security(), active.gate().login(), config.security().https)?;
        let fetches_earlier = Arc::new(active.pair().is_some().into());
        Ok(Self { active, http, live: Arc::default(), fetches_earlier })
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
            let enforcing = stop_after(left, self.active.clone(), id, Arc::clone(&is_overdue));
            self.active.spawn(ended.clone().run_until_cancelled_owned(enforcing));
        }
        let output = Arc::new(Output::new(&self.active, &self.http, id, node, user));
        let run = Run { gpus: Vec::new(), is_overdue, running: Some(ended.drop_guard()) };
        let mut live = lock(&self.live);
        live.outputs.entry(id).or_insert((node.id.clone(), output));
        live.nodes.entry(node.id.clone()).or_default().runs.entry(id).or_insert(run);
    }

    /// Finds the runs that were started before our restart among what a node reports.
    pub(crate) async fn adopt(
        &self,
        node: &NodeInfo,
        containers: &[ReportedContainer],
    ) -> Result<()> {
        if containers.is_empty() {
            return Ok(());
        }
        let reported = containers.iter().map(|container| container.id).collect();
        for RunRecord { container: id, started, .. } in self.active.runs_in(reported).await? {
            let spec = self.active.app(id.app()).await?.view.record.spec.clone();
            let left = |limit| started.saturating_add(limit).saturating_sub(now());
            self.watch(id, node, &spec.user.name, spec.kind.time_limit().map(left));
            self.recall_gpus(id)?;
            // Its reader could not reach us while we were away.
            self.active.attachment(id.app()).renew();
        }
        Ok(())
    }

    /// For a run that the scheduler is done with. If we stopped it before it started, its node will never report its end.
    pub(crate) async fn release(self, id: ContainerId) {
        let heartbeat = settings(&self.active.config()).heartbeat_interval;
        sleep(GRACE + 2 * heartbeat).await;
        if lock(&self.live).end(id).is_some()
            && let Some(output) = self.output(id)
        {
            output.complete().await;
            self.remove(id);
        }
    }

    pub(crate) fn remove(&self, id: ContainerId) {
        let mut live = lock(&self.live);
        if let Some((node, _)) = live.outputs.remove(&id) {
            live.nodes.entry(node).and_modify(|node| drop(node.runs.remove(&id)));
        }
    }

    /// Returns how many. One that comes back reports its applications, and so hears again of their ends.
    pub(crate) fn forget_departed_nodes(&self) -> usize {
        let has_departed = |id: &String, node: &mut NodeRuns| {
            node.runs.is_empty() && self.active.last_heartbeat(id).is_none()
        };
        lock(&self.live).nodes.extract_if(has_departed).count()
    }

    fn output(&self, id: ContainerId) -> Option<Arc<Output>> {
        lock(&self.live).outputs.get(&id).map(|(_, output)| Arc::clone(output))
    }
}

impl RemoteOutput for RemoteRuns {
    /// Nothing is fetched while nobody looks, until a run ends.
    fn refresh(&self, containers: Vec<ContainerId>) -> BoxFuture<'_, ()> {
        let outputs: Vec<_> = containers.into_iter().filter_map(|id| self.output(id)).collect();
        let since = Instant::now() - REFRESH_INTERVAL;
        Box::pin(async move {
            if !outputs.is_empty() {
                let copies = stream::iter(outputs)
                    .for_each_concurrent(COPIES_AT_ONCE, move |output| output.refresh(since));
                // Spawned, so that it goes on when the reader does not.
                let _ = timeout(REFRESH_PATIENCE, self.active.spawn(copies)).await;
            }
        })
    }

    fn contains(&self, id: ContainerId) -> bool {
        lock(&self.live).outputs.contains_key(&id)
    }

    fn fetches_earlier(&self) -> bool {
        self.fetches_earlier.load(Ordering::Acquire)
    }

    fn has_any_of(&self, app: AppId) -> bool {
        has_any_of(&lock(&self.live).outputs, app)
    }
}

fn has_any_of<T>(runs: &BTreeMap<ContainerId, T>, app: AppId) -> bool {
    runs.range(app.attempt(0).container(0)..).next().is_some_and(|(id, _)| id.app() == app)
}

impl Live {
    fn run(&mut self, id: ContainerId) -> Option<&mut Run> {
        self.nodes.get_mut(&self.outputs.get(&id)?.0)?.runs.get_mut(&id)
    }

    /// Notes that its processes have gone. Returns whether it was past its time limit, unless it had ended before.
    fn end(&mut self, id: ContainerId) -> Option<bool> {
        let run = self.run(id)?;
        run.gpus.clear();
        run.running.take().map(|_| run.is_overdue.load(Ordering::Relaxed))
    }
}

async fn stop_after(
    limit: Duration,
    active: Arc<Active>,
    id: ContainerId,
    is_overdue: Arc<AtomicBool>,
) {
    sleep(limit).await;
    is_overdue.store(true, Ordering::Relaxed);
    let mut signal = Signal::Terminate;
    // Repeated, because a node drops a signal for a container that it has not started yet.
    loop {
        if active.signal_overdue(id, signal).await.is_ok() {
            signal = Signal::Kill;
        }
        sleep(GRACE).await;
    }
}
