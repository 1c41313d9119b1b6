//! What is stored about nodes: those that are registered, and those that have left.
//!
//! A node that was once known stays listed across restarts, in the state that it has reached.

use warpline_core::{MAX_DEPARTED_NODES, NodeInfo, NodeSpec, NodeState, Resources};

use crate::error::Result;
use crate::state::State;
use crate::stored;
use crate::stored::{
    DEPARTED_NODES, DepartedNode, Description, EMBEDDED_NODE_KEY, META, NODES, StoredNode,
};

impl Description {
    pub(crate) fn of(spec: &NodeSpec) -> Self {
        let NodeInfo { host, rack, http_address, version, .. } = spec.info.clone();
        Self { host, rack, http_address, version, capacity: spec.capacity.clone() }
    }

    /// Format 1 has no description, which leaves what the id says.
    pub(super) fn info(&self, id: &str) -> NodeInfo {
        let mut info = NodeSpec::new(id, Resources::ZERO).info;
        if !self.host.is_empty() {
            let Self { host, rack, http_address, version, .. } = self.clone();
            (info.host, info.rack, info.http_address, info.version) =
                (host, rack, http_address, version);
        }
        info
    }
}

impl State {
    fn is_embedded(&self, id: &str) -> bool {
        self.shared.embedded_node.as_deref() == Some(id)
    }

    pub(super) fn stored_node(&self, id: &str) -> Option<&StoredNode> {
        let roster = &self.nodes.roster;
        if self.is_embedded(id) { Some(&roster.embedded) } else { roster.registered.get(id) }
    }

    /// Changes and stores what is kept about a node that is registered.
    pub(super) fn store_node(&mut self, id: &str, change: impl FnOnce(&mut StoredNode)) {
        let (is_embedded, roster) = (self.is_embedded(id), &mut self.nodes.roster);
        let (table, key, node) = match is_embedded {
            true => (META, EMBEDDED_NODE_KEY, &mut roster.embedded),
            false => (NODES, id, roster.registered.entry(id.to_owned()).or_default()),
        };
        change(node);
        self.records.put(table, key, stored::encode(node, self.scheduler.types()));
        if roster.departed.remove(id).is_some() {
            self.records.delete(DEPARTED_NODES, id);
        }
    }

    /// Moves a node from the registered to the departed, and lists it so unless the core does already.
    pub(super) fn store_departure(&mut self, id: &str, state: NodeState) {
        let roster = &mut self.nodes.roster;
        let Some(StoredNode { description, .. }) = roster.registered.remove(id) else { return };
        let node = DepartedNode { description, state, since: self.now };
        self.records.delete(NODES, id);
        self.records.put(DEPARTED_NODES, id, stored::encode(&node, self.scheduler.types()));
        roster.departed.insert(id.to_owned(), self.now);
        if roster.departed.len() > MAX_DEPARTED_NODES
            && let Some((_, oldest)) =
                roster.departed.iter().map(|(id, at)| (*at, id.clone())).min()
        {
            roster.departed.remove(&oldest);
            self.records.delete(DEPARTED_NODES, oldest);
        }
        if !self.nodes.by_id.contains_key(id) {
            self.scheduler.unlist_departed_node(id);
            self.list_as_departed(id, node);
        }
    }

    fn list_as_departed(
        &mut self,
        id: &str,
        DepartedNode { description, state, since }: DepartedNode,
    ) {
        let info = description.info(id);
        self.scheduler.list_departed_node(&info, description.capacity, (state, since));
    }

    /// A node that left goes with the history of its time, unless the exclude file still names it.
    pub(super) fn load_roster(&mut self) -> Result<()> {
        let (store, types) = (self.shared.store.clone(), self.scheduler.types().clone());
        let roster = &mut self.nodes.roster;
        roster.embedded = stored::get(&store, META, EMBEDDED_NODE_KEY, &types)?.unwrap_or_default();
        let name = |id: Vec<u8>| String::from_utf8_lossy(&id).into_owned();
        for record in store.scan(NODES) {
            let (id, bytes) = record?;
            roster.registered.insert(name(id), stored::decode(&store, &bytes, &types)?);
        }
        let mut departed = Vec::<(String, DepartedNode)>::new();
        for record in store.scan(DEPARTED_NODES) {
            let (id, bytes) = record?;
            departed.push((name(id), stored::decode(&store, &bytes, &types)?));
        }
        departed.sort_by_key(|(_, node)| node.since);
        let oldest = crate::history::oldest_kept(&self.shared.config.load().history, self.now);
        for (id, node) in departed {
            if node.since < oldest && !self.is_excluded(&node.description.info(&id)) {
                self.records.delete(DEPARTED_NODES, id);
            } else if !self.is_embedded(&id) {
                self.nodes.roster.departed.insert(id.clone(), node.since);
                self.list_as_departed(&id, node);
            }
        }
        Ok(())
    }

    /// The nodes that were registered before the restart and have not come back, each with the state that suits it.
    pub(super) fn absentees(&self) -> Vec<(String, DepartedNode)> {
        let registered = self.nodes.roster.registered.iter();
        let away = registered.filter(|(id, _)| !self.nodes.by_id.contains_key(id.as_str()));
        let mut away: Vec<_> = away
            .map(|(id, node)| {
                let was_to_leave = match node.draining {
                    true => node.drain_deadline.is_some_and(|deadline| deadline <= self.now),
                    false => self.is_excluded(&node.description.info(id)),
                };
                let state = if was_to_leave { NodeState::Decommissioned } else { NodeState::Lost };
                (
                    id.clone(),
                    DepartedNode { description: node.description.clone(), state, since: self.now },
                )
            })
            .collect();
        away.sort_by(|(one, _), (other, _)| one.cmp(other));
        away
    }

    /// Once grants no longer wait for them. Their containers are still adopted if they come back in time.
    pub(crate) fn list_absentees(&mut self) {
        self.absentees().into_iter().for_each(|(id, node)| self.list_as_departed(&id, node));
    }
}
