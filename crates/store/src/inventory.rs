//! The store's account of itself, rewritten in every commit.

use std::collections::BTreeMap;
use std::path::Path;

use crate::StoreError;
use crate::record::Header;

pub(crate) const INVENTORY_ADDRESS: &[u8] = &[0];

pub(crate) type StoreId = [u8; 16];

/// What a store holds.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Summary {
    /// How many times the store has been synced since it was made.
    pub commit: u64,
    /// The number of records in each table that has any.
    pub tables: BTreeMap<String, u64>,
}

impl Summary {
    pub fn records(&self) -> u64 {
        self.tables.values().sum()
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Inventory {
    pub(crate) id: StoreId,
    pub(crate) summary: Summary,
    /// The sum of all checksums. A count alone would miss a record that fell back to an old value.
    pub(crate) digest: u64,
}

impl Inventory {
    pub(crate) fn add(&mut self, table: &str, header: Header) {
        self.digest = self.digest.wrapping_add(header.checksum.into());
        match self.summary.tables.get_mut(table) {
            Some(count) => *count += 1,
            None => drop(self.summary.tables.insert(table.to_owned(), 1)),
        }
    }

    pub(crate) fn remove(&mut self, table: &str, header: Header) {
        self.digest = self.digest.wrapping_sub(header.checksum.into());
        match self.summary.tables.get_mut(table) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(self.summary.tables.remove(table)),
        }
    }

    /// Passes if `found`, a count of the store in `dir`, agrees with this.
    pub(crate) fn confirm(&self, found: &Self, dir: &Path) -> Result<(), StoreError> {
        if (&found.summary.tables, found.digest) == (&self.summary.tables, self.digest) {
            return Ok(());
        }
        let (found, written) = (found.summary.records(), self.summary.records());
        let cause = format!("its {found} records are not the {written} that were written");
        Err(StoreError::damaged(dir, cause))
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        let mut bytes = self.id.to_vec();
        bytes.extend(self.summary.commit.to_be_bytes());
        bytes.extend(self.digest.to_be_bytes());
        for (table, count) in &self.summary.tables {
            bytes.extend(count.to_be_bytes());
            bytes.push(table.len() as u8);
            bytes.extend(table.as_bytes());
        }
        bytes
    }

    pub(crate) fn decode(bytes: &[u8]) -> Option<Self> {
        let (id, rest) = bytes.split_first_chunk()?;
        let (commit, rest) = rest.split_first_chunk()?;
        let (digest, mut rest) = rest.split_first_chunk()?;
        let mut tables = BTreeMap::new();
        while !rest.is_empty() {
            let (count, tail) = rest.split_first_chunk()?;
            let (&length, tail) = tail.split_first()?;
            let (name, tail) = tail.split_at_checked(length.into())?;
            tables.insert(std::str::from_utf8(name).ok()?.to_owned(), u64::from_be_bytes(*count));
            rest = tail;
        }
        let summary = Summary { commit: u64::from_be_bytes(*commit), tables };
        Some(Self { id: *id, summary, digest: u64::from_be_bytes(*digest) })
    }
}
