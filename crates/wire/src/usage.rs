//! Who has used what.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

/// Hours of each resource type, in that type's own unit: a gigabyte for an hour is `{"memory-mb": 1024.0}`.
pub type Hours = BTreeMap<String, f64>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum UsageBy {
    #[default]
    User,
    Queue,
}

/// The query of a report. It covers whole days, which begin at midnight in UTC.
#[derive(Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct UsageQuery {
    /// From the day that has this moment; defaults to the first.
    pub since: Option<u64>,
    /// Up to the last day that begins before this moment; defaults to now.
    pub until: Option<u64>,
    /// Defaults to `user`.
    #[param(inline)]
    pub by: Option<UsageBy>,
    /// Only this user's.
    pub user: Option<String>,
    /// Only in this queue and below it.
    pub queue: Option<String>,
    /// Also give each row's hours day by day.
    pub daily: Option<bool>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    /// The start of the first day that is covered.
    pub since: u64,
    /// The end of the last, or now.
    pub until: u64,
    pub by: UsageBy,
    /// By name.
    pub rows: Vec<UsageRow>,
}

/// One user or leaf queue. Masters, their containers and jobs' runs all count, also those that still run.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct UsageRow {
    pub name: String,
    /// What was granted, whether or not it was kept busy.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub resource_hours: Hours,
    /// Those that were granted in the period.
    pub containers: u64,
    /// Those that got their first container in the period.
    pub apps_started: u64,
    /// For that container, from when they were ready to run.
    pub mean_wait_ms: u64,
    pub longest_wait_ms: u64,
    pub preempted_containers: u64,
    /// The part of `resource_hours` that those containers had had.
    #[schema(value_type = BTreeMap<String, f64>)]
    pub preempted_hours: Hours,
    /// Empty unless `daily` was asked for. Days without any use are left out.
    pub days: Vec<UsageDay>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct UsageDay {
    pub start: u64,
    #[schema(value_type = BTreeMap<String, f64>)]
    pub resource_hours: Hours,
}
