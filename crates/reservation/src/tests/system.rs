//! Rights, plan sizes, the replanner, metrics and storage.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use warpline_core::{Acl, Amount, Dialect, Quota, Unpreemptable};
use warpline_store::Store;

use super::*;
use crate::{Filter, State, Timed, UnknownType};

fn only(user: &str) -> Option<Acl> {
    let mut acl = Acl::default();
    acl.users.push(user.into());
    Some(acl)
}

fn all(system: &Reservations) -> Vec<Arc<Reservation>> {
    system.list(&User::new("alice"), &Filter::default()).unwrap()
}

fn is_denied<T>(outcome: Result<T, Refused>) -> bool {
    matches!(outcome, Err(Refused::Denied { .. }))
}

#[test]
fn a_plan_answers_to_every_spelling_of_its_queue() {
    let mut desk = Desk::new(10, greedy());
    let alice = User::new("alice");
    for (name, sequence) in ["root.data.etl", "data.etl", " etl ", ""].into_iter().zip(0..) {
        let id = ReservationId::new(2, sequence);
        desk.system.submit(T0, id, name, &alice, request(0, 1, [stage(1, 1)])).unwrap();
        assert_eq!(&*desk.system.admit(T0, id, &alice, Some(name)).unwrap().queue, "root.data.etl");
    }
    let elsewhere =
        desk.system.admit(T0, ReservationId::new(2, 0), &alice, Some("tl")).unwrap_err();
    assert!(elsewhere.to_string().contains("is booked in root.data.etl, not in tl"));
    let refusal = desk.system.preview(
        T0,
        ReservationId::default(),
        "data",
        &alice,
        request(0, 1, [stage(1, 1)]),
    );
    assert_eq!(
        refusal.unwrap_err().to_string(),
        "\"data\" is not a reservable queue; these are: root.data.etl"
    );
}

#[test]
fn owners_and_lists_decide_who_may_do_what() {
    let settings = PlanSettings {
        submit_acl: only("alice"),
        list_acl: only("lisa"),
        admin_acl: only("adam"),
        ..greedy()
    };
    let mut desk = Desk::new(10, settings);
    let small = || request(0, 1, [stage(1, 1)]);
    let id = desk.book(small()).unwrap().id;
    let [alice, lisa, adam, eve] = ["alice", "lisa", "adam", "eve"].map(User::new);

    assert!(is_denied(desk.book_as("eve", small())));
    for (user, seen) in [(&alice, 1), (&lisa, 1), (&adam, 1), (&eve, 0)] {
        assert_eq!(desk.system.list(user, &Filter::default()).unwrap().len(), seen, "{user:?}");
    }
    assert!(is_denied(desk.system.list(&eve, &Filter { id: Some(id), ..Filter::default() })));
    assert!(is_denied(desk.system.update(T0, id, &lisa, small())));
    assert!(is_denied(desk.system.delete(T0, id, &lisa)));
    assert!(is_denied(desk.system.admit(T0, id, &lisa, None)));
    assert_eq!(desk.system.update(T0, id, &adam, small()).unwrap().user, "alice");
    desk.system.delete(T0, id, &adam).unwrap();
}

#[test]
fn without_lists_of_its_own_a_plan_follows_its_queues() {
    let mut cluster = cluster(greedy());
    (cluster.root.submit_acl, cluster.root.admin_acl) = (only("nobody"), only("adam"));
    cluster.root.children[0].submit_acl = only("alice");
    let mut desk = Desk::of(&cluster, containers(10));
    let id = desk.book(request(0, 1, [stage(1, 1)])).unwrap().id;
    assert!(is_denied(desk.book_as("eve", request(0, 1, [stage(1, 1)]))));
    assert!(is_denied(desk.system.delete(T0, id, &User::new("eve"))));
    desk.system.delete(T0, id, &User::new("adam")).unwrap();
}

#[test]
fn a_plan_is_its_queues_due_in_every_resource_type() {
    let size = |dialect, change: fn(&mut QueueSpec, &mut QueueSpec)| {
        let (mut cluster, mut other) = (cluster(greedy()), QueueSpec::new("other"));
        cluster.settings.dialect = dialect;
        change(&mut cluster.root.children[0], &mut other);
        cluster.root.children.push(other);
        Desk::of(&cluster, containers(100)).system.plans(None, 0..0).unwrap().remove(0).capacity
    };
    fn part(fraction: f64) -> Quota {
        Quota::uniform(Amount::OfParent(fraction))
    }
    assert_eq!(size(Dialect::FairXml, |_, _| {}), containers(50));
    assert_eq!(size(Dialect::Toml, |own, _| own.weight = 3.0), containers(75));
    assert_eq!(size(Dialect::Toml, |own, _| own.quota.max = part(0.2)), containers(20));
    assert_eq!(size(Dialect::Toml, |_, other| other.quota.max = part(0.2)), containers(80));
    assert_eq!(size(Dialect::Toml, |_, other| other.quota.guarantee = part(0.7)), containers(30));
    assert_eq!(size(Dialect::Toml, |own, _| own.quota.guarantee = part(0.29)), containers(50));
    assert_eq!(
        size(Dialect::CapacityXml, |own, _| own.quota.guarantee = part(0.29)),
        containers(29)
    );
    let oversubscribed = size(Dialect::Toml, |own, other| {
        (own.quota.guarantee, other.quota.guarantee) = (part(1.0), part(0.25));
    });
    assert_eq!(oversubscribed, containers(80));
}

#[test]
fn a_dropped_booking_comes_back_unless_its_room_has_been_booked_meanwhile() {
    let mut desk = Desk::new(12, greedy());
    let daily = Request { period: Some(DAY), ..request(0, 1, [stage(4, 1)]) };
    for request in [request(0, 1, [stage(4, 1)]), daily, request(0, 1, [stage(4, 1)])] {
        desk.now += 1;
        desk.book(request).unwrap();
    }
    let ids =
        |numbers: &[u64]| numbers.iter().map(|&it| ReservationId::new(1, it)).collect::<Vec<_>>();
    assert_eq!(desk.system.endangered(T0, &containers(12)), []);
    assert_eq!(desk.system.endangered(T0, &containers(4)), ids(&[2, 3]));
    let dropped_with = |desk: &mut Desk, size, now| {
        desk.system.set_nodes(nodes(containers(size)));
        desk.system.replan(now);
        desk.system.follow(now);
        all(&desk.system)
            .iter()
            .filter(|it| it.dropped.is_some())
            .map(|it| it.id)
            .collect::<Vec<_>>()
    };
    assert_eq!(dropped_with(&mut desk, 4, T0), ids(&[2, 3]));
    assert_eq!(dropped_with(&mut desk, 8, T0), ids(&[3]));
    assert_eq!(dropped_with(&mut desk, 4, T0), ids(&[2, 3]));
    desk.book(request(48, 49, [stage(4, 1)])).unwrap();
    assert_eq!(dropped_with(&mut desk, 4, T0 + 47 * HOUR), ids(&[2]));
    assert_eq!(dropped_with(&mut desk, 4, T0 + 49 * HOUR), []);
}

fn is_dropped_with(desk: &mut Desk, id: ReservationId, size: u64, now: Millis) -> bool {
    desk.system.set_nodes(nodes(containers(size)));
    desk.system.replan(now);
    desk.system.get(id).unwrap().dropped.is_some()
}

#[test]
fn a_dropped_booking_stays_out_while_it_would_take_its_user_past_the_average() {
    for period in [None, Some(DAY)] {
        let mut desk =
            Desk::new(10, PlanSettings { user_average: 0.5, average_window: 4 * HOUR, ..greedy() });
        let id = desk.book(Request { period, ..request(0, 2, [stage(10, 2)]) }).unwrap().id;
        assert!(is_dropped_with(&mut desk, id, 9, T0));
        let other = desk.book(request(2, 3, [stage(4, 1)])).unwrap().id;
        assert!(is_dropped_with(&mut desk, id, 10, T0), "{period:?}");
        desk.system.delete(T0, other, &User::new("alice")).unwrap();
        assert!(!is_dropped_with(&mut desk, id, 10, T0));

        // The hour that it has missed does not count.
        assert!(is_dropped_with(&mut desk, id, 9, T0));
        desk.book(request(2, 3, [stage(4, 1)])).unwrap();
        assert!(!is_dropped_with(&mut desk, id, 10, T0 + HOUR), "{period:?}");
    }
}

#[test]
fn a_dropped_booking_stays_out_while_work_that_cannot_be_preempted_may_hold_its_room() {
    let mut desk = Desk::new(10, greedy());
    let id = desk.book(request(0, 2, [stage(8, 2)])).unwrap().id;
    assert!(is_dropped_with(&mut desk, id, 7, T0));
    let work = vec![(T0 + HOUR, containers(3))];
    let held = Unpreemptable { queue: "root".into(), max: containers(10), work };
    desk.system.set_unpreemptable(vec![held]);
    assert!(is_dropped_with(&mut desk, id, 10, T0));
    assert!(!is_dropped_with(&mut desk, id, 10, T0 + HOUR));
}

#[test]
fn when_the_plan_shrinks_the_newest_bookings_of_the_lowest_priority_go_in_time() {
    let mut desk = Desk::new(12, greedy());
    for (from, priority) in [(0, 0), (0, 0), (0, 1), (5, 0), (5, 0), (5, 0)] {
        desk.now += 1;
        desk.book(Request { priority, ..request(from, from + 1, [stage(4, 1)]) }).unwrap();
    }
    let mut dropped_with = |nodes, now| {
        desk.system.set_nodes(nodes);
        desk.system.replan(now);
        all(&desk.system)
            .iter()
            .filter(|one| one.state(now) == State::Dropped)
            .map(|one| one.id.sequence)
            .collect::<Vec<_>>()
    };
    assert_eq!(dropped_with(Nodes { recovering: true, ..nodes(containers(1)) }, T0 + SECOND), []);
    assert_eq!(dropped_with(nodes(Resources::ZERO), T0 + SECOND), []);
    assert_eq!(dropped_with(nodes(containers(8)), T0 + SECOND), [2]);
    assert_eq!(dropped_with(nodes(containers(8)), T0 + 4 * HOUR + SECOND), [2, 6]);

    let why = desk
        .system
        .admit(T0 + 5 * HOUR, ReservationId::new(1, 6), &User::new("alice"), None)
        .unwrap_err();
    assert!(
        why.to_string().contains("shrank to 8 GB, 8 vcores, which left it short of 4 GB, 4 vcores"),
        "{why}"
    );
}

#[test]
fn while_nodes_report_after_a_restart_what_does_not_fit_is_told_to_come_back() {
    let mut desk = Desk::new(2, greedy());
    desk.system.set_nodes(Nodes { recovering: true, ..nodes(containers(2)) });
    desk.book(request(0, 1, [stage(2, 1)])).unwrap();
    assert_eq!(desk.book(request(0, 1, [stage(2, 1)])), Err(Refused::Recovering));
}

#[test]
fn bookings_are_archived_a_window_after_their_end_but_recurring_ones_never() {
    let mut desk = Desk::new(10, greedy());
    desk.book(request(0, 1, [stage(1, 1)])).unwrap();
    desk.book(Request { period: Some(DAY), ..request(0, 1, [stage(1, 1)]) }).unwrap();
    desk.system.follow(T0 + 25 * HOUR);
    assert_eq!(all(&desk.system).len(), 2);
    desk.system.follow(T0 + 25 * HOUR + SECOND);
    assert_eq!(
        all(&desk.system).iter().map(|one| one.request.period).collect::<Vec<_>>(),
        [Some(DAY)]
    );
}

#[test]
fn a_reload_that_takes_a_plan_away_can_be_undone() {
    let mut desk = Desk::new(10, greedy());
    let booking = desk.book(request(0, 1, [stage(10, 1)])).unwrap();
    desk.system.reload(&ClusterSpec::default());
    desk.system.follow(T0);
    assert!(desk.system.admit(T0, booking.id, &User::new("alice"), None).is_err());
    desk.system.reload(&cluster(greedy()));
    assert_eq!(all(&desk.system), [booking]);
}

#[test]
fn each_call_counts_once_in_its_queue_and_every_ancestor() {
    let mut desk = Desk::new(10, greedy());
    let micros = AtomicU64::new(0);
    desk.system = desk
        .system
        .with_stopwatch(move || Duration::from_micros(micros.fetch_add(100, Ordering::Relaxed)));
    let (alice, of) = (User::new("alice"), |count| request(1, 2, [stage(count, 1)]));
    let id = desk.book(of(6)).unwrap().id;
    desk.system.submit(T0, id, "etl", &alice, of(6)).expect("a repeat");
    desk.system.preview(T0, id, "etl", &alice, of(1)).unwrap();
    desk.book(of(6)).unwrap_err();
    desk.system.update(T0, id, &alice, of(8)).unwrap();
    desk.system.update(T0, id, &alice, of(11)).unwrap_err();
    desk.system.update(T0, id, &alice, of(9)).unwrap();
    desk.system.delete(T0, id, &alice).unwrap();
    desk.system.delete(T0, id, &alice).unwrap_err();
    (1..=100).for_each(|millis| desk.system.followed(T0, Duration::from_millis(millis)));
    desk.system.reload(&cluster(PlanSettings::default()));

    let metrics = desk.system.metrics(T0 + 4999);
    assert_eq!(
        metrics.keys().map(|queue| &**queue).collect::<Vec<_>>(),
        ["root", "root.data", "root.data.etl"]
    );
    assert!(metrics.values().all(|each| *each == metrics["root"]));
    let root = &metrics["root"];
    let counts = Timed::ALL
        .iter()
        .map(|&timed| root.get(timed))
        .map(|one| (one.total, one.failures, one.samples));
    let expected =
        [(2, 1, 1), (3, 1, 2), (2, 1, 1), (100, 0, 100), (2, 1, 2), (3, 1, 3), (2, 1, 2)];
    assert_eq!(counts.collect::<Vec<_>>(), expected);
    assert_eq!(root.get(Timed::PlanAdd).latencies[0], Duration::from_micros(100));
    assert_eq!(root.get(Timed::AgentCreate).latencies[0], Duration::from_micros(200));
    assert_eq!(
        root.get(Timed::Synchronize).latencies,
        [50, 75, 90, 95, 99].map(Duration::from_millis)
    );

    let remembers = |now| {
        let root = &desk.system.metrics(now)["root"];
        [Timed::Synchronize, Timed::PlanAdd].map(|timed| !root.get(timed).latencies[4].is_zero())
    };
    assert_eq!((remembers(T0 + 5000), remembers(T0 + 60_000)), ([false, true], [false, false]));
}

fn with_types(names: &[&str]) -> ClusterSpec {
    let mut cluster = cluster(greedy());
    names.iter().for_each(|name| drop(Arc::make_mut(&mut cluster.types).add(name, "")));
    cluster
}

#[test]
fn stored_bookings_come_back_as_they_were_and_count_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(folder.path()).unwrap();
    let mut desk = Desk::of(&with_types(&["gpu"]), containers(10).with(2, 4));
    let gpus = Stage::new(containers(1).with(2, 1), 4, HOUR);
    desk.book(Request { period: Some(DAY), name: "nightly".into(), ..request(9, 12, [gpus]) })
        .unwrap();
    let deleted = desk.book(request(3, 4, [stage(1, 1)])).unwrap().id;
    desk.book(request(0, 1, [stage(10, 1)])).unwrap();
    store.write(desk.system.take_unsaved()).unwrap();
    desk.system.delete(T0, deleted, &User::new("alice")).unwrap();
    desk.system.set_nodes(nodes(containers(9).with(2, 4)));
    desk.system.replan(T0);
    store.write(desk.system.take_unsaved()).unwrap();

    let restart = |types| {
        let mut system = Desk::of(&with_types(types), containers(9).with(2, 4)).system;
        let left = system.restore(&store).unwrap();
        (system, left)
    };
    let (same, _) = restart(&["gpu"]);
    assert_eq!(same.plan("root.data.etl"), desk.system.plan("root.data.etl"));
    assert!(all(&same)[0].dropped.is_some() && same.metrics(T0).is_empty());
    assert_eq!(all(&restart(&["fpga", "gpu"]).0)[1].allocation.peak(), containers(4).with(3, 4));
    assert!(matches!(&restart(&[]).1[..], [UnknownType { name, .. }] if name == "gpu"));
}
