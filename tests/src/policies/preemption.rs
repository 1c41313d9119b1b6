//! Who is starved, and who loses what.

use super::stage::{Stage, capacity_xml, fair_xml, toml, under_both};

const ON: &str = "[preemption]\nenabled = true\nkill_after = '1s'\n";

fn capacity(settings: &str) -> Stage {
    Stage::new(toml(&format!("policy = 'capacity'\n{ON}{settings}")))
}

/// Has an unmanaged application, named after its queue and its user, ask for tasks.
fn arrive(stage: &mut Stage, queue: &str, count: u32, size: &str) {
    stage.play(&format!("submit {queue} {queue} {queue} master=none; want {queue} {count} {size}"));
}

#[test]
fn a_newly_active_leaf_takes_from_its_sibling_and_not_from_its_uncle() {
    for mut stage in under_both(&format!("{ON}[queues.'a.x']\n[queues.'a.y']\n[queues.b]")) {
        stage.play("node 16384,16; submit x alice a.x; submit b bob b; want x 7 1024,1");
        stage.play(
            "want b 99 1024,1; want x 99 1024,1; submit y carol a.y; want y 99 1024,1; preempt",
        );
        assert_eq!(stage.tasks(), [3, 7, 3]);
        assert_eq!(stage.preempted, ["x"; 4]);
    }
}

#[test]
fn nothing_is_preempted_for_a_master_that_may_not_start() {
    let within = "[capacity.preemption]\nwithin_queues = true\npriority_first = true\n";
    for (share, running, preempted) in [(0.125, 1, 0), (0.5, 2, 1)] {
        let queue =
            format!("[queues.q]\nmaster_share = {share}\ncapacity.minimum_user_limit_percent = 50");
        for mut stage in under_both(&format!("{ON}{within}{queue}")) {
            stage.play("node 8192,8; submit a alice q; want a 99 1024,1; submit b bob q priority=1; preempt");
            assert_eq!((stage.running().len(), stage.preempted.len()), (running, preempted));
        }
    }
}

#[test]
fn siblings_under_a_capped_parent_are_evened_out_only_above_the_utilisation_threshold() {
    let play = |threshold: &str| {
        let mut stage = Stage::new(fair_xml(&format!(
            "site yarn.scheduler.fair.preemption true
             {threshold}
             <defaultFairSharePreemptionTimeout>1</defaultFairSharePreemptionTimeout>
             <defaultFairSharePreemptionThreshold>1</defaultFairSharePreemptionThreshold>
             <queue name='p'><maxResources>4096 mb, 10 vcores</maxResources>
             <queue name='x'/><queue name='y'/></queue>"
        )));
        stage.play("node 10240,10; submit x alice p.x master=none; want x 99 1024,1");
        stage.play("submit y bob p.y master=none; want y 99 1024,1; preempt");
        stage
    };
    assert_eq!(
        play("site yarn.scheduler.fair.preemption.cluster-utilization-threshold 0").tasks(),
        [2, 2]
    );
    let mut by_default = play("");
    assert_eq!(by_default.tasks(), [4, 0]);
    by_default.expect_told("y", &["0.8", "cluster-utilization-threshold"]);
}

#[test]
fn fair_waits_for_the_timeout_that_a_leaf_inherits() {
    let mut stage = Stage::new(toml(&format!(
        "{ON}[queues.a]\n[queues.p]\nfair.fair_share_timeout = '45s'\n[queues.'p.b']"
    )));
    stage.play("node 8192,8");
    arrive(&mut stage, "a", 99, "1024,1");
    arrive(&mut stage, "b", 99, "1024,1");
    assert_eq!(stage.play("preempt").tasks(), [8, 0]);
    assert_eq!(stage.play("preempt").tasks(), [4, 4]);
}

#[test]
fn a_master_is_won_room_on_a_cluster_with_no_free_core() {
    let mut stage = Stage::new(fair_xml(
        "site yarn.scheduler.fair.preemption true
         <defaultFairSharePreemptionTimeout>0</defaultFairSharePreemptionTimeout>
         <queue name='a'/><queue name='b'/>",
    ));
    stage.play("node 8192,8; submit a alice a; want a 99 1024,1; submit b bob b; preempt");
    assert_eq!((stage.running(), stage.tasks()), (vec!["a", "b"], vec![6, 0]));
}

#[test]
fn those_above_their_guarantees_lose_in_proportion() {
    for mut stage in under_both(&format!("{ON}[queues.a]\n[queues.b]\n[queues.c]\nweight = 2")) {
        stage.play("node 16384,16");
        arrive(&mut stage, "a", 8, "1024,1");
        arrive(&mut stage, "b", 8, "1024,1");
        arrive(&mut stage, "c", 99, "1024,1");
        assert_eq!(stage.play("preempt").tasks(), [4, 4, 8]);
    }
    let mut stage = capacity("[queues.a]\n[queues.b]\n[queues.c]\nweight = 2");
    stage.play("node 16384,16");
    arrive(&mut stage, "a", 8, "1024,1");
    arrive(&mut stage, "b", 8, "1024,1");
    arrive(&mut stage, "c", 4, "1024,1");
    assert_eq!(stage.play("preempt").tasks(), [6, 6, 4]);
}

#[test]
fn a_large_container_goes_for_a_small_ask_within_a_guarantee() {
    for mut stage in under_both(&format!("{ON}[queues.a]\n[queues.b]")) {
        stage.play("node 8192,8");
        arrive(&mut stage, "a", 99, "4096,1");
        arrive(&mut stage, "b", 1, "1024,1");
        assert_eq!(stage.play("preempt").tasks(), [1, 1]);
    }
}

#[test]
fn capacity_evens_out_spare_room_only_when_told_to() {
    for (settings, settled) in
        [("", [12, 4]), ("[capacity.preemption]\nbalance_beyond_guarantees = true", [8, 8])]
    {
        let mut stage =
            capacity(&format!("{settings}\n[queues.a]\n[queues.b]\n[queues.idle]\nweight = 2"));
        stage.play("node 16384,16");
        arrive(&mut stage, "a", 99, "1024,1");
        arrive(&mut stage, "b", 99, "1024,1");
        assert_eq!(stage.play("preempt").tasks(), settled);
    }
}

#[test]
fn capacity_spares_a_queue_just_above_its_guarantee() {
    let mut stage = Stage::new(capacity_xml(
        "site yarn.resourcemanager.scheduler.monitor.enable true
         set root.queues a,b
         set root.a.capacity 50
         set root.a.user-limit-factor 2
         set root.b.capacity 50",
    ));
    stage.play("node 40960,40");
    arrive(&mut stage, "a", 99, "1024,1");
    arrive(&mut stage, "b", 99, "1024,1");
    assert_eq!(stage.play("preempt").tasks(), [22, 18]);
}

#[test]
fn a_queue_of_higher_priority_may_take_from_within_a_guarantee_after_a_delay() {
    for (settings, won) in [("", 0), ("[capacity.preemption]\nqueue_priority_after = '10s'", 1)] {
        let mut stage = capacity(&format!(
            "utilisation_threshold = 0\n{settings}\n[queues.root]\ncapacity.order_by_priority = true\n[queues.a]\n[queues.b]\ncapacity.priority = 1"
        ));
        stage.play("node 4096,8; node 4096,8");
        arrive(&mut stage, "a", 2, "2048,1");
        arrive(&mut stage, "b", 1, "4096,1");
        stage.play("preempt");
        assert_eq!((stage.preempted.len(), stage.tasks()[1]), (won, won));
    }
}

#[test]
fn inside_a_capacity_leaf_priority_overrides_the_user_limit_only_when_it_goes_first() {
    for (priority_first, settled) in [(false, [8, 0]), (true, [2, 6])] {
        let mut stage = capacity(&format!(
            "[capacity.preemption]\nwithin_queues = true\npriority_first = {priority_first}\n[queues.q]"
        ));
        stage.play("node 8192,8; submit low alice q master=none; want low 99 1024,1");
        stage.play("submit high alice q master=none priority=1; want high 6 1024,1; preempt");
        assert_eq!(stage.tasks(), settled);
    }
}

#[test]
fn preemption_comes_to_rest_on_random_trees() {
    let mut preempted = 0;
    for seed in 0..12 {
        println!("seed {seed}");
        let mut random = fastrand::Rng::with_seed(seed);
        let leaves = ["a.w", "a.x", "b.y", "z"];
        let mut tree = format!(
            "{ON}[fair]\nfair_share_timeout = '0s'\nmin_share_timeout = '0s'\n[capacity.preemption]\n"
        );
        for key in ["within_queues", "priority_first", "balance_beyond_guarantees"] {
            tree += &format!("{key} = {}\n", random.bool());
        }
        for leaf in leaves {
            tree += &format!("[queues.'{leaf}']\nweight = {}\n", random.u32(0..4));
            tree += [
                "",
                "guarantee = '30%'\n",
                "max = '40%'\n",
                "capacity.minimum_user_limit_percent = 30\n",
            ][random.usize(0..4)];
        }
        let mut steps = "node 12288,8; node 8192,12".to_owned();
        for app in 0..7 {
            let (user, leaf, priority) =
                (random.u32(0..3), leaves[random.usize(0..4)], random.u32(0..2));
            let (count, memory, vcores) =
                (random.u32(1..20), random.u32(1..7) * 512, random.u32(1..4));
            steps +=
                &format!("; submit app{app} user{user} {leaf} master=none priority={priority}");
            steps += &format!("; want app{app} {count} {memory},{vcores}");
        }
        for mut stage in under_both(&tree) {
            // Playing a step fails if things never stop moving.
            preempted += stage.play(&steps).play("preempt").preempted.len();
        }
    }
    assert!(preempted > 50, "only {preempted} containers were preempted");
}

#[test]
fn spare_room_is_evened_out_only_after_its_own_delay() {
    let mut stage = capacity(
        "[capacity.preemption]\nbalance_beyond_guarantees = true\nbalance_after = '50s'\n\
         [queues.a]\n[queues.b]\n[queues.idle]\nweight = 2",
    );
    stage.play("node 16384,16");
    arrive(&mut stage, "a", 99, "1024,1");
    arrive(&mut stage, "b", 99, "1024,1");
    assert_eq!(stage.play("preempt").tasks(), [12, 4]);
    assert_eq!(stage.play("preempt").tasks(), [8, 8]);
}

#[test]
fn a_shielded_master_stays_although_its_queue_has_no_share() {
    let key = "site yarn.scheduler.fair.am.preemption";
    for (settings, is_taken) in [
        (String::new(), true),
        (format!("{key} false"), false),
        (format!("{key}.root.spare false"), false),
        (format!("{key} false\n{key}.root.spare true"), true),
    ] {
        let mut stage = Stage::new(fair_xml(&format!(
            "site yarn.scheduler.fair.preemption true\n{settings}
             <defaultFairSharePreemptionTimeout>0</defaultFairSharePreemptionTimeout>
             <defaultFairSharePreemptionThreshold>1</defaultFairSharePreemptionThreshold>
             <queue name='a'/><queue name='spare'><weight>0</weight></queue>"
        )));
        stage.analyses = false;
        stage.play("node 4096,4; submit s bob spare");
        arrive(&mut stage, "a", 4, "1024,1");
        let proposals = stage.scheduler.analysis(stage.now).unwrap().run();
        assert_eq!(proposals.victims().count(), usize::from(is_taken), "{settings}");
    }
}

#[test]
fn the_explanation_names_preemption_only_to_those_whom_it_would_help() {
    for mut stage in under_both("[queues.a]\n[queues.b]") {
        stage.play("node 8192,8");
        arrive(&mut stage, "a", 99, "1024,1");
        arrive(&mut stage, "b", 99, "1024,1");
        let [above, below] = ["a", "b"].map(|name| {
            let id = stage.id(name);
            stage.scheduler.explain(stage.now, id).unwrap().remove(0).wait
        });
        assert_eq!(above.preemption_key(), None);
        assert!(below.to_string().ends_with("but preemption is off (set by preemption.enabled)"));
    }
}
