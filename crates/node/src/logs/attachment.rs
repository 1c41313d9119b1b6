//! Whether a reader is attached to a job, so that its runs wait rather than have unread output cut.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_NOW, utimensat};

/// A file among the job's logs, so that it outlives the server. Its age tells whether the reader has gone.
#[derive(Clone, Debug)]
pub struct Attachment(PathBuf);

impl Attachment {
    /// How long a reader may be silent.
    pub const LEASE: Duration = Duration::from_secs(60);

    pub(super) fn in_folder(folder: &Path) -> Self {
        Self(folder.join("attached"))
    }

    pub fn begin(&self) -> io::Result<()> {
        self.0.parent().map(super::create_private).transpose()?;
        File::create(&self.0).map(drop)
    }

    /// For a job that was refused, whose folder nothing else would remove.
    pub fn cancel(&self) {
        let _ = fs::remove_file(&self.0);
        let _ = self.0.parent().map(fs::remove_dir);
    }

    /// Does nothing unless it has begun.
    pub fn renew(&self) {
        // Both times: setting one alone would pass for new output with those who watch the folder.
        let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
        let times = Timestamps { last_access: now, last_modification: now };
        let _ = utimensat(CWD, &self.0, &times, AtFlags::empty());
    }

    pub(crate) fn holds(&self) -> bool {
        let renewed = self.0.metadata().and_then(|file| file.modified());
        renewed.is_ok_and(|at| at.elapsed().unwrap_or_default() < Self::LEASE)
    }
}
