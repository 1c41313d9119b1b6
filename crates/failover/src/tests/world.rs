//! Members that take one step at a time, on simulated disks.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use warpline_store::{Batch, CommitLog, SimulatedDisk, Store, StoreError, Table};

use crate::Settings;
use crate::election::{Reach, Standby, Step};
use crate::ensemble::{Ensemble, Fault, Session};
use crate::error::{Halt, Result};
use crate::layout::Paths;
use crate::log::Appender;
use crate::replica::Replica;
use crate::settings::{Limits, Records};
use crate::upkeep::Upkeep;
use crate::view::View;

pub(super) const LIVE: Table = Table::new("secret-live");
pub(super) const HISTORY: Table = Table::new("history");
pub(super) const IDS: [&str; 3] = ["rm1", "rm2", "rm3"];

/// Small, so that a few commits make parts, snapshots and members that are too far behind.
pub(super) const LIMITS: Limits =
    Limits { part_bytes: 200, bytes_between_snapshots: 4_000, bytes_kept: 12_000 };

pub(super) type Contents = BTreeMap<Vec<u8>, Vec<u8>>;

pub(super) fn contents(store: &Store, table: Table) -> Contents {
    store.scan(table).map(Result::unwrap).collect()
}

/// Each record is read only when it is asked for, as on a real disk.
pub(super) fn essentials(store: &Store) -> Result<Records, StoreError> {
    let (store, mut from) = (store.clone(), Vec::new());
    Ok(Box::new(std::iter::from_fn(move || {
        let ((key, value), mut batch) =
            (store.range(LIVE, from.clone()..).next()?.unwrap(), Batch::new());
        batch.put(LIVE, &key, value);
        from = [key, vec![0]].concat();
        Some(Ok(batch))
    })))
}

pub(super) fn settings(id: &str) -> Settings {
    Settings {
        cluster: "c".into(),
        election_path: "/yarn-leader-election".into(),
        log_path: "/warpline".into(),
        hadoop_store_path: "/rmstore".into(),
        members: IDS.map(|id| (id.into(), id.into())).into(),
        id: id.into(),
        url: id.into(),
        ..Settings::default()
    }
}

pub(super) fn empty_store() -> Store {
    SimulatedDisk::default().open()
}

/// A member's process, for one session.
pub(super) struct Process {
    pub(super) replica: Replica,
    standby: Standby,
    pub(super) term: Option<(Appender, Upkeep)>,
    /// Why it last said that it cannot take over.
    pub(super) not_ready: Option<String>,
}

impl Process {
    pub(super) fn start(session: Arc<dyn Session>, store: &Store, settings: Settings) -> Self {
        let seed = session.id() as u64;
        let ensemble = Ensemble { session, paths: Arc::new(Paths::new(&settings)) };
        let replica = Replica::new(ensemble, store.clone(), Arc::new(settings), seed);
        Self { replica, standby: Standby::new(essentials, LIMITS), term: None, not_ready: None }
    }

    pub(super) fn session(&self) -> i64 {
        self.replica.ensemble.session.id()
    }

    /// Returns whether it has become active.
    pub(super) fn step(&mut self, probe: &dyn Fn(&str) -> Reach, now: Instant) -> Result<bool> {
        let view = View::read(&self.replica.ensemble)?;
        if let Some((_, upkeep)) = &mut self.term {
            let outcome = upkeep.look_after(&mut self.replica, &view, now);
            if !matches!(outcome, Ok(_) | Err(Halt::ZooKeeper(Fault::Lost))) {
                self.term = None;
            }
            return outcome.map(|_| false);
        }
        self.not_ready = None;
        match self.standby.step(&mut self.replica, &view, probe, now)? {
            Step::Won(term) => self.term = Some(*term),
            Step::Unready(why) | Step::Barred(why) => self.not_ready = Some(why),
            Step::Busy | Step::Ready => {}
        }
        Ok(self.term.is_some())
    }

    /// Returns whether the log took it. The caller then writes it to the disk, unless it is killed.
    pub(super) fn append(&mut self, batch: &mut Batch) -> bool {
        let is_taken = self.term.as_mut().is_some_and(|(log, _)| log.append(batch).is_ok());
        self.term.take_if(|_| !is_taken);
        is_taken
    }
}
