//! High availability: the members, which of them this is, and ZooKeeper.

use super::Site;
use super::addresses::{PREFIX, split, web_key};
use super::properties::Property;
use super::security::{OWN_KEYS, login};
use super::site::file;
use super::spelling::{Key, millis, text};
use crate::diagnostic::Origin;
use crate::document::Table;
use crate::document::values::split_list;
use crate::read::failover::choose_member;

const ID: &str = "yarn.resourcemanager.ha.id";
const AUTHORITY: &str = "warpline.failover.tls-authority";

const KEYS: &[Key] = &[
    ("hadoop.zk.address", "failover.zookeeper", text),
    ("yarn.resourcemanager.zk-address", "failover.zookeeper", text),
    ("yarn.resourcemanager.cluster-id", "failover.cluster", text),
    ("hadoop.zk.timeout-ms", "failover.session_timeout", millis),
    ("yarn.resourcemanager.ha.automatic-failover.zk-base-path", "failover.election_path", text),
    ("yarn.resourcemanager.zk-state-store.parent-path", "failover.hadoop_store_path", text),
    ("warpline.failover.log-path", "failover.log_path", text),
];

#[derive(Default)]
pub(super) struct Members {
    pub(super) ids: Vec<String>,
    pub(super) own: Option<String>,
}

pub(super) fn translate(site: &Site, is_https: bool, document: &mut Table) -> Members {
    let ids = site.properties.get("yarn.resourcemanager.ha.rm-ids");
    let named = site.properties.get(ID);
    let enabled = site.properties.get("yarn.resourcemanager.ha.enabled");
    let is_on = |it: &&Property| site.written(&it.value, &it.origin).boolean() == Some(true);
    let Some(origin) = enabled.as_ref().filter(is_on).map(|enabled| &enabled.origin) else {
        return Members::default();
    };
    let ids: Vec<String> =
        ids.iter().flat_map(|ids| split_list(&ids.value)).map(String::from).collect();
    let hosts: Vec<_> = ids.iter().map(|id| host_of(site, id, &["address", "hostname"])).collect();
    let members: Vec<_> = ids.iter().zip(&hosts).map(|(id, host)| (&**id, &**host)).collect();
    let choice = choose_member(site.member.or(named.as_ref().map(|it| &*it.value)), &members, ID);
    let blamed = named.as_ref().filter(|_| site.member.is_none()).map_or(origin, |it| &it.origin);
    // After a wrong id the other keys are still read, so that they do not count as ignored.
    let first = || ids.first().map(|first| (first.clone(), None));
    let Some((own, doubt)) = site.report.accept(blamed, choice).unwrap_or_else(first) else {
        site.report.error(origin, "is true, but yarn.resourcemanager.ha.rm-ids names no manager");
        return Members::default();
    };
    doubt.into_iter().for_each(|doubt| site.report.warn(origin, doubt));
    zookeeper(site, &ids, &own, is_https, origin, document);
    Members { ids, own: Some(own) }
}

/// ZooKeeper's entries as they are, or `@` and their file in full.
pub(super) fn list_or_file(site: &Site, value: String) -> String {
    match value.strip_prefix('@') {
        Some(file) => format!("@{}", site.folder.join(file.trim()).display()),
        None => value,
    }
}

/// The host in the first of a member's keys that names one.
fn host_of(site: &Site, id: &str, keys: &[&str]) -> String {
    let own = |name: &str| site.properties.get(&format!("{PREFIX}{name}.{id}")).map(|it| it.value);
    let hosts = keys.iter().filter_map(|name| Some(split(&own(name)?, 0).0.to_owned()));
    hosts.into_iter().find(|host| host != "0.0.0.0").unwrap_or("0.0.0.0".into())
}

/// Hadoop's manager may have its login in a JAAS file, so an access list by principal asks for one too.
fn kerberos(site: &Site, document: &mut Table) {
    const KEYS: [&str; 2] = ["hadoop.zk.kerberos.principal", "hadoop.zk.kerberos.keytab"];
    let [own, server, acl] = [KEYS[0], "hadoop.zk.server.principal", "hadoop.zk.acl"]
        .map(|key| site.properties.get(key));
    let acl = acl.filter(|acl| acl.value.contains("sasl:"));
    let Some(by) = [&own, &server, &acl].into_iter().flatten().next() else { return };
    login(
        site,
        if own.is_some() { KEYS } else { OWN_KEYS },
        "failover.kerberos",
        &by.origin,
        document,
    );
    if let Some(Property { value, origin }) = server {
        document.set("failover.kerberos.server_principal", value, &origin);
    }
}

fn zookeeper(
    site: &Site,
    ids: &[String],
    own: &str,
    is_https: bool,
    origin: &Origin,
    document: &mut Table,
) {
    if KEYS[..2].iter().all(|(key, ..)| site.properties.get(key).is_none()) {
        let why = "there is no failover without hadoop.zk.address";
        return site.report.warn(origin, format!("{why}: run one Warpline, which serves as {own}"));
    }
    document.set("failover.id", own, origin);
    for id in ids {
        let (key, port) = web_key(is_https);
        let named = [format!("{PREFIX}{key}.{id}"), format!("{PREFIX}{key}")];
        let named = named.iter().find_map(|key| site.properties.get(key)).map(|it| it.value);
        let host = host_of(site, id, &[key, "hostname", "address"]);
        let port = split(&named.unwrap_or_default(), port).1;
        let members = document.table("failover", origin).table("members", origin);
        members.push(id, format!("{host}:{port}"), origin);
    }
    site.copy("", KEYS, document);
    for name in ["auth", "acl"] {
        if let Some(Property { value, origin }) = site.properties.get(&format!("hadoop.zk.{name}"))
        {
            document.set(&format!("failover.{name}"), list_or_file(site, value), &origin);
        }
    }
    kerberos(site, document);
    file(site, AUTHORITY, "failover.tls_authority", document);
    file(site, "warpline.failover.tls-certificate", "failover.tls_certificate", document);
    file(site, "warpline.failover.tls-key", "failover.tls_key", document);
    if document.get("failover.cluster").is_none() {
        site.report.error(origin, "is true, but yarn.resourcemanager.cluster-id is not set");
        document.set("failover.cluster", "unnamed", origin);
    }
    site.with("yarn.resourcemanager.zk-client-ssl.enabled", |written| {
        (written.boolean()? && document.get("failover.tls_authority").is_none()).then(|| {
            written.refuse::<()>(format!(
                "Warpline reads no Java key stores; name a PEM file in {AUTHORITY}"
            ))
        })
    });
}
