//! Offers that wait until the walk down the rankings comes to a queue.
//!
//! Waking an ask changes nothing above the first of its queues that is in line for the same shape already. So it can be
//! put off until that queue's turn at no cost to the order, and by then the node is usually gone.

use smallvec::SmallVec;

use crate::{AskKey, NodeKey, QueueId};

/// For one queue. It bounds the lists while rounds keep running out of budget.
const MAX_OFFERS: usize = 4096;

type Offer = (NodeKey, AskKey);

#[derive(Clone, Debug, Default)]
pub(super) struct Deferred {
    by_queue: Vec<Pending>,
    /// Those that have had offers since [`Self::next_queue`] last came to them.
    queues: Vec<QueueId>,
}

#[derive(Clone, Debug, Default)]
struct Pending {
    offers: Vec<Offer>,
    is_listed: bool,
}

impl Deferred {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.queues.is_empty()
    }

    /// Returns false if the queue has too many.
    #[inline]
    pub(super) fn add(&mut self, queue: QueueId, offer: Offer) -> bool {
        if self.by_queue.len() <= queue.index() {
            self.by_queue.resize_with(queue.index() + 1, Pending::default);
        }
        let pending = &mut self.by_queue[queue.index()];
        if !std::mem::replace(&mut pending.is_listed, true) {
            self.queues.push(queue);
        }
        let has_room = pending.offers.len() < MAX_OFFERS;
        pending.offers.extend(has_room.then_some(offer));
        has_room
    }

    /// Takes a queue's offers of one node.
    #[inline]
    pub(super) fn take(&mut self, queue: QueueId) -> Option<(NodeKey, SmallVec<[AskKey; 8]>)> {
        let offers = &mut self.by_queue.get_mut(queue.index())?.offers;
        let &(node, _) = offers.last()?;
        let of_node = std::iter::from_fn(|| offers.pop_if(|offer| offer.0 == node));
        Some((node, of_node.map(|(_, ask)| ask).collect()))
    }

    pub(super) fn next_queue(&mut self) -> Option<QueueId> {
        let queue = self.queues.pop()?;
        self.by_queue[queue.index()].is_listed = false;
        Some(queue)
    }
}
