//! Room that a node has gained is offered to one watcher at a time, the first in the policy's order. The others stay as they are.

use std::cmp::Ordering;

use smallvec::SmallVec;

use super::read_ahead::BATCH;
use super::waiting::Watcher;
use crate::ask::ListingState;
use crate::need::Supply;
use crate::nodes::Node;
use crate::ranking::Lane;
use crate::scheduler::State;
use crate::{AskKey, MEMORY, NodeKey, QueueId, Resources, Scheduler, ShapeKey};

/// After so many were woken and took nothing, all who are left are woken at once, since each offer searches afresh.
const MAX_VAIN_OFFERS: u32 = 8;

/// How closely the takers are sought.
#[derive(Clone, Copy, PartialEq)]
enum Search {
    /// Those who may be able to use the node: all who are easily found, and the first of each longer list.
    Quick,
    /// The same, but only those who surely can.
    Sure,
    All,
}

#[derive(Clone, Copy)]
enum Among<'a> {
    All,
    /// Those whose offers have waited for this queue's turn.
    Deferred(QueueId, &'a [AskKey]),
}

struct Takers {
    search: Search,
    found: SmallVec<[AskKey; 8]>,
    /// Whether a list was left before its end.
    are_more: bool,
}

impl Scheduler {
    #[inline]
    pub(crate) fn make_offers(&mut self) {
        while !self.state.waiting.to_offer.is_empty() {
            let to_offer = &mut self.state.waiting.to_offer;
            let batch: SmallVec<[_; BATCH]> =
                to_offer.drain(to_offer.len().saturating_sub(BATCH)..).rev().collect();
            self.state.read_ahead_of_offers(&batch);
            for node in batch {
                while self.offer(node, Among::All) {}
            }
        }
    }

    /// Makes the offers that wait for a queue of the ask that is first in line. Returns whether anybody was woken.
    #[inline]
    pub(super) fn offer_on_arrival(&mut self, first: AskKey) -> bool {
        let State { waiting, books, asks, .. } = &self.state;
        if waiting.deferred.is_empty() {
            return false;
        }
        let path: SmallVec<[_; 8]> = books.path(books.apps[asks[first].app].queue).collect();
        path.into_iter().rev().any(|queue| self.offer_in(queue))
    }

    #[inline]
    fn offer_in(&mut self, queue: QueueId) -> bool {
        let wakes = self.state.effort.wakes;
        while let Some((node, asks)) = self.state.waiting.deferred.take(queue) {
            while self.offer(node, Among::Deferred(queue, &asks)) {}
        }
        self.state.effort.wakes > wakes
    }

    /// Offers what is left to those whose turn has not come. Returns whether anything may have changed.
    pub(crate) fn offer_leftovers(&mut self) -> bool {
        let mut has_woken = false;
        while let Some(queue) = self.state.waiting.deferred.next_queue() {
            has_woken |= self.offer_in(queue);
        }
        let State { waiting, nodes, .. } = &mut self.state;
        for key in waiting.partly_offered.drain(..) {
            if nodes.all.get(key).is_some() {
                nodes.all[key].is_partly_offered = false;
                waiting.to_offer.push(key);
            }
        }
        has_woken || !waiting.to_offer.is_empty()
    }

    /// Wakes the node's first taker, of those whose offer cannot be put off.
    /// Returns whether a limit is in its way, so that the next must be woken as well.
    fn offer(&mut self, key: NodeKey, among: Among<'_>) -> bool {
        let node = self.state.nodes.all.get(key).filter(|_| self.state.waiting.watching > 0);
        let Some(available) = node.map(Node::available).filter(|it| !it.is_zero()) else {
            return false;
        };
        if self.state.nodes.all[key].vain_offers >= MAX_VAIN_OFFERS {
            for ask in self.takers(key, &available, Search::All, among).found {
                let listing = self.state.listing_that_takes(ask, &self.state.nodes.all[key]);
                listing.into_iter().for_each(|listing| self.state.wake(ask, listing));
            }
            self.follow_marks();
            return false;
        }
        // The first nearly always takes it, and then the others need not be looked at closely.
        let mut search = Search::Quick;
        let (ask, listing, is_alone) = loop {
            let takers = self.takers(key, &available, search, among);
            let node = &self.state.nodes.all[key];
            let first = takers.found.iter().copied().min_by(|&a, &b| self.order_on(node, [a, b]));
            let Some(ask) = first else { return false };
            self.state.read_ahead_of_grant(ask);
            if let Some(listing) = self.state.listing_that_takes(ask, node) {
                break (ask, listing, takers.found.len() == 1 && !takers.are_more);
            }
            search = Search::Sure;
        };
        self.state.wake(ask, listing);
        self.follow_marks();
        if is_alone {
            return false;
        }
        self.state.nodes.all[key].vain_offers += 1;
        if listing == 0 && self.check_limits(ask).is_err() {
            return true;
        }
        self.state.asks[ask].woken_for = Some(key);
        if !std::mem::replace(&mut self.state.nodes.all[key].is_partly_offered, true) {
            self.state.waiting.partly_offered.push(key);
        }
        false
    }

    fn takers(
        &mut self,
        key: NodeKey,
        available: &Resources,
        search: Search,
        among: Among<'_>,
    ) -> Takers {
        let state = &mut self.state;
        let mut takers = Takers { search, found: SmallVec::new(), are_more: false };
        let under = match among {
            Among::All => {
                state.find_watchers(key, available, &mut takers);
                QueueId::ROOT
            }
            Among::Deferred(queue, asks) => {
                let takes =
                    |&ask: &AskKey| state.is_taker(ask, &state.nodes.all[key], available, search);
                takers.found.extend(asks.iter().copied().filter(takes));
                queue
            }
        };
        if search != Search::All && self.policy.ranks_queues_alone() {
            takers.found.retain(|&mut ask| !state.defer_offer(ask, key, under));
        }
        // Each of these stands for others, who are found only through it, so none is put off.
        if let Among::All = among {
            self.state.find_patient(key, available, &mut takers);
            self.find_anywhere(key, available, &mut takers);
        }
        takers
    }

    /// As a round serves them: bookings, then the partition's own asks, then those that borrow.
    fn order_on(&self, node: &Node, asks: [AskKey; 2]) -> Ordering {
        let state = &self.state;
        let watchers = asks.map(|ask| &state.waiting.watchers[ask.index()]);
        let [own, others] =
            watchers.map(|it| (it.partition != node.partition, !state.is_booked(it.leaf)));
        own.cmp(&others)
            .then_with(|| self.compare(asks, watchers.map(|it| it.leaf), node.partition))
    }

    /// Adds the first of those who would take any node, in each part of the tree that is served by itself.
    fn find_anywhere(&mut self, key: NodeKey, available: &Resources, takers: &mut Takers) {
        let state = &mut self.state;
        let partition = state.nodes.all[key].partition;
        let rankings = &state.books.queues[QueueId::ROOT].rankings;
        if Lane::both(partition).all(|lane| rankings[lane.index()].mask().need.is_none()) {
            return;
        }
        state.nodes.free_indexes[partition.index()].tighten();
        let (state, books) = (&self.state, &self.state.books);
        let (node, index) = (&state.nodes.all[key], &state.nodes.free_indexes[partition.index()]);
        let supply = match books.settings.memory_only {
            true => Supply::new(
                available,
                &Resources::unlimited(books.types.count()).with(MEMORY, index.total.memory()),
            ),
            false => Supply::new(available, &index.total),
        };
        // The shapes that have been counted to the end, with how many fit.
        let mut counted = SmallVec::<[(ShapeKey, u64); 8]>::new();
        let mut has_room_for_all = |key: AskKey| {
            let (ask, wanted) = (&state.asks[key], u64::from(state.asks[key].unit()));
            let known = counted.iter().find(|it| it.0 == ask.shape).map(|it| it.1);
            let room = known.unwrap_or_else(|| index.room_for(&ask.size, wanted));
            counted.extend((known.is_none() && room < wanted).then_some((ask.shape, room)));
            room >= wanted
        };
        let mut visit = |key: AskKey| {
            let takes = state.may_take(key, available)
                && state.listing_that_takes(key, node).is_some()
                && (!state.asks[key].gang || has_room_for_all(key));
            takers.found.extend(takes.then_some(key));
            takers.are_more |= takes;
            takes && takers.search != Search::All
        };
        for &from in state.booked.iter().chain([&QueueId::ROOT]) {
            for lane in Lane::both(partition) {
                books.visit_suited(
                    from,
                    lane,
                    &supply,
                    self.policy.ranks_across_queues(),
                    &mut visit,
                );
            }
        }
    }
}

impl State {
    /// Whether the ask may have been passed over for room that is still on offer.
    pub(crate) fn may_have_missed_offer(&self, key: AskKey) -> bool {
        let listing = &self.asks[key].listings[0];
        matches!(listing.state, ListingState::Watching { .. })
            && listing.seen < self.nodes.log.end
            && !(self.waiting.partly_offered.is_empty() && self.waiting.deferred.is_empty())
    }

    /// For a queue that may have left the line, to which the walk would then never come.
    #[inline]
    pub(super) fn take_back_offers(&mut self, queue: QueueId) {
        while let Some((node, _)) = self.waiting.deferred.take(queue) {
            self.waiting.to_offer.push(node);
        }
    }

    /// Puts the offer off if one of the ask's queues below `under` is in line for its shape, and returns whether it did.
    #[inline]
    fn defer_offer(&mut self, key: AskKey, node: NodeKey, under: QueueId) -> bool {
        let Watcher { partition, shape, leaf, .. } = self.waiting.watchers[key.index()];
        let (lane, bit) = (Lane::own(partition), self.shapes.all[shape].bit);
        let is_in_line =
            |&id: &QueueId| self.books.queues[id].rankings[lane.index()].mask().room & bit != 0;
        // A booking is served apart from its parents, and a borrower in another lane.
        partition == self.nodes.all[node].partition
            && (self.booked.is_empty() || self.books.queues[leaf].spec.booking.is_none())
            && (self.books.path(leaf).take_while(|&id| id != under).find(is_in_line))
                .is_some_and(|queue| self.waiting.deferred.add(queue, (node, key)))
    }

    #[inline]
    pub(super) fn is_booked(&self, leaf: QueueId) -> bool {
        !self.booked.is_empty() && self.books.queues[leaf].unmet_booking().is_some()
    }

    #[inline]
    fn may_take(&self, key: AskKey, available: &Resources) -> bool {
        let watcher = self.waiting.watchers.get(key.index());
        watcher
            .is_some_and(|it| it.listings > 0 && self.shapes.all[it.shape].size.fits_in(available))
    }

    /// None does if the ask has found no node since this one grew, whatever its reason was.
    fn listing_that_takes(&self, key: AskKey, node: &Node) -> Option<usize> {
        let ask = &self.asks[key];
        ask.listings.iter().position(|listing| {
            listing.lane.partition() == node.partition
                && listing.seen <= node.grown_at
                && matches!(listing.state, ListingState::Watching { level, .. } if self.accepts(ask, node, level))
        })
    }

    #[inline]
    fn is_taker(&self, key: AskKey, node: &Node, available: &Resources, search: Search) -> bool {
        self.may_take(key, available)
            && (search == Search::Quick || self.listing_that_takes(key, node).is_some())
    }

    /// Adds all who watch the node's host or rack.
    fn find_watchers(&self, key: NodeKey, available: &Resources, takers: &mut Takers) {
        let (node, search) = (&self.nodes.all[key], takers.search);
        for place in [node.host, node.rack] {
            let watchers = self.nodes.places.all[place].watchers.0.iter().copied();
            takers
                .found
                .extend(watchers.filter(|&ask| self.is_taker(ask, node, available, search)));
        }
    }

    /// Of the many who wait for the node's rack and will soon settle for less, any one of each shape is enough.
    fn find_patient(&mut self, key: NodeKey, available: &Resources, takers: &mut Takers) {
        let (node, places, search) = (&self.nodes.all[key], &self.nodes.places.all, takers.search);
        let (mut rest, mut gone) = (&places[node.rack].patient.0[..], SmallVec::<[_; 8]>::new());
        while let Some(&(shape, _)) = rest.first() {
            let of_shape;
            (of_shape, rest) = rest.split_at(rest.partition_point(|it| it.0 == shape));
            if !self.shapes.all[shape].size.fits_in(available) {
                continue;
            }
            let mut asks = of_shape.iter().map(|&(_, ask)| ask);
            let waiting = asks.by_ref().filter(|&ask| {
                let is_patient = self.waiting.watchers[ask.index()].patient > 0;
                if !is_patient && self.asks[ask].woken_for.is_none() {
                    gone.push((shape, ask));
                }
                is_patient && self.is_taker(ask, node, available, search)
            });
            takers.found.extend(waiting.take(if search == Search::All { usize::MAX } else { 1 }));
            takers.are_more |= asks.len() > 0;
        }
        let rack = node.rack;
        for (shape, ask) in gone {
            self.nodes.places.all[rack].patient.remove((shape, ask));
            if let Some(preferences) = &mut self.asks[ask].preferences {
                preferences.is_at_all_racks = false;
            }
        }
    }
}
