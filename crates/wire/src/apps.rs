//! Applications: the paged listing, explanations, metrics of an attempt, and preemptions.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Amounts;

/// An application in brief. YARN's `apps/ID` has the rest.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct App {
    pub id: String,
    pub name: String,
    pub user: String,
    pub queue: String,
    /// YARN's application type.
    #[serde(rename = "type")]
    pub kind: String,
    /// Whether `/api/v1/jobs/{id}` knows it.
    pub job: bool,
    /// YARN's state: `ACCEPTED`, `RUNNING`, `FINISHED`, `FAILED` or `KILLED`.
    pub state: String,
    /// YARN's final status: `UNDEFINED` until it ends, then `SUCCEEDED`, `FAILED` or `KILLED`, or
    /// whatever its master gave, which may also be `ENDED` or `UNDEFINED`.
    pub final_status: String,
    /// From 0 to 1.
    pub progress: f32,
    /// Why it waits, or why it ended.
    pub diagnostics: String,
    pub submitted_at: u64,
    pub ended_at: Option<u64>,
    #[schema(value_type = BTreeMap<String, u64>)]
    pub used: Amounts,
    pub containers: u64,
    pub pending_containers: u64,
    #[serde(flatten)]
    pub expected: Expected,
}

/// When an application that waits gets its next container, if nothing else arrives.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Expected {
    pub expected_start: Option<u64>,
    /// `limits` if the time follows from time limits and bookings alone, and else `estimate`.
    pub expected_start_basis: Option<String>,
    pub expected_node: Option<String>,
    /// Set if it waits, and no time can be named.
    pub no_expected_start_because: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct KillRequest {
    /// Their ids.
    pub apps: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Killed {
    /// Those that have now ended, also if they had before.
    pub apps: Vec<App>,
    /// The cause, by id.
    pub refused: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct HoldRequest {
    /// The ids of jobs.
    pub apps: Vec<String>,
}

/// What became of the jobs that were to be put on hold, or released.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct HoldOutcome {
    /// The ids of those that now are.
    pub apps: Vec<String>,
    /// The cause, by id.
    pub refused: BTreeMap<String, String>,
}

/// Applications, newest first.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Apps {
    pub apps: Vec<App>,
    /// The `cursor` of the next page; absent on the last.
    pub next: Option<String>,
}

/// Why an application waits.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Explanation {
    pub app: App,
    /// Empty when it waits for nothing.
    pub waits: Vec<Wait>,
}

/// One waiting ask and the limit that binds it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Wait {
    pub priority: i32,
    /// How many containers wait.
    pub count: u64,
    /// The size of each.
    #[schema(value_type = BTreeMap<String, u64>)]
    pub resources: Amounts,
    /// A stable name for the kind of limit, as in the metrics.
    pub reason: String,
    /// The limit and its numbers, in words.
    pub message: String,
    /// The setting that moves the limit.
    pub setting: Option<String>,
    /// The numbers, when the limit is on an amount.
    pub limit: Option<Limit>,
    /// How many nodes were refused, by cause.
    pub refused_nodes: BTreeMap<String, u64>,
    pub nodes_with_room: u64,
}

/// A queue's limit in one resource type.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Limit {
    pub queue: String,
    pub resource: String,
    pub asked: u64,
    pub used: u64,
    pub limit: u64,
}

/// What is measured of one attempt.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AttemptMetrics {
    pub attempt: String,
    /// From the first ask until the first container was handed over; absent until then.
    pub first_container_delay_ms: Option<u64>,
    pub locality: Locality,
}

/// Containers by where they landed, and then by the most specific level that was asked for.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Locality {
    pub total: u64,
    pub node_local: AskedFor,
    pub rack_local: AskedFor,
    pub off_switch: AskedFor,
}

/// One row of the locality table. A container cannot be more local than its ask, so those cells are absent.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AskedFor {
    pub node: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rack: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub anywhere: Option<u64>,
}

/// The last 1,000 preemptions since the server started, newest first.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Preemptions {
    pub preemptions: Vec<Preemption>,
}

/// Who lost what for whom.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Preemption {
    pub at: u64,
    pub container: String,
    pub app: String,
    pub queue: String,
    pub node: String,
    #[schema(value_type = BTreeMap<String, u64>)]
    pub resources: Amounts,
    pub ran_for_ms: u64,
    pub for_app: String,
    pub for_queue: String,
    /// What the other application was starved of.
    pub cause: String,
}

/// The query of a listing.
#[derive(Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Selection {
    /// The `next` of the previous page.
    pub cursor: Option<String>,
    /// Defaults to 100.
    pub limit: Option<usize>,
    /// YARN's states, with commas between them.
    pub states: Option<String>,
    /// Final statuses, with commas between them. Applications that ended so are listed beside those of `states`.
    pub outcomes: Option<String>,
    pub user: Option<String>,
    /// A queue and all below it.
    pub queue: Option<String>,
    /// Part of an id, name, user, queue, type or tag, in any letter case.
    pub search: Option<String>,
    /// The number that ends an id.
    pub number: Option<u32>,
}
