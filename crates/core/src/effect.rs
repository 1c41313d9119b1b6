//! What the core wants done, and what it answers masters.

use std::sync::Arc;

use crate::{
    AppId, AppRecord, AskUpdate, AttemptId, Container, ContainerId, Direction, Exit, ExitReason,
    NodeInfo, NodeState, NodeView, PastUse, PreemptionRecord, Resize, Resources, RunRecord,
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
    /// Tell the node a container's new size and version.
    Resize(Container),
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
    pub resized: Vec<(Direction, Container)>,
    pub refused_resizes: Vec<RefusedResize>,
    /// What was left of asks whose patience has run out.
    pub rejected: Vec<RejectedAsk>,
    /// Nodes whose state has changed since the last reply.
    pub updated_nodes: Vec<Arc<NodeView>>,
    /// What more the application could get now, after this reply's grants.
    pub headroom: Resources,
    pub cluster_nodes: usize,
    pub priority: i32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RejectedAsk {
    pub ask: AskUpdate,
    /// A limit was in its way, and not the nodes.
    pub by_limit: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct RefusedResize {
    pub request: Resize,
    pub why: ResizeRefusal,
    /// The container's, if there is one.
    pub version: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResizeRefusal {
    UnknownContainer,
    WrongVersion,
    /// The master has yet to hear of the last change, or asks for two at once.
    UnderWay,
    /// Past a maximum or its node's size, or the wrong way in some type.
    OutOfRange,
}
