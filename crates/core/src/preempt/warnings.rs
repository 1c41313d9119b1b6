//! Checks proposals against the live state, warns their victims, and kills those that are still needed when the time comes.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::analysis::{Proposal, Proposals, RESERVATION};
use super::ledger::{Account, Ledger, Victim};
use crate::scheduler::{EndedBy, Eviction, Phase, State};
use crate::{
    AppKey, AskKey, Blocked, ContainerId, ContainerKey, Effect, Exit, ExitReason, HoldKey,
    Locality, Millis, NodeKey, PreemptionRecord, Resources, Role, Scheduler, Timer,
};

const KEPT_RECORDS: usize = 1000;

#[derive(Clone, Debug)]
pub(super) struct Warning {
    pub(super) victim: Victim,
    kill_at: Millis,
}

impl Scheduler {
    /// Warns the victims of those proposals that the live state still bears out, and holds their room. Follow with [`Self::schedule`].
    pub fn preempt(&mut self, now: Millis, proposals: Proposals) {
        self.advance(now);
        let Proposals { preemptor, mut all, found_starvation, for_bookings, reloads, generation } =
            proposals;
        let preemption = &mut self.state.preemption;
        if reloads != preemption.reloads {
            return;
        }
        (self.preemptor, preemption.analysis_is_out, preemption.needs_occupancy) =
            (preemptor, false, found_starvation);
        if generation != preemption.generation {
            return;
        }
        self.settle();
        all.retain(|proposal| {
            proposal.booked.is_some() || !self.state.books.settings.preemption.observe_only
        });
        let mut sound = Vec::new();
        for same_partition in all.chunk_by_mut(|a, b| a.partition == b.partition) {
            let mut outlook = self.state.outlook(same_partition[0].partition);
            sound.extend(
                same_partition
                    .iter_mut()
                    .map(|proposal| self.state.recheck(&mut outlook, proposal)),
            );
        }
        for (proposal, ask) in all.into_iter().zip(sound) {
            if let Some(ask) = ask {
                self.warn(ask, proposal);
            }
        }
        if for_bookings {
            self.give_way_to_bookings();
        }
    }

    fn warn(&mut self, key: AskKey, proposal: Proposal) {
        let Proposal { size, user_had, cause, booked, places, .. } = proposal;
        let state = &self.state;
        // Room that is simply free is for ordinary scheduling to grant.
        let is_free = |(node, victims): &(NodeKey, Vec<Victim>)| {
            let node = &state.nodes.all[*node];
            let wanted = size.times(places.len() as u64);
            victims.is_empty()
                && (wanted.fits_in(&node.free().saturating_sub(&node.held))
                    || node.holds.is_empty() && !state.has_warned(node))
        };
        if places.iter().all(is_free) {
            return;
        }
        // Others' holds stay, as when they yield, or each new claim would have them start again.
        let displaces = booked.is_some() || self.policy_verdict(key).is_err();
        let on_nodes = places.iter().flat_map(|(node, _)| &state.nodes.all[*node].holds);
        let in_the_way = (on_nodes.filter(|_| displaces))
            .chain(&state.asks[key].holds)
            .filter(|&&hold| state.holds.all[hold].eviction.is_none());
        for hold in in_the_way.copied().collect::<BTreeSet<_>>() {
            self.abandon_hold(hold);
        }
        let is_allowed = match self.policy_verdict(key) {
            Err(Blocked::UserLimit(_)) => user_had.is_some(),
            verdict => verdict.is_ok(),
        };
        if !is_allowed || (self.state.asks[key].pending as usize) < places.len() {
            return;
        }
        let kill_at = self
            .state
            .now
            .saturating_add(booked.unwrap_or(self.state.books.settings.preemption.kill_after));
        for (node, victims) in places {
            self.add_hold(
                key,
                node,
                Some(Eviction { kill_at, user_had: user_had.clone(), cause, has_failed: false }),
            );
            let state = &mut self.state;
            state.timers.insert((kill_at, Timer::Evict(node)));
            for victim in victims {
                let container =
                    state.container_key(victim.container).expect("the victim was checked");
                let live = &mut state.containers[container];
                live.warned_for = Some(node);
                state.books.apps[live.app].session.warned.insert(live.id);
                state
                    .preemption
                    .warnings
                    .entry(node)
                    .or_default()
                    .push(Warning { victim, kill_at });
            }
        }
        self.state.holds.review(&self.state.asks[key], key);
    }

    /// Makes room for the holds on this node whose time has come.
    pub(crate) fn evict_for(&mut self, node: NodeKey) {
        self.settle();
        for hold in self.state.nodes.all[node].holds.clone() {
            let is_due = |eviction: &Eviction| eviction.kill_at <= self.state.now;
            if self
                .state
                .holds
                .all
                .get(hold)
                .and_then(|hold| hold.eviction.as_ref())
                .is_some_and(is_due)
            {
                self.evict(hold, node);
            }
        }
    }

    fn evict(&mut self, hold: HoldKey, node: NodeKey) {
        let state = &self.state;
        let key = state.holds.all[hold].ask;
        let (ask, now) = (&state.asks[key], state.now);
        let holds = if ask.gang { &ask.holds[..] } else { &[hold] };
        // One node of a gang acts for all.
        if holds[0] != hold {
            return;
        }
        // Since the warning, its time limit may have come to reach into a booking, or its constraint to fail.
        if state.check_booked_room(key, &ask.size.times(ask.unit().into())).is_err()
            || holds.iter().any(|&it| !state.meets_constraint(ask, state.holds.all[it].node))
        {
            return self.abandon_hold(hold);
        }
        let (gang, winner, retry) =
            (ask.gang, ask.app, state.books.settings.update_interval.max(1));
        // A booking may be counting on a victim whom the policy has given longer.
        let for_booking =
            state.holds.all[hold].eviction.as_ref().is_some_and(|it| it.cause == RESERVATION);
        let doomed = state.victims_for(holds, if for_booking { Millis::MAX } else { now });
        // A later hold has taken room that came free, and left this one its own victims.
        if doomed.is_none() && state.victims_for(holds, Millis::MAX).is_some() {
            self.state.timers.insert((now.saturating_add(retry), Timer::Evict(node)));
            return;
        }
        let eviction =
            self.state.holds.all[hold].eviction.as_mut().expect("only a preempting hold falls due");
        let cause = eviction.cause;
        let Some(doomed) = doomed else {
            if std::mem::replace(&mut eviction.has_failed, true) {
                if for_booking {
                    self.call_off_policy_preemptions();
                }
                return self.abandon_hold(hold);
            }
            // The room may depend on kills for other nodes that are due at this same moment.
            self.state.timers.insert((now + 1, Timer::Evict(node)));
            return;
        };
        for container in doomed {
            self.kill_for(container, winner, cause);
        }
        // An increase goes with its container, which may have been among them.
        if self.state.holds.all.get(hold).is_none() {
            return;
        }
        if gang {
            // Refused only while a limit or the grant rate is in the way, which the timer below comes back to.
            let _ = self.complete_gang(key);
        } else if self.state.nodes.all[node].takes_containers() {
            self.convert(hold, node);
        }
        if self.state.holds.all.get(hold).is_some() {
            self.state.timers.insert((now.saturating_add(retry), Timer::Evict(node)));
        }
    }

    pub(crate) fn kill_for(&mut self, id: ContainerId, winner: AppKey, cause: &'static str) {
        let state = &mut self.state;
        // The end of a master takes other containers with it.
        let Some(key) = state.container_key(id) else { return };
        let (live, winner) = (&state.containers[key], &state.books.apps[winner]);
        let record = PreemptionRecord {
            at: state.now,
            container: id,
            size: live.size.clone(),
            node: state.nodes.all[live.node].info.id.as_str().into(),
            queue: state.books.apps[live.app].record.queue.clone(),
            ran_for: state.now - live.granted,
            for_app: winner.id(),
            for_queue: winner.record.queue.clone(),
            cause,
        };
        let diagnostics =
            format!("preempted for the {cause} of {} in {}", record.for_app, record.for_queue);
        // Nobody has lost anything if its master never heard of the container.
        if !matches!(live.phase, Phase::Granted { .. }) {
            let (loser, is_master) = (&mut state.books.apps[live.app], live.role == Role::Master);
            loser.record.preempted.record(&record.size, record.ran_for, is_master);
            let leaf = loser.queue;
            state.books.along_path(leaf, |queue| {
                queue.metrics.preempted.record(&record.size, record.ran_for, is_master)
            });
            if state.preemption.records.len() == KEPT_RECORDS {
                state.preemption.records.pop_front();
            }
            state.preemption.records.push_back(Arc::new(record.clone()));
            state.effects.push(Effect::Preempted(Box::new(record)));
        }
        self.end_container(
            key,
            Exit::because(ExitReason::Preempted).with_diagnostics(diagnostics),
            EndedBy::Manager,
        );
    }
}

impl State {
    /// The ask, if the proposal still helps it and is still fair. Victims that are no longer needed are struck out.
    fn recheck(
        &self,
        outlook: &mut Ledger<impl Fn(Account) -> Resources>,
        proposal: &mut Proposal,
    ) -> Option<AskKey> {
        let app = *self.app_keys.get(&proposal.app)?;
        let key = *self.books.apps[app].asks.get(&proposal.ask)?;
        let ask = &self.asks[key];
        let is_unchanged = (&ask.size, ask.partition, ask.gang)
            == (&proposal.size, proposal.partition, proposal.gang)
            && (!ask.gang || ask.count as usize == proposal.places.len())
            && self.scopes_of(app) == proposal.scopes;
        if !is_unchanged
            || outlook
                .has_reached_any(&proposal.targets, &ask.size.times(proposal.places.len() as u64))
        {
            return None;
        }
        let still_stands = |victim: &Victim| {
            self.container_key(victim.container).map(|key| &self.containers[key]).is_some_and(
                |live| {
                    live.warned_for.is_none()
                        && live.size == victim.size
                        && self.nodes.all[live.node].partition == ask.partition
                        && self.scopes_of(live.app) == victim.loser.scopes
                },
            )
        };
        for at in 0..proposal.places.len() {
            let (node, victims) = &mut proposal.places[at];
            let usable = self.nodes.all.get(*node).filter(|node| {
                node.is_responsive()
                    && node.partition == ask.partition
                    && self.accepts(ask, node, Locality::Any)
            });
            let caps = usable.map(|_| self.caps_of(ask, *node, proposal.user_had.as_ref()));
            let Some(needed) = caps.and_then(|caps| {
                outlook.make_room(&ask.size, &caps, victims.drain(..).filter(still_stands))
            }) else {
                for (node, victims) in &proposal.places[..at] {
                    outlook.refund(*node, &proposal.scopes, &ask.size);
                    victims.iter().for_each(|victim| outlook.give_back(victim));
                }
                return None;
            };
            *victims = needed;
            outlook.charge(*node, &proposal.scopes, &ask.size);
        }
        Some(key)
    }

    /// Of the containers warned to go by `due`, those that must for these preempting holds to fit; `None` if they are not enough.
    fn victims_for(&self, holds: &[HoldKey], due: Millis) -> Option<BTreeSet<ContainerId>> {
        let mut ledger = self.ledger(self.asks[self.holds.all[*holds.first()?].ask].partition);
        let mut doomed = BTreeSet::new();
        for hold in holds.iter().map(|&hold| &self.holds.all[hold]) {
            let ask = &self.asks[hold.ask];
            let caps = self.caps_of(ask, hold.node, hold.eviction.as_ref()?.user_had.as_ref());
            let warnings = self.preemption.warnings.get(&hold.node).into_iter().flatten();
            let open = warnings.filter(|warning| {
                warning.kill_at <= due && !doomed.contains(&warning.victim.container)
            });
            let victims =
                ledger.make_room(&ask.size, &caps, open.map(|warning| warning.victim.clone()))?;
            doomed.extend(victims.iter().map(|victim| victim.container));
            ledger.charge(hold.node, &self.scopes_of(ask.app), &ask.size);
        }
        Some(doomed)
    }

    /// Takes back the warnings that holds which have gone were the reason for.
    #[inline]
    pub(crate) fn withdraw_needless_warnings(&mut self) {
        while let Some(node) = self.preemption.to_review.pop_first() {
            let Some(warnings) = self.preemption.warnings.get(&node) else { continue };
            let mut holds =
                self.nodes.all.get(node).map(|node| node.holds.clone()).unwrap_or_default();
            holds.retain(|&hold| self.holds.all[hold].eviction.is_some());
            let needed = if holds.is_empty() {
                Some(BTreeSet::new())
            } else {
                self.victims_for(&holds, Millis::MAX)
            };
            let Some(needed) = needed else { continue };
            let spared = warnings
                .iter()
                .map(|warning| warning.victim.container)
                .filter(|id| !needed.contains(id));
            for key in spared.filter_map(|id| self.container_key(id)).collect::<Vec<_>>() {
                self.unwarn(key);
            }
        }
    }

    fn has_warned(&self, node: &crate::nodes::Node) -> bool {
        node.containers.iter().any(|&key| self.containers[key].warned_for.is_some())
    }

    pub(crate) fn unwarn(&mut self, key: ContainerKey) {
        let live = &mut self.containers[key];
        let Some(node) = live.warned_for.take() else { return };
        self.books.apps[live.app].session.warned.remove(&live.id);
        let warnings =
            self.preemption.warnings.get_mut(&node).expect("a warned container has a warning");
        warnings.retain(|warning| warning.victim.container != live.id);
        if warnings.is_empty() {
            self.preemption.warnings.remove(&node);
        }
    }

    /// Keeps a warning true to a container that has changed size.
    pub(crate) fn resize_victim(&mut self, key: ContainerKey) {
        let live = &self.containers[key];
        let warnings = live.warned_for.and_then(|node| self.preemption.warnings.get_mut(&node));
        for warning in warnings.into_iter().flatten().filter(|it| it.victim.container == live.id) {
            warning.victim.size = live.size.clone();
        }
    }

    pub(crate) fn unwarn_app(&mut self, app: AppKey) {
        for key in self.books.apps[app].containers.iter().copied().collect::<Vec<_>>() {
            self.unwarn(key);
        }
    }

    pub(crate) fn kill_time(&self, key: ContainerKey) -> Option<Millis> {
        let live = &self.containers[key];
        let mut warnings = self.preemption.warnings.get(&live.warned_for?)?.iter();
        warnings.find(|warning| warning.victim.container == live.id).map(|warning| warning.kill_at)
    }

    /// Whether the warnings and the containers' own marks agree.
    pub(crate) fn warnings_are_sound(&self) -> bool {
        let marked = self.containers.iter().filter(|(_, live)| live.warned_for.is_some());
        let is_listed = |(key, _)| self.kill_time(key).is_some();
        marked.map(is_listed).try_fold(0, |count, is_listed| is_listed.then_some(count + 1))
            == Some(self.preemption.warnings.values().map(Vec::len).sum())
    }
}
