//! A queue's figures, summed over the partitions.

use std::collections::{BTreeMap, HashMap};

use warpline_core::{AppKind, AppOrder, AppState, Millis, QueueView, Resources, Snapshot, Usage};

/// The lower bounds, in minutes, of Hadoop's bands of running time.
pub(crate) const AGE_BANDS: [Millis; 4] = [0, 60, 300, 1440];

#[derive(Clone, Debug, Default)]
pub struct QueueTotals {
    pub usage: Usage,
    /// What the queue can count on while every queue is busy.
    pub guarantee: Resources,
    /// Its due at this moment.
    pub share: Resources,
    pub max: Resources,
    pub master_limit: Option<Resources>,
    /// Applications here and below, by why their first ask waits.
    pub waits: BTreeMap<&'static str, u64>,
    pub(crate) running_by_age: [u64; AGE_BANDS.len()],
    pub(crate) unmanaged_pending: u64,
    pub(crate) unmanaged_running: u64,
    /// Applications that want more.
    pub(crate) asking: u64,
}

impl QueueTotals {
    /// In the order of the snapshot's queues.
    pub fn of_all(snapshot: &Snapshot) -> Vec<Self> {
        let mut totals: Vec<_> = snapshot.queues.iter().map(Self::over_partitions).collect();
        let positions: HashMap<&str, usize> =
            snapshot.queues.iter().enumerate().map(|(at, queue)| (&*queue.name, at)).collect();
        for app in &snapshot.apps {
            let record = &app.record;
            let (running, unmanaged) =
                (record.state == AppState::Running, matches!(record.spec.kind, AppKind::Unmanaged));
            let minutes = snapshot.cluster.now.saturating_sub(record.submitted) / 60_000;
            let band = AGE_BANDS.partition_point(|&bound| bound <= minutes) - 1;
            let leaf = positions.get(&*record.queue).copied();
            for at in std::iter::successors(leaf, |&at| snapshot.queues[at].parent) {
                let totals = &mut totals[at];
                if let Some(wait) = &app.wait {
                    *totals.waits.entry(wait.reason.kind()).or_default() += 1;
                }
                totals.running_by_age[band] += u64::from(running);
                totals.unmanaged_running += u64::from(unmanaged && running);
                totals.unmanaged_pending +=
                    u64::from(unmanaged && record.state == AppState::Accepted);
                totals.asking += u64::from(app.usage.waiting_containers() > 0);
            }
        }
        totals
    }

    fn over_partitions(queue: &QueueView) -> Self {
        let mut totals = Self::default();
        for partition in &queue.partitions {
            let shares = &partition.shares;
            totals.usage.add(&partition.usage);
            totals.guarantee += &shares.guarantee.max(&shares.steady_share).min(&partition.max);
            totals.share += &shares.fair_share;
            totals.max += &partition.max;
            if let Some(limit) = &shares.master_limit {
                *totals.master_limit.get_or_insert_default() += limit;
            }
        }
        totals
    }
}

/// The fair scheduler's name for a queue's order.
pub fn fair_order(queue: &QueueView) -> &'static str {
    match queue.partitions[0].settings.order {
        Some(AppOrder::Fifo) => "FIFO",
        Some(AppOrder::Dominant) => "DRF",
        Some(AppOrder::Fair) | None => "fair",
    }
}
