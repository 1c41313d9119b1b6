//! The handle: starting and stopping, and what can be known without asking the scheduler.

use std::collections::BTreeMap;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Instant;

use crossbeam_channel::Sender;
use tokio::sync::broadcast;
use warpline_config::Config;
use warpline_core::{AppId, ContainerId, Policy, Resources};
use warpline_node::Stream;
use warpline_store::{Batch, Store, StoreError};

use crate::clock::{Clock, SystemClock};
use crate::error::Result;
use crate::shared::{Caller, Command, Compose, Shared, lock};
use crate::state::{State, start_analyst};
use crate::{EngineError, Event, Stats, janitor, nodes, recovery};

pub struct Options {
    pub(crate) config: Config,
    pub(crate) data_dir: PathBuf,
    pub(crate) compose: Compose,
    pub(crate) clock: Arc<dyn Clock>,
    /// Variables for every process on the embedded node, unless its own environment has them.
    pub run_env: BTreeMap<String, String>,
}

impl Options {
    /// `compose` makes the policy that a configuration names, at the start and at each reload.
    pub fn new(
        config: Config,
        data_dir: impl Into<PathBuf>,
        compose: impl Fn(&Config) -> Box<dyn Policy> + Send + Sync + 'static,
    ) -> Self {
        let (data_dir, compose) = (data_dir.into(), Box::new(compose));
        let clock = Arc::new(SystemClock(Instant::now()));
        Self { config, data_dir, compose, clock, run_env: BTreeMap::new() }
    }
}

/// A running scheduler. Clones share it.
///
/// An async method answers only once everything that it changed, or saw, is on the disk. Once a
/// write has [failed](Self::failed) it answers nothing. If one of its threads panics, the process exits.
#[derive(Clone)]
pub struct Engine {
    pub(crate) shared: Arc<Shared>,
    pub(crate) threads: Arc<Mutex<Option<Threads>>>,
}

pub(crate) struct Threads {
    /// Dropping this stops the planner and the janitor, which then stops the scheduler thread.
    running: Sender<()>,
    handles: [JoinHandle<()>; 2],
}

impl Engine {
    /// Brings back what the store holds, and starts scheduling.
    pub fn start(store: Store, options: Options) -> Result<Self> {
        let (mut state, commands, planner) = recovery::recover(store, options)?;
        let shared = Arc::clone(&state.shared);
        state.analyst = Some(start_analyst(&shared)?);
        let scheduler = spawn("scheduler", move || state.run(commands))?;
        let (running, stopped) = crossbeam_channel::bounded(0);
        let for_planner = stopped.clone();
        let planner = spawn("planner", move || planner.run(&for_planner))?;
        let for_janitor = Arc::clone(&shared);
        let janitor = spawn("janitor", move || {
            janitor::run(&for_janitor, &stopped);
            let _ = planner.join();
            let _ = for_janitor.commands.send(Command::new(|state| state.stopping = true));
        })?;
        let threads = Threads { running, handles: [janitor, scheduler] };
        Ok(Self { shared, threads: Arc::new(Mutex::new(Some(threads))) })
    }

    /// Resolves when a write has failed. All that was acknowledged is stored, and it is left to [`stop`](Self::stop) it.
    pub async fn failed(&self) -> StoreError {
        let mut failure = self.shared.failure.subscribe();
        let first = failure.wait_for(Option::is_some).await.ok().and_then(|first| first.clone());
        first.expect("we hold the sender")
    }

    /// [Stops](Self::stop), and closes the store.
    pub fn shutdown(&self) {
        self.stop();
        self.shared.store.close();
    }

    /// Answers what has been asked, and never writes again: another engine may have the store. Containers go on running.
    pub fn stop(&self) {
        let mut threads = lock(&self.threads);
        if let Some(Threads { running, handles }) = threads.take() {
            drop(running);
            handles.into_iter().for_each(|handle| drop(handle.join()));
        }
    }

    /// The configuration in force.
    pub fn config(&self) -> Arc<Config> {
        self.shared.config.load_full()
    }

    /// When this server started, and the first part of the application ids that it makes.
    pub fn cluster_timestamp(&self) -> u64 {
        self.shared.cluster_timestamp
    }

    /// Raised at each start, so that container ids never repeat.
    pub fn epoch(&self) -> u32 {
        self.shared.epoch
    }

    pub fn new_app_id(&self) -> AppId {
        let sequence = self.shared.last_sequence.fetch_add(1, Ordering::Relaxed).wrapping_add(1);
        AppId::new(self.shared.cluster_timestamp, sequence)
    }

    /// The largest container that would be accepted.
    pub fn max_allocation(&self) -> Resources {
        self.shared.published().max_allocation.clone()
    }

    /// Whether grants still wait for the nodes that were known before the restart.
    pub fn is_recovering(&self) -> bool {
        self.shared.published().recovering
    }

    pub fn stats(&self) -> Stats {
        let mut stats = self.shared.published().stats.clone();
        stats.stalled = self.shared.stalled();
        stats.queued = self.shared.commands.len();
        stats.free_bytes = self.shared.free_bytes.load(Ordering::Relaxed);
        stats
    }

    pub fn subscribe(&self) -> broadcast::Receiver<Event> {
        self.shared.events.subscribe()
    }

    /// For reading tables of one's own. Write them with [`write`](Self::write).
    pub fn store(&self) -> &Store {
        &self.shared.store
    }

    /// Stores records in tables of one's own.
    pub async fn write(&self, batch: Batch) -> Result<()> {
        self.shared.call(Caller::Cluster, State::storing(batch)).await
    }

    /// The embedded node's id, if it is on.
    pub fn embedded_node(&self) -> Option<&str> {
        self.shared.embedded_node.as_deref()
    }

    /// Where the embedded node keeps a container's output.
    pub fn log_path(&self, container: ContainerId, stream: Stream) -> PathBuf {
        self.shared.logs.path(&nodes::run_id(container), stream)
    }
}

/// Starts a thread whose panic ends the process, rather than leave it serving stale state.
pub(crate) fn spawn(
    name: &'static str,
    work: impl FnOnce() + Send + 'static,
) -> Result<JoinHandle<()>> {
    let guarded = move || {
        if catch_unwind(AssertUnwindSafe(work)).is_err() {
            // Its state cannot be trusted, and the panic has printed its own message.
            let _ =
                writeln!(std::io::stderr(), "stopping: the {name} thread panicked, which is a bug");
            std::process::exit(1)
        }
    };
    let thread = std::thread::Builder::new().name(name.into());
    thread.spawn(guarded).map_err(EngineError::io("start a thread"))
}
