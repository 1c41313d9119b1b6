//! The books: who has and wants what, by queue, user and partition. Policies read them; only the core writes.

mod app;
mod history;
mod maximums;
mod names;
mod queue;
mod queue_user;
mod tree;

use std::collections::HashMap;
use std::sync::Arc;

pub use app::App;
pub(crate) use app::{Gate, GaveWay, Session, TrackRecord, ViewParts};
pub(crate) use history::{History, Party, Turns};
pub use queue::Queue;
pub(crate) use queue_user::PriorityGroup;
pub use queue_user::QueueUser;

use crate::slab::{LargeSlab, Slab};
use crate::{
    AppKey, AppKind, AppState, Label, Millis, PartitionId, PriorityGroupKey, QueueId, QueueUserId,
    ResourceTypes, Resources, Settings, Usage,
};

static NO_USAGE: Usage = Usage::NONE;

#[derive(Clone, Debug)]
pub(crate) struct Partition {
    pub(crate) label: Arc<str>,
    pub(crate) exclusive: bool,
    /// A removed label keeps its index, for the day it comes back.
    pub(crate) removed: bool,
    pub(crate) total: Resources,
    pub(crate) usable_nodes: usize,
}

impl Partition {
    pub(crate) fn new(label: &Label) -> Self {
        let (total, exclusive) = (Resources::ZERO, label.exclusive);
        Self {
            label: label.name.as_str().into(),
            exclusive,
            removed: false,
            total,
            usable_nodes: 0,
        }
    }

    pub(crate) fn lends(&self) -> bool {
        !self.exclusive && !self.removed
    }
}

#[derive(Clone, Debug, Default)]
pub struct Books {
    pub(crate) types: Arc<ResourceTypes>,
    pub(crate) settings: Settings,
    pub(crate) partitions: Vec<Partition>,
    pub(crate) queues: Slab<QueueId, Queue>,
    pub(crate) queue_users: Slab<QueueUserId, QueueUser>,
    pub(crate) apps: LargeSlab<AppKey, App>,
    pub(crate) priority_groups: Slab<PriorityGroupKey, PriorityGroup>,
    /// Each user's presences, over all leaves.
    pub(crate) queue_users_of: HashMap<Arc<str>, Vec<QueueUserId>>,
    /// The policy's, if past use counts.
    pub(crate) half_life: Option<Millis>,
    pub(crate) departed: history::Departed,
    turns: u64,
    by_name: HashMap<Arc<str>, QueueId>,
    by_last_part: HashMap<String, Vec<QueueId>>,
}

impl Books {
    pub fn types(&self) -> &ResourceTypes {
        &self.types
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// What the partition's running nodes have, and its draining nodes still use.
    #[inline]
    pub fn total(&self, partition: PartitionId) -> &Resources {
        &self.partitions[partition.index()].total
    }

    /// The total less containers and holds.
    pub fn free(&self, partition: PartitionId) -> Resources {
        self.total(partition).saturating_sub(&self.queue(QueueId::ROOT).usage(partition).charged)
    }

    pub fn partitions(&self) -> impl Iterator<Item = PartitionId> + use<> {
        (0..self.partitions.len() as u32).map(PartitionId)
    }

    /// Empty for the nodes without a label.
    pub fn label(&self, partition: PartitionId) -> &str {
        &self.partitions[partition.index()].label
    }

    /// One more than the largest index of a queue, for a policy that keeps a vector; likewise the other bounds.
    pub fn queue_bound(&self) -> usize {
        self.queues.bound()
    }

    pub fn queue_user_bound(&self) -> usize {
        self.queue_users.bound()
    }

    #[inline]
    pub fn queue(&self, id: QueueId) -> &Queue {
        &self.queues[id]
    }

    /// In no particular order.
    pub fn queues(&self) -> impl Iterator<Item = (QueueId, &Queue)> {
        self.queues.iter()
    }

    /// A queue and its ancestors, up to the root.
    #[inline]
    pub fn path(&self, id: QueueId) -> impl Iterator<Item = QueueId> {
        std::iter::successors(Some(id), |&id| self.queues[id].parent)
    }

    #[inline]
    pub fn queue_user(&self, id: QueueUserId) -> &QueueUser {
        &self.queue_users[id]
    }

    #[inline]
    pub fn app(&self, key: AppKey) -> &App {
        &self.apps[key]
    }

    pub(crate) fn do_others_wait(&self, app: AppKey, partition: PartitionId) -> bool {
        let all = self.queues[QueueId::ROOT].usage(partition).pending_containers;
        all > self.apps[app].usage(partition).pending_containers
    }

    pub(crate) fn partition_of(&self, label: &str) -> Option<PartitionId> {
        self.partitions().find(|&partition| {
            self.label(partition) == label && !self.partitions[partition.index()].removed
        })
    }

    /// Every queue, parents before their children.
    pub(crate) fn top_down(&self) -> Vec<QueueId> {
        let (mut order, mut stack) = (Vec::with_capacity(self.queues.len()), vec![QueueId::ROOT]);
        while let Some(id) = stack.pop() {
            order.push(id);
            stack.extend(self.queues[id].children.iter().rev());
        }
        order
    }

    #[inline]
    pub(crate) fn along_path(&mut self, leaf: QueueId, mut visit: impl FnMut(&mut Queue)) {
        let mut next = Some(leaf);
        while let Some(id) = next {
            let queue = &mut self.queues[id];
            visit(queue);
            next = queue.parent;
        }
    }

    /// Counts an application in its queues' metrics: as submitted, or as having ended in this state.
    pub(crate) fn count_app(&mut self, key: AppKey, ended: Option<AppState>) {
        let app = &self.apps[key];
        let is_unmanaged = app.record.spec.kind == AppKind::Unmanaged;
        self.along_path(app.queue, |queue| {
            let metrics = &mut queue.metrics;
            let (all, at) = match ended {
                None => (&mut metrics.apps_submitted, 0),
                Some(AppState::Failed) => (&mut metrics.apps_failed, 2),
                Some(AppState::Killed) => (&mut metrics.apps_killed, 3),
                Some(_) => (&mut metrics.apps_completed, 1),
            };
            *all += 1;
            metrics.unmanaged[at] += u64::from(is_unmanaged);
        });
    }

    /// Makes the same change to the usage of an application, its user and its queues.
    #[inline]
    pub(crate) fn change_usage(
        &mut self,
        key: AppKey,
        partition: PartitionId,
        change: impl Fn(&mut Usage),
    ) {
        let app = &mut self.apps[key];
        change(app.usage.grown_to(partition.index()));
        self.change_usage_above(key, partition, change);
    }

    #[inline]
    pub(crate) fn change_usage_above(
        &mut self,
        key: AppKey,
        partition: PartitionId,
        change: impl Fn(&mut Usage),
    ) {
        let App { queue_user, queue, .. } = self.apps[key];
        change(&mut self.queue_users[queue_user].slices.grown_to(partition.index()).usage);
        self.along_path(queue, |queue| change(&mut queue.slices[partition.index()].usage));
    }
}
