//! The nodes, masters and store around a scheduler, kept only from what it tells them.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;
use warpline_config::Config;
use warpline_core::{
    AllocateRequest, AppId, AppKind, AppRecord, AttemptId, Container, ContainerId, Effect, Ending,
    Exit, MEMORY, Millis, NodeSpec, Outcome, QueueView, Registration, ReportedContainer, Resources,
    RunRecord, Scheduler,
};

use super::configuration::{self, LABELS};

pub(super) struct World {
    pub(super) random: Rng,
    pub(super) scheduler: Scheduler,
    pub(super) now: Millis,
    pub(super) policy: &'static str,
    pub(super) config: Config,
    pub(super) nodes: BTreeMap<String, NodeSpec>,
    pub(super) apps: BTreeMap<AppId, (AppRecord, BTreeMap<u32, RunRecord>)>,
    pub(super) submitted: u32,
    /// Handed over and not yet ended.
    pub(super) containers: BTreeMap<ContainerId, Container>,
    /// Every container that was handed over, with its node.
    pub(super) started: BTreeMap<ContainerId, String>,
    /// Nodes that may have been made smaller than what they run.
    pub(super) resized: BTreeSet<String>,
    /// The least that a container has had or asked for: its size changes before its master hears of it.
    pub(super) least_sizes: BTreeMap<ContainerId, Resources>,
    /// How many containers had tags, and how many changes of size were made.
    pub(super) tagged: usize,
    pub(super) resizes_made: usize,
    /// Stays set once any configuration has placed by memory alone.
    counts_only_memory: bool,
    epoch: u32,
}

impl World {
    pub(super) fn new(policy: &'static str, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let config = configuration::random(policy, &mut random);
        Self {
            scheduler: crate::scheduler(&config, 0),
            counts_only_memory: config.cluster.settings.memory_only,
            random,
            now: 0,
            policy,
            config,
            nodes: BTreeMap::new(),
            apps: BTreeMap::new(),
            submitted: 0,
            containers: BTreeMap::new(),
            started: BTreeMap::new(),
            resized: BTreeSet::new(),
            least_sizes: BTreeMap::new(),
            tagged: 0,
            resizes_made: 0,
            epoch: 0,
        }
    }

    pub(super) fn reload(&mut self, config: Config) {
        self.scheduler.reload(self.now, config.cluster.clone(), config.new_policy()).unwrap();
        self.counts_only_memory |= config.cluster.settings.memory_only;
        self.config = config;
    }

    /// Schedules until nothing more can be placed, and checks the outcome.
    pub(super) fn round(&mut self) {
        let before = self.scheduler.queue_views(self.now);
        self.schedule();
        if let Some(analysis) = self.scheduler.analysis(self.now) {
            // The analysis runs on another thread, so the books may move on meanwhile.
            if self.random.u8(..4) == 0 {
                self.random_command();
                self.scheduler.preempt(self.now, analysis.run());
                return self.scheduler.audit().unwrap();
            }
            self.scheduler.preempt(self.now, analysis.run());
            self.schedule();
        }
        self.follow_effects();
        let snapshot = self.scheduler.snapshot(self.now);
        for queue in &snapshot.queues {
            check_maximum(queue, &before, self.counts_only_memory);
        }
        for app in snapshot.apps.iter().filter(|app| app.usage.pending_containers > 0) {
            let wait = app.wait.as_ref().expect("every wait has a reason");
            assert_ne!(wait.reason.kind(), "next_in_line", "{} was passed over", app.record.id);
        }
        let deadline = self.scheduler.next_deadline();
        assert!(deadline.is_none_or(|at| at > self.now), "a timer is overdue");
    }

    fn schedule(&mut self) {
        let budget = [1, 7, 1000][self.random.usize(..3)];
        let calls = (0..5000).take_while(|_| self.scheduler.schedule(self.now, budget)).count();
        assert!(calls < 5000, "a round does not end");
        self.scheduler.audit_settled().unwrap();
    }

    pub(super) fn follow_effects(&mut self) {
        for effect in crate::effects(&mut self.scheduler) {
            match effect {
                Effect::Launch(container) => self.start(container),
                Effect::Stop { container, .. } => drop(self.containers.remove(&container)),
                Effect::AppChanged(id) => {
                    if let Some(record) = self.scheduler.app_record(id) {
                        self.apps.entry(id).or_default().0 = record.clone();
                    }
                }
                Effect::RunChanged(id, run) => {
                    self.apps.entry(id).or_default().1.insert(run.index, *run);
                }
                Effect::AppEnded(record) => drop(self.apps.remove(&record.id)),
                _ => {}
            }
        }
    }

    fn start(&mut self, container: Container) {
        let (id, node) = (container.id, container.node.id.clone());
        assert!(self.started.insert(id, node.clone()).is_none(), "{id} was handed over twice");
        self.check_spread(&container);
        self.tagged += usize::from(container.tags.is_some());
        self.containers.insert(id, container);

        let sizes = self.on_node(&node).map(|it| self.least_sizes.get(&it.id).unwrap_or(&it.size));
        let used = sizes.fold(Resources::ZERO, |sum, size| &sum + size);
        let used = if self.counts_only_memory { Resources::new(used.memory(), 0) } else { used };
        let fits = self.nodes.get(&node).is_none_or(|spec| used.fits_in(&spec.capacity));
        assert!(fits || self.resized.contains(&node), "{node} is over-committed: {used:?}");
    }

    fn on_node(&self, node: &str) -> impl Iterator<Item = &Container> {
        self.containers.values().filter(move |container| container.node.id == node)
    }

    pub(super) fn register_node(&mut self, id: &str) {
        let mut spec = self.nodes[id].clone();
        let report = |each: &Container| ReportedContainer {
            version: each.version,
            tags: each.tags.clone(),
            ..ReportedContainer::new(each.id, each.size.clone())
        };
        spec.containers = self.on_node(id).map(report).collect();
        self.scheduler.register_node(self.now, spec).unwrap();
    }

    /// Registers the master if it has to, then makes one whole allocate call.
    pub(super) fn allocate(&mut self, attempt: AttemptId, request: AllocateRequest) {
        let _ = self.scheduler.register_master(self.now, attempt, Registration::default());
        if self.scheduler.allocate(self.now, attempt, request).is_err() {
            return;
        }
        if self.random.bool() {
            self.schedule();
        }
        self.follow_effects();
        if let Ok(reply) = self.scheduler.allocate_reply(self.now, attempt) {
            assert!(reply.headroom.fits_in(&self.scheduler.cluster_view(self.now).total));
            for (_, resized) in &reply.resized {
                let known = self.containers.insert(resized.id, resized.clone()).expect("it runs");
                assert_eq!(resized.version, known.version + 1);
                self.resizes_made += 1;
            }
            reply.granted.iter().for_each(|container| self.start(container.clone()));
        }
    }

    pub(super) fn finish(&mut self, id: ContainerId, exit: Exit) {
        self.containers.remove(&id);
        // Refused if the manager has ended it, or has not heard from its node since a restart.
        let _ = self.scheduler.container_finished(self.now, id, exit);
    }

    /// A new scheduler from what was stored. Most nodes come back at once.
    pub(super) fn restart(&mut self) {
        self.epoch += 1;
        self.scheduler = crate::scheduler(&self.config, self.epoch);
        for (record, runs) in self.apps.values() {
            let runs = runs.values().cloned().collect();
            self.scheduler.restore_app(self.now, record.clone(), runs).unwrap();
        }
        for &job in self.apps.keys() {
            for app in self.scheduler.unknown_dependencies(job) {
                let ending = Ending { app, outcome: Outcome::Succeeded, at: self.now };
                self.scheduler.ended_earlier(self.now, ending);
            }
        }
        let nodes: Vec<String> = self.nodes.keys().cloned().collect();
        self.scheduler.begin_recovery(self.now, nodes.clone(), 1000);
        for node in nodes {
            if self.random.u8(..6) > 0 {
                self.register_node(&node);
            }
        }
    }

    /// With room and no limits, every application must end, and leave the books empty.
    pub(super) fn finish_everything(&mut self) {
        self.follow_effects();
        self.reload(configuration::open(self.policy));
        for &job in self.apps.keys() {
            let _ = self.scheduler.set_on_hold(self.now, job, None);
        }
        for booking in ["r1", "r2"] {
            let _ = self.scheduler.remove_queue(self.now, booking);
        }
        let tied = self
            .apps
            .iter()
            .filter(|(_, it)| it.0.spec.master_places.contains(&("*".into(), false)));
        tied.for_each(|(&id, _)| {
            drop(self.scheduler.kill(self.now, id, "its node may never come back"))
        });
        // Enough racks for the widest gang that is spread.
        for (label, rack) in
            LABELS.into_iter().flat_map(|label| (0..8).map(move |rack| (label, rack)))
        {
            let size = [1 << 20, 999, 99].into_iter().collect();
            let mut spec =
                NodeSpec::new(format!("big-{label}{rack}"), size).in_rack(format!("/big{rack}"));
            (spec.label, spec.attributes) =
                (Some(label.into()), [("disk".into(), "nvme".into())].into());
            self.nodes.insert(spec.info.id.clone(), spec.clone());
            self.register_node(&spec.info.id);
        }
        for _ in 0..100 {
            self.now += 30_000;
            self.round();
            let masters = self.apps.values().map(|(record, _)| record);
            for record in masters.filter(|record| !matches!(record.spec.kind, AppKind::Job(_))) {
                let attempt = record.attempts.last().unwrap().id;
                let _ = self.scheduler.register_master(self.now, attempt, Registration::default());
                let _ =
                    self.scheduler.finish_master(self.now, attempt, Outcome::Succeeded, "", None);
            }
            for id in self.containers.keys().copied().collect::<Vec<_>>() {
                self.finish(id, Exit::code(0));
            }
            if self.apps.is_empty() {
                break;
            }
        }
        let snapshot = self.scheduler.snapshot(self.now);
        let left: Vec<String> = snapshot.apps.iter().map(|app| app.diagnostics()).collect();
        assert!(left.is_empty(), "applications never end: {left:?}");
        assert_eq!(snapshot.cluster.usage, Default::default());
        assert!(snapshot.nodes.iter().all(|node| node.used.is_zero() && node.held.is_zero()));
    }
}

/// A queue may be left above a maximum that has fallen, but never grows past one.
fn check_maximum(queue: &QueueView, before: &[QueueView], memory_only: bool) {
    let Some(earlier) = before.iter().find(|earlier| earlier.name == queue.name) else { return };
    let (was, total) = (&earlier.partitions[0], &before[0].partitions[0].max);
    for (index, used) in queue.partitions[0].usage.allocated().iter() {
        // Nodes that have shrunk can carry more than the total, so only a lower maximum binds.
        let binds = was.max.get(index) < total.get(index) && (index == MEMORY || !memory_only);
        let allowed = was.max.get(index).max(was.usage.allocated().get(index));
        assert!(!binds || used <= allowed, "{} grew to {used}, past {allowed}", queue.name);
    }
}
