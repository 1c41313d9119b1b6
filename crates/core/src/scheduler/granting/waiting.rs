//! Asks that have been set aside, and what brings each back. Nothing that waits is looked at until its cause changes.

use std::collections::{BTreeMap, BTreeSet};

use crate::ask::{Group, ListingState, Purpose};
use crate::ranking::{Lane, Mask, Position};
use crate::scheduler::State;
use crate::shapes::SHARED_BIT;
use crate::{
    AppKey, AskKey, Blocked, Child, Claim, Locality, NodeKey, PartitionId, QueueId, Scheduler,
    ShapeKey, Timer,
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Waiting {
    /// Asks to wake when their shape comes to fit on any node of the partition.
    for_any_node: BTreeMap<(PartitionId, ShapeKey), BTreeSet<AskKey>>,
    /// The number of listings that are watching.
    watching: usize,
    leaves_with_groups: BTreeSet<QueueId>,
    /// Leaves whose groups are due to be looked at.
    woken: Vec<QueueId>,
    /// Nodes whose room was offered to only some of those who wait for their rack.
    partly_offered: Vec<NodeKey>,
}

impl State {
    /// Moves a listing to another state.
    pub(crate) fn list_as(&mut self, key: AskKey, listing: usize, state: ListingState) {
        let old = std::mem::replace(&mut self.asks[key].listings[listing].state, state);
        if old != state {
            self.register(key, listing, old, false);
            self.register(key, listing, state, true);
        }
        let ask = &self.asks[key];
        let bit = if ask.gang { SHARED_BIT } else { self.shapes.all[ask.shape].bit };
        let may_hold = listing == 0 && !ask.resting && self.books.settings.hold_fraction > 0.0;
        let mask = match state {
            ListingState::Ready if may_hold => Mask { room: bit, hold: bit & !SHARED_BIT },
            ListingState::Ready => Mask { room: bit, hold: 0 },
            ListingState::Watching { patient: false, .. } if may_hold => {
                Mask { room: 0, hold: SHARED_BIT }
            }
            _ => Mask::default(),
        };
        self.mark(key, listing, mask);
    }

    /// Adds the listing to, or removes it from, the lists that go with `state`.
    fn register(&mut self, key: AskKey, listing: usize, state: ListingState, add: bool) {
        let ask = &self.asks[key];
        match state {
            ListingState::Idle | ListingState::Ready => {}
            ListingState::Grouped(group, position) => {
                let app = &mut self.books.apps[ask.app];
                toggle(&mut app.grouped, key, add);
                let groups = &mut self.books.queues[app.queue].groups;
                toggle_in(groups, group, (position, ask.position(key)), add);
                toggle(&mut self.waiting.leaves_with_groups, app.queue, !groups.is_empty());
            }
            ListingState::Watching { level, patient } => {
                self.waiting.watching =
                    if add { self.waiting.watching + 1 } else { self.waiting.watching - 1 };
                if level == Locality::Any {
                    toggle_in(
                        &mut self.waiting.for_any_node,
                        (ask.listings[listing].lane.partition(), ask.shape),
                        key,
                        add,
                    );
                } else if let Some(preferences) =
                    ask.preferences.as_ref().filter(|_| level == Locality::Rack)
                {
                    let still_watches =
                        add || ask.listings.iter().any(|listing| listing.state == state);
                    for &rack in preferences.racks.by_place.keys() {
                        let rack = &mut self.nodes.places.all[rack];
                        if patient {
                            toggle(&mut rack.patient, (ask.shape, key), still_watches);
                        } else {
                            toggle(&mut rack.watchers, key, still_watches);
                        }
                    }
                }
            }
        }
    }

    #[inline]
    pub(crate) fn wake_leaf(&mut self, leaf: QueueId) {
        let queue = &mut self.books.queues[leaf];
        if !queue.groups.is_empty() && !std::mem::replace(&mut queue.woken, true) {
            self.waiting.woken.push(leaf);
        }
    }

    /// Puts every grouped ask back in its application's ranking, before the queues' rankings are rebuilt.
    pub(crate) fn disband_groups(&mut self) {
        for leaf in self.waiting.leaves_with_groups.clone() {
            let members = self.books.queues[leaf].groups.values().flatten();
            for ask in members.map(|(_, ask)| AskKey(ask.key())).collect::<Vec<_>>() {
                self.list_as(ask, 0, ListingState::Ready);
            }
        }
        self.waiting.woken.clear();
        for queue in self.books.queues.values_mut() {
            queue.woken = false;
            queue.capped_leaves.clear();
        }
    }

    #[inline]
    pub(crate) fn group_of(&self, key: AskKey) -> Group {
        let ask = &self.asks[key];
        let (queue_user, is_master) =
            (self.books.apps[ask.app].queue_user, ask.purpose == Purpose::Master);
        let alone = self.minds_booked_room(self.books.apps[ask.app].queue).then_some(key);
        Group {
            queue_user,
            partition: ask.partition,
            shape: ask.shape,
            unit: ask.unit(),
            is_master,
            alone,
        }
    }

    fn note_cap(&mut self, leaf: QueueId, blocked: Blocked) {
        let under = match blocked {
            Blocked::QueueMax(limit) => limit.queue,
            Blocked::BookedRoom(_) => QueueId::ROOT,
            _ => return,
        };
        let capped = &mut self.books.queues[under].capped_leaves;
        if !capped.contains(&leaf) {
            capped.push(leaf);
        }
    }
}

impl Scheduler {
    /// Whether the queues' maximums and the policy let this ask have its next grant.
    #[inline]
    pub(crate) fn check_limits(&self, key: AskKey) -> Result<(), Blocked> {
        self.with_claim(key, |claim| {
            self.state
                .books
                .check_maximums(claim.queue, claim.partition, claim.size)
                .map_err(Blocked::QueueMax)?;
            self.state.check_booked_room(key, claim.size)?;
            self.ask_policy(claim)
        })
    }

    #[inline]
    pub(crate) fn with_claim<T>(&self, key: AskKey, judge: impl FnOnce(&Claim<'_>) -> T) -> T {
        let ask = &self.state.asks[key];
        let app = &self.state.books.apps[ask.app];
        let size = if ask.gang { &ask.size.times(ask.count.into()) } else { &ask.size };
        let is_master = ask.purpose == Purpose::Master;
        judge(&Claim {
            queue: app.queue,
            queue_user: app.queue_user,
            partition: ask.partition,
            size,
            is_master,
        })
    }

    /// What has been booked is not for the policy, or for a user's maximum, to refuse.
    #[inline]
    pub(crate) fn ask_policy(&self, claim: &Claim<'_>) -> Result<(), Blocked> {
        if !self.state.booked.is_empty() && self.is_booked(claim) {
            return Ok(());
        }
        if self.state.books.settings.caps_users() {
            self.state.books.check_user_cap(claim)?;
        }
        self.policy.may_grant(&self.state.books, claim)
    }

    fn is_booked(&self, claim: &Claim<'_>) -> bool {
        let queue = &self.state.books.queues[claim.queue];
        claim.partition == PartitionId::DEFAULT && queue.unmet_booking().is_some()
    }

    /// Takes an ask that a limit refused out of the running.
    pub(crate) fn set_aside(&mut self, key: AskKey, blocked: Blocked) {
        let ask = &self.state.asks[key];
        let (app, lane, bit) =
            (ask.app, Lane::own(ask.partition), ask.listings[0].mask.room & !SHARED_BIT);
        if let Blocked::QueueMax(limit) = blocked
            && bit != 0
            && self.state.books.check_maximum(limit.queue, ask.partition, &ask.size).is_err()
        {
            self.state.books.queues[limit.queue].rankings[lane.index()].at_max |= bit;
            return self.relist_path(limit.queue, lane);
        }
        let state = ListingState::Grouped(
            self.state.group_of(key),
            self.position_of(app, lane.partition()),
        );
        self.state.list_as(key, 0, state);
        self.state.note_cap(self.state.books.apps[app].queue, blocked);
        self.relist_after_leaving(app, lane);
    }

    /// Has an ask wait for room on the nodes that it will take, and for its locality delay to pass.
    pub(crate) fn watch(&mut self, key: AskKey, lane: Lane) {
        let (ask, now) = (&self.state.asks[key], self.state.now);
        let level = self.state.level(ask);
        let until = ask
            .binding_preferences()
            .and_then(|preferences| preferences.next_relaxation(ask.count, now));
        let (app, listing) = (ask.app, ask.listing_in(lane));
        if let (Some(until), Some(preferences)) = (until, &mut self.state.asks[key].preferences)
            && preferences.timer.replace(until) != Some(until)
        {
            self.state.timers.insert((until, Timer::Relax(key)));
        }
        self.state.list_as(
            key,
            listing,
            ListingState::Watching { level, patient: until.is_some() },
        );
        self.relist_after_leaving(app, lane);
    }

    /// An ask that steps out of line may have been the one sent ahead by its group, so the next in that group is due.
    fn relist_after_leaving(&mut self, app: AppKey, lane: Lane) {
        self.relist(app, lane);
        self.state.wake_leaf(self.state.books.apps[app].queue);
    }

    fn position_of(&self, app: AppKey, partition: PartitionId) -> Position {
        Position::new(self.policy.rank(&self.state.books, Child::App(app), partition), app.0)
    }

    /// Moves an application's grouped asks to its new rank.
    pub(crate) fn regroup(&mut self, app: AppKey, partition: PartitionId) {
        if self.state.stale {
            return;
        }
        let position = self.position_of(app, partition);
        let in_partition =
            self.state.books.apps[app].grouped.iter().filter_map(|&key| {
                match self.state.asks[key].listings[0].state {
                    ListingState::Grouped(group, old) if group.partition == partition => {
                        Some((key, group, old))
                    }
                    _ => None,
                }
            });
        let moved: Vec<_> = in_partition.take_while(|&(_, _, old)| old != position).collect();
        for (key, group, _) in moved {
            self.state.list_as(key, 0, ListingState::Grouped(group, position));
        }
    }

    /// Sends ahead the first ask of each group, in the woken leaves, that its limits now allow. Its fate wakes the leaf again.
    #[inline]
    pub(crate) fn review_groups(&mut self) {
        let state = &mut self.state;
        if std::mem::take(&mut state.dirty.wake_all) {
            state.dirty.woken.extend(&state.waiting.leaves_with_groups);
        }
        while let Some(leaf) = state.dirty.woken.pop() {
            if state.books.queues.get(leaf).is_some() {
                state.wake_leaf(leaf);
            }
        }
        while let Some(leaf) = self.state.waiting.woken.pop() {
            self.review_leaf(leaf);
        }
    }

    fn review_leaf(&mut self, leaf: QueueId) {
        let queue = &mut self.state.books.queues[leaf];
        queue.woken = false;
        let firsts =
            queue.groups.values().filter_map(BTreeSet::first).map(|(_, ask)| AskKey(ask.key()));
        for key in firsts.collect::<smallvec::SmallVec<[_; 8]>>() {
            match self.check_limits(key) {
                Ok(()) => self.wake(key, 0),
                Err(blocked) => self.state.note_cap(leaf, blocked),
            }
        }
    }

    fn wake(&mut self, key: AskKey, listing: usize) {
        self.state.list_as(key, listing, ListingState::Ready);
        let ask = &self.state.asks[key];
        self.relist(ask.app, ask.listings[listing].lane);
    }

    /// Wakes the listings of an ask that are watching.
    pub(crate) fn stop_watching(&mut self, key: AskKey) {
        self.state.holds.loan_review.is_stirred = true;
        for listing in 0..self.state.asks[key].listings.len() {
            if matches!(self.state.asks[key].listings[listing].state, ListingState::Watching { .. })
            {
                self.wake(key, listing);
            }
        }
    }

    /// Wakes the asks that could use what a node now has.
    #[inline]
    pub(crate) fn wake_watchers(&mut self, key: NodeKey) {
        let state = &self.state;
        if state.waiting.watching == 0 {
            return;
        }
        let node = &state.nodes.all[key];
        let available = node.available();
        let shapes = state
            .waiting
            .for_any_node
            .range((node.partition, ShapeKey(0))..=(node.partition, ShapeKey(u32::MAX)));
        let for_any = shapes
            .filter(|((_, shape), _)| state.shapes.all[*shape].size.fits_in(&available))
            .map(|(_, asks)| asks);
        let here = [node.host, node.rack].map(|place| &state.nodes.places.all[place].watchers);
        let waits_for_it = |key: AskKey| {
            let ask = &state.asks[key];
            let listing = ask.listings.iter().position(|listing| {
                matches!(listing.state, ListingState::Watching { .. })
                    && listing.lane.partition() == node.partition
            })?;
            (ask.size.fits_in(&available) && state.accepts(ask, node, state.level(ask)))
                .then_some((key, listing))
        };
        let watchers = here.into_iter().chain(for_any).flatten();
        let mut woken: smallvec::SmallVec<[_; 8]> =
            watchers.filter_map(|&key| waits_for_it(key)).collect();

        let patient = &state.nodes.places.all[node.rack].patient;
        let (mut next, mut some_sleep_on) = (patient.first(), false);
        while let Some(&(shape, _)) = next {
            let room_for = state.shapes.all[shape].size.times_in(&available) as usize;
            if room_for > 0 {
                let of_shape = patient.range((shape, AskKey(0))..=(shape, AskKey(u32::MAX)));
                let before = woken.len();
                woken.extend(of_shape.filter_map(|&(_, key)| waits_for_it(key)).take(room_for));
                some_sleep_on |= woken.len() - before == room_for;
            }
            next = patient.range((ShapeKey(shape.0 + 1), AskKey(0))..).next();
        }
        self.state.waiting.partly_offered.extend(some_sleep_on.then_some(key));
        for (ask, listing) in woken {
            self.wake(ask, listing);
        }
    }

    /// Offers what those who were woken have left to those who were not. Returns whether anything may have changed.
    pub(crate) fn offer_leftovers(&mut self) -> bool {
        let nodes = std::mem::take(&mut self.state.waiting.partly_offered);
        for &node in &nodes {
            if self.state.nodes.all.get(node).is_some() {
                self.wake_watchers(node);
            }
        }
        !nodes.is_empty()
    }
}

fn toggle<T: Ord>(set: &mut BTreeSet<T>, value: T, add: bool) {
    if add {
        set.insert(value);
    } else {
        set.remove(&value);
    }
}

/// Adds to or removes from one set of a map that holds no empty sets.
pub(crate) fn toggle_in<K: Ord + Copy, T: Ord>(
    sets: &mut BTreeMap<K, BTreeSet<T>>,
    key: K,
    value: T,
    add: bool,
) {
    let set = sets.entry(key).or_default();
    toggle(set, value, add);
    if set.is_empty() {
        sets.remove(&key);
    }
}
