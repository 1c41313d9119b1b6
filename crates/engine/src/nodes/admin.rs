//! What an operator does to nodes: drains, resizing, and the include and exclude files.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use warpline_config::Hosts;
use warpline_core::{Millis, NodeInfo, NodeState, Resources};

use crate::commands::{Origin, unblock};
use crate::error::Result;
use crate::link::Order;
use crate::state::State;
use crate::{Candidate, Engine, configuration};

/// What becomes of registered nodes that the host lists no longer admit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decommission {
    Now,
    /// They drain, for their own time in the exclude file, or else this one, or else the configured one.
    /// [`Duration::MAX`] is for as long as it takes, and moves no deadline.
    Graceful(Option<Duration>),
    /// The lists are not read; every node that is draining leaves now.
    Force,
}

impl Engine {
    /// The node takes nothing new, and leaves once its work has ended or the timeout has passed.
    /// Without one, a deadline that it has stays.
    pub async fn drain_node(&self, id: String, timeout: Option<Duration>) -> Result<()> {
        self.shared.call(Origin::Client, move |state| state.drain(&id, timeout)).await
    }

    /// Also brings back the embedded node after its drain has ended.
    pub async fn cancel_drain(&self, id: String) -> Result<()> {
        self.shared.call(Origin::Client, move |state| state.cancel_drain(&id)).await
    }

    /// The size holds for as long as the node stays registered, and across our restarts.
    /// Containers that no longer fit are preempted after `timeout`; without one, they run to their end.
    pub async fn resize_node(
        &self,
        id: String,
        capacity: Resources,
        timeout: Option<Duration>,
    ) -> Result<()> {
        self.shared.call(Origin::Client, move |state| state.resize(&id, capacity, timeout)).await
    }

    /// Gives the registered nodes the sizes that the configuration has for them. Others get theirs when they register.
    pub async fn apply_node_sizes(&self) -> Result<()> {
        let work = |state: &mut State| {
            let config = state.shared.config.load_full();
            for (id, size) in config.hadoop.iter().flat_map(|hadoop| &hadoop.node_sizes) {
                if let Some(node) = state.scheduler.node_view(id).filter(|it| it.state.is_present())
                    && size.over(&node.capacity) != node.capacity
                {
                    state.resize(id, size.over(&node.capacity), size.timeout)?;
                }
            }
            Ok(())
        };
        self.shared.call(Origin::Client, work).await
    }

    /// Reads the include and exclude files again and acts on them. With Hadoop's ports a reload
    /// does not, since it is `rmadmin` that says how the excluded nodes are to leave.
    pub async fn refresh_nodes(&self, how: Decommission) -> Result<()> {
        if how == Decommission::Force {
            return self.shared.call(Origin::Client, State::end_drains).await;
        }
        let load = |shared: &_| configuration::load(shared, Candidate::Disk);
        let config = unblock(&self.shared, load).await?;
        let configured = config.hadoop.as_ref().and_then(|hadoop| hadoop.decommission_timeout);
        let work = move |state: &mut State| state.apply_hosts(config.hosts, how, configured);
        self.shared.call(Origin::Client, work).await
    }
}

/// Every spelling under which the host lists may name a node.
fn names(node: &NodeInfo, address: Option<IpAddr>) -> Vec<String> {
    let own = [&node.host, &node.id].map(|name| name.to_lowercase());
    own.into_iter().chain(address.map(|address| address.to_string())).collect()
}

/// A time too long to be counted is none.
fn millis(timeout: Option<Duration>) -> Option<Millis> {
    timeout?.as_millis().try_into().ok()
}

fn admitted(hosts: &Hosts, names: &[String]) -> bool {
    hosts.admits(&names.iter().map(String::as_str).collect::<Vec<_>>())
}

impl State {
    pub(super) fn admits(&self, node: &NodeInfo, address: Option<IpAddr>) -> bool {
        admitted(&self.nodes.hosts, &names(node, address))
    }

    pub(super) fn is_excluded(&self, node: &NodeInfo) -> bool {
        names(node, None).iter().any(|name| self.nodes.hosts.exclude.contains_key(name))
    }

    fn drain(&mut self, id: &str, timeout: Option<Duration>) -> Result<()> {
        let earlier = self.stored_node(id).map(|node| (node.drain_deadline, node.drain_timeout));
        let (deadline, timeout) = match millis(timeout) {
            Some(timeout) => (self.now.checked_add(timeout), Some(timeout)),
            None => earlier.unwrap_or_default(),
        };
        self.scheduler.drain_node(self.now, id, deadline)?;
        self.store_node(id, |node| {
            (node.draining, node.drain_deadline, node.drain_timeout) = (true, deadline, timeout);
        });
        Ok(())
    }

    fn cancel_drain(&mut self, id: &str) -> Result<()> {
        let has_left = self.nodes.by_id.get(id).is_some_and(|node| !node.present);
        if has_left && self.shared.embedded_node.as_deref() == Some(id) {
            self.rejoin_embedded_node()?;
        }
        self.scheduler.cancel_drain(self.now, id)?;
        self.store_node(id, |node| {
            (node.draining, node.drain_deadline, node.drain_timeout) = (false, None, None);
        });
        Ok(())
    }

    /// After a restart. A drain that had ended ends again at once.
    pub(crate) fn resume_embedded_drain(&mut self) -> Result<()> {
        match self.shared.embedded_node.clone().filter(|_| self.nodes.roster.embedded.draining) {
            Some(id) => self.drain(&id, None),
            None => Ok(()),
        }
    }

    fn resize(&mut self, id: &str, capacity: Resources, timeout: Option<Duration>) -> Result<()> {
        self.scheduler.resize_node(self.now, id, capacity.clone())?;
        let deadline = millis(timeout).and_then(|timeout| self.now.checked_add(timeout));
        if let Some(at) = deadline {
            self.scheduler.set_overcommit_deadline(id, at)?;
        }
        if self.shared.embedded_node.as_deref() == Some(id) {
            self.fit_embedded_node(&capacity);
        }
        self.order(id, Order::Resize(capacity.clone()));
        self.store_node(id, |node| {
            (node.capacity, node.overcommit_deadline) = (Some(capacity), deadline)
        });
        Ok(())
    }

    /// The registered nodes that heartbeat, in id order, each with its names and whether it drains.
    fn remote_nodes(&self) -> Vec<(Arc<str>, Vec<String>, bool)> {
        let mut nodes: Vec<_> = (self.nodes.by_id.iter().filter(|(_, node)| node.present))
            .filter_map(|(id, node)| {
                let draining = self.nodes.roster.registered.get(&**id)?.draining;
                Some((Arc::clone(id), names(&node.link.info, node.address), draining))
            })
            .collect();
        nodes.sort_unstable();
        nodes
    }

    fn end_drains(&mut self) -> Result<()> {
        for (id, ..) in self.remote_nodes().into_iter().filter(|(.., draining)| *draining) {
            self.scheduler.remove_node(self.now, &id, NodeState::Decommissioned)?;
        }
        Ok(())
    }

    pub(crate) fn apply_hosts(
        &mut self,
        hosts: Hosts,
        how: Decommission,
        configured: Option<Duration>,
    ) -> Result<()> {
        for (id, names, draining) in self.remote_nodes() {
            let was_admitted = admitted(&self.nodes.hosts, &names);
            if admitted(&hosts, &names) {
                // A drain that was asked for by name is not the files' to cancel.
                if draining && !was_admitted {
                    self.cancel_drain(&id)?;
                }
            } else if let Decommission::Graceful(timeout) = how {
                let own = names.iter().find_map(|name| *hosts.exclude.get(name)?);
                let (given, earlier) =
                    (own.or(timeout), self.stored_node(&id).and_then(|it| it.drain_timeout));
                if !draining {
                    self.drain(&id, given.or(configured))?;
                } else if millis(given) != earlier {
                    // A refresh for another node's sake, with the same time, does not start this one's clock again.
                    self.drain(&id, given)?;
                }
            } else {
                self.scheduler.remove_node(self.now, &id, NodeState::Decommissioned)?;
            }
        }
        self.nodes.hosts = hosts;
        Ok(())
    }
}
