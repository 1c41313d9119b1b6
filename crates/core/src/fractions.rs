//! A snapshot's queues in the terms that YARN reports them in, over REST and over RPC alike.

use crate::{Amount, Division, MEMORY, QueueView, Resources, Snapshot};

/// A queue's guarantee or maximum as fractions, by memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CapacityFractions {
    pub of_parent: f64,
    pub of_partition: f64,
}

impl Snapshot {
    /// What an application's part of its queue is measured against.
    pub fn due<'q>(&self, queue: &'q QueueView) -> &'q Resources {
        let view = &queue.partitions[0];
        let due = match self.cluster.division {
            Division::ByGuarantee => &view.shares.guarantee,
            Division::ByWeight | Division::Undivided => &view.shares.fair_share,
        };
        if due.is_zero() { &view.max } else { due }
    }

    /// A queue's guarantee in one resource type, as it was written.
    pub fn configured_guarantee(
        &self,
        queue: &QueueView,
        partition: usize,
        index: usize,
    ) -> Amount {
        let quota = queue.spec.quota_for(&self.cluster.partitions[partition].label.name);
        match quota.and_then(|quota| quota.guarantee.get(index)) {
            _ if queue.parent.is_none() => Amount::OfParent(1.0),
            Some(amount) => amount,
            None if partition == 0 => Amount::Weight(queue.spec.weight),
            None => Amount::OfParent(0.0),
        }
    }

    /// A configured fraction is given as it is: it holds without rounding, and before any node has joined.
    pub fn guaranteed_fractions(&self, queue: &QueueView, partition: usize) -> CapacityFractions {
        let configured = |queue| self.configured_guarantee(queue, partition, MEMORY);
        self.fractions(queue, |queue, parent| {
            let mut siblings = parent.children.iter().map(|&at| configured(&self.queues[at]));
            match configured(queue) {
                Amount::OfParent(part) if !siblings.any(|it| matches!(it, Amount::Absolute(_))) => {
                    part
                }
                _ => {
                    by_memory([queue, parent].map(|it| &it.partitions[partition].shares.guarantee))
                }
            }
        })
    }

    pub fn max_fractions(&self, queue: &QueueView, partition: usize) -> CapacityFractions {
        let label = &self.cluster.partitions[partition].label.name;
        self.fractions(queue, |queue, parent| {
            match queue.spec.quota_for(label).and_then(|quota| quota.max.get(MEMORY)) {
                None => 1.0,
                Some(Amount::OfParent(part)) => part,
                Some(_) => by_memory([queue, parent].map(|it| &it.partitions[partition].max)),
            }
        })
    }

    fn fractions<'q>(
        &'q self,
        queue: &'q QueueView,
        of_parent: impl Fn(&'q QueueView, &'q QueueView) -> f64,
    ) -> CapacityFractions {
        let mut steps =
            self.lineage(queue).filter_map(|it| Some(of_parent(it, &self.queues[it.parent?])));
        let of_parent = steps.next().unwrap_or(1.0);
        CapacityFractions { of_parent, of_partition: of_parent * steps.product::<f64>() }
    }
}

fn by_memory([part, whole]: [&Resources; 2]) -> f64 {
    part.dominant_share(&Resources::new(whole.memory(), 0))
}

/// Whether the queue with this full name is `wanted`, or below it. `wanted` may leave out the parts at the front.
pub fn is_within(full_name: &str, wanted: &str) -> bool {
    let starts = std::iter::once(0).chain(full_name.match_indices('.').map(|(at, _)| at + 1));
    starts
        .filter_map(|at| full_name[at..].strip_prefix(wanted))
        .any(|rest| rest.is_empty() || rest.starts_with('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queue_is_matched_by_whole_parts_of_its_name() {
        for wanted in ["root.dev.science", "dev.science", "science", "dev", "root"] {
            assert!(is_within("root.dev.science", wanted), "{wanted}");
        }
        for wanted in ["", "sci", "ev", "root.science", "root.dev.science.a"] {
            assert!(!is_within("root.dev.science", wanted), "{wanted}");
        }
    }
}
