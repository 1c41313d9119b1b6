//! The sum of some bookings over time, with the recurring ones left rolled up.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use warpline_core::Millis;

use crate::effort::{Effort, Exhausted, KEPT};
use crate::recurrence::DAY;
use crate::{Interval, Request, Reservation, ReservationId, Timeline};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Load {
    once: Timeline,
    recurring: BTreeMap<ReservationId, Arc<Reservation>>,
}

impl Load {
    pub(crate) fn add(&mut self, booking: &Arc<Reservation>) {
        match booking.request.period {
            Some(_) => drop(self.recurring.insert(booking.id, booking.clone())),
            None => self.once.add(&booking.allocation),
        }
    }

    pub(crate) fn remove(&mut self, booking: &Reservation) {
        match booking.request.period {
            Some(_) => drop(self.recurring.remove(&booking.id)),
            None => self.once.subtract(&booking.allocation),
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.once.len() == 0 && self.recurring.is_empty()
    }

    /// The load within `range`. `without` is a booking of this load that is about to be replaced.
    pub(crate) fn over(
        &self,
        range: Interval,
        without: Option<&Reservation>,
        effort: &mut Effort,
    ) -> Result<Timeline, Exhausted> {
        let mut load = self.once.slice(range.clone());
        effort.spend(8 + load.len() + self.recurring.len())?;
        if let Some(old) = without.filter(|old| old.request.period.is_none()) {
            load.subtract(&old.allocation);
        }
        let others =
            self.recurring.values().filter(|other| without.is_none_or(|old| old.id != other.id));
        load.add(&unroll(others.map(Arc::as_ref), range, effort)?);
        Ok(load)
    }

    /// For each moment of `range`, the highest load at that moment and at each of the request's repeats of it.
    pub(crate) fn worst_over(
        &self,
        range: Interval,
        request: &Request,
        without: Option<&Reservation>,
        effort: &mut Effort,
    ) -> Result<Timeline, Exhausted> {
        let mut worst = self.over(range.clone(), without, effort)?;
        for repeat in self.telling_repeats(range.start, request)? {
            for (part, shift) in request.shifts_within(range.clone(), repeat) {
                let later = self.over(part.start + shift..part.end + shift, without, effort)?;
                if later.len() > 0 {
                    effort.spend(worst.len())?;
                    worst.raise_to(&later.moved_earlier(shift));
                }
            }
        }
        Ok(worst)
    }

    /// The repeats of a request from `start` in which it meets all that it ever will: those until the
    /// load only repeats, and a cycle's worth around each change of anybody's clocks for a year more.
    fn telling_repeats(
        &self,
        start: Millis,
        request: &Request,
    ) -> Result<impl Iterator<Item = u64> + use<>, Exhausted> {
        let Some(period) = request.period else { return Ok(Vec::new().into_iter().flatten()) };
        let (end, cycle) = (self.nothing_new_after(start, period)?, self.cycle(period)?);
        let requests = self.recurring.values().map(|other| &other.request).chain([request]);
        let zones: BTreeMap<_, _> =
            requests.filter_map(Request::calendar).map(|zone| (zone.name(), zone)).collect();
        let changes: BTreeSet<_> =
            zones.values().flat_map(|zone| zone.changes(start..end + 366 * DAY)).collect();
        let stretches = changes.into_iter().map(|at| (at.saturating_sub(DAY), at + DAY + cycle));
        let mut next = 1;
        let repeats = [(start, end)].into_iter().chain(stretches).map(|(from, until)| {
            let first = next.max(from.saturating_sub(start) / period);
            next = first.max((until - start).div_ceil(period));
            first..next
        });
        Ok(repeats.collect::<Vec<_>>().into_iter().flatten())
    }

    /// A booking that recurs from `start` has met everything that it ever will by this time: the one-off bookings
    /// are over, and the recurring ones have been through every alignment with it.
    pub(crate) fn nothing_new_after(
        &self,
        start: Millis,
        period: Millis,
    ) -> Result<Millis, Exhausted> {
        self.settled(start).checked_add(self.cycle(period)?).ok_or(Exhausted)
    }

    /// From this time on, which is not before `start`, the load only repeats.
    pub(crate) fn settled(&self, start: Millis) -> Millis {
        let first_ends = self.recurring.values().map(|other| other.allocation.span().end);
        first_ends.fold(start.max(self.once.span().end), Millis::max)
    }

    /// The time in which `period` and the periods of all the bookings line up again.
    pub(crate) fn cycle(&self, period: Millis) -> Result<Millis, Exhausted> {
        let mut periods = self.recurring.values().filter_map(|other| other.request.period);
        periods.try_fold(period, least_common_multiple).ok_or(Exhausted)
    }
}

/// The sum of every occurrence within `range`.
pub(crate) fn unroll<'a>(
    bookings: impl IntoIterator<Item = &'a Reservation>,
    range: Interval,
    effort: &mut Effort,
) -> Result<Timeline, Exhausted> {
    let mut parts = Vec::new();
    for booking in bookings {
        for part in booking.parts_within(range.clone()) {
            effort.spend(KEPT)?;
            parts.push(part);
        }
    }
    Ok(Timeline::sum(parts))
}

fn least_common_multiple(a: u64, b: u64) -> Option<u64> {
    let (mut divisor, mut rest) = (a, b);
    while rest > 0 {
        (divisor, rest) = (rest, divisor % rest);
    }
    (a / divisor).checked_mul(b)
}
