//! What keeps ids from repeating across restarts.

use warpline_core::{Millis, ResourceTypes};
use warpline_store::{Batch, Store};

use super::Start;
use super::{META, encode, get};
use crate::error::Result;

const START_KEY: &str = "start";
const NUMBER_KEY: &str = "number";
/// Hadoop's clients keep an application's number in a signed 32-bit integer.
const LAST_NUMBER_TO_GO_ON_FROM: u32 = 1 << 30;

impl Start {
    pub(crate) fn load(store: &Store) -> Result<Option<Self>> {
        get(store, META, START_KEY, &ResourceTypes::default())
    }

    /// Its ids differ from the last start's even if the clock has been set back.
    pub(crate) fn after(last: Option<Self>, now: Millis) -> Self {
        let first = Self { cluster_timestamp: now, ..Self::default() };
        last.map_or(first, |last| Self {
            epoch: last.epoch + 1,
            cluster_timestamp: now.max(last.cluster_timestamp + 1),
            ..first
        })
    }

    pub(crate) fn save(self, records: &mut Batch) {
        records.put(META, START_KEY, encode(&self, &ResourceTypes::default()));
    }
}

/// That of the last application id that was handed out. People name applications by their numbers
/// alone, so these go on counting after a restart.
pub(crate) fn last_number(store: &Store) -> Result<u32> {
    let last = get(store, META, NUMBER_KEY, &ResourceTypes::default())?;
    Ok(last.filter(|last| *last <= LAST_NUMBER_TO_GO_ON_FROM).unwrap_or(0))
}

pub(crate) fn save_last_number(records: &mut Batch, number: u32) {
    records.put(META, NUMBER_KEY, encode(&number, &ResourceTypes::default()));
}
