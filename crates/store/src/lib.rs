//! A durable key-value store: sled, the guards that it needs, and its only writer.
//!
//! A [`Batch`] is applied whole or not at all, and is reported done only once it is on the disk.
//! A store that is damaged, newer or in use is refused and left as it was. What a record means is
//! the caller's business. Behind a [`CommitLog`], each commit is made durable elsewhere first.

mod backend;
mod backup;
mod batch;
mod database;
mod error;
mod field;
mod folder;
mod gathering;
mod inventory;
mod migration;
mod on_disk;
mod record;
mod replicated;
mod secrets;
mod shared;
#[cfg(feature = "simulated")]
mod simulated;
mod spare;
mod stamp;
mod store;
#[cfg(test)]
mod tests;
mod writer;

pub use backend::Records;
pub use backup::{Restored, restore};
pub use batch::{Batch, Table};
pub use error::StoreError;
pub use field::{Field, Garbled, Reader, Writer, are_ascending, decode, encode};
pub use inventory::Summary;
pub use migration::Migration;
pub use replicated::{CommitLog, LOG_POSITION};
#[cfg(feature = "simulated")]
pub use simulated::SimulatedDisk;
pub use store::Store;

/// The format of the stores, backups and values that this release writes.
pub const FORMAT: u8 = 2;
