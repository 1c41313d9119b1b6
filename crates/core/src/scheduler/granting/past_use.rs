//! Keeps past use up to date, and has it stored.

use std::sync::Arc;

use crate::books::{History, Party};
use crate::by_index::ByIndex;
use crate::scheduler::State;
use crate::{AppKey, Effect, Millis, PartitionId, PastUse, QueueId, Scheduler};

/// Ranks lag behind past use by no more than this, or a hundredth of the half-life.
const LONGEST_LAG: Millis = 60_000;
/// Less than this fraction of a partition is forgotten at a restart.
const NEGLIGIBLE: f64 = 1e-6;

impl Scheduler {
    /// Puts back what was stored. Returns false if it no longer counts, and may be deleted.
    pub fn restore_past_use(&mut self, now: Millis, record: PastUse) -> bool {
        self.advance(now);
        let PastUse { queue, user, label, share, as_of } = record;
        let state = &mut self.state;
        // Under another policy it is kept as it is, for the day that it counts again.
        let Some(half_life) = state.books.half_life else { return true };
        let mut past = History { past_use: share, as_of, ..Default::default() };
        past.age(state.now, half_life, 0.0);
        let partition = state.books.partition_of(&label);
        let Some(partition) = partition.filter(|_| past.past_use >= NEGLIGIBLE) else {
            return false;
        };
        let party = state.books.by_full_name(&queue).and_then(|id| match &user {
            Some(user) => state.books.queues[id].queue_user(user).map(Party::User),
            None => Some(Party::Queue(id)),
        });
        let history = match party {
            Some(party) => state.books.history_mut(party, partition).0,
            None => {
                state.books.departed.0.entry((queue, user)).or_default().grown_to(partition.index())
            }
        };
        (history.past_use, history.as_of) = (past.past_use, past.as_of);
        state.stale = true;
        true
    }
}

impl State {
    /// Follows a reload. Use counts from the moment at which there is a half-life.
    pub(crate) fn set_half_life(&mut self, half_life: Option<Millis>) {
        let half_life = half_life.filter(|&time| time > 0);
        let before = std::mem::replace(&mut self.books.half_life, half_life);
        if before.is_some() == half_life.is_some() {
            return;
        }
        let now = self.now;
        let reset = |it: &mut History| (it.past_use, it.as_of) = (0.0, now);
        self.books.departed.0.values_mut().flat_map(ByIndex::iter_mut).for_each(reset);
        for party in self.parties() {
            self.books.partitions().for_each(|it| reset(self.books.history_mut(party, it).0));
        }
    }

    /// When [`Self::age_past_use`] next has work that must be stored.
    pub(crate) fn ageing_deadline(&self) -> Option<Millis> {
        self.books.half_life.filter(|_| self.containers.len() > 0).map(|_| self.next_ageing)
    }

    #[inline]
    pub(crate) fn age_past_use(&mut self) {
        let Some(half_life) = self.books.half_life.filter(|_| self.next_ageing <= self.now) else {
            return;
        };
        let lag = (half_life / 100).min(LONGEST_LAG).max(self.books.settings.update_interval);
        self.next_ageing = self.now.saturating_add(lag.max(1));
        for party in self.parties() {
            self.books.age_use(party, self.now);
            for partition in self.books.partitions() {
                if self.books.history_mut(party, partition).1.containers > 0 {
                    self.store_past_use(party, partition);
                }
            }
        }
        self.stale = true;
    }

    /// For an application that leaves its queue.
    pub(crate) fn store_past_use_of(&mut self, key: AppKey) {
        if self.books.half_life.is_none() {
            return;
        }
        self.books.age_use_of(key, self.now);
        for party in self.books.parties_of(key) {
            self.books.partitions().for_each(|partition| self.store_past_use(party, partition));
        }
    }

    fn store_past_use(&mut self, party: Party, partition: PartitionId) {
        let history = *self.books.history_mut(party, partition).0;
        if history.past_use > 0.0 {
            let (queue, user) = self.books.name_of(party);
            let label = Arc::clone(&self.books.partitions[partition.index()].label);
            let record =
                PastUse { queue, user, label, share: history.past_use, as_of: history.as_of };
            self.effects.push(Effect::PastUseChanged(Box::new(record)));
        }
    }

    fn parties(&self) -> Vec<Party> {
        let queues = self.books.queues().map(|(id, _)| id).filter(|&id| id != QueueId::ROOT);
        let users = self.books.queue_users.iter().map(|(id, _)| Party::User(id));
        queues.map(Party::Queue).chain(users).collect()
    }
}
