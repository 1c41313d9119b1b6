//! Graceful decommissioning, as nodes and masters see it.

use warpline_core::{ExitReason, NodeState};
use warpline_engine::Decommission;

use super::*;
use crate::convert::node_state;
use crate::messages::{WireContainer, WireHeartbeatReply};

const HOUR: Duration = Duration::from_secs(3600);

/// A master, its node, a second node, and a container that is granted there but not yet started.
async fn granted_elsewhere(rig: &Rig) -> (FakeMaster, FakeNode, FakeNode, WireContainer) {
    let (home, mut master) = rig.running_app(1).await;
    let node = FakeNode::join(rig, 2).await;
    let container = master.ask(1).await.granted.remove(0);
    assert_eq!(container.node, node.id);
    (master, home, node, container)
}

#[tokio::test]
async fn a_drain_waits_for_a_container_that_its_node_has_not_reported_yet() {
    let rig = Rig::new().await;
    let (mut master, _home, mut node, container) = granted_elsewhere(&rig).await;
    rig.exclude(&node.id.to_string());
    rig.engine.refresh_nodes(Decommission::Graceful(Some(HOUR))).await.unwrap();
    for _ in 0..3 {
        assert_eq!(node.beat().await.action, 0);
        assert_eq!(rig.view_of(&node).await.state, NodeState::Decommissioning);
    }
    assert_eq!(master.ask(1).await.granted, [], "a draining node takes nothing new");

    let task = master.start(&container).await;
    node.beat().await;
    node.end(task, 0, "");
    node.beat().await;
    assert_eq!(
        master.beat_until(|reply| !reply.finished.is_empty()).await.finished[0].exit_status,
        0
    );
    // It may hold shuffle data for as long as the application runs.
    assert_eq!(rig.view_of(&node).await.state, NodeState::Decommissioning);

    rig.engine.kill(task.app(), String::new()).await.unwrap();
    node.beat_until(|reply| reply.action == WireHeartbeatReply::SHUTDOWN).await;
    assert_eq!(rig.view_of(&node).await.state, NodeState::Decommissioned);
}

#[tokio::test]
async fn a_drain_shows_its_deadline_and_its_work_and_can_be_cancelled() {
    let rig = Rig::new().await;
    let (mut master, _home, node, _) = granted_elsewhere(&rig).await;
    rig.engine.drain_node(node.id.to_string(), Some(HOUR)).await.unwrap();
    let report = master.ask(1).await.updated_nodes.remove(0);
    assert_eq!(report.state, node_state(NodeState::Decommissioning));
    assert_eq!((report.drain_seconds, report.containers), (Some(3600), 1));

    rig.engine.cancel_drain(node.id.to_string()).await.unwrap();
    let reply = master.beat_until(|reply| !reply.updated_nodes.is_empty()).await;
    let report = &reply.updated_nodes[0];
    assert_eq!((report.state, report.drain_seconds), (node_state(NodeState::Running), None));
    assert_eq!(reply.granted[0].node, node.id);
}

#[tokio::test]
async fn at_the_deadline_containers_end_as_drained_and_not_as_lost() {
    let rig = Rig::new().await;
    let (mut master, _home, mut node, container) = granted_elsewhere(&rig).await;
    master.start(&container).await;
    rig.engine.drain_node(node.id.to_string(), Some(Duration::from_millis(50))).await.unwrap();
    let ended = master.beat_until(|reply| !reply.finished.is_empty()).await.finished.remove(0);
    assert_eq!((ended.id, ended.exit_status), (container.id, -100));
    assert_eq!(ended.diagnostics, warpline_core::Exit::because(ExitReason::Drained).message());
    node.beat_until(|reply| reply.action == WireHeartbeatReply::SHUTDOWN).await;
}
