//! What a request that does not fit is short of, and when it would fit.

use warpline_core::{Millis, Resources};

use super::availability::Availability;
use super::{EARLIEST, Search};
use crate::contract::{HORIZON, Work};
use crate::effort::{Effort, Exhausted};
use crate::{Interval, Limit, NoRoom, Prefer, Reservation, Shortfall, Timeline};

impl Search<'_> {
    pub(super) fn advise(&self) -> NoRoom {
        let (limit, shortfall) = self.shortfall(&mut Effort::new()).ok().flatten().unzip();
        let limit = limit.unwrap_or(Limit::Plan);
        let effort = &mut Effort::new();
        let fits =
            self.contract.options.iter().filter_map(|work| self.earliest(work, effort).ok()?);
        let (queue, contract) = (&self.terms.queue, &self.contract);
        let kept = self.system.out_of_reach(
            queue,
            contract.window.clone(),
            &contract.request,
            &mut Effort::new(),
        );
        NoRoom {
            unpreemptable: kept.unwrap_or_default().peak(),
            dialect: self.terms.dialect,
            queue: self.terms.queue.clone(),
            limit,
            allowed: match limit {
                Limit::Plan => self.plan.capacity.clone(),
                Limit::UserMax => self.user_max(),
                Limit::UserAverage(_) => self.user_average(),
            },
            shortfall,
            earliest: fits.min_by_key(|span| span.start),
            types: self.terms.types.clone(),
        }
    }

    /// Grows the plan by as few containers as let the request fit, and sees how far it then sticks out of the real one.
    fn shortfall(&self, effort: &mut Effort) -> Result<Option<(Limit, Shortfall)>, Exhausted> {
        let window = &self.contract.window;
        let room = self.room(window.clone(), effort)?;
        let largest = self.contract.options.iter().flat_map(|work| &work.needs);
        let container = largest.fold(Resources::ZERO, |size, need| size.max(&need.container));
        let found = first_success(1 << 48, |extra| {
            let grown =
                Availability { capacity: &room.capacity + &container.times(extra), ..room.clone() };
            let mut options = self.contract.options.iter();
            options
                .find_map(|work| {
                    self.place(work, &grown, window.clone(), EARLIEST, effort).transpose()
                })
                .transpose()
        })?;
        let Some(booking) = found else { return Ok(None) };

        let (of_plan, of_user) =
            (overflow(&booking, &room.load, &room), overflow(&booking, &room.closed, &room));
        Ok(match of_user {
            Some(of_user)
                if of_plan.as_ref().is_some_and(|of_plan| of_plan.amount == of_user.amount) =>
            {
                Some((Limit::Plan, of_user))
            }
            Some(of_user) => Some((Limit::UserMax, of_user)),
            None => (self.average_breach(&booking, Prefer::Early, effort)?).map(|breach| {
                (Limit::UserAverage(self.terms.settings.average_window), breach.excess)
            }),
        })
    }

    fn earliest(&self, work: &Work, effort: &mut Effort) -> Result<Option<Interval>, Exhausted> {
        let user_max = self.user_max();
        if !work.needs.iter().all(|need| need.gang.fits_in(&user_max)) {
            return Ok(None);
        }
        let (start, step) = (self.contract.window.start, self.terms.settings.step);
        let horizon = (self.now + HORIZON) / step * step;
        let mut fit = |window: Interval| -> Result<Option<Interval>, Exhausted> {
            let window = window.start..window.end.min(horizon).max(window.start);
            let room = self.room(window.clone(), effort)?;
            Ok(self
                .fit(work, &room, window, EARLIEST, effort)?
                .map(|booking| booking.allocation.span()))
        };
        let Some(period) = self.contract.request.period else {
            let last = self.last_worth_trying(work)?.min(horizon);
            let mut length = (self.contract.window.end - start).max(work.shortest());
            loop {
                length *= 4;
                let found = fit(start..last.min(start + length))?;
                if found.is_some() || start + length >= last {
                    return Ok(found);
                }
            }
        };
        // Two periods hold every time of day at which it could start; skipping some leaves one-off bookings behind.
        let periods = (self.plan.load().nothing_new_after(start, period)? - start) / period;
        first_success(periods, |skipped| {
            let from = start + skipped * period;
            Ok(fit(from..from + 2 * period)?.filter(|span| span.end - span.start <= period))
        })
    }

    /// Once the one-off bookings are over the plan only repeats itself, so each stage gets a few cycles and no more.
    fn last_worth_trying(&self, work: &Work) -> Result<Millis, Exhausted> {
        let (load, settings) = (self.plan.load(), &self.terms.settings);
        let cycle = load.cycle(settings.step)?.saturating_add(settings.average_window).min(HORIZON);
        let one_by_one =
            work.needs.iter().map(|need| need.duration.saturating_mul(need.gangs).min(HORIZON));
        let last = load.settled(self.contract.window.start)
            + one_by_one.map(|time| time + 4 * cycle).sum::<Millis>();
        Ok(last.next_multiple_of(settings.step))
    }
}

/// The result for the least number up to `most` that gives one, where greater numbers do too.
fn first_success<T>(
    most: u64,
    mut attempt: impl FnMut(u64) -> Result<Option<T>, Exhausted>,
) -> Result<Option<T>, Exhausted> {
    let (mut low, mut high) = (0, 0);
    let mut best = loop {
        match attempt(high)? {
            Some(found) => break found,
            None if high == most => return Ok(None),
            None => (low, high) = (high + 1, (high * 4 + 3).min(most)),
        }
    };
    while low < high {
        let middle = low.midpoint(high);
        match attempt(middle)? {
            Some(found) => (best, high) = (found, middle),
            None => low = middle + 1,
        }
    }
    Ok(Some(best))
}

/// How far `booking`, on top of `beneath`, passes the plan's size in the types that it uses.
fn overflow(booking: &Reservation, beneath: &Timeline, room: &Availability) -> Option<Shortfall> {
    let stretches = booking.allocation.parts().flat_map(|(during, own)| {
        beneath.cover(during).map(move |(during, other)| {
            let over = (own + other).saturating_sub(&room.capacity);
            Shortfall {
                amount: over.zip_with(own, |over, own| if own > 0 { over } else { 0 }),
                at: during.start,
            }
        })
    });
    stretches
        .filter(|over| !over.amount.is_zero())
        .reduce(|first, later| Shortfall { amount: first.amount.max(&later.amount), ..first })
}
