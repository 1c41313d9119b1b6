//! The same questions, over REST and over RPC.

use serde_json::{Value, json};
use warpline_core::{AppId, ContainerId};
use warpline_hadoop::messages::*;

use crate::Rig;

fn pick(reply: &Value, pointers: &str) -> Value {
    pointers
        .split(' ')
        .map(|it| reply.pointer(it).unwrap_or_else(|| panic!("no {it} in {reply}")))
        .cloned()
        .collect()
}

#[tokio::test]
async fn rest_and_rpc_give_the_same_answers() {
    let rig = Rig::start(|_| {}).await;
    let yarn = async |user, path: &str| rig.get(user, &format!("/ws/v1/cluster/{path}")).await;
    rig.post("/ws/v1/cluster/add-node-labels", json!({ "nodeLabelInfo": [{ "name": "gpu" }] }))
        .await;
    rig.add_node("n1:1", 8, None).await;
    rig.add_node("n2:1", 2, Some("gpu")).await;
    let (job, killed) = (rig.job("a", 3).await, rig.job("a", 1).await);
    rig.post("/api/v1/apps/kill", json!({ "apps": [killed.to_string()] })).await;
    let submit = async |tags: &[String]| {
        let NewAppReply { app, .. } = rig.call("bob", "getNewApplication", &()).await.unwrap();
        let (id, queue, tags) = (AppId::from(&app), Some("b".into()), tags.into());
        let submission =
            Submission { app: Some(app), queue, tags, unmanaged: true, ..Default::default() };
        rig.call::<()>("bob", "submitApplication", &SubmitRequest { submission }).await.map(|()| id)
    };
    let master = submit(&["Nightly".into()]).await.unwrap();
    rig.post(
        &format!("/api/v1/attempts/{}/register", master.attempt(1)),
        json!({ "tracking_url": "n1:4040" }),
    )
    .await;

    // Each row is a question, REST's answer and RPC's.
    let mut rows: Vec<(String, Value, Value)> = Vec::new();
    for id in [job, killed, master] {
        let AppReports { reports } =
            rig.call("ada", "getApplicationReport", &AboutApp { app: id.into() }).await.unwrap();
        let (app, usage, lifetime) =
            (&reports[0], &reports[0].usage, &reports[0].timeouts[0].timeout);
        let fields = "/user /queue /applicationType /applicationTags /trackingUrl /diagnostics /runningContainers \
            /queueUsagePercentage /clusterUsagePercentage /timeouts/timeout/0/expiryTime";
        let percent = [usage.queue_percent, usage.cluster_percent];
        rows.push((
            format!("{id}"),
            pick(&yarn("ada", &format!("apps/{id}")).await["app"], fields),
            json!([
                app.user,
                app.queue,
                app.app_type,
                app.tags.concat(),
                app.tracking_url,
                app.diagnostics,
                usage.containers,
                percent[0],
                percent[1],
                lifetime.expires
            ]),
        ));
    }
    let any = AppsRequest::default;
    for (user, query, request, expected) in [
        ("ada", "", any(), vec![job, killed, master]),
        ("bob", "", any(), vec![master]),
        ("ada", "states=killed", AppsRequest { states: vec![8], ..any() }, vec![killed]),
        ("ada", "queue=a", AppsRequest { queues: vec!["a".into()], ..any() }, vec![job, killed]),
        (
            "ada",
            "applicationTags=NIGHTLY",
            AppsRequest { tags: vec!["NIGHTLY".into()], ..any() },
            vec![master],
        ),
        (
            "ada",
            "finishedTimeBegin=1",
            AppsRequest { finished_from: Some(1), ..any() },
            vec![killed],
        ),
    ] {
        let AppReports { reports } = rig.call(user, "getApplications", &request).await.unwrap();
        assert_eq!(
            Vec::from_iter(reports.iter().map(|it| AppId::from(&it.id))),
            expected,
            "{query}"
        );
        let listed = yarn(user, &format!("apps?{query}")).await;
        let ids = listed["apps"]["app"].as_array().unwrap().iter().map(|app| app["id"].clone());
        rows.push((
            format!("{user}'s {query}"),
            ids.collect(),
            expected.iter().map(AppId::to_string).collect(),
        ));
    }
    let about = AboutAttempt { attempt: job.attempt(1).into() };
    let ContainerReports { reports } = rig.call("ada", "getContainers", &about).await.unwrap();
    let path = format!("apps/{job}/appattempts/{}/containers", job.attempt(1));
    rows.push((
        "a container".into(),
        pick(&yarn("ada", &path).await["container"][2], "/containerId /logUrl /nodeHttpAddress"),
        json!([
            ContainerId::from(&reports[2].id).to_string(),
            reports[2].log_url,
            reports[2].node_http_address
        ]),
    ));
    let refusal = rig.call::<ContainerReports>("bob", "getContainers", &about).await.unwrap_err();
    let words = |refusal| match refusal {
        warpline_hadoop::CallError::Thrown { message, .. } => json!(message),
        other => panic!("{other}"),
    };
    rows.push((
        "a stranger's look".into(),
        yarn("bob", &path).await["RemoteException"]["message"].take(),
        words(refusal),
    ));
    let tags = Vec::from_iter((0..11).map(|tag| tag.to_string()));
    let body = json!({ "application-id": "application_1_1", "unmanaged-AM": true, "application-tags": { "tag": tags } });
    let refused = rig.post("/ws/v1/cluster/apps", body).await["RemoteException"]["message"].take();
    rows.push(("too many tags".into(), refused, words(submit(&tags).await.unwrap_err())));

    let queues =
        yarn("ada", "scheduler").await["scheduler"]["schedulerInfo"]["queues"]["queue"].take();
    let QueueRightsReply { queues: rights } =
        rig.call("bob", "getQueueUserAcls", &()).await.unwrap();
    for (at, name) in ["a", "b"].into_iter().enumerate() {
        let request = QueueRequest { name: name.into(), ..Default::default() };
        let queue =
            rig.call::<QueueReply>("ada", "getQueueInfo", &request).await.unwrap().queue.unwrap();
        for (label, QueuePartition { figures, .. }) in queue.partitions.iter().enumerate() {
            let rest = &queues[at]["capacities"]["queueCapacitiesByPartition"][label];
            let rpc = [figures.capacity, figures.max_capacity, figures.master_share]
                .map(|it| (it * 100.0).round());
            rows.push((
                format!("{name}, label {label}"),
                pick(rest, "/capacity /maxCapacity /maxAMLimitPercentage"),
                json!(rpc),
            ));
        }
        let may_submit = rights.iter().any(|it| it.queue == name && it.rights.contains(&1));
        rows.push((
            format!("bob in {name}"),
            yarn("bob", &format!("queues/{name}/access")).await["allowed"].take(),
            json!(may_submit),
        ));
    }

    let answers = json!(rows).to_string();
    assert!(answers.contains("proxy.example:9046") && answers.contains("70.0"), "{answers}");
    for (question, rest, rpc) in rows {
        assert_eq!(rest, rpc, "{question}");
    }
}
