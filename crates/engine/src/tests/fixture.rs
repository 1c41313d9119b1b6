//! A store and a backup of each format are committed, and every later release must open them.
//!
//! After raising the format, write the new pair with `WARPLINE_WRITE_FIXTURE=1 cargo test fixture`.
//! The old ones are never written again.

use std::path::Path;

use warpline_core::{AppState, Label, Locality, Outcome, Registration, RunState};
use warpline_store::FORMAT;

use super::*;
use crate::{LabelChange, LocalFile, back_up_state, restore_state, verify_state};

const CLUSTER: u64 = 1_700_000_000_000;
const JOB: AppId = AppId { cluster: CLUSTER, sequence: 1 };
const SPARK: AppId = AppId { cluster: CLUSTER, sequence: 2 };
const ENDED: AppId = AppId { cluster: CLUSTER, sequence: 3 };

fn fixture(format: u8) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("fixtures/format-{format}"))
}

fn start(folder: TempDir) -> Rig {
    let mut config = Config::from_toml(QUEUES).unwrap();
    config.node = None;
    config.history.max_age = Duration::MAX;
    Arc::make_mut(&mut config.cluster.types).add("gpu", "").unwrap();
    let engine = Engine::start(
        crate::open_store(&folder.path().join("data")).unwrap(),
        Options::new(config, folder.path().join("data"), fifo),
    )
    .unwrap();
    Rig { engine, folder, adjust: |_| {} }
}

fn job_spec() -> AppSpec {
    let mut job = JobSpec::new(3, SLOT.with(2, 1));
    (job.retries, job.time_limit) = (1, Some(60_000));
    let mut spec =
        AppSpec::new(User::new("alice").with_groups(vec!["science".into()]), AppKind::Job(job))
            .in_queue("a");
    (spec.name, spec.app_type, spec.tags) =
        ("training".into(), "JOB".into(), vec!["nightly".into()]);
    spec.priority = Some(7);
    spec
}

fn full_launch_spec() -> LaunchSpec {
    let (url, kind, visibility) =
        ("file:///apps/job.zip".into(), "ARCHIVE".into(), "PUBLIC".into());
    let file =
        LocalFile { url, kind, visibility, size: 12, timestamp: 34, pattern: Some(".*".into()) };
    LaunchSpec {
        commands: vec!["train".into(), "--fast".into()],
        env: [("MODE".into(), "full".into())].into(),
        cwd: Some("/home/alice".into()),
        inheritance: Default::default(),
        files: [("job".into(), file)].into(),
        service_data: [("shuffle".into(), vec![1, 2])].into(),
        tokens: [("token".into(), "AAAA".into())].into(),
        secrets: [("secret".into(), "BBBB".into())].into(),
        view_acl: Some("*".into()),
        modify_acl: Some("bob".into()),
        // Long enough to be stored in parts.
        native: (0..40_000u32).map(|byte| byte as u8).collect(),
        ..LaunchSpec::default()
    }
}

async fn write_fixture(home: &Path) {
    let rig = start(tempfile::tempdir().unwrap());
    let node = NodeSpec::new("n1:8041", SLOT.times(8).with(2, 2));
    rig.register_node(NodeRegistration::new(node)).await.unwrap();
    rig.change_labels(vec![LabelChange::Add(Label::new("ssd", true))]).await.unwrap();
    rig.submit(JOB, job_spec(), full_launch_spec()).await.unwrap();
    let master = AppSpec::new(User::new("bob"), AppKind::Managed { master: SLOT, label: None })
        .in_queue("b");
    for id in [SPARK, ENDED] {
        rig.submit(id, master.clone(), launch_spec()).await.unwrap();
    }
    let mut running = rig.start_all("n1:8041").await;
    running.sort();
    let mut registration = Registration::default();
    (registration.host, registration.rpc_port) = ("n1".into(), 4040);
    for id in [SPARK, ENDED] {
        rig.register_master(id.attempt(1), registration.clone()).await.unwrap();
    }
    rig.finish_master(ENDED.attempt(1), Outcome::Succeeded, "all done".into(), None).await.unwrap();
    rig.beat("n1:8041", &running[1..3], &[(running[0], 3), (running[3], 0)]).await;
    rig.drain_node("n1:8041".into(), None).await.unwrap();
    rig.shutdown();
    copy(&rig.data(), home);
    back_up_state(&rig.data(), fs::File::create(home.join("backup")).unwrap()).unwrap();
}

fn copy(from: &Path, to: &Path) {
    if from.is_dir() {
        fs::create_dir_all(to).unwrap();
        fs::read_dir(from)
            .unwrap()
            .flatten()
            .for_each(|entry| copy(&entry.path(), &to.join(entry.file_name())));
    } else {
        fs::copy(from, to).unwrap();
    }
}

async fn check_whole(folder: TempDir) {
    let report = verify_state(&folder.path().join("data")).unwrap();
    assert_eq!(
        (report.live_apps, report.ended_apps, report.runs, report.nodes, report.config_versions),
        (2, 1, 3, 1, 1)
    );
    let rig = start(folder);
    rig.audit().await;

    let job = rig.app(JOB).await.unwrap();
    assert_eq!((&*job.view.record.spec, &*job.view.record.queue), (&job_spec(), "root.a"));
    assert!(*job.launch == full_launch_spec());
    let runs = rig.runs(JOB, 0, 10).await.unwrap();
    let runs: Vec<_> = runs
        .iter()
        .map(|run| (run.index, run.tries, run.state, run.exit.as_ref().map(|exit| exit.code)))
        .collect();
    assert_eq!(
        runs,
        [
            (0, 1, RunState::Failed, Some(3)),
            (0, 2, RunState::Running, None),
            (1, 1, RunState::Running, None)
        ]
    );

    let spark = rig.record(SPARK).await;
    assert_eq!(spark.attempts[0].master.as_ref().map(|master| &*master.node), Some("n1:8041"));
    assert_eq!(spark.attempts[0].registration.as_ref().map(|master| master.rpc_port), Some(4040));

    let ended = rig.record(ENDED).await;
    assert_eq!(
        (ended.state, ended.outcome, &*ended.diagnostics),
        (AppState::Finished, Some(Outcome::Succeeded), "all done")
    );
    assert_eq!(ended.attempts[0].locality.get(Locality::Any, Locality::Any), Some(1));
    assert!(
        matches!(&ended.attempts[0].containers[..], [group] if group.is_master && group.size == SLOT)
    );

    assert_eq!(rig.read(|core, _| core.labels()).await.unwrap(), [Label::new("ssd", true)]);
    let first = rig.config_version(1).await.unwrap();
    assert_eq!(
        first.bundle.files().map(|(_, bytes)| bytes).collect::<Vec<_>>(),
        [QUEUES.as_bytes()]
    );
    assert!(rig.is_recovering(), "its node is waited for");
}

#[tokio::test]
async fn the_committed_stores_and_backups_open_whole() {
    if std::env::var_os("WARPLINE_WRITE_FIXTURE").is_some() && !fixture(FORMAT).exists() {
        write_fixture(&fixture(FORMAT)).await;
    }
    for format in 1..=FORMAT {
        let [copied, restored] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        copy(&fixture(format), &copied.path().join("data"));
        check_whole(copied).await;
        let backup = fs::File::open(fixture(format).join("backup")).unwrap();
        restore_state(&restored.path().join("data"), backup).unwrap();
        check_whole(restored).await;
    }
}
