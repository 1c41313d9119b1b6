//! Bookings go before the policy's preemptions, whose victims and room are otherwise spoken for until the kill.

use super::analysis::RESERVATION;
use crate::scheduler::State;
use crate::{PartitionId, QueueId, Resources, Scheduler};

impl Scheduler {
    /// Calls off the policy's preemptions if a booking has just found too little to take, and has it look again.
    ///
    /// It does so once for each shortfall, or a booking that nothing can help would keep the policy from ever preempting.
    pub(super) fn give_way_to_bookings(&mut self) {
        let state = &mut self.state;
        let shortfalls = state.shortfalls();
        let is_news = shortfalls.iter().any(|lack| !state.preemption.shortfalls.contains(lack));
        state.preemption.shortfalls = shortfalls;
        if is_news {
            self.call_off_policy_preemptions();
        }
    }

    pub(super) fn call_off_policy_preemptions(&mut self) {
        let state = &self.state;
        let in_the_way = state.holds.all.iter().filter(|(_, hold)| {
            state.asks[hold.ask].partition == PartitionId::DEFAULT
                && hold.eviction.as_ref().is_some_and(|eviction| eviction.cause != RESERVATION)
        });
        for hold in in_the_way.map(|(key, _)| key).collect::<Vec<_>>() {
            self.abandon_hold(hold);
            self.state.preemption.look_soon();
        }
    }
}

impl State {
    /// What each booking that asks for more will still lack once the preemptions for bookings are done.
    fn shortfalls(&self) -> Vec<(QueueId, Resources)> {
        let shortfall = |leaf: QueueId| {
            let queue = &self.books.queues[leaf];
            let usage = queue.usage(PartitionId::DEFAULT);
            let (mut foreseen, mut wanted) = (usage.allocated(), usage.waiting_containers());
            let asks = queue.app_keys().flat_map(|app| self.books.apps[app].asks.values());
            for ask in asks.map(|&ask| &self.asks[ask]) {
                let evictions =
                    ask.holds.iter().filter_map(|&hold| self.holds.all[hold].eviction.as_ref());
                let coming =
                    evictions.filter(|eviction| eviction.cause == RESERVATION).count() as u64;
                foreseen += &ask.size.times(coming);
                wanted = wanted.saturating_sub(coming);
            }
            let booked = &queue.spec.booking.as_ref()?.amount;
            (wanted > 0 && !booked.is_reached_by(&foreseen))
                .then(|| (leaf, booked.saturating_sub(&foreseen)))
        };
        self.short_bookings().into_iter().filter_map(shortfall).collect()
    }
}
