//! What a reload would do: the real scheduler, on a copy of the live state.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use warpline_config::Config;
use warpline_core::{AppId, ContainerId, Fifo, Millis, Scheduler, Snapshot, Wait};

use super::load;
use crate::commands::unblock;
use crate::error::Result;
use crate::{Candidate, Engine};

/// Preemption waits for starvation to last. The forecast lets this pass between looks, as if nothing ended.
const ROUND: Millis = 24 * 3_600_000;
/// With Hadoop's defaults a round wins back only a fifth of what is owed.
const MAX_ROUNDS: u64 = 60;

#[derive(Clone, Debug)]
pub struct DryRun {
    pub config: Arc<Config>,
    pub before: Snapshot,
    /// Once all that can start has started, and before anything is preempted.
    pub after: Snapshot,
    /// The applications that would gain, lose or wait for containers, in id order.
    pub apps: Vec<AppChange>,
}

/// The counts are of containers.
#[derive(Clone, Debug)]
pub struct AppChange {
    pub app: AppId,
    pub queue: Arc<str>,
    /// At once, or on room that is preempted for them.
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
            spec.settings.master_expiry = MAX_ROUNDS * ROUND;
            spec.settings.container_expiry = MAX_ROUNDS * ROUND;
            let (before, copy) = shared.call_blocking(move |state| {
                Ok((state.scheduler.snapshot(state.now), state.scheduler.copy()))
            })?;
            let mut copy = copy.resume(Box::new(Fifo));
            copy.reload(before.cluster.now, spec, policy)?;
            Ok(forecast(config, before, copy))
        })
        .await
    }
}

fn forecast(config: Arc<Config>, before: Snapshot, mut copy: Scheduler) -> DryRun {
    let now = before.cluster.now;
    while copy.schedule(now, usize::MAX) {}
    let after = copy.snapshot(now);
    let (mut losses, mut winners) = (BTreeMap::new(), BTreeSet::new());
    for (victim, winner) in victims(&mut copy, now) {
        *losses.entry(victim.app()).or_default() += 1;
        winners.insert(winner);
    }
    let apps = after.apps.iter().map(|app| {
        let id = app.record.id;
        let had = before.app(id).map_or(0, |app| app.usage.containers);
        // The room that preemption wins is held for the winner from the warning on.
        let winner = winners.contains(&id).then(|| copy.app_view(now, id)).flatten();
        let (won, waiting) = winner.map_or((0, app.usage.pending_containers), |winner| {
            (winner.usage.holds, winner.usage.pending_containers)
        });
        AppChange {
            app: id,
            queue: Arc::clone(&app.record.queue),
            starting: app.usage.containers.saturating_sub(had) + won,
            preempted: losses.get(&id).copied().unwrap_or(0),
            waiting,
            wait: app.wait.clone().filter(|_| won == 0 || waiting > 0),
        }
    });
    let apps = apps.filter(|app| app.starting + app.preempted > 0 || app.wait.is_some()).collect();
    DryRun { config, before, after, apps }
}

/// Each container that would be preempted until that comes to rest, and for whom.
fn victims(copy: &mut Scheduler, now: Millis) -> BTreeMap<ContainerId, AppId> {
    let (mut victims, mut quiet_rounds) = (BTreeMap::new(), 0);
    for round in 0..MAX_ROUNDS {
        let at = now + round * ROUND;
        let Some(analysis) = copy.analysis(at) else { break };
        let (proposals, known) = (analysis.run(), victims.len());
        victims.extend(proposals.victims());
        copy.preempt(at, proposals);
        // One look starts the clocks of starvation, and the next finds them run out.
        quiet_rounds = if victims.len() > known { 0 } else { quiet_rounds + 1 };
        if quiet_rounds == 2 {
            break;
        }
    }
    victims
}
