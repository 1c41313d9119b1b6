//! Equals take turns: the least recently served wins a tie.

use super::lab::{FOR_EVER, Lab, PEOPLE, SECOND, config, machine, runs, under_both};

const RUN: u64 = 10 * SECOND;

#[test]
fn a_latecomer_gets_the_next_free_device() {
    under_both(PEOPLE, 2, |lab| {
        for user in ["ann", "bob"] {
            lab.run(user, runs(15, 1), RUN);
        }
        lab.pass(RUN + SECOND);
        let late = lab.run("cat", runs(1, 1), RUN);
        lab.pass(RUN);
        assert_eq!(lab.first_start(late), Some(2 * RUN));
    });
}

#[test]
fn six_people_on_four_devices_go_round() {
    under_both(PEOPLE, 4, |lab| {
        let jobs = ["a", "b", "c", "d", "e", "f"].map(|user| lab.run(user, runs(99, 1), RUN));
        lab.pass(RUN - 1);
        lab.starts.clear();
        lab.pass(15 * RUN);
        let turns = jobs.map(|job| lab.starts.iter().filter(|(_, app)| *app == job).count());
        assert!(turns.iter().all(|count| (9..=11).contains(count)), "{turns:?}");
    });
}

#[test]
fn a_lighter_queue_or_one_with_a_little_other_work_has_its_turn_too() {
    let queues = "[resources.gpu]\n[queues.a]\nweight = 3\n[queues.b]\nweight = 3\n[queues.c]";
    for other_work in [None, Some(FOR_EVER), Some(SECOND)] {
        under_both(queues, 1, |lab| {
            for who in ["ann@a", "bob@b"] {
                lab.run(who, runs(99, 1), RUN);
            }
            for _ in 0..4 {
                if let Some(duration) = other_work {
                    lab.run("cat@c", runs(1, 0), duration);
                }
                lab.pass(3 * SECOND);
            }
            let late = lab.run("cat@c", runs(1, 1), RUN);
            lab.pass(RUN);
            assert_eq!(lab.first_start(late), Some(2 * RUN), "{other_work:?}");
        });
    }
}

#[test]
fn those_whose_queues_come_and_go_are_no_newcomers() {
    let fleeting = PEOPLE.replace("auto_create = true", "auto_create.remove_after = '1s'");
    under_both(&fleeting, 1, |lab| {
        let steady = lab.run("steady", runs(99, 1), RUN);
        lab.pass(2 * SECOND);
        for user in ["ann", "bob"].repeat(6) {
            let has_none = lab.scheduler.queue_apps(&format!("people.{user}")).is_empty();
            if has_none {
                lab.run(user, runs(1, 1), RUN);
            }
            lab.pass(RUN);
        }
        assert!(
            lab.starts.iter().filter(|(_, app)| *app == steady).count() >= 4,
            "{:?}",
            lab.starts
        );
    });
}

#[test]
fn under_a_fair_order_the_jobs_of_one_leaf_take_turns() {
    for policy in ["fair", "capacity"] {
        let mut lab = Lab::new(config(policy, "[resources.gpu]\n[queues.q]\norder = 'drf'"));
        lab.node(machine(1)).run("ann", runs(15, 1), RUN);
        let late = lab.run("ann", runs(1, 1), RUN);
        lab.pass(2 * RUN);
        assert_eq!(lab.first_start(late), Some(2 * RUN), "{policy}");
    }
}
