//! Allocation tags, node attributes and placement constraints.

use warpline_core::{
    AppKind, AppSpec, AskUpdate, AttributeChange, Blocked, Cardinality, Constraint, Container,
    Domain, Exit, JobSpec, Label, Namespace, NodeSpec, PlacementTerms, ReportedContainer,
};

use super::rig::{Rig, ask, hosts, job, managed, request, slots, spec, under_each_policy};

fn on_two_racks(settings: &str, test: impl Fn(&mut Rig)) {
    under_each_policy(settings, |rig| {
        for (id, rack) in [("a1", "/a"), ("a2", "/a"), ("b1", "/b"), ("b2", "/b")] {
            rig.node(id, rack, 4);
        }
        test(rig);
    });
}

fn tagged(count: u32, tag: &str, constraint: Option<Constraint>) -> AskUpdate {
    AskUpdate { terms: PlacementTerms::new([tag.into()], constraint), ..ask(count, 1) }
}

fn apart(count: u32, domain: Domain) -> AskUpdate {
    tagged(count, "db", Some(Constraint::anti_affinity(domain, "db")))
}

fn sorted_hosts(containers: &[Container]) -> Vec<&str> {
    let mut hosts = hosts(containers);
    hosts.sort_unstable();
    hosts
}

fn give(rig: &mut Rig, host: &str, disk: &str) {
    let hosts = vec![(host.into(), [("disk".into(), disk.into())].into())];
    rig.scheduler.change_attributes(rig.now, AttributeChange::Add, hosts).unwrap();
}

fn on(test: &str, job: JobSpec) -> JobSpec {
    JobSpec { on: vec![test.parse().unwrap()], ..job }
}

#[test]
fn anti_affinity_waits_with_a_reason_and_takes_the_first_place_that_opens() {
    on_two_racks("", |rig| {
        let app = rig.master();
        let first = rig.ask(app, &[apart(3, Domain::Rack)]);
        assert_eq!(first.len(), 2);
        assert_ne!(first[0].node.rack, first[1].node.rack);
        assert_eq!(rig.reason(app), Some(Blocked::Constraint));
        assert!(rig.diagnostics(app).contains("constraint: a rack with no db"));
        assert_eq!(rig.scheduler.explain(rig.now, app.app).unwrap()[0].nodes.constrained, 4);

        rig.finish(first[0].id, Exit::code(0));
        assert_eq!(rig.ask(app, &[])[0].node.rack, first[0].node.rack);
    });
}

#[test]
fn affinity_to_another_application_waits_for_its_container() {
    on_two_racks("", |rig| {
        let (follower, leader) = (rig.master(), rig.master());
        let (domain, namespace) = (Domain::Node, Namespace::Others);
        let near = Cardinality { domain, namespace, tag: "db".into(), min: 1, max: u32::MAX };
        assert_eq!(rig.ask(follower, &[tagged(2, "web", Some(Constraint::Cardinality(near)))]), []);
        let db = rig.ask(leader, &[tagged(1, "db", None)]);
        assert_eq!(hosts(&rig.ask(follower, &[])), [hosts(&db)[0]; 2]);
    });
}

#[test]
fn an_ask_with_patience_adds_to_others_and_is_handed_back() {
    on_two_racks("", |rig| {
        let app = rig.master();
        let once = |count| AskUpdate { patience: Some(2), ..apart(count, Domain::Node) };
        assert_eq!(rig.ask(app, &[once(3), once(3)]).len(), 4);
        assert_eq!(rig.call(app, request(&[])).rejected, []);
        let rejected = rig.call(app, request(&[])).rejected.clone();
        assert_eq!((rejected.len(), rejected[0].ask.count, rejected[0].by_limit), (1, 2, false));
        assert_eq!(rig.reason(app), None);
    });
}

#[test]
fn tags_come_back_with_the_nodes_after_a_restart() {
    under_each_policy("", |rig| {
        rig.node("n1", "/default-rack", 4);
        let app = rig.master();
        let db = rig.ask(app, &[apart(1, Domain::Node)]).remove(0);
        rig.restart(&[app]);
        let reported =
            ReportedContainer { tags: db.tags, ..ReportedContainer::new(db.id, db.size) };
        let node = NodeSpec { containers: vec![reported], ..NodeSpec::new("n1", slots(4)) };
        rig.scheduler.register_node(0, node).unwrap();
        rig.register(app);
        assert_eq!(rig.ask(app, &[apart(1, Domain::Node)]), []);
    });
}

#[test]
fn a_job_goes_by_attributes_and_stays_spread_across_a_restart() {
    on_two_racks("", |rig| {
        let refusal = rig.submit(spec(AppKind::Job(on("disk=nvme", job(1, 1))))).unwrap_err();
        assert!(refusal.to_string().contains("meets its constraint: disk=nvme"), "{refusal}");
        give(rig, "b2", "nvme");
        let app = rig.run(JobSpec { spread: Some(Domain::Node), ..on("disk=nvme", job(3, 1)) });
        assert_eq!(hosts(&rig.settle()), ["b2"]);
        give(rig, "a1", "nvme");
        let second = rig.settle();
        assert_eq!(hosts(&second), ["a1"]);

        rig.restart(&[app]);
        give(rig, "a1", "nvme");
        rig.rejoin("a1", 4, &second);
        assert_eq!((rig.settle(), rig.reason(app)), (vec![], Some(Blocked::Constraint)));
    });
}

#[test]
fn a_spread_gang_starts_whole_or_is_refused() {
    on_two_racks("", |rig| {
        let gang = |runs, domain| JobSpec { gang: true, spread: Some(domain), ..job(runs, 1) };
        let refusal = rig.submit(spec(AppKind::Job(gang(3, Domain::Rack)))).unwrap_err();
        assert!(refusal.to_string().contains("leaves room for 2"), "{refusal}");
        rig.run(job(1, 4));
        let large = rig.settle();
        let app = rig.run(gang(4, Domain::Node));
        assert_eq!((rig.settle(), rig.reason(app)), (vec![], Some(Blocked::Constraint)));
        rig.finish(large[0].id, Exit::code(0));
        assert_eq!(sorted_hosts(&rig.settle()), ["a1", "a2", "b1", "b2"]);
    });
}

#[test]
fn small_runs_do_not_starve_a_large_one_that_takes_a_single_node() {
    on_two_racks("", |rig| {
        give(rig, "b1", "nvme");
        rig.run(job(999, 1));
        let mut running = std::collections::VecDeque::from(rig.settle());
        let large = rig.submit(AppSpec {
            priority: Some(9),
            ..spec(AppKind::Job(on("disk=nvme", job(1, 4))))
        });
        let large = large.unwrap();
        for _ in 0..20 {
            rig.finish(running.pop_front().unwrap().id, Exit::code(0));
            running.extend(rig.at(rig.now + 10).into_iter().filter(|it| it.id.attempt != large));
        }
        assert_eq!(&*rig.scheduler.runs(large.app)[0].node, "b1");
    });
}

#[test]
fn preemption_takes_only_what_the_constraint_can_use() {
    let queues = "[preemption]\nenabled = true\nkill_after = '1s'\n\
                  [queues.a]\nguarantee = '50%'\n[queues.b]\nguarantee = '50%'";
    on_two_racks(queues, |rig| {
        if rig.config.policy.name() == "fifo" {
            return;
        }
        rig.submit(spec(AppKind::Job(job(16, 1))).in_queue("a")).unwrap();
        assert_eq!(rig.settle().len(), 16);
        let spread = JobSpec { spread: Some(Domain::Rack), ..job(8, 1) };
        let app = rig.submit(spec(AppKind::Job(spread)).in_queue("b")).unwrap();
        for _ in 0..600 {
            rig.at(rig.now + 500);
            if let Some(analysis) = rig.scheduler.analysis(rig.now) {
                rig.scheduler.preempt(rig.now, analysis.run());
            }
        }
        assert_eq!((rig.scheduler.containers(app.app).len(), rig.stopped().len()), (2, 2));
    });
}

#[test]
fn a_master_goes_where_it_is_tied_each_time() {
    on_two_racks("", |rig| {
        let places =
            [("b2", true), ("/b", false), ("*", false)].map(|(name, it)| (name.into(), it));
        let tied =
            AppSpec { master_places: places.into(), max_attempts: Some(3), ..spec(managed()) };
        rig.submit(tied).unwrap();
        for _ in 0..3 {
            let master = rig.at(rig.now + 5000);
            assert_eq!(hosts(&master), ["b2"]);
            rig.finish(master[0].id, Exit::code(127));
        }
    });
}

#[test]
fn masters_take_the_clusters_label_for_them_and_their_tasks_do_not() {
    on_two_racks("[scheduler]\nmaster_label = 'core'", |rig| {
        rig.scheduler.add_label(0, Label::new("core", true)).unwrap();
        rig.scheduler.set_node_label(0, "b1", "core").unwrap();
        let app = rig.submit(spec(managed())).unwrap();
        assert_eq!(hosts(&rig.settle()), ["b1"]);
        rig.register(app);
        assert_eq!(sorted_hosts(&rig.ask(app, &[ask(3, 4)])), ["a1", "a2", "b2"]);
    });
}
