//! Turns the queues' maximums into amounts, and checks claims against them.

use crate::{Books, Limit, MEMORY, PartitionId, QueueId, Resources, Setting};

impl Books {
    /// Follows any change to the tree or to a partition's total.
    pub(crate) fn resolve_maximums(&mut self) {
        let (order, types) = (self.top_down(), self.types.count());
        // Unrounded, so that percentages of percentages do not lose a unit at each level.
        let mut exact = vec![0.0; self.queues.bound() * types];
        for partition in &self.partitions().collect::<Vec<_>>() {
            let (total, label) =
                (self.total(*partition).clone(), self.partitions[partition.index()].label.clone());
            for &id in &order {
                let queue = &mut self.queues[id];
                let quota = queue.spec.quota_for(&label).map(|quota| &quota.max);
                let (mut max, mut ceiling) = (Resources::ZERO, None);
                for index in 0..types {
                    let whole = total.get(index) as f64;
                    let above =
                        queue.parent.map_or(whole, |parent| exact[parent.index() * types + index]);
                    let own = quota
                        .and_then(|quota| quota.resolve(index, whole, above))
                        .map_or(above, |own| own.min(above));
                    exact[id.index() * types + index] = own;
                    // The margin keeps 0.29 * 100 at 29.
                    max.set(index, (own * (1.0 + 1e-14)) as u64);
                    if own < above && (index == MEMORY || !self.settings.memory_only) {
                        ceiling
                            .get_or_insert_with(|| Resources::unlimited(types))
                            .set(index, max.get(index));
                    }
                }
                let slice = &mut queue.slices[partition.index()];
                (slice.max, slice.ceiling) = (max, ceiling);
            }
        }
    }

    /// Refuses if charging `size` to `leaf` would pass its maximum or an ancestor's.
    #[inline]
    pub(crate) fn check_maximums(
        &self,
        leaf: QueueId,
        partition: PartitionId,
        size: &Resources,
    ) -> Result<(), Limit> {
        self.path(leaf).try_for_each(|id| self.check_maximum(id, partition, size))
    }

    #[inline]
    pub(crate) fn check_maximum(
        &self,
        id: QueueId,
        partition: PartitionId,
        size: &Resources,
    ) -> Result<(), Limit> {
        let slice = &self.queues[id].slices[partition.index()];
        match &slice.ceiling {
            Some(ceiling) => {
                Limit::check(id, Setting::QueueMax, size, &slice.usage.charged, ceiling)
            }
            None => Ok(()),
        }
    }
}
