//! A guarantee or a share is won back, whatever the rounding.

use warpline_core::{AppId, JobSpec, Resources};

use super::lab::{FOR_EVER, GPU, GPU_LAB, Lab, PEOPLE, SECOND, config, machine, runs, under_both};

/// The default timeouts together, and a look for starvation before each.
const IN_TIME: u64 = 21 * SECOND;
const ON: &str = "[preemption]\nenabled = true\n";

/// As one job, or as so many jobs of one run.
fn hold(lab: &mut Lab, who: &str, job: JobSpec, as_one: bool) -> Vec<AppId> {
    if as_one {
        return vec![lab.run(who, job, FOR_EVER)];
    }
    (0..job.runs).map(|_| lab.run(who, JobSpec { runs: 1, ..job.clone() }, FOR_EVER)).collect()
}

/// It starts in time at the cost of one run, and nothing more is preempted.
#[track_caller]
fn assert_wins(lab: &mut Lab, who: &str, job: JobSpec) {
    let app = lab.run(who, job, FOR_EVER);
    lab.pass(IN_TIME);
    assert_eq!(lab.running(&[app]), 1, "{}", lab.told(app));
    lab.pass(3 * IN_TIME);
    assert_eq!((lab.running(&[app]), lab.preempted), (1, 1));
}

#[test]
fn in_the_example_the_interactive_queue_and_a_third_person_each_win_a_device() {
    for (who, as_one) in
        [("cat@interactive", true), ("cat@interactive", false), ("cat", true), ("cat", false)]
    {
        under_both(GPU_LAB, 4, |lab| {
            for user in ["ann", "bob"] {
                hold(lab, user, runs(2, 1), as_one);
            }
            assert_wins(lab, who, runs(1, 1));
        });
    }
}

#[test]
fn a_guarantee_is_won_from_those_who_hold_one_device_each_or_all_in_one_run() {
    let queues = format!("{ON}{PEOPLE}[queues.urgent]\nguarantee = {{ gpu = 1 }}");
    for holders in [&["a", "b", "c", "d"][..], &["a"]] {
        under_both(&queues, 4, |lab| {
            for user in holders {
                lab.run(user, runs(1, 4 / holders.len() as u64), FOR_EVER);
            }
            assert_wins(lab, "e@urgent", runs(1, 1));
        });
    }
}

#[test]
fn equals_who_hold_one_device_each_keep_it_and_one_who_holds_two_does_not() {
    under_both(&format!("{ON}{PEOPLE}"), 4, |lab| {
        let held = [("a", 2), ("b", 1), ("c", 1)]
            .map(|(user, count)| lab.run(user, runs(count, 1), FOR_EVER));
        let late = ["d", "e", "f"].map(|user| lab.run(user, runs(1, 1), FOR_EVER));
        lab.pass(4 * IN_TIME);
        assert_eq!(
            (held.map(|app| lab.running(&[app])), lab.running(&late), lab.preempted),
            ([1; 3], 1, 1)
        );
    });
}

#[test]
fn a_share_of_a_slot_and_a_third_wins_a_slot() {
    let slots = |count| JobSpec::new(count, Resources::new(64 << 10, 16));
    for as_one in [true, false] {
        under_both(&format!("{ON}{PEOPLE}"), 0, |lab| {
            for user in ["ann", "bob"] {
                hold(lab, user, slots(2), as_one);
            }
            assert_wins(lab, "cat", slots(1));
        });
    }
}

#[test]
fn gangs_that_are_each_larger_than_their_share_do_not_take_from_each_other_for_ever() {
    under_both(&format!("{ON}{PEOPLE}"), 8, |lab| {
        for user in ["ann", "bob", "cat"] {
            lab.run(user, JobSpec { gang: true, ..runs(3, 1) }, FOR_EVER);
        }
        lab.pass(4 * IN_TIME);
        assert_eq!(lab.preempted, 0);
    });
}

#[test]
fn whole_shares_never_add_up_to_more_than_the_parent_has() {
    for policy in ["fair", "capacity"] {
        let mut lab = Lab::new(config(policy, GPU_LAB));
        lab.node(machine(4));
        for who in ["a", "b", "c@interactive", "d", "e", "f"] {
            lab.run(who, runs(1, 1), FOR_EVER);
            let queues = lab.scheduler.queue_views(0);
            let gpus = |at: usize| queues[at].partitions[0].shares.fair_share.get(GPU);
            for (at, queue) in queues.iter().enumerate() {
                let children: u64 = queue.children.iter().map(|&child| gpus(child)).sum();
                assert!(children <= gpus(at), "{policy}: {} gives {children}", queue.name);
            }
        }
    }
}
