//! Tells each run on a NodeManager which GPUs are its own. The node only counts them, unless its plug-in
//! hides the others, in which case a run's own are numbered from 0.

use std::collections::BTreeSet;
use std::time::Duration;

use reqwest::StatusCode;
use tokio::time::{Instant, sleep};
use warpline_config::NodeResource;
use warpline_core::{Container, ContainerId, NodeInfo};
use warpline_service::{RemoteOutput, lock};

use super::RemoteRuns;
use crate::context::settings;

/// The one resource type that the plug-in fences.
const PLUG_IN: &str = "yarn.io/gpu";
/// For runs that are being stopped to give theirs back.
const PATIENCE: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(100);

/// What becomes of the variable that lists a run's GPUs.
pub(crate) enum Gpus {
    /// The node has none, so it stays as it was submitted.
    NoneThere,
    /// It must be unset.
    Fenced,
    Listed(String),
}

impl RemoteRuns {
    /// For a run that is [watched](Self::watch).
    pub(crate) async fn take_gpus(&self, container: &Container) -> Result<Gpus, String> {
        let types = self.active.config().cluster.types.clone();
        let mut kinds: Vec<_> =
            (0..types.count()).filter(|&kind| NodeResource::is_gpu(types.name(kind))).collect();
        if kinds.is_empty() {
            return Ok(Gpus::NoneThere);
        }
        let node = self.active.node(container.node.id.clone()).await;
        let capacity = node.map_err(|error| error.to_string())?.capacity.clone();
        kinds.retain(|&kind| capacity.get(kind) > 0);
        let Some(kind) = kinds.into_iter().max_by_key(|&kind| container.size.get(kind)) else {
            return Ok(Gpus::NoneThere);
        };
        let wanted = container.size.get(kind);
        if wanted == 0 {
            return Ok(Gpus::Listed(String::new()));
        }
        if types.name(kind) == PLUG_IN && self.has_plug_in(&container.node).await {
            return Ok(Gpus::Fenced);
        }
        let deadline = Instant::now() + PATIENCE;
        let gpus = loop {
            match self.pick(container, wanted, capacity.get(kind)) {
                Some(gpus) => break gpus,
                None if Instant::now() < deadline && self.contains(container.id) => {
                    sleep(PAUSE).await
                }
                None => {
                    return Err(format!("other runs still have the {wanted} GPUs that it needs"));
                }
            }
        };
        self.active.note_gpus(container.id, &gpus).await.map_err(|error| error.to_string())?;
        Ok(Gpus::Listed(Vec::from_iter(gpus.iter().map(u64::to_string)).join(",")))
    }

    fn pick(&self, container: &Container, wanted: u64, there: u64) -> Option<Vec<u64>> {
        let mut live = lock(&self.live);
        let runs = &mut live.nodes.get_mut(&container.node.id)?.runs;
        let taken: BTreeSet<u64> = runs.values().flat_map(|run| &run.gpus).copied().collect();
        let free: Vec<u64> =
            (0..there).filter(|id| !taken.contains(id)).take(wanted as usize).collect();
        let run = runs.get_mut(&container.id).filter(|_| free.len() as u64 == wanted)?;
        run.gpus = free.clone();
        Some(free)
    }

    /// Marks those as taken that a watched run was given in an earlier life.
    pub(super) fn recall_gpus(&self, id: ContainerId) -> warpline_service::Result<()> {
        let gpus = self.active.gpus_of(id)?.iter().filter_map(|gpu| gpu.parse().ok()).collect();
        if let Some(run) = lock(&self.live).run(id).filter(|run| run.running.is_some()) {
            run.gpus = gpus;
        }
        Ok(())
    }

    /// The node knows best, since only those with GPUs need have it in their files.
    async fn has_plug_in(&self, node: &NodeInfo) -> bool {
        let url = format!(
            "{}://{}/ws/v1/node/resources/{}",
            self.http.scheme,
            node.http_address,
            PLUG_IN.replace('/', "%2F")
        );
        let answer = async {
            let request = self.http.http.get(url).query(&[("user.name", "warpline")]);
            let reply = self
                .http
                .send(request)
                .await
                .ok()
                .filter(|reply| reply.status() == StatusCode::OK)?;
            Some(reply.text().await.ok()?.contains("GpuDevices"))
        };
        answer.await.unwrap_or_else(|| {
            let config = self.active.config();
            let plug_ins = settings(&config).properties.get("yarn.nodemanager.resource-plugins");
            plug_ins.is_some_and(|plug_ins| plug_ins.contains(PLUG_IN))
        })
    }
}
