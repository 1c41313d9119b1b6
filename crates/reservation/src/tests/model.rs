//! Random calls, checked against a model that keeps one amount for every step of time.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::*;
use crate::{Block, Filter, Interpreter, Prefer, Sharing};

/// Long enough for every one-off booking to end and all periods to line up after that.
const STEPS: u64 = 200;
const AVERAGED: u64 = 10;
const USERS: [&str; 3] = ["alice", "bob", "carol"];

struct Model {
    settings: PlanSettings,
    capacity: Resources,
    bookings: BTreeMap<ReservationId, Arc<Reservation>>,
}

fn step_of(time: Millis) -> u64 {
    assert_eq!(time % SECOND, 0, "a block is off the plan's steps");
    (time - T0) / SECOND
}

fn add_steps(
    load: &mut [Resources],
    steps: std::ops::Range<u64>,
    period: Option<Millis>,
    amount: &Resources,
) {
    for step in steps {
        for repeat in (step..STEPS).step_by(period.map_or(STEPS, |period| period / SECOND) as usize)
        {
            load[repeat as usize] += amount;
        }
    }
}

impl Model {
    fn load(&self, user: Option<&str>) -> Vec<Resources> {
        let mut load = vec![Resources::ZERO; STEPS as usize];
        for booking in
            self.bookings.values().filter(|booking| user.is_none_or(|user| user == booking.user))
        {
            for block in &booking.blocks {
                let amount = booking.request.stages[block.stage].size.times(block.containers);
                let steps = step_of(block.during.start)..step_of(block.during.end);
                add_steps(&mut load, steps, booking.request.period, &amount);
            }
        }
        load
    }

    fn is_sound(&self, all: &[Resources], own: &[Resources]) -> bool {
        let within = |amount: &Resources, fraction: f64| {
            amount
                .iter()
                .all(|(index, amount)| amount as f64 <= self.capacity.get(index) as f64 * fraction)
        };
        let mut recent = Resources::ZERO;
        let mut is_fair = || {
            own.iter().enumerate().all(|(position, step)| {
                recent += step;
                if let Some(left) = position.checked_sub(AVERAGED as usize) {
                    recent -= &own[left];
                }
                within(step, self.settings.user_max)
                    && within(&recent, self.settings.user_average * AVERAGED as f64)
            })
        };
        all.iter().all(|step| step.fits_in(&self.capacity))
            && (self.settings.sharing == Sharing::NoOverCommit || is_fair())
    }

    /// For a request of one gang: the first step from which it could run, tried one by one.
    fn first_fit(&self, user: &str, request: &Request, last_end: u64) -> Option<u64> {
        let stage = &request.stages[0];
        let (length, amount) =
            (stage.duration.div_ceil(SECOND), stage.size.times(stage.containers.into()));
        let loads = [self.load(None), self.load(Some(user))];
        ((request.arrival - T0).div_ceil(SECOND)..)
            .take_while(|start| start + length <= last_end)
            .filter(|&start| {
                let [all, own] = loads.each_ref().map(|load| [&load[start as usize] + &amount]);
                self.is_sound(&all, &own)
            })
            .find(|&start| {
                let mut loads = loads.clone();
                loads.iter_mut().for_each(|load| {
                    add_steps(load, start..start + length, request.period, &amount)
                });
                self.is_sound(&loads[0], &loads[1])
            })
    }
}

fn check_keeps_its_request(booking: &Reservation) {
    let request = &booking.request;
    let mut ends_of_stages = Vec::new();
    for (position, stage) in request.stages.iter().enumerate() {
        let blocks: Vec<&Block> =
            booking.blocks.iter().filter(|block| block.stage == position).collect();
        if blocks.is_empty() && request.interpreter == Interpreter::Any {
            continue;
        }
        assert_eq!(
            blocks.iter().map(|block| block.containers).sum::<u64>(),
            u64::from(stage.containers)
        );
        for block in &blocks {
            assert!(request.arrival <= block.during.start && block.during.end <= request.deadline);
            assert_eq!(
                block.during.end - block.during.start,
                stage.duration.next_multiple_of(SECOND)
            );
            assert_eq!(block.containers % u64::from(stage.gang), 0);
        }
        ends_of_stages.push((blocks[0].during.start, blocks[blocks.len() - 1].during.end));
    }
    let runs_at = |time| booking.blocks.iter().any(|block| block.during.contains(&time));
    match request.interpreter {
        Interpreter::Any => assert_eq!(ends_of_stages.len(), 1),
        Interpreter::All => {}
        Interpreter::Order => assert!(ends_of_stages.windows(2).all(|pair| pair[0].1 <= pair[1].0)),
        Interpreter::OrderNoGap => {
            assert!(ends_of_stages.windows(2).all(|pair| pair[0].1 == pair[1].0));
            assert!(booking.allocation.span().step_by(SECOND as usize).all(runs_at));
        }
    }
}

fn random_request(random: &mut Rng) -> Request {
    let period = random.choice([None, None, None, None, Some(12), Some(20), Some(30)]).flatten();
    let stages = (0..random.choice([1, 1, 2, 3]).unwrap()).map(|_| {
        let size = Resources::new(random.u64(1..4), random.u64(0..3)).with(2, random.u64(0..5) / 4);
        let gang = random.u32(1..4);
        Stage::new(size, gang * random.choice([1, 1, 2, 5]).unwrap(), random.u64(1..5 * SECOND))
            .in_gangs_of(gang)
    });
    let stages = stages.collect();
    let arrival = T0 + random.u64(0..60 * SECOND);
    Request {
        interpreter: Interpreter::from_number(random.u8(0..4)).unwrap(),
        period: period.map(|period| period * SECOND),
        ..Request::new(arrival, arrival + random.u64(1..=period.unwrap_or(30) * SECOND), stages)
    }
}

#[derive(Debug, Default)]
struct Seen {
    accepted: u32,
    recurring: u32,
    refused: u32,
    advised: u32,
}

fn run(seed: u64, seen: &mut Seen) {
    let random = &mut Rng::with_seed(seed);
    let settings = PlanSettings {
        agent: random.choice([Agent::Greedy, Agent::Aligned]).unwrap(),
        prefer: random.choice([Prefer::Early, Prefer::Late]).unwrap(),
        sharing: random.choice([Sharing::NoOverCommit, Sharing::CapacityOverTime]).unwrap(),
        user_max: random.choice([0.5, 0.75, 1.0]).unwrap(),
        user_average: random.choice([0.25, 0.5, 1.0]).unwrap(),
        average_window: AVERAGED * SECOND,
        max_period: 60 * SECOND,
        ..PlanSettings::default()
    };
    let mut cluster = cluster(settings.clone());
    Arc::make_mut(&mut cluster.types).add("gpu", "").unwrap();
    let mut model =
        Model { settings, capacity: Resources::new(24, 16).with(2, 8), bookings: BTreeMap::new() };
    let mut system = Desk::of(&cluster, model.capacity.clone()).system;
    let empty = system.plan("root.data.etl").clone();

    for sequence in 0..40 {
        let (before, request) = (system.plan("root.data.etl").clone(), random_request(random));
        let old = random.choice(model.bookings.values().cloned()).filter(|_| random.u8(0..4) == 0);
        let id = old.as_ref().map_or(ReservationId::new(1, sequence), |old| old.id);
        let user = User::new(old.as_ref().map_or(random.choice(USERS).unwrap(), |old| &old.user));
        let outcome = match old {
            Some(_) => system.update(T0 - 1, id, &user, request.clone()),
            None => system.submit(T0 - 1, id, "etl", &user, request.clone()),
        };
        model.bookings.remove(&id);
        let is_one_gang = matches!(&request.stages[..], [stage] if stage.gang == stage.containers);
        match outcome {
            Ok(booking) => {
                seen.accepted += 1;
                seen.recurring += u32::from(request.period.is_some());
                check_keeps_its_request(&booking);
                if old.is_none() && random.u8(0..4) == 0 {
                    system.delete(T0 - 1, id, &user).unwrap();
                    assert_eq!(
                        *system.plan("root.data.etl"),
                        before,
                        "removing a booking restores the plan"
                    );
                } else {
                    model.bookings.insert(id, booking);
                }
            }
            Err(refusal) => {
                seen.refused += 1;
                assert_eq!(*system.plan("root.data.etl"), before, "a refusal changes nothing");
                if is_one_gang {
                    assert_eq!(
                        model.first_fit(&user.name, &request, (request.deadline - T0) / SECOND),
                        None
                    );
                }
                if let Refused::NoRoom(no_room) = refusal {
                    assert!(no_room.shortfall.is_some_and(|shortfall| !shortfall.amount.is_zero()));
                    if is_one_gang && request.period.is_none() {
                        let start = no_room.earliest.as_ref().map(|fits| step_of(fits.start));
                        assert_eq!(
                            start,
                            model.first_fit(&user.name, &request, STEPS - 2 * AVERAGED)
                        );
                    }
                    if let Some(fits) = no_room.earliest {
                        seen.advised += 1;
                        let advised =
                            Request { arrival: fits.start, deadline: fits.end, ..request };
                        let preview = match old {
                            Some(_) => system.preview_update(T0 - 1, id, &user, advised),
                            None => system.preview(T0 - 1, id, "etl", &user, advised),
                        };
                        preview.expect("the advice holds");
                    }
                }
                model.bookings.extend(old.map(|old| (id, old)));
            }
        }

        let load = model.load(None);
        assert!(model.is_sound(&load, &model.load(Some(&user.name))), "over-booked");
        let booked = system.plans(None, T0..T0 + STEPS * SECOND).unwrap().remove(0).booked;
        assert!(load.iter().zip(0..).all(|(amount, step)| booked.at(T0 + step * SECOND) == amount));
        let time = T0 + random.u64(0..STEPS * SECOND);
        let running = system
            .list(&user, &Filter { during: Some(time..time + 1), ..Filter::default() })
            .unwrap();
        assert_eq!(
            running.iter().fold(Resources::ZERO, |sum, one| &sum + &one.amount_at(time)),
            *booked.at(time)
        );
    }
    for booking in model.bookings.values() {
        system.delete(T0, booking.id, &User::new(&booking.user)).unwrap();
    }
    assert_eq!(*system.plan("root.data.etl"), empty);
}

#[test]
fn plans_agree_with_a_model_that_counts_every_step() {
    let mut seen = Seen::default();
    for seed in 0..40 {
        println!("seed {seed}");
        run(seed, &mut seen);
    }
    assert!(
        seen.accepted > 100 && seen.recurring > 20 && seen.refused > 100 && seen.advised > 20,
        "{seen:?}"
    );
}
