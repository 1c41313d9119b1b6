//! Reports on an application's attempts and its live containers.

use warpline_core::{AppView, AttemptId, AttemptRecord, AttemptState, Container, ContainerId};
use warpline_service::reports::{attempt_diagnostics, find_attempt};

use super::Call;
use super::app_report::UNAVAILABLE;
use crate::error::Result;
use crate::messages::{
    AboutApp, AboutAttempt, AboutContainer, AttemptReport, AttemptReports, ContainerReport,
    ContainerReports, GUARANTEED, NodeId, Priority, Resource,
};

const CONTAINER_RUNNING: i32 = 2;

impl Call<'_> {
    pub(super) async fn attempts(&self, request: AboutApp) -> Result<AttemptReports> {
        let app = self.caller.viewable_app((&request.app).into()).await?;
        let reports = app.record.attempts.iter().map(|attempt| self.attempt_report(&app, attempt));
        Ok(AttemptReports { reports: reports.collect() })
    }

    pub(super) async fn attempt(&self, request: AboutAttempt) -> Result<AttemptReports> {
        let id = AttemptId::from(&request.attempt);
        let app = self.caller.viewable_app(id.app).await?;
        Ok(AttemptReports {
            reports: vec![self.attempt_report(&app, find_attempt(&app.record, id)?)],
        })
    }

    /// Containers that were kept across attempts are listed under the last.
    pub(super) async fn containers(&self, request: AboutAttempt) -> Result<ContainerReports> {
        let id = AttemptId::from(&request.attempt);
        let app = self.caller.viewable_app(id.app).await?;
        let views = self.caller.containers_of(&app, id).await?;
        let reports = views.iter().map(|view| self.container_report(&app, &view.container));
        Ok(ContainerReports { reports: reports.collect() })
    }

    pub(super) async fn container(&self, request: AboutContainer) -> Result<ContainerReports> {
        let id = ContainerId::from(&request.container);
        let app = self.caller.viewable_app(id.app()).await?;
        find_attempt(&app.record, id.attempt)?;
        let container = self.caller.container(id).await?.container;
        Ok(ContainerReports { reports: vec![self.container_report(&app, &container)] })
    }

    pub(super) fn attempt_report(&self, app: &AppView, attempt: &AttemptRecord) -> AttemptReport {
        let master = attempt.registration.as_deref();
        AttemptReport {
            id: attempt.id.into(),
            host: master.map_or(UNAVAILABLE, |master| &master.host).into(),
            rpc_port: master.map_or(-1, |master| master.rpc_port),
            tracking_url: self.caller.tracking_url(&app.record, attempt),
            original_tracking_url: self.caller.original_tracking_url(&app.record, attempt),
            diagnostics: attempt_diagnostics(app, attempt),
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
            size: Resource::of(&container.size, &self.caller.types()),
            node: NodeId::of(&node.id),
            priority: Priority { value: container.priority },
            created: container.granted as i64,
            finished: 0,
            log_url: self.caller.container_logs_url(&node.http_address, container.id, user),
            exit_status: 0,
            state: CONTAINER_RUNNING,
            node_http_address: self.caller.node_url(&node.http_address),
            execution: GUARANTEED,
        }
    }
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
        AttemptState::Failed => 7,
    }
}
