//! How queues and users have been served: whose turn it is, and what they have used of late.
//!
//! Both outlast the queue or the user's presence, or whoever submits one job after another would always be a newcomer.

use std::collections::HashMap;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::by_index::ByIndex;
use crate::locality::Fulfilled;
use crate::{App, AppKey, Books, Millis, PartitionId, QueueId, QueueUserId, Resources, Usage};

/// Queues and users that are remembered after they have gone. Past this, the less recent half is forgotten.
const MAX_DEPARTED: usize = 100_000;

/// When something was last served, in grants counted over the cluster; zero if it never was.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Turns {
    any: u64,
    /// Kept apart, so that a stream of small jobs does not cost their owner every turn at a device.
    device: u64,
}

impl Turns {
    pub(crate) fn both(turn: u64) -> Self {
        Self { any: turn, device: turn }
    }

    #[inline]
    fn take(&mut self, turn: u64, has_devices: bool) {
        self.any = turn;
        if has_devices {
            self.device = turn;
        }
    }

    #[inline]
    pub(crate) fn last(self, usage: &Usage) -> u64 {
        if usage.pending.has_devices() { self.device } else { self.any }
    }
}

/// Of one queue, or one user in a leaf, in one partition.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct History {
    pub(crate) turns: Turns,
    /// Its dominant share, averaged with a weight that halves with each half-life, up to `as_of`.
    pub(crate) past_use: f64,
    pub(crate) as_of: Millis,
}

impl History {
    /// Adds the time until `now`, for all of which it held `share`.
    pub(crate) fn age(&mut self, now: Millis, half_life: Millis, share: f64) {
        let kept = (-(now.saturating_sub(self.as_of) as f64) / half_life as f64).exp2();
        (self.past_use, self.as_of) = (self.past_use * kept + share * (1.0 - kept), now);
    }
}

/// A queue's full name, and a user's if it is they who are meant.
pub(crate) type Name = (Arc<str>, Option<Arc<str>>);

/// By partition.
pub(crate) type Histories = ByIndex<History>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Departed(pub(crate) HashMap<Name, Histories>);

impl Departed {
    pub(crate) fn remember(&mut self, name: Name, histories: Histories) {
        let recency =
            |histories: &Histories| histories.iter().map(|it| (it.as_of, it.turns.any)).max();
        if self.0.len() >= MAX_DEPARTED {
            let mut order: Vec<_> = self.0.values().map(recency).collect();
            let median = *order.select_nth_unstable(MAX_DEPARTED / 2).1;
            self.0.retain(|_, histories| recency(histories) > median);
        }
        self.0.insert(name, histories);
    }

    pub(crate) fn recall(&mut self, name: &Name) -> Histories {
        self.0.remove(name).unwrap_or_default()
    }
}

/// A queue, or a user in a leaf.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Party {
    Queue(QueueId),
    User(QueueUserId),
}

impl Books {
    /// A number higher than all before it.
    #[inline]
    pub(crate) fn next_turn(&mut self) -> u64 {
        self.turns += 1;
        self.turns
    }

    /// Charges a container to an application, its user and its queues, and sends them to the back of their equals.
    /// One that is adopted was not `granted` here, and does not count in the metrics.
    #[inline]
    pub(crate) fn serve(
        &mut self,
        key: AppKey,
        partition: PartitionId,
        size: &Resources,
        granted: Option<Fulfilled>,
        now: Millis,
    ) {
        self.count_time(key, now);
        let (turn, has_devices, at) = (self.next_turn(), size.has_devices(), partition.index());
        #[inline(always)]
        fn charge(usage: &mut Usage, size: &Resources) {
            usage.charged += size;
            usage.containers += 1;
        }
        let App { queue_user, queue, turns, usage, .. } = &mut self.apps[key];
        turns.take(turn, has_devices);
        charge(usage.grown_to(at), size);
        let (queue, user) = (*queue, self.queue_users[*queue_user].slices.grown_to(at));
        user.history.turns.take(turn, has_devices);
        charge(&mut user.usage, size);
        self.along_path(queue, |queue| {
            let slice = &mut queue.slices[at];
            slice.history.turns.take(turn, has_devices);
            charge(&mut slice.usage, size);
            if let Some(Fulfilled { landed, asked, .. }) = granted {
                queue.metrics.containers_allocated += 1;
                queue.metrics.locality.add(landed, asked, 1);
            }
        });
    }

    /// Takes a container's charge off again.
    #[inline]
    pub(crate) fn release(
        &mut self,
        key: AppKey,
        partition: PartitionId,
        size: &Resources,
        is_master: bool,
        now: Millis,
    ) {
        self.count_time(key, now);
        #[inline(always)]
        fn refund(usage: &mut Usage, size: &Resources, is_master: bool) {
            usage.charged -= size;
            usage.containers -= 1;
            if is_master {
                usage.masters -= size;
            }
        }
        let (App { queue_user, queue, usage, .. }, at) = (&mut self.apps[key], partition.index());
        refund(&mut usage[at], size, is_master);
        refund(&mut self.queue_users[*queue_user].slices[at].usage, size, is_master);
        let queue = *queue;
        self.along_path(queue, |queue| {
            refund(&mut queue.slices[at].usage, size, is_master);
            queue.metrics.containers_released += 1;
        });
    }

    #[inline]
    pub(crate) fn count_time(&mut self, key: AppKey, now: Millis) {
        self.apps[key].accrue(now);
        self.age_use_of(key, now);
    }

    /// An application's user and queues. The root has no siblings to be compared with.
    pub(crate) fn parties_of(&self, key: AppKey) -> SmallVec<[Party; 8]> {
        let app = &self.apps[key];
        let queues = self.path(app.queue).filter(|&id| id != QueueId::ROOT).map(Party::Queue);
        queues.chain([Party::User(app.queue_user)]).collect()
    }

    /// Brings the past use of an application's user and queues up to `now`.
    #[inline]
    pub(crate) fn age_use_of(&mut self, key: AppKey, now: Millis) {
        if self.half_life.is_some() {
            self.parties_of(key).into_iter().for_each(|party| self.age_use(party, now));
        }
    }

    pub(crate) fn age_use(&mut self, party: Party, now: Millis) {
        let Some(half_life) = self.half_life else { return };
        for partition in self.partitions() {
            let total = self.settings.counted(self.total(partition));
            let (history, usage) = self.history_mut(party, partition);
            history.age(now, half_life, usage.allocated().dominant_share(&total));
        }
    }

    pub(crate) fn history_mut(
        &mut self,
        party: Party,
        partition: PartitionId,
    ) -> (&mut History, &Usage) {
        match party {
            Party::Queue(id) => {
                let slice = &mut self.queues[id].slices[partition.index()];
                (&mut slice.history, &slice.usage)
            }
            Party::User(id) => {
                let slice = self.queue_users[id].slices.grown_to(partition.index());
                (&mut slice.history, &slice.usage)
            }
        }
    }

    pub(crate) fn name_of(&self, party: Party) -> Name {
        match party {
            Party::Queue(id) => (self.queues[id].name.clone(), None),
            Party::User(id) => {
                let queue_user = &self.queue_users[id];
                (self.queues[queue_user.queue].name.clone(), Some(queue_user.user.clone()))
            }
        }
    }

    pub(super) fn remember(&mut self, party: Party) {
        let histories: Histories =
            self.partitions().map(|it| *self.history_mut(party, it).0).collect();
        if histories.iter().any(|it| it.turns.any > 0 || it.past_use > 0.0) {
            let name = self.name_of(party);
            self.departed.remember(name, histories);
        }
    }

    pub(super) fn recall(&mut self, party: Party) {
        let name = self.name_of(party);
        for (partition, &history) in self.partitions().zip(self.departed.recall(&name).iter()) {
            *self.history_mut(party, partition).0 = history;
        }
    }
}
