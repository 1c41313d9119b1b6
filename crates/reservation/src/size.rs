//! How much of the cluster a plan may promise.
//!
//! It is the queue's due when every configured queue is busy. Working that out here, rather than asking the policy,
//! keeps a plan's size the same when the policy is swapped and when queues are created on demand.

use warpline_core::{Amount, ClusterSpec, Dialect, QueueSpec, Resources};

/// `path` holds positions among the children, from the root down. `total` is the nodes without a label.
pub(crate) fn plan_size(cluster: &ClusterSpec, path: &[usize], total: &Resources) -> Resources {
    // In Hadoop's capacity file a queue's capacity is its due; elsewhere a guarantee is a floor under its weight.
    let guarantee_is_all = cluster.settings.dialect == Dialect::CapacityXml;
    Resources::from_fn(cluster.types.count(), |index| {
        let whole = total.get(index) as f64;
        let max =
            cluster.root.quota.max.resolve(index, whole, whole).map_or(whole, |max| max.min(whole));
        let (mut queue, mut parent) = (&cluster.root, Parent { due: max, max });
        for &position in path {
            let claims: Vec<_> = queue
                .children
                .iter()
                .map(|child| Claim::new(child, index, whole, &parent, guarantee_is_all))
                .collect();
            parent =
                Parent { due: divide(parent.due, &claims, position), max: claims[position].max };
            queue = &queue.children[position];
        }
        // Rounding errors must not turn an exact share into one unit less.
        (parent.due + 1e-3) as u64
    })
}

struct Parent {
    due: f64,
    max: f64,
}

/// One queue's claim on one resource type of its parent.
struct Claim {
    floor: f64,
    weight: f64,
    max: f64,
}

impl Claim {
    fn new(
        queue: &QueueSpec,
        index: usize,
        whole: f64,
        parent: &Parent,
        guarantee_is_all: bool,
    ) -> Self {
        let max = queue
            .quota
            .max
            .resolve(index, whole, parent.max)
            .map_or(parent.max, |max| max.min(parent.max));
        let weight = match queue.quota.guarantee.get(index) {
            Some(Amount::Weight(weight)) => weight,
            Some(_) if guarantee_is_all => 0.0,
            _ => queue.weight,
        };
        let floor = queue.quota.guarantee.resolve(index, whole, parent.due).unwrap_or(0.0).min(max);
        Self { floor, weight, max }
    }

    fn at(&self, level: f64) -> f64 {
        (self.weight * level).max(self.floor).min(self.max)
    }
}

/// What the claim at `position` gets when `whole` is divided by weight, within floors and maximums.
fn divide(whole: f64, claims: &[Claim], position: usize) -> f64 {
    let sum_at = |level| claims.iter().map(|claim| claim.at(level)).sum::<f64>();
    let (own, floors) = (&claims[position], sum_at(0.0));
    if floors >= whole || own.weight <= 0.0 {
        return if floors > whole { own.floor * whole / floors } else { own.floor };
    }
    let (mut low, mut high) = (0.0, whole / own.weight);
    for _ in 0..64 {
        let middle = (low + high) / 2.0;
        if sum_at(middle) <= whole {
            low = middle;
        } else {
            high = middle;
        }
    }
    own.at(low)
}
