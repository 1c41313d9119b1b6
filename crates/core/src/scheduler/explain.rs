//! Why an ask waits. The answer comes from the same checks that scheduling runs, at the moment of asking.

use std::collections::BTreeMap;

use super::State;
use super::node_choice::is_blocklisted;
use crate::ask::{Ask, SeatState};
use crate::nodes::Node;
use crate::{
    AppId, AppKey, AskKey, Blocked, Explanation, Locality, Millis, NodeState, NodeVerdicts,
    PartitionId, QueueId, Rejected, Resources, Scheduler, ShapeKey, Wait,
};

/// What the nodes say to each shape, kept until any node's room changes, so that a snapshot goes over them once per shape.
#[derive(Clone, Debug, Default)]
pub(super) struct Shortages {
    version: u64,
    by_shape: BTreeMap<(PartitionId, ShapeKey), (Resources, NodeVerdicts, u64)>,
}

impl Scheduler {
    /// Why the application's first ask waits, if it has one.
    pub fn wait(&mut self, now: Millis, id: AppId) -> Option<Wait> {
        self.advance(now);
        self.refresh(false);
        self.first_wait(self.state.app_key(id).ok()?)
    }

    /// Every waiting ask of an application, in the order in which they are served.
    pub fn explain(&mut self, now: Millis, id: AppId) -> Result<Vec<Explanation>, Rejected> {
        /// Each explanation goes over every node.
        const MOST: usize = 200;
        self.advance(now);
        self.refresh(false);
        let app = self.state.app_key(id)?;
        let mut asks = self.state.asks_of(app);
        asks.retain(|key| self.state.asks[*key].count > 0);
        let explain = |key| {
            let (reason, ask) = (self.reason(key), &self.state.asks[key]);
            let nodes = self.state.judge_nodes(ask.partition, &ask.size, Some(ask)).0;
            let mut wait = self.wait_for(app, Some(key), reason);
            wait.lacks_preemption = !self.state.books.settings.preemption.enabled
                && self.is_owed_room(app, ask.partition, reason);
            Explanation { ask: self.state.total_of(key), wait, nodes }
        };
        Ok(asks.into_iter().take(MOST).map(explain).collect())
    }

    pub(super) fn first_wait(&mut self, key: AppKey) -> Option<Wait> {
        let app = &self.state.books.apps[key];
        let ask = app.asks.values().copied().find(|&ask| self.state.asks[ask].count > 0);
        let reason = match ask {
            Some(ask) => self.reason(ask),
            None if app.active => return None,
            None => self.state.shut_gate(key)?.1,
        };
        Some(self.wait_for(key, ask, reason))
    }

    fn wait_for(&self, app: AppKey, ask: Option<AskKey>, reason: Blocked) -> Wait {
        let (books, ask) = (&self.state.books, ask.map(|ask| &self.state.asks[ask]));
        let (leaf, partition) =
            (books.apps[app].queue, ask.map_or(PartitionId::DEFAULT, |ask| ask.partition));
        let (preemption, all) =
            (&books.settings.preemption, books.queues[QueueId::ROOT].usage(partition));
        let preemption_would_help = preemption.enabled
            && !self.state.is_above_threshold(partition)
            && self.is_owed_room(app, partition, reason);
        Wait {
            reason,
            queue: books.queues[reason.queue().unwrap_or(leaf)].name.clone(),
            size: ask.map(|ask| ask.size.clone()).unwrap_or_default(),
            label: books.partitions[partition.index()].label.clone(),
            preemption_threshold: preemption_would_help.then_some(preemption.utilisation_threshold),
            lacks_preemption: false,
            masters_fill: matches!(reason, Blocked::NoRoom { .. })
                && !all.masters.is_zero()
                && all.masters == all.allocated(),
            now: self.state.now,
            types: books.types.clone(),
            dialect: books.settings.dialect,
        }
    }

    /// Whether the application's leaf is below its share, and waits for room that others have.
    fn is_owed_room(&self, app: AppKey, partition: PartitionId, reason: Blocked) -> bool {
        let (books, leaf) = (&self.state.books, self.state.books.apps[app].queue);
        let others_have_it = match reason {
            Blocked::QueueMax(limit) => limit.queue != leaf,
            Blocked::NoRoom { .. } | Blocked::Holding { .. } | Blocked::GangIncomplete { .. } => {
                true
            }
            _ => false,
        };
        others_have_it && {
            let shares = self.policy.shares(books, leaf, partition);
            let due = shares.fair_share.max(&shares.guarantee);
            let (own, all) =
                [leaf, QueueId::ROOT].map(|id| books.queues[id].usage(partition)).into();
            !due.is_reached_by(&own.allocated()) && all.containers > own.containers
        }
    }

    fn reason(&mut self, key: AskKey) -> Blocked {
        let state = &self.state;
        let ask = &state.asks[key];
        if !state.books.apps[ask.app].active {
            return state.shut_gate(ask.app).map_or(Blocked::NextInLine, |(_, reason)| reason);
        }
        if state.is_recovering() {
            return Blocked::Recovering;
        }
        if state.books.partitions[ask.partition.index()].usable_nodes == 0 {
            return Blocked::NoNodes;
        }
        let evictions =
            ask.holds.iter().filter_map(|&hold| state.holds.all[hold].eviction.as_ref());
        if let Some(until) = evictions.map(|eviction| eviction.kill_at).min() {
            return Blocked::Preempting { until };
        }
        if ask.pending > 0
            && let Err(limit) = self.check_limits(key)
        {
            return limit;
        }
        self.state.shortage(key)
    }
}

impl State {
    fn shortage(&mut self, key: AskKey) -> Blocked {
        if std::mem::replace(&mut self.shortages.version, self.nodes.version) != self.nodes.version
        {
            self.shortages.by_shape.clear();
        }
        let ask = &self.asks[key];
        let place = (ask.partition, ask.shape);
        // A shape's key may have passed to another size.
        if self.shortages.by_shape.get(&place).is_none_or(|(size, ..)| *size != ask.size) {
            let (verdicts, room_for) = self.judge_nodes(ask.partition, &ask.size, None);
            self.shortages.by_shape.insert(place, (ask.size.clone(), verdicts, room_for));
        }
        let (_, nodes, room_for) = &self.shortages.by_shape[&place];
        let scarcest =
            nodes.lacking.iter().max_by_key(|&(index, nodes)| (nodes, std::cmp::Reverse(index)));
        let is_passed_over =
            ask.pending == 0 || matches!(ask.seats[0].state, SeatState::Watching { .. });
        let wishes = ask.binding_wishes();
        match scarcest {
            None if nodes.with_room + nodes.held + nodes.overdue + nodes.rate_limited == 0 => {
                Blocked::NodesTooSmall
            }
            _ if !ask.holds.is_empty() => {
                let held: std::collections::BTreeSet<_> =
                    ask.holds.iter().map(|&hold| self.holds.all[hold].node).collect();
                Blocked::Holding { nodes: held.len() as u32 }
            }
            _ if ask.gang && *room_for < ask.count.into() => {
                Blocked::GangIncomplete { asked: ask.count, room_for: *room_for as u32 }
            }
            _ if nodes.with_room > 0 && !is_passed_over => Blocked::NextInLine,
            _ if nodes.with_room > 0 => {
                match wishes.and_then(|wishes| wishes.next_relaxation(ask.count, self.now)) {
                    Some(until) => Blocked::AwaitingLocality { until },
                    None if wishes.is_some_and(|wishes| wishes.strict)
                        || self.books.apps[ask.app].session.blocklist.is_empty() =>
                    {
                        Blocked::StrictLocality
                    }
                    None => Blocked::Blocklisted,
                }
            }
            _ if nodes.rate_limited > 0 => Blocked::GrantRate,
            _ if nodes.overdue > 0 => Blocked::NodesOverdue,
            Some((resource, _)) if nodes.held == 0 => Blocked::NoRoom { resource },
            _ => Blocked::RoomHeld,
        }
    }

    /// What each node says to a size, and to the ask's wishes if one is given; and for how many there is room.
    fn judge_nodes(
        &self,
        partition: PartitionId,
        size: &Resources,
        ask: Option<&Ask>,
    ) -> (NodeVerdicts, u64) {
        let (mut verdicts, mut room_for) = (NodeVerdicts::default(), 0u64);
        let level = ask.map_or(Locality::Any, |ask| self.level(ask));
        for (_, node) in self.nodes.all.iter().filter(|(_, node)| node.state.is_present()) {
            let count = match node {
                Node { state, .. } if *state != NodeState::Running => &mut verdicts.unusable,
                _ if node.partition != partition => &mut verdicts.other_label,
                _ if !size.fits_in(&node.limit) => &mut verdicts.too_small,
                _ if ask.is_some_and(|ask| is_blocklisted(&self.books.apps[ask.app], node)) => {
                    &mut verdicts.blocklisted
                }
                _ if ask.is_some_and(|ask| !self.accepts(ask, node, level)) => {
                    &mut verdicts.not_local
                }
                _ if let Some(index) = size.first_above(&node.free()) => {
                    verdicts.lacking.set(index, verdicts.lacking.get(index) + 1);
                    continue;
                }
                _ if node.overdue => &mut verdicts.overdue,
                _ if node.throttled => &mut verdicts.rate_limited,
                _ if !size.fits_in(&node.available()) => &mut verdicts.held,
                _ => {
                    room_for = room_for.saturating_add(size.times_in(&node.available()));
                    &mut verdicts.with_room
                }
            };
            *count += 1;
        }
        (verdicts, room_for)
    }
}
