//! The znodes, and what they hold. `docs/failover.md` lists them.

use prost::Message;
use warpline_store::{Batch, LOG_POSITION, Store, StoreError};

use crate::Settings;
use crate::error::{Result, unreadable};

/// Roughly what ZooKeeper spends on a znode beside its data.
const ZNODE_BYTES: u64 = 400;

pub(crate) struct Paths {
    pub(crate) election: String,
    pub(crate) lock: String,
    pub(crate) breadcrumb: String,
    pub(crate) hadoop_store: String,
    pub(crate) root: String,
    pub(crate) term: String,
    /// There while a commit has reached only part of Hadoop's store.
    pub(crate) torn: String,
    pub(crate) snapshot: String,
    pub(crate) log: String,
    pub(crate) parts: String,
    pub(crate) members: String,
    pub(crate) alive: String,
}

impl Paths {
    pub(crate) fn new(settings: &Settings) -> Self {
        let under = |base: &str, name: &str| format!("{}/{name}", base.trim_end_matches('/'));
        let election = under(&settings.election_path, &settings.cluster);
        let root = under(&settings.log_path, &settings.cluster);
        Self {
            lock: under(&election, "ActiveStandbyElectorLock"),
            breadcrumb: under(&election, "ActiveBreadCrumb"),
            hadoop_store: under(&settings.hadoop_store_path, "ZKRMStateRoot"),
            term: under(&root, "term"),
            torn: under(&root, "torn"),
            snapshot: under(&root, "snapshot"),
            log: under(&root, "log"),
            parts: under(&root, "parts"),
            members: under(&root, "members"),
            alive: under(&root, "alive"),
            election,
            root,
        }
    }

    /// The private znodes that always exist, each after its parent.
    pub(crate) fn fixed(&self) -> [&String; 6] {
        [&self.root, &self.term, &self.log, &self.parts, &self.members, &self.alive]
    }

    pub(crate) fn entry(&self, log: u64, number: u64) -> String {
        format!("{}/{}", self.log, numbered(log, number))
    }

    pub(crate) fn part(&self, shipment: u64, index: u64) -> String {
        format!("{}/{}", self.parts, numbered(shipment, index))
    }

    pub(crate) fn member(&self, id: &str) -> String {
        format!("{}/{id}", self.members)
    }

    pub(crate) fn sign_of_life(&self, id: &str) -> String {
        format!("{}/{id}", self.alive)
    }
}

fn numbered(id: u64, number: u64) -> String {
    format!("{id:016x}-{number}")
}

/// The log or shipment, and the number, in the name of an entry or a part.
pub(crate) fn parse_numbered(name: &str) -> Option<(u64, u64)> {
    let (id, number) = name.split_once('-')?;
    Some((u64::from_str_radix(id, 16).ok()?, number.parse().ok()?))
}

pub(crate) fn decode<T: Message + Default>(path: &str, bytes: &[u8]) -> Result<T> {
    T::decode(bytes).map_err(|_| unreadable(path))
}

/// An entry of a log. A store has that of the last commit in it.
#[derive(Clone, Copy, PartialEq, Eq, Message)]
pub(crate) struct Position {
    /// Drawn when the log is begun; 0 for none.
    #[prost(fixed64, tag = "1")]
    pub(crate) log: u64,
    /// Ours, since ZooKeeper's own sequences wrap at 32 bits.
    #[prost(uint64, tag = "2")]
    pub(crate) number: u64,
    /// The size of the log up to here, trimmed entries included.
    #[prost(uint64, tag = "3")]
    pub(crate) bytes: u64,
    /// Drawn for each term. It tells two entries of one number apart, should ZooKeeper go back in time.
    #[prost(fixed64, tag = "4")]
    pub(crate) writer: u64,
}

impl Position {
    pub(crate) fn next(self, length: usize, writer: u64) -> Self {
        let bytes = self.bytes + length as u64 + ZNODE_BYTES;
        Self { log: self.log, number: self.number + 1, bytes, writer }
    }
}

/// What a store has of the log.
#[derive(Clone, Copy, PartialEq, Eq, Message)]
pub(crate) struct Progress {
    #[prost(message, required, tag = "1")]
    pub(crate) position: Position,
    /// It comes from a snapshot, and so may lack what is not essential.
    #[prost(bool, tag = "2")]
    pub(crate) is_abridged: bool,
    /// It is a copy that is still being made, or has yet to reach the log's end.
    #[prost(bool, tag = "3")]
    pub(crate) is_unfinished: bool,
}

impl Progress {
    pub(crate) fn load(store: &Store) -> Result<Self, StoreError> {
        let bytes = store.get(LOG_POSITION, "")?.unwrap_or_default();
        Self::decode(&*bytes)
            .map_err(|_| StoreError::damaged(store.dir(), "its place in the log is garbled"))
    }

    pub(crate) fn add_to(self, batch: &mut Batch) {
        batch.put(LOG_POSITION, "", self.encode_to_vec());
    }
}

/// An entry of the log, or a znode of a shipment: a piece of a batch.
#[derive(Clone, Message)]
pub(crate) struct Part {
    #[prost(bytes = "vec", tag = "1")]
    pub(crate) bytes: Vec<u8>,
    #[prost(bool, tag = "2")]
    pub(crate) is_first: bool,
    #[prost(bool, tag = "3")]
    pub(crate) is_last: bool,
    /// In the log: its own.
    #[prost(message, required, tag = "4")]
    pub(crate) position: Position,
    /// At the end of a shipment: where its receiver goes on in the log.
    #[prost(message, optional, tag = "5")]
    pub(crate) end: Option<Progress>,
}

#[derive(Clone, Message)]
pub(crate) struct Term {
    /// The epoch in Hadoop's store when that was found to hold no live application.
    #[prost(bytes = "vec", optional, tag = "1")]
    pub(crate) hadoop_epoch: Option<Vec<u8>>,
}

/// Names the snapshot, and with it the log.
#[derive(Clone, PartialEq, Eq, Message)]
pub(crate) struct Snapshot {
    #[prost(fixed64, tag = "1")]
    pub(crate) shipment: u64,
    #[prost(message, required, tag = "2")]
    pub(crate) position: Position,
    #[prost(uint64, tag = "3")]
    pub(crate) bytes: u64,
    /// The number of the oldest entry that has not been trimmed.
    #[prost(uint64, tag = "4")]
    pub(crate) first_entry: u64,
    /// A store of that log, up to there, gives way to this log.
    #[prost(message, required, tag = "5")]
    pub(crate) replaced: Position,
    /// The access list that it was written under.
    #[prost(string, tag = "6")]
    pub(crate) protection: String,
}

/// What a member says of itself. It outlives the member, so that the log waits for its return.
#[derive(Clone, PartialEq, Eq, Message)]
pub(crate) struct Report {
    #[prost(string, tag = "1")]
    pub(crate) url: String,
    #[prost(message, required, tag = "2")]
    pub(crate) progress: Progress,
    /// Whether its store has any records.
    #[prost(bool, tag = "3")]
    pub(crate) has_state: bool,
    /// Whether it is a standby that could take over now.
    #[prost(bool, tag = "4")]
    pub(crate) is_ready: bool,
    #[prost(message, optional, tag = "5")]
    pub(crate) request: Option<Request>,
}

/// For a copy of the active's whole store.
#[derive(Clone, Copy, PartialEq, Eq, Message)]
pub(crate) struct Request {
    #[prost(fixed64, tag = "1")]
    pub(crate) shipment: u64,
    /// Only the active of this term serves it.
    #[prost(int32, tag = "2")]
    pub(crate) term: i32,
    /// How many parts have arrived.
    #[prost(uint64, tag = "3")]
    pub(crate) received: u64,
}

/// The lock and the breadcrumb: Hadoop's `ActiveRMInfoProto`, and a field that Hadoop passes over.
#[derive(Clone, Message)]
pub(crate) struct Claim {
    #[prost(string, required, tag = "1")]
    pub(crate) cluster: String,
    #[prost(string, required, tag = "2")]
    pub(crate) member: String,
    #[prost(bool, tag = "1000")]
    pub(crate) is_warpline: bool,
}
