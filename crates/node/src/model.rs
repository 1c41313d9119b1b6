//! What the server asks of the node and hears back.
//!
//! These types cross the socket and are kept in the journal, and a new server may meet an old
//! supervisor: a field may be added, with a default, but none renamed.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use super::Inheritance;

/// Names one start of a command. A retry has a new name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct RunId {
    pub app: String,
    pub name: String,
}

/// What runs may hold at one time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Capacity {
    pub memory_mb: u64,
    pub devices: Vec<DevicePool>,
}

/// The devices behind a custom resource, and the variable that tells a run which are its own.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DevicePool {
    pub resource: String,
    pub variable: String,
    pub ids: Vec<String>,
}

/// A command to run, and its limits. Its words, variables and folder are [escaped](super::raw).
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunSpec {
    pub id: RunId,
    /// The program and its arguments. No shell reads them.
    pub command: Vec<String>,
    /// Zero means no limit.
    pub memory_mb: u64,
    /// The whole environment; `PATH` and `HOME` default to the server's, or `HOME` to that of `account`.
    pub env: BTreeMap<String, String>,
    /// Left out, it is the folder of the application's logs, or the home folder of `account`.
    pub cwd: Option<String>,
    /// The Unix account to run under, in place of the server's. Only root can give one.
    pub account: Option<String>,
    /// Counted from 1. Whoever offers it standard input is told this.
    pub try_number: u32,
    /// Amounts of custom resources. Those that have no [`DevicePool`] are ignored.
    pub devices: BTreeMap<String, u64>,
    pub time_limit: Option<Duration>,
    pub inheritance: Inheritance,
    /// The most bytes that each of its two logs keeps.
    pub max_output: u64,
    /// If set, `LOG_DIRS` names a folder whose files end up in its logs. Those with these names lead
    /// there at once.
    pub log_files: Option<Vec<String>>,
    /// The text of the program, which the first word of `command` then only names.
    #[serde(default)]
    pub script: Option<String>,
    /// Absolute paths to which its standard output and error go as well.
    #[serde(default)]
    pub output_files: [Option<String>; 2],
    /// These two hold only in a cgroup.
    #[serde(default)]
    pub vcores: u64,
    #[serde(default)]
    pub max_processes: Option<u64>,
}

impl RunSpec {
    pub fn new(id: RunId, command: Vec<String>, memory_mb: u64) -> Self {
        Self {
            id,
            command,
            memory_mb,
            env: BTreeMap::new(),
            cwd: None,
            account: None,
            try_number: 1,
            devices: BTreeMap::new(),
            time_limit: None,
            inheritance: Inheritance::default(),
            max_output: u64::MAX,
            log_files: None,
            script: None,
            output_files: [None, None],
            vcores: 1,
            max_processes: None,
        }
    }
}

/// News of a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Event {
    Started {
        id: RunId,
        at_ms: u64,
    },
    /// Comes once for each run, when none of its processes is left and its logs are complete.
    Exited(Exit),
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exit {
    pub id: RunId,
    pub cause: Cause,
    /// As a shell reports it: the command's own code, 128 plus a signal's number, 126 or 127.
    pub code: Option<i32>,
    pub started_at_ms: Option<u64>,
    pub ended_at_ms: u64,
    /// For users; empty when the command simply exited.
    pub diagnostics: String,
}

impl Exit {
    /// The end of a run that we never saw as a process.
    pub(super) fn unseen(id: RunId, cause: Cause, diagnostics: impl Into<String>) -> Self {
        let diagnostics = diagnostics.into();
        Self { id, cause, code: None, started_at_ms: None, ended_at_ms: now_ms(), diagnostics }
    }
}

/// Why a run ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    /// By itself, well or badly.
    Finished,
    /// By [`Node::stop`](super::Node::stop).
    Stopped,
    TimeLimit,
    MemoryLimit,
    CannotStart,
    /// It may have run, with an unknown outcome, and is not running now.
    Lost,
    /// It certainly never ran, so starting it again is not a retry.
    NeverStarted,
}

pub(super) fn now_ms() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}
