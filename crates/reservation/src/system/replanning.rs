//! Keeping the plans within what the cluster has: dropping bookings, and taking them up again.

use std::cmp::Reverse;
use std::sync::Arc;

use warpline_core::{Millis, Resources};

use super::Reservations;
use crate::replanner::{fits_again, standing, victims};
use crate::size::plan_size;
use crate::{Dropped, Reservation, ReservationId, State};

/// Time alone makes room too, when what stood in a dropped booking's way is over.
const RETRY_INTERVAL: Millis = 60_000;

impl Reservations {
    /// Drops the bookings that no longer fit and restores those that fit again, and returns both. Call it before each step.
    pub fn replan(&mut self, now: Millis) -> Vec<Arc<Reservation>> {
        let mut changed = self.without_a_plan(now);
        // With no node at all nothing can run, and dropping bookings would help nobody.
        let knows_nodes = !self.nodes.recovering && !self.nodes.total.is_zero();
        for terms in self.terms.values().filter(|_| knows_nodes) {
            // Only so far ahead, since the nodes may be back before later bookings are due.
            let zone = now..now.saturating_add(terms.settings.enforcement_window.max(1));
            let plan = &self.plans[&terms.queue];
            changed.extend(victims(plan, terms, &plan.capacity, zone));
        }
        let mut changed: Vec<_> = changed.into_iter().map(Arc::new).collect();
        changed.iter().for_each(|victim| self.put(victim.clone()));
        if knows_nodes && now >= self.next_retry {
            changed.extend(self.restore_dropped(now));
            self.next_retry = now.saturating_add(RETRY_INTERVAL);
        }
        changed
    }

    fn without_a_plan(&self, now: Millis) -> Vec<Reservation> {
        let dormant = self.plans.iter().filter(|(queue, _)| !self.is_reservable(queue));
        let bookings = dormant.flat_map(|(_, plan)| plan.standing());
        let drop = |booking: &Arc<Reservation>| {
            let reason = format!("{} is no longer reservable", booking.queue);
            Reservation {
                dropped: Some(Dropped { at: now, reason }),
                ..Reservation::clone(booking)
            }
        };
        bookings.filter(|booking| booking.state(now) != State::Ended).map(drop).collect()
    }

    fn restore_dropped(&mut self, now: Millis) -> Vec<Arc<Reservation>> {
        let mut dropped: Vec<_> = self.dropped(now).cloned().collect();
        dropped.sort_by_key(|booking| Reverse(standing(booking)));
        let restore = |booking: Arc<Reservation>| {
            let queue = &booking.queue;
            let fits = fits_again(self, &self.plans[queue], &self.terms[queue], &booking, now);
            fits.unwrap_or(false).then(|| {
                let restored =
                    Arc::new(Reservation { dropped: None, ..Reservation::clone(&booking) });
                self.put(restored.clone());
                restored
            })
        };
        dropped.into_iter().filter_map(restore).collect()
    }

    /// Those of the reservable queues whose time is not over.
    fn dropped(&self, now: Millis) -> impl Iterator<Item = &Arc<Reservation>> {
        let all = self.terms.keys().flat_map(|queue| self.plans[queue].bookings());
        all.filter(move |booking| booking.dropped.is_some() && booking.phase(now) != State::Ended)
    }

    /// The bookings that are dropped, or will be, if the nodes without a label add up to only `total` from now on.
    pub fn endangered(&self, now: Millis, total: &Resources) -> Vec<ReservationId> {
        let mut ids: Vec<_> = self.dropped(now).map(|booking| booking.id).collect();
        for terms in self.terms.values() {
            let (plan, capacity) =
                (&self.plans[&terms.queue], plan_size(&self.cluster, &terms.path, total));
            let zone = now..plan.load().settled(now).saturating_add(terms.settings.max_period);
            ids.extend(victims(plan, terms, &capacity, zone).iter().map(|victim| victim.id));
        }
        ids.sort_unstable();
        ids
    }
}
