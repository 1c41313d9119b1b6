//! The engine among nodes, masters and clients, with every kind of fault, from a seed.
//!
//! Replies are lost and requests repeated; nodes and masters die; the clock jumps; the manager is
//! paused, reloaded under another policy, and loses power with writes in flight. The books are
//! audited at each turn, and what was acknowledged is checked after each restart. Then the faults
//! stop, and everything must finish and leave nothing behind.
//!
//! `WARPLINE_SEEDS=40..41` picks the seeds; `cargo xtask faults` runs 10,000.

mod client;
mod crowds;
mod manager;
mod master;
mod node;
mod time;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use warpline_config::Config;
use warpline_core::{AppId, AppKind, AppState, ContainerId, Resources, Role, RunState, Usage};
use warpline_store::SimulatedDisk;

use super::SLOT;
use crate::stored::{APPS, LAUNCHES};
use crate::{Event, Launch};
use client::Client;
use manager::{Manager, ManualClock};
use master::Master;
use node::Node;

const QUEUES: [&str; 3] = ["root.a", "root.b.x", "root.b.y"];
const USUAL_SEEDS: u64 = 40;
const FAULTY_STEPS: usize = 600;
const CLIENTS: usize = 12;
/// Simulated seconds in which everything must finish, once the faults have stopped.
const PATIENCE: usize = 2_000;

struct Luck {
    random: Rng,
    is_bad: bool,
}

impl Luck {
    /// True once in so many times, until the faults stop.
    fn strikes(&mut self, once_in: u32) -> bool {
        self.is_bad && self.random.u32(..once_in) == 0
    }
}

/// What has left the manager, over all its starts.
#[derive(Default)]
struct Seen {
    containers: BTreeSet<ContainerId>,
    tries: BTreeSet<(AppId, u32, u32)>,
    /// The runs whose success was announced.
    succeeded: BTreeSet<(AppId, u32)>,
    tally: Tally,
}

type Tally = BTreeMap<&'static str, u64>;

impl Seen {
    fn count(&mut self, what: &'static str) {
        *self.tally.entry(what).or_default() += 1;
    }

    fn container(&mut self, id: ContainerId) {
        assert!(self.containers.insert(id), "{id} was handed out twice");
        self.count("containers");
    }

    fn launch(&mut self, Launch { container, try_number, app: spec, .. }: &Launch) {
        self.container(container.id);
        if let (app, Role::Run(index)) = (container.id.app(), container.role) {
            assert!(self.tries.insert((app, index, *try_number)), "{} repeats a try", container.id);
            // A gang starts again whole.
            let is_gang = matches!(&spec.kind, AppKind::Job(job) if job.gang);
            let is_repeat = self.succeeded.remove(&(app, index));
            assert!(is_gang || !is_repeat, "{} repeats a success", container.id);
        }
    }
}

/// A `strict` one may cap or leave out queues, so that some work cannot run under it.
fn configuration(random: &mut Rng, strict: bool) -> Config {
    let policy = random.choice(["fifo", "fair", "capacity"]).unwrap();
    let mut toml = format!(
        r#"policy = "{policy}"
        node.enabled = false
        scheduler = {{ master_expiry = "20s", node_expiry = "15s", container_expiry = "8s", recovery_wait = "5s" }}
        preemption = {{ enabled = {}, kill_after = "2s" }}
        fair = {{ fair_share_timeout = "1s" }}
        "#,
        random.bool()
    );
    let kept = if strict && random.u8(..4) == 0 { 2 } else { 3 };
    for queue in &QUEUES[..kept] {
        toml +=
            &format!("[queues.\"{}\"]\nweight = {}\n", &queue["root.".len()..], random.u8(1..4));
        if strict && random.u8(..4) == 0 {
            toml += random.choice(["max = \"50%\"\n", "max_running_apps = 1\n"]).unwrap();
        }
    }
    Config::from_toml(&toml).unwrap()
}

struct World {
    luck: Luck,
    clock: Arc<ManualClock>,
    /// How far the clock is behind the furthest that it has been ahead.
    set_back: i64,
    /// What each start reads. Reloads override it.
    files: Config,
    manager: Manager,
    nodes: Vec<Node>,
    masters: Vec<Master>,
    clients: Vec<Client>,
    seen: Seen,
}

impl World {
    fn new(seed: u64) -> Self {
        let mut luck = Luck { random: Rng::with_seed(seed), is_bad: true };
        let files = configuration(&mut luck.random, true);
        let nodes = vec![SLOT.times(4); luck.random.u8(2..5).into()];
        Self::with(luck, files, &nodes)
    }

    fn with(luck: Luck, files: Config, sizes: &[Resources]) -> Self {
        let clock = ManualClock::new();
        let manager = Manager::start(&files, &SimulatedDisk::default(), &clock);
        let node = |(at, size): (usize, &Resources)| Node::new(format!("n{at}"), size.clone());
        let nodes = sizes.iter().enumerate().map(node).collect();
        let (masters, clients, seen) = Default::default();
        Self { luck, clock, set_back: 0, files, manager, nodes, masters, clients, seen }
    }

    fn random_step(&mut self) {
        let random = &mut self.luck.random;
        let (node, choice) = (random.usize(..self.nodes.len()), random.usize(..));
        match random.u8(..100) {
            0..24 => self.step_node(node),
            24..42 if !self.masters.is_empty() => self.step_master(choice % self.masters.len()),
            42..54 if !self.clients.is_empty() => self.step_client(choice % self.clients.len()),
            54..57 if self.clients.len() < CLIENTS => {
                self.clients.push(Client::new(self.manager.engine.new_app_id(), &mut self.luck));
            }
            57..62 => self.end_a_container(node),
            62..72 => self.manager.turn(random.usize(1..8)),
            72..82 => self.manager.disk.sync(random.usize(1..6)),
            82..84 => self.manager.analyse(),
            84..94 => {
                self.clock.pass(random.u64(..1_500));
                self.manager.settle();
            }
            94..96 => self.nodes[node].silent = false,
            96.. => self.fault(node, |random| configuration(random, true)),
            _ => {}
        }
        self.hear_events();
    }

    fn fault(&mut self, node: usize, reloaded: impl FnOnce(&mut Rng) -> Config) {
        let (random, node) = (&mut self.luck.random, &mut self.nodes[node]);
        let fault = match random.u8(..12) {
            0 => {
                node.die();
                "dead nodes"
            }
            1 => {
                node.silent = true;
                "cut-off nodes"
            }
            2 => {
                node.unhealthy = !node.unhealthy && random.bool();
                "changes of health"
            }
            3 => {
                let (id, timeout) = (node.id.clone(), std::time::Duration::from_secs(10));
                self.manager.call(async move |engine| engine.drain_node(id, Some(timeout)).await);
                "drains"
            }
            4 if !self.masters.is_empty() => {
                // It hangs: its container runs on, and says nothing more.
                self.masters.swap_remove(random.usize(..self.masters.len()));
                "hung masters"
            }
            4 | 5 => {
                let jump = random.i64(-3_600_000..3_600_000);
                self.clock.jump(jump);
                self.set_back = (self.set_back - jump).max(0);
                "clock jumps"
            }
            6 => {
                self.clock.pass(random.u64(..60_000));
                "pauses"
            }
            7 | 8 => {
                self.manager.reload(&reloaded(random));
                "reloads"
            }
            _ => {
                self.restart();
                "restarts"
            }
        };
        self.seen.count(fault);
    }

    fn restart(&mut self) {
        let (disk, config) = (self.manager.disk.clone(), self.manager.engine.config());
        self.manager.turn(self.luck.random.usize(..4));
        disk.lose_power(self.luck.random.usize(..=disk.waiting()));
        self.hear_events();
        self.clock.pass(self.luck.random.u64(..30_000));
        let dead =
            std::mem::replace(&mut self.manager, Manager::start(&self.files, &disk, &self.clock));
        dead.hang_up();
        self.manager.settle();
        assert!(self.manager.engine.config().bundle == config.bundle, "a reload was undone");
        self.clients.iter().for_each(|client| client.check(&self.manager));
    }

    fn step_node(&mut self, node: usize) {
        for launch in self.nodes[node].step(&self.manager, &mut self.luck) {
            self.seen.launch(&launch);
            let id = launch.container.id;
            if launch.container.role == Role::Master {
                self.masters.push(Master::new(id.attempt, Some(id), &mut self.luck));
            }
        }
    }

    fn step_master(&mut self, index: usize) {
        let master = &mut self.masters[index];
        let is_home =
            |node: &Node| master.container.is_some_and(|id| node.running.contains_key(&id));
        let home = self.nodes.iter().position(is_home);
        match (master.container, home) {
            (Some(_), None) => master.has_exited = true,
            (_, Some(home)) if self.nodes[home].silent => {}
            _ => master.step(&self.manager, &mut self.nodes, &mut self.seen, &mut self.luck),
        }
        if master.has_exited {
            if let (Some(container), Some(home)) = (master.container, home) {
                self.nodes[home].end(container, 0);
            }
            self.masters.swap_remove(index);
        }
    }

    fn step_client(&mut self, index: usize) {
        let client = &mut self.clients[index];
        if client.step(&self.manager, &mut self.luck) && client.spec.kind == AppKind::Unmanaged {
            self.masters.push(Master::new(client.id.attempt(1), None, &mut self.luck));
        }
    }

    /// A master's ends only by a fault.
    fn end_a_container(&mut self, node: usize) {
        let Some(id) = self.nodes[node].any_container(&mut self.luck.random) else { return };
        let fails = self.luck.strikes(5);
        if fails || self.masters.iter().all(|master| master.container != Some(id)) {
            self.nodes[node].end(id, fails.into());
        }
    }

    fn hear_events(&mut self) {
        while let Ok(event) = self.manager.events.try_recv() {
            match event {
                Event::Run(app, run) if run.state == RunState::Succeeded => {
                    assert!(
                        self.seen.tries.contains(&(app, run.index, run.tries)),
                        "{run:?} never ran"
                    );
                    assert!(self.seen.succeeded.insert((app, run.index)), "{run:?} succeeds again");
                }
                Event::AppEnded(record) => {
                    let client =
                        self.clients.iter_mut().find(|client| client.id == record.id).unwrap();
                    assert_eq!(client.end.replace(record.state), None, "{} ends again", record.id);
                }
                Event::Preempted(_) => self.seen.count("preemptions"),
                _ => {}
            }
        }
    }

    fn finish_without_faults(&mut self) {
        self.luck.is_bad = false;
        // A stored deadline, such as that of a drain, is a time of day.
        self.clock.jump(self.set_back);
        self.manager.reload(&configuration(&mut self.luck.random, false));
        for second in 1..=PATIENCE {
            if second % 200 == 0 {
                self.clear_a_jam_of_masters();
            }
            for node in 0..self.nodes.len() {
                (self.nodes[node].silent, self.nodes[node].unhealthy) = (false, false);
                self.step_node(node);
                self.end_a_container(node);
            }
            (0..self.masters.len()).rev().for_each(|master| self.step_master(master));
            (0..self.clients.len()).for_each(|client| self.step_client(client));
            self.clock.pass(1_000);
            self.manager.settle();
            self.hear_events();
            if self.manager.state.apps.is_empty()
                && self.clients.iter().all(|client| client.is_accepted)
                && self.nodes.iter().all(|node| node.running.is_empty() && node.finished.is_empty())
            {
                return;
            }
        }
        let left: Vec<_> = self.nodes.iter().map(|node| (&node.running, &node.finished)).collect();
        let snapshot = self.manager.state.scheduler.snapshot(0);
        panic!("no progress: {:#?}\n{:?}\non the nodes: {left:?}", snapshot.apps, snapshot.nodes);
    }

    /// Master shares are per leaf, so after lost nodes or changed queues masters can fill the cluster.
    /// Only an operator can mend that, and only if the reason says so.
    fn clear_a_jam_of_masters(&mut self) {
        let snapshot = self.manager.state.scheduler.snapshot(0);
        let mut waits = snapshot.apps.iter().filter_map(|app| app.wait.as_ref());
        if !waits.any(|wait| wait.to_string().contains("masters alone fill the nodes")) {
            return;
        }
        self.seen.count("jams of masters");
        for node in &mut self.nodes {
            if let Some(master) = node.any_container(&mut self.luck.random) {
                node.end(master, 1);
            }
        }
    }

    fn check_the_end(&mut self) {
        assert_eq!(self.manager.state.scheduler.cluster_view(0).usage, Usage::NONE);
        let store = self.manager.engine.store();
        assert_eq!(store.scan(APPS).chain(store.scan(LAUNCHES)).count(), 0);
        for client in &self.clients {
            client.check(&self.manager);
            let record = self.manager.record(client.id).unwrap();
            if let AppKind::Job(job) = &client.spec.kind
                && !client.has_tried_to_kill
            {
                assert_eq!((record.state, record.runs.succeeded), (AppState::Finished, job.runs));
            }
            self.seen.count("applications");
        }
    }
}

fn simulate(seed: u64) -> Seen {
    let mut world = World::new(seed);
    (0..FAULTY_STEPS).for_each(|_| world.random_step());
    world.finish_without_faults();
    world.check_the_end();
    world.seen
}

fn seeds(usual: u64) -> Range<u64> {
    let Ok(range) = std::env::var("WARPLINE_SEEDS") else { return 0..usual };
    let (first, end) = range.split_once("..").expect("WARPLINE_SEEDS is FIRST..END");
    first.parse().unwrap()..end.parse().unwrap()
}

#[test]
fn faults_lose_nothing_that_was_acknowledged_and_stop_nothing_for_good() {
    let (mut tally, mut failed) = (Tally::new(), Vec::new());
    for seed in seeds(USUAL_SEEDS) {
        match std::panic::catch_unwind(|| simulate(seed)) {
            Ok(seen) => {
                seen.tally.iter().for_each(|(what, n)| *tally.entry(what).or_default() += n)
            }
            Err(_) => failed.push(seed),
        }
        if failed.len() == 5 {
            break;
        }
    }
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
    println!("seeds {:?} passed, with {tally:#?}", seeds(USUAL_SEEDS));
}

#[test]
fn a_seed_replays_exactly() {
    let (first, second) = (simulate(7), simulate(7));
    assert!(first.containers.len() > 10);
    assert_eq!((first.containers, first.tally), (second.containers, second.tally));
}
