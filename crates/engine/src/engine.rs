//! The handle: stopping, and what can be known without asking the scheduler.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use crossbeam_channel::Sender;
use tokio::sync::broadcast;
use warpline_config::Config;
use warpline_core::{AppId, Resources};
use warpline_store::{Batch, Store, StoreError};

use crate::commands::Origin;
use crate::error::Result;
use crate::reservations::PlannerLink;
use crate::state::{Shared, State};
use crate::{Event, Stats, lock};

/// A running scheduler. Clones share it.
///
/// An async method answers only once everything that it changed, or saw, is on the disk. Once a
/// write has [failed](Self::failed) it answers nothing. If one of its threads panics, the process exits.
#[derive(Clone)]
pub struct Engine {
    pub(crate) shared: Arc<Shared>,
    pub(crate) planner: Arc<PlannerLink>,
    pub(crate) threads: Arc<Mutex<Option<Threads>>>,
}

pub(crate) struct Threads {
    /// Dropping this stops the planner and the janitor, which then stops the scheduler thread.
    pub(crate) running: Sender<()>,
    pub(crate) handles: [JoinHandle<()>; 2],
}

impl Engine {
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
        self.shared.call(Origin::Cluster, State::storing(batch)).await
    }

    /// The embedded node's id, if it is on.
    pub fn embedded_node(&self) -> Option<&str> {
        self.shared.embedded_node.as_deref()
    }
}
