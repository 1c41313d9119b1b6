//! What an agent sees of a plan.

use std::borrow::Cow;
use std::sync::Arc;

use warpline_core::{Millis, Resources};

use super::{MAX_BLOCKS, Search};
use crate::contract::{Need, Work};
use crate::effort::{Effort, Exhausted, KEPT};
use crate::reservation::allocation_of;
use crate::{Block, Interval, Timeline};

pub(super) type Placed = Vec<Block>;

#[derive(Clone)]
pub(super) struct Availability {
    pub(super) step: Millis,
    pub(super) capacity: Resources,
    /// What everybody has booked, or holds beyond the reach of preemption; for a recurring request, at the worst of its repeats.
    pub(super) load: Arc<Timeline>,
    /// What is closed to this user: the load, or more where their own cap is tighter.
    pub(super) closed: Arc<Timeline>,
}

impl Search<'_> {
    pub(super) fn room(
        &self,
        window: Interval,
        effort: &mut Effort,
    ) -> Result<Availability, Exhausted> {
        let (capacity, request) = (&self.plan.capacity, &self.contract.request);
        let mut load = self.plan.load().worst_over(window.clone(), request, self.old, effort)?;
        load.add(&self.system.out_of_reach(&self.terms.queue, window.clone(), request, effort)?);
        let load = Arc::new(load);
        let beyond_cap = capacity.saturating_sub(&self.user_max());
        let mut closed = load.clone();
        if !beyond_cap.is_zero() {
            let mut own = Timeline::sum([(window.clone(), &beyond_cap)]);
            if let Some(booked) = self.plan.load_of(self.user) {
                own.add(&booked.worst_over(window, request, self.old, effort)?);
            }
            Arc::make_mut(&mut closed).raise_to(&own);
        }
        Ok(Availability {
            step: self.terms.settings.step,
            capacity: capacity.clone(),
            load,
            closed,
        })
    }
}

impl Availability {
    /// How many gangs fit beside `closed`.
    pub(super) fn gangs_beside(&self, closed: &Resources, need: &Need) -> u64 {
        need.gang.times_in(&self.capacity.saturating_sub(closed))
    }

    pub(super) fn mirrored(
        &self,
        window: Interval,
        effort: &mut Effort,
    ) -> Result<Self, Exhausted> {
        effort.spend(self.load.len() + self.closed.len())?;
        let flip = |timeline: &Timeline| {
            Arc::new(timeline.slice(window.clone()).mirrored(window.start + window.end))
        };
        let load = flip(&self.load);
        let closed =
            if Arc::ptr_eq(&self.load, &self.closed) { load.clone() } else { flip(&self.closed) };
        Ok(Self { step: self.step, capacity: self.capacity.clone(), load, closed })
    }

    /// Places the stages one by one. `place` is given the stages that are left, its own first, and the window that is left.
    pub(super) fn stage_by_stage(
        &self,
        work: &Work,
        mut window: Interval,
        effort: &mut Effort,
        mut place: impl FnMut(
            &Self,
            &[Need],
            Interval,
            &mut Effort,
        ) -> Result<Option<Placed>, Exhausted>,
    ) -> Result<Option<Placed>, Exhausted> {
        let (mut room, mut placed) = (Cow::Borrowed(self), Placed::new());
        for position in 0..work.needs.len() {
            let Some(blocks) = place(&room, &work.needs[position..], window.clone(), effort)?
            else {
                return Ok(None);
            };
            effort.spend(blocks.len() * KEPT)?;
            if work.is_ordered() {
                window.start =
                    blocks.iter().map(|block| block.during.end).max().unwrap_or(window.start);
            } else if position + 1 < work.needs.len() {
                effort.spend(room.closed.len() / 4)?;
                let (room, taken) = (room.to_mut(), allocation_of(&blocks));
                Arc::make_mut(&mut room.load).add(&taken);
                Arc::make_mut(&mut room.closed).add(&taken);
            }
            placed.extend(blocks);
            if placed.len() > MAX_BLOCKS {
                return Err(Exhausted);
            }
        }
        Ok(Some(placed))
    }
}

impl Need {
    pub(super) fn block(&self, start: Millis, gangs: u64) -> Block {
        Block {
            stage: self.stage,
            during: start..start + self.duration,
            containers: gangs * self.containers_per_gang,
            amount: self.gang.times(gangs),
        }
    }
}

/// The time between the first start and the last end in which nothing runs. `blocks` are in order of their start.
pub(super) fn idle_time(blocks: &[Block]) -> Millis {
    let mut busy_until = blocks.first().map_or(0, |first| first.during.start);
    let mut idle = 0;
    for block in blocks {
        idle += block.during.start.saturating_sub(busy_until);
        busy_until = busy_until.max(block.during.end);
    }
    idle
}
