//! Hadoop's records are read, served, and written back. The conformance suite does so with the real manager.

use std::collections::BTreeMap;

use tempfile::TempDir;
use warpline_config::Source;
use warpline_core::{AppId, AppState, AttemptState, Fifo, Outcome, Resources};
use warpline_engine::{Candidate, Engine, Options, open_store};
use warpline_failover::Mirror;

use super::*;
use crate::messages::{
    Deadline, LaunchContext, MasterKey, NodeId, Priority, Resource, StoredApp, StoredAttempt,
    Submission, WireContainer,
};

#[derive(Clone, Default)]
struct Znodes(BTreeMap<String, Vec<u8>>);

impl HadoopStore for Znodes {
    fn read(&self, paths: &[String]) -> Result<Vec<Option<Vec<u8>>>, String> {
        Ok(paths.iter().map(|path| self.0.get(path).cloned()).collect())
    }

    fn children(&self, path: &str) -> Result<Vec<String>, String> {
        let below = self.0.keys().filter_map(|it| it.strip_prefix(path)?.strip_prefix('/'));
        let mut names: Vec<String> =
            below.filter_map(|it| Some(it.split('/').next()?.into())).collect();
        names.dedup();
        Ok(names)
    }
}

/// A field of the submission that Warpline does not know: 19, holding "x".
const UNKNOWN_FIELD: [u8; 4] = [0x9a, 0x01, 1, b'x'];
const FAILED: Option<i32> = Some(6);
const FINISHED: Option<i32> = Some(9);

fn id(number: u32) -> AppId {
    AppId::new(now() - now() % 1_000_000_000, number)
}

fn now() -> u64 {
    warpline_service::now()
}

impl Znodes {
    fn at_epoch(epoch: i64) -> Self {
        let key = MasterKey { id: -7, secret: b"secret".into() };
        Self(BTreeMap::from([
            (VERSION.into(), READABLE.encode_to_vec()),
            (EPOCH.into(), StoredEpoch { epoch }.encode_to_vec()),
            (KEYS.into(), StoredKeys { current: Some(key), next: None }.encode_to_vec()),
        ]))
    }

    /// With an attempt for each of `ends`, and leave for two.
    fn add(&mut self, number: u32, split: usize, ends: &[Option<i32>]) {
        let size = Resource { memory: 1024, vcores: 1, others: Vec::new() };
        let submission = Submission {
            app: Some(id(number).into()),
            queue: Some("leaf".into()),
            priority: Some(Priority { value: 3 }),
            master: Some(LaunchContext { commands: vec!["./master".into()], ..Default::default() }),
            master_size: Some(size.clone()),
            max_attempts: 2,
            ..Submission::default()
        };
        let app = StoredApp {
            submitted: now() as i64,
            submission: [submission.encode_to_vec(), UNKNOWN_FIELD.into()].concat(),
            user: "ada".into(),
            deadlines: vec![Deadline { kind: 1, at: i64::MAX / 2 }],
            ..StoredApp::default()
        };
        let path = layout::app_path(id(number), split);
        for (attempt, &end) in (1..).map(|nth| id(number).attempt(nth)).zip(ends) {
            let (container, node) = (attempt.container(1).into(), NodeId::of("n1:8041"));
            let master =
                WireContainer { id: container, node, size: size.clone(), ..Default::default() };
            let (id, master, outcome) = (attempt.into(), Some(master), Some(1));
            let stored =
                StoredAttempt { id, master, end, outcome, exit_status: 1, ..Default::default() };
            self.0.insert(format!("{path}/{attempt}"), stored.encode_to_vec());
        }
        self.0.insert(path, app.encode_to_vec());
    }

    fn edit(&mut self, edits: Vec<warpline_failover::Edit>) {
        for (path, data) in edits {
            self.0.retain(|known, _| data.is_some() || !known.starts_with(&path));
            self.0.extend(data.map(|data| (path, data)));
        }
    }
}

struct Site {
    folder: TempDir,
    store: Store,
    config: Config,
}

impl Site {
    fn new() -> Self {
        Self::storing_in("hadoop")
    }

    fn storing_in(uri: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let property = |key, value| {
            format!(
                "<property><name>yarn.resourcemanager.{key}</name><value>{value}</value></property>"
            )
        };
        let keys = [
            property("recovery.enabled", "true"),
            property("fs.state-store.uri", uri),
            property(
                "scheduler.class",
                "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fair.FairScheduler",
            ),
        ];
        let write = |name, text: String| fs::write(folder.path().join(name), text).unwrap();
        write("yarn-site.xml", format!("<configuration>{}</configuration>", keys.concat()));
        write("fair-scheduler.xml", r#"<allocations><queue name="team"><queue name="leaf"/></queue><queue name="b"/></allocations>"#.into());
        let config = Config::load(&Source::HadoopDir(folder.path().into())).unwrap();
        Self { store: open_store(folder.path()).unwrap(), config, folder }
    }

    fn see_hadoop(&self, at: u64, running: u32) {
        let counts = serde_json::json!({ "appsPending": 0, "appsRunning": running });
        let seen =
            serde_json::json!({ survey::BEGAN: at, "metrics": { "clusterMetrics": counts } });
        fs::write(self.folder.path().join(SURVEY_FILE), seen.to_string()).unwrap();
    }

    fn import(&self, theirs: &Znodes) -> Result<bool> {
        import(theirs, &self.store, &self.config, self.folder.path())
    }

    /// Each application's state, and those of its attempts, once the engine has started.
    async fn states(&self, numbers: &[u32]) -> Vec<(AppState, Vec<AttemptState>)> {
        let options = Options::new(self.config.clone(), self.folder.path(), |_| Box::new(Fifo));
        let (engine, mut states) =
            (Engine::start(self.store.clone(), options).unwrap(), Vec::new());
        for &number in numbers {
            let app = engine.app(id(number)).await.unwrap().view.record;
            assert_eq!((&*app.queue, app.priority), ("root.team.leaf", 3));
            states.push((app.state, app.attempts.iter().map(|attempt| attempt.state).collect()));
        }
        engine.stop();
        states
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_application_goes_on_from_where_hadoop_left_it() {
    use AttemptState::{Failed, Finished, Launched, Scheduled};
    let (site, mut theirs) = (Site::new(), Znodes::at_epoch(5));
    let ends = [&[][..], &[FAILED, None], &[FAILED], &[FAILED, FAILED], &[FINISHED]];
    (1..).zip(ends).for_each(|(number, ends)| theirs.add(number, number as usize - 1, ends));
    assert!(site.import(&theirs).unwrap() && !site.import(&theirs).unwrap());
    assert_eq!(next_epoch(&site.store).unwrap(), 5);
    let expected = [
        (AppState::Accepted, vec![Scheduled]),
        (AppState::Accepted, vec![Failed, Launched]),
        (AppState::Accepted, vec![Failed, Scheduled]),
        (AppState::Failed, vec![Failed, Failed]),
        (AppState::Finished, vec![Finished]),
    ];
    assert_eq!(site.states(&[1, 2, 3, 4, 5]).await, expected);

    // What is written back says the same, in one place each, and nothing that was given is lost.
    theirs.edit(HadoopMirror::new(&site.store, &site.config, 0).unwrap().rewrite(&theirs).unwrap());
    assert!(!theirs.0.keys().any(|path| path.contains("HIERARCHIES")));
    let app: StoredApp = layout::read(&theirs, &layout::app_path(id(2), 0)).unwrap().unwrap();
    assert!(app.submission.windows(4).any(|field| field == UNKNOWN_FIELD));
    assert_eq!(app.deadlines[0].at, i64::MAX / 2);
    assert_eq!(theirs.0[KEYS], Znodes::at_epoch(0).0[KEYS]);
    let second = Site::new();
    assert!(second.import(&theirs).unwrap());
    assert_eq!(second.states(&[1, 2, 3, 4, 5]).await, expected);

    // Hadoop is active again, finishes one and forgets the others.
    let mut theirs = Znodes::at_epoch(7);
    theirs.add(2, 0, &[FAILED, FINISHED]);
    assert!(site.import(&theirs).unwrap());
    let ended =
        [(AppState::Finished, vec![Finished]), (AppState::Finished, vec![Failed, Finished])];
    assert_eq!(site.states(&[1, 2]).await, ended);
}

#[test]
fn a_commit_changes_only_what_it_names_and_keeps_the_launch() {
    let (site, mut theirs) = (Site::new(), Znodes::at_epoch(1));
    theirs.add(1, 0, &[None]);
    theirs.add(2, 0, &[None]);
    let mut handover = Import::read(&theirs, &site.config.cluster.types).unwrap().handover;
    handover.apps.truncate(1);
    handover.apps[0].0.queue = "root.b".into();
    let mut commit = noting(9, handover.into_records(&site.store, &site.config).unwrap());
    // As in a move, which stores no launch.
    let launches = warpline_store::Table::new("secret-launches");
    let key = commit.changes_to(launches).next().unwrap().0.to_vec();
    commit.delete(launches, key);
    let edits =
        HadoopMirror::new(&site.store, &site.config, 0).unwrap().follow(&commit, &theirs).unwrap();
    assert_eq!((edits.len(), &*edits[0].0), (3, EPOCH));
    theirs.edit(edits);
    let read = Import::read(&theirs, &site.config.cluster.types).unwrap().handover;
    let (app, launch) = &read.apps[0];
    assert_eq!((read.next_epoch, &*app.queue, &*launch.commands[0]), (9, "root.b", "./master"));
}

#[test]
fn a_booking_that_zookeeper_would_refuse_is_left_out() {
    use warpline_reservation::{Request, Reservation, ReservationId, Stage};
    let (site, theirs, size) = (Site::new(), Znodes::at_epoch(1), Resources::new(1024, 1));
    let booking = |pieces: u64| {
        let request = Request::new(0, u64::MAX, vec![Stage::new(size.clone(), 1, 1)]);
        let starts = (now()..).step_by(2).take(pieces as usize);
        let parts = starts.map(|start| (start..start + 1, size.clone())).collect();
        Reservation::of_yarn(ReservationId::new(1, pieces), "root.b", "ada", 0, request, parts)
    };
    let bookings = [10, 50_000].map(|pieces| booking(pieces).unwrap()).into();
    let (types, mut commit) = (&site.config.cluster.types, Batch::new());
    warpline_reservation::stored::replace_all(&site.store, &mut commit, bookings, types).unwrap();
    let mut mirror = HadoopMirror::new(&site.store, &site.config, 0).unwrap();
    let edits = mirror.follow(&commit, &theirs).unwrap();
    assert_eq!(Vec::from_iter(edits.iter().map(|(_, record)| record.is_some())), [true, false]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_older_store_is_not_taken_and_a_live_application_is_never_dropped() {
    let (site, mut theirs) = (Site::new(), Znodes::at_epoch(3));
    theirs.add(1, 0, &[None]);
    let mut broken = theirs.clone();
    let record =
        |end| StoredApp { submission: vec![0xff], end, ..Default::default() }.encode_to_vec();
    broken.0.insert(layout::app_path(id(2), 0), record(None));
    let refusal = site.import(&broken).unwrap_err().to_string();
    assert!(refusal.contains(&id(2).to_string()) && refusal.contains("preflight"), "{refusal}");
    broken.0.insert(layout::app_path(id(2), 0), record(Some(8)));
    assert!(Site::new().import(&broken).unwrap());

    // This store has served since that application was submitted.
    tokio::time::sleep(Duration::from_millis(2)).await;
    site.states(&[]).await;
    assert!(matches!(site.import(&theirs), Err(SwitchError::TwoHistories)));
    assert!(!site.import(&Znodes::at_epoch(3)).unwrap());
    site.see_hadoop(1, 1);
    assert!(matches!(site.import(&theirs), Err(SwitchError::TwoHistories)));

    // Seeing Hadoop active settles it, even where a formatted store has come to the same epoch.
    for number in [2, 3] {
        theirs.add(number, 0, &[None]);
        site.see_hadoop(now() + 1000, 1);
        assert!(site.import(&theirs).unwrap() && !site.import(&theirs).unwrap());
    }
    assert_eq!(site.states(&[1, 3]).await[1].0, AppState::Accepted);
}

#[test]
fn applications_that_were_seen_but_are_stored_out_of_reach_stop_the_takeover() {
    let site = Site::storing_in("hdfs://names/rmstore");
    let start = || take_over(&site.store, &site.config, site.folder.path(), None);
    site.see_hadoop(now(), 1);
    assert!(start().unwrap_err().to_string().contains("cannot read hdfs://names/rmstore"));
    site.see_hadoop(now(), 0);
    start().unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn an_empty_folder_takes_a_store_of_files_by_their_latest_whole_versions() {
    let (site, mut before, mut after) = (Site::new(), Znodes::at_epoch(2), Znodes::at_epoch(2));
    before.add(1, 0, &[None]);
    after.add(1, 0, &[FINISHED]);
    let root = site.folder.path().join("hadoop/FSRMStateRoot");
    for (znodes, ending) in [(&before, ""), (&after, ".new"), (&before, ".tmp"), (&before, ".crc")]
    {
        for (path, data) in &znodes.0 {
            let file = match path.split('/').collect::<Vec<_>>()[..] {
                [KEYS] => root.join(KEYS).join(format!("AMRMTokenSecretManagerNode{ending}")),
                [APPS, app] => root.join(path).join(format!("{app}{ending}")),
                _ => root.join(format!("{path}{ending}")),
            };
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, data).unwrap();
        }
    }
    let read = Import::read(&Files::under(root.parent().unwrap()), &site.config.cluster.types);
    assert_eq!(read.unwrap().handover.apps[0].0.outcome, Some(Outcome::Succeeded));
    take_over(&site.store, &site.config, site.folder.path(), None).unwrap();
    assert_eq!(site.states(&[1]).await, [(AppState::Finished, vec![AttemptState::Finished])]);
    let keys = master_keys::stored(&site.store, settings(&site.config).token_algorithm);
    assert_eq!(keys.unwrap().unwrap().current.unwrap().id, -7);
}

#[tokio::test(flavor = "multi_thread")]
async fn stored_queues_outlast_reloads_and_edits_while_the_files_name_their_store() {
    let folder = tempfile::tempdir().unwrap();
    let queues = |name: &str| {
        let key = |rest: &str| format!("yarn.scheduler.capacity.root.{rest}");
        BTreeMap::from([
            (key("queues"), name.into()),
            (key(&format!("{name}.capacity")), "100".into()),
        ])
    };
    let write = |file: &str, keys: BTreeMap<String, String>| {
        let each = keys.iter().map(|(key, value)| {
            format!("<property><name>{key}</name><value>{value}</value></property>")
        });
        let text = format!("<configuration>{}</configuration>", each.collect::<String>());
        fs::write(folder.path().join(file), text).unwrap();
    };
    let name_store = |store: &str| {
        let keys = "ha.enabled=true ha.rm-ids=a,b ha.id=a hostname.a=127.0.0.1 hostname.b=127.0.0.2 \
                    cluster-id=c zk-address=127.0.0.1:1 recovery.enabled=true store.class=ZKRMStateStore";
        let keys = keys.split_whitespace().filter_map(|it| it.split_once('='));
        let keys = keys.map(|(key, value)| (format!("yarn.resourcemanager.{key}"), value.into()));
        write("yarn-site.xml", keys.chain([(QUEUE_STORE.into(), store.into())]).collect());
    };
    let load = || Config::load(&Source::HadoopDir(folder.path().into())).unwrap();
    let store = open_store(folder.path()).unwrap();
    let start = || {
        Engine::start(store.clone(), Options::new(load(), folder.path(), |_| Box::new(Fifo)))
            .unwrap()
    };
    let has =
        async |engine: &Engine, queue| engine.snapshot().await.unwrap().queue(queue).is_some();
    name_store("zk");
    write("capacity-scheduler.xml", queues("old"));
    let engine = start();
    let stored = Candidate::Bundle(load().bundle.with_capacity_file(&queues("stored")));
    engine.reload(stored, "ada".into()).await.unwrap();
    engine.reload(Candidate::Disk, "ada".into()).await.unwrap();
    assert!(has(&engine, "root.stored").await);
    engine.stop();

    write("capacity-scheduler.xml", queues("edited"));
    let engine = start();
    assert!(has(&engine, "root.stored").await);
    name_store("file");
    engine.reload(Candidate::Disk, "ada".into()).await.unwrap();
    assert!(has(&engine, "root.edited").await);
    engine.stop();
}
