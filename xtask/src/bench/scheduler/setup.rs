//! Schedulers for the benchmarks, with the defaults of `warpline.toml`.

use std::sync::Arc;

use anyhow::{Result, bail};
use warpline_capacity::{Capacity, CapacitySettings};
use warpline_core::{
    Amount, AppId, ClusterSpec, Fifo, NodeSpec, Policy, QueueSpec, Quota, Resources, Scheduler,
};
use warpline_fair::{Fair, FairSettings};

pub(super) const NODES_IN_RACK: u32 = 40;
pub(super) const NODE_VCORES: u64 = 16;
pub(super) const NODE_MEMORY_MB: u64 = 64 << 10;

/// A tree with ten children to a parent, whose leaves weigh 1 to 4.
#[derive(Default)]
pub(super) struct Queues<'a> {
    pub(super) leaves: u32,
    /// Caps every second leaf at this fraction of the cluster.
    pub(super) max: Option<f64>,
    /// Only the capacity policy has these.
    pub(super) user_limits: bool,
    pub(super) custom_types: &'a [&'a str],
}

impl Queues<'_> {
    /// A scheduler without nodes, and the full names of its leaves.
    pub(super) fn scheduler(&self, policy: &str) -> Result<(Scheduler, Vec<String>)> {
        let mut spec = ClusterSpec::default();
        let mut leaves = Vec::new();
        let width = 10u32.pow((self.leaves - 1).max(1).ilog10());
        spec.root.children = self.children("root", width, &mut leaves);
        spec.settings.max_live_apps = usize::MAX;
        for name in self.custom_types {
            Arc::make_mut(&mut spec.types).add(name, "")?;
        }
        Ok((Scheduler::new(spec, self.policy(policy)?, 0)?, leaves))
    }

    /// Up to ten queues with `width` leaves each.
    fn children(&self, parent: &str, width: u32, leaves: &mut Vec<String>) -> Vec<QueueSpec> {
        let mut children = Vec::new();
        while children.len() < 10 && leaves.len() < self.leaves as usize {
            let mut queue = QueueSpec::new(format!("q{}", children.len()));
            let name = format!("{parent}.{}", queue.name);
            if width > 1 {
                queue.children = self.children(&name, width / 10, leaves);
            } else {
                queue.weight = (leaves.len() % 4 + 1) as f64;
                if let Some(max) = self.max.filter(|_| leaves.len() % 2 == 1) {
                    queue.quota.max = Quota::uniform(Amount::OfCluster(max));
                }
                leaves.push(name);
            }
            children.push(queue);
        }
        children
    }

    fn policy(&self, name: &str) -> Result<Box<dyn Policy>> {
        let mut capacity = CapacitySettings::default();
        if self.user_limits {
            capacity.minimum_user_limit_percent = 25.0;
            capacity.user_limit_factor = Some(2.0);
        }
        Ok(match name {
            "fifo" => Box::new(Fifo),
            "fair" => Box::new(Fair::new(FairSettings::default())),
            "capacity" => Box::new(Capacity::new(capacity)),
            _ => bail!("there is no policy {name:?}; the policies are fifo, fair and capacity"),
        })
    }
}

pub(super) fn host(node: u32) -> String {
    format!("node{node}")
}

pub(super) fn rack(node: u32) -> String {
    format!("/rack{}", node / NODES_IN_RACK)
}

pub(super) fn add_nodes(
    scheduler: &mut Scheduler,
    count: u32,
    size: impl Fn(u32) -> Resources,
) -> Result<()> {
    for node in 0..count {
        scheduler.register_node(0, NodeSpec::new(host(node), size(node)).in_rack(rack(node)))?;
    }
    Ok(())
}

pub(super) fn app_id(index: usize) -> AppId {
    AppId::new(1, index as u32 + 1)
}
