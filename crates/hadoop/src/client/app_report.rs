//! The report on one application.

use warpline_core::{
    AppKind, AppRecord, AppState, AppView, AttemptRecord, AttemptState, Outcome, ResourceTypes,
    Resources,
};
use warpline_service::reports::{QueueIndex, expiry_text, master_label, seconds_left};

use super::Call;
use crate::messages::{
    AppReport, LIFETIME, NumberEntry, Priority, Resource, Timeout, TimeoutEntry, UsageReport,
};

pub(super) const UNAVAILABLE: &str = "N/A";

impl Call<'_> {
    pub(super) fn report(&self, view: &AppView, queues: &QueueIndex, may_view: bool) -> AppReport {
        let (record, types) = (&*view.record, &*queues.snapshot.cluster.types);
        let queue = self.caller.config().queue_for_clients(&record.queue).into();
        let outline = AppReport { queue, ..outline(record) };
        let Some(attempt) = record.attempts.last().filter(|_| may_view) else { return outline };
        let (master, [queue_percent, cluster_percent]) =
            (self.attempt_report(view, attempt), queues.usage_percent(view));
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
            usage: UsageReport { queue_percent, cluster_percent, ..usage(view, types) },
            master_token: (self.runs_master_of(record, attempt))
                .then(|| self.keys.get().master_token(attempt.id)),
            client_token: (self
                .secure
                .filter(|_| attempt.registration.is_some() && !record.state.is_final()))
            .map(|secure| secure.client_keys.token(attempt.id, self.full_name)),
            log_aggregation: Some(self.caller.log_aggregation(record) as i32),
            ..outline
        }
    }

    /// An unmanaged master finds its token in the report, until it has registered.
    fn runs_master_of(&self, app: &AppRecord, attempt: &AttemptRecord) -> bool {
        app.spec.kind == AppKind::Unmanaged
            && attempt.state == AttemptState::Launched
            && app.spec.user.name == self.caller.user.name
    }
}

/// What anybody may know.
fn outline(record: &AppRecord) -> AppReport {
    let spec = &*record.spec;
    let timeout = Timeout {
        kind: LIFETIME,
        expires: expiry_text(record.expires),
        seconds_left: seconds_left(record),
    };
    AppReport {
        id: record.id.into(),
        user: spec.user.name.clone(),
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
        master_label: (spec.kind != AppKind::Unmanaged)
            .then(|| master_label(spec).unwrap_or("<DEFAULT_PARTITION>").into()),
        timeouts: vec![TimeoutEntry { kind: LIFETIME, timeout }],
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
fn app_state(state: AppState) -> i32 {
    match state {
        AppState::Accepted => 4,
        AppState::Running => 5,
        AppState::Finished => 6,
        AppState::Killed => 8,
        AppState::Failed => 7,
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
