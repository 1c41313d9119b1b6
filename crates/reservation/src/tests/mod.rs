//! Tests of the plans alone. Those that need a scheduler are the engine's and the binary's.

mod agents;
mod clocks;
mod model;
mod refusals;
mod system;

use std::sync::Arc;

use warpline_core::{ClusterSpec, Millis, QueueSpec, Resources, User};

use crate::{
    Agent, Nodes, PlanSettings, Refused, Request, Reservation, ReservationId, Reservations, Stage,
    make_reservable,
};

const SECOND: Millis = 1000;
const HOUR: Millis = 3600 * SECOND;
const DAY: Millis = 24 * HOUR;
/// A midnight.
const T0: Millis = 20_000 * DAY;

/// The room of `count` containers of 1 GB and 1 vcore.
fn containers(count: u64) -> Resources {
    Resources::new(1024, 1).times(count)
}

fn stage(count: u32, hours: u64) -> Stage {
    Stage::new(containers(1), count, hours * HOUR)
}

/// Times are hours after `T0`.
fn request(from: u64, to: u64, stages: impl Into<Vec<Stage>>) -> Request {
    Request::new(T0 + from * HOUR, T0 + to * HOUR, stages.into())
}

fn greedy() -> PlanSettings {
    PlanSettings { agent: Agent::Greedy, ..PlanSettings::default() }
}

/// A cluster whose only leaf, `root.data.etl`, is reservable.
fn cluster(settings: PlanSettings) -> ClusterSpec {
    let mut etl = QueueSpec::new("etl");
    make_reservable(&mut etl, settings);
    let mut cluster = ClusterSpec::default();
    cluster.root.children = vec![QueueSpec::new("data").with_children([etl])];
    cluster
}

fn nodes(total: Resources) -> Nodes {
    Nodes { total, ..Nodes::default() }
}

struct Desk {
    system: Reservations,
    now: Millis,
    ids: u64,
}

impl Desk {
    fn new(size: u64, settings: PlanSettings) -> Self {
        Self::of(&cluster(settings), containers(size))
    }

    fn of(cluster: &ClusterSpec, total: Resources) -> Self {
        let mut system = Reservations::new(cluster);
        system.set_nodes(nodes(total));
        Self { system, now: T0, ids: 0 }
    }

    fn book_as(&mut self, user: &str, request: Request) -> Result<Arc<Reservation>, Refused> {
        self.ids += 1;
        self.system.submit(
            self.now,
            ReservationId::new(1, self.ids),
            "etl",
            &User::new(user),
            request,
        )
    }

    fn book(&mut self, request: Request) -> Result<Arc<Reservation>, Refused> {
        self.book_as("alice", request)
    }

    /// Books, and gives each block as its first hour, its last and its containers.
    fn lands(&mut self, request: Request) -> Vec<(u64, u64, u64)> {
        let hour = |time| (time - T0) / HOUR;
        let booking = self.book(request).unwrap();
        booking
            .blocks
            .iter()
            .map(|block| (hour(block.during.start), hour(block.during.end), block.containers))
            .collect()
    }
}
