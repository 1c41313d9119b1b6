//! `core-site.xml`, `yarn-site.xml`, `resource-types.xml` and the files that they name.

use std::time::Duration;

use warpline_core::Resources;

use super::{FAIR, assert_says, folder, site, xml};
use crate::{Bundle, Config, Source, Topology};

#[test]
fn addresses_come_from_the_host_name_unless_set_and_bind_host_overrides_only_the_listener() {
    let config = site("yarn.resourcemanager.hostname = rm\nyarn.resourcemanager.admin.address = other:1\nyarn.resourcemanager.address = bare").unwrap();
    let hadoop = config.hadoop.unwrap();
    assert_eq!([hadoop.tracker, hadoop.admin, hadoop.client], ["rm:8031", "other:1", "bare:8032"]);
    assert!(config.node.is_none() && !config.cluster.settings.acls_enabled);

    let config =
        site("yarn.resourcemanager.hostname = rm\nyarn.resourcemanager.bind-host = 0.0.0.0")
            .unwrap();
    assert_eq!(
        [config.server.listen.unwrap(), config.hadoop.unwrap().web_address],
        ["0.0.0.0:8088", "rm:8088"]
    );
    assert_says(
        &site("yarn.resourcemanager.address = rm:http"),
        &[":1: error: yarn.resourcemanager.address: expected host:port"],
    );
    assert_says(&site("yarn.resourcemanager.address = rm:80320"), &["port 80320 is above"]);
    assert_says(&site("yarn.resourcemanager.address.rm1 = rm:1"), &["warning: …needs…ha.enabled"]);
    assert_says(
        &site("yarn.resourcemanager.admin.address = 0.0.0.0:8032"),
        &[":1: error: …cannot share 0.0.0.0:8032"],
    );
}

#[test]
fn only_the_managers_own_keys_warn_when_they_are_not_honoured() {
    assert_says(
        &site(
            "yarn.nodemanager.aux-services = x\nfs.defaultFS = hdfs://nn\nyarn.scheduler.fair.preemption = true\n\
             yarn.resourcemanager.recovery.enabled = true\nyarn.resourcemanager.zk-address = zk:2181\n\
             yarn.resourcemanger.hostname = rm\nyarn.acl.enable = yes\nyarn.rm.novelty = 1",
        ),
        &[
            ":5: warning: yarn.resourcemanager.zk-address: ignored: it needs yarn.resourcemanager.ha.enabled…",
            ":6: warning: …did you mean `yarn.resourcemanager.hostname`?",
            ":7: warning: …`yes` is neither true nor false",
            ":8: warning: yarn.rm.novelty: unknown key, ignored",
        ],
    );
}

#[test]
fn the_scheduler_class_picks_the_policy() {
    assert_eq!(site("a = b").unwrap().policy.name(), "capacity");
    assert_eq!(site(FAIR).unwrap().policy.name(), "fair");
    assert_eq!(
        site("yarn.resourcemanager.scheduler.class = x.FifoScheduler").unwrap().policy.name(),
        "fifo"
    );
    assert_says(
        &site("yarn.resourcemanager.scheduler.class = x.FairSchedular"),
        &[":1: error: …`FairScheduler`?"],
    );
}

#[test]
fn container_sizes_follow_each_schedulers_rule() {
    let sizes = |lines: &str| {
        let settings = site(lines).unwrap().cluster.settings;
        [settings.min_allocation, settings.increment, settings.max_allocation]
    };
    let (small, large) = (Resources::new(512, 1), Resources::new(8192, 4));
    assert_eq!(
        sizes("yarn.scheduler.minimum-allocation-mb = 0x200"),
        [small.clone(), small, large.clone()]
    );
    let fair = sizes(&format!("{FAIR}\nyarn.scheduler.minimum-allocation-mb = 0"));
    assert_eq!(fair, [Resources::new(0, 1), Resources::new(1024, 1), large]);
    let custom = sizes(&format!(
        "{FAIR}\nyarn.resource-types = yarn.io/gpu, disk\nyarn.resource-types.disk.units = G\n\
         yarn.resource-types.disk.increment-allocation = 2T\nyarn.resource-types.yarn.io/gpu.maximum-allocation = 4"
    ));
    assert_eq!((custom[1].get(3), custom[2].get(2)), (2000, 4));
    assert_says(
        &site("yarn.scheduler.minimum-allocation-mb = 16384"),
        &["error: …8 GB, is smaller than the smallest, 16 GB"],
    );
}

#[test]
fn host_lists_and_racks_are_read_from_their_files() {
    let site = format!(
        "{FAIR}\nyarn.resourcemanager.nodes.include-path = in\nyarn.resourcemanager.nodes.exclude-path = /conf/out.xml\n\
         net.topology.node.switch.mapping.impl = org.apache.hadoop.net.TableMapping\nnet.topology.table.file.name = racks"
    );
    let config = folder(&[
        ("yarn-site.xml", &xml("", &site)),
        ("in", "\u{feff}# workers\r\na B\tc # d\r\n\r\n"),
        ("out.xml", "<hosts><host><name>b, c</name><timeout>30</timeout></host></hosts>"),
        ("racks", "# host rack\na\t/r1\n"),
    ])
    .unwrap();
    assert_eq!(["a", "b", "d"].map(|host| config.hosts.admits(&[host])), [true, false, false]);
    assert_eq!(config.hosts.exclude["c"], Some(Duration::from_secs(30)));
    assert_eq!(config.topology, Topology::Table([("a".into(), "/r1".into())].into()));
    let script = super::site("net.topology.script.file.name = ./racks.sh").unwrap().topology;
    assert_eq!(script, Topology::Script { path: "/conf/racks.sh".into() });
}

#[test]
fn a_copied_folder_finds_its_allocation_file() {
    let site =
        xml("", &format!("{FAIR}\nyarn.scheduler.fair.allocation.file = /etc/hadoop/pools.xml"));
    assert_says(
        &folder(&[("yarn-site.xml", &site)]),
        &[":2: error: …/etc/hadoop/pools.xml does not exist"],
    );
    assert_says(
        &folder(&[("yarn-site.xml", &site), ("pools.xml", "<allocations/>")]),
        &[":2: warning: …reading /conf/pools.xml"],
    );
}

#[test]
fn a_missing_allocation_file_is_said_with_what_is_lost() {
    let site = xml("", FAIR);
    let lost =
        "fair-scheduler.xml: warning: no such file, so there are no queues, limits or access lists";
    assert_says(&folder(&[("yarn-site.xml", &site)]), &[lost]);
    let alone = Bundle::new(Source::HadoopFile("s.xml".into())).with_file("s.xml", site);
    assert_says(&Config::from_bundle(&alone), &["warning: …without its allocation file, so there"]);
}

#[test]
fn comments_in_host_lists_and_rack_tables_may_be_in_any_encoding() {
    let site = "yarn.resourcemanager.nodes.exclude-path = out\nnet.topology.table.file.name = racks\n\
                topology.node.switch.mapping.impl = org.apache.hadoop.net.TableMapping";
    let bundle = Bundle::new(Source::HadoopFile("/conf/s.xml".into()))
        .with_file("/conf/s.xml", xml("", site))
        .with_file("/conf/out", *b"# \xcf\xc2\xcf\xdf\x81\x5c\ra # caf\xe9\nb")
        .with_file("/conf/racks", *b"# \xbb\xfa\xbc\xdc\r\nA /r1 # \xe9\n");
    let config = Config::from_bundle(&bundle).unwrap();
    assert_eq!(Vec::from_iter(config.hosts.exclude.keys()), ["a", "b"]);
    assert_eq!(config.topology, Topology::Table([("a".into(), "/r1".into())].into()));
}

#[test]
fn times_are_spelt_and_defaulted_as_on_hadoop() {
    let expiry = |lines: &str| site(lines).unwrap().cluster.settings.master_expiry;
    assert_eq!(expiry("a = b"), 900_000);
    for (text, millis) in [
        ("15m", 900_000),
        ("1H", 3_600_000),
        ("2d", 172_800_000),
        ("90s", 90_000),
        ("700ms", 700),
        ("700", 700),
        ("7000us", 7),
    ] {
        assert_eq!(
            expiry(&format!("yarn.am.liveness-monitor.expiry-interval-ms = {text}")),
            millis
        );
    }
    assert_says(&site("yarn.am.liveness-monitor.expiry-interval-ms = 15min"), &[":1: error: "]);
    assert_says(&site("yarn.resourcemanager.reservation-system.planfollower.time-step = 5s"), &[]);

    let roll = |kind: &str, seconds: u32| {
        let line = format!(
            "yarn.resourcemanager.{kind}-tokens.master-key-rolling-interval-secs = {seconds}"
        );
        site(&line).unwrap().hadoop.unwrap().key_roll_interval.as_secs()
    };
    assert_eq!([roll("nm", 3600), roll("container", 60), roll("nm", 200_000)], [3600, 60, 86_400]);
}

#[test]
fn a_limit_on_attempts_is_never_lowered_in_silence() {
    assert_says(&site("yarn.resourcemanager.am.max-attempts = 10000"), &[]);
    assert_says(&site("yarn.resourcemanager.am.max-attempts = 10001"), &[":1: warning: …10000"]);
}

#[test]
fn features_that_are_missing_are_named_when_the_files_turn_them_on() {
    let keys = "yarn.resourcemanager.opportunistic-container-allocation.enabled = true\n\
                yarn.federation.enabled = true\nyarn.webapp.api-service.enable = true\n\
                yarn.system-metrics-publisher.enabled = true";
    assert_says(&site(keys), &["opportunistic containers", "federation", "Services", "timeline"]);
    assert_says(&site(&keys.replace("true", "false")), &[]);
}

#[test]
fn profiles_and_the_sizes_of_nodes_come_from_files_of_their_own() {
    let keys = "yarn.resourcemanager.resource-profiles.enabled = true";
    let dynamic = "nodes = n1.example:8041\nn1.example:8041.memory = 2048";
    let load = |profiles| {
        folder(&[
            ("yarn-site.xml", &xml("", keys)),
            ("capacity-scheduler.xml", &xml("yarn.scheduler.capacity.", super::ONE_QUEUE)),
            ("dynamic-resources.xml", &xml("yarn.resource.dynamic.", dynamic)),
            ("resource-profiles.json", profiles),
        ])
    };
    let hadoop = load(r#"{"small": {"memory-mb": "2Gi", "vcores": 2}}"#).unwrap().hadoop.unwrap();
    assert_eq!(hadoop.profiles["small"], Resources::new(2048, 2));
    let size = hadoop.node_sizes["n1.example:8041"].over(&Resources::new(1, 1));
    assert_eq!(size, Resources::new(2048, 8));

    assert_says(&load("[1]"), &["resource-profiles.json: error: …not a JSON object"]);
    assert_says(&load(r#"{"minimum": {"vcores": 1}}"#), &["error: …cannot be set"]);
    assert_says(&load(r#"{"a": {"gpu": 1}}"#), &["warning: a: `gpu` is ignored"]);
}
