//! Recounts allocation tags the slow and plain way.

use crate::ask::{Ask, Purpose};
use crate::scheduler::State;
use crate::tags::TagIndex;
use crate::{Cardinality, Domain, NodeKey};

impl State {
    /// Whether a container of the ask may go on the node, going by the containers themselves and not by the index.
    pub(crate) fn audit_grant(&self, ask: &Ask, key: NodeKey) -> bool {
        if let Purpose::Increase(container, _) = ask.purpose {
            return self.containers[container].node == key;
        }
        let (node, asker) = (&self.nodes.all[key], self.books.apps[ask.app].id());
        let is_within = |bound: &Cardinality| {
            let nodes = match bound.domain {
                Domain::Node => &[key][..],
                Domain::Rack => &self.nodes.places.all[node.rack].nodes,
            };
            let there = nodes.iter().flat_map(|&node| &self.nodes.all[node].containers);
            let counted = there.map(|&key| &self.containers[key]).filter(|live| {
                live.tags.as_ref().is_some_and(|tags| tags.contains(&bound.tag))
                    && self.books.apps[live.app].tag_owner().is_in(&bound.namespace, asker)
            });
            bound.admits(counted.count() as u32)
        };
        ask.constraint().is_none_or(|constraint| constraint.holds(&node.attributes, &is_within))
    }

    pub(super) fn audit_tags(&self) -> Result<(), String> {
        let mut recount = TagIndex::default();
        for (_, live) in self.containers.iter() {
            if let Some(tags) = &live.tags {
                let (owner, node) = (&self.books.apps[live.app], &self.nodes.all[live.node]);
                recount.count(tags, owner.tag_owner(), node.site(), true);
            }
        }
        for (_, ask) in self.asks.iter() {
            let id = self.books.apps[ask.app].id();
            if let Some(constraint) = ask.constraint() {
                recount.watch(constraint, id, ask.gang, true);
            }
            if let Purpose::Increase(container, node) = ask.purpose
                && self
                    .containers
                    .get(container)
                    .is_none_or(|it| (it.app, it.node) != (ask.app, node))
            {
                return Err(format!("{id} asks for more for a container that has gone"));
            }
        }
        if recount.agrees_with(&self.tags) { Ok(()) } else { Err("tags are miscounted".into()) }
    }
}
