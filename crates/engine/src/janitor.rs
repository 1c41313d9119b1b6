//! Chores that touch the disk, kept off the scheduler thread.

use std::sync::atomic::Ordering;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError};

use crate::backups::Backups;
use crate::configuration::Watch;
use crate::history;
use crate::state::Shared;

const INTERVAL: Duration = Duration::from_secs(1);
/// While history is far over its limits.
const SHORT_INTERVAL: Duration = Duration::from_millis(5);

/// Returns when `stopped` loses its sender.
pub(crate) fn run(shared: &Shared, stopped: &Receiver<()>) {
    let mut watch = Watch::default();
    let mut backups = Backups::new(&shared.data_dir);
    let mut pause = INTERVAL;
    if shared.config.load().failover.is_some() {
        history::remove_orphaned_logs(shared);
    }
    while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
        if let Ok(free_bytes) = shared.store.free_bytes() {
            shared.free_bytes.store(free_bytes, Ordering::Relaxed);
        }
        if let Some(wait) = shared.stalled() {
            tracing::error!(
                "nothing is answered: the disk, or in a pair ZooKeeper, has not synced for {} s",
                wait.as_secs()
            );
            continue;
        }
        backups.make_if_due(shared);
        watch.reload_if_changed(shared);
        let more = history::prune(shared).unwrap_or_else(|error| {
            tracing::warn!("cannot remove old applications: {error}");
            false
        });
        pause = if more { SHORT_INTERVAL } else { INTERVAL };
    }
}
