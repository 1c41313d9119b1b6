//! Two promises at once: what is booked is there, and what cannot be preempted is not.

use warpline_core::{Blocked, BookedAhead};

use super::*;

const QUEUES: &str = "[queues.other]\npreemptable = false\n[queues.plan]\nreservable = true\n";

fn limited(runs: u32, seconds: u64) -> JobSpec {
    JobSpec { time_limit: Some(seconds * SECOND), ..job(runs) }
}

impl Cluster {
    fn why(&mut self, app: AppId) -> String {
        self.scheduler.wait(self.now, app).unwrap().to_string()
    }
}

#[test]
fn booked_room_is_lent_to_such_work_only_if_that_ends_in_time() {
    for mut cluster in under_each_policy(QUEUES, 2, 4) {
        let id = cluster.book(request(3, 10, 20));
        let endless = cluster.run_in("other", "bob", job(100));
        let why = cluster.why(endless);
        assert!(why.contains("is booked") && why.ends_with("(set by preemptable)"), "{why}");
        let [long, short] =
            [11, 10].map(|seconds| cluster.run_in("other", "bob", limited(3, seconds)));
        cluster.assert_running([endless, long, short], [5, 0, 3]);
        cluster.scheduler.kill(cluster.now, short, "").unwrap();
        let booked = cluster.run_booked(id, job(3));
        cluster.run_until(10);
        cluster.assert_running([endless, booked], [5, 3]);
        cluster.scheduler.kill(cluster.now, booked, "").unwrap();
        cluster.run_until(20);
        assert_eq!(cluster.scheduler.cluster_view(cluster.now).usage.containers, 8);
    }
}

#[test]
fn a_hold_does_not_become_a_run_that_would_by_now_reach_into_a_booking() {
    for mut cluster in under_each_policy(QUEUES, 1, 4) {
        let id = cluster.book(request(2, 10, 20));
        let first = cluster.run_in("other", "bob", limited(1, 9));
        let wide = cluster.run_in("other", "bob", JobSpec { size: SLOT.times(4), ..limited(1, 8) });
        let small = cluster.run_in("other", "bob", limited(1, 10));
        assert_eq!(cluster.scheduler.holds()[0].app, wide);
        cluster.scheduler.kill(cluster.now, small, "").unwrap();
        cluster.run_until(5);
        cluster.scheduler.kill(cluster.now, first, "").unwrap();
        let booked = cluster.run_booked(id, job(2));
        cluster.run_until(10);
        cluster.assert_running([wide, booked], [0, 2]);
    }
}

#[test]
fn nothing_is_preempted_for_a_run_that_would_by_then_reach_into_a_booking() {
    let queues =
        "preemption = { enabled = true, kill_after = '15s' }\nfair.min_share_timeout = '1s'
        [queues.other]\nguarantee = '75%'\npreemptable = false\n[queues.low]
        [queues.plan]\nreservable = true\nweight = 1000";
    for policy in ["fair", "capacity"] {
        let mut cluster = Cluster::new(policy, queues, 1, 8);
        let low = cluster.run_in("low", "ann", job(8));
        let owed = cluster.run_in("other", "bob", JobSpec { gang: true, ..limited(4, 25) });
        let mut ahead = BookedAhead::default();
        ahead.peaks.insert("root".into(), vec![(T0 + 30 * SECOND, SLOT.times(6))]);
        cluster.run_until(4);
        assert_eq!(cluster.scheduler.holds()[0].app, owed);
        cluster.scheduler.set_booked_ahead(cluster.now, ahead);
        cluster.run_until(25);
        cluster.assert_running([low, owed], [8, 0]);
    }
}

#[test]
fn admission_counts_with_such_work_for_as_long_as_it_may_run() {
    for mut cluster in under_each_policy(QUEUES, 2, 4) {
        let endless = cluster.run_in("other", "bob", job(5));
        let ending = cluster.run_in("other", "bob", limited(2, 30));
        cluster.follow();
        let tried = cluster.plans.preview(
            T0,
            ReservationId::default(),
            "",
            &User::new("a"),
            request(2, 10, 20),
        );
        let why = tried.unwrap_err().to_string();
        assert!(why.contains("cannot be preempted") && why.contains("preemptable"), "{why}");
        assert!(cluster.try_to_book(request(4, 30, 40)).is_none());
        cluster.book(request(3, 30, 40));
        let id = cluster.book(request(1, 10, 20));
        let booked = cluster.run_booked(id, job(3));
        cluster.run_until(15);
        cluster.assert_running([endless, ending, booked], [5, 2, 1]);
    }
}

#[test]
fn a_booking_takes_nothing_from_such_work_even_if_it_is_short() {
    let lenient = QUEUES.replace("preemptable = false", "");
    for mut cluster in under_each_policy(&lenient, 2, 4) {
        let hog = cluster.run_in("other", "bob", job(8));
        let id = cluster.book(request(3, 10, 20));
        cluster.reload(cluster.policy, QUEUES);
        let booked = cluster.run_booked(id, job(3));
        cluster.run_until(15);
        cluster.assert_running([hog, booked], [8, 0]);
    }
}

#[test]
fn runs_that_are_larger_than_booked_are_told_so() {
    for mut cluster in under_each_policy("[queues.other]\n[queues.plan]\nreservable = true", 2, 4) {
        cluster.run_in("other", "bob", job(100));
        let id = cluster.book(request(2, 0, 20));
        let booked = cluster.run_booked(id, JobSpec::new(2, SLOT.with(0, 2048)));
        cluster.run_until(2);
        let wait = cluster.scheduler.explain(cluster.now, booked).unwrap().remove(0).wait;
        assert!(
            matches!(wait.reason, Blocked::BeyondBooking(limit) if limit.limit == 2048),
            "{wait}"
        );
        assert!(wait.to_string().ends_with("(set by reserve --memory)"), "{wait}");
    }
}

#[test]
fn a_long_job_keeps_off_the_nodes_that_a_booking_will_need_while_there_are_others() {
    let queues = "[queues.other]\n[queues.plan]\nweight = 3\nreservable = true";
    let cases = [false, true].map(|gang| under_each_policy(queues, 3, 4).map(|it| (it, gang)));
    for (mut cluster, gang) in cases.into_iter().flatten() {
        let whole_nodes = Stage::new(SLOT.times(4), 2, 10 * SECOND);
        let id = cluster.book(Request::new(T0 + 10 * SECOND, T0 + 20 * SECOND, vec![whole_nodes]));
        let long = cluster.run_in("other", "bob", JobSpec { gang, ..limited(4, 100) });
        cluster.run_until(1);
        let longer = cluster.run_in("other", "bob", limited(1, 200));
        cluster.assert_running([long, longer], [4, 1]);
        let booked = cluster.run_booked(id, JobSpec::new(2, SLOT.times(4)));
        cluster.run_until(10);
        cluster.assert_running([long, longer, booked], [4, 0, 2]);
        assert_eq!(cluster.scheduler.app_record(long).unwrap().preempted.containers, 0);
    }
}
