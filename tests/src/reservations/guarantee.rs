//! Whatever the others hold, and whatever limits the configuration sets.

use super::*;

const HALF: &str = "[queues.other]\n[queues.plan]\nreservable = true\n";

#[test]
fn an_early_application_waits_and_then_takes_its_room_from_a_full_cluster() {
    for mut cluster in under_each_policy(HALF, 2, 4) {
        let hog = cluster.run_in("other", "bob", job(100));
        let id = cluster.book(request(3, 10, 20));
        let booked = cluster.run_booked(id, job(5));
        cluster.run_until(9);
        cluster.assert_running([hog, booked], [8, 0]);
        cluster.run_until(10);
        cluster.assert_running([hog, booked], [5, 3]);
    }
}

#[test]
fn room_that_was_lent_to_the_default_queue_is_taken_back_first_and_only_when_wanted() {
    for mut cluster in under_each_policy(HALF, 2, 4) {
        let id = cluster.book(request(3, 0, 20));
        let other = cluster.run_in("other", "bob", job(4));
        let borrower = cluster.run_in("plan", "carol", job(100));
        cluster.run_until(5);
        cluster.assert_running([other, borrower], [4, 4]);
        let booked = cluster.run_booked(id, job(3));
        cluster.run_until(6);
        cluster.assert_running([other, borrower, booked], [4, 1, 3]);
    }
}

#[test]
fn a_gang_gets_all_its_room_at_once() {
    for mut cluster in under_each_policy(HALF, 4, 2) {
        let hog = cluster.run_in("other", "bob", job(100));
        let (id, mut gang) = (cluster.book(request(4, 10, 20)), job(4));
        gang.gang = true;
        let booked = cluster.run_booked(id, gang);
        cluster.run_until(10);
        cluster.assert_running([hog, booked], [4, 4]);
    }
}

#[test]
fn room_is_taken_back_under_a_parents_maximum_though_the_nodes_have_more() {
    let queues = "[queues.team]\nmax = '50%'\n[queues.'team.other']\n[queues.'team.plan']\nreservable = true";
    for mut cluster in under_each_policy(queues, 2, 8) {
        let hog = cluster.run_in("other", "bob", job(100));
        let id = cluster.book(request(3, 10, 20));
        let booked = cluster.run_booked(id, job(3));
        cluster.run_until(10);
        cluster.assert_running([hog, booked], [5, 3]);
    }
}

#[test]
fn limits_on_running_applications_do_not_keep_one_out_of_its_booking() {
    for limit in ["max_running_apps = 1", "[users.alice]\nmax_running_apps = 1"] {
        for mut cluster in under_each_policy(&format!("{HALF}{limit}"), 2, 4) {
            let unbooked = cluster.run_in("plan", "alice", job(100));
            let id = cluster.book(request(3, 10, 20));
            let booked = cluster.run_booked(id, job(3));
            cluster.run_until(10);
            cluster.assert_running([unbooked, booked], [5, 3]);
        }
    }
}

#[test]
fn victims_are_warned_for_as_long_as_the_plan_says() {
    for mut cluster in under_each_policy(&format!("{HALF}[reservations]\nkill_after = '3s'"), 2, 4)
    {
        let hog = cluster.run_in("other", "bob", job(100));
        let id = cluster.book(request(3, 10, 20));
        let booked = cluster.run_booked(id, job(3));
        cluster.run_until(12);
        cluster.assert_running([hog, booked], [8, 0]);
        cluster.run_until(13);
        cluster.assert_running([hog, booked], [5, 3]);
    }
}

#[test]
fn where_only_memory_counts_vcores_limit_neither_the_plan_nor_the_booking() {
    for mut cluster in under_each_policy(&format!("{HALF}[scheduler]\nmemory_only = true"), 2, 4) {
        let hog = cluster.run_in("other", "bob", job(100));
        let (size, mut request) = (Resources::new(1024, 2), request(4, 10, 20));
        request.stages[0].size = size.clone();
        let id = cluster.book(request);
        let booked = cluster.run_booked(id, JobSpec::new(4, size));
        cluster.run_until(10);
        cluster.assert_running([hog, booked], [4, 4]);
    }
}
