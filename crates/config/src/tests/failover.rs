//! A pair, in Hadoop's keys and in `[failover]`.

use std::time::Duration;

use super::{assert_says, meaning, site};
use crate::Config;

pub(super) const PAIR: &str = "yarn.resourcemanager.ha.enabled = true\n\
    yarn.resourcemanager.ha.rm-ids = rm1, rm2\nyarn.resourcemanager.cluster-id = prod\n\
    yarn.resourcemanager.hostname.rm1 = one\nyarn.resourcemanager.hostname.rm2 = two\n\
    hadoop.zk.address = zk1:2181, zk2/yarn";

const TOML: &str = "[failover]\nzookeeper = [\"zk1:2181\", \"zk2\"]\ncluster = \"prod\"\n\
    members = { rm1 = \"one:8088\", rm2 = \"two:8089\" }\n";

#[test]
fn hadoops_keys_make_a_member() {
    let config = site(&format!(
        "{PAIR}\nyarn.resourcemanager.ha.id = rm2\nyarn.resourcemanager.address.rm2 = two:1\n\
         yarn.resourcemanager.webapp.address.rm1 = 0.0.0.0:2\nyarn.resourcemanager.zk-timeout-ms = 4000\n\
         yarn.resourcemanager.zk-auth = digest:rm:secret\nhadoop.zk.acl = @acl.txt\n\
         yarn.resourcemanager.ha.automatic-failover.enabled = true"
    ));
    assert_says(&config, &[]);
    let config = config.unwrap();
    assert_eq!(meaning(&Config::from_toml(&config.to_toml()).unwrap()), meaning(&config));
    assert!(!config.to_toml_without_secrets().contains("secret"));
    let (failover, hadoop) = (config.failover.unwrap(), config.hadoop.unwrap());
    assert_eq!([hadoop.client, hadoop.tracker], ["two:1", "two:8031"]);
    assert_eq!(
        [failover.id, failover.cluster, failover.zookeeper],
        ["rm2", "prod", "zk1:2181,zk2/yarn"]
    );
    assert_eq!(Vec::from_iter(failover.members.values()), ["one:2", "two:8088"]);
    assert_eq!(failover.session_timeout, Duration::from_secs(4));
    assert!(failover.acl.starts_with("@/") && failover.auth.unwrap() == "digest:rm:secret");
    assert!(hadoop.properties.values().all(|value| !value.contains("secret")));
}

#[test]
fn the_member_that_is_given_wins_outlasts_a_reload_and_changes_no_file() {
    let named = site(&format!("{PAIR}\nyarn.resourcemanager.ha.id = rm1")).unwrap();
    for first in [named, Config::from_toml(&format!("{TOML}id = \"rm1\"")).unwrap()] {
        let second = first.as_member("rm2").unwrap().reload_from(&first.bundle).unwrap();
        assert!(second.bundle == first.bundle && second.node.is_none());
        assert!(second.server.listen.unwrap().starts_with("two:808"));
        assert_eq!(second.failover.unwrap().id, "rm2");
        assert_says(&first.as_member("rm3"), &["error: …rm3 is not one of rm1, rm2"]);
    }
    assert_says(&Config::default().as_member("rm1"), &["error: …there is no member rm1"]);
    for unnamed in [site(PAIR), Config::from_toml(TOML)] {
        assert_says(&unnamed, &[":1: warning: …serves as rm1; --rm-id"]);
        assert_says(&unnamed.unwrap().as_member("rm1"), &[]);
    }
    let here = Config::from_toml(&TOML.replace("two", "127.0.0.1")).unwrap();
    assert_eq!(here.member.unwrap(), "rm2");
}

#[test]
fn what_a_pair_lacks_is_named() {
    let pair = format!("{PAIR}\nyarn.resourcemanager.ha.id = rm2");
    let without = |key: &str| site(&pair.replace(key, "other"));
    assert_says(
        &without("hadoop.zk.address"),
        &[":1: warning: …no failover without…serves as rm2"],
    );
    assert!(without("hadoop.zk.address").unwrap().failover.is_none());
    assert_says(
        &without("yarn.resourcemanager.cluster-id"),
        &[":1: error: …cluster-id is not set"],
    );
    assert_says(&site(&pair.replace("zk1:2181", "zk1:port")), &[":6: error: …ZooKeeper's servers"]);
    assert_says(
        &site(&format!("{pair}\nyarn.resourcemanager.zk-client-ssl.enabled = true")),
        &[":8: error: …warpline.failover.tls-authority"],
    );
    assert_says(
        &Config::from_toml("[failover]"),
        &["error: …needs `", "error: …needs `", "error: …needs `"],
    );
    let with = |line: &str| Config::from_toml(&format!("{TOML}id = \"rm1\"\n{line}"));
    assert_says(&with("log_path = \"warpline\""), &[":6: error: …starts with /"]);
    assert_says(&with("log_path = \"/a//b\""), &[":6: error: …cannot be the name of a znode"]);
    assert_says(&with("[node]"), &[":6: warning: …no embedded node"]);
}
