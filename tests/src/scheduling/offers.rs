//! Room that comes free goes to the first of those who wait for it, at a cost that does not grow with their number.

use warpline_core::{
    AppKind, AppSpec, AskUpdate, AttemptId, Constraint, Container, Domain, Effort, Exit, Location,
    NodeState, PlacementTerms, Registration, Resources, User,
};

use super::rig::{Rig, ask, hosts, on_one_node, request, slots, spec, under_each_policy};

const NO_HOLDS: &str = "[scheduler]\nhold_fraction = 0.0\nnode_delay = '1h'";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Crowd {
    DistinctSizes,
    Gangs,
    OneHost,
}

const CROWDS: [Crowd; 3] = [Crowd::DistinctSizes, Crowd::Gangs, Crowd::OneHost];

/// Fills `n1`, and has `count` masters wait, each with the memory that it needs. Those for one host decline `n2`.
fn crowd(
    rig: &mut Rig,
    kind: Crowd,
    count: usize,
    seed: u64,
) -> (Vec<Container>, Vec<(AttemptId, u64)>) {
    rig.node("n1", "/r1", 64);
    let filler = rig.master();
    let running = rig.ask(filler, &[ask(64, 1)]);
    if kind == Crowd::OneHost {
        rig.node("n2", "/r2", 64);
    }
    let mut random = fastrand::Rng::with_seed(seed);
    let mut waiter = || {
        let (memory, width) = (random.u64(1025..8192), random.u32(2..9));
        let (asks, needed) = match kind {
            Crowd::DistinctSizes => (vec![AskUpdate::new(1, Resources::new(memory, 1), 1)], memory),
            Crowd::Gangs => {
                (vec![AskUpdate { gang: true, ..ask(width, 1) }], slots(width.into()).memory())
            }
            Crowd::OneHost => {
                let at = |name| ask(1, width.into()).at(Location::from_name(name));
                (["n1", "/r1", "*"].map(at).into(), slots(width.into()).memory())
            }
        };
        let attempt = rig.submit(spec(AppKind::Unmanaged)).unwrap();
        rig.scheduler.register_master(0, attempt, Registration::default()).unwrap();
        rig.scheduler.allocate(0, attempt, request(&asks)).unwrap();
        (attempt, needed)
    };
    let waiters = (0..count).map(|_| waiter()).collect();
    rig.settle();
    (running, waiters)
}

/// Ends a few containers at a time, and has `check` see the memory that they held.
fn drain(rig: &mut Rig, running: &[Container], mut check: impl FnMut(&mut Rig, u64)) {
    for ending in running.chunks(5) {
        ending.iter().for_each(|container| rig.finish(container.id, Exit::code(0)));
        rig.settle();
        check(rig, slots(ending.len() as u64).memory());
    }
}

#[test]
fn freed_room_goes_where_a_scan_of_all_who_wait_would_put_it() {
    for (kind, seed) in CROWDS.into_iter().flat_map(|kind| (0..3).map(move |seed| (kind, seed))) {
        under_each_policy(NO_HOLDS, |rig| {
            // All have nothing, so under each policy they go by arrival.
            let (running, mut waiters) = crowd(rig, kind, 150, seed);
            let mut free = 0;
            drain(rig, &running, |rig, freed| {
                free += freed;
                waiters.retain(|&(attempt, needed)| {
                    let fits = needed <= free;
                    free -= if fits { needed } else { 0 };
                    let is_served = !rig.scheduler.containers(attempt.app).is_empty();
                    assert_eq!(is_served, fits, "{attempt} among {kind:?}, seed {seed}");
                    !fits
                });
            });
            assert!(waiters.len() < 140, "too few were served");
        });
    }
}

#[test]
fn of_a_thousand_who_wait_only_a_few_are_tried_or_woken() {
    for kind in CROWDS {
        under_each_policy("[scheduler]\nnode_delay = '1h'", |rig| {
            let (running, _) = crowd(rig, kind, 1000, 1);
            let before = rig.scheduler.effort();
            let mut rounds = 0;
            drain(rig, &running, |_, _| rounds += 1);
            let Effort { tries, wakes, .. } = rig.scheduler.effort();
            let steps = (tries - before.tries + wakes - before.wakes) / rounds;
            assert!((1..=40).contains(&steps), "{steps} in a round among {kind:?}");
        });
    }
}

#[test]
fn an_ask_for_a_full_host_settles_for_another_however_many_sizes_are_in_use() {
    under_each_policy("[scheduler]\nhold_fraction = 0.0", |rig| {
        rig.node("n1", "/r1", 4);
        rig.node("n2", "/r2", 4);
        let (filler, others, picky) = (rig.master(), rig.master(), rig.master());
        let running = rig.ask(filler, &[ask(2, 4)]);
        let sized = |at: u64| AskUpdate::new(at as i32, Resources::new(4000 + at, 4), 1);
        let mut sizes: Vec<_> = (0..70).map(sized).collect();
        rig.ask(others, &sizes);
        rig.ask(picky, &["n1", "/r1", "*"].map(|name| ask(1, 1).at(Location::from_name(name))));
        sizes.iter_mut().for_each(|it| it.count = 0);
        rig.ask(others, &sizes);

        let on_n2 = running.iter().find(|it| it.node.host == "n2").unwrap();
        rig.finish(on_n2.id, Exit::code(0));
        [0, 1000, 2000].into_iter().for_each(|now| _ = rig.at(now));
        assert_eq!(hosts(&rig.ask(picky, &[])), ["n2"]);
    });
}

#[test]
fn many_who_are_at_a_limit_do_not_keep_room_from_the_one_who_is_not() {
    let capped = "[scheduler]\nnode_delay = '1h'\n[users.user]\nmax = { vcores = 1 }";
    under_each_policy(capped, |rig| {
        let for_host =
            |host, rack| [host, rack, "*"].map(|it| ask(1, 1).at(Location::from_name(it)));
        let master_of = |rig: &mut Rig, user: &str| {
            let attempt = rig.submit(AppSpec::new(User::new(user), AppKind::Unmanaged)).unwrap();
            rig.register(attempt);
            attempt
        };
        rig.node("n1", "/r1", 1);
        rig.node("n2", "/r2", 2);
        let filler = master_of(rig, "filler");
        let running = rig.ask(filler, &for_host("n1", "/r1"));
        for _ in 0..30 {
            let waiter = rig.master();
            rig.ask(waiter, &for_host("n1", "/r1"));
        }
        let (last, elsewhere) = (master_of(rig, "last"), rig.master());
        rig.ask(last, &for_host("n1", "/r1"));
        assert_eq!(hosts(&rig.ask(elsewhere, &for_host("n2", "/r2"))), ["n2"]);

        rig.finish(running[0].id, Exit::code(0));
        assert_eq!(hosts(&rig.ask(last, &[])), ["n1"]);
    });
}

const TWO_LEVELS: &str =
    "[queues.a.x]\n[queues.a.y]\nweight = 3\n[queues.b.x]\n[queues.b.y]\n[queues.c]";
const LEAVES: [&str; 5] = ["root.a.x", "root.a.y", "root.b.x", "root.b.y", "root.c"];

fn master_in(rig: &mut Rig, leaf: &str) -> AttemptId {
    let attempt = rig.submit(spec(AppKind::Unmanaged).in_queue(leaf)).unwrap();
    rig.register(attempt);
    attempt
}

/// Has `n1` come free a slot at a time for 80 masters, of which most want only `n1` if `some_name_it`.
/// Returns the order in which they are served, and how many were woken.
fn served_from_one_node(policy: &str, seed: u64, some_name_it: bool) -> (Vec<usize>, u64) {
    let rig = &mut Rig::new(crate::under(policy, &format!("{NO_HOLDS}\n{TWO_LEVELS}")));
    rig.node("n1", "/r1", 1);
    let filler = master_in(rig, "root.c");
    let mut running = rig.ask(filler, &[ask(1, 1)]);

    // Those who name `n1` decline `n2` before it leaves, and so watch for their host.
    let mut random = fastrand::Rng::with_seed(seed);
    let leaves: Vec<_> = (0..80).map(|_| LEAVES[random.usize(..LEAVES.len())]).collect();
    let masters: Vec<_> = leaves.iter().map(|leaf| master_in(rig, leaf)).collect();
    let names_it: Vec<_> = masters.iter().map(|_| random.usize(..5) > 0 && some_name_it).collect();
    let for_n1 = ["n1", "/r1", "*"].map(|name| ask(1, 1).at(Location::from_name(name)));
    rig.node("n2", "/r2", 1);
    for (&master, _) in masters.iter().zip(&names_it).filter(|(_, names_it)| **names_it) {
        assert_eq!(rig.ask(master, &for_n1), []);
    }
    rig.scheduler.remove_node(0, "n2", NodeState::Shutdown).unwrap();
    for (&master, _) in masters.iter().zip(&names_it).filter(|(_, names_it)| !**names_it) {
        assert_eq!(rig.ask(master, &[ask(1, 1)]), []);
    }

    let (before, mut order) = (rig.scheduler.effort().wakes, Vec::new());
    for _ in 0..masters.len() {
        rig.finish(running[0].id, Exit::code(0));
        rig.settle();
        let has_one = |it: &AttemptId| !rig.scheduler.containers(it.app).is_empty();
        let served = masters.iter().position(has_one).expect("the slot is taken");
        running = rig.ask(masters[served], &[]);
        order.push(served);
    }
    (order, rig.scheduler.effort().wakes - before)
}

#[test]
fn those_who_watch_a_host_get_it_in_the_order_of_those_who_stand_in_line() {
    for (policy, seed) in
        ["fifo", "fair", "capacity"].into_iter().flat_map(|it| [1, 2, 3].map(|seed| (it, seed)))
    {
        let [(plain, _), (offered, wakes)] =
            [false, true].map(|it| served_from_one_node(policy, seed, it));
        assert_eq!(offered, plain, "under {policy}, seed {seed}");
        assert!(wakes > 40, "only {wakes} watched");
    }
}

#[test]
fn a_watcher_is_not_woken_for_a_node_that_goes_before_its_queue_has_a_turn() {
    for policy in ["fair", "capacity"] {
        let rig = &mut Rig::new(crate::under(policy, &format!("{NO_HOLDS}\n{TWO_LEVELS}")));
        let [rich, picky, poor] =
            ["root.a.x", "root.a.y", "root.c"].map(|leaf| master_in(rig, leaf));
        rig.node("n1", "/r1", 8);
        let running = rig.ask(rich, &[ask(8, 1)]);
        rig.node("n2", "/r2", 1);
        rig.ask(picky, &["n1", "/r1", "*"].map(|name| ask(1, 1).at(Location::from_name(name))));
        rig.ask(rich, &[ask(9, 1)]);
        rig.ask(poor, &[ask(9, 1)]);

        let before = rig.scheduler.effort().wakes;
        rig.finish(running[0].id, Exit::code(0));
        assert_eq!(hosts(&rig.ask(poor, &[])), ["n1"]);
        assert_eq!(rig.scheduler.effort().wakes, before, "under {policy}");
    }
}

#[test]
fn a_host_or_rack_that_is_added_to_a_long_ask_is_found() {
    under_each_policy("[scheduler]\nnode_delay = '1s'\nrack_delay = '1h'", |rig| {
        let at = |name: &str, count| ask(count, 1).at(Location::from_name(name));
        rig.node("n1", "/r1", 1);
        rig.node("n2", "/r2", 1);
        rig.node("n3", "/r3", 1);
        let (filler, picky) = (rig.master(), rig.master());
        let running = rig.ask(filler, &[at("n2", 1), at("/r2", 1), at("*", 1)]);
        let absent = (0..40).map(|number| at(&format!("absent{number}"), 1));
        let asks: Vec<_> = absent.chain([at("/elsewhere", 9), at("*", 9)]).collect();
        assert_eq!(rig.ask(picky, &asks), []);
        assert_eq!(hosts(&rig.ask(picky, &[at("n1", 1)])), ["n1"]);

        rig.at(1000);
        assert_eq!(rig.ask(picky, &[at("/r2", 1)]), []);
        rig.finish(running[0].id, Exit::code(0));
        rig.settle();
        assert_eq!(hosts(&rig.ask(picky, &[])), ["n2"]);
    });
}

#[test]
fn gangs_that_can_never_start_do_not_keep_the_next_one_from_holding() {
    on_one_node(4, "", |rig| {
        let gang = |width| [AskUpdate { gang: true, ..ask(width, 1) }];
        let filler = rig.master();
        let running = rig.ask(filler, &[ask(4, 1)]);
        for _ in 0..20 {
            let too_wide = rig.master();
            let with_constraint = PlacementTerms::new(
                ["part".into()],
                Some(Constraint::anti_affinity(Domain::Node, "part")),
            );
            rig.ask(too_wide, &[AskUpdate { gang: true, terms: with_constraint, ..ask(2, 1) }]);
        }
        let (wide, small) = (rig.master(), rig.master());
        rig.ask(wide, &gang(4));
        rig.ask(small, &[ask(4, 1)]);
        for container in running {
            rig.finish(container.id, Exit::code(0));
            assert_eq!(rig.ask(small, &[]).len(), 0, "it has overtaken the gang");
        }
        assert_eq!(rig.ask(wide, &[]).len(), 4);
    });
}

#[test]
fn all_who_wait_for_a_rack_go_before_one_who_came_later() {
    on_one_node(3, "[scheduler]\nnode_delay = '0s'\nrack_delay = '1h'", |rig| {
        let filler = rig.master();
        let running = rig.ask(filler, &[ask(3, 1)]);
        rig.node("n2", "/r2", 1);
        let patient = [(); 3].map(|()| rig.master());
        for master in patient {
            rig.ask(master, &["/r", "*"].map(|name| ask(1, 1).at(Location::from_name(name))));
        }
        let late = rig.master();
        assert_eq!(hosts(&rig.ask(late, &[ask(9, 1)])), ["n2"]);

        running.iter().for_each(|it| rig.finish(it.id, Exit::code(0)));
        assert_eq!(patient.map(|master| rig.ask(master, &[]).len()), [1; 3]);
    });
}

#[test]
fn an_offer_is_made_though_the_queue_for_which_it_waited_has_left_the_line() {
    for policy in ["fair", "capacity"] {
        let rig = &mut Rig::new(crate::under(policy, &format!("{NO_HOLDS}\n{TWO_LEVELS}")));
        let [rich, picky, mate] = ["root.c", "root.a.x", "root.a.x"].map(|it| master_in(rig, it));
        rig.node("n1", "/r1", 8);
        let running = rig.ask(rich, &[ask(8, 1)]);
        rig.node("n2", "/r2", 1);
        rig.ask(picky, &["n1", "/r1", "*"].map(|name| ask(1, 1).at(Location::from_name(name))));
        rig.ask(rich, &[ask(9, 1)]);
        rig.ask(mate, &[ask(1, 1)]);

        rig.finish(running[0].id, Exit::code(0));
        assert!(rig.scheduler.schedule(0, 0));
        rig.ask(mate, &[ask(0, 1)]);
        assert_eq!(hosts(&rig.ask(picky, &[])), ["n1"], "under {policy}");
    }
}

#[test]
fn a_gang_wider_than_the_cluster_costs_nothing_until_either_changes() {
    for cluster_grows in [true, false] {
        on_one_node(4, "", |rig| {
            let gang = |width| [AskUpdate { gang: true, ..ask(width, 1) }];
            let (wide, small) = (rig.master(), rig.master());
            rig.ask(wide, &gang(5));
            let mut running = rig.ask(small, &[ask(99, 1)]);
            let mut replace_one = |rig: &mut Rig| {
                let before = rig.scheduler.effort().ranks;
                rig.at(rig.now + 1000);
                let idle_ranks = rig.scheduler.effort().ranks - before;
                rig.finish(running.remove(0).id, Exit::code(0));
                running.extend(rig.ask(small, &[]));
                (running.len(), idle_ranks)
            };
            assert_eq!([(); 3].map(|()| replace_one(rig))[1..], [(4, 0); 2]);

            match cluster_grows {
                true => rig.scheduler.resize_node(rig.now, "n1", slots(5)).unwrap(),
                false => _ = rig.ask(wide, &gang(4)),
            }
            rig.settle();
            (0..4).for_each(|_| _ = replace_one(rig));
            let is_served = !rig.scheduler.containers(wide.app).is_empty();
            assert!(is_served || !rig.scheduler.holds().is_empty());
        });
    }
}
