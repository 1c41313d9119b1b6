use std::io::Write;
use std::ops::{Bound, RangeBounds};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockWriteGuard};
use std::thread::{self, JoinHandle};

use crossbeam_channel::Sender;

use crate::batch::{address, address_after};
use crate::database::{Database, without_panic};
use crate::folder::{self, Lock};
use crate::ledger::Ledger;
use crate::record::Header;
use crate::writer::{Done, Writer};
use crate::{Batch, MAX_KEY_BYTES, StoreError, Summary, Table, backup};

/// With this many batches waiting for the disk, `submit` blocks.
const QUEUED_BATCHES: usize = 1024;

/// What readers and the writer share.
#[derive(Debug)]
pub(crate) struct Shared {
    pub(crate) dir: PathBuf,
    /// Taken exclusively while a batch is applied, so that a reader sees a value's parts agree.
    database: RwLock<Option<Database>>,
    summary: Mutex<Summary>,
}

impl Shared {
    fn new(database: Database, ledger: &Ledger) -> Arc<Self> {
        Arc::new(Self {
            dir: database.dir.clone(),
            database: RwLock::new(Some(database)),
            summary: Mutex::new(ledger.summary.clone()),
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
        self.summary.lock().unwrap_or_else(PoisonError::into_inner).clone_from(summary);
    }
}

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

/// An open store. Clones share it, and the last one to be dropped closes it.
#[derive(Debug, Clone)]
pub struct Store {
    shared: Arc<Shared>,
    writing: Arc<Mutex<Option<Writing>>>,
}

impl Store {
    /// Opens the store in `dir` after checking every record, or makes an empty one.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self, StoreError> {
        let dir = dir.as_ref();
        folder::create_private(dir)?;
        let lock = Lock::folder(dir)?;
        let (database, ledger) = Database::open(dir)?;
        let shared = Shared::new(database, &ledger);
        let writer = Writer::new(Arc::clone(&shared), ledger)?;
        let (requests, queue) = crossbeam_channel::bounded(QUEUED_BATCHES);
        let thread = thread::Builder::new()
            .name("store".into())
            .spawn(move || {
                writer.run(&queue);
                drop(lock);
            })
            .map_err(StoreError::io("start the writer of", dir))?;
        let writing = Writing { requests: Some(requests), thread: Some(thread) };
        Ok(Self { shared, writing: Arc::new(Mutex::new(Some(writing))) })
    }

    /// Checks a store that is not open and lends it to `read`, changing nothing. Writes fail.
    pub fn inspect<T>(
        dir: impl AsRef<Path>,
        read: impl FnOnce(&Self) -> T,
    ) -> Result<T, StoreError> {
        let dir = dir.as_ref();
        if !dir.is_dir() {
            return Err(StoreError::Missing { dir: dir.to_owned() });
        }
        let _lock = Lock::folder(dir)?;
        Database::inspect(dir, |database, ledger| {
            let store = Self { shared: Shared::new(database, &ledger), writing: Arc::default() };
            let outcome = read(&store);
            store.shared.exclusive().take();
            outcome
        })
    }

    /// Queues a batch. `done` runs on the writer's thread once this batch and all earlier ones are
    /// on the disk, in the order of submission, so an empty batch is a barrier. It must not wait
    /// for the store. After one failed write, every later one fails too.
    pub fn submit(&self, batch: Batch, done: impl FnOnce(Result<(), StoreError>) + Send + 'static) {
        if batch.longest_key > MAX_KEY_BYTES {
            return done(Err(StoreError::KeyTooLong { length: batch.longest_key }));
        }
        let requests = (self.writing.lock().unwrap_or_else(PoisonError::into_inner).as_ref())
            .and_then(|writing| writing.requests.clone());
        let Some(requests) = requests else { return done(Err(StoreError::Closed)) };
        if let Err(refused) = requests.send((batch, Box::new(done))) {
            let (_, done) = refused.into_inner();
            done(Err(StoreError::Closed));
        }
    }

    /// Stores a batch, and blocks until it is on the disk.
    pub fn write(&self, batch: Batch) -> Result<(), StoreError> {
        let (reply, outcome) = crossbeam_channel::bounded(1);
        self.submit(batch, move |result| drop(reply.send(result)));
        outcome.recv().unwrap_or(Err(StoreError::Closed))
    }

    /// Reads one record. A batch becomes visible a moment before it is reported done.
    pub fn get(&self, table: Table, key: impl AsRef<[u8]>) -> Result<Option<Vec<u8>>, StoreError> {
        self.shared.read(|database| database.get(&address(table.name(), key.as_ref())))
    }

    /// Every key and value of a table, in the order of the keys.
    pub fn scan(&self, table: Table) -> Records {
        self.range::<&[u8]>(table, ..)
    }

    /// The records of a table whose keys lie in `keys`.
    pub fn range<K: AsRef<[u8]>>(&self, table: Table, keys: impl RangeBounds<K>) -> Records {
        let locate = |key: &K| address(table.name(), key.as_ref());
        let prefix = address(table.name(), &[]);
        let prefix_length = prefix.len();
        let start = match keys.start_bound() {
            Bound::Unbounded => Bound::Included(prefix),
            bound => bound.map(locate),
        };
        let end = match keys.end_bound() {
            Bound::Unbounded => Bound::Excluded(address_after(table.name())),
            bound => bound.map(locate),
        };
        let entries = self.shared.read(|database| Ok(database.tree.range((start, end))));
        Records { shared: Arc::clone(&self.shared), entries: Some(entries), prefix_length }
    }

    /// What the store held at its last commit.
    pub fn summary(&self) -> Summary {
        self.shared.summary.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// The bytes that can still be written to the store's file system.
    pub fn free_bytes(&self) -> Result<u64, StoreError> {
        let dir = &self.shared.dir;
        let space =
            rustix::fs::statvfs(dir).map_err(|e| StoreError::io("measure", dir)(e.into()))?;
        Ok(space.f_bavail.saturating_mul(space.f_frsize))
    }

    /// Checks every record. Writes wait meanwhile.
    pub fn verify(&self) -> Result<Summary, StoreError> {
        self.shared.read(|database| Ok(database.check()?.summary))
    }

    /// Writes every record as of one commit, for [`restore`](crate::restore). Writes wait
    /// meanwhile, so `out` should be a local file or memory.
    pub fn backup(&self, out: impl Write) -> Result<Summary, StoreError> {
        self.shared.read(|database| backup::write(database, out))
    }

    /// Waits for what was submitted, then closes the store for every clone.
    pub fn close(&self) {
        let writing = self.writing.lock().unwrap_or_else(PoisonError::into_inner).take();
        drop(writing);
    }
}

type Record = Result<(Vec<u8>, Vec<u8>), StoreError>;
type Entry = sled::Result<(sled::IVec, sled::IVec)>;

/// Keys and values, read as they are asked for. It ends after the first error.
pub struct Records {
    shared: Arc<Shared>,
    entries: Option<Result<sled::Iter, StoreError>>,
    prefix_length: usize,
}

impl Records {
    fn advance(&mut self, step: fn(&mut sled::Iter) -> Option<Entry>) -> Option<Record> {
        let record = match self.entries.as_mut()? {
            Ok(entries) => self
                .shared
                .read(|database| next_record(database, entries, step, self.prefix_length)),
            Err(error) => Err(error.clone()),
        };
        if !matches!(record, Ok(Some(_))) {
            self.entries = None;
        }
        record.transpose()
    }
}

fn next_record(
    database: &Database,
    entries: &mut sled::Iter,
    step: fn(&mut sled::Iter) -> Option<Entry>,
    prefix_length: usize,
) -> Result<Option<(Vec<u8>, Vec<u8>)>, StoreError> {
    while let Some(entry) = step(entries) {
        let (address, entry) =
            entry.map_err(|e| StoreError::from_sled("read", &database.dir, e))?;
        let value = match Header::parse(&entry) {
            Some((header, value)) if header.matches(&address, value) => Some(value.to_vec()),
            // The iterator may hold an older first part than the later ones, so read all afresh.
            _ => database.get(&address)?,
        };
        if let Some(value) = value {
            return Ok(Some((address[prefix_length..].to_vec(), value)));
        }
    }
    Ok(None)
}

impl Iterator for Records {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        self.advance(Iterator::next)
    }
}

impl DoubleEndedIterator for Records {
    fn next_back(&mut self) -> Option<Record> {
        self.advance(DoubleEndedIterator::next_back)
    }
}
