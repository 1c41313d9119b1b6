//! How long the server's own work takes.

use std::ops::Index;
use std::sync::OnceLock;
use std::time::Duration;

use opentelemetry::metrics::Meter;

const BOUNDS_MICROS: [u64; 16] = [
    25, 100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000,
    1_000_000, 2_500_000, 10_000_000,
];

#[derive(Clone, Copy)]
pub enum Timing {
    Step,
    Lag,
    Snapshot,
    Update,
    Analysis,
    Sync,
}

/// The metric of each [`Timing`], and its help.
const METRICS: [(&str, &str); 6] = [
    ("warpline_scheduler_step_seconds", "One turn of the scheduler's thread."),
    ("warpline_scheduler_lag_seconds", "How long a batch of commands waited for the scheduler."),
    ("warpline_scheduler_snapshot_seconds", "One slice of taking a snapshot for readers."),
    ("warpline_scheduler_update_seconds", "The periodic update of demands and shares."),
    (
        "warpline_starvation_analysis_seconds",
        "The search for starvation, off the scheduler's thread.",
    ),
    ("warpline_store_sync_seconds", "From handing a batch to the store until it is on the disk."),
];

/// OpenTelemetry cannot observe a histogram, so while there is an export each sample goes to it as well.
static EXPORTED: OnceLock<[opentelemetry::metrics::Histogram<f64>; 6]> = OnceLock::new();

pub(crate) fn export_through(meter: &Meter) {
    let bounds = BOUNDS_MICROS.map(|bound| Duration::from_micros(bound).as_secs_f64());
    let _ = EXPORTED.set(METRICS.map(|(name, help)| {
        meter.f64_histogram(name).with_description(help).with_boundaries(bounds.into()).build()
    }));
}

/// Durations since the start.
#[derive(Clone, Debug, Default)]
pub struct Histogram {
    pub count: u64,
    pub total: Duration,
    buckets: [u64; BOUNDS_MICROS.len()],
}

impl Histogram {
    pub(crate) fn record(&mut self, sample: Duration) {
        self.count += 1;
        self.total += sample;
        let bucket = BOUNDS_MICROS.partition_point(|&bound| Duration::from_micros(bound) < sample);
        self.buckets.get_mut(bucket).into_iter().for_each(|count| *count += 1);
    }

    /// Each upper bound, with the number of samples no longer than it.
    pub(crate) fn buckets(&self) -> impl Iterator<Item = (Duration, u64)> + '_ {
        BOUNDS_MICROS.iter().zip(&self.buckets).scan(0, |so_far, (&bound, count)| {
            *so_far += count;
            Some((Duration::from_micros(bound), *so_far))
        })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Timings([Histogram; 6]);

impl Timings {
    pub fn record(&mut self, timing: Timing, sample: Duration) {
        self.0[timing as usize].record(sample);
        if let Some(exported) = EXPORTED.get() {
            exported[timing as usize].record(sample.as_secs_f64(), &[]);
        }
    }

    pub(crate) fn metrics(
        &self,
    ) -> impl Iterator<Item = ((&'static str, &'static str), &Histogram)> {
        METRICS.into_iter().zip(&self.0)
    }
}

impl Index<Timing> for Timings {
    type Output = Histogram;

    fn index(&self, timing: Timing) -> &Histogram {
        &self.0[timing as usize]
    }
}
