//! Asks that are granted whole or not at all.

use super::stage::{under_both, under_each};

const TREE: &str = "[queues.a]\n[queues.b]";
const RIVALS: &str = "submit a alice a master=none; submit b bob b master=none";

#[test]
fn of_two_gangs_that_do_not_fit_together_one_runs_whole_and_the_other_holds_nothing() {
    for mut stage in under_each(TREE) {
        stage.play(RIVALS).play("want a 6 1024,1 gang; want b 6 1024,1 gang");
        assert_eq!(stage.play("node 4096,4").tasks(), [0, 0]);
        assert_eq!(stage.play("node 4096,4").tasks(), [6, 0]);
        assert!(stage.queue("root.b").usage.charged.is_zero());
        stage.expect_told("b", &["needs 6 containers", "room for 2"]);
        assert_eq!(stage.play("kill a").tasks(), [0, 6]);
    }
}

#[test]
fn a_stream_of_small_asks_does_not_starve_a_gang() {
    for mut stage in under_each(TREE) {
        stage.play("node 4096,4; node 4096,4").play(RIVALS);
        stage.play("want b 99 1024,1; want a 4 1024,1 gang; turnover");
        assert_eq!(stage.tasks(), [4, 4]);
    }
}

#[test]
fn a_gang_that_would_pass_its_queues_maximum_waits_whole() {
    for mut stage in under_each("[queues.a]\nmax = '50%'\n[queues.b]") {
        stage.play("node 8192,8").play(RIVALS).play("want a 6 1024,1 gang");
        assert_eq!(stage.tasks(), [0, 0]);
        stage.expect_told("a", &["cannot start as things are configured", "root.a has a maximum"]);
        assert_eq!(stage.play("node 4096,4").tasks(), [6, 0]);
    }
}

#[test]
fn room_is_preempted_for_a_whole_gang_or_not_at_all() {
    for (gang, settled) in [(4, [4, 4]), (6, [8, 0])] {
        for mut stage in under_both(&format!("[preemption]\nenabled = true\n{TREE}")) {
            stage.play("node 4096,4; node 4096,4").play(RIVALS);
            stage.play(&format!("want a 99 1024,1; want b {gang} 1024,1 gang; preempt"));
            assert_eq!((stage.tasks(), stage.preempted.len()), (settled.into(), settled[1]));
        }
    }
}
