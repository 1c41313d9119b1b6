//! Waiting time by reason. The time is exact; the reason is the scheduler's, asked for now and then.

use std::collections::BTreeMap;
use std::sync::Arc;

use warpline_core::{Dialect, Millis, Setting, Wait};

use crate::report::WaitCost;

/// A reason is asked for again after this long, or after about a tenth of the time that it has held.
const LEAST_INTERVAL: Millis = 512;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Reason {
    kind: &'static str,
    setting: Option<&'static str>,
    /// The queue whose limit binds.
    queue: Option<Arc<str>>,
}

/// One job's part in the waiting.
#[derive(Default)]
pub(super) struct Waiter {
    /// How many containers it waits for.
    pub(super) containers: u64,
    /// When the scheduler is next to be asked why.
    pub(super) stale_at: Millis,
    reason: Option<usize>,
    reason_began: Millis,
    since: Millis,
}

/// The waiting in one queue.
#[derive(Clone, Default)]
pub(crate) struct Reasons(Vec<(Reason, Cost)>);

#[derive(Clone, Copy, Default)]
struct Cost {
    job_millis: f64,
    container_millis: f64,
}

impl Reasons {
    /// Books a job's waiting up to `now`, from when it waits for `containers`.
    pub(super) fn charge(&mut self, waiter: &mut Waiter, now: Millis, containers: u64) {
        if let Some(reason) = waiter.reason.filter(|_| now > waiter.since) {
            let (cost, millis) = (&mut self.0[reason].1, (now - waiter.since) as f64);
            cost.job_millis += millis;
            cost.container_millis += millis * waiter.containers as f64;
        }
        waiter.since = now;
        waiter.containers = containers;
        waiter.reason = waiter.reason.filter(|_| containers > 0);
    }

    pub(super) fn explain(
        &mut self,
        waiter: &mut Waiter,
        now: Millis,
        wait: Option<Wait>,
        dialect: Dialect,
    ) {
        self.charge(waiter, now, waiter.containers);
        let reason =
            wait.map_or(Reason { kind: "next_in_line", setting: None, queue: None }, |wait| {
                let threshold =
                    wait.preemption_threshold.map(|_| Setting::PreemptionThreshold.key(dialect));
                let names_queue = wait.reason.limit().is_some()
                    || wait.reason.setting() == Some(Setting::MaxRunningApps);
                Reason {
                    kind: wait.reason.kind(),
                    setting: wait.setting_key().or(threshold),
                    queue: names_queue.then_some(wait.queue),
                }
            });
        let known = self.0.iter().position(|(known, _)| *known == reason);
        let reason = known.unwrap_or_else(|| {
            self.0.push((reason, Cost::default()));
            self.0.len() - 1
        });
        if waiter.reason.replace(reason) != Some(reason) {
            waiter.reason_began = now;
        }
        // Round times bring jobs together, and the scheduler then goes over the nodes once for them all.
        let interval = ((now - waiter.reason_began) / 16).max(LEAST_INTERVAL).next_power_of_two();
        waiter.stale_at = (now + 1).next_multiple_of(interval);
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.0.extend_from_slice(&other.0);
    }

    /// The costliest first.
    pub(crate) fn costs(&self) -> Vec<WaitCost> {
        let mut sums: BTreeMap<&Reason, Cost> = BTreeMap::new();
        for (reason, cost) in self.0.iter().filter(|(_, cost)| cost.job_millis > 0.0) {
            let sum = sums.entry(reason).or_default();
            sum.job_millis += cost.job_millis;
            sum.container_millis += cost.container_millis;
        }
        let cost = |(reason, cost): (&Reason, Cost)| WaitCost {
            reason: reason.kind,
            setting: reason.setting,
            of_queue: reason.queue.clone(),
            job_seconds: cost.job_millis / 1000.0,
            container_seconds: cost.container_millis / 1000.0,
        };
        let mut costs: Vec<WaitCost> = sums.into_iter().map(cost).collect();
        costs.sort_by(|a, b| b.job_seconds.total_cmp(&a.job_seconds));
        costs
    }
}
