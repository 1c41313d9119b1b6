//! A node that heartbeats, as a NodeManager does, and whose containers end when they please.

use std::collections::BTreeMap;

use fastrand::Rng;
use warpline_core::{ContainerId, Exit, NodeSpec, ReportedContainer, Resources};

use super::manager::{Call, Manager};
use super::{Luck, SLOT};
use crate::{Heartbeat, Launch, NodeOrder, NodeRegistration};

enum Session {
    Unregistered,
    Registering(Call<Resources>),
    Registered { response_id: i32 },
}

pub(super) struct Node {
    pub(super) id: String,
    size: Resources,
    pub(super) running: BTreeMap<ContainerId, Resources>,
    pub(super) finished: BTreeMap<ContainerId, Exit>,
    /// Dead, or cut off while its containers run on.
    pub(super) silent: bool,
    pub(super) unhealthy: bool,
    session: Session,
}

impl Node {
    pub(super) fn new(id: String, size: Resources) -> Self {
        let (running, finished) = Default::default();
        Self {
            id,
            size,
            running,
            finished,
            silent: false,
            unhealthy: false,
            session: Session::Unregistered,
        }
    }

    pub(super) fn die(&mut self) {
        *self = Self { silent: true, ..Self::new(self.id.clone(), self.size.clone()) };
    }

    pub(super) fn end(&mut self, container: ContainerId, code: i32) {
        if self.running.remove(&container).is_some() {
            self.finished.insert(container, Exit::code(code));
        }
    }

    pub(super) fn has(&self, container: ContainerId) -> bool {
        self.running.contains_key(&container) || self.finished.contains_key(&container)
    }

    /// Its next exchange with the manager. Returns what it was told to start.
    pub(super) fn step(&mut self, manager: &Manager, luck: &mut Luck) -> Vec<Launch> {
        match &mut self.session {
            _ if self.silent => {}
            Session::Unregistered => self.session = Session::Registering(self.register(manager)),
            Session::Registering(call) => match call.reply() {
                Some(Ok(_)) if !luck.strikes(10) => {
                    self.session = Session::Registered { response_id: 0 }
                }
                Some(_) => self.session = Session::Unregistered,
                None => {}
            },
            &mut Session::Registered { response_id } => {
                if luck.strikes(10) {
                    self.beat(manager, response_id);
                }
                let order = self.beat(manager, response_id);
                if !luck.strikes(10) {
                    return self.obey(order);
                }
            }
        }
        Vec::new()
    }

    fn register(&self, manager: &Manager) -> Call<Resources> {
        let mut spec = NodeSpec::new(&self.id, self.size.clone());
        spec.info.awaits_acknowledgement = true;
        for (&id, size) in &self.running {
            spec.containers.push(ReportedContainer::new(id, size.clone()));
        }
        for (&id, exit) in &self.finished {
            let mut container = ReportedContainer::new(id, SLOT);
            container.exit = Some(exit.clone());
            spec.containers.push(container);
        }
        manager.call(async |engine| engine.register_node(NodeRegistration::new(spec)).await)
    }

    fn beat(&self, manager: &Manager, response_id: i32) -> NodeOrder {
        let beat = Heartbeat {
            response_id: Some(response_id),
            running: self.running.keys().copied().collect(),
            finished: self.finished.clone().into_iter().collect(),
            unhealthy: self.unhealthy,
            ..Heartbeat::default()
        };
        manager.engine.heartbeat(&self.id, beat).unwrap()
    }

    fn obey(&mut self, order: NodeOrder) -> Vec<Launch> {
        match order {
            NodeOrder::Resync(_) => self.session = Session::Unregistered,
            NodeOrder::Shutdown(_) => self.die(),
            NodeOrder::Continue(reply) => {
                self.session = Session::Registered { response_id: reply.response_id };
                self.finished.retain(|container, _| !reply.forget.contains(container));
                reply.stop.iter().for_each(|&container| self.end(container, 143));
                for Launch { container, .. } in &reply.start {
                    self.running.insert(container.id, container.size.clone());
                }
                return reply.start.clone();
            }
        }
        Vec::new()
    }

    pub(super) fn any_container(&self, random: &mut Rng) -> Option<ContainerId> {
        random.choice(self.running.keys().copied())
    }
}
