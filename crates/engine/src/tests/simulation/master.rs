//! An application's master: it has a few tasks run, then unregisters.

use std::collections::BTreeSet;
use std::sync::Arc;

use warpline_core::{
    AllocateReply, AllocateRequest, AskUpdate, AttemptId, ContainerId, Outcome, Registration,
    Rejected, Resources,
};

use super::manager::{Call, Manager};
use super::node::Node;
use super::{Luck, Seen};
use crate::EngineError;

enum Reply {
    Registered,
    Allocated(Arc<AllocateReply>),
    Finished,
}

pub(super) struct Master {
    pub(super) attempt: AttemptId,
    /// `None` if it is unmanaged.
    pub(super) container: Option<ContainerId>,
    pub(super) has_exited: bool,
    task_size: Resources,
    tasks_left: usize,
    tasks: BTreeSet<ContainerId>,
    surplus: Vec<ContainerId>,
    /// `None` until it has registered.
    response_id: Option<i32>,
    call: Option<Call<Reply>>,
}

impl Master {
    pub(super) fn new(attempt: AttemptId, container: Option<ContainerId>, luck: &mut Luck) -> Self {
        Self {
            attempt,
            container,
            has_exited: false,
            task_size: super::SLOT.times(luck.random.u64(1..=2)),
            tasks_left: luck.random.usize(1..6),
            tasks: BTreeSet::new(),
            surplus: Vec::new(),
            response_id: None,
            call: None,
        }
    }

    pub(super) fn step(
        &mut self,
        manager: &Manager,
        nodes: &mut [Node],
        seen: &mut Seen,
        luck: &mut Luck,
    ) {
        let Some(call) = &mut self.call else {
            // It gives up on a task that has stopped reporting.
            self.tasks.retain(|&task| nodes.iter().any(|node| node.has(task)));
            if luck.strikes(10) {
                self.send(manager);
            }
            self.call = Some(self.send(manager)).filter(|_| !luck.strikes(10));
            return;
        };
        let Some(reply) = call.reply() else { return };
        self.call = None;
        match reply {
            Ok(Reply::Allocated(reply)) => self.follow(&reply, nodes, seen, luck),
            Ok(Reply::Registered) => self.response_id = Some(0),
            Ok(Reply::Finished) => self.has_exited = true,
            Err(EngineError::Stopped) => {}
            Err(EngineError::Rejected(rejected)) => match rejected {
                Rejected::AlreadyRegistered(_) => self.response_id = Some(0),
                Rejected::NotRegistered(_) => self.response_id = None,
                Rejected::UnknownAttempt(_) | Rejected::AppEnded(_) => self.has_exited = true,
                other => panic!("{}: {other}", self.attempt),
            },
            Err(other) => panic!("{}: {other}", self.attempt),
        }
    }

    fn send(&self, manager: &Manager) -> Call<Reply> {
        let attempt = self.attempt;
        match self.response_id {
            None => manager.call(async move |engine| {
                engine.register_master(attempt, Registration::default()).await?;
                Ok(Reply::Registered)
            }),
            Some(_) if self.tasks_left == 0 => manager.call(async move |engine| {
                engine.finish_master(attempt, Outcome::Succeeded, String::new(), None).await?;
                Ok(Reply::Finished)
            }),
            response_id => {
                let wanted = (self.tasks_left - self.tasks.len()) as u32;
                let mut request = AllocateRequest::default();
                (request.response_id, request.releases) = (response_id, self.surplus.clone());
                request.asks.push(AskUpdate::new(1, self.task_size.clone(), wanted));
                manager.call(async move |engine| {
                    engine.allocate(attempt, request).await.map(Reply::Allocated)
                })
            }
        }
    }

    fn follow(
        &mut self,
        reply: &AllocateReply,
        nodes: &mut [Node],
        seen: &mut Seen,
        luck: &mut Luck,
    ) {
        self.response_id = Some(reply.response_id);
        self.surplus.clear();
        for (task, exit) in &reply.finished {
            self.tasks_left -= usize::from(self.tasks.remove(task) && exit.is_success());
        }
        for granted in &reply.granted {
            seen.container(granted.id);
            let node = nodes.iter_mut().find(|node| node.id == granted.node.id && !node.silent);
            match node.filter(|_| self.tasks.len() < self.tasks_left) {
                // It is left to expire.
                _ if luck.strikes(20) => {}
                Some(node) => {
                    node.running.insert(granted.id, granted.size.clone());
                    self.tasks.insert(granted.id);
                }
                None => self.surplus.push(granted.id),
            }
        }
    }
}
