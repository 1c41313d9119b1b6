use std::io::Seek;

use warpline_core::{AllocateRequest, AppState, AskUpdate, Label, Outcome, Registration, Rejected};

use super::*;
use crate::{Candidate, EngineError, LabelChange, latest_backup, restore_state, verify_state};

fn patient(config: &mut Config) {
    config.liveness.recovery_wait = Duration::from_secs(3600);
}

#[tokio::test]
async fn nothing_is_granted_until_the_known_nodes_have_reported_their_containers() {
    let mut rig = Rig::with(QUEUES, patient);
    rig.join("n1", 2, &[]).await;
    let running_job = rig.job("a", 2).await;
    let running = rig.start_all("n1").await;
    rig.join("n2", 1, &[]).await;
    let delay = rig.record(running_job).await.attempts[0].first_container_delay;

    rig.restart();
    rig.job("a", 1).await;
    rig.join("n2", 1, &[]).await;
    assert!(rig.is_recovering() && rig.start_all("n2").await.is_empty());
    rig.join("n1", 2, &running).await;
    assert!(!rig.is_recovering());
    let granted = rig.start_all("n2").await;
    assert!(
        matches!(&granted[..], [id] if id.to_string().starts_with("container_e01_")),
        "{granted:?}"
    );

    let reply = rig.beat("n1", &[], &[(running[0], 0), (running[1], 0)]).await;
    assert!(reply.start.is_empty() && reply.stop.is_empty());
    let record = rig.record(running_job).await;
    assert_eq!(
        (record.state, record.attempts[0].first_container_delay),
        (AppState::Finished, delay)
    );
    assert_eq!(rig.snapshot().await.unwrap().cluster.metrics.first_container_delay.count(), 1);
}

#[tokio::test]
async fn a_node_that_never_returns_is_waited_for_only_so_long() {
    let mut rig = Rig::new(&format!(
        "scheduler = {{ recovery_wait = \"100ms\", master_expiry = \"200ms\" }}\n{QUEUES}"
    ));
    rig.join("gone", 1, &[]).await;
    let id = rig.job("a", 1).await;
    rig.start_all("gone").await;
    rig.restart();
    rig.join("n2", 1, &[]).await;
    eventually("the run is started again", async || rig.runs(id, 0, 1).await.unwrap().len() == 2)
        .await;
}

#[tokio::test]
async fn a_master_registers_again_and_keeps_its_attempt_and_containers() {
    let mut rig = Rig::with(QUEUES, patient);
    rig.join("n1", 4, &[]).await;
    let attempt =
        rig.submit_kind("a", AppKind::Managed { master: SLOT, label: None }).await.attempt(1);
    let mut running = rig.start_all("n1").await;
    rig.register_master(attempt, Registration::default()).await.unwrap();
    let mut request = AllocateRequest::default();
    request.asks.push(AskUpdate::new(1, SLOT, 2));
    running.extend(
        rig.allocate(attempt, request).await.unwrap().granted.iter().map(|granted| granted.id),
    );

    rig.restart();
    rig.join("n1", 4, &running).await;
    let refusal = rig.allocate(attempt, AllocateRequest::default()).await;
    assert!(matches!(refusal, Err(EngineError::Rejected(Rejected::NotRegistered(_)))));
    rig.register_master(attempt, Registration::default()).await.unwrap();
    let view = rig.app(attempt.app).await.unwrap().view;
    assert_eq!((view.usage.containers, view.record.attempts.len()), (3, 1));
    rig.audit().await;
}

#[tokio::test]
async fn huge_diagnostics_are_cut_and_the_final_state_survives() {
    let mut rig = Rig::new(QUEUES);
    let attempt = rig.submit_kind("a", AppKind::Unmanaged).await.attempt(1);
    rig.register_master(attempt, Registration::default()).await.unwrap();
    rig.finish_master(attempt, Outcome::Failed, "é".repeat(10 << 20), None).await.unwrap();
    let before = rig.record(attempt.app).await;
    rig.restart();
    let record = rig.record(attempt.app).await;
    assert!(record == before);
    assert_eq!((record.state, record.outcome), (AppState::Finished, Some(Outcome::Failed)));
    assert!(
        (60_000..=64 << 10).contains(&record.diagnostics.len()),
        "{}",
        record.diagnostics.len()
    );
}

#[tokio::test]
async fn applications_come_back_in_the_queue_they_were_in_and_the_metrics_agree() {
    let mut rig = Rig::with(QUEUES, patient);
    rig.join("n1", 4, &[]).await;
    let moved = rig.job("a", 2).await;
    rig.edit(&format!("{QUEUES}[queues.added]\n"));
    rig.reload(Candidate::Disk, "test".into()).await.unwrap();
    let newcomer = rig.job("added", 1).await;
    rig.move_app(moved, None, "b".into()).await.unwrap();
    let running = rig.start_all("n1").await;
    let picture = async |rig: &Rig| {
        let snapshot = rig.snapshot().await.unwrap();
        let queues =
            ["root", "root.a", "root.b", "root.added"].map(|name| snapshot.queue(name).unwrap());
        queues.map(|queue| (queue.apps, queue.partitions[0].usage.clone()))
    };
    let before = picture(&rig).await;
    assert_eq!(
        before.each_ref().map(|(apps, usage)| (apps.live, usage.containers)),
        [(2, 3), (0, 0), (1, 2), (1, 1)]
    );

    // The second time, the added queue has gone from the file, and comes back to drain.
    for toml in [format!("{QUEUES}[queues.added]\n"), QUEUES.to_owned()] {
        rig.edit(&toml);
        rig.restart();
        rig.join("n1", 4, &running).await;
        assert_eq!(&*rig.record(moved).await.queue, "root.b");
        assert_eq!(&*rig.record(newcomer).await.queue, "root.added");
        assert_eq!(picture(&rig).await, before);
    }
}

#[tokio::test]
async fn labels_and_a_resize_outlast_a_restart() {
    let mut rig = Rig::new(QUEUES);
    rig.join("n1:1", 1, &[]).await;
    let set = LabelChange::Set { node: "n1".into(), label: "ssd".into() };
    rig.change_labels(vec![LabelChange::Add(Label::new("ssd", false)), set]).await.unwrap();
    rig.resize_node("n1:1".into(), SLOT.times(5), None).await.unwrap();
    assert_eq!(rig.beat("n1:1", &[], &[]).await.capacity, Some(SLOT.times(5)));
    rig.restart();
    rig.join("n1:1", 1, &[]).await;
    let snapshot = rig.snapshot().await.unwrap();
    assert_eq!((&*snapshot.nodes[0].label, &snapshot.nodes[0].capacity), ("ssd", &SLOT.times(5)));
    assert_eq!(snapshot.cluster.partitions[1].label, Label::new("ssd", false));
}

#[tokio::test]
async fn custom_resources_are_stored_by_name() {
    fn declare(config: &mut Config, names: &[&str]) {
        let types = Arc::make_mut(&mut config.cluster.types);
        for name in names {
            types.add(name, "").unwrap();
        }
    }
    let mut rig = Rig::with(QUEUES, |config| declare(config, &["gpu", "fpga"]));
    let with_gpu = rig.submit_kind("a", AppKind::Job(JobSpec::new(1, SLOT.with(2, 5)))).await;
    let with_fpga = rig.submit_kind("a", AppKind::Job(JobSpec::new(1, SLOT.with(3, 1)))).await;
    rig.adjust = |config| declare(config, &["tape", "disk", "gpu"]);
    rig.restart();
    assert_eq!(
        rig.record(with_gpu).await.spec.kind,
        AppKind::Job(JobSpec::new(1, SLOT.with(4, 5)))
    );
    let record = rig.record(with_fpga).await;
    assert!(record.state == AppState::Killed && record.diagnostics.contains("fpga"), "{record:?}");
}

#[tokio::test]
async fn a_backup_of_a_running_engine_restores_what_it_held() {
    let mut rig = Rig::new(QUEUES);
    let (live, ended) = (rig.job("a", 1).await, rig.job("b", 1).await);
    rig.kill(ended, "no longer needed".into()).await.unwrap();
    let (backup, report) = (rig.back_up_state().await.unwrap(), rig.verify_state().await.unwrap());
    let records = (rig.record(live).await, rig.record(ended).await);
    rig.restart();
    let (later, epoch) = (rig.job("a", 1).await, rig.epoch());
    assert!(verify_state(&rig.data()).unwrap_err().is_store_in_use());
    rig.shutdown();

    assert_eq!(restore_state(&rig.data(), backup).unwrap().0, report);
    assert_eq!(verify_state(&rig.data()).unwrap(), report);
    rig.restart();
    assert_eq!((rig.record(live).await, rig.record(ended).await), records);
    assert!(rig.app(later).await.is_err() && rig.epoch() > epoch);
}

#[tokio::test]
async fn restoring_one_backup_again_and_again_repeats_no_id() {
    let mut rig = Rig::new(QUEUES);
    let mut last = (rig.job("a", 1).await.sequence, rig.epoch());
    let mut backup = rig.back_up_state().await.unwrap();
    for is_damaged in [false, false, true] {
        rig.shutdown();
        if is_damaged {
            fs::write(rig.data().join("store/stamp"), "").unwrap();
        }
        backup.rewind().unwrap();
        restore_state(&rig.data(), &backup).unwrap();
        rig.restart();
        let next = (rig.job("a", 1).await.sequence, rig.epoch());
        assert!((next.0 > last.0 || is_damaged) && next.1 > last.1, "{next:?} after {last:?}");
        last = next;
    }
}

#[tokio::test]
async fn regular_backups_follow_changes_and_only_the_last_three_stay() {
    let rig = Rig::new(&format!("history.backup_interval = \"1ms\"\n{QUEUES}"));
    let folder = rig.data().join("backups");
    fs::create_dir_all(&folder).unwrap();
    for name in ["auto-2001", "auto-2002", "auto-2003", "mine"] {
        fs::write(folder.join(name).with_extension("backup"), "").unwrap();
    }
    rig.job("a", 1).await;
    eventually("the job is in a backup", async || {
        let (backup, elsewhere) =
            (latest_backup(&rig.data()).unwrap(), tempfile::tempdir().unwrap());
        let restored = fs::File::open(backup).map(|backup| restore_state(elsewhere.path(), backup));
        matches!(restored, Ok(Ok((report, _))) if report.live_apps == 1)
    })
    .await;
    rig.shutdown();
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 4);
    let latest = latest_backup(&rig.data()).unwrap().metadata().unwrap();
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&latest) & 0o777, 0o600);
    assert!(folder.join("mine.backup").exists() && !folder.join("auto-2001.backup").exists());
}
