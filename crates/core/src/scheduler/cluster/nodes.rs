//! Nodes coming, changing and going.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::nodes::Node;
use crate::scheduler::State;
use crate::scheduler::granting::containers::{EndedBy, Phase};
use crate::{
    Effect, Exit, ExitReason, Location, MEMORY, Millis, NodeInfo, NodeKey, NodeSpec, NodeState,
    Rejected, Resources, Scheduler, Timer,
};

/// How many changes of state are remembered.
const REMEMBERED: usize = 10_000;
const MAX_NAME: usize = 1024;

impl Scheduler {
    /// Adds a node, or takes a fresh report from one that is known.
    ///
    /// Containers that ran there and are not reported are lost. After a restart, reported containers are adopted.
    pub fn register_node(&mut self, now: Millis, spec: NodeSpec) -> Result<(), Rejected> {
        self.advance(now);
        let NodeSpec { info, capacity, kill_grace, label, attributes, containers } = spec;
        let attributes = crate::reported_attributes(attributes)?;
        self.state.check_node(&info, &capacity, label.as_deref())?;
        containers
            .iter()
            .try_for_each(|container| self.state.check_types("container", &container.size))?;
        let known = self.state.nodes.by_id.get(&info.id).copied();
        let key = known.unwrap_or_else(|| self.state.add_node(&info));
        let node = &self.state.nodes.all[key];
        let (is_draining, has_moved) = (
            node.state == NodeState::Decommissioning,
            (&node.info.host, &node.info.rack) != (&info.host, &info.rack),
        );

        let reported: BTreeSet<_> = containers.iter().map(|container| container.id).collect();
        self.end_containers_on(key, ExitReason::Lost, |live| match live.phase {
            Phase::Granted { .. } => has_moved,
            Phase::Delivered { .. } => false,
            Phase::Running => !reported.contains(&live.id),
        });
        self.change_node(key, |state| {
            state.set_places(key, &info);
            state.suspicions.remove(&key);
            let node = &mut state.nodes.all[key];
            (node.kind, node.kill_grace, node.is_avoided) = (info.kind, kill_grace, false);
            node.awaits_acknowledgement = info.awaits_acknowledgement;
            (node.info, node.capacity, node.own_label, node.healthy) =
                (Arc::new(info), capacity, label, true);
            (node.overdue, node.own_attributes) = (false, attributes);
            state.merge_attributes(key);
        });
        if !is_draining {
            self.set_node_state(key, NodeState::Running, known.is_some());
        }
        self.take_report(key, containers, known.is_none());
        Ok(())
    }

    /// Takes a node out, as `Lost`, `Shutdown` or `Decommissioned`. Its containers end.
    pub fn remove_node(&mut self, now: Millis, id: &str, state: NodeState) -> Result<(), Rejected> {
        self.advance(now);
        if state.is_present() {
            return Err(Rejected::invalid(
                "state",
                format!("a node cannot leave as {}", state.name()),
            ));
        }
        match self.state.present_node(id) {
            Ok(key) => self.evict_node(key, state),
            Err(_) if self.give_up_on(id) => {}
            Err(unknown) => return Err(unknown),
        }
        Ok(())
    }

    /// An unhealthy node loses its containers, and takes none until it is healthy again.
    pub fn set_node_health(
        &mut self,
        now: Millis,
        id: &str,
        healthy: bool,
        report: &str,
    ) -> Result<(), Rejected> {
        self.advance(now);
        let key = self.state.present_node(id)?;
        let report = self.state.clip(report);
        let node = &mut self.state.nodes.all[key];
        (node.healthy, node.health_report, node.view) = (healthy, report, None);
        match (node.state, healthy) {
            (NodeState::Running, false) => self.evict_node(key, NodeState::Unhealthy),
            (NodeState::Unhealthy, true) => self.set_node_state(key, NodeState::Running, true),
            _ => {}
        }
        Ok(())
    }

    /// A node whose heartbeats are overdue keeps its containers and its state, but gets nothing new.
    pub fn set_node_overdue(
        &mut self,
        now: Millis,
        id: &str,
        overdue: bool,
    ) -> Result<(), Rejected> {
        self.advance(now);
        let key = self.state.present_node(id)?;
        self.change_node(key, |state| state.nodes.all[key].overdue = overdue);
        Ok(())
    }

    /// The part of the unlabelled nodes' total that goes with the work on draining nodes.
    pub fn draining_total(&self) -> Resources {
        (self.state.nodes.all.iter().map(|(_, node)| node))
            .filter(|node| node.state == NodeState::Decommissioning)
            .filter(|node| node.partition == crate::PartitionId::DEFAULT)
            .fold(Resources::ZERO, |total, node| &total + &node.contributed)
    }

    /// Changes [`NodeSpec::label`] for a node that is registered.
    pub fn set_own_label(&mut self, now: Millis, id: &str, label: String) -> Result<(), Rejected> {
        self.advance(now);
        let key = self.state.present_node(id)?;
        self.state.existing_label(&label)?;
        if self.state.nodes.all[key].own_label.as_ref() != Some(&label) {
            self.change_node(key, |state| state.nodes.all[key].own_label = Some(label));
        }
        Ok(())
    }

    /// Changes [`NodeSpec::kill_grace`] for a node that is registered.
    pub fn set_kill_grace(&mut self, id: &str, grace: Millis) -> Result<(), Rejected> {
        let key = self.state.present_node(id)?;
        self.state.nodes.all[key].kill_grace = grace;
        self.state.nodes.shrank(key);
        Ok(())
    }

    /// Containers beyond a smaller size keep running.
    pub fn resize_node(
        &mut self,
        now: Millis,
        id: &str,
        capacity: Resources,
    ) -> Result<(), Rejected> {
        self.advance(now);
        let key = self.state.present_node(id)?;
        self.state.check_types("node size", &capacity)?;
        self.state.overcommitted.remove(&key);
        self.change_node(key, |state| state.nodes.all[key].capacity = capacity);
        self.state.note_change(key);
        Ok(())
    }

    /// The node takes nothing new, and is decommissioned once its containers have ended or at the deadline.
    pub fn drain_node(
        &mut self,
        now: Millis,
        id: &str,
        deadline: Option<Millis>,
    ) -> Result<(), Rejected> {
        self.advance(now);
        let key = self.state.present_node(id)?;
        self.set_node_state(key, NodeState::Decommissioning, true);
        let node = &mut self.state.nodes.all[key];
        (node.drain_deadline, node.view) = (deadline, None);
        self.state
            .timers
            .extend([self.state.now].into_iter().chain(deadline).map(|at| (at, Timer::Drain(key))));
        Ok(())
    }

    pub fn cancel_drain(&mut self, now: Millis, id: &str) -> Result<(), Rejected> {
        self.advance(now);
        let key = self.state.present_node(id)?;
        match &self.state.nodes.all[key] {
            Node { state: NodeState::Decommissioning, healthy: true, .. } => {
                self.set_node_state(key, NodeState::Running, true)
            }
            Node { state: NodeState::Decommissioning, .. } => {
                self.evict_node(key, NodeState::Unhealthy)
            }
            _ => {}
        }
        Ok(())
    }

    /// A node that is serving, such as shuffle data of a running application, drains only at its deadline.
    pub fn set_node_serving(
        &mut self,
        now: Millis,
        id: &str,
        serving: bool,
    ) -> Result<(), Rejected> {
        self.advance(now);
        let key = self.state.present_node(id)?;
        let node = &mut self.state.nodes.all[key];
        node.serving = serving;
        if !serving && node.state == NodeState::Decommissioning {
            self.state.timers.insert((self.state.now, Timer::Drain(key)));
        }
        Ok(())
    }

    pub(crate) fn review_drain(&mut self, key: NodeKey) {
        let Some(node) =
            self.state.nodes.all.get(key).filter(|node| node.state == NodeState::Decommissioning)
        else {
            return;
        };
        if node.containers.is_empty() && !node.serving
            || node.drain_deadline.is_some_and(|at| at <= self.state.now)
        {
            self.evict_node(key, NodeState::Decommissioned);
        }
    }

    fn evict_node(&mut self, key: NodeKey, state: NodeState) {
        let reason =
            if state == NodeState::Decommissioned { ExitReason::Drained } else { ExitReason::Lost };
        self.end_containers_on(key, reason, |_| true);
        self.set_node_state(key, state, true);
    }

    fn end_containers_on(
        &mut self,
        node: NodeKey,
        reason: ExitReason,
        doomed: impl Fn(&crate::scheduler::Live) -> bool,
    ) {
        for key in self.state.nodes.all[node].containers.clone() {
            // The end of a master takes other containers with it.
            if self.state.containers.get(key).is_some_and(&doomed) {
                self.end_container(key, Exit::because(reason), EndedBy::Manager);
            }
        }
    }

    fn set_node_state(&mut self, key: NodeKey, new: NodeState, tell_masters: bool) {
        let old = self.state.nodes.all[key].state;
        if old == new {
            return;
        }
        self.change_node(key, |state| {
            let node = &mut state.nodes.all[key];
            (node.state, node.since, node.drain_deadline) = (new, state.now, None);
            node.serving &= new.is_present();
        });
        let state = &mut self.state;
        state
            .effects
            .push(Effect::NodeChanged { node: state.nodes.all[key].info.clone(), state: new });
        if tell_masters {
            state.note_change(key);
        }
        if !old.is_present() && tell_masters {
            state.nodes.departed.retain(|&other| other != key);
        } else if !new.is_present() {
            state.note_departure(key);
        }
    }

    /// Takes the node out of every index and total, lets `change` act, and puts it back as it then is.
    pub(crate) fn change_node(&mut self, key: NodeKey, change: impl FnOnce(&mut State)) {
        self.drop_holds_on(key);
        let state = &mut self.state;
        let node = &mut state.nodes.all[key];
        let (partition, counted_before) = (node.partition, node.size_on_offer().cloned());
        if let Some(slot) = node.slot.take() {
            state.nodes.free_indexes[partition.index()].remove(slot);
        }
        state.books.partitions[partition.index()].total -= &std::mem::take(&mut node.contributed);
        state.books.partitions[partition.index()].usable_nodes -=
            usize::from(node.state == NodeState::Running);
        (state.stale, state.earmarks) = (true, None);

        change(state);
        let (before, partition) = (partition, state.partition_of_node(key));
        self.repartition(key, partition);

        let state = &mut self.state;
        let (node, types) = (&mut state.nodes.all[key], state.books.types.count());
        node.limit = match state.books.settings.memory_only {
            true => Resources::unlimited(types).with(MEMORY, node.capacity.memory()),
            false => node.capacity.clone(),
        };
        node.note_if_overfull();
        if node.state.is_present() {
            node.slot = Some(state.nodes.free_indexes[partition.index()].add(key, node));
        }
        state.books.partitions[partition.index()].usable_nodes +=
            usize::from(node.state == NodeState::Running);
        let counted = node.size_on_offer().cloned().unwrap_or_default();
        if counted_before.is_none_or(|before| before.fits_in(&counted)) {
            state.nodes.largest = state.nodes.largest.max(&counted);
        } else {
            state.nodes.recount_largest();
        }
        state.recount_node(key);
        state.nodes.grew(key);
        if partition != before {
            self.restate_increases_on(key);
        }
    }
}

impl State {
    pub(super) fn present_node(&self, id: &str) -> Result<NodeKey, Rejected> {
        self.nodes
            .present(id)
            .ok_or_else(|| Rejected::UnknownNode(id.chars().take(MAX_NAME).collect()))
    }

    fn check_node(
        &self,
        info: &NodeInfo,
        capacity: &Resources,
        label: Option<&str>,
    ) -> Result<(), Rejected> {
        for (field, name) in [("node id", &info.id), ("host", &info.host), ("rack", &info.rack)] {
            if name.trim().is_empty() || name.len() > MAX_NAME {
                return Err(Rejected::invalid(
                    field,
                    format!("it is blank or longer than {MAX_NAME} bytes"),
                ));
            }
        }
        if !info.rack.starts_with('/')
            || !matches!(Location::from_name(&info.host), Location::Host(_))
        {
            return Err(Rejected::invalid(
                "node",
                "a rack's name starts with a slash, and a host's does not",
            ));
        }
        label.map(|label| self.existing_label(label)).transpose()?;
        self.check_types("node size", capacity)
    }

    /// Adds a node that is not there yet, in any sense: it has no size, and has left.
    pub(crate) fn add_node(&mut self, info: &NodeInfo) -> NodeKey {
        let [host, rack] = info.locations().map(|location| self.nodes.places.acquire(&location));
        let key = self.nodes.all.next_key();
        self.nodes.all.insert(Node::new(key, Arc::new(info.clone()), host, rack));
        self.nodes.by_id.insert(info.id.clone(), key);
        [host, rack].into_iter().for_each(|place| self.nodes.places.all[place].nodes.push(key));
        key
    }

    fn set_places(&mut self, key: NodeKey, info: &NodeInfo) {
        if self.nodes.all[key].info.locations() == info.locations() {
            return;
        }
        self.count_tags_on(key, false);
        self.leave_places(key);
        let places = info.locations().map(|location| self.nodes.places.acquire(&location));
        places.into_iter().for_each(|place| self.nodes.places.all[place].nodes.push(key));
        let node = &mut self.nodes.all[key];
        [node.host, node.rack] = places;
        self.count_tags_on(key, true);
    }

    pub(crate) fn leave_places(&mut self, key: NodeKey) {
        for place in [self.nodes.all[key].host, self.nodes.all[key].rack] {
            self.nodes.places.all[place].nodes.retain(|other| *other != key);
            self.nodes.places.release(place);
        }
    }

    /// Brings what the node adds to its partition's total up to date.
    pub(crate) fn recount_node(&mut self, key: NodeKey) {
        let node = &mut self.nodes.all[key];
        let total = &mut self.books.partitions[node.partition.index()].total;
        *total -= &node.contributed;
        node.contributed = node.contribution();
        *total += &node.contributed;
        self.stale = true;
    }

    fn note_change(&mut self, key: NodeKey) {
        self.nodes.changes.push_back(key);
        if self.nodes.changes.len() > REMEMBERED {
            self.nodes.changes.pop_front();
            self.nodes.changes_dropped += 1;
        }
    }
}
