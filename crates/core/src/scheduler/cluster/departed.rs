//! Nodes that have left. They take no part in scheduling, and stay listed.

use crate::scheduler::State;
use crate::{Millis, NodeInfo, NodeKey, NodeState, Resources, Scheduler};

/// Past this many, those that left first are forgotten.
pub const MAX_DEPARTED_NODES: usize = 10_000;

impl Scheduler {
    /// Lists a node that was known before a restart as having left. One that is known now is left as it is.
    pub fn list_departed_node(
        &mut self,
        info: &NodeInfo,
        capacity: Resources,
        (state, since): (NodeState, Millis),
    ) {
        if state.is_present() || self.state.nodes.by_id.contains_key(&info.id) {
            return;
        }
        let key = self.state.add_node(info);
        self.change_node(key, |books| {
            let node = &mut books.nodes.all[key];
            (node.capacity, node.state, node.since) = (capacity, state, since);
        });
        self.state.note_departure(key);
    }

    /// Undoes [`list_departed_node`](Self::list_departed_node), so that the node's containers are adopted if it registers.
    pub fn unlist_departed_node(&mut self, id: &str) {
        let nodes = &mut self.state.nodes;
        if let Some(&key) = nodes.by_id.get(id).filter(|&&key| !nodes.all[key].state.is_present()) {
            nodes.departed.retain(|&other| other != key);
            self.state.forget_node(key);
        }
    }
}

impl State {
    pub(crate) fn note_departure(&mut self, key: NodeKey) {
        self.nodes.departed.push_back(key);
        if self.nodes.departed.len() > MAX_DEPARTED_NODES
            && let Some(oldest) = self.nodes.departed.pop_front()
        {
            self.forget_node(oldest);
        }
    }

    fn forget_node(&mut self, key: NodeKey) {
        self.leave_places(key);
        let node = self.nodes.all.remove(key);
        self.nodes.by_id.remove(&node.info.id);
        self.suspicions.remove(&key);
        self.overcommitted.remove(&key);
        self.nodes.grown.retain(|&other| other != key);
        self.nodes.recount_largest();
    }
}
