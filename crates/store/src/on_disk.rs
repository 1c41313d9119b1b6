//! The real backend: a checked sled database in a locked folder, and the thread that writes it.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use crossbeam_channel::Sender;

use crate::backend::{Addresses, Backend, Done, Record, Records, Visitor};
use crate::database::Database;
use crate::gathering::{self, QUEUED_BATCHES};
use crate::record::Header;
use crate::shared::{SharedDatabase, lock, walk};
use crate::writer::Writer;
use crate::{Batch, Store, StoreError, Summary, folder, migration};

/// The way to the writer. Dropping it waits for what was submitted, then unlocks the store.
#[derive(Debug)]
struct Writing {
    requests: Option<Sender<(Batch, Done)>>,
    thread: Option<JoinHandle<()>>,
}

impl Drop for Writing {
    fn drop(&mut self) {
        self.requests = None;
        // A callback may drop the last handle, on the writer's own thread.
        if let Some(writer) =
            self.thread.take().filter(|t| t.thread().id() != thread::current().id())
        {
            let _ = writer.join();
        }
    }
}

pub(crate) struct OnDisk {
    shared: Arc<SharedDatabase>,
    writing: Mutex<Option<Writing>>,
}

impl OnDisk {
    /// `format` is for a store that is new.
    pub(crate) fn open(dir: &Path, format: u8) -> Result<Self, StoreError> {
        folder::create_private(dir)?;
        let folder_lock = migration::lock(dir)?;
        let (database, inventory) = Database::open(dir, format)?;
        let shared = SharedDatabase::new(database, &inventory);
        let writer = Writer::new(Arc::clone(&shared), inventory)?;
        let (requests, queue) = crossbeam_channel::bounded(QUEUED_BATCHES);
        let thread = thread::Builder::new()
            .name("store".into())
            .spawn(move || {
                writer.run(&queue);
                drop(folder_lock);
            })
            .map_err(StoreError::io("start the writer of", dir))?;
        let writing = Writing { requests: Some(requests), thread: Some(thread) };
        Ok(Self { shared, writing: Mutex::new(Some(writing)) })
    }

    /// Lends `read` an image of a locked store, which has no writer.
    pub(crate) fn inspect_locked<T>(
        dir: &Path,
        read: impl FnOnce(&Store) -> T,
    ) -> Result<T, StoreError> {
        Database::inspect(dir, |database, inventory| {
            let shared = SharedDatabase::new(database, &inventory);
            let image = Self { shared: Arc::clone(&shared), writing: Mutex::default() };
            let outcome = read(&Store(Arc::new(image)));
            shared.exclusive().take();
            outcome
        })
    }
}

impl Backend for OnDisk {
    fn submit(&self, batch: Batch, done: Done) {
        let requests = lock(&self.writing).as_ref().and_then(|writing| writing.requests.clone());
        gathering::send(requests, batch, done);
    }

    fn get(&self, address: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.shared.read(|database| database.get(address))
    }

    fn range(&self, addresses: Addresses) -> Records {
        let entries = self.shared.read(|database| Ok(database.tree.range(addresses)));
        Box::new(Cursor { shared: Arc::clone(&self.shared), entries: Some(entries) })
    }

    fn visit(&self, visitor: &mut Visitor<'_>) -> Result<Summary, StoreError> {
        walk(&self.shared, visitor)
    }

    fn dir(&self) -> &Path {
        &self.shared.dir
    }

    fn format(&self) -> u8 {
        self.shared.format
    }

    fn summary(&self) -> Summary {
        lock(&self.shared.summary).clone()
    }

    fn free_bytes(&self) -> Result<u64, StoreError> {
        folder::free_bytes(&self.shared.dir)
    }

    fn close(&self) {
        let writing = lock(&self.writing).take();
        drop(writing);
    }
}

type Entry = sled::Result<(sled::IVec, sled::IVec)>;

struct Cursor {
    shared: Arc<SharedDatabase>,
    entries: Option<Result<sled::Iter, StoreError>>,
}

impl Cursor {
    fn advance(&mut self, step: fn(&mut sled::Iter) -> Option<Entry>) -> Option<Record> {
        let record = match self.entries.as_mut()? {
            Ok(entries) => self.shared.read(|database| next_record(database, entries, step)),
            Err(error) => Err(error.clone()),
        };
        if !matches!(record, Ok(Some(_))) {
            self.entries = None;
        }
        record.transpose()
    }
}

type KeyAndValue = (Vec<u8>, Vec<u8>);

fn next_record(
    database: &Database,
    entries: &mut sled::Iter,
    step: fn(&mut sled::Iter) -> Option<Entry>,
) -> Result<Option<KeyAndValue>, StoreError> {
    while let Some(entry) = step(entries) {
        let (address, entry) =
            entry.map_err(|e| StoreError::from_sled("read", &database.dir, e))?;
        let value = match Header::parse(&address, &entry) {
            Some((header, value)) if header.slot.is_none() && header.matches(&address, value) => {
                Some(value.to_vec())
            }
            // The iterator may hold an older first part than the later ones or the key, so read all afresh.
            _ => database.get(&address)?,
        };
        if let Some(value) = value {
            return Ok(Some((address.to_vec(), value)));
        }
    }
    Ok(None)
}

impl Iterator for Cursor {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        self.advance(Iterator::next)
    }
}

impl DoubleEndedIterator for Cursor {
    fn next_back(&mut self) -> Option<Record> {
        self.advance(DoubleEndedIterator::next_back)
    }
}
