//! The engine's own timings and counts.

use std::sync::Arc;
use std::time::Duration;

use warpline_core::Millis;
use warpline_metrics::Timings;

#[derive(Clone, Debug, Default)]
pub struct Stats {
    pub timings: Timings,
    /// Commands that wait for the scheduler thread now.
    pub queued: usize,
    /// How long the disk has kept a batch waiting, once that is too long to be mere slowness.
    pub stalled: Option<Duration>,
    /// Reloads that were accepted.
    pub reloads: u64,
    pub reload_failures: u64,
    /// Set if the last reload was refused.
    pub refused_reload: Option<Arc<RefusedReload>>,
    pub awaiting_restart: Vec<PendingSetting>,
    pub config_version: u64,
    /// On the data folder's disk.
    pub free_bytes: u64,
}

#[derive(Debug)]
pub struct RefusedReload {
    pub at: Millis,
    pub by: String,
    pub errors: String,
}

/// A setting that only a restart puts in force, and the reload that first changed it.
#[derive(Clone, Debug)]
pub struct PendingSetting {
    pub key: &'static str,
    pub version: u64,
    pub at: Millis,
    pub by: String,
}
