//! Records that must be gone from the disk once they are deleted.
//!
//! Sled leaves deleted bytes in its file. So each record of a secret table is encrypted under a key
//! of its own, from a file outside sled, and deleting the record overwrites the key. Keys are made
//! and synced ahead of their use, which costs a commit nothing.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use chacha20::ChaCha20;
use chacha20::cipher::{KeyIvInit, StreamCipher};

use crate::StoreError;
use crate::folder::sync_path;

pub(crate) const FILE_NAME: &str = "keys";
const KEY_BYTES: usize = 32;
const KEYS_MADE_AT_ONCE: u32 = 512;

/// A key's position in the file.
pub(crate) type Slot = u32;
pub(crate) type Key = [u8; KEY_BYTES];

/// Encrypts or decrypts. A key serves one value, so it needs no nonce.
pub(crate) fn apply(key: &Key, bytes: &mut [u8]) {
    ChaCha20::new(key.into(), &[0; 12].into()).apply_keystream(bytes);
}

/// Every key, by slot. A record whose key is missing fails its checksum.
pub(crate) fn read_keys(dir: &Path) -> Result<Vec<Key>, StoreError> {
    let path = dir.join(FILE_NAME);
    match fs::read(&path) {
        Ok(bytes) => Ok(bytes.as_chunks().0.to_vec()),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(StoreError::io("read", &path)(error)),
    }
}

/// The writer's supply of keys.
pub(crate) struct KeyFile {
    file: File,
    path: PathBuf,
    slots: Slot,
    ready: Vec<(Slot, Key)>,
    unsynced: Vec<(Slot, Key)>,
}

impl KeyFile {
    /// Overwrites every key that is not in use: a kill may have come just after a deletion.
    pub(crate) fn open(
        dir: &Path,
        slots: usize,
        in_use: &BTreeSet<Slot>,
    ) -> Result<Self, StoreError> {
        let path = dir.join(FILE_NAME);
        let file = File::options().write(true).create(true).truncate(false).mode(0o600).open(&path);
        let file = file.map_err(StoreError::io("open", &path))?;
        if slots == 0 {
            sync_path(dir)?;
        }
        let slots = slots as Slot;
        let mut keys = Self { file, path, slots, ready: Vec::new(), unsynced: Vec::new() };
        keys.replace((0..slots).filter(|slot| !in_use.contains(slot)).collect())?;
        Ok(keys)
    }

    /// A key that is on the disk and has never been used.
    pub(crate) fn take(&mut self) -> Result<(Slot, Key), StoreError> {
        if self.ready.is_empty() {
            let lacking = KEYS_MADE_AT_ONCE.saturating_sub(self.unsynced.len() as u32);
            self.replace((self.slots..self.slots + lacking).collect())?;
            self.slots += lacking;
            self.sync()?;
        }
        Ok(self.ready.pop().expect("some have just been made"))
    }

    /// For keys whose records' deletion is on the disk.
    pub(crate) fn replace(&mut self, mut slots: Vec<Slot>) -> Result<(), StoreError> {
        slots.sort_unstable();
        for run in slots.chunk_by(|one, next| one + 1 == *next) {
            let mut keys = vec![Key::default(); run.len()];
            getrandom::fill(keys.as_flattened_mut())
                .map_err(|error| io::Error::other(error.to_string()))
                .and_then(|()| {
                    let offset = u64::from(run[0]) * KEY_BYTES as u64;
                    self.file.write_all_at(keys.as_flattened(), offset)
                })
                .map_err(StoreError::io("write", &self.path))?;
            self.unsynced.extend(run.iter().copied().zip(keys));
        }
        Ok(())
    }

    pub(crate) fn sync(&mut self) -> Result<(), StoreError> {
        if !self.unsynced.is_empty() {
            self.file.sync_data().map_err(StoreError::io("sync", &self.path))?;
            self.ready.append(&mut self.unsynced);
        }
        Ok(())
    }
}
