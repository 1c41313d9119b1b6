//! The keys of `core-site.xml` and `yarn-site.xml` that hold under every scheduler.

use super::properties::local_path;
use super::spelling::{
    self, Key, acl, flag, integer, list, millis, millis_or_unit, seconds, seconds_or_never, text,
};
use super::{Site, java};
use crate::document::values::split_list;
use crate::document::{Table, Value};

const KEYS: &[Key] = &[
    ("yarn.acl.enable", "server.acls", flag),
    ("yarn.webapp.enable-rest-app-submissions", "server.rest_submissions", flag),
    ("yarn.webapp.filter-entity-list-by-user", "server.private_listings", flag),
    ("yarn.webapp.ui-actions.enabled", "server.page_actions", flag),
    ("yarn.resourcemanager.webapp.ui-actions.enabled", "server.page_actions", flag),
    ("yarn.resourcemanager.application.max-tags", "server.max_tags", integer),
    ("yarn.resourcemanager.application.max-tag.length", "server.max_tag_length", integer),
    // Hadoop takes anything but `true` for false here.
    ("hadoop.http.authentication.simple.anonymous.allowed", "hadoop.anonymous", |allowed| {
        Some((java::boolean(allowed.text) == Some(true)).into())
    }),
    ("warpline.server.allowed-hosts", "server.allowed_hosts", spelling::list),
    ("warpline.history.max-output", "history.max_output", text),
    ("warpline.server.proxy-hosts", "server.proxy_hosts", spelling::list),
    (
        "yarn.resourcemanager.am-rm-tokens.master-key-rolling-interval-secs",
        "hadoop.master_key_roll_interval",
        seconds,
    ),
    ("hadoop.security.secret-manager.key-generator.algorithm", "hadoop.token_algorithm", text),
    ("hadoop.security.secret-manager.key-length", "hadoop.token_key_bits", integer),
    ("yarn.node-labels.configuration-type", "hadoop.own_labels", |mode| {
        match mode.text.to_lowercase().as_str() {
            "centralized" => None,
            "distributed" => Some(true.into()),
            _ => mode.ignore("labels are centralized or distributed"),
        }
    }),
    ("yarn.log-aggregation-enable", "hadoop.log_aggregation", flag),
    ("yarn.log-aggregation-status.time-out.ms", "hadoop.log_aggregation_timeout", millis),
    (
        "yarn.resourcemanager.nodemanager-graceful-decommission-timeout-secs",
        "hadoop.decommission_timeout",
        seconds_or_never,
    ),
    ("ipc.maximum.data.length", "hadoop.max_frame_bytes", integer),
    ("hadoop.http.staticuser.user", "hadoop.static_user", text),
    ("hadoop.security.groups.cache.secs", "groups.cache", seconds),
    ("hadoop.user.group.static.mapping.overrides", "groups.users", static_groups),
    ("yarn.resourcemanager.max-completed-applications", "history.max_in_memory", integer),
    (
        "yarn.resourcemanager.state-store.max-completed-applications",
        "history.max_applications",
        integer,
    ),
    (
        "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms",
        "scheduler.heartbeat_interval",
        millis,
    ),
    ("yarn.nm.liveness-monitor.expiry-interval-ms", "scheduler.node_expiry", millis),
    ("yarn.am.liveness-monitor.expiry-interval-ms", "scheduler.master_expiry", millis_or_unit),
    (
        "yarn.resourcemanager.rm.container-allocation.expiry-interval-ms",
        "scheduler.container_expiry",
        millis,
    ),
    (
        "yarn.resourcemanager.work-preserving-recovery.scheduling-wait-ms",
        "scheduler.recovery_wait",
        millis,
    ),
    ("yarn.resourcemanager.am.max-attempts", "scheduler.default_max_attempts", integer),
    ("yarn.resourcemanager.am.max-attempts", "scheduler.max_attempts", integer),
    ("yarn.resourcemanager.am.global.max-attempts", "scheduler.max_attempts", integer),
    ("yarn.cluster.max-application-priority", "scheduler.max_priority", integer),
    ("yarn.node-labels.exclusive-enforced-partitions", "scheduler.whole_app_labels", list),
    // The first is Amazon EMR's spelling.
    ("yarn.node-labels.am.default-node-label-expression", "scheduler.master_label", text),
    (
        "yarn.resourcemanager.node-labels.am.default-node-label-expression",
        "scheduler.master_label",
        text,
    ),
    ("yarn.resourcemanager.auto-update.containers", "scheduler.auto_update_containers", flag),
    ("warpline.short-queue-names", "hadoop.short_queue_names", flag),
    ("yarn.app.attempt.diagnostics.limit.kc", "scheduler.max_diagnostics", |kc| {
        Some(kc.integer()?.saturating_mul(1024).into())
    }),
];

pub(super) fn translate(site: &Site, document: &mut Table) {
    site.written("dr.who=", &site.origin).put(document, "groups.users", static_groups);
    site.copy("", KEYS, document);
    if let Some(admins) = site.properties.raw("yarn.admin.acl") {
        site.written(&admins.value, &admins.origin).put(document, "server.admins", acl);
    }
    if site.describes_a_manager() {
        site.defaults(document, &[("server.acls", false)]);
        site.defaults(document, &[("server.admins", "*"), ("hadoop.web_authentication", "simple")]);
    }
    site.defaults(document, &[("scheduler.master_expiry", "15m")]);
    site.defaults(document, &[("server.max_tags", 10), ("server.max_tag_length", 100i64)]);
    key_roll_interval(site, document);
    site.defaults(document, &[("scheduler.max_attempts", 2), ("scheduler.max_priority", 0i64)]);
    file(site, "yarn.resourcemanager.nodes.include-path", "hosts.include_file", document);
    file(site, "yarn.resourcemanager.nodes.exclude-path", "hosts.exclude_file", document);
    topology(site, document);
    placement_handler(site, document);
    let by_tag = "yarn.resourcemanager.application-tag-based-placement.";
    let mut unused = Table::default();
    site.copy(
        by_tag,
        &[("username.whitelist", "scheduler.placement_proxies", list)],
        if site.is_on(&format!("{by_tag}enable"), false) { document } else { &mut unused },
    );
}

/// Constraints are always met; the handler says only whether a request that cannot be placed waits.
fn placement_handler(site: &Site, document: &mut Table) {
    const PREFIX: &str = "yarn.resourcemanager.placement-constraints.";
    let tries = site
        .with(&format!("{PREFIX}retry-attempts"), |it| Some((it.integer()?, it.origin.clone())));
    site.with(&format!("{PREFIX}handler"), |handler| match handler.text {
        "disabled" | "scheduler" => None,
        "placement-processor" => {
            let (tries, origin) = tries.unwrap_or((3, handler.origin.clone()));
            document.set("hadoop.placement_tries", tries, &origin);
            Some(())
        }
        _ => handler.ignore("the handlers are disabled, scheduler and placement-processor"),
    });
}

/// The keys of container and node tokens are replaced together, as often as the stricter setting asks.
fn key_roll_interval(site: &Site, document: &mut Table) {
    const DEFAULT_SECONDS: i64 = 86_400;
    let intervals = ["container", "nm"].map(|kind| {
        let key = format!("yarn.resourcemanager.{kind}-tokens.master-key-rolling-interval-secs");
        site.with(&key, |written| Some((written.integer()?, written.origin.clone())))
    });
    let seconds = intervals.iter().map(|it| it.as_ref().map_or(DEFAULT_SECONDS, |it| it.0)).min();
    if let Some((seconds, origin)) = intervals.iter().flatten().find(|it| Some(it.0) == seconds) {
        let interval = spelling::time(seconds.saturating_mul(1000));
        document.set("hadoop.key_roll_interval", interval, origin);
    }
}

pub(super) fn file(site: &Site, key: &str, path: &str, document: &mut Table) {
    site.with(key, |written| {
        let file = site.report.accept(written.origin, local_path(written.text, site.folder))?;
        document.set(path, file.to_string_lossy().as_ref(), written.origin);
        Some(())
    });
}

fn topology(site: &Site, document: &mut Table) {
    let class = site.properties.get("net.topology.node.switch.mapping.impl");
    match class.as_ref().map(|class| (java::simple_name(&class.value), &class.origin)) {
        Some(("TableMapping", _)) => {
            file(site, "net.topology.table.file.name", "topology.table_file", document)
        }
        None | Some(("ScriptBasedMapping" | "ScriptBasedMappingWithDependency", _)) => {
            let key = "net.topology.script.file.name";
            match site.properties.get(key) {
                Some(script) if script.value.contains('/') => {
                    file(site, key, "topology.script", document)
                }
                Some(command) => document.set("topology.script", command.value, &command.origin),
                None => {}
            }
        }
        Some((other, origin)) => {
            site.report.warn(origin, format!("{other} is not supported, so all nodes are in one rack; use a script or a table"));
        }
    }
}

/// `alice=staff,etl;bob=;`
fn static_groups(written: spelling::Written) -> Option<Value> {
    let mut users = Table::default();
    for entry in written.text.split(';').map(str::trim).filter(|entry| !entry.is_empty()) {
        let (user, groups) = entry.split_once('=').unwrap_or((entry, ""));
        users.remove(user.trim());
        users.push(user.trim(), Value::texts(split_list(groups), written.origin), written.origin);
    }
    Some(users.into())
}
