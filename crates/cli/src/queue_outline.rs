//! A configuration's queue tree as `warpline check` shows it.

use serde::Serialize;
use warpline_config::{Config, PolicyConfig};
use warpline_core::{
    Acl, Amount, AppOrder, MEMORY, QueueSpec, Quota, ResourceTypes, Resources, VCORES,
};

use crate::output::say;
use crate::{output, words};

/// Stands in for a cluster of unknown size, in which shares can still be told as percentages.
const NOMINAL: u64 = 1 << 40;

#[derive(Serialize)]
pub(crate) struct Row {
    name: String,
    weight: f64,
    guarantee: Option<String>,
    max: Option<String>,
    /// What the queue gets when every queue is busy, where that can be known.
    share: Option<String>,
    settings: Vec<String>,
}

/// Parents come before their children.
pub(crate) fn rows(config: &Config, total: Option<&Resources>) -> Vec<Row> {
    let mut queues = Vec::new();
    flatten(&config.cluster.root, "root".to_owned(), &mut queues);
    let types = &config.cluster.types;
    let has_absolute = |quota: &Quota| matches!(quota.get(MEMORY), Some(Amount::Absolute(_)));
    let depends_on_size = queues
        .iter()
        .any(|(_, queue)| has_absolute(&queue.quota.guarantee) || has_absolute(&queue.quota.max));
    let shares =
        config.steady_shares(total.unwrap_or(&Resources::from_fn(types.count(), |_| NOMINAL)));
    let row = |(name, queue): (String, &QueueSpec)| Row {
        weight: queue.weight,
        guarantee: quota(&queue.quota.guarantee, types),
        max: quota(&queue.quota.max, types),
        share: shares.get(&name).and_then(|share| match total {
            Some(_) => Some(size(share, types)),
            None if depends_on_size => None,
            None => Some(percent(share.memory() as f64 / NOMINAL as f64)),
        }),
        settings: settings(queue, types, config.cluster.settings.acls_enabled),
        name,
    };
    queues.into_iter().map(row).collect()
}

pub(crate) fn print(config: &Config, rows: &[Row]) {
    let cell = |text: &Option<String>| words::or_dash(text.clone().unwrap_or_default());
    let cells = |row: &Row| {
        [
            row.name.clone(),
            row.weight.to_string(),
            cell(&row.guarantee),
            cell(&row.max),
            cell(&row.share),
            row.settings.join("; "),
        ]
    };
    output::table(
        &["QUEUE", "WEIGHT", "GUARANTEE", "MAX", "ALL BUSY", "ALSO"],
        rows.iter().map(cells),
    );
    if rows.iter().all(|row| row.share.is_none()) && !matches!(config.policy, PolicyConfig::Fifo) {
        say!("\nShares depend on the size of the cluster: give --memory and --vcores to see them.");
    }
}

fn flatten<'a>(queue: &'a QueueSpec, name: String, into: &mut Vec<(String, &'a QueueSpec)>) {
    into.push((name.clone(), queue));
    queue.children.iter().for_each(|child| flatten(child, format!("{name}.{}", child.name), into));
}

fn percent(fraction: f64) -> String {
    format!("{}%", (fraction * 1e4).round() / 100.0)
}

fn amount(index: usize, amount: u64, types: &ResourceTypes) -> String {
    if index == MEMORY { words::memory(amount) } else { types.describe_amount(index, amount) }
}

/// Leaves out the types of which there is none, or no limit.
fn size(size: &Resources, types: &ResourceTypes) -> String {
    let shown = (0..types.count()).filter(|index| *index == MEMORY || size.get(*index) > 0);
    let limited = shown.filter(|index| size.get(*index) < Resources::UNLIMITED);
    limited.map(|index| amount(index, size.get(index), types)).collect::<Vec<_>>().join(", ")
}

fn quota(quota: &Quota, types: &ResourceTypes) -> Option<String> {
    let relative = |share| match share {
        Amount::OfCluster(fraction) => percent(fraction),
        Amount::OfParent(fraction) => format!("{} of parent", percent(fraction)),
        Amount::Weight(weight) => format!("{weight}w"),
        other @ Amount::Absolute(_) => format!("{other:?}"),
    };
    let first = quota.get(MEMORY).filter(|first| !matches!(first, Amount::Absolute(_)));
    if let Some(uniform) =
        first.filter(|first| (VCORES..types.count()).all(|index| quota.get(index) == Some(*first)))
    {
        return Some(relative(uniform));
    }
    let part = |index| match quota.get(index)? {
        Amount::Absolute(_) => Some(amount(index, quota.resolve(index, 0.0, 0.0)? as u64, types)),
        share => Some(format!(
            "{} {}",
            if index == MEMORY { "memory" } else { types.name(index) },
            relative(share)
        )),
    };
    (!quota.is_unset()).then(|| (0..types.count()).filter_map(part).collect::<Vec<_>>().join(", "))
}

/// The settings that are not at their defaults, in a few words each.
fn settings(queue: &QueueSpec, types: &ResourceTypes, acls_enabled: bool) -> Vec<String> {
    let order = |order| match order {
        AppOrder::Fifo => "fifo",
        AppOrder::Fair => "fair",
        AppOrder::Dominant => "drf",
    };
    let who = |acl: &Acl| {
        let names: Vec<String> = acl
            .users
            .iter()
            .cloned()
            .chain(acl.groups.iter().map(|group| format!("@{group}")))
            .collect();
        (acls_enabled && !names.is_empty()).then(|| names.join(" "))
    };
    let masters = |share: f64| {
        if share < 0.0 {
            "masters unlimited".to_owned()
        } else {
            format!("masters {}", percent(share))
        }
    };
    let by_label = queue
        .label_quotas
        .iter()
        .filter_map(|(label, own)| Some(format!("on {label} {}", quota(&own.guarantee, types)?)));
    [
        queue.stopped.then(|| "stopped".to_owned()),
        queue.order.map(|known| format!("{} order", order(known))),
        queue.max_running_apps.map(|apps| format!("{} at once", words::count(apps, "app"))),
        queue.master_share.map(masters),
        queue.max_allocation.as_ref().map(|max| format!("containers to {}", size(max, types))),
        queue.max_lifetime.map(|lifetime| format!("lifetime to {}", words::duration(lifetime))),
        queue.submit_acl.as_ref().and_then(who).map(|who| format!("submit {who}")),
        queue.admin_acl.as_ref().and_then(who).map(|who| format!("administer {who}")),
        (!queue.preemptable).then(|| "not preemptable".to_owned()),
        queue.template.as_ref().map(|_| "creates queues".to_owned()),
        queue.default_label.as_ref().map(|label| format!("default label {label}")),
    ]
    .into_iter()
    .flatten()
    .chain(by_label)
    .collect()
}
