//! Jobs and their runs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Amounts, App};

/// A command to run `count` times.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct JobRequest {
    /// An id from `apps/new-application`. With one, repeating the request submits nothing new.
    pub id: Option<String>,
    /// The program and its arguments. No shell reads them.
    pub command: Vec<String>,
    /// Defaults to the command.
    pub name: Option<String>,
    /// Left out, the placement rules choose.
    pub queue: Option<String>,
    /// The number of runs; defaults to 1.
    pub count: Option<u32>,
    /// The size of each run. Memory defaults to 1024 and vcores to 1.
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, u64>)]
    pub resources: Amounts,
    /// The whole environment of each run.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// The working folder, as an absolute path.
    pub cwd: Option<String>,
    /// How often a failed run is tried again.
    #[serde(default)]
    pub retries: u32,
    /// How long each run may last.
    pub time_limit_ms: Option<u64>,
    /// Among the applications of one queue, higher goes first.
    pub priority: Option<i32>,
    /// Start all runs together or none.
    #[serde(default)]
    pub gang: bool,
    /// Run only on nodes with this label.
    pub label: Option<String>,
    /// Run inside this reservation.
    pub reservation: Option<String>,
    #[serde(default)]
    pub tags: Vec<String>,
}

/// A job and how far it has come.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Job {
    #[serde(flatten)]
    pub app: App,
    pub command: Vec<String>,
    pub count: u32,
    /// The size of each run.
    #[schema(value_type = BTreeMap<String, u64>)]
    pub resources: Amounts,
    pub runs: RunCounts,
    /// Changes whenever the state, the counts or the diagnostics do. Pass it as `after` to wait for that.
    pub version: String,
}

/// A job's runs, each counted once, by its latest try.
#[derive(Clone, Copy, Debug, Default, Hash, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct RunCounts {
    pub waiting: u32,
    pub running: u32,
    pub succeeded: u32,
    pub failed: u32,
    pub killed: u32,
}

/// The tries that have begun, in order of index and then try.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Runs {
    pub runs: Vec<Run>,
    /// The `from` of the next page; absent on the last.
    pub next: Option<u32>,
}

/// One try of one run.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Run {
    /// Counted from 0.
    pub index: u32,
    /// Counted from 1.
    #[serde(rename = "try")]
    pub try_number: u32,
    pub state: RunState,
    pub container: String,
    pub node: String,
    /// The command's own exit code, or 128 plus the signal that ended it.
    pub exit_code: Option<i32>,
    /// How it ended: `exited`, `launch_failed`, `memory_limit`, `time_limit`, `killed`, `preempted`, `lost` or `drained`.
    pub cause: Option<String>,
    /// Why it ended, when not simply by exiting.
    pub diagnostics: String,
    pub started_at: u64,
    pub ended_at: Option<u64>,
    pub stdout_bytes: u64,
    pub stderr_bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum RunState {
    Running,
    Succeeded,
    /// This try did not succeed and another takes its place.
    Retried,
    Failed,
    Killed,
}
