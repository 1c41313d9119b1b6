//! The planning agents: they find a place for a request, and change nothing.

mod advice;
mod aligned;
mod availability;
mod greedy;
mod sharing;

use warpline_core::Millis;

use self::availability::{Availability, Placed};
use self::sharing::Breach;
pub(crate) use self::sharing::average_breach;
use crate::contract::{Contract, Work};
use crate::effort::{Effort, Exhausted};
use crate::plan::Plan;
use crate::reservation::allocation_of;
use crate::terms::Terms;
use crate::{Agent, Block, Interval, Prefer, Refused, Reservation, ReservationId, Reservations};

/// The most blocks in one booking.
const MAX_BLOCKS: usize = 10_000;

/// One request, and the plan that it is to go into.
pub(crate) struct Search<'a> {
    pub(crate) system: &'a Reservations,
    pub(crate) plan: &'a Plan,
    pub(crate) terms: &'a Terms,
    pub(crate) id: ReservationId,
    pub(crate) user: &'a str,
    pub(crate) now: Millis,
    pub(crate) contract: Contract,
    /// The standing booking that this one would replace. Its room counts as free.
    pub(crate) old: Option<&'a Reservation>,
}

#[derive(Clone, Copy, PartialEq)]
struct Strategy(Agent, Prefer);

const EARLIEST: Strategy = Strategy(Agent::Greedy, Prefer::Early);

impl Search<'_> {
    pub(crate) fn run(&self) -> Result<Reservation, Refused> {
        let too_much = |Exhausted| {
            Refused::OverLimit(format!(
                "the request is too intricate to plan, or would land in more than {MAX_BLOCKS} pieces; \
                 narrow its window, or use fewer stages or larger gangs"
            ))
        };
        if let Some(continued) = self.continue_old().map_err(too_much)? {
            return Ok(continued);
        }
        self.contract.check_window(self.terms.settings.step)?;
        match self.find().map_err(too_much)? {
            Some(booking) => Ok(booking),
            None => Err(Refused::NoRoom(Box::new(self.advise()))),
        }
    }

    /// A booking that is changed while it runs keeps its start, if the new request allows that.
    fn continue_old(&self) -> Result<Option<Reservation>, Exhausted> {
        let running = self.old.and_then(|old| old.occurrence(self.now));
        let Some(Interval { start, .. }) = running
            .filter(|running| (self.contract.request.arrival..=self.now).contains(&running.start))
        else {
            return Ok(None);
        };
        let (window, effort) = (start..self.contract.window.end, &mut Effort::new());
        let room = self.room(window.clone(), effort)?;
        for work in &self.contract.options {
            let found = self.fit(work, &room, window.clone(), EARLIEST, effort)?;
            if found.as_ref().is_some_and(|booking| booking.allocation.span().contains(&self.now)) {
                return Ok(found);
            }
        }
        Ok(None)
    }

    fn find(&self) -> Result<Option<Reservation>, Exhausted> {
        let (window, settings) = (&self.contract.window, &self.terms.settings);
        let room = self.room(window.clone(), &mut Effort::new())?;
        // Ending with the early greedy agent, which also gives the advice, is what makes that advice hold.
        let mut strategies = vec![
            Strategy(settings.agent, settings.prefer),
            Strategy(Agent::Greedy, settings.prefer),
            EARLIEST,
        ];
        strategies.dedup();
        let (levelling, greedy) = (&mut Effort::new(), &mut Effort::new());
        for work in &self.contract.options {
            for &strategy in &strategies {
                let found = match strategy.0 {
                    Agent::Aligned => {
                        self.fit(work, &room, window.clone(), strategy, levelling).unwrap_or(None)
                    }
                    Agent::Greedy => self.fit(work, &room, window.clone(), strategy, greedy)?,
                };
                if found.is_some() {
                    return Ok(found);
                }
            }
        }
        Ok(None)
    }

    /// Places `work`, narrowing the window for as long as the user's average would be too high.
    fn fit(
        &self,
        work: &Work,
        room: &Availability,
        mut window: Interval,
        strategy: Strategy,
        effort: &mut Effort,
    ) -> Result<Option<Reservation>, Exhausted> {
        let step = self.terms.settings.step;
        while let Some(booking) = self.place(work, room, window.clone(), strategy, effort)? {
            let Some(Breach { delay, .. }) = self.average_breach(&booking, strategy.1, effort)?
            else {
                return Ok(Some(booking));
            };
            let (Some(delay), Agent::Greedy) = (delay, strategy.0) else { break };
            let (span, delay) = (booking.allocation.span(), delay.next_multiple_of(step));
            match strategy.1 {
                Prefer::Early => window.start = span.start + delay,
                Prefer::Late => window.end = span.end.saturating_sub(delay),
            }
        }
        Ok(None)
    }

    /// Places `work` by room alone. The agents lean early; to lean late they are shown time running backwards.
    fn place(
        &self,
        work: &Work,
        room: &Availability,
        window: Interval,
        Strategy(agent, prefer): Strategy,
        effort: &mut Effort,
    ) -> Result<Option<Reservation>, Exhausted> {
        if window.start + work.shortest() > window.end {
            return Ok(None);
        }
        let arrange = |work: &Work, room: &Availability, effort: &mut Effort| match agent {
            Agent::Greedy => greedy::arrange(work, room, window.clone(), effort),
            Agent::Aligned => {
                aligned::arrange(work, room, window.clone(), self.terms.settings.smoothness, effort)
            }
        };
        let placed = match prefer {
            Prefer::Early => arrange(work, room, effort)?,
            Prefer::Late => {
                let backwards = Work { needs: work.needs.iter().rev().cloned().collect(), ..*work };
                let sum = window.start + window.end;
                let placed = arrange(&backwards, &room.mirrored(window.clone(), effort)?, effort)?;
                placed.map(|blocks| blocks.into_iter().map(|block| mirrored(block, sum)).collect())
            }
        };
        Ok(placed.map(|blocks| self.booking(blocks)))
    }

    fn booking(&self, mut blocks: Placed) -> Reservation {
        blocks.sort_by_key(|block| (block.during.start, block.stage));
        Reservation {
            id: self.id,
            queue: self.terms.queue.clone(),
            user: self.user.into(),
            accepted_at: self.now,
            request: self.contract.request.clone(),
            allocation: allocation_of(&blocks),
            blocks,
            dropped: None,
        }
    }
}

fn mirrored(block: Block, sum: Millis) -> Block {
    Block { during: sum - block.during.end..sum - block.during.start, ..block }
}
