//! Plain counters that the scheduler keeps as it goes.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::{Millis, Resources, VCORES};

/// How near a container is to what was asked for, or how specific an ask was.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Locality {
    Node,
    Rack,
    /// Off-switch for a container; anywhere for an ask.
    Any,
}

impl Locality {
    pub const ALL: [Self; 3] = [Self::Node, Self::Rack, Self::Any];
}

/// Containers by where they landed and by the most specific level that was asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct LocalityTable([[u64; 3]; 3]);

impl LocalityTable {
    /// `None` for the three cells that would be more local than their ask.
    pub fn get(&self, landed: Locality, asked: Locality) -> Option<u64> {
        (landed >= asked).then_some(self.0[landed as usize][asked as usize])
    }

    pub fn add(&mut self, landed: Locality, asked: Locality, count: u64) {
        self.0[landed as usize][asked.min(landed) as usize] += count;
    }

    pub fn total(&self) -> u64 {
        self.0.iter().flatten().sum()
    }
}

/// Samples of a duration, with an exact count, sum and range, and quantiles within 2%.
///
/// Sparse and shared, since there is one for each queue and every snapshot holds them all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Distribution {
    count: u64,
    sum: u64,
    min: u64,
    max: u64,
    /// Counts by a sample's leading bits.
    buckets: Arc<BTreeMap<u64, u64>>,
}

impl Distribution {
    const SIGNIFICANT_BITS: u32 = 7;

    pub fn record(&mut self, sample: u64) {
        self.min = if self.count == 0 { sample } else { self.min.min(sample) };
        self.max = self.max.max(sample);
        self.count += 1;
        self.sum = self.sum.saturating_add(sample);
        let dropped = (u64::BITS - sample.leading_zeros()).saturating_sub(Self::SIGNIFICANT_BITS);
        *Arc::make_mut(&mut self.buckets).entry(sample >> dropped << dropped).or_default() += 1;
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn sum(&self) -> u64 {
        self.sum
    }

    pub fn max(&self) -> Option<u64> {
        (self.count > 0).then_some(self.max)
    }

    pub fn mean(&self) -> Option<f64> {
        (self.count > 0).then(|| self.sum as f64 / self.count as f64)
    }

    /// The sample at `fraction` (0 to 1) of the way up.
    pub fn quantile(&self, fraction: f64) -> Option<u64> {
        let position = (fraction * self.count as f64).ceil() as u64;
        if position >= self.count {
            return self.max();
        }
        let mut seen = 0;
        let (&floor, _) = self.buckets.iter().find(|&(_, count)| {
            seen += count;
            seen >= position
        })?;
        Some(floor.max(self.min))
    }
}

/// What a queue, a user in a queue, or an application has and wants in one partition.
///
/// In this order, what a grant or a release touches lies together.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Usage {
    /// Containers and holds: what limits and ranks go by.
    pub charged: Resources,
    /// Asked for and not yet charged, by applications that may run.
    pub pending: Resources,
    pub containers: u64,
    pub pending_containers: u64,
    pub holds: u64,
    /// The part of `charged` that is holds.
    pub held: Resources,
    /// The part of `charged` that is masters.
    pub masters: Resources,
}

impl Usage {
    pub const NONE: Self = Self {
        charged: Resources::ZERO,
        pending: Resources::ZERO,
        containers: 0,
        pending_containers: 0,
        holds: 0,
        held: Resources::ZERO,
        masters: Resources::ZERO,
    };

    /// Containers without holds.
    pub fn allocated(&self) -> Resources {
        self.charged.saturating_sub(&self.held)
    }

    /// Asked for and not yet granted, whether or not room is held for it. YARN calls this pending.
    pub fn waiting(&self) -> Resources {
        &self.pending + &self.held
    }

    pub fn waiting_containers(&self) -> u64 {
        self.pending_containers + self.holds
    }

    /// The dominant share of what is charged, to rank by. Less than one of the devices that it waits for counts as none:
    /// else a little work of another kind would lose every turn to those who have just given back their only device.
    #[inline(always)]
    pub fn share_of(&self, total: &Resources) -> f64 {
        let share = self.charged.dominant_share(total);
        if self.pending.has_devices() && self.awaits_more_than(share, total) { 0.0 } else { share }
    }

    /// Whether one of the devices that it waits for is more than `share`.
    #[inline(never)]
    fn awaits_more_than(&self, share: f64, total: &Resources) -> bool {
        self.pending.iter().any(|(index, _)| {
            index > VCORES && total.get(index) > 0 && share < 1.0 / total.get(index) as f64
        })
    }

    pub fn demand(&self) -> Resources {
        &self.charged + &self.pending
    }

    pub fn add(&mut self, other: &Self) {
        self.charged += &other.charged;
        self.pending += &other.pending;
        self.held += &other.held;
        self.masters += &other.masters;
        self.containers += other.containers;
        self.pending_containers += other.pending_containers;
        self.holds += other.holds;
    }

    pub(crate) fn subtract(&mut self, other: &Self) {
        self.charged -= &other.charged;
        self.pending -= &other.pending;
        self.held -= &other.held;
        self.masters -= &other.masters;
        self.containers -= other.containers;
        self.pending_containers -= other.pending_containers;
        self.holds -= other.holds;
    }
}

/// Totals since the start for a queue and everything below it. They survive reloads.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct QueueMetrics {
    pub containers_allocated: u64,
    pub containers_released: u64,
    pub apps_submitted: u64,
    pub apps_completed: u64,
    pub apps_failed: u64,
    pub apps_killed: u64,
    pub preempted: PreemptedWork,
    /// From an attempt's first ask until its first container is handed over, in milliseconds.
    pub first_container_delay: Distribution,
    /// The attempts' locality tables, summed.
    pub locality: LocalityTable,
    /// Of the applications with unmanaged masters: those submitted, completed, failed and killed.
    pub unmanaged: [u64; 4],
    /// From handing a master to the launcher until it has started, and from then until it registers. On the root only.
    pub master_launch_delay: Distribution,
    pub master_register_delay: Distribution,
}

/// The steps that the scheduler has taken since it started. Unlike its time, they are the same on every machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Effort {
    /// Asks that came first in line, whether or not they were granted.
    pub tries: u64,
    /// Asks that were put back in line after they had been set aside.
    pub wakes: u64,
    /// Applications, users and queues whose place among their siblings was worked out.
    pub ranks: u64,
    pub holds: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PreemptedWork {
    /// Masters included.
    pub containers: u64,
    pub masters: u64,
    pub resources: Resources,
    /// Each container's size times how long it had run.
    pub resource_millis: Resources,
}

impl PreemptedWork {
    pub(crate) fn record(&mut self, size: &Resources, ran_for: Millis, is_master: bool) {
        self.containers += 1;
        self.masters += u64::from(is_master);
        self.resources += size;
        self.resource_millis = &self.resource_millis + &size.times(ran_for);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_are_within_two_percent_and_a_lone_sample_is_exact() {
        let mut samples = Distribution::default();
        assert_eq!((samples.mean(), samples.quantile(0.5)), (None, None));
        samples.record(750);
        assert_eq!((samples.mean(), samples.quantile(0.5)), (Some(750.0), Some(750)));

        let mut samples = Distribution::default();
        (1..=100_000).for_each(|sample| samples.record(sample));
        for (fraction, exact) in [(0.5, 50_000), (0.95, 95_000), (0.99, 99_000)] {
            assert!(samples.quantile(fraction).unwrap().abs_diff(exact) <= exact / 50);
        }
    }
}
