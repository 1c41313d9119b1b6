//! The greedy agent: as many gangs as fit, as early as they fit.

use std::collections::VecDeque;

use warpline_core::Millis;

use super::MAX_BLOCKS;
use super::availability::{Availability, Placed, idle_time};
use crate::contract::{Need, Work};
use crate::effort::{Effort, Exhausted};
use crate::{Interpreter, Interval};

pub(super) fn arrange(
    work: &Work,
    room: &Availability,
    mut window: Interval,
    effort: &mut Effort,
) -> Result<Option<Placed>, Exhausted> {
    loop {
        let placed =
            room.stage_by_stage(work, window.clone(), effort, |room, needs, window, effort| {
                place(&needs[0], room, window, effort)
            })?;
        match placed {
            // The last stage can end no sooner than it did, so the only way to close the gaps is to start that much later.
            Some(blocks)
                if work.interpreter == Interpreter::OrderNoGap && idle_time(&blocks) > 0 =>
            {
                window.start = blocks[0].during.start + idle_time(&blocks);
            }
            placed => return Ok(placed),
        }
    }
}

fn place(
    need: &Need,
    room: &Availability,
    window: Interval,
    effort: &mut Effort,
) -> Result<Option<Placed>, Exhausted> {
    let (mut start, mut left, mut blocks) = (window.start, need.gangs, Placed::new());
    // The stage's own gangs that still run at `start`: when they end, and how many.
    let mut running: VecDeque<(Millis, u64)> = VecDeque::new();
    while left > 0 {
        let end = start + need.duration;
        if end > window.end {
            return Ok(None);
        }
        running.retain(|&(until, _)| until > start);
        effort.spend(4 + running.len())?;
        let mut held: u64 = running.iter().map(|&(_, gangs)| gangs).sum();
        let mut endings = running.iter().peekable();

        // Nothing more can start until the last of the tightest stretches is over.
        let (mut fit, mut tight_until) = (left, end);
        for (during, closed) in
            room.closed.cover(start..window.end).take_while(|(during, _)| during.start < end)
        {
            effort.spend(1)?;
            while let Some((_, gangs)) = endings.next_if(|&&(until, _)| until <= during.start) {
                held -= gangs;
            }
            let here = room.gangs_beside(closed, need).saturating_sub(held);
            if here <= fit {
                fit = here;
                tight_until =
                    endings.peek().map_or(during.end, |&&(until, _)| until.min(during.end));
            }
            if fit == 0 {
                break;
            }
        }
        if fit > 0 {
            if blocks.len() == MAX_BLOCKS {
                return Err(Exhausted);
            }
            blocks.push(need.block(start, fit));
            running.push_back((end, fit));
            left -= fit;
            tight_until = tight_until.min(end);
        }
        start = tight_until.next_multiple_of(room.step);
    }
    Ok(Some(blocks))
}
