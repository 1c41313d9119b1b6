//! What holds let one borrower take.

use smallvec::SmallVec;

use super::due::HeldNodes;
use super::precedence::Standing;
use crate::nodes::Node;
use crate::scheduler::State;
use crate::{AskKey, Blocked, HoldKey, Millis, NodeKey, Resources, Scheduler, Timer};

/// One hold, or all of a gang's.
pub(super) struct Lender {
    pub(super) ask: AskKey,
    first: HoldKey,
    /// Where it has held room, or is about to take some.
    pub(super) nodes: HeldNodes,
    pub(super) due: Option<Millis>,
    /// These two are worked out only if somebody could use the room.
    standing: Option<Standing>,
    has_old_blockers: Option<bool>,
}

/// Those of one look, in one partition.
pub(super) struct Lenders {
    pub(super) all: Vec<Lender>,
    /// Their nodes in order, each with an index into `all`.
    by_node: Vec<(NodeKey, usize)>,
}

impl Lenders {
    pub(super) fn new(all: Vec<Lender>) -> Self {
        let numbered = all.iter().enumerate();
        let mut by_node: Vec<_> = numbered
            .flat_map(|(at, it)| it.nodes.iter().map(move |&(node, _)| (node, at)))
            .collect();
        by_node.sort_unstable();
        Self { all, by_node }
    }

    /// The most of each type that is idle on any of their nodes.
    pub(super) fn most_idle(&self, state: &State) -> Resources {
        let nodes = self.by_node.iter().map(|&(node, _)| &state.nodes.all[node]);
        nodes.fold(Resources::ZERO, |most, node| most.max(&node.free()))
    }
}

impl Scheduler {
    /// Whether the holds of `gang` yield to an ask that wants to hold the room itself.
    pub(crate) fn outranks_gang(&mut self, key: AskKey, gang: AskKey) -> bool {
        let standing = self.standing(key);
        let lender = self.state.lender(self.state.asks[gang].holds[0]);
        lender.is_some_and(|mut lender| self.yields(&mut lender, &standing))
    }

    /// A priority or a guarantee always goes first. Having less does so only within bounds, or a stream of small jobs would
    /// starve the holder after all: while what it found there is still in its way, and for one turn after that. Nor does it
    /// break a promise to those in the same leaf, who were behind the holder when that was made.
    pub(super) fn yields(&mut self, lender: &mut Lender, rival: &Standing) -> bool {
        let own = lender.standing.get_or_insert_with(|| self.standing(lender.ask));
        let Some(lead) = rival.lead_over(own) else { return false };
        let (state, Lender { first, nodes, .. }) = (&self.state, &*lender);
        let is_blocked =
            || nodes.iter().any(|&(node, count)| state.has_old_blockers(*first, node, count));
        lead.by_tier
            || (lead.between_queues || lender.due.is_none())
                && (lead.last_turn < state.holds.all[*first].turn || {
                    let is_blocked = lender.has_old_blockers.unwrap_or_else(is_blocked);
                    *lender.has_old_blockers.insert(is_blocked)
                })
    }

    /// `is_settled` if nothing more can be placed in room that is not held, and the index knows all of that.
    pub(super) fn try_loan(
        &mut self,
        key: AskKey,
        standing: &Standing,
        lenders: &mut Lenders,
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
            Err(limit @ (Blocked::QueueMax(_) | Blocked::UserMax(_) | Blocked::UserLimit(_)))
                if is_settled =>
            {
                let Some(at) = lenders
                    .all
                    .iter_mut()
                    .position(|it| self.is_kept_out_by(key, &limit, standing, it))
                else {
                    return false;
                };
                Some(lenders.all[at].first)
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
    fn is_kept_out_by(
        &mut self,
        key: AskKey,
        limit: &Blocked,
        standing: &Standing,
        lender: &mut Lender,
    ) -> bool {
        let (books, holder) = (&self.state.books, &self.state.asks[lender.ask]);
        let counts_there = match limit {
            Blocked::QueueMax(it) | Blocked::UserLimit(it) => {
                books.path(books.apps[holder.app].queue).any(|id| id == it.queue)
            }
            _ => true,
        };
        let count = holder.unit() as usize;
        counts_there
            && lender.ask != key
            && self.without_holds(lender.ask, count, |this| this.check_limits(key).is_ok())
            && self.yields(lender, standing)
    }

    /// Where the ask's next grant fits, given what the lenders let it have. `anywhere` looks beyond their nodes too.
    fn nodes_on_loan(
        &mut self,
        key: AskKey,
        standing: &Standing,
        lenders: &mut Lenders,
        anywhere: bool,
    ) -> Option<Vec<NodeKey>> {
        let (partition, is_gang) = (self.state.asks[key].partition, self.state.asks[key].gang);
        if anywhere
            && !is_gang
            && let Ok(node) = self.state.choose_node(key, partition)
        {
            return Some(vec![node]);
        }
        let (mut nodes, mut lent) = (SmallVec::<[_; 8]>::new(), Vec::new());
        for on_node in lenders.by_node.chunk_by(|a, b| a.0 == b.0) {
            let Some(room) = self.room_lent(key, standing, on_node, &mut lenders.all) else {
                continue;
            };
            let (state, node) = (&mut self.state, on_node[0].0);
            nodes.push(node);
            if !state.asks[key].size.fits_in(&room) {
                continue;
            }
            lent.push((node, room));
            if !is_gang {
                state.start_delays(key, partition);
                let ask = &state.asks[key];
                if state.accepts(ask, &state.nodes.all[node], state.level(ask))
                    && state.mistrust(ask, node) == 0
                {
                    return Some(vec![node]);
                }
            }
        }
        if is_gang {
            let state = &self.state;
            let others = state
                .nodes
                .in_partition(partition)
                .filter(|(it, node)| node.takes_containers() && nodes.binary_search(it).is_err());
            let others = others.map(|(it, node)| (it, state.room_on_loan(key, node, &[], &[])));
            // Lent room first, which leaves the rest to those who could not borrow.
            let on_loan = state.spread_gang(key, lent.iter().cloned());
            let may_help = anywhere || !lent.is_empty();
            return on_loan.or_else(|| {
                may_help.then(|| state.spread_gang(key, lent.into_iter().chain(others)))?
            });
        }
        let state = &mut self.state;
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

    /// What the ask may take of one node, if it fits in what is idle there and any of the node's lenders has some for it.
    fn room_lent(
        &mut self,
        key: AskKey,
        standing: &Standing,
        on_node: &[(NodeKey, usize)],
        lenders: &mut [Lender],
    ) -> Option<Resources> {
        let (ask, node) = (&self.state.asks[key], &self.state.nodes.all[on_node[0].0]);
        if !node.takes_containers() || !ask.size.fits_in(&node.free()) {
            return None;
        }
        let (is_timed, mut may_backfill) = (ask.time_limit.is_some(), false);
        let mut yielding = SmallVec::<[_; 2]>::new();
        for &(_, at) in on_node {
            let lender = &mut lenders[at];
            if lender.ask != key {
                may_backfill |= is_timed && lender.due.is_some();
                yielding.extend(self.yields(lender, standing).then_some(lender.first));
            }
        }
        let node = &self.state.nodes.all[on_node[0].0];
        (may_backfill || !yielding.is_empty())
            .then(|| self.state.room_on_loan(key, node, lenders, &yielding))
    }
}

impl State {
    /// `None` for a hold that lends nothing: one that containers are being preempted for, or a booking's.
    pub(super) fn lender(&mut self, hold: HoldKey) -> Option<Lender> {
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
}
