//! The cluster at one moment, counted in devices, from what the scheduler shows its readers.

use std::collections::BTreeMap;
use std::fmt;

use warpline_core::{AppId, AppKind, ContainerId, HoldView, Millis, NodeState, Scheduler};

use crate::crowd::GPU;

#[derive(PartialEq)]
pub(crate) struct Scene {
    pub(crate) nodes: Vec<Node>,
    pub(crate) runs: BTreeMap<ContainerId, Run>,
    pub(crate) waiters: Vec<Waiter>,
    pub(crate) holds: Vec<HoldView>,
}

#[derive(PartialEq)]
pub(crate) struct Node {
    pub(crate) free: u64,
    pub(crate) held: u64,
}

#[derive(PartialEq)]
pub(crate) struct Run {
    pub(crate) user: String,
    pub(crate) node: usize,
    pub(crate) gpus: u64,
    pub(crate) is_warned: bool,
}

/// A job that wants more.
#[derive(PartialEq)]
pub(crate) struct Waiter {
    pub(crate) app: AppId,
    pub(crate) user: String,
    /// Its next grant is of `count` runs with `gpus` each.
    count: u64,
    gpus: u64,
    pub(crate) time_limit: Option<Millis>,
    pub(crate) held: u64,
}

impl Waiter {
    pub(crate) fn needs(&self) -> u64 {
        self.count * self.gpus
    }

    pub(crate) fn fits_in(&self, rooms: impl Iterator<Item = u64>) -> bool {
        rooms.map(|room| room / self.gpus).sum::<u64>() >= self.count
    }
}

impl Scene {
    /// `None` unless so many nodes are in service.
    pub(crate) fn of(scheduler: &mut Scheduler, now: Millis, nodes: usize) -> Option<Self> {
        let snapshot = scheduler.snapshot(now);
        let in_service = snapshot.nodes.iter().filter(|node| node.state == NodeState::Running);
        if snapshot.cluster.recovering || in_service.count() < nodes {
            return None;
        }
        let (mut nodes, mut runs) = (Vec::new(), BTreeMap::new());
        for node in &snapshot.nodes {
            for view in scheduler.node_containers(&node.info.id) {
                let (id, gpus) = (view.container.id, view.container.size.get(GPU));
                let user = snapshot.app(id.app())?.record.spec.user.name.to_string();
                runs.insert(
                    id,
                    Run { user, node: nodes.len(), gpus, is_warned: view.preempt_at.is_some() },
                );
            }
            nodes.push(Node {
                free: node.capacity.get(GPU) - node.used.get(GPU),
                held: node.held.get(GPU),
            });
        }
        let waiting = snapshot.apps.iter().filter(|it| it.usage.waiting_containers() > 0);
        let waiters = waiting.filter_map(|app| {
            let AppKind::Job(job) = &app.record.spec.kind else { return None };
            Some(Waiter {
                app: app.record.id,
                user: app.record.spec.user.name.to_string(),
                count: if job.gang { job.runs.into() } else { 1 },
                gpus: job.size.get(GPU),
                time_limit: job.time_limit,
                held: app.usage.held.get(GPU),
            })
        });
        Some(Self { nodes, runs, waiters: waiters.collect(), holds: snapshot.holds.clone() })
    }

    pub(crate) fn used_by(&self, user: &str) -> u64 {
        self.runs.values().filter(|run| run.user == user).map(|run| run.gpus).sum()
    }

    pub(crate) fn waiters_of(&self, user: &str) -> impl Iterator<Item = &Waiter> {
        self.waiters.iter().filter(move |waiter| waiter.user == user)
    }

    pub(crate) fn held_for(&self, user: &str) -> u64 {
        self.waiters_of(user).map(|waiter| waiter.held).sum()
    }
}

/// On one line: each node's runs, then who waits.
impl fmt::Display for Scene {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (at, Node { free, held }) in self.nodes.iter().enumerate() {
            f.write_str("[")?;
            for (id, run) in self.runs.iter().filter(|(_, run)| run.node == at) {
                let warned = if run.is_warned { " warned" } else { "" };
                write!(
                    f,
                    "{}/{}.{} {}{warned}, ",
                    run.user,
                    id.app().sequence,
                    id.serial,
                    run.gpus
                )?;
            }
            write!(f, "{free} free, {held} held] ")?;
        }
        for Waiter { app, user, count, gpus, time_limit, held } in &self.waiters {
            write!(f, "| {user}/{} {count}x{gpus} ", app.sequence)?;
            time_limit.iter().try_for_each(|limit| write!(f, "for {limit} "))?;
            let hold = self.holds.iter().find(|hold| hold.app == *app);
            hold.iter().try_for_each(|hold| write!(f, "holds {held} until {:?} ", hold.due))?;
        }
        Ok(())
    }
}
