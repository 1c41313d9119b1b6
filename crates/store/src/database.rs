//! Sled itself: opening it without trusting it, and reading checked records from it.

use std::collections::BTreeSet;
use std::ops::RangeBounds;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::StoreError;
use crate::batch::{all_addresses, split_address};
use crate::folder::{self, Lock};
use crate::inventory::{INVENTORY_ADDRESS, Inventory};
use crate::record::Header;
use crate::secrets::{self, Key, Slot};
use crate::spare::Spare;
use crate::stamp::{self, Stamp};

pub(crate) const FOLDER: &str = "sled";
const SPARE_FOLDER: &str = "sled.copy";
/// Fixed when a database is made. See `record` for why it is this large.
const SEGMENT_BYTES: usize = 8 << 20;
/// What is live is in the caller's memory already, so the cache serves only history.
const CACHE_BYTES: u64 = 8 << 20;

pub(crate) fn main_file(dir: &Path) -> PathBuf {
    dir.join(FOLDER).join("db")
}

pub(crate) struct Database {
    pub(crate) tree: sled::Db,
    pub(crate) dir: PathBuf,
    pub(crate) format: u8,
    /// Those of the secret records, by slot.
    pub(crate) keys: Vec<Key>,
    /// The slots that records had when it was opened.
    pub(crate) slots_found: BTreeSet<Slot>,
}

impl Database {
    /// Opens the database of a locked store, or makes one of this format.
    pub(crate) fn open(dir: &Path, format: u8) -> Result<(Self, Inventory), StoreError> {
        let home = dir.join(FOLDER);
        let Some(stamp) = finished_stamp(dir)? else {
            let stamp = Stamp::create(dir, format)?;
            folder::remove_tree(&home)?;
            let database = Self::start(dir, &home, format)?;
            folder::sync_tree(dir)?;
            return Ok((database, Inventory { id: stamp.id, ..Inventory::default() }));
        };
        let spare = make_spare(dir)?;
        if !spare.is_on_disk() {
            // It could not take the original's place, so it goes first.
            Self::start_checked(dir, &spare.home, stamp)?;
        }
        let opened = Self::start_checked(dir, &home, stamp);
        if opened.is_err() && spare.is_on_disk() {
            folder::sync_tree(&spare.home)?;
            folder::exchange(&home, &spare.home)?;
        }
        opened
    }

    /// Runs `read` on a checked image of a locked store's database.
    pub(crate) fn inspect<T>(
        dir: &Path,
        read: impl FnOnce(Self, Inventory) -> T,
    ) -> Result<T, StoreError> {
        let stamp = finished_stamp(dir)?.ok_or(StoreError::Missing { dir: dir.to_owned() })?;
        let spare = make_spare(dir)?;
        Self::start_checked(dir, &spare.home, stamp).map(|(db, inventory)| read(db, inventory))
    }

    fn start(dir: &Path, home: &Path, format: u8) -> Result<Self, StoreError> {
        let tree = sled::Config::new()
            .path(home)
            .segment_size(SEGMENT_BYTES)
            .cache_capacity(CACHE_BYTES)
            .flush_every_ms(None)
            .open()
            .map_err(|error| StoreError::from_sled("open", dir, error))?;
        let keys = secrets::read_keys(dir)?;
        Ok(Self { tree, dir: dir.to_owned(), format, keys, slots_found: BTreeSet::new() })
    }

    fn start_checked(
        dir: &Path,
        home: &Path,
        stamp: Stamp,
    ) -> Result<(Self, Inventory), StoreError> {
        let mut database = without_panic(dir, || Self::start(dir, home, stamp.format))?;
        let inventory = without_panic(dir, || database.check())?;
        if inventory.id != stamp.id {
            return Err(database.damaged("its database belongs to another store"));
        }
        if inventory.summary.commit < stamp.commit {
            return Err(database.damaged(format!(
                "its database ends at commit {}, but {} were made",
                inventory.summary.commit, stamp.commit
            )));
        }
        Ok((database, inventory))
    }

    /// Reads every record, and compares what it finds with the inventory. No write may run meanwhile.
    fn check(&mut self) -> Result<Inventory, StoreError> {
        let (inventory, mut found, mut slots) =
            (self.inventory()?, Inventory::default(), BTreeSet::new());
        for record in self.records(all_addresses()) {
            let (address, header, _) = record?;
            found.add(split_address(&address).ok_or_else(|| self.garbled(&address))?.0, header);
            slots.extend(header.slot);
        }
        self.slots_found = slots;
        inventory.confirm(&found, &self.dir)?;
        Ok(inventory)
    }

    pub(crate) fn inventory(&self) -> Result<Inventory, StoreError> {
        let bytes = self.get(INVENTORY_ADDRESS)?;
        let bytes = bytes.ok_or_else(|| self.damaged("its database has lost all its records"))?;
        Inventory::decode(&bytes).ok_or_else(|| self.damaged("its inventory is garbled"))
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
            .map(|entry| Ok(Header::parse(address, &entry).ok_or_else(|| self.garbled(address))?.0))
            .transpose()
    }

    fn assemble(&self, address: &[u8], entry: &[u8]) -> Result<(Header, Vec<u8>), StoreError> {
        let (header, first_part) =
            Header::parse(address, entry).ok_or_else(|| self.garbled(address))?;
        let mut value = first_part.to_vec();
        for key in header.later_parts(address) {
            let part = self.tree.get(key).map_err(|error| self.unreadable(error))?;
            value.extend_from_slice(&part.ok_or_else(|| self.garbled(address))?);
        }
        if let Some(key) = header.slot.and_then(|slot| self.keys.get(slot as usize)) {
            secrets::apply(key, &mut value);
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

fn make_spare(dir: &Path) -> Result<Spare, StoreError> {
    let file = main_file(dir);
    if !file.exists() {
        return Err(StoreError::damaged(dir, "its database file is missing"));
    }
    // Sled's background threads let go of its own lock a little after it is closed.
    drop(Lock::acquire(dir, &file, Duration::from_secs(30))?);
    Spare::make(&file, dir.join(SPARE_FOLDER))
}

/// Sled panics on some kinds of damage.
pub(crate) fn without_panic<T>(
    dir: &Path,
    work: impl FnOnce() -> Result<T, StoreError>,
) -> Result<T, StoreError> {
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|_| Err(StoreError::damaged(dir, "its database cannot be read")))
}
