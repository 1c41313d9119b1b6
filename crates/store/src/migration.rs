//! Bringing a store of an earlier format to this one.
//!
//! The new store is written beside the old one's files, which are only read. One rename marks it
//! finished. Before that a kill leaves the old store; after it, whoever comes next ends the move.

use std::fs;
use std::path::Path;

use crate::folder::{self, Lock};
use crate::on_disk::OnDisk;
use crate::stamp::{self, Stamp};
use crate::{FORMAT, Store, StoreError, database, secrets};

const DRAFT: &str = "migrating";
const FINISHED: &str = "migrated";

/// Writes all that the first store holds into the second, which is new and of this format.
pub type Migration = fn(&Store, &Store) -> Result<(), StoreError>;

impl Store {
    /// Migrates the store in `dir` if it is of an earlier format, and returns that format.
    pub fn migrate(dir: &Path, migration: Migration) -> Result<Option<u8>, StoreError> {
        if !dir.is_dir() {
            return Ok(None);
        }
        let _lock = lock(dir)?;
        let stamp = Stamp::read(dir)?.filter(|stamp| stamp.commit > 0 && stamp.format < FORMAT);
        let Some(Stamp { format, .. }) = stamp else { return Ok(None) };
        let draft = dir.join(DRAFT);
        OnDisk::inspect_locked(dir, |old| write_draft(old, migration, |_| ()))??;
        folder::sync_tree(&draft)?;
        rename(&draft, &dir.join(FINISHED))?;
        folder::sync_path(dir)?;
        put_in_place(dir).map(|()| Some(format))
    }

    /// As [`inspect`](Self::inspect), but `read` sees the store as it would be after its migration.
    pub fn inspect_migrated<T>(
        dir: &Path,
        migration: Migration,
        read: impl FnOnce(&Self) -> T,
    ) -> Result<T, StoreError> {
        Self::inspect(dir, |store| {
            if store.format() == FORMAT {
                return Ok(read(store));
            }
            let outcome = write_draft(store, migration, read)?;
            folder::remove_tree(&dir.join(DRAFT)).map(|()| outcome)
        })?
    }
}

/// Locks a store's folder, and leaves one whole store in it.
pub(crate) fn lock(dir: &Path) -> Result<Lock, StoreError> {
    let lock = Lock::folder(dir)?;
    folder::remove_tree(&dir.join(DRAFT))?;
    put_in_place(dir)?;
    Ok(lock)
}

fn write_draft<T>(
    old: &Store,
    migration: Migration,
    read: impl FnOnce(&Store) -> T,
) -> Result<T, StoreError> {
    let draft = old.dir().join(DRAFT);
    let outcome = Store::open(&draft).and_then(|new| {
        let outcome = migration(old, &new).map(|()| read(&new));
        new.close();
        outcome
    });
    outcome.inspect_err(|_| drop(folder::remove_tree(&draft)))
}

/// May be repeated from any point. The stamp goes first, so that the old release refuses the mixture.
fn put_in_place(dir: &Path) -> Result<(), StoreError> {
    let finished = dir.join(FINISHED);
    if !finished.exists() {
        return Ok(());
    }
    for name in [stamp::FILE_NAME, secrets::FILE_NAME, database::FOLDER] {
        let (new, old) = (finished.join(name), dir.join(name));
        if new.is_dir() {
            folder::remove_tree(&old)?;
        }
        if new.exists() {
            rename(&new, &old)?;
        }
    }
    folder::sync_path(dir)?;
    folder::remove_tree(&finished)
}

fn rename(from: &Path, to: &Path) -> Result<(), StoreError> {
    fs::rename(from, to).map_err(StoreError::io("rename", from))
}
