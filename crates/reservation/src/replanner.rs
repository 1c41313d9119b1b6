//! Chooses the bookings that go when a plan has become too small for them.

use std::cmp::Reverse;
use std::sync::Arc;

use warpline_core::Millis;

use crate::plan::Plan;
use crate::refused::moment;
use crate::terms::Terms;
use crate::{Dropped, Reservation, Timeline};

/// The bookings to drop, each already marked with its reason.
///
/// Only the enforcement window is looked at, since the nodes may be back before later bookings are due.
pub(crate) fn replan(plan: &Plan, terms: &Terms, now: Millis) -> Vec<Reservation> {
    let mut zone = now..now.saturating_add(terms.settings.enforcement_window.max(1));
    let mut load = plan.booked(zone.clone()).unwrap_or_default();
    if load.peak().fits_in(&plan.capacity) {
        return Vec::new();
    }
    let mut candidates: Vec<&Arc<Reservation>> = plan
        .standing()
        .filter(|booking| booking.parts_within(zone.clone()).next().is_some())
        .collect();
    candidates.sort_by_key(|booking| {
        (booking.request.priority, Reverse((booking.accepted_at, booking.id)))
    });

    let mut victims = Vec::new();
    loop {
        let overbooked =
            load.cover(zone.clone()).find(|(_, booked)| !booked.fits_in(&plan.capacity));
        let Some((during, booked)) = overbooked else { return victims };
        let excess = booked.saturating_sub(&plan.capacity);
        let adds_to_it =
            |booking: &&Arc<Reservation>| !booking.amount_at(during.start).min(&excess).is_zero();
        let position =
            candidates.iter().position(adds_to_it).expect("the load is the sum of the bookings");
        let victim = candidates.remove(position);
        let reason = format!(
            "the plan of {} shrank to {}, which left it short of {} at {}; this was the newest booking of the lowest priority",
            terms.queue,
            terms.types.describe(&plan.capacity),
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
