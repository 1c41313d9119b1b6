//! Held room is not left idle: it is lent to runs that end before it is due, and yields to whoever goes before its holder.
//!
//! The hold stays where it is meanwhile, so the holder keeps what it has gained.

use std::collections::{BTreeMap, BTreeSet};

use super::precedence::Standing;
use crate::nodes::Node;
use crate::ranking::{Lane, Mask};
use crate::scheduler::State;
use crate::shapes::SHARED_BIT;
use crate::{
    AskKey, Blocked, HoldKey, Millis, NodeKey, PartitionId, QueueId, Resources, Scheduler,
    ShapeKey, Timer,
};

/// Holds in one look, beside the gangs'. The rest have their turn in later rounds.
const MAX_LENDERS: usize = 32;
/// Asks taken from the front of the rankings for one look, and just before a hold becomes a container.
const FROM_THE_FRONT: usize = 32;
const LAST_CALL: usize = 4;
/// Asks whose time limits are short enough: how many are gone over, and how many of those that fit are compared.
const MAX_SCANNED: usize = 4096;
const MAX_SHORT: usize = 256;
/// To rank a borrower costs about as much as to set it against so many lenders.
const RANKING_COST: usize = 8;

/// How far the review has come.
#[derive(Clone, Debug, Default)]
pub(crate) struct LoanReview {
    /// Set when a demand or a rank has changed.
    pub(crate) is_stirred: bool,
    nodes_version: u64,
    /// Holds that have not been looked at since the last change, and the last that was.
    unseen: usize,
    cursor: Option<HoldKey>,
    /// In a forecast, how many more borrowers may be set against a lender before the looks stop.
    pub(crate) allowance: Option<usize>,
}

/// One hold, or all of a gang's.
pub(crate) struct Lender {
    ask: AskKey,
    first: HoldKey,
    /// Where it has held room, or is about to take some.
    nodes: BTreeMap<NodeKey, u64>,
    due: Option<Millis>,
    /// These two are worked out only if somebody could use the room.
    standing: Option<Standing>,
    has_old_blockers: Option<bool>,
}

impl Scheduler {
    /// Makes at most one grant in held room, and says whether it did.
    pub(crate) fn lend_held_room(&mut self) -> bool {
        let state = &mut self.state;
        let loan_review = &mut state.holds.loan_review;
        let has_moved = std::mem::replace(&mut loan_review.nodes_version, state.nodes.version)
            != state.nodes.version;
        if std::mem::take(&mut loan_review.is_stirred) || has_moved {
            loan_review.unseen = state.holds.singles.len().max(1);
        }
        if loan_review.unseen == 0 || loan_review.allowance == Some(0) {
            return false;
        }
        let start = loan_review.cursor.map_or(HoldKey(0), |last| HoldKey(last.0 + 1));
        let round = state.holds.singles.range(start..).chain(state.holds.singles.range(..start));
        let mut singles: Vec<HoldKey> = round.copied().take(MAX_LENDERS).collect();
        (loan_review.unseen, loan_review.cursor) =
            (loan_review.unseen.saturating_sub(MAX_LENDERS), singles.last().copied());
        singles.sort_unstable_by_key(|&hold| state.holds.all[hold].turn);
        let gangs: Vec<_> =
            state.holds.gangs.iter().map(|&gang| state.asks[gang].holds[0]).collect();

        let mut by_partition = BTreeMap::<_, Vec<_>>::new();
        for hold in gangs.into_iter().chain(singles) {
            let partition = state.asks[state.holds.all[hold].ask].partition;
            if let Some(lender) = state.lender(hold) {
                by_partition.entry(partition).or_default().push(lender);
            }
        }
        by_partition.into_iter().any(|(partition, mut lenders)| {
            let borrowers = self.state.borrowers(partition, &lenders);
            if let Some(left) = &mut self.state.holds.loan_review.allowance {
                *left = left.saturating_sub(borrowers.len() * (lenders.len() + RANKING_COST));
            }
            self.lend_to_first(borrowers, &mut lenders, true)
        })
    }

    /// Gives a grant to somebody to whom the hold yields, before it takes room on these nodes. Says whether it did.
    pub(crate) fn let_rival_in(&mut self, hold: HoldKey, nodes: &[NodeKey]) -> bool {
        let (key, state) = (self.state.holds.all[hold].ask, &mut self.state);
        let partition = state.asks[key].partition;
        // Those who have room elsewhere are about to take that.
        let filter =
            Mask { room: state.nodes.free_indexes[partition.index()].roomless, hold: SHARED_BIT };
        let mut rivals = Vec::new();
        if !state.stale {
            state.books.front(QueueId::ROOT, Lane::own(partition), filter, LAST_CALL, &mut rivals);
        }
        rivals.retain(|&rival| rival != key);
        let Some(mut lender) = (!rivals.is_empty()).then(|| state.lender(hold)).flatten() else {
            return false;
        };
        nodes.iter().for_each(|&node| _ = lender.nodes.entry(node).or_default());
        // The holder can start now, so this is no time for a loan.
        rivals.retain(|&rival| {
            let standing = self.standing(rival);
            self.yields(&mut lender, &standing)
        });
        let has_yielded = self.lend_to_first(rivals, &mut [lender], false);
        if has_yielded {
            self.state.holds.review(&self.state.asks[key], key);
        }
        has_yielded
    }

    /// Whether the holds of `gang` yield to an ask that wants to hold the room itself.
    pub(crate) fn outranks_gang(&mut self, key: AskKey, gang: AskKey) -> bool {
        let standing = self.standing(key);
        let lender = self.state.lender(self.state.asks[gang].holds[0]);
        lender.is_some_and(|mut lender| self.yields(&mut lender, &standing))
    }

    /// A priority or a guarantee always goes first. Having less does so only within bounds, or a stream of small jobs would
    /// starve the holder after all: while what it found there is still in its way, and for one turn after that. Nor does it
    /// break a promise to those in the same leaf, who were behind the holder when that was made.
    fn yields(&mut self, lender: &mut Lender, rival: &Standing) -> bool {
        let own = lender.standing.get_or_insert_with(|| self.standing(lender.ask));
        let Some(lead) = rival.lead_over(own) else { return false };
        let (state, Lender { first, nodes, .. }) = (&self.state, &*lender);
        let is_blocked =
            || nodes.iter().any(|(&node, &count)| state.has_old_blockers(*first, node, count));
        lead.by_tier
            || (lead.between_queues || lender.due.is_none())
                && (lead.last_turn < state.holds.all[*first].turn || {
                    let is_blocked = lender.has_old_blockers.unwrap_or_else(is_blocked);
                    *lender.has_old_blockers.insert(is_blocked)
                })
    }

    fn lend_to_first(
        &mut self,
        asks: Vec<AskKey>,
        lenders: &mut [Lender],
        is_settled: bool,
    ) -> bool {
        let mut asks: Vec<_> = asks.into_iter().map(|key| (self.standing(key), key)).collect();
        asks.sort_unstable();
        asks.into_iter().any(|(standing, key)| self.try_loan(key, &standing, lenders, is_settled))
    }

    /// `is_settled` if nothing more can be placed in room that is not held, and the index knows all of that.
    fn try_loan(
        &mut self,
        key: AskKey,
        standing: &Standing,
        lenders: &mut [Lender],
        is_settled: bool,
    ) -> bool {
        let ask = &self.state.asks[key];
        let has_hold_for_it = ask.pending < ask.unit();
        let verdict = match has_hold_for_it {
            true if self.state.limits_allow_converting(ask.holds[0]) => Ok(()),
            true => return false,
            false => self.check_limits(key),
        };
        let in_the_way = match verdict {
            Ok(()) => None,
            Err(Blocked::QueueMax(_) | Blocked::UserMax(_) | Blocked::UserLimit(_))
                if is_settled =>
            {
                let Some(at) =
                    lenders.iter_mut().position(|it| self.is_kept_out_by(key, standing, it))
                else {
                    return false;
                };
                Some(lenders[at].first)
            }
            Err(_) => return false,
        };
        let Some(nodes) = self.nodes_on_loan(key, standing, lenders, in_the_way.is_some()) else {
            return false;
        };
        if let Some(hold) = in_the_way {
            self.abandon_hold(hold);
        }
        if has_hold_for_it {
            let ask = &self.state.asks[key];
            self.trim_holds(key, ask.holds.len() - ask.unit() as usize);
        }
        nodes.into_iter().for_each(|node| self.grant(key, node));
        true
    }

    /// Whether a limit refuses the ask only for what is charged to a holder that yields to it.
    fn is_kept_out_by(&mut self, key: AskKey, standing: &Standing, lender: &mut Lender) -> bool {
        let count = self.state.asks[lender.ask].unit() as usize;
        lender.ask != key
            && self.without_holds(lender.ask, count, |this| this.check_limits(key).is_ok())
            && self.yields(lender, standing)
    }

    /// Where the ask's next grant fits, given what the lenders let it have. `anywhere` looks beyond their nodes too.
    fn nodes_on_loan(
        &mut self,
        key: AskKey,
        standing: &Standing,
        lenders: &mut [Lender],
        anywhere: bool,
    ) -> Option<Vec<NodeKey>> {
        let (partition, is_gang) = (self.state.asks[key].partition, self.state.asks[key].gang);
        let has_idle_room = |state: &State, node: NodeKey| {
            let node = &state.nodes.all[node];
            node.takes_containers() && state.asks[key].size.fits_in(&node.free())
        };
        let (mut nodes, mut yielding) = (BTreeSet::new(), Vec::new());
        for lender in lenders.iter_mut().filter(|lender| lender.ask != key) {
            let idle =
                lender.nodes.keys().copied().filter(|&node| has_idle_room(&self.state, node));
            let idle: Vec<NodeKey> = idle.collect();
            let yields = !idle.is_empty() && self.yields(lender, standing);
            if yields || lender.due.is_some() && self.state.asks[key].time_limit.is_some() {
                nodes.extend(idle);
            }
            yielding.extend(yields.then_some(lender.first));
        }
        if nodes.is_empty() && !anywhere {
            return None;
        }
        let (state, ask) = (&self.state, &self.state.asks[key]);
        let lent = nodes.iter().map(|&node| {
            (node, state.room_on_loan(key, &state.nodes.all[node], lenders, &yielding))
        });
        let lent: Vec<_> = lent.filter(|(_, room)| ask.size.fits_in(room)).collect();
        if is_gang {
            let others = state
                .nodes
                .in_partition(partition)
                .filter(|(it, node)| node.takes_containers() && !nodes.contains(it));
            let others = others.map(|(it, node)| (it, state.room_on_loan(key, node, &[], &[])));
            // Lent room first, which leaves the rest to those who could not borrow.
            let on_loan = state.spread_gang(key, lent.iter().cloned());
            let may_help = anywhere || !lent.is_empty();
            return on_loan.or_else(|| {
                may_help.then(|| state.spread_gang(key, lent.into_iter().chain(others)))?
            });
        }
        if anywhere && let Ok(node) = self.state.choose_node(key, partition) {
            return Some(vec![node]);
        }
        let state = &mut self.state;
        if !lent.is_empty() {
            state.start_delays(key, partition);
        }
        let ask = &state.asks[key];
        let taken = lent
            .iter()
            .map(|&(node, _)| node)
            .filter(|&node| state.accepts(ask, &state.nodes.all[node], state.level(ask)));
        let node = taken.min_by_key(|&node| state.mistrust(ask, node));
        // It may come to take them once its delay is over.
        let relaxes =
            ask.binding_preferences().and_then(|it| it.next_relaxation(ask.count, state.now));
        if let Some(at) = relaxes.filter(|_| node.is_none() && !lent.is_empty()) {
            state.timers.insert((at, Timer::Relax(key)));
        }
        node.map(|node| vec![node])
    }
}

impl State {
    /// `None` for a hold that lends nothing: one that containers are being preempted for, or a booking's.
    fn lender(&mut self, hold: HoldKey) -> Option<Lender> {
        let (key, is_preempting) =
            (self.holds.all[hold].ask, self.holds.all[hold].eviction.is_some());
        let ask = &self.asks[key];
        if is_preempting || self.books.queues[self.books.apps[ask.app].queue].spec.booking.is_some()
        {
            return None;
        }
        let holds = if ask.gang { ask.holds.clone() } else { vec![hold] };
        let (nodes, due) = (self.nodes_of(&holds), self.update_due(&holds));
        Some(Lender {
            ask: key,
            first: holds[0],
            nodes,
            due,
            standing: None,
            has_old_blockers: None,
        })
    }

    /// What the ask may take of a node. Holds other than the lenders' keep their room.
    fn room_on_loan(
        &self,
        key: AskKey,
        node: &Node,
        lenders: &[Lender],
        yielding: &[HoldKey],
    ) -> Resources {
        let ask = &self.asks[key];
        let ends = self
            .now
            .saturating_add(ask.time_limit.unwrap_or(Millis::MAX))
            .saturating_add(node.kill_grace);
        let (mut kept, mut earliest_due) = (Resources::ZERO, Some(Millis::MAX));
        for &hold in node.holds.iter().filter(|&&hold| self.holds.all[hold].ask != key) {
            let holder = &self.asks[self.holds.all[hold].ask];
            let first = if holder.gang { holder.holds[0] } else { hold };
            let due = lenders.iter().find(|lender| lender.first == first).and_then(|it| it.due);
            if !yielding.contains(&first) && due.is_none_or(|due| ends > due) {
                kept += &holder.size;
                earliest_due = earliest_due.min(due);
            }
        }
        let unheld = node.free().saturating_sub(&kept);
        // Room that the holders will not need even then, since more is free by that time than they hold.
        match earliest_due.filter(|_| !kept.is_zero() && ask.time_limit.is_some()) {
            Some(due) => {
                let spare = self.spare_at(node, due).min(&node.free());
                if ask.size.times_in(&spare) > ask.size.times_in(&unheld) { spare } else { unheld }
            }
            None => unheld,
        }
    }

    /// The asks that the lenders might let in, as far as it is cheap to tell.
    fn borrowers(&self, partition: PartitionId, lenders: &[Lender]) -> Vec<AskKey> {
        let (books, lane) = (&self.books, Lane::own(partition));
        let nodes = lenders.iter().flat_map(|lender| lender.nodes.keys());
        let most =
            nodes.fold(Resources::ZERO, |most, &node| most.max(&self.nodes.all[node].free()));
        let root = &books.queues[QueueId::ROOT];
        let idle = books.total(partition).saturating_sub(&root.usage(partition).allocated());
        let could_fit = |key: &AskKey| {
            let ask = &self.asks[*key];
            books.settings.counted(&ask.size).times(ask.unit().into()).fits_in(&idle)
        };
        let mut asks = Vec::new();
        let fitting = self.shapes.fitting(root.rankings[lane.index()].mask().room, &most);
        let filter = Mask { room: fitting, hold: SHARED_BIT };
        books.front(QueueId::ROOT, lane, filter, FROM_THE_FRONT, &mut asks);
        let holders: BTreeSet<AskKey> = lenders.iter().map(|lender| lender.ask).collect();
        let users: BTreeSet<_> =
            holders.iter().map(|&it| books.apps[self.asks[it].app].queue_user).collect();
        for user in users.into_iter().map(|id| &books.queue_users[id]) {
            // The hold's own charge has sent its leaf back in line, and may have brought it to a limit.
            books.front(user.queue, lane, filter, LAST_CALL, &mut asks);
            let same_user =
                books.queue_users_of[&user.user].iter().filter(|_| books.settings.caps_users());
            let mut leaves: Vec<_> =
                same_user.map(|&it| books.queue_users[it].queue).chain([user.queue]).collect();
            for id in books.path(user.queue) {
                let (queue, room) =
                    (&books.queues[id], books.queues[id].rankings[lane.index()].at_max);
                books.front(id, lane, Mask { room, hold: 0 }, LAST_CALL, &mut asks);
                leaves.extend(&queue.capped_leaves);
            }
            let leaves = leaves.into_iter().filter_map(|leaf| books.queues.get(leaf));
            let groups = leaves.flat_map(|leaf| leaf.groups.values()).take(FROM_THE_FRONT);
            asks.extend(groups.filter_map(BTreeSet::first).map(|(_, ask)| AskKey(ask.key())));
        }
        let is_preempting = |hold: &HoldKey| self.holds.all[*hold].eviction.is_some();
        asks.extend(
            holders.into_iter().filter(|&it| !self.asks[it].holds.iter().any(is_preempting)),
        );
        asks.retain(|key| self.asks[*key].partition == partition && could_fit(key));

        if let Some(window) = lenders.iter().filter_map(|it| it.due?.checked_sub(self.now)).max() {
            let shapes =
                self.timed_asks.range((partition, ShapeKey(0))..=(partition, ShapeKey(u32::MAX)));
            let fitting =
                shapes.filter(|((_, shape), _)| self.shapes.all[*shape].size.fits_in(&most));
            let short = fitting.flat_map(|(_, asks)| asks.range(..=(window, AskKey(u32::MAX))));
            asks.extend(
                short.take(MAX_SCANNED).map(|&(_, key)| key).filter(could_fit).take(MAX_SHORT),
            );
        }
        asks.sort_unstable();
        asks.dedup();
        asks
    }
}
