//! Reloads when a watched file changes, as the fair scheduler does with its allocation file.

use std::path::PathBuf;
use std::time::{Duration, Instant, SystemTime};

use super::reload;
use crate::state::Shared;
use crate::{Candidate, lock};

/// A change must be this old before it is read, so that a file is not caught half written.
const SETTLE_TIME: Duration = Duration::from_millis(900);

type Fingerprint = Vec<(PathBuf, Option<(SystemTime, u64)>)>;

#[derive(Default)]
pub(crate) struct Watch {
    /// The files as they were when last dealt with, so that a broken one is reported once.
    handled: Fingerprint,
    changed: Option<(Fingerprint, Instant)>,
}

fn fingerprint(shared: &Shared) -> Fingerprint {
    let paths: Vec<PathBuf> =
        lock(&shared.versions).files().files().map(|(path, _)| path.to_owned()).collect();
    let stat = |path: PathBuf| {
        let metadata = path.metadata().ok();
        (path, metadata.and_then(|metadata| Some((metadata.modified().ok()?, metadata.len()))))
    };
    paths.into_iter().map(stat).collect()
}

impl Watch {
    pub(crate) fn reload_if_changed(&mut self, shared: &Shared) {
        if !shared.config.load().watch {
            return;
        }
        let current = fingerprint(shared);
        match self.changed.take() {
            _ if current == self.handled => {}
            Some((seen, since)) if seen == current && since.elapsed() >= SETTLE_TIME => {
                self.handled = current;
                // Someone may have reloaded by hand meanwhile.
                let differs = lock(&shared.versions).files().changed_on_disk();
                if differs {
                    // A failure is logged and counted.
                    let _ = reload(shared, Candidate::Disk, "file watch");
                }
            }
            Some((seen, since)) if seen == current => self.changed = Some((seen, since)),
            _ => self.changed = Some((current, Instant::now())),
        }
    }
}
