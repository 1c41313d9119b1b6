//! The share of a leaf that its masters may use.

use std::cell::RefCell;
use std::collections::BTreeSet;

use warpline_core::{Books, Claim, Dirty, Limit, PartitionId, QueueId, Resources, Setting};

use crate::shares::master_limit;

/// A leaf's limit, given its fair share.
pub(crate) fn limit(
    books: &Books,
    leaf: QueueId,
    partition: PartitionId,
    fraction: f64,
    share: &Resources,
) -> Resources {
    master_limit(fraction, share, &books.free(partition).min(books.queue(leaf).max(partition)))
}

fn has_masters(books: &Books, partition: PartitionId) -> bool {
    !books.queue(QueueId::ROOT).usage(partition).masters.is_zero()
}

/// Checks masters against the limit, and remembers the leaves that more free room would help.
///
/// Where a share is zero the limit follows the free room, which every release changes.
/// Keeping the amount that each leaf needs lets a release wake only those that it helps.
#[derive(Debug, Default)]
pub(crate) struct MasterGate {
    /// Partition, resource type, the free amount needed, leaf.
    awaiting_room: RefCell<BTreeSet<(PartitionId, usize, u64, QueueId)>>,
    /// The partitions that had masters at the last look.
    with_masters: Vec<PartitionId>,
}

impl MasterGate {
    pub(crate) fn check(
        &self,
        books: &Books,
        claim: &Claim<'_>,
        fraction: f64,
        share: &Resources,
    ) -> Result<(), Limit> {
        let (queue, partition) = (books.queue(claim.queue), claim.partition);
        let masters = &queue.usage(partition).masters;
        // A full cluster has nothing free, and nothing is preempted for a master that may not start.
        let may_preempt =
            books.settings().preemption.enabled && masters.is_zero() && !share.is_zero();
        let max = queue.max(partition);
        let mut limit = if may_preempt {
            master_limit(fraction, share, max)
        } else {
            limit(books, claim.queue, partition, fraction, share)
        };
        // Leaves that wait are active, so enough of them would keep each other's masters out of an idle cluster.
        if !has_masters(books, partition) {
            limit = limit.max(&master_limit(
                fraction,
                &share.zip_with(max, |it, max| it.min(1) * max),
                &Resources::ZERO,
            ));
        }
        Limit::check(claim.queue, Setting::MasterShare, claim.size, masters, &limit).inspect_err(
            |refusal| {
                let index = refusal.resource;
                let enough = ((refusal.used + refusal.asked - 1) as f64 / fraction) as u64;
                let needed = enough.max(books.free(partition).get(index) + 1);
                if share.get(index) == 0 && needed <= queue.max(partition).get(index) {
                    self.awaiting_room.borrow_mut().insert((partition, index, needed, claim.queue));
                }
            },
        )
    }

    pub(crate) fn wake(&mut self, books: &Books, dirty: &mut Dirty) {
        if self.with_masters.iter().any(|&partition| !has_masters(books, partition)) {
            dirty.wake_all();
        }
        self.with_masters.clear();
        self.with_masters.extend(books.partitions().filter(|&it| has_masters(books, it)));
        let awaiting = self.awaiting_room.get_mut();
        if awaiting.is_empty() {
            return;
        }
        for partition in books.partitions() {
            for (index, free) in books.free(partition).iter() {
                let helped = (partition, index, 0, QueueId::ROOT)
                    ..(partition, index, free + 1, QueueId::ROOT);
                awaiting.extract_if(helped, |_| true).for_each(|(.., leaf)| dirty.wake(leaf));
            }
        }
    }
}
