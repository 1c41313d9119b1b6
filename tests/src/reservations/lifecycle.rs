//! What becomes of applications when their booking ends, moves or is taken away.

use warpline_core::{AppState, NodeState};

use super::*;

const PLAN: &str = "[queues.other]\n[queues.plan]\nreservable = true\n";
const DEFAULT_QUEUE: &str = "root.plan.plan-default";

fn killing() -> String {
    format!("{PLAN}[reservations]\non_expiry = 'kill'")
}

impl Cluster {
    fn has_queue_for(&self, id: ReservationId) -> bool {
        self.scheduler.resolve_queue(&id.to_string()).is_ok()
    }

    #[track_caller]
    fn assert_killed(&self, app: AppId, cause: &str) {
        let record = self.ended.get(&app).expect("it has ended");
        assert_eq!(record.state, AppState::Killed);
        assert!(record.diagnostics.contains(cause), "{}", record.diagnostics);
    }
}

#[test]
fn at_its_end_what_remains_goes_on_in_the_default_queue_and_yields_to_the_next_booking() {
    for mut cluster in under_each_policy(PLAN, 2, 4) {
        let hog = cluster.run_in("other", "bob", job(100));
        let ids = [request(4, 10, 20), request(3, 21, 30)].map(|request| cluster.book(request));
        let [first, next] = ids.map(|id| cluster.run_booked(id, job(4)));
        cluster.run_until(20);
        cluster.assert_running([hog, first, next], [4, 4, 0]);
        assert_eq!(cluster.queue_of(first), DEFAULT_QUEUE);
        assert!(!cluster.has_queue_for(ids[0]));
        cluster.run_until(21);
        cluster.assert_running([hog, first, next], [4, 1, 3]);
    }
}

#[test]
fn a_move_at_the_end_is_held_back_by_no_limit() {
    let limits = format!(
        "{PLAN}max = '50%'\nmax_running_apps = 1\nsubmit = 'carol'\n[reservations]\nsubmit = 'alice'"
    );
    for mut cluster in under_each_policy(&limits, 2, 4) {
        cluster.run_in("plan", "carol", job(100));
        let id = cluster.book(request(3, 10, 20));
        let app = cluster.run_booked(id, job(3));
        cluster.run_until(20);
        cluster.assert_running([app], [3]);
        assert_eq!(cluster.queue_of(app), DEFAULT_QUEUE, "under {}", cluster.policy);
    }
}

#[test]
fn the_default_queue_takes_applications_while_all_of_the_plan_is_booked() {
    let limited = format!("{PLAN}[capacity]\nmax_applications = 100");
    let mut cluster = Cluster::new("capacity", &limited, 2, 4);
    let [first, _next] = [request(4, 10, 20), request(4, 20, 30)].map(|it| cluster.book(it));
    let booked = cluster.run_booked(first, job(4));
    cluster.run_until(10);
    let unbooked = cluster.run_in("plan", "bob", job(1));
    cluster.run_until(20);
    assert_eq!([booked, unbooked].map(|app| cluster.queue_of(app)), [DEFAULT_QUEUE; 2]);
}

#[test]
fn or_it_is_killed_and_told_why() {
    for mut cluster in under_each_policy(&killing(), 2, 4) {
        let id = cluster.book(request(2, 0, 20));
        let app = cluster.run_booked(id, job(2));
        cluster.run_until(19);
        cluster.assert_running([app], [2]);
        cluster.run_until(20);
        cluster
            .assert_killed(app, &format!("its reservation, {id}, ended at 2024-10-04T00:00:20Z"));
        assert!(!cluster.has_queue_for(id));
    }
}

#[test]
fn an_application_belongs_to_one_occurrence_of_a_recurring_booking() {
    for (from, to) in [(10, 20), (0, 60)] {
        for mut cluster in under_each_policy(&killing(), 2, 4) {
            let mut every_minute = request(2, from, to);
            every_minute.period = Some(60 * SECOND);
            let id = cluster.book(every_minute);
            for minute in [0, 60] {
                let app = cluster.run_booked(id, job(2));
                cluster.run_until(minute + to - 1);
                cluster.assert_running([app], [2]);
                cluster.run_until(minute + to);
                cluster.assert_killed(app, "ended at");
            }
        }
    }
}

#[test]
fn a_waiting_application_follows_its_booking_to_another_time() {
    for mut cluster in under_each_policy(&killing(), 2, 4) {
        let id = cluster.book(request(2, 10, 20));
        let app = cluster.run_booked(id, job(2));
        cluster.plans.update(cluster.now, id, &User::new("alice"), request(2, 30, 40)).unwrap();
        cluster.run_until(29);
        cluster.assert_running([app], [0]);
        cluster.run_until(30);
        cluster.assert_running([app], [2]);
    }
}

#[test]
fn when_a_node_is_lost_the_newest_booking_goes_and_the_older_keeps_its_room() {
    for mut cluster in under_each_policy(&killing(), 2, 4) {
        let hog = cluster.run_in("other", "bob", job(100));
        let ids = [(); 2].map(|()| cluster.book(request(2, 10, 20)));
        let [older, newer] = ids.map(|id| cluster.run_booked(id, job(2)));
        cluster.scheduler.remove_node(cluster.now, "n0", NodeState::Lost).unwrap();
        cluster.run_until(10);
        cluster.assert_running([hog, older, newer], [2, 2, 0]);
        cluster.run_until(20);
        cluster.assert_killed(newer, "the plan of root.plan shrank");
    }
}

#[test]
fn a_reload_that_takes_the_plan_away_lets_its_applications_drain_and_can_be_undone() {
    for mut cluster in under_each_policy(&killing(), 2, 4) {
        let id = cluster.book(request(4, 0, 100));
        let app = cluster.run_booked(id, job(2));
        let hog = cluster.run_in("other", "bob", job(100));
        cluster.reload(cluster.policy, "[queues.other]");
        cluster.run_until(5);
        cluster.assert_running([hog, app], [6, 2]);

        cluster.reload(cluster.policy, &killing());
        let second = cluster.run_booked(id, job(2));
        cluster.run_until(6);
        cluster.assert_running([hog, app, second], [4, 2, 2]);
    }
}
