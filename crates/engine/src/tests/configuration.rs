use std::sync::Mutex;
use std::sync::mpsc;

use warpline_core::{
    AppCensus, Books, Bound, Census, Child, PartitionId, Preemptor, Rank, Starved,
};
use warpline_metrics::Timing;

use super::*;
use crate::{Candidate, EngineError, last_good_config};

const THREE_QUEUES: &str = "[queues.a]\n[queues.b]\n[queues.c]\n";

impl Rig {
    async fn has_queue(&self, name: &str) -> bool {
        self.snapshot().await.unwrap().queue(name).is_some()
    }

    async fn reload_files(&self) -> Result<(u64, bool), EngineError> {
        self.reload(Candidate::Disk, "alice".into())
            .await
            .map(|reloaded| (reloaded.version, reloaded.changed))
    }
}

#[tokio::test]
async fn only_an_accepted_change_makes_a_version() {
    let mut rig = Rig::new(QUEUES);
    assert_eq!(rig.reload_files().await.unwrap(), (1, false));
    rig.edit("[queues.c]\nweight = -1\n");
    assert!(matches!(rig.reload_files().await, Err(EngineError::Config(_))));
    assert!(!rig.has_queue("root.c").await && rig.stats().refused_reload.is_some());
    rig.edit(THREE_QUEUES);
    assert_eq!(rig.reload_files().await.unwrap(), (2, true));
    assert!(rig.has_queue("root.c").await);
    let stats = rig.stats();
    assert_eq!((stats.reloads, stats.reload_failures, stats.config_version), (2, 1, 2));

    rig.restart();
    let versions = rig.config_versions().await.unwrap();
    assert_eq!(
        versions.iter().map(|kept| (kept.number, &*kept.by)).collect::<Vec<_>>(),
        [(2, "alice"), (1, "start")]
    );
    rig.edit("broken [");
    rig.shutdown();
    assert!(last_good_config(&rig.data()).unwrap().bundle == versions[0].bundle);
}

#[tokio::test]
async fn a_rollback_outlasts_a_restart_until_the_files_change_or_are_reloaded() {
    let mut rig = Rig::new(QUEUES);
    rig.edit(THREE_QUEUES);
    rig.reload_files().await.unwrap();
    assert_eq!(rig.reload(Candidate::Version(1), "bob".into()).await.unwrap().version, 3);
    assert!(!rig.has_queue("root.c").await);
    rig.restart();
    assert!(!rig.has_queue("root.c").await);
    assert_eq!(rig.reload_files().await.unwrap(), (4, true));
    assert!(rig.has_queue("root.c").await);

    rig.reload(Candidate::Version(1), "bob".into()).await.unwrap();
    rig.edit("[queues.d]\n");
    rig.restart();
    assert!(rig.has_queue("root.d").await);
    assert!(matches!(
        rig.reload(Candidate::Version(99), "bob".into()).await,
        Err(EngineError::Refused(crate::ErrorKind::NotFound, _))
    ));
}

#[tokio::test]
async fn old_versions_are_dropped() {
    let mut rig = Rig::with(QUEUES, |config| config.history.max_config_versions = 2);
    for toml in [THREE_QUEUES, QUEUES] {
        rig.edit(toml);
        rig.restart();
    }
    assert_eq!(
        rig.config_versions().await.unwrap().iter().map(|kept| kept.number).collect::<Vec<_>>(),
        [3, 2]
    );
}

#[tokio::test]
async fn a_watched_file_is_read_again_once_for_each_change() {
    let rig = Rig::with(QUEUES, |config| config.watch = true);
    rig.edit("broken [");
    eventually("the fault is noticed", async || rig.stats().reload_failures == 1).await;
    rig.edit(THREE_QUEUES);
    eventually("the queue is there", async || rig.stats().reloads == 1).await;
    assert!(rig.has_queue("root.c").await);
    assert_eq!(rig.stats().reload_failures, 1);
}

#[tokio::test]
async fn a_dry_run_shows_what_would_start_and_changes_nothing() {
    let rig = Rig::new("[queues.a]\nmax = \"25%\"\n");
    rig.join("n1", 4, &[]).await;
    let id = rig.job("a", 6).await;
    rig.edit("[queues.a]\n");
    let dry_run = rig.dry_run(Candidate::Disk).await.unwrap();
    let [forecast] = &dry_run.apps[..] else { panic!("{:?}", dry_run.apps) };
    assert_eq!(
        (forecast.app, forecast.starting, forecast.waiting, forecast.preempted),
        (id, 3, 2, 0)
    );
    assert_eq!(rig.start_all("n1").await.len(), 1);
    assert_eq!(rig.stats().config_version, 1);
}

#[tokio::test]
async fn a_dry_run_shows_what_another_policy_would_preempt() {
    let rig = Rig::new(QUEUES);
    rig.join("n1", 4, &[]).await;
    let (first, second) = (rig.job("a", 4).await, rig.job("b", 4).await);
    let running = rig.start_all("n1").await;
    for policy in ["fair", "capacity"] {
        let slowly = "preemption = { enabled = true, max_per_round = 0.1 }";
        rig.edit(&format!("policy = \"{policy}\"\n{slowly}\n{QUEUES}"));
        let apps = rig.dry_run(Candidate::Disk).await.unwrap().apps;
        let apps: Vec<_> =
            apps.iter().map(|app| (app.app, app.starting, app.preempted, app.waiting)).collect();
        assert_eq!(apps, [(first, 0, 2, 0), (second, 2, 0, 2)], "{policy}");
    }
    assert!(rig.beat("n1", &running, &[]).await.stop.is_empty());
}

#[tokio::test]
async fn a_swap_of_the_policy_stops_nothing_and_the_counts_carry_on() {
    let rig = Rig::new(QUEUES);
    rig.join("n1", 4, &[]).await;
    rig.job("a", 100).await;
    rig.job("b", 100).await;
    let mut running = rig.start_all("n1").await;
    for (swaps, policy) in (1..).zip(["fair", "capacity", "fifo", "fair"]) {
        rig.edit(&format!("policy = \"{policy}\"\n{QUEUES}"));
        assert!(rig.reload_files().await.unwrap().1);
        let ended = (running.remove(0), 0);
        assert!(rig.beat("n1", &running, &[ended]).await.stop.is_empty());
        let reply = rig.beat("n1", &running, &[]).await;
        assert_eq!((reply.start.len(), reply.stop.len()), (1, 0));
        running.push(reply.start[0].container.id);
        let cluster = &rig.snapshot().await.unwrap().cluster;
        assert_eq!((cluster.policy, cluster.metrics.containers_allocated), (policy, 4 + swaps));
    }
}

/// Tells when its starvation analysis has begun, and stays in it until told to go on.
#[derive(Clone)]
struct Stalling {
    begun: mpsc::Sender<()>,
    go_on: Arc<Mutex<mpsc::Receiver<()>>>,
}

impl Policy for Stalling {
    fn name(&self) -> &'static str {
        "stalling"
    }

    fn rank(&self, books: &Books, child: Child, partition: PartitionId) -> Rank {
        Fifo.rank(books, child, partition)
    }

    fn preemptor(&self) -> Option<Box<dyn Preemptor>> {
        Some(Box::new(self.clone()))
    }
}

impl Preemptor for Stalling {
    fn starved(&mut self, _: &Census) -> Vec<Starved> {
        let _ = self.begun.send(());
        let _ = self.go_on.lock().unwrap().recv();
        Vec::new()
    }

    fn floors(&self, _: &Census, _: &Starved, _: &AppCensus) -> Option<Vec<Bound>> {
        None
    }
}

#[tokio::test]
async fn containers_are_granted_while_the_starvation_analysis_is_held_open() {
    let ((begun, has_begun), (go_on, told)) = (mpsc::channel(), mpsc::channel());
    let policy = Stalling { begun, go_on: Arc::new(Mutex::new(told)) };
    let folder = tempfile::tempdir().unwrap();
    let mut config = Config::from_toml(QUEUES).unwrap();
    config.node = None;
    config.cluster.settings.preemption.enabled = true;
    let engine = Engine::start(
        crate::open_store(folder.path()).unwrap(),
        Options::new(config, folder.path(), move |_| Box::new(policy.clone())),
    )
    .unwrap();
    let rig = Rig { engine, folder, adjust: |_| {} };
    rig.join("n1", 2, &[]).await;
    rig.job("a", 2).await;
    rig.job("b", 2).await;
    has_begun.recv_timeout(Duration::from_secs(60)).unwrap();

    rig.join("n2", 2, &[]).await;
    assert_eq!(rig.start_all("n2").await.len(), 2);
    assert_eq!(rig.stats().timings[Timing::Analysis].count, 0);
    drop(go_on);
    eventually("both phases are timed", async || {
        rig.stats().timings[Timing::Analysis].count > 0
            && rig.stats().timings[Timing::Update].count > 0
    })
    .await;
}

#[tokio::test]
async fn a_rollback_ends_once_the_files_say_the_same() {
    let mut rig = Rig::new(QUEUES);
    rig.edit(THREE_QUEUES);
    rig.reload_files().await.unwrap();
    rig.reload(Candidate::Version(1), "bob".into()).await.unwrap();
    for toml in [QUEUES, THREE_QUEUES] {
        rig.edit(toml);
        rig.restart();
    }
    assert!(rig.has_queue("root.c").await);
}
