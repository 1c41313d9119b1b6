//! What a clock that jumps, and a manager that is paused, must not do to running work.

use warpline_core::{NodeState, Registration};

use super::*;

const HOUR: u64 = 3_600_000;

/// A registered master on a registered node, both of which then fall silent.
fn running_master() -> (World, AppId) {
    let mut world = World::new(0);
    world.luck.is_bad = false;
    world.manager.reload(&configuration(&mut world.luck.random, false));
    let mut client = Client::new(world.manager.engine.new_app_id(), &mut world.luck);
    client.spec.kind = AppKind::Managed { master: SLOT, label: None };
    let id = client.id;
    world.clients.push(client);
    for _ in 0..5 {
        world.step_client(0);
        world.step_node(0);
        world.manager.settle();
    }
    let attempt = id.attempt(1);
    world
        .manager
        .call(async move |engine| engine.register_master(attempt, Registration::default()).await);
    world.manager.settle();
    (world, id)
}

/// The application's state, and its node's, once this many seconds have gone by one at a time.
fn after(world: &mut World, id: AppId, seconds: u64) -> (AppState, NodeState) {
    for _ in 0..seconds {
        world.clock.pass(1_000);
        world.manager.settle();
    }
    let node = world.manager.state.scheduler.node_view("n0").unwrap();
    (world.manager.record(id).unwrap().state, node.state)
}

#[test]
fn a_pause_or_a_jump_forward_is_held_against_nobody() {
    for skip in
        [|clock: &ManualClock| clock.pass(HOUR), |clock: &ManualClock| clock.jump(HOUR as i64)]
    {
        let (mut world, id) = running_master();
        skip(&world.clock);
        assert_eq!(after(&mut world, id, 10), (AppState::Running, NodeState::Running));
        assert_eq!(after(&mut world, id, 10), (AppState::Accepted, NodeState::Lost));
    }
}

#[test]
fn timers_go_on_at_half_speed_once_the_clock_is_set_back() {
    let (mut world, id) = running_master();
    let mut silence = |seconds| {
        for _ in 0..seconds {
            world.step_node(0);
            after(&mut world, id, 1);
            world.clock.jump(-(HOUR as i64));
        }
        world.manager.record(id).unwrap().attempts.len()
    };
    assert_eq!((silence(35), silence(10)), (1, 2));
}
