//! One round of scheduling: tell the waiters what has changed, then grant in the policy's order.

use super::node_choice::Miss;
use crate::ranking::{Lane, Mask};
use crate::shapes::SHARED_BIT;
use crate::{AskKey, Millis, PartitionId, QueueId, Scheduler};

impl Scheduler {
    /// Fires the timers that are due, then grants until nothing more can be placed or `budget` steps are spent.
    ///
    /// A step grants one container or gang, makes one hold, sets one ask aside, or wakes those whose offers were put off.
    /// Returns true if the budget ran out, in which case the caller should call again soon.
    pub fn schedule(&mut self, now: Millis, mut budget: usize) -> bool {
        self.advance(now);
        self.fire_timers();
        self.state.age_past_use();
        let is_periodic = self.state.next_update() <= self.state.now;
        self.refresh(is_periodic);
        if self.state.is_recovering() {
            return false;
        }
        if is_periodic {
            self.relieve_deadlocks();
        }
        loop {
            self.catch_up();
            let before = budget;
            for booked in 0..self.state.booked.len() {
                self.serve_booking(self.state.booked[booked], &mut budget);
            }
            // Labelled partitions serve their own asks before anyone borrows from them.
            let partitions = self.state.books.partitions();
            let borrowing = self.state.books.partitions().skip(1).map(Lane::borrowing);
            for lane in partitions.map(Lane::own).chain(borrowing) {
                self.state.holds.gangs_put_off = 0;
                while budget > 0 && self.step(QueueId::ROOT, lane, 0) {
                    budget -= 1;
                }
            }
            if budget == 0 {
                return true;
            }
            // A grant in one lane can lift a limit or drop a hold in another, and a policy may owe an update.
            let is_settled = !self.offer_leftovers() && budget == before;
            if is_settled && (self.state.holds.is_empty() || !self.lend_held_room(&mut budget)) {
                self.state.withdraw_needless_warnings();
                return false;
            }
            self.refresh(false);
        }
    }

    /// Lets the policy bring its figures up to date. The periodic update runs only from [`Self::schedule`].
    pub(crate) fn refresh(&mut self, periodic: bool) {
        if periodic {
            self.state.last_update = Some(self.state.now);
            self.state.holds.loan_review.renew();
            self.rouse_resting();
        }
        self.settle();
        self.policy.refresh(&self.state.books, self.state.now, periodic, &mut self.state.dirty);
        self.follow_policy();
    }

    /// Gives new room to the holds first, then makes it known to everyone else.
    #[inline]
    pub(crate) fn catch_up(&mut self) {
        self.follow_releases();
        while self.announce_growth() | self.review_holds() {}
        self.follow_policy();
        self.make_offers();
    }

    #[inline]
    fn announce_growth(&mut self) -> bool {
        let any = !self.state.nodes.grown.is_empty();
        while let Some(key) = self.state.nodes.grown.pop() {
            if !self.state.holds.is_empty() {
                self.serve_holds(key);
            }
            let nodes = &mut self.state.nodes;
            let node = &mut nodes.all[key];
            node.has_grown = false;
            if let Some(slot) = node.slot {
                nodes.free_indexes[node.partition.index()].announce(slot);
                node.grown_at = nodes.log.end;
                nodes.log.push(key);
                if self.state.waiting.watching > 0 {
                    self.state.waiting.to_offer.push(key);
                }
            }
        }
        any
    }

    fn serve_booking(&mut self, leaf: QueueId, budget: &mut usize) {
        let lane = Lane::own(PartitionId::DEFAULT);
        while *budget > 0 && self.state.books.queues[leaf].unmet_booking().is_some() {
            let books = &self.state.books;
            let at_max = books
                .path(leaf)
                .fold(0, |bits, id| bits | books.queues[id].rankings[lane.index()].at_max);
            if !self.step(leaf, lane, at_max) {
                return;
            }
            *budget -= 1;
        }
    }

    /// Deals with the first ask at or below `from`, other than of the `skipped` shapes. Returns false if there is none.
    #[inline]
    fn step(&mut self, from: QueueId, lane: Lane, skipped: u64) -> bool {
        let roomless = self.state.nodes.free_indexes[lane.partition().index()].roomless;
        let Some(ask) = self.first_ask(from, lane, Mask::new(!(roomless | skipped), 0)) else {
            return false;
        };
        self.state.read_ahead_of_try(ask);
        if !self.offer_on_arrival(ask) {
            self.try_ask(ask, lane, from == QueueId::ROOT && !lane.borrows());
        }
        self.catch_up();
        true
    }

    #[inline]
    pub(crate) fn try_ask(&mut self, key: AskKey, lane: Lane, yields_to_holds: bool) {
        self.state.effort.tries += 1;
        if let Some(node) = self.state.asks[key].woken_for.take() {
            self.state.waiting.to_offer.push(node);
        }
        if !lane.borrows()
            && let Err(blocked) = self.check_limits(key)
        {
            return self.set_aside(key, blocked);
        }
        if lane.borrows() && !self.may_borrow(key) {
            self.state.capped_borrowers.insert(key);
            return self.watch(key, lane);
        }
        if self.state.asks[key].gang {
            return self.try_gang(key, yields_to_holds);
        }
        match self.state.choose_node(key, lane.partition()) {
            Ok(node) if yields_to_holds && self.hold_for_overtaken(key, node) => {}
            Ok(node) => self.grant(key, node),
            // The index has ruled the shape out, which takes the ask out of the running.
            Err(Miss::NoRoom)
                if self.state.shapes.all[self.state.asks[key].shape].bit != SHARED_BIT => {}
            // It will hear only of the nodes that it takes, so its delays cannot wait for one that it declines.
            Err(Miss::NoRoom) => {
                self.state.start_delays(key, lane.partition());
                self.watch(key, lane);
            }
            Err(Miss::Declined) => self.watch(key, lane),
        }
    }
}
