//! The named figures of a queue: one list for the JSON, the tables and `--fail-if`.

use std::sync::Arc;

use serde::ser::{Serialize, SerializeMap, Serializer};
use warpline_core::{Millis, ResourceTypes, Resources, Span};

use crate::replay::Account;

/// What a queue's figures are relative to.
pub(crate) struct Scope {
    pub(crate) types: Arc<ResourceTypes>,
    pub(crate) total: Resources,
    pub(crate) scarcest: usize,
    pub(crate) end: Millis,
}

impl Scope {
    pub(super) fn utilisation(&self, account: &Account, resource: usize) -> Option<f64> {
        ratio(account.held[resource], self.total.get(resource) as f64 * self.end as f64)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    Count,
    Seconds,
    /// From 0 to 1, shown as a percentage.
    Fraction,
    /// From 0 to 1, shown as it is.
    Index,
}

#[derive(Debug)]
pub(crate) struct Figure {
    pub(crate) name: &'static str,
    pub(crate) unit: Unit,
    read: fn(&Account, &Scope) -> Option<f64>,
}

const fn figure(
    name: &'static str,
    unit: Unit,
    read: fn(&Account, &Scope) -> Option<f64>,
) -> Figure {
    Figure { name, unit, read }
}

pub(crate) static FIGURES: [Figure; 37] = [
    figure("jobs", Unit::Count, |a, _| Some(a.jobs as f64)),
    figure("unfinished", Unit::Count, |a, _| Some((a.jobs - a.completions.count()) as f64)),
    figure("refused", Unit::Count, |a, _| Some(a.refused as f64)),
    figure("containers", Unit::Count, |a, _| Some(a.waits.count() as f64)),
    figure("wait_mean", Unit::Seconds, |a, _| a.waits.mean_seconds()),
    figure("wait_p50", Unit::Seconds, |a, _| a.waits.quantile_seconds(0.5)),
    figure("wait_p95", Unit::Seconds, |a, _| a.waits.quantile_seconds(0.95)),
    figure("wait_p99", Unit::Seconds, |a, _| a.waits.quantile_seconds(0.99)),
    figure("wait_max", Unit::Seconds, |a, _| a.waits.quantile_seconds(1.0)),
    figure("recorded_wait_mean", Unit::Seconds, |a, _| {
        ratio(a.recorded_waits[0] / 1000.0, a.recorded_waits[1])
    }),
    figure("first_container_mean", Unit::Seconds, |a, _| a.first_containers.mean_seconds()),
    figure("first_container_p50", Unit::Seconds, |a, _| a.first_containers.quantile_seconds(0.5)),
    figure("first_container_p95", Unit::Seconds, |a, _| a.first_containers.quantile_seconds(0.95)),
    figure("first_container_p99", Unit::Seconds, |a, _| a.first_containers.quantile_seconds(0.99)),
    figure("completion_mean", Unit::Seconds, |a, _| a.completions.mean_seconds()),
    figure("completion_p50", Unit::Seconds, |a, _| a.completions.quantile_seconds(0.5)),
    figure("completion_p95", Unit::Seconds, |a, _| a.completions.quantile_seconds(0.95)),
    figure("completion_p99", Unit::Seconds, |a, _| a.completions.quantile_seconds(0.99)),
    figure("utilisation", Unit::Fraction, |a, scope| scope.utilisation(a, scope.scarcest)),
    figure("below_guarantee", Unit::Seconds, |a, _| Some(a.below_guarantee as f64 / 1000.0)),
    // Jain's index of the jobs' speeds.
    figure("fairness", Unit::Index, |a, _| {
        ratio(a.speeds[0].powi(2), a.speeds[1] * a.completions.count() as f64)
    }),
    figure("node_local", Unit::Fraction, |a, _| landed(a, 0)),
    figure("rack_local", Unit::Fraction, |a, _| landed(a, 1)),
    figure("off_switch", Unit::Fraction, |a, _| landed(a, 2)),
    figure("preempted", Unit::Count, |a, _| Some(a.preempted as f64)),
    figure("work_lost", Unit::Seconds, |a, _| Some(a.lost_millis as f64 / 1000.0)),
    figure("bookings", Unit::Count, |a, _| Some(a.bookings as f64)),
    figure("bookings_refused", Unit::Count, |a, _| Some(a.bookings_refused as f64)),
    figure("deadlines_missed", Unit::Count, |a, _| Some(a.deadlines_missed as f64)),
    figure("promises", Unit::Count, |a, _| Some(a.promises as f64)),
    figure("promises_broken", Unit::Count, |a, _| Some(a.promises_broken as f64)),
    figure("forecasts", Unit::Count, |a, _| Some(a.forecast_errors.count() as f64)),
    figure("forecast_error_p50", Unit::Seconds, |a, _| a.forecast_errors.quantile_seconds(0.5)),
    figure("forecast_error_p95", Unit::Seconds, |a, _| a.forecast_errors.quantile_seconds(0.95)),
    figure("forecast_error_max", Unit::Seconds, |a, _| a.forecast_errors.quantile_seconds(1.0)),
    figure("forecast_wait_p50", Unit::Seconds, |a, _| a.forecast_waits.quantile_seconds(0.5)),
    figure("duration", Unit::Seconds, |a, _| Some(a.last_end as f64 / 1000.0)),
];

fn ratio(part: f64, whole: f64) -> Option<f64> {
    (whole > 0.0).then(|| part / whole)
}

fn landed(account: &Account, level: usize) -> Option<f64> {
    ratio(account.landed[level] as f64, account.landed.iter().sum::<u64>() as f64)
}

/// Enough digits for any use, and few enough to read.
pub(super) fn rounded(value: f64) -> f64 {
    (value * 1e6).round() / 1e6
}

impl Figure {
    pub(crate) fn named(name: &str) -> Option<&'static Self> {
        FIGURES.iter().find(|figure| figure.name == name)
    }
}

impl Unit {
    pub(crate) fn show(self, value: f64) -> String {
        match self {
            Self::Count => format!("{value:.0}"),
            Self::Seconds => show_seconds(value),
            Self::Fraction => format!("{:.1}%", value * 100.0),
            Self::Index => format!("{value:.2}"),
        }
    }
}

pub(super) fn show_seconds(seconds: f64) -> String {
    let to = |step: f64| Span(((seconds * 1000.0 / step).round() * step) as Millis).to_string();
    match seconds {
        ..0.0005 => "0".into(),
        ..1.0 => to(1.0),
        ..60.0 => to(100.0),
        _ => to(1000.0),
    }
}

/// One value for each of [`FIGURES`]; `None` where there was nothing to measure.
pub(crate) struct Figures(Vec<Option<f64>>);

impl Figures {
    pub(super) fn of(account: &Account, scope: &Scope) -> Self {
        Self(FIGURES.iter().map(|figure| (figure.read)(account, scope).map(rounded)).collect())
    }

    pub(crate) fn get(&self, name: &str) -> Option<f64> {
        self.0[FIGURES.iter().position(|figure| figure.name == name)?]
    }

    pub(super) fn show(&self, name: &str) -> String {
        let shown =
            Figure::named(name).zip(self.get(name)).map(|(figure, value)| figure.unit.show(value));
        shown.unwrap_or_else(|| "-".into())
    }
}

impl Serialize for Figures {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(self.0.len()))?;
        for (figure, value) in FIGURES.iter().zip(&self.0) {
            match figure.unit {
                Unit::Count => {
                    map.serialize_entry(figure.name, &value.map(|count| count as u64))?
                }
                _ => map.serialize_entry(figure.name, value)?,
            }
        }
        map.end()
    }
}
