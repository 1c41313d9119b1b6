//! The only thread that writes. Batches that wait together share one sync.

use std::fs::File;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError};

use crate::backend::Done;
use crate::batch::{is_secret, split_address};
use crate::database::{self, Database, without_panic};
use crate::gathering::Gathering;
use crate::inventory::{INVENTORY_ADDRESS, Inventory};
use crate::secrets::{Key, KeyFile, Slot};
use crate::shared::SharedDatabase;
use crate::stamp::{Stamp, StampFile};
use crate::{Batch, StoreError, record};

/// The stamp is written with every commit, which a killed process cannot undo. Syncing it guards
/// only against a power cut that damages the database too, so that can lag this long,
/// as can the wiping of keys.
const STAMP_SYNC_INTERVAL: Duration = Duration::from_secs(1);

pub(crate) struct Writer {
    shared: Arc<SharedDatabase>,
    inventory: Inventory,
    main_file: File,
    stamp: StampFile,
    keys: KeyFile,
    stamp_sync_due: Option<Instant>,
    gathering: Gathering,
    /// After one failure nothing is known about the disk, so every later write fails too.
    failure: Option<StoreError>,
}

impl Writer {
    pub(crate) fn new(
        shared: Arc<SharedDatabase>,
        inventory: Inventory,
    ) -> Result<Self, StoreError> {
        let path = database::main_file(&shared.dir);
        let main_file =
            File::options().write(true).open(&path).map_err(StoreError::io("open", &path))?;
        let stamp = StampFile::open(&shared.dir)?;
        let keys = shared.read(|database| {
            KeyFile::open(&shared.dir, database.keys.len(), &database.slots_found)
        })?;
        let mut writer = Self {
            shared,
            keys,
            inventory,
            main_file,
            stamp,
            stamp_sync_due: Some(Instant::now() + STAMP_SYNC_INTERVAL),
            gathering: Gathering::new(),
            failure: None,
        };
        if writer.inventory.summary.commit == 0 {
            writer.commit(Batch::new())?;
            writer.stamp.sync()?;
        }
        Ok(writer)
    }

    pub(crate) fn run(mut self, requests: &Receiver<(Batch, Done)>) {
        loop {
            if self.stamp_sync_due.is_some_and(|due| due <= Instant::now()) {
                self.sync_stamp();
            }
            let request = match self.stamp_sync_due {
                Some(due) => requests.recv_deadline(due),
                None => requests.recv().map_err(RecvTimeoutError::from),
            };
            match request {
                Ok(first) => self.serve(first, requests),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => break,
            }
        }
        self.sync_stamp();
        let database = self.shared.exclusive().take();
        if self.failure.is_some() {
            // Sled's destructor writes, and may panic or hang on a disk that has failed.
            std::mem::forget(database);
        }
    }

    fn serve(&mut self, first: (Batch, Done), requests: &Receiver<(Batch, Done)>) {
        let (batch, waiting) = self.gathering.merge(first, requests);
        if self.failure.is_none() && !batch.is_empty() {
            let shared = Arc::clone(&self.shared);
            self.failure = without_panic(&shared.dir, || self.commit(batch)).err();
            self.gathering.committed();
        }
        for done in waiting {
            done(self.failure.clone().map_or(Ok(()), Err));
        }
    }

    fn commit(&mut self, batch: Batch) -> Result<(), StoreError> {
        let shared = Arc::clone(&self.shared);
        let failed = |error| StoreError::from_sled("write to", &shared.dir, error);
        let mut freed = Vec::new();
        let tree = {
            let mut database = shared.exclusive();
            let database = database.as_mut().ok_or(StoreError::Closed)?;
            shared.walks.before_change(database, &batch)?;
            let entries = self.entries(database, batch, &mut freed)?;
            database.tree.apply_batch(entries).map_err(failed)?;
            database.tree.clone()
        };
        tree.flush().map_err(failed)?;
        // Sled's flush only hands the bytes to the kernel.
        self.main_file.sync_data().map_err(StoreError::io("sync", &shared.dir))?;
        let (id, commit) = (self.inventory.id, self.inventory.summary.commit);
        self.stamp.write(Stamp { format: shared.format, id, commit })?;
        self.keys.replace(freed)?;
        self.stamp_sync_due.get_or_insert_with(|| Instant::now() + STAMP_SYNC_INTERVAL);
        shared.publish(&self.inventory.summary);
        Ok(())
    }

    /// Turns a batch into sled's entries, and enters it in the inventory. `freed` gains the keys
    /// of the secrets that it ends.
    fn entries(
        &mut self,
        database: &mut Database,
        batch: Batch,
        freed: &mut Vec<Slot>,
    ) -> Result<sled::Batch, StoreError> {
        let mut entries = sled::Batch::default();
        for (address, value) in batch.changes {
            let (table, _) = split_address(&address).expect("a batch makes its own addresses");
            if let Some(old) = database.header(&address)? {
                self.inventory.remove(table, old);
                freed.extend(old.slot);
                entries.remove(address.as_slice());
                old.later_parts(&address).for_each(|key| entries.remove(key));
            }
            if let Some(value) = value {
                let key = is_secret(&address).then(|| self.new_key(database)).transpose()?;
                self.inventory.add(table, record::insert(&mut entries, &address, value, key));
            }
        }
        self.inventory.summary.commit += 1;
        record::insert(&mut entries, INVENTORY_ADDRESS, self.inventory.encode(), None);
        Ok(entries)
    }

    fn new_key(&mut self, database: &mut Database) -> Result<(Slot, Key), StoreError> {
        let (slot, key) = self.keys.take()?;
        database.keys.resize(database.keys.len().max(slot as usize + 1), Key::default());
        database.keys[slot as usize] = key;
        Ok((slot, key))
    }

    fn sync_stamp(&mut self) {
        if self.stamp_sync_due.take().is_some() && self.failure.is_none() {
            self.failure = self.stamp.sync().and_then(|()| self.keys.sync()).err();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::OwnedFd;

    use super::*;
    use crate::Table;

    #[test]
    fn a_failed_sync_fails_its_batch_and_every_later_one() {
        let dir = tempfile::tempdir().unwrap();
        let (database, inventory) = Database::open(dir.path(), crate::FORMAT).unwrap();
        let mut writer = Writer::new(SharedDatabase::new(database, &inventory), inventory).unwrap();
        let write = |writer: &mut Writer| {
            let (reply, outcome) = crossbeam_channel::bounded(1);
            let mut batch = Batch::new();
            batch.put(Table::new("apps"), "key", "value");
            let done: Done = Box::new(move |result| reply.send(result).unwrap());
            writer.serve((batch, done), &crossbeam_channel::never());
            outcome.recv().unwrap()
        };
        write(&mut writer).unwrap();

        // A pipe cannot be synced.
        let pipe = OwnedFd::from(std::io::pipe().unwrap().1);
        let sound = std::mem::replace(&mut writer.main_file, pipe.into());
        assert!(matches!(write(&mut writer), Err(StoreError::Io { action: "sync", .. })));
        writer.main_file = sound;
        assert!(write(&mut writer).is_err(), "a second sync would pass without the lost pages");
    }
}
