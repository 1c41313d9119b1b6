//! Containers that change size while they run.
//!
//! A decrease is made at once. An increase is an ask for the difference that takes only the container's node, so it has its
//! turn, its limits, its holds and its preemption like any other.

use std::collections::{BTreeMap, BTreeSet};

use crate::ask::{AskName, Purpose};
use crate::scheduler::granting::asks::Total;
use crate::scheduler::{Phase, State};
use crate::{
    AppKey, AskKey, Change, ChargeItem, Container, ContainerId, ContainerKey, Direction, Effect,
    Millis, NodeKey, NodeState, PartitionId, RefusedResize, Resize, ResizeRefusal, Resized,
    Resources, Role, Scheduler, Timer,
};

/// What is under way for one attempt's containers.
#[derive(Clone, Debug, Default)]
pub(crate) struct Resizes {
    /// The asks for increases that wait.
    waiting: BTreeMap<ContainerId, AskName>,
    /// Made, and not yet told to the master.
    untold: BTreeMap<ContainerId, Direction>,
    /// Increases that the node has not confirmed: the size that it is known to have, and when that returns.
    unconfirmed: BTreeMap<ContainerId, (Resources, Option<Millis>)>,
    refused: Vec<RefusedResize>,
}

impl Resizes {
    /// What the next attempt takes over with the containers.
    pub(super) fn inherited(self) -> Self {
        Self { untold: self.untold, unconfirmed: self.unconfirmed, ..Self::default() }
    }
}

impl Scheduler {
    /// The node says that the container has this size now.
    pub fn container_resized(&mut self, now: Millis, id: ContainerId, size: &Resources) {
        self.advance(now);
        let state = &mut self.state;
        let Some(key) = state.container_key(id) else { return };
        let live = &state.containers[key];
        let resizes = state.books.apps[live.app].session.resizes.get_or_insert_default();
        if !live.size.fits_in(size) {
            resizes.unconfirmed.entry(id).and_modify(|(known, _)| *known = known.max(size));
            return;
        }
        resizes.unconfirmed.remove(&id);
        if live.size != *size {
            state.remind_node(key);
        }
    }

    pub(super) fn ask_for_resizes(&mut self, app: AppKey, requests: Vec<Resize>) {
        let mut seen = BTreeSet::new();
        for request in requests {
            let key = self.state.container_key(request.container).filter(|&key| {
                let live = &self.state.containers[key];
                live.app == app && !matches!(live.phase, Phase::Granted { .. })
            });
            let verdict = key.ok_or(ResizeRefusal::UnknownContainer).and_then(|key| {
                let size = self.state.check_resize(key, &request, &seen)?;
                Ok((key, size))
            });
            match verdict {
                Ok((key, size)) => {
                    seen.insert(request.container);
                    self.state.containers[key].version = request.version;
                    self.start_resize(key, request.direction, size);
                }
                Err(why) => {
                    let version = key.map(|key| self.state.containers[key].version);
                    self.state.resizes_of(app).refused.push(RefusedResize {
                        request,
                        why,
                        version,
                    });
                }
            }
        }
    }

    fn start_resize(&mut self, key: ContainerKey, direction: Direction, size: Resources) {
        let live = &self.state.containers[key];
        let (app, id, more) = (live.app, live.id, size.saturating_sub(&live.size));
        self.cancel_increase(app, id);
        match direction {
            Direction::Up if more.is_zero() => {}
            Direction::Up => self.ask_for_increase(key, more),
            Direction::Down => self.shrink(key, size),
        }
    }

    fn ask_for_increase(&mut self, container: ContainerKey, more: Resources) {
        let state = &mut self.state;
        let live = &state.containers[container];
        let (app, id, node) = (live.app, live.id, live.node);
        let name = state.books.apps[app].session.name_apart(live.priority, live.request_id);
        let partition = state.partition_to_grow_in(app, node);
        state.resizes_of(app).waiting.insert(id, name);
        let key = self.open_ask(app, name, Purpose::Increase(container, node));
        self.set_total(key, Total::new(more, partition, 1));
        self.close_ask(key);
    }

    /// Returns how much more was asked for, if anything.
    fn cancel_increase(&mut self, app: AppKey, id: ContainerId) -> Option<Resources> {
        let owner = &mut self.state.books.apps[app];
        let name = owner.session.resizes.as_mut()?.waiting.remove(&id)?;
        let key = *owner.asks.get(&name)?;
        let more = self.state.asks[key].size.clone();
        self.withdraw_ask(key);
        Some(more)
    }

    /// For a container that is about to leave the books.
    #[cold]
    pub(crate) fn forget_resizes(&mut self, app: AppKey, id: ContainerId) {
        self.cancel_increase(app, id);
        self.state.books.apps[app].record.resized.retain(|it| it.container != id);
        let resizes = self.state.resizes_of(app);
        resizes.untold.remove(&id);
        resizes.unconfirmed.remove(&id);
    }

    /// For a node that has changed its label.
    pub(crate) fn restate_increases_on(&mut self, node: NodeKey) {
        for key in self.state.nodes.all[node].containers.clone() {
            let live = &self.state.containers[key];
            if let Some(more) = self.cancel_increase(live.app, live.id) {
                self.ask_for_increase(key, more);
            }
        }
    }

    /// Adds what the ask is for to its container.
    #[cold]
    pub(crate) fn grant_increase(&mut self, key: AskKey, container: ContainerKey) {
        let live = &self.state.containers[container];
        let (app, id, before) = (live.app, live.id, live.size.clone());
        let size = &before + &self.state.asks[key].size;
        self.cancel_increase(app, id);
        self.set_size(container, size);
        let resizes = self.state.resizes_of(app);
        resizes.untold.insert(id, Direction::Up);
        resizes.unconfirmed.entry(id).or_insert((before, None)).1 = None;
    }

    fn shrink(&mut self, key: ContainerKey, size: Resources) {
        let (app, id) = (self.state.containers[key].app, self.state.containers[key].id);
        self.set_size(key, size);
        let resizes = self.state.resizes_of(app);
        resizes.untold.insert(id, Direction::Down);
        // The node is told of a decrease, whatever it had before.
        resizes.unconfirmed.remove(&id);
    }

    /// `size` is no smaller in any type than the present one, or no larger.
    fn set_size(&mut self, key: ContainerKey, size: Resources) {
        let state = &mut self.state;
        let old = std::mem::replace(&mut state.containers[key].size, size.clone());
        let since = std::mem::replace(&mut state.containers[key].sized, state.now);
        state.charge(state.containers[key].app, since, || ChargeItem::BeforeResize {
            size: old.clone(),
        });
        let live = &state.containers[key];
        let (app, node_key, is_master) = (live.app, live.node, live.role == Role::Master);
        let (container, resized) = (live.id, &mut state.books.apps[app].record.resized);
        resized.retain(|it| it.container != container);
        resized.push(Resized { container, at: state.now });
        state.announce(app);
        state.tiny.count_container(&old, false);
        state.tiny.count_container(&size, true);
        let swap = |total: &mut Resources, counts: bool| {
            if counts {
                *total += &size;
                *total -= &old;
            }
        };
        let node = &mut state.nodes.all[node_key];
        swap(&mut node.used, true);
        swap(&mut node.masters, is_master);
        let (partition, is_draining) = (node.partition, node.state == NodeState::Decommissioning);
        state.books.count_time(app, state.now);
        state.books.change_usage(app, partition, |usage| {
            swap(&mut usage.charged, true);
            swap(&mut usage.masters, is_master);
        });
        state.resize_victim(key);
        if is_draining {
            state.recount_node(node_key);
        }
        if size.fits_in(&old) {
            state.nodes.grew(node_key);
            self.uncharged(app, partition);
        } else {
            state.nodes.shrank(node_key);
            self.changed(app, partition, Change::Charged { app, partition, rose: true });
        }
    }

    /// Takes back the increases whose tokens the master has left unused.
    pub(crate) fn roll_back_increases(&mut self, app: AppKey) {
        let (now, resizes) = (self.state.now, self.state.resizes_of(app));
        let due = resizes.unconfirmed.extract_if(.., |_, (_, at)| at.is_some_and(|at| at <= now));
        for (id, (size, _)) in due.collect::<Vec<_>>() {
            let key = self.state.container_key(id).expect("a container's resizes go with it");
            self.cancel_increase(app, id);
            self.shrink(key, size.min(&self.state.containers[key].size));
        }
    }
}

impl State {
    fn resizes_of(&mut self, app: AppKey) -> &mut Resizes {
        self.books.apps[app].session.resizes.get_or_insert_default()
    }

    /// Returns the rounded size.
    fn check_resize(
        &self,
        key: ContainerKey,
        request: &Resize,
        seen: &BTreeSet<ContainerId>,
    ) -> Result<Resources, ResizeRefusal> {
        let live = &self.containers[key];
        let app = &self.books.apps[live.app];
        // Hadoop's node managers report the version that a container started with, so after a restart the master knows better.
        let is_adopted = live.id.epoch() < self.epoch.into();
        if request.version < live.version || request.version > live.version && !is_adopted {
            return Err(ResizeRefusal::WrongVersion);
        }
        let is_untold =
            app.session.resizes.as_ref().is_some_and(|it| it.untold.contains_key(&live.id));
        if is_untold || seen.contains(&live.id) {
            return Err(ResizeRefusal::UnderWay);
        }
        let size = self.round_size(&self.books.queues[app.queue].spec, &request.size).ok();
        let is_in_range = |size: &Resources| {
            self.check_tiny(std::iter::once((size, 1)), Default::default).is_ok()
                && match request.direction {
                    Direction::Up => {
                        live.size.fits_in(size) && size.fits_in(&self.nodes.all[live.node].limit)
                    }
                    Direction::Down => size.fits_in(&live.size),
                }
        };
        size.filter(is_in_range).ok_or(ResizeRefusal::OutOfRange)
    }

    /// A container on a node that was only lent to it borrows the difference too.
    fn partition_to_grow_in(&self, app: AppKey, node: NodeKey) -> PartitionId {
        let partition = self.nodes.all[node].partition;
        let queue = &self.books.queues[self.books.apps[app].queue];
        let borrows = self.books.partitions[partition.index()].lends()
            && !queue.spec.may_use_label(self.books.label(partition));
        if borrows { PartitionId::DEFAULT } else { partition }
    }

    /// Tells the node a size that it may have missed, unless it is for the master to bring it one.
    pub(crate) fn remind_node(&mut self, key: ContainerKey) {
        let live = &self.containers[key];
        let is_masters = self.books.apps[live.app].session.resizes.as_ref().is_some_and(|it| {
            it.untold.contains_key(&live.id)
                || it.unconfirmed.contains_key(&live.id)
                    && !self.books.settings.auto_update_containers
        });
        if live.version > 0 && !is_masters {
            self.effects.push(Effect::Resize(self.describe(key)));
        }
    }

    /// What the master has yet to hear. Each container gets its next version now.
    pub(super) fn deliver_resizes(
        &mut self,
        app: AppKey,
    ) -> (Vec<(Direction, Container)>, Vec<RefusedResize>) {
        let Some(resizes) = &mut self.books.apps[app].session.resizes else {
            return Default::default();
        };
        let (untold, refused) =
            (std::mem::take(&mut resizes.untold), std::mem::take(&mut resizes.refused));
        let expires = self.now.saturating_add(self.books.settings.container_expiry);
        let deliver = |(id, direction)| {
            let key = self.container_key(id).expect("a container's resizes go with it");
            self.containers[key].version = self.containers[key].version.saturating_add(1);
            if let Some((_, at)) = self.resizes_of(app).unconfirmed.get_mut(&id) {
                *at = Some(expires);
                self.timers.insert((expires, Timer::RollBack(app)));
            }
            self.remind_node(key);
            (direction, self.describe(key))
        };
        (untold.into_iter().map(deliver).collect(), refused)
    }
}
