//! Secure mode: Kerberos, HTTPS, service lists, and what tokens need.

use super::Site;
use super::addresses::{OwnHosts, split};
use super::properties::{Properties, Property, local_path};
use super::site::file;
use super::spelling::{Key, acl, flag, list, millis, millis_or_unit, seconds, text};
use crate::HadoopState;
use crate::diagnostic::Origin;
use crate::document::values::split_list;
use crate::document::{Table, Value};
use crate::security::Service;

const AUTHENTICATION: &str = "hadoop.security.authentication";
const NODE_PRINCIPAL: &str = "yarn.nodemanager.principal";
pub(super) const OWN_KEYS: [&str; 2] =
    ["yarn.resourcemanager.principal", "yarn.resourcemanager.keytab"];
/// The first principal that is set counts, with the keytab beside it.
const WEB_KEYS: [[&str; 2]; 2] = [
    ["hadoop.http.authentication.kerberos.principal", "hadoop.http.authentication.kerberos.keytab"],
    [
        "yarn.resourcemanager.webapp.spnego-principal",
        "yarn.resourcemanager.webapp.spnego-keytab-file",
    ],
];

const NAME_KEYS: &[Key] = &[
    ("hadoop.security.auth_to_local", "hadoop.name_rules", text),
    ("hadoop.security.auth_to_local.mechanism", "hadoop.keep_unmatched_names", |mechanism| {
        match &*mechanism.text.to_lowercase() {
            "hadoop" => None,
            "mit" => Some(true.into()),
            _ => mechanism.refuse("the mechanism is hadoop or mit"),
        }
    }),
];

const TOKEN_KEYS: &[Key] = &[
    ("delegation.token.renew-interval", "hadoop.delegation.renew_interval", millis),
    ("delegation.token.max-lifetime", "hadoop.delegation.max_life", millis),
    ("delegation.key.update-interval", "hadoop.delegation.key_interval", millis),
    ("proxy-user-privileges.enabled", "hadoop.renewal.replace", flag),
    ("system-credentials.valid-time-remaining", "hadoop.renewal.replace_before", millis),
    ("delegation-token.always-cancel", "hadoop.renewal.always_cancel", flag),
    ("delegation-token-renewer.thread-timeout", "hadoop.renewal.timeout", millis_or_unit),
];

const COOKIE_KEYS: &[Key] = &[
    ("token.validity", "hadoop.spnego.cookie_life", seconds),
    ("kerberos.endpoint.whitelist", "hadoop.spnego.open_paths", list),
];

pub(super) fn is_https(site: &Site) -> bool {
    let read = |policy: super::Written| match &*policy.text.to_uppercase() {
        "HTTPS_ONLY" => Some(true),
        // YARN takes the second for the first.
        "HTTP_ONLY" | "HTTP_AND_HTTPS" => Some(false),
        _ => policy.refuse("the policy is HTTP_ONLY or HTTPS_ONLY"),
    };
    site.with("yarn.http.policy", read).unwrap_or(false)
}

pub(super) fn translate(site: &Site, hosts: &OwnHosts, is_https: bool, document: &mut Table) {
    site.copy("", &[("hadoop.rpc.protection", "hadoop.protection", list)], document);
    let kerberos = site.with(AUTHENTICATION, |method| match &*method.text.to_lowercase() {
        "simple" => None,
        "kerberos" => Some(method.origin.clone()),
        _ => method.refuse("the method is simple or kerberos"),
    });
    let on_the_web = site.properties.get("hadoop.http.authentication.type");
    let on_the_web =
        on_the_web.filter(|it| it.value.eq_ignore_ascii_case("kerberos")).map(|it| it.origin);
    if let Some(origin) = &kerberos {
        login(site, OWN_KEYS, "hadoop.kerberos", origin, document);
        document.set("hadoop.kerberos.host", &*hosts.rpc, origin);
        let node = needed(site, NODE_PRINCIPAL, origin);
        document.set("hadoop.kerberos.node_principal", node.value, &node.origin);
        site.copy("yarn.resourcemanager.", TOKEN_KEYS, document);
        renewal(site, document);
    }
    let web_keys =
        WEB_KEYS.into_iter().find(|[principal, _]| site.properties.get(principal).is_some());
    if let Some(origin) = on_the_web.as_ref().or(kerberos.as_ref()) {
        site.copy("", NAME_KEYS, document);
        document.set("hadoop.web_authentication", "token", origin);
        if on_the_web.is_some() || web_keys.is_some() {
            login(site, web_keys.unwrap_or(WEB_KEYS[0]), "hadoop.spnego", origin, document);
            document.set("hadoop.spnego.host", &*hosts.web, origin);
            site.copy("hadoop.http.authentication.", COOKIE_KEYS, document);
            let secret = "hadoop.http.authentication.signature.secret.file";
            file(site, secret, "hadoop.spnego.secret_file", document);
        } else {
            let [[principal, _], _] = WEB_KEYS;
            site.report
                .warn(origin, format!("without {principal}, the web port takes only tokens"));
        }
    }
    if is_https {
        https(site, document);
    }
    // Key servers may speak HTTPS where YARN does not.
    if is_https || kerberos.is_some() {
        let client = ssl_file(site, "client");
        copy_password(
            &client,
            "ssl.client.truststore.password",
            "hadoop.trust_store_password",
            document,
        );
        if let Some(store) = client.get("ssl.client.truststore.location") {
            set_file(site, &store, "hadoop.trust_store", document);
        }
    }
    if site.is_on_or_refuse("hadoop.security.authorization") {
        services(site, document);
    }
}

/// With what the mirror writes, anybody who can read it is any user.
pub(super) fn refuse_open_mirror(site: &Site, state: &HadoopState, document: &Table) {
    let is_mirrored = matches!(state, HadoopState::ZooKeeper { mirror: true, .. })
        && document.get("failover.id").is_some();
    if let Some(kerberos) = document
        .get("hadoop.kerberos")
        .filter(|_| is_mirrored && document.get("failover.acl").is_none())
    {
        let message = "Hadoop's store in ZooKeeper would be given tokens and their keys, and by default everybody can \
            read it; set hadoop.zk.acl, or turn warpline.failover.mirror off";
        site.report.error(&kerberos.origin, message);
    }
}

/// After the error a stand-in is given, so that the document's reader does not say the same in its own words.
fn needed(site: &Site, key: &str, by: &Origin) -> Property {
    site.properties.get(key).unwrap_or_else(|| {
        site.report.error(by, format!("needs {key}"));
        Property { value: "missing".into(), origin: by.clone() }
    })
}

pub(super) fn login(site: &Site, keys: [&str; 2], table: &str, by: &Origin, document: &mut Table) {
    let [principal, keytab] = keys.map(|key| needed(site, key, by));
    document.set(&format!("{table}.principal"), principal.value, &principal.origin);
    set_file(site, &keytab, &format!("{table}.keytab"), document);
}

pub(super) fn set_file(site: &Site, named: &Property, path: &str, document: &mut Table) {
    let file = site.report.accept(&named.origin, local_path(&named.value, site.folder));
    document.set(path, file.unwrap_or_default().to_string_lossy().as_ref(), &named.origin);
}

/// One of the files that Hadoop reads by itself.
fn apart<'a>(site: &Site<'a>, name: &str) -> Properties<'a> {
    let mut properties = Properties::new(site.properties.files, site.report);
    properties.add_file(&site.folder.join(name));
    properties
}

fn https(site: &Site, document: &mut Table) {
    let origin =
        site.properties.get("yarn.http.policy").map_or(site.origin.clone(), |it| it.origin);
    document.set("hadoop.https", true, &origin);
    let server = ssl_file(site, "server");
    let has_password = copy_password(
        &server,
        "ssl.server.keystore.password",
        "server.tls_store_password",
        document,
    );
    copy_password(&server, "ssl.server.keystore.keypassword", "server.tls_key_password", document);
    match server.get("ssl.server.keystore.location") {
        Some(store) if has_password => set_file(site, &store, "server.tls_store", document),
        Some(store) => site.report.error(
            &store.origin,
            "needs ssl.server.keystore.password; a credential provider is not read, but ${env.NAME} is",
        ),
        None => site.report.error(&origin, "needs ssl.server.keystore.location in ssl-server.xml"),
    }
}

fn ssl_file<'a>(site: &Site<'a>, side: &str) -> Properties<'a> {
    let named = site.properties.get(&format!("hadoop.ssl.{side}.conf"));
    apart(site, &named.map_or(format!("ssl-{side}.xml"), |it| it.value))
}

/// Returns whether there is one.
fn copy_password(from: &Properties, key: &str, path: &str, document: &mut Table) -> bool {
    from.raw(key).map(|Property { value, origin }| document.set(path, value, &origin)).is_some()
}

fn services(site: &Site, document: &mut Table) {
    let policy = apart(site, "hadoop-policy.xml");
    let get = |key: String| policy.raw(&key).or_else(|| site.properties.raw(&key));
    for service in Service::ALL {
        for (key, path, spelling) in [
            ("acl", "allow", acl as super::spelling::Spelling),
            ("acl.blocked", "block", acl),
            ("hosts", "hosts", list),
            ("hosts.blocked", "blocked_hosts", list),
        ] {
            let shared = || get(format!("security.service.authorization.default.{key}"));
            if let Some(found) = get(format!("{}.{key}", service.hadoop_prefix())).or_else(shared) {
                let path = format!("hadoop.services.{}.{path}", service.name());
                site.written(&found.value, &found.origin).put(document, &path, spelling);
            }
        }
    }
}

fn renewal(site: &Site, document: &mut Table) {
    const NAME_SERVICES: &str = "dfs.ha.namenodes.";
    let hdfs = apart(site, "hdfs-site.xml");
    let get = |key: &str| hdfs.get(key).or_else(|| site.properties.get(key));
    for (key, path) in
        [("principal", "namenode_principal"), ("principal.pattern", "namenode_pattern")]
    {
        if let Some(Property { value, origin }) = get(&format!("dfs.namenode.kerberos.{key}")) {
            document.set(&format!("hadoop.renewal.{path}"), value, &origin);
        }
    }
    let with_port = |address: &str, port| {
        let (host, port) = split(address, port);
        format!("{host}:{port}")
    };
    let names = hdfs.keys_under(NAME_SERVICES).chain(site.properties.keys_under(NAME_SERVICES));
    let names = std::collections::BTreeSet::from_iter(names);
    for name in &names {
        let Some(Property { value, origin }) = get(&format!("{NAME_SERVICES}{name}")) else {
            continue;
        };
        let members = split_list(&value)
            .filter_map(|id| get(&format!("dfs.namenode.rpc-address.{name}.{id}")));
        let members = Value::texts(members.map(|it| with_port(&it.value, 8020)), &origin);
        let table = document.table("hadoop", &origin).table("renewal", &origin);
        table.table("name_services", &origin).push(name, members, &origin);
    }
    if let Some(Property { value, origin }) = site.properties.get("fs.defaultFS")
        && let Some(name) = value.strip_prefix("hdfs://").and_then(|rest| rest.split('/').next())
    {
        let name = if names.contains(name) { name.to_owned() } else { with_port(name, 8020) };
        document.set("hadoop.renewal.file_system", name, &origin);
    }
    let use_ip =
        ("hadoop.security.token.service.use_ip", "hadoop.renewal.services_by_address", flag as _);
    site.copy("", &[use_ip], document);

    // kms://http@one;two:9600/kms
    let key_servers =
        ["hadoop.security.key.provider.path", "dfs.encryption.key.provider.uri"].map(get);
    let mut plain = Vec::new();
    for uri in key_servers.iter().flatten().filter_map(|it| it.value.strip_prefix("kms://http@")) {
        let (hosts, port) = split(uri.split('/').next().unwrap_or_default(), 80);
        plain.extend(hosts.split(';').map(|host| format!("{host}:{port}")));
    }
    let timeline = ["webapp.address", "hostname"]
        .map(|key| site.properties.get(&format!("yarn.timeline-service.{key}")));
    plain.extend(
        timeline
            .iter()
            .flatten()
            .take(1)
            .filter(|it| !it.value.contains("${"))
            .map(|it| with_port(&it.value, 8188)),
    );
    let named = site.properties.get("warpline.renewal.plain-servers");
    plain.extend(named.iter().flat_map(|it| split_list(&it.value)).map(String::from));
    if !plain.is_empty() {
        let origin = named.as_ref().map_or(&site.origin, |it| &it.origin);
        document.set("hadoop.renewal.plain_servers", Value::texts(plain, origin), origin);
    }
}
