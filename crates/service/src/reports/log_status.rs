//! How far the nodes have got with aggregating each application's logs. It is shown, and not stored.

use std::collections::BTreeMap;
use std::sync::Mutex;

use warpline_config::HadoopConfig;
use warpline_core::{AppId, AppRecord, Millis};

use crate::lock;

const MAX_APPS: usize = 10_000;

/// YARN's `LogAggregationStatus`, by its numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Aggregation {
    Disabled = 1,
    NotStarted,
    Running,
    Succeeded,
    Failed,
    TimedOut,
    RunningWithFailure,
}

impl Aggregation {
    pub fn from_number(number: i32) -> Option<Self> {
        use Aggregation::*;
        let all = [Disabled, NotStarted, Running, Succeeded, Failed, TimedOut, RunningWithFailure];
        all.into_iter().find(|status| *status as i32 == number)
    }

    /// As YARN's REST API spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Disabled => "DISABLED",
            Self::NotStarted => "NOT_START",
            Self::Running => "RUNNING",
            Self::Succeeded => "SUCCEEDED",
            Self::Failed => "FAILED",
            Self::TimedOut => "TIME_OUT",
            Self::RunningWithFailure => "RUNNING_WITH_FAILURE",
        }
    }

    fn is_final(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed)
    }
}

/// By application: the last word of each node that it ran on.
#[derive(Default)]
pub struct LogStatus(Mutex<BTreeMap<AppId, BTreeMap<String, Aggregation>>>);

impl LogStatus {
    /// `NotStarted` only says that the node has a part in it.
    pub fn note(&self, node: &str, reports: impl Iterator<Item = (AppId, Aggregation)>) {
        let mut apps = lock(&self.0);
        for (app, status) in reports {
            let nodes = apps.entry(app).or_default();
            match (nodes.get_mut(node), status) {
                (None, _) => drop(nodes.insert(node.into(), status)),
                (Some(_), Aggregation::NotStarted)
                | (Some(Aggregation::RunningWithFailure), Aggregation::Running) => {}
                (Some(known), _) if known.is_final() => {}
                (Some(known), _) => *known = status,
            }
        }
        while apps.len() > MAX_APPS {
            apps.pop_first();
        }
    }

    pub(super) fn of(&self, app: &AppRecord, config: &HadoopConfig, now: Millis) -> Aggregation {
        if !config.log_aggregation {
            return Aggregation::Disabled;
        }
        let apps = lock(&self.0);
        let nodes = || apps.get(&app.id).into_iter().flat_map(|nodes| nodes.values().copied());
        let any = |status| nodes().any(|own| own == status);
        let (is_done, patience) =
            (nodes().all(Aggregation::is_final), config.log_aggregation_timeout);
        let is_late = app
            .finished
            .is_some_and(|end| u128::from(now.saturating_sub(end)) > patience.as_millis());
        match () {
            () if nodes().next().is_none() => Aggregation::NotStarted,
            () if (is_late || is_done && app.finished.is_some()) && any(Aggregation::Failed) => {
                Aggregation::Failed
            }
            () if is_done && app.finished.is_some() => Aggregation::Succeeded,
            () if is_late => Aggregation::TimedOut,
            () if nodes().all(|own| own == Aggregation::NotStarted) => Aggregation::NotStarted,
            () if any(Aggregation::RunningWithFailure) => Aggregation::RunningWithFailure,
            () => Aggregation::Running,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Aggregation::*;
    use super::*;

    #[test]
    fn an_application_is_as_far_as_its_slowest_node() {
        let config = HadoopConfig { log_aggregation: true, ..Default::default() };
        let (end, late) = (Some(0), 600_001);
        for (nodes, finished, now, whole) in [
            (&[][..], end, late, NotStarted),
            (&[NotStarted, NotStarted], None, late, NotStarted),
            (&[Succeeded, NotStarted], end, 0, Running),
            (&[Succeeded, NotStarted], end, late, TimedOut),
            (&[Succeeded, Succeeded], None, 0, Running),
            (&[Succeeded, Succeeded], end, late, Succeeded),
            (&[Failed, Running], end, 0, Running),
            (&[Failed, Running], end, late, Failed),
            (&[Failed, Succeeded], end, 0, Failed),
            (&[RunningWithFailure, Succeeded], end, 0, RunningWithFailure),
        ] {
            let (status, app) =
                (LogStatus::default(), AppRecord { finished, ..AppRecord::default() });
            for (node, report) in ["a", "b"].into_iter().zip(nodes) {
                status.note(node, [*report, NotStarted].into_iter().map(|it| (app.id, it)));
            }
            assert_eq!(
                status.of(&app, &config, now),
                whole,
                "{nodes:?}, ended {finished:?}, at {now}"
            );
        }
    }
}
