//! Reports on an application's attempts and its live containers.

use warpline_core::{
    AppView, AttemptId, AttemptRecord, AttemptState, Container, ContainerId, Rejected,
};

use super::Call;
use super::app_report::UNAVAILABLE;
use crate::context::{Context, settings};
use crate::error::{Exception, Result};
use crate::messages::{
    AboutApp, AboutAttempt, AboutContainer, AttemptReport, AttemptReports, ContainerReport,
    ContainerReports, GUARANTEED, NodeId, Priority, Resource,
};

const CONTAINER_RUNNING: i32 = 2;

/// Where an attempt's master and its pages are.
pub(super) struct Whereabouts {
    pub(super) host: String,
    pub(super) rpc_port: i32,
    pub(super) tracking_url: String,
    pub(super) original_tracking_url: String,
}

impl Whereabouts {
    pub(super) fn of(context: &Context, attempt: &AttemptRecord) -> Self {
        let (app, master) = (attempt.id.app, attempt.registration.as_deref());
        let urls = if matches!(attempt.state, AttemptState::Failed | AttemptState::Killed) {
            let page = format!("{}/cluster/app/{app}", context.web_url);
            (page.clone(), page)
        } else {
            let proxied = match &settings(&context.engine.config()).proxy_address {
                Some(proxy) => format!("http://{proxy}/proxy/{app}/"),
                None => format!("{}/proxy/{app}/", context.web_url),
            };
            let own = master.map(|master| master.tracking_url.trim()).filter(|url| !url.is_empty());
            (proxied, own.unwrap_or(UNAVAILABLE).into())
        };
        Self {
            host: master.map_or(UNAVAILABLE, |master| &master.host).into(),
            rpc_port: master.map_or(-1, |master| master.rpc_port),
            tracking_url: urls.0,
            original_tracking_url: urls.1,
        }
    }
}

impl Call<'_> {
    pub(super) async fn attempts(&self, request: AboutApp) -> Result<AttemptReports> {
        let app = self.viewable((&request.app).into()).await?;
        let reports = app.record.attempts.iter().map(|attempt| self.attempt_report(&app, attempt));
        Ok(AttemptReports { reports: reports.collect() })
    }

    pub(super) async fn attempt(&self, request: AboutAttempt) -> Result<AttemptReports> {
        let id = AttemptId::from(&request.attempt);
        let app = self.viewable(id.app).await?;
        Ok(AttemptReports { reports: vec![self.attempt_report(&app, find_attempt(&app, id)?)] })
    }

    /// Containers that were kept across attempts are listed under the last.
    pub(super) async fn containers(&self, request: AboutAttempt) -> Result<ContainerReports> {
        let id = AttemptId::from(&request.attempt);
        let app = self.viewable(id.app).await?;
        if !is_last(&app, find_attempt(&app, id)?) {
            return Ok(ContainerReports::default());
        }
        let views = self.context.engine.read(move |core, _| core.containers(id.app)).await?;
        let reports = views.iter().map(|view| self.container_report(&app, &view.container));
        Ok(ContainerReports { reports: reports.collect() })
    }

    pub(super) async fn container(&self, request: AboutContainer) -> Result<ContainerReports> {
        let id = ContainerId::from(&request.container);
        let app = self.viewable(id.app()).await?;
        find_attempt(&app, id.attempt)?;
        let view = self.context.engine.read(move |core, _| core.container(id)).await?;
        let container = view.ok_or(Rejected::UnknownContainer(id))?.container;
        Ok(ContainerReports { reports: vec![self.container_report(&app, &container)] })
    }

    fn attempt_report(&self, app: &AppView, attempt: &AttemptRecord) -> AttemptReport {
        let master = Whereabouts::of(self.context, attempt);
        let waits = app.wait.is_some() && is_last(app, attempt);
        AttemptReport {
            id: attempt.id.into(),
            host: master.host,
            rpc_port: master.rpc_port,
            tracking_url: master.tracking_url,
            original_tracking_url: master.original_tracking_url,
            diagnostics: if waits { app.diagnostics() } else { attempt.diagnostics.to_string() },
            state: attempt_state(attempt.state),
            master: attempt.master.as_ref().map(|master| master.container.into()),
            started: attempt.started as i64,
            finished: attempt.finished.unwrap_or(0) as i64,
        }
    }

    fn container_report(&self, app: &AppView, container: &Container) -> ContainerReport {
        let (node, user) = (&container.node, &app.record.spec.user.name);
        ContainerReport {
            id: container.id.into(),
            size: Resource::of(&container.size, &self.context.types()),
            node: NodeId::of(&node.id),
            priority: Priority { value: container.priority },
            created: container.granted as i64,
            finished: 0,
            log_url: container_logs_url(&node.http_address, container.id, user),
            exit_status: 0,
            state: CONTAINER_RUNNING,
            node_http_address: format!("http://{}", node.http_address),
            execution: GUARANTEED,
        }
    }
}

/// The NodeManager's page with a container's logs. Empty for a node that serves no pages.
fn container_logs_url(node_http_address: &str, container: ContainerId, user: &str) -> String {
    match node_http_address {
        "" => String::new(),
        address => format!("http://{address}/node/containerlogs/{container}/{user}"),
    }
}

fn find_attempt(app: &AppView, id: AttemptId) -> Result<&AttemptRecord> {
    let found = app.record.attempts.iter().find(|attempt| attempt.id == id);
    found.ok_or_else(|| Exception::AttemptNotFound.because(format!("there is no attempt {id}")))
}

fn is_last(app: &AppView, attempt: &AttemptRecord) -> bool {
    app.record.attempts.last().is_some_and(|last| last.id == attempt.id)
}

/// YARN's `YarnApplicationAttemptStateProto`.
fn attempt_state(state: AttemptState) -> i32 {
    match state {
        AttemptState::Scheduled => 3,
        AttemptState::Allocated => 5,
        AttemptState::Launched => 6,
        AttemptState::Running => 8,
        AttemptState::Finishing => 9,
        AttemptState::Finished => 10,
        AttemptState::Killed => 11,
        _ => 7,
    }
}
