//! Secure mode, and groups from a directory.

use warpline_core::User;
use warpline_tls::Identity;

use super::{FAIR, assert_says, folder, site, xml};
use crate::{Config, GroupSource, Invalid, Protection, Service};

pub(super) const KERBEROS: &str = "hadoop.security.authentication = Kerberos
    yarn.resourcemanager.principal = rm/_HOST@R
    yarn.resourcemanager.keytab = rm.keytab
    yarn.nodemanager.principal = nm/_HOST@R
    hadoop.http.authentication.kerberos.principal = *
    hadoop.http.authentication.kerberos.keytab = /keys/web";

fn secure(lines: &str, file: &str, its_lines: &str) -> Result<Config, Invalid> {
    let site = xml("", &format!("{KERBEROS}\n{FAIR}\n{lines}"));
    let files = [("fair-scheduler.xml", "<allocations/>"), ("yarn-site.xml", &site)];
    folder(&[files[0], files[1], (file, &xml("", its_lines))])
}

#[test]
fn under_kerberos_no_name_is_believed_and_the_host_is_the_one_that_clients_call() {
    let lines = "yarn.resourcemanager.hostname = rm1\nyarn.resourcemanager.bind-host = 0.0.0.0";
    let more =
        "hadoop.rpc.protection = PRIVACY, integrity\nhadoop.http.authentication.type = simple";
    let loaded = secure(lines, "core-site.xml", more);
    assert_says(&loaded, &[]);
    let hadoop = loaded.unwrap().hadoop.unwrap();
    let (rpc, web) = (hadoop.security.kerberos.unwrap(), hadoop.security.spnego.unwrap());
    assert_eq!((&*rpc.keytab.host, &*web.keytab.host), ("rm1", "0.0.0.0"));
    assert_eq!(rpc.keytab.file.to_str(), Some("/conf/rm.keytab"));
    assert_eq!(hadoop.security.protection, [Protection::Privacy, Protection::Integrity]);
    assert!(!hadoop.simple_web);
}

#[test]
fn what_is_missing_or_misspelt_is_said_in_hadoops_words() {
    let needs = ["nodemanager.principal", "resourcemanager.keytab", "resourcemanager.principal"];
    let [a, b, c] = needs.map(|key| format!(":1: error: …needs yarn.{key}"));
    let web = "warning: …the web port takes only tokens";
    assert_says(&site("hadoop.security.authentication = kerberos"), &[&a, &b, &c, web]);
    for (line, fault) in [
        ("hadoop.security.authentication = kerberus", "simple or kerberos"),
        ("hadoop.security.authorization = ${unset}", "true or false"),
        ("hadoop.rpc.protection = privacyy", "did you mean `privacy`"),
        ("yarn.http.policy = HTTPS", "HTTP_ONLY or HTTPS_ONLY"),
        ("yarn.http.policy = https_only", "needs ssl.server.keystore.location"),
        (
            "hadoop.security.group.mapping = org.apache.hadoop.security.LdapGroupsMapping",
            "ldap.url",
        ),
    ] {
        assert_says(&site(line), &[&format!(":1: error: …{fault}")]);
    }
    let rules = secure("a = b", "core-site.xml", "hadoop.security.auth_to_local = RULE:[1:$1](a");
    assert_says(&rules, &["core-site.xml:1: error: …lacks a `)`"]);
    let both =
        "[hadoop]\nweb_authentication = 'simple'\nspnego = { principal = '*', keytab = 'k' }";
    assert_says(&Config::from_toml(both), &["error: …never believed"]);
}

#[test]
fn https_moves_the_port_and_no_password_is_shown() {
    let store = "ssl.server.keystore.location = rm.jks\nssl.server.keystore.password = sesame ";
    let config = secure("yarn.http.policy = HTTPS_ONLY", "ssl-server.xml", store).unwrap();
    assert_eq!(config.server.listen.as_deref(), Some("0.0.0.0:8090"));
    assert!(
        config.to_toml().contains("sesame") && !config.to_toml_without_secrets().contains("sesame")
    );
    let Some(Identity::Stored { store, .. }) = config.server.tls else { panic!() };
    assert_eq!(store.password, "sesame ");
}

#[test]
fn a_service_without_its_own_list_has_the_default_one() {
    let policy = "security.service.authorization.default.acl =  ops\n\
        security.applicationclient.protocol.acl = ada,~hue\n\
        security.applicationclient.protocol.hosts.blocked = 192.0.2.0/24";
    let lists = |is_on: bool| {
        let config = secure(
            &format!("hadoop.security.authorization = {is_on}"),
            "hadoop-policy.xml",
            policy,
        );
        config.unwrap().security().services.clone()
    };
    assert!(lists(false).is_empty());
    let (lists, in_ops) = (lists(true), User::new("olga").with_groups(vec!["ops".into()]));
    assert_eq!(lists[&Service::Client].allow.users, ["ada", "~hue"]);
    assert_eq!(lists[&Service::Client].blocked_hosts.networks.len(), 1);
    assert!(
        lists[&Service::Admin].allow.allows(&in_ops)
            && !lists[&Service::Client].allow.allows(&in_ops)
    );
}

#[test]
fn name_services_and_key_servers_come_from_the_file_systems_own_file() {
    let hdfs = "dfs.ha.namenodes.a.b = x, y\ndfs.namenode.rpc-address.a.b.x = nn1:9000\n\
        dfs.namenode.rpc-address.a.b.y = nn2\ndfs.encryption.key.provider.uri = kms://http@k1;k2:9600/kms";
    let config = secure("fs.defaultFS = hdfs://a.b/", "hdfs-site.xml", hdfs).unwrap();
    let renewal = &config.security().renewal;
    assert_eq!(renewal.name_services["a.b"], ["nn1:9000", "nn2:8020"]);
    assert_eq!(renewal.file_system.as_deref(), Some("a.b"));
    assert_eq!(renewal.plain_servers, ["k1:9600", "k2:9600"]);
}

#[test]
fn several_sources_of_groups_keep_their_order() {
    let lines = ". = org.apache.hadoop.security.CompositeGroupsMapping\n..providers = corp, local\n\
        ..provider.local = org.apache.hadoop.security.ShellBasedUnixGroupsMapping\n\
        ..provider.corp = org.apache.hadoop.security.LdapGroupsMapping\n\
        ..provider.corp.ldap.url = ldap://a,ldap://b\n..provider.corp.ldap.ssl = true\n\
        ..provider.corp.ldap.base = dc=example";
    let lines = lines.lines().map(|line| line.replacen('.', "hadoop.security.group.mapping", 1));
    let sources = site(&lines.collect::<Vec<_>>().join("\n")).unwrap().groups.sources;
    let [GroupSource::Ldap(corp), GroupSource::Machine] = &sources[..] else {
        panic!("{sources:?}")
    };
    assert_eq!((&corp.urls[1][..], &*corp.group_base), ("ldaps://b", "dc=example"));
}

#[test]
fn a_reload_cannot_turn_kerberos_off() {
    let (on, off) = (site(KERBEROS).unwrap(), site("a = b").unwrap());
    assert!(on.check_authentication(&on).is_ok() && off.check_authentication(&on).is_err());
}

#[test]
fn tokens_are_not_mirrored_to_a_store_that_is_open_by_default() {
    let store = "yarn.resourcemanager.recovery.enabled = true\nyarn.resourcemanager.store.class = ZKRMStateStore";
    let pair = super::failover::PAIR.lines().filter(|line| !line.contains("zk.acl"));
    let lines = format!("{KERBEROS}\n{store}\n{}", pair.collect::<Vec<_>>().join("\n"));
    assert!(site(&lines).unwrap_err().to_string().contains("everybody can read it"));
    assert!(site(&format!("{lines}\nwarpline.failover.mirror = false")).is_ok());
    let closed = site(&format!("{lines}\nhadoop.zk.acl = sasl:rm:rwcda")).unwrap();
    assert_eq!(closed.failover.unwrap().kerberos.unwrap().0.principal, "rm/_HOST@R");
}
