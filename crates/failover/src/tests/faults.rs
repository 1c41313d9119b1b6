//! Three members from a seed. Any request may be lost, lose its reply, find its session expired or
//! be its process's last, and the others act between any two. `WARPLINE_SEEDS` names more seeds.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use fastrand::Rng;
use warpline_store::{Batch, Store};

use super::world::{
    Contents, HISTORY, IDS, LIMITS, LIVE, Process, contents, empty_store, settings,
};
use super::zookeeper::{ANSWERED, Fate, Simulated};
use crate::election::Reach;
use crate::ensemble::Fault;
use crate::error::Halt;
use crate::layout::Progress;

const STEPS: usize = 400;
/// The record that names the last commit in a store.
const SERIAL: &[u8] = b"serial";

/// A commit that was tried: the one before it, and what the two tables then hold.
type Tried = (usize, [Contents; 2]);

struct Books {
    random: Rng,
    now: Instant,
    tried: Vec<Tried>,
    acknowledged: usize,
    has_faults: bool,
    seen: BTreeMap<&'static str, u64>,
}

struct Machine {
    store: Store,
    process: Option<Process>,
}

struct World {
    zookeeper: Simulated,
    machines: [Mutex<Machine>; 3],
    is_running: [AtomicBool; 3],
    books: Mutex<Books>,
}

fn serial_of(store: &Store) -> usize {
    store.get(LIVE, SERIAL).unwrap().map_or(0, |it| usize::from_be_bytes(it.try_into().unwrap()))
}

impl Books {
    fn descends_from(&self, mut serial: usize, earlier: usize) -> bool {
        while serial > earlier {
            serial = self.tried[serial].0;
        }
        serial == earlier
    }

    fn count(&mut self, what: &'static str) {
        *self.seen.entry(what).or_default() += 1;
    }

    /// Some changes to what the store holds, which now and then need several parts.
    fn next_commit(&mut self, store: &Store) -> (usize, Batch) {
        let (before, serial, mut batch) = (serial_of(store), self.tried.len(), Batch::new());
        let mut after = self.tried[before].1.clone();
        for _ in 0..self.random.usize(1..4) {
            let (table, key) = (self.random.usize(..2), vec![self.random.u8(..12)]);
            let length = if self.random.u8(..8) == 0 { 600 } else { 30 };
            let value = vec![self.random.u8(..); self.random.usize(..length)];
            if self.random.u8(..4) == 0 {
                batch.delete([LIVE, HISTORY][table], &key);
                after[table].remove(&key);
            } else {
                batch.put([LIVE, HISTORY][table], &key, value.clone());
                after[table].insert(key, value);
            }
        }
        batch.put(LIVE, SERIAL, serial.to_be_bytes());
        after[0].insert(SERIAL.into(), serial.to_be_bytes().into());
        self.tried.push((before, after));
        (serial, batch)
    }

    /// The store is as some commit left it, which is this one or comes after it.
    fn check(&self, store: &Store, acknowledged: usize) {
        let (serial, progress) = (serial_of(store), Progress::load(store).unwrap());
        assert!(self.descends_from(serial, acknowledged), "commit {acknowledged} is lost");
        let [live, history] = &self.tried[serial].1;
        assert!(contents(store, LIVE) == *live && !progress.is_unfinished);
        let kept = contents(store, HISTORY);
        assert!(kept.iter().all(|(key, value)| history.get(key) == Some(value)));
        assert!(progress.is_abridged || kept == *history);
    }
}

impl World {
    fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap()
    }

    /// True once in so many times, while there are faults.
    fn befalls(&self, once_in: u32) -> bool {
        let mut books = self.books();
        books.has_faults && books.random.u32(..once_in) == 0
    }

    fn fate(self: &Arc<Self>, index: usize) -> Fate {
        if self.is_running[index].load(Relaxed) {
            // Sometimes for as long as a paused process would be away.
            let turns = if self.befalls(300) { 40 } else { usize::from(self.befalls(12)) };
            (0..turns).for_each(|_| self.let_one_act());
        }
        let arrives = self.is_running[index].load(Relaxed) && self.befalls(2);
        if self.befalls(400) {
            self.is_running[index].store(false, Relaxed);
        }
        if !self.is_running[index].load(Relaxed) {
            return Fate { arrives, fault: Some(Fault::Ended("the process was killed".into())) };
        }
        if self.befalls(60) { Fate { arrives, fault: Some(Fault::Lost) } } else { ANSWERED }
    }

    fn let_one_act(self: &Arc<Self>) {
        let index = self.books().random.usize(..IDS.len());
        // One that is in the middle of a request cannot.
        if let Ok(mut machine) = self.machines[index].try_lock() {
            self.act(index, &mut machine);
        }
        if self.befalls(100) {
            let mut tree = self.zookeeper.tree();
            let session = self.books().random.choice(&tree.sessions).copied();
            session.into_iter().for_each(|session| tree.expire(session));
        }
    }

    fn act(self: &Arc<Self>, index: usize, machine: &mut Machine) {
        self.books().now += Duration::from_millis(100);
        let (now, acknowledged) = Some(self.books()).map(|it| (it.now, it.acknowledged)).unwrap();
        let Some(process) = &mut machine.process else {
            if !self.is_running[index].load(Relaxed) && self.books().has_faults && !self.befalls(12)
            {
                return;
            }
            self.is_running[index].store(true, Relaxed);
            let world = Arc::downgrade(self);
            let session = self.zookeeper.connect(move || world.upgrade().unwrap().fate(index));
            machine.process = Some(Process::start(session, &machine.store, settings(IDS[index])));
            return;
        };
        if process.term.is_some() && self.befalls(2) {
            self.commit(index, process);
        } else {
            let probe = |url: &str| {
                let is_running =
                    self.is_running[IDS.iter().position(|id| *id == url).unwrap()].load(Relaxed);
                if is_running && !self.befalls(60) { Reach::Open } else { Reach::Refused }
            };
            match process.step(&probe, now) {
                Ok(true) => {
                    let mut books = self.books();
                    books.check(&machine.store, acknowledged);
                    let is_abridged = Progress::load(&machine.store).unwrap().is_abridged;
                    books.count(if is_abridged { "terms from a snapshot" } else { "other terms" });
                }
                Ok(false) | Err(Halt::ZooKeeper(Fault::Lost | Fault::Conflict(_))) => {}
                Err(Halt::ZooKeeper(Fault::Ended(_))) => machine.process = None,
                Err(halt) => panic!("{halt:?}"),
            }
        }
        if !self.is_running[index].load(Relaxed) {
            machine.process = None;
            if acknowledged > 1 && self.befalls(2) {
                machine.store = empty_store();
            }
        }
    }

    fn commit(&self, index: usize, process: &mut Process) {
        let store = process.replica.store.clone();
        let (serial, mut batch) = match self.befalls(4) {
            true => (serial_of(&store), Batch::new()),
            false => self.books().next_commit(&store),
        };
        if !process.append(&mut batch) {
            return self.books().count("refused commits");
        }
        if self.befalls(40) {
            self.books().count("kills between ZooKeeper and the disk");
            return self.is_running[index].store(false, Relaxed);
        }
        store.write(batch).unwrap();
        let mut books = self.books();
        assert!(books.descends_from(serial, books.acknowledged), "a deposed member has answered");
        books.acknowledged = serial;
        books.count("commits");
    }
}

fn simulate(seed: u64) -> BTreeMap<&'static str, u64> {
    let mut books = Books {
        random: Rng::with_seed(seed),
        now: Instant::now(),
        tried: vec![Tried::default()],
        acknowledged: 1,
        has_faults: false,
        seen: BTreeMap::new(),
    };
    // The first member has been a single server.
    let machines = IDS.map(|_| Machine { store: empty_store(), process: None });
    machines[0].store.write(books.next_commit(&machines[0].store).1).unwrap();
    let (machines, books) = (machines.map(Mutex::new), Mutex::new(books));
    let (zookeeper, is_running) = Default::default();
    let world = Arc::new(World { zookeeper, machines, is_running, books });
    (0..2).for_each(|_| world.act(0, &mut world.machines[0].lock().unwrap()));

    world.books().has_faults = true;
    (0..STEPS).for_each(|_| world.let_one_act());

    world.books().has_faults = false;
    for _ in 0..100 {
        (0..IDS.len())
            .for_each(|index| world.act(index, &mut world.machines[index].lock().unwrap()));
    }
    let machines = world.machines.each_ref().map(|machine| machine.lock().unwrap());
    let is_active = |it: &&MutexGuard<Machine>| it.process.as_ref().unwrap().term.is_some();
    assert_eq!(machines.iter().filter(is_active).count(), 1);
    let books = world.books();
    let position = |machine: &Machine| Progress::load(&machine.store).unwrap().position;
    for machine in &machines {
        books.check(&machine.store, books.acknowledged);
        assert_eq!(position(machine), position(&machines[0]));
    }
    let size: usize = world.zookeeper.tree().znodes.values().map(|it| it.data.len() + 400).sum();
    assert!(size as u64 <= 5 * LIMITS.bytes_between_snapshots, "ZooKeeper keeps {size} bytes");
    books.seen.clone()
}

#[test]
fn faults_lose_no_commit_and_leave_all_stores_equal() {
    let range = std::env::var("WARPLINE_SEEDS").unwrap_or("0..30".into());
    let (from, to) = range.split_once("..").expect("WARPLINE_SEEDS is FROM..TO");
    let (seeds, mut seen) = (from.parse().unwrap()..to.parse().unwrap(), BTreeMap::<_, u64>::new());
    for seed in seeds.clone() {
        let outcome = std::panic::catch_unwind(|| simulate(seed));
        let counts = outcome.unwrap_or_else(|_| panic!("seed {seed} fails"));
        counts.into_iter().for_each(|(what, count)| *seen.entry(what).or_default() += count);
    }
    println!("Seeds {seeds:?} of the log: {seen:?}");
    assert!(seeds.count() < 30 || seen.len() == 5, "some case never came up");
}
