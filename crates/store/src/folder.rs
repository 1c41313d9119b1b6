//! The store's folder: its lock, and whole-folder copies.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::fs::{CWD, RenameFlags};

use crate::StoreError;

/// A process that was just killed, or a child that it was forking, may hold a lock for a moment.
const LOCK_PATIENCE: Duration = Duration::from_millis(500);

/// An exclusive lock on a folder or a file, held until it is dropped.
#[derive(Debug)]
pub(crate) struct Lock(File);

impl Lock {
    pub(crate) fn folder(dir: &Path) -> Result<Self, StoreError> {
        Self::acquire(dir, dir, LOCK_PATIENCE)
    }

    pub(crate) fn acquire(dir: &Path, path: &Path, patience: Duration) -> Result<Self, StoreError> {
        let file = File::open(path).map_err(StoreError::io("open", path))?;
        let deadline = Instant::now() + patience;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self(file)),
                Err(TryLockError::Error(error)) => return Err(StoreError::io("lock", path)(error)),
                Err(TryLockError::WouldBlock) if Instant::now() >= deadline => {
                    return Err(StoreError::InUse { dir: dir.to_owned() });
                }
                Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(5)),
            }
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a forked child shares the descriptor.
        let _ = self.0.unlock();
    }
}

/// Makes a folder that only its owner can read: the store holds keys and users' environments.
pub(crate) fn create_private(dir: &Path) -> Result<(), StoreError> {
    if dir.is_dir() {
        return Ok(());
    }
    let created = DirBuilder::new().recursive(true).mode(0o700).create(dir);
    created.map_err(StoreError::io("create", dir))?;
    sync_path(&dir.join(".."))
}

pub(crate) fn sync_path(path: &Path) -> Result<(), StoreError> {
    File::open(path).and_then(|file| file.sync_all()).map_err(StoreError::io("sync", path))
}

pub(crate) fn sync_tree(path: &Path) -> Result<(), StoreError> {
    if path.is_dir() {
        for entry in fs::read_dir(path).map_err(StoreError::io("list", path))? {
            sync_tree(&entry.map_err(StoreError::io("list", path))?.path())?;
        }
    }
    sync_path(path)
}

pub(crate) fn remove_tree(path: &Path) -> Result<(), StoreError> {
    match fs::remove_dir_all(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(StoreError::io("remove", path)(error))
        }
        _ => Ok(()),
    }
}

/// Makes the folder `to` like `from`, and has `copy` make each file.
pub(crate) fn copy_tree(
    from: &Path,
    to: &Path,
    copy: &mut impl FnMut(&Path, &Path) -> io::Result<()>,
) -> io::Result<()> {
    if !from.is_dir() {
        return copy(from, to);
    }
    fs::create_dir(to)?;
    fs::read_dir(from)?.try_for_each(|entry| {
        let name = entry?.file_name();
        copy_tree(&from.join(&name), &to.join(&name), copy)
    })
}

/// The bytes that can still be written to the file system of `dir`.
pub(crate) fn free_bytes(dir: &Path) -> Result<u64, StoreError> {
    let space = rustix::fs::statvfs(dir).map_err(|e| StoreError::io("measure", dir)(e.into()))?;
    Ok(space.f_bavail.saturating_mul(space.f_frsize))
}

/// Swaps two folders in one step.
pub(crate) fn exchange(one: &Path, other: &Path) -> Result<(), StoreError> {
    rustix::fs::renameat_with(CWD, one, CWD, other, RenameFlags::EXCHANGE)
        .map_err(|errno| StoreError::io("replace", one)(errno.into()))?;
    sync_path(&one.join(".."))
}
