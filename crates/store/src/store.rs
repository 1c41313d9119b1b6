use std::fmt;
use std::io::Write;
use std::ops::{Bound, RangeBounds};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crate::backend::{Backend, Records};
use crate::batch::{MAX_KEY_BYTES, address, address_after, all_addresses, split_address};
use crate::on_disk::OnDisk;
use crate::replicated::Replicated;
use crate::{
    Batch, CommitLog, FORMAT, Field, LOG_POSITION, StoreError, Summary, Table, backup, migration,
};

const BYTES_PER_COMMIT: usize = 1 << 20;

/// An open store. Clones share it, and the last one to be dropped closes it.
#[derive(Clone)]
pub struct Store(pub(crate) Arc<dyn Backend>);

impl fmt::Debug for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Store").field(&self.dir()).finish()
    }
}

impl Store {
    /// Opens the store in `dir` after checking every record, or makes an empty one.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self, StoreError> {
        Ok(Self(Arc::new(OnDisk::open(dir.as_ref(), FORMAT)?)))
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
        let _lock = migration::lock(dir)?;
        OnDisk::inspect_locked(dir, read)
    }

    /// The same records, but each commit goes to `log` first. Closing it leaves this store open.
    pub fn behind(&self, log: impl CommitLog) -> Result<Self, StoreError> {
        Ok(Self(Arc::new(Replicated::start(self.clone(), log)?)))
    }

    /// Behind a log, the time since that last confirmed that this store may write. An empty batch
    /// has it confirmed again.
    pub fn unconfirmed_for(&self) -> Option<Duration> {
        self.0.unconfirmed_for()
    }

    /// For a store that is about to be changed without the log that it has followed.
    pub fn leave_log(&self) -> Result<(), StoreError> {
        self.write_all(self.scan(LOG_POSITION).map(|record| {
            let mut batch = Batch::new();
            batch.delete(LOG_POSITION, record?.0);
            Ok(batch)
        }))
    }

    /// Queues a batch. `done` runs on the writer's thread once this batch and all earlier ones are
    /// on the disk, in the order of submission, so an empty batch is a barrier. It must not wait
    /// for the store. After one failed write, every later one fails too.
    pub fn submit(&self, batch: Batch, done: impl FnOnce(Result<(), StoreError>) + Send + 'static) {
        if batch.longest_key > MAX_KEY_BYTES {
            return done(Err(StoreError::KeyTooLong { length: batch.longest_key }));
        }
        self.0.submit(batch, Box::new(done));
    }

    /// Stores a batch, and blocks until it is on the disk.
    pub fn write(&self, batch: Batch) -> Result<(), StoreError> {
        let (reply, outcome) = crossbeam_channel::bounded(1);
        self.submit(batch, move |result| drop(reply.send(result)));
        self.0.hurry();
        outcome.recv().unwrap_or(Err(StoreError::Closed))
    }

    /// Stores any number of changes, in commits of a bounded size. It is not one transaction.
    pub fn write_all(
        &self,
        changes: impl IntoIterator<Item = Result<Batch, StoreError>>,
    ) -> Result<(), StoreError> {
        let (mut commit, mut bytes) = (Batch::new(), 0);
        for batch in changes {
            let batch = batch?;
            bytes += batch.bytes();
            commit.append(batch);
            if bytes >= BYTES_PER_COMMIT {
                self.write(std::mem::take(&mut commit))?;
                bytes = 0;
            }
        }
        self.write(commit)
    }

    /// Reads one record. A batch becomes visible a moment before it is reported done.
    pub fn get(&self, table: Table, key: impl AsRef<[u8]>) -> Result<Option<Vec<u8>>, StoreError> {
        self.0.get(&address(table.name(), key.as_ref()))
    }

    /// Reads a value of this store, as [`encode`](crate::encode) wrote it.
    pub fn decode<C, T: Field<C>>(&self, value: &[u8], context: &C) -> Result<T, StoreError> {
        crate::field::decode(value, context).map_err(|_| {
            let cause = format!("a record cannot be read as {}", std::any::type_name::<T>());
            StoreError::damaged(self.dir(), cause)
        })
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
        Box::new(self.0.range((start, end)).map(move |record| {
            let (mut address, value) = record?;
            address.drain(..prefix_length);
            Ok((address, value))
        }))
    }

    /// A batch that puts each record, leaving out these tables and the [`LOG_POSITION`]. They are
    /// read as they are asked for, and so are not as of one commit.
    pub fn all_but(
        &self,
        tables: &[Table],
    ) -> impl Iterator<Item = Result<Batch, StoreError>> + Send + use<> {
        let mut gaps: Vec<_> = tables.iter().chain([&LOG_POSITION]).map(|it| it.name()).collect();
        gaps.sort_unstable();
        let all = all_addresses();
        let starts =
            [all.start.to_vec()].into_iter().chain(gaps.iter().map(|it| address_after(it)));
        let ends = gaps.iter().map(|table| address(table, &[])).chain([all.end.to_vec()]);
        let (backend, stretches) = (Arc::clone(&self.0), starts.zip(ends).collect::<Vec<_>>());
        let read =
            move |(start, end)| backend.range((Bound::Included(start), Bound::Excluded(end)));
        stretches.into_iter().flat_map(read).map(|record| {
            let ((address, value), mut batch) = (record?, Batch::new());
            let (table, key) = split_address(&address).expect("a batch makes its own addresses");
            batch.change(table, key, Some(value));
            Ok(batch)
        })
    }

    /// Deletes every record but the [`LOG_POSITION`]. It is not one transaction.
    pub fn clear(&self) -> Result<(), StoreError> {
        self.write_all(self.all_but(&[]).map(|batch| {
            let mut batch = batch?;
            batch.changes.values_mut().for_each(|value| *value = None);
            Ok(batch)
        }))
    }

    pub fn dir(&self) -> &Path {
        self.0.dir()
    }

    /// The format of its records: [`FORMAT`] once it has been [migrated](Self::migrate).
    pub fn format(&self) -> u8 {
        self.0.format()
    }

    /// What the store held at its last commit.
    pub fn summary(&self) -> Summary {
        self.0.summary()
    }

    /// The bytes that can still be written to the store's file system.
    pub fn free_bytes(&self) -> Result<u64, StoreError> {
        self.0.free_bytes()
    }

    /// Checks every record, as of one commit.
    pub fn verify(&self) -> Result<Summary, StoreError> {
        self.0.visit(&mut |_, _, _| Ok(()))
    }

    /// Writes every record as of one commit, for [`restore`](crate::restore). Writes go on,
    /// and what they replace is kept in memory meanwhile, so `out` should be a local file.
    pub fn backup(&self, out: impl Write) -> Result<Summary, StoreError> {
        backup::write(&*self.0, out)
    }

    /// Waits for what was submitted, then closes the store for every clone.
    pub fn close(&self) {
        self.0.close();
    }
}
