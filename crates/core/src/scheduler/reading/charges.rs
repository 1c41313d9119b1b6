//! What goes into the accounts: each container once it has ended, and each application's wait for its first.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::scheduler::{Phase, State};
use crate::{AppKey, Millis, Resources, Scheduler};

#[derive(Clone, Debug, PartialEq)]
pub struct Charge {
    pub user: Arc<str>,
    pub queue: Arc<str>,
    pub from: Millis,
    pub until: Millis,
    pub item: ChargeItem,
}

#[derive(Clone, Debug, PartialEq)]
pub enum ChargeItem {
    Container {
        size: Resources,
        was_preempted: bool,
    },
    /// A container's time up to a change of its size. The container is counted when it ends.
    BeforeResize {
        size: Resources,
    },
    FirstWait,
}

/// The containers of one user in one queue that are still held, and were granted in one period.
#[derive(Clone, Debug, Default)]
pub struct OpenCharge {
    pub user: Arc<str>,
    pub queue: Arc<str>,
    /// The end of that period, or now.
    pub since: Millis,
    /// Each container's size times how long it had been held by then.
    pub resource_millis: Resources,
    pub size: Resources,
    pub containers: u64,
}

impl Scheduler {
    /// Appends the charges that have arisen since the last call. None is kept before the first.
    pub fn take_charges(&mut self, into: &mut Vec<Charge>) {
        into.append(self.state.charges.get_or_insert_default());
    }

    /// What is not charged yet. Periods begin at the multiples of `period`.
    pub fn open_charges(&self, now: Millis, period: Millis) -> Vec<OpenCharge> {
        let (state, books) = (&self.state, &self.state.books);
        let mut open = FxHashMap::<_, OpenCharge>::default();
        for (_, live) in state.containers.iter() {
            if let Phase::Granted { .. } = live.phase {
                continue;
            }
            let app = &books.apps[live.app];
            let since = ((live.sized / period + 1) * period).min(now.max(live.sized));
            let charge = open.entry((app.queue_user, since)).or_insert_with(|| OpenCharge {
                user: books.queue_users[app.queue_user].user.clone(),
                queue: app.record.queue.clone(),
                since,
                ..OpenCharge::default()
            });
            charge.resource_millis += &live.size.times(since - live.sized);
            charge.size += &live.size;
            charge.containers += 1;
        }
        open.into_values().collect()
    }
}

impl State {
    /// From then until the present end.
    #[inline]
    pub(crate) fn charge(&mut self, key: AppKey, from: Millis, item: impl FnOnce() -> ChargeItem) {
        let until = self.end_time().max(from);
        if let Some(charges) = &mut self.charges {
            let app = &self.books.apps[key];
            let user = self.books.queue_users[app.queue_user].user.clone();
            charges.push(Charge {
                user,
                queue: app.record.queue.clone(),
                from,
                until,
                item: item(),
            });
        }
    }
}
