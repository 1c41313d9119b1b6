//! The fair scheduler's allocation file.

use warpline_core::{
    Acl, Amount, AppOrder, Declared, MEMORY, PlacementAction, Quota, Resources, VCORES,
};
use warpline_fair::{FairQueue, FairSettings};
use warpline_reservation::PlanSettings;

use super::{FAIR, assert_says, folder, queue, xml};
use crate::{Config, Invalid, PolicyConfig};

fn load_with(site: &str, body: &str) -> Result<Config, Invalid> {
    let allocations = format!("<allocations>{body}</allocations>");
    folder(&[
        ("yarn-site.xml", &xml("", &format!("{FAIR}\n{site}"))),
        ("fair-scheduler.xml", &allocations),
    ])
}

fn load(body: &str) -> Result<Config, Invalid> {
    load_with("", body)
}

/// Each rule in a few words: its path, `+` if it creates, and what must be declared.
fn rules(config: &Config) -> Vec<String> {
    let describe = |action: &PlacementAction| match action {
        PlacementAction::Place(target) => {
            let declared =
                if target.declared == Declared::Parent { " under a declared parent" } else { "" };
            format!("{}{}{declared}", target.path, if target.create { "+" } else { "" })
        }
        _ => "reject".to_owned(),
    };
    config.cluster.placement.iter().map(|rule| describe(&rule.action)).collect()
}

#[test]
fn an_empty_file_means_hadoops_defaults() {
    let config = load("").unwrap();
    assert!(
        matches!(&config.policy, PolicyConfig::Fair(settings) if *settings == FairSettings::hadoop())
    );
    assert!(config.watch && config.cluster.root.children.is_empty());
    assert_eq!(config.cluster.root.admin_acl, Some(Acl::everybody()));
    assert_eq!(rules(&config), ["root.%specified+", "root.%user+"]);
    let strict = load_with("yarn.scheduler.fair.allow-undeclared-pools = false", "").unwrap();
    assert_eq!(rules(&strict), ["root.%specified", "root.%user", "root.default+"]);
}

#[test]
fn resources_have_many_spellings() {
    let absolute = Quota::absolute(&Resources::new(4096, 2));
    let shares =
        Quota::default().with(MEMORY, Amount::OfCluster(0.5)).with(VCORES, Amount::OfCluster(0.25));
    for (text, quota) in [
        ("4096 mb, 2 vcores", &absolute),
        ("\n 2vcores,4096MB ", &absolute),
        ("4096.9 mb 2 vcores", &absolute),
        ("4 gb, 2 vcores", &absolute),
        ("4096mb，2vcores.", &absolute),
        ("vcores=2, memory-mb=4096", &absolute),
        ("50.0% memory, 25% cpu", &shares),
        ("memory-mb=50%, vcores = 25 %", &shares),
        ("50%", &Quota::uniform(Amount::OfCluster(0.5))),
        ("vcores=2", &Quota::default().with(VCORES, Amount::Absolute(2))),
    ] {
        let config =
            load(&format!("<queue name=\"a\"><maxResources>{text}</maxResources></queue>"))
                .unwrap();
        assert_eq!(queue(&config, "a").quota.max, *quota, "{text}");
    }
    for text in [
        "",
        "4096",
        "4096 mb",
        "10,240 mb, 2 vcores",
        "-1 mb, 2 vcores",
        "vcores",
        "memory-mb=lots",
        "-5%",
    ] {
        assert_says(
            &load(&format!("<queue name=\"a\"><maxResources>{text}</maxResources></queue>")),
            &[":1: error: maxResources: "],
        );
    }
}

#[test]
fn the_old_spelling_of_a_maximum_allows_no_custom_resources() {
    let gpus = |text: &str| {
        load_with(
            "yarn.resource-types = gpu",
            &format!("<queue name=\"a\"><maxResources>{text}</maxResources></queue>"),
        )
    };
    let old = gpus("8192 mb, 4 vcores");
    assert_says(&old, &["warning: …allows no gpu"]);
    assert_eq!(queue(&old.unwrap(), "a").quota.max.get(2), Some(Amount::Absolute(0)));
    assert_eq!(queue(&gpus("vcores=4").unwrap(), "a").quota.max.get(2), None);
    assert_eq!(queue(&gpus("gpu=2").unwrap(), "a").quota.max.get(2), Some(Amount::Absolute(2)));
}

#[test]
fn a_queues_settings_and_the_defaults_are_read() {
    let config = load(
        "<queueMaxAppsDefault>5</queueMaxAppsDefault><user name=\"ann\"><maxRunningApps>2</maxRunningApps></user>\
         <pool name=\"p\"><maxChildResources>50%</maxChildResources><allowPreemptionFrom>false</allowPreemptionFrom>\
         <queue name=\"a\"><weight>2.5f</weight><maxAMShare>-1.0f</maxAMShare><schedulingMode>FIFO</schedulingMode>\
         <aclSubmitApps> ops</aclSubmitApps><minSharePreemptionTimeout>30</minSharePreemptionTimeout>\
         <allowPreemptionFrom>true</allowPreemptionFrom></queue></pool>",
    )
    .unwrap();
    let a = queue(&config, "p.a");
    assert_eq!(
        (a.weight, a.master_share, a.order, a.max_running_apps),
        (2.5, Some(-1.0), Some(AppOrder::Fifo), Some(5))
    );
    assert_eq!(
        (a.preemptable, a.submit_acl.clone().unwrap().groups),
        (false, vec!["ops".to_owned()])
    );
    assert_eq!(a.extensions.get::<FairQueue>().unwrap().min_share_timeout, Some(30_000));
    assert_eq!(
        queue(&config, "p").template.as_ref().unwrap().leaf.quota.max,
        Quota::uniform(Amount::OfCluster(0.5))
    );
    assert_eq!(config.cluster.settings.user_max_running_apps["ann"], 2);
}

#[test]
fn what_hadoop_lets_pass_in_silence_is_reported() {
    assert_says(
        &load(
            "<queue name=\"a\">\n<weight>-2</weight>\n<maxResource>50%</maxResource></queue>\n<queue name=\"a\"/>",
        ),
        &[
            "fair-scheduler.xml:2: error: weight: -2 is negative",
            ":3: warning: maxResource: …did you mean `maxResources`?",
            ":4: error: queue: root.a is already declared on line 1",
        ],
    );
    assert_says(
        &load("<queue name=\"a\">\n</pool>"),
        &["fair-scheduler.xml:2: error: not well-formed XML"],
    );
    assert_says(
        &load("<queue name=\"a\"><userMaxAppsDefault>1</userMaxAppsDefault></queue>"),
        &["belongs directly in <allocations>"],
    );
    assert_says(&load("<pool name=\"a\"><minShare>2</minShare></pool>"), &["Spark's own pools"]);
    assert_says(
        &load("<queue name=\"root\"><aclSubmitApps>ann, bob</aclSubmitApps></queue>"),
        &["warning: …these are groups: bob"],
    );
}

#[test]
fn a_blank_name_is_refused_and_a_padded_one_is_trimmed() {
    for name in [" ", "\u{a0}", ""] {
        assert_says(
            &load(&format!("<queue name=\"{name}\"/>")),
            &[":1: error: queue: …may not be blank"],
        );
    }
    assert_says(&load("<queue name=\"a.b\"/>"), &[":1: error: …has a dot"]);
    let config =
        load("<queue name=\"root\"><queue name=\"a \"/><queue name=\"root\"/></queue>").unwrap();
    assert_eq!(
        config.cluster.root.children.iter().map(|child| &child.name).collect::<Vec<_>>(),
        ["a", "root"]
    );
}

#[test]
fn every_placement_rule_is_read_with_its_nesting() {
    let policy = |rules: &str| {
        load(&format!(
            "<queue name=\"u\" type=\"parent\"/><queuePlacementPolicy>{rules}</queuePlacementPolicy>"
        ))
    };
    let all = policy(
        "<rule name=\"specified\" create=\"false\"/><rule name=\"user\" create=\"false\"/>\
         <rule name=\"secondaryGroupExistingQueue\"/>\
         <rule name=\"nestedUserQueue\"><rule name=\"primaryGroup\" create=\"false\"/></rule>\
         <rule name=\"primaryGroup\" create=\"false\"><rule name=\"default\" queue=\"root.u\"/></rule><rule name=\"reject\"/>",
    );
    let expected = [
        "root.%specified",
        "root.%user",
        "root.%declared_group",
        "root.%primary_group.%user+ under a declared parent",
        "root.u.%primary_group",
        "reject",
    ];
    assert_eq!(rules(&all.unwrap()), expected);

    let open_ended = policy("<rule name=\"specified\"/>");
    assert_says(&open_ended, &["warning: …can get past the last rule"]);
    assert_eq!(rules(&open_ended.unwrap()), ["root.%specified+", "reject"]);
    assert_says(
        &policy("<rule name=\"user\"/>\n<rule name=\"default\"/>"),
        &[":2: warning: …past the rule on line 1"],
    );
    assert_says(
        &policy("<rule name=\"primarygroup\"/><rule name=\"reject\"/>"),
        &["error: …did you mean `primaryGroup`?"],
    );
    assert_says(
        &policy("<rule name=\"nestedUserQueue\"/><rule name=\"reject\"/>"),
        &["error: …needs a rule inside it"],
    );
}

#[test]
fn a_queue_is_reservable_only_with_the_reservation_system_on() {
    let body = "<queue name=\"a\"><reservation/></queue><reservation-agent>x.GreedyReservationAgent</reservation-agent>";
    assert_says(&load(body), &["warning: reservation: has no effect unless"]);
    let denied = load("<queue name=\"a\"><reservation>false</reservation></queue>");
    assert_says(&denied, &["has no effect unless", "reservable whatever it holds"]);
    let config = load_with("yarn.resourcemanager.reservation-system.enable = true", body).unwrap();
    assert_eq!(
        queue(&config, "a").extensions.get::<PlanSettings>().unwrap().agent,
        warpline_reservation::Agent::Greedy
    );
}

#[test]
fn max_assign_counts_only_where_hadoop_reads_it() {
    let rate = "yarn.scheduler.fair.max.assign = 3\nyarn.scheduler.fair.assignmultiple = true";
    assert_says(&load_with(rate, ""), &[":2: warning: …dynamic.max.assign = false"]);
    let config = load_with(&format!("{rate}\nyarn.scheduler.fair.dynamic.max.assign = false"), "");
    assert_eq!(config.unwrap().cluster.settings.grants_per_heartbeat, Some(3));
}
