//! A second image of sled's folder. Sled overwrites whatever it cannot read, so it is never let
//! near the only image of a database that may be damaged.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use crate::{StoreError, folder};

/// An image on the disk leaves at least this much to the store and to whatever runs.
const ROOM_LEFT: u64 = 256 << 20;

/// Removed when it is dropped.
pub(crate) struct Spare {
    pub(crate) home: PathBuf,
    /// The main file, where the disk has no room for it.
    memory: Option<File>,
}

impl Spare {
    /// Makes an image in `home` of the folder of `main_file`.
    pub(crate) fn make(main_file: &Path, home: PathBuf) -> Result<Self, StoreError> {
        let original = main_file.parent().expect("a file has a folder");
        folder::remove_tree(&home)?;
        let size = main_file.metadata().map_err(StoreError::io("measure", main_file))?.len();
        let has_room = folder::free_bytes(original)? >= size + ROOM_LEFT;
        let mut spare = Self { home, memory: None };
        spare.fill(original, main_file, has_room).map_err(StoreError::io("read", original))?;
        Ok(spare)
    }

    pub(crate) fn is_on_disk(&self) -> bool {
        self.memory.is_none()
    }

    fn fill(&mut self, original: &Path, main_file: &Path, has_room: bool) -> io::Result<()> {
        folder::copy_tree(original, &self.home, &mut |from, to| {
            if has_room || from != main_file {
                return fs::copy(from, to).map(drop);
            }
            let memory = rustix::fs::memfd_create("store", rustix::fs::MemfdFlags::CLOEXEC)?;
            let memory = self.memory.insert(memory.into());
            io::copy(&mut File::open(from)?, memory)?;
            std::os::unix::fs::symlink(format!("/proc/self/fd/{}", memory.as_raw_fd()), to)
        })
    }
}

impl Drop for Spare {
    fn drop(&mut self) {
        // What is left is removed before the next one is made.
        let _ = folder::remove_tree(&self.home);
    }
}
