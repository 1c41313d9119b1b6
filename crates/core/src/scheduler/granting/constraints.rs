//! Placement constraints at work: the search for a node that meets one, and what follows when tags come and go.
//!
//! A node that comes to meet a constraint counts as having grown, so waiters and holds hear of it as they do of room.

use crate::ask::{Ask, Constrained, Search};
use crate::nodes::Nodes;
use crate::scheduler::State;
use crate::tags::Ration;
use crate::{AppKey, AskKey, Domain, NodeKey, PartitionId, PlacementTerms};

/// How many of the nodes that grew last are tried before all are gone over.
const LOOK_BACK: usize = 8;

impl State {
    /// Gives an ask that is out of line other terms. It must be a gang, or not, as it will be from now on.
    pub(crate) fn set_terms(&mut self, key: AskKey, terms: PlacementTerms) {
        let ask = &mut self.asks[key];
        if let Some(constraint) = &terms.constraint {
            self.tags.watch(constraint, self.books.apps[ask.app].id(), ask.gang, true);
            self.books.apps[ask.app].session.constraint_weight += terms.weight();
        }
        ask.constrained =
            (!terms.is_empty()).then(|| Box::new(Constrained { terms, search: Search::default() }));
    }

    #[inline]
    pub(crate) fn clear_terms(&mut self, key: AskKey) {
        let ask = &mut self.asks[key];
        if let Some(terms) = ask.constrained.take().map(|it| it.terms)
            && let Some(constraint) = &terms.constraint
        {
            let app = &mut self.books.apps[ask.app];
            self.tags.watch(constraint, app.id(), ask.gang, false);
            app.session.constraint_weight =
                app.session.constraint_weight.saturating_sub(terms.weight());
        }
    }

    /// Whether the ask's constraint, if it has one, holds on the node.
    #[inline]
    pub(crate) fn meets_constraint(&self, ask: &Ask, node: NodeKey) -> bool {
        ask.is_met_on(&self.books.apps[ask.app], &self.nodes.all[node], &self.tags)
    }

    pub(crate) fn ration<'a>(&'a self, ask: &'a Ask) -> Ration<'a> {
        Ration::new(ask.terms(), self.books.apps[ask.app].tag_owner(), Some(&self.tags))
    }

    /// Counts a container's tags in or out.
    pub(crate) fn count_tags(
        &mut self,
        tags: &[String],
        app: AppKey,
        key: NodeKey,
        is_added: bool,
    ) {
        let (owner, site) = (self.books.apps[app].tag_owner(), self.nodes.all[key].site());
        let crossings = self.tags.count(tags, owner, site, is_added);
        let around = |nodes: &Nodes, reach: Option<Domain>| match reach {
            None => Default::default(),
            Some(Domain::Node) => smallvec::smallvec![key],
            Some(Domain::Rack) => nodes.places.all[site.rack].nodes.clone(),
        };
        around(&self.nodes, crossings.opened).into_iter().for_each(|node| self.nodes.grew(node));
        for node in around(&self.nodes, crossings.closed.filter(|_| !self.holds.is_empty())) {
            for &hold in &self.nodes.all[node].holds {
                let holder = self.holds.all[hold].ask;
                self.holds.review(&self.asks[holder], holder);
            }
        }
    }

    /// Counts the tags of all that runs on the node in or out, as when it moves to another rack.
    pub(crate) fn count_tags_on(&mut self, node: NodeKey, is_added: bool) {
        for key in self.nodes.all[node].containers.clone() {
            if let Some(tags) = self.containers[key].tags.clone() {
                self.count_tags(&tags, self.containers[key].app, node, is_added);
            }
        }
    }

    /// A node with room that the ask takes. It goes over all nodes in vain only once, and then over those that have grown since.
    pub(super) fn search_by_constraint(
        &mut self,
        key: AskKey,
        partition: PartitionId,
    ) -> Option<NodeKey> {
        let (ask, log) = (&self.asks[key], &self.nodes.log);
        let (app, nodes, tags) = (&self.books.apps[ask.app], &self.nodes.all, &self.tags);
        let room = &mut self.nodes.free_indexes[partition.index()];
        let takes = |node: NodeKey| ask.admits(app, &nodes[node], tags);
        let suits = |node: NodeKey| room.fits_on(node, &ask.size) && takes(node);
        let mut search = ask.constrained.as_ref()?.search;
        let found = if let Some(from) = search.in_vain_until.filter(|&at| at >= log.start()) {
            let (found, next) = log.search(from, suits);
            search.in_vain_until = Some(next);
            found
        } else {
            // An ask that replaces containers most often fits where they were.
            let recent = (log.start()..search.looked_back_to.unwrap_or(log.end)).rev();
            let recent = recent.take(LOOK_BACK).inspect(|&at| search.looked_back_to = Some(at));
            let found = recent.map(|at| log.get(at)).find(|&node| suits(node));
            let (shape, choice) = (&self.shapes.all[ask.shape], self.books.settings.node_choice);
            let found = found.or_else(|| room.find(ask.shape, shape, choice, takes));
            search.in_vain_until = found.is_none().then_some(log.end);
            found
        };
        self.asks[key].constrained.as_mut()?.search = search;
        found
    }
}
