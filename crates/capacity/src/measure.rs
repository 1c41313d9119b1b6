//! Turns resource vectors into fractions of a partition and back: what YARN calls the resource calculator.

use warpline_core::{MEMORY, Resources, Settings};

/// Absorbs the error of floating-point arithmetic before a figure is rounded.
const SLACK: f64 = 1e-9;

#[derive(Clone, Debug, Default)]
pub(crate) struct Measure {
    pub(crate) types: usize,
    pub(crate) total: Resources,
    /// The total in the types that count: memory alone, or all.
    pub(crate) counted: Resources,
    /// The smallest container. Limits are rounded to multiples of it.
    pub(crate) step: Resources,
    pub(crate) memory_only: bool,
}

impl Measure {
    pub(crate) fn new(settings: &Settings, types: usize, total: &Resources) -> Self {
        Self {
            types,
            total: Resources::ZERO,
            counted: Resources::ZERO,
            step: settings.min_allocation.clone(),
            memory_only: settings.memory_only,
        }
        .with_total(total)
    }

    pub(crate) fn with_total(&self, total: &Resources) -> Self {
        Self { total: total.clone(), counted: self.count(total), ..self.clone() }
    }

    pub(crate) fn has_nodes(&self) -> bool {
        !self.total.is_zero()
    }

    /// The part of `resources` that counts.
    #[inline]
    pub(crate) fn count(&self, resources: &Resources) -> Resources {
        if self.memory_only {
            Resources::ZERO.with(MEMORY, resources.memory())
        } else {
            resources.clone()
        }
    }

    /// The dominant fraction of the partition.
    #[inline]
    pub(crate) fn of(&self, resources: &Resources) -> f64 {
        resources.dominant_share(&self.counted)
    }

    pub(crate) fn of_amounts(&self, amounts: &[f64]) -> f64 {
        self.counted.iter().map(|(index, whole)| amounts[index] / whole as f64).fold(0.0, f64::max)
    }

    /// The least that measures `fraction`, in each type that counts.
    pub(crate) fn at_least(&self, fraction: f64) -> Resources {
        self.counted.map(|whole| round_up(whole as f64 * fraction))
    }

    /// `fraction` of `whole`, rounded up to whole smallest containers.
    #[inline]
    pub(crate) fn steps_up(&self, whole: &Resources, fraction: f64) -> Resources {
        whole.zip_with(&self.step, |whole, step| {
            let amount = whole as f64 * fraction;
            // YARN drops the odd part of a MiB first, but rounds a part of a core up.
            if step > 1 { round_down(amount).next_multiple_of(step) } else { round_up(amount) }
        })
    }

    /// `factor` times `whole`, rounded down to whole smallest containers.
    #[inline]
    pub(crate) fn steps_down(&self, whole: &Resources, factor: f64) -> Resources {
        whole.zip_with(&self.step, |whole, step| {
            let amount = round_down(whole as f64 * factor);
            amount - amount % step.max(1)
        })
    }
}

#[inline]
pub(crate) fn round_down(amount: f64) -> u64 {
    ((amount * (1.0 + SLACK)) as u64).min(Resources::UNLIMITED)
}

#[inline]
fn round_up(amount: f64) -> u64 {
    ((amount * (1.0 - SLACK)).ceil() as u64).min(Resources::UNLIMITED)
}
