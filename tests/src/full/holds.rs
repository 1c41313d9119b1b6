//! Held room is lent to what ends in time, and yields to whoever goes before its holder.

use warpline_core::{AppId, AppSpec, JobSpec, Millis, Resources};

use super::lab::{FOR_EVER, Lab, SECOND, config, spec};

const QUEUES: &str = "[queues.prod]\nguarantee = '75%'\n[queues.dev]\n";
const EQUALS: &str = "[queues.dev]\n[queues.other]\n";
const LONG: Millis = 100 * SECOND;
const SHORT: Millis = 10 * SECOND;
const ALL: [&str; 3] = ["fair", "capacity", "fifo"];

fn cores(count: u64) -> JobSpec {
    JobSpec::new(1, Resources::new(1024 * count, count))
}

fn gang(runs: u32) -> JobSpec {
    JobSpec { runs, gang: true, ..cores(1) }
}

fn limited(job: JobSpec, limit: Millis) -> JobSpec {
    JobSpec { time_limit: Some(limit), ..job }
}

fn eight_cores(policy: &str, settings: &str) -> Lab {
    println!("under {policy}");
    let mut lab = Lab::new(config(policy, settings));
    lab.node(cores(8).size);
    lab
}

/// In `dev`: a long job of one core, a wide one that holds the node, and a small one that would have overtaken it.
fn held(policy: &str, settings: &str, limit: Option<Millis>, wide: JobSpec) -> (Lab, AppId, AppId) {
    let mut lab = eight_cores(policy, settings);
    lab.run("ann@dev", JobSpec { time_limit: limit, ..cores(1) }, LONG);
    let (wide, small) = (lab.run("ann@dev", wide, SHORT), lab.run("ann@dev", cores(1), SHORT));
    lab.pass(SECOND);
    assert_eq!(lab.running(&[wide, small]), 0);
    (lab, wide, small)
}

fn urgent(who: &str, job: JobSpec) -> AppSpec {
    AppSpec { priority: Some(100), ..spec(who, job) }
}

fn every_kind_of_hold(test: impl Fn(Option<Millis>, JobSpec)) {
    for limit in [None, Some(LONG)] {
        [cores(8), gang(8)].into_iter().for_each(|wide| test(limit, wide));
    }
}

#[test]
fn a_hold_yields_to_a_guarantee_a_higher_priority_and_a_queue_that_has_less() {
    every_kind_of_hold(|limit, wide| {
        let rivals = [
            (QUEUES, spec("bob@prod", JobSpec { runs: 6, ..cores(1) }), &ALL[..2]),
            (QUEUES, spec("bob@prod", gang(6)), &ALL[..2]),
            (QUEUES, urgent("ann@dev", cores(7)), &ALL[..]),
            (EQUALS, spec("bob@other", cores(2)), &ALL[..2]),
            (EQUALS, urgent("bob@other", cores(2)), &ALL[..]),
        ];
        for (queues, rival, policies) in rivals {
            for policy in policies {
                let (mut lab, holder, small) = held(policy, queues, limit, wide.clone());
                let app = lab.submit(rival.clone(), SHORT).unwrap();
                assert!(lab.running(&[app]) > 0, "{rival:?}: {}", lab.told(app));
                lab.pass(LONG + SHORT);
                assert_eq!(
                    [holder, small].map(|it| lab.first_start(it)),
                    [Some(LONG), Some(LONG + SHORT)]
                );
            }
        }
    });
}

#[test]
fn whoever_goes_first_and_needs_the_whole_node_too_gets_it_first() {
    every_kind_of_hold(|limit, wide| {
        for rival in [cores(8), gang(8)] {
            for (rival, policies) in
                [(urgent("ann@dev", rival.clone()), &ALL[..]), (spec("bob@prod", rival), &ALL[..2])]
            {
                for policy in policies {
                    let (mut lab, holder, _) = held(policy, QUEUES, limit, wide.clone());
                    let app = lab.submit(rival.clone(), SHORT).unwrap();
                    lab.pass(LONG + 2 * SHORT);
                    assert_eq!(
                        [app, holder].map(|it| lab.first_start(it)),
                        [Some(LONG), Some(LONG + SHORT)]
                    );
                }
            }
        }
    });
}

#[test]
fn what_a_hold_is_charged_keeps_no_higher_priority_out_of_its_queue() {
    for cap in
        ["[queues.dev]\nmax = { vcores = 9 }", "scheduler.user_max = { vcores = 9 }\n[queues.dev]"]
    {
        for policy in ALL {
            let mut lab = eight_cores(policy, cap);
            lab.node(cores(2).size);
            lab.run("ann@dev", cores(1), LONG);
            let holder = lab.run("ann@dev", cores(8), SHORT);
            lab.run("ann@dev", JobSpec { runs: 9, ..cores(3) }, SHORT);
            assert_eq!(lab.scheduler.holds()[0].app, holder);
            let app = lab.submit(urgent("ann@dev", cores(2)), SHORT).unwrap();
            assert_eq!(lab.running(&[app]), 1, "{}", lab.told(app));
            lab.pass(SECOND);
        }
    }
}

#[test]
fn a_hold_lends_to_a_run_that_ends_in_time_and_to_no_other() {
    for wide in [cores(8), gang(8)] {
        for policy in ALL {
            let (mut lab, holder, unlimited) = held(policy, QUEUES, Some(LONG), wide.clone());
            let in_time = LONG - SECOND;
            let [late, timely] =
                [in_time + 1, in_time].map(|it| lab.run("ann@dev", limited(gang(2), it), it));
            let told = lab.told(unlimited);
            assert!(told.contains(&format!("the holder is {holder}, which lends")), "{told}");
            let sweep = lab.run("bob@dev", limited(JobSpec { runs: 99, ..cores(1) }, SHORT), SHORT);
            assert_eq!([unlimited, late, timely, sweep].map(|it| lab.running(&[it])), [0, 0, 2, 5]);
            assert_eq!(lab.scheduler.holds()[0].due, Some(LONG));
            lab.pass(LONG);
            assert_eq!(lab.first_start(holder), Some(LONG));
            assert_eq!(lab.starts.iter().filter(|(_, app)| *app == sweep).count(), 9 * 5);
        }
    }
}

#[test]
fn nothing_is_lent_where_no_limit_says_when_the_room_is_free_or_the_grace_would_outlast_it() {
    for policy in ALL {
        let (mut lab, holder, _) = held(policy, QUEUES, None, cores(8));
        let short = lab.run("ann@dev", limited(cores(1), SECOND), SECOND);
        assert!(lab.told(short).ends_with(&format!("goes first; the holder is {holder}")));

        let (mut lab, ..) = held(policy, QUEUES, Some(LONG), cores(8));
        lab.scheduler.set_kill_grace("n1", SHORT).unwrap();
        let [late, timely] =
            [LONG, LONG - SECOND].map(|it| lab.run("ann@dev", limited(cores(1), it), it));
        assert_eq!([late, timely].map(|it| lab.running(&[it])), [0, 1]);
        assert_eq!(lab.scheduler.holds()[0].due, Some(LONG + SHORT));
    }
}

#[test]
fn a_long_run_may_have_what_the_holder_will_not_need() {
    for policy in ALL {
        let mut lab = eight_cores(policy, QUEUES);
        lab.run("ann@dev", limited(cores(4), LONG), LONG);
        let holder = lab.run("ann@dev", cores(6), SHORT);
        let long = lab.run("ann@dev", limited(JobSpec { runs: 4, ..cores(1) }, FOR_EVER), FOR_EVER);
        assert_eq!(lab.running(&[long]), 2);
        lab.pass(LONG);
        assert_eq!(lab.first_start(holder), Some(LONG));
    }
}

#[test]
fn a_stream_of_small_runs_from_a_queue_that_has_less_does_not_starve_the_holder() {
    for policy in ["fair", "capacity"] {
        let mut lab = eight_cores(policy, EQUALS);
        lab.run("ann@dev", cores(2), FOR_EVER);
        lab.run("bob@other", JobSpec { runs: 999, ..cores(1) }, SHORT);
        lab.run("bob@other", JobSpec { runs: 999, ..cores(1) }, SHORT + 777);
        lab.pass(3 * SHORT);
        let holder = lab.run("ann@dev", cores(6), SHORT);
        lab.pass(4 * SHORT);
        assert!(lab.first_start(holder).is_some());
    }
}

#[test]
fn room_that_comes_early_elsewhere_goes_to_the_holder_and_not_to_a_run_behind_it() {
    for wide in [cores(8), gang(8)] {
        for policy in ALL {
            let (mut lab, holder, _) = held(policy, QUEUES, Some(LONG), wide.clone());
            let behind = lab.run("ann@dev", limited(cores(8), SHORT), SHORT);
            lab.node(cores(8).size).pass(1);
            assert!(lab.running(&[holder]) > 0 && lab.running(&[behind]) == 0);
        }
    }
}
