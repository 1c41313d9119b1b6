//! What an application master and the manager say to each other.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Amounts;

/// Where a master can be reached.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MasterRegistration {
    pub host: String,
    pub rpc_port: u16,
    pub tracking_url: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct MasterRegistered {
    pub queue: String,
    /// The largest container that may be asked for.
    #[schema(value_type = BTreeMap<String, u64>)]
    pub max_resources: Amounts,
    /// Containers of earlier attempts that are still running.
    pub kept: Vec<Container>,
}

/// Changes what a master wants, collects what it was granted, and shows that it is alive.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Allocate {
    /// That of the last reply seen, 0 at first. With it, a lost reply is sent again.
    pub response_id: Option<i32>,
    /// From 0 to 1.
    pub progress: f32,
    pub asks: Vec<Ask>,
    /// Containers to give back.
    pub release: Vec<String>,
    /// Hosts and racks to keep away from.
    pub blocklist_add: Vec<String>,
    pub blocklist_remove: Vec<String>,
}

/// The number of containers still wanted for one priority, request id and location. It replaces the previous number.
///
/// As in YARN, the count for `*` is the total; those for a host and its rack say where the same containers should go.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Ask {
    pub count: u32,
    #[schema(value_type = BTreeMap<String, u64>)]
    pub resources: Amounts,
    /// Lower goes first.
    #[serde(default)]
    pub priority: i32,
    #[serde(default)]
    pub request_id: i64,
    /// A host, a rack (which begins with `/`), or `*`, the default.
    pub location: Option<String>,
    /// False forbids settling for this level. Defaults to true.
    pub relax_locality: Option<bool>,
    pub label: Option<String>,
    /// Grant the whole count at once or nothing.
    #[serde(default)]
    pub gang: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Allocation {
    pub response_id: i32,
    pub granted: Vec<Container>,
    pub finished: Vec<FinishedContainer>,
    /// Containers of earlier attempts that turned up after a restart.
    pub kept: Vec<Container>,
    /// Containers that will be preempted unless they end first.
    pub preempting: Vec<String>,
    /// The new state of each node whose state has changed.
    pub updated_nodes: BTreeMap<String, String>,
    /// What more the application could get now.
    #[schema(value_type = BTreeMap<String, u64>)]
    pub headroom: Amounts,
    pub cluster_nodes: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Container {
    pub id: String,
    pub node: String,
    #[schema(value_type = BTreeMap<String, u64>)]
    pub resources: Amounts,
    pub priority: i32,
    pub request_id: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FinishedContainer {
    pub id: String,
    /// The process's own, or YARN's negative status where there is none.
    pub exit_code: i32,
    /// As for a run, or `released` or `expired`.
    pub cause: String,
    pub diagnostics: String,
}

/// Ends the application.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Finish {
    /// `SUCCEEDED`, `FAILED`, `KILLED`, `ENDED` or `UNDEFINED`.
    pub final_status: String,
    #[serde(default)]
    pub diagnostics: String,
    pub tracking_url: Option<String>,
}
