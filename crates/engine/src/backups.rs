//! Regular backups in the data folder. Sled cannot repair itself, so there should always be one.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant, SystemTime};

use crate::EngineError;
use crate::apps::MIN_FREE_BYTES;
use crate::error::Result;
use crate::state::Shared;

const KEPT: usize = 3;
const EXTENSION: &str = "backup";
/// Nodes are reporting just after a start, and need the processor and the disk more.
const SOONEST: Duration = Duration::from_secs(60);

fn folder(data_dir: &Path) -> PathBuf {
    data_dir.join("backups")
}

/// Oldest first.
fn list(data_dir: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder(data_dir)).into_iter().flatten().flatten();
    // Files that somebody else has put there are not ours to count or remove.
    let is_ours = |path: &PathBuf| {
        path.extension() == Some(EXTENSION.as_ref())
            && path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("auto-"))
    };
    let mut backups: Vec<_> = entries.map(|entry| entry.path()).filter(is_ours).collect();
    backups.sort();
    backups
}

/// The last backup that a server made by itself in this data folder.
pub fn latest_backup(data_dir: &Path) -> Option<PathBuf> {
    list(data_dir).pop()
}

pub(crate) struct Backups {
    /// When one was last due, or else the start.
    last_turn: Instant,
    /// How old the latest one was at `last_turn`.
    age_then: Duration,
    commit_saved: Option<u64>,
}

impl Backups {
    pub(crate) fn new(data_dir: &Path) -> Self {
        let age = latest_backup(data_dir)
            .and_then(|path| path.metadata().ok()?.modified().ok()?.elapsed().ok());
        Self {
            last_turn: Instant::now(),
            age_then: age.unwrap_or(Duration::MAX),
            commit_saved: None,
        }
    }

    pub(crate) fn make_if_due(&mut self, shared: &Shared) {
        let Some(interval) = shared.config.load().history.backup_interval else { return };
        let wait = interval.saturating_sub(self.age_then).max(SOONEST.min(interval));
        if self.last_turn.elapsed() < wait
            || self.commit_saved == Some(shared.store.summary().commit)
        {
            return;
        }
        (self.last_turn, self.age_then) = (Instant::now(), Duration::ZERO);
        match make(shared) {
            Ok(commit) => self.commit_saved = Some(commit),
            Err(error) => tracing::error!("the regular backup was not made: {error}"),
        }
    }
}

/// Returns the commit that it holds.
fn make(shared: &Shared) -> Result<u64> {
    let failed = |error| EngineError::io("write in the folder `backups`")(error);
    let (folder, earlier) = (folder(&shared.data_dir), list(&shared.data_dir));
    let last_size = earlier.last().and_then(|path| path.metadata().ok()).map_or(0, |it| it.len());
    // It must not be what fills the disk.
    if shared.free_bytes.load(Ordering::Relaxed) < 2 * (last_size + MIN_FREE_BYTES) {
        return Err(failed(io::ErrorKind::StorageFull.into()));
    }
    DirBuilder::new().recursive(true).mode(0o700).create(&folder).map_err(failed)?;
    let draft = folder.join("draft");
    // A copy keeps the mode, and the folder's does not go with it.
    let file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft);
    let file = file.map_err(failed)?;
    let summary = shared.store.backup(&file).inspect_err(|_| drop(fs::remove_file(&draft)))?;
    let time = humantime::format_rfc3339_seconds(SystemTime::now()).to_string().replace(':', "");
    let path = folder.join(format!("auto-{time}.{EXTENSION}"));
    let put_in_place = || {
        file.sync_all()?;
        fs::rename(&draft, &path)?;
        File::open(&folder)?.sync_all()?;
        earlier
            .iter()
            .rev()
            .filter(|old| **old != path)
            .skip(KEPT - 1)
            .try_for_each(fs::remove_file)
    };
    put_in_place().map_err(failed)?;
    Ok(summary.commit)
}
