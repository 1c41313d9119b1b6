//! Masters that keep a steady demand while their containers turn over.
//!
//! Each master calls once a virtual second, in a shuffled order. A step is a batch of such calls, as the
//! engine would drain them: about half of each master's containers end, it restates what it wants, the
//! scheduler runs, and the master collects and launches its grants.

use std::collections::VecDeque;

use anyhow::{Result, ensure};
use fastrand::Rng;
use serde::{Deserialize, Serialize};
use warpline_core::{
    AllocateRequest, AppKind, AppSpec, AskUpdate, AttemptId, Constraint, Container, ContainerId,
    Domain, Effect, Exit, Location, Millis, PlacementTerms, Registration, Resources, Scheduler,
    User,
};

use super::meter::{Figures, Meter};
use super::setup::{self, NODE_MEMORY_MB, NODE_VCORES, NODES_IN_RACK, Queues};

const CALLS_IN_STEP: usize = 16;
const USERS_IN_QUEUE: usize = 4;
/// The rounds of calls in which the cluster fills and shares settle, before the clock starts.
const WARM_UP_ROUNDS: u64 = 3;
const GPU: usize = 2;
/// Memory in GiB, cores and GPUs.
const MIXED_SIZES: [[u64; 3]; 8] =
    [[1, 1, 0], [2, 1, 0], [4, 1, 0], [6, 1, 0], [3, 2, 0], [8, 2, 0], [24, 4, 0], [8, 2, 1]];

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Load {
    pub(super) nodes: u32,
    pub(super) queues: u32,
    pub(super) apps: u32,
    /// A percentage of the cluster's cores.
    pub(super) demand: u32,
    pub(super) mixed: bool,
    /// Leaves out all else that makes it mixed.
    pub(super) only: Option<Trait>,
    /// No master has two containers on one node.
    pub(super) spreads: bool,
    /// Only one of a master's containers ends between its calls.
    pub(super) trickles: bool,
}

/// What sets the mixed load apart.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Trait {
    Sizes,
    Limits,
    Locality,
}

impl Load {
    fn has(&self, it: Trait) -> bool {
        self.mixed && self.only.is_none_or(|only| only == it)
    }
}

struct Master {
    attempt: AttemptId,
    size: Resources,
    terms: PlacementTerms,
    /// How many containers it wants to be running.
    target: usize,
    running: VecDeque<ContainerId>,
    /// Set if each container that it waits for has a preferred node.
    preferred: Option<PreferredNodes>,
}

#[derive(Default)]
struct PreferredNodes {
    nodes: Vec<u32>,
    /// Nodes whose count the scheduler has yet to be told.
    changed: Vec<u32>,
}

struct Driver {
    scheduler: Scheduler,
    masters: Vec<Master>,
    /// Each node's host and rack.
    places: Vec<(Location, Location)>,
    rng: Rng,
    ends: Vec<(ContainerId, Exit)>,
    effects: Vec<Effect>,
    round: u64,
    most_ends: usize,
}

pub(super) fn run(load: &Load, policy: &str, placements: u64) -> Result<Figures> {
    let mut driver = Driver::new(load, policy)?;
    for _ in 0..WARM_UP_ROUNDS {
        driver.round(&mut Meter::start(&driver.scheduler))?;
    }
    let (mut meter, mut placed) = (Meter::start(&driver.scheduler), 0);
    // Whole rounds only, so that each holds its part of the periodic work.
    while placed < placements {
        placed += driver.round(&mut meter)?;
        ensure!(placed > 0 || driver.round < 100, "the masters get no containers");
    }
    meter.finish(&driver.scheduler, placed)
}

impl Driver {
    fn new(load: &Load, policy: &str) -> Result<Self> {
        let mut queues = Queues { leaves: load.queues, ..Queues::default() };
        if load.has(Trait::Limits) {
            (queues.max, queues.user_limits) =
                (Some((1.5 / f64::from(load.queues)).min(1.0)), true);
        }
        if load.has(Trait::Sizes) {
            queues.custom_types = &["gpu"];
        }
        let (mut scheduler, leaves) = queues.scheduler(policy)?;
        setup::add_nodes(&mut scheduler, load.nodes, |node| {
            let gpus = if load.has(Trait::Sizes) && node % 4 == 0 { 8 } else { 0 };
            Resources::new(NODE_MEMORY_MB, NODE_VCORES).with(GPU, gpus)
        })?;

        let mut rng = Rng::with_seed(1);
        let cores = u64::from(load.nodes) * NODE_VCORES * u64::from(load.demand) / 100;
        let mut masters = Vec::new();
        for index in 0..load.apps as usize {
            let user = User::new(format!("user{}", index / leaves.len() % USERS_IN_QUEUE));
            let spec =
                AppSpec::new(user, AppKind::Unmanaged).in_queue(&leaves[index % leaves.len()]);
            let attempt = setup::app_id(index).attempt(1);
            scheduler.submit(0, attempt.app, spec)?;
            scheduler.register_master(0, attempt, Registration::default())?;
            let [gib, vcores, gpus] =
                MIXED_SIZES[if load.has(Trait::Sizes) { rng.usize(..8) } else { 2 }];
            masters.push(Master {
                attempt,
                size: Resources::new(gib << 10, vcores).with(GPU, gpus),
                terms: match load.spreads {
                    true => PlacementTerms::new(
                        ["worker".into()],
                        Some(Constraint::anti_affinity(Domain::Node, "worker")),
                    ),
                    false => PlacementTerms::default(),
                },
                target: (cores / u64::from(load.apps)).div_ceil(vcores).max(1) as usize,
                running: VecDeque::new(),
                preferred: (load.has(Trait::Locality) && gpus == 0 && rng.bool())
                    .then(PreferredNodes::default),
            });
        }
        let place = |node| {
            (Location::Host(setup::host(node).into()), Location::Rack(setup::rack(node).into()))
        };
        let places = (0..load.nodes).map(place).collect();
        Ok(Self {
            scheduler,
            masters,
            places,
            rng,
            ends: Vec::new(),
            effects: Vec::new(),
            round: 0,
            most_ends: if load.trickles { 1 } else { usize::MAX },
        })
    }

    /// Every master calls once. Returns how many containers they got.
    fn round(&mut self, meter: &mut Meter) -> Result<u64> {
        self.rng.shuffle(&mut self.masters);
        let (count, mut placed) = (self.masters.len(), 0);
        let (mut requests, mut replies) = (Vec::new(), Vec::new());
        for first in (0..count).step_by(CALLS_IN_STEP) {
            let now = self.round * 1000 + (first * 1000 / count) as Millis;
            let batch = &mut self.masters[first..count.min(first + CALLS_IN_STEP)];
            meter.aside(|| {
                for master in &mut *batch {
                    let ending =
                        ((master.running.len() + self.rng.usize(..2)) / 2).min(self.most_ends);
                    self.ends.extend(master.running.drain(..ending).map(|id| (id, Exit::code(0))));
                }
                requests.extend(batch.iter_mut().map(|it| it.request(&self.places, &mut self.rng)));
            });
            let unknown = self.scheduler.containers_finished(now, &mut self.ends);
            ensure!(unknown.is_empty(), "the scheduler has lost {unknown:?}");
            for (master, request) in batch.iter().zip(requests.drain(..)) {
                self.scheduler.allocate(now, master.attempt, request)?;
            }
            meter.step(&mut self.scheduler, now);
            for master in &*batch {
                let reply = self.scheduler.allocate_reply(now, master.attempt)?;
                for container in &reply.granted {
                    self.scheduler.container_launched(now, container.id)?;
                }
                placed += reply.granted.len() as u64;
                replies.push(reply);
            }
            meter.aside(|| {
                batch
                    .iter_mut()
                    .zip(replies.drain(..))
                    .try_for_each(|(it, reply)| it.note(&reply.granted))
            })?;
            self.scheduler.take_effects(&mut self.effects);
            self.effects.clear();
        }
        self.round += 1;
        Ok(placed)
    }
}

impl Master {
    fn note(&mut self, granted: &[Container]) -> Result<()> {
        for container in granted {
            self.running.push_back(container.id);
            if let Some(preferred) = &mut self.preferred {
                preferred.fulfil(container.node.host["node".len()..].parse()?);
            }
        }
        Ok(())
    }

    fn request(&mut self, places: &[(Location, Location)], rng: &mut Rng) -> AllocateRequest {
        let wanted = self.target.saturating_sub(self.running.len());
        let ask = |count: usize| AskUpdate::new(1, self.size.clone(), count as u32);
        let mut request = AllocateRequest::default();
        request.asks.push(AskUpdate { terms: self.terms.clone(), ..ask(wanted) });
        let Some(PreferredNodes { nodes, changed }) = &mut self.preferred else { return request };
        while nodes.len() < wanted {
            nodes.push(rng.u32(..places.len() as u32));
            changed.extend(nodes.last());
        }
        for node in changed.drain(..) {
            let (host, rack) = places[node as usize].clone();
            let on_host = nodes.iter().filter(|&&wanted| wanted == node).count();
            let in_rack = nodes.iter().filter(|&&wanted| same_rack(wanted, node)).count();
            request.asks.extend([ask(on_host).at(host), ask(in_rack).at(rack)]);
        }
        request
    }
}

impl PreferredNodes {
    /// Gives a container on `node` to the preference that it suits best.
    fn fulfil(&mut self, node: u32) {
        let on_host = self.nodes.iter().position(|&wanted| wanted == node);
        let best =
            on_host.or_else(|| self.nodes.iter().position(|&wanted| same_rack(wanted, node)));
        if !self.nodes.is_empty() {
            self.changed.push(self.nodes.swap_remove(best.unwrap_or(0)));
        }
    }
}

fn same_rack(a: u32, b: u32) -> bool {
    a / NODES_IN_RACK == b / NODES_IN_RACK
}
