//! Containers as callers see them, and how they end.

use std::sync::Arc;

use crate::{AllocationTags, ContainerId, Millis, NodeInfo, Resources};

#[derive(Clone, Debug, PartialEq)]
pub struct Container {
    pub id: ContainerId,
    pub node: Arc<NodeInfo>,
    pub size: Resources,
    pub priority: i32,
    pub request_id: i64,
    pub role: Role,
    pub granted: Millis,
    /// How often it has been resized.
    pub version: u32,
    pub tags: AllocationTags,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Master,
    /// Asked for, and launched, by a master.
    Task,
    /// One of a job's runs, by its index.
    Run(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContainerState {
    /// Its master has not been told yet.
    Granted,
    /// Handed to its master or to the launcher. It expires unless its node reports it in time.
    Delivered,
    Running,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Exit {
    /// The process's exit code, or YARN's negative status where there is none.
    pub code: i32,
    pub reason: ExitReason,
    pub diagnostics: Option<Arc<str>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum ExitReason {
    /// The process ended by itself.
    #[default]
    Exited,
    LaunchFailed,
    MemoryLimit,
    TimeLimit,
    /// Given back by its master.
    Released,
    /// Its attempt or application ended.
    Killed,
    Preempted,
    /// Never launched.
    Expired,
    /// Its node went away, turned unhealthy, or no longer has it.
    Lost,
    /// Its node's drain reached its deadline.
    Drained,
}

impl ExitReason {
    /// A stable name, for APIs.
    pub fn name(self) -> &'static str {
        match self {
            Self::Exited => "exited",
            Self::LaunchFailed => "launch_failed",
            Self::MemoryLimit => "memory_limit",
            Self::TimeLimit => "time_limit",
            Self::Released => "released",
            Self::Killed => "killed",
            Self::Preempted => "preempted",
            Self::Expired => "expired",
            Self::Lost => "lost",
            Self::Drained => "drained",
        }
    }

    /// Whether the cluster, not the work, is at fault, so that the end uses up no attempt or retry.
    pub fn is_blameless(self) -> bool {
        matches!(self, Self::Preempted | Self::Lost | Self::Drained)
    }

    fn yarn_status(self) -> i32 {
        match self {
            Self::Exited => 0,
            Self::LaunchFailed => -1000,
            Self::Preempted => -102,
            Self::MemoryLimit => -104,
            Self::TimeLimit | Self::Killed => -106,
            Self::Released | Self::Expired | Self::Lost | Self::Drained => -100,
        }
    }
}

impl Exit {
    /// A process that ended by itself.
    pub fn code(code: i32) -> Self {
        Self { code, ..Self::default() }
    }

    /// An end for `reason`, with YARN's status for it.
    pub fn because(reason: ExitReason) -> Self {
        Self { code: reason.yarn_status(), reason, diagnostics: None }
    }

    #[must_use]
    pub fn with_diagnostics(mut self, diagnostics: impl Into<Arc<str>>) -> Self {
        self.diagnostics = Some(diagnostics.into());
        self
    }

    pub fn is_success(&self) -> bool {
        self.code == 0 && self.reason == ExitReason::Exited
    }

    /// The reason's name, or `lost` for a run whose end nobody saw. Such a run may have done its work, so unlike one that
    /// is lost with its node it counts as a failure.
    pub fn cause(&self) -> &'static str {
        let is_unseen =
            self.reason == ExitReason::Exited && self.code == ExitReason::Lost.yarn_status();
        if is_unseen { ExitReason::Lost.name() } else { self.reason.name() }
    }

    /// Whether it uses up a retry.
    pub(crate) fn is_failure(&self) -> bool {
        !self.is_success() && !self.reason.is_blameless()
    }

    /// The diagnostics, or else the reason in words.
    pub fn message(&self) -> &str {
        self.diagnostics.as_deref().unwrap_or(match self.reason {
            ExitReason::Exited => "",
            ExitReason::LaunchFailed => "could not be launched",
            ExitReason::MemoryLimit => "used more memory than it asked for",
            ExitReason::TimeLimit => "ran past its time limit",
            ExitReason::Released => "released by its master",
            ExitReason::Killed => "stopped because its application or attempt ended",
            ExitReason::Preempted => "preempted",
            ExitReason::Expired => "not launched in time",
            ExitReason::Lost => "lost with its node",
            ExitReason::Drained => "stopped because its node was decommissioned",
        })
    }
}
