//! A queue's figures, in one partition and summed over all.

use std::collections::{BTreeMap, HashMap};

use warpline_core::{
    AppKind, AppOrder, AppState, Millis, QueuePartitionView, QueueView, Resources, Snapshot, Usage,
};

/// The lower bounds, in minutes, of Hadoop's bands of running time.
pub(crate) const AGE_BANDS: [Millis; 4] = [0, 60, 300, 1440];

/// What a queue may have of a partition. It has no part of a label that it may not use.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entitlement {
    /// As it is configured, if the policy honours that.
    pub guarantee: Resources,
    /// Its due at this moment.
    pub share: Resources,
    /// Its due while every queue is busy, rounded up as YARN's is.
    pub steady_share: Resources,
    pub max: Resources,
}

impl Entitlement {
    /// `partition` is a position among the snapshot's.
    pub fn of(snapshot: &Snapshot, queue: &QueueView, partition: usize) -> Self {
        if !queue.spec.may_use_label(&snapshot.cluster.partitions[partition].label.name) {
            return Self::default();
        }
        let QueuePartitionView { shares, max, .. } = &queue.partitions[partition];
        Self {
            guarantee: shares.guarantee.min(max),
            share: shares.fair_share.clone(),
            steady_share: shares.steady_share.max(&shares.guarantee).min(max),
            max: max.clone(),
        }
    }

    pub fn in_all_partitions(snapshot: &Snapshot, queue: &QueueView) -> Self {
        let mut sum = Self::default();
        for own in (0..queue.partitions.len()).map(|at| Self::of(snapshot, queue, at)) {
            sum.guarantee += &own.guarantee;
            sum.share += &own.share;
            sum.steady_share += &own.steady_share;
            sum.max += &own.max;
        }
        sum
    }
}

#[derive(Clone, Debug, Default)]
pub struct QueueTotals {
    pub usage: Usage,
    pub due: Entitlement,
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
        let mut totals: Vec<_> =
            snapshot.queues.iter().map(|queue| Self::over_partitions(snapshot, queue)).collect();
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

    fn over_partitions(snapshot: &Snapshot, queue: &QueueView) -> Self {
        let mut totals =
            Self { due: Entitlement::in_all_partitions(snapshot, queue), ..Self::default() };
        for partition in &queue.partitions {
            totals.usage.add(&partition.usage);
            if let Some(limit) = &partition.shares.master_limit {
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
