//! Warns of the manager's properties that nothing has read. Those of other daemons pass in silence.

use super::capacity::QueueKeys;
use super::{Scheduler, Site};
use crate::diagnostic::suggestion;

const MANAGERS: [&str; 9] = [
    "yarn.resourcemanager.",
    "yarn.rm.",
    "yarn.scheduler.",
    "yarn.resource-types",
    "yarn.node-labels.",
    "yarn.node-attribute.",
    "yarn.federation.enabled",
    "yarn.authorization-provider",
    "yarn.http.policy",
];

/// Keys of all daemons whose being ignored here would surprise.
const SHARED: [&str; 3] = [
    "hadoop.security.authorization",
    "hadoop.security.group.mapping",
    "yarn.system-metrics-publisher.enabled",
];

/// Under the manager's name, but read by its clients.
const CLIENTS: [&str; 3] = [
    "yarn.resourcemanager.connect.",
    "yarn.resourcemanager.webapp.https.address",
    "yarn.resourcemanager.application.timeouts",
];

/// Settings that are not read, with the value that asks for what Warpline does anyway, or that stock files carry.
const AS_IT_IS: [(&str, &str); 23] = [
    ("hadoop.security.authorization", "false"),
    (
        "hadoop.security.group.mapping",
        "org.apache.hadoop.security.JniBasedUnixGroupsMappingWithFallback",
    ),
    ("hadoop.security.group.mapping", "org.apache.hadoop.security.ShellBasedUnixGroupsMapping"),
    ("yarn.federation.enabled", "false"),
    ("yarn.http.policy", "HTTP_ONLY"),
    ("yarn.node-labels.configuration-type", "centralized"),
    ("yarn.node-labels.configuration-type", "distributed"),
    ("yarn.node-labels.enabled", "true"),
    ("yarn.node-labels.enabled", "false"),
    ("yarn.resourcemanager.recovery.enabled", "true"),
    ("yarn.resourcemanager.work-preserving-recovery.enabled", "true"),
    ("yarn.resourcemanager.system-metrics-publisher.enabled", "false"),
    ("yarn.system-metrics-publisher.enabled", "false"),
    ("yarn.resourcemanager.opportunistic-container-allocation.enabled", "false"),
    ("yarn.resourcemanager.placement-constraints.handler", "disabled"),
    ("yarn.scheduler.capacity.application.fail-fast", "false"),
    ("yarn.scheduler.capacity.per-node-heartbeat.maximum-offswitch-assignments", "1"),
    ("yarn.scheduler.capacity.per-node-heartbeat.multiple-assignments-enabled", "true"),
    ("yarn.scheduler.capacity.rack-locality-full-reset", "true"),
    ("yarn.scheduler.capacity.reservations-continue-look-all-nodes", "true"),
    ("yarn.scheduler.capacity.schedule-asynchronously.enable", "true"),
    ("yarn.scheduler.capacity.lazy-preemption-enabled", "false"),
    ("yarn.scheduler.configuration.store.class", "file"),
];

/// Parts of the names of keys that are not read, with what holds instead.
const INSTEAD: [(&[&str], &str); 14] = [
    (
        &[".zk-", "state-store", "resourcemanager.store.class", "recovery.enabled"],
        "Warpline always keeps its state in its data folder, and recovers from there",
    ),
    (
        &["node-labels.fs-store"],
        "Hadoop's stored labels are not read; add them again with `yarn rmadmin`",
    ),
    (
        &["scheduler.configuration."],
        "queues are read from capacity-scheduler.xml only; if Hadoop kept them in a store, copy them there",
    ),
    (
        &["schedule-asynchronously", "per-node-heartbeat", "continuous-scheduling", "multi-node"],
        "Warpline grants as soon as there is room, and spreads containers over all nodes",
    ),
    (
        &[
            "reserved_containers",
            "lazy-preemption",
            "conservative-drf",
            "NextStarvationCheck",
            "allow-move-reservation",
        ],
        "Warpline preempts only where a waiting container will then fit, and keeps the room for it",
    ),
    (&["am.preemption."], "it must end in the full name of a leaf in the allocation file"),
    (&["auto.refresh", "queue-management"], "Warpline acts on such changes as they happen"),
    (&["fair.locality-delay-"], "it needs continuous-scheduling-enabled, as on Hadoop"),
    (
        &["liveness-monitor.interval", "liveliness-monitor.interval"],
        "only the expiry interval counts",
    ),
    (&["automatic-failover"], "there is no failover"),
    (
        &["resourcemanager.hostname.", ".address."],
        "it needs yarn.resourcemanager.ha.enabled, and its id in rm-ids",
    ),
    (&["thread-count", "pool-size"], "Warpline sizes its own threads"),
    (&["metrics-publisher"], "Warpline publishes nothing to a timeline server"),
    (&["group.mapping"], "groups come from the operating system"),
];

fn instead(key: &str) -> &'static str {
    let found = INSTEAD.iter().find(|(parts, _)| parts.iter().any(|part| key.contains(part)));
    found.map_or("Warpline does not honour this key", |(_, instead)| instead)
}

pub(super) fn report(site: &Site, scheduler: Scheduler, queue_keys: &QueueKeys) {
    let other_schedulers: &[&str] = match scheduler {
        Scheduler::Capacity => &["yarn.scheduler.fair.", "yarn.scheduler.increment-allocation-"],
        Scheduler::Fair => &["yarn.scheduler.capacity.", "yarn.resourcemanager.monitor.capacity."],
        Scheduler::Fifo => &[
            "yarn.scheduler.fair.",
            "yarn.scheduler.capacity.",
            "yarn.resourcemanager.monitor.capacity.",
        ],
    };
    let known = site.properties.known_keys.borrow();
    for (origin, value) in site.properties.unused() {
        let key = &*origin.key;
        let starts_with_any =
            |prefixes: &[&str]| prefixes.iter().any(|prefix| key.starts_with(prefix));
        let as_it_is =
            AS_IT_IS.iter().any(|(name, same)| *name == key && same.eq_ignore_ascii_case(value));
        if as_it_is || starts_with_any(other_schedulers) || starts_with_any(&CLIENTS) {
            continue;
        }
        if let Some(why) = queue_keys.explain(key) {
            site.report.warn(origin, format!("ignored: {why}"));
            continue;
        }
        let near = suggestion(key, known.iter().map(String::as_str));
        if !near.is_empty() {
            site.report.warn(origin, format!("unknown key, ignored{near}"));
        } else if starts_with_any(&MANAGERS) || SHARED.contains(&key) {
            site.report.warn(origin, format!("ignored: {}", instead(key)));
        }
    }
}
