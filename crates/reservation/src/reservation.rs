//! A request that has been given a place in a plan.

use std::sync::Arc;

use warpline_core::{Millis, Resources};

use crate::{Interval, Refused, Request, ReservationId, Timeline};

#[derive(Clone, Debug, PartialEq, Eq)]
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
    /// Set while the replanner has the booking out of the plan.
    pub dropped: Option<Dropped>,
}

/// Containers of one stage that start together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Block {
    /// A position in the request's stages.
    pub stage: usize,
    pub during: Interval,
    pub containers: u64,
    /// All the containers together, each rounded as the scheduler rounds it.
    pub amount: Resources,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dropped {
    pub at: Millis,
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    /// One that YARN has placed. `parts` are as [`Self::yarn_allocations`] gives them.
    pub fn of_yarn(
        id: ReservationId,
        queue: &str,
        user: &str,
        accepted_at: Millis,
        request: Request,
        parts: Vec<(Interval, Resources)>,
    ) -> Result<Self, Refused> {
        let stage =
            request.stages.first().ok_or_else(|| Refused::invalid("stages", "there are none"))?;
        let held =
            parts.into_iter().filter(|(during, amount)| !during.is_empty() && !amount.is_zero());
        let block = |(during, amount): (Interval, Resources)| {
            let start = request.period.map_or(during.start, |period| {
                request.arrival
                    + (during.start % period + period - request.arrival % period) % period
            });
            let (during, containers) =
                (start..start + (during.end - during.start), stage.size.times_in(&amount));
            Block { stage: 0, during, containers, amount }
        };
        let mut blocks: Vec<_> = held.map(block).collect();
        blocks.sort_by_key(|block| block.during.start);
        if blocks.is_empty() {
            return Err(Refused::invalid("allocation", "it holds nothing"));
        }
        let (queue, user, allocation) = (queue.into(), user.into(), allocation_of(&blocks));
        Ok(Self { id, queue, user, accepted_at, request, blocks, allocation, dropped: None })
    }

    pub fn state(&self, now: Millis) -> State {
        if self.dropped.is_some() { State::Dropped } else { self.phase(now) }
    }

    /// Its state, were it not dropped.
    pub(crate) fn phase(&self, now: Millis) -> State {
        match self.occurrence(now) {
            Some(occurrence) if occurrence.start <= now => State::Active,
            Some(_) => State::Upcoming,
            None => State::Ended,
        }
    }

    /// The occurrence that is running at `time`, or else the next one.
    pub fn occurrence(&self, time: Millis) -> Option<Interval> {
        self.repeat_at(time).map(|repeat| self.nth(repeat))
    }

    /// The occurrence that is running at `time`, or else the next one, or else the one that has ended.
    pub fn nearest_occurrence(&self, time: Millis) -> Interval {
        self.occurrence(time).unwrap_or_else(|| self.allocation.span())
    }

    pub fn amount_at(&self, time: Millis) -> Resources {
        let running = self.occurrence(time).filter(|next| next.start <= time);
        running.map_or(Resources::ZERO, |now| self.allocation.at(time - self.offset(&now)).clone())
    }

    /// The number of the occurrence that is running at `time`, or else of the next.
    fn repeat_at(&self, time: Millis) -> Option<u64> {
        self.request.first_repeat_after(time, |repeat| self.nth(repeat).end)
    }

    /// On a day that the clocks shorten, one that lasts all day ends when the next begins.
    fn nth(&self, repeat: u64) -> Interval {
        let first = self.allocation.span();
        let start_of = |repeat| first.start.saturating_add(self.request.shift(first.start, repeat));
        let start = start_of(repeat);
        let next = self.request.calendar().map(|_| start_of(repeat.saturating_add(1)));
        start..start.saturating_add(first.end - first.start).min(next.unwrap_or(Millis::MAX))
    }

    /// How far an occurrence lies after the first.
    fn offset(&self, occurrence: &Interval) -> Millis {
        occurrence.start - self.allocation.span().start
    }

    pub(crate) fn next_change(&self, after: Millis) -> Option<Millis> {
        let next = self.occurrence(after)?;
        let offset = self.offset(&next);
        let within = after.checked_sub(offset).and_then(|time| self.allocation.next_change(time));
        Some(within.map_or(next.start, |change| next.end.min(change + offset)))
    }

    /// What it holds within `range`, over all its occurrences there.
    pub fn parts_within(&self, range: Interval) -> impl Iterator<Item = (Interval, &Resources)> {
        let Interval { start, end } = range;
        let following = |repeat: &u64| self.request.period.and(repeat.checked_add(1));
        std::iter::successors(self.repeat_at(start), following)
            .map(|repeat| self.nth(repeat))
            .take_while(move |occurrence| occurrence.start < end)
            .flat_map(move |occurrence| {
                let offset = self.offset(&occurrence);
                let within = start.saturating_sub(offset)..end.min(occurrence.end) - offset;
                self.allocation.cover(within).filter(|(_, amount)| !amount.is_zero()).map(
                    move |(during, amount)| (during.start + offset..during.end + offset, amount),
                )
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
        self.request.period.is_none().then(|| self.allocation.span().end)
    }
}
