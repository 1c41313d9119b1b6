//! A disk in memory that syncs, fails and loses power when it is told to.

use std::collections::{BTreeMap, VecDeque};
use std::io::ErrorKind;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::backend::{Addresses, Backend, Done, Records, Visitor};
use crate::batch::split_address;
use crate::{Batch, Store, StoreError, Summary};

/// For testing what is built on a store. Submitted batches wait until one of its methods is called.
#[derive(Clone, Default)]
pub struct SimulatedDisk(Arc<Mutex<Contents>>);

#[derive(Default)]
struct Contents {
    records: BTreeMap<Vec<u8>, Vec<u8>>,
    commit: u64,
    waiting: VecDeque<(Batch, Done)>,
}

impl SimulatedDisk {
    pub fn open(&self) -> Store {
        Store(Arc::new(self.clone()))
    }

    /// Stores and reports up to this many of the waiting batches.
    pub fn sync(&self, batches: usize) {
        self.store(batches).into_iter().for_each(|done| done(Ok(())));
    }

    /// Up to this many of the waiting batches are stored, and the rest are lost. None is reported.
    pub fn lose_power(&self, batches: usize) {
        self.store(batches);
        self.take_waiting();
    }

    /// Reports that the waiting batches could not be stored.
    pub fn fail(&self, cause: ErrorKind) {
        for (_, done) in self.take_waiting() {
            done(Err(StoreError::io("sync", self.dir())(cause.into())));
        }
    }

    /// The number of batches that wait.
    pub fn waiting(&self) -> usize {
        self.contents().waiting.len()
    }

    fn take_waiting(&self) -> VecDeque<(Batch, Done)> {
        std::mem::take(&mut self.contents().waiting)
    }

    fn store(&self, batches: usize) -> Vec<Done> {
        let Contents { records, commit, waiting } = &mut *self.contents();
        let apply = |(batch, done): (Batch, Done)| {
            *commit += u64::from(!batch.is_empty());
            for (address, value) in batch.changes {
                match value {
                    Some(value) => records.insert(address, value),
                    None => records.remove(&address),
                };
            }
            done
        };
        waiting.drain(..batches.min(waiting.len())).map(apply).collect()
    }

    fn contents(&self) -> MutexGuard<'_, Contents> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Backend for SimulatedDisk {
    fn submit(&self, batch: Batch, done: Done) {
        self.contents().waiting.push_back((batch, done));
    }

    fn hurry(&self) {
        self.sync(usize::MAX);
    }

    fn get(&self, address: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.contents().records.get(address).cloned())
    }

    fn range(&self, addresses: Addresses) -> Records {
        let contents = self.contents();
        let found = contents.records.range(addresses).map(|(k, v)| Ok((k.clone(), v.clone())));
        Box::new(found.collect::<Vec<_>>().into_iter())
    }

    fn visit(&self, visitor: &mut Visitor<'_>) -> Result<Summary, StoreError> {
        let contents = self.contents();
        let mut summary = Summary { commit: contents.commit, ..Summary::default() };
        for (address, value) in &contents.records {
            let (table, key) = split_address(address).expect("a batch makes its own addresses");
            *summary.tables.entry(table.to_owned()).or_default() += 1;
            visitor(table, key, value)?;
        }
        Ok(summary)
    }

    fn dir(&self) -> &Path {
        Path::new("a simulated disk")
    }

    fn format(&self) -> u8 {
        crate::FORMAT
    }

    fn summary(&self) -> Summary {
        self.visit(&mut |_, _, _| Ok(())).expect("only a visitor can fail")
    }

    fn free_bytes(&self) -> Result<u64, StoreError> {
        Ok(u64::MAX)
    }

    fn close(&self) {
        self.hurry();
    }
}
