//! From the records of Hadoop's manager to ours.

use std::sync::Arc;

use warpline_core::{
    AppId, AppRecord, AppState, AttemptId, AttemptRecord, AttemptState, MasterRecord, Millis,
    Outcome, Registration, ResourceTypes, Resources, User,
};
use warpline_failover::HadoopStore;
use warpline_reservation::Reservation;
use warpline_service::{Handover, LaunchSpec};

use super::layout::{self, APP_ENDS, ATTEMPT_ENDS, OUTCOMES, PLANS, below, decode, meaning_of};
use super::{Result, SwitchError};
use crate::client::{booking_request, check_master, in_yarns_terms, launch_spec};
use crate::convert;
use crate::messages::{StoredApp, StoredAttempt, StoredBooking, StoredEpoch, Submission};
use crate::security::Credentials;

const READ_AT_ONCE: usize = 64;

#[derive(Default)]
pub(super) struct Import {
    pub(super) handover: Handover,
    /// The live applications and the reservations that cannot be read, and would be lost.
    pub(super) unreadable: Vec<SwitchError>,
    /// What would go otherwise than its owner asked.
    pub(super) doubts: Vec<String>,
    /// Of the attempts that are live.
    pub(super) client_keys: Vec<(AttemptId, Vec<u8>)>,
}

impl Import {
    pub(super) fn read(store: &dyn HadoopStore, types: &ResourceTypes) -> Result<Self> {
        let mut import = Self::default();
        let epoch = layout::read::<StoredEpoch>(store, layout::EPOCH)?.unwrap_or_default().epoch;
        import.handover.next_epoch =
            epoch.try_into().map_err(|error| SwitchError::unreadable(layout::EPOCH, error))?;
        for apps in layout::app_paths(store)?.chunks(READ_AT_ONCE) {
            let paths: Vec<_> = apps.iter().map(|(_, path)| path.clone()).collect();
            for ((id, path), bytes) in apps.iter().zip(store.read(&paths)?) {
                let Some(bytes) = bytes else { continue };
                let attempts = store.read(&below(store, path)?)?;
                if let Err(error) = import.add_app(*id, &bytes, attempts, types) {
                    import.unreadable.push(error);
                }
            }
        }
        for plan in store.children(PLANS)? {
            let paths = below(store, &format!("{PLANS}/{plan}"))?;
            for (path, bytes) in paths.iter().zip(store.read(&paths)?) {
                match bytes.map(|bytes| booking(&plan, path, &bytes, types)).transpose() {
                    Ok(booking) => import.handover.bookings.extend(booking),
                    Err(error) => import.unreadable.push(error),
                }
            }
        }
        Ok(import)
    }

    fn add_app(
        &mut self,
        id: AppId,
        bytes: &[u8],
        attempts: Vec<Option<Vec<u8>>>,
        types: &ResourceTypes,
    ) -> Result<()> {
        let name = id.to_string();
        let stored: StoredApp = decode(&name, bytes)?;
        let read = || {
            let attempts = attempts.iter().flatten().map(|bytes| decode(&name, bytes));
            let submission: Submission = decode(&name, &stored.submission)?;
            let doubt = check_master(&submission).err();
            Ok((app(id, &stored, submission, attempts.collect::<Result<_>>()?, types)?, doubt))
        };
        match read() {
            Ok((app, doubt)) => {
                let doubt = doubt.filter(|_| !app.0.state.is_final());
                self.doubts.extend(doubt.map(|it| format!("{id} would lose this: {}", it.message)));
                let attempts = attempts.iter().flatten().filter(|_| !app.0.state.is_final());
                self.client_keys.extend(attempts.filter_map(|bytes| client_key(bytes)));
                self.handover.apps.push(app);
            }
            Err(error) if stored.end.is_none() => return Err(error),
            Err(error) => self.doubts.push(format!("{error}; it has ended, and is left out")),
        }
        Ok(())
    }
}

fn client_key(attempt: &[u8]) -> Option<(AttemptId, Vec<u8>)> {
    let stored: StoredAttempt = prost::Message::decode(attempt).ok()?;
    let key = Credentials::read(&stored.credentials)?.secrets.remove(layout::CLIENT_KEY)?;
    Some(((&stored.id).into(), key))
}

/// Hadoop says "none" with 0 or -1.
fn time(millis: i64) -> Option<Millis> {
    millis.try_into().ok().filter(|millis| *millis > 0)
}

fn app(
    id: AppId,
    stored: &StoredApp,
    submission: Submission,
    mut attempts: Vec<StoredAttempt>,
    types: &ResourceTypes,
) -> Result<(AppRecord, LaunchSpec)> {
    let unreadable = |cause: String| SwitchError::unreadable(&id.to_string(), cause);
    let mut launch = launch_spec(&submission).map_err(|error| unreadable(error.message))?;
    launch.native = stored.submission.clone();
    let terms = in_yarns_terms(submission, types).map_err(|error| unreadable(error.message))?;
    let spec =
        terms.into_spec(&User::new(&stored.user)).map_err(|it| unreadable(it.to_string()))?;
    let submitted = time(stored.submitted).unwrap_or_default();
    attempts.sort_by_key(|attempt| attempt.id.number);
    let used = |of: fn(&StoredAttempt) -> i64| {
        attempts
            .iter()
            .filter_map(|it| time(of(it)))
            .fold(0, u64::saturating_add)
            .saturating_mul(1000)
    };
    let mut record = AppRecord {
        id,
        queue: spec.queue.as_deref().unwrap_or("default").into(),
        priority: spec.priority.unwrap_or(0),
        submitted,
        launched: time(stored.launched),
        expires: (stored.deadlines.first().and_then(|deadline| time(deadline.at)))
            .or(spec.lifetime.map(|lifetime| submitted.saturating_add(lifetime))),
        resource_millis: Resources::new(used(|it| it.memory_seconds), used(|it| it.vcore_seconds)),
        attempts: attempts.iter().map(attempt).collect(),
        spec: Arc::new(spec),
        ..AppRecord::default()
    };
    if record.attempts.is_empty() {
        let (id, started) = (id.attempt(1), submitted);
        record.attempts.push(AttemptRecord { id, started, ..AttemptRecord::default() });
    }
    let last = record.attempts.last_mut().expect("there is one");
    // An attempt's end is stored first. What follows from a failure is for the scheduler to say.
    let implied = match last.state {
        AttemptState::Finished => Some(AppState::Finished),
        AttemptState::Killed => Some(AppState::Killed),
        _ => None,
    };
    if let Some(state) = meaning_of(&APP_ENDS, stored.end).or(implied) {
        let (ending, outcome) = match state {
            AppState::Failed => (AttemptState::Failed, Outcome::Failed),
            AppState::Killed => (AttemptState::Killed, Outcome::Killed),
            _ => (AttemptState::Finished, Outcome::Undefined),
        };
        let given = meaning_of(&OUTCOMES, attempts.last().and_then(|attempt| attempt.outcome));
        record.outcome = given.filter(|_| state == AppState::Finished).or(Some(outcome));
        record.finished = time(stored.finished).or(last.finished).or(Some(submitted));
        record.diagnostics = match stored.end {
            Some(_) => stored.diagnostics.as_str().into(),
            None => last.diagnostics.clone(),
        };
        if last.finished.is_none() {
            (last.state, last.finished) = (ending, record.finished);
        }
        record.state = state;
    }
    Ok((record, launch))
}

fn attempt(stored: &StoredAttempt) -> AttemptRecord {
    let (end, started) = (meaning_of(&ATTEMPT_ENDS, stored.end), time(stored.started).unwrap_or(0));
    let exit = end.map(|_| convert::exit(stored.exit_status, String::new()));
    let tracking_url = stored.tracking_url.clone().filter(|url| !["", "N/A"].contains(&&**url));
    AttemptRecord {
        id: AttemptId::from(&stored.id),
        state: end.unwrap_or(AttemptState::Launched),
        started,
        finished: end.map(|_| time(stored.finished).unwrap_or(started)),
        counts_as_failure: end == Some(AttemptState::Failed)
            && !exit.as_ref().is_some_and(|exit| exit.reason.is_blameless()),
        master: stored.master.as_ref().map(|container| MasterRecord {
            container: (&container.id).into(),
            node: container.node.to_string().into(),
            node_http_address: container.node_http_address.as_str().into(),
            exit,
        }),
        registration: tracking_url
            .map(|tracking_url| Arc::new(Registration { tracking_url, ..Registration::default() })),
        diagnostics: stored.diagnostics.as_str().into(),
        ..AttemptRecord::default()
    }
}

fn booking(plan: &str, path: &str, bytes: &[u8], types: &ResourceTypes) -> Result<Reservation> {
    let stored: StoredBooking = decode(path, bytes)?;
    // Hadoop leaves the id out of the record.
    let name = path.rsplit('/').next().unwrap_or_default();
    let id =
        name.parse().map_err(|_| SwitchError::unreadable(path, "no reservation is named so"))?;
    let read = || {
        let request = booking_request(Some(stored.definition.clone()), types)?;
        let parts = stored.allocations.iter().map(|part| {
            let during = time(part.start).unwrap_or(0)..time(part.end).unwrap_or(0);
            Ok((during, part.amount.read(types)?))
        });
        let parts = parts.collect::<crate::error::Result<_>>()?;
        let accepted_at = time(stored.accepted_at).unwrap_or(0);
        Ok(Reservation::of_yarn(id, plan, &stored.user, accepted_at, request, parts)?)
    };
    read().map_err(|error: crate::error::RemoteError| SwitchError::unreadable(path, error.message))
}
