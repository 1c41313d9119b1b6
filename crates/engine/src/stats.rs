//! The engine's own timings and counts.

use std::time::Duration;

const BOUNDS_MICROS: [u64; 16] = [
    25, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000,
    1_000_000, 2_500_000, 10_000_000,
];

/// A histogram of durations since the start.
#[derive(Clone, Debug, Default)]
pub struct Timing {
    pub count: u64,
    pub sum: Duration,
    pub max: Duration,
    buckets: [u64; BOUNDS_MICROS.len()],
}

impl Timing {
    pub(crate) fn record(&mut self, sample: Duration) {
        self.count += 1;
        self.sum += sample;
        self.max = self.max.max(sample);
        let bucket = BOUNDS_MICROS.partition_point(|&bound| Duration::from_micros(bound) < sample);
        if let Some(count) = self.buckets.get_mut(bucket) {
            *count += 1;
        }
    }

    /// Each upper bound, with the number of samples no longer than it.
    pub fn buckets(&self) -> impl Iterator<Item = (Duration, u64)> + '_ {
        BOUNDS_MICROS.iter().zip(&self.buckets).scan(0, |so_far, (&bound, count)| {
            *so_far += count;
            Some((Duration::from_micros(bound), *so_far))
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Stats {
    /// One turn of the scheduler thread: a batch of commands, scheduling, and replies.
    pub step: Timing,
    /// How long the oldest command of each batch had waited.
    pub lag: Timing,
    /// From handing a batch to the store until it is on the disk.
    pub sync: Timing,
    /// The rounds of scheduling that held the periodic update, the first phase of preemption.
    pub update: Timing,
    /// The starvation analysis, the second phase, on its own thread.
    pub analysis: Timing,
    pub snapshot: Timing,
    /// Commands that wait for the scheduler thread now.
    pub queued: usize,
    /// How long the disk has kept a batch waiting, once that is too long to be mere slowness.
    pub stalled: Option<Duration>,
    /// Reloads that were accepted.
    pub reloads: u64,
    pub reload_failures: u64,
    pub last_reload_failed: bool,
    pub config_version: u64,
    /// On the data folder's disk.
    pub free_bytes: u64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_are_cumulative_and_include_their_bound() {
        let mut timing = Timing::default();
        for micros in [25, 26, 100, 60_000_000] {
            timing.record(Duration::from_micros(micros));
        }
        let counts: Vec<u64> = timing.buckets().map(|(_, count)| count).collect();
        assert_eq!((counts[0], counts[1], counts[15], timing.count), (1, 3, 3, 4));
    }
}
