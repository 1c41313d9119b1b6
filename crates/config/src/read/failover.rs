//! `[failover]`: this server as one of several, of which ZooKeeper keeps one active.

use std::collections::BTreeMap;
use std::net::{IpAddr, UdpSocket};

use super::Context;
use super::security::{keytab, principal};
use super::services::{address, certificate};
use crate::document::values::{expected, interval, name, names};
use crate::document::{Section, Value};
use crate::settings::FailoverConfig;

pub(super) fn read(section: &Section, context: &Context) -> FailoverConfig {
    let mut failover = FailoverConfig {
        members: section.map("members", address),
        auth: section.get("auth", list_or_file(context)),
        tls_authority: section.get("tls_authority", context.path()),
        tls_identity: certificate(section, context),
        ..FailoverConfig::default()
    };
    section.read("zookeeper", &mut failover.zookeeper, servers);
    section.read("cluster", &mut failover.cluster, |value| znode_name(&name(value)?));
    section.read("session_timeout", &mut failover.session_timeout, interval);
    section.read("acl", &mut failover.acl, list_or_file(context));
    section.read("election_path", &mut failover.election_path, znode_path);
    section.read("log_path", &mut failover.log_path, znode_path);
    section.read("hadoop_store_path", &mut failover.hadoop_store_path, znode_path);
    for key in ["zookeeper", "cluster"].into_iter().filter(|key| !section.has(key)) {
        section.report.error(&section.origin, format!("needs `{key}`"));
    }
    if section.named("members").is_empty() {
        section.report.error(&section.origin, "needs `members`: each one's id and web address");
    }
    for id in failover.members.keys() {
        section.report.accept(&section.origin_of("members"), znode_name(id));
    }
    if failover.tls_identity.is_some() && failover.tls_authority.is_none() {
        section.error("tls_certificate", "needs `tls_authority` too");
    }
    failover.id = own_id(section, context.member, &failover.members).unwrap_or_default();
    let own = failover.members.get(&failover.id);
    failover.kerberos = section.if_present("kerberos", "failover.kerberos").map(|table| {
        let server = table.get("server_principal", principal).unwrap_or("zookeeper/_HOST".into());
        (keytab(&table, own.map_or("0.0.0.0", |own| own), context, principal), server)
    });
    failover
}

fn own_id(
    section: &Section,
    given: Option<&str>,
    members: &BTreeMap<String, String>,
) -> Option<String> {
    let named = section.get("id", name);
    let hosts = members.iter().map(|(id, at)| (&**id, at.rsplit_once(':').unwrap_or_default().0));
    let choice = choose_member(given.or(named.as_deref()), &hosts.collect::<Vec<_>>(), "`id`");
    let (id, doubt) = section.report.accept(&section.origin_of("id"), choice.transpose()?)?;
    doubt.into_iter().for_each(|doubt| section.report.warn(&section.origin, doubt));
    Some(id)
}

/// Of ids and their hosts: the one that is named, or else the one on this machine, or else the
/// first, with a warning. `key` is where it can be named.
pub(crate) fn choose_member(
    named: Option<&str>,
    members: &[(&str, &str)],
    key: &str,
) -> Result<Option<(String, Option<String>)>, String> {
    let ids: Vec<&str> = members.iter().map(|(id, _)| *id).collect();
    let Some(first) = ids.first() else { return Ok(None) };
    let own_name = || std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    match named.or_else(|| member_on(own_name().trim(), members)) {
        Some(id) if ids.contains(&id) => Ok(Some((id.into(), None))),
        Some(id) => Err(format!("{id} is not one of {}", ids.join(", "))),
        None => {
            let doubt = format!(
                "no member is plainly this machine, so it serves as {first}; --rm-id or {key} chooses another"
            );
            Ok(Some((first.to_string(), Some(doubt))))
        }
    }
}

/// Decided without name look-ups, so that checking a file asks nothing of the network.
fn member_on<'a>(machine: &str, members: &[(&'a str, &str)]) -> Option<&'a str> {
    let short = |name: &str| name.split('.').next().unwrap_or_default().to_lowercase();
    let may_be_here = |host: &str| match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => !address.is_unspecified() && UdpSocket::bind((address, 0)).is_ok(),
        Err(_) => short(host) == "localhost" || short(host) == short(machine),
    };
    // Hosts in two domains may have one short name.
    let exact = members.iter().find(|(_, host)| host.eq_ignore_ascii_case(machine));
    exact.or_else(|| members.iter().find(|(_, host)| may_be_here(host))).map(|(id, _)| *id)
}

/// Hosts, each with or without its port, and perhaps a path after the last.
fn servers(value: &Value) -> Result<String, String> {
    let servers = names(value)?.join(",");
    let is_server = |server: &str| {
        let (host, port) =
            server.rsplit_once(':').filter(|_| !server.ends_with(']')).unwrap_or((server, "2181"));
        !host.is_empty()
            && !host.contains([' ', '$'])
            && port.parse::<u16>().is_ok_and(|port| port > 0)
    };
    match servers.split('/').next().unwrap_or_default().split(',').all(is_server) {
        true => Ok(servers.trim_end_matches('/').to_owned()),
        false => Err(expected("ZooKeeper's servers, such as \"zk1:2181,zk2:2181\"", value)),
    }
}

/// As Hadoop spells it: entries with commas between, or `@` and a file that holds them.
fn list_or_file(context: &Context) -> impl Fn(&Value) -> Result<String, String> {
    |value| {
        let list = names(value).map_err(|_| "expected a string")?.join(",");
        match list.strip_prefix('@') {
            Some(file) => Ok(format!("@{}", context.path()(&file.into())?.display())),
            None => Ok(list),
        }
    }
}

fn znode_name(name: &str) -> Result<String, String> {
    if ["", ".", ".."].contains(&name) || name.contains(|c: char| c == '/' || c.is_control()) {
        return Err(format!("`{}` cannot be the name of a znode", name.escape_debug()));
    }
    Ok(name.to_owned())
}

fn znode_path(value: &Value) -> Result<String, String> {
    let path = name(value)?;
    let names =
        path.strip_prefix('/').ok_or_else(|| expected("a path that starts with /", value))?;
    names.split_terminator('/').map(|name| Ok(format!("/{}", znode_name(name)?))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_whole_name_goes_before_a_short_one() {
        let members = [("a", "rm.east.example"), ("b", "rm.west.example"), ("c", "third.example")];
        let chosen = ["RM.west.example", "third", "other"].map(|it| member_on(it, &members));
        assert_eq!(chosen, [Some("b"), Some("c"), None]);
    }
}
