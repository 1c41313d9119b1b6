//! `warpline.toml`.

use std::time::Duration;

use warpline_core::{Acl, Amount, Delay, MEMORY, Quota, Resources, VCORES};

use super::{assert_says, meaning, queue};
use crate::{Bundle, Config, Source, Topology};

#[track_caller]
fn says(text: &str, expected: &[&str]) {
    assert_says(&Config::from_toml(text), expected);
}

#[test]
fn without_a_file_there_is_one_open_queue_and_this_machine() {
    let config = Config::default();
    assert_eq!(config.cluster.root.children.len(), 1);
    assert_eq!(queue(&config, "default").weight, 1.0);
    assert_eq!(config.cluster.root.submit_acl, Some(Acl::everybody()));
    assert_eq!(config.cluster.root.admin_acl, Some(Acl::nobody()));
    assert!(config.node.is_some() && config.hadoop.is_none() && config.warnings.is_empty());
}

#[test]
fn every_way_of_naming_a_child_gives_the_same_tree() {
    let meanings = [
        "[queues.dev]\nweight = 2\n[queues.\"dev.science\"]\nweight = 3",
        "[queues.dev]\nweight = 2\n[queues.dev.science]\nweight = 3",
        "[queues.\"root.dev.science\"]\nweight = 3\n[queues.\"root.dev\"]\nweight = 2",
        "[queues.root.dev]\nweight = 2\nscience = { weight = 3 }",
    ]
    .map(|text| meaning(&Config::from_toml(text).unwrap()));
    assert!(meanings.iter().all(|other| *other == meanings[0]));
    assert!(meanings[0].contains("name: \"science\", children: [], is_parent: false, weight: 3.0"));
}

#[test]
fn a_file_means_the_same_however_it_is_saved_or_typed() {
    let clean = "policy = \"capacity\"\n[node]\nmemory = \"2G\"\n[queues.a]\nmax_running_apps = 2\nmax = \"50% of parent\"\n";
    let utf16: Vec<u8> =
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let variants = [
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        clean.replace('\n', "\r"),
        clean.replace(' ', "\u{a0}"),
        clean.replace("policy = \"capacity", "Policy = \" Capacity").replace("[node]", "[NODE]"),
        clean.replace("max_running_apps = 2", "max-running-apps = \"2\""),
        clean.replace("\"2G\"", "\"2 gib\""),
        clean.replace("\"2G\"", "2048"),
    ];
    for bytes in variants.map(String::into_bytes).into_iter().chain([utf16]) {
        let config =
            Config::from_bundle(&Bundle::new(Source::Toml("w".into())).with_file("w", bytes))
                .unwrap();
        assert_eq!(meaning(&config), meaning(&Config::from_toml(clean).unwrap()));
        assert_eq!(config.warnings, []);
    }
}

#[test]
fn quotas_have_several_spellings() {
    let absolute = Quota::absolute(&Resources::new(1536, 2));
    for (text, quota) in [
        ("\"50%\"", Quota::uniform(Amount::OfCluster(0.5))),
        ("\"25 % of parent\"", Quota::uniform(Amount::OfParent(0.25))),
        ("\"1.5G\"", Quota::default().with(MEMORY, Amount::Absolute(1536))),
        ("{ memory = \"1.5GB\", vcores = 2 }", absolute.clone()),
        ("\"memory-mb=1536, vcores=2\"", absolute),
        (
            "{ memory = \"unlimited\", vcores = \"10%\" }",
            Quota::default().with(VCORES, Amount::OfCluster(0.1)),
        ),
    ] {
        let config = Config::from_toml(&format!("[queues.a]\nmax = {text}")).unwrap();
        assert_eq!(queue(&config, "a").quota.max, quota, "{text}");
    }
}

#[test]
fn every_error_is_reported_at_once_with_its_line_and_key() {
    says(
        "policy = \"fiar\"\n[node]\nmemory = \"lots\"\n[scheduler]\nmaster_expiry = 600\n\
         [queues.a]\nweight = -1\nmax = 50\nguarantee = { gpu = 1 }\nmaster_share = 20",
        &[
            "warpline.toml:1: error: policy: …did you mean `fair`?",
            ":3: error: node.memory: expected an amount of memory…\"lots\"",
            ":5: error: scheduler.master_expiry: expected a time with its unit",
            ":7: error: queues.a.weight: -1 is negative",
            ":8: error: queues.a.max: expected \"50%\"",
            ":9: error: queues.a.guarantee: `gpu` is not a resource type",
            ":10: error: queues.a.master_share: expected a share from 0 to 1",
        ],
    );
    says(
        "policy = fair\n[queues.a]\nmax = 50%",
        &[":1: error: …`policy = fair`", ":3: error: …`max = 50%`"],
    );
    says(
        "[queues.a]\nweight = 1\nweight = 2\nmax = 50",
        &[":3: error: duplicate key", ":4: error: queues.a.max"],
    );
    says("[queues.a]\npolicy = \"fifo\"", &[":2: error: …must come before the first [table]"]);
    says("<?xml version=\"1.0\"?>", &["error: this is XML"]);
}

#[test]
fn an_unknown_key_warns_with_the_nearest_known_one() {
    says(
        "[queue.a]\n[queues.b]\nwieght = 2\nmaximum = { memory = \"1G\" }\n[preemption]\nutilization_threshold = 0",
        &[
            ":1: warning: queue: unknown key…`queues`?",
            ":3: warning: queues.b.wieght: …`weight`?",
            ":4: warning: queues.b.maximum: …`max`?",
            ":6: warning: …`utilisation_threshold`?",
        ],
    );
}

#[test]
fn a_blank_name_is_refused_and_a_padded_one_makes_no_second_queue() {
    says("[queues.\" \"]", &[":1: error: …may not be blank"]);
    says("[queues.\"a..b\"]", &[":1: error: …may not be blank"]);
    says("[queues.a]\n[queues.\"a \"]", &[":2: error: …queue a is already declared on line 1"]);
    let config = Config::from_toml("[queues.\"a \"]\n[queues.\"a.b\"]").unwrap();
    assert_eq!((config.cluster.root.children.len(), queue(&config, "a").children.len()), (1, 1));
}

#[test]
fn children_and_templates_inherit_and_defaults_fill_in() {
    let config = Config::from_toml(
        "[queue_defaults]\nmax_running_apps = 7\n\
         [queues.a]\nmax_allocation = { memory = \"4G\", vcores = 2 }\nmax_lifetime = \"1h\"\npreemptable = false\n\
         labels = [\"x\", \"y\"]\ndefault_label = \"x\"\nauto_create = true\n\
         [queues.a.b]\nmax_allocation = \"1G\"\npreemptable = true\nlabels = [\"y\"]\nmax_running_apps = \"unlimited\"",
    )
    .unwrap();
    let (a, b) = (queue(&config, "a"), queue(&config, "a.b"));
    assert_eq!(
        (b.max_allocation.clone(), b.max_lifetime),
        (Some(Resources::new(1024, 2)), Some(3_600_000))
    );
    assert_eq!((b.default_label.as_deref(), b.max_running_apps), (None, None));
    assert!(a.preemptable && b.preemptable);
    let made = &a.template.as_ref().unwrap().leaf;
    assert_eq!(
        (made.preemptable, made.default_label.as_deref(), made.max_running_apps),
        (false, Some("x"), Some(7))
    );
}

#[test]
fn a_submit_list_closes_its_own_queue_and_no_other() {
    let config =
        Config::from_toml("[queues.a.closed]\nsubmit = \"ann, @ops\"\n[queues.a.open]\n[queues.b]")
            .unwrap();
    let acl = |name| queue(&config, name).submit_acl.clone().unwrap().to_string();
    assert_eq!([acl("a"), acl("a.closed"), acl("a.open"), acl("b")], [" ", "ann ops", "*", "*"]);
    assert_eq!(config.cluster.root.submit_acl, Some(Acl::nobody()));
    says("[queues.a]\nsubmit = \"ann ops\"", &[":2: error: …[\"alice\", \"@staff\"]"]);
}

#[test]
fn the_nodes_devices_declare_their_type() {
    let config = Config::from_toml(
        "[node]\nresources.gpu = [0, 1]\nresources.licence = 3\n[queues.a]\nmax = { gpu = 1 }",
    )
    .unwrap();
    let [gpu, licence] = &config.node.as_ref().unwrap().resources[..] else { panic!() };
    assert_eq!(
        (gpu.amount, gpu.variable.as_deref(), &gpu.devices[1][..]),
        (2, Some("CUDA_VISIBLE_DEVICES"), "1")
    );
    assert_eq!((licence.amount, config.cluster.types.index("licence")), (3, Some(3)));
    says("[node.resources.fpga]\ndevices = [\"a\"]", &[":1: error: …needs `variable`"]);
    says(
        "[node.resources.gpu]\namount = 3\ndevices = [0, 1]",
        &[":1: error: …amount of 3 but 2 devices"],
    );
    says("[node]\nmemory = 16", &[":2: warning: …\"16G\""]);
}

#[test]
fn the_other_tables_are_read() {
    let config = Config::from_toml(
        "[scheduler]\nnode_delay = \"40 offers\"\nrack_delay = \"50% of nodes\"\nnode_expiry = \"1M\"\n[hadoop]\n\
         [server]\ntrust_networks = [\"10.0.0.0/8\", \"192.0.2.1\"]\n[topology]\nracks.r1 = [\"a\"]\n[hosts]\nexclude = [\"B\"]",
    )
    .unwrap();
    let settings = &config.cluster.settings;
    assert_eq!(
        (settings.node_delay, settings.rack_delay),
        (Delay::Offers(40), Delay::FractionOfNodes(0.5))
    );
    assert_eq!(config.liveness.node_expiry, Duration::from_secs(60));
    assert_eq!(config.server.trust_networks[1].to_string(), "192.0.2.1/32");
    assert_eq!(config.topology, Topology::Table([("a".into(), "/r1".into())].into()));
    assert!(
        config.node.is_none()
            && config.hosts.admits(&["a"])
            && !config.hosts.admits(&["10.0.0.2", "b"])
    );
}

#[test]
fn traps_are_pointed_out() {
    says(
        "[queues.a]\nguarantee = \"60%\"\nmax = \"50%\"",
        &[":3: warning: …60% of the cluster…50% of the cluster"],
    );
    says(
        "[queues.a]\nguarantee = \"60%\"\n[queues.b]\nguarantee = \"60%\"",
        &[":2: warning: …120% of the cluster"],
    );
    says("[queues.a]\nguarantee = \"64G\"\nmax = \"1%\"", &[]);
    says(
        "[queues.a]\nsubmit = \"*\"\n[queues.a.b]\nsubmit = [\"ann\"]",
        &[":4: warning: …keeps nobody out…root.a"],
    );
    says(
        "[queues.prod]\n[[placement]]\nqueue = \"prdo\"",
        &[":3: warning: …no queue root.prdo; did you mean `prod`?"],
    );
    says("[[placement]]\nqueue = \"%usr\"", &[":2: error: …did you mean `%user`?"]);
}

#[test]
fn a_master_share_too_small_for_one_master_shows_once_the_size_is_known() {
    let config = Config::from_toml(
        "[scheduler]\nmin_allocation = \"1G\"\n[queues.a]\nmax = \"10%\"\nmaster_share = 0.1",
    )
    .unwrap();
    assert_eq!(config.warnings, []);
    let warning = ":5: warning: …masters in root.a may use…less than the smallest container, 1 GB";
    assert_says(&config.for_cluster_of(&Resources::new(65_536, 160)), &[warning]);
}

#[test]
fn limits_are_refusals() {
    says(&format!("[queues.\"{}\"]", ["q"; 33].join(".")), &["error: …32 deep"]);
    let many: String = (0..20_001).map(|index| format!("[queues.q{index}]\n")).collect();
    says(&many, &[":20001: error: …20000 queues"]);
    let labels: String = (0..1001).map(|index| format!("[labels.l{index}]\n")).collect();
    says(&labels, &[":1001: error: …1000 labels"]);
    assert!(
        Config::from_toml(&format!("a = {}{}", "[".repeat(100_000), "]".repeat(100_000))).is_err()
    );
    assert!(Config::from_toml(&format!("[queues.{}]", ["q"; 100_000].join("."))).is_err());
}

#[test]
fn a_flood_of_warnings_is_cut_short_and_hides_no_error() {
    let unknown: String = (0..5000).map(|index| format!("key{index} = 1\n")).collect();
    let invalid = Config::from_toml(&format!("{unknown}[queues.a]\nweight = -1")).unwrap_err();
    let [.., last_warning, error] = &invalid.diagnostics[..] else { panic!("{invalid}") };
    assert_eq!(invalid.diagnostics.len(), 1002);
    assert_eq!(last_warning.message, "only the first 1000 warnings are listed");
    assert_eq!(error.key, "queues.a.weight");
}
