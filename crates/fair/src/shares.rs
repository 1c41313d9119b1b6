//! Fair shares down the queue tree.

use warpline_core::{AppOrder, ClusterSpec, MEMORY, QueueSpec, Resources};

use crate::FairSettings;
use crate::divide::{Claimant, Divide, divide};

/// A queue as its parent sees it when it divides its own share.
pub(crate) struct Sibling<'a> {
    pub(crate) weight: f64,
    pub(crate) guarantee: &'a Resources,
    pub(crate) max: Resources,
}

/// The part of `resources` that an order counts.
pub(crate) fn counted(order: AppOrder, resources: &Resources) -> Resources {
    match order {
        AppOrder::Fair => Resources::new(resources.memory(), 0),
        _ => resources.clone(),
    }
}

/// Divides `share` among siblings, type by type.
pub(crate) fn divide_share(
    share: &Resources,
    siblings: &[Sibling<'_>],
    divide: Divide,
) -> Vec<Resources> {
    let mut shares = vec![Resources::ZERO; siblings.len()];
    let mut claimants = Vec::with_capacity(siblings.len());
    // Minimums of memory hold even where there is none to share, as in YARN.
    let others = share.iter().filter(|&(index, _)| index != MEMORY);
    for (index, amount) in std::iter::once((MEMORY, share.memory())).chain(others) {
        claimants.clear();
        claimants.extend(siblings.iter().map(|sibling| Claimant {
            weight: sibling.weight,
            min: sibling.guarantee.get(index),
            max: sibling.max.get(index),
        }));
        for (share, amount) in shares.iter_mut().zip(divide(amount, &claimants)) {
            share.set(index, amount);
        }
    }
    shares
}

/// A queue's own maximum under `label`. As in YARN, steady shares heed neither the ancestors' nor the cluster's size.
pub(crate) fn own_max(
    queue: &QueueSpec,
    label: &str,
    types: usize,
    total: &Resources,
    parent_max: &Resources,
) -> Resources {
    let own = queue.quota_for(label).map(|quota| quota.max.own_ceiling(types, total, parent_max));
    own.unwrap_or_else(|| Resources::unlimited(types))
}

/// What a fraction in a child's guarantee is taken of: the parent's guarantee, or where it has none its steady share.
pub(crate) fn guarantee_base(guarantee: &Resources, steady_share: &Resources) -> Resources {
    guarantee
        .zip_with(steady_share, |guarantee, share| if guarantee > 0 { guarantee } else { share })
}

/// A queue's minimum share under `label`.
pub(crate) fn guarantee(
    queue: &QueueSpec,
    label: &str,
    types: usize,
    total: &Resources,
    base: &Resources,
) -> Resources {
    let configured = Resources::from_fn(types, |index| {
        let (total, base) = (total.get(index) as f64, base.get(index) as f64);
        let amount =
            queue.quota_for(label).and_then(|quota| quota.guarantee.resolve(index, total, base));
        amount.map_or(0, |amount| (amount.round() as u64).min(Resources::UNLIMITED))
    });
    match &queue.booking {
        Some(booking) if label.is_empty() => configured.max(&booking.amount),
        _ => configured,
    }
}

/// What a queue's settings come to on a cluster of a given size.
#[derive(Clone, Debug, PartialEq)]
pub struct FairFigures {
    /// The full name.
    pub name: String,
    pub is_leaf: bool,
    pub order: AppOrder,
    pub guarantee: Resources,
    /// Never more than the parent's, or than the cluster has.
    pub max: Resources,
    /// Its own maximum, which is what YARN publishes; never more than the cluster has.
    pub own_max: Resources,
    /// Its share if all queues were active, by YARN's rule, which can give more than `max`. Only memory is shared out below a queue whose order is `Fair`.
    pub steady_share: Resources,
    /// The limit on a leaf's masters if all queues were active on an idle cluster.
    pub master_limit: Option<Resources>,
}

/// Works out every queue's figures for the nodes under `label`, which have `total` in all. Parents come before their children.
pub fn resolve(
    cluster: &ClusterSpec,
    settings: &FairSettings,
    label: &str,
    total: &Resources,
) -> Vec<FairFigures> {
    let types = cluster.types.count();
    let bounds = |queue: &QueueSpec, parent_max: &Resources, base: &Resources| {
        let own = own_max(queue, label, types, total, parent_max);
        (guarantee(queue, label, types, total, base), own.min(parent_max), own)
    };
    let root = &cluster.root;
    let mut waiting = vec![(root, root.name.clone(), bounds(root, total, total), total.clone())];
    let mut figures = Vec::new();
    while let Some((queue, name, (guarantee, max, own_max), steady_share)) = waiting.pop() {
        let order = settings.order_of(queue);
        let base = guarantee_base(&guarantee, &steady_share.min(&max));
        let limits: Vec<_> =
            queue.children.iter().map(|child| bounds(child, &max, &base)).collect();
        let siblings: Vec<_> = (queue.children.iter().zip(&limits))
            .map(|(child, (guarantee, _, own_max))| Sibling {
                weight: weight_under(child, label),
                guarantee,
                max: own_max.clone(),
            })
            .collect();
        let shares = divide_share(&counted(order, &steady_share), &siblings, divide);
        for ((child, limits), share) in queue.children.iter().zip(limits).zip(shares).rev() {
            waiting.push((child, format!("{name}.{}", child.name), limits, share));
        }
        let is_leaf = queue.children.is_empty() && !queue.is_parent;
        let fraction = queue.master_share.unwrap_or(settings.default_master_share);
        let master_limit = (is_leaf && fraction >= 0.0)
            .then(|| master_limit(fraction, &steady_share.min(&max), &max));
        figures.push(FairFigures {
            name,
            is_leaf,
            order,
            guarantee,
            max,
            own_max: own_max.min(total),
            steady_share,
            master_limit,
        });
    }
    figures
}

/// A queue has no claim on nodes that it may not ask for.
pub(crate) fn weight_under(queue: &QueueSpec, label: &str) -> f64 {
    if queue.may_use_label(label) { queue.weight } else { 0.0 }
}

/// `fraction` of the fair share, rounded up; in a type where the share is zero, of `available`.
pub(crate) fn master_limit(fraction: f64, share: &Resources, available: &Resources) -> Resources {
    share.zip_with(available, |share, available| {
        fraction_of(if share > 0 { share } else { available }, fraction)
    })
}

/// Rounds up, though not for the error of the multiplication alone.
pub(crate) fn fraction_of(amount: u64, fraction: f64) -> u64 {
    (amount as f64 * fraction * (1.0 - 1e-12)).ceil() as u64
}
