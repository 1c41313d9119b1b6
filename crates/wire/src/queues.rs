//! The queue tree, in the same words under every policy, and reloads.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Amounts, Locality};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Queues {
    pub policy: String,
    /// The size of the cluster.
    #[schema(value_type = BTreeMap<String, u64>)]
    pub cluster: Amounts,
    /// Depth first, from the root.
    pub queues: Vec<Queue>,
}

/// One queue. A parent's figures include its descendants'.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Queue {
    /// The full name, such as `root.dev.science`.
    pub name: String,
    /// 0 for the root.
    pub depth: usize,
    pub leaf: bool,
    /// `RUNNING`, `STOPPED` or `DRAINING`.
    pub state: String,
    pub weight: Option<f64>,
    /// As it is configured. Under the capacity policy, what its capacity comes to.
    #[schema(value_type = BTreeMap<String, u64>)]
    pub guarantee: Amounts,
    /// What it is due at this moment.
    #[schema(value_type = BTreeMap<String, u64>)]
    pub share: Amounts,
    /// What it is due while every queue is busy, rounded up.
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, u64>)]
    pub steady_share: Amounts,
    #[schema(value_type = BTreeMap<String, u64>)]
    pub max: Amounts,
    #[schema(value_type = BTreeMap<String, u64>)]
    pub used: Amounts,
    #[schema(value_type = BTreeMap<String, u64>)]
    pub pending: Amounts,
    pub containers: u64,
    pub pending_containers: u64,
    pub running_apps: u64,
    pub waiting_apps: u64,
    /// How many applications wait, by reason.
    pub waits: BTreeMap<String, u64>,
    pub master_share: MasterShare,
    pub first_container_delay: Delay,
    pub locality: Locality,
    /// The room that is held for applications directly in it.
    #[serde(default)]
    pub holds: Vec<Hold>,
}

/// Room that is kept for containers which do not fit yet.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Hold {
    pub app: String,
    pub containers: u64,
    /// The size of each.
    #[schema(value_type = BTreeMap<String, u64>)]
    pub resources: Amounts,
    /// When the room is free at the latest, in milliseconds since the epoch, if time limits say. Until then it is lent to
    /// runs that end in time.
    pub due: Option<u64>,
}

/// What a queue's application masters use together, and may.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct MasterShare {
    #[schema(value_type = BTreeMap<String, u64>)]
    pub used: Amounts,
    /// Absent where there is no limit.
    #[schema(value_type = Option<BTreeMap<String, u64>>)]
    pub limit: Option<Amounts>,
}

/// A distribution of delays. All zero while `count` is.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Delay {
    pub count: u64,
    pub mean_ms: f64,
    pub p50_ms: f64,
    pub p90_ms: f64,
    pub p99_ms: f64,
}

/// The outcome of a reload, or of its dry run.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Reload {
    pub policy: String,
    /// The version of the configuration that is now in force. Absent in a dry run.
    pub version: Option<u64>,
    /// Whether the files differ from those that were in force.
    pub changed: bool,
    pub warnings: Vec<String>,
    /// In a dry run, every queue of either configuration.
    pub queues: Vec<QueueForecast>,
    /// In a dry run, the applications whose containers would start, wait or be preempted.
    pub apps: Vec<AppForecast>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct QueueForecast {
    pub name: String,
    /// Absent for a new queue.
    pub before: Option<Queue>,
    /// Absent for a queue that would go.
    pub after: Option<Queue>,
}

/// Counts of containers.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AppForecast {
    pub app: String,
    pub queue: String,
    pub starting: u64,
    pub preempted: u64,
    pub waiting: u64,
    /// Why they would wait.
    pub reason: Option<String>,
}
