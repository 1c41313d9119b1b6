//! Holds: room kept on a node for an ask that does not fit there yet.
//!
//! A hold is made only at the moment when a smaller ask would overtake, so a cluster of equal asks never has one.

use std::collections::BTreeSet;

use super::loans::LoanReview;
use crate::ask::Ask;
use crate::by_index::ByIndex;
use crate::need::{Need, Supply};
use crate::nodes::Node;
use crate::ranking::{Entry, Lane, Mask, Position, Ranking};
use crate::scheduler::State;
use crate::shapes::{SHARED_BIT, UNSHAPED};
use crate::slab::Slab;
use crate::{
    AskKey, Change, HoldKey, Locality, Millis, NodeKey, QueueId, Rank, Resources, Scheduler,
};

/// Nodes that are looked at for an ask whose constraint rules out the one on which it is overtaken.
const MAX_NEIGHBOURS: usize = 256;
/// Once so many gangs do not outrank the one that holds, those behind them are not asked in this pass.
const MAX_GANGS_PUT_OFF: u32 = 8;

/// Room for one container.
#[derive(Clone, Debug)]
pub(crate) struct Hold {
    pub(crate) ask: AskKey,
    pub(crate) node: NodeKey,
    /// Set if containers are being preempted for it.
    pub(crate) eviction: Option<Eviction>,
    /// The latest time at which it has its room, or all of its gang's, if time limits say. As of the last look.
    pub(crate) due: Option<Millis>,
    /// When it was made: by the clock, and among the turns that are taken.
    pub(crate) made: Millis,
    pub(crate) turn: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct Eviction {
    pub(crate) kill_at: Millis,
    /// For a user at their limit: what they had, which the swap may not exceed.
    pub(crate) user_had: Option<Resources>,
    pub(crate) cause: &'static str,
    /// Its victims have once been found not to be enough.
    pub(crate) has_failed: bool,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Holds {
    pub(crate) all: Slab<HoldKey, Hold>,
    /// By partition: holds other than gangs', oldest first.
    by_age: ByIndex<Ranking>,
    pub(crate) singles: BTreeSet<HoldKey>,
    pub(crate) loan_review: LoanReview,
    /// Gangs with holds.
    pub(crate) gangs: BTreeSet<AskKey>,
    /// Asks with a hold that has room but must wait for victims under the same limit.
    limited: BTreeSet<AskKey>,
    pub(crate) limits_eased: bool,
    /// Asks whose holds may have become needless or out of place.
    to_review: BTreeSet<AskKey>,
    resting: Vec<AskKey>,
    /// Gangs that are larger than their partition. They rest until it changes, or they do.
    oversized: BTreeSet<AskKey>,
    pub(crate) gangs_put_off: u32,
}

impl Holds {
    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.all.len() == 0
    }

    /// Whether the next periodic update has asks to rouse.
    pub(crate) fn has_resting(&self) -> bool {
        !self.resting.is_empty()
    }

    /// Has one that is oversized, or all, roused at the next periodic update.
    #[inline]
    pub(crate) fn reconsider_oversized(&mut self, only: Option<AskKey>) {
        match only {
            Some(key) => self.resting.extend(self.oversized.take(&key)),
            None => self.resting.extend(std::mem::take(&mut self.oversized)),
        }
    }

    #[inline]
    pub(crate) fn review(&mut self, ask: &Ask, key: AskKey) {
        if !ask.holds.is_empty() {
            self.to_review.insert(key);
        }
    }
}

/// Marked with its shape's bit, or with its need if there is none.
fn entry_by_age(hold: HoldKey, turn: u64, ask: &Ask, bit: u64) -> Entry {
    let need = if bit == SHARED_BIT { Need::of(&ask.size, 1) } else { Need::default() };
    let mask = Mask { room: bit & !SHARED_BIT, hold: 0, need };
    Entry { position: Position::new(Rank::new(0, 0.0, turn), hold.0), mask }
}

impl Scheduler {
    /// If an ask that goes before `winner` is waiting for more room than `node` has, deals with that ask instead and returns true.
    #[inline]
    pub(crate) fn hold_for_overtaken(&mut self, winner: AskKey, node_key: NodeKey) -> bool {
        let node = &self.state.nodes.all[node_key];
        let (lane, roomless) = (
            Lane::own(node.partition),
            self.state.nodes.free_indexes[node.partition.index()].roomless,
        );
        let unshaped =
            if self.state.holds.gangs_put_off < MAX_GANGS_PUT_OFF { UNSHAPED } else { SHARED_BIT };
        let waiting = self.state.books.queues[QueueId::ROOT].rankings[lane.index()].mask().hold
            & (roomless | unshaped);
        if waiting == 0 || !node.holds.is_empty() {
            return false;
        }
        let filter = Mask::new(!roomless, self.state.shapes.fitting(waiting, &node.attainable()));
        let Some(key) =
            self.first_ask(QueueId::ROOT, lane, filter).filter(|&first| first != winner)
        else {
            return false;
        };
        if self.state.may_have_missed_offer(key) {
            self.state.wake(key, 0);
        } else if let Err(blocked) = self.check_limits(key) {
            self.set_aside(key, blocked);
        } else if self.state.is_oversized(key) {
            self.state.holds.oversized.insert(key);
            self.set_resting(key, true);
        } else if self.state.asks[key].gang {
            self.hold_for_gang(key);
        } else if let Some(node) = self.state.node_to_hold(key, node_key) {
            self.add_hold(key, node, None);
            let holds = &self.state.asks[key].holds;
            self.state.update_due(&[holds[holds.len() - 1]]);
        } else {
            self.rest(key);
        }
        true
    }

    /// Stops an ask from trying to hold until the next periodic update.
    pub(crate) fn rest(&mut self, key: AskKey) {
        self.state.holds.resting.push(key);
        self.set_resting(key, true);
    }

    pub(crate) fn rouse_resting(&mut self) {
        self.state.holds.gangs_put_off = 0;
        for key in std::mem::take(&mut self.state.holds.resting) {
            if self.state.asks.get(key).is_some_and(|ask| ask.resting) {
                self.set_resting(key, false);
            }
        }
    }

    fn set_resting(&mut self, key: AskKey, resting: bool) {
        let ask = &mut self.state.asks[key];
        ask.resting = resting;
        self.state.holds.loan_review.is_stirred = true;
        let state = ask.listings[0].state;
        self.state.list_as(key, 0, state);
    }

    pub(crate) fn add_hold(&mut self, key: AskKey, node: NodeKey, eviction: Option<Eviction>) {
        let state = &mut self.state;
        state.effort.holds += 1;
        let (ask, turn, made) = (&mut state.asks[key], state.books.next_turn(), state.now);
        let hold = state.holds.all.insert(Hold { ask: key, node, eviction, due: None, made, turn });
        ask.holds.push(hold);
        if ask.gang {
            state.holds.gangs.insert(key);
        } else {
            let entry = entry_by_age(hold, turn, ask, state.shapes.all[ask.shape].bit);
            state.holds.by_age.grown_to(ask.partition.index()).replace(None, Some(entry));
            state.holds.singles.insert(hold);
        }
        state.nodes.all[node].holds.push(hold);
        state.nodes.all[node].held += &ask.size;
        state.nodes.shrank(node);
        let (app, partition) = (ask.app, ask.partition);
        state.books.apps[app].session.holds += 1;
        state.books.change_usage(app, partition, |usage| {
            usage.charged += &ask.size;
            usage.held += &ask.size;
            usage.holds += 1;
        });
        self.changed(app, partition, Change::Charged { app, partition, rose: true });
        self.sync_ask(key);
    }

    pub(crate) fn drop_hold(&mut self, hold_key: HoldKey) {
        let state = &mut self.state;
        let Hold { ask: key, node, eviction, turn, .. } = state.holds.all.remove(hold_key);
        let ask = &mut state.asks[key];
        for holds in [&mut ask.holds, &mut state.nodes.all[node].holds] {
            holds.remove(
                holds
                    .iter()
                    .rposition(|&other| other == hold_key)
                    .expect("a hold is listed by its ask and its node"),
            );
        }
        if !ask.gang {
            let entry = entry_by_age(hold_key, turn, ask, state.shapes.all[ask.shape].bit);
            state.holds.by_age[ask.partition.index()].replace(Some(entry), None);
            state.holds.singles.remove(&hold_key);
        } else if ask.holds.is_empty() {
            state.holds.gangs.remove(&key);
        }
        state.nodes.all[node].held -= &ask.size;
        state.nodes.grew(node);
        let (app, partition) = (ask.app, ask.partition);
        state.books.apps[app].session.holds -= 1;
        state.books.change_usage(app, partition, |usage| {
            usage.charged -= &ask.size;
            usage.held -= &ask.size;
            usage.holds -= 1;
        });
        if eviction.is_some() {
            state.preemption.review_warnings_for(node);
        }
        self.uncharged(app, partition);
        self.sync_ask(key);
    }

    /// Drops the ask's newest holds until `kept` are left.
    pub(crate) fn trim_holds(&mut self, key: AskKey, kept: usize) {
        while self.state.asks[key].holds.len() > kept {
            self.drop_hold(self.state.asks[key].holds[self.state.asks[key].holds.len() - 1]);
        }
    }

    /// Drops a hold, and with it the rest of its gang's.
    pub(crate) fn abandon_hold(&mut self, hold: HoldKey) {
        match self.state.holds.all.get(hold) {
            Some(hold) if self.state.asks[hold.ask].gang => self.trim_holds(hold.ask, 0),
            Some(_) => self.drop_hold(hold),
            None => {}
        }
    }

    pub(crate) fn drop_holds_on(&mut self, node: NodeKey) {
        while let Some(&hold) = self.state.nodes.all[node].holds.last() {
            self.abandon_hold(hold);
        }
    }

    pub(crate) fn drop_all_holds(&mut self) {
        for hold in self.state.holds.all.keys() {
            self.abandon_hold(hold);
        }
    }

    /// Turns holds into containers on a node that has gained room: its own holds first, then those on other nodes.
    pub(crate) fn serve_holds(&mut self, key: NodeKey) {
        let state = &mut self.state;
        state.holds.to_review.extend(&state.holds.gangs);
        for hold in state.nodes.all[key].holds.clone() {
            let Some(it) = self.state.holds.all.get(hold).filter(|it| it.node == key) else {
                continue;
            };
            if !self.state.asks[it.ask].gang {
                if self.state.has_room_in_place(hold) {
                    self.convert(hold, key);
                }
            } else if it.eviction.is_some() && self.state.asks[it.ask].holds[0] == hold {
                // In its turn, before later holds take what its victims have left. If refused, it is reviewed.
                let _ = self.complete_gang(it.ask);
            }
        }
        while let Some(hold) = self.state.hold_to_move_to(key) {
            self.convert(hold, key);
        }
    }

    pub(crate) fn convert(&mut self, hold: HoldKey, node: NodeKey) {
        let ask = self.state.holds.all[hold].ask;
        if !self.state.meets_constraint(&self.state.asks[ask], node) {
            self.drop_hold(hold);
        } else if self.state.limits_allow_converting(hold) {
            if !self.let_rival_in(hold, &[node]) {
                self.drop_hold(hold);
                self.grant(ask, node);
            }
        } else if self.state.holds.all[hold].eviction.is_some() {
            self.state.holds.limited.insert(ask);
        } else {
            self.drop_hold(hold);
        }
    }

    /// Looks again at the holds of asks that have changed. Returns whether there were any.
    #[inline]
    pub(crate) fn review_holds(&mut self) -> bool {
        let holds = &mut self.state.holds;
        if std::mem::take(&mut holds.limits_eased) && !holds.limited.is_empty() {
            holds.to_review.append(&mut holds.limited);
        }
        // One at a time, since each may free room that must be announced before the next search.
        let Some(key) = holds.to_review.pop_first() else { return false };
        if self.state.asks.get(key).is_some_and(|ask| !ask.holds.is_empty()) {
            self.review_holds_of(key);
        }
        true
    }

    fn review_holds_of(&mut self, key: AskKey) {
        let state = &self.state;
        let ask = &state.asks[key];
        let node_of = |hold: HoldKey| &state.nodes.all[state.holds.all[hold].node];
        let is_futile = |hold: HoldKey| {
            !state.accepts(ask, node_of(hold), Locality::Any)
                || state.holds.all[hold].eviction.is_none()
                    && !(ask.size.fits_in(&node_of(hold).attainable())
                        && state.limits_allow_converting(hold))
        };
        if let Some(&hold) = ask.holds.iter().find(|&&hold| is_futile(hold)) {
            self.abandon_hold(hold);
            return self.state.holds.review(&self.state.asks[key], key);
        }
        if ask.gang {
            if self.complete_gang(key).is_err() {
                self.state.holds.limited.insert(key);
            }
            return;
        }
        let in_place = ask
            .holds
            .iter()
            .find(|&&hold| state.has_room_in_place(hold))
            .map(|&hold| (hold, state.holds.all[hold].node));
        let (newest, partition) = (ask.holds[ask.holds.len() - 1], ask.partition);
        let elsewhere = || Some((newest, self.state.choose_node_now(key, partition)?));
        if let Some((hold, node)) = in_place.or_else(elsewhere) {
            let holds_before = self.state.asks[key].holds.len();
            self.convert(hold, node);
            if self
                .state
                .asks
                .get(key)
                .is_some_and(|ask| (1..holds_before).contains(&ask.holds.len()))
            {
                self.state.holds.to_review.insert(key);
            }
        }
    }
}

impl State {
    fn is_oversized(&self, key: AskKey) -> bool {
        let (books, ask) = (&self.books, &self.asks[key]);
        let need = || books.settings.counted(&ask.size).times(ask.count.into());
        ask.gang && !need().fits_in(books.total(ask.partition))
    }

    /// Room that containers are being preempted for is not for other holds to take.
    pub(crate) fn has_room_in_place(&self, hold: HoldKey) -> bool {
        let hold = &self.holds.all[hold];
        let node = &self.nodes.all[hold.node];
        let holds = node.holds.iter().map(|&other| &self.holds.all[other]);
        let ahead = holds.filter(|other| other.eviction.is_some() && hold.eviction.is_none());
        let room = ahead.fold(node.free(), |room, it| room.saturating_sub(&self.asks[it.ask].size));
        node.takes_containers() && self.asks[hold.ask].size.fits_in(&room)
    }

    /// The node that a smaller ask is about to take, or failing that, another that suits the ask.
    /// An ask holds nothing while it is choosy for a time, since its hold could not move to most of the room that comes.
    fn node_to_hold(&mut self, key: AskKey, threatened: NodeKey) -> Option<NodeKey> {
        self.start_delays(key, self.asks[key].partition);
        let ask = &self.asks[key];
        if ask
            .binding_preferences()
            .is_some_and(|preferences| preferences.next_relaxation(ask.count, self.now).is_some())
        {
            return None;
        }
        let nodes = self.books.partitions[ask.partition.index()].usable_nodes;
        if f64::from(self.books.apps[ask.app].session.holds)
            >= nodes as f64 * self.books.settings.hold_fraction
        {
            return None;
        }
        let level = self.level(ask);
        let named = ask
            .preferences
            .iter()
            .flat_map(|preferences| preferences.hosts.open().chain(preferences.racks.open()));
        let named = named.flat_map(|place| &self.nodes.places.all[place].nodes).copied();
        let suits = |node: &Node| {
            node.partition == ask.partition
                && node.holds.is_empty()
                && ask.size.fits_in(&node.attainable())
                && self.accepts(ask, node, level)
        };
        let bound = self.nodes.all.bound();
        let neighbours =
            (1..if ask.constraint().is_some() { bound.min(MAX_NEIGHBOURS) } else { 0 })
                .map(|step| NodeKey(((threatened.index() + step) % bound) as u32));
        // What it holds already counts against its constraint as it will once granted.
        let mut ration = self.ration(ask);
        for &hold in ask.holds.iter().filter(|_| ask.constraint().is_some()) {
            ration.take(&self.nodes.all[self.holds.all[hold].node], 1);
        }
        let candidates =
            [threatened].into_iter().chain(ask.only_node()).chain(named).chain(neighbours);
        let mut candidates = candidates.filter_map(|key| self.nodes.all.get(key));
        candidates.find(|node| suits(node) && ration.take(node, 1) > 0).map(|node| node.key)
    }

    fn hold_to_move_to(&mut self, node: NodeKey) -> Option<HoldKey> {
        let node = &self.nodes.all[node];
        let available = node.available();
        let by_age = self.holds.by_age.get(node.partition.index())?;
        let mut limited = Vec::new();
        let mut can_move = |hold: &HoldKey| {
            let key = self.holds.all[*hold].ask;
            let ask = &self.asks[key];
            let accepts = ask.size.fits_in(&available) && self.accepts(ask, node, Locality::Any);
            let is_limited = accepts && !self.limits_allow_converting(*hold);
            limited.extend(is_limited.then_some(key));
            accepts && !is_limited
        };
        let fitting = Mask::new(self.shapes.fitting(by_age.mask().room, &available), 0);
        let with_bit = by_age.meeting(fitting).map(HoldKey).find(&mut can_move);
        let supply = (!by_age.mask().need.is_none()).then(|| Supply::new(&available, &available));
        let without = supply.and_then(|it| by_age.suited_by(&it).map(HoldKey).find(&mut can_move));
        let oldest = with_bit.into_iter().chain(without).min_by_key(|&it| self.holds.all[it].turn);
        self.holds.limited.extend(limited);
        oldest
    }

    /// A hold may be charged past a limit: one made by preemption expects its victims to go, a maximum may have fallen, and
    /// the room may have been booked since.
    pub(crate) fn limits_allow_converting(&self, hold: HoldKey) -> bool {
        let hold = &self.holds.all[hold];

        let ask = &self.asks[hold.ask];
        let (app, size) = (&self.books.apps[ask.app], ask.size.times(ask.unit().into()));
        let within = |used: Resources, limit: &Option<Resources>| {
            limit.as_ref().is_none_or(|limit| size.first_over_limit(&used, limit).is_none())
        };
        let mut slices = self
            .books
            .path(app.queue)
            .map(|id| &self.books.queues[id].slices[ask.partition.index()]);
        slices.all(|slice| within(slice.usage.allocated(), &slice.ceiling))
            && self.check_booked_room(hold.ask, &size).is_ok()
            && hold.eviction.as_ref().is_none_or(|eviction| {
                within(
                    self.books.queue_users[app.queue_user].usage(ask.partition).allocated(),
                    &eviction.user_had,
                )
            })
    }
}
