//! What a node and the manager say to each other, and drains.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Amounts, Container};

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NodeRegistration {
    /// A host name, or `HOST:PORT`.
    pub id: String,
    #[schema(value_type = BTreeMap<String, u64>)]
    pub resources: Amounts,
    /// Left out, the configured topology says.
    pub rack: Option<String>,
    pub label: Option<String>,
    /// What jobs can choose it by, such as `"disk": "nvme"`.
    #[serde(default)]
    pub attributes: BTreeMap<String, String>,
    /// What the node already runs, when it registers again.
    #[serde(default)]
    pub containers: Vec<RunningContainer>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RunningContainer {
    pub id: String,
    #[schema(value_type = BTreeMap<String, u64>)]
    pub resources: Amounts,
    #[serde(default)]
    pub priority: i32,
    #[serde(default)]
    pub request_id: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct NodeRegistered {
    /// The size in force, which an operator may have set.
    #[schema(value_type = BTreeMap<String, u64>)]
    pub resources: Amounts,
    pub heartbeat_interval_ms: u64,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Heartbeat {
    /// That of the last reply seen, 0 at first. With it, a lost reply is sent again.
    pub response_id: Option<i32>,
    /// Every container that the node runs. One that was listed and no longer is counts as lost.
    pub running: Vec<String>,
    pub finished: Vec<ExitedContainer>,
    /// Why the node cannot take work; absent while it can.
    pub unhealthy: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct ExitedContainer {
    pub id: String,
    pub exit_code: i32,
    pub diagnostics: Option<String>,
}

/// The answer to a heartbeat.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(tag = "action", rename_all = "snake_case")]
pub enum NodeOrder {
    Continue {
        response_id: i32,
        /// Masters and jobs' runs to start. A master starts its own tasks.
        start: Vec<Launch>,
        stop: Vec<String>,
        /// `OUTPUT_THREAD_DUMP`, `GRACEFUL_SHUTDOWN` or `FORCEFUL_SHUTDOWN`, by container.
        signal: BTreeMap<String, String>,
        /// Applications whose files may go.
        ended_apps: Vec<String>,
    },
    /// Register again, with the containers that are running.
    Resync {
        reason: String,
    },
    Shutdown {
        reason: String,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Launch {
    pub container: Container,
    pub user: String,
    /// The program and its arguments.
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
    pub cwd: Option<String>,
    pub time_limit_ms: Option<u64>,
    /// The text of the program, which the first word of `command` then only names. The node runs a copy
    /// with the interpreter that its first line names, or else with `/bin/sh`.
    pub script: Option<String>,
    /// The absolute path of a file for its standard output. The node makes the folders.
    pub output: Option<String>,
    /// Likewise for its standard error.
    pub error: Option<String>,
    /// Its standard error goes where its standard output does.
    #[serde(default)]
    pub merges_output: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DrainRequest {
    /// What still runs after this long is stopped. Left out, the drain waits for ever.
    pub timeout_ms: Option<u64>,
}

/// A node that takes no new work, and leaves when its last container ends.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Drain {
    pub node: String,
    /// `DECOMMISSIONING`, or `DECOMMISSIONED` once nothing is left.
    pub state: String,
    pub deadline: Option<u64>,
    /// The work that remains.
    pub containers: usize,
    pub apps: Vec<String>,
    /// The bookings that do not fit once all the drains under way have ended.
    pub endangered_reservations: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Drains {
    pub drains: Vec<Drain>,
}
