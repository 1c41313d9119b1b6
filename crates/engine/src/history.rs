//! Applications that have ended: all of them on the disk, and the latest in memory too.

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use warpline_config::HistoryConfig;
use warpline_core::{AppId, AppRecord, AppView, Millis, ResourceTypes};
use warpline_store::{Batch, Store};

use crate::commands::unblock;
use crate::error::Result;
use crate::parts::Recent;
use crate::state::{Shared, State};
use crate::stored::{COMMANDS, ENDED, HISTORY, JOB_TEXTS, UNSUCCEEDED};
use crate::{AppDetail, ClusterSnapshot, Engine, LaunchSpec, Submitted, lock, stored};

/// The most deletions in one commit, so that pruning never holds up an answer for long.
const DELETIONS_PER_COMMIT: usize = 512;

impl Recent {
    pub(crate) fn load(
        store: &Store,
        types: &ResourceTypes,
        config: &HistoryConfig,
    ) -> Result<Self> {
        let mut recent = Self::default();
        for record in store.scan(HISTORY).rev().take(config.max_in_memory) {
            let app = decode(store, &record?.1, types)?;
            let record = &app.view.record;
            recent.order.push_front((record.id, ended_at(record), 0));
            recent.by_id.insert(record.id, app);
        }
        let highest = store.scan(ENDED).next_back().transpose()?;
        recent.highest_ended = highest.and_then(|(key, _)| stored::app_of_key(&key));
        Ok(recent)
    }

    pub(crate) fn submitted(&self) -> HashMap<AppId, Submitted> {
        self.by_id.iter().map(|(id, app)| (*id, app.submitted())).collect()
    }

    pub(crate) fn get(&self, id: AppId) -> Option<&AppDetail> {
        self.by_id.get(&id)
    }

    pub(crate) fn may_be_on_disk(&self, id: AppId) -> bool {
        Some(id) <= self.highest_ended
    }

    pub(crate) fn views(&mut self) -> Arc<[AppView]> {
        let build = || self.by_id.values().map(|app| app.view.clone()).collect();
        Arc::clone(self.views.get_or_insert_with(build))
    }
}

fn ended_at(record: &AppRecord) -> Millis {
    record.finished.unwrap_or(record.submitted)
}

pub(crate) fn oldest_kept(config: &HistoryConfig, now: Millis) -> Millis {
    now.saturating_sub(config.max_age.as_millis().try_into().unwrap_or(Millis::MAX))
}

fn decode(store: &Store, bytes: &[u8], types: &ResourceTypes) -> Result<AppDetail> {
    let (record, launch): (AppRecord, LaunchSpec) = stored::decode(store, bytes, types)?;
    Ok(AppDetail { view: AppView::of_ended(Arc::new(record)), launch: Arc::new(launch) })
}

impl State {
    pub(crate) fn add_to_history(&mut self, record: Arc<AppRecord>, mut launch: LaunchSpec) {
        let (id, ended, types) = (record.id, ended_at(&record), self.scheduler.types());
        let command = std::mem::take(&mut launch.commands);
        if !command.is_empty() {
            self.records.put(COMMANDS, stored::app_key(id), stored::encode(&command, types));
        }
        let entry = (record, Arc::new(launch));
        self.records.put(HISTORY, stored::history_key(ended, id), stored::encode(&entry, types));
        self.records.put(ENDED, stored::app_key(id), stored::encode(&ended, types));
        let recent = &mut self.recent;
        let app = AppDetail { view: AppView::of_ended(entry.0), launch: entry.1 };
        lock(&self.shared.submitted).insert(id, app.submitted());
        recent.by_id.insert(id, app);
        recent.order.push_back((id, ended, self.submitted + 1));
        recent.highest_ended = recent.highest_ended.max(Some(id));
        recent.views = None;
        self.trim_recent();
    }

    /// An application leaves memory only once it can be read from the disk.
    pub(crate) fn trim_recent(&mut self) {
        let config = &self.shared.config.load().history;
        let most = config.max_in_memory.min(config.max_applications);
        let (oldest, durable) =
            (oldest_kept(config, self.now), self.shared.released.load(Ordering::Acquire));
        let recent = &mut self.recent;
        while let Some(&(id, ended, batch)) = recent.order.front()
            && batch <= durable
            && (recent.order.len() > most || ended < oldest)
        {
            recent.order.pop_front();
            recent.by_id.remove(&id);
            lock(&self.shared.submitted).remove(&id);
            recent.views = None;
        }
    }
}

pub(crate) fn find(shared: &Shared, id: AppId) -> Result<Option<AppDetail>> {
    let (store, types) = (&shared.store, &shared.config.load_full().cluster.types);
    let Some(ended) = stored::get(store, ENDED, stored::app_key(id), types)? else {
        return Ok(None);
    };
    let key = stored::history_key(ended, id);
    store.get(HISTORY, key)?.map(|bytes| decode(store, &bytes, types)).transpose()
}

/// From the highest below `before`. With a `number`, it takes two steps for each start of the server.
fn ended_ids(
    store: &Store,
    before: Option<AppId>,
    number: Option<u32>,
) -> impl Iterator<Item = Result<AppId>> {
    let below =
        |end: Bound<AppId>| store.range(ENDED, (Bound::Unbounded, end.map(stored::app_key)));
    let mut keys = below(before.map_or(Bound::Unbounded, Bound::Excluded));
    std::iter::from_fn(move || {
        loop {
            let id = match keys.next_back()? {
                Ok((key, _)) => stored::app_of_key(&key)?,
                Err(error) => return Some(Err(error.into())),
            };
            match number {
                Some(number) if number < id.sequence => {
                    keys = below(Bound::Included(AppId::new(id.cluster, number)))
                }
                Some(number) if number > id.sequence => {
                    keys = below(Bound::Excluded(AppId::new(id.cluster, 0)))
                }
                Some(_) | None => return Some(Ok(id)),
            }
        }
    })
}

impl Engine {
    /// Every stored application that has ended, the last to end first, from just past `before`:
    /// the time at which one ended, and its id. The iterator reads the disk.
    pub fn history(
        &self,
        before: Option<(Millis, AppId)>,
    ) -> impl Iterator<Item = Result<AppRecord>> + Send + use<> {
        let (store, types) = (self.shared.store.clone(), Arc::clone(&self.config().cluster.types));
        let end = before.map(|(ended, id)| stored::history_key(ended, id));
        let keys = (Bound::Unbounded, end.map_or(Bound::Unbounded, Bound::Excluded));
        store.range(HISTORY, keys).rev().map(move |record| {
            let (record, _): (AppRecord, LaunchSpec) = stored::decode(&store, &record?.1, &types)?;
            Ok(record)
        })
    }

    /// The applications of a snapshot and of all history, by falling id from just past `before`;
    /// with a `number`, only those whose ids end in it. The iterator reads the disk.
    pub fn newest_first<'a>(
        &'a self,
        snapshot: &'a ClusterSnapshot,
        before: Option<AppId>,
        number: Option<u32>,
    ) -> impl Iterator<Item = Result<Cow<'a, AppView>>> {
        let is_wanted = move |id: AppId| {
            before.is_none_or(|before| id < before) && number.is_none_or(|it| it == id.sequence)
        };
        let mut in_memory: Vec<_> =
            snapshot.all_apps().filter(|app| is_wanted(app.record.id)).collect();
        let mut on_disk = ended_ids(&self.shared.store, before, number).peekable();
        std::iter::from_fn(move || {
            loop {
                let next = in_memory.last().map(|app| app.record.id);
                match on_disk.next_if(|id| id.as_ref().map_or(true, |id| Some(*id) >= next)) {
                    None => return in_memory.pop().map(|app| Ok(Cow::Borrowed(app))),
                    Some(Ok(id)) if Some(id) == next => {}
                    // It may just have been pruned.
                    Some(id) => {
                        if let Some(app) = id.and_then(|id| find(&self.shared, id)).transpose() {
                            return Some(app.map(|app| Cow::Owned(app.view)));
                        }
                    }
                }
            }
        })
    }

    /// A job's program and arguments. Those of a job that has ended are only on the disk.
    pub async fn command(&self, app: &AppDetail) -> Result<Vec<String>> {
        if !app.launch.commands.is_empty() {
            return Ok(app.launch.commands.clone());
        }
        let key = stored::app_key(app.view.record.id);
        unblock(&self.shared, move |shared| {
            let command = stored::get(&shared.store, COMMANDS, key, &ResourceTypes::default())?;
            Ok(command.unwrap_or_default())
        })
        .await
    }
}

/// Removes some of what is too old or too many, with its runs and logs. Returns whether more remains.
pub(crate) fn prune(shared: &Shared) -> Result<bool> {
    let (store, config) = (&shared.store, shared.config.load_full());
    let held = store.summary().tables.get(HISTORY.name()).copied().unwrap_or(0);
    let surplus = held.saturating_sub(config.history.max_applications as u64);
    let oldest = oldest_kept(&config.history, shared.clock.wall());
    let (mut batch, mut deletions, mut removed) = (Batch::new(), 0, 0);
    for record in store.scan(HISTORY) {
        let key = record?.0;
        let Some((ended, id)) = stored::parse_history_key(&key) else { continue };
        if removed >= surplus && ended >= oldest {
            break;
        }
        // The application's own record goes last, so that a crash leaves nothing unowned.
        let runs = stored::records_of_runs(store, &stored::app_key(id));
        for record in runs.take(DELETIONS_PER_COMMIT - deletions) {
            let (table, key, _) = record?;
            batch.delete(table, key);
            deletions += 1;
        }
        if deletions == DELETIONS_PER_COMMIT {
            break;
        }
        if let Err(error) = shared.logs.remove(&id.to_string()) {
            tracing::warn!("cannot remove the logs of {id}: {error}");
        }
        batch.delete(HISTORY, key);
        batch.delete(COMMANDS, stored::app_key(id));
        batch.delete(JOB_TEXTS, stored::app_key(id));
        batch.delete(UNSUCCEEDED, stored::app_key(id));
        batch.delete(ENDED, stored::app_key(id));
        deletions += 1;
        removed += 1;
    }
    if !batch.is_empty() {
        shared.call_blocking(State::storing(batch))?;
    }
    Ok(deletions == DELETIONS_PER_COMMIT)
}

/// Removes the logs of applications that another member has pruned while this one was a standby.
pub(crate) fn remove_orphaned_logs(shared: &Shared) {
    for app in shared.logs.apps() {
        let Some(id) = app.parse::<AppId>().ok().filter(|id| id.cluster < shared.cluster_timestamp)
        else {
            continue;
        };
        // In this order, since it may be ending just now.
        let is_in = |table| !matches!(shared.store.get(table, stored::app_key(id)), Ok(None));
        if !is_in(stored::APPS)
            && !is_in(ENDED)
            && let Err(error) = shared.logs.remove(&app)
        {
            tracing::warn!("cannot remove the logs of {id}: {error}");
        }
    }
}
