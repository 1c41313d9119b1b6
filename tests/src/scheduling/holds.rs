//! A large ask holds a node, so that small ones cannot starve it.

use warpline_core::{AttemptId, Blocked, Container, Exit};

use super::rig::{Rig, ask, hosts, under_each_policy};

/// Small tasks fill `n1`, and the application that goes first wants all of it. One small task has ended.
fn overtaken(rig: &mut Rig) -> (AttemptId, AttemptId, Vec<Container>) {
    rig.node("n1", "/r", 4);
    let (large, small) = (rig.master(), rig.master());
    let mut running = rig.ask(small, &[ask(100, 1)]);
    assert!(rig.ask(large, &[ask(1, 4)]).is_empty());
    rig.finish(running.pop().unwrap().id, Exit::code(0));
    rig.settle();
    (large, small, running)
}

#[test]
fn small_asks_cannot_starve_a_large_one() {
    under_each_policy("", |rig| {
        let (large, small, running) = overtaken(rig);
        assert_eq!(rig.reason(large), Some(Blocked::Holding { nodes: 1 }));
        assert_eq!(rig.reason(small), Some(Blocked::RoomHeld));
        assert_eq!(rig.attempt(large).locality.total(), 0);
        for container in running {
            rig.finish(container.id, Exit::code(0));
            assert!(rig.ask(small, &[]).is_empty());
        }
        assert_eq!(hosts(&rig.ask(large, &[])), ["n1"]);
        assert_eq!(rig.attempt(large).locality.total(), 1);
    });
}

#[test]
fn a_hold_is_dropped_when_another_node_has_room_first() {
    under_each_policy("", |rig| {
        let (large, small, _) = overtaken(rig);
        rig.node("n2", "/r", 4);
        assert_eq!(hosts(&rig.ask(large, &[])), ["n2"]);
        assert_eq!(hosts(&rig.ask(small, &[])), ["n1"]);
        assert_eq!(rig.scheduler.cluster_view(rig.now).usage.holds, 0);
    });
}

#[test]
fn a_hold_goes_with_its_ask() {
    under_each_policy("", |rig| {
        let (large, small, _) = overtaken(rig);
        rig.ask(large, &[ask(0, 4)]);
        assert_eq!(rig.ask(small, &[]).len(), 1);
    });
}

#[test]
fn with_holds_turned_off_small_asks_overtake() {
    under_each_policy("scheduler.hold_fraction = 0", |rig| {
        let (_, small, _) = overtaken(rig);
        assert_eq!(rig.ask(small, &[]).len(), 1);
    });
}
