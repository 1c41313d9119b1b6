//! The manager's addresses, for one member of a high-availability set if there is one.

use super::Site;
use super::failover::Members;
use super::properties::Property;
use crate::document::Table;

pub(super) const PREFIX: &str = "yarn.resourcemanager.";

const RPC_LISTENERS: [(&str, &str, u16); 4] = [
    ("address", "hadoop.client_address", 8032),
    ("scheduler.address", "hadoop.scheduler_address", 8030),
    ("resource-tracker.address", "hadoop.tracker_address", 8031),
    ("admin.address", "hadoop.admin_address", 8033),
];

/// What `_HOST` stands for in the manager's principals.
#[derive(Default)]
pub(super) struct OwnHosts {
    /// The one that clients are given.
    pub(super) rpc: String,
    /// The one that is bound.
    pub(super) web: String,
}

/// The key of the web address, and its usual port.
pub(super) fn web_key(is_https: bool) -> (&'static str, u16) {
    if is_https { ("webapp.https.address", 8090) } else { ("webapp.address", 8088) }
}

pub(super) fn translate(
    site: &Site,
    members: &Members,
    is_https: bool,
    document: &mut Table,
) -> OwnHosts {
    let get = |name: &str| {
        let mut found = site.properties.get(&format!("{PREFIX}{name}"));
        for id in &members.ids {
            // Every member's key is read, so that the others' do not count as unknown.
            let own = site.properties.get(&format!("{PREFIX}{name}.{id}"));
            if members.own.as_ref() == Some(id) {
                found = own.or(found);
            }
        }
        found
    };
    let (hostname, bind_host) = (get("hostname"), get("bind-host"));
    // Files name both, and mean nothing by the one that is not in use.
    get(web_key(!is_https).0);
    let ((web, port), mut hosts) = (web_key(is_https), OwnHosts::default());
    for (name, path, port) in [(web, "server.listen", port)].into_iter().chain(RPC_LISTENERS) {
        let host = hostname.as_ref().map_or("0.0.0.0", |host| &host.value);
        let default_origin = hostname.as_ref().map_or(&site.origin, |host| &host.origin);
        let Property { value, origin } = get(name)
            .unwrap_or_else(|| Property { value: host.to_owned(), origin: default_origin.clone() });
        let (host, port) = split(&value, port);
        let bound = bind_host.as_ref().map_or(host, |bind| split(&bind.value, 0).0);
        document.set(path, format!("{bound}:{port}"), &origin);
        if name == web {
            document.set("hadoop.web_address", format!("{host}:{port}"), &origin);
            hosts.web = bound.into();
        } else if name == "address" {
            hosts.rpc = host.into();
        }
    }
    if let Some(proxy) = site.properties.get("yarn.web-proxy.address") {
        let (host, port) = split(&proxy.value, 9099);
        document.set("hadoop.proxy_address", format!("{host}:{port}"), &proxy.origin);
    }
    hosts
}

/// The host and the port, which Hadoop lets one leave out. A scheme in front is dropped, as Hadoop drops it.
pub(super) fn split(address: &str, default_port: u16) -> (&str, String) {
    let address = address.split_once("://").map_or(address, |(_, rest)| rest).trim_end_matches('/');
    match address.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => (host, port.to_owned()),
        _ => (address, default_port.to_string()),
    }
}
