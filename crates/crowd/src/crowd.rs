//! A cluster of a few whole devices, its queues, and the jobs that come to it.

use fastrand::Rng;
use warpline_core::{AppKind, AppSpec, JobSpec, Millis, Resources, User};

pub(crate) const GPU: usize = 2;
/// The one queue, and its user, that has a guarantee. All others are equals.
pub(crate) const URGENT: &str = "urgent";
pub(crate) const TIMEOUT: Millis = 2000;
pub(crate) const KILL_AFTER: Millis = 3000;

pub struct Arrival {
    pub at: Millis,
    pub spec: AppSpec,
    /// Of each run.
    pub duration: Millis,
}

pub struct Crowd {
    pub seed: u64,
    pub toml: String,
    pub nodes: Vec<Resources>,
    /// In order of time.
    pub arrivals: Vec<Arrival>,
    pub(crate) people: usize,
    /// These two are in devices.
    pub(crate) guarantee: u64,
    pub(crate) user_max: u64,
    pub(crate) preempts: bool,
    /// Under capacity the equals have guarantees too, from their weights, so the urgent queue may only tie with them.
    pub(crate) guarantee_goes_first: bool,
}

impl Crowd {
    /// How long to play it for. The crowd has work for longer.
    pub const SPAN: Millis = 150_000;

    pub(crate) fn draw(policy: &str, seed: u64) -> Self {
        let mut random = Rng::with_seed(seed);
        let shapes: [&[u64]; 7] = [&[2], &[4], &[1, 1], &[2, 1], &[2, 2], &[1, 1, 1], &[4, 2]];
        let gpus = random.choice(shapes).unwrap();
        let total: u64 = gpus.iter().sum();
        let (people, guarantee) =
            (total as usize + random.usize(1..=3), random.u64(1..total.min(3)));
        let (user_max, preempts) = (random.u64(2..=total + 2).min(total), random.bool());

        // A queue each, at the top or under one parent; or one leaf, which only the fair policy shares by user.
        let layout = random.u8(..if policy == "fair" { 3 } else { 2 });
        let queue_of = |user: &str| match layout {
            0 => user.to_owned(),
            1 => format!("people.{user}"),
            _ => "people".to_owned(),
        };
        let mut queues: Vec<_> = (0..people).map(|it| queue_of(&format!("p{it}"))).collect();
        queues.dedup();
        let toml = format!(
            "policy = '{policy}'\nnode.enabled = false\nresources.gpu = {{}}
            scheduler = {{ user_max = {{ gpu = {user_max} }}, node_expiry = '15s', recovery_wait = '5s' }}
            preemption = {{ enabled = {preempts}, utilisation_threshold = 0, kill_after = '{KILL_AFTER}ms' }}
            fair = {{ min_share_timeout = '{TIMEOUT}ms', fair_share_timeout = '{TIMEOUT}ms' }}
            [queues.{URGENT}]\nguarantee = {{ gpu = {guarantee} }}\n{}",
            queues.iter().map(|queue| format!("[queues.{queue}]\n")).collect::<String>()
        );

        // Short runs make for many turns, and long ones for guarantees that only preemption can meet.
        let longest = random.choice([3000, 3000, 40_000]).unwrap();
        let (wide_in_ten, limited_in_ten) = (random.u8(..5), random.choice([0, 7, 10]).unwrap());
        let mut arrivals = Vec::new();
        let mut add = |random: &mut Rng, user: &str, queue: String, mut job: JobSpec| {
            let duration = random.u64(1000..longest);
            let limit = duration * random.u64(1..=2);
            (job.time_limit, job.retries) =
                ((random.u8(..10) < limited_in_ten).then_some(limit), 1000);
            let spec =
                AppSpec::new(User::new(user), AppKind::Job(job)).in_queue(format!("root.{queue}"));
            let at = if random.bool() { 0 } else { random.u64(..Self::SPAN * 2 / 3) };
            arrivals.push(Arrival { at, spec, duration });
        };
        let runs =
            |count: u64, gpus| JobSpec::new(count as u32, Resources::new(1024, 1).with(GPU, gpus));
        for user in (0..people).map(|it| format!("p{it}")) {
            for _ in 0..random.u8(1..=2) {
                let job = match (random.u8(..10) < wide_in_ten, random.bool()) {
                    (true, true) => JobSpec { gang: true, ..runs(random.u64(2..=user_max), 1) },
                    (true, false) => runs(random.u64(1..=3), random.u64(1..=gpus[0].min(user_max))),
                    (false, _) => runs(random.choice([1, 4, 60, 60]).unwrap(), 1),
                };
                add(&mut random, &user, queue_of(&user), job);
            }
        }
        for _ in 0..3 {
            let job = JobSpec { gang: random.bool(), ..runs(random.u64(1..=guarantee), 1) };
            add(&mut random, URGENT, URGENT.into(), job);
        }
        random.shuffle(&mut arrivals);
        arrivals.sort_by_key(|arrival| arrival.at);
        let nodes = gpus.iter().map(|&it| Resources::new(64 << 10, 32).with(GPU, it)).collect();
        let guarantee_goes_first = policy == "fair";
        Self {
            seed,
            toml,
            nodes,
            arrivals,
            people,
            guarantee,
            user_max,
            preempts,
            guarantee_goes_first,
        }
    }
}
