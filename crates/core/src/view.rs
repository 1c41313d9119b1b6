//! Immutable pictures of the scheduler's state, for readers on other threads.

use std::sync::Arc;

use crate::{
    AppId, AppRecord, AskUpdate, Attributes, Container, ContainerState, Division,
    EffectiveSettings, ExpectedStart, Label, Millis, NodeInfo, NodeState, PreemptionRecord,
    QueueMetrics, QueueSpec, ResourceTypes, Resources, Shares, Unforeseen, Usage, Wait,
};

/// Everything but the applications, nodes and queues themselves.
#[derive(Clone, Debug, Default)]
pub struct ClusterView {
    pub now: Millis,
    pub policy: &'static str,
    pub division: Division,
    pub types: Arc<ResourceTypes>,
    pub recovering: bool,
    pub min_allocation: Resources,
    /// The largest container that would be accepted.
    pub max_allocation: Resources,
    /// The partition without a label comes first.
    pub partitions: Vec<PartitionView>,
    /// The sum over the partitions.
    pub total: Resources,
    pub usage: Usage,
    pub apps: AppCounts,
    pub metrics: QueueMetrics,
}

#[derive(Clone, Debug)]
pub struct PartitionView {
    pub label: Label,
    /// What running nodes have, and what draining nodes still use.
    pub total: Resources,
    pub usable_nodes: usize,
    pub usage: Usage,
}

/// Applications and nodes that did not change are shared with the previous snapshot.
#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub cluster: ClusterView,
    /// Parents before their children; the root first.
    pub queues: Vec<QueueView>,
    /// Live applications, in id order.
    pub apps: Vec<AppView>,
    /// In id order, with those that have left.
    pub nodes: Vec<Arc<NodeView>>,
    pub holds: Vec<HoldView>,
    /// The last 1,000, oldest first.
    pub preemptions: Vec<Arc<PreemptionRecord>>,
}

impl Snapshot {
    pub fn app(&self, id: AppId) -> Option<&AppView> {
        self.apps.binary_search_by_key(&id, |app| app.record.id).ok().map(|at| &self.apps[at])
    }

    pub fn node(&self, id: &str) -> Option<&Arc<NodeView>> {
        self.nodes
            .binary_search_by(|node| node.info.id.as_str().cmp(id))
            .ok()
            .map(|at| &self.nodes[at])
    }

    /// A queue and those above it, up to the root.
    pub fn lineage<'q>(&'q self, queue: &'q QueueView) -> impl Iterator<Item = &'q QueueView> {
        std::iter::successors(Some(queue), |queue| Some(&self.queues[queue.parent?]))
    }

    /// A queue by its full name.
    pub fn queue(&self, name: &str) -> Option<&QueueView> {
        self.queues.iter().find(|queue| &*queue.name == name)
    }
}

/// Live applications in a queue and below it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct AppCounts {
    pub live: u32,
    /// Those that no limit on running applications holds back.
    pub active: u32,
    /// Those in the state `RUNNING`.
    pub running: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueState {
    Running,
    Stopped,
    /// Stopped or removed, and still has applications.
    Draining,
}

impl QueueState {
    /// YARN's name for the state.
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "RUNNING",
            Self::Stopped => "STOPPED",
            Self::Draining => "DRAINING",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueOrigin {
    Configured,
    /// Created by placement, from its parent's template.
    Dynamic,
    /// Put there by [`Scheduler::put_queue`](crate::Scheduler::put_queue). Reloads leave it alone.
    Managed,
    /// No longer wanted; it goes with its last application.
    Removed,
}

#[derive(Clone, Debug)]
pub struct QueueView {
    /// The full name.
    pub name: Arc<str>,
    /// Positions in the same list of queues.
    pub parent: Option<usize>,
    pub children: Vec<usize>,
    pub is_leaf: bool,
    pub spec: Arc<QueueSpec>,
    pub state: QueueState,
    pub origin: QueueOrigin,
    pub apps: AppCounts,
    /// In the order of [`ClusterView::partitions`].
    pub partitions: Vec<QueuePartitionView>,
    pub users: Vec<QueueUserView>,
    pub metrics: QueueMetrics,
}

#[derive(Clone, Debug)]
pub struct QueuePartitionView {
    pub usage: Usage,
    /// Never more than the parent's, or than the partition has.
    pub max: Resources,
    pub shares: Shares,
    pub settings: EffectiveSettings,
}

/// What a queue has and wants over all partitions, and the count and the sum of its first-container delays so far.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueueLoad {
    pub used: Resources,
    pub waiting: Resources,
    pub delays: u64,
    pub delay_sum: Millis,
}

/// A user in a leaf queue.
#[derive(Clone, Debug)]
pub struct QueueUserView {
    pub user: Arc<str>,
    pub apps: AppCounts,
    /// In the order of [`ClusterView::partitions`].
    pub usage: Vec<Usage>,
    /// On nodes without a label, where the policy has such limits.
    pub limit: Option<Resources>,
    pub master_limit: Option<Resources>,
    pub weight: f64,
}

#[derive(Clone, Debug, Default)]
pub struct AppView {
    pub record: Arc<AppRecord>,
    /// Summed over the partitions.
    pub usage: Usage,
    /// The record's figure, plus the live containers up to now.
    pub resource_millis: Resources,
    /// From 0 to 1.
    pub progress: f32,
    /// Outstanding asks, by priority, request id and location.
    pub asks: Arc<[AskUpdate]>,
    /// Hosts and racks that the master has blocklisted.
    pub blocklist: Arc<[String]>,
    /// Why its first ask waits, if it has one.
    pub wait: Option<Wait>,
    /// Set for one that waits by [`Forecast::annotate`](crate::Forecast::annotate).
    pub expected: Option<Result<ExpectedStart, Unforeseen>>,
}

impl AppView {
    /// The view of an application that has left the core.
    pub fn of_ended(record: Arc<AppRecord>) -> Self {
        Self {
            resource_millis: record.resource_millis.clone(),
            progress: 1.0,
            record,
            ..Self::default()
        }
    }

    /// YARN's `diagnostics`: why it waits and until when, and what went wrong before.
    pub fn diagnostics(&self) -> String {
        let wait = self.wait.iter().map(|wait| format!("Waiting: {wait}."));
        let start = self.expected.iter().flatten().map(|start| format!("{start}."));
        let past = Some(self.record.diagnostics.to_string()).filter(|past| !past.is_empty());
        wait.chain(start).chain(past).collect::<Vec<_>>().join(" ")
    }
}

#[derive(Clone, Debug)]
pub struct NodeView {
    pub info: Arc<NodeInfo>,
    pub state: NodeState,
    /// Empty if it has none.
    pub label: Arc<str>,
    /// The operator's and its own.
    pub attributes: Arc<Attributes>,
    pub capacity: Resources,
    pub used: Resources,
    pub held: Resources,
    pub containers: usize,
    pub health_report: Arc<str>,
    /// It gets no work for now, since work fails there. The health report says so too.
    pub is_avoided: bool,
    /// When it entered its state.
    pub since: Millis,
    pub drain_deadline: Option<Millis>,
}

#[derive(Clone, Debug)]
pub struct ContainerView {
    pub container: Container,
    pub state: ContainerState,
    /// The end of its time limit, if it has one, and of its node's grace after that.
    pub latest_end: Option<Millis>,
    /// When it will be preempted, if it has been warned.
    pub preempt_at: Option<Millis>,
}

/// The room that is held for one ask.
#[derive(Clone, Debug, PartialEq)]
pub struct HoldView {
    pub app: AppId,
    pub queue: Arc<str>,
    /// For so many containers of this size.
    pub containers: usize,
    pub size: Resources,
    /// When the first of them, or the whole gang, has its room at the latest, if time limits say.
    pub due: Option<Millis>,
}

/// One waiting ask, in full.
#[derive(Clone, Debug)]
pub struct Explanation {
    /// Its entry for anywhere.
    pub ask: AskUpdate,
    pub wait: Wait,
    pub nodes: NodeVerdicts,
}

/// Every registered node, counted under the first reason that rules it out.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeVerdicts {
    /// Unhealthy or draining.
    pub unusable: u32,
    pub other_label: u32,
    /// Of a kind that does not launch this application.
    pub other_kind: u32,
    pub too_small: u32,
    pub blocklisted: u32,
    /// Nodes on which this application, or several others, have failed at once.
    pub failing: u32,
    /// Nodes that do not meet its placement constraint, or do not run the container that is to grow.
    pub constrained: u32,
    pub not_local: u32,
    /// Nodes without room, by the first resource type that they lack.
    pub lacking: Resources,
    pub held: u32,
    /// Nodes that have missed their heartbeats.
    pub overdue: u32,
    pub rate_limited: u32,
    pub with_room: u32,
}
