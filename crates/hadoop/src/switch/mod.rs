//! Taking over from Hadoop's manager with work running, and staying ready to hand back.

mod import;
mod layout;
mod mirror;
mod preflight;
mod survey;
#[cfg(test)]
mod tests;
mod tokens;

use std::fmt::Display;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use prost::Message;
use warpline_config::{Config, HadoopState, QUEUE_STORE};
use warpline_failover::{Control, HadoopStore, HadoopZnodes, HeldZnodes};
use warpline_service::{last_start, next_epoch, zookeeper_settings};
use warpline_store::{Batch, Store, encode};

use self::import::Import;
use self::layout::{APPS, DELEGATIONS, EPOCH, Files, KEYS, PLANS, VERSION};
use self::mirror::HadoopMirror;
pub use self::preflight::{Figure, Preflight, QueueFigures, preflight};
use self::survey::{Manager, Survey};
use crate::context::settings;
use crate::messages::{StoreVersion, StoredEpoch, StoredKeys};
use crate::security::{ClientKeys, TABLE, master_keys};

/// What Hadoop's store had for its next epoch when it last agreed with ours. Hadoop raises it whenever it becomes active.
const NOTED_EPOCH: &str = "hadoop-epoch";
const READABLE: StoreVersion = StoreVersion { major: 1, minor: 5 };
/// With it Hadoop's manager fails to become active, and lets the lock go.
const BARRED: StoreVersion = StoreVersion { major: 2, minor: 0 };
const SURVEY_FILE: &str = "hadoop-survey.json";
const SURVEY_INTERVAL: Duration = Duration::from_secs(2);
/// After each survey the next waits so many times as long as it took, to spare Hadoop's manager.
const SURVEY_REST: u32 = 20;
const LONGEST_SURVEY_REST: Duration = Duration::from_secs(30);

#[derive(Debug, thiserror::Error)]
pub enum SwitchError {
    #[error("{what} in Hadoop's store cannot be read: {cause}")]
    Unreadable { what: String, cause: String },
    #[error("{0}; taking over would lose it. `warpline preflight` lists all that is in the way")]
    WouldLose(Box<Self>),
    #[error(
        "Hadoop's store has live applications or reservations, but this store has served since. To \
         take them over, start Hadoop's manager and then Warpline as its standby; to give them up, \
         run `yarn resourcemanager -format-state-store`"
    )]
    TwoHistories,
    #[error("{0}")]
    Unreachable(String),
    #[error(transparent)]
    Ours(#[from] warpline_service::Error),
}

type Result<T, E = SwitchError> = std::result::Result<T, E>;

impl SwitchError {
    fn unreadable(what: &str, cause: impl Display) -> Self {
        Self::Unreadable { what: what.into(), cause: cause.to_string() }
    }
}

impl From<String> for SwitchError {
    fn from(cause: String) -> Self {
        Self::Unreachable(cause)
    }
}

impl From<warpline_store::StoreError> for SwitchError {
    fn from(error: warpline_store::StoreError) -> Self {
        Self::Ours(error.into())
    }
}

/// Hadoop's store, if it is where Warpline can read it.
fn open(config: &Config) -> Result<Option<Box<dyn HadoopStore>>> {
    Ok(match &settings(config).state {
        HadoopState::Folder(folder) => Some(Box::new(Files::under(folder))),
        HadoopState::ZooKeeper { ensemble, .. } => {
            Some(Box::new(HadoopZnodes::visit(&zookeeper_settings(ensemble))?))
        }
        HadoopState::NotKept | HadoopState::Elsewhere(_) => None,
    })
}

/// Readies the store for a start. A member that has won the lock brings `held`. It blocks.
pub fn take_over(
    store: &Store,
    config: &Config,
    data_dir: &Path,
    held: Option<&HeldZnodes>,
) -> Result<()> {
    let survey = fresh_survey(store, data_dir)?;
    match (&settings(config).state, held) {
        (&HadoopState::ZooKeeper { split, mirror, .. }, Some(held)) => {
            // The file may lack access lists that the store has.
            if config.has_stored_queues() && last_start(store)?.is_none() && survey.is_none() {
                Err(format!(
                    "the queues' settings are in the store that {QUEUE_STORE} names, and only Hadoop's \
                     manager can read it. Start Warpline while that is active, or put them in \
                     capacity-scheduler.xml and take the key out"
                ))?;
            }
            held.seize(&[VERSION, EPOCH, KEYS, APPS, PLANS, DELEGATIONS])?;
            let has_imported = import(&held.znodes, store, config, data_dir)?;
            let set_version = |version: StoreVersion| {
                held.edit(vec![(VERSION.into(), Some(version.encode_to_vec()))])
            };
            if !mirror {
                return Ok(set_version(BARRED)?);
            }
            let (mirror, epoch) = (HadoopMirror::new(store, config, split)?, next_epoch(store)?);
            let was_in_step = !has_imported
                && [their_epoch(&held.znodes)?, noted_epoch(store)?] == [Some(epoch.into()); 2]
                && !held.is_torn()?;
            if !was_in_step {
                // What Hadoop has just left stays true throughout.
                (!has_imported).then(|| set_version(BARRED)).transpose()?;
                held.edit(mirror.rewrite(&held.znodes)?)?;
            }
            held.follow(Box::new(mirror))?;
            store.write(noting(i64::from(epoch) + 1, Batch::new()))?;
            Ok(set_version(READABLE)?)
        }
        (HadoopState::Elsewhere(place), _) if survey.is_some_and(|it| it.has_live_apps()) => {
            Err(format!(
                "Hadoop's manager had live applications when it was last seen, and Warpline cannot \
                 read {place}. Let them end under Hadoop's manager, or give them up by deleting {}",
                data_dir.join(SURVEY_FILE).display()
            ))?
        }
        _ if last_start(store)?.is_some() => Ok(()),
        _ => match open(config) {
            Ok(None) => Ok(()),
            Ok(Some(theirs)) => import(&*theirs, store, config, data_dir).map(drop),
            Err(error) => Err(format!(
                "Hadoop's store cannot be reached, and its applications would be lost: {error}. To \
                 start without them, set yarn.resourcemanager.recovery.enabled to false"
            ))?,
        },
    }
}

/// `None` if there is no store that Hadoop's manager could start from.
fn their_epoch(theirs: &dyn HadoopStore) -> Result<Option<i64>> {
    let version = layout::read::<StoreVersion>(theirs, VERSION)?;
    let epoch = layout::read::<StoredEpoch>(theirs, EPOCH)?.map(|stored| stored.epoch);
    Ok(epoch.filter(|_| version.is_some_and(|version| version.major == READABLE.major)))
}

fn noted_epoch(store: &Store) -> Result<Option<i64>> {
    Ok(store.get(TABLE, NOTED_EPOCH)?.map(|bytes| store.decode(&bytes, &())).transpose()?)
}

fn noted_epoch_in(commit: &Batch, store: &Store) -> Result<Option<i64>> {
    let noted = commit.changes_to(TABLE).find(|(key, _)| *key == NOTED_EPOCH.as_bytes());
    Ok(noted.and_then(|(_, bytes)| bytes).map(|bytes| store.decode(bytes, &())).transpose()?)
}

fn noting(epoch: i64, mut records: Batch) -> Batch {
    records.put(TABLE, NOTED_EPOCH, encode(&epoch, &()));
    records
}

/// The survey, if Hadoop's manager has been seen active since this store last served.
fn fresh_survey(store: &Store, data_dir: &Path) -> Result<Option<Survey>> {
    let (json, since) = (fs::read(data_dir.join(SURVEY_FILE)).ok(), last_start(store)?);
    let survey = json.and_then(|json| serde_json::from_slice(&json).ok()).map(Survey);
    Ok(survey.filter(|survey| survey.began() > since))
}

/// Takes what Hadoop's store has, if Hadoop's manager has been active since we were. Returns whether it did.
fn import(
    theirs: &dyn HadoopStore,
    store: &Store,
    config: &Config,
    data_dir: &Path,
) -> Result<bool> {
    let (noted, survey) = (noted_epoch(store)?, fresh_survey(store, data_dir)?);
    // A store that was formatted counts its epochs again from the start.
    let is_new = |epoch: &i64| survey.is_some() || Some(*epoch) != noted;
    let Some(epoch) = their_epoch(theirs)?.filter(is_new) else {
        return Ok(false);
    };
    let Import { mut handover, mut unreadable, doubts, client_keys } =
        Import::read(theirs, &config.cluster.types)?;
    // The two have never agreed, so only times can say whose state is the later.
    let live = handover.apps.iter().filter(|(app, _)| !app.state.is_final()).count();
    if let (None, None, Some(ours)) = (noted, &survey, last_start(store)?)
        && handover.apps.iter().all(|(app, _)| app.submitted < ours)
    {
        if live + handover.bookings.len() + unreadable.len() == 0 {
            return Ok(false);
        }
        return Err(SwitchError::TwoHistories);
    }
    if let Some(error) = unreadable.pop() {
        return Err(SwitchError::WouldLose(error.into()));
    }
    doubts.iter().for_each(|doubt| tracing::warn!("{doubt}"));
    match survey {
        Some(survey) => survey.add_to(&mut handover, config)?,
        None => tracing::warn!(
            "Hadoop's manager was not seen alive, so the labels and queue settings that were set through it do not carry over"
        ),
    }
    let (ended, reservations) = (handover.apps.len() - live, handover.bookings.len());
    let mut records = noting(epoch, handover.into_records(store, config)?);
    master_keys::take_over(layout::read::<StoredKeys>(theirs, KEYS)?, config, &mut records);
    ClientKeys::take_over(client_keys, store, &mut records)?;
    tokens::take_over(theirs, store, &mut records)?;
    store.write(records)?;
    let _ = fs::remove_file(data_dir.join(SURVEY_FILE));
    tracing::info!(live, ended, reservations, "took over from Hadoop's manager");
    Ok(true)
}

/// Whenever Hadoop's manager has the lock, notes what it knows beside its store. It never returns.
pub fn watch_hadoop(member: &Control, config: &Config, data_dir: &Path) {
    const WHAT: &str = "labels, nodes and queue settings of Hadoop's manager";
    let mut last = None;
    loop {
        let (began, status) = (Instant::now(), member.status());
        let holder = status.others().find(|peer| peer.has_lock && !peer.is_alive);
        let error = holder.and_then(|it| note_survey(&it.url, config, data_dir).err());
        let error = error.map(|error| error.to_string());
        let outcome = holder.map(|_| error);
        match &outcome {
            Some(None) if outcome != last => tracing::info!("noted the {WHAT}"),
            Some(Some(error)) if outcome != last => {
                tracing::warn!("cannot note the {WHAT}: {error}")
            }
            _ => {}
        }
        last = outcome;
        let pause = if holder.is_some() { SURVEY_INTERVAL } else { SURVEY_INTERVAL / 20 };
        std::thread::sleep(pause.max(began.elapsed() * SURVEY_REST).min(LONGEST_SURVEY_REST));
    }
}

fn note_survey(url: &str, config: &Config, data_dir: &Path) -> Result<()> {
    let manager = Manager::at(url.into(), config)?;
    manager.info()?.ok_or_else(|| format!("{url} is not active yet"))?;
    let (file, replies) = (data_dir.join(SURVEY_FILE), manager.survey(config)?.0.to_string());
    let draft = file.with_added_extension("new");
    let written = fs::write(&draft, replies).and_then(|()| fs::rename(&draft, &file));
    written.map_err(|error| format!("cannot write {}: {error}", file.display()))?;
    Ok(())
}
