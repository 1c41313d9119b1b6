//! Nodes and the indexes over them.

mod free_index;
mod growth_log;
mod places;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use smallvec::SmallVec;

pub(crate) use free_index::FreeIndex;
pub(crate) use places::Places;

use crate::slab::LargeSlab;
use crate::tags::Site;
use crate::{
    Attributes, ContainerKey, HoldKey, Millis, NodeInfo, NodeKey, NodeKind, NodeState, NodeView,
    PartitionId, PlaceKey, Resources,
};

/// In this order, what a grant or a release touches lies together.
#[derive(Clone, Debug)]
#[repr(C)]
pub(crate) struct Node {
    pub(crate) used: Resources,
    pub(crate) held: Resources,
    /// The capacity, but unlimited in the types that placement does not count.
    pub(crate) limit: Resources,
    pub(crate) state: NodeState,
    pub(crate) partition: PartitionId,
    /// Its place in the partition's [`FreeIndex`], while it is present.
    pub(crate) slot: Option<u32>,
    pub(crate) host: PlaceKey,
    pub(crate) rack: PlaceKey,
    /// Whether it is in [`Nodes::grown`].
    pub(crate) has_grown: bool,
    /// Whether it is among those that may have more takers than have been woken.
    pub(crate) is_partly_offered: bool,
    pub(crate) throttled: bool,
    /// It has missed its heartbeats, and may be dead.
    pub(crate) overdue: bool,
    /// As in `info`.
    pub(crate) awaits_acknowledgement: bool,
    pub(crate) kind: NodeKind,
    /// Work fails there at once, so it gets none for now.
    pub(crate) is_avoided: bool,
    pub(crate) key: NodeKey,
    /// The number of its last entry in the log of growth.
    pub(crate) grown_at: u64,
    /// How many watchers have been woken for its room since that last changed.
    pub(crate) vain_offers: u32,
    /// How many of its containers have a time limit.
    pub(crate) timed: u32,
    pub(crate) holds: Vec<HoldKey>,
    pub(crate) info: Arc<NodeInfo>,
    pub(crate) view: Option<Arc<NodeView>>,
    pub(crate) containers: SmallVec<[ContainerKey; 20]>,
    pub(crate) masters: Resources,
    pub(crate) capacity: Resources,
    pub(crate) kill_grace: Millis,
    /// What it adds to its partition's total.
    pub(crate) contributed: Resources,
    /// The label that it gave itself.
    pub(crate) own_label: Option<String>,
    pub(crate) own_attributes: Attributes,
    /// Its own, and its host's.
    pub(crate) attributes: Arc<Attributes>,
    /// When the current heartbeat interval ends, and the grants in it.
    pub(crate) grant_window: (Millis, u32),
    pub(crate) healthy: bool,
    pub(crate) health_report: Arc<str>,
    pub(crate) since: Millis,
    pub(crate) drain_deadline: Option<Millis>,
    pub(crate) serving: bool,
    /// It was made smaller than its containers, or came with more than it has room for.
    pub(crate) was_overfull: bool,
}

impl Node {
    /// A node without a size that has not joined yet.
    pub(crate) fn new(key: NodeKey, info: Arc<NodeInfo>, host: PlaceKey, rack: PlaceKey) -> Self {
        Self {
            used: Resources::ZERO,
            held: Resources::ZERO,
            limit: Resources::ZERO,
            state: NodeState::Shutdown,
            partition: PartitionId::DEFAULT,
            slot: None,
            host,
            rack,
            has_grown: false,
            is_partly_offered: false,
            throttled: false,
            overdue: false,
            awaits_acknowledgement: false,
            kind: info.kind,
            is_avoided: false,
            key,
            grown_at: 0,
            vain_offers: 0,
            timed: 0,
            kill_grace: 0,
            containers: SmallVec::new(),
            holds: Vec::new(),
            info,
            view: None,
            masters: Resources::ZERO,
            capacity: Resources::ZERO,
            contributed: Resources::ZERO,
            own_label: None,
            own_attributes: Attributes::new(),
            attributes: Arc::default(),
            grant_window: (0, 0),
            healthy: true,
            health_report: Arc::default(),
            since: 0,
            drain_deadline: None,
            serving: false,
            was_overfull: false,
        }
    }

    #[inline]
    pub(crate) fn site(&self) -> Site {
        Site { node: self.key, rack: self.rack }
    }

    /// Its size, unless it has left for good. A lost node may well come back.
    pub(crate) fn size_on_offer(&self) -> Option<&Resources> {
        (self.state.is_present() || self.state == NodeState::Lost).then_some(&self.capacity)
    }

    pub(crate) fn note_if_overfull(&mut self) {
        self.was_overfull = !self.used.fits_in(&self.limit);
    }

    #[inline]
    pub(crate) fn is_responsive(&self) -> bool {
        self.state == NodeState::Running && !self.overdue && !self.is_avoided
    }

    #[inline]
    pub(crate) fn takes_containers(&self) -> bool {
        self.is_responsive() && !self.throttled
    }

    /// Room that no container uses, held or not.
    #[inline]
    pub(crate) fn free(&self) -> Resources {
        self.limit.saturating_sub(&self.used)
    }

    #[inline]
    pub(crate) fn available(&self) -> Resources {
        if self.takes_containers() {
            self.free().saturating_sub(&self.held)
        } else {
            Resources::ZERO
        }
    }

    /// The room that waiting can bring. Masters do not end while their tasks lack room, so theirs is left out.
    pub(crate) fn attainable(&self) -> Resources {
        if self.is_responsive() {
            self.limit.saturating_sub(&self.masters)
        } else {
            Resources::ZERO
        }
    }

    /// What it should add to its partition's total.
    pub(crate) fn contribution(&self) -> Resources {
        match self.state {
            NodeState::Running => self.capacity.clone(),
            NodeState::Decommissioning => self.used.min(&self.capacity),
            _ => Resources::ZERO,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Nodes {
    pub(crate) all: LargeSlab<NodeKey, Node>,
    pub(crate) by_id: BTreeMap<String, NodeKey>,
    pub(crate) places: Places,
    /// By partition.
    pub(crate) free_indexes: Vec<FreeIndex>,
    /// Nodes that gained room since the waiters last heard.
    pub(crate) grown: Vec<NodeKey>,
    pub(crate) log: growth_log::GrowthLog,
    /// Rises whenever any node's room changes.
    pub(crate) version: u64,
    /// Nodes that have left, oldest first.
    pub(crate) departed: VecDeque<NodeKey>,
    /// The latest changes of state, for masters; `changes_dropped` came before them.
    pub(crate) changes: VecDeque<NodeKey>,
    pub(crate) changes_dropped: usize,
    /// The most of each type on any node that is present or may come back.
    pub(crate) largest: Resources,
    /// Labels that operators gave to node ids or hosts.
    pub(crate) assigned_labels: BTreeMap<String, String>,
    /// Attributes that operators gave to hosts.
    pub(crate) host_attributes: Arc<BTreeMap<String, Attributes>>,
}

impl Nodes {
    /// Brings the index up to date after a node's room has shrunk.
    #[inline]
    pub(crate) fn shrank(&mut self, key: NodeKey) {
        let node = &mut self.all[key];
        (node.view, node.vain_offers) = (None, 0);
        self.version += 1;
        if let Some(slot) = node.slot {
            self.free_indexes[node.partition.index()].set(slot, node.available());
        }
    }

    /// As [`Self::shrank`], where the room may have grown.
    #[inline]
    pub(crate) fn grew(&mut self, key: NodeKey) {
        self.shrank(key);
        if !std::mem::replace(&mut self.all[key].has_grown, true) {
            self.grown.push(key);
        }
    }

    pub(crate) fn present(&self, id: &str) -> Option<NodeKey> {
        self.by_id.get(id).copied().filter(|&key| self.all[key].state.is_present())
    }

    pub(crate) fn in_partition(
        &self,
        partition: PartitionId,
    ) -> impl Iterator<Item = (NodeKey, &Node)> {
        self.all.iter().filter(move |(_, node)| {
            node.partition == partition && node.state == NodeState::Running
        })
    }

    pub(crate) fn recount_largest(&mut self) {
        let sizes = self.all.iter().filter_map(|(_, node)| node.size_on_offer());
        self.largest = sizes.fold(Resources::ZERO, |largest, size| largest.max(size));
    }
}
