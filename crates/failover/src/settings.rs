use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use warpline_store::{Batch, Store, StoreError};

pub(crate) type Records = Box<dyn Iterator<Item = Result<Batch, StoreError>> + Send>;

/// The records that a manager needs to lead: those of a snapshot. They need not be read as of one
/// commit, since the log from before the first of them is applied afterwards.
pub type Essentials = fn(&Store) -> Result<Records, StoreError>;

#[derive(Clone, Default)]
pub struct Settings {
    /// `host:port` with commas between, and perhaps a path to work under at the end.
    pub zookeeper: String,
    pub session_timeout: Duration,
    /// `scheme:credentials` with commas between, or `@` and a file that holds them.
    pub auth: Option<String>,
    /// `scheme:id:permissions` likewise, for the election.
    pub acl: String,
    pub tls: Option<Tls>,
    pub kerberos: Option<Kerberos>,
    pub cluster: String,
    /// The znodes above those of the cluster: for the election, for the log, and Hadoop's store.
    pub election_path: String,
    pub log_path: String,
    pub hadoop_store_path: String,
    /// Whether the manager takes over what that store holds.
    pub reads_hadoop_store: bool,
    /// Each member's web address, as `host:port`, by id.
    pub members: BTreeMap<String, String>,
    pub id: String,
    /// Where the others reach this member's web port. It is held for as long as the member lives.
    pub url: String,
    /// The name of this machine.
    pub machine: String,
    /// Whether a store that is not of the log in ZooKeeper begins a new log in its place.
    pub replaces_log: bool,
}

#[derive(Clone)]
pub struct Kerberos {
    /// The parts of the servers' principal. Without a host, each has its own.
    pub service: String,
    pub host: Option<String>,
    /// Gives the thread that calls it a ticket that is good for a while.
    pub log_in: Arc<dyn Fn() -> Result<(), String> + Send + Sync>,
}

/// PEM files.
#[derive(Clone)]
pub struct Tls {
    pub authority: PathBuf,
    /// A certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

/// The sizes at which the log's upkeep acts.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// ZooKeeper takes 1 MiB in a request, but keeps its last 500 in memory, several times over.
    pub(crate) part_bytes: usize,
    /// The log grows by this much, or by the size of the snapshot, before the next is made.
    pub(crate) bytes_between_snapshots: u64,
    /// How much of the log is kept for a member that lacks it.
    pub(crate) bytes_kept: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { part_bytes: 128 << 10, bytes_between_snapshots: 4 << 20, bytes_kept: 64 << 20 }
    }
}
