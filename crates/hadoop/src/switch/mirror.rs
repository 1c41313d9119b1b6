//! From our records to those of Hadoop's manager, so that it can take over at any moment.

use std::collections::BTreeSet;
use std::sync::Arc;

use prost::Message;
use prost::encoding::{DecodeContext, decode_key, skip_field};
use warpline_config::{Config, TokenAlgorithm};
use warpline_core::{AppKind, AppRecord, AttemptRecord, AttemptState, ResourceTypes};
use warpline_failover::{Edit, HadoopStore, Mirror};
use warpline_reservation::{Reservation, ReservationId};
use warpline_service::{Changes, LaunchSpec, is_live};
use warpline_store::{Batch, Store};

use super::layout::{self, APP_ENDS, ATTEMPT_ENDS, EPOCH, KEYS, OUTCOMES, PLANS, below, number_of};
use super::{Result, noted_epoch_in, tokens};
use crate::client::booking_report;
use crate::context::settings;
use crate::java::{int, long};
use crate::launcher::{acls, master_context};
use crate::messages::{
    Deadline, GUARANTEED, LaunchContext, NodeId, Placement, Priority, Resource, StoredApp,
    StoredAttempt, StoredBooking, StoredEpoch, Submission, WireContainer,
};
use crate::security::delegation::DELEGATIONS;
use crate::security::{ClientKeys, Credentials, master_keys};

/// As many ended applications as Hadoop keeps by default.
const ENDED_KEPT: usize = 1_000;
const ENDS_BETWEEN_TRIMS: usize = 100;
/// ZooKeeper takes a request of 1 MiB.
const LARGEST_RECORD: usize = 900 << 10;
const LONGEST_DIAGNOSTICS: usize = 64 << 10;
const CENTURY: u64 = 100 * 365 * 86_400_000;
/// The exit status with which Hadoop's manager counts no failure.
const ABORTED: i32 = -100;

pub(super) struct HadoopMirror {
    store: Store,
    types: Arc<ResourceTypes>,
    algorithm: TokenAlgorithm,
    /// Set under Kerberos.
    client_keys: Option<ClientKeys>,
    split: usize,
    ends_since_trim: usize,
}

impl HadoopMirror {
    pub(super) fn new(store: &Store, config: &Config, split: usize) -> Result<Self> {
        let (types, algorithm) = (config.cluster.types.clone(), settings(config).token_algorithm);
        let mut client_keys = None;
        if config.security().kerberos.is_some() {
            let (keys, records) = ClientKeys::load(store, algorithm)?;
            store.write(records)?;
            client_keys = Some(keys);
        }
        Ok(Self {
            store: store.clone(),
            types,
            algorithm,
            client_keys,
            split,
            ends_since_trim: ENDS_BETWEEN_TRIMS,
        })
    }

    /// What makes Hadoop's store say all that ours does, and nothing else.
    pub(super) fn rewrite(&self, theirs: &dyn HadoopStore) -> Result<Vec<Edit>> {
        let changes = Changes::whole(&self.store, &self.types, ENDED_KEPT)?;
        let mut edits = self.edits(changes, theirs)?;
        let keys = master_keys::stored(&self.store, self.algorithm)?;
        edits.extend(keys.map(|keys| (KEYS.into(), Some(keys.encode_to_vec()))));
        for record in self.store.scan(DELEGATIONS) {
            edits.extend(record.map(|(name, record)| tokens::edit(&name, Some(&record)))?);
        }
        let wanted: BTreeSet<String> = edits.iter().map(|(path, _)| path.clone()).collect();
        let mut there = tokens::paths(theirs)?;
        for (_, app) in layout::app_paths(theirs)? {
            there.extend(if wanted.contains(&app) { below(theirs, &app)? } else { vec![app] });
        }
        for plan in below(theirs, PLANS)? {
            there.extend(below(theirs, &plan)?);
        }
        edits.extend(there.into_iter().filter(|it| !wanted.contains(it)).map(|it| (it, None)));
        Ok(edits)
    }

    fn edits(&self, changes: Changes, theirs: &dyn HadoopStore) -> Result<Vec<Edit>> {
        let paths: Vec<_> =
            changes.apps.iter().map(|(app, _)| layout::app_path(app.id, self.split)).collect();
        let mut edits = Vec::new();
        for (((app, launch), before), path) in
            changes.apps.iter().zip(theirs.read(&paths)?).zip(paths)
        {
            let before = before.and_then(|bytes| StoredApp::decode(&*bytes).ok());
            let stored = self.app(app, launch.as_ref(), before.unwrap_or_default());
            edits.push((path.clone(), Some(stored.encode_to_vec())));
            for attempt in
                app.attempts.iter().filter_map(|it| Some((it.id, self.attempt(app, it)?)))
            {
                edits.push((format!("{path}/{}", attempt.0), Some(attempt.1.encode_to_vec())));
            }
        }
        for (id, booking) in changes.bookings {
            match booking {
                Some(booking) => {
                    let path = format!("{PLANS}/{}/{id}", booking.queue);
                    let mut record = Some(self.booking(&booking).encode_to_vec());
                    if record.take_if(|record| record.len() > LARGEST_RECORD).is_some() {
                        tracing::warn!(
                            "{id} has too many pieces for Hadoop's store, and is left out of it"
                        );
                    }
                    edits.push((path, record));
                }
                None => edits
                    .extend(below(theirs, PLANS)?.iter().map(|it| (format!("{it}/{id}"), None))),
            }
        }
        Ok(edits)
    }

    fn app(&self, app: &AppRecord, launch: Option<&LaunchSpec>, before: StoredApp) -> StoredApp {
        let submission = match launch {
            Some(launch) if !launch.native.is_empty() => launch.native.clone(),
            None if !before.submission.is_empty() && !app.state.is_final() => before.submission,
            _ => self.submission(app, launch.unwrap_or(&LaunchSpec::default())),
        };
        let mut submission = match submission.len() <= LARGEST_RECORD {
            true => without_placement(&submission),
            false => {
                tracing::warn!(
                    "the submission of {} is too large for Hadoop's store; Hadoop's manager could \
                     take over its attempt, but start no other",
                    app.id
                );
                self.submission(app, &LaunchSpec::default())
            }
        };
        submission.extend(placement(app).encode_to_vec());
        StoredApp {
            submitted: long(app.submitted),
            submission,
            user: app.spec.user.name.clone(),
            started: long(app.submitted),
            end: number_of(&APP_ENDS, app.state),
            diagnostics: if app.state.is_final() {
                clipped(&app.diagnostics)
            } else {
                String::new()
            },
            finished: app.finished.map_or(0, long),
            deadlines: Vec::from_iter(app.expires.map(|at| Deadline { kind: 1, at: long(at) })),
            launched: app.launched.map_or(0, long),
            ..before
        }
    }

    /// For one that did not come over RPC, or whose own is no longer kept.
    fn submission(&self, app: &AppRecord, launch: &LaunchSpec) -> Vec<u8> {
        let spec = &app.spec;
        let bare = || LaunchContext { acls: acls(launch), ..LaunchContext::default() };
        let (size, master_label) = match &spec.kind {
            AppKind::Managed { master, label } => (Some(Resource::of(master, &self.types)), label),
            AppKind::Unmanaged | AppKind::Job(_) => (None, &None),
        };
        let submission = Submission {
            app: Some(app.id.into()),
            name: spec.name.clone(),
            master: Some(master_context(launch, launch.env.clone()).unwrap_or_else(|_| bare())),
            unmanaged: size.is_none(),
            max_attempts: spec.max_attempts.map_or(0, int),
            master_size: size,
            app_type: spec.app_type.clone(),
            keep_containers: spec.keep_containers,
            tags: spec.tags.clone(),
            failure_window: spec.failure_window.map_or(-1, long),
            label: spec.label.clone().or(master_label.clone()),
            ..Submission::default()
        };
        submission.encode_to_vec()
    }

    /// Hadoop has no record of one that waits for its master's container.
    fn attempt(&self, app: &AppRecord, attempt: &AttemptRecord) -> Option<StoredAttempt> {
        let is_last = app.attempts.last().is_some_and(|last| last.id == attempt.id);
        let exit = attempt.master.as_ref().and_then(|master| master.exit.as_ref());
        let seconds = |millis: u64| if is_last { long(millis / 1000) } else { 0 };
        let master = attempt.master.as_ref().zip(match &app.spec.kind {
            AppKind::Managed { master, .. } => Some(master),
            AppKind::Unmanaged | AppKind::Job(_) => None,
        });
        let end = number_of(&ATTEMPT_ENDS, attempt.state);
        let client_key =
            self.client_keys.iter().map(|it| (layout::CLIENT_KEY.into(), it.of(attempt.id)));
        let registration = attempt.registration.as_ref().filter(|_| end.is_some());
        (attempt.state != AttemptState::Scheduled).then(|| StoredAttempt {
            id: attempt.id.into(),
            master: master.map(|(master, size)| WireContainer {
                id: master.container.into(),
                node: NodeId::of(&master.node),
                node_http_address: master.node_http_address.to_string(),
                size: Resource::of(size, &self.types),
                execution: GUARANTEED,
                ..WireContainer::default()
            }),
            // Without them, though empty, Hadoop's manager refuses the master's token.
            credentials: Credentials { secrets: client_key.collect(), ..Default::default() }
                .to_bytes(),
            end,
            tracking_url: registration.map(|it| it.tracking_url.clone()),
            diagnostics: clipped(&attempt.diagnostics),
            started: long(attempt.started),
            outcome: app.outcome.filter(|_| is_last).and_then(|it| number_of(&OUTCOMES, it)),
            exit_status: match attempt.state == AttemptState::Failed && !attempt.counts_as_failure {
                true => ABORTED,
                false => exit.map_or(StoredAttempt::default().exit_status, |exit| exit.code),
            },
            memory_seconds: end.map_or(0, |_| seconds(app.resource_millis.memory())),
            vcore_seconds: end.map_or(0, |_| seconds(app.resource_millis.vcores())),
            finished: attempt.finished.map_or(0, long),
        })
    }

    fn booking(&self, booking: &Reservation) -> StoredBooking {
        let report = booking_report(booking, &self.types, true);
        // Hadoop forgets a reservation a day after its end, even one that recurs, and reads that end modulo the period.
        let repeats = booking.request.period.map_or(0, |period| CENTURY.next_multiple_of(period));
        StoredBooking {
            start: long(booking.request.arrival),
            end: long(booking.request.deadline + repeats),
            has_gangs: booking.request.stages.iter().any(|stage| stage.gang > 1),
            definition: report.definition,
            allocations: report.allocations,
            user: report.user,
            accepted_at: report.accepted_at,
            id: report.id,
        }
    }

    /// The oldest of the ended applications, beyond those that are kept.
    fn surplus(&self, theirs: &dyn HadoopStore) -> Result<Vec<Edit>> {
        let mut ended = Vec::new();
        for (id, path) in layout::app_paths(theirs)? {
            ended.extend((!is_live(&self.store, id)?).then_some(path));
        }
        ended.truncate(ended.len().saturating_sub(ENDED_KEPT));
        // The store may not have the last commits yet, so theirs has the last word on what is live.
        let records = theirs.read(&ended)?.into_iter();
        let has_ended =
            |bytes: Vec<u8>| StoredApp::decode(&*bytes).is_ok_and(|it| it.end.is_some());
        let ended =
            ended.into_iter().zip(records).filter(|(_, it)| it.clone().is_some_and(has_ended));
        Ok(ended.map(|(path, _)| (path, None)).collect())
    }

    fn edits_for(&mut self, batch: &Batch, theirs: &dyn HadoopStore) -> Result<Vec<Edit>> {
        let changes = Changes::of(batch, &self.store, &self.types)?;
        let ends = changes.apps.iter().filter(|(app, _)| app.finished.is_some()).count();
        let epoch = noted_epoch_in(batch, &self.store)?.map(|epoch| StoredEpoch { epoch });
        let mut edits = Vec::from_iter(epoch.map(|it| (EPOCH.into(), Some(it.encode_to_vec()))));
        let keys = master_keys::changed(batch, &self.store, self.algorithm)?;
        edits.extend(keys.map(|keys| (KEYS.into(), Some(keys.encode_to_vec()))));
        edits.extend(batch.changes_to(DELEGATIONS).filter_map(|(name, it)| tokens::edit(name, it)));
        edits.extend(self.edits(changes, theirs)?);
        self.ends_since_trim += ends;
        if ends > 0 && self.ends_since_trim >= ENDS_BETWEEN_TRIMS {
            self.ends_since_trim = 0;
            edits.extend(self.surplus(theirs)?);
        }
        Ok(edits)
    }
}

impl Mirror for HadoopMirror {
    fn follow(&mut self, batch: &Batch, theirs: &dyn HadoopStore) -> Result<Vec<Edit>, String> {
        self.edits_for(batch, theirs).map_err(|error| error.to_string())
    }
}

fn clipped(text: &str) -> String {
    text[..text.floor_char_boundary(LONGEST_DIAGNOSTICS)].to_owned()
}

/// Whether it is the queue of a reservation, or the one for work in a plan that has none.
pub(super) fn belongs_to_a_plan(queue: &str) -> bool {
    let (parent, last) = queue.rsplit_once('.').unwrap_or_default();
    // Hadoop spells the plan's whole path twice.
    let doubled = |path: &str| {
        path.split_at_checked(path.len() / 2).is_some_and(|(a, b)| b.strip_prefix('.') == Some(a))
    };
    last.parse::<ReservationId>().is_ok()
        || last.strip_suffix("-default").is_some_and(|plan| parent.rsplit('.').next() == Some(plan))
        || queue.strip_suffix("-default").is_some_and(doubled)
}

/// Hadoop names the plan for an application in one of the plan's own queues.
fn placement(app: &AppRecord) -> Placement {
    let (parent, last) = app.queue.rsplit_once('.').unwrap_or_default();
    let reservation = last.parse::<ReservationId>().ok();
    Placement {
        queue: if belongs_to_a_plan(&app.queue) { parent } else { &app.queue }.into(),
        priority: Priority { value: app.priority },
        reservation: reservation.map(Into::into),
    }
}

/// Field by field, so that those stay which we do not know.
fn without_placement(mut submission: &[u8]) -> Vec<u8> {
    let mut kept = Vec::with_capacity(submission.len());
    loop {
        let field = submission;
        let Ok((tag, kind)) = decode_key(&mut submission) else { return kept };
        if skip_field(kind, tag, &mut submission, DecodeContext::default()).is_ok()
            && ![3, 4, 15].contains(&tag)
        {
            kept.extend(&field[..field.len() - submission.len()]);
        }
    }
}
