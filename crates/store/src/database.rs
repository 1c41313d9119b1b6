//! Sled itself: opening it without trusting it, and reading checked records from it.

use std::ops::RangeBounds;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::StoreError;
use crate::batch::{all_addresses, split_address};
use crate::folder::{self, Lock};
use crate::ledger::{LEDGER_ADDRESS, Ledger};
use crate::record::Header;
use crate::stamp::{self, Stamp};

const FOLDER: &str = "sled";
const COPY_FOLDER: &str = "sled.copy";
/// Fixed when a database is made. See `record` for why it is this large.
const SEGMENT_BYTES: usize = 8 << 20;
/// What is live is in the caller's memory already, so the cache serves only history.
const CACHE_BYTES: u64 = 8 << 20;

pub(crate) fn main_file(dir: &Path) -> PathBuf {
    dir.join(FOLDER).join("db")
}

#[derive(Debug)]
pub(crate) struct Database {
    pub(crate) tree: sled::Db,
    pub(crate) dir: PathBuf,
}

impl Database {
    /// Opens the database of a locked store, or makes it.
    pub(crate) fn open(dir: &Path) -> Result<(Self, Ledger), StoreError> {
        let home = dir.join(FOLDER);
        let Some(stamp) = finished_stamp(dir)? else {
            let stamp = Stamp::create(dir)?;
            folder::remove_tree(&home)?;
            let database = Self::start(dir, &home)?;
            folder::sync_tree(dir)?;
            return Ok((database, Ledger { id: stamp.id, ..Ledger::default() }));
        };
        // Sled overwrites whatever it cannot read, so a refusal must put the original bytes back.
        let copy = set_aside_copy(dir)?;
        let opened = Self::start_checked(dir, &home, stamp);
        if opened.is_err() {
            folder::sync_tree(&copy)?;
            folder::exchange(&home, &copy)?;
        }
        folder::remove_tree(&copy)?;
        opened
    }

    /// Runs `read` on a checked copy of a locked store's database.
    pub(crate) fn inspect<T>(
        dir: &Path,
        read: impl FnOnce(Self, Ledger) -> T,
    ) -> Result<T, StoreError> {
        let stamp = finished_stamp(dir)?.ok_or(StoreError::Missing { dir: dir.to_owned() })?;
        let copy = set_aside_copy(dir)?;
        let outcome = Self::start_checked(dir, &copy, stamp).map(|(db, ledger)| read(db, ledger));
        folder::remove_tree(&copy)?;
        outcome
    }

    fn start(dir: &Path, home: &Path) -> Result<Self, StoreError> {
        let tree = sled::Config::new()
            .path(home)
            .segment_size(SEGMENT_BYTES)
            .cache_capacity(CACHE_BYTES)
            .flush_every_ms(None)
            .open()
            .map_err(|error| StoreError::from_sled("open", dir, error))?;
        Ok(Self { tree, dir: dir.to_owned() })
    }

    fn start_checked(dir: &Path, home: &Path, stamp: Stamp) -> Result<(Self, Ledger), StoreError> {
        let database = without_panic(dir, || Self::start(dir, home))?;
        let ledger = without_panic(dir, || database.check())?;
        if ledger.id != stamp.id {
            return Err(database.damaged("its database belongs to another store"));
        }
        if ledger.summary.commit < stamp.commit {
            return Err(database.damaged(format!(
                "its database ends at commit {}, but {} were made",
                ledger.summary.commit, stamp.commit
            )));
        }
        Ok((database, ledger))
    }

    /// Reads every record, and compares what it finds with the ledger. No write may run meanwhile.
    fn check(&self) -> Result<Ledger, StoreError> {
        let (ledger, mut found) = (self.ledger()?, Ledger::default());
        for record in self.records(all_addresses()) {
            let (address, header, _) = record?;
            found.add(split_address(&address).ok_or_else(|| self.garbled(&address))?.0, header);
        }
        ledger.confirm(&found, &self.dir)?;
        Ok(ledger)
    }

    pub(crate) fn ledger(&self) -> Result<Ledger, StoreError> {
        let bytes = self.get(LEDGER_ADDRESS)?;
        let bytes = bytes.ok_or_else(|| self.damaged("its database has lost all its records"))?;
        Ledger::decode(&bytes).ok_or_else(|| self.damaged("its ledger is garbled"))
    }

    /// Each record's address, header and checked value. No write may run meanwhile.
    pub(crate) fn records<K: AsRef<[u8]>>(
        &self,
        addresses: impl RangeBounds<K>,
    ) -> impl Iterator<Item = Result<(sled::IVec, Header, Vec<u8>), StoreError>> {
        self.tree.range(addresses).map(|entry| {
            let (address, entry) = entry.map_err(|error| self.unreadable(error))?;
            let (header, value) = self.assemble(&address, &entry)?;
            Ok((address, header, value))
        })
    }

    pub(crate) fn get(&self, address: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        let entry = self.tree.get(address).map_err(|error| self.unreadable(error))?;
        entry.map(|entry| Ok(self.assemble(address, &entry)?.1)).transpose()
    }

    pub(crate) fn header(&self, address: &[u8]) -> Result<Option<Header>, StoreError> {
        let entry = self.tree.get(address).map_err(|error| self.unreadable(error))?;
        entry
            .map(|entry| Ok(Header::parse(&entry).ok_or_else(|| self.garbled(address))?.0))
            .transpose()
    }

    fn assemble(&self, address: &[u8], entry: &[u8]) -> Result<(Header, Vec<u8>), StoreError> {
        let (header, first_part) = Header::parse(entry).ok_or_else(|| self.garbled(address))?;
        let mut value = first_part.to_vec();
        for key in header.later_parts(address) {
            let part = self.tree.get(key).map_err(|error| self.unreadable(error))?;
            value.extend_from_slice(&part.ok_or_else(|| self.garbled(address))?);
        }
        if header.matches(address, &value) {
            Ok((header, value))
        } else {
            Err(self.garbled(address))
        }
    }

    fn unreadable(&self, error: sled::Error) -> StoreError {
        StoreError::from_sled("read", &self.dir, error)
    }

    fn garbled(&self, address: &[u8]) -> StoreError {
        self.damaged(format!("the record `{}` fails its checksum", address.escape_ascii()))
    }

    fn damaged(&self, cause: impl Into<String>) -> StoreError {
        StoreError::damaged(&self.dir, cause)
    }
}

/// The stamp of a store that was made to the end, or `None` where nothing was ever acknowledged.
fn finished_stamp(dir: &Path) -> Result<Option<Stamp>, StoreError> {
    match Stamp::read(dir)? {
        None if dir.join(FOLDER).exists() => {
            Err(StoreError::damaged(dir, format!("its file `{}` is missing", stamp::FILE_NAME)))
        }
        stamp => Ok(stamp.filter(|stamp| stamp.commit > 0)),
    }
}

fn set_aside_copy(dir: &Path) -> Result<PathBuf, StoreError> {
    let file = main_file(dir);
    if !file.exists() {
        return Err(StoreError::damaged(dir, "its database file is missing"));
    }
    // Sled's background threads let go of its own lock a little after it is closed.
    drop(Lock::acquire(dir, &file, Duration::from_secs(30))?);
    let copy = dir.join(COPY_FOLDER);
    folder::copy_tree(&dir.join(FOLDER), &copy)?;
    Ok(copy)
}

/// Sled panics on some kinds of damage.
pub(crate) fn without_panic<T>(
    dir: &Path,
    work: impl FnOnce() -> Result<T, StoreError>,
) -> Result<T, StoreError> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(StoreError::damaged(dir, "its database cannot be read")))
}
