//! Why an ask waits. The answer comes from the same checks that scheduling runs, at the moment of asking.

use std::collections::BTreeMap;

use crate::ask::{Ask, ListingState};
use crate::nodes::Node;
use crate::scheduler::State;
use crate::{
    AppId, AppKey, AskKey, AskUpdate, Blocked, Explanation, HoldKey, Locality, Millis, NodeKey,
    NodeState, NodeVerdicts, OffEmbedded, PartitionId, QueueId, Rejected, Resources, Scheduler,
    Setting, ShapeKey, Wait,
};

/// What the nodes say to each shape, kept until any node's room changes, so that a snapshot goes over them once per shape.
#[derive(Clone, Debug, Default)]
pub(crate) struct Shortages {
    version: u64,
    by_shape: BTreeMap<(PartitionId, ShapeKey, Option<OffEmbedded>), Judgement>,
}

/// What the nodes say to one size.
#[derive(Clone, Debug, Default)]
struct Judgement {
    size: Resources,
    nodes: NodeVerdicts,
    /// For how many there is room now, and for how many there would be if nothing ran.
    room_for: u64,
    room_if_empty: u64,
    /// One of the avoided nodes that have room.
    avoided: Option<NodeKey>,
    /// One of the holds without which there would be room for more.
    hold: Option<HoldKey>,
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
            let nodes = self.state.judge_nodes(ask, true).nodes;
            let mut wait = self.wait_for(app, Some(key), reason);
            wait.lacks_preemption = !self.state.books.settings.preemption.enabled
                && self.is_owed_room(app, ask.partition, reason);
            let (books, app) = (&self.state.books, &self.state.books.apps[app]);
            let (leaf, user) = (&books.queues[app.queue], &books.queue_users[app.queue_user]);
            wait.past_use = books
                .half_life
                .map(|_| [leaf.past_use(ask.partition), user.past_use(ask.partition)]);
            Explanation { ask: self.state.total_of(key), wait, nodes }
        };
        let mut explanations: Vec<_> = asks.into_iter().take(MOST).map(explain).collect();
        if explanations.is_empty()
            && let Some((size, count)) = self.state.books.apps[app].record.spec.kind.first_need()
            && let Some(reason) = self.state.pause_of(app)
        {
            let (ask, nodes) = (AskUpdate::new(0, size.clone(), count), NodeVerdicts::default());
            explanations.push(Explanation { ask, wait: self.wait_for(app, None, reason), nodes });
        }
        Ok(explanations)
    }

    pub(crate) fn first_wait(&mut self, key: AppKey) -> Option<Wait> {
        let app = &self.state.books.apps[key];
        let ask = app.asks.values().copied().find(|&ask| self.state.asks[ask].count > 0);
        let reason = match ask {
            Some(ask) => self.reason(ask),
            None if app.active => self.state.pause_of(key)?,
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
        let lacks_room = matches!(
            reason,
            Blocked::NoRoom { .. }
                | Blocked::Holding { .. }
                | Blocked::RoomHeld
                | Blocked::GangIncomplete { .. }
        );
        let judgement = ask
            .filter(|_| lacks_room)
            .and_then(|ask| self.state.shortages.by_shape.get(&self.state.case_of(ask)));
        Wait {
            reason,
            queue: books.queues[reason.queue().unwrap_or(leaf)].name.clone(),
            size: ask.map(|ask| ask.size.clone()).unwrap_or_default(),
            label: books.partitions[partition.index()].label.clone(),
            constraint: (ask.and_then(|ask| ask.terms()?.constraint.clone()))
                .filter(|_| lacks_room || reason == Blocked::Constraint),
            preemption_threshold: preemption_would_help.then_some(preemption.utilisation_threshold),
            lacks_preemption: false,
            past_use: None,
            masters_fill: matches!(reason, Blocked::NoRoom { .. })
                && !all.masters.is_zero()
                && all.masters == all.allocated(),
            off_embedded: books.apps[app]
                .off_embedded
                .filter(|_| judgement.is_some_and(|it| it.nodes.other_kind > 0)),
            holder: (judgement.and_then(|it| self.state.holds.all.get(it.hold?)))
                .map(|hold| (books.apps[self.state.asks[hold.ask].app].id(), hold.due))
                .filter(|&(holder, _)| holder != books.apps[app].id()),
            now: self.state.now,
            types: books.types.clone(),
            dialect: books.settings.dialect,
        }
    }

    /// Whether the application's leaf is below its share, and waits for room that others have.
    fn is_owed_room(&self, app: AppKey, partition: PartitionId, reason: Blocked) -> bool {
        let (books, leaf) = (&self.state.books, self.state.books.apps[app].queue);
        let others_have_it = match reason {
            Blocked::QueueMax(limit) => limit.queue != leaf && limit.asked <= limit.limit,
            Blocked::NoRoom { .. }
            | Blocked::NoRoomToGrow
            | Blocked::Holding { .. }
            | Blocked::GangIncomplete { .. } => true,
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
        match self.state.shortage(key) {
            lack @ (Blocked::NoRoom { .. } | Blocked::RoomHeld | Blocked::Holding { .. }) => {
                self.state.beyond_booking(key).unwrap_or(lack)
            }
            other => other,
        }
    }
}

impl State {
    /// Why an application does not ask for what it lacks.
    fn pause_of(&self, key: AppKey) -> Option<Blocked> {
        let app = &self.books.apps[key];
        let retry = app.job.paused.first().map(|&(until, _)| Blocked::RetryPause { until });
        let runs = app.record.runs;
        let on_hold = app.record.on_hold_by.as_ref().map(|_| Blocked::OnHold);
        let limit = app.job_spec().and_then(|job| job.max_running);
        let at_limit = limit.filter(|&most| runs.running >= most);
        let own = on_hold.or(at_limit.map(|limit| Blocked::MaxRunning { limit }));
        (own.filter(|_| runs.waiting > 0))
            .or(retry)
            .or(app.gave_way.map(|it| Blocked::GaveWay { to: it.to }))
    }

    /// Asks that are the same case get the same judgement.
    fn case_of(&self, ask: &Ask) -> (PartitionId, ShapeKey, Option<OffEmbedded>) {
        (ask.partition, ask.shape, self.books.apps[ask.app].off_embedded)
    }

    fn shortage(&mut self, key: AskKey) -> Blocked {
        if std::mem::replace(&mut self.shortages.version, self.nodes.version) != self.nodes.version
        {
            self.shortages.by_shape.clear();
        }
        let ask = &self.asks[key];
        let (app, case) = (&self.books.apps[ask.app], self.case_of(ask));
        // A shape's key may have passed to another size.
        if self.shortages.by_shape.get(&case).is_none_or(|known| known.size != ask.size) {
            self.shortages.by_shape.insert(case, self.judge_nodes(ask, false));
        }
        let Judgement { nodes, room_for, room_if_empty, avoided, .. } =
            &self.shortages.by_shape[&case];
        let barred_until = app.track_record.barred.values().copied().min();
        let scarcest =
            nodes.lacking.iter().max_by_key(|&(index, nodes)| (nodes, std::cmp::Reverse(index)));
        let is_passed_over =
            ask.pending == 0 || matches!(ask.listings[0].state, ListingState::Watching { .. });
        let preferences = ask.binding_preferences();
        match scarcest {
            _ if *room_if_empty == 0 => match app.off_embedded.filter(|_| nodes.other_kind > 0) {
                Some(why) => Blocked::OffEmbedded(why),
                None => Blocked::NodesTooSmall,
            },
            _ if *room_if_empty < ask.unit().into() => {
                Blocked::GangTooLarge { asked: ask.count, room_for: *room_if_empty as u32 }
            }
            _ if !ask.holds.is_empty() => {
                let held: std::collections::BTreeSet<_> =
                    ask.holds.iter().map(|&hold| self.holds.all[hold].node).collect();
                Blocked::Holding { nodes: held.len() as u32 }
            }
            _ if ask.only_node().is_some() && (is_passed_over || nodes.with_room == 0) => {
                Blocked::NoRoomToGrow
            }
            _ if ask.gang && *room_for < ask.count.into() => {
                Blocked::GangIncomplete { asked: ask.count, room_for: *room_for as u32 }
            }
            _ if nodes.with_room > 0 && !is_passed_over => Blocked::NextInLine,
            _ if nodes.with_room > 0 && self.is_kept_out_by_constraint(ask) => Blocked::Constraint,
            _ if nodes.with_room > 0
                && let Some(until) = barred_until =>
            {
                Blocked::NodesFailing { until }
            }
            _ if nodes.with_room > 0 => {
                match preferences
                    .and_then(|preferences| preferences.next_relaxation(ask.count, self.now))
                {
                    Some(until) => {
                        let delay = match preferences.map(|it| it.level(ask.count, self.now)) {
                            Some(Locality::Node) => Setting::NodeDelay,
                            _ => Setting::RackDelay,
                        };
                        Blocked::AwaitingLocality { until, delay }
                    }
                    None if preferences.is_some_and(|preferences| preferences.strict)
                        || app.session.blocklist.is_empty() =>
                    {
                        Blocked::StrictLocality
                    }
                    None => Blocked::Blocklisted,
                }
            }
            _ if nodes.rate_limited > 0 => Blocked::GrantRate,
            _ if nodes.overdue > 0 => Blocked::NodesOverdue,
            _ if let Some(node) = avoided => {
                Blocked::NodesFailing { until: self.suspicions[node].until }
            }
            Some((resource, _)) if nodes.held == 0 => Blocked::NoRoom { resource },
            _ => Blocked::RoomHeld,
        }
    }

    /// For an ask that has passed over nodes with room.
    fn is_kept_out_by_constraint(&self, ask: &Ask) -> bool {
        let app = &self.books.apps[ask.app];
        let has_other_cause = app.is_choosy() || ask.preferences.is_some();
        let mut fitting = self.nodes.free_indexes[ask.partition.index()].fitting(&ask.size);
        ask.constraint().is_some()
            && (!has_other_cause
                || ask.gang
                || fitting.any(|(node, _)| {
                    !app.rules_out(&self.nodes.all[node]) && !self.meets_constraint(ask, node)
                }))
    }

    /// What each node says to the ask's size, and `in_full` also to what the ask and its application rule out.
    fn judge_nodes(&self, ask: &Ask, in_full: bool) -> Judgement {
        let mut judgement = Judgement { size: ask.size.clone(), ..Judgement::default() };
        let Judgement { size, nodes: verdicts, room_for, room_if_empty, avoided, hold } =
            &mut judgement;
        let (app, level) = (&self.books.apps[ask.app], self.level(ask));
        for (key, node) in self.nodes.all.iter().filter(|(_, node)| node.state.is_present()) {
            let unfit = match node {
                Node { state, .. } if *state != NodeState::Running => Some(&mut verdicts.unusable),
                _ if node.partition != ask.partition => Some(&mut verdicts.other_label),
                _ if app.off_embedded.is_some_and(|why| why.rules_out(node.kind)) => {
                    Some(&mut verdicts.other_kind)
                }
                _ if !size.fits_in(&node.limit) => Some(&mut verdicts.too_small),
                _ => None,
            };
            if let Some(count) = unfit {
                *count += 1;
                continue;
            }
            *room_if_empty = room_if_empty.saturating_add(size.times_in(&node.limit));
            if hold.is_none()
                && !node.holds.is_empty()
                && size.times_in(&node.free()) > size.times_in(&node.available())
            {
                *hold = node.holds.first().copied();
            }
            let count = match node {
                _ if in_full
                    && ask
                        .only_node()
                        .map_or(!self.meets_constraint(ask, key), |only| only != key) =>
                {
                    &mut verdicts.constrained
                }
                _ if in_full && app.has_blocklisted(node) => &mut verdicts.blocklisted,
                _ if in_full && app.rules_out(node) => &mut verdicts.failing,
                _ if in_full && !self.accepts(ask, node, level) => &mut verdicts.not_local,
                _ if let Some(index) = size.first_above(&node.free()) => {
                    verdicts.lacking.set(index, verdicts.lacking.get(index) + 1);
                    continue;
                }
                _ if node.overdue => &mut verdicts.overdue,
                _ if node.is_avoided => {
                    *avoided = Some(key);
                    &mut verdicts.failing
                }
                _ if node.throttled => &mut verdicts.rate_limited,
                _ if !size.fits_in(&node.available()) => &mut verdicts.held,
                _ => {
                    *room_for = room_for.saturating_add(size.times_in(&node.available()));
                    &mut verdicts.with_room
                }
            };
            *count += 1;
        }
        judgement
    }
}
