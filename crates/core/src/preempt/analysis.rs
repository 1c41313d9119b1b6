//! The part of preemption that only reads, and so runs off the scheduling thread.

use std::cmp::Reverse;

use super::ledger::Victim;
use super::occupancy::Occupancy;
use super::planner::plan;
use crate::{
    AppCensus, AppId, AppKey, Bound, Census, ContainerId, Millis, NodeKey, PartitionId,
    PreemptionSettings, Preemptor, QueueId, Resources, Scope, Starved,
};

pub(super) const RESERVATION: &str = "reservation";

/// A copy of what the starvation analysis reads. It shares nothing with the scheduler.
#[must_use = "no other analysis is made until this one's proposals are handed back"]
pub struct Analysis {
    pub(super) preemptor: Option<Box<dyn Preemptor>>,
    pub(super) pictures: Vec<Picture>,
    pub(super) settings: PreemptionSettings,
    pub(super) reloads: u64,
    pub(super) generation: u64,
}

/// One partition.
pub(super) struct Picture {
    pub(super) census: Census,
    pub(super) occupancy: Option<Occupancy>,
    pub(super) for_policy: bool,
    /// Since the preemptor last saw this partition there has been a time without starvation.
    pub(super) follows_a_gap: bool,
    /// Leaves that are short of what they booked.
    pub(super) bookings: Vec<QueueId>,
}

/// What an [`Analysis`] would preempt, and for whom.
#[must_use = "hand them to `Scheduler::preempt`"]
pub struct Proposals {
    pub(super) preemptor: Option<Box<dyn Preemptor>>,
    pub(super) all: Vec<Proposal>,
    pub(super) found_starvation: bool,
    pub(super) for_bookings: bool,
    pub(super) reloads: u64,
    pub(super) generation: u64,
}

/// Room for one container, or for a whole gang.
#[derive(Debug)]
pub(super) struct Proposal {
    pub(super) app: AppId,
    pub(super) scopes: Vec<Scope>,
    pub(super) partition: PartitionId,
    /// The priority and the request id.
    pub(super) ask: crate::ask::AskName,
    pub(super) size: Resources,
    pub(super) gang: bool,
    pub(super) user_had: Option<Resources>,
    pub(super) targets: Vec<Bound>,
    pub(super) cause: &'static str,
    /// Set if it is for a booking, which has its own time from the warning to the kill.
    pub(super) booked: Option<Millis>,
    pub(super) places: Vec<(NodeKey, Vec<Victim>)>,
}

/// An application that is owed room, and whom it may take from.
pub(super) struct Claimant<'a> {
    pub(super) starved: Starved,
    pub(super) source: Source<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    Policy(&'a dyn Preemptor),
    Booking { kill_after: Millis },
}

impl Claimant<'_> {
    /// How many circles of victims there are. Each is tried only once those inside it have no more to give.
    pub(super) fn circles(&self) -> usize {
        match self.source {
            Source::Policy(_) => 1,
            Source::Booking { .. } => 4,
        }
    }

    pub(super) fn goes_before(&self, holder: AppKey) -> bool {
        let is_booked = matches!(self.source, Source::Booking { .. });
        is_booked || self.starved.is_guaranteed || self.starved.app == holder
    }

    /// A job's gang loses all its runs with one. Two gangs that are each larger than their share would then take from each
    /// other for ever, so such a winner may take only a gang that can be spared whole.
    fn would_be_taken_back(&self, census: &Census, victim: &AppCensus, floors: &[Bound]) -> bool {
        let winner = census.app(self.starved.app);
        let overshoots = |it: &Bound| it.is_passed(census.charged(it.scope), &winner.next);
        let protects = |it: &Bound| it.protects(census.charged(it.scope), &victim.usage.charged);
        victim.is_gang
            && winner.is_gang
            && self.starved.targets.iter().any(overshoots)
            && floors.iter().any(protects)
    }

    /// What `victim` must be left with; `None` if it is outside the circle.
    pub(super) fn floors(
        &self,
        census: &Census,
        victim: &AppCensus,
        circle: usize,
    ) -> Option<Vec<Bound>> {
        let (leaf, own_leaf) =
            (census.queue(victim.queue), census.queue(census.app(self.starved.app).queue));
        let is_preemptable = census.path(leaf.id).all(|queue| queue.spec.preemptable);
        let keeps = |amount: &Resources| Bound::new(Scope::Queue(leaf.id), amount.clone());
        let mut floors = match (self.source, circle) {
            (Source::Policy(preemptor), _) if is_preemptable => {
                let floors = preemptor.floors(census, &self.starved, victim)?;
                Some(floors).filter(|floors| !self.would_be_taken_back(census, victim, floors))?
            }
            (Source::Policy(_), _) => return None,
            _ if leaf.id == own_leaf.id => return None,
            // A booking takes back what its plan lent out, then what others have beyond their due, then whatever it may.
            _ if leaf.parent == own_leaf.parent && (is_preemptable || victim.was_booked) => {
                Vec::new()
            }
            _ if !is_preemptable && !victim.was_booked => return None,
            (_, 1) => vec![keeps(&leaf.shares.fair_share.max(&leaf.shares.guarantee))],
            (_, 2) => vec![keeps(&leaf.shares.guarantee)],
            (_, 3) => Vec::new(),
            _ => return None,
        };
        let booking = leaf
            .spec
            .booking
            .as_ref()
            .filter(|_| census.partition == PartitionId::DEFAULT && leaf.id != own_leaf.id);
        floors.extend(booking.map(|booking| keeps(&booking.amount)));
        Some(floors)
    }
}

impl Analysis {
    pub fn run(self) -> Proposals {
        let Self { mut preemptor, pictures, settings, reloads, generation } = self;
        let (mut all, mut found_starvation) = (Vec::new(), false);
        let for_bookings = pictures.iter().any(|picture| !picture.bookings.is_empty());
        for Picture { census, occupancy, for_policy, follows_a_gap, bookings } in pictures {
            let mut claimants: Vec<Claimant<'_>> =
                bookings.iter().flat_map(|&leaf| booked_in(&census, leaf)).collect();
            if let Some(preemptor) = preemptor.as_deref_mut().filter(|_| for_policy) {
                if follows_a_gap {
                    preemptor.starved(&census.without_apps());
                }
                let mut starved = preemptor.starved(&census);
                // A booking's claim is what it booked. Room merely promised to it would count against that.
                starved.retain(|it| census.queue(census.app(it.app).queue).spec.booking.is_none());
                let source = Source::Policy(preemptor);
                claimants.extend(starved.into_iter().map(|starved| Claimant { starved, source }));
            }
            found_starvation |= !claimants.is_empty();
            if let Some(occupancy) = occupancy.filter(|_| !claimants.is_empty()) {
                all.extend(plan(&census, occupancy, &claimants, settings.max_per_round));
            }
        }
        Proposals { preemptor, all, found_starvation, for_bookings, reloads, generation }
    }
}

fn booked_in<'a>(census: &Census, leaf: QueueId) -> Vec<Claimant<'a>> {
    let queue = census.queue(leaf);
    let Some(booking) = &queue.spec.booking else { return Vec::new() };
    let mut apps = queue.apps.clone();
    apps.sort_by_key(|&key| Reverse(census.app(key).priority));
    let claimant = |app| Claimant {
        starved: Starved::new(
            app,
            vec![Bound::new(Scope::Queue(leaf), booking.amount.clone())],
            RESERVATION,
        ),
        source: Source::Booking { kill_after: booking.kill_after },
    };
    apps.into_iter().map(claimant).collect()
}

impl Proposals {
    /// Each container that would be warned, with the application that it would make room for.
    pub fn victims(&self) -> impl Iterator<Item = (ContainerId, AppId)> {
        self.all.iter().flat_map(|proposal| {
            proposal
                .places
                .iter()
                .flat_map(|(_, victims)| victims)
                .map(|victim| (victim.container, proposal.app))
        })
    }
}
