//! What is measured of one queue during a replay.

use std::sync::Arc;

use warpline_core::{Millis, Resources};

use super::reasons::Reasons;
use super::samples::{Durations, Timeline};

#[derive(Clone, Default)]
pub(crate) struct Account {
    pub(crate) queue: Arc<str>,
    pub(crate) jobs: u64,
    pub(crate) refused: u64,
    pub(crate) waits: Durations,
    pub(crate) first_containers: Durations,
    pub(crate) completions: Durations,
    /// Of the finished jobs' speeds, each its unhindered time over its real one: the sum, and the sum of squares.
    pub(crate) speeds: [f64; 2],
    /// Tasks that wanted certain nodes, by where they landed.
    pub(crate) landed: [u64; 3],
    pub(crate) preempted: u64,
    /// How long the containers whose work preemption threw away had run.
    pub(crate) lost_millis: u64,
    pub(crate) bookings: u64,
    pub(crate) bookings_refused: u64,
    pub(crate) deadlines_missed: u64,
    /// Starts for which a hold had given a latest time, and those that came after it.
    pub(crate) promises: u64,
    pub(crate) promises_broken: u64,
    /// How far off the forecasts of first containers were, and how long those jobs still waited.
    pub(crate) forecast_errors: Durations,
    pub(crate) forecast_waits: Durations,
    /// Of the waits in the trace itself: their sum, and their number.
    pub(crate) recorded_waits: [f64; 2],
    pub(crate) below_guarantee: Millis,
    /// When its last container ended.
    pub(crate) last_end: Millis,
    /// Each resource's amount times the milliseconds for which it was held.
    pub(crate) held: Vec<f64>,
    /// The use of the scarcest resource.
    pub(crate) timeline: Timeline,
    pub(crate) reasons: Reasons,
    pub(super) guarantee: Resources,
    /// The size last asked for. The queue is below its guarantee while one more of these would fit in it.
    pub(super) wanted: Resources,
    pub(super) waiting: u64,
    pub(super) used: Resources,
    scarcest: usize,
    since: Millis,
}

impl Account {
    pub(crate) fn new(queue: Arc<str>, types: usize, scarcest: usize) -> Self {
        Self { queue, held: vec![0.0; types], scarcest, ..Self::default() }
    }

    /// Books the time up to `now`. Call it before changing what is used, wanted or guaranteed.
    pub(super) fn at(&mut self, now: Millis) -> &mut Self {
        if now > self.since {
            let millis = now - self.since;
            for (index, held) in self.held.iter_mut().enumerate() {
                *held += self.used.get(index) as f64 * millis as f64;
            }
            self.timeline.add(self.since, now, self.used.get(self.scarcest));
            if self.waiting > 0 && self.is_below_guarantee() {
                self.below_guarantee += millis;
            }
            self.since = now;
        }
        self
    }

    fn is_below_guarantee(&self) -> bool {
        let has_room =
            |(index, guaranteed)| self.used.get(index) + self.wanted.get(index) <= guaranteed;
        !self.guarantee.is_zero() && self.guarantee.iter().all(has_room)
    }

    pub(super) fn job_finished(&mut self, took: Millis, unhindered: Millis) {
        self.completions.record(took);
        let speed = if took > unhindered { unhindered as f64 / took as f64 } else { 1.0 };
        self.speeds[0] += speed;
        self.speeds[1] += speed * speed;
    }

    /// Adds another queue's figures. The time below a guarantee is that of the queue that fared worst.
    pub(crate) fn merge(&mut self, other: &Self) {
        fn add<T: Copy + std::ops::AddAssign>(sums: &mut [T], more: &[T]) {
            sums.iter_mut().zip(more).for_each(|(sum, more)| *sum += *more);
        }
        self.jobs += other.jobs;
        self.refused += other.refused;
        self.waits.merge(&other.waits);
        self.first_containers.merge(&other.first_containers);
        self.completions.merge(&other.completions);
        add(&mut self.speeds, &other.speeds);
        add(&mut self.landed, &other.landed);
        self.preempted += other.preempted;
        self.lost_millis += other.lost_millis;
        self.bookings += other.bookings;
        self.bookings_refused += other.bookings_refused;
        self.deadlines_missed += other.deadlines_missed;
        self.promises += other.promises;
        self.promises_broken += other.promises_broken;
        self.forecast_errors.merge(&other.forecast_errors);
        self.forecast_waits.merge(&other.forecast_waits);
        add(&mut self.recorded_waits, &other.recorded_waits);
        self.below_guarantee = self.below_guarantee.max(other.below_guarantee);
        self.last_end = self.last_end.max(other.last_end);
        add(&mut self.held, &other.held);
        self.timeline.merge(&other.timeline);
        self.reasons.merge(&other.reasons);
    }
}
