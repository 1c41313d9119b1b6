//! The keys of `core-site.xml` and `yarn-site.xml` that hold under every scheduler.

use super::properties::local_path;
use super::spelling::{
    self, Key, acl, flag, integer, list, millis, seconds, seconds_or_never, text,
};
use super::{Site, java};
use crate::document::values::split_list;
use crate::document::{Table, Value};

const KEYS: &[Key] = &[
    ("yarn.acl.enable", "server.acls", flag),
    ("warpline.server.allowed-hosts", "server.allowed_hosts", spelling::list),
    ("warpline.server.proxy-hosts", "server.proxy_hosts", spelling::list),
    ("yarn.resourcemanager.cluster-id", "hadoop.cluster_id", text),
    (
        "yarn.resourcemanager.container-tokens.master-key-rolling-interval-secs",
        "hadoop.key_roll_interval",
        seconds,
    ),
    (
        "yarn.resourcemanager.am-rm-tokens.master-key-rolling-interval-secs",
        "hadoop.master_key_roll_interval",
        seconds,
    ),
    ("hadoop.security.secret-manager.key-generator.algorithm", "hadoop.token_algorithm", text),
    ("hadoop.security.secret-manager.key-length", "hadoop.token_key_bits", integer),
    ("yarn.log-aggregation-enable", "hadoop.log_aggregation", flag),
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
    ("yarn.am.liveness-monitor.expiry-interval-ms", "scheduler.master_expiry", millis),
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
    ("yarn.app.attempt.diagnostics.limit.kc", "scheduler.max_diagnostics", |kc| {
        Some(kc.integer()?.saturating_mul(1024).into())
    }),
];

pub(super) fn translate(site: &Site, document: &mut Table) {
    refuse_kerberos(site);
    site.copy("", KEYS, document);
    if let Some(admins) = site.properties.raw("yarn.admin.acl") {
        site.written(&admins.value, &admins.origin).put(document, "server.admins", acl);
    }
    if site.describes_a_manager() {
        site.defaults(document, &[("server.acls", false)]);
        site.defaults(document, &[("server.admins", "*")]);
    }
    site.defaults(document, &[("scheduler.max_attempts", 2), ("scheduler.max_priority", 0i64)]);
    file(site, "yarn.resourcemanager.nodes.include-path", "hosts.include_file", document);
    file(site, "yarn.resourcemanager.nodes.exclude-path", "hosts.exclude_file", document);
    topology(site, document);
    let by_tag = "yarn.resourcemanager.application-tag-based-placement.";
    let mut unused = Table::default();
    site.copy(
        by_tag,
        &[("username.whitelist", "scheduler.placement_proxies", list)],
        if site.is_on(&format!("{by_tag}enable"), false) { document } else { &mut unused },
    );
}

/// Serving such a cluster would either fail or take every caller at their word.
fn refuse_kerberos(site: &Site) {
    const INSTEAD: &str = "Warpline has only Hadoop's simple authentication, from trusted networks";
    site.with("hadoop.security.authentication", |method| {
        let simple = method.text.eq_ignore_ascii_case("simple");
        if simple {
            None
        } else {
            method.refuse::<()>(format!("Kerberos is not supported; {INSTEAD}"))
        }
    });
    site.with("hadoop.http.authentication.type", |method| {
        match method.text.to_lowercase().as_str() {
            "simple" => None::<()>,
            kerberos if kerberos.contains("kerberos") => {
                method.refuse(format!("Kerberos is not supported; {INSTEAD}"))
            }
            _ => method.ignore(INSTEAD),
        }
    });
    site.with("hadoop.rpc.protection", |levels| {
        let plain =
            split_list(levels.text).any(|level| level.eq_ignore_ascii_case("authentication"));
        if plain {
            None
        } else {
            levels
                .refuse::<()>("signed and encrypted RPC are not supported; allow `authentication`")
        }
    });
}

fn file(site: &Site, key: &str, path: &str, document: &mut Table) {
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
            for key in ["topology.script.file.name", "net.topology.script.file.name"] {
                match site.properties.get(key) {
                    Some(script) if script.value.contains('/') => {
                        file(site, key, "topology.script", document)
                    }
                    Some(command) => {
                        document.set("topology.script", command.value, &command.origin)
                    }
                    None => {}
                }
            }
            site.copy(
                "",
                &[("net.topology.script.number.args", "topology.script_args", integer)],
                document,
            );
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
