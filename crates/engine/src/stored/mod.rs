//! The engine's tables and their keys. `records.rs` has what is in them.

mod essentials;
mod format_1;
mod records;
mod start;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use warpline_core::{AppId, ContainerId, Millis, PastUse, ResourceTypes};
use warpline_store::{Field, Store, StoreError, Table};

pub use self::essentials::essential_records;
pub(crate) use self::format_1::migrate;
pub use self::records::ConfigVersion;
use self::records::Names;
pub(crate) use self::records::{DepartedNode, Description, Start, StoredLabels, StoredNode};
pub(crate) use self::start::{last_number, save_last_number};
use crate::error::Result;
use crate::parts::AccountKey;

/// The last start, the last application's number, the node labels, and the embedded node's drain.
pub(crate) const META: Table = Table::new("meta");
/// Live applications, and how to start each, with its environment and credentials, by id.
pub(crate) const APPS: Table = Table::new("apps");
pub(crate) const LAUNCHES: Table = Table::new("secret-launches");
/// Jobs' runs, by application, index and try.
pub(crate) const RUNS: Table = Table::new("runs");
/// The GPUs of runs on NodeManagers, with commas between, by application and container.
pub(crate) const RUN_GPUS: Table = Table::new("run-gpus");
/// The tables that have many records for one application, whose keys begin with its own.
const OF_RUNS: [Table; 2] = [RUNS, RUN_GPUS];
/// Ended applications, by the time of their end; and that time, by id.
pub(crate) const HISTORY: Table = Table::new("history");
pub(crate) const ENDED: Table = Table::new("ended");
/// Ended jobs' commands, by id. They can be large, so they are read only when asked for.
pub(crate) const COMMANDS: Table = Table::new("commands");
/// Likewise their lines and scripts.
pub(crate) const JOB_TEXTS: Table = Table::new("job-texts");
/// The indexes of a large ended job's runs that did not succeed, four bytes each, by id.
pub(crate) const UNSUCCEEDED: Table = Table::new("unsucceeded-runs");
/// Daily totals, by day, queue and user.
pub(crate) const ACCOUNTS: Table = Table::new("accounts");
/// Registered nodes, and those that have left, by id.
pub(crate) const NODES: Table = Table::new("nodes");
pub(crate) const DEPARTED_NODES: Table = Table::new("departed-nodes");
/// What operators have said of hosts, by host.
pub(crate) const ATTRIBUTES: Table = Table::new("attributes");
/// What queues and users have used, by queue, label and user.
pub(crate) const PAST_USE: Table = Table::new("past-use");
/// Accepted configurations, by version.
pub(crate) const CONFIGS: Table = Table::new("configs");
/// A pair's first token, under the empty key.
pub const FIRST_TOKEN: Table = Table::new("secret-first-token");

pub(crate) const EMBEDDED_NODE_KEY: &str = "embedded-node";
pub(crate) const LABELS_KEY: &str = "labels";

pub(crate) fn folder(data_dir: &Path) -> PathBuf {
    data_dir.join("store")
}

/// The store of a data folder, in this release's format.
pub fn open_store(data_dir: &Path) -> Result<Store> {
    let dir = folder(data_dir);
    if let Some(format) = Store::migrate(&dir, migrate)? {
        tracing::info!("the store has been migrated from format {format}");
    }
    Ok(Store::open(dir)?)
}

/// Reads the store of a server that is not running, of whatever format, and changes nothing.
pub(crate) fn inspect<T>(data_dir: &Path, read: impl FnOnce(&Store) -> Result<T>) -> Result<T> {
    Store::inspect_migrated(&folder(data_dir), migrate, read)?
}

pub(crate) fn app_key(id: AppId) -> Vec<u8> {
    [id.cluster.to_be_bytes().as_slice(), &id.sequence.to_be_bytes()].concat()
}

pub(crate) fn app_of_key(key: &[u8]) -> Option<AppId> {
    let (cluster, sequence) = key.split_first_chunk()?;
    Some(AppId::new(u64::from_be_bytes(*cluster), u32::from_be_bytes(sequence.try_into().ok()?)))
}

pub(crate) fn run_key(id: AppId, index: u32, tries: u32) -> Vec<u8> {
    [app_key(id).as_slice(), &index.to_be_bytes(), &tries.to_be_bytes()].concat()
}

pub(crate) fn container_key(id: ContainerId) -> Vec<u8> {
    [app_key(id.app()), id.to_string().into_bytes()].concat()
}

/// All that is stored of the runs of the application with this key, as table, key and value.
pub(crate) fn records_of_runs(
    store: &Store,
    app: &[u8],
) -> impl Iterator<Item = Result<(Table, Vec<u8>, Vec<u8>), StoreError>> + use<> {
    let (store, keys) = (store.clone(), app.to_vec()..=[app, &[u8::MAX; 8]].concat());
    OF_RUNS.into_iter().flat_map(move |table| {
        store
            .range(table, keys.clone())
            .map(move |record| record.map(|(key, value)| (table, key, value)))
    })
}

/// Neither a queue's name nor a label holds a control character.
pub(crate) fn past_use_key(past: &PastUse) -> String {
    [&*past.queue, &past.label, past.user.as_deref().unwrap_or_default()].join("\n")
}

pub(crate) fn account_key(key: &AccountKey) -> Vec<u8> {
    [&key.day.to_be_bytes(), key.queue.as_bytes(), b"\n", key.user.as_bytes()].concat()
}

pub(crate) fn parse_account_key(key: &[u8]) -> Option<AccountKey> {
    let (day, names) = key.split_first_chunk()?;
    let (queue, user) = str::from_utf8(names).ok()?.split_once('\n')?;
    Some(AccountKey { day: u64::from_be_bytes(*day), user: user.into(), queue: queue.into() })
}

pub(crate) fn history_key(ended: Millis, id: AppId) -> Vec<u8> {
    [ended.to_be_bytes().as_slice(), &app_key(id)].concat()
}

pub(crate) fn parse_history_key(key: &[u8]) -> Option<(Millis, AppId)> {
    let (ended, id) = key.split_first_chunk()?;
    Some((Millis::from_be_bytes(*ended), app_of_key(id)?))
}

pub(crate) trait Record: for<'a> Field<Names<'a>> {}

impl<T: for<'a> Field<Names<'a>>> Record for T {}

pub(crate) fn encode(value: &impl Record, types: &ResourceTypes) -> Vec<u8> {
    warpline_store::encode(value, &Names::of(types))
}

/// Amounts of a resource type that `types` lacks are left out.
pub(crate) fn decode<T: Record>(store: &Store, bytes: &[u8], types: &ResourceTypes) -> Result<T> {
    Ok(store.decode(bytes, &Names::of(types))?)
}

/// Also returns the names of the types that were left out.
pub(crate) fn decode_noting<T: Record>(
    store: &Store,
    bytes: &[u8],
    types: &ResourceTypes,
) -> Result<(T, BTreeSet<String>)> {
    let names = Names::of(types);
    Ok((store.decode(bytes, &names)?, names.lost.into_inner()))
}

pub(crate) fn get<T: Record>(
    store: &Store,
    table: Table,
    key: impl AsRef<[u8]>,
    types: &ResourceTypes,
) -> Result<Option<T>> {
    store.get(table, key)?.map(|bytes| decode(store, &bytes, types)).transpose()
}
