//! The sum of some bookings over time, with the recurring ones left rolled up.

use std::collections::BTreeMap;
use std::sync::Arc;

use warpline_core::Millis;

use crate::effort::{Effort, Exhausted, KEPT};
use crate::{Interval, Reservation, ReservationId, Timeline};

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

    /// For each moment of `range`, the highest load at that moment and at every repeat of it.
    pub(crate) fn worst_over(
        &self,
        range: Interval,
        period: Option<Millis>,
        without: Option<&Reservation>,
        effort: &mut Effort,
    ) -> Result<Timeline, Exhausted> {
        let mut worst = self.over(range.clone(), without, effort)?;
        let Some(period) = period else { return Ok(worst) };
        let reach = self.nothing_new_after(range.start, period)? - range.start;
        for offset in (1..reach.div_ceil(period)).map(|repeat| repeat * period) {
            let later = self.over(range.start + offset..range.end + offset, without, effort)?;
            if later.len() > 0 {
                effort.spend(worst.len())?;
                worst.raise_to(&later.moved_earlier(offset));
            }
        }
        Ok(worst)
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
