//! The fair scheduler: its keys in `yarn-site.xml`, and the top level of its allocation file.

mod amounts;
mod placement;
mod queues;

use super::reservation::PLAN_KEYS;
use super::spelling::{
    Key, Written, app_limit, clamped_share, flag, master_share, millis, seconds_or_never,
};
use super::{Element, Site};
use crate::diagnostic::suggestion;
use crate::document::{Table, Value};

const PREFIX: &str = "yarn.scheduler.fair.";

const SITE_KEYS: &[Key] = &[
    ("preemption", "preemption.enabled", flag),
    ("preemption.cluster-utilization-threshold", "preemption.utilisation_threshold", clamped_share),
    ("waitTimeBeforeKill", "preemption.kill_after", millis),
    ("sizebasedweight", "fair.size_based_weight", flag),
    ("update-interval-ms", "scheduler.update_interval", millis),
    ("reservable-nodes", "scheduler.hold_fraction", clamped_share),
    ("locality.threshold.node", "scheduler.node_delay", share_of_nodes),
    ("locality.threshold.rack", "scheduler.rack_delay", share_of_nodes),
    ("am.preemption", "fair.preempt_masters", flag),
];

/// With continuous scheduling these take the place of the thresholds.
const CONTINUOUS_KEYS: &[Key] = &[
    ("locality-delay-node-ms", "scheduler.node_delay", millis),
    ("locality-delay-rack-ms", "scheduler.rack_delay", millis),
];

/// Elements of `<allocations>`. Where two set one key, the later row wins.
const TOP_KEYS: &[Key] = &[
    ("defaultQueueSchedulingMode", "fair.order", default_order),
    ("defaultQueueSchedulingPolicy", "fair.order", default_order),
    ("queueMaxAMShareDefault", "fair.master_share", master_share),
    ("defaultMinSharePreemptionTimeout", "fair.min_share_timeout", seconds_or_never),
    ("fairSharePreemptionTimeout", "fair.fair_share_timeout", seconds_or_never),
    ("defaultFairSharePreemptionTimeout", "fair.fair_share_timeout", seconds_or_never),
    ("defaultFairSharePreemptionThreshold", "fair.fair_share_threshold", clamped_share),
    ("userMaxAppsDefault", "scheduler.user_max_running_apps", app_limit),
    ("queueMaxAppsDefault", "queue_defaults.max_running_apps", app_limit),
    ("queueMaxResourcesDefault", "queue_defaults.max", amounts::maximum),
];

const TOP_ELEMENTS: [&str; 4] = ["queue", "pool", "user", "queuePlacementPolicy"];
const USER_KEYS: &[Key] = &[("maxRunningApps", "max_running_apps", app_limit)];

/// The names that MapReduce's scheduler had, with what they are now.
const RENAMED: [(&str, &str); 5] = [
    ("maxRunningJobs", "maxRunningApps"),
    ("userMaxJobsDefault", "userMaxAppsDefault"),
    ("poolMaxJobsDefault", "queueMaxAppsDefault"),
    ("defaultPoolSchedulingMode", "defaultQueueSchedulingPolicy"),
    ("defaultSchedulingMode", "defaultQueueSchedulingPolicy"),
];

pub(super) fn translate(site: &Site, allocations: Option<&Element>, document: &mut Table) {
    site.copy(PREFIX, SITE_KEYS, document);
    if site.is_on("yarn.scheduler.fair.continuous-scheduling-enabled", false) {
        site.defaults(document, &[("scheduler.node_delay", "0s"), ("scheduler.rack_delay", "0s")]);
        site.copy(PREFIX, CONTINUOUS_KEYS, document);
    }
    grant_rate(site, document);
    document.set("watch", true, &site.origin);
    // The fair scheduler checks who may submit even with ACLs off; everybody may then manage any application.
    if !site.is_on("yarn.acl.enable", !site.describes_a_manager()) {
        document.set("server.acls", true, &site.origin);
        document.set("server.app_admins", "*", &site.origin);
    }
    let allocations = allocations.filter(|root| {
        if root.name != "allocations" {
            site.report
                .error(&root.origin, "the top element of an allocation file must be <allocations>");
        }
        root.name == "allocations"
    });
    if let Some(root) = allocations {
        let keys: Vec<Key> = TOP_KEYS.iter().chain(PLAN_KEYS).copied().collect();
        copy(site, root, &keys, &TOP_ELEMENTS, document);
        users(site, root, document);
    }
    site.defaults(
        document,
        &[
            ("scheduler.node_delay", "0s"),
            ("scheduler.rack_delay", "0s"),
            ("fair.order", "fair"),
            ("fair.min_share_timeout", "never"),
            ("fair.fair_share_timeout", "never"),
            ("fair.fair_share_threshold", "50%"),
        ],
    );
    site.defaults(document, &[("fair.share_by_user", false)]);
    queues::translate(site, allocations, document);
    placement::translate(
        site,
        allocations.and_then(|root| root.child("queuePlacementPolicy")),
        document,
    );
}

/// Hadoop reads `max.assign` only where it grants several containers at a time, and not by the node's size.
fn grant_rate(site: &Site, document: &mut Table) {
    let switches = [("assignmultiple", false), ("dynamic.max.assign", true)]
        .map(|(key, default)| site.is_on(&format!("{PREFIX}{key}"), default));
    site.with(&format!("{PREFIX}max.assign"), |written| {
        let count = written.integer().filter(|count| *count > 0)?;
        if switches != [true, false] {
            return written.ignore(
                "it needs assignmultiple = true and dynamic.max.assign = false, as on Hadoop",
            );
        }
        document.set("scheduler.grants_per_heartbeat", count, written.origin);
        Some(())
    });
}

fn users(site: &Site, root: &Element, document: &mut Table) {
    let mut users = std::collections::BTreeMap::<&str, (Table, &Element)>::new();
    for user in root.children.iter().filter(|child| child.name == "user") {
        match user.attribute("name").map(str::trim).filter(|name| !name.is_empty()) {
            Some(name) => copy(
                site,
                user,
                USER_KEYS,
                &[],
                &mut users.entry(name).or_insert((Table::default(), user)).0,
            ),
            None => site.report.warn(&user.origin, "ignored: it has no name"),
        }
    }
    for (name, (settings, user)) in
        users.into_iter().filter(|(_, (settings, _))| !settings.entries.is_empty())
    {
        document.table("users", &user.origin).push(name, settings, &user.origin);
    }
}

/// Copies the children of `parent` that are settings, and warns of those that are neither settings nor in `others`.
fn copy(site: &Site, parent: &Element, keys: &[Key], others: &[&str], table: &mut Table) {
    for (name, path, spelling) in keys {
        let mut elements = parent.children.iter().filter(|child| child.name == *name);
        let Some(last) = elements.next_back() else { continue };
        for earlier in elements.filter(|earlier| earlier.text.trim() != last.text.trim()) {
            site.report.warn(
                &earlier.origin,
                format!("ignored: set again on line {}", last.origin.line.unwrap_or_default()),
            );
        }
        site.written(&last.text, &last.origin).put(table, path, *spelling);
    }
    let known = || keys.iter().map(|(name, ..)| *name).chain(others.iter().copied());
    for unknown in parent.children.iter().filter(|child| !known().any(|name| name == child.name)) {
        let name = unknown.name.as_str();
        let belongs_at_top =
            TOP_KEYS.iter().any(|(top, ..)| *top == name) || TOP_ELEMENTS.contains(&name);
        let message = match RENAMED.iter().find(|(old, _)| *old == name) {
            Some((_, new)) => format!("ignored, as on Hadoop: it is now called <{new}>"),
            None if name == "minShare" => {
                "ignored, as on Hadoop: it belongs to Spark's own pools; YARN's queues have <minResources>".to_owned()
            }
            None if belongs_at_top => {
                "ignored, as on Hadoop: it belongs directly in <allocations>".to_owned()
            }
            None if queues::is_setting(name) => {
                "ignored, as on Hadoop: it belongs in a <queue>".to_owned()
            }
            None => format!("unknown element, ignored{}", suggestion(name, known())),
        };
        site.report.warn(&unknown.origin, message);
    }
}

fn order(written: Written) -> Option<Value> {
    let name = super::java::simple_name(written.text).to_lowercase();
    Some(match name.as_str() {
        "fifopolicy" => "fifo".into(),
        "fairsharepolicy" => "fair".into(),
        "dominantresourcefairnesspolicy" => "drf".into(),
        _ => name.into(),
    })
}

fn default_order(written: Written) -> Option<Value> {
    let order = order(written)?;
    if order == Value::from("fifo") {
        return written.refuse(
            "fifo cannot be the default, as parent queues cannot use it; set it on each leaf",
        );
    }
    Some(order)
}

/// A negative threshold means no waiting.
fn share_of_nodes(written: Written) -> Option<Value> {
    let share = written.float().filter(|share| *share > 0.0)?;
    Some(format!("{}% of nodes", (share.min(1.0) * 1e6).round() / 1e4).into())
}
