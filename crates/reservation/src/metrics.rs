//! Counts and latencies of the reservation system, for each queue.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use warpline_core::Millis;

/// A window keeps this many of a plan's samples at most: the newest.
const MAX_SAMPLES: usize = 10_000;

/// Something that is timed. An agent's call is the search and the change to the plan; a plan's is the change alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timed {
    PlanAdd,
    PlanUpdate,
    PlanDelete,
    Synchronize,
    AgentCreate,
    AgentUpdate,
    AgentDelete,
}

const KINDS: usize = 7;

impl Timed {
    pub const ALL: &[Self] = &[
        Self::PlanAdd,
        Self::PlanUpdate,
        Self::PlanDelete,
        Self::Synchronize,
        Self::AgentCreate,
        Self::AgentUpdate,
        Self::AgentDelete,
    ];

    /// The name of its latency in Hadoop's bean.
    pub fn latency_name(self) -> &'static str {
        match self {
            Self::PlanAdd => "PlanAddReservationLatency",
            Self::PlanUpdate => "PlanUpdateReservationLatency",
            Self::PlanDelete => "PlanDeleteReservationLatency",
            Self::Synchronize => "PlanFollowerSynchronizeLatency",
            Self::AgentCreate => "ReservationAgentCreateReservationLatency",
            Self::AgentUpdate => "ReservationAgentUpdateReservationLatency",
            Self::AgentDelete => "ReservationAgentDeleteReservationLatency",
        }
    }

    /// How far back its quantiles look.
    pub fn window(self) -> Millis {
        if self == Self::Synchronize { 5000 } else { 60_000 }
    }
}

/// The figures of a queue and everything below it. The default is all zero.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metrics([Figures; KINDS]);

impl Metrics {
    pub fn get(&self, timed: Timed) -> &Figures {
        &self.0[timed as usize]
    }

    /// By their names in Hadoop's bean.
    pub fn counters(&self) -> [(&'static str, u64); 7] {
        let [add, update, delete] =
            [Timed::PlanAdd, Timed::PlanUpdate, Timed::PlanDelete].map(|timed| self.get(timed));
        [
            ("PlanAddReservationTotalCount", add.total),
            ("PlanAddReservationFailureCount", add.failures),
            ("PlanUpdateReservationTotalCount", update.total),
            ("PlanUpdateReservationFailureCount", update.failures),
            ("PlanDeleteReservationTotalCount", delete.total),
            ("PlanDeleteReservationFailureCount", delete.failures),
            ("PlanFollowerSynchronizeCount", self.get(Timed::Synchronize).total),
        ]
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Figures {
    /// Calls since the start, failures included.
    pub total: u64,
    pub failures: u64,
    /// The calls that were timed since the start, and their sum. A refused request never reaches the plan.
    pub samples: u64,
    pub time: Duration,
    /// At each of [`Figures::PERCENTILES`]; zero when the window is empty.
    pub latencies: [Duration; 5],
}

impl Figures {
    pub const PERCENTILES: [usize; 5] = [50, 75, 90, 95, 99];
}

#[derive(Default)]
struct Series {
    total: u64,
    failures: u64,
    samples: u64,
    time: Duration,
    recent: VecDeque<(Millis, Duration)>,
}

/// By the plan's queue. An entry outlives its plan, so that a reload never lowers an ancestor's counts.
#[derive(Default)]
pub(crate) struct Recorder(BTreeMap<Arc<str>, [Series; KINDS]>);

impl Recorder {
    /// `took` is `None` for a call that never got as far as what is timed.
    pub(crate) fn record(
        &mut self,
        now: Millis,
        queue: &Arc<str>,
        timed: Timed,
        took: Option<Duration>,
        failed: bool,
    ) {
        let series = &mut self.0.entry(queue.clone()).or_default()[timed as usize];
        series.total += 1;
        series.failures += u64::from(failed);
        series.samples += u64::from(took.is_some());
        series.time += took.unwrap_or_default();
        series.recent.extend(took.map(|took| (now, took)));
        while series.recent.len() > MAX_SAMPLES
            || series.recent.front().is_some_and(|&(at, _)| at + timed.window() <= now)
        {
            series.recent.pop_front();
        }
    }

    pub(crate) fn by_queue(&self, now: Millis) -> BTreeMap<Arc<str>, Metrics> {
        let mut below: BTreeMap<&str, Vec<&[Series; KINDS]>> = BTreeMap::new();
        for (queue, series) in &self.0 {
            let ancestors = queue.match_indices('.').map(|(end, _)| &queue[..end]);
            ancestors
                .chain([&**queue])
                .for_each(|name| below.entry(name).or_default().push(series));
        }
        let metrics = |plans: &[_]| {
            Metrics(std::array::from_fn(|kind| figures(plans, Timed::ALL[kind], now)))
        };
        below.into_iter().map(|(queue, plans)| (queue.into(), metrics(&plans))).collect()
    }
}

fn figures(plans: &[&[Series; KINDS]], timed: Timed, now: Millis) -> Figures {
    let series = || plans.iter().map(|plan| &plan[timed as usize]);
    let recent =
        series().flat_map(|series| &series.recent).filter(|&&(at, _)| at + timed.window() > now);
    let mut samples: Vec<Duration> = recent.map(|&(_, took)| took).collect();
    samples.sort_unstable();
    Figures {
        total: series().map(|series| series.total).sum(),
        failures: series().map(|series| series.failures).sum(),
        samples: series().map(|series| series.samples).sum(),
        time: series().map(|series| series.time).sum(),
        latencies: Figures::PERCENTILES.map(|percent| {
            let rank = (samples.len() * percent).div_ceil(100);
            rank.checked_sub(1).map_or(Duration::ZERO, |position| samples[position])
        }),
    }
}
