//! The admin port.

use warpline_core::NodeState;

use super::clients::Person;
use super::*;
use crate::admin::PROTOCOL;
use crate::messages::*;
use crate::rpc::client::Client;

struct Admin(Client);

impl Admin {
    async fn new(rig: &Rig, name: &str) -> Self {
        Self(Client::connect(rig.ports().admin, PROTOCOL, name, None).await.unwrap())
    }

    async fn order(&mut self, method: &str, request: impl Message) -> Result<Empty, CallError> {
        self.0.call(method, &request).await
    }

    async fn draining(&mut self) -> Vec<NodeId> {
        self.0.call::<NodeIds>("checkForDecommissioningNodes", &Empty {}).await.unwrap().nodes
    }
}

#[tokio::test]
async fn only_administrators_give_orders_but_anybody_may_ask_for_groups() {
    let groups = ("hadoop.user.group.static.mapping.overrides", "olga=ops,dev;bob=dev");
    let rig = Rig::with(&[("yarn.acl.enable", "true"), ("yarn.admin.acl", " ops"), groups]).await;
    Admin::new(&rig, "olga").await.order("refreshQueues", Empty {}).await.unwrap();
    let mut bob = Admin::new(&rig, "bob").await;
    assert_eq!(thrown(bob.order("refreshQueues", Empty {}).await).0, "AccessControlException");
    let groups: Names =
        bob.0.call("getGroupsForUser", &AboutUser { user: "olga".into() }).await.unwrap();
    assert_eq!(groups.names, ["ops", "dev"]);
}

#[tokio::test]
async fn a_refresh_of_a_broken_file_tells_the_caller_and_changes_nothing() {
    let rig = Rig::new().await;
    let (mut admin, mut user) = (Admin::new(&rig, "admin").await, Person::new(&rig, "alice").await);
    let mut weight_of_a = async || {
        let reply: QueueReply =
            user.ask("getQueueInfo", QueueRequest { name: "a".into(), ..Default::default() }).await;
        reply.queue.unwrap().weight
    };
    let write = |weight: &str| {
        let text = format!(
            "<allocations>\n<queue name=\"a\"><weight>{weight}</weight></queue></allocations>"
        );
        fs::write(rig.folder.path().join("fair-scheduler.xml"), text).unwrap();
    };
    write("heavy");
    let (_, cause) = thrown(admin.order("refreshQueues", Empty {}).await);
    assert!(cause.contains("fair-scheduler.xml:2") && cause.contains("heavy"), "{cause}");
    assert_eq!(weight_of_a().await, 1.0);
    write("3");
    admin.order("refreshQueues", Empty {}).await.unwrap();
    assert_eq!(weight_of_a().await, 3.0);
}

#[tokio::test]
async fn a_graceful_refresh_without_a_timeout_waits_until_it_is_forced() {
    let rig = Rig::new().await;
    let (node, _master) = rig.running_app(1).await;
    let mut admin = Admin::new(&rig, "admin").await;
    let refresh = |how| RefreshNodesRequest { how, timeout_seconds: Some(-1) };
    rig.exclude(&node.id.host);
    admin.order("refreshNodes", refresh(RefreshNodesRequest::GRACEFUL)).await.unwrap();
    assert_eq!(admin.draining().await, std::slice::from_ref(&node.id));
    assert_eq!(rig.view_of(&node).await.drain_deadline, None);

    admin.order("refreshNodes", refresh(RefreshNodesRequest::FORCEFUL)).await.unwrap();
    assert_eq!(admin.draining().await, []);
    assert_eq!(rig.view_of(&node).await.state, NodeState::Decommissioned);
}

#[tokio::test]
async fn nodes_are_resized_all_or_none() {
    let rig = Rig::new().await;
    let mut node = FakeNode::join(&rig, 2).await;
    let mut admin = Admin::new(&rig, "admin").await;
    let to_four = |node: NodeId| NodeResize {
        node,
        option: ResourceOption { capacity: fake_node::slots(4), overcommit_timeout: -1 },
    };
    let nodes = vec![to_four(node.id.clone()), to_four(NodeId::of("nowhere.example:1"))];
    assert!(
        thrown(admin.order("updateNodeResource", ResizeRequest { nodes }).await)
            .1
            .contains("nowhere")
    );
    assert_eq!(rig.view_of(&node).await.capacity.vcores(), 2);

    let nodes = vec![to_four(node.id.clone())];
    admin.order("updateNodeResource", ResizeRequest { nodes }).await.unwrap();
    node.beat_until(|reply| reply.capacity == Some(fake_node::slots(4))).await;
}

#[tokio::test]
async fn a_label_on_a_host_reaches_its_nodes() {
    let rig = Rig::new().await;
    let node = FakeNode::join(&rig, 1).await;
    let (mut admin, mut user) = (Admin::new(&rig, "admin").await, Person::new(&rig, "alice").await);
    let on_host = |labels: &[&str]| {
        let (node, labels) =
            (NodeId { port: 0, ..node.id.clone() }, labels.iter().map(|&it| it.into()).collect());
        NodesToLabels {
            nodes: vec![NodeToLabels { node, labels }],
            fail_on_unknown_nodes: Some(true),
        }
    };
    assert!(thrown(admin.order("replaceLabelsOnNodes", on_host(&["gpu"])).await).1.contains("gpu"));
    let names = vec!["gpu".into(), "ssd".into()];
    admin.order("addToClusterNodeLabels", LabelList { names, labels: Vec::new() }).await.unwrap();
    let both = admin.order("replaceLabelsOnNodes", on_host(&["gpu", "ssd"])).await;
    assert!(thrown(both).1.contains("at most one"));
    admin.order("replaceLabelsOnNodes", on_host(&["gpu"])).await.unwrap();

    let found: LabelsToNodes = user.ask("getLabelsToNodes", Names::default()).await;
    assert!(
        matches!(&found.labels[..], [only] if only.label == "gpu" && only.nodes.contains(&node.id))
    );
}

#[tokio::test]
async fn only_a_refresh_of_the_queues_undoes_a_change_that_was_made_without_the_files() {
    let rig = Rig::new().await;
    let (queues, site) =
        (rig.folder.path().join("fair-scheduler.xml"), rig.folder.path().join("yarn-site.xml"));
    let changed =
        rig.engine.config().bundle.clone().with_file(queues, QUEUES.replace("\"b\"", "\"c\""));
    rig.engine.reload(warpline_engine::Candidate::Bundle(changed), "admin".into()).await.unwrap();
    let limit =
        "<property><name>yarn.cluster.max-application-priority</name><value>7</value></property>";
    let text = fs::read_to_string(&site).unwrap();
    fs::write(&site, text.replace("<configuration>", &format!("<configuration>{limit}"))).unwrap();
    let mut admin = Admin::new(&rig, "admin").await;
    for (method, has_c) in
        [("refreshClusterMaxPriority", true), ("refreshAdminAcls", true), ("refreshQueues", false)]
    {
        admin.order(method, Empty {}).await.unwrap();
        let cluster = &rig.engine.config().cluster;
        let found = cluster.root.children.iter().any(|queue| queue.name == "c");
        assert_eq!((found, cluster.settings.max_priority), (has_c, 7), "{method}");
    }
}
