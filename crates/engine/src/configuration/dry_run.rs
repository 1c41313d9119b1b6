//! What a reload would do: the real scheduler, on a copy of the live state.

use std::sync::Arc;

use warpline_config::Config;
use warpline_core::{AppId, Millis, Scheduler, Snapshot, Wait};

use super::load;
use crate::error::Result;
use crate::shared::unblock;
use crate::{Candidate, Engine};

/// Preemption waits for starvation to last. The forecast looks this far ahead, as if nothing ended.
const PREEMPTION_HORIZON: Millis = 24 * 3_600_000;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DryRun {
    pub config: Arc<Config>,
    pub before: Snapshot,
    /// Once all that can start has started, and before anything is preempted.
    pub after: Snapshot,
    /// The applications that would gain, lose or wait for containers, in id order.
    pub apps: Vec<Forecast>,
}

/// The counts are of containers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Forecast {
    pub app: AppId,
    pub queue: Arc<str>,
    pub starting: u64,
    pub preempted: u64,
    pub waiting: u64,
    pub wait: Option<Wait>,
}

impl Engine {
    /// Changes nothing. Only the copying is done on the scheduler thread.
    pub async fn dry_run(&self, candidate: Candidate) -> Result<DryRun> {
        unblock(&self.shared, move |shared| {
            let config = Arc::new(load(shared, candidate)?);
            let (mut spec, policy) = (config.cluster.clone(), (shared.compose)(&config));
            // Nobody heartbeats to the copy, and it must not conclude that they have all died.
            spec.settings.master_expiry = 2 * PREEMPTION_HORIZON;
            spec.settings.container_expiry = 2 * PREEMPTION_HORIZON;
            let (before, copy) = shared.call_blocking(move |state| {
                let copy = state.scheduler.rehearse(state.now, spec, policy)?;
                Ok((state.scheduler.snapshot(state.now), copy))
            })?;
            Ok(forecast(config, before, copy))
        })
        .await
    }
}

fn forecast(config: Arc<Config>, before: Snapshot, mut copy: Scheduler) -> DryRun {
    let now = before.cluster.now;
    while copy.schedule(now, usize::MAX) {}
    let after = copy.snapshot(now);
    let victims = victims(&mut copy, now);
    let apps = after.apps.iter().map(|app| {
        let id = app.record.id;
        let had = before.app(id).map_or(0, |app| app.usage.containers);
        Forecast {
            app: id,
            queue: Arc::clone(&app.record.queue),
            starting: app.usage.containers.saturating_sub(had),
            preempted: (victims.partition_point(|&victim| victim <= id)
                - victims.partition_point(|&victim| victim < id)) as u64,
            waiting: app.usage.pending_containers,
            wait: app.wait.clone(),
        }
    });
    let apps = apps.filter(|app| app.starting + app.preempted > 0 || app.wait.is_some()).collect();
    DryRun { config, before, after, apps }
}

/// The owner of each container that would be preempted, sorted.
fn victims(copy: &mut Scheduler, now: Millis) -> Vec<AppId> {
    let mut victims = Vec::new();
    // The first look starts the clocks of starvation, and the second finds them run out.
    for at in [now, now + PREEMPTION_HORIZON] {
        if let Some(analysis) = copy.analysis(at) {
            let proposals = analysis.run();
            victims.extend(proposals.victims().map(|(container, _)| container));
            copy.preempt(at, proposals);
        }
    }
    victims.sort_unstable();
    victims.dedup();
    victims.into_iter().map(|container| container.app()).collect()
}
