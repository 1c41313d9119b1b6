//! Weights, guarantees and headroom.

use warpline_core::Resources;

use super::stage::{Stage, capacity_xml, fair_xml, toml, under_both};

const RIVALS: &str = "submit a alice a master=none; submit b bob b master=none
                      want b 99 1024,1; want a 99 1024,1";

#[test]
fn one_tree_means_the_same_under_both_policies() {
    for (a, b, settled) in [
        ("weight = 3", "weight = 1", [6, 2]),
        ("guarantee = '75%'", "guarantee = '25%'", [6, 2]),
        ("guarantee = '75%'", "", [6, 2]),
        ("guarantee = { memory = '5G' }", "", [5, 3]),
        ("weight = 3\nmax = '25%'", "", [2, 6]),
        ("", "weight = 0", [8, 0]),
    ] {
        for mut stage in under_both(&format!("[queues.a]\n{a}\n[queues.b]\n{b}")) {
            stage.play("node 8192,8").play(RIVALS).play("turnover");
            assert_eq!(stage.tasks(), settled, "{a} against {b}");
        }
    }
}

#[test]
fn the_defaults_leave_no_room_idle() {
    for mut stage in under_both("[queues.a]\nweight = 99\n[queues.b]") {
        stage.play("node 8192,8; submit b bob b; want b 99 1024,1");
        assert_eq!(stage.tasks(), [7]);
    }
}

#[test]
fn the_defaults_count_every_resource_type() {
    for mut stage in under_both("[resources.gpu]\n[queues.a]\nweight = 3\n[queues.b]") {
        stage.play("node 65536,64,8; submit a alice a master=none; submit b bob b master=none");
        stage.play("want b 99 16,1,1; want a 99 4096,1,1; turnover");
        assert_eq!(stage.tasks(), [6, 2]);
    }
}

#[test]
fn weights_hold_under_a_label_without_guarantees() {
    for mut stage in under_both("[labels.gpu]\n[queues.a]\nweight = 3\n[queues.b]") {
        stage.play(
            "node 8192,8 label=gpu; submit a alice a master=none; submit b bob b master=none",
        );
        stage.play("want b 99 1024,1 label=gpu; want a 99 1024,1 label=gpu; turnover");
        assert_eq!(stage.tasks(), [6, 2]);
    }
}

#[test]
fn a_queue_of_no_weight_runs_on_spare_room() {
    let config = || fair_xml("<queue name='a'/><queue name='spare'><weight>0</weight></queue>");
    let mut alone = Stage::new(config());
    alone.play("node 8192,8; submit s bob spare; want s 99 1024,1");
    assert_eq!(alone.tasks(), [7]);

    let mut beside = Stage::new(config());
    beside.play(
        "node 8192,8; submit a alice a; want a 2 1024,1; submit s bob spare; want s 99 1024,1",
    );
    assert_eq!(beside.tasks(), [2, 4]);
}

#[test]
fn fair_shares_follow_the_active_queues_and_steady_shares_do_not() {
    let mut stage = Stage::new(toml("[queues.'a.x']\n[queues.'a.y']\n[queues.b]\nweight = 3"));
    let mut shares_after = |steps| {
        stage.play(steps);
        ["root.a.x", "root.a.y", "root.b"].map(|name| {
            let shares = stage.queue(name).shares;
            (shares.fair_share.vcores(), shares.steady_share.vcores())
        })
    };
    assert_eq!(shares_after("node 16384,16"), [(0, 2), (0, 2), (0, 12)]);
    assert_eq!(shares_after("submit x alice a.x"), [(16, 2), (0, 2), (0, 12)]);
    assert_eq!(shares_after("submit b bob b"), [(4, 2), (0, 2), (12, 12)]);
    assert_eq!(shares_after("submit y alice a.y"), [(2, 2), (2, 2), (12, 12)]);
    assert_eq!(shares_after("kill b; kill x"), [(0, 2), (16, 2), (0, 12)]);
}

#[test]
fn minimums_beyond_32_bits_give_valid_shares() {
    let queue = |name| {
        format!("<queue name='{name}'><minResources>2000000000 mb, 1 vcores</minResources></queue>")
    };
    let config = || fair_xml(&["a", "b", "c"].map(queue).concat());
    let mut stage = Stage::new(config());
    stage.play("node 8192,8").play(RIVALS).reload(config());
    stage.play("turnover");
    assert_eq!(stage.tasks(), [4, 4]);
    for name in ["root.a", "root.b"] {
        let shares = stage.queue(name).shares;
        assert_eq!(shares.fair_share.memory(), 4096);
        assert_eq!(shares.steady_share.memory(), 2_000_000_000);
    }
}

#[test]
fn a_maximum_of_the_root_bounds_fair_shares_but_as_on_hadoop_not_steady_shares() {
    let mut stage = Stage::new(fair_xml(
        "<queue name='root'><maxResources>50%</maxResources><queue name='a'/><queue name='b'/></queue>",
    ));
    assert_eq!(stage.play("node 8192,8").play(RIVALS).play("turnover").tasks(), [2, 2]);
    let shares = stage.queue("root.a").shares;
    assert_eq!((shares.fair_share.memory(), shares.steady_share.memory()), (2048, 4096));
}

#[test]
fn a_maximum_that_yields_is_never_below_the_guarantee() {
    for (yields, tasks) in [(false, [2, 6]), (true, [4, 6])] {
        let mut stage = Stage::new(toml(&format!(
            "[queues.a]\nguarantee = {{ memory = '4G' }}\nmax = {{ memory = '25%' }}\nmax_yields = {yields}"
        )));
        stage.play("node 8192,64; submit a alice a master=none; want a 99 1024,1");
        let on_one_node = stage.tasks()[0];
        assert_eq!([on_one_node, stage.play("node 16384,64").tasks()[0]], tasks);
    }
}

#[test]
fn losing_nodes_of_a_full_cluster_leaves_no_headroom_rather_than_less() {
    for mut stage in
        under_both("[capacity]\nuser_limit_factor = 2\n[queues.a]\nmax = '50%'\n[queues.b]")
    {
        stage.play("node 4096,4; submit a alice a master=none; want a 99 1024,1");
        stage.play("node 4096,4; submit b bob b master=none; want b 99 1024,1; node 8192,8");
        assert_eq!(stage.tasks(), [8, 8]);
        for lost in ["lose 3", "lose 2"] {
            stage.play(lost);
            assert_eq!([stage.headroom("a"), stage.headroom("b")], [Resources::ZERO; 2]);
        }
    }
}

#[test]
fn headroom_is_what_is_left_of_the_fair_share_or_the_user_limit() {
    for mut stage in
        under_both("[capacity]\nuser_limit_factor = 1\n[queues.a]\nweight = 3\n[queues.b]")
    {
        stage.play("node 8192,8; submit b bob b; submit a alice a; want a 1 1024,1");
        assert_eq!(stage.headroom("a"), Resources::new(4096, 4));
    }
}

#[test]
fn created_queues_get_their_templates_guarantee_whole_or_not_at_all() {
    let mut stage = Stage::new(capacity_xml(
        "set root.queues users
         set root.users.capacity 100
         set root.users.auto-create-child-queue.enabled true
         set root.users.leaf-queue-template.capacity 40
         set queue-mappings u:%user:users.%user",
    ));
    let mut guarantees_after = |steps| {
        stage.play(steps);
        ["ann", "bob", "cat"]
            .map(|user| stage.queue(&format!("root.users.{user}")).shares.guarantee.memory())
    };
    let submissions =
        "node 10240,10; submit a ann default; submit b bob default; submit c cat default";
    assert_eq!(guarantees_after(submissions), [4096, 4096, 0]);
    assert_eq!(guarantees_after("kill a"), [0, 4096, 4096]);
}

#[test]
fn in_hadoops_files_applications_share_a_leaf_and_in_toml_users_do() {
    for (config, settled) in
        [(fair_xml("<queue name='q'/>"), [4, 4, 4]), (toml("[queues.q]"), [3, 3, 6])]
    {
        let mut stage = Stage::new(config);
        for (app, user) in [("a1", "alice"), ("a2", "alice"), ("b", "bob")] {
            stage.play(&format!("submit {app} {user} q master=none; want {app} 99 1024,1"));
        }
        assert_eq!(stage.play("node 12288,12").tasks(), settled);
    }
}
