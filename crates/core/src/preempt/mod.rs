//! Preemption, in four steps: a census on the scheduling thread, an analysis off it, warnings, and kills.
//!
//! Nothing is warned unless a named ask will then fit, and the room is held for that ask from the warning on.

mod analysis;
mod census;
mod ledger;
mod occupancy;
mod planner;
mod precedence;
mod trigger;
mod warnings;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

pub use analysis::{Analysis, Proposals};
pub use census::{AppCensus, Bound, Census, Preemptor, QueueCensus, Scope, Starved, UserCensus};

use crate::{Millis, NodeKey, PartitionId, PreemptionRecord, QueueId, Resources};

#[derive(Clone, Debug, Default)]
pub(crate) struct Preemption {
    pub(crate) analysis_is_out: bool,
    /// The latest kills, oldest first.
    pub(crate) records: VecDeque<Arc<PreemptionRecord>>,
    /// Rises with each reload, so that the preemptor of an earlier policy is not taken back.
    reloads: u64,
    /// Rises whenever a queue's id may pass to another queue.
    generation: u64,
    next_policy_look: Millis,
    next_booking_look: Millis,
    /// The bookings that the last look left short, and by how much.
    shortfalls: Vec<(QueueId, Resources)>,
    /// The partitions that the preemptor has seen, and whether nothing has interrupted its watch since.
    watched: BTreeMap<PartitionId, bool>,
    /// Set while somebody is starved, which is when a large cluster's containers are worth listing.
    needs_occupancy: bool,
    /// The node from which containers are next listed.
    occupancy_cursor: usize,
    /// By the node whose holds they are to make room for.
    warnings: BTreeMap<NodeKey, Vec<warnings::Warning>>,
    /// Nodes that have lost a hold, and so may need fewer victims.
    to_review: BTreeSet<NodeKey>,
}

impl Preemption {
    pub(crate) fn restart(&mut self) {
        self.reloads += 1;
        self.analysis_is_out = false;
        self.watched.clear();
        self.invalidate();
        self.look_soon();
    }

    pub(crate) fn invalidate(&mut self) {
        self.generation += 1;
    }

    pub(crate) fn look_soon(&mut self) {
        (self.next_policy_look, self.next_booking_look) = (0, 0);
    }

    pub(crate) fn next_analysis(&self, now: Millis) -> Option<Millis> {
        [self.next_policy_look, self.next_booking_look].into_iter().filter(|&at| at > now).min()
    }

    pub(crate) fn review_warnings_for(&mut self, node: NodeKey) {
        self.to_review.insert(node);
    }
}
