//! Which queue an application is in: placement, moves, and queues that stop or go.

use warpline_core::{AppId, AppKind, AppSpec, User};

use super::stage::{Stage, fair_xml, under, under_each};

#[test]
fn the_user_root_gets_a_queue_like_any_other() {
    let mut stage = Stage::new(fair_xml(""));
    stage.play("node 8192,8; submit a root default");
    assert_eq!(stage.report(), "a in root.root runs 0");
}

#[test]
fn a_move_past_a_queues_maximum_is_refused() {
    for mut stage in under_each("[queues.a]\n[queues.b]\n[queues.small]\nmax = '25%'") {
        stage.play("node 8192,8; submit a alice a; want a 3 1024,1");
        let (id, now) = (stage.id("a"), stage.now);
        let refusal = stage.scheduler.move_app(now, id, "small", None).unwrap_err().to_string();
        assert!(refusal.contains("root.small") && refusal.contains("maximum"), "{refusal}");
        assert_eq!(stage.report(), "a in root.a runs 3");

        stage.scheduler.move_app(now, id, "b", None).unwrap();
        assert_eq!(stage.play("want a 4 1024,1").report(), "a in root.b runs 4");
        assert!(stage.queue("root.a").usage.charged.is_zero());
    }
}

#[test]
fn a_queue_that_is_stopped_or_removed_drains() {
    for policy in ["fair", "capacity", "fifo"] {
        for closed in ["[queues.a]\nstate = 'stopped'", ""] {
            let mut stage = Stage::new(under(policy, "[queues.a]\n[queues.b]"));
            stage.play("node 8192,8; submit old alice a; want old 2 1024,1");
            stage.reload(under(policy, &format!("{closed}\n[queues.b]")));
            stage.play("submit new alice a; want old 3 1024,1");
            assert_eq!(stage.report(), "old in root.a runs 3; new refused", "{policy}");

            stage.play("kill old").reload(under(policy, "[queues.a]\n[queues.b]"));
            assert_eq!(stage.play("submit later alice a").running(), ["later"]);
        }
    }
}

#[test]
fn a_created_queue_goes_once_it_has_been_empty_for_its_time() {
    for mut stage in under_each("[queues.people.auto_create]\nparent = {}\nremove_after = '10s'") {
        let mut queues_after = |steps, wait| {
            stage.play(steps).now += wait;
            stage.tick();
            stage.scheduler.queue_views(stage.now).len()
        };
        assert_eq!(queues_after("node 8192,8; submit a alice people.team.alice", 60_000), 4);
        assert_eq!(queues_after("kill a", 5_000), 4);
        assert_eq!(queues_after("", 5_000), 3);
        assert_eq!(queues_after("", 10_000), 2);
    }
}

#[test]
fn a_queue_too_deep_to_create_is_refused_with_the_limit() {
    let [mut stage, ..] = under_each("[queues.people.auto_create]\nparent = {}");
    let queue = format!("people{}", ".x".repeat(63));
    let spec = AppSpec::new(User::new("alice"), AppKind::Unmanaged).in_queue(&queue);
    let refusal = stage.scheduler.submit(0, AppId::new(1, 1), spec).unwrap_err().to_string();
    assert!(refusal.contains("queues may be 64 levels deep"), "{refusal}");
}
