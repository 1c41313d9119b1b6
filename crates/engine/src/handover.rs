//! Taking over another manager's state, and telling what has changed in ours so that it can take over in turn.

use std::collections::BTreeMap;
use std::sync::Arc;

use warpline_config::Config;
use warpline_core::{
    AppId, AppKind, AppRecord, AppSpec, AppState, AttemptState, Fifo, Label, Millis, NodeSpec,
    Outcome, ResourceTypes, Scheduler,
};
use warpline_reservation::{Reservation, ReservationId, stored as bookings};
use warpline_store::{Batch, Store};

use crate::error::Result;
use crate::stored::{
    self, APPS, ATTRIBUTES, Description, ENDED, HISTORY, LABELS_KEY, LAUNCHES, META, NODES, Start,
    StoredLabels, StoredNode,
};
use crate::{Candidate, ConfigVersion, LaunchSpec, now};

/// Which node or host has which label.
type Carriers = Vec<(String, String)>;

/// What the other manager had. Whatever is `None` is not known, and stays as this store has it.
#[derive(Default)]
pub struct Handover {
    /// The lowest that no container has had.
    pub next_epoch: u32,
    /// Live and ended. Their queues may have short names.
    pub apps: Vec<(AppRecord, LaunchSpec)>,
    pub bookings: Vec<Reservation>,
    pub labels: Option<(Vec<Label>, Carriers)>,
    /// What operators have set, for the hosts that are known.
    pub attributes: BTreeMap<String, warpline_core::Attributes>,
    /// Each with whether it is draining.
    pub nodes: Option<Vec<(NodeSpec, bool)>>,
    /// The files with the changes that were made without them.
    pub config: Option<Config>,
}

impl Handover {
    /// Gives every queue its full name. Returns the live applications whose queues are not configured.
    pub fn name_queues(&mut self, config: &Config) -> Result<Vec<(AppId, Arc<str>)>> {
        let cluster = self.config.as_ref().unwrap_or(config).cluster.clone();
        let (mut tree, mut homeless) = (Scheduler::new(cluster, Box::new(Fifo), 0)?, Vec::new());
        for booking in &mut self.bookings {
            booking.queue = tree.resolve_queue(&booking.queue).unwrap_or(booking.queue.clone());
        }
        for (app, _) in &mut self.apps {
            let found = tree.resolve_queue(&app.queue).ok().or_else(|| created_for(app, &mut tree));
            if found.is_none() && !app.state.is_final() {
                homeless.push((app.id, app.queue.clone()));
            }
            let below_root = || format!("root.{}", app.queue.trim_start_matches("root.")).into();
            app.queue = found.unwrap_or_else(below_root);
            if let Some(booking) = &app.spec.reservation {
                app.queue = format!("{}.{booking}", app.queue).into();
            }
        }
        Ok(homeless)
    }

    /// What makes `store` agree with it. Jobs stay as they are, since the other manager never knew them.
    pub fn into_records(mut self, store: &Store, config: &Config) -> Result<Batch> {
        self.name_queues(config)?;
        let (mut records, types) = (Batch::new(), &config.cluster.types);
        let ids = || self.apps.iter().map(|(app, _)| app.id);
        let own = Start::load(store)?.unwrap_or_default();
        let start = Start {
            epoch: own.epoch.max(self.next_epoch.saturating_sub(1)),
            cluster_timestamp: ids().map(|id| id.cluster).fold(own.cluster_timestamp, u64::max),
            nodes_are_unknown: self.nodes.is_none(),
        };
        start.save(&mut records);
        let number = ids().map(|id| id.sequence).fold(stored::last_number(store)?, u32::max);
        stored::save_last_number(&mut records, number);

        let mut apps = BTreeMap::new();
        for row in store.scan(APPS) {
            let app: AppRecord = stored::decode(store, &row?.1, types)?;
            if !matches!(app.spec.kind, AppKind::Job(_)) {
                apps.insert(app.id, (forgotten(app), LaunchSpec::default()));
            }
        }
        apps.extend(self.apps.into_iter().map(|app| (app.0.id, app)));
        for (app, launch) in apps.into_values() {
            put_app(store, &mut records, app, &launch, types)?;
        }
        bookings::replace_all(store, &mut records, self.bookings, types)?;

        if let Some((labels, nodes)) = self.labels {
            records.put(META, LABELS_KEY, stored::encode(&StoredLabels { labels, nodes }, types));
        }
        for (host, attributes) in self.attributes {
            match attributes.is_empty() {
                true => records.delete(ATTRIBUTES, host),
                false => records.put(ATTRIBUTES, host, stored::encode(&attributes, types)),
            }
        }
        if let Some(nodes) = self.nodes {
            store.scan(NODES).try_for_each(|row| row.map(|(id, _)| records.delete(NODES, id)))?;
            let patience = config.hadoop.as_ref().and_then(|hadoop| hadoop.decommission_timeout);
            for (spec, draining) in nodes {
                let drain_timeout =
                    patience.filter(|_| draining).map(|it| it.as_millis() as Millis);
                let node = StoredNode {
                    draining,
                    drain_timeout,
                    drain_deadline: drain_timeout.map(|timeout| now().saturating_add(timeout)),
                    description: Description::of(&spec),
                    ..StoredNode::default()
                };
                records.put(NODES, &spec.info.id, stored::encode(&node, types));
            }
        }
        if let Some(changed) = self.config {
            let (versions, _) = ConfigVersion::resume(store, config.clone(), &mut records)?;
            let candidate = Candidate::Bundle(changed.bundle.clone());
            versions.accept(store, &changed, &candidate, "the last manager", &mut records)?;
        }
        Ok(records)
    }
}

/// A queue that was created on demand may be known by the last part of its name alone.
fn created_for(app: &AppRecord, tree: &mut Scheduler) -> Option<Arc<str>> {
    [Some(app.queue.to_string()), None].into_iter().find_map(|queue| {
        let (kind, reservation, label) = (AppKind::Unmanaged, None, None);
        let spec = AppSpec { kind, queue, reservation, label, ..AppSpec::clone(&app.spec) };
        tree.submit(0, app.id, spec).ok()?;
        let placed = tree.app_record(app.id)?.queue.clone();
        tree.kill(0, app.id, "").ok()?;
        format!(".{placed}").ends_with(&format!(".{}", app.queue)).then_some(placed)
    })
}

/// One that was live here, and of which the other manager has no record any more.
fn forgotten(mut app: AppRecord) -> AppRecord {
    if !app.state.is_final() {
        (app.state, app.outcome) = (AppState::Finished, Some(Outcome::Undefined));
        app.diagnostics = "It ended under another manager, which kept no record of how.".into();
    }
    app.finished = Some(now());
    if let Some(attempt) = app.attempts.last_mut() {
        (attempt.state, attempt.finished) = (AttemptState::Finished, app.finished);
    }
    app
}

fn put_app(
    store: &Store,
    records: &mut Batch,
    app: AppRecord,
    launch: &LaunchSpec,
    types: &ResourceTypes,
) -> Result<()> {
    let key = stored::app_key(app.id);
    match (stored::get::<Millis>(store, ENDED, &key, types)?, app.finished) {
        // Our own record of its end says more.
        (Some(_), Some(_)) => {}
        (None, Some(ended)) => {
            records.delete(APPS, &key);
            records.delete(LAUNCHES, &key);
            records.put(ENDED, &key, stored::encode(&ended, types));
            let (place, launch) =
                (stored::history_key(ended, app.id), launch.for_history(&app.spec));
            records.put(HISTORY, place, stored::encode(&(app, launch), types));
        }
        (ended, None) => {
            if let Some(ended) = ended {
                records.delete(ENDED, &key);
                records.delete(HISTORY, stored::history_key(ended, app.id));
            }
            records.put(APPS, &key, stored::encode(&app, types));
            records.put(LAUNCHES, &key, stored::encode(launch, types));
        }
    }
    Ok(())
}

/// When a server last started on this store.
pub fn last_start(store: &Store) -> Result<Option<Millis>> {
    Ok(Start::load(store)?.map(|start| start.cluster_timestamp))
}

/// The epoch that the next start on this store will have.
pub fn next_epoch(store: &Store) -> Result<u32> {
    Ok(Start::after(Start::load(store)?, 0).epoch)
}

/// What another manager must know of. Jobs are left out: they have no master that it could talk to.
#[derive(Default)]
pub struct Changes {
    /// Each with its launch, unless that is as it was before.
    pub apps: Vec<(AppRecord, Option<LaunchSpec>)>,
    /// `None` for one that holds no room any more.
    pub bookings: Vec<(ReservationId, Option<Reservation>)>,
}

impl Changes {
    /// Those of a commit. `store` only decodes, so it may be a few commits behind.
    pub fn of(batch: &Batch, store: &Store, types: &ResourceTypes) -> Result<Self> {
        let mut changes =
            Self { apps: Vec::new(), bookings: bookings::changed(batch, store, types)? };
        let launches: BTreeMap<_, _> = batch.changes_to(LAUNCHES).collect();
        for (key, app) in batch.changes_to(APPS) {
            let launch = || launches.get(key).copied().flatten();
            app.map(|app| changes.add_live(app, launch, store, types)).transpose()?;
        }
        for entry in batch.changes_to(HISTORY).filter_map(|(_, entry)| entry) {
            changes.add_ended(entry, store, types)?;
        }
        Ok(changes)
    }

    /// From nothing to all that is live, and to those among the last `ended` to end.
    pub fn whole(store: &Store, types: &ResourceTypes, ended: usize) -> Result<Self> {
        let standing = bookings::standing(store, types)?.into_iter();
        let bookings = standing.map(|booking| (booking.id, Some(booking))).collect();
        let mut changes = Self { apps: Vec::new(), bookings };
        for (app, launch) in store.scan(APPS).zip(store.scan(LAUNCHES)) {
            let launch = launch?.1;
            changes.add_live(&app?.1, || Some(&launch), store, types)?;
        }
        for entry in store.scan(HISTORY).rev().take(ended) {
            changes.add_ended(&entry?.1, store, types)?;
        }
        Ok(changes)
    }

    fn add_live<'a>(
        &mut self,
        app: &[u8],
        launch: impl FnOnce() -> Option<&'a [u8]>,
        store: &Store,
        types: &ResourceTypes,
    ) -> Result<()> {
        let app: AppRecord = stored::decode(store, app, types)?;
        if !matches!(app.spec.kind, AppKind::Job(_)) {
            let launch = launch().map(|launch| stored::decode(store, launch, types));
            self.apps.push((app, launch.transpose()?));
        }
        Ok(())
    }

    fn add_ended(&mut self, entry: &[u8], store: &Store, types: &ResourceTypes) -> Result<()> {
        let (app, launch): (AppRecord, LaunchSpec) = stored::decode(store, entry, types)?;
        if !matches!(app.spec.kind, AppKind::Job(_)) {
            self.apps.push((app, Some(launch)));
        }
        Ok(())
    }
}

/// Whether an application is live in the store.
pub fn is_live(store: &Store, id: AppId) -> Result<bool> {
    Ok(store.get(APPS, stored::app_key(id))?.is_some())
}
