//! Nodes, and what they report when they register.

use crate::{AllocationTags, Attributes, ContainerId, Exit, Location, Millis, Resources};

/// What stays the same for as long as a node is registered.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct NodeInfo {
    /// Unique; `host:port` for a NodeManager.
    pub id: String,
    pub host: String,
    pub rack: String,
    pub http_address: String,
    pub version: String,
    pub kind: NodeKind,
    /// The node remembers a finished container until [`Effect::Acknowledge`](crate::Effect::Acknowledge) names it.
    pub awaits_acknowledgement: bool,
}

/// What launches a node's containers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NodeKind {
    /// Any other program that registers as a node.
    #[default]
    Agent,
    Embedded,
    NodeManager,
}

impl NodeInfo {
    pub(crate) fn locations(&self) -> [Location; 2] {
        [Location::Host(self.host.as_str().into()), Location::Rack(self.rack.as_str().into())]
    }
}

#[derive(Clone, Debug, Default)]
pub struct NodeSpec {
    pub info: NodeInfo,
    pub capacity: Resources,
    /// How long a run may go on there after its time limit, from TERM to KILL.
    pub kill_grace: Millis,
    /// `None` keeps the label that an operator gave the node or its host.
    pub label: Option<String>,
    /// What it says of itself.
    pub attributes: Attributes,
    /// What the node runs, or has finished and not had acknowledged.
    pub containers: Vec<ReportedContainer>,
}

impl NodeSpec {
    /// A node in `/default-rack` whose host is the part of `id` before the port.
    pub fn new(id: impl Into<String>, capacity: Resources) -> Self {
        let id = id.into();
        let host = id.rsplit_once(':').map_or(id.as_str(), |(host, _)| host).to_owned();
        let info = NodeInfo { id, host, rack: "/default-rack".into(), ..NodeInfo::default() };
        Self { info, capacity, ..Self::default() }
    }

    #[must_use]
    pub fn in_rack(mut self, rack: impl Into<String>) -> Self {
        self.info.rack = rack.into();
        self
    }
}

#[derive(Clone, Debug, Default)]
pub struct ReportedContainer {
    pub id: ContainerId,
    pub size: Resources,
    pub priority: i32,
    pub request_id: i64,
    pub started: Millis,
    pub version: u32,
    pub tags: AllocationTags,
    /// Set if it has finished.
    pub exit: Option<Exit>,
}

impl ReportedContainer {
    pub fn new(id: ContainerId, size: Resources) -> Self {
        Self { id, size, ..Self::default() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum NodeState {
    Running,
    Unhealthy,
    /// Takes nothing new, and leaves once its work ends or its deadline passes.
    Decommissioning,
    Decommissioned,
    Lost,
    Shutdown,
}

impl NodeState {
    /// YARN's name for the state.
    pub fn name(self) -> &'static str {
        match self {
            Self::Running => "RUNNING",
            Self::Unhealthy => "UNHEALTHY",
            Self::Decommissioning => "DECOMMISSIONING",
            Self::Decommissioned => "DECOMMISSIONED",
            Self::Lost => "LOST",
            Self::Shutdown => "SHUTDOWN",
        }
    }

    /// Whether the node is still registered.
    pub fn is_present(self) -> bool {
        matches!(self, Self::Running | Self::Unhealthy | Self::Decommissioning)
    }
}
