//! The table of Hadoop's keys: its guards, and that it is true to the readers.

use std::collections::BTreeSet;

use warpline_core::User;

use super::{FAIR, assert_says, site, xml};
use crate::bundle::Files;
use crate::config::{Overrides, interpret};
use crate::diagnostic::Report;
use crate::hadoop::keys::{honoured, is_acted_on};
use crate::{Bundle, Config, Source};

#[test]
fn a_guard_that_is_not_enforced_is_an_error_unless_it_is_waived() {
    for line in [
        "hadoop.http.authentication.type = ldap",
        "hadoop.http.authentication.type = SingleSignOn",
        "hadoop.http.filter.initializers = org.apache.hadoop.http.lib.StaticUserWebFilter,example.Gate",
        "hadoop.http.filter.initializers = example.StaticUserWebFilter",
        "yarn.authorization-provider = org.apache.ranger.authorization.yarn.authorizer.RangerYarnAuthorizer",
        "hadoop.security.group.mapping = org.apache.hadoop.security.JniBasedUnixGroupsNetgroupMapping",
        "hadoop.security.impersonation.provider.class = example.Provider",
        "hadoop.security.instrumentation.requires.admin = true",
        "hadoop.http.header.Strict-Transport-Security = max-age=600",
        "yarn.resourcemanager.webapp.rest-csrf.enabled = true",
        "yarn.resourcemanager.application-https.policy = STRICT",
        "yarn.resourcemanager.nodemanager.minimum.version = 3.3.0",
        "yarn.scheduler.configuration.store.class = zk",
        "ipc.server.max.connections = 500",
    ] {
        let key = line.split_once(" = ").unwrap().0;
        assert_says(&site(line), &[&format!(":1: error: {key}: …warpline.unenforced")]);
        let waived =
            site(&format!("{line}\nwarpline.unenforced = yarn.authorization-provider , {key}"));
        assert_says(&waived, &[&format!(":1: warning: {key}: …warpline.unenforced lists it")]);
    }
}

#[test]
fn a_waiver_covers_only_its_own_key() {
    assert_says(
        &site(
            "yarn.authorization-provider = x\nwarpline.unenforced = yarn.authorisation-provider,*,yarn.acl.enable",
        ),
        &[
            ":1: error: yarn.authorization-provider",
            ":2: warning: …* is not a guard",
            ":2: warning: …yarn.acl.enable is not a guard",
            ":2: warning: …did you mean `yarn.authorization-provider`?",
        ],
    );
}

#[test]
fn a_guard_that_asks_for_nothing_passes_in_silence_with_the_keys_that_go_with_it() {
    let lines = "hadoop.security.authentication = SIMPLE\nhadoop.rpc.protection = privacy,authentication\n\
        hadoop.security.authorization = false\nsecurity.applicationclient.protocol.acl = alice\n\
        yarn.http.policy = HTTP_ONLY\nyarn.resourcemanager.principal = rm/_HOST@EXAMPLE.COM\n\
        yarn.authorization-provider =  \nhadoop.security.group.mapping.ldap.url = ldap://directory.example\n\
        hadoop.http.filter.initializers = org.apache.hadoop.security.AuthenticationFilterInitializer, org.apache.hadoop.security.HttpCrossOriginFilterInitializer";
    assert_says(&site(lines), &[]);
    assert_says(&site("hadoop.http.authentication.type = true"), &["warning: …names no method"]);
    assert_says(
        &site("hadoop.security.authorisation = true"),
        &["warning: …did you mean `hadoop.security.authorization`?"],
    );
}

#[test]
fn the_table_calls_honoured_exactly_the_keys_that_are_read() {
    let sites = [
        "yarn.scheduler.capacity.root.queues = a\nyarn.scheduler.capacity.root.a.auto-queue-creation-v2.enabled = true",
        &format!("{FAIR}\nyarn.scheduler.fair.continuous-scheduling-enabled = true"),
        "net.topology.node.switch.mapping.impl = TableMapping\nyarn.resource-types = gpu",
        super::failover::PAIR,
        &format!(
            "{}\nyarn.http.policy = HTTPS_ONLY\nhadoop.security.authorization = true",
            super::security::KERBEROS
        ),
        "yarn.resourcemanager.recovery.enabled = true",
        "yarn.resourcemanager.recovery.enabled = true\nyarn.resourcemanager.store.class = ZKRMStateStore\nhadoop.zk.address = zk",
    ];
    let mut read = BTreeSet::new();
    for lines in sites {
        let (report, site) = (Report::default(), xml("", lines));
        let bundle =
            Bundle::new(Source::HadoopDir("/c".into())).with_file("/c/yarn-site.xml", site);
        interpret(&Files::replay(&bundle), &Overrides::default(), &report);
        // Those with a colon are the document's.
        read.extend(report.known_keys.take().into_iter().filter(|key| !key.contains(':')));
    }
    let unread = honoured().filter(|key| !key.contains('*') && !read.contains(*key));
    assert_eq!(Vec::from_iter(unread), [""; 0]);
    // These two only say where a path of the store's is.
    let others = Vec::from_iter(read.iter().filter(|key| !is_acted_on(key)));
    assert_eq!(others, ["fs.defaultFS", "hadoop.tmp.dir"]);
}

#[test]
fn a_deprecated_name_is_the_same_key_and_is_reported_as_it_was_written() {
    let lines = "yarn.acl.enable = true\nyarn.admin.acl = ops\nyarn.resourcemanager.display.per-user-apps = ";
    assert!(site(&format!("{lines}true")).unwrap().server.private_listings);
    assert_says(
        &site(&format!("{lines}yes")),
        &[":3: warning: yarn.resourcemanager.display.per-user-apps"],
    );
    assert_says(
        &site("yarn.webapp.filter-entity-list-by-user = true"),
        &["warning: …hides nothing"],
    );
}

#[test]
fn the_web_port_believes_names_only_where_the_files_say_so() {
    let web = |config: Config| config.hadoop.map(|it| (it.simple_web, it.anonymous));
    assert_eq!(web(Config::from_toml("[hadoop]").unwrap()), Some((false, true)));
    assert_eq!(web(site("a = b").unwrap()), Some((true, true)));
    for value in ["false", "no"] {
        let line = format!("hadoop.http.authentication.simple.anonymous.allowed = {value}");
        assert_eq!(web(site(&line).unwrap()), Some((true, false)));
    }
}

#[test]
fn the_managers_own_keys_for_a_proxy_user_win_one_by_one() {
    let lines = "hadoop.proxyuser.a.b.users = *\nhadoop.proxyuser.a.b.groups = staff, etl\n\
        hadoop.proxyuser.a.b.hosts = *, 192.0.2.0/24, gate.example\n\
        yarn.resourcemanager.proxyuser.a.b.users = alice, bob\nhadoop.proxyuser.hue.hosts = *";
    let rules = site(lines).unwrap().hadoop.unwrap().proxy_users;
    let (rule, in_etl) = (&rules["a.b"], User::new("carol").with_groups(vec!["etl".into()]));
    let allowed = [User::new("bob"), in_etl, User::new("eve")].map(|user| rule.users.allows(&user));
    assert_eq!(allowed, [true, true, false]);
    assert_eq!(
        format!("{:?} {:?}", rule.hosts.networks, rule.hosts.names),
        r#"[192.0.2.0/24] ["gate.example"]"#
    );
    assert!(
        rules["hue"].hosts.networks.len() == 2 && !rules["hue"].users.allows(&User::new("bob"))
    );
    assert_says(&site("hadoop.proxyuser.hue.hosts = 192.0.2.0/99"), &[":1: error: …not a network"]);
    assert_says(&site("hadoop.proxyuser.hue.user = *"), &["warning: …users, groups or hosts"]);
}
