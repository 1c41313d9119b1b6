//! What is refused because it is too much or could never start, and what a job's time limit and retries come to.

use warpline_core::{
    AppKind, AppSpec, AskUpdate, Blocked, Exit, JobSpec, NodeSpec, NodeState, Rejected, Resources,
};

use super::rig::{Rig, ask, job, on_one_node, request, slots, spec, under_each_policy};

const TINY: Resources = Resources::new(1, 0);

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T, Rejected>, phrase: &str) {
    let refusal = outcome.unwrap_err().to_string();
    assert!(refusal.contains(phrase), "{refusal}");
}

#[test]
fn huge_asks_and_counts_of_tiny_containers_are_refused_over_all_applications() {
    on_one_node(1, "", |rig| {
        let (master, other) = (rig.master(), rig.master());
        let tiny = |count| [AskUpdate::new(1, TINY, count)];
        let call =
            |rig: &mut Rig, by, asks: &[AskUpdate]| rig.scheduler.allocate(0, by, request(asks));
        assert_refused(call(rig, master, &tiny(i32::MAX as u32)), "may be for 10000000 containers");
        assert_refused(
            call(rig, master, &tiny(10_001)),
            "10000 containers of under 64 MB and no core",
        );

        assert_eq!(rig.ask(master, &tiny(10_000)).len(), 1024);
        assert_refused(call(rig, master, &tiny(10_000)), "1024 run or wait");
        assert_refused(call(rig, other, &tiny(1)), "10000 run or wait");
        assert_refused(rig.submit(spec(AppKind::Job(JobSpec::new(1, TINY)))), "ask for larger");
        rig.ask(master, &tiny(10_000 - 1024));
        rig.ask(other, &[AskUpdate::new(1, Resources::new(1, 1), 1_000_000)]);

        rig.scheduler.kill(0, master.app, "").unwrap();
        rig.run(JobSpec::new(10_000, TINY));
    });
}

#[test]
fn retries_are_limited_and_back_off_also_over_a_restart() {
    on_one_node(1, "", |rig| {
        let endless = JobSpec { retries: u32::MAX, ..job(1, 1) };
        assert_refused(rig.submit(spec(AppKind::Job(endless))), "may be retried 1000 times");

        let app = rig.run(JobSpec { retries: 1000, ..job(1, 1) });
        let mut run = rig.settle().remove(0);
        for seconds in [0, 1, 2, 4, 8, 16, 32, 60, 60] {
            rig.finish(run.id, Exit::code(1));
            let until = rig.now + seconds * 1000;
            if seconds == 8 {
                rig.restart(&[app]);
                rig.rejoin("n1", 1, &[]);
            }
            if seconds > 0 {
                assert!(rig.at(until - 1).is_empty());
                assert_eq!(rig.reason(app), Some(Blocked::RetryPause { until }));
                assert_eq!(rig.scheduler.explain(rig.now, app.app).unwrap().len(), 1);
            }
            run = rig.at(until).remove(0);
        }
    });
}

#[test]
fn a_job_that_could_never_start_is_refused_and_so_is_a_move_to_where_it_could_not() {
    let queues = "[resources.gpu]\n[queues.open]\n[queues.capped]\nmax = { gpu = 3 }
        [queues.half]\nmax = '50%'\nauto_create = true";
    under_each_policy(queues, |rig| {
        let gpus = |count| JobSpec::new(1, slots(1).with(2, count));
        let gang = |runs| JobSpec { gang: true, ..job(runs, 1) };
        let submit =
            |rig: &mut Rig, queue, job| rig.submit(spec(AppKind::Job(job)).in_queue(queue));
        let over = "needs 4 gpu at once, and queue root.capped has a maximum of 3 gpu (set by max)";
        assert_refused(submit(rig, "capped", gpus(4)), over);
        for id in ["n1", "n2"] {
            rig.scheduler.register_node(0, NodeSpec::new(id, slots(4).with(2, 4))).unwrap();
        }
        assert_refused(submit(rig, "capped", gpus(4)), over);
        assert_refused(submit(rig, "half.new", gang(5)), "queue root.half has a maximum of 4 GB");
        assert_refused(submit(rig, "open", gang(9)), "all nodes together hold 8");

        let waiting = submit(rig, "open", gpus(4)).unwrap();
        assert_refused(rig.scheduler.move_app(0, waiting.app, "capped", None), over);

        // A lost node may come back.
        rig.scheduler.remove_node(0, "n2", NodeState::Lost).unwrap();
        for (queue, runs) in [("open", 8), ("half.new", 4)] {
            let app = submit(rig, queue, gang(runs)).unwrap();
            rig.settle();
            assert!(rig.diagnostics(app).contains("cannot start as things are configured"));
        }
    });
}

#[test]
fn a_master_that_asks_for_more_than_its_queues_maximum_is_told_so() {
    on_one_node(8, "[queues.a]\nmax = { vcores = 3 }", |rig| {
        let master = rig.master();
        rig.ask(master, &[ask(1, 4)]);
        let told = rig.diagnostics(master);
        assert!(
            told.contains("cannot start as things are configured: it needs 4 vcores"),
            "{told}"
        );
    });
}

#[test]
fn a_runs_latest_end_is_known_also_after_a_restart() {
    on_one_node(2, "", |rig| {
        rig.at(100);
        let apps =
            [Some(60_000), None].map(|time_limit| rig.run(JobSpec { time_limit, ..job(1, 1) }));
        let runs = rig.settle();
        let ends = |rig: &Rig| apps.map(|it| rig.scheduler.containers(it.app)[0].latest_end);
        assert_eq!(ends(rig), [Some(60_100), None]);
        rig.at(5000);
        rig.restart(&apps);
        rig.rejoin("n1", 2, &runs);
        rig.scheduler.set_kill_grace("n1", 2000).unwrap();
        assert_eq!(ends(rig), [Some(62_100), None]);
    });
}

#[test]
fn an_end_that_its_node_has_dated_is_recorded_and_charged_by_that_time() {
    on_one_node(2, "", |rig| {
        let app = rig.run(job(2, 1));
        let runs = rig.at(1000);
        rig.now = 50_000;
        rig.restart(&[app]);
        rig.rejoin("n1", 2, &runs);
        for (run, ended) in runs.iter().zip([4000, 2000]) {
            rig.scheduler.container_finished_at(60_000, ended, run.id, Exit::code(0)).unwrap();
        }
        rig.at(60_000);
        let record = rig.record(app.app);
        assert_eq!((record.finished, record.resource_millis.vcores()), (Some(4000), 4000));
    });
}

#[test]
fn the_master_share_that_is_reported_is_the_one_in_force() {
    on_one_node(10, "[queues.default]\n[queues.own]\nmaster_share = 0.3", |rig| {
        let snapshot = rig.scheduler.snapshot(0);
        let share = |name| snapshot.queue(name).unwrap().partitions[0].settings.master_share;
        assert_eq!(share("root.own"), 0.3);
        assert_eq!(share("root.default"), 0.5);
    });
}

#[test]
fn a_leaf_that_needs_its_guarantee_is_refused_beside_an_idle_created_parent_that_has_the_room() {
    let queues = "[queues.teams.auto_create]
        parent = { guarantee = '60%' }
        leaf = { guarantee = '60%', capacity.needs_guarantee = true }";
    let mut rig = Rig::new(crate::under("capacity", queues));
    rig.node("n1", "/r", 10);
    let into = |queue: &str| AppSpec { queue: Some(queue.into()), ..spec(AppKind::Job(job(1, 1))) };
    let first = rig.submit(into("root.teams.red.ann")).unwrap();
    rig.scheduler.kill(rig.now, first.app, "").unwrap();
    rig.settle();
    assert_refused(rig.submit(into("root.teams.bob")), "has promised all its capacity");
}
