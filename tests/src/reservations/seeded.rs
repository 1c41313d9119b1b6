//! Others keep the cluster full with containers of all shapes, bookings come and go, and the policy is swapped.

use fastrand::Rng;
use warpline_reservation::{Interpreter, State};

use super::*;
use crate::seeds;

const USUAL_SEEDS: u64 = 30;
const POLICIES: [&str; 3] = ["fifo", "fair", "capacity"];

fn random_queues(random: &mut Rng) -> String {
    let mut pick = |choices: &[&'static str]| choices[random.usize(..choices.len())];
    format!(
        "[preemption]\nenabled = {}\n[reservations]\nagent = '{}'\n\
         [queues.other]\n{}\n[queues.team]\nweight = 3\n{}\n\
         [queues.'team.peer']\n{}\n[queues.'team.plan']\nweight = 2\nreservable = true\n{}",
        pick(&["true", "false"]),
        pick(&["greedy", "aligned"]),
        pick(&["", "guarantee = '20%'", "preemptable = false"]),
        pick(&["", "max = '70%'", "guarantee = '80%'"]),
        pick(&["", "guarantee = '25%'", "preemptable = false"]),
        pick(&["", "max = '50%'", "order = 'fifo'"]),
    )
}

fn random_request(random: &mut Rng, second: u64) -> Request {
    let stages = (0..random.u32(1..4))
        .map(|_| Stage::new(SLOT, random.u32(1..8), random.u64(2..6) * SECOND).in_gangs_of(1));
    let stages = stages.collect();
    let arrival = T0 + (second + random.u64(0..10)) * SECOND;
    let mut request = Request::new(arrival, arrival + 20 * SECOND, stages);
    request.interpreter = [Interpreter::All, Interpreter::Order][random.usize(..2)];
    request
}

#[test]
fn every_booking_has_its_room_within_a_step() {
    let mut checked = 0;
    for seed in seeds(USUAL_SEEDS) {
        let random = &mut Rng::with_seed(seed);
        let queues = random_queues(random);
        let mut cluster = Cluster::new(POLICIES[seed as usize % 3], &queues, 4, 6);
        for (queue, user) in [("other", "bob"), ("peer", "carol"), ("plan", "alice")] {
            let size = Resources::new(1024 * random.u64(1..4), random.u64(1..4));
            cluster.run_in(queue, user, JobSpec::new(100, size));
        }
        let mut booked = Vec::new();
        for second in 0..60 {
            if random.u32(0..4) == 0
                && let Some(id) = cluster.try_to_book(random_request(random, second))
            {
                booked.push((id, cluster.run_booked(id, job(100))));
            }
            if random.u32(0..20) == 0 {
                cluster.reload(POLICIES[random.usize(..3)], &queues);
            }
            let step_ago = cluster.now;
            cluster.run_until(second + 1);
            for &(id, app) in &booked {
                let booking = cluster.plans.get(id).expect("it is kept for a day");
                let due = booking.amount_at(step_ago).min(&booking.amount_at(cluster.now)).vcores();
                let has = cluster.running(app) as u64;
                assert!(
                    has >= due,
                    "seed {seed}, second {second}, {}: {id} has {has} of {due}\n{queues}",
                    cluster.policy
                );
                assert!(
                    has == 0 || booking.state(cluster.now) != State::Upcoming,
                    "seed {seed}: {id} ran early"
                );
                checked += due;
            }
        }
    }
    let least = 10 * seeds(USUAL_SEEDS).count() as u64;
    assert!(checked > least, "only {checked} booked containers were looked for");
}
