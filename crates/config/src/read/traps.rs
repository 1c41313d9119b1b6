//! Settings that are each valid but together do not do what they seem to.

use std::collections::HashMap;

use warpline_capacity::CapacityFigures;
use warpline_core::{ClusterSpec, Dialect, MEMORY, PartitionQuota, QueueSpec, Resources, Setting};

use super::tree::Declared;
use crate::diagnostic::{Origin, Report, Severity};
use crate::document::Section;
use crate::{Config, PolicyConfig};

/// Stands in for the size of a cluster that is not known: only absolute amounts bind in it.
const VAST: u64 = 1 << 40;

pub(super) fn check(config: &Config, top: &Section, tree: &Declared, total: Option<&Resources>) {
    let mut traps = Traps { config, report: top.report, declared: HashMap::new() };
    traps.index(tree, "root".to_owned());
    let cluster = &config.cluster;
    if cluster.settings.memory_only {
        let cure = match cluster.settings.dialect {
            Dialect::Toml => "",
            _ => "; the capacity scheduler counts them with the DominantResourceCalculator",
        };
        let message =
            format!("only memory is counted, so a node may be given more vcores than it has{cure}");
        top.report.warn(&origin_in(top, "scheduler", "memory_only"), message);
    }
    let whole = Bounds {
        guarantee: [VAST as f64, 1.0 / VAST as f64],
        max: [VAST as f64, 1.0 / VAST as f64],
    };
    for index in 0..cluster.types.count() {
        traps.guarantees(&cluster.root, "root", index, whole);
    }
    // What is worked out from a broken tree would only mislead.
    if top.report.has_errors() {
        return;
    }
    if cluster.settings.acls_enabled {
        traps.void_lists(&cluster.root, "root", None);
    }
    traps.limits(total.unwrap_or(&Resources::from_fn(cluster.types.count(), |_| VAST)));
}

fn origin_in(top: &Section, table: &str, key: &str) -> Origin {
    top.table
        .find(table)
        .and_then(|node| node.as_table()?.find(key))
        .map_or(&top.origin, |node| &node.origin)
        .clone()
}

/// A queue's figures in a vast cluster and in a tiny one. What holds in both holds whatever the size.
#[derive(Clone, Copy)]
struct Bounds {
    guarantee: [f64; 2],
    max: [f64; 2],
}

impl Bounds {
    /// NaN, which is neither more nor less than anything, stands for a guarantee that depends on the siblings.
    fn of_child(self, quota: &PartitionQuota, index: usize) -> Self {
        let totals = [VAST as f64, 1.0 / VAST as f64];
        Self {
            guarantee: [0, 1].map(|at| {
                quota.guarantee.resolve(index, totals[at], self.guarantee[at]).unwrap_or(f64::NAN)
            }),
            max: [0, 1].map(|at| {
                quota.max.resolve(index, totals[at], self.max[at]).unwrap_or(self.max[at])
            }),
        }
    }
}

fn always_above(amount: [f64; 2], limit: [f64; 2]) -> bool {
    // Hadoop's tolerance for percentages that should add up.
    (0..2).all(|at| amount[at] > limit[at] * 1.0005)
}

struct Traps<'a> {
    config: &'a Config,
    report: &'a Report,
    declared: HashMap<String, &'a Declared>,
}

impl<'a> Traps<'a> {
    fn index(&mut self, queue: &'a Declared, name: String) {
        queue.children.iter().for_each(|child| self.index(child, format!("{name}.{}", child.name)));
        self.declared.insert(name, queue);
    }

    /// Where the first of `keys` that the queue sets is written, or else the queue itself.
    fn origin(&self, queue: &str, keys: &[&str]) -> Option<&Origin> {
        let declared = self.declared.get(queue)?;
        let set = keys.iter().find_map(|key| declared.settings.find(key));
        Some(set.map_or(&declared.origin, |node| &node.origin))
    }

    fn add(&self, severity: Severity, queue: &str, keys: &[&str], message: String) {
        if let Some(origin) = self.origin(queue, keys) {
            self.report.add(severity, origin, message);
        }
    }

    fn guarantees(&self, parent: &QueueSpec, parent_name: &str, index: usize, above: Bounds) {
        let mut sum = [0.0; 2];
        for queue in &parent.children {
            let name = format!("{parent_name}.{}", queue.name);
            let bounds = above.of_child(&queue.quota, index);
            if queue.quota.max.get(index).is_some() && always_above(bounds.guarantee, bounds.max) {
                // The fair policy has always let a maximum cut a minimum short.
                let strict = matches!(self.config.policy, PolicyConfig::Capacity(_));
                let severity = if strict { Severity::Error } else { Severity::Warning };
                let [guarantee, max] =
                    [bounds.guarantee, bounds.max].map(|amount| self.describe(index, amount));
                let message = format!(
                    "{name} is guaranteed {guarantee}, which is more than its maximum, {max}"
                );
                self.add(severity, &name, &["max"], message);
            }
            if !bounds.guarantee[0].is_nan() {
                sum = [0, 1].map(|at| sum[at] + bounds.guarantee[at]);
            }
            self.guarantees(queue, &name, index, bounds);
        }
        // Hadoop's files have their own rules about sums.
        if self.config.cluster.settings.dialect == Dialect::Toml
            && always_above(sum, above.guarantee)
        {
            let [sum, own] = [sum, above.guarantee].map(|amount| self.describe(index, amount));
            let message = format!(
                "the queues under {parent_name} are guaranteed {sum} in all, but it has {own}"
            );
            self.add(
                Severity::Warning,
                &format!("{parent_name}.{}", parent.children[0].name),
                &["guarantee"],
                message,
            );
        }
    }

    fn describe(&self, index: usize, [vast, tiny]: [f64; 2]) -> String {
        if vast == tiny {
            self.config.cluster.types.describe_amount(index, vast as u64)
        } else {
            format!("{}% of the cluster", (vast / VAST as f64 * 1e4).round() / 100.0)
        }
    }

    /// `open` names the nearest queue above that lets everybody submit.
    fn void_lists(&self, queue: &QueueSpec, name: &str, open: Option<&str>) {
        let is_open =
            [&queue.submit_acl, &queue.admin_acl].into_iter().flatten().any(|acl| acl.everybody);
        let is_written = self
            .declared
            .get(name)
            .is_some_and(|declared| declared.settings.find("submit").is_some());
        if let Some(open) = open.filter(|_| is_written && !is_open) {
            let message =
                format!("keeps nobody out, because everybody may submit to or administer {open}");
            self.add(Severity::Warning, name, &["submit"], message);
        }
        let open = open.or(is_open.then_some(name));
        queue
            .children
            .iter()
            .for_each(|child| self.void_lists(child, &format!("{name}.{}", child.name), open));
    }

    /// What the policy works out for each leaf in a cluster of this size.
    fn limits(&self, total: &Resources) {
        let cluster = &self.config.cluster;
        match &self.config.policy {
            PolicyConfig::Fifo => {}
            PolicyConfig::Fair(settings) => {
                for leaf in warpline_fair::resolve(cluster, settings, "", total)
                    .iter()
                    .filter(|queue| queue.is_leaf)
                {
                    self.master_limit(
                        &leaf.name,
                        leaf.master_limit.as_ref(),
                        &leaf.max,
                        "so none can start",
                    );
                }
            }
            PolicyConfig::Capacity(settings) => {
                let mut leaves = warpline_capacity::resolve(cluster, settings, "", total);
                leaves.retain(|queue| queue.is_leaf);
                for leaf in &leaves {
                    self.master_limit(
                        &leaf.name,
                        leaf.master_limit.as_ref(),
                        &leaf.max,
                        "so they run one at a time",
                    );
                }
                self.user_limits(&leaves);
            }
        }
    }

    /// Hadoop's default holds a user to the guarantee, so most of a large tree may be affected.
    fn user_limits(&self, leaves: &[CapacityFigures]) {
        const NAMED: usize = 5;
        let reach = |leaf: &CapacityFigures| {
            Some(leaf.user_limit.as_ref()?.memory() as f64 / leaf.max.memory() as f64)
        };
        let mut short: Vec<(&str, f64)> =
            leaves.iter().filter_map(|leaf| Some((&*leaf.name, reach(leaf)?))).collect();
        short.retain(|(name, reach)| *reach < 0.99 && self.declared.contains_key(*name));
        // Whoever wrote a maximum expects it to be reached.
        short.sort_by_key(|(name, _)| self.declared[*name].settings.find("max").is_none());
        let key = Setting::UserLimitFactor.key(self.config.cluster.settings.dialect);
        for (index, (name, reach)) in short.iter().enumerate().take(NAMED) {
            let mut message = format!(
                "one user stops at {}% of the maximum of {name}; raise {key} to let them use idle room",
                (reach * 1000.0).round() / 10.0
            );
            if index + 1 == NAMED && short.len() > NAMED {
                message += &format!(" (the same holds for {} more)", short.len() - NAMED);
            }
            self.add(Severity::Warning, name, &["max", "guarantee", "weight"], message);
        }
    }

    fn master_limit(&self, queue: &str, limit: Option<&Resources>, max: &Resources, outcome: &str) {
        let ClusterSpec { settings, types, .. } = &self.config.cluster;
        let smallest = settings.min_allocation.max(&settings.increment);
        let counted = if settings.memory_only { MEMORY + 1 } else { types.count() };
        let short =
            |limit: &Resources| (0..counted).find(|index| limit.get(*index) < smallest.get(*index));
        let amounts = |index, limit: &Resources| {
            [limit, &smallest].map(|size| types.describe_amount(index, size.get(index)))
        };
        if let Some(index) = short(max) {
            let [max, smallest] = amounts(index, max);
            let message =
                format!("{queue} may use {max}, less than the smallest container, {smallest}");
            self.add(Severity::Warning, queue, &["max"], message);
        } else if let Some(limit) = limit
            && let Some(index) = short(limit)
        {
            let [limit, smallest] = amounts(index, limit);
            let key = Setting::MasterShare.key(settings.dialect);
            let message = format!(
                "masters in {queue} may use {limit}, less than the smallest container, {smallest}, {outcome}; raise {key}"
            );
            self.add(Severity::Warning, queue, &["master_share", "max", "guarantee"], message);
        }
    }
}
