//! Checking, backing up and restoring the stored state.

use std::fs::{self, File};
use std::io::{Read, Seek, Write};
use std::path::{Path, PathBuf};

use warpline_core::{AppRecord, Millis, PastUse, ResourceTypes, RunRecord};
use warpline_store::{Batch, Store, Summary, Table};

use crate::commands::unblock;
use crate::error::Result;
use crate::reservations::Planner;
use crate::stored::{
    ACCOUNTS, APPS, ATTRIBUTES, COMMANDS, CONFIGS, DEPARTED_NODES, DepartedNode, ENDED, HISTORY,
    JOB_TEXTS, LAUNCHES, NODES, PAST_USE, RUNS, Record, Start, StoredNode,
};
use crate::{ConfigVersion, Engine, EngineError, LaunchSpec, stored};

/// The server that a backup came from may have started again since, and handed out container ids
/// under later epochs. A restored store skips this many.
const EPOCHS_SKIPPED: u32 = 1_000;
/// In the data folder: the epoch that the last restore chose, which the next must pass as well.
const RESTORED_EPOCH: &str = "restored-epoch";

/// What a whole store holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StateReport {
    pub records: u64,
    pub live_apps: u64,
    pub ended_apps: u64,
    /// Each try counts.
    pub runs: u64,
    pub nodes: u64,
    pub config_versions: u64,
}

impl StateReport {
    fn of(summary: &Summary) -> Self {
        let count = |table: Table| summary.tables.get(table.name()).copied().unwrap_or(0);
        Self {
            records: summary.records(),
            live_apps: count(APPS),
            ended_apps: count(HISTORY),
            runs: count(RUNS),
            nodes: count(NODES),
            config_versions: count(CONFIGS),
        }
    }
}

/// Decodes every one of the engine's records. The store itself checks only their bytes.
fn read_all(store: &Store) -> Result<()> {
    fn read<T: Record>(store: &Store, table: Table) -> Result<()> {
        let types = ResourceTypes::default();
        store
            .scan(table)
            .try_for_each(|record| stored::decode::<T>(store, &record?.1, &types).map(drop))
    }
    Start::load(store)?;
    stored::last_number(store)?;
    Planner::verify(store)?;
    read::<AppRecord>(store, APPS)?;
    read::<LaunchSpec>(store, LAUNCHES)?;
    read::<RunRecord>(store, RUNS)?;
    read::<PastUse>(store, PAST_USE)?;
    read::<(AppRecord, LaunchSpec)>(store, HISTORY)?;
    read::<Vec<String>>(store, COMMANDS)?;
    read::<crate::JobTexts>(store, JOB_TEXTS)?;
    read::<crate::DayTotals>(store, ACCOUNTS)?;
    read::<Millis>(store, ENDED)?;
    read::<StoredNode>(store, NODES)?;
    read::<DepartedNode>(store, DEPARTED_NODES)?;
    read::<warpline_core::Attributes>(store, ATTRIBUTES)?;
    read::<ConfigVersion>(store, CONFIGS)
}

/// Checks the store of a data folder whose server is not running, and changes nothing.
pub fn verify_state(data_dir: &Path) -> Result<StateReport> {
    stored::inspect(data_dir, |store| {
        read_all(store)?;
        Ok(StateReport::of(&store.summary()))
    })
}

/// Writes a backup of a data folder whose server is not running, in the format that its store has.
pub fn back_up_state(data_dir: &Path, out: impl Write) -> Result<StateReport> {
    let summary = Store::inspect(stored::folder(data_dir), |store| store.backup(out))??;
    Ok(StateReport::of(&summary))
}

/// Makes a data folder's store from a backup. Also returns where the store that was there now lies.
pub fn restore_state(data_dir: &Path, backup: impl Read) -> Result<(StateReport, Option<PathBuf>)> {
    // What the store that is replaced has handed out must not be handed out again. It may be damaged.
    let replaced =
        stored::inspect(data_dir, |store| Ok((Start::load(store)?, stored::last_number(store)?)));
    let (last_start, last_number) = replaced.unwrap_or_default();
    let note = data_dir.join(RESTORED_EPOCH);
    let noted = fs::read_to_string(&note).ok().and_then(|text| text.trim().parse().ok());
    let used = noted.max(last_start.map(|start| start.epoch)).unwrap_or(0);

    let prepare = |store: &Store| {
        read_all(store)?;
        let start = Start::load(store)?.unwrap_or_default();
        let (epoch, mut records) = (start.epoch.max(used) + EPOCHS_SKIPPED, Batch::new());
        Start { epoch, ..start }.save(&mut records);
        stored::save_last_number(&mut records, last_number.max(stored::last_number(store)?));
        // It may have leaked and been replaced since, so the folder's own takes its place.
        records.delete(stored::FIRST_TOKEN, "");
        store.write(records)?;
        fs::write(&note, format!("{epoch}\n")).map_err(EngineError::io("write in the data folder"))
    };
    let restored =
        warpline_store::restore(backup, &stored::folder(data_dir), stored::migrate, prepare)?;
    Ok((StateReport::of(&restored.summary), restored.replaced))
}

impl Engine {
    /// Checks the running store.
    pub async fn verify_state(&self) -> Result<StateReport> {
        unblock(&self.shared, |shared| {
            let summary = shared.store.verify()?;
            read_all(&shared.store)?;
            Ok(StateReport::of(&summary))
        })
        .await
    }

    /// A backup as of one moment, in a file without a name, ready to be read.
    pub async fn back_up_state(&self) -> Result<File> {
        unblock(&self.shared, |shared| {
            let failed = |error| EngineError::io("write the backup")(error);
            let mut file = tempfile::tempfile_in(shared.store.dir()).map_err(failed)?;
            shared.store.backup(&mut file)?;
            file.rewind().map_err(failed)?;
            Ok(file)
        })
        .await
    }
}
