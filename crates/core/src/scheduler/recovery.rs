//! Picks up after a restart: applications come from the store, and their containers from the nodes' reports.

use std::collections::{BTreeMap, BTreeSet};

use super::granting::containers::{EndedBy, Phase};
use super::{Live, State};
use crate::{
    AppKey, AppKind, AppRecord, AttemptState, Change, ChargeItem, ContainerId, Effect, Exit,
    ExitReason, Millis, NodeKey, NodeState, QueueId, QueueOrigin, QueueSpec, Rejected,
    ReportedContainer, Role, RunCounts, RunRecord, RunState, Scheduler, Timer,
};

#[derive(Clone, Debug, Default)]
pub(super) struct Recovery {
    /// Nodes that must report before anything is granted.
    pub(super) awaited: BTreeSet<String>,
    /// The masters and runs that the store puts on each node that has not reported yet.
    expected: BTreeMap<String, BTreeMap<ContainerId, Role>>,
}

impl Scheduler {
    /// Puts a stored application back. It arrives after those restored before it, and gets the containers of nodes that register later.
    pub fn restore_app(
        &mut self,
        now: Millis,
        mut record: AppRecord,
        mut runs: Vec<RunRecord>,
    ) -> Result<(), Rejected> {
        self.advance(now);
        let state = &mut self.state;
        if state.app_keys.contains_key(&record.id) {
            return Err(Rejected::DuplicateApp(record.id));
        }
        runs.sort_by_key(|run| run.index);
        let job = if let AppKind::Job(job) = &record.spec.kind { Some(job) } else { None };
        let total = job.map_or(0, |job| job.runs as usize);
        let is_own = |run: &RunRecord| job.and_then(|job| job.position_of(run.index)).is_some();
        let are_own = runs.iter().all(is_own) && runs.is_sorted_by(|a, b| a.index < b.index);
        // Another manager may have stored a failure, and not yet what follows from it.
        let failed = record.attempts.last_mut().filter(|last| last.state == AttemptState::Failed);
        let failure = failed.map(|last| {
            last.finished = None;
            (last.diagnostics.clone(), last.counts_as_failure)
        });
        let Some(attempt) = record.attempts.last().filter(|attempt| attempt.finished.is_none())
        else {
            return Err(Rejected::invalid(
                "record",
                format!("{} has no attempt under way", record.id),
            ));
        };
        if !are_own {
            return Err(Rejected::invalid(
                "record",
                format!("{} has runs that are not its own, or has one twice", record.id),
            ));
        }
        let has_started = attempt.master.is_some()
            || attempt.state == AttemptState::Running && attempt.first_container_delay.is_some();
        let master = attempt
            .master
            .iter()
            .filter(|_| failure.is_none())
            .map(|master| (&master.node, master.container, Role::Master));
        let running = runs.iter().filter(|run| run.state == RunState::Running);
        for (node, container, role) in
            master.chain(running.map(|run| (&run.node, run.container, Role::Run(run.index))))
        {
            state.recovery.expected.entry(node.to_string()).or_default().insert(container, role);
        }
        record.runs = count_runs(&runs, total);
        let leaf = state.restore_queue(&record.queue);
        record.queue = state.books.queues[leaf].name.clone();

        let key = state.enter(record, leaf);
        state.restore_runs(key, runs);
        // Limits that were lowered meanwhile stop nothing that already runs.
        if has_started {
            self.activate(key)
        } else {
            self.try_activate(key)
        }
        match failure {
            Some((diagnostics, counts)) => self.attempt_failed(key, &diagnostics, counts),
            None => self.resume_attempt(key),
        }
        Ok(())
    }

    /// Grants nothing until these nodes have registered or `timeout` has passed.
    ///
    /// A stored master or run is given up only when its node reports without it, or stays away as long as a master may be silent.
    pub fn begin_recovery(&mut self, now: Millis, nodes: Vec<String>, timeout: Millis) {
        self.advance(now);
        let state = &mut self.state;
        state.recovery.awaited =
            nodes.into_iter().filter(|id| state.nodes.present(id).is_none()).collect();
        if state.is_recovering() {
            state.timers.insert((state.now.saturating_add(timeout), Timer::EndRecovery));
        }
        if !state.recovery.expected.is_empty() {
            state.timers.insert((
                state.now.saturating_add(timeout.max(state.books.settings.master_expiry)),
                Timer::GiveUpOnNodes,
            ));
        }
    }

    /// Squares the books with what a registering node says that it has.
    pub(super) fn take_report(
        &mut self,
        node: NodeKey,
        mut containers: Vec<ReportedContainer>,
        is_first: bool,
    ) {
        let info = self.state.nodes.all[node].info.clone();
        self.state.recovery.awaited.remove(&info.id);
        let mut expected = self.state.recovery.expected.remove(&info.id).unwrap_or_default();
        // Running ones first, so that the end of a master finds all its containers.
        containers.sort_by_key(|container| (container.exit.is_some(), container.id));
        containers.dedup_by_key(|container| container.id);
        for mut container in containers {
            let (id, now) = (container.id, self.state.now);
            let exit = container.exit.take();
            if self
                .state
                .container_key(id)
                .is_some_and(|key| self.state.containers[key].node == node)
            {
                // Refused only for a container that was never delivered, of which the node can know nothing.
                let _ = match exit {
                    Some(exit) => self.container_finished(now, id, exit),
                    None => self.container_launched(now, id),
                };
                if self
                    .state
                    .container_key(id)
                    .is_some_and(|it| self.state.containers[it].version > 0)
                {
                    self.container_resized(now, id, &container.size);
                }
                continue;
            }
            let role = expected.remove(&id).unwrap_or(Role::Task);
            match (self.state.owner_of(id, role).filter(|_| is_first), exit) {
                (Some(app), None) => self.adopt(app, node, role, container),
                (Some(app), Some(mut exit)) => {
                    exit.diagnostics = exit.diagnostics.map(|text| self.state.clip(&text));
                    self.state.charge_unseen_run(app, role);
                    self.after_end(app, id, role, node, exit, EndedBy::Node);
                }
                (None, None) => self.state.effects.push(Effect::Stop {
                    container: id,
                    node: info.clone(),
                    reason: ExitReason::Killed,
                }),
                (None, Some(_)) => self
                    .state
                    .effects
                    .push(Effect::Acknowledge { container: id, node: info.clone() }),
            }
        }
        self.lose(expected);
    }

    fn adopt(&mut self, app: AppKey, node: NodeKey, role: Role, container: ReportedContainer) {
        let state = &mut self.state;
        let ReportedContainer { id, size, priority, request_id, started, version, tags, .. } =
            container;
        let owner = &mut state.books.apps[app];
        let started =
            if let Role::Run(at) = role { owner.job.run_mut(at).started } else { started };
        let granted = if (1..=state.now).contains(&started) { started } else { state.now };
        let tags = if let Role::Run(_) = role { owner.record.spec.kind.terms().tags } else { tags };
        let time_limit = owner.record.spec.kind.time_limit();
        if let Role::Run(_) = role {
            owner.record.resource_millis += &size.times(state.now - granted);
        }
        let resized = owner.record.resized.iter().find(|it| it.container == id).map(|it| it.at);
        if resized.is_some() {
            owner.session.resizes.get_or_insert_default();
        }
        let live = Live {
            id,
            app,
            node,
            size,
            priority,
            request_id,
            role,
            granted,
            limit_at: granted.saturating_add(time_limit.unwrap_or(Millis::MAX)),
            phase: Phase::Running,
            warned_for: None,
            version,
            sized: resized.unwrap_or(granted),
            tags,
        };
        if !state.books.apps[app].active {
            state.ungate(app);
            self.activate(app);
        }
        let state = &mut self.state;
        let key = state.add_container(live, None);
        state.nodes.all[node].note_if_overfull();
        if state.nodes.all[node].state == NodeState::Decommissioning {
            state.recount_node(node);
        }
        let (partition, owner) = (state.nodes.all[node].partition, &mut state.books.apps[app]);
        if owner.session.registered && id.attempt != owner.attempt().id {
            owner.session.found.push(id);
        }
        let was_released = owner.session.released_early.remove(&id);
        self.changed(app, partition, Change::Charged { app, partition, rose: true });
        if was_released && role == Role::Task {
            self.end_container(key, Exit::because(ExitReason::Released), EndedBy::Manager);
        }
    }

    fn lose(&mut self, containers: BTreeMap<ContainerId, Role>) {
        for (id, role) in containers {
            let exit = Exit::because(ExitReason::Lost)
                .with_diagnostics("its node did not have it after a restart");
            match (self.state.owner_of(id, role), role) {
                (Some(app), Role::Run(index)) => {
                    self.state.charge_unseen_run(app, role);
                    self.run_ended(app, index, None, exit)
                }
                (Some(app), Role::Master) => self.master_ended(app, None, exit),
                _ => {}
            }
        }
    }

    /// Stops waiting for a node. Returns whether anything was waiting for it.
    pub(super) fn give_up_on(&mut self, node: &str) -> bool {
        let expected = self.state.recovery.expected.remove(node);
        let was_missed = self.state.recovery.awaited.remove(node) || expected.is_some();
        self.lose(expected.unwrap_or_default());
        was_missed
    }

    pub(super) fn give_up_on_all(&mut self) {
        std::mem::take(&mut self.state.recovery.expected)
            .into_values()
            .for_each(|containers| self.lose(containers));
    }
}

impl State {
    #[inline]
    pub(crate) fn is_recovering(&self) -> bool {
        !self.recovery.awaited.is_empty()
    }

    /// Whether nodes that ran something before the restart are still to report.
    pub(super) fn expects_nodes(&self) -> bool {
        !self.recovery.expected.is_empty()
    }

    /// For a run that is stopped, in case its node has not reported since a restart.
    pub(super) fn charge_if_awaited(&mut self, key: AppKey, index: u32) {
        let is_awaited = self.books.apps[key].job.run(index).is_some_and(|run| {
            let on_its_node = self.recovery.expected.get(&*run.node);
            on_its_node.is_some_and(|it| it.contains_key(&run.container))
        });
        if is_awaited {
            self.charge_unseen_run(key, Role::Run(index));
        }
    }

    /// For a run that ends without having come back into the books.
    fn charge_unseen_run(&mut self, key: AppKey, role: Role) {
        let app = &self.books.apps[key];
        if let (Role::Run(index), Some(job)) = (role, app.job_spec())
            && let Some(run) = app.job.run(index)
        {
            let item = ChargeItem::Container { size: job.size.clone(), was_preempted: false };
            self.charge(key, run.started, || item);
        }
    }

    /// The application that still has a use for a container from before the restart.
    fn owner_of(&self, id: ContainerId, role: Role) -> Option<AppKey> {
        let key =
            self.app_keys.get(&id.app()).copied().filter(|_| self.container_key(id).is_none())?;
        let app = &self.books.apps[key];
        let (spec, current) = (&app.record.spec, app.attempt().id);
        let is_wanted = match role {
            Role::Master => id.attempt == current,
            // Its gang may have been stopped meanwhile.
            Role::Run(index) => (app.job.run(index))
                .is_some_and(|run| run.state == RunState::Running && run.container == id),
            Role::Task => {
                id.epoch() < self.epoch.into()
                    && !matches!(spec.kind, AppKind::Job(_))
                    && !app.record.state.is_final()
                    && app
                        .record
                        .attempts
                        .iter()
                        .flat_map(|attempt| &attempt.master)
                        .all(|master| master.container != id)
                    && (id.attempt == current || spec.keep_containers && id.attempt < current)
            }
        };
        is_wanted.then_some(key)
    }

    /// The leaf of this name. One that the configuration no longer has is created, to drain.
    fn restore_queue(&mut self, name: &str) -> QueueId {
        let books = &mut self.books;
        let (mut id, missing) = books.nearest(name).unwrap_or((QueueId::ROOT, Vec::new()));
        if missing.is_empty() {
            id = books.destination(id);
        }
        if books.queues[id].is_leaf {
            return id;
        }
        self.stale = true;
        if let Some((anchor, specs)) = books.plan_creation(name) {
            return specs
                .into_iter()
                .fold(anchor, |parent, spec| books.put(Some(parent), spec, QueueOrigin::Dynamic));
        }
        if missing.is_empty() {
            let below = format!("{}.recovered", books.queues[id].name);
            return self.restore_queue(&below);
        }
        missing.iter().enumerate().fold(id, |parent, (depth, name)| {
            let spec = QueueSpec { is_parent: depth + 1 < missing.len(), ..QueueSpec::new(*name) };
            books.put(Some(parent), spec, QueueOrigin::Removed)
        })
    }
}

fn count_runs(runs: &[RunRecord], total: usize) -> RunCounts {
    let mut counts = RunCounts { waiting: (total - runs.len()) as u32, ..RunCounts::default() };
    for run in runs {
        *counts.of(run.state) += 1;
    }
    counts
}
