//! The resource tracker.

use warpline_core::{Label, NodeState, Resources};
use warpline_engine::{Decommission, LabelChange, Signal};

use super::fake_node::slots;
use super::*;
use crate::messages::*;

#[tokio::test]
async fn a_repeated_heartbeat_gets_the_same_orders_and_a_stray_one_a_resync() {
    let rig = Rig::new().await;
    let mut node = FakeNode::join(&rig, 2).await;
    rig.engine.resize_node(node.id.to_string(), Resources::new(3072, 3), None).await.unwrap();
    let first = node.beat_until(|reply| reply.capacity.is_some()).await;
    assert_eq!((&first.capacity, first.next_interval), (&Some(slots(3)), 60_000));

    node.response_id -= 1;
    assert_eq!(node.beat().await, first);
    assert_eq!(node.beat().await.capacity, None);
    node.response_id += 5;
    assert_eq!(node.beat().await.action, WireHeartbeatReply::RESYNC);
    assert_eq!(node.register().await.capacity, Some(slots(3)));
    assert_eq!(node.beat().await.response_id, 1);
}

#[tokio::test]
async fn an_excluded_or_tiny_node_is_told_to_shut_down_and_gets_no_keys() {
    let rig = Rig::new().await;
    let mut excluded = FakeNode::new(&rig, 2).await;
    rig.exclude(&excluded.id.to_string());
    rig.engine.refresh_nodes(Decommission::Now).await.unwrap();
    for (node, cause) in
        [(&mut FakeNode::new(&rig, 0).await, "minimum allocation"), (&mut excluded, "exclude")]
    {
        let reply = node.register().await;
        assert_eq!(reply.action, WireHeartbeatReply::SHUTDOWN);
        assert_eq!((reply.container_key, reply.node_key), (None, None));
        assert!(reply.diagnostics.unwrap().contains(cause));
    }
}

#[tokio::test]
async fn a_node_must_name_itself_by_a_host_and_a_port() {
    let rig = Rig::new().await;
    let mut node = FakeNode::new(&rig, 2).await;
    for (host, port) in
        [("", 1), ("a/b", 1), ("me@host", 1), ("<b>", 1), ("host", 70_000), ("host", -1)]
    {
        let request =
            RegisterNodeRequest { node: NodeId { host: host.into(), port }, ..node.registration() };
        let (_, message) =
            thrown(node.tracker.call::<Empty>("registerNodeManager", &request).await);
        assert!(message.contains("not a host and a port"), "{message}");
    }
}

#[tokio::test]
async fn a_node_that_registers_unhealthy_gets_nothing_until_it_is_well() {
    let rig = Rig::new().await;
    let app = rig.submit_managed(managed(SLOT)).await;
    let mut node = FakeNode::new(&rig, 2).await;
    node.health = NodeHealth { healthy: false, report: "1/1 local-dirs are bad".into() };
    node.register().await;
    let view = rig.view_of(&node).await;
    assert_eq!(
        (view.state, &*view.health_report),
        (NodeState::Unhealthy, "1/1 local-dirs are bad")
    );
    assert_eq!(rig.record(app).await.launched, None);

    node.health = NodeHealth { healthy: true, report: String::new() };
    node.beat().await;
    assert_eq!(node.launched().await.id.attempt, app.attempt(1));
}

#[tokio::test]
async fn a_node_remembers_an_end_until_its_master_has_heard_of_it() {
    let rig = Rig::new().await;
    let (mut node, mut master) = rig.running_app(2).await;
    let task = master.run_task().await;
    node.end(task, 3, "it broke");
    node.beat().await;
    let heard = master.beat_until(|reply| !reply.finished.is_empty()).await;
    let ended = ContainerStatus {
        id: task.into(),
        state: 3,
        diagnostics: "it broke".into(),
        exit_status: 3,
    };
    assert_eq!(heard.finished, [ended]);

    // Only the master's next call shows that the reply arrived.
    assert_eq!(node.beat().await.forget, []);
    master.ask(0).await;
    assert_eq!(node.beat_until(|reply| !reply.forget.is_empty()).await.forget, [task.into()]);
}

#[tokio::test]
async fn signals_stops_and_ends_of_applications_reach_the_node() {
    let rig = Rig::new().await;
    let (mut node, mut master) = rig.running_app(2).await;
    let task = master.run_task().await;
    node.beat().await;
    rig.engine.signal(task, Signal::ThreadDump).await.unwrap();
    let signals = node.beat_until(|reply| !reply.signals.is_empty()).await.signals;
    assert_eq!(signals, [SignalRequest { container: task.into(), command: 1 }]);

    rig.engine.kill(task.app(), "enough".into()).await.unwrap();
    rig.audit().await;
    let orders = node.beat().await;
    assert!(orders.stop.len() == 2 && orders.stop.contains(&task.into()), "{orders:?}");
    assert_eq!(orders.ended_apps, [task.app().into()]);
    assert_eq!(
        thrown(master.send(Default::default()).await).0,
        "ApplicationAttemptNotFoundException"
    );
}

#[tokio::test]
async fn a_node_that_leaves_takes_only_its_own_containers() {
    let rig = Rig::new().await;
    let (stays, mut master) = rig.running_app(1).await;
    let mut leaves = FakeNode::join(&rig, 1).await;
    let task = master.run_task().await;
    leaves.unregister().await.unwrap();
    leaves.unregister().await.unwrap();

    let heard = master.beat_until(|reply| !reply.finished.is_empty()).await;
    assert_eq!((&heard.finished[0].id, heard.finished[0].exit_status), (&task.into(), -100));
    assert_eq!((&heard.updated_nodes[0].id, heard.cluster_nodes), (&leaves.id, 1));
    assert_eq!(rig.view_of(&leaves).await.state, NodeState::Shutdown);
    assert_eq!(rig.view_of(&stays).await.containers, 1);
}

#[tokio::test]
async fn a_node_chooses_its_label_only_where_labels_are_distributed() {
    let own = |names: &[&str]| {
        let label = |&name: &&str| NodeLabel { name: name.into(), exclusive: true };
        Some(OwnLabels { labels: names.iter().map(label).collect() })
    };
    for (mode, first) in [("distributed", "gpu"), ("centralized", "")] {
        let rig = Rig::with(&[("yarn.node-labels.configuration-type", mode)]).await;
        rig.engine.change_labels(vec![LabelChange::Add(Label::new("gpu", true))]).await.unwrap();
        let mut node = FakeNode::new(&rig, 1).await;
        let request = RegisterNodeRequest { labels: own(&["gpu"]), ..node.registration() };
        let reply: RegisterNodeReply =
            node.tracker.call("registerNodeManager", &request).await.unwrap();
        assert_eq!(
            (reply.labels_accepted, &*rig.view_of(&node).await.label),
            (!first.is_empty(), first)
        );

        for (names, is_valid, label) in
            [(&["tpu"][..], false, first), (&["gpu", "gpu"], false, first), (&[], true, "")]
        {
            let request = HeartbeatRequest { labels: own(names), ..node.heartbeat() };
            let reply: WireHeartbeatReply =
                node.tracker.call("nodeHeartbeat", &request).await.unwrap();
            node.response_id = reply.response_id;
            assert_eq!(reply.labels_accepted, is_valid && !first.is_empty(), "{mode}: {names:?}");
            assert_eq!(&*rig.view_of(&node).await.label, label, "{mode}: {names:?}");
        }
    }
}
