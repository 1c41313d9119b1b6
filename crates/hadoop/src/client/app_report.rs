//! The report on one application.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use warpline_core::{
    AppKind, AppRecord, AppState, AppView, AttemptRecord, AttemptState, Millis, Outcome,
    ResourceTypes, Resources, Snapshot,
};
use warpline_engine::{Engine, now};

use super::attempts::Whereabouts;
use super::{Call, fraction};
use crate::context::settings;
use crate::error::Result;
use crate::lock;
use crate::messages::{
    AppReport, LIFETIME, NumberEntry, Priority, Resource, Timeout, TimeoutEntry, UsageReport,
};

pub(super) const UNAVAILABLE: &str = "N/A";
const SCALE_LIFETIME: Duration = Duration::from_secs(3);

/// What an application's use is measured against.
pub(super) struct Scale {
    cluster: Resources,
    queues: HashMap<Arc<str>, Resources>,
}

impl Scale {
    pub(super) fn of(snapshot: &Snapshot) -> Self {
        let queues = snapshot.queues.iter().filter(|queue| queue.apps.live > 0);
        let queues = queues.map(|queue| (queue.name.clone(), snapshot.due(queue).clone()));
        Self { cluster: snapshot.cluster.total.clone(), queues: queues.collect() }
    }
}

/// Every client polls its application's report, which must not cost a snapshot each time.
#[derive(Default)]
pub(super) struct RecentScale(Mutex<Option<(Instant, Arc<Scale>)>>);

impl RecentScale {
    pub(super) async fn get(&self, engine: &Engine) -> Result<Arc<Scale>> {
        let recent = lock(&self.0).clone().filter(|(at, _)| at.elapsed() < SCALE_LIFETIME);
        if let Some((_, scale)) = recent {
            return Ok(scale);
        }
        let scale = Arc::new(Scale::of(&*engine.snapshot().await?));
        *lock(&self.0) = Some((Instant::now(), Arc::clone(&scale)));
        Ok(scale)
    }
}

impl Call<'_> {
    pub(super) fn report(&self, view: &AppView, scale: &Scale, may_view: bool) -> AppReport {
        let (record, config) = (&*view.record, self.context.engine.config());
        let (types, outline) = (&*config.cluster.types, outline(record));
        let Some(attempt) = record.attempts.last().filter(|_| may_view) else { return outline };
        let master = Whereabouts::of(self.context, attempt);
        let allocated = view.usage.allocated();
        let percent =
            |whole| 100.0 * fraction(&allocated, whole, config.cluster.settings.memory_only);
        let never_ran = record.state.is_final() && record.launched.is_none() && master.rpc_port < 0;
        AppReport {
            host: master.host,
            rpc_port: master.rpc_port,
            tracking_url: master.tracking_url,
            original_tracking_url: master.original_tracking_url,
            diagnostics: view.diagnostics(),
            attempt: attempt.id.into(),
            progress: if never_ran && record.outcome != Some(Outcome::Succeeded) {
                0.0
            } else {
                view.progress
            },
            usage: UsageReport {
                queue_percent: scale.queues.get(&record.queue).map_or(0.0, percent),
                cluster_percent: percent(&scale.cluster),
                ..usage(view, types)
            },
            master_token: (self.runs_master_of(record, attempt))
                .then(|| self.context.keys.get().master_token(attempt.id)),
            log_aggregation: Some(
                self.context.log_status.of(record, &settings(&config), now()) as i32
            ),
            ..outline
        }
    }

    /// An unmanaged master finds its token in the report, until it has registered.
    fn runs_master_of(&self, app: &AppRecord, attempt: &AttemptRecord) -> bool {
        app.spec.kind == AppKind::Unmanaged
            && attempt.state == AttemptState::Launched
            && app.spec.user.name == self.who.user.name
    }
}

/// What anybody may know.
fn outline(record: &AppRecord) -> AppReport {
    let spec = &*record.spec;
    let master_label = match &spec.kind {
        AppKind::Unmanaged => None,
        AppKind::Managed { label, .. } => Some(label.as_ref().or(spec.label.as_ref())),
        _ => Some(spec.label.as_ref()),
    };
    AppReport {
        id: record.id.into(),
        user: spec.user.name.clone(),
        queue: record.queue.to_string(),
        name: spec.name.clone(),
        app_type: spec.app_type.clone(),
        tags: spec.tags.clone(),
        state: app_state(record.state),
        final_status: record.outcome.unwrap_or_default() as i32,
        priority: Priority { value: record.priority },
        submitted: record.submitted as i64,
        started: record.submitted as i64,
        launched: record.launched.unwrap_or(0) as i64,
        finished: record.finished.unwrap_or(0) as i64,
        unmanaged: spec.kind == AppKind::Unmanaged,
        label: spec.label.clone().unwrap_or("<Not set>".into()),
        master_label: master_label
            .map(|label| label.map_or("<DEFAULT_PARTITION>".into(), String::clone)),
        timeouts: vec![TimeoutEntry { kind: LIFETIME, timeout: lifetime(record) }],
        attempt: record.id.attempt(0).into(),
        host: UNAVAILABLE.into(),
        rpc_port: -1,
        tracking_url: UNAVAILABLE.into(),
        original_tracking_url: UNAVAILABLE.into(),
        diagnostics: UNAVAILABLE.into(),
        usage: no_usage(),
        ..AppReport::default()
    }
}

/// YARN's `YarnApplicationStateProto`.
pub(super) fn app_state(state: AppState) -> i32 {
    match state {
        AppState::Accepted => 4,
        AppState::Running => 5,
        AppState::Finished => 6,
        AppState::Killed => 8,
        _ => 7,
    }
}

/// How YARN says that there is nothing to tell, or nothing any more.
fn no_usage() -> UsageReport {
    let none = || Resource { memory: -1, vcores: -1, others: Vec::new() };
    let (used, held, needed) = (none(), none(), none());
    UsageReport { containers: -1, holds: -1, used, held, needed, ..UsageReport::default() }
}

fn usage(view: &AppView, types: &ResourceTypes) -> UsageReport {
    let usage = &view.usage;
    let present = if view.record.state.is_final() {
        no_usage()
    } else {
        UsageReport {
            containers: usage.containers as i32,
            holds: usage.holds as i32,
            used: Resource::of(&usage.allocated(), types),
            held: Resource::of(&usage.held, types),
            needed: Resource::of(&usage.charged, types),
            ..UsageReport::default()
        }
    };
    let [seconds, preempted] = [&view.resource_millis, &view.record.preempted.resource_millis]
        .map(|millis| millis.map(|millis| millis / 1000));
    let entries = |amounts: &Resources| {
        let entry = |at| NumberEntry { key: types.name(at).into(), value: amounts.get(at) as i64 };
        (0..types.count()).map(entry).collect()
    };
    UsageReport {
        memory_seconds: seconds.memory() as i64,
        vcore_seconds: seconds.vcores() as i64,
        preempted_memory_seconds: preempted.memory() as i64,
        preempted_vcore_seconds: preempted.vcores() as i64,
        seconds: entries(&seconds),
        preempted_seconds: entries(&preempted),
        ..present
    }
}

fn lifetime(record: &AppRecord) -> Timeout {
    let seconds_left = match record.expires {
        None => -1,
        Some(_) if record.state.is_final() => 0,
        Some(at) => (at.saturating_sub(now()) / 1000) as i64,
    };
    Timeout { kind: LIFETIME, expires: expiry_text(record.expires), seconds_left }
}

/// The end of a lifetime, as YARN spells it.
pub(super) fn expiry_text(at: Option<Millis>) -> String {
    let at = at.and_then(|at| jiff::Timestamp::from_millisecond(at.try_into().ok()?).ok());
    at.map_or("UNLIMITED".into(), |at| at.strftime("%Y-%m-%dT%H:%M:%S%.3f+0000").to_string())
}
