//! The last hour of the cluster's totals and of each queue's, for rates and for charts.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::time::MissedTickBehavior;
use warpline_core::{Millis, QueueLoad, Resources};
use warpline_engine::Engine;
use warpline_metrics::Timing;

use crate::lock;

const INTERVAL: Duration = Duration::from_secs(5);
pub const SPAN: Millis = 3_600_000;
const RATE_SPAN: Millis = 60_000;
/// There may be thousands of queues, so each keeps only changes, and no more than these.
const MAX_QUEUE_SAMPLES: usize = 60;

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
pub struct Trend {
    cluster: Arc<Mutex<VecDeque<Sample>>>,
    queues: Arc<Mutex<HashMap<Arc<str>, Vec<QueueSample>>>>,
}

/// It holds until the next.
#[derive(Clone)]
pub struct QueueSample {
    pub at: Millis,
    pub load: QueueLoad,
}

fn note(samples: &mut Vec<QueueSample>, at: Millis, load: QueueLoad) {
    if samples.last().is_none_or(|last| last.load != load) {
        samples.push(QueueSample { at, load });
    }
    if samples.get(1).is_some_and(|second| second.at + SPAN <= at) {
        samples.remove(0);
    } else if samples.len() > MAX_QUEUE_SAMPLES {
        // The one that leaves the smallest gap.
        let closest =
            (1..samples.len() - 1).min_by_key(|&it| samples[it + 1].at - samples[it - 1].at);
        samples.remove(closest.unwrap_or(0));
    }
}

impl Trend {
    pub(crate) async fn record(self, engine: Engine) {
        let mut ticks = tokio::time::interval(INTERVAL);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            let (Ok(cluster), Ok(loads)) = (engine.cluster().await, engine.queue_loads().await)
            else {
                continue;
            };
            self.record_queues(cluster.now, loads);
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
        lock(&self.cluster)
    }

    fn record_queues(&self, at: Millis, loads: Vec<(Arc<str>, QueueLoad)>) {
        let mut queues = lock(&self.queues);
        let mut before = std::mem::take(&mut *queues);
        for (name, load) in loads {
            let samples = before.remove(&name).unwrap_or_default();
            note(queues.entry(name).or_insert(samples), at, load);
        }
    }

    pub fn of_queue(&self, name: &str) -> Vec<QueueSample> {
        lock(&self.queues).get(name).cloned().unwrap_or_default()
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queue_that_always_changes_keeps_few_samples_spread_over_the_hour() {
        let mut samples = Vec::new();
        for tick in 0..3000 {
            note(&mut samples, tick * 5000, QueueLoad { delays: tick, ..QueueLoad::default() });
        }
        let span = samples[samples.len() - 1].at - samples[0].at;
        assert!(
            samples.len() <= MAX_QUEUE_SAMPLES && (SPAN..SPAN * 11 / 10).contains(&span),
            "{span}"
        );
        assert!(samples.windows(2).all(|pair| pair[1].at - pair[0].at < SPAN / 20));
    }
}
