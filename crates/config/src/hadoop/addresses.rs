//! The manager's addresses, for one member of a high-availability set if there is one.

use std::net::{IpAddr, UdpSocket};

use super::Site;
use super::properties::Property;
use crate::document::Table;
use crate::document::values::split_list;

const PREFIX: &str = "yarn.resourcemanager.";

const LISTENERS: [(&str, &str, u16); 5] = [
    ("webapp.address", "server.listen", 8088),
    ("address", "hadoop.client_address", 8032),
    ("scheduler.address", "hadoop.scheduler_address", 8030),
    ("resource-tracker.address", "hadoop.tracker_address", 8031),
    ("admin.address", "hadoop.admin_address", 8033),
];

pub(super) fn translate(site: &Site, document: &mut Table) {
    let members = members(site);
    let member = choose_member(site, &members);
    let get = |name: &str| {
        let mut found = site.properties.get(&format!("{PREFIX}{name}"));
        for id in &members {
            // Every member's key is read, so that the others' do not count as unknown.
            let own = site.properties.get(&format!("{PREFIX}{name}.{id}"));
            if member == Some(id) {
                found = own.or(found);
            }
        }
        found
    };
    let (hostname, bind_host) = (get("hostname"), get("bind-host"));
    for (name, path, port) in LISTENERS {
        let host = hostname.as_ref().map_or("0.0.0.0", |host| &host.value);
        let default_origin = hostname.as_ref().map_or(&site.origin, |host| &host.origin);
        let Property { value, origin } = get(name)
            .unwrap_or_else(|| Property { value: host.to_owned(), origin: default_origin.clone() });
        let (host, port) = split(&value, port);
        let bound = bind_host.as_ref().map_or(host, |bind| split(&bind.value, 0).0);
        document.set(path, format!("{bound}:{port}"), &origin);
        if name == "webapp.address" {
            document.set("hadoop.web_address", format!("{host}:{port}"), &origin);
        }
    }
    if let Some(proxy) = site.properties.get("yarn.web-proxy.address") {
        let (host, port) = split(&proxy.value, 9099);
        document.set("hadoop.proxy_address", format!("{host}:{port}"), &proxy.origin);
    }
}

/// The host and the port, which Hadoop lets one leave out. A scheme in front is dropped, as Hadoop drops it.
fn split(address: &str, default_port: u16) -> (&str, String) {
    let address = address.split_once("://").map_or(address, |(_, rest)| rest).trim_end_matches('/');
    match address.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => (host, port.to_owned()),
        _ => (address, default_port.to_string()),
    }
}

fn members(site: &Site) -> Vec<String> {
    let ids = site.properties.get("yarn.resourcemanager.ha.rm-ids");
    let Some(enabled) = site.properties.get("yarn.resourcemanager.ha.enabled") else {
        return Vec::new();
    };
    if site.written(&enabled.value, &enabled.origin).boolean() != Some(true) {
        return Vec::new();
    }
    let ids: Vec<String> =
        ids.iter().flat_map(|ids| split_list(&ids.value)).map(str::to_owned).collect();
    if ids.is_empty() {
        site.report
            .error(&enabled.origin, "is true, but yarn.resourcemanager.ha.rm-ids names no manager");
    }
    ids
}

/// The member that is named, or else the one whose host is this machine, or else the first.
fn choose_member<'m>(site: &Site, members: &'m [String]) -> Option<&'m String> {
    const ID: &str = "yarn.resourcemanager.ha.id";
    let named = site.properties.get(ID);
    let first = members.first()?;
    let (member, how) = if let Some(named) = named {
        let member = members.iter().find(|id| **id == named.value);
        if member.is_none() {
            site.report.error(
                &named.origin,
                format!("{} is not one of {}", named.value, members.join(", ")),
            );
        }
        (member?, String::new())
    } else {
        let is_here = |id: &&String| {
            let address = ["address", "hostname"]
                .map(|name| site.properties.get(&format!("{PREFIX}{name}.{id}")));
            address
                .iter()
                .flatten()
                .next()
                .is_some_and(|address| is_this_machine(split(&address.value, 0).0))
        };
        // Kept in the bundle, so that a stored version means the same later.
        let here = site.properties.files.fact(ID, || members.iter().find(is_here).cloned());
        match members.iter().find(|id| Some(*id) == here.as_ref()) {
            Some(member) => (member, String::new()),
            None => (first, format!(" (none is plainly this machine; {ID} chooses another)")),
        }
    };
    let enabled = site.properties.get("yarn.resourcemanager.ha.enabled")?;
    site.report.warn(
        &enabled.origin,
        format!("there is no failover: run one Warpline, which serves as {member}{how}"),
    );
    Some(member)
}

/// Decided without name look-ups, so that checking a file asks nothing of the network.
fn is_this_machine(host: &str) -> bool {
    if let Ok(address) = host.trim_matches(['[', ']']).parse::<IpAddr>() {
        return UdpSocket::bind((address, 0)).is_ok();
    }
    let short = |name: &str| name.trim().split('.').next().unwrap_or_default().to_lowercase();
    let own = std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    short(host) == "localhost" || short(host) == short(&own)
}
