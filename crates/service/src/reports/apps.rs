//! What YARN reports of an application, its attempts and their containers.

use warpline_core::{
    AppKind, AppRecord, AppSpec, AppView, AttemptId, AttemptRecord, AttemptState, ContainerId,
    ContainerView, Millis,
};

use super::Aggregation;
use crate::{Active, Caller, Error, Result, now};

impl Active {
    /// Where an attempt's link leads: through the proxy to its master's pages, or else to the application's page here.
    pub fn tracking_url(&self, app: &AppRecord, attempt: &AttemptRecord) -> String {
        let has_master = !matches!(app.spec.kind, AppKind::Job(_))
            && !matches!(attempt.state, AttemptState::Failed | AttemptState::Killed);
        match self.config().hadoop.as_ref().and_then(|hadoop| hadoop.proxy_address.as_ref()) {
            _ if !has_master => format!("{}/cluster/app/{}", self.url, app.id),
            Some(proxy) => format!("{}/proxy/{}/", self.node_url(proxy), app.id),
            None => format!("{}/proxy/{}/", self.url, app.id),
        }
    }

    /// The same before the proxy.
    pub fn original_tracking_url(&self, app: &AppRecord, attempt: &AttemptRecord) -> String {
        if matches!(attempt.state, AttemptState::Failed | AttemptState::Killed) {
            return self.tracking_url(app, attempt);
        }
        own_pages(attempt).unwrap_or("N/A").into()
    }

    pub fn log_aggregation(&self, app: &AppRecord) -> Aggregation {
        let of = |hadoop| self.log_status.of(app, hadoop, now());
        self.config().hadoop.as_ref().map_or(Aggregation::Disabled, of)
    }
}

impl Caller {
    /// An attempt's live containers. Those that outlive their attempt belong to the last.
    pub async fn containers_of(
        &self,
        app: &AppView,
        attempt: AttemptId,
    ) -> Result<Vec<ContainerView>> {
        let is_last = is_last(&app.record, find_attempt(&app.record, attempt)?);
        if is_last { self.containers(attempt.app).await } else { Ok(Vec::new()) }
    }

    pub async fn container(&self, id: ContainerId) -> Result<ContainerView> {
        self.require_view(id.app()).await?;
        self.engine.container(id).await
    }
}

/// The address that an attempt's master gave for its pages.
pub fn own_pages(attempt: &AttemptRecord) -> Option<&str> {
    Some(attempt.registration.as_ref()?.tracking_url.trim())
        .filter(|url| !matches!(*url, "" | "N/A"))
}

pub fn find_attempt(app: &AppRecord, id: AttemptId) -> Result<&AttemptRecord> {
    app.attempts.iter().find(|attempt| attempt.id == id).ok_or(Error::NoSuchAttempt(id))
}

fn is_last(app: &AppRecord, attempt: &AttemptRecord) -> bool {
    app.attempts.last().is_some_and(|last| last.id == attempt.id)
}

/// The last attempt's also say why it waits.
pub fn attempt_diagnostics(app: &AppView, attempt: &AttemptRecord) -> String {
    let waits = app.wait.is_some() && is_last(&app.record, attempt);
    if waits { app.diagnostics() } else { attempt.diagnostics.to_string() }
}

/// The label under which its master runs.
pub fn master_label(app: &AppSpec) -> Option<&str> {
    match &app.kind {
        AppKind::Managed { label: Some(own), .. } => Some(own),
        AppKind::Managed { .. } | AppKind::Unmanaged | AppKind::Job(_) => app.label.as_deref(),
    }
}

impl Active {
    /// Empty for a node that serves no pages.
    pub fn node_url(&self, http_address: &str) -> String {
        match http_address {
            "" => String::new(),
            address => format!("{}://{address}", self.config().security().scheme()),
        }
    }

    /// The NodeManager's page with a container's logs, likewise.
    pub fn container_logs_url(
        &self,
        node_http_address: &str,
        container: ContainerId,
        user: &str,
    ) -> String {
        match self.node_url(node_http_address) {
            none if none.is_empty() => none,
            node => format!("{node}/node/containerlogs/{container}/{user}"),
        }
    }
}

/// The end of a lifetime, as YARN spells it.
pub fn expiry_text(at: Option<Millis>) -> String {
    let at = at.and_then(|at| jiff::Timestamp::from_millisecond(at.try_into().ok()?).ok());
    at.map_or("UNLIMITED".into(), |at| at.strftime("%Y-%m-%dT%H:%M:%S%.3f+0000").to_string())
}

/// Of its lifetime, or -1 if that has no end.
pub fn seconds_left(app: &AppRecord) -> i64 {
    match app.expires {
        None => -1,
        Some(_) if app.state.is_final() => 0,
        Some(at) => (at.saturating_sub(now()) / 1000) as i64,
    }
}
