//! Asks that have been set aside, and what brings each back. Nothing that waits is looked at until its cause changes.

use std::collections::{BTreeMap, BTreeSet};

use super::deferred::Deferred;
use crate::ask::{Group, ListingState, Purpose};
use crate::need::Need;
use crate::ranking::{Lane, Mask, Position};
use crate::scheduler::State;
use crate::shapes::{GANG_BIT, SHARED_BIT};
use crate::{
    AppKey, AskKey, Blocked, Child, Claim, Locality, NodeKey, PartitionId, QueueId, Scheduler,
    ShapeKey, Timer,
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Waiting {
    /// The number of listings that are watching.
    pub(super) watching: usize,
    /// By ask.
    pub(super) watchers: Vec<Watcher>,
    leaves_with_groups: BTreeSet<QueueId>,
    /// Leaves whose groups are due to be looked at.
    woken: Vec<QueueId>,
    /// Nodes whose room is to be offered before the next choice.
    pub(super) to_offer: Vec<NodeKey>,
    /// Nodes that may have more takers than have been woken.
    pub(super) partly_offered: Vec<NodeKey>,
    pub(super) deferred: Deferred,
}

/// What an offer must know of an ask, apart from it, so that those who do not get the node cost no cache miss.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Watcher {
    /// How many of its listings watch. The rest holds only while any does.
    pub(super) listings: u16,
    /// How many of those wait for a rack until their delay ends.
    pub(super) patient: u16,
    pub(super) partition: PartitionId,
    pub(super) shape: ShapeKey,
    pub(super) leaf: QueueId,
}

impl State {
    /// Moves a listing to another state.
    pub(crate) fn list_as(&mut self, key: AskKey, listing: usize, state: ListingState) {
        let old = std::mem::replace(&mut self.asks[key].listings[listing].state, state);
        if old != state {
            self.register(key, old, false);
            self.register(key, state, true);
        }
        let ask = &self.asks[key];
        let bit = if ask.gang { SHARED_BIT } else { self.shapes.all[ask.shape].bit };
        let may_hold = listing == 0 && !ask.resting && self.books.settings.hold_fraction > 0.0;
        let mask = match state {
            ListingState::Ready => Mask::new(bit, if may_hold { bit & !SHARED_BIT } else { 0 }),
            ListingState::Watching { level, patient } => {
                let kind = if ask.gang { GANG_BIT } else { SHARED_BIT };
                let need = (level == Locality::Any).then(|| Need::of(&ask.size, ask.unit()));
                let hold = if may_hold && !patient { kind } else { 0 };
                Mask { room: 0, hold, need: need.unwrap_or_default() }
            }
            ListingState::Idle | ListingState::Grouped(..) => Mask::default(),
        };
        self.mark(key, listing, mask);
    }

    /// Adds the listing to, or removes it from, the lists that go with `state`.
    fn register(&mut self, key: AskKey, state: ListingState, add: bool) {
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
                let watchers = &mut self.waiting.watchers;
                watchers.resize(watchers.len().max(self.asks.bound()), Watcher::default());
                let (watcher, step) = (&mut watchers[key.index()], if add { 1 } else { -1 });
                (watcher.partition, watcher.shape) = (ask.partition, ask.shape);
                watcher.leaf = self.books.apps[ask.app].queue;
                watcher.listings = watcher.listings.wrapping_add_signed(step);
                if level == Locality::Rack {
                    watcher.patient =
                        watcher.patient.wrapping_add_signed(if patient { step } else { 0 });
                    let still_watches = add || ask.listings.iter().any(|it| it.state == state);
                    self.watch_racks(key, patient, still_watches);
                }
            }
        }
    }

    fn watch_racks(&mut self, key: AskKey, patient: bool, watches: bool) {
        let ask = &mut self.asks[key];
        let Some(preferences) = &mut ask.preferences else { return };
        if patient && (!watches || std::mem::replace(&mut preferences.is_at_all_racks, true)) {
            return;
        }
        for rack in preferences.racks.by_place.places() {
            let rack = &mut self.nodes.places.all[rack];
            match (patient, watches) {
                (true, _) => rack.patient.insert((ask.shape, key)),
                (false, true) => rack.watchers.insert(key),
                (false, false) => rack.watchers.remove(key),
            }
        }
    }

    /// For an ask that is about to lose its shape.
    pub(crate) fn leave_racks(&mut self, key: AskKey) {
        let ask = &mut self.asks[key];
        let Some(preferences) = &mut ask.preferences else { return };
        preferences.is_at_all_racks = false;
        for rack in preferences.racks.by_place.places() {
            self.nodes.places.all[rack].patient.remove((ask.shape, key));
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

    pub(crate) fn wake(&mut self, key: AskKey, listing: usize) {
        self.effort.wakes += 1;
        self.list_as(key, listing, ListingState::Ready);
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
        if self.state.is_booked(claim.queue) && claim.partition == PartitionId::DEFAULT {
            return Ok(());
        }
        if self.state.books.settings.caps_users() {
            self.state.books.check_user_cap(claim)?;
        }
        self.policy.may_grant(&self.state.books, claim)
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
        let leaf = self.state.books.apps[app].queue;
        self.state.note_cap(leaf, blocked);
        self.state.wake_leaf(leaf);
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
        self.state.asks[key].listings[listing].seen = self.state.nodes.log.end;
        // It may have been the one sent ahead by its group, so the next in that group is due.
        self.state.wake_leaf(self.state.books.apps[app].queue);
    }

    fn position_of(&self, app: AppKey, partition: PartitionId) -> Position {
        Position::new(self.policy.rank(&self.state.books, Child::App(app), partition), app.0)
    }

    /// Moves an application's grouped asks to its new rank.
    pub(crate) fn regroup(&mut self, app: AppKey, partition: PartitionId) {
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
    /// Returns whether any leaf was woken.
    #[inline]
    pub(crate) fn review_groups(&mut self) -> bool {
        let state = &mut self.state;
        if std::mem::take(&mut state.dirty.wake_all) {
            state.dirty.woken.extend(&state.waiting.leaves_with_groups);
        }
        while let Some(leaf) = state.dirty.woken.pop() {
            if state.books.queues.get(leaf).is_some() {
                state.wake_leaf(leaf);
            }
        }
        let any = !state.waiting.woken.is_empty();
        while let Some(leaf) = self.state.waiting.woken.pop() {
            self.review_leaf(leaf);
        }
        any
    }

    fn review_leaf(&mut self, leaf: QueueId) {
        let queue = &mut self.state.books.queues[leaf];
        queue.woken = false;
        let firsts =
            queue.groups.values().filter_map(BTreeSet::first).map(|(_, ask)| AskKey(ask.key()));
        for key in firsts.collect::<smallvec::SmallVec<[_; 8]>>() {
            match self.check_limits(key) {
                Ok(()) => self.state.wake(key, 0),
                Err(blocked) => self.state.note_cap(leaf, blocked),
            }
        }
    }

    /// Wakes the listings of an ask that are watching.
    pub(crate) fn stop_watching(&mut self, key: AskKey) {
        self.state.holds.loan_review.is_stirred = true;
        for listing in 0..self.state.asks[key].listings.len() {
            if matches!(self.state.asks[key].listings[listing].state, ListingState::Watching { .. })
            {
                self.state.wake(key, listing);
            }
        }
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
