use warpline_core::*;

struct ShortestFirst;

impl Policy for ShortestFirst {
    fn name(&self) -> &'static str {
        "shortest"
    }

    fn rank(&self, books: &Books, child: Child, partition: PartitionId) -> Rank {
        match child {
            Child::App(key) => {
                let app = books.app(key);
                Rank::new(0, app.usage(partition).pending.memory() as f64, app.arrival())
            }
            Child::Queue(id) => books.queue(id).first_in_line(partition).unwrap_or_default(),
        }
    }
}

#[tokio::test]
async fn the_example_policy_runs_a_job_and_shows_in_every_report() {
    use serde_json::json;
    use warpline_hadoop::messages::{QueueReply, QueueRequest};

    let policy = include_str!("shortest_first.rs").split("\n#[tokio::test]").next().unwrap();
    assert!(include_str!("../../../../docs/architecture.md").contains(policy));
    let rig = crate::Rig::start(|options| options.policy = |_| Box::new(ShortestFirst)).await;

    // The later job is the shorter, so it gets the node's one slot.
    let (long, short) = (rig.job("a", 3).await, rig.job("a", 1).await);
    rig.add_node("n1:1", 1, None).await;
    let orders = rig.post("/api/v1/nodes/n1:1/heartbeat", json!({})).await;
    let container = orders["start"][0]["container"]["id"].as_str().unwrap();
    assert_eq!(container.parse::<ContainerId>().unwrap().app(), short, "not {long}");

    let queues = rig.get("ada", "/api/v1/queues").await;
    let figures = [
        &queues["policy"],
        &queues["queues"][1]["pending_containers"],
        &queues["queues"][1]["containers"],
    ];
    assert_eq!(json!(figures), json!(["shortest", 3, 1]));
    let overview = rig.get("ada", "/ws/v1/cluster/scheduler-overview").await;
    assert_eq!(overview["scheduler"]["schedulerType"], "Shortest Scheduler");
    let scheduler = rig.get("ada", "/ws/v1/cluster/scheduler").await;
    assert_eq!(scheduler["scheduler"]["schedulerInfo"]["numContainers"], 1);
    let request = QueueRequest { name: "a".into(), ..QueueRequest::default() };
    let queue =
        rig.call::<QueueReply>("ada", "getQueueInfo", &request).await.unwrap().queue.unwrap();
    assert_eq!((queue.statistics.containers, queue.current_capacity), (1, 1.0));
    for (path, part) in [
        ("/metrics", "policy=\"shortest\""),
        ("/metrics", "containers{queue=\"root.a\",state=\"allocated\"} 1"),
        ("/cluster/queues", "Policy: shortest"),
        ("/cluster/queues", "root.a"),
    ] {
        let text = rig.text("ada", path).await;
        assert!(text.contains(part), "{path} lacks {part}: {text}");
    }

    let end = json!({ "finished": [{ "id": container, "exit_code": 0 }] });
    rig.post("/api/v1/nodes/n1:1/heartbeat", end).await;
    assert_eq!(rig.get("ada", &format!("/api/v1/jobs/{short}")).await["final_status"], "SUCCEEDED");
}
