use warpline_core::{AppState, Millis};
use warpline_reservation::{Metrics, Request, ReservationId, Stage, Timed};

use super::*;
use crate::{Candidate, EngineError, ErrorKind, back_up_state, now, restore_state};

const PLAN: &str = "[queues.a]\n[queues.b]\nreservable = true\n[reservations]\nstep = '50ms'\n";
const HOUR: Millis = 3_600_000;

impl Rig {
    /// As soon after `arrival` as it can be.
    async fn book(&self, slots: u32, arrival: Millis, length: Millis) -> ReservationId {
        let id = self.new_reservation_id();
        let request =
            Request::new(arrival, arrival + length + 60_000, vec![Stage::new(SLOT, slots, length)]);
        let booked = self.change_booking(id, move |plans, now| {
            plans.submit(now, id, "b", &User::new("alice"), request)
        });
        booked.await.unwrap();
        id
    }

    async fn run_booked(
        &self,
        user: &str,
        id: ReservationId,
        runs: u32,
    ) -> Result<AppId, EngineError> {
        let mut spec = AppSpec::new(User::new(user), AppKind::Job(JobSpec::new(runs, SLOT)));
        spec.reservation = Some(id.to_string());
        Ok(self.submit(self.new_app_id(), spec, launch_spec()).await?.record.id)
    }

    async fn containers_of(&self, id: AppId) -> u64 {
        self.app(id).await.unwrap().view.usage.containers
    }

    async fn is_booked(&self, id: ReservationId) -> bool {
        self.read_plans(move |plans, _| Ok(plans.get(id).is_some())).await.unwrap()
    }
}

#[tokio::test]
async fn a_restart_keeps_bookings_and_their_applications_and_counts_nothing() {
    let mut rig = Rig::new(PLAN);
    rig.join("n1", 4, &[]).await;
    let [active, upcoming] =
        [rig.book(2, now(), HOUR).await, rig.book(2, now() + 2 * HOUR, HOUR).await];
    let running = rig.run_booked("alice", active, 2).await.unwrap();
    let waiting = rig.run_booked("alice", upcoming, 2).await.unwrap();
    eventually("it runs", async || rig.containers_of(running).await == 2).await;
    let containers = rig.start_all("n1").await;

    rig.restart();
    rig.join("n1", 4, &containers).await;
    assert_eq!([rig.containers_of(running).await, rig.containers_of(waiting).await], [2, 0]);
    assert_eq!(*rig.record(running).await.queue, format!("root.b.{active}"));
    assert_eq!(*rig.record(waiting).await.queue, format!("root.b.{upcoming}"));
    let metrics: Metrics =
        rig.reservation_metrics().await.unwrap().remove("root").unwrap_or_default();
    assert_eq!([Timed::PlanAdd, Timed::AgentCreate].map(|timed| metrics.get(timed).total), [0, 0]);
    rig.audit().await;
}

#[tokio::test]
async fn a_booking_that_ended_while_the_server_was_down_takes_its_applications_with_it() {
    let mut rig = Rig::new(&format!("{PLAN}on_expiry = 'kill'"));
    rig.join("n1", 4, &[]).await;
    let id = rig.book(2, now() + HOUR, HOUR).await;
    let app = rig.run_booked("alice", id, 2).await.unwrap();
    let soon = rig.change_booking(id, move |plans, now| {
        let request = Request::new(now + 200, now + 400, vec![Stage::new(SLOT, 2, 50)]);
        plans.update(now, id, &User::new("alice"), request)
    });
    let end = soon.await.unwrap().allocation.span().end;
    rig.shutdown();
    eventually("it has ended", async || now() > end).await;

    rig.restart();
    let record = rig.record(app).await;
    assert_eq!(record.state, AppState::Killed);
    assert!(record.diagnostics.contains(&format!("its reservation, {id}, ended at")));
}

#[tokio::test]
async fn a_backup_holds_the_bookings_and_not_the_deleted_ones() {
    let mut rig = Rig::new(PLAN);
    rig.join("n1", 4, &[]).await;
    let [kept, deleted] = [rig.book(1, now(), HOUR).await, rig.book(1, now(), HOUR).await];
    let deletion = rig
        .change_booking(deleted, move |plans, now| plans.delete(now, deleted, &User::new("alice")));
    deletion.await.unwrap();
    rig.shutdown();
    let mut backup = Vec::new();
    back_up_state(&rig.data(), &mut backup).unwrap();
    fs::remove_dir_all(rig.data()).unwrap();
    restore_state(&rig.data(), &backup[..]).unwrap();

    rig.restart();
    assert_eq!([rig.is_booked(kept).await, rig.is_booked(deleted).await], [true, false]);
}

#[tokio::test]
async fn a_reload_makes_a_queue_reservable() {
    let rig = Rig::new(QUEUES);
    rig.join("n1", 4, &[]).await;
    let earlier = rig.job("a", 4).await;
    rig.edit(PLAN);
    rig.reload(Candidate::Disk, "test".into()).await.unwrap();
    let id = rig.book(2, now(), HOUR).await;
    let booked = rig.run_booked("alice", id, 2).await.unwrap();
    eventually("it has its room", async || rig.containers_of(booked).await == 2).await;
    assert_eq!(rig.containers_of(earlier).await, 2);
    rig.audit().await;
}

#[tokio::test]
async fn applications_outlast_a_restart_that_gives_their_queue_a_plan_or_takes_it_away() {
    let mut rig = Rig::new(QUEUES);
    rig.join("n1", 4, &[]).await;
    let plain = rig.job("b", 1).await;
    let mut containers = rig.start_all("n1").await;
    rig.edit(PLAN);
    rig.restart();
    rig.join("n1", 4, &containers).await;
    assert_eq!(&*rig.record(plain).await.queue, "root.b.b-default");
    let id = rig.book(1, now(), HOUR).await;
    let booked = rig.run_booked("alice", id, 1).await.unwrap();
    eventually("it runs", async || rig.containers_of(booked).await == 1).await;
    let started = rig.beat("n1", &containers, &[]).await;
    containers.push(started.start[0].container.id);

    rig.edit(QUEUES);
    rig.restart();
    rig.join("n1", 4, &containers).await;
    let new = rig.job("b", 1).await;
    for app in [plain, booked, new] {
        assert_eq!(rig.containers_of(app).await, 1);
    }
    rig.audit().await;
}

#[tokio::test]
async fn nobody_runs_in_anothers_booking_or_in_one_that_is_not_there() {
    let rig = Rig::new(&format!("{PLAN}administer = 'carol'"));
    rig.join("n1", 4, &[]).await;
    let id = rig.book(2, now(), HOUR).await;
    assert_eq!(rig.run_booked("bob", id, 1).await.unwrap_err().kind(), ErrorKind::Forbidden);
    rig.run_booked("carol", id, 1).await.unwrap();
    let unbooked = rig.new_reservation_id();
    assert_eq!(rig.run_booked("alice", unbooked, 1).await.unwrap_err().kind(), ErrorKind::NotFound);
}

#[tokio::test]
async fn containers_are_granted_while_a_search_lasts() {
    let rig = Rig::new(PLAN);
    rig.join("n1", 4, &[]).await;
    let (begun, has_begun) = tokio::sync::oneshot::channel();
    let (end, ends) = crossbeam_channel::bounded::<()>(0);
    let search = rig.read_plans(move |_, _| {
        begun.send(()).unwrap();
        Ok(ends.recv().is_err())
    });
    let meanwhile = async {
        has_begun.await.unwrap();
        rig.job("b", 3).await;
        let started = rig.start_all("n1").await.len();
        drop(end);
        started
    };
    let (search, started) = tokio::join!(search, meanwhile);
    assert_eq!((search.unwrap(), started), (true, 3));
}
