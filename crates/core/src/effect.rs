//! What the core wants done, and what it answers masters.

use std::sync::Arc;

use crate::{
    AppId, AppRecord, AttemptId, Container, ContainerId, Exit, ExitReason, NodeInfo, NodeState,
    NodeView, PastUse, PreemptionRecord, Resources, RunRecord,
};

/// Drained with [`Scheduler::take_effects`](crate::Scheduler::take_effects), in the order in which they arose.
#[derive(Clone, Debug)]
pub enum Effect {
    /// Start a master or a job's run. Answer with `container_launched`, then `container_finished`.
    Launch(Container),
    /// Stop a container that may be running. Its room is already free in the books.
    Stop {
        container: ContainerId,
        node: Arc<NodeInfo>,
        reason: ExitReason,
    },
    /// The node may forget a finished container: whoever had to hear of it has.
    Acknowledge {
        container: ContainerId,
        node: Arc<NodeInfo>,
    },
    /// The application's record should be stored again; fetch it with `app_record`. Left out while an earlier one waits.
    AppChanged(AppId),
    RunChanged(AppId, Box<RunRecord>),
    AttemptEnded(AttemptId),
    /// The application has left the core, which keeps no history.
    AppEnded(Box<AppRecord>),
    NodeChanged {
        node: Arc<NodeInfo>,
        state: NodeState,
    },
    Preempted(Box<PreemptionRecord>),
    /// Store it in place of the last for the same queue, user and label, for `restore_past_use`.
    PastUseChanged(Box<PastUse>),
}

#[derive(Clone, Debug, Default)]
pub struct RegisterReply {
    pub queue: Arc<str>,
    pub max_allocation: Resources,
    /// Containers kept from earlier attempts.
    pub kept: Vec<Container>,
}

#[derive(Clone, Debug, Default)]
pub struct AllocateReply {
    pub response_id: i32,
    pub granted: Vec<Container>,
    pub finished: Vec<(ContainerId, Exit)>,
    /// Containers of earlier attempts that were found, after a restart, once the master had registered.
    pub kept: Vec<Container>,
    /// Containers that will be preempted unless they end first.
    pub preempting: Vec<ContainerId>,
    /// Nodes whose state has changed since the last reply.
    pub updated_nodes: Vec<Arc<NodeView>>,
    /// What more the application could get now, after this reply's grants.
    pub headroom: Resources,
    pub cluster_nodes: usize,
    pub priority: i32,
}
