//! The folder that YARN gives a master for its logs.
//!
//! It is outside the data folder, which another account cannot enter and in which nothing would cap it.
//! What the master puts there is moved to its two logs.

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;

use rustix::fs::{Mode, OFlags, openat};
use tempfile::TempDir;

use super::account::{Account, Ids};
use super::files::act_as;
use super::relay::Relay;

/// Dropping it removes it.
pub(super) struct LogDir {
    folder: TempDir,
    handle: File,
    owner: Option<Ids>,
}

impl Drop for LogDir {
    /// With the master's rights, since it may have moved there what it could not remove itself.
    fn drop(&mut self) {
        self.folder.disable_cleanup(true);
        let _ = act_as(self.owner.as_ref(), || fs::remove_dir_all(self.folder.path()));
    }
}

/// Which of the two logs a file belongs in, as a place in [`Stream::BOTH`](crate::Stream::BOTH).
fn log_for(name: &str) -> usize {
    usize::from(name.ends_with("err"))
}

impl LogDir {
    /// Each of `names` that is meant for a standard output or error leads to the opener's own.
    pub(super) fn create(names: &[String], account: Option<&Account>) -> io::Result<Self> {
        let private = Permissions::from_mode(0o700);
        let folder =
            tempfile::Builder::new().prefix("warpline-logs-").permissions(private).tempdir()?;
        let is_stream = |name: &&String| {
            (name.ends_with("out") || name.ends_with("err")) && !name.contains('/')
        };
        for name in names.iter().filter(is_stream) {
            // A name may come twice.
            let _ =
                symlink(format!("/proc/self/fd/{}", log_for(name) + 1), folder.path().join(name));
        }
        let handle = File::open(folder.path())?;
        account.iter().try_for_each(|account| account.hand_over(&handle))?;
        Ok(Self { folder, handle, owner: account.map(Account::ids) })
    }

    pub(super) fn path(&self) -> &Path {
        self.folder.path()
    }

    pub(super) fn empty_into(self, relays: &mut [Relay; 2]) {
        let entries = fs::read_dir(self.path()).into_iter().flatten().flatten();
        let mut names: Vec<_> = entries.map(|entry| entry.file_name()).collect();
        names.sort();
        let owner = self.handle.metadata().map(|folder| folder.uid()).ok();
        for name in names {
            // We may be root, and must read nothing for the master that is not its own.
            let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
            if let Ok(file) = openat(&self.handle, &name, flags, Mode::empty()).map(File::from)
                && let Ok(facts) = file.metadata()
                && facts.is_file()
                && facts.len() > 0
                && Some(facts.uid()) == owner
            {
                let name = name.to_string_lossy();
                let title = format!("\n==> {name} <==\n");
                relays[log_for(&name)].append(title.as_bytes().chain(file.take(facts.len())));
            }
        }
    }
}
