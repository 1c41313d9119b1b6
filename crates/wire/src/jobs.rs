//! Jobs and their runs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Amounts, App, Expected};

/// The header of a piece of output that has the offset of its first byte.
pub const OFFSET_HEADER: &str = "warpline-offset";

/// A command to run `count` times.
///
/// In `command`, `env`, `cwd`, `lines`, `script`, `output` and `error`, a NUL and two hexadecimal digits stand for a byte that is not UTF-8.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct JobRequest {
    /// An id from `apps/new-application`. With one, repeating the request submits nothing new.
    pub id: Option<String>,
    /// The program and its arguments. No shell reads them.
    pub command: Vec<String>,
    /// Everybody sees it. Defaults to the program's base name.
    pub name: Option<String>,
    /// Left out, the placement rules choose.
    pub queue: Option<String>,
    /// The number of runs; defaults to 1.
    pub count: Option<u32>,
    /// In place of `count`: a run for each, which finds it in `WARPLINE_ITEM`.
    pub lines: Option<Vec<String>>,
    /// No more runs than this run at one time.
    pub max_running: Option<u32>,
    /// Applications that must succeed first. If one does not, the job is killed.
    #[serde(default)]
    pub after: Vec<String>,
    /// Applications that must end first, in whatever way.
    #[serde(default)]
    pub after_any: Vec<String>,
    /// The text of the program, which the first word of `command` then only names.
    pub script: Option<String>,
    /// A file for each run's standard output, beside its log. `{app}` and `{index}` are replaced.
    pub output: Option<String>,
    /// Likewise for its standard error. If it is the same file, the two are one stream.
    pub error: Option<String>,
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
    /// Run only on nodes whose attributes pass all of these: `NAME=VALUE,...`, `NAME!=VALUE,...`, `NAME` or `!NAME`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub on: Vec<String>,
    /// `node` or `rack`: no two runs are on one at a time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spread: Option<String>,
    /// Run inside this reservation.
    pub reservation: Option<String>,
    #[serde(default)]
    pub tags: Vec<String>,
    #[serde(default)]
    pub process: Process,
    /// You will read its output with `attached=true`, and a run is to wait for you rather than have unread output cut.
    #[serde(default)]
    pub attached: bool,
}

/// Submits a job that has ended again. Whatever is left out is as it was, but for `env` and `process`, which are not kept.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RerunRequest {
    /// For the new job, as in a submission.
    pub id: Option<String>,
    /// Only the runs that did not succeed, each with its index and line.
    pub failed: bool,
    /// As in a submission. Of its earlier dependencies, it keeps those that have not ended.
    pub after: Vec<String>,
    pub after_any: Vec<String>,
    /// Naming one also takes the job out of its reservation.
    pub queue: Option<String>,
    #[schema(value_type = BTreeMap<String, u64>)]
    pub resources: Amounts,
    pub time_limit_ms: Option<u64>,
    pub env: BTreeMap<String, String>,
    pub process: Process,
    pub attached: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Rerun {
    /// The new job.
    #[serde(flatten)]
    pub job: Job,
    /// The variables of the earlier job that `env` lacks, or has another value for.
    pub changed_variables: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct KillRunsRequest {
    /// Their indexes.
    pub runs: Vec<u32>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct KilledRuns {
    /// How many had not ended already.
    pub killed: u32,
}

/// The lines of a sweep's runs.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Lines {
    /// By index.
    #[schema(value_type = BTreeMap<String, String>)]
    pub lines: BTreeMap<u32, String>,
    /// The `from` of the next page; absent on the last.
    pub next: Option<u32>,
}

/// What would become of a job if it were submitted now.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct JobPreview {
    pub queue: String,
    /// By node.
    pub runs_at_once: BTreeMap<String, u32>,
    /// Why the other runs would wait.
    pub wait: Option<String>,
    /// Of its first run.
    #[serde(flatten)]
    pub expected: Expected,
}

/// What each run takes from the shell that submits it. What is left out is the node's own.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Process {
    pub umask: Option<u32>,
    pub nice: Option<i32>,
    /// Soft limits by the names of `prlimit`, such as `stack`, with null for no limit. The node's hard limits cap them.
    pub limits: BTreeMap<String, Option<u64>>,
    pub ignored_signals: Vec<i32>,
    /// Reading standard input fails, unless it is delivered. Otherwise it is empty.
    pub has_input: bool,
    /// How `warpline run` delivers its own, on the embedded node.
    pub input_ticket: Option<String>,
    /// What it delivers is a terminal, which controls the run and takes its output.
    pub has_terminal: bool,
    /// Standard error goes where standard output does, so that they keep their order.
    pub merges_output: bool,
}

/// A job and how far it has come.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Job {
    #[serde(flatten)]
    pub app: App,
    pub command: Vec<String>,
    pub count: u32,
    /// Every run's index is below this. It is `count`, unless the job is some of the runs of an earlier one.
    #[serde(default)]
    pub index_bound: u32,
    pub max_running: Option<u32>,
    #[serde(default)]
    pub after: Vec<String>,
    #[serde(default)]
    pub after_any: Vec<String>,
    /// The user who has put it on hold.
    pub on_hold_by: Option<String>,
    pub output: Option<String>,
    pub error: Option<String>,
    /// The size of each run.
    #[schema(value_type = BTreeMap<String, u64>)]
    pub resources: Amounts,
    pub runs: RunCounts,
    /// Changes whenever the state, the counts or the diagnostics do. Pass it as `after` to wait for that.
    pub version: String,
}

/// A job's runs, each counted once, by its latest try.
#[derive(Clone, Copy, Debug, Default, Hash, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct RunCounts {
    pub waiting: u32,
    pub running: u32,
    pub succeeded: u32,
    pub failed: u32,
    pub killed: u32,
}

/// The tries that have begun, in order of index and then try.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Runs {
    pub runs: Vec<Run>,
    /// The `from` of the next page; absent on the last.
    pub next: Option<u32>,
}

/// One try of one run.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Run {
    /// Counted from 0.
    pub index: u32,
    /// Counted from 1.
    #[serde(rename = "try")]
    pub try_number: u32,
    pub state: RunState,
    pub container: String,
    pub node: String,
    /// The ids of its GPUs on that node, unless the node's own plug-in chose them.
    #[serde(default)]
    pub gpus: Vec<String>,
    /// The command's own exit code, or 128 plus the signal that ended it.
    pub exit_code: Option<i32>,
    /// How it ended: `exited`, `launch_failed`, `memory_limit`, `time_limit`, `killed`, `preempted`, `lost` or `drained`.
    pub cause: Option<String>,
    /// Why it ended, when not simply by exiting.
    pub diagnostics: String,
    pub started_at: u64,
    pub ended_at: Option<u64>,
    /// How much it has written, whether or not all of that is kept.
    pub stdout_bytes: u64,
    pub stderr_bytes: u64,
    /// More output may come. That goes on for a moment after a kill.
    pub writing: bool,
    /// In a pair: it ended under another member, which has its output or the rest of it.
    #[serde(default)]
    pub output_elsewhere: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunState {
    Running,
    Succeeded,
    /// This try did not succeed and another takes its place.
    Retried,
    Failed,
    Killed,
}
