//! ZooKeeper in memory. Before each request, a hook may let others act and decides its fate.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use crate::ensemble::{Fault, Kind, Op, Session, Znode};

#[derive(Default)]
pub(super) struct Tree {
    pub(super) znodes: BTreeMap<String, Znode>,
    pub(super) sessions: BTreeSet<i64>,
    last_session: i64,
}

impl Tree {
    pub(super) fn expire(&mut self, session: i64) {
        self.sessions.remove(&session);
        self.znodes.retain(|_, znode| znode.owner != session);
    }

    /// As another program would, with the znodes above it.
    pub(super) fn put(&mut self, path: &str, data: &[u8]) {
        for (end, _) in path.match_indices('/').skip(1) {
            self.znodes.entry(path[..end].into()).or_insert(znode(&[], 0));
        }
        self.znodes.insert(path.into(), znode(data, 0));
    }

    fn apply(&mut self, ops: &[Op], session: i64) -> Result<(), Fault> {
        let mut undo = Vec::new();
        for (index, op) in ops.iter().enumerate() {
            let (path, old) = (op.path(), self.znodes.get(op.path()).cloned());
            let parent = path.rsplit_once('/').unwrap().0;
            let is =
                |old: &Znode, version: &Option<i32>| version.is_none_or(|it| it == old.version);
            let new = match (op, &old) {
                (Op::Check(_, version), Some(old)) if old.version == *version => continue,
                (Op::Create(_, data, kind), None)
                    if parent.is_empty() || self.znodes.contains_key(parent) =>
                {
                    let is_ephemeral =
                        matches!(kind, Kind::PrivateEphemeral | Kind::SharedEphemeral);
                    Some(znode(data, if is_ephemeral { session } else { 0 }))
                }
                (Op::Set(_, data, version), Some(old)) if is(old, version) => {
                    Some(Znode { version: old.version + 1, ..znode(data, old.owner) })
                }
                (Op::Delete(_, version), Some(old)) if is(old, version) => None,
                _ => {
                    undo.into_iter().rev().for_each(|(path, old)| self.replace(path, old));
                    return Err(Fault::Conflict(index));
                }
            };
            self.replace(path, new);
            undo.push((path, old));
        }
        Ok(())
    }

    fn replace(&mut self, path: &str, znode: Option<Znode>) {
        match znode {
            Some(znode) => self.znodes.insert(path.into(), znode),
            None => self.znodes.remove(path),
        };
    }
}

fn znode(data: &[u8], owner: i64) -> Znode {
    Znode { data: data.to_vec(), version: 0, owner }
}

pub(super) struct Fate {
    pub(super) arrives: bool,
    /// In place of the reply.
    pub(super) fault: Option<Fault>,
}

pub(super) const ANSWERED: Fate = Fate { arrives: true, fault: None };

#[derive(Clone, Default)]
pub(super) struct Simulated(Arc<Mutex<Tree>>);

impl Simulated {
    pub(super) fn tree(&self) -> MutexGuard<'_, Tree> {
        self.0.lock().unwrap()
    }

    pub(super) fn connect(
        &self,
        hook: impl Fn() -> Fate + Send + Sync + 'static,
    ) -> Arc<dyn Session> {
        let mut tree = self.tree();
        tree.last_session += 1;
        let id = tree.last_session;
        tree.sessions.insert(id);
        Arc::new(SimulatedSession { zookeeper: self.clone(), id, hook: Box::new(hook) })
    }
}

struct SimulatedSession {
    zookeeper: Simulated,
    id: i64,
    hook: Box<dyn Fn() -> Fate + Send + Sync>,
}

impl SimulatedSession {
    fn request<T>(&self, serve: impl FnOnce(&mut Tree) -> Result<T, Fault>) -> Result<T, Fault> {
        let Fate { arrives, fault } = (self.hook)();
        let mut tree = self.zookeeper.tree();
        if !tree.sessions.contains(&self.id) {
            return Err(Fault::Ended("it has expired".into()));
        }
        let reply = if arrives { serve(&mut tree) } else { Err(Fault::Lost) };
        fault.map_or(reply, Err)
    }
}

impl Session for SimulatedSession {
    fn id(&self) -> i64 {
        self.id
    }

    fn timeout(&self) -> Duration {
        Duration::from_secs(10)
    }

    fn read(&self, paths: &[String]) -> Result<Vec<Option<Znode>>, Fault> {
        let mut found: Vec<Option<Znode>> = Vec::new();
        for path in paths {
            // Others may act between two reads. After a run of misses, that would only cost time.
            let is_idle = found.len() > 8 && found.last().is_some_and(Option::is_none);
            let get = |tree: &mut Tree| Ok(tree.znodes.get(path).cloned());
            found.push(if is_idle { get(&mut self.zookeeper.tree()) } else { self.request(get) }?);
        }
        Ok(found)
    }

    fn children(&self, path: &str) -> Result<Vec<String>, Fault> {
        let prefix = format!("{path}/");
        self.request(|tree| {
            let below = tree.znodes.range(prefix.clone()..);
            let below = below.map_while(|(path, _)| path.strip_prefix(&prefix));
            Ok(below.filter(|name| !name.contains('/')).map(String::from).collect())
        })
    }

    fn write(&self, ops: &[Op]) -> Result<(), Fault> {
        self.request(|tree| tree.apply(ops, self.id))
    }

    fn protect(&self, _: &str) -> Result<(), Fault> {
        self.request(|_| Ok(()))
    }

    fn share(&self, path: &str, _: bool) -> Result<(), Fault> {
        self.protect(path)
    }

    fn protection(&self) -> &str {
        "members"
    }
}
