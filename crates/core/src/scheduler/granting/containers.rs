//! A container's life: granted, delivered, launched, ended.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::read_ahead::BATCH;
use crate::ask::{ListingState, Purpose};
use crate::locality::Fulfilled;
use crate::ranking::Lane;
use crate::scheduler::State;
use crate::{
    AllocationTags, AppKey, AskKey, AttemptState, Change, ChargeItem, Container, ContainerId,
    ContainerKey, ContainerState, EPOCH_SHIFT, Effect, Exit, ExitReason, Locality, Millis, NodeKey,
    NodeState, PartitionId, QueueId, Rejected, Resources, Role, Scheduler, Timer,
};

/// A container in the books.
#[derive(Clone, Debug)]
pub(crate) struct Live {
    pub(crate) id: ContainerId,
    pub(crate) app: AppKey,
    pub(crate) node: NodeKey,

    pub(crate) size: Resources,
    pub(crate) priority: i32,
    pub(crate) request_id: i64,
    pub(crate) role: Role,
    pub(crate) granted: Millis,
    /// When its time limit ends; never, if it has none.
    pub(crate) limit_at: Millis,
    pub(crate) phase: Phase,
    /// Once it has been warned: the node whose holds it is to make room for.
    pub(crate) warned_for: Option<NodeKey>,
    pub(crate) version: u32,
    /// Since when it has had this size.
    pub(crate) sized: Millis,
    pub(crate) tags: AllocationTags,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Phase {
    Granted { ask: AskKey, fulfilled: Fulfilled },
    Delivered { at: Millis },
    Running,
}

impl Phase {
    pub(crate) fn state(self) -> ContainerState {
        match self {
            Self::Granted { .. } => ContainerState::Granted,
            Self::Delivered { .. } => ContainerState::Delivered,
            Self::Running => ContainerState::Running,
        }
    }
}

/// A container's hash among those of its application.
#[inline]
pub(super) fn hash(id: ContainerId) -> u64 {
    FxBuildHasher.hash_one((id.attempt.number, id.serial))
}

/// Who ended a container.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum EndedBy {
    Node,
    Manager,
}

impl Scheduler {
    /// The node has started the container.
    pub fn container_launched(&mut self, now: Millis, id: ContainerId) -> Result<(), Rejected> {
        self.advance(now);
        let key = self.state.delivered_container(id)?;
        let live = &mut self.state.containers[key];
        let was = std::mem::replace(&mut live.phase, Phase::Running);
        let (app, role, waited) = (live.app, live.role, self.state.now - live.granted);
        // A node drops the new size of a container that it does not know yet.
        if live.version > 0 && !matches!(was, Phase::Running) {
            self.state.remind_node(key);
        }
        if role == Role::Master
            && self.state.books.apps[app].attempt().state == AttemptState::Allocated
        {
            self.state.books.apps[app].attempt_mut().state = AttemptState::Launched;
            self.state.books.apps[app].session.master_started = Some(self.state.now);
            self.state.books.queues[QueueId::ROOT].metrics.master_launch_delay.record(waited);
            self.state.expect_master(app);
            self.state.announce(app);
        }
        Ok(())
    }

    /// The container has ended on its node, or could not be launched.
    pub fn container_finished(
        &mut self,
        now: Millis,
        id: ContainerId,
        mut exit: Exit,
    ) -> Result<(), Rejected> {
        self.advance(now);
        let key = self.state.delivered_container(id)?;
        exit.diagnostics = exit.diagnostics.map(|text| self.state.clip(&text));
        self.end_container(key, exit, EndedBy::Node);
        Ok(())
    }

    /// As [`Self::container_finished`], for an end that the node has dated.
    pub fn container_finished_at(
        &mut self,
        now: Millis,
        ended: Millis,
        id: ContainerId,
        exit: Exit,
    ) -> Result<(), Rejected> {
        self.advance(now);
        let state = &mut self.state;
        let live = &state.containers[state.delivered_container(id)?];
        let ended = ended.clamp(live.granted, state.now);
        // Of the containers from before a restart, only runs are charged for the time since their start.
        if matches!(live.role, Role::Run(_)) || id.epoch() == state.epoch.into() {
            let app = &mut state.books.apps[live.app];
            app.accrue(state.now);
            let overcharged = live.size.times(state.now - ended);
            app.record.resource_millis = app.record.resource_millis.saturating_sub(&overcharged);
        }
        state.ended = Some(ended);
        let outcome = self.container_finished(now, id, exit);
        self.state.ended = None;
        outcome
    }

    /// As [`Self::container_finished`] for each, and quicker. Empties `ends`, and returns the containers that are unknown.
    pub fn containers_finished(
        &mut self,
        now: Millis,
        ends: &mut Vec<(ContainerId, Exit)>,
    ) -> Vec<ContainerId> {
        let (mut ends, mut unknown) = (ends.drain(..), Vec::new());
        while ends.len() > 0 {
            self.state.read_ahead_of_ends(ends.as_slice().iter().take(BATCH).map(|&(id, _)| id));
            for (id, exit) in ends.by_ref().take(BATCH) {
                if self.container_finished(now, id, exit).is_err() {
                    unknown.push(id);
                }
            }
        }
        unknown
    }

    /// Gives the ask one container on the node.
    pub(crate) fn grant(&mut self, key: AskKey, node_key: NodeKey) {
        let state = &mut self.state;
        debug_assert!(state.audit_grant(&state.asks[key], node_key), "a constraint is broken");
        let (ask, node) = (&mut state.asks[key], &state.nodes.all[node_key]);
        if let Purpose::Increase(container, _) = ask.purpose {
            return self.grant_increase(key, container);
        }
        let fulfilled = match &mut ask.preferences {
            Some(preferences) if !ask.gang => preferences.fulfil(node.host, node.rack, ask.count),
            _ => Fulfilled::ANYWHERE,
        };
        if fulfilled.landed == Locality::Rack
            && state.books.settings.rack_restarts_delay
            && state.books.do_others_wait(ask.app, ask.partition)
            && let Some(preferences) = &mut ask.preferences
        {
            preferences.stop_delays();
        }
        ask.count -= 1;
        let (app_key, purpose, asked_in, partition) =
            (ask.app, ask.purpose, ask.partition, node.partition);
        let app = &mut state.books.apps[app_key];
        app.session.containers_issued += 1;
        let serial = u64::from(state.epoch) << EPOCH_SHIFT | app.session.containers_issued;
        let attempt = app.attempt_mut();
        attempt.locality.add(fulfilled.landed, fulfilled.asked, 1);
        let id = attempt.id.container(serial);
        let (role, phase) = match purpose {
            Purpose::Task | Purpose::Increase(..) => {
                (Role::Task, Phase::Granted { ask: key, fulfilled })
            }
            Purpose::Master => (Role::Master, Phase::Delivered { at: state.now }),
            Purpose::Run => (
                Role::Run(app.job.next_run(&app.record.spec.kind)),
                Phase::Delivered { at: state.now },
            ),
        };
        let live = Live {
            id,
            app: app_key,
            node: node_key,
            size: ask.size.clone(),
            priority: ask.priority,
            request_id: ask.request_id,
            role,
            granted: state.now,
            limit_at: state.now.saturating_add(ask.time_limit.unwrap_or(Millis::MAX)),
            phase,
            warned_for: None,
            version: 0,
            sized: state.now,
            tags: ask.terms().and_then(|terms| terms.tags.clone()),
        };
        let container = state.add_container(live, Some(fulfilled));
        state.throttle(node_key);
        state.recount_pending(key);

        let ask = &mut state.asks[key];
        ask.undelivered += u32::from(purpose == Purpose::Task);
        let (is_spent, listings) = (ask.count == 0, ask.listings.len());
        if ask.pending == 0 || listings > 1 || ask.listings[0].state != ListingState::Ready {
            state.relist_ask(key);
        }
        if state.asks[key].preferences.is_some() {
            state.holds.review(&state.asks[key], key);
        }
        self.changed(app_key, partition, Change::Charged { app: app_key, partition, rose: true });
        if asked_in != partition {
            self.changed(app_key, asked_in, Change::Demand { app: app_key, partition: asked_in });
        }

        if purpose == Purpose::Task {
            let undelivered = &mut self.state.books.apps[app_key].session.undelivered;
            undelivered.push(container);
            if undelivered.len() == 1 && self.state.tracks_granted {
                self.state.granted.insert(id.attempt);
            }
            return;
        }
        if is_spent {
            self.remove_ask(key);
        }
        self.state.launch(container);
    }

    /// Ends a container, with all that follows for its attempt or job.
    pub(crate) fn end_container(&mut self, key: ContainerKey, exit: Exit, by: EndedBy) {
        let live = self.remove_container(key, &exit, by);
        match (live.role, live.phase) {
            (Role::Task, Phase::Granted { ask, fulfilled }) => {
                self.restore_ask(ask, &live, fulfilled)
            }
            _ => self.after_end(live.app, live.id, live.role, live.node, exit, by),
        }
    }

    /// Tells whoever must know that a container, which is not in the books, has ended.
    pub(crate) fn after_end(
        &mut self,
        app: AppKey,
        id: ContainerId,
        role: Role,
        node: NodeKey,
        exit: Exit,
        by: EndedBy,
    ) {
        let host = &self.state.nodes.all[node];
        let to_acknowledge =
            (by == EndedBy::Node && host.awaits_acknowledgement).then(|| host.info.clone());
        match role {
            Role::Task => {
                if exit.is_success() {
                    self.state.clear_suspicion(node);
                }
                let session = &mut self.state.books.apps[app].session;
                session.finished.push((id, exit));
                return session.unacknowledged.extend(to_acknowledge.map(|node| (id, node)));
            }
            Role::Master => self.master_ended(app, Some(node), exit),
            Role::Run(index) => self.run_ended(app, index, Some(node), exit),
        }
        self.state
            .effects
            .extend(to_acknowledge.map(|node| Effect::Acknowledge { container: id, node }));
    }

    fn restore_ask(&mut self, key: AskKey, live: &Live, fulfilled: Fulfilled) {
        if self.state.asks[key].gang {
            self.trim_holds(key, 0);
        }
        let state = &mut self.state;
        state.unlist_ask(key);
        let (ask, node) = (&mut state.asks[key], &state.nodes.all[live.node]);
        ask.count = ask.count.saturating_add(1);
        ask.undelivered -= 1;
        if let Some(preferences) = &mut ask.preferences {
            preferences.restore(node.host, node.rack, fulfilled, ask.count);
        }
        self.close_ask(key);
    }

    /// Takes a container out of the books, and has it stopped if it may be running.
    pub(crate) fn remove_container(&mut self, key: ContainerKey, exit: &Exit, by: EndedBy) -> Live {
        let Live { app, id, .. } = self.state.containers[key];
        if self.state.books.apps[app].session.resizes.is_some() {
            self.forget_resizes(app, id);
        }
        let state = &mut self.state;
        if state.containers[key].warned_for.is_some() {
            state.unwarn(key);
        }
        let live = state.containers.remove(key);
        let (size, is_master, ended) = (&live.size, live.role == Role::Master, state.end_time());
        state.tiny.count_container(size, false);
        if let Some(tags) = &live.tags {
            state.count_tags(tags, live.app, live.node, false);
        }

        let node = &mut state.nodes.all[live.node];
        let at = node.containers.iter().position(|&other| other == key);
        node.containers.swap_remove(at.expect("a container is listed by its node"));
        node.used -= size;
        node.timed -= u32::from(live.limit_at < Millis::MAX);
        if is_master {
            node.masters -= size;
        }
        let (partition, is_draining) = (node.partition, node.state == NodeState::Decommissioning);

        state.books.release(live.app, partition, size, is_master, state.now);
        let app = &mut state.books.apps[live.app];
        let listed = app.containers.find_entry(hash(live.id), |&other| other == key);
        listed.expect("a container is listed by its application").remove();
        if let Phase::Granted { .. } = live.phase {
            let undelivered = &mut app.session.undelivered;
            undelivered.remove(
                undelivered
                    .iter()
                    .rposition(|&other| other == key)
                    .expect("a grant is listed until delivered"),
            );
        } else {
            app.session.summary.add(
                size,
                live.priority,
                is_master,
                live.granted,
                ended.saturating_sub(live.granted),
            );
            if by == EndedBy::Manager {
                state.effects.push(Effect::Stop {
                    container: live.id,
                    node: node.info.clone(),
                    reason: exit.reason,
                });
            }
        }
        if !matches!(live.phase, Phase::Granted { .. }) {
            let was_preempted = exit.reason == ExitReason::Preempted;
            let item = || ChargeItem::Container { size: size.clone(), was_preempted };
            state.charge(live.app, live.sized, item);
        }
        state.nodes.grew(live.node);
        state.holds.loan_review.earn();
        if is_draining {
            state.recount_node(live.node);
            state.timers.insert((state.now, Timer::Drain(live.node)));
        }
        if state.uncharged.last() != Some(&(live.app, partition)) {
            state.uncharged.push((live.app, partition));
        }
        live
    }

    /// Follows the ends of containers, once for all that one application had in a row.
    #[inline]
    pub(crate) fn follow_releases(&mut self) {
        while let Some((app, partition)) = self.state.uncharged.pop() {
            self.uncharged(app, partition);
        }
    }

    /// Follows a fall in what is charged to an application: the maximums above it may let more in.
    #[inline]
    pub(crate) fn uncharged(&mut self, app: AppKey, partition: PartitionId) {
        let (lane, woken) = (Lane::own(partition), &mut self.state.dirty.woken);
        let leaf = self.state.books.apps[app].queue;
        self.state.books.along_path(leaf, |queue| {
            queue.rankings[lane.index()].at_max = 0;
            if !queue.capped_leaves.is_empty() {
                woken.append(&mut queue.capped_leaves);
            }
        });
        self.state.holds.limits_eased = true;
        if self.state.books.settings.caps_users() {
            self.wake_capped_user(app);
        }
        self.changed(app, partition, Change::Charged { app, partition, rose: false });
    }

    /// Takes back the containers that were never launched, and plans the next look.
    pub(crate) fn expire_containers(&mut self) {
        let (now, expiry) = (self.state.now, self.state.books.settings.container_expiry);
        let deadline = |live: &Live| match live.phase {
            Phase::Delivered { at } => Some(at.saturating_add(expiry)),
            _ => None,
        };
        let due = self
            .state
            .containers
            .iter()
            .filter(|(_, live)| deadline(live).is_some_and(|at| at <= now));
        for key in due.map(|(key, _)| key).collect::<Vec<_>>() {
            // The end of a master takes other containers with it.
            if self.state.containers.get(key).is_some() {
                self.end_container(key, Exit::because(ExitReason::Expired), EndedBy::Manager);
            }
        }
        let next = self.state.containers.iter().filter_map(|(_, live)| deadline(live)).min();
        self.state.expiry_sweep = next.map(|next| next.max(now + expiry.min(1000)));
    }
}

impl State {
    #[inline]
    pub(crate) fn container_key(&self, id: ContainerId) -> Option<ContainerKey> {
        let app = &self.books.apps[*self.app_keys.get(&id.app())?];
        app.containers.find(hash(id), |&key| self.containers[key].id == id).copied()
    }

    /// When the container will be gone at the latest; never, if it has no time limit.
    #[inline]
    pub(crate) fn latest_end(&self, live: &Live) -> Millis {
        live.limit_at.saturating_add(self.nodes.all[live.node].kill_grace)
    }

    /// No node can know of a container that has not been delivered.
    #[inline]
    fn delivered_container(&self, id: ContainerId) -> Result<ContainerKey, Rejected> {
        match self.container_key(id) {
            Some(key) if !matches!(self.containers[key].phase, Phase::Granted { .. }) => Ok(key),
            _ => Err(Rejected::UnknownContainer(id)),
        }
    }

    #[inline]
    pub(crate) fn describe(&self, key: ContainerKey) -> Container {
        let live = &self.containers[key];
        let Live { id, priority, request_id, role, granted, version, .. } = *live;
        Container {
            id,
            node: self.nodes.all[live.node].info.clone(),
            size: live.size.clone(),
            priority,
            request_id,
            role,
            granted,
            version,
            tags: live.tags.clone(),
        }
    }

    /// Charges a container to its node and application. The caller tells the policy.
    #[inline]
    pub(crate) fn add_container(&mut self, live: Live, granted: Option<Fulfilled>) -> ContainerKey {
        if let Some(tags) = &live.tags {
            self.count_tags(tags, live.app, live.node, true);
        }
        let node = &mut self.nodes.all[live.node];
        let (size, is_master) = (&live.size, live.role == Role::Master);

        self.tiny.count_container(size, true);
        node.used += size;
        node.timed += u32::from(live.limit_at < Millis::MAX);
        if is_master {
            node.masters += size;
        }
        self.books.serve(live.app, node.partition, size, granted, self.now);
        if is_master {
            self.books.change_usage(live.app, node.partition, |usage| usage.masters += size);
        }
        let (id, app, node_key) = (live.id, live.app, live.node);
        let key = self.containers.insert(live);
        node.containers.push(key);
        self.books.apps[app]
            .containers
            .insert_unique(hash(id), key, |&key| hash(self.containers[key].id));
        self.nodes.shrank(node_key);
        key
    }

    /// Notes that containers have just left for the application's master or launcher.
    pub(crate) fn handed_over(&mut self, key: AppKey) {
        self.expiry_sweep
            .get_or_insert(self.now.saturating_add(self.books.settings.container_expiry));
        let app = &mut self.books.apps[key];
        if app.attempt().first_container_delay.is_some() {
            return;
        }
        let attempt = app.attempt_mut();
        let delay = self.now.saturating_sub(attempt.first_ask.unwrap_or(self.now));
        attempt.first_container_delay = Some(delay);
        let (leaf, is_first) = (app.queue, app.attempt().id.number == 1);
        if is_first {
            self.charge(key, self.now - delay, || ChargeItem::FirstWait);
        }
        self.books.along_path(leaf, |queue| queue.metrics.first_container_delay.record(delay));
        self.announce(key);
    }

    /// Hands a master or a run to the launcher.
    fn launch(&mut self, key: ContainerKey) {
        let (container, app) = (self.describe(key), self.containers[key].app);
        self.books.apps[app].record.launched.get_or_insert(self.now);
        match container.role {
            Role::Run(index) => self.run_started(app, index, &container),
            _ => self.master_allocated(app, &container),
        }
        self.handed_over(app);
        self.effects.push(Effect::Launch(container));
    }

    /// Closes a node for the rest of the heartbeat interval once it has had its grants.
    #[inline]
    fn throttle(&mut self, key: NodeKey) {
        let Some(most) = self.books.settings.grants_per_heartbeat else { return };
        let node = &mut self.nodes.all[key];
        if self.now >= node.grant_window.0 {
            node.grant_window =
                (self.now.saturating_add(self.books.settings.heartbeat_interval.max(1)), 0);
        }
        node.grant_window.1 += 1;
        if node.grant_window.1 >= most {
            node.throttled = true;
            self.timers.insert((node.grant_window.0, Timer::Unthrottle(key)));
            self.nodes.shrank(key);
        }
    }
}
