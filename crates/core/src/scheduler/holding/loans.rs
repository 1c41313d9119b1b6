//! Held room is not left idle: it is lent to runs that end before it is due, and yields to whoever goes before its holder.
//!
//! The hold stays where it is meanwhile, so the holder keeps what it has gained. This is when to look, and at whom.

use std::collections::{BTreeMap, BTreeSet};

use super::lenders::Lenders;
use super::precedence::Standing;
use crate::ranking::{Lane, Mask};
use crate::scheduler::State;
use crate::shapes::UNSHAPED;
use crate::{AskKey, HoldKey, NodeKey, PartitionId, QueueId, Scheduler, ShapeKey};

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

/// The lenders and borrowers that may be looked at in an update interval, beside one for each container that ends.
/// Past half of that, only the first in line is asked, so gangs, watchers and backfill wait for the next interval.
const CREDIT: usize = 2048;

/// How far the review has come.
#[derive(Clone, Debug, Default)]
pub(crate) struct LoanReview {
    /// Set when a demand or a rank has changed.
    pub(crate) is_stirred: bool,
    nodes_version: u64,
    /// Holds that have not been looked at since the last change, and the last that was.
    unseen: usize,
    cursor: Option<HoldKey>,
    /// How much of the credit is used.
    spent: usize,
    /// In a forecast, how many more borrowers may be set against a lender before the looks stop.
    pub(crate) allowance: Option<usize>,
}

impl LoanReview {
    #[inline]
    pub(crate) fn earn(&mut self) {
        self.spent = self.spent.saturating_sub(1);
    }

    pub(crate) fn renew(&mut self) {
        self.is_stirred |= std::mem::take(&mut self.spent) >= CREDIT / 2;
    }
}

impl Scheduler {
    /// Looks at some of the holds, makes grants in their room, and says whether there were any.
    pub(crate) fn lend_held_room(&mut self, budget: &mut usize) -> bool {
        let state = &mut self.state;
        let loan_review = &mut state.holds.loan_review;
        let has_moved = std::mem::replace(&mut loan_review.nodes_version, state.nodes.version)
            != state.nodes.version;
        if std::mem::take(&mut loan_review.is_stirred) || has_moved {
            loan_review.unseen = state.holds.singles.len().max(1);
        }
        if loan_review.unseen == 0
            || loan_review.allowance == Some(0)
            || loan_review.spent >= CREDIT
        {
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
        by_partition
            .into_iter()
            .any(|(partition, all)| self.look(partition, &mut Lenders::new(all), budget))
    }

    fn look(&mut self, partition: PartitionId, lenders: &mut Lenders, budget: &mut usize) -> bool {
        let (before, mut cost) = (*budget, lenders.all.len());
        let is_thorough = self.state.holds.loan_review.spent < CREDIT / 2;
        let is_whole = is_thorough && self.state.holds.singles.len() <= MAX_LENDERS;
        if is_thorough {
            let borrowers = self.state.borrowers(partition, lenders);
            if let Some(left) = &mut self.state.holds.loan_review.allowance {
                *left = left.saturating_sub(borrowers.len() * (lenders.all.len() + RANKING_COST));
            }
            cost += borrowers.len();
            let borrowers = self.with_standings(borrowers);
            *budget -= usize::from(self.lend_to_first(borrowers, lenders, true));
        }
        if !is_whole {
            cost += self.lend_down_the_line(partition, lenders, budget);
        }
        let has_lent = *budget < before;
        // Where one look sees every hold, a loan pays for it, so that no backfill is put off.
        if !(is_whole && has_lent) {
            self.state.holds.loan_review.spent += cost;
        }
        has_lent
    }

    /// Lends to whoever is first in line, for as long as the holds stay as they are. The first of a shape that gets
    /// nothing stands for the rest. Returns how many were asked.
    fn lend_down_the_line(
        &mut self,
        partition: PartitionId,
        lenders: &mut Lenders,
        budget: &mut usize,
    ) -> usize {
        let lane = Lane::own(partition);
        self.follow_marks();
        let waiting = self.state.books.queues[QueueId::ROOT].rankings[lane.index()].mask().room;
        let roomless = self.state.nodes.free_indexes[partition.index()].roomless;
        let mut shapes =
            self.state.shapes.fitting(waiting & roomless, &lenders.most_idle(&self.state));
        let mut asked = 0;
        while *budget > 0
            && self.state.nodes.grown.is_empty()
            && let Some(key) = self.first_ask(QueueId::ROOT, lane, Mask::new(shapes, 0))
        {
            asked += 1;
            let (standing, bit) = (self.standing(key), self.state.asks[key].listings[0].mask.room);
            if self.try_loan(key, &standing, lenders, false) {
                *budget -= 1;
                self.follow_marks();
            } else {
                shapes &= !bit;
            }
        }
        asked
    }

    /// Gives a grant to somebody to whom the hold yields, before it takes room on these nodes. Says whether it did.
    pub(crate) fn let_rival_in(&mut self, hold: HoldKey, nodes: &[NodeKey]) -> bool {
        self.follow_marks();
        let (key, state) = (self.state.holds.all[hold].ask, &mut self.state);
        let partition = state.asks[key].partition;
        // Those who have room elsewhere are about to take that.
        let filter = Mask::new(state.nodes.free_indexes[partition.index()].roomless, UNSHAPED);
        let mut rivals = Vec::new();
        if !state.stale {
            state.books.front(QueueId::ROOT, Lane::own(partition), filter, LAST_CALL, &mut rivals);
        }
        rivals.retain(|&rival| rival != key);
        let Some(mut lender) = (!rivals.is_empty()).then(|| state.lender(hold)).flatten() else {
            return false;
        };
        lender.nodes.extend(nodes.iter().map(|&node| (node, 0)));
        lender.nodes.sort_by_key(|&(node, _)| node);
        lender.nodes.dedup_by_key(|&mut (node, _)| node);
        let mut lenders = Lenders::new(vec![lender]);
        let most = lenders.most_idle(state);
        // The holder can start now, so this is no time for a loan.
        rivals.retain(|&rival| state.asks[rival].size.fits_in(&most));
        let mut rivals = self.with_standings(rivals);
        rivals.retain(|(standing, _)| self.yields(&mut lenders.all[0], standing));
        let has_yielded = self.lend_to_first(rivals, &mut lenders, false);
        if has_yielded {
            self.state.holds.review(&self.state.asks[key], key);
        }
        has_yielded
    }

    fn with_standings(&mut self, asks: Vec<AskKey>) -> Vec<(Standing, AskKey)> {
        asks.into_iter().map(|key| (self.standing(key), key)).collect()
    }

    fn lend_to_first(
        &mut self,
        mut asks: Vec<(Standing, AskKey)>,
        lenders: &mut Lenders,
        is_settled: bool,
    ) -> bool {
        asks.sort_unstable();
        asks.into_iter().any(|(standing, key)| self.try_loan(key, &standing, lenders, is_settled))
    }
}

impl State {
    /// The asks that the lenders might let in, as far as it is cheap to tell.
    fn borrowers(&self, partition: PartitionId, lenders: &Lenders) -> Vec<AskKey> {
        let (books, lane) = (&self.books, Lane::own(partition));
        let (most, lenders) = (lenders.most_idle(self), &lenders.all);
        let root = &books.queues[QueueId::ROOT];
        let idle = books.total(partition).saturating_sub(&root.usage(partition).allocated());
        let could_fit = |key: &AskKey| {
            let ask = &self.asks[*key];
            books.settings.counted(&ask.size).times(ask.unit().into()).fits_in(&idle)
        };
        let mut asks = Vec::new();
        let fitting = self.shapes.fitting(root.rankings[lane.index()].mask().room, &most);
        let filter = Mask::new(fitting, UNSHAPED);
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
                books.front(id, lane, Mask::new(room, 0), LAST_CALL, &mut asks);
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
