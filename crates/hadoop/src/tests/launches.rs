//! Starting masters on nodes.

use warpline_core::{AppState, AttemptState, Blocked, JobSpec};
use warpline_service::lock;

use super::*;
use crate::messages::SerializedException;

fn refuse(node: &FakeNode, class: &str, message: &str) {
    lock(&node.books).refusal =
        Some(SerializedException { class: class.into(), message: message.into() });
}

#[tokio::test]
async fn a_master_gets_what_was_submitted_and_what_a_manager_adds() {
    let rig = Rig::new().await;
    let mut node = FakeNode::join(&rig, 2).await;
    let app = rig.submit_managed(managed(SLOT)).await;
    let launch = node.launched().await;
    assert_eq!((&*launch.token.user, launch.token.container_type), ("alice", 1));
    assert_eq!(launch.context.commands, ["./master"]);
    let variables: BTreeMap<_, _> =
        launch.context.environment.into_iter().map(|it| (it.key, it.value)).collect();
    assert_eq!(variables["MINE"], "1");
    assert_eq!(variables["APPLICATION_WEB_PROXY_BASE"], format!("/proxy/{app}"));
    assert_eq!(variables["APP_SUBMIT_TIME_ENV"], rig.record(app).await.submitted.to_string());
}

#[tokio::test]
async fn with_no_minimum_allocation_a_master_is_rounded_to_the_increment_and_runs() {
    let rig = Rig::with(&[("yarn.scheduler.minimum-allocation-mb", "0")]).await;
    let mut node = FakeNode::join(&rig, 4).await;
    let app = rig.submit_managed(managed(Resources::new(1100, 1))).await;
    let launch = node.launched().await;
    assert_eq!(launch.token.size.memory, 2048);
    FakeMaster::started_by(&rig, &launch).await;
    assert_eq!(rig.record(app).await.state, AppState::Running);
}

#[tokio::test]
async fn a_refusal_fails_the_attempt_and_says_why() {
    let rig = Rig::new().await;
    let node = FakeNode::join(&rig, 2).await;
    refuse(&node, "java.io.IOException", "no space left\n\tat some.Class.method");
    let app = rig.submit_managed(managed(SLOT)).await;
    let ended = async || Some(rig.record(app).await).filter(|record| record.state.is_final());
    let record = eventually("both attempts have failed", ended).await;
    assert_eq!(
        (record.state, record.attempts.len(), lock(&node.books).calls),
        (AppState::Failed, 2, 2)
    );
    let cause = format!("could not be started on {}: IOException: no space left", node.id);
    assert!(record.diagnostics.ends_with(&cause), "{}", record.diagnostics);
}

#[tokio::test]
async fn a_node_that_is_not_ready_is_tried_again_within_the_attempt() {
    let rig = Rig::new().await;
    let mut node = FakeNode::join(&rig, 1).await;
    refuse(&node, "org.apache.hadoop.yarn.exceptions.NMNotYetReadyException", "not yet");
    let app = rig.submit_managed(managed(SLOT)).await;
    eventually("it is tried", async || (lock(&node.books).calls > 0).then_some(())).await;
    lock(&node.books).refusal = None;
    assert_eq!(node.launched().await.id.attempt, app.attempt(1));
}

#[tokio::test]
async fn a_node_that_never_answers_holds_up_no_other() {
    let rig = Rig::new().await;
    let stuck = FakeNode::join(&rig, 50).await;
    lock(&stuck.books).is_stuck = true;
    let launch = LaunchSpec { commands: vec!["true".into()], ..Default::default() };
    let job = rig.submit(app(AppKind::Job(JobSpec::new(50, SLOT))), launch).await;
    eventually("it is called", async || (lock(&stuck.books).calls > 0).then_some(())).await;

    let (_node, mut master) = rig.running_app(2).await;
    master.run_task().await;
    assert_eq!(rig.record(job).await.runs.running, 50, "its launches are still waiting");
}

#[tokio::test]
async fn a_dead_node_costs_no_attempt_and_gets_nothing_until_it_is_heard_again() {
    let rig = Rig::with(&[(HEARTBEAT_INTERVAL, "100")]).await;
    let mut node = FakeNode::join(&rig, 2).await;
    lock(&node.books).is_down = true;
    let app = rig.submit_managed(managed(SLOT)).await;
    eventually("it waits for the node", async || {
        let wait = rig.engine.app(app).await.unwrap().view.wait?;
        (wait.reason == Blocked::NodesOverdue).then_some(())
    })
    .await;
    assert!(rig.record(app).await.attempts.iter().all(|attempt| !attempt.counts_as_failure));
    assert_eq!(rig.view_of(&node).await.containers, 0);

    lock(&node.books).is_down = false;
    eventually("its master starts", async || {
        node.beat().await;
        (rig.record(app).await.attempts.last()?.state == AttemptState::Launched).then_some(())
    })
    .await;
}
