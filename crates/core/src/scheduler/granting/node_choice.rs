//! Chooses the node for one container: by locality and blocklist first, then by room.

use std::cmp::Reverse;

use crate::ask::{Ask, Purpose};
use crate::nodes::{Node, Nodes};
use crate::scheduler::State;
use crate::tags::TagIndex;
use crate::{App, AskKey, Delay, Locality, NodeKey, PartitionId};

/// Nodes with room that are compared in search of one on which the work has not failed.
const MAX_COMPARED: usize = 256;
/// Fewer are gone over afresh each time.
const MANY_HOSTS: usize = 4;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Miss {
    NoRoom,
    /// There is room, but only on nodes that the ask does not take yet.
    Declined,
}

#[inline]
fn accepts(app: &App, ask: &Ask, node: &Node, level: Locality, tags: &TagIndex) -> bool {
    ask.admits(app, node, tags)
        && ask
            .binding_preferences()
            .is_none_or(|preferences| preferences.accepts(node.host, node.rack, level))
}

impl State {
    /// The least local placement that the ask takes now.
    #[inline]
    pub(crate) fn level(&self, ask: &Ask) -> Locality {
        ask.binding_preferences()
            .map_or(Locality::Any, |preferences| preferences.level(ask.count, self.now))
    }

    /// Whether the ask would take this node, room aside.
    #[inline]
    pub(crate) fn accepts(&self, ask: &Ask, node: &Node, level: Locality) -> bool {
        accepts(&self.books.apps[ask.app], ask, node, level, &self.tags)
    }

    #[inline]
    pub(crate) fn choose_node(
        &mut self,
        key: AskKey,
        partition: PartitionId,
    ) -> Result<NodeKey, Miss> {
        let ask = &self.asks[key];
        let app = &self.books.apps[ask.app];
        let room = &mut self.nodes.free_indexes[partition.index()];
        let any = room.find(
            ask.shape,
            &self.shapes.all[ask.shape],
            self.books.settings.node_choice,
            |_| true,
        );
        let any = any.ok_or(Miss::NoRoom)?;
        let takes_any = ask.preferences.is_none()
            && ask.constraint().is_none()
            && ask.only_node().is_none()
            && !app.is_choosy()
            && self.suspicions.is_empty();
        if self.outlasts_a_booking(ask)
            && let Some(clear) = self.node_clear_of_bookings(key, partition)
        {
            return Ok(clear);
        }
        if takes_any {
            return Ok(any);
        }
        self.choose_with_care(key, partition, any).ok_or(Miss::Declined)
    }

    /// As [`Self::choose_node`], for an ask that has waited long enough, whatever its delays now say.
    pub(crate) fn choose_node_now(
        &mut self,
        key: AskKey,
        partition: PartitionId,
    ) -> Option<NodeKey> {
        match self.choose_node(key, partition) {
            Err(Miss::Declined) if self.asks[key].preferences.is_some() => {
                let ask = &self.asks[key];
                let takes = |node| {
                    accepts(
                        &self.books.apps[ask.app],
                        ask,
                        &self.nodes.all[node],
                        Locality::Any,
                        &self.tags,
                    )
                };
                let (shape, choice) =
                    (&self.shapes.all[ask.shape], self.books.settings.node_choice);
                self.nodes.free_indexes[partition.index()].find(ask.shape, shape, choice, takes)
            }
            chosen => chosen.ok(),
        }
    }

    fn choose_with_care(
        &mut self,
        key: AskKey,
        partition: PartitionId,
        any: NodeKey,
    ) -> Option<NodeKey> {
        let ask = &self.asks[key];
        if let Some(only) = ask.only_node() {
            return self.nodes.free_indexes[partition.index()]
                .fits_on(only, &ask.size)
                .then_some(only);
        }
        let mut any = any;
        if ask.constraint().is_some()
            && ask.preferences.is_none()
            && ask.partition == partition
            && !self.accepts(ask, &self.nodes.all[any], Locality::Any)
        {
            any = self.search_by_constraint(key, partition)?;
        }
        if self.asks[key].preferences.is_some() {
            if let Some(node) = self.choose_host(key, partition) {
                return Some(node);
            }
            self.start_delays(key, partition);
            let level = self.level(&self.asks[key]);
            if level == Locality::Node {
                return None;
            }
            let in_rack = self.choose_named(key, partition, Locality::Rack);
            if in_rack.is_some() || level == Locality::Rack {
                return in_rack;
            }
        }
        let ask = &self.asks[key];
        let (app, nodes) = (&self.books.apps[ask.app], &self.nodes.all);
        let takes = |node: NodeKey| accepts(app, ask, &nodes[node], Locality::Any, &self.tags);
        let mistrust = |node: NodeKey| self.mistrust(ask, node);
        if takes(any) && mistrust(any) == 0 {
            return Some(any);
        }
        if ask.purpose != Purpose::Task && self.has_mistrust(app) {
            let fitting = self.nodes.free_indexes[partition.index()].fitting(&ask.size);
            let taken = fitting.filter(|&(node, _)| takes(node)).take(MAX_COMPARED);
            let best = taken.min_by_key(|&(node, room)| (mistrust(node), Reverse(room.memory())));
            return best.map(|(node, _)| node);
        }
        let (room, shape) =
            (&mut self.nodes.free_indexes[partition.index()], &self.shapes.all[ask.shape]);
        room.find(ask.shape, shape, self.books.settings.node_choice, takes)
    }

    /// Starts the locality delays of an ask that has just declined a node, unless they are running.
    pub(crate) fn start_delays(&mut self, key: AskKey, partition: PartitionId) {
        let (settings, nodes) =
            (&self.books.settings, self.books.partitions[partition.index()].usable_nodes);
        let [node_delay, mut rack_delay] = [settings.node_delay, settings.rack_delay]
            .map(|delay| delay.millis(nodes, settings.heartbeat_interval));
        // As on YARN, offers are counted no further than one from each node, over both delays.
        if let (Delay::Offers(_), Delay::Offers(_)) = (settings.node_delay, settings.rack_delay) {
            rack_delay = rack_delay.min(settings.heartbeat_interval.saturating_sub(node_delay));
        }
        if let Some(preferences) = &mut self.asks[key].preferences {
            preferences.start_delays(self.now, node_delay, rack_delay);
        }
    }

    /// An ask that names many hosts goes over them in vain only once, and then over the nodes that have grown since.
    fn choose_host(&mut self, key: AskKey, partition: PartitionId) -> Option<NodeKey> {
        let (ask, log) = (&self.asks[key], &self.nodes.log);
        let (hosts, end) = (&ask.preferences.as_ref()?.hosts, log.end);
        if ask.partition != partition {
            return self.choose_named(key, partition, Locality::Node);
        }
        let is_recent =
            |&from: &u64| from >= log.start() && end - from < hosts.by_place.len() as u64 / 4;
        let (found, in_vain_until) = if let Some(from) = hosts.in_vain_until.filter(is_recent) {
            let room = &self.nodes.free_indexes[partition.index()];
            let takes = |node: NodeKey| {
                room.fits_on(node, &ask.size)
                    && self.accepts(ask, &self.nodes.all[node], Locality::Node)
            };
            log.search(from, takes)
        } else if let Some(node) = self.choose_named(key, partition, Locality::Node) {
            return Some(node);
        } else {
            (None, end)
        };
        let hosts = &mut self.asks[key].preferences.as_mut()?.hosts;
        hosts.in_vain_until = (hosts.by_place.len() >= MANY_HOSTS).then_some(in_vain_until);
        found
    }

    /// A node with room on one of the hosts, or in one of the racks, that the ask names.
    fn choose_named(
        &mut self,
        key: AskKey,
        partition: PartitionId,
        level: Locality,
    ) -> Option<NodeKey> {
        let ask = &self.asks[key];
        let (app, preferences) = (&self.books.apps[ask.app], ask.preferences.as_ref()?);
        let Nodes { all: nodes, free_indexes, places, .. } = &mut self.nodes;
        let (room, bit) = (&mut free_indexes[partition.index()], self.shapes.all[ask.shape].bit);
        // Search from whichever side is cheaper: the few nodes with room, or the nodes that were named.
        let is_host = level == Locality::Node;
        let (named, cost_each) =
            if is_host { (&preferences.hosts, 32) } else { (&preferences.racks, 128) };
        if room.fits_on_few(ask.shape, named.by_place.len() * cost_each) {
            let may_name = named.sieve();
            let takes = |node, [host, rack]: [_; 2]| {
                preferences.accepts(host, rack, level) && ask.admits(app, &nodes[node], &self.tags)
            };
            return room.first_of_few(
                ask.shape,
                |places| may_name(places[usize::from(!is_host)]),
                takes,
            );
        }
        named.open().find_map(|key| {
            // A large job's remaining places are mostly full, and are passed again at every grant.
            if room.is_lacking(key, bit) {
                return None;
            }
            let place = &mut places.all[key];
            let (start, mut has_room) = (place.cursor.min(place.nodes.len()), false);
            let found = (start..place.nodes.len()).chain(0..start).find(|&at| {
                let fits = room.fits_on(place.nodes[at], &ask.size);
                has_room |= fits;
                fits && ask.admits(app, &nodes[place.nodes[at]], &self.tags)
            });
            if !has_room {
                room.note_lacking(key, bit);
            }
            let found = found?;
            place.cursor = found + 1;
            Some(place.nodes[found])
        })
    }
}
