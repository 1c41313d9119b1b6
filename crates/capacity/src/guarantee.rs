//! Divides a parent's guarantee among its children: amounts first, then percentages of the rest, then weights.

use warpline_core::{Amount, QueueSpec, Resources};

use crate::measure::{Measure, round_down};

/// A queue's guarantee in one partition.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Guarantee {
    /// Unrounded, by resource type, so that small queues on small clusters keep their proportions.
    amounts: Vec<f64>,
    /// Its fraction of the partition.
    pub(crate) fraction: f64,
    /// The same in YARN's single precision, which decides its limits on the number of applications.
    pub(crate) yarn_fraction: f32,
}

/// A queue as its parent sees it.
pub(crate) struct Sibling<'a> {
    pub(crate) spec: &'a QueueSpec,
    pub(crate) max: &'a Resources,
    /// Set for a leaf made from a template: whether it has applications.
    pub(crate) created_and_busy: Option<bool>,
}

impl Sibling<'_> {
    fn amount(&self, label: &str, index: usize) -> Option<Amount> {
        if let Some(booking) = &self.spec.booking {
            return label.is_empty().then(|| Amount::Absolute(booking.amount.get(index)));
        }
        let guarantee = &self.spec.quota_for(label)?.guarantee;
        if guarantee.is_unset() && label.is_empty() {
            return Some(Amount::Weight(self.spec.weight));
        }
        guarantee.get(index)
    }

    /// The largest fraction of `parent` that it is guaranteed in a type that it names.
    fn largest_fraction(&self, label: &str, parent: &[f64], total: &Resources) -> f64 {
        let fraction = |(index, &whole): (usize, &f64)| match self.amount(label, index)? {
            Amount::OfParent(fraction) => Some(fraction),
            Amount::Absolute(amount) if whole > 0.0 => Some(amount as f64 / whole),
            Amount::OfCluster(share) if whole > 0.0 => {
                Some(share * total.get(index) as f64 / whole)
            }
            _ => None,
        };
        parent.iter().enumerate().filter_map(fraction).fold(0.0, f64::max).min(1.0)
    }
}

impl Guarantee {
    pub(crate) fn of_root(measure: &Measure, max: &Resources) -> Self {
        let amounts: Vec<_> = (0..measure.types).map(|index| max.get(index) as f64).collect();
        Self { fraction: measure.of_amounts(&amounts), amounts, yarn_fraction: 1.0 }
    }

    pub(crate) fn resources(&self) -> Resources {
        self.amounts.iter().map(|&amount| round_down(amount)).collect()
    }

    pub(crate) fn divide(
        &self,
        measure: &Measure,
        label: &str,
        siblings: &[Sibling<'_>],
    ) -> Vec<Self> {
        let mut parts =
            vec![Self { amounts: vec![0.0; measure.types], ..Self::default() }; siblings.len()];
        for (index, &whole) in self.amounts.iter().enumerate() {
            let total = measure.total.get(index) as f64;
            let wish = |sibling: &Sibling<'_>, left: f64| match sibling.amount(label, index) {
                Some(Amount::Absolute(amount)) => (Step::Amounts, amount as f64),
                Some(Amount::OfCluster(fraction)) => (Step::Amounts, fraction * total),
                Some(Amount::OfParent(fraction)) => (Step::Percentages, fraction * left),
                Some(Amount::Weight(weight)) => (Step::Weights, weight),
                _ => {
                    let fraction = sibling.largest_fraction(label, &self.amounts, &measure.total);
                    (Step::Unnamed, fraction * whole)
                }
            };
            let amounts = divide_type(whole, siblings, wish);
            for ((part, sibling), amount) in parts.iter_mut().zip(siblings).zip(amounts) {
                part.amounts[index] = amount.min(sibling.max.get(index) as f64);
            }
        }
        for (part, sibling) in parts.iter_mut().zip(siblings) {
            part.fraction = measure.of_amounts(&part.amounts);
            let of_parent = match sibling.amount(label, 0) {
                Some(Amount::OfParent(fraction)) if self.fraction == 0.0 => fraction,
                _ if self.fraction == 0.0 => 0.0,
                _ => part.fraction / self.fraction,
            };
            part.yarn_fraction = (of_parent * 100.0) as f32 / 100.0 * self.yarn_fraction;
        }
        parts
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Amounts,
    Percentages,
    /// A guarantee of memory alone is of no use if the siblings are guaranteed all the cores.
    Unnamed,
    Weights,
}

/// The wishes of each step are scaled down together if they do not fit in what the steps before it have left.
fn divide_type(
    whole: f64,
    siblings: &[Sibling<'_>],
    wish: impl Fn(&Sibling<'_>, f64) -> (Step, f64),
) -> Vec<f64> {
    let mut parts = vec![0.0; siblings.len()];
    let mut left = whole;
    for step in [Step::Amounts, Step::Percentages, Step::Unnamed, Step::Weights] {
        let wishes = siblings.iter().enumerate().filter_map(|(position, sibling)| {
            let (its_step, wish) = wish(sibling, left);
            (its_step == step).then_some((position, wish, sibling.created_and_busy))
        });
        let (created, shared): (Vec<_>, Vec<_>) =
            wishes.partition(|(_, _, created)| created.is_some() && step != Step::Weights);
        let sum: f64 = shared.iter().map(|(_, wish, _)| wish).sum();
        let scale = if sum > 0.0 && (step == Step::Weights || sum > left * ROUNDING) {
            left / sum
        } else {
            1.0
        };
        for (position, wish, _) in shared {
            parts[position] = wish * scale;
        }
        left = (left - sum * scale).max(0.0);
        // A template promises a fixed size, so its queues get all of it, oldest first, or nothing.
        for (position, wish, busy) in created {
            if busy == Some(true) && wish <= left * ROUNDING {
                parts[position] = wish;
                left = (left - wish).max(0.0);
            }
        }
    }
    parts
}

/// YARN takes percentages that add up to within this factor of 100 as they are.
const ROUNDING: f64 = 1.0005;
