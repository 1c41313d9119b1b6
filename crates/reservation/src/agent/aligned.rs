//! The aligned agent: cuts the window into slots of a stage's duration, and fills the least loaded first.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use warpline_core::{Millis, Resources};

use super::MAX_BLOCKS;
use super::availability::{Availability, Placed, idle_time};
use crate::contract::{Need, Work};
use crate::effort::{Effort, Exhausted};
use crate::{Interpreter, Interval};

/// Slots in a row that are alike. The order is cheapest first, then earliest.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Slots {
    cost: u128,
    start: Millis,
    count: u64,
    /// The gangs that each still has room for.
    gangs: u64,
}

pub(super) fn arrange(
    work: &Work,
    room: &Availability,
    window: Interval,
    smoothness: u32,
    effort: &mut Effort,
) -> Result<Option<Placed>, Exhausted> {
    let placed = room.stage_by_stage(work, window, effort, |room, needs, window, effort| {
        let window = if work.is_ordered() { share_of(window, needs, room) } else { window };
        place(&needs[0], room, window, smoothness, effort)
    })?;
    Ok(placed
        .filter(|blocks| work.interpreter != Interpreter::OrderNoGap || idle_time(blocks) == 0))
}

/// The first stage's part of the window: its own duration, and of the time to spare as much as it has of the work.
fn share_of(window: Interval, needs: &[Need], room: &Availability) -> Interval {
    let work = |need: &Need| {
        need.gang.dominant_share(&room.capacity) * need.gangs as f64 * need.duration as f64
    };
    let spare =
        (window.end - window.start).saturating_sub(needs.iter().map(|need| need.duration).sum());
    let extra = spare as f64 * (work(&needs[0]) / needs.iter().map(work).sum::<f64>());
    window.start..window.end.min(window.start + needs[0].duration + extra as Millis)
}

fn place(
    need: &Need,
    room: &Availability,
    window: Interval,
    smoothness: u32,
    effort: &mut Effort,
) -> Result<Option<Placed>, Exhausted> {
    let slots = (window.end - window.start) / need.duration;
    let per_round = (need.gangs / slots.max(1) / u64::from(smoothness.max(1))).max(1);
    let gang_cost = fullness(&need.gang, need, room) * u128::from(need.duration);

    let mut open = survey(need, room, window.start..window.start + slots * need.duration, effort)?;
    let (mut left, mut filled) = (need.gangs, BTreeMap::<Millis, u64>::new());
    while left > 0 {
        effort.spend(16)?;
        let Some(Reverse(best)) = open.pop() else { return Ok(None) };
        let gangs = per_round.min(left).min(best.gangs);
        left -= gangs;
        *filled.entry(best.start).or_default() += gangs;
        if filled.len() > MAX_BLOCKS {
            return Err(Exhausted);
        }
        if best.count > 1 {
            open.push(Reverse(Slots {
                start: best.start + need.duration,
                count: best.count - 1,
                ..best
            }));
        }
        if best.gangs > gangs {
            let cost = best.cost + gang_cost * u128::from(gangs);
            open.push(Reverse(Slots { cost, count: 1, gangs: best.gangs - gangs, ..best }));
        }
    }
    Ok(Some(filled.into_iter().map(|(start, gangs)| need.block(start, gangs)).collect()))
}

/// The slots that have room for a gang. The work grows with the changes in the plan, not with the number of slots.
fn survey(
    need: &Need,
    room: &Availability,
    window: Interval,
    effort: &mut Effort,
) -> Result<BinaryHeap<Reverse<Slots>>, Exhausted> {
    let (mut open, mut start) = (Vec::new(), window.start);
    while start < window.end {
        effort.spend(16)?;
        let slot = start..start + need.duration;
        let (mut gangs, mut cost) = (u64::MAX, 0);
        for (_, closed) in room.closed.cover(slot.clone()) {
            effort.spend(2)?;
            gangs = gangs.min(room.gangs_beside(closed, need));
        }
        for (during, load) in room.load.cover(slot) {
            cost += fullness(load, need, room) * u128::from(during.end - during.start);
        }
        let changes = [&room.closed, &room.load]
            .into_iter()
            .filter_map(|timeline| timeline.next_change(start));
        let count = ((changes.fold(window.end, Millis::min) - start) / need.duration).max(1);
        if gangs > 0 {
            open.push(Reverse(Slots { cost, start, count, gangs }));
        }
        start += count * need.duration;
    }
    Ok(open.into())
}

/// The sum of `amount`'s shares of the plan, over the types that the stage uses. Whole numbers keep equal slots equal.
fn fullness(amount: &Resources, need: &Need, room: &Availability) -> u128 {
    let share = |index| {
        u128::from(amount.get(index)) * u128::from((1 << 50) / room.capacity.get(index).max(1))
    };
    need.gang.iter().map(|(index, _)| share(index).min(1 << 60)).sum()
}
