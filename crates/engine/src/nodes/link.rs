//! The way to one node: its launcher, and the outbox that its next heartbeat empties.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};

use warpline_core::{AppId, ContainerId, NodeInfo, Resources};

use super::{HeartbeatReply, NodeOrder, Utilisation};
use crate::shared::lock;
use crate::{Launch, Launcher, Signal};

pub(crate) enum Order {
    Launch(Box<Launch>),
    Stop(ContainerId, Arc<NodeInfo>),
    Forget(ContainerId),
    Signal(ContainerId, Signal),
    AppEnded(AppId),
    Resize(Resources),
    /// The node is no longer registered. Its heartbeats get this answer.
    Dismiss(NodeOrder),
}

/// Made afresh at each registration.
pub(crate) struct NodeLink {
    pub(super) info: NodeInfo,
    pub(super) launcher: Option<Arc<dyn Launcher>>,
    /// `None` for the embedded node, which does not heartbeat.
    pub(super) mailbox: Option<Mutex<Mailbox>>,
    /// The engine's uptime at the last heartbeat.
    pub(super) last_heard: AtomicU64,
    /// As the core was last told.
    pub(super) overdue: AtomicBool,
}

/// What a node last said and was last told. Heartbeats are compared with it on the caller's thread.
#[derive(Default)]
pub(super) struct Mailbox {
    /// Sorted.
    pub(super) running: Vec<ContainerId>,
    /// Those that it has reported, and has not been told the end of.
    pub(super) apps: BTreeSet<AppId>,
    pub(super) unhealthy: bool,
    pub(super) health_report: String,
    pub(super) utilisation: Option<Utilisation>,
    pub(super) outbox: HeartbeatReply,
    pub(super) last_reply: Arc<HeartbeatReply>,
    pub(super) dismissal: Option<NodeOrder>,
}

impl NodeLink {
    pub(crate) fn deliver(&self, order: Order) {
        if let Some(launcher) = &self.launcher {
            match order {
                Order::Launch(launch) => return launcher.launch(*launch),
                Order::Stop(container, ref node) => launcher.stop(container, node),
                Order::Forget(container) => launcher.forget(container),
                Order::Signal(container, signal) => launcher.signal(container, signal),
                Order::AppEnded(_) | Order::Resize(_) | Order::Dismiss(_) => {}
            }
        }
        if let Some(mailbox) = &self.mailbox {
            lock(mailbox).post(order);
        }
    }
}

impl Mailbox {
    fn post(&mut self, order: Order) {
        let outbox = &mut self.outbox;
        match order {
            Order::Launch(launch) => outbox.start.push(*launch),
            Order::Stop(container, _) => {
                outbox.start.retain(|launch| launch.container.id != container);
                outbox.stop.push(container);
            }
            Order::Forget(container) => outbox.forget.push(container),
            Order::Signal(container, signal) => outbox.signals.push((container, signal)),
            Order::AppEnded(app) => {
                self.apps.remove(&app);
                outbox.ended_apps.push(app);
            }
            Order::Resize(capacity) => outbox.capacity = Some(capacity),
            Order::Dismiss(order) => *self = Self { dismissal: Some(order), ..Self::default() },
        }
    }
}
