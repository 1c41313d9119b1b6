use std::sync::Arc;

use warpline_core::{AppId, AppRecord, AttemptId, NodeState, PreemptionRecord, RunRecord};

/// Something that has happened, told once it is durable. A subscriber that falls behind misses some.
#[derive(Clone, Debug)]
pub enum Event {
    AppAccepted(Arc<AppRecord>),
    /// The latest attempt has had its first container handed over.
    FirstContainer(Arc<AppRecord>),
    AppRunning(Arc<AppRecord>),
    AppMoved(Arc<AppRecord>),
    AppEnded(Arc<AppRecord>),
    AttemptEnded(AttemptId),
    Run(AppId, Arc<RunRecord>),
    Node {
        id: String,
        state: NodeState,
    },
    Preempted(Arc<PreemptionRecord>),
    Reloaded {
        version: u64,
    },
}
