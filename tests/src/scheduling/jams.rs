//! Masters that leave their tasks no room.

use warpline_core::{AppState, AttemptId, Blocked, Exit, NodeState, Outcome};

use super::rig::{Rig, ask, managed, spec, under_each_policy};

/// The default `preemption.kill_after`.
const PATIENCE: u64 = 15_000;

/// Masters in these queues start on `n1`, which they fill, and the node on which their tasks would have run is lost.
fn jam(rig: &mut Rig, queues: &[&str]) -> Vec<AttemptId> {
    rig.node("n1", "/r", queues.len() as u64);
    rig.node("n2", "/r", 99);
    rig.scheduler.set_node_overdue(0, "n2", true).unwrap();
    let mut masters = Vec::new();
    for queue in queues {
        masters.push(rig.submit(spec(managed()).in_queue(*queue)).unwrap());
        let master = rig.settle().remove(0);
        rig.scheduler.container_launched(0, master.id).unwrap();
        rig.register(master.id.attempt);
    }
    rig.scheduler.remove_node(0, "n2", NodeState::Lost).unwrap();
    masters
}

fn attempts(rig: &Rig, masters: &[AttemptId]) -> Vec<usize> {
    masters.iter().map(|master| rig.record(master.app).attempts.len()).collect()
}

#[test]
fn the_newest_master_gives_way_uses_up_no_attempt_and_all_finish() {
    let settings =
        "scheduler.default_max_attempts = 1\n[queues.a]\n[queues.b]\n[queues.c]\n[queues.d]";
    for queues in [["a"; 4], ["a", "b", "c", "d"]] {
        under_each_policy(settings, |rig| {
            let masters = jam(rig, &queues);
            masters.iter().for_each(|&master| assert!(rig.ask(master, &[ask(2, 1)]).is_empty()));
            rig.at(500);
            rig.at(PATIENCE);
            assert_eq!(attempts(rig, &masters), [1; 4]);
            assert!(rig.at(PATIENCE + 500).is_empty());
            assert_eq!(attempts(rig, &masters), [1, 1, 1, 2]);
            assert_eq!(rig.reason(masters[3]), Some(Blocked::GaveWay { to: masters[0].app }));

            let mut live: Vec<_> = masters[..3].iter().map(|&master| (master, 2)).collect();
            for _ in 0..100 {
                let since = rig.effects.len();
                rig.at(rig.now + 1000);
                for (master, left) in &mut live {
                    for task in rig.ask(*master, &[ask(*left, 1)]) {
                        rig.finish(task.id, Exit::code(0));
                        *left -= 1;
                    }
                    if *left == 0 {
                        let own = rig.attempt(*master).master.as_ref().unwrap().container;
                        rig.scheduler
                            .finish_master(rig.now, *master, Outcome::Succeeded, "", None)
                            .unwrap();
                        rig.finish(own, Exit::code(0));
                    }
                }
                live.retain(|(_, left)| *left > 0);
                for master in rig.launched_since(since) {
                    rig.register(master.id.attempt);
                    live.push((master.id.attempt, 2));
                }
            }
            assert!(masters.iter().all(|it| rig.record(it.app).state == AppState::Finished));
        });
    }
}

#[test]
fn as_many_go_as_a_task_needs_and_they_come_back_with_a_node() {
    under_each_policy("[queues.a]", |rig| {
        let masters = jam(rig, &["a"; 4]);
        rig.ask(masters[0], &[ask(9, 2)]);
        rig.at(500);
        rig.at(PATIENCE + 500);
        assert_eq!(attempts(rig, &masters), [1, 1, 2, 2]);
        assert_eq!(rig.ask(masters[0], &[]).len(), 1);
        rig.node("n2", "/r", 99);
        assert_eq!(rig.at(PATIENCE + 1000).len(), 2);
    });
}

#[test]
fn masters_stay_that_may_not_be_preempted_or_are_within_their_share_and_may_yet_end() {
    for (queue, waiting) in [("preemptable = false", 4), ("master_share = 1.0", 3)] {
        under_each_policy(&format!("[queues.a]\n{queue}"), |rig| {
            let masters = jam(rig, &["a"; 4]);
            masters[..waiting].iter().for_each(|&master| drop(rig.ask(master, &[ask(1, 1)])));
            (1..4).for_each(|step| drop(rig.at(step * PATIENCE)));
            assert_eq!(attempts(rig, &masters), [1; 4]);
        });
    }
}

#[test]
fn more_leaves_than_slots_do_not_keep_each_others_masters_out_of_an_idle_cluster() {
    let queues: String = (0..6).map(|number| format!("[queues.q{number}]\n")).collect();
    under_each_policy(&queues, |rig| {
        for number in 0..6 {
            rig.submit(spec(managed()).in_queue(format!("q{number}"))).unwrap();
        }
        rig.node("n1", "/r", 4);
        let first = rig.settle();
        first.iter().for_each(|master| rig.scheduler.kill(0, master.id.app(), "").unwrap());
        assert!(!first.is_empty() && !rig.settle().is_empty());
    });
}
