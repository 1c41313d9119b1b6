//! What is worth keeping about an application: across a restart while it lives, and as history once it has ended.

use std::sync::Arc;

use crate::{
    AppId, AppSpec, AttemptId, ContainerId, Exit, LocalityTable, Millis, Outcome, PreemptedWork,
    Registration, Resources,
};

/// The most failed attempts that any setting allows. A record has the time of each.
pub const MAX_ATTEMPTS: u32 = 10_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum AppState {
    /// Waiting for its master to register, or for its first run.
    #[default]
    Accepted,
    Running,
    /// Its master unregistered, with whatever outcome, or all its runs succeeded.
    Finished,
    Failed,
    Killed,
}

impl AppState {
    /// YARN's name for the state.
    pub fn name(self) -> &'static str {
        match self {
            Self::Accepted => "ACCEPTED",
            Self::Running => "RUNNING",
            Self::Finished => "FINISHED",
            Self::Failed => "FAILED",
            Self::Killed => "KILLED",
        }
    }

    pub fn is_final(self) -> bool {
        !matches!(self, Self::Accepted | Self::Running)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AppRecord {
    pub id: AppId,
    /// As submitted, but with sizes rounded as the scheduler rounds them.
    pub spec: Arc<AppSpec>,
    /// The full name of the queue that it is in now.
    pub queue: Arc<str>,
    pub priority: i32,
    pub state: AppState,
    pub outcome: Option<Outcome>,
    /// Why it ended, or why its last attempt failed.
    pub diagnostics: Arc<str>,
    pub submitted: Millis,
    /// When its first master or run was handed to the launcher.
    pub launched: Option<Millis>,
    pub finished: Option<Millis>,
    /// When its lifetime ends.
    pub expires: Option<Millis>,
    /// Oldest first; never empty. Only the last 100 are kept.
    pub attempts: Vec<AttemptRecord>,
    /// When those that are no longer kept failed, for as long as that counts towards the limit.
    pub earlier_failures: Vec<Millis>,
    /// Each container's size times how long it was held. A view adds the containers that are still live.
    pub resource_millis: Resources,
    pub preempted: PreemptedWork,
    /// All zero unless this is a job.
    pub runs: RunCounts,
    /// The user who has put a job on hold.
    pub on_hold_by: Option<Arc<str>>,
    pub resized: Vec<Resized>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum AttemptState {
    /// Waiting for its first container.
    #[default]
    Scheduled,
    /// Its master has been handed to the launcher.
    Allocated,
    /// Its master has started, or is unmanaged, and has not registered yet.
    Launched,
    Running,
    /// Its master has unregistered and is left to exit by itself.
    Finishing,
    Finished,
    Failed,
    Killed,
}

impl AttemptState {
    /// YARN's name for the state.
    pub fn name(self) -> &'static str {
        match self {
            Self::Scheduled => "SCHEDULED",
            Self::Allocated => "ALLOCATED",
            Self::Launched => "LAUNCHED",
            Self::Running => "RUNNING",
            Self::Finishing => "FINISHING",
            Self::Finished => "FINISHED",
            Self::Failed => "FAILED",
            Self::Killed => "KILLED",
        }
    }
}

/// When a live container got its present size. Its time before that has been charged.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resized {
    pub container: ContainerId,
    pub at: Millis,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AttemptRecord {
    pub id: AttemptId,
    pub state: AttemptState,
    pub started: Millis,
    pub finished: Option<Millis>,
    pub master: Option<MasterRecord>,
    pub registration: Option<Arc<Registration>>,
    pub diagnostics: Arc<str>,
    /// Whether its failure counts towards the application's limit on attempts.
    pub counts_as_failure: bool,
    pub first_ask: Option<Millis>,
    pub first_container_delay: Option<Millis>,
    pub locality: LocalityTable,
    /// A summary of its containers, in at most 64 groups. Filled in when the attempt ends.
    pub containers: Arc<[ContainerGroup]>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MasterRecord {
    pub container: ContainerId,
    pub node: Arc<str>,
    pub node_http_address: Arc<str>,
    pub exit: Option<Exit>,
}

/// Containers of one size and priority that started at about the same time.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ContainerGroup {
    pub size: Resources,
    pub priority: i32,
    pub is_master: bool,
    pub count: u64,
    pub first_start: Millis,
    pub last_start: Millis,
    pub total_duration: Millis,
    pub longest: Millis,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RunCounts {
    pub waiting: u32,
    pub running: u32,
    pub succeeded: u32,
    pub failed: u32,
    pub killed: u32,
}

impl RunCounts {
    pub(crate) fn of(&mut self, state: RunState) -> &mut u32 {
        match state {
            RunState::Waiting => &mut self.waiting,
            RunState::Running => &mut self.running,
            RunState::Succeeded => &mut self.succeeded,
            RunState::Failed => &mut self.failed,
            RunState::Killed => &mut self.killed,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RunState {
    /// Waiting to be tried again.
    #[default]
    Waiting,
    Running,
    Succeeded,
    Failed,
    Killed,
}

impl RunState {
    /// A stable name, for APIs.
    pub fn name(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Killed => "killed",
        }
    }
}

/// The latest try of one of a job's runs. A run that has never started has no record, unless it was killed by itself.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RunRecord {
    pub index: u32,
    pub state: RunState,
    /// How often it has been started.
    pub tries: u32,
    /// How often it has failed through its own fault.
    pub failures: u32,
    pub container: ContainerId,
    pub node: Arc<str>,
    pub started: Millis,
    pub finished: Option<Millis>,
    pub exit: Option<Exit>,
}

/// Who lost what for whom.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PreemptionRecord {
    pub at: Millis,
    pub container: ContainerId,
    pub size: Resources,
    pub node: Arc<str>,
    pub queue: Arc<str>,
    pub ran_for: Millis,
    pub for_app: AppId,
    pub for_queue: Arc<str>,
    /// What the other application was starved of, such as "fair share".
    pub cause: &'static str,
}

/// What a queue, or a user in it, has used of the nodes with one label.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PastUse {
    pub queue: Arc<str>,
    pub user: Option<Arc<str>>,
    pub label: Arc<str>,
    /// A fraction of those nodes, averaged with the policy's half-life up to `as_of`.
    pub share: f64,
    pub as_of: Millis,
}
