//! What `[hadoop]` has for secure mode.

use std::net::IpAddr;
use std::time::Duration;

use ipnet::IpNet;
use warpline_core::Acl;
use warpline_kerberos::{Name, NameRules};
use warpline_tls::KeyStore;

use super::Context;
use super::access::acl;
use super::services::address;
use crate::diagnostic::suggestion;
use crate::document::values::{duration, flag, interval, name, names, one_of, password, text};
use crate::document::{Section, Value};
use crate::security::{
    HostList, KerberosConfig, Keytab, Protection, RenewalConfig, SecurityConfig, Service,
    ServiceList, SpnegoConfig,
};
use crate::settings::HadoopConfig;

pub(super) fn read(section: &Section, hadoop: &HadoopConfig, context: &Context) -> SecurityConfig {
    let mut security =
        SecurityConfig { trust_store: trust_store(section, context), ..SecurityConfig::default() };
    security.kerberos =
        section.if_present("kerberos", "hadoop.kerberos").map(|table| KerberosConfig {
            keytab: keytab(&table, &hadoop.client, context, principal),
            node_principal: required(&table, "node_principal", principal),
        });
    let any_or_one = |value: &Value| {
        name(value).and_then(|it| if it == "*" { Ok(it) } else { principal(value) })
    };
    security.spnego = section.if_present("spnego", "hadoop.spnego").map(|table| SpnegoConfig {
        keytab: keytab(&table, &hadoop.web_address, context, any_or_one),
        cookie_life: table.get("cookie_life", interval).unwrap_or(Duration::from_secs(36_000)),
        secret_file: table.get("secret_file", context.path()),
        open_paths: table.get("open_paths", names).unwrap_or_default(),
    });
    if hadoop.simple_web && (security.kerberos.is_some() || security.spnego.is_some()) {
        let message = "a claimed name is never believed beside Kerberos";
        section.error("web_authentication", message);
    }
    let rules = |value: &Value| NameRules::parse(&text(value)?).map_err(|error| error.to_string());
    section.read("name_rules", &mut security.name_rules, rules);
    section.read("keep_unmatched_names", &mut security.name_rules.keeps_unmatched, flag);
    section.read("protection", &mut security.protection, protections);
    section.read("https", &mut security.https, flag);
    for (written, node) in section.named("services") {
        let list = service_list(&Section::of("service", node, section.report));
        match Service::ALL.into_iter().find(|it| it.name().eq_ignore_ascii_case(written.trim())) {
            Some(service) => drop(security.services.insert(service, list)),
            None => {
                let near = suggestion(written, Service::ALL.map(Service::name));
                section.report.error(&node.origin, format!("there is no service {written}{near}"));
            }
        }
    }
    let (table, delegation) =
        (section.section("delegation", "hadoop.delegation"), &mut security.delegation);
    table.read("renew_interval", &mut delegation.renew_interval, interval);
    table.read("max_life", &mut delegation.max_life, interval);
    table.read("key_interval", &mut delegation.key_interval, interval);
    renewal(&section.section("renewal", "hadoop.renewal"), &mut security.renewal);
    security
}

pub(super) fn required<T: Default>(
    section: &Section,
    key: &'static str,
    parse: impl FnOnce(&Value) -> Result<T, String>,
) -> T {
    if !section.has(key) {
        section.report.error(&section.origin, format!("needs `{key}`"));
    }
    section.get(key, parse).unwrap_or_default()
}

/// `_HOST` is by default the host of `address`.
pub(super) fn keytab(
    section: &Section,
    address: &str,
    context: &Context,
    principal: impl FnOnce(&Value) -> Result<String, String>,
) -> Keytab {
    let host = address.rsplit_once(':').map_or(address, |(host, _)| host);
    Keytab {
        principal: required(section, "principal", principal),
        file: required(section, "keytab", context.path()),
        host: section.get("host", name).unwrap_or_else(|| host.into()),
    }
}

pub(super) fn principal(value: &Value) -> Result<String, String> {
    let principal = name(value)?;
    if principal.contains("${") {
        return Err(format!("`{principal}` has a variable that is not set"));
    }
    Name::parse(&principal).map_err(|error| error.to_string())?;
    Ok(principal)
}

pub(super) fn trust_store(section: &Section, context: &Context) -> Option<KeyStore> {
    let password = section.get("trust_store_password", password).unwrap_or_default();
    section.get("trust_store", context.path()).map(|path| KeyStore { path, password })
}

fn protections(value: &Value) -> Result<Vec<Protection>, String> {
    let choices = Protection::ALL.map(|it| (it.name(), it));
    let named = names(value)?.into_iter().map(|name| one_of(&choices)(&name.into()));
    let named = named.collect::<Result<Vec<_>, _>>()?;
    if named.is_empty() { Err("may not be empty".into()) } else { Ok(named) }
}

fn service_list(section: &Section) -> ServiceList {
    let everywhere = || hosts(&"*".into()).unwrap_or_default();
    ServiceList {
        allow: section.get("allow", acl).unwrap_or_else(Acl::everybody),
        block: section.get("block", acl).unwrap_or_default(),
        hosts: section.get("hosts", hosts).unwrap_or_else(everywhere),
        blocked_hosts: section.get("blocked_hosts", hosts).unwrap_or_default(),
    }
}

pub(super) fn hosts(value: &Value) -> Result<HostList, String> {
    let mut list = HostList::default();
    for host in names(value)? {
        match network(&host) {
            Ok(network) => list.networks.push(network),
            Err(_) if host == "*" => {
                list.networks.extend(["0.0.0.0/0", "::/0"].map(network).into_iter().flatten())
            }
            Err(cause) if host.contains('/') => return Err(cause),
            Err(_) => list.names.push(host),
        }
    }
    Ok(list)
}

pub(super) fn network(text: &str) -> Result<IpNet, String> {
    let parsed = text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from));
    parsed.ok_or_else(|| format!("`{text}` is not a network such as 10.0.0.0/8"))
}

fn renewal(section: &Section, renewal: &mut RenewalConfig) {
    let addresses =
        |value: &Value| names(value)?.into_iter().map(|it| address(&it.into())).collect();
    renewal.namenode_principal = section.get("namenode_principal", principal);
    renewal.namenode_pattern = section.get("namenode_pattern", name);
    renewal.name_services = section.map("name_services", addresses);
    renewal.file_system = section.get("file_system", name);
    section.read("replace", &mut renewal.replace, flag);
    section.read("replace_before", &mut renewal.replace_before, duration);
    section.read("services_by_address", &mut renewal.services_by_address, flag);
    section.read("always_cancel", &mut renewal.always_cancel, flag);
    section.read("timeout", &mut renewal.timeout, interval);
    section.read("plain_servers", &mut renewal.plain_servers, addresses);
    if renewal.replace && renewal.file_system.is_none() {
        let message = "replaces no token, since the default file system is not HDFS";
        section.warn("replace", message);
    }
}
