//! Store, then answer: the one place where anything leaves the scheduler thread.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use warpline_metrics::Timing;

use crate::Event;
use crate::error::Result;
use crate::link::{NodeLink, Order};
use crate::parts::{Answer, Outgoing};
use crate::state::{Shared, State};

/// In a pair, what changes nothing is answered at once for this long after the log last confirmed the lock.
const TRUSTED_FOR: Duration = Duration::from_millis(500);

impl Outgoing {
    pub(crate) fn order(&mut self, node: &Arc<NodeLink>, order: Order) {
        self.orders.push((Arc::clone(node), order));
    }

    pub(crate) fn reply<T: Send + 'static>(&mut self, answer: Answer<T>, outcome: Result<T>) {
        self.replies.push(Box::new(move || drop(answer.send(outcome))));
    }

    /// Builds the event only if somebody listens.
    pub(crate) fn event(&mut self, shared: &Shared, event: impl FnOnce() -> Event) {
        if shared.events.receiver_count() > 0 {
            self.events.push(event());
        }
    }

    fn is_empty(&self) -> bool {
        self.orders.is_empty() && self.events.is_empty() && self.replies.is_empty()
    }

    /// Grants and orders store nothing, yet a member that has lost the lock must not send them.
    fn needs_confirming(&self, shared: &Shared) -> bool {
        let decides = self.grants || !self.orders.is_empty();
        shared.store.unconfirmed_for().is_some_and(|time| decides || time > TRUSTED_FOR)
    }

    /// Replies go last, so that whoever has an answer finds its consequences in place.
    fn send(self, shared: &Shared) {
        self.orders.into_iter().for_each(|(node, order)| node.deliver(order));
        self.events.into_iter().for_each(|event| drop(shared.events.send(event)));
        self.replies.into_iter().for_each(|reply| reply());
    }
}

impl State {
    /// Sends this turn's output once its records, and all earlier ones, are on the disk.
    pub(crate) fn release(&mut self) {
        let stores = !self.records.is_empty();
        if !stores && self.outgoing.is_empty() {
            return;
        }
        let (outgoing, records) =
            (std::mem::take(&mut self.outgoing), std::mem::take(&mut self.records));
        if self.shared.has_failed() {
            return;
        }
        let is_next = self.shared.released.load(Ordering::Acquire) == self.submitted;
        if !stores && is_next && !outgoing.needs_confirming(&self.shared) {
            return outgoing.send(&self.shared);
        }
        self.submitted += 1;
        let (shared, number) = (Arc::clone(&self.shared), self.submitted);
        shared.published().unsynced.push_back(Instant::now());
        self.shared.store.submit(records, move |outcome| {
            if let Err(error) = outcome {
                shared.failure.send_modify(|first| _ = first.get_or_insert(error));
            }
            if shared.has_failed() {
                return;
            }
            let mut published = shared.published();
            if let Some(since) = published.unsynced.pop_front().filter(|_| stores) {
                published.stats.timings.record(Timing::Sync, since.elapsed());
            }
            drop(published);
            outgoing.send(&shared);
            shared.released.store(number, Ordering::Release);
        });
    }
}
