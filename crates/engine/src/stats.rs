//! The engine's own timings and counts.

use std::time::Duration;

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
    pub last_reload_failed: bool,
    pub config_version: u64,
    /// On the data folder's disk.
    pub free_bytes: u64,
}
