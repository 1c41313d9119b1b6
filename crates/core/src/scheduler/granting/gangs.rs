//! Gangs: asks that are granted whole or not at all.
//!
//! A gang that is overtaken holds room for all its containers. Only one gang in a partition does so at a time, so no two
//! can each keep part of what the other needs.

use crate::ranking::Lane;
use crate::scheduler::State;
use crate::{AskKey, NodeChoice, NodeKey, Resources, Scheduler};

/// The gang has room, but must wait for victims under the same limit.
pub(crate) struct Limited;

impl Scheduler {
    pub(crate) fn try_gang(&mut self, key: AskKey, yields_to_holds: bool) {
        self.state.earmark_against(key);
        let ask = &self.state.asks[key];
        self.state.nodes.free_indexes[ask.partition.index()].tighten();
        let room = &self.state.nodes.free_indexes[ask.partition.index()];
        let rooms = room.fitting(&ask.size).map(|(node, available)| (node, available.clone()));
        match self.state.spread_gang(key, rooms) {
            Some(nodes) if yields_to_holds && self.hold_for_overtaken(key, nodes[0]) => {}
            Some(nodes) => nodes.into_iter().for_each(|node| self.grant(key, node)),
            None => self.watch(key, Lane::own(self.state.asks[key].partition)),
        }
    }

    pub(crate) fn hold_for_gang(&mut self, key: AskKey) {
        let state = &self.state;
        let ask = &state.asks[key];
        let mut gangs = state.holds.gangs.iter().copied();
        if let Some(other) = gangs.find(|&other| state.asks[other].partition == ask.partition) {
            let outranks = self.outranks_gang(key, other);
            self.state.holds.gangs_put_off += u32::from(!outranks);
            if !(outranks && self.state.nearest_slots(key).is_some()) {
                return self.rest(key);
            }
            self.trim_holds(other, 0);
        }
        let state = &self.state;
        let timed = state.books.settings.backfill.then(|| state.earliest_slots(key)).flatten();
        let Some(slots) = timed.or_else(|| state.nearest_slots(key)) else { return self.rest(key) };
        slots.into_iter().for_each(|node| self.add_hold(key, node, None));
        let holds = self.state.asks[key].holds.clone();
        self.state.update_due(&holds);
    }

    /// Grants a gang that has holds, if they and the free room elsewhere are now enough.
    pub(crate) fn complete_gang(&mut self, key: AskKey) -> Result<(), Limited> {
        self.state.earmark_against(key);
        let oldest = self.state.asks[key].holds[0];
        let preempts = self.state.holds.all[oldest].eviction.is_some();
        if !preempts && self.state.is_far_from_whole(key) {
            return Ok(());
        }
        let state = &self.state;
        let ask = &state.asks[key];
        let open =
            state.nodes.in_partition(ask.partition).filter(|(_, node)| node.takes_containers());
        let rooms = open.map(|(node_key, node)| {
            let (mut own, mut others) = (Resources::ZERO, Resources::ZERO);
            for hold in node.holds.iter().map(|&hold| &state.holds.all[hold]) {
                if hold.ask == key {
                    own += &ask.size;
                } else if hold.eviction.is_some() || !preempts {
                    others += &state.asks[hold.ask].size;
                }
            }
            // Whoever else preempts here has victims of their own.
            let won = if preempts { own.min(&node.free()) } else { Resources::ZERO };
            (node_key, node.free().saturating_sub(&others).max(&won))
        });
        let Some(nodes) = state.spread_gang(key, rooms) else { return Ok(()) };
        if !state.limits_allow_converting(oldest) {
            return Err(Limited);
        }
        if !self.let_rival_in(oldest, &nodes) {
            self.trim_holds(key, 0);
            nodes.into_iter().for_each(|node| self.grant(key, node));
            // The next gang may hold now.
            self.rouse_resting();
        }
        Ok(())
    }
}

impl State {
    /// Whether a gang's held nodes and the room elsewhere are surely too little, which shows without going over all nodes.
    fn is_far_from_whole(&mut self, key: AskKey) -> bool {
        let ask = &self.asks[key];
        self.nodes.free_indexes[ask.partition.index()].tighten();
        let held = self.nodes_of(&ask.holds).into_iter().map(|(node, _)| &self.nodes.all[node]);
        let lacking = held.fold(u64::from(ask.count), |lacking, node| {
            lacking.saturating_sub(
                ask.size.times_in(&node.free()) - ask.size.times_in(&node.available()),
            )
        });
        self.nodes.free_indexes[ask.partition.index()].room_for(&ask.size, lacking) < lacking
    }

    /// A node for each of the gang's containers: room that is free now, then room on the nodes that are nearest to having more.
    fn nearest_slots(&self, key: AskKey) -> Option<Vec<NodeKey>> {
        let ask = &self.asks[key];
        let app = &self.books.apps[ask.app];
        let usable =
            self.nodes.in_partition(ask.partition).filter(|(_, node)| !app.rules_out(node));
        let mut nodes: Vec<_> =
            usable.map(|(key, node)| (key, node.available(), node.attainable())).collect();
        nodes.sort_by_key(|(_, available, _)| std::cmp::Reverse(available.memory()));
        let now = nodes.iter().map(|(key, available, _)| (*key, ask.size.times_in(available)));
        let later = nodes.iter().map(|(key, available, attainable)| {
            (*key, ask.size.times_in(attainable).saturating_sub(ask.size.times_in(available)))
        });
        let mut ration = self.ration(ask);
        let slots = now.chain(later).flat_map(|(node, count)| {
            (0..ration.take(&self.nodes.all[node], count)).map(move |_| node)
        });
        Some(slots.take(ask.count as usize).collect::<Vec<_>>())
            .filter(|it| it.len() == ask.count as usize)
    }

    /// A node for each of the gang's containers, if the rooms offered hold them all; clear of bookings if that can be.
    pub(crate) fn spread_gang(
        &self,
        key: AskKey,
        rooms: impl Iterator<Item = (NodeKey, Resources)>,
    ) -> Option<Vec<NodeKey>> {
        let ask = &self.asks[key];
        if !self.outlasts_a_booking(ask) {
            return self.spread_over(key, rooms);
        }
        let rooms: Vec<_> = rooms.collect();
        let clear = rooms.iter().map(|(it, room)| (*it, self.clear_of_bookings(ask, *it, room)));
        self.spread_over(key, clear).or_else(|| self.spread_over(key, rooms.into_iter()))
    }

    fn spread_over(
        &self,
        key: AskKey,
        rooms: impl Iterator<Item = (NodeKey, Resources)>,
    ) -> Option<Vec<NodeKey>> {
        let ask = &self.asks[key];
        let (app, wanted) = (&self.books.apps[ask.app], ask.count as usize);
        let rooms = rooms.filter(|(node, _)| !app.rules_out(&self.nodes.all[*node]));
        let counts = rooms.map(|(node, room)| (node, ask.size.times_in(&room)));
        let mut ration = self.ration(ask);
        let allowed = |(node, count): (NodeKey, u64)| {
            Some((node, ration.take(&self.nodes.all[node], count))).filter(|it| it.1 > 0)
        };
        let room_in = |counts: &[(NodeKey, u64)]| {
            counts.iter().fold(0u64, |sum, (_, count)| sum.saturating_add(*count))
        };
        let has_mistrust = self.has_mistrust(app);
        let mut counts: Vec<_> = if has_mistrust {
            let mut counts: Vec<_> = counts.collect();
            counts.sort_by_key(|&(node, _)| self.mistrust(ask, node));
            counts.into_iter().filter_map(allowed).collect()
        } else {
            counts.filter_map(allowed).take(wanted).collect()
        };
        if room_in(&counts) < wanted as u64 {
            return None;
        }
        if has_mistrust {
            let trusted = counts.partition_point(|&(node, _)| self.mistrust(ask, node) == 0);
            if room_in(&counts[..trusted]) >= wanted as u64 {
                counts.truncate(trusted);
            }
        }
        let mut nodes = Vec::with_capacity(wanted);
        let at_a_time =
            if self.books.settings.node_choice == NodeChoice::Pack { wanted as u64 } else { 1 };
        while nodes.len() < wanted {
            counts.retain_mut(|(node, count)| {
                let taken = at_a_time.min(*count).min((wanted - nodes.len()) as u64);
                nodes.extend((0..taken).map(|_| *node));
                *count -= taken;
                *count > 0
            });
        }
        Some(nodes)
    }
}
