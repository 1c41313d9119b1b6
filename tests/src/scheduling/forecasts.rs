//! A forecast against what then happens.

use std::collections::{BTreeMap, BTreeSet};

use warpline_config::Config;
use warpline_core::{
    AppId, AppKind, AppSpec, Basis, ContainerId, Effect, Exit, Forecast, JobSpec, Millis, NodeSpec,
    Resources, Scheduler, Unforeseen, User,
};

const SLOT: Resources = Resources::new(1024, 1);
const MINUTE: Millis = 60_000;

/// Runs last exactly their limit; those without one never end by themselves.
struct Cluster {
    config: Config,
    scheduler: Scheduler,
    now: Millis,
    ends: BTreeSet<(Millis, ContainerId)>,
    /// Of each application's first grant since this was last cleared.
    starts: BTreeMap<AppId, Millis>,
    last_id: u32,
}

impl Cluster {
    fn new(toml: &str, nodes: u64, slots: u64) -> Self {
        let config = Config::from_toml(toml).unwrap();
        let mut scheduler = Scheduler::new(config.cluster.clone(), config.new_policy(), 0).unwrap();
        for node in 0..nodes {
            scheduler
                .register_node(0, NodeSpec::new(format!("n{node}"), SLOT.times(slots)))
                .unwrap();
        }
        Self {
            config,
            scheduler,
            now: 0,
            ends: BTreeSet::new(),
            starts: BTreeMap::new(),
            last_id: 0,
        }
    }

    fn submit(&mut self, queue: &str, user: &str, job: JobSpec) -> AppId {
        self.last_id += 1;
        let (id, spec) =
            (AppId::new(1, self.last_id), AppSpec::new(User::new(user), AppKind::Job(job)));
        self.scheduler.submit(self.now, id, spec.in_queue(queue)).unwrap();
        self.step();
        id
    }

    fn step(&mut self) {
        for (_, id) in self.ends.extract_if(.., |(at, _)| *at <= self.now) {
            self.scheduler.container_finished(self.now, id, Exit::code(0)).unwrap();
        }
        self.scheduler.schedule(self.now, usize::MAX);
        let mut effects = Vec::new();
        self.scheduler.take_effects(&mut effects);
        for effect in effects {
            let Effect::Launch(container) = effect else { continue };
            let app = container.id.app();
            self.scheduler.container_launched(self.now, container.id).unwrap();
            self.starts.entry(app).or_insert(self.now);
            let limit = self.scheduler.app_record(app).unwrap().spec.kind.time_limit();
            self.ends.extend(limit.map(|limit| (self.now + limit, container.id)));
        }
    }

    /// As the server does, with every periodic update.
    fn run_until(&mut self, end: Millis) {
        while let Some(next) = (self.ends.first().map(|(at, _)| *at).into_iter())
            .chain(self.scheduler.next_deadline())
            .min()
            .filter(|next| *next <= end)
        {
            self.now = next.max(self.now);
            self.step();
        }
        self.now = end;
    }

    fn forecast(&mut self) -> Forecast {
        self.step();
        self.scheduler.copy().resume(self.config.new_policy()).forecast(&mut (), None)
    }
}

fn job(runs: u32, slots: u64, limit: Option<Millis>) -> JobSpec {
    JobSpec { time_limit: limit, ..JobSpec::new(runs, SLOT.times(slots)) }
}

#[test]
fn forecasts_are_exact_when_runs_last_their_limit_and_nothing_arrives() {
    const QUEUES: &str =
        "[queues.a]\nweight = 3\n[queues.b]\nmax = '60%'\n[queues.c]\nmax_running_apps = 2";
    let mut compared = 0;
    for (seed, policy) in (0..60).zip(["fifo", "fair", "capacity"].into_iter().cycle()) {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut cluster = Cluster::new(&format!("policy = '{policy}'\n{QUEUES}"), 4, 4);
        let mut draft = cluster.scheduler.begin_copy();
        for _ in 0..30 {
            let limit = Some(random.u64(2..40) * 1000 + random.u64(..1000));
            let mut job = job(random.u32(1..=3), random.u64(1..=3), limit);
            job.gang = random.u8(..4) == 0;
            cluster.submit(
                random.choice(["a", "b", "c"]).unwrap(),
                random.choice(["x", "y"]).unwrap(),
                job,
            );
            cluster.scheduler.extend_copy(&mut draft, 3);
            cluster.run_until(cluster.now + random.u64(..2000));
        }
        cluster.step();
        let copy =
            cluster.scheduler.finish_copy(cluster.now, draft).resume(cluster.config.new_policy());
        let forecast = copy.forecast(&mut (), None);
        cluster.starts.clear();
        cluster.run_until(120 * MINUTE);
        for (&app, &start) in &cluster.starts {
            let expected = forecast.start_of(app).map(|start| (start.at, start.basis));
            assert_eq!(expected, Ok((start, Basis::Limits)), "seed {seed}, {policy}, {app}");
            compared += 1;
        }
    }
    assert!(compared > 600, "only {compared} waited");
}

#[test]
fn work_without_a_limit_goes_by_its_own_finished_runs_and_else_gives_no_time() {
    let mut cluster =
        Cluster::new("policy = 'fifo'\n[queues.a]\n[queues.b]\nmax_running_apps = 0", 1, 1);
    let sweep = cluster.submit("a", "x", job(4, 1, None));
    let behind = cluster.submit("a", "x", job(1, 1, Some(MINUTE)));
    assert_eq!(cluster.forecast().start_of(behind), Err(Unforeseen::NoLimits));

    cluster.ends.insert((10 * MINUTE, cluster.scheduler.containers(sweep)[0].container.id));
    cluster.run_until(12 * MINUTE);
    let shut_out = cluster.submit("b", "x", job(1, 1, None));
    let forecast = cluster.forecast();
    let starts =
        [sweep, behind, shut_out].map(|app| forecast.start_of(app).map(|it| (it.at, it.basis)));
    let about = |minutes| Ok((minutes * MINUTE, Basis::Estimate));
    assert_eq!(starts, [about(20), about(40), Err(Unforeseen::Never)]);
}

#[test]
fn a_start_that_preemption_will_bring_is_foreseen() {
    let toml =
        "policy = 'fair'\n[preemption]\nenabled = true\n[queues.a]\n[queues.b]\nguarantee = '50%'";
    let mut cluster = Cluster::new(toml, 1, 4);
    cluster.submit("a", "x", job(4, 1, None));
    let owed = cluster.submit("b", "y", job(1, 1, None));
    let start = cluster.forecast().start_of(owed).unwrap();
    assert!(start.basis == Basis::Estimate && (1..10 * MINUTE).contains(&start.at), "{start:?}");
}
