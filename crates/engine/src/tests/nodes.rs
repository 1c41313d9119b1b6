use std::os::unix::fs::PermissionsExt;
use std::sync::Mutex;

use warpline_config::Topology;
use warpline_core::{ExitReason, NodeInfo, NodeState};
use warpline_metrics::Timing;

use super::*;
use crate::{Decommission, EngineError, Launch, Launcher};

impl Rig {
    pub(super) async fn node_state(&self, id: &str) -> NodeState {
        self.snapshot().await.unwrap().node(id).unwrap().state
    }
}

#[tokio::test]
async fn idle_heartbeats_never_reach_the_scheduler() {
    let rig = Rig::new(QUEUES);
    rig.join("n1", 2, &[]).await;
    rig.job("a", 2).await;
    let mut running = rig.start_all("n1").await;
    let before = rig.stats().timings[Timing::Lag].count;
    for _ in 0..100 {
        running.reverse();
        rig.heartbeat("n1", Heartbeat { running: running.clone(), ..Heartbeat::default() })
            .unwrap();
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    assert_eq!(rig.stats().timings[Timing::Lag].count, before);
}

#[tokio::test]
async fn a_lost_reply_is_sent_again_and_a_stranger_must_register() {
    let rig = Rig::new(QUEUES);
    let beat = |id| {
        rig.heartbeat("n1", Heartbeat { response_id: Some(id), ..Heartbeat::default() }).unwrap()
    };
    assert!(matches!(beat(0), NodeOrder::Resync(_)));
    rig.join("n1", 2, &[]).await;
    rig.job("a", 1).await;
    for (sent, expected) in [(0, (1, 1)), (0, (1, 1)), (1, (2, 0))] {
        let NodeOrder::Continue(reply) = beat(sent) else { panic!("refused {sent}") };
        assert_eq!((reply.response_id, reply.start.len()), expected);
    }
    assert!(matches!(beat(7), NodeOrder::Resync(_)));
}

#[tokio::test]
async fn a_container_that_vanishes_is_lost_and_an_unknown_one_is_stopped() {
    let rig = Rig::new(QUEUES);
    rig.join("n1", 1, &[]).await;
    let id = rig.job("a", 1).await;
    rig.start_all("n1").await;
    let stranger = AppId::new(1, 1).attempt(1).container(1);
    rig.beat("n1", &[stranger], &[]).await;

    let reply = rig.beat("n1", &[stranger], &[]).await;
    assert_eq!((&reply.stop[..], &reply.ended_apps[..]), (&[stranger][..], &[stranger.app()][..]));
    assert_eq!(reply.start.len(), 1);
    assert_eq!(
        rig.runs(id, 0, 1).await.unwrap()[0].exit.as_ref().unwrap().reason,
        ExitReason::Lost
    );
}

#[tokio::test]
async fn a_silent_node_is_lost() {
    let rig = Rig::with(QUEUES, |config| config.liveness.node_expiry = Duration::from_millis(1));
    rig.join("n1", 1, &[]).await;
    eventually("it is lost", async || rig.node_state("n1").await == NodeState::Lost).await;
    assert!(matches!(rig.heartbeat("n1", Heartbeat::default()), Ok(NodeOrder::Resync(_))));
}

#[tokio::test]
async fn a_drain_outlasts_a_restart_and_ends_in_a_shutdown() {
    let mut rig = Rig::new(QUEUES);
    rig.join("n1", 1, &[]).await;
    rig.job("a", 1).await;
    let running = rig.start_all("n1").await;
    rig.drain_node("n1".into(), Some(Duration::from_secs(3600))).await.unwrap();
    let deadline = rig.snapshot().await.unwrap().nodes[0].drain_deadline;

    rig.restart();
    rig.join("n1", 1, &running).await;
    assert_eq!(rig.node_state("n1").await, NodeState::Decommissioning);
    assert_eq!(rig.snapshot().await.unwrap().nodes[0].drain_deadline, deadline);
    rig.beat("n1", &[], &[(running[0], 0)]).await;
    assert_eq!(rig.node_state("n1").await, NodeState::Decommissioned);
    assert!(matches!(rig.heartbeat("n1", Heartbeat::default()), Ok(NodeOrder::Shutdown(_))));
    rig.restart();
    assert!(!rig.is_recovering(), "a node that has left is not waited for");
}

#[tokio::test]
async fn excluded_and_undersized_nodes_are_refused() {
    let rig = Rig::with(QUEUES, |config| {
        config.hosts.exclude.insert("banned".into(), None);
        config.cluster.settings.min_allocation = SLOT;
    });
    for (id, size, cause) in
        [("banned:1", SLOT, "exclude"), ("small:1", Resources::new(512, 1), "minimum allocation")]
    {
        let refusal = rig.register_node(NodeRegistration::new(NodeSpec::new(id, size))).await;
        assert!(
            matches!(&refusal, Err(EngineError::NodeRefused(why)) if why.contains(cause)),
            "{refusal:?}"
        );
    }
}

#[derive(Default)]
struct Recorder(Mutex<Vec<(&'static str, ContainerId)>>);

impl Launcher for Recorder {
    fn launch(&self, launch: Launch) {
        self.0.lock().unwrap().push(("launch", launch.container.id));
    }

    fn stop(&self, container: ContainerId, _: &Arc<NodeInfo>) {
        self.0.lock().unwrap().push(("stop", container));
    }
}

#[tokio::test]
async fn a_launcher_starts_the_master_and_a_failed_launch_makes_a_second_attempt() {
    let rig = Rig::new(QUEUES);
    let recorder = Arc::new(Recorder::default());
    let mut registration = NodeRegistration::new(NodeSpec::new("n1", SLOT.times(4)));
    registration.launcher = Some(recorder.clone());
    rig.register_node(registration).await.unwrap();
    let id = rig.submit_kind("a", AppKind::Managed { master: SLOT, label: None }).await;
    let (_, first) = recorder.0.lock().unwrap()[0];
    rig.container_finished(crate::now(), first, Exit::because(ExitReason::LaunchFailed)).await;
    rig.audit().await;
    rig.kill(id, String::new()).await.unwrap();

    let calls: Vec<_> =
        recorder.0.lock().unwrap().iter().map(|&(call, id)| (call, id.attempt.number)).collect();
    assert_eq!(calls, [("launch", 1), ("launch", 2), ("stop", 2)]);
    let reply = rig.beat("n1", &[], &[]).await;
    assert_eq!((reply.start.len(), reply.stop.len()), (0, 1));
}

#[tokio::test]
async fn racks_come_from_the_script_and_groups_from_the_configuration_or_the_system() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("racks.sh");
    fs::write(&path, "#!/bin/sh\necho /rack-of-$1\n").unwrap();
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    let mut config = Config::default();
    config.node = None;
    config.topology = Topology::Script { path };
    config.groups.users.insert("alice".into(), vec!["science".into()]);
    let rig = Rig {
        engine: Engine::start(
            crate::open_store(folder.path()).unwrap(),
            Options::new(config, folder.path(), fifo),
        )
        .unwrap(),
        folder,
        adjust: |_| {},
    };

    // The script cannot be run while a child of another test still has it open for writing.
    eventually("the script answers", async || rig.rack_of("n1", None).await == "/rack-of-n1").await;
    rig.join("localhost:8041", 1, &[]).await;
    assert_eq!(rig.snapshot().await.unwrap().nodes[0].info.rack, "/rack-of-127.0.0.1");
    assert_eq!(rig.user("alice").await.groups, ["science"]);
    assert!(!rig.user("root").await.groups.is_empty());
    assert!(rig.user("--help").await.groups.is_empty());
}

#[tokio::test]
async fn a_start_that_was_lost_with_a_registration_is_ordered_again_at_once() {
    let rig = Rig::new(QUEUES);
    rig.join("n1", 1, &[]).await;
    rig.job("a", 1).await;
    rig.join("n1", 1, &[]).await;
    assert_eq!(rig.start_all("n1").await.len(), 1);
}

#[tokio::test]
async fn a_deadline_that_is_given_holds_and_none_given_changes_none() {
    let rig = Rig::new(&format!("hosts.exclude_file = \"exclude\"\n{QUEUES}"));
    rig.join("n1", 1, &[]).await;
    rig.job("a", 1).await;
    rig.start_all("n1").await;
    fs::write(rig.folder.path().join("exclude"), "n1").unwrap();
    let deadline = async || rig.snapshot().await.unwrap().nodes[0].drain_deadline.unwrap();
    let hours = |count: u64| Some(Duration::from_secs(count * 3600));
    rig.refresh_nodes(Decommission::Graceful(hours(9))).await.unwrap();
    let first = deadline().await;
    tokio::time::sleep(Duration::from_millis(5)).await;
    for timeout in [hours(9), None, Some(Duration::MAX)] {
        rig.refresh_nodes(Decommission::Graceful(timeout)).await.unwrap();
    }
    rig.drain_node("n1".into(), None).await.unwrap();
    assert_eq!(deadline().await, first);
    rig.refresh_nodes(Decommission::Graceful(hours(2))).await.unwrap();
    assert_eq!((first - deadline().await).div_ceil(3_600_000), 7);
}

#[tokio::test]
async fn without_rmadmin_a_reload_applies_the_host_lists_and_ends_no_work() {
    let rig = Rig::new(&format!("hosts.exclude_file = \"exclude\"\n{QUEUES}"));
    rig.join("busy", 1, &[]).await;
    rig.job("a", 1).await;
    rig.start_all("busy").await;
    rig.join("idle", 1, &[]).await;
    let states_after = async |excluded: &str| {
        fs::write(rig.folder.path().join("exclude"), excluded).unwrap();
        rig.reload(crate::Candidate::Disk, "alice".into()).await.unwrap();
        let snapshot = rig.snapshot().await.unwrap();
        ["busy", "idle"].map(|id| snapshot.nodes.iter().find(|it| it.info.id == id).unwrap().state)
    };
    let [busy, idle] = states_after("busy idle").await;
    assert_eq!(busy, NodeState::Decommissioning);
    assert_ne!(idle, NodeState::Running);
    assert_eq!(states_after("idle").await[0], NodeState::Running);
}

#[tokio::test]
async fn a_known_node_stays_listed_across_restarts_in_the_state_that_it_has_reached() {
    let toml = format!("hosts.exclude_file = \"exclude\"\n{QUEUES}");
    let mut rig = Rig::with(&toml, |config| config.liveness.recovery_wait = Duration::ZERO);
    rig.join("late", 1, &[]).await;
    rig.job("a", 1).await;
    let running = rig.start_all("late").await;
    for id in ["excluded", "excluded-meanwhile", "stopped"] {
        rig.join(id, 2, &[]).await;
    }
    let exclude = rig.folder.path().join("exclude");
    fs::write(&exclude, "excluded").unwrap();
    rig.refresh_nodes(Decommission::Now).await.unwrap();
    rig.unregister_node("stopped".into()).await.unwrap();
    fs::write(&exclude, "excluded\nexcluded-meanwhile").unwrap();
    for _ in 0..2 {
        rig.restart();
        let snapshot = rig.snapshot().await.unwrap();
        let listed: Vec<_> =
            snapshot.nodes.iter().map(|it| (&*it.info.id, it.state.name())).collect();
        let left = "DECOMMISSIONED";
        assert_eq!(
            listed,
            [
                ("excluded", left),
                ("excluded-meanwhile", left),
                ("late", "LOST"),
                ("stopped", "SHUTDOWN")
            ]
        );
        assert!(snapshot.cluster.total.is_zero() && snapshot.nodes[0].capacity == SLOT.times(2));
        let refused = NodeRegistration::new(NodeSpec::new("excluded-meanwhile", SLOT));
        assert!(rig.register_node(refused).await.is_err());
    }
    rig.join("late", 1, &running).await;
    rig.join("stopped", 1, &[]).await;
    assert_eq!(rig.beat("late", &running, &[]).await.stop, []);
    assert_eq!(rig.snapshot().await.unwrap().cluster.usage.containers, 1);
    assert_eq!(rig.node_state("stopped").await, NodeState::Running);
}

#[tokio::test]
async fn a_node_is_told_to_stop_a_container_for_as_long_as_it_reports_it() {
    let rig = Rig::new(QUEUES);
    rig.join("n1", 1, &[]).await;
    let id = rig.job("a", 1).await;
    let running = rig.start_all("n1").await;
    rig.kill(id, String::new()).await.unwrap();
    for _ in 0..3 {
        let reply = rig.beat("n1", &running, &[]).await;
        assert_eq!((&reply.stop, &reply.ended_apps[..]), (&running, &[id][..]));
    }
    assert_eq!(rig.beat("n1", &[], &[]).await.stop, []);
}
