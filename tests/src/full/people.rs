//! Sharing between people: in one leaf, over time, and over all queues.

use warpline_core::{AppId, AppSpec, Label, NodeSpec};

use super::lab::{FOR_EVER, GPU_LAB, Lab, PEOPLE, SECOND, config, machine, runs, spec, under_both};

const RUN: u64 = 10 * SECOND;

/// Ann has twelve jobs and Bob one, on eight devices. Returns what each comes to hold.
fn many_against_one(settings: &str, duration: u64) -> [usize; 2] {
    let mut lab = Lab::new(config("fair", &format!("{settings}\n[resources.gpu]")));
    lab.node(machine(8));
    let anns: Vec<AppId> = (0..12).map(|_| lab.run("ann", runs(99, 1), duration)).collect();
    let bobs = lab.run("bob", runs(99, 1), duration);
    lab.pass(6 * RUN);
    [lab.running(&anns), lab.running(&[bobs])]
}

#[test]
fn users_share_a_fair_leaf_equally_however_many_jobs_each_has() {
    assert_eq!(many_against_one("", RUN), [4, 4]);
    assert_eq!(many_against_one("preemption.enabled = true", FOR_EVER), [4, 4]);
    assert!(many_against_one("fair.share_by_user = false", RUN)[1] <= 1);
}

#[test]
fn a_higher_priority_goes_before_other_users_and_lifts_no_other_job_of_its_own() {
    let mut lab = Lab::new(config("fair", "[resources.gpu]\n[queues.q]\nmax = { vcores = 9 }"));
    lab.node(machine(4)).run("ann", runs(3, 1), FOR_EVER);
    lab.run("cat", runs(1, 1), RUN);
    let urgent = |job| AppSpec { priority: Some(1), ..spec("ann", job) };
    let mut stuck = runs(1, 0);
    stuck.size.set(1, 9);
    lab.submit(urgent(stuck), RUN).unwrap();
    let ordinary = ["ann", "bob"].map(|user| lab.run(user, runs(1, 1), RUN));
    let first = lab.submit(urgent(runs(1, 1)), RUN).unwrap();
    lab.pass(3 * RUN);
    let starts = [first, ordinary[1], ordinary[0]].map(|app| lab.first_start(app));
    assert_eq!(starts, [1, 2, 3].map(|turn| Some(turn * RUN)));
}

#[test]
fn past_use_counts_fades_survives_a_restart_and_is_explained() {
    for queues in [PEOPLE, "[resources.gpu]"] {
        for (rest, heavy_gets) in [(0, 1), (10_000 * SECOND, 2)] {
            let settings = config("fair", &format!("fair.half_life = '100s'\n{queues}"));
            let mut before = Lab::new(settings.clone());
            before.node(machine(4)).run("heavy", runs(4, 1), 100 * SECOND);
            before.pass(100 * SECOND);

            let mut lab = Lab::new(settings);
            lab.now = before.now + rest;
            for past in before.past_use {
                assert_eq!(lab.scheduler.restore_past_use(lab.now, past), rest == 0);
            }
            let [heavy, light] = ["heavy", "light"].map(|user| lab.run(user, runs(9, 1), FOR_EVER));
            lab.node(machine(4)).pass(1);
            assert_eq!([heavy, light].map(|app| lab.running(&[app])), [heavy_gets, 4 - heavy_gets]);
            let told = lab.told(heavy);
            let share = if rest == 0 { "and 50.00% against its user" } else { "and 0.00% against" };
            assert!(told.contains(share) && told.contains("fair.half_life"), "{told}");
        }
    }
}

#[test]
fn a_users_maximum_holds_over_all_queues_and_on_borrowed_nodes() {
    let settings = "scheduler.user_max = { gpu = 3 }\nusers.boss.max = { gpu = 5 }\nusers.free.max = 'unlimited'
        [resources.gpu]\n[queues.a]\n[queues.b]";
    for policy in ["fair", "capacity", "fifo"] {
        let mut lab = Lab::new(config(policy, settings));
        lab.scheduler.add_label(0, Label::new("spare", false)).unwrap();
        let lender =
            NodeSpec { label: Some("spare".into()), ..NodeSpec::new("lender", machine(20)) };
        lab.scheduler.register_node(0, lender).unwrap();
        lab.node(machine(2));
        let first = lab.run("ann@a", runs(2, 1), RUN);
        let others = ["ann@b", "boss@a", "free@a"].map(|who| lab.run(who, runs(9, 1), FOR_EVER));
        assert_eq!((lab.running(&[first]), others.map(|app| lab.running(&[app]))), (2, [1, 5, 9]));
        for (app, key) in others.into_iter().zip(["scheduler.user_max", "users.NAME.max"]) {
            let told = lab.told(app);
            assert!(told.contains("maximum over all queues") && told.contains(key), "{told}");
        }
        lab.pass(RUN);
        assert_eq!(lab.running(&others[..1]), 3);
        let refusal = lab.submit(spec("ann@a", runs(1, 4)), RUN).unwrap_err().to_string();
        assert!(refusal.contains("its user has a maximum of 3 gpu"), "{refusal}");
    }
}

#[test]
fn in_the_example_nobody_has_a_second_queue_or_all_the_devices() {
    under_both(GPU_LAB, 4, |lab| {
        lab.run("bob", runs(1, 0), FOR_EVER);
        let own =
            ["ann.lee", "ann.lee@people.ann_dot_lee"].map(|who| lab.run(who, runs(2, 1), FOR_EVER));
        for queue in ["people.bob", "people.other"] {
            let refusal =
                lab.submit(spec(&format!("ann.lee@{queue}"), runs(1, 1)), RUN).unwrap_err();
            assert!(
                refusal.to_string().contains("may not submit to queue root.people."),
                "{refusal}"
            );
        }
        let by = spec("ann.lee", runs(1, 1)).user;
        assert!(lab.scheduler.move_app(0, own[0], "people.bob", Some(&by)).is_err());
        let interactive = lab.run("ann.lee@interactive", runs(1, 1), RUN);
        assert_eq!([lab.running(&own), lab.running(&[interactive])], [3, 0]);
    });
}
