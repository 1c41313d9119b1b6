//! One reservable queue's bookings.

use std::collections::BTreeMap;
use std::sync::Arc;

use warpline_core::{Millis, Resources};

use crate::effort::Effort;
use crate::load::Load;
use crate::{Interval, Reservation, ReservationId, Timeline};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Plan {
    pub(crate) capacity: Resources,
    /// Dropped bookings are here too, but in no load.
    bookings: BTreeMap<ReservationId, Arc<Reservation>>,
    load: Load,
    load_by_user: BTreeMap<String, Load>,
}

impl Plan {
    pub(crate) fn get(&self, id: ReservationId) -> Option<&Arc<Reservation>> {
        self.bookings.get(&id)
    }

    pub(crate) fn bookings(&self) -> impl ExactSizeIterator<Item = &Arc<Reservation>> {
        self.bookings.values()
    }

    /// The bookings that have not been dropped.
    pub(crate) fn standing(&self) -> impl Iterator<Item = &Arc<Reservation>> {
        self.bookings().filter(|booking| booking.dropped.is_none())
    }

    pub(crate) fn load(&self) -> &Load {
        &self.load
    }

    pub(crate) fn load_of(&self, user: &str) -> Option<&Load> {
        self.load_by_user.get(user)
    }

    /// `None` if the range holds too many occurrences to list.
    pub(crate) fn booked(&self, range: Interval) -> Option<Timeline> {
        self.load.over(range, None, &mut Effort::new()).ok()
    }

    /// Adds a booking, in place of any with the same id.
    pub(crate) fn put(&mut self, booking: Arc<Reservation>) {
        self.remove(booking.id);
        if booking.dropped.is_none() {
            self.load.add(&booking);
            self.load_by_user.entry(booking.user.clone()).or_default().add(&booking);
        }
        self.bookings.insert(booking.id, booking);
    }

    pub(crate) fn remove(&mut self, id: ReservationId) {
        let Some(booking) = self.bookings.remove(&id).filter(|booking| booking.dropped.is_none())
        else {
            return;
        };
        self.load.remove(&booking);
        let own =
            self.load_by_user.get_mut(&booking.user).expect("a booking is in its user's load");
        own.remove(&booking);
        if own.is_empty() {
            self.load_by_user.remove(&booking.user);
        }
    }

    /// Forgets the bookings that were over before `time`, and returns their ids.
    pub(crate) fn archive(&mut self, time: Millis) -> Vec<ReservationId> {
        let over =
            self.bookings().filter(|booking| booking.over_at().is_some_and(|end| end < time));
        let ids: Vec<_> = over.map(|booking| booking.id).collect();
        ids.iter().for_each(|&id| self.remove(id));
        ids
    }
}
