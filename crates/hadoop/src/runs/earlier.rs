//! After a failover, the output of a live job's earlier runs is on the other member, and still on their nodes.

use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::time::{sleep, timeout};
use warpline_core::{AppKind, AppRecord, RunRecord};
use warpline_service::{ClusterSnapshot, RemoteOutput, Result};

use super::output::Output;
use super::{COPIES_AT_ONCE, RemoteRuns};

const PAGE: u32 = 256;
const COPY_PATIENCE: Duration = Duration::from_secs(60);

impl RemoteRuns {
    /// So that the member under which a job ends has all its output. A node serves none after that.
    pub(crate) async fn fetch_earlier(self) {
        if let Err(error) = self.fetch_for_live_jobs().await {
            tracing::warn!(
                "cannot fetch the output of runs that ended under another member: {error}"
            );
        }
        self.fetches_earlier.store(false, Ordering::Release);
    }

    async fn fetch_for_live_jobs(&self) -> Result<()> {
        let at_start = self.active.snapshot().await?;
        while self.active.is_recovering() {
            sleep(Duration::from_millis(50)).await;
        }
        let with_nodes = self.active.snapshot().await?;
        for job in at_start.apps.iter().map(|app| &app.record) {
            let AppKind::Job(spec) = &job.spec.kind else { continue };
            for from in (0..spec.runs).step_by(PAGE as usize) {
                let runs = self.active.runs(job.id, from, PAGE as usize).await?;
                // Runs begin in order.
                if runs.is_empty() {
                    break;
                }
                let fetch = |run| self.fetch(job, run, &with_nodes);
                stream::iter(runs).for_each_concurrent(COPIES_AT_ONCE, fetch).await;
            }
        }
        Ok(())
    }

    async fn fetch(&self, job: &AppRecord, run: RunRecord, cluster: &ClusterSnapshot) {
        if self.contains(run.container) || !self.active.lacks_output(&run) {
            return;
        }
        let node = cluster.nodes.iter().find(|node| *node.info.id == *run.node);
        if let Some(node) = node.filter(|node| node.state.is_present()) {
            let output = Output::new(
                &self.active,
                &self.http,
                run.container,
                &node.info,
                &job.spec.user.name,
            );
            let _ = timeout(COPY_PATIENCE, output.copy_ended()).await;
        }
    }
}
