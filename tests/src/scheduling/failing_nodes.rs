//! Which nodes an application may use: not those that cannot launch it, and last those on which work fails.

use warpline_core::{
    AppSpec, AppState, Blocked, Container, Exit, JobSpec, NodeKind, NodeSpec, OffEmbedded,
};

use super::rig::{Rig, ask, hosts, job, managed, slots, spec, under_each_policy};

const TEN_MINUTES: u64 = 600_000;
/// These tests report no launches.
const PATIENT: &str = "scheduler.container_expiry = '1h'";

fn node_of_kind(rig: &mut Rig, id: &str, kind: NodeKind, size: u64) {
    let mut node = NodeSpec::new(id, slots(size));
    node.info.kind = kind;
    rig.scheduler.register_node(rig.now, node).unwrap();
}

fn retried(retries: u32) -> JobSpec {
    JobSpec { retries, ..job(1, 1) }
}

/// `sound` has four slots, of which so many are taken for good; `broken` is empty.
fn two_nodes(rig: &mut Rig, taken: u32) -> Vec<Container> {
    rig.node("sound", "/r", 4);
    rig.run(job(taken, 1));
    let running = rig.settle();
    rig.node("broken", "/r", 8);
    running
}

/// Ends what starts, with `code` on the broken node and well elsewhere, until nothing does. Returns the hosts.
fn play_out(rig: &mut Rig, code: i32) -> Vec<String> {
    let mut tried = Vec::new();
    while let Some(run) = rig.settle().pop() {
        rig.finish(run.id, Exit::code(if run.node.id == "broken" { code } else { 0 }));
        tried.push(run.node.id.clone());
    }
    tried
}

#[test]
fn hadoops_master_and_its_tasks_run_only_on_a_node_manager() {
    under_each_policy(PATIENT, |rig| {
        node_of_kind(rig, "embedded", NodeKind::Embedded, 64);
        node_of_kind(rig, "agent", NodeKind::Agent, 64);
        let off_embedded = Some(OffEmbedded::HadoopLaunch);
        let app = rig.submit(AppSpec { off_embedded, ..spec(managed()) }).unwrap();
        assert!(rig.settle().is_empty());
        assert_eq!(rig.reason(app), Some(Blocked::OffEmbedded(OffEmbedded::HadoopLaunch)));
        assert!(rig.diagnostics(app).contains("runs only on a NodeManager"));

        node_of_kind(rig, "nm", NodeKind::NodeManager, 2);
        assert_eq!(hosts(&rig.settle()), ["nm"]);
        rig.register(app);
        assert_eq!(hosts(&rig.ask(app, &[ask(2, 1)])), ["nm"]);
        let told = rig.diagnostics(app);
        assert!(
            told.contains("no node has room") && told.contains("only on a NodeManager"),
            "{told}"
        );
        assert_eq!(rig.scheduler.explain(0, app.app).unwrap()[0].nodes.other_kind, 2);
    });
}

#[test]
fn the_next_try_of_a_run_prefers_another_node() {
    for code in [1, 127] {
        under_each_policy(PATIENT, |rig| {
            two_nodes(rig, 2);
            let app = rig.run(retried(1)).app;
            assert_eq!(play_out(rig, code), ["broken", "sound"]);
            assert_eq!(rig.record(app).state, AppState::Finished);
        });
    }
}

#[test]
fn so_does_the_next_attempt_of_a_master_and_its_tasks_may_go_anywhere() {
    under_each_policy(PATIENT, |rig| {
        two_nodes(rig, 3);
        rig.submit(spec(managed())).unwrap();
        let first = rig.settle();
        rig.finish(first[0].id, Exit::code(127));
        let second = rig.settle();
        assert_eq!([hosts(&first), hosts(&second)], [["broken"], ["sound"]]);
        rig.register(second[0].id.attempt);
        assert_eq!(hosts(&rig.ask(second[0].id.attempt, &[ask(1, 1)])), ["broken"]);
    });
}

#[test]
fn on_a_full_cluster_a_command_that_cannot_start_waits_for_another_node_for_a_while() {
    for frees_up in [true, false] {
        under_each_policy(PATIENT, |rig| {
            let running = two_nodes(rig, 4);
            let app = rig.run(retried(5));
            assert_eq!(play_out(rig, 127), ["broken"]);
            assert_eq!(rig.reason(app), Some(Blocked::NodesFailing { until: TEN_MINUTES }));
            assert!(rig.diagnostics(app).contains("scheduler.avoid_failing_nodes"));
            if frees_up {
                rig.finish(running[0].id, Exit::code(0));
            }
            assert_eq!(hosts(&rig.at(TEN_MINUTES)), [if frees_up { "sound" } else { "broken" }]);
        });
    }
}

#[test]
fn a_broken_node_does_not_eat_a_sweep() {
    under_each_policy(PATIENT, |rig| {
        rig.node("sound", "/r", 1);
        rig.node("broken", "/r", 1);
        let app = rig.run(job(50, 1)).app;
        let on_broken = rig.settle().into_iter().find(|run| run.node.id == "broken").unwrap();
        rig.finish(on_broken.id, Exit::code(1));
        assert_eq!(play_out(rig, 1), ["broken"]);
        assert_eq!(rig.record(app).runs.waiting, 47);
    });
}

#[test]
fn the_only_node_is_tried_again() {
    under_each_policy(PATIENT, |rig| {
        rig.node("broken", "/r", 4);
        rig.run(retried(1));
        assert_eq!(play_out(rig, 127), ["broken", "broken"]);
    });
}

#[test]
fn a_node_that_fails_what_succeeds_elsewhere_is_avoided_for_a_while_and_says_so() {
    under_each_policy(PATIENT, |rig| {
        two_nodes(rig, 3);
        for _ in 0..2 {
            assert!(!rig.scheduler.node_view("broken").unwrap().is_avoided);
            rig.run(retried(1));
            assert_eq!(play_out(rig, 1), ["broken", "sound"]);
        }
        let node = rig.scheduler.node_view("broken").unwrap();
        assert!(node.is_avoided && node.health_report.contains("avoided"), "{node:?}");
        let app = rig.run(job(2, 1));
        assert_eq!(hosts(&rig.settle()), ["sound"]);
        assert_eq!(rig.reason(app), Some(Blocked::NodesFailing { until: TEN_MINUTES }));
        assert_eq!(hosts(&rig.at(TEN_MINUTES)), ["broken"]);
        assert_eq!(&*rig.scheduler.node_view("broken").unwrap().health_report, "");
    });
}

#[test]
fn commands_that_fail_everywhere_get_a_node_tried_last_but_never_avoided() {
    under_each_policy(PATIENT, |rig| {
        two_nodes(rig, 3);
        let mut tried = Vec::new();
        for _ in 0..3 {
            rig.run(job(1, 1));
            let run = rig.settle().remove(0);
            rig.finish(run.id, Exit::code(127));
            tried.push(run);
        }
        assert_eq!(hosts(&tried), ["broken", "broken", "sound"]);
        rig.run(job(9, 1));
        assert_eq!(rig.settle().len(), 9);
    });
}
