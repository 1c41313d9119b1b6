//! The sharing policy's caps on one user.

use warpline_core::{Millis, Resources};

use super::Search;
use crate::effort::{Effort, Exhausted};
use crate::load::unroll;
use crate::plan::Plan;
use crate::terms::Terms;
use crate::{Interval, Prefer, Reservation, Sharing, Shortfall, Timeline};

/// A booking would take its user's average past the cap.
pub(crate) struct Breach {
    /// By how much, at the worst, and the start of the first window in which it does.
    pub(super) excess: Shortfall,
    /// How far it must move, at least, away from the preferred end. `None` if it is too much wherever it is.
    pub(super) delay: Option<Millis>,
}

impl Search<'_> {
    pub(super) fn user_max(&self) -> Resources {
        self.terms.user_cap(&self.plan.capacity, self.terms.settings.user_max)
    }

    pub(super) fn user_average(&self) -> Resources {
        self.terms.user_cap(&self.plan.capacity, self.terms.settings.user_average)
    }

    pub(super) fn average_breach(
        &self,
        booking: &Reservation,
        prefer: Prefer,
        effort: &mut Effort,
    ) -> Result<Option<Breach>, Exhausted> {
        let span = booking.allocation.span();
        average_breach(self.plan, self.terms, booking, span, self.old, prefer, effort)
    }
}

/// The booking counts from `span` on, which is what is left of one of its occurrences. It replaces `old`.
pub(crate) fn average_breach(
    plan: &Plan,
    terms: &Terms,
    booking: &Reservation,
    span: Interval,
    old: Option<&Reservation>,
    prefer: Prefer,
    effort: &mut Effort,
) -> Result<Option<Breach>, Exhausted> {
    let settings = &terms.settings;
    if settings.sharing == Sharing::NoOverCommit
        || settings.user_average >= settings.user_max.min(1.0)
    {
        return Ok(None);
    }
    let (length, period) = (settings.average_window.max(1), booking.request.period);
    let booked = plan.load_of(&booking.user);
    let last_start = match (period, booked) {
        (Some(period), Some(booked)) => booked.nothing_new_after(span.end, period)?,
        (Some(period), None) => span.end + period,
        (None, _) => span.end,
    };
    let range = span.start.saturating_sub(length)..last_start + length;
    let alone = unroll([booking], span.start..range.end, effort)?;
    let mut together = match booked {
        Some(booked) => booked.over(range.clone(), old, effort)?,
        None => Timeline::default(),
    };
    together.add(&alone);

    let mut breach =
        Breach { excess: Shortfall { amount: Resources::ZERO, at: Millis::MAX }, delay: Some(0) };
    for (index, peak) in booking.allocation.peak().iter() {
        effort.spend(together.len() * 32)?;
        // Not the rounded cap: a tenth of 8 vcores is a useful average.
        let allowed = (plan.capacity.get(index) as f64 * settings.user_average * length as f64)
            .round() as u128;
        let (own, all) = (Integral::new(&alone, index), Integral::new(&together, index));
        // The total within a sliding window peaks where one of its edges meets a change.
        let starts = all.changes().flat_map(|at| [at, at.saturating_sub(length)]);
        for start in starts.filter(|start| (range.start..=last_start).contains(start)) {
            let (added, excess) =
                (own.within(start, length), all.within(start, length).saturating_sub(allowed));
            if excess == 0 || added == 0 {
                continue;
            }
            let Shortfall { amount, at } = &mut breach.excess;
            amount.set(index, amount.get(index).max(excess.div_ceil(length.into()) as u64));
            *at = start.min(*at);
            // The booking must reach the window's edge before any of it leaves, and then leaves at `peak` at most.
            let to_edge = match (period, prefer) {
                (Some(_), _) => 0,
                (None, Prefer::Early) => (start + length).saturating_sub(span.end),
                (None, Prefer::Late) => span.start.saturating_sub(start),
            };
            let delay = to_edge + excess.min(added).div_ceil(peak.into()) as Millis;
            breach.delay =
                breach.delay.filter(|_| added <= allowed).map(|longest| longest.max(delay));
        }
    }
    Ok((!breach.excess.amount.is_zero()).then_some(breach))
}

/// The running total of one resource type: at each change its time, the total so far and the amount from then on.
struct Integral(Vec<(Millis, u128, u64)>);

impl Integral {
    fn new(timeline: &Timeline, index: usize) -> Self {
        let (mut points, mut total) = (Vec::with_capacity(timeline.len()), 0);
        for (during, amount) in timeline.cover(timeline.span()) {
            points.push((during.start, total, amount.get(index)));
            total += u128::from(amount.get(index)) * u128::from(during.end - during.start);
        }
        points.push((timeline.span().end, total, 0));
        Self(points)
    }

    fn changes(&self) -> impl Iterator<Item = Millis> {
        self.0.iter().map(|&(at, ..)| at)
    }

    fn until(&self, time: Millis) -> u128 {
        let before = &self.0[..self.0.partition_point(|&(at, ..)| at <= time)];
        before
            .last()
            .map_or(0, |&(at, total, amount)| total + u128::from(amount) * u128::from(time - at))
    }

    fn within(&self, start: Millis, length: Millis) -> u128 {
        self.until(start + length) - self.until(start)
    }
}
