//! The database as readers and the writer share it, and walks: reading every record as of one commit, while later ones go on.
//!
//! Sled has no snapshots. During a walk the writer keeps what each record that it changes held before.

use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Included};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, RwLockWriteGuard};

use crate::backend::Visitor;
use crate::batch::{all_addresses, split_address};
use crate::database::{Database, without_panic};
use crate::inventory::Inventory;
use crate::record::Header;
use crate::{Batch, StoreError, Summary};

/// A commit waits for the reading of at most this many records.
const RECORDS_PER_STEP: usize = 128;

pub(crate) struct SharedDatabase {
    pub(crate) dir: PathBuf,
    pub(crate) format: u8,
    /// Taken exclusively while a batch is applied, so that a reader sees a value's parts agree.
    database: RwLock<Option<Database>>,
    pub(crate) summary: Mutex<Summary>,
    pub(crate) walks: Walks,
}

/// Nothing that a mutex here guards is left half changed by a panic.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl SharedDatabase {
    pub(crate) fn new(database: Database, inventory: &Inventory) -> Arc<Self> {
        Arc::new(Self {
            dir: database.dir.clone(),
            format: database.format,
            database: RwLock::new(Some(database)),
            summary: Mutex::new(inventory.summary.clone()),
            walks: Walks::default(),
        })
    }

    pub(crate) fn read<T>(
        &self,
        read: impl FnOnce(&Database) -> Result<T, StoreError>,
    ) -> Result<T, StoreError> {
        let database = self.database.read().unwrap_or_else(PoisonError::into_inner);
        without_panic(&self.dir, || read(database.as_ref().ok_or(StoreError::Closed)?))
    }

    pub(crate) fn exclusive(&self) -> RwLockWriteGuard<'_, Option<Database>> {
        self.database.write().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn publish(&self, summary: &Summary) {
        lock(&self.summary).clone_from(summary);
    }
}

/// By address; `None` where there was no record.
type Values = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

#[derive(Debug, Default)]
pub(crate) struct Walks {
    turn: Mutex<()>,
    /// `Some` during a walk.
    earlier: Mutex<Option<Values>>,
}

impl Walks {
    /// For the writer, which must keep readers out from now until `batch` is applied.
    pub(crate) fn before_change(
        &self,
        database: &Database,
        batch: &Batch,
    ) -> Result<(), StoreError> {
        if let Some(earlier) = &mut *lock(&self.earlier) {
            for address in batch.changes.keys() {
                if !earlier.contains_key(address) {
                    earlier.insert(address.clone(), database.get(address)?);
                }
            }
        }
        Ok(())
    }
}

/// Shows each record to `visitor`, and compares them all with the inventory.
pub(crate) fn walk(
    shared: &SharedDatabase,
    visitor: &mut Visitor<'_>,
) -> Result<Summary, StoreError> {
    let _turn = lock(&shared.walks.turn);
    let inventory = shared.read(|database| {
        *lock(&shared.walks.earlier) = Some(Values::new());
        database.inventory()
    });
    let found = inventory.and_then(|inventory| Ok((inventory, count(shared, visitor)?)));
    *lock(&shared.walks.earlier) = None;
    let (inventory, found) = found?;
    inventory.confirm(&found, &shared.dir)?;
    Ok(inventory.summary)
}

fn count(shared: &SharedDatabase, visitor: &mut Visitor<'_>) -> Result<Inventory, StoreError> {
    let mut found = Inventory::default();
    let mut after = all_addresses().start.to_vec();
    loop {
        let values = shared.read(|database| step(database, &shared.walks, &after))?;
        let Some((last, _)) = values.last_key_value() else { return Ok(found) };
        after.clone_from(last);
        for (address, value) in &values {
            if let (Some((table, key)), Some(value)) = (split_address(address), value) {
                found.add(table, Header::of(address, value));
                visitor(table, key, value)?;
            }
        }
    }
}

/// The next few addresses, with what they held when the walk began.
fn step(database: &Database, walks: &Walks, after: &[u8]) -> Result<Values, StoreError> {
    let end = all_addresses().end;
    let mut values = Values::new();
    for record in
        database.records::<&[u8]>((Excluded(after), Excluded(&end[..]))).take(RECORDS_PER_STEP)
    {
        let (address, _, value) = record?;
        values.insert(address.to_vec(), Some(value));
    }
    let last = values.last_key_value().map_or(&end[..], |(address, _)| address).to_vec();
    if let Some(earlier) = &*lock(&walks.earlier) {
        let changed = earlier.range::<[u8], _>((Excluded(after), Included(&last[..])));
        values.extend(changed.map(|(address, value)| (address.clone(), value.clone())));
    }
    Ok(values)
}
