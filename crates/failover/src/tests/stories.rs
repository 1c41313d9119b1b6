//! What a member does when it finds something that it did not expect.

use std::net::TcpListener;
use std::time::{Duration, Instant};

use crossbeam_channel::Sender;
use prost::Message;
use warpline_store::{Batch, Store, StoreError};

use super::world::{HISTORY, LIVE, Process, contents, empty_store, essentials, settings};
use super::zookeeper::{ANSWERED, Simulated};
use crate::election::Reach;
use crate::error::Halt;
use crate::layout::Claim;
use crate::{FailoverError, Manager, Member, Settings, leave};

const LOCK: &str = "/yarn-leader-election/c/ActiveStandbyElectorLock";
const BREADCRUMB: &str = "/yarn-leader-election/c/ActiveBreadCrumb";

struct Stage {
    zookeeper: Simulated,
    now: Instant,
    reach: Reach,
}

impl Stage {
    fn new() -> Self {
        Self { zookeeper: Simulated::default(), now: Instant::now(), reach: Reach::Open }
    }

    fn start_with(&self, settings: Settings, store: &Store) -> Process {
        Process::start(self.zookeeper.connect(|| ANSWERED), store, settings)
    }

    fn start(&self, id: &str, store: &Store) -> Process {
        self.start_with(settings(id), store)
    }

    fn stop(&self, process: Process) {
        self.zookeeper.tree().expire(process.session());
    }

    /// Ten seconds pass. Returns which are then active, or the first refusal to go on.
    fn settle<const N: usize>(
        &mut self,
        mut all: [&mut Process; N],
    ) -> Result<[bool; N], FailoverError> {
        for _ in 0..50 {
            self.now += Duration::from_millis(200);
            for process in &mut all {
                if let Err(Halt::Fatal(error)) = process.step(&|_| self.reach, self.now) {
                    return Err(error);
                }
            }
        }
        Ok(all.map(|process| process.term.is_some()))
    }

    /// `rm1` is active and has committed something, and `rm2` follows.
    fn with_pair() -> (Self, [Store; 2], [Process; 2]) {
        let (mut stage, stores) = (Self::new(), [store_with("first"), empty_store()]);
        let [mut one, mut two] = [stage.start("rm1", &stores[0]), stage.start("rm2", &stores[1])];
        assert_eq!(stage.settle([&mut two, &mut one]).unwrap(), [false, true]);
        commit(&mut one, "second");
        stage.settle([&mut one, &mut two]).unwrap();
        assert_eq!(keys(&stores[1]), "first second");
        (stage, stores, [one, two])
    }
}

fn putting(key: &str) -> Batch {
    let mut batch = Batch::new();
    [LIVE, HISTORY].into_iter().for_each(|table| batch.put(table, key, "value"));
    batch
}

fn store_with(key: &str) -> Store {
    let store = empty_store();
    store.write(putting(key)).unwrap();
    store
}

fn commit(process: &mut Process, key: &str) {
    let mut batch = putting(key);
    assert!(process.append(&mut batch));
    process.replica.store.write(batch).unwrap();
}

/// Those that both tables have.
fn keys(store: &Store) -> String {
    assert_eq!(contents(store, LIVE), contents(store, HISTORY));
    String::from_utf8(Vec::from_iter(contents(store, LIVE).into_keys()).join(&b' ')).unwrap()
}

fn is_foreign<T>(outcome: Result<T, FailoverError>) -> bool {
    matches!(outcome, Err(FailoverError::ForeignStore { .. }))
}

#[test]
fn a_closed_port_frees_the_lock_only_if_it_was_seen_open() {
    let (mut stage, _, [mut one, mut two]) = Stage::with_pair();
    stage.reach = Reach::Silent;
    assert_eq!(stage.settle([&mut one, &mut two]).unwrap(), [true, false]);
    // A firewall now rejects both ways: the lock moves once, and stays.
    stage.reach = Reach::Refused;
    for _ in 0..2 {
        assert_eq!(stage.settle([&mut one, &mut two]).unwrap(), [false, true]);
    }
    assert_eq!(stage.zookeeper.tree().znodes["/warpline/c/term"].version, 2);
}

#[test]
fn a_restarted_member_does_not_wait_for_its_last_session_but_a_namesake_does() {
    let (mut stage, stores, [mut one, _two]) = Stage::with_pair();
    let elsewhere = Settings { machine: "another".into(), ..settings("rm1") };
    let mut namesake = stage.start_with(elsewhere, &empty_store());
    assert_eq!(stage.settle([&mut one, &mut namesake]).unwrap(), [true, false]);
    assert!(namesake.not_ready.unwrap().contains("is the member rm1 already"));
    assert_eq!(stage.settle([&mut stage.start("rm1", &stores[0])]).unwrap(), [true]);
    assert!(!one.append(&mut Batch::new()));
}

#[test]
fn a_store_with_other_state_is_left_alone_unless_it_is_to_replace_the_log() {
    let (mut stage, stores, [one, mut two]) = Stage::with_pair();
    stage.stop(one);
    // It has been a single server meanwhile.
    leave(&stores[0]).unwrap();
    stores[0].write(putting("alone")).unwrap();
    assert!(is_foreign(stage.settle([&mut stage.start("rm1", &stores[0])])));
    assert_eq!(keys(&stores[0]), "alone first second");

    assert_eq!(stage.settle([&mut two]).unwrap(), [true]);
    commit(&mut two, "given up");
    let replacing = |id| Settings { replaces_log: true, ..settings(id) };
    let mut one = stage.start_with(replacing("rm1"), &stores[0]);
    assert_eq!(stage.settle([&mut one, &mut two]).unwrap(), [false, true]);
    stage.stop(two);
    assert_eq!(stage.settle([&mut one]).unwrap(), [true]);
    // The flag does no harm where it has been left in by mistake.
    let mut two = stage.start_with(replacing("rm2"), &stores[1]);
    assert_eq!(stage.settle([&mut one, &mut two]).unwrap(), [true, false]);
    assert_eq!(keys(&stores[1]), "alone first second");
}

#[test]
fn when_zookeeper_has_lost_everything_the_store_that_has_most_begins_a_new_log() {
    let (mut stage, stores, [mut one, _]) = Stage::with_pair();
    commit(&mut one, "third");
    stage.zookeeper.tree().znodes.clear();
    let [mut one, mut two] = [stage.start("rm1", &stores[0]), stage.start("rm2", &stores[1])];
    let mut three = stage.start("rm3", &empty_store());
    assert_eq!(stage.settle([&mut three, &mut two, &mut one]).unwrap(), [false, false, true]);
    assert_eq!([keys(&stores[1]), keys(&three.replica.store)], ["first second third"; 2]);
}

#[test]
fn a_store_that_is_ahead_of_zookeeper_is_not_overwritten() {
    let (mut stage, stores, [mut one, mut two]) = Stage::with_pair();
    let earlier = stage.zookeeper.tree().znodes.clone();
    commit(&mut one, "third");
    stage.zookeeper.tree().znodes = earlier;
    stage.stop(one);
    assert_eq!(stage.settle([&mut two]).unwrap(), [true]);
    commit(&mut two, "other");
    assert!(is_foreign(stage.settle([&mut stage.start("rm1", &stores[0])])));
    assert_eq!(keys(&stores[0]), "first second third");
}

#[test]
fn the_log_is_kept_for_an_absent_member_up_to_the_limit() {
    let (mut stage, stores, [mut one, two]) = Stage::with_pair();
    stage.stop(two);
    let mut entries_after = |commits: std::ops::Range<usize>| {
        commits.for_each(|number| commit(&mut one, &number.to_string()));
        stage.settle([&mut one]).unwrap();
        stage.zookeeper.tree().znodes.keys().filter(|path| path.contains("/log/")).count()
    };
    assert_eq!([entries_after(0..20), entries_after(20..40)], [21, 1]);
    stage.settle([&mut one, &mut stage.start("rm2", &stores[1])]).unwrap();
    assert_eq!(keys(&stores[1]), keys(&stores[0]));
}

#[test]
fn no_member_takes_over_from_hadoop_while_that_has_live_applications() {
    const APPS: &str = "/rmstore/ZKRMStateRoot/RMAppRoot";
    const FINISHED: &[u8] = &[5 << 3, 8];
    let mut stage = Stage::new();
    let (zookeeper, mut one) = (stage.zookeeper.clone(), stage.start("rm1", &empty_store()));
    let mut refusal = |one: &mut Process| {
        assert_eq!(stage.settle([one]).unwrap()[0], one.not_ready.is_none());
        one.not_ready.clone().unwrap_or_default()
    };
    let hadoops = Claim { cluster: "c".into(), member: "rm2".into(), is_warpline: false };
    for path in [LOCK, BREADCRUMB] {
        zookeeper.tree().put(path, &hadoops.encode_to_vec());
    }
    assert!(refusal(&mut one).contains("Hadoop's manager is the active one"));
    zookeeper.tree().znodes.remove(LOCK);
    assert!(refusal(&mut one).contains("its store is not in ZooKeeper"));

    zookeeper.tree().put("/rmstore/ZKRMStateRoot/EpochNode", &[8, 1]);
    let live =
        [format!("{APPS}/application_1_0002"), format!("{APPS}/HIERARCHIES/1/application_1_000/3")];
    zookeeper.tree().put(&format!("{APPS}/application_1_0001"), FINISHED);
    live.iter().for_each(|path| zookeeper.tree().put(path, &[8, 1]));
    assert!(refusal(&mut one).contains("(2, such as application_1_0002)"));
    zookeeper.tree().put(&live[0], FINISHED);
    assert!(refusal(&mut one).contains("(1, such as application_1_0003)"));
    zookeeper.tree().put(&live[1], FINISHED);
    let latch = "/yarn-leader-election/c/_c_1-latch-0000000001";
    zookeeper.tree().put(latch, b"rm2");
    assert!(refusal(&mut one).contains("Curator"));
    zookeeper.tree().znodes.remove(latch);
    assert_eq!(refusal(&mut one), "");
}

/// Hands the test its store while it is active.
struct Telling(&'static str, Sender<(&'static str, Option<Store>)>);

impl Manager for Telling {
    fn activate(&mut self, store: Store, _: &crate::HeldZnodes) -> Result<(), String> {
        self.1.send((self.0, Some(store))).map_err(|error| error.to_string())
    }

    fn deactivate(&mut self) {
        self.1.send((self.0, None)).unwrap();
    }
}

#[test]
fn members_hand_over_and_the_store_of_an_ended_term_takes_nothing() {
    let (zookeeper, folder) = (Simulated::default(), tempfile::tempdir().unwrap());
    let (tell, told) = crossbeam_channel::unbounded();
    let next = || told.recv_timeout(Duration::from_secs(300)).unwrap();
    let start = |id: &'static str| {
        let (zookeeper, mut manager) = (zookeeper.clone(), Telling(id, tell.clone()));
        let port = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", port.local_addr().unwrap());
        let store = Store::open(folder.path().join(id)).unwrap();
        store.write(if id == "rm1" { putting("first") } else { Batch::new() }).unwrap();
        let connect = Box::new(move || Ok(zookeeper.connect(|| ANSWERED)));
        let member = Member::on(connect, Settings { url, ..settings(id) }, store, essentials);
        (member.control(), std::thread::spawn(move || member.run(&mut manager).unwrap()), port)
    };
    let one = start("rm1");
    let first = next().1.unwrap();
    let two = start("rm2");
    first.write(putting("second")).unwrap();
    while !two.0.status().members.iter().any(|it| it.id == "rm2" && it.is_ready) {
        assert!(!two.1.is_finished());
        std::thread::sleep(Duration::from_millis(10));
    }

    one.0.hand_over();
    let [("rm1", None), ("rm2", Some(second))] = [next(), next()] else { panic!("no handover") };
    assert!(matches!(first.write(putting("late")), Err(StoreError::Closed)));
    second.write(putting("third")).unwrap();

    two.0.stop();
    let [("rm2", None), ("rm1", Some(third))] = [next(), next()] else { panic!("no handover") };
    assert_eq!(keys(&third), "first second third");
    one.0.stop();
    [one.1, two.1].into_iter().for_each(|thread| thread.join().unwrap());
    assert!(!zookeeper.tree().znodes.contains_key(LOCK));
}

/// Tells, when it is deactivated, whether the lock is still held.
struct Failing(Simulated, Store, Option<bool>);

impl Manager for Failing {
    fn activate(&mut self, _: Store, _: &crate::HeldZnodes) -> Result<(), String> {
        self.1.close();
        Ok(())
    }

    fn deactivate(&mut self) {
        self.2 = Some(self.0.tree().znodes.contains_key(LOCK));
    }
}

#[test]
fn an_active_whose_disk_fails_gives_up_the_lock_before_it_waits_for_anything() {
    let (zookeeper, folder) = (Simulated::default(), tempfile::tempdir().unwrap());
    let store = Store::open(&folder).unwrap();
    store.write(putting("first")).unwrap();
    let mut manager = Failing(zookeeper.clone(), store.clone(), None);
    let connect = Box::new(move || Ok(zookeeper.connect(|| ANSWERED)));
    let outcome = Member::on(connect, settings("rm1"), store, essentials).run(&mut manager);
    assert!(matches!(outcome, Err(FailoverError::Store(StoreError::Closed))));
    assert_eq!(manager.2, Some(false));
}
