//! The master protocol.

use warpline_core::{AppState, Outcome};

use super::fake_master::{asking, token_of};
use super::fake_node::slots;
use super::*;
use crate::messages::*;

#[tokio::test]
async fn an_ask_is_granted_in_its_own_reply_with_each_node_token_once() {
    let rig = Rig::new().await;
    let (_node, mut master) = rig.running_app(4).await;
    let reply = master.ask(2).await;
    assert_eq!((reply.granted.len(), reply.node_tokens.len()), (2, 1));
    for container in &reply.granted {
        assert_eq!(
            (container.priority.value, container.request_id, &container.size),
            (5, 7, &slots(1))
        );
        master.start(container).await;
    }
    assert_eq!(reply.headroom.memory, 1024);

    master.response_id -= 1;
    let repeated = master.ask(2).await;
    let ids = |reply: &WireAllocateReply| {
        reply.granted.iter().map(|it| it.id.clone()).collect::<Vec<_>>()
    };
    assert_eq!((ids(&repeated), &repeated.node_tokens), (ids(&reply), &reply.node_tokens));
    let next = master.ask(1).await;
    assert_eq!((next.granted.len(), next.node_tokens.len()), (1, 0));
    master.response_id += 5;
    assert_eq!(thrown(master.send(asking(1)).await).0, "InvalidApplicationMasterRequestException");
}

#[tokio::test]
async fn each_token_of_a_mixed_reply_describes_its_own_container() {
    let rig = Rig::new().await;
    let (_node, mut master) = rig.running_app(12).await;
    let ask = |(value, request_id, size)| ResourceRequest {
        priority: Priority { value },
        request_id,
        size: Some(slots(size)),
        ..asking(2).asks.remove(0)
    };
    let asks = [(1, 1, 1), (2, 1, 1), (2, 2, 1), (2, 3, 2)].map(ask).into();
    let reply = master.send(WireAllocateRequest { asks, ..Default::default() }).await.unwrap();
    assert_eq!(reply.granted.len(), 8);
    for container in &reply.granted {
        let bytes = &container.token.as_ref().unwrap().identifier;
        let token: ContainerTokenIdentifier = prost::Message::decode(&**bytes).unwrap();
        assert_eq!(
            (&token.id, &token.size, &token.priority, token.request_id),
            (&container.id, &container.size, &container.priority, container.request_id)
        );
        // A node checks the password against its own encoding.
        assert_eq!(&prost::Message::encode_to_vec(&token), bytes);
        master.start(container).await;
    }
}

#[tokio::test]
async fn blocklists_and_releases_are_followed() {
    let rig = Rig::new().await;
    let (mut node, mut master) = rig.running_app(2).await;
    let host = || vec![node.id.host.clone()];
    let (blocked, unblocked) = (
        BlocklistChange { add: host(), remove: vec![] },
        BlocklistChange { add: vec![], remove: host() },
    );
    let reply = master.send(WireAllocateRequest { blocklist: blocked, ..asking(1) }).await.unwrap();
    assert_eq!(reply.granted, []);
    let reply = master
        .send(WireAllocateRequest { blocklist: unblocked, ..Default::default() })
        .await
        .unwrap();
    let task = master.start(&reply.granted[0]).await;

    let reply = master
        .send(WireAllocateRequest { releases: vec![task.into()], ..Default::default() })
        .await
        .unwrap();
    assert_eq!(reply.finished[0].id, task.into());
    node.beat_until(|reply| reply.stop.contains(&task.into())).await;
}

#[tokio::test]
async fn what_is_unsupported_or_invalid_is_named_and_the_master_goes_on() {
    const UNSUPPORTED: &str = "YARNFeatureNotEnabledException";
    const INVALID: &str = "InvalidResourceRequestException";
    type Change = fn(&mut WireAllocateRequest);
    let rig = Rig::new().await;
    let (_node, mut master) = rig.running_app(2).await;
    let cases: [(Change, &str, &str); 7] = [
        (
            |it| it.asks[0].execution = Some(ExecutionTypeRequest { kind: 2 }),
            UNSUPPORTED,
            "opportunistic",
        ),
        (
            |it| it.container_updates.push(UpdateRequest { kind: 3, ..Default::default() }),
            UNSUPPORTED,
            "opportunistic",
        ),
        (|it| it.scheduling_requests.push(Default::default()), INVALID, "no size"),
        (|it| it.asks[0].size = None, INVALID, "no size"),
        (|it| it.asks[0].size = Some(slots(100)), INVALID, "2 GB"),
        (|it| it.asks[0].size.as_mut().unwrap().memory = -1, INVALID, "-1 MB"),
        (|it| it.asks[0].label = Some("gpu".into()), "InvalidLabelResourceRequestException", "gpu"),
    ];
    for (change, class, words) in cases {
        let mut request = asking(1);
        change(&mut request);
        let (found, message) = thrown(master.send(request).await);
        assert!(found == class && message.contains(words), "{words}: {found}: {message}");
    }
    assert_eq!(master.ask(1).await.granted.len(), 1);
}

#[tokio::test]
async fn a_second_attempt_inherits_the_running_containers() {
    let rig = Rig::new().await;
    let mut node = FakeNode::join(&rig, 2).await;
    let mut spec = managed(SLOT);
    spec.keep_containers = true;
    rig.submit_managed(spec).await;
    let launch = node.launched().await;
    let mut first = FakeMaster::started_by(&rig, &launch).await;
    let task = first.run_task().await;
    node.launched().await;
    node.end(launch.id, 137, "killed");
    node.beat().await;

    let mut second = FakeMaster::connect(&rig, token_of(&node.launched().await)).await.unwrap();
    let welcome = second.register().await.unwrap();
    assert_eq!((second.attempt.number, &*welcome.queue), (2, "root.a"));
    assert_eq!((&welcome.kept[0].id, &welcome.node_tokens[0].node), (&task.into(), &node.id));
    assert_eq!(thrown(first.send(asking(1)).await).0, "ApplicationAttemptNotFoundException");
    assert_eq!(thrown(second.register().await).0, "InvalidApplicationMasterRequestException");
}

#[tokio::test]
async fn an_unmanaged_master_may_repeat_its_finish() {
    let rig = Rig::new().await;
    let _node = FakeNode::join(&rig, 1).await;
    let id = rig.submit(app(AppKind::Unmanaged), LaunchSpec::default()).await;
    let token = rig.context().keys.get().master_token(id.attempt(1));
    let mut master = FakeMaster::connect(&rig, token).await.unwrap();
    master.register().await.unwrap();
    master.run_task().await;
    for _ in 0..2 {
        assert!(master.finish(2).await.unwrap().done);
    }
    let record = rig.record(id).await;
    assert_eq!(
        (record.state, record.outcome, &*record.diagnostics),
        (AppState::Finished, Some(Outcome::Failed), "all done")
    );
}

#[tokio::test]
async fn the_final_status_is_as_its_master_gave_it() {
    let rig = Rig::new().await;
    for (number, name) in (0..).zip(["UNDEFINED", "SUCCEEDED", "FAILED", "KILLED", "ENDED"]) {
        let id = rig.submit(app(AppKind::Unmanaged), LaunchSpec::default()).await;
        let token = rig.context().keys.get().master_token(id.attempt(1));
        let mut master = FakeMaster::connect(&rig, token).await.unwrap();
        master.register().await.unwrap();
        master.finish(number).await.unwrap();
        let record = rig.record(id).await;
        assert_eq!(
            (record.state, record.outcome.map(Outcome::name)),
            (AppState::Finished, Some(name))
        );
    }
}

#[tokio::test]
async fn after_a_restart_nodes_and_masters_register_again_and_their_work_goes_on() {
    let mut rig = Rig::new().await;
    let (mut node, mut master) = rig.running_app(3).await;
    let (lasts, ends) = (master.run_task().await, master.run_task().await);
    node.beat().await;
    rig.restart().await;
    node.end(ends, 0, "");

    let mut master = FakeMaster::connect(&rig, master.token).await.unwrap();
    assert_eq!(thrown(master.send(asking(1)).await).0, "ApplicationMasterNotRegisteredException");
    master.register().await.unwrap();
    assert_eq!(master.ask(1).await.granted, [], "the node has not reported yet");
    node.rejoin(&rig).await;
    let reply = master.beat_until(|reply| !reply.granted.is_empty()).await;
    assert_eq!(reply.finished[0].id, ends.into());
    let new = master.start(&reply.granted[0]).await;
    assert!(new > ends && new.attempt == lasts.attempt);
    assert_eq!(node.beat().await.stop, []);
    assert_eq!(rig.view_of(&node).await.containers, 3);
    rig.audit().await;
}

#[tokio::test]
async fn a_master_is_warned_of_preemption_in_both_contracts_and_may_give_way() {
    let rig = Rig::with(&[
        ("yarn.scheduler.fair.preemption", "true"),
        ("yarn.scheduler.fair.waitTimeBeforeKill", "3600000"),
    ])
    .await;
    let (mut node, mut master) = rig.running_app(4).await;
    let tasks = master.ask(3).await.granted;
    let starved = rig.submit_managed(managed(SLOT).in_queue("b")).await;
    let warning = master.beat_until(|reply| reply.preemption.is_some()).await.preemption.unwrap();
    assert_eq!(warning.strict.containers, warning.contract.containers);
    let [doomed] = &*warning.strict.containers else { panic!("{warning:?}") };
    assert!(tasks.iter().any(|task| task.id == doomed.id));

    let giving_way =
        WireAllocateRequest { releases: vec![doomed.id.clone()], ..Default::default() };
    assert_eq!(master.send(giving_way).await.unwrap().preemption, None);
    assert_eq!(node.launched().await.id.app(), starved);
}

#[tokio::test]
async fn every_container_token_carries_the_log_aggregation_context() {
    let rig = Rig::new().await;
    let mut node = FakeNode::join(&rig, 2).await;
    let context = Some(b"\x0a\x06stdout".to_vec());
    let submission = Submission {
        master: Some(Default::default()),
        log_aggregation: context.clone(),
        ..Default::default()
    };
    let launch = LaunchSpec { native: submission.encode_to_vec(), ..Default::default() };
    rig.submit(managed(SLOT), launch).await;
    let started = node.launched().await;
    FakeMaster::started_by(&rig, &started).await.run_task().await;
    assert_eq!(
        [&started.token.log_aggregation, &node.launched().await.token.log_aggregation],
        [&context; 2]
    );
}
