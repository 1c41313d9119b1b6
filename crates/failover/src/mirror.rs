//! The state store of Hadoop's manager: reading it, fencing it, and changing it together with the log.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use warpline_store::Batch;

use crate::Settings;
use crate::ensemble::{Ensemble, Fault, Fence, Kind, MOST_LOST_REPLIES, Op};
use crate::layout::Paths;
use crate::zookeeper::Connector;

/// What one transaction carries, with room to spare under ZooKeeper's default of 1 MiB.
const TRANSACTION_BYTES: usize = 1000 << 10;
/// Roughly what a step takes beside its path and data.
const STEP_BYTES: usize = 200;

/// Paths are relative to the store's root.
pub trait HadoopStore {
    fn read(&self, paths: &[String]) -> Result<Vec<Option<Vec<u8>>>, String>;

    /// None for a path that does not exist.
    fn children(&self, path: &str) -> Result<Vec<String>, String>;
}

/// What a path is to hold. `None` removes it, with all below it.
pub type Edit = (String, Option<Vec<u8>>);

/// Keeps Hadoop's store saying what ours does.
pub trait Mirror: Send {
    /// The first edits are in the commit's own transaction, and so are all that fit.
    fn follow(&mut self, commit: &Batch, theirs: &dyn HadoopStore) -> Result<Vec<Edit>, String>;
}

/// Hadoop's store in ZooKeeper, to read.
#[derive(Clone)]
pub struct HadoopZnodes {
    ensemble: Ensemble,
    /// Where the member learns that its term is over.
    failure: Arc<OnceLock<Fault>>,
}

impl HadoopZnodes {
    /// Through a session of its own, in which nothing is written.
    pub fn visit(settings: &Settings) -> Result<Self, String> {
        let mut connector = Connector::new(settings).map_err(|error| error.to_string())?;
        let session = connector.connect().map_err(|fault| fault.to_string())?;
        let ensemble = Ensemble { session, paths: Arc::new(Paths::new(settings)) };
        Ok(Self { ensemble, failure: Arc::default() })
    }

    fn in_full(&self, path: &str) -> String {
        format!("{}/{path}", self.ensemble.paths.hadoop_store)
    }

    /// For a request that may be repeated.
    fn ask<T>(&self, request: impl Fn() -> Result<T, Fault>) -> Result<T, String> {
        let mut tries = (0..MOST_LOST_REPLIES).map(|_| request());
        let outcome = tries.find(|outcome| !matches!(outcome, Err(Fault::Lost)));
        outcome.unwrap_or(Err(Fault::Lost)).map_err(|fault| self.fail(fault))
    }

    fn fail(&self, fault: Fault) -> String {
        self.failure.get_or_init(|| fault).to_string()
    }

    /// The steps that make these edits, each after those for what is above it.
    fn plan(&self, edits: Vec<Edit>) -> Result<Vec<Op>, String> {
        let above =
            |path: &str| Vec::from_iter(path.match_indices('/').map(|(at, _)| path[..at].into()));
        let mut paths: Vec<String> = edits.iter().flat_map(|(path, _)| above(path)).collect();
        paths.extend(edits.iter().map(|(path, _)| path.clone()));
        paths.sort();
        paths.dedup();
        let mut there: BTreeMap<_, _> = paths.iter().cloned().zip(self.read(&paths)?).collect();
        let mut ops = Vec::new();
        for (path, wanted) in edits {
            for folder in above(&path).into_iter().filter(|_| wanted.is_some()) {
                if let Some(absent @ None) = there.get_mut(&folder) {
                    *absent = Some(Vec::new());
                    ops.push(Op::Create(self.in_full(&folder), Vec::new(), Kind::Shared));
                }
            }
            match (there.insert(path.clone(), wanted.clone()).flatten(), wanted) {
                (before, wanted) if before == wanted => {}
                (_, None) => self.plan_removal(&path, &mut ops)?,
                (Some(_), Some(data)) => ops.push(Op::Set(self.in_full(&path), data, None)),
                (None, Some(data)) => ops.push(Op::Create(self.in_full(&path), data, Kind::Shared)),
            }
        }
        Ok(ops)
    }

    fn plan_removal(&self, path: &str, ops: &mut Vec<Op>) -> Result<(), String> {
        for child in self.children(path)? {
            self.plan_removal(&format!("{path}/{child}"), ops)?;
        }
        ops.push(Op::Delete(self.in_full(path), None));
        Ok(())
    }
}

impl HadoopStore for HadoopZnodes {
    fn read(&self, paths: &[String]) -> Result<Vec<Option<Vec<u8>>>, String> {
        let paths: Vec<_> = paths.iter().map(|path| self.in_full(path)).collect();
        let found = self.ask(|| self.ensemble.session.read(&paths))?;
        Ok(found.into_iter().map(|znode| Some(znode?.data)).collect())
    }

    fn children(&self, path: &str) -> Result<Vec<String>, String> {
        self.ask(|| self.ensemble.session.children(&self.in_full(path)))
    }
}

/// Hadoop's store in ZooKeeper, to change for as long as one term lasts.
#[derive(Clone)]
pub struct HeldZnodes {
    pub znodes: HadoopZnodes,
    fence: Fence,
    mirror: Arc<Mutex<Option<Box<dyn Mirror>>>>,
}

impl HeldZnodes {
    pub(crate) fn new(fence: Fence, failure: Arc<OnceLock<Fault>>) -> Self {
        let znodes = HadoopZnodes { ensemble: fence.ensemble.clone(), failure };
        Self { znodes, fence, mirror: Arc::default() }
    }

    /// Fences Hadoop's manager, each of whose writes creates a znode in the root. After this
    /// nobody can, so the root's `children` are made first. The next to be active undoes it.
    pub fn seize(&self, children: &[&str]) -> Result<(), String> {
        let (znodes, Ensemble { session, paths }) = (&self.znodes, &self.fence.ensemble);
        let children: Vec<_> = children.iter().map(|name| name.to_string()).collect();
        self.write(Vec::new())?;
        if znodes.read(&children)?.contains(&None) {
            znodes.ask(|| self.fence.ensemble.make(&paths.hadoop_store, Kind::Shared))?;
            znodes.ask(|| session.share(&paths.hadoop_store, true))?;
            for child in &children {
                znodes.ask(|| self.fence.ensemble.make(&znodes.in_full(child), Kind::Shared))?;
            }
        }
        znodes.ask(|| session.share(&paths.hadoop_store, false))
    }

    /// Whether the last active ended between two transactions of one commit's edits.
    pub fn is_torn(&self) -> Result<bool, String> {
        let ensemble = &self.fence.ensemble;
        Ok(self.znodes.ask(|| ensemble.read([&ensemble.paths.torn]))?[0].is_some())
    }

    /// In as many transactions as they need.
    pub fn edit(&self, edits: Vec<Edit>) -> Result<(), String> {
        self.write(self.znodes.plan(edits)?)
    }

    /// Hadoop's store is in step with ours, and from now on each commit keeps it so.
    pub fn follow(&self, mirror: Box<dyn Mirror>) -> Result<(), String> {
        if self.is_torn()? {
            self.write(vec![Op::Delete(self.fence.ensemble.paths.torn.clone(), None)])?;
        }
        *self.mirror.lock().unwrap_or_else(PoisonError::into_inner) = Some(mirror);
        Ok(())
    }

    fn write(&self, ops: Vec<Op>) -> Result<(), String> {
        let mut transactions = transactions(ops).into_iter();
        transactions.try_for_each(|ops| self.fence.write(ops)).map_err(|it| self.znodes.fail(it))
    }

    /// The transactions of a commit: the first holds its `entry` in the log.
    pub(crate) fn with_edits(&self, commit: &Batch, entry: Op) -> Result<Vec<Vec<Op>>, Fault> {
        let mut mirror = self.mirror.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(mirror) = mirror.as_mut() else { return Ok(vec![vec![entry]]) };
        let edits = mirror.follow(commit, &self.znodes).and_then(|edits| self.znodes.plan(edits));
        let mut all = transactions([entry].into_iter().chain(edits.map_err(Fault::Refused)?));
        if let [first, .., last] = &mut all[..] {
            let torn = &self.fence.ensemble.paths.torn;
            first.push(Op::Create(torn.clone(), Vec::new(), Kind::Private));
            last.push(Op::Delete(torn.clone(), None));
        }
        Ok(all)
    }
}

/// At least one, even if it is empty.
fn transactions(ops: impl IntoIterator<Item = Op>) -> Vec<Vec<Op>> {
    let (mut all, mut current, mut used) = (Vec::new(), Vec::new(), 0);
    for op in ops {
        let data = match &op {
            Op::Create(_, data, _) | Op::Set(_, data, _) => data.len(),
            Op::Check(..) | Op::Delete(..) => 0,
        };
        let bytes = STEP_BYTES + op.path().len() + data;
        if used + bytes > TRANSACTION_BYTES && !current.is_empty() {
            all.push(std::mem::take(&mut current));
            used = 0;
        }
        used += bytes;
        current.push(op);
    }
    all.push(current);
    all
}
