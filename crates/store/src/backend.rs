//! What a store stands on: sled, a log before it, or a simulated disk. Records are known here by their addresses.

use std::ops::Bound;
use std::path::Path;
use std::time::Duration;

use crate::{Batch, StoreError, Summary};

pub(crate) type Addresses = (Bound<Vec<u8>>, Bound<Vec<u8>>);
pub(crate) type Done = Box<dyn FnOnce(Result<(), StoreError>) + Send>;
pub(crate) type Record = Result<(Vec<u8>, Vec<u8>), StoreError>;
/// Is shown a table, a key and a value.
pub(crate) type Visitor<'a> = dyn FnMut(&str, &[u8], &[u8]) -> Result<(), StoreError> + 'a;

/// Keys and values, read as they are asked for. It ends after the first error.
pub type Records = Box<dyn DoubleEndedIterator<Item = Record> + Send>;

/// [`Store`](crate::Store) documents the methods that it passes on.
pub(crate) trait Backend: Send + Sync {
    fn submit(&self, batch: Batch, done: Done);

    /// The caller is about to block until all that it has submitted is done.
    fn hurry(&self) {}

    fn unconfirmed_for(&self) -> Option<Duration> {
        None
    }

    fn get(&self, address: &[u8]) -> Result<Option<Vec<u8>>, StoreError>;

    fn range(&self, addresses: Addresses) -> Records;

    /// Checks and shows every record, as of one commit.
    fn visit(&self, visitor: &mut Visitor<'_>) -> Result<Summary, StoreError>;

    fn dir(&self) -> &Path;

    fn format(&self) -> u8;

    fn summary(&self) -> Summary;

    fn free_bytes(&self) -> Result<u64, StoreError>;

    fn close(&self);
}
