//! A request that has been given a place in a plan.

use std::sync::Arc;

use warpline_core::{Millis, Resources};

use crate::{Interval, Request, ReservationId, Timeline};

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Reservation {
    pub id: ReservationId,
    /// The full name of the plan's queue.
    pub queue: Arc<str>,
    pub user: String,
    /// When it was last booked or changed.
    pub accepted_at: Millis,
    pub request: Request,
    /// Where the stages landed, in order of their start; of a recurring booking, the first time.
    pub blocks: Vec<Block>,
    /// The sum of the blocks.
    pub allocation: Timeline,
    /// Set once the replanner has taken the booking out of the plan.
    pub dropped: Option<Dropped>,
}

/// Containers of one stage that start together.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Block {
    /// A position in the request's stages.
    pub stage: usize,
    pub during: Interval,
    pub containers: u64,
    /// All the containers together, each rounded as the scheduler rounds it.
    pub amount: Resources,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Dropped {
    pub at: Millis,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum State {
    /// Before its start, or between two occurrences.
    Upcoming,
    Active,
    Ended,
    Dropped,
}

impl State {
    pub fn name(self) -> &'static str {
        ["upcoming", "active", "ended", "dropped"][self as usize]
    }
}

pub(crate) fn allocation_of(blocks: &[Block]) -> Timeline {
    Timeline::sum(blocks.iter().map(|block| (block.during.clone(), &block.amount)))
}

impl Reservation {
    pub fn state(&self, now: Millis) -> State {
        match self.occurrence(now) {
            _ if self.dropped.is_some() => State::Dropped,
            Some(occurrence) if occurrence.start <= now => State::Active,
            Some(_) => State::Upcoming,
            None => State::Ended,
        }
    }

    /// The occurrence that is running at `time`, or else the next one.
    pub fn occurrence(&self, time: Millis) -> Option<Interval> {
        let (first, offset) = (self.allocation.span(), self.offset(time)?);
        Some(first.start.saturating_add(offset)..first.end.saturating_add(offset))
    }

    /// The occurrence that is running at `time`, or else the next one, or else the one that has ended.
    pub fn nearest_occurrence(&self, time: Millis) -> Interval {
        self.occurrence(time).unwrap_or_else(|| self.allocation.span())
    }

    pub fn amount_at(&self, time: Millis) -> Resources {
        let within_first = self.offset(time).and_then(|offset| time.checked_sub(offset));
        within_first.map_or(Resources::ZERO, |time| self.allocation.at(time).clone())
    }

    /// How far the occurrence that is running at `time`, or else the next one, lies after the first.
    fn offset(&self, time: Millis) -> Option<Millis> {
        match time.checked_sub(self.allocation.span().end) {
            None => Some(0),
            Some(past) => {
                self.request.period.map(|period| (past / period + 1).saturating_mul(period))
            }
        }
    }

    pub(crate) fn next_change(&self, after: Millis) -> Option<Millis> {
        let offset = self.offset(after)?;
        let next = after.checked_sub(offset).and_then(|time| self.allocation.next_change(time));
        Some(next.unwrap_or(self.allocation.span().start) + offset)
    }

    /// What it holds within `range`, over all its occurrences there.
    pub fn parts_within(&self, range: Interval) -> impl Iterator<Item = (Interval, &Resources)> {
        let Interval { start, end } = range;
        let first = self.allocation.span().start;
        std::iter::successors(self.offset(start), |offset| offset.checked_add(self.request.period?))
            .take_while(move |offset| first.saturating_add(*offset) < end)
            .flat_map(move |offset| {
                let parts = self.allocation.cover(start.saturating_sub(offset)..end - offset);
                parts.filter(|(_, amount)| !amount.is_zero()).map(move |(during, amount)| {
                    (during.start + offset..during.end + offset, amount)
                })
            })
    }

    /// What it holds, as YARN lists it: the times of a recurring booking count from the start of a period.
    pub fn yarn_allocations(&self) -> Vec<(Interval, Resources)> {
        let end = self.allocation.span().end;
        let range = self.request.period.map_or(0..end, |period| {
            let start = end.next_multiple_of(period);
            start..start + period
        });
        let parts = self.parts_within(range.clone());
        parts
            .map(|(during, amount)| {
                (during.start - range.start..during.end - range.start, amount.clone())
            })
            .collect()
    }

    /// When it stopped mattering, if it ever does.
    pub(crate) fn over_at(&self) -> Option<Millis> {
        let end = self.allocation.span().end;
        match (&self.dropped, self.request.period) {
            (None, Some(_)) => None,
            (None, None) => Some(end),
            // Its owner should still find the reason when they come to use it.
            (Some(dropped), _) => {
                Some(self.occurrence(dropped.at).map_or(end, |missed| missed.end))
            }
        }
    }
}
