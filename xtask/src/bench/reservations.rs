//! How long a request takes to be booked, or refused with advice, in a plan that is already busy.

use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use fastrand::Rng;
use serde_json::json;
use warpline_config::Config;
use warpline_core::{Millis, Resources, User};
use warpline_reservation::{
    Interpreter, Nodes, Refused, Request, ReservationId, Reservations, Stage,
};

use super::Table;

const MINUTE: Millis = 60_000;
const HOUR: Millis = 60 * MINUTE;
const DAY: Millis = 24 * HOUR;
const NOW: Millis = 20_000 * DAY;

const BOOKINGS: u64 = 10_000;
const DAYS: u64 = 30;
const TIMED_REQUESTS: u64 = 2_000;
const USERS: u32 = 50;
const PLAN: Resources = Resources::new(2_000 * 2048, 2_000);

pub(super) fn admission() -> Result<Table> {
    let mut table = Table::new(format!(
        "{TIMED_REQUESTS} requests to a plan of {} vcores that holds {BOOKINGS} bookings over {DAYS} days; \
         1 to 4 stages, windows of up to 2 days, 1 in 100 daily or weekly; a refusal's time includes its advice",
        PLAN.vcores()
    ));
    for agent in ["greedy", "aligned"] {
        for (caps, keys) in
            [("none", ""), ("40%, 10% on average", "user_max = '40%'\nuser_average = '10%'")]
        {
            let mut desk = Desk::new(&format!("agent = '{agent}'\n{keys}"))?;
            let fullness = desk.fill()?;
            let (times, refused) = desk.time_requests()?;
            let millis = |percent: usize| {
                times[(times.len() * percent).div_ceil(100) - 1].as_secs_f64() * 1000.0
            };
            table.push(json!({
                "agent": agent,
                "user_caps": caps,
                "plan_booked_percent": fullness * 100.0,
                "refused": refused,
                "p50_ms": millis(50),
                "p99_ms": millis(99),
                "max_ms": millis(100),
                "follower_step_ms": desk.time_step().as_secs_f64() * 1000.0,
            }));
        }
    }
    Ok(table)
}

struct Desk {
    plans: Reservations,
    random: Rng,
    last_id: ReservationId,
}

impl Desk {
    fn new(settings: &str) -> Result<Self> {
        let config = Config::from_toml(&format!(
            "[reservations]\n{settings}\n[queues.plan]\nreservable = true"
        ))?;
        let (mut plans, mut nodes) = (Reservations::new(&config.cluster), Nodes::default());
        nodes.total = PLAN;
        plans.set_nodes(nodes);
        Ok(Self { plans, random: Rng::with_seed(7), last_id: ReservationId::default() })
    }

    /// Returns the fraction of the plan's vcores that is then booked.
    fn fill(&mut self) -> Result<f64> {
        let mut booked = 0;
        while booked < BOOKINGS {
            ensure!(
                self.last_id.sequence < 2 * BOOKINGS,
                "the plan is full after {booked} bookings"
            );
            booked += u64::from(self.submit()?.1.is_some());
        }
        let plans = self.plans.plans(None, NOW..NOW + DAYS * DAY)?;
        let work = plans[0]
            .booked
            .parts()
            .map(|(during, amount)| (during.end - during.start) * amount.vcores());
        Ok(work.sum::<u64>() as f64 / (DAYS * DAY * PLAN.vcores()) as f64)
    }

    /// The times in order, and how many were refusals. What is booked is deleted again, so the plan keeps its size.
    fn time_requests(&mut self) -> Result<(Vec<Duration>, u64)> {
        let (mut times, mut refused) = (Vec::new(), 0);
        for _ in 0..TIMED_REQUESTS {
            let (time, owner) = self.submit()?;
            times.push(time);
            match owner {
                Some(owner) => drop(self.plans.delete(NOW, self.last_id, &owner)?),
                None => refused += 1,
            }
        }
        times.sort_unstable();
        Ok((times, refused))
    }

    fn time_step(&mut self) -> Duration {
        let (started, now) = (Instant::now(), NOW + 12 * HOUR);
        std::hint::black_box((self.plans.replan(now), self.plans.follow(now)));
        started.elapsed()
    }

    /// Times a new request, up to the record that is to be stored. Also returns its owner if it was booked.
    fn submit(&mut self) -> Result<(Duration, Option<User>)> {
        let user = User::new(format!("user{}", self.random.u32(0..USERS)));
        let request = random_request(&mut self.random);
        self.last_id.sequence += 1;
        let started = Instant::now();
        let outcome = self.plans.submit(NOW, self.last_id, "plan", &user, request);
        std::hint::black_box(self.plans.take_unsaved());
        let time = started.elapsed();
        match outcome {
            Ok(_) => Ok((time, Some(user))),
            Err(Refused::NoRoom(_)) => Ok((time, None)),
            Err(refused) => bail!("request {}: {refused}", self.last_id.sequence),
        }
    }
}

fn random_request(random: &mut Rng) -> Request {
    let stages: Vec<Stage> = (0..[1, 1, 1, 2, 4][random.usize(0..5)])
        .map(|_| {
            let (size, gang) = (Resources::new(1024 * random.u64(1..=3), 1), random.u32(1..=30));
            Stage::new(size, gang * random.u32(1..=5), random.u64(10 * MINUTE..2 * HOUR))
                .in_gangs_of(gang)
        })
        .collect();
    let period = (random.u32(0..100) == 0).then(|| [DAY, 7 * DAY][random.usize(0..2)]);
    let most_slack = [0, HOUR, 8 * HOUR, 40 * HOUR][random.usize(0..4)];
    let slack = MINUTE + random.u64(0..=most_slack);
    let length = stages.iter().map(|stage| stage.duration).sum::<Millis>() + slack;
    let length = length.min(period.unwrap_or(length));
    let arrival = NOW + random.u64(0..DAYS * DAY - length);
    let mut request = Request::new(arrival, arrival + length, stages);
    let interpreters =
        [Interpreter::Any, Interpreter::All, Interpreter::Order, Interpreter::OrderNoGap];
    (request.interpreter, request.period) = (interpreters[random.usize(0..4)], period);
    request
}
