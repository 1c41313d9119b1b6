//! Chooses the bookings that go when a plan has become too small for them, and those that come back.

use std::cmp::Reverse;
use std::sync::Arc;

use warpline_core::{Millis, Resources, moment};

use crate::agent::average_breach;
use crate::effort::{Effort, Exhausted};
use crate::load::Load;
use crate::plan::Plan;
use crate::terms::Terms;
use crate::{Dropped, Interval, Prefer, Reservation, Reservations, Timeline};

/// The bookings that a plan of this size must drop within `zone`, each already marked with its reason.
pub(crate) fn victims(
    plan: &Plan,
    terms: &Terms,
    capacity: &Resources,
    mut zone: Interval,
) -> Vec<Reservation> {
    let (now, mut load) = (zone.start, plan.booked(zone.clone()).unwrap_or_default());
    if load.peak().fits_in(capacity) {
        return Vec::new();
    }
    let mut candidates: Vec<&Arc<Reservation>> = plan
        .standing()
        .filter(|booking| booking.parts_within(zone.clone()).next().is_some())
        .collect();
    candidates.sort_by_key(|booking| standing(booking));

    let mut victims = Vec::new();
    loop {
        let overbooked = load.cover(zone.clone()).find(|(_, booked)| !booked.fits_in(capacity));
        let Some((during, booked)) = overbooked else { return victims };
        let excess = booked.saturating_sub(capacity);
        let adds_to_it =
            |booking: &&Arc<Reservation>| !booking.amount_at(during.start).min(&excess).is_zero();
        let position =
            candidates.iter().position(adds_to_it).expect("the load is the sum of the bookings");
        let victim = candidates.remove(position);
        let reason = format!(
            "the plan of {} shrank to {}, which left it short of {} at {}; this was the newest booking of the lowest priority",
            terms.queue,
            terms.types.describe(capacity),
            terms.types.describe(&excess),
            moment(during.start),
        );
        zone.start = during.start;
        load.subtract(&Timeline::sum(victim.parts_within(zone.clone())));
        victims.push(Reservation {
            dropped: Some(Dropped { at: now, reason }),
            ..Reservation::clone(victim)
        });
    }
}

/// The lowest is the first to go and the last to come back.
pub(crate) fn standing(booking: &Reservation) -> impl Ord + use<> {
    (booking.request.priority, Reverse((booking.accepted_at, booking.id)))
}

/// Whether all that is left of a dropped booking would be admitted again where it is.
pub(crate) fn fits_again(
    system: &Reservations,
    plan: &Plan,
    terms: &Terms,
    booking: &Reservation,
    now: Millis,
) -> Result<bool, Exhausted> {
    let Some(next) = booking.occurrence(now) else { return Ok(false) };
    let (request, effort) = (&booking.request, &mut Effort::new());
    let left = next.start.max(now)..next.end;
    // What is over of this occurrence comes again in the next.
    let window = if request.period.is_some() { next } else { left.clone() };
    let fits = |taken: &Timeline, limit: &Resources| {
        booking.parts_within(window.clone()).all(|(during, own)| {
            taken.cover(during).all(|(_, others)| own.first_over_limit(others, limit).is_none())
        })
    };
    let worst = |load: &Load| load.worst_over(window.clone(), request, None, &mut Effort::new());
    let mut taken = worst(plan.load())?;
    taken.add(&system.out_of_reach(&terms.queue, window.clone(), request, effort)?);
    let user_max = terms.user_cap(&plan.capacity, terms.settings.user_max);
    Ok(fits(&taken, &plan.capacity)
        && fits(&worst(plan.load_of(&booking.user).unwrap_or(&Load::default()))?, &user_max)
        && average_breach(plan, terms, booking, left, None, Prefer::Early, effort)?.is_none())
}
