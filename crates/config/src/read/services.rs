//! `[server]`, `[history]` and `[hadoop]`.

use ipnet::IpNet;
use warpline_core::{MEMORY, Resources, VCORES};
use warpline_tls::{Identity, KeyStore};

use super::Context;
use super::access::acl;
use super::amounts::Types;
use super::security::{self, hosts, network};
use crate::document::values::{
    duration, expected, flag, interval, name, names, one_of, or_unlimited, password, positive,
    whole,
};
use crate::document::{Section, Value};
use crate::settings::{
    HadoopConfig, HistoryConfig, NodeSize, ProxyUser, ServerConfig, TlsConfig, TokenAlgorithm,
};

pub(super) fn server(section: &Section, context: &Context) -> ServerConfig {
    let mut server = ServerConfig {
        listen: section.get("listen", address),
        data_dir: section.get("data_dir", context.path()),
        max_queue_metrics: section.get("max_queue_metrics", or_unlimited(whole)).flatten(),
        local_users: section.get("local_users", acl),
        max_tags: section.get("max_tags", or_unlimited(whole)).flatten(),
        max_tag_length: section.get("max_tag_length", or_unlimited(whole)).flatten(),
        ..ServerConfig::default()
    };
    section.read("trust_networks", &mut server.trust_networks, networks);
    section.read("allowed_hosts", &mut server.allowed_hosts, names);
    section.read("proxy_hosts", &mut server.proxy_hosts, names);
    section.read("acls", &mut server.acls_enabled, flag);
    section.read("admins", &mut server.admins, acl);
    section.read("app_admins", &mut server.app_admins, acl);
    section.read("rest_submissions", &mut server.rest_submissions, flag);
    section.read("private_listings", &mut server.private_listings, flag);
    section.read("page_actions", &mut server.page_actions, flag);
    if server.private_listings && (!server.acls_enabled || server.managers_of_apps().everybody) {
        let message = "hides nothing while access lists are off, or everybody is an administrator";
        section.warn("private_listings", message);
    }
    server.tls = identity(section, context);
    server
}

fn identity(section: &Section, context: &Context) -> Option<Identity> {
    let pem = certificate(section, context);
    let pem = pem.map(|TlsConfig { certificate, key }| Identity::Pem { certificate, key });
    let key_password = section.get("tls_key_password", password);
    let password = section.get("tls_store_password", password).unwrap_or_default();
    let Some(path) = section.get("tls_store", context.path()) else { return pem };
    if pem.is_some() {
        section.error("tls_store", "cannot go with `tls_certificate`");
    }
    Some(Identity::Stored { store: KeyStore { path, password }, key_password })
}

pub(super) fn certificate(section: &Section, context: &Context) -> Option<TlsConfig> {
    match (section.get("tls_certificate", context.path()), section.get("tls_key", context.path())) {
        (Some(certificate), Some(key)) => return Some(TlsConfig { certificate, key }),
        (Some(_), None) => section.error("tls_certificate", "needs `tls_key` too"),
        (None, Some(_)) => section.error("tls_key", "needs `tls_certificate` too"),
        (None, None) => {}
    }
    None
}

pub(super) fn history(section: &Section, types: &Types) -> HistoryConfig {
    let mut history = HistoryConfig::default();
    section.read("max_age", &mut history.max_age, duration);
    section.read("max_applications", &mut history.max_applications, whole);
    section.read("max_in_memory", &mut history.max_in_memory, whole);
    section.read("max_config_versions", &mut history.max_config_versions, positive);
    section.read("max_output", &mut history.max_output, |value| {
        match types.absolute(MEMORY, value) {
            Ok(megabytes @ 1..) => Ok(megabytes.saturating_mul(1 << 20)),
            _ => Err(expected("a size such as \"100M\" or \"1G\"", value)),
        }
    });
    section.read("backup_interval", &mut history.backup_interval, or_unlimited(interval));
    history
}

pub(super) fn hadoop(
    section: &Section,
    server: &ServerConfig,
    types: &Types,
    context: &Context,
) -> HadoopConfig {
    let mut hadoop = HadoopConfig {
        proxy_address: section.get("proxy_address", address),
        ..HadoopConfig::default()
    };
    if let Some(listen) = &server.listen {
        hadoop.web_address.clone_from(listen);
    }
    let mut taken = Vec::from_iter(server.listen.clone());
    for (key, target) in [
        ("client_address", &mut hadoop.client),
        ("scheduler_address", &mut hadoop.scheduler),
        ("tracker_address", &mut hadoop.tracker),
        ("admin_address", &mut hadoop.admin),
    ] {
        section.read(key, target, address);
        if taken.contains(target) && !target.ends_with(":0") {
            section.error(key, format!("two listeners cannot share {target}"));
        }
        taken.push(target.clone());
    }
    section.read("web_address", &mut hadoop.web_address, address);
    section.read("key_roll_interval", &mut hadoop.key_roll_interval, interval);
    section.read("master_key_roll_interval", &mut hadoop.master_key_roll_interval, interval);
    let algorithms = [
        ("hmacsha1", TokenAlgorithm::HmacSha1),
        ("hmacsha256", TokenAlgorithm::HmacSha256),
        ("hmacsha512", TokenAlgorithm::HmacSha512),
    ];
    section.read("token_algorithm", &mut hadoop.token_algorithm, one_of(&algorithms));
    section.read("token_key_bits", &mut hadoop.token_key_bits, positive);
    section.read("log_aggregation", &mut hadoop.log_aggregation, flag);
    section.read("log_aggregation_timeout", &mut hadoop.log_aggregation_timeout, duration);
    section.read("own_labels", &mut hadoop.own_labels, flag);
    section.read("short_queue_names", &mut hadoop.short_queue_names, flag);
    section.read("placement_tries", &mut hadoop.placement_tries, or_unlimited(whole));
    sizes(section, types, &mut hadoop);
    section.read("decommission_timeout", &mut hadoop.decommission_timeout, or_unlimited(duration));
    section.read("max_frame_bytes", &mut hadoop.max_frame_bytes, positive);
    section.read("static_user", &mut hadoop.static_user, name);
    let methods = [("token", false), ("simple", true)];
    section.read("web_authentication", &mut hadoop.simple_web, one_of(&methods));
    section.read("anonymous", &mut hadoop.anonymous, flag);
    for (name, node) in section.named("proxy_users") {
        let rule = proxy_user(&Section::of("proxy_user", node, section.report));
        hadoop.proxy_users.insert(name.trim().to_owned(), rule);
    }
    hadoop.security = security::read(section, &hadoop, context);
    hadoop
}

fn sizes(section: &Section, types: &Types, hadoop: &mut HadoopConfig) {
    hadoop.profiles = section.map("profiles", types.size(&Resources::ZERO));
    for name in ["minimum", "maximum"].into_iter().filter(|&it| hadoop.profiles.contains_key(it)) {
        let message = format!("the profile `{name}` is the {name} allocation, and cannot be set");
        section.error("profiles", message);
    }
    for (id, node) in section.named("node_sizes") {
        let section = Section::of("node_size", node, section.report);
        let size = NodeSize {
            memory_mb: section.get("memory", |value| types.absolute(MEMORY, value)),
            vcores: section.get("vcores", |value| types.absolute(VCORES, value)),
            timeout: section.get("timeout", duration),
        };
        let id = section.report.accept(&node.origin, address(&id.as_str().into()));
        hadoop.node_sizes.extend(id.map(|id| (id, size)));
    }
}

fn proxy_user(section: &Section) -> ProxyUser {
    let mut rule = ProxyUser::default();
    section.read("users", &mut rule.users, acl);
    section.read("hosts", &mut rule.hosts, hosts);
    rule
}

/// `host:port`. The name is not looked up, so that a file can be checked away from its cluster.
pub(super) fn address(value: &Value) -> Result<String, String> {
    let address = name(value)?;
    if address.contains("${") {
        return Err(format!("`{address}` has a variable that is not set"));
    }
    let is_host =
        |host: &str| !host.is_empty() && !host.contains(|c: char| c.is_whitespace() || c == '/');
    match address.rsplit_once(':') {
        Some((host, port)) if is_host(host) && port.parse::<u16>().is_ok() => Ok(address),
        Some((host, port)) if is_host(host) && port.parse::<u64>().is_ok() => {
            Err(format!("the port {port} is above the highest, 65535"))
        }
        _ => Err(expected("host:port, such as \"127.0.0.1:8088\"", value)),
    }
}

fn networks(value: &Value) -> Result<Vec<IpNet>, String> {
    names(value)?.iter().map(|text| network(text)).collect()
}
