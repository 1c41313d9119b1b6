//! The engine's tables, their keys, and the framing of their records.
//!
//! A record is one byte of format, then its fields in the order that `records.rs` lists them.
//! A change to any record raises [`FORMAT`], and keeps reading the older layouts.

mod field;
mod records;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use warpline_core::{AppId, Millis, ResourceTypes};
use warpline_store::{Batch, Store, StoreError, Table};

use crate::error::Result;
pub(crate) use field::Field;
use field::{Reader, Writer};

pub(crate) const FORMAT: u8 = 1;

/// The last start, and the node labels.
pub(crate) const META: Table = Table::new("meta");
/// Live applications, and how to start each, by id.
pub(crate) const APPS: Table = Table::new("apps");
pub(crate) const LAUNCHES: Table = Table::new("launches");
/// Jobs' runs, by application, index and try.
pub(crate) const RUNS: Table = Table::new("runs");
/// Ended applications, by the time of their end; and that time, by id.
pub(crate) const HISTORY: Table = Table::new("history");
pub(crate) const ENDED: Table = Table::new("ended");
/// Registered nodes, by id.
pub(crate) const NODES: Table = Table::new("nodes");
/// Accepted configurations, by version.
pub(crate) const CONFIGS: Table = Table::new("configs");

pub(crate) const START_KEY: &str = "start";
pub(crate) const LABELS_KEY: &str = "labels";

pub(crate) fn folder(data_dir: &Path) -> PathBuf {
    data_dir.join("store")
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

pub(crate) fn history_key(ended: Millis, id: AppId) -> Vec<u8> {
    [ended.to_be_bytes().as_slice(), &app_key(id)].concat()
}

pub(crate) fn parse_history_key(key: &[u8]) -> Option<(Millis, AppId)> {
    let (ended, id) = key.split_first_chunk()?;
    Some((Millis::from_be_bytes(*ended), app_of_key(id)?))
}

/// `types` names the custom resources, whose indexes may differ at the next start.
pub(crate) fn encode(value: &impl Field, types: &ResourceTypes) -> Vec<u8> {
    let mut writer = Writer { bytes: Vec::with_capacity(256), types };
    writer.bytes.push(FORMAT);
    value.write(&mut writer);
    writer.bytes
}

/// Amounts of a resource type that `types` lacks are left out.
pub(crate) fn decode<T: Field>(store: &Store, bytes: &[u8], types: &ResourceTypes) -> Result<T> {
    decode_noting(store, bytes, types, &mut BTreeSet::new())
}

pub(crate) fn decode_noting<T: Field>(
    store: &Store,
    bytes: &[u8],
    types: &ResourceTypes,
    lost_types: &mut BTreeSet<String>,
) -> Result<T> {
    let garbled = || {
        let cause = format!("a record cannot be read as {}", std::any::type_name::<T>());
        StoreError::Damaged { dir: store.dir().to_owned(), cause }
    };
    let (&format, bytes) = bytes.split_first().ok_or_else(garbled)?;
    if format > FORMAT {
        let (path, found, supported) = (store.dir().to_owned(), format.into(), FORMAT.into());
        return Err(StoreError::Newer { path, found, supported }.into());
    }
    let mut reader = Reader { bytes, types, lost_types };
    Ok(T::read(&mut reader).filter(|_| reader.bytes.is_empty()).ok_or_else(garbled)?)
}

/// What each start must do differently from the one before.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Start {
    pub(crate) epoch: u32,
    pub(crate) cluster_timestamp: u64,
}

impl Start {
    pub(crate) fn load(store: &Store) -> Result<Option<Self>> {
        let bytes = store.get(META, START_KEY)?;
        bytes.map(|bytes| decode(store, &bytes, &ResourceTypes::default())).transpose()
    }

    /// Its ids differ from the last start's even if the clock has been set back.
    pub(crate) fn after(last: Option<Self>, now: Millis) -> Self {
        last.map_or(Self { epoch: 0, cluster_timestamp: now }, |last| Self {
            epoch: last.epoch + 1,
            cluster_timestamp: now.max(last.cluster_timestamp + 1),
        })
    }

    pub(crate) fn save(self, records: &mut Batch) {
        records.put(META, START_KEY, encode(&self, &ResourceTypes::default()));
    }
}
