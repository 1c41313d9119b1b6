//! The figures of the reservation system, in each form.

use std::time::Duration;

use crate::Reading;
use crate::beans::Bean;
use crate::family::{Family, Kind, Value};

const PERCENTILES: [u8; 5] = [50, 75, 90, 95, 99];

/// Hadoop's name, and the operation that it counts.
const TOTALS: [(&str, &str); 4] = [
    ("PlanAddReservationTotalCount", "add"),
    ("PlanUpdateReservationTotalCount", "update"),
    ("PlanDeleteReservationTotalCount", "delete"),
    ("PlanFollowerSynchronizeCount", "synchronize"),
];
const FAILURES: [(&str, &str); 3] = [
    ("PlanAddReservationFailureCount", "add"),
    ("PlanUpdateReservationFailureCount", "update"),
    ("PlanDeleteReservationFailureCount", "delete"),
];
/// Hadoop's name, the stage and the operation.
const LATENCIES: [(&str, &str, &str); 7] = [
    ("PlanAddReservationLatency", "plan", "add"),
    ("PlanUpdateReservationLatency", "plan", "update"),
    ("PlanDeleteReservationLatency", "plan", "delete"),
    ("PlanFollowerSynchronizeLatency", "follower", "synchronize"),
    ("ReservationAgentCreateReservationLatency", "agent", "add"),
    ("ReservationAgentUpdateReservationLatency", "agent", "update"),
    ("ReservationAgentDeleteReservationLatency", "agent", "delete"),
];

/// One queue's figures, under Hadoop's names. One that is missing is zero.
#[derive(Clone, Debug, Default)]
pub struct ReservationFigures {
    pub counters: Vec<(&'static str, u64)>,
    pub latencies: Vec<(&'static str, Latency)>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Latency {
    pub count: u64,
    pub total: Duration,
    /// The 50th, 75th, 90th, 95th and 99th, over a rolling window.
    pub percentiles: [Duration; PERCENTILES.len()],
}

static ZEROS: ReservationFigures =
    ReservationFigures { counters: Vec::new(), latencies: Vec::new() };

fn named<T: Copy + Default>(figures: &[(&str, T)], name: &str) -> T {
    figures.iter().find(|(known, _)| *known == name).map(|&(_, figure)| figure).unwrap_or_default()
}

/// Series for the root, and for the queues that have anything to show: a thousand queues' zeros would outweigh all else.
pub(crate) fn families<'a>(reading: &'a Reading, queues: &[&'a str]) -> [Family<'a>; 3] {
    let mut totals = Family::new(
        Kind::Counter,
        "warpline_reservation_operations_total",
        "Operations on plans, failed ones included.",
    );
    let mut failures = Family::new(
        Kind::Counter,
        "warpline_reservation_failures_total",
        "Operations on plans that failed.",
    );
    let mut latencies = Family::new(
        Kind::Summary,
        "warpline_reservation_latency_seconds",
        "The time that operations on plans took.",
    );
    for &queue in queues {
        let figures = reading.reservations.get(queue).unwrap_or(&ZEROS);
        if queue != "root" && figures.counters.iter().all(|&(_, count)| count == 0) {
            continue;
        }
        for (family, counters) in [(&mut totals, &TOTALS[..]), (&mut failures, &FAILURES)] {
            for &(name, operation) in counters {
                family.add(
                    &[("queue", queue), ("operation", operation)],
                    named(&figures.counters, name),
                );
            }
        }
        for (name, stage, operation) in LATENCIES {
            let Latency { count, total, percentiles } = named(&figures.latencies, name);
            let quantiles = PERCENTILES
                .iter()
                .zip(percentiles)
                .map(|(&rank, time)| (f64::from(rank) / 100.0, time.as_secs_f64()));
            let summary =
                Value::Summary { count, sum: total.as_secs_f64(), quantiles: quantiles.collect() };
            latencies.add(&[("queue", queue), ("stage", stage), ("operation", operation)], summary);
        }
    }
    [totals, failures, latencies]
}

pub(crate) fn fill_bean(bean: &mut Bean<'_>, reading: &Reading, queue: &str) {
    let figures = reading.reservations.get(queue).unwrap_or(&ZEROS);
    for (name, _) in TOTALS.into_iter().chain(FAILURES) {
        bean.counter(name, named(&figures.counters, name));
    }
    for (name, ..) in LATENCIES {
        let latency: Latency = named(&figures.latencies, name);
        bean.counter(format!("{name}NumOps"), latency.count);
        for (rank, time) in PERCENTILES.iter().zip(latency.percentiles) {
            bean.real(format!("{name}{rank}thPercentileLatency"), time.as_secs_f64() * 1000.0);
        }
    }
}
