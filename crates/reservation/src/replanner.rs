//! Chooses the bookings that go when a plan has become too small for them, and those that come back.

use std::cmp::Reverse;
use std::sync::Arc;

use warpline_core::{Millis, Resources, moment};

use crate::effort::Effort;
use crate::load::Load;
use crate::plan::Plan;
use crate::terms::Terms;
use crate::{Dropped, Interval, Reservation, Timeline};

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

/// Whether all that is left of a dropped booking has room again, in the plan and under its user's cap.
pub(crate) fn fits_again(plan: &Plan, terms: &Terms, booking: &Reservation, now: Millis) -> bool {
    let Some(mut next) = booking.occurrence(now) else { return false };
    if booking.request.period.is_none() {
        next.start = next.start.max(now);
    }
    let fits = |load: &Load, limit: &Resources| {
        let worst = load.worst_over(next.clone(), &booking.request, None, &mut Effort::new());
        worst.is_ok_and(|worst| {
            booking.parts_within(next.clone()).all(|(during, own)| {
                worst.cover(during).all(|(_, others)| own.first_over_limit(others, limit).is_none())
            })
        })
    };
    let user_max = terms.user_cap(&plan.capacity, terms.settings.user_max);
    fits(plan.load(), &plan.capacity)
        && fits(plan.load_of(&booking.user).unwrap_or(&Load::default()), &user_max)
}
