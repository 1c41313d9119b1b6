//! Limits on users and applications, and the reasons that they give.

use warpline_core::{AppId, AppKind, AppSpec, Resources, User};

use super::stage::{Stage, capacity_xml, fair_xml, under_both};

#[test]
fn a_lone_user_stops_at_the_user_limit_factor_and_is_told_so() {
    let config = |factor: u32| {
        capacity_xml(&format!(
            "set root.queues a,other
             set root.a.capacity 10
             set root.a.maximum-capacity 20
             set root.a.user-limit-factor {factor}
             set root.other.capacity 90"
        ))
    };
    let mut stage = Stage::new(config(1));
    stage.play("node 102400,100; submit a alice a master=none; want a 99 1024,1");
    assert_eq!(stage.tasks(), [11]);
    stage.expect_told("a", &["11 GB of 10 GB in use", "user-limit-factor"]);

    stage.reload(config(2));
    assert_eq!(stage.tasks(), [20]);
    stage.expect_told("a", &["root.a is at its maximum", "of 20 GB in use", "maximum-capacity"]);
}

#[test]
fn a_running_application_is_told_what_holds_it() {
    for mut stage in under_both("[queues.a]\nmax = '25%'\n[queues.b]") {
        stage.play(
            "node 8192,16; submit a alice a; want a 99 1024,1; submit b bob b; want b 99 1024,1",
        );
        assert_eq!(stage.tasks(), [1, 5]);
        stage.expect_told("a", &["root.a is at its maximum", "(set by max)"]);
        stage.expect_told("b", &["no node has room", "memory"]);
    }
}

#[test]
fn users_who_compete_are_told_of_the_minimum_user_limit() {
    let mut stage = Stage::new(capacity_xml(
        "set root.queues a
         set root.a.capacity 100
         set root.a.minimum-user-limit-percent 25",
    ));
    stage.play("node 16384,16; submit a alice a master=none; submit b bob a master=none");
    stage.play("want a 99 1024,1; want b 99 1024,1");
    stage.expect_told("a", &["minimum-user-limit-percent"]);
    assert_eq!(stage.play("turnover").tasks(), [9, 7]);
    assert_eq!(stage.play("kill b").tasks(), [16, 0]);
}

#[test]
fn the_resource_calculator_decides_whether_cores_count() {
    for (calculator, containers, warns) in [("Default", 76, true), ("Dominant", 16, false)] {
        let config = capacity_xml(&format!(
            "site yarn.scheduler.minimum-allocation-mb 512
             set resource-calculator org.apache.hadoop.yarn.util.resource.{calculator}ResourceCalculator
             set root.queues a
             set root.a.capacity 100"
        ));
        let checked = config.for_cluster_of(&Resources::new(116_736, 16)).unwrap();
        assert_eq!(checked.warnings.iter().any(|warning| warning.message.contains("cores")), warns);
        let mut stage = Stage::new(config);
        stage.play("node 116736,16; submit a alice a master=none; want a 99 1536,1");
        assert_eq!(stage.tasks(), [containers]);
    }
}

#[test]
fn raising_the_running_limit_starts_applications_in_order_and_lowering_it_kills_none() {
    let config = |limit| {
        fair_xml(&format!("<queue name='q'><maxRunningApps>{limit}</maxRunningApps></queue>"))
    };
    let mut stage = Stage::new(config(1));
    stage.play("node 16384,16; submit a alice q; submit b bob q; submit c alice q; submit d bob q");
    assert_eq!(stage.running(), ["a"]);
    stage.expect_told("b", &["limit of 1 running applications", "maxRunningApps"]);

    stage.reload(config(3));
    assert_eq!(stage.running(), ["a", "b", "c"]);
    stage.reload(config(1));
    assert_eq!(stage.running(), ["a", "b", "c"]);
    assert_eq!(stage.play("kill a; kill b").running(), ["c"]);
    assert_eq!(stage.play("kill c").running(), ["d"]);
}

#[test]
fn submissions_past_a_leafs_or_a_users_limit_are_refused_with_the_key() {
    let mut stage = Stage::new(capacity_xml(
        "set root.queues a
         set root.a.capacity 100
         set root.a.maximum-applications 2
         set root.a.minimum-user-limit-percent 50",
    ));
    let mut sequence = 0;
    let mut submit = |user: &str| {
        sequence += 1;
        let spec = AppSpec::new(User::new(user), AppKind::Unmanaged).in_queue("a");
        stage
            .scheduler
            .submit(0, AppId::new(1, sequence), spec)
            .map_err(|refusal| refusal.to_string())
    };
    assert_eq!(submit("alice"), Ok(()));
    assert!(submit("alice").unwrap_err().contains("their limit of 1 applications in queue root.a"));
    assert_eq!(submit("bob"), Ok(()));
    assert!(
        submit("carol")
            .unwrap_err()
            .contains("limit of 2 applications (set by maximum-applications)")
    );
}
