//! A queue in the books.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::History;
use crate::ask::Group;
use crate::by_index::ByIndex;
use crate::ranking::{Lane, Position, Ranking};
use crate::{
    AppCounts, AppKey, Booking, Millis, PartitionId, QueueId, QueueMetrics, QueueOrigin, QueueSpec,
    QueueUserId, Rank, Resources, Usage,
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Slice {
    pub(crate) usage: Usage,
    pub(crate) history: History,
    /// The maximum, unlimited in the types where it is no tighter than the parent's; `None` if that is all of them.
    pub(crate) ceiling: Option<Resources>,
    pub(crate) max: Resources,
    pub(crate) asking_queue_users: u32,
}

/// In this order, what a grant or a release touches lies together.
#[derive(Clone, Debug)]
#[repr(C)]
pub struct Queue {
    pub(crate) parent: Option<QueueId>,
    pub(crate) is_leaf: bool,
    /// Its rankings are of priority groups, whose rankings are of applications.
    pub(crate) shares_by_user: bool,
    /// By partition.
    pub(crate) slices: ByIndex<Slice>,
    /// By lane.
    pub(crate) rankings: ByIndex<Ranking>,
    /// In a leaf, the asks behind a limit: by their application's position, then their own.
    pub(crate) groups: BTreeMap<Group, BTreeSet<(Position, Position)>>,
    /// Whether the groups are already due to be looked at again.
    pub(crate) woken: bool,
    /// Leaves with a group that this queue's maximum holds back.
    pub(crate) capped_leaves: Vec<QueueId>,
    pub(crate) metrics: QueueMetrics,
    pub(crate) spec: Arc<QueueSpec>,
    pub(crate) name: Arc<str>,
    pub(crate) origin: QueueOrigin,
    pub(crate) children: Vec<QueueId>,
    pub(crate) counts: AppCounts,
    pub(crate) queue_users: BTreeMap<Arc<str>, QueueUserId>,
    /// By arrival.
    pub(crate) apps: BTreeMap<u64, AppKey>,
    /// Applications, here or below, that this queue's limit on running applications holds back.
    pub(crate) gated: BTreeSet<Position>,
    pub(crate) last_used: Millis,
}

impl Queue {
    pub(super) fn new(name: Arc<str>, parent: Option<QueueId>, partitions: usize) -> Self {
        let mut queue = Self {
            parent,
            is_leaf: false,
            shares_by_user: false,
            slices: ByIndex::default(),
            rankings: ByIndex::default(),
            groups: BTreeMap::new(),
            woken: false,
            capped_leaves: Vec::new(),
            metrics: QueueMetrics::default(),
            spec: Arc::default(),
            name,
            origin: QueueOrigin::Configured,
            children: Vec::new(),
            counts: AppCounts::default(),
            queue_users: BTreeMap::new(),
            apps: BTreeMap::new(),
            gated: BTreeSet::new(),
            last_used: 0,
        };
        queue.cover(partitions);
        queue
    }

    pub(crate) fn cover(&mut self, partitions: usize) {
        self.slices.grown_to(partitions.saturating_sub(1));
        self.rankings.grown_to(Lane::all(partitions).count() - 1);
    }

    /// The full name.
    pub fn name(&self) -> &str {
        &self.name
    }

    #[inline]
    pub fn spec(&self) -> &QueueSpec {
        &self.spec
    }

    #[inline]
    pub fn parent(&self) -> Option<QueueId> {
        self.parent
    }

    pub fn children(&self) -> &[QueueId] {
        &self.children
    }

    #[inline]
    pub fn is_leaf(&self) -> bool {
        self.is_leaf
    }

    pub fn origin(&self) -> QueueOrigin {
        self.origin
    }

    #[inline]
    pub fn apps(&self) -> AppCounts {
        self.counts
    }

    #[inline]
    pub fn usage(&self, partition: PartitionId) -> &Usage {
        &self.slices[partition.index()].usage
    }

    /// A number that is higher for those that were served more recently, and zero if it never was.
    #[inline]
    pub fn last_turn(&self, partition: PartitionId) -> u64 {
        let slice = &self.slices[partition.index()];
        slice.history.turns.last(&slice.usage)
    }

    /// The fraction of the partition that it has held, averaged with the policy's half-life; zero without one.
    #[inline]
    pub fn past_use(&self, partition: PartitionId) -> f64 {
        self.slices[partition.index()].history.past_use
    }

    /// Never more than the parent's, or than the partition has.
    #[inline]
    pub fn max(&self, partition: PartitionId) -> &Resources {
        &self.slices[partition.index()].max
    }

    /// By user name.
    pub fn queue_users(&self) -> impl Iterator<Item = QueueUserId> {
        self.queue_users.values().copied()
    }

    pub fn queue_user(&self, user: &str) -> Option<QueueUserId> {
        self.queue_users.get(user).copied()
    }

    /// The applications directly in it, active or not, by arrival.
    pub fn app_keys(&self) -> impl Iterator<Item = AppKey> {
        self.apps.values().copied()
    }

    /// How many of a leaf's users are asking.
    #[inline]
    pub fn asking_queue_users(&self, partition: PartitionId) -> u32 {
        self.slices[partition.index()].asking_queue_users
    }

    /// Its limit on running applications, if that lets no more in.
    pub(crate) fn running_limit_reached(&self) -> Option<u32> {
        self.spec.max_running_apps.filter(|&most| self.counts.active >= most)
    }

    /// Its booking, if that has started and the queue does not have all of it yet.
    pub(crate) fn unmet_booking(&self) -> Option<&Booking> {
        let booking = self.spec.booking.as_ref().filter(|booking| booking.waits_until.is_none())?;
        (!booking.amount.is_reached_by(&self.usage(PartitionId::DEFAULT).charged))
            .then_some(booking)
    }

    /// The rank of the first child that is in line for room.
    #[inline]
    pub fn first_in_line(&self, partition: PartitionId) -> Option<Rank> {
        self.rankings[Lane::own(partition).index()]
            .entries()
            .find(|entry| entry.mask.has_bits())
            .map(|entry| entry.position.rank())
    }
}
