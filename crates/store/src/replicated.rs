//! A store behind a log: each commit goes to the log, then to the disk, and only then is reported.
//!
//! The log comes first, so that the disk never has what the log lacks. It takes the next commit
//! while the disk syncs the last.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};

use crate::backend::{Addresses, Backend, Done, Records, Visitor};
use crate::gathering::{self, Gathering, QUEUED_BATCHES};
use crate::shared::lock;
use crate::{Batch, Store, StoreError, Summary, Table};

/// Where a log notes how much of it a store has. It is no part of what is replicated.
pub const LOG_POSITION: Table = Table::new("log-position");

/// Makes commits durable away from this machine, for as long as this store is the one that may write.
pub trait CommitLog: Send + 'static {
    /// Stores the batch, and adds its [`LOG_POSITION`] to it. For an empty one it only confirms
    /// that it would have. It is not called again after an error.
    fn append(&mut self, batch: &mut Batch) -> Result<(), StoreError>;
}

pub(crate) struct Replicated {
    local: Store,
    requests: Mutex<Option<Sender<(Batch, Done)>>>,
    thread: Mutex<Option<JoinHandle<()>>>,
    /// When the last append that has succeeded was begun.
    confirmed: Arc<Mutex<Option<Instant>>>,
    is_closed: AtomicBool,
}

impl Replicated {
    pub(crate) fn start(local: Store, log: impl CommitLog) -> Result<Self, StoreError> {
        let (requests, queue) = crossbeam_channel::bounded(QUEUED_BATCHES);
        let confirmed = Arc::default();
        let (to, noted) = (local.clone(), Arc::clone(&confirmed));
        let thread = thread::Builder::new()
            .name("commit log".into())
            .spawn(move || relay(&queue, log, &to, &noted))
            .map_err(StoreError::io("start the log of", local.dir()))?;
        let (requests, thread) = (Mutex::new(Some(requests)), Mutex::new(Some(thread)));
        Ok(Self { local, requests, thread, confirmed, is_closed: AtomicBool::new(false) })
    }

    /// Once this is closed, the records are another writer's to change.
    fn open(&self) -> Result<&dyn Backend, StoreError> {
        let is_open = !self.is_closed.load(Ordering::Acquire);
        is_open.then_some(&*self.local.0).ok_or(StoreError::Closed)
    }
}

fn relay(
    requests: &Receiver<(Batch, Done)>,
    mut log: impl CommitLog,
    local: &Store,
    confirmed: &Mutex<Option<Instant>>,
) {
    let (mut gathering, mut failure) = (Gathering::new(), None);
    for first in requests {
        let (mut batch, waiting) = gathering.merge(first, requests);
        if failure.is_none() {
            let begun = Instant::now();
            failure = log.append(&mut batch).err();
            *lock(confirmed) = failure.is_none().then_some(begun);
            gathering.committed();
        }
        // A failure takes the same way, so that it is reported after the commits before it.
        let (batch, failure) =
            (if failure.is_some() { Batch::new() } else { batch }, failure.clone());
        local.submit(batch, move |written| {
            let outcome = written.and(failure.map_or(Ok(()), Err));
            waiting.into_iter().for_each(|done| done(outcome.clone()));
        });
    }
    // Each batch has been told of a failure already.
    let _ = local.write(Batch::new());
}

impl Backend for Replicated {
    fn submit(&self, batch: Batch, done: Done) {
        let requests = lock(&self.requests).clone();
        gathering::send(requests, batch, done);
    }

    fn unconfirmed_for(&self) -> Option<Duration> {
        Some(lock(&self.confirmed).map_or(Duration::MAX, |begun| begun.elapsed()))
    }

    fn get(&self, address: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.open()?.get(address)
    }

    fn range(&self, addresses: Addresses) -> Records {
        match self.open() {
            Ok(local) => local.range(addresses),
            Err(closed) => Box::new(std::iter::once(Err(closed))),
        }
    }

    fn visit(&self, visitor: &mut Visitor<'_>) -> Result<Summary, StoreError> {
        self.open()?.visit(visitor)
    }

    fn dir(&self) -> &Path {
        self.local.dir()
    }

    fn format(&self) -> u8 {
        self.local.format()
    }

    fn summary(&self) -> Summary {
        self.local.summary()
    }

    fn free_bytes(&self) -> Result<u64, StoreError> {
        self.local.free_bytes()
    }

    fn close(&self) {
        lock(&self.requests).take();
        // Held meanwhile, so that a second caller waits as well.
        let mut thread = lock(&self.thread);
        let _ = thread.take().map(JoinHandle::join);
        self.is_closed.store(true, Ordering::Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const APPS: Table = Table::new("apps");

    /// Hands each batch to the test, and does as that says.
    struct Asking(Sender<Vec<u8>>, Receiver<bool>);

    impl CommitLog for Asking {
        fn append(&mut self, batch: &mut Batch) -> Result<(), StoreError> {
            self.0.send(batch.encode()).unwrap();
            let deposed = StoreError::Deposed { cause: "the test says so".into() };
            self.1.recv().unwrap().then(|| batch.put(LOG_POSITION, "", "1")).ok_or(deposed)
        }
    }

    fn putting(key: &str) -> Batch {
        let mut batch = Batch::new();
        batch.put(APPS, key, "value");
        batch
    }

    #[test]
    fn the_disk_has_only_what_the_log_has_taken() {
        let dir = tempfile::tempdir().unwrap();
        let local = Store::open(&dir).unwrap();
        let [(ask, asked), (report, reports)] = [(); 2].map(|()| crossbeam_channel::unbounded());
        let (verdict, verdicts) = crossbeam_channel::unbounded();
        let store = local.behind(Asking(ask, verdicts)).unwrap();
        let submit = |batch| {
            let report = report.clone();
            store.submit(batch, move |outcome| report.send(vec![outcome.is_ok().into()]).unwrap());
        };
        let has = |key| local.get(APPS, key).unwrap().is_some();

        submit(putting("taken"));
        assert_eq!(asked.recv().unwrap(), putting("taken").encode());
        assert!(!has("taken") && reports.is_empty());
        assert_eq!(store.unconfirmed_for(), Some(Duration::MAX));
        verdict.send(true).unwrap();
        assert_eq!(reports.recv().unwrap(), [1]);
        assert!(has("taken") && local.get(LOG_POSITION, "").unwrap().is_some());
        assert!(store.unconfirmed_for() < Some(Duration::MAX) && local.unconfirmed_for().is_none());

        verdict.send(false).unwrap();
        assert!(matches!(store.write(putting("refused")), Err(StoreError::Deposed { .. })));
        assert!(matches!(store.write(Batch::new()), Err(StoreError::Deposed { .. })));
        assert!(!has("refused") && asked.len() == 1);

        store.close();
        assert!(matches!(store.get(APPS, "taken"), Err(StoreError::Closed)));
        local.leave_log().unwrap();
        assert_eq!(local.summary().records(), 1);
    }

    #[test]
    fn a_batch_travels_whole_or_not_at_all() {
        let mut batch = putting("kept");
        batch.put(APPS, "", []);
        batch.delete(APPS, "gone");
        let bytes = batch.encode();
        assert_eq!(Batch::decode(&bytes).unwrap().changes, batch.changes);
        for at in 0..bytes.len() {
            let mut flipped = bytes.clone();
            flipped[at] ^= 1;
            assert!(Batch::decode(&flipped).is_err() && Batch::decode(&bytes[..at]).is_err());
        }
    }

    #[test]
    fn tables_can_be_left_out_of_a_copy() {
        let dir = tempfile::tempdir().unwrap();
        let (store, mut batch) = (Store::open(&dir).unwrap(), Batch::new());
        let tables = ["a", "app", "apps", "apps-", "z"].map(Table::new);
        tables.iter().chain([&LOG_POSITION]).for_each(|table| batch.put(*table, "", table.name()));
        store.write(batch).unwrap();
        let copied =
            store.all_but(&[tables[4], APPS]).flat_map(|it| it.unwrap().changes.into_values());
        assert_eq!(copied.flatten().collect::<Vec<_>>().join(&b' '), b"a app apps-");
        store.clear().unwrap();
        assert_eq!(Vec::from_iter(store.summary().tables.into_keys()), [LOG_POSITION.name()]);
    }
}
