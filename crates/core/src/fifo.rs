//! First come, first served: the smallest policy.

use crate::{
    Blocked, Books, Child, Claim, Limit, MEMORY, PartitionId, Policy, QueueId, Rank, Resources,
    Setting, Shares,
};

/// Serves applications by priority, then by arrival, whatever their queues' weights and guarantees.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fifo;

/// Without some limit, a burst of masters would fill the cluster and leave no room for their tasks.
const DEFAULT_MASTER_SHARE: f64 = 0.5;

fn master_limit(books: &Books, queue: QueueId, partition: PartitionId) -> Option<Resources> {
    let queue = books.queue(queue);
    let share = queue.spec().master_share.unwrap_or(DEFAULT_MASTER_SHARE);
    let limit = || queue.max(partition).map(|amount| (amount as f64 * share).ceil() as u64);
    (share >= 0.0 && queue.is_leaf()).then(limit)
}

impl Policy for Fifo {
    fn name(&self) -> &'static str {
        "fifo"
    }

    fn rank(&self, books: &Books, child: Child, partition: PartitionId) -> Rank {
        match child {
            Child::App(app) => books.app(app).seniority(),
            Child::Queue(queue) => books.queue(queue).first_in_line(partition).unwrap_or_default(),
        }
    }

    fn may_grant(&self, books: &Books, claim: &Claim<'_>) -> Result<(), Blocked> {
        let masters = &books.queue(claim.queue).usage(claim.partition).masters;
        if !claim.is_master || masters.is_zero() {
            return Ok(());
        }
        let Some(limit) = master_limit(books, claim.queue, claim.partition) else { return Ok(()) };
        let counted = if books.settings().memory_only {
            &Resources::ZERO.with(MEMORY, claim.size.memory())
        } else {
            claim.size
        };
        Limit::check(claim.queue, Setting::MasterShare, counted, masters, &limit)
            .map_err(Blocked::MasterShare)
    }

    fn shares(&self, books: &Books, queue: QueueId, partition: PartitionId) -> Shares {
        Shares { master_limit: master_limit(books, queue, partition), ..Shares::default() }
    }
}
