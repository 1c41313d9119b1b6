//! The last hour of the cluster's totals, for rates and for the overview's chart.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::time::MissedTickBehavior;
use warpline_core::{Millis, Resources};
use warpline_engine::Engine;
use warpline_metrics::Timing;

use crate::lock;

const INTERVAL: Duration = Duration::from_secs(5);
pub const SPAN: Millis = 3_600_000;
const RATE_SPAN: Millis = 60_000;

#[derive(Clone)]
pub struct Sample {
    pub at: Millis,
    pub total: Resources,
    pub used: Resources,
    pub pending: Resources,
    granted: u64,
    busy: Duration,
}

/// Over the last minute.
#[derive(Clone, Copy, Default)]
pub struct Rates {
    pub grants_per_second: f64,
    /// The fraction of the time that the scheduler's thread worked, and the most in one interval.
    pub busy: f64,
    pub peak_busy: f64,
}

#[derive(Clone, Default)]
pub struct Trend(Arc<Mutex<VecDeque<Sample>>>);

impl Trend {
    pub(crate) async fn record(self, engine: Engine) {
        let mut ticks = tokio::time::interval(INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            let Ok(cluster) = engine.cluster().await else {
                continue;
            };
            let sample = Sample {
                at: cluster.now,
                used: cluster.usage.allocated(),
                total: cluster.total,
                pending: cluster.usage.waiting(),
                granted: cluster.metrics.containers_allocated,
                busy: engine.stats().timings[Timing::Step].total,
            };
            let mut samples = self.samples();
            samples.retain(|earlier| (earlier.at..earlier.at + SPAN).contains(&sample.at));
            samples.push_back(sample);
        }
    }

    pub fn samples(&self) -> MutexGuard<'_, VecDeque<Sample>> {
        lock(&self.0)
    }

    pub fn rates(&self) -> Rates {
        let samples = self.samples();
        let Some(last) = samples.back() else { return Rates::default() };
        let recent: Vec<_> =
            samples.iter().filter(|sample| sample.at + RATE_SPAN >= last.at).collect();
        let seconds =
            |from: &Sample, to: &Sample| to.at.saturating_sub(from.at).max(1) as f64 / 1000.0;
        let busy = |from: &Sample, to: &Sample| {
            to.busy.saturating_sub(from.busy).as_secs_f64() / seconds(from, to)
        };
        Rates {
            grants_per_second: last.granted.saturating_sub(recent[0].granted) as f64
                / seconds(recent[0], last),
            busy: busy(recent[0], last),
            peak_busy: recent.windows(2).map(|pair| busy(pair[0], pair[1])).fold(0.0, f64::max),
        }
    }
}
