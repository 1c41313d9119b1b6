//! Changing the policy while applications run.

use super::stage::{Stage, under};

const TREE: &str = "[labels.gpu]\n[queues.a]\nweight = 3\n[queues.'b.x']\n[queues.'b.y']\nmax = '25%'\n\
                    max_running_apps = 2\ncapacity.minimum_user_limit_percent = 50";

#[test]
fn swaps_under_load_lose_no_container_and_no_count() {
    const APPS: usize = 12;
    for seed in 0..5 {
        println!("seed {seed}");
        let mut random = fastrand::Rng::with_seed(seed);
        let mut stage = Stage::new(under("fair", TREE));
        stage.play("node 16384,16; node 16384,8; node 8192,16; node 8192,8 label=gpu");
        for app in 0..APPS {
            stage.play(&format!("submit app{app} user{} {}", app % 5, ["a", "x", "y"][app % 3]));
        }
        for app in 0..APPS {
            let label = if app % 4 == 0 { "label=gpu" } else { "" };
            stage.play(&format!("want app{app} 50 {},1 {label}", 512 * random.u32(1..8)));
        }
        for policy in ["capacity", "fifo", "fair"].repeat(3) {
            let granted = |stage: &mut Stage| {
                stage.scheduler.cluster_view(stage.now).metrics.containers_allocated
            };
            let at_first = granted(&mut stage);
            for _ in 0..60 {
                stage.end_oldest_task(random.usize(0..APPS));
                if random.bool() {
                    stage.tick();
                }
            }
            let before = (stage.containers(), granted(&mut stage));
            assert!(before.1 > at_first, "containers turn over");

            stage.reload_only(under(policy, TREE));
            assert_eq!(stage.scheduler.cluster_view(stage.now).policy, policy);
            assert_eq!((stage.containers(), granted(&mut stage)), before);
            stage.scheduler.audit().unwrap();
            stage.tick();
            stage.scheduler.audit_settled().unwrap();
            assert!(stage.containers().is_superset(&before.0));
        }
    }
}

#[test]
fn each_policy_takes_over_as_containers_end() {
    let tree = "[queues.a]\nweight = 3\n[queues.b]\n[queues.b.capacity]\nuser_limit_factor = 1\n\
                [queues.idle]\nweight = 4";
    let mut stage = Stage::new(under("fair", tree));
    stage.play("node 16384,16; submit b bob b master=none; submit a alice a master=none");
    stage.play("want b 99 1024,1; want a 99 1024,1");
    for (policy, settled) in
        [("fair", [4, 12]), ("capacity", [3, 13]), ("fifo", [16, 0]), ("fair", [4, 12])]
    {
        stage.reload(under(policy, tree));
        assert_eq!(stage.play("turnover").tasks(), settled, "{policy}");
    }
}
