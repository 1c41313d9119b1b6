//! The share of a leaf that masters may use.

use warpline_core::Resources;

use super::stage::{Stage, capacity_xml, fair_xml, toml, under, under_both, under_each};

fn fair_queue_with_a_custom_type() -> Stage {
    let mut stage = Stage::new(toml(
        "[resources.test1]
         [queues.q]
         max = { memory = 8192, vcores = 4, test1 = 10 }
         master_share = 0.5",
    ));
    stage.play("node 4096,10,25");
    stage
}

#[test]
fn the_fair_limit_covers_every_resource_type() {
    let mut stage = fair_queue_with_a_custom_type();
    let shares = stage.queue("root.q").shares;
    assert_eq!(shares.fair_share, Resources::ZERO);
    assert_eq!(shares.master_limit, Some(Resources::new(2048, 2).with(2, 5)));

    stage.play("submit fits alice q master=2048,2,3");
    assert_eq!(stage.running(), ["fits"]);
    assert_eq!(stage.queue("root.q").usage.masters, Resources::new(2048, 2).with(2, 3));
}

#[test]
fn a_master_over_the_fair_limit_in_one_type_is_told_which() {
    let mut stage = fair_queue_with_a_custom_type();
    stage.play("submit large alice q master=2048,2,6");
    assert!(stage.running().is_empty());
    stage.expect_told("large", &["6 test1 more asked for", "of 5 test1 in use", "master_share"]);
}

#[test]
fn rounding_up_lets_a_master_start_on_one_vcore() {
    let mut stage = Stage::new(fair_xml("<queue name='q'/>"));
    assert_eq!(stage.play("node 4096,1; submit a alice q").running(), ["a"]);
}

#[test]
fn a_share_of_minus_one_lifts_the_fair_limit() {
    let mut stage = Stage::new(fair_xml("<queue name='q'><maxAMShare>-1</maxAMShare></queue>"));
    stage.play("node 4096,4; submit a alice q master=3072,1; submit b alice q");
    assert_eq!(stage.running(), ["a", "b"]);
    assert_eq!(stage.queue("root.q").shares.master_limit, None);
}

#[test]
fn room_freed_in_another_queue_starts_a_master_that_has_no_share() {
    let mut stage =
        Stage::new(fair_xml("<queue name='a'/><queue name='spare'><weight>0</weight></queue>"));
    stage.play("node 8192,8; submit a1 alice a; submit a2 alice a; want a2 4 1024,1");
    stage
        .play("submit s bob spare master=2048,1")
        .expect_told("s", &["of 1 GB in use", "maxAMShare"]);
    assert_eq!(stage.play("kill a2").running(), ["a1", "s"]);
}

#[test]
fn the_first_master_of_a_small_capacity_queue_starts_and_the_next_is_told_why_not() {
    let config = |share: &str| {
        capacity_xml(&format!(
            "set root.queues small,other
             set root.small.capacity 10
             set root.small.maximum-capacity 10
             set root.other.capacity 90
             {share}"
        ))
    };
    let mut stage = Stage::new(config(""));
    stage.play(
        "node 102400,100; submit a alice small master=2048,1; submit b alice small master=2048,1",
    );
    assert_eq!(stage.running(), ["a"]);
    stage.expect_told(
        "b",
        &["2 GB more asked for", "of 1 GB in use", "maximum-am-resource-percent"],
    );

    stage.reload(config("set root.small.maximum-am-resource-percent 1.0"));
    assert_eq!(stage.running(), ["a", "b"]);
}

#[test]
fn large_masters_that_arrive_together_leave_room_for_tasks() {
    for mut stage in under_both("[scheduler]\nmin_allocation = { memory = '1G' }\n[queues.q]") {
        let names: Vec<_> = (0..10).map(|number| format!("app{number}")).collect();
        for name in &names {
            stage.play(&format!("submit {name} alice q master=4096,1; want {name} 2 2048,1"));
        }
        stage.play("node 16384,16");
        for (position, name) in names.iter().enumerate() {
            assert_eq!(stage.running(), names[position..].iter().take(2).collect::<Vec<_>>());
            assert_eq!(stage.tasks()[position], 2);
            stage.play(&format!("kill {name}"));
        }
    }
}

#[test]
fn a_newcomers_master_gets_room_from_a_user_above_the_minimum_limit() {
    let mut stage = Stage::new(toml(
        "policy = 'capacity'\n[queues.q]\ncapacity.minimum_user_limit_percent = 50",
    ));
    stage.play("node 8192,8; submit a alice q; want a 99 1024,1; submit b bob q; turnover");
    assert_eq!(stage.running(), ["a", "b"]);
    assert_eq!(stage.tasks(), [6, 0]);
}

#[test]
fn a_user_whose_master_may_not_start_holds_nobody_back() {
    let mut stage = Stage::new(toml(
        "policy = 'capacity'\n[queues.q]\nmaster_share = 0.1\ncapacity.minimum_user_limit_percent = 25",
    ));
    stage.play("node 8192,8; submit a alice q; submit b bob q; want a 99 1024,1");
    assert_eq!((stage.running(), stage.tasks()), (vec!["a"], vec![7, 0]));
}

#[test]
fn without_a_minimum_allocation_a_master_is_rounded_to_the_increment() {
    let mut stage = Stage::new(fair_xml("site yarn.scheduler.minimum-allocation-mb 0"));
    assert_eq!(stage.play("node 8192,8; submit a alice q master=100,1").running(), ["a"]);
    assert_eq!(stage.queue("root.q").usage.masters, Resources::new(1024, 1));
}

#[test]
fn under_fifo_the_masters_of_all_leaves_together_leave_room_for_tasks() {
    let mut stage = Stage::new(under("fifo", "[queues.a]\n[queues.b]"));
    stage.play("node 4096,4; submit a1 u a; submit a2 u a; submit b1 u b; submit b2 u b");
    assert_eq!(stage.running(), ["a1", "a2"]);
    stage.expect_told("b1", &["the masters in queue root are at their share"]);
    stage.play("kill a1");
    assert_eq!(stage.running(), ["a2", "b1"]);
}

#[test]
fn a_cluster_that_masters_fill_says_so() {
    for mut stage in under_each("[queues.q]\nmaster_share = 1.0") {
        stage.play("node 2048,2; submit a u q; submit b u q; want a 1 1024,1");
        stage.expect_told("a", &["masters alone fill the nodes (set by master_share)"]);
    }
}
