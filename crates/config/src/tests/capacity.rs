//! `capacity-scheduler.xml`.

use warpline_capacity::{CapacityQueue, CapacitySettings};
use warpline_core::{
    Acl, Amount, Fallback, MEMORY, PlacementAction, QueueSpec, Quota, Resources, VCORES,
};

use super::{assert_says, folder, queue, xml};
use crate::{Config, Invalid, PolicyConfig};

const TWO: &str = "root.queues = a,b\nroot.a.capacity = 40\nroot.b.capacity = 60";

fn load_exactly(lines: &str) -> Result<Config, Invalid> {
    folder(&[("capacity-scheduler.xml", &xml("yarn.scheduler.capacity.", lines))])
}

/// With the settings that keep the two commonest warnings away.
fn load(lines: &str) -> Result<Config, Invalid> {
    load_exactly(&format!(
        "{lines}\nresource-calculator = DominantResourceCalculator\nuser-limit-factor = -1"
    ))
}

fn own(queue: &QueueSpec) -> &CapacityQueue {
    queue.extensions.get().unwrap()
}

#[test]
fn the_defaults_are_hadoops_and_their_traps_are_named() {
    let loaded =
        load_exactly(&format!("{TWO}\nroot.a.maximum-capacity = 80\nroot.b.user-limit-factor = 2"));
    assert_says(
        &loaded,
        &[
            "warning: yarn.scheduler.capacity.resource-calculator: only memory is counted…DominantResourceCalculator",
            ":4: warning: …one user stops at 50% of the maximum of root.a; raise user-limit-factor",
        ],
    );
    let config = loaded.unwrap();
    assert!(config.cluster.settings.memory_only);
    assert!(
        matches!(config.policy, PolicyConfig::Capacity(settings) if settings == CapacitySettings::hadoop())
    );
    assert!(!load(TWO).unwrap().cluster.settings.memory_only);
    assert_says(&load(TWO), &[]);
}

#[test]
fn capacities_have_four_spellings() {
    let config = load(
        "legacy-queue-mode.enabled = false\nroot.queues = p, w, abs, mix, none\nroot.p.capacity = 12.5\nroot.w.capacity = 3w\n\
         root.abs.capacity = [memory=4Gi, vcores=2]\nroot.mix.capacity = [memory=50%,vcores=2w]\nroot.p.maximum-capacity = -1",
    )
    .unwrap();
    let guarantee = |name| queue(&config, name).quota.guarantee.clone();
    assert_eq!(guarantee("p"), Quota::uniform(Amount::OfParent(0.125)));
    assert_eq!((guarantee("w"), queue(&config, "w").weight), (Quota::default(), 3.0));
    assert_eq!(guarantee("abs"), Quota::absolute(&Resources::new(4096, 2)));
    assert_eq!(
        guarantee("mix"),
        Quota::default().with(MEMORY, Amount::OfParent(0.5)).with(VCORES, Amount::Weight(2.0))
    );
    assert_eq!(guarantee("none"), Quota::uniform(Amount::OfParent(0.0)));
    assert!(queue(&config, "p").quota.max.is_unset());
}

#[test]
fn each_mistake_is_named_by_line_key_and_cause() {
    for (lines, error) in [
        (
            TWO.replace("40", "40%"),
            ":2: error: yarn.scheduler.capacity.root.a.capacity: `40%` is not a number; this key takes no % sign",
        ),
        (
            TWO.replace("a,b", "a,b,a "),
            ":1: error: yarn.scheduler.capacity.root.queues: root.a is listed twice",
        ),
        (TWO.replace("a,b", "a, ,b"), ":1: error: …may not be blank"),
        (TWO.replace("60", "50"), ":1: error: …add up to 90, not 100: a 40, b 50"),
        (
            format!("{TWO}\nroot.b.maximum-capacity = 50"),
            ":4: error: …root.b.maximum-capacity: root.b is guaranteed 60%…maximum, 50%",
        ),
        (
            format!("{TWO}\nroot.b.state = PAUSED"),
            ":4: error: …root.b.state: expected one of running, stopped",
        ),
        (
            format!(
                "{TWO}\nroot.a.default-application-lifetime = 9\nroot.maximum-application-lifetime = 8"
            ),
            ":4: error: …longer than",
        ),
        (
            "root.queues = a,b\nroot.a.capacity = 100\nroot.b.capacity = 1w".into(),
            ":3: error: …is a weight while…a is a percentage",
        ),
    ] {
        assert_says(&load(&lines), &[error]);
    }
}

#[test]
fn a_capacity_may_pass_the_maximums_number_where_the_parent_is_small() {
    assert_says(
        &load(&format!(
            "{TWO}\nroot.a.queues = x\nroot.a.x.capacity = 100\nroot.a.x.maximum-capacity = 50"
        )),
        &[],
    );
}

#[test]
fn keys_that_belong_to_no_queue_are_explained() {
    assert_says(
        &load(&format!(
            "{TWO}\nroot.a.maximum-capactiy = 50\nroot.c.capacity = 5\na.state = STOPPED\nroot.ordering-policy = fair"
        )),
        &[
            ":4: warning: …did you mean `maximum-capacity`?",
            ":5: warning: …root.queues does not list `c`",
            ":6: warning: …start with yarn.scheduler.capacity.root.",
            ":7: warning: …Hadoop refuses it on a parent",
        ],
    );
}

#[test]
fn a_queues_settings_are_read() {
    let config = load(&format!(
        "{TWO}\nroot.acl_submit_applications =  \nroot.disable_preemption = true\nroot.b.disable_preemption = false\n\
         root.a.state = STOPPED\nroot.a.maximum-allocation = memory=2G,vcores=2\nroot.a.user-settings.j.doe.weight = 1.5\n\
         root.a.acl_application_max_priority = [user=ann group=ops max_priority=5 default_priority=2][user=* max_priority=1]\n\
         root.a.accessible-node-labels = gpu\nroot.a.accessible-node-labels.gpu.capacity = 100\n\
         root.a.accessible-node-labels.gpu.maximum-am-resource-percent = 0.3\nuser.ann.max-parallel-apps = 3"
    ))
    .unwrap();
    let a = queue(&config, "a");
    assert_eq!(config.cluster.root.submit_acl, Some(Acl::nobody()));
    assert_eq!((a.stopped, a.preemptable, queue(&config, "b").preemptable), (true, false, true));
    assert_eq!(a.max_allocation, Some(Resources::new(2048, 2)));
    let priorities = a.priority_acls.iter().map(|acl| (acl.who.to_string(), acl.max, acl.default));
    assert_eq!(
        priorities.collect::<Vec<_>>(),
        [("ann ops".to_owned(), 5, Some(2)), ("*".to_owned(), 1, None)]
    );
    assert_eq!(a.label_quotas["gpu"].guarantee, Quota::uniform(Amount::OfParent(1.0)));
    assert_eq!((own(a).user_weights["j.doe"], own(a).label_master_shares["gpu"]), (1.5, 0.3));
    assert_eq!(config.cluster.settings.user_max_running_apps["ann"], 3);
}

#[test]
fn both_kinds_of_created_queue_have_their_templates() {
    let loaded = load(&format!(
        "{TWO}\nroot.a.auto-create-child-queue.enabled = true\nroot.a.leaf-queue-template.capacity = 10\n\
         root.b.auto-queue-creation-v2.enabled = true\nroot.b.auto-queue-creation-v2.template.capacity = 2w\n\
         root.b.auto-queue-creation-v2.leaf-template.capacity = 3w\nroot.b.*.auto-queue-creation-v2.template.capacity = 4w\n\
         root.*.auto-queue-creation-v2.leaf-template.max-parallel-apps = 6\nauto-queue-creation-v2.queue-expiration-time = 7"
    ));
    assert_says(&loaded, &[]);
    let config = loaded.unwrap();
    let legacy = queue(&config, "a").template.as_ref().unwrap();
    assert_eq!(legacy.leaf.quota.guarantee, Quota::uniform(Amount::OfParent(0.1)));
    assert!(legacy.parent.is_none() && legacy.remove_after.is_none());

    let flexible = queue(&config, "b").template.as_ref().unwrap();
    let parent = flexible.parent.as_ref().unwrap();
    let below = parent.template.as_ref().unwrap();
    assert_eq!([flexible.leaf.weight, parent.weight, below.leaf.weight], [3.0, 2.0, 4.0]);
    assert_eq!((flexible.leaf.max_running_apps, flexible.remove_after), (Some(6), Some(7000)));
    assert_eq!(
        (flexible.leaf.master_share, own(&flexible.leaf).user_limit_factor),
        (Some(1.0), Some(-1.0))
    );
    assert!(below.parent.is_none());
}

#[test]
fn legacy_mappings_yield_to_a_named_queue_unless_they_override() {
    let mappings = format!("{TWO}\nqueue-mappings = u:ann:a, g:ops:b,\tu:%user:%primary_group");
    let rules = load(&mappings).unwrap().cluster.placement;
    let conditions: Vec<_> = rules
        .iter()
        .map(|rule| (rule.user.as_deref(), rule.group.as_deref(), rule.named))
        .collect();
    assert_eq!(
        conditions,
        [
            (Some("ann"), None, Some(false)),
            (None, Some("ops"), Some(false)),
            (None, None, Some(false))
        ]
    );
    assert_eq!(
        load(&format!("{mappings}\nqueue-mappings-override.enable = true"))
            .unwrap()
            .cluster
            .placement[0]
            .named,
        None
    );
    assert_says(
        &load(&format!("{TWO}\nqueue-mappings = ann:a")),
        &[":4: error: …neither u:USER:QUEUE"],
    );
    assert_says(
        &load(&format!("{TWO}\nqueue-mappings = u:ann:c")),
        &[":4: warning: …there is no queue root.c"],
    );
}

#[test]
fn json_mappings_are_read() {
    let json = |rules: &str| {
        load(&format!(
            "{TWO}\nmapping-rule-format = json\nmapping-rule-json = {{\"rules\": [{rules}]}}"
        ))
    };
    let config = json(
        r#"{"type": "user", "matches": "*", "policy": "setDefaultQueue", "value": "root.b"}, {"type": "group", "matches": "ops", "policy": "primaryGroupUser", "parentQueue": "root", "create": false, "fallbackResult": "placeDefault"}, {"type": "application", "matches": "x", "policy": "reject"}"#,
    );
    let [first, second, third] = &config.unwrap().cluster.placement[..] else { panic!() };
    assert_eq!(
        (&first.action, &third.action),
        (&PlacementAction::SetDefault("root.b".into()), &PlacementAction::Reject)
    );
    let PlacementAction::Place(target) = &second.action else { panic!() };
    assert_eq!(
        (&target.path[..], target.create, target.otherwise),
        ("root.%primary_group.%user", false, Fallback::Default)
    );
    assert_says(
        &json(r#"{"type": "user", "matches": "*", "policy": "users"}"#),
        &[":5: error: …unknown variant `users`"],
    );
    assert_says(
        &json(r#"{"type": "user", "matches": "*", "policy": "user", "parentqueue": "root"}"#),
        &[":5: warning: …`parentqueue` is ignored; did you mean `parentQueue`?"],
    );
}

#[test]
fn the_roots_own_capacities_are_not_read() {
    let installers = "root.capacity = 100\nroot.accessible-node-labels.default.capacity = -1\nroot.maximum-capacity = 100";
    assert_says(&load(&format!("{TWO}\n{installers}")), &[]);
    assert_says(
        &load(&format!("{TWO}\nroot.maximum-capacity = 50")),
        &[":4: warning: …the whole cluster"],
    );
}

#[test]
fn keys_under_the_name_of_a_created_queue_are_laid_over_its_template() {
    let loaded = load(&format!(
        "{TWO}\nroot.b.auto-queue-creation-v2.enabled = true\nroot.b.auto-queue-creation-v2.template.capacity = 2w\n\
         root.b.ann.max-parallel-apps = 3\nroot.b.team.auto-queue-creation-v2.leaf-template.capacity = 5w"
    ));
    assert_says(&loaded, &[]);
    let config = loaded.unwrap();
    let general = queue(&config, "b").template.as_ref().unwrap();
    let ann = &general.by_name["ann"].leaf;
    assert_eq!(
        (ann.weight, ann.max_running_apps, general.leaf.max_running_apps),
        (2.0, Some(3), None)
    );
    let team = general.by_name["team"].parent.as_ref().unwrap();
    assert_eq!((team.weight, team.template.as_ref().unwrap().leaf.weight), (2.0, 5.0));
}

#[test]
fn workflow_priorities_need_their_switch_and_a_declared_queue() {
    let mappings = format!(
        "{TWO}\nworkflow-priority-mappings = Nightly:root.a:3, x:root.c:1\nroot.a.queues = x\nroot.a.x.capacity = 100"
    );
    assert_says(&load(&mappings), &[":4: warning: …needs workflow-priority-mappings-override"]);
    let loaded = load(&format!("{mappings}\nworkflow-priority-mappings-override.enable = true"));
    assert_says(&loaded, &[":4: warning: …root.c is not the full name of a queue"]);
    assert_eq!(queue(&loaded.unwrap(), "a.x").tag_priorities["workflowid:nightly"], 3);
}
