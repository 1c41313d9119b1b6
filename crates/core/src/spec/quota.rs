//! Guarantees and maximums as they are written, before the cluster's size is known.

use crate::Resources;

/// How much of one resource type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Amount {
    Absolute(u64),
    /// A fraction (0 to 1) of the partition.
    OfCluster(f64),
    /// A fraction (0 to 1) of the parent's figure of the same kind: its maximum, or its guarantee.
    OfParent(f64),
    /// A share of what the siblings leave. It has a meaning only in a guarantee, under a policy that divides by those.
    Weight(f64),
}

/// An [`Amount`] for each resource type. A type that is not named is unlimited in a maximum and zero in a guarantee.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Quota {
    by_type: Vec<Option<Amount>>,
    other_types: Option<Amount>,
    floor: Resources,
}

impl Quota {
    /// The same amount in every type.
    pub fn uniform(amount: Amount) -> Self {
        Self { other_types: Some(amount), ..Self::default() }
    }

    /// Names the types in which `resources` is not zero.
    pub fn absolute(resources: &Resources) -> Self {
        resources.iter().fold(Self::default(), |quota, (index, amount)| {
            quota.with(index, Amount::Absolute(amount))
        })
    }

    #[must_use]
    pub fn with(mut self, index: usize, amount: Amount) -> Self {
        self.by_type.resize(self.by_type.len().max(index + 1), None);
        self.by_type[index] = Some(amount);
        self
    }

    /// The types that it names never come to less than this.
    #[must_use]
    pub fn at_least(self, floor: Resources) -> Self {
        Self { floor, ..self }
    }

    pub fn get(&self, index: usize) -> Option<Amount> {
        self.by_type.get(index).copied().flatten().or(self.other_types)
    }

    pub fn is_unset(&self) -> bool {
        self.other_types.is_none() && self.by_type.iter().all(Option::is_none)
    }

    /// What this comes to as a maximum, given the partition's total and the parent's maximum.
    pub fn ceiling(&self, types: usize, total: &Resources, parent: &Resources) -> Resources {
        self.own_ceiling(types, total, parent).min(parent)
    }

    /// The same, even where that is more than the parent's.
    pub fn own_ceiling(&self, types: usize, total: &Resources, parent: &Resources) -> Resources {
        Resources::from_fn(types, |index| {
            let own = self.resolve(index, total.get(index) as f64, parent.get(index) as f64);
            // The margin keeps 0.29 * 100 at 29.
            own.map_or(Resources::UNLIMITED, |own| (own * (1.0 + 1e-14)) as u64)
        })
    }

    /// The unrounded amount of one type, given the partition's total and the parent's figure.
    pub fn resolve(&self, index: usize, cluster: f64, parent: f64) -> Option<f64> {
        let amount = match self.get(index)? {
            Amount::Absolute(amount) => amount as f64,
            Amount::OfCluster(fraction) => fraction * cluster,
            Amount::OfParent(fraction) => fraction * parent,
            Amount::Weight(_) => return None,
        };
        Some(amount.max(self.floor.get(index) as f64))
    }
}
