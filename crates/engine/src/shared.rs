//! What handles and the engine's threads share, and the way to the scheduler thread.

use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock};
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use crossbeam_channel::{Sender, TrySendError};
use tokio::sync::{broadcast, oneshot, watch};
use warpline_config::Config;
use warpline_core::{AppId, Policy, Resources};
use warpline_node::Logs;
use warpline_store::{Store, StoreError};

use crate::clock::Clock;
use crate::configuration::Versions;
use crate::error::Result;
use crate::forecasts::Forecasts;
use crate::lookup::Lookups;
use crate::nodes::NodeLink;
use crate::reservations::PlannerLink;
use crate::state::State;
use crate::{EngineError, Event, Stats, Submitted};

/// The channel's size. Past it even nodes and masters are told to come back.
pub(crate) const MAX_QUEUED: usize = 32_768;
/// Clients are turned away well before that, so that heartbeats go on under overload.
const MAX_QUEUED_FOR_CLIENTS: usize = 8_192;
const STALL: Duration = Duration::from_secs(10);

pub(crate) type Work = Box<dyn FnOnce(&mut State) + Send>;
pub(crate) type Compose = Box<dyn Fn(&Config) -> Box<dyn Policy> + Send + Sync>;

pub(crate) struct Command {
    pub(crate) sent: Instant,
    pub(crate) work: Work,
}

impl Command {
    pub(crate) fn new(work: impl FnOnce(&mut State) + Send + 'static) -> Self {
        Self { sent: Instant::now(), work: Box::new(work) }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Caller {
    Client,
    /// A node or a master, whose silence would cost running work.
    Cluster,
}

/// What the scheduler thread leaves after each turn, for callers that do not wait.
#[derive(Default)]
pub(crate) struct Published {
    pub(crate) stats: Stats,
    pub(crate) max_allocation: Resources,
    pub(crate) recovering: bool,
    /// When each batch that the store has yet to report was handed to it.
    pub(crate) unsynced: VecDeque<Instant>,
}

pub(crate) struct Shared {
    pub(crate) commands: Sender<Command>,
    pub(crate) planner: PlannerLink,
    pub(crate) store: Store,
    pub(crate) config: ArcSwap<Config>,
    pub(crate) started_with: Arc<Config>,
    pub(crate) compose: Compose,
    /// Held for the whole of a reload, so that reloads take turns.
    pub(crate) versions: Mutex<Versions>,
    pub(crate) data_dir: PathBuf,
    pub(crate) clock: Arc<dyn Clock>,
    /// The part of the steady clock's count from before the start, or while the server was paused.
    pub(crate) unattended: AtomicU64,
    pub(crate) cluster_timestamp: u64,
    pub(crate) epoch: u32,
    /// The sequence number of the last application id that was handed out.
    pub(crate) last_sequence: AtomicU32,
    /// The number of the last batch that went through the store and has been let out.
    pub(crate) released: AtomicU64,
    pub(crate) free_bytes: AtomicU64,
    pub(crate) links: RwLock<HashMap<String, Arc<NodeLink>>>,
    pub(crate) embedded_node: Option<String>,
    pub(crate) logs: Logs,
    pub(crate) lookups: Lookups,
    pub(crate) forecasts: Forecasts,
    /// The applications in memory, so that a check of access need not ask the scheduler.
    pub(crate) submitted: Mutex<HashMap<AppId, Submitted>>,
    /// The first write that failed. Memory is then ahead of the disk, so nothing more is answered.
    pub(crate) failure: watch::Sender<Option<StoreError>>,
    pub(crate) events: broadcast::Sender<Event>,
    pub(crate) published: Mutex<Published>,
}

/// The caller's end of a command.
pub(crate) type Answer<T> = oneshot::Sender<Result<T>>;

impl Shared {
    pub(crate) fn send(&self, caller: Caller, command: Command) -> Result<()> {
        if caller == Caller::Client && self.commands.len() >= MAX_QUEUED_FOR_CLIENTS {
            return Err(EngineError::Overloaded);
        }
        self.commands.try_send(command).map_err(|refused| match refused {
            TrySendError::Full(_) => EngineError::Overloaded,
            TrySendError::Disconnected(_) => EngineError::Stopped,
        })
    }

    /// For news that must not be dropped.
    pub(crate) async fn send_patiently(&self, mut command: Command) {
        while let Err(TrySendError::Full(refused)) = self.commands.try_send(command) {
            command = refused;
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    /// Runs `work` on the scheduler thread, which must see to it that the answer is given.
    pub(crate) async fn ask<T: Send + 'static>(
        &self,
        caller: Caller,
        work: impl FnOnce(&mut State, Answer<T>) + Send + 'static,
    ) -> Result<T> {
        let (answer, reply) = oneshot::channel();
        self.send(caller, Command::new(move |state| work(state, answer)))?;
        reply.await.unwrap_or(Err(EngineError::Stopped))
    }

    /// Runs `work` before this batch is scheduled, and answers once the batch is durable.
    pub(crate) async fn call<T: Send + 'static>(
        &self,
        caller: Caller,
        work: impl FnOnce(&mut State) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.ask(caller, move |state, answer| state.answer(answer, work)).await
    }

    /// As `call`, but after this batch is scheduled.
    pub(crate) async fn read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut State) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.ask(Caller::Client, move |state, answer| state.answer_after_scheduling(answer, work))
            .await
    }

    /// As `call`, from a thread that may block.
    pub(crate) fn call_blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut State) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (answer, reply) = oneshot::channel();
        let command = Command::new(move |state| state.answer(answer, work));
        self.commands.send(command).map_err(|_| EngineError::Stopped)?;
        reply.blocking_recv().unwrap_or(Err(EngineError::Stopped))
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.failure.borrow().is_some()
    }

    pub(crate) fn published(&self) -> MutexGuard<'_, Published> {
        lock(&self.published)
    }

    pub(crate) fn stalled(&self) -> Option<Duration> {
        self.published().unsynced.front().map(Instant::elapsed).filter(|wait| *wait > STALL)
    }

    /// For how long nodes could have been heard, which neither a pause nor the wall clock changes.
    pub(crate) fn uptime_millis(&self) -> u64 {
        self.clock.steady().saturating_sub(self.unattended.load(Ordering::Relaxed))
    }
}

/// A panic on any of the engine's threads ends the process, so poison carries no news.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs work that touches the disk, off the async runtime.
pub(crate) async fn unblock<T: Send + 'static>(
    shared: &Arc<Shared>,
    work: impl FnOnce(&Shared) -> Result<T> + Send + 'static,
) -> Result<T> {
    let shared = Arc::clone(shared);
    tokio::task::spawn_blocking(move || work(&shared)).await.unwrap_or(Err(EngineError::Stopped))
}
