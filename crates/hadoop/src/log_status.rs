//! How far the nodes have got with aggregating each application's logs. It is shown, and not stored.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use warpline_core::AppId;

use crate::lock;

const MAX_APPS: usize = 10_000;

const NOT_STARTED: i32 = 2;
const RUNNING: i32 = 3;
const SUCCEEDED: i32 = 4;
const FAILED: i32 = 5;
const RUNNING_WITH_FAILURE: i32 = 7;

/// The last word of each node on log aggregation, by application. Clones share it.
#[derive(Clone, Default)]
pub struct LogStatus(Arc<Mutex<BTreeMap<AppId, BTreeMap<String, i32>>>>);

impl LogStatus {
    pub(crate) fn note(&self, app: AppId, node: &str, status: i32) {
        let mut apps = lock(&self.0);
        let known = apps.entry(app).or_default().entry(node.into()).or_insert(status);
        if !matches!(*known, SUCCEEDED | FAILED) {
            *known = status;
        }
        if apps.len() > MAX_APPS {
            apps.pop_first();
        }
    }

    /// An application's status as YARN's REST API spells it, for a cluster that aggregates logs.
    pub fn name(&self, app: AppId) -> &'static str {
        match self.of(app) {
            RUNNING => "RUNNING",
            SUCCEEDED => "SUCCEEDED",
            FAILED => "FAILED",
            RUNNING_WITH_FAILURE => "RUNNING_WITH_FAILURE",
            _ => "NOT_START",
        }
    }

    /// One of YARN's `LogAggregationStatus`, for a cluster that aggregates logs.
    pub(crate) fn of(&self, app: AppId) -> i32 {
        let apps = lock(&self.0);
        let Some(nodes) = apps.get(&app) else { return NOT_STARTED };
        let has_failure =
            nodes.values().any(|&status| matches!(status, FAILED | RUNNING_WITH_FAILURE));
        let is_over = nodes.values().all(|&status| matches!(status, SUCCEEDED | FAILED));
        match (is_over, has_failure) {
            (true, false) => SUCCEEDED,
            (true, true) => FAILED,
            (false, false) => RUNNING,
            (false, true) => RUNNING_WITH_FAILURE,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_application_is_as_far_as_its_slowest_node() {
        let (status, app) = (LogStatus::default(), AppId::new(1, 1));
        assert_eq!(status.of(app), NOT_STARTED);
        for (node, report, whole) in [
            ("a", RUNNING, RUNNING),
            ("b", SUCCEEDED, RUNNING),
            ("a", SUCCEEDED, SUCCEEDED),
            ("a", RUNNING, SUCCEEDED),
            ("c", RUNNING_WITH_FAILURE, RUNNING_WITH_FAILURE),
            ("c", FAILED, FAILED),
        ] {
            status.note(app, node, report);
            assert_eq!(status.of(app), whole, "after {report} from {node}");
        }
    }
}
