//! One user's presence in one leaf.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{History, NO_USAGE, Party};
use crate::by_index::ByIndex;
use crate::ranking::Ranking;
use crate::{AppCounts, AppKey, Books, PartitionId, PriorityGroupKey, QueueId, QueueUserId, Usage};

#[derive(Clone, Debug, Default)]
pub(crate) struct QueueUserSlice {
    pub(crate) usage: Usage,
    pub(crate) history: History,
    /// Asks with something pending, other than for masters.
    pub(crate) open_asks: u32,
}

#[derive(Clone, Debug)]
pub struct QueueUser {
    /// By partition; grows on demand.
    pub(crate) slices: ByIndex<QueueUserSlice>,
    pub(crate) queue: QueueId,
    pub(crate) counts: AppCounts,
    pub(crate) priority_groups: SmallVec<[PriorityGroupKey; 2]>,
    pub(crate) user: Arc<str>,
}

/// A user's applications of one priority. Where users share a leaf, these stand in its ranking as one.
#[derive(Clone, Debug)]
pub(crate) struct PriorityGroup {
    pub(crate) queue_user: QueueUserId,
    pub(crate) priority: i32,
    /// By lane; grows on demand.
    pub(crate) rankings: ByIndex<Ranking>,
    apps: u32,
}

impl QueueUser {
    pub fn user(&self) -> &str {
        &self.user
    }

    #[inline]
    pub fn queue(&self) -> QueueId {
        self.queue
    }

    #[inline]
    pub fn apps(&self) -> AppCounts {
        self.counts
    }

    #[inline]
    pub fn usage(&self, partition: PartitionId) -> &Usage {
        self.slices.get(partition.index()).map_or(&NO_USAGE, |slice| &slice.usage)
    }

    /// As [`Queue::last_turn`](crate::Queue::last_turn).
    #[inline]
    pub fn last_turn(&self, partition: PartitionId) -> u64 {
        self.slices.get(partition.index()).map_or(0, |it| it.history.turns.last(&it.usage))
    }

    /// As [`Queue::past_use`](crate::Queue::past_use).
    #[inline]
    pub fn past_use(&self, partition: PartitionId) -> f64 {
        self.slices.get(partition.index()).map_or(0.0, |slice| slice.history.past_use)
    }

    /// Whether it has pending asks other than for masters.
    #[inline]
    pub fn is_asking(&self, partition: PartitionId) -> bool {
        self.slices.get(partition.index()).is_some_and(|slice| slice.open_asks > 0)
    }
}

impl Books {
    pub(crate) fn ensure_queue_user(&mut self, queue: QueueId, user: &str) -> QueueUserId {
        self.queues[queue].queue_user(user).unwrap_or_else(|| {
            let user: Arc<str> = user.into();
            let queue_user = QueueUser {
                slices: ByIndex::default(),
                queue,
                counts: AppCounts::default(),
                priority_groups: SmallVec::new(),
                user: user.clone(),
            };
            let id = self.queue_users.insert(queue_user);
            self.queue_users_of.entry(user.clone()).or_default().push(id);
            self.queues[queue].queue_users.insert(user, id);
            self.recall(Party::User(id));
            id
        })
    }

    pub(crate) fn drop_queue_user_if_idle(&mut self, id: QueueUserId) {
        if self.queue_users[id].counts.live == 0 {
            self.remember(Party::User(id));
            let queue_user = self.queue_users.remove(id);
            self.queues[queue_user.queue].queue_users.remove(&queue_user.user);
            let others =
                self.queue_users_of.get_mut(&queue_user.user).expect("a user is listed by name");
            others.retain(|&other| other != id);
            if others.is_empty() {
                self.queue_users_of.remove(&queue_user.user);
            }
        }
    }

    /// Puts an application that is in no ranking into the priority group of its user and priority.
    pub(crate) fn join_priority_group(&mut self, key: AppKey) {
        let app = &mut self.apps[key];
        let (queue_user, priority) = (app.queue_user, app.priority());
        let priority_groups = &mut self.queue_users[queue_user].priority_groups;
        let known = priority_groups
            .iter()
            .copied()
            .find(|&it| self.priority_groups[it].priority == priority);
        app.priority_group = known.unwrap_or_else(|| {
            let new = self.priority_groups.insert(PriorityGroup {
                queue_user,
                priority,
                rankings: ByIndex::default(),
                apps: 0,
            });
            priority_groups.push(new);
            new
        });
        self.priority_groups[app.priority_group].apps += 1;
    }

    pub(crate) fn leave_priority_group(&mut self, key: AppKey) {
        let priority_group = self.apps[key].priority_group;
        self.priority_groups[priority_group].apps -= 1;
        if self.priority_groups[priority_group].apps == 0 {
            let queue_user = self.priority_groups.remove(priority_group).queue_user;
            self.queue_users[queue_user].priority_groups.retain(|other| *other != priority_group);
        }
    }

    /// Makes the same change to the counts of a user and its queues.
    pub(crate) fn change_counts(
        &mut self,
        queue_user: QueueUserId,
        change: impl Fn(&mut AppCounts),
    ) {
        change(&mut self.queue_users[queue_user].counts);
        self.along_path(self.queue_users[queue_user].queue, |queue| change(&mut queue.counts));
    }

    pub(crate) fn count_open_ask(&mut self, id: QueueUserId, partition: PartitionId, opened: bool) {
        let queue_user = &mut self.queue_users[id];
        let open_asks = &mut queue_user.slices.grown_to(partition.index()).open_asks;
        let asking_queue_users =
            &mut self.queues[queue_user.queue].slices[partition.index()].asking_queue_users;
        if opened {
            *asking_queue_users += u32::from(*open_asks == 0);
            *open_asks += 1;
        } else {
            *open_asks -= 1;
            *asking_queue_users -= u32::from(*open_asks == 0);
        }
    }
}
