//! Decides when starvation is looked for, and takes the census.

use super::analysis::{Analysis, Picture};
use super::ledger::{Account, Ledger};
use crate::scheduler::State;
use crate::slab::{Key, Slab};
use crate::{
    AppCensus, Census, Millis, PartitionId, QueueCensus, QueueId, Resources, Scheduler, Scope,
    Usage, UserCensus,
};

/// Up to this many containers are copied for every analysis; more, only once somebody has been found starved.
const FEW_CONTAINERS: usize = 500;

impl Scheduler {
    /// The starvation analysis, if one is due. Run it on any thread, and hand the result to [`Self::preempt`].
    ///
    /// Call it after [`Self::schedule`]. It costs next to nothing when none is due, and only one is out at a time.
    pub fn analysis(&mut self, now: Millis) -> Option<Analysis> {
        self.advance(now);
        let state = &mut self.state;
        let (now, settings) = (state.now, &state.books.settings);
        if !settings.preemption.enabled && state.booked.is_empty() || state.is_recovering() {
            return None;
        }
        let contested: Vec<PartitionId> =
            state.books.partitions().filter(|&partition| state.is_contested(partition)).collect();
        state
            .preemption
            .watched
            .iter_mut()
            .for_each(|(partition, is_unbroken)| *is_unbroken &= contested.contains(partition));
        let for_policy = now >= state.preemption.next_policy_look
            && !contested.is_empty()
            && self.preemptor.is_some();
        let for_bookings =
            now >= state.preemption.next_booking_look && !state.short_bookings().is_empty();
        if now >= state.preemption.next_booking_look && !for_bookings {
            state.preemption.shortfalls.clear();
        }
        if state.preemption.analysis_is_out || !(for_policy || for_bookings) {
            return None;
        }
        let after = |interval: Millis| now.saturating_add(interval.max(1));
        if for_policy {
            state.preemption.next_policy_look =
                after(settings.preemption.interval.unwrap_or(settings.update_interval));
        }
        if for_bookings {
            state.preemption.next_booking_look = after(settings.update_interval);
        }

        self.refresh(false);
        let mut pictures = Vec::new();
        for partition in self.state.books.partitions() {
            let for_policy = for_policy && contested.contains(&partition);
            let bookings = if partition == PartitionId::DEFAULT {
                self.state.short_bookings()
            } else {
                Vec::new()
            };
            if for_policy || !bookings.is_empty() {
                pictures.push(self.picture(partition, for_policy, bookings));
            }
        }
        let preemption = &mut self.state.preemption;
        preemption.analysis_is_out = true;
        Some(Analysis {
            preemptor: self.preemptor.take(),
            pictures,
            settings: self.state.books.settings.preemption.clone(),
            reloads: preemption.reloads,
            generation: preemption.generation,
        })
    }

    fn picture(
        &mut self,
        partition: PartitionId,
        for_policy: bool,
        bookings: Vec<QueueId>,
    ) -> Picture {
        let follows_a_gap =
            for_policy && self.state.preemption.watched.insert(partition, true) == Some(false);
        let state = &self.state;
        let (census, occupancy) = {
            let outlook = state.outlook(partition);
            let wants_occupancy = state.preemption.needs_occupancy
                || !bookings.is_empty()
                || state.containers.len() <= FEW_CONTAINERS;
            (
                self.census(partition, &outlook),
                wants_occupancy.then(|| self.occupancy(partition, &outlook)),
            )
        };
        if let Some(last) = occupancy.as_ref().and_then(|occupancy| occupancy.candidates.last()) {
            self.state.preemption.occupancy_cursor = last.node + 1;
        }
        Picture { census, occupancy, for_policy, follows_a_gap, bookings }
    }

    fn census(
        &self,
        partition: PartitionId,
        outlook: &Ledger<impl Fn(Account) -> Resources>,
    ) -> Census {
        let books = &self.state.books;
        // A hold that no victim backs is only a hope, so it counts as pending.
        let foreseen = |scope: Scope, usage: &Usage| {
            let charged = outlook.balance(Account::Scope(scope));
            let pending = &usage.pending + &usage.charged.saturating_sub(&charged).min(&usage.held);
            Usage { charged, pending, held: Resources::ZERO, holds: 0, ..usage.clone() }
        };
        let queues = table(&books.queues, |id, queue| {
            Some(QueueCensus {
                id,
                name: queue.name.clone(),
                spec: queue.spec.clone(),
                parent: queue.parent,
                children: queue.children.clone(),
                apps: queue.app_keys().filter(|&key| books.apps[key].active).collect(),
                usage: foreseen(Scope::Queue(id), queue.usage(partition)),
                max: queue.max(partition).clone(),
                shares: self.policy.shares(books, id, partition),
                last_turn: queue.last_turn(partition),
            })
        });
        let queue_users = table(&books.queue_users, |id, queue_user| {
            let limit = self.policy.user_limit(books, id, partition, false);
            Some(UserCensus {
                user: queue_user.user.clone(),
                usage: foreseen(Scope::QueueUser(id), queue_user.usage(partition)),
                limit,
                last_turn: queue_user.last_turn(partition),
            })
        });
        let apps = table(&books.apps, |key, app| {
            let (mut startable, mut next) = (Resources::ZERO, Resources::ZERO);
            for &key in app.asks.values() {
                let (ask, count) = (&self.state.asks[key], self.startable(key, partition));
                startable = &startable + &ask.size.times(count.into());
                if next.is_zero() {
                    next = ask.size.times(count.min(ask.unit()).into());
                }
            }
            app.active.then(|| AppCensus {
                key,
                id: app.id(),
                queue: app.queue,
                queue_user: app.queue_user,
                priority: app.priority(),
                arrival: app.arrival,
                was_booked: app.record.spec.reservation.is_some(),
                usage: foreseen(Scope::App(key), app.usage(partition)),
                startable,
                next,
                is_gang: app.job_spec().is_some_and(|job| job.gang),
            })
        });
        Census {
            now: self.state.now,
            partition,
            total: books.total(partition).clone(),
            types: books.types.count(),
            queues,
            queue_users,
            apps,
        }
    }
}

fn table<K: Key, T, R, const SLICED: bool>(
    slab: &Slab<K, T, SLICED>,
    row: impl Fn(K, &T) -> Option<R>,
) -> Vec<Option<R>> {
    (0..slab.bound()).map(K::from_index).map(|key| row(key, slab.get(key)?)).collect()
}

impl State {
    pub(crate) fn is_above_threshold(&self, partition: PartitionId) -> bool {
        let (settings, total) = (&self.books.settings, self.books.total(partition));
        let charged = &self.books.queues[QueueId::ROOT].usage(partition).charged;
        charged.dominant_share(&settings.counted(total)) > settings.preemption.utilisation_threshold
    }

    fn is_contested(&self, partition: PartitionId) -> bool {
        let usage = self.books.queues[QueueId::ROOT].usage(partition);
        self.books.settings.preemption.enabled
            && usage.waiting_containers() > 0
            && self.is_above_threshold(partition)
    }

    /// The leaves that are asking and do not have all that they booked.
    pub(super) fn short_bookings(&self) -> Vec<QueueId> {
        let is_short = |&id: &QueueId| {
            let queue = &self.books.queues[id];
            let usage = queue.usage(PartitionId::DEFAULT);
            let is_unmet = queue
                .spec
                .booking
                .as_ref()
                .is_some_and(|booking| !booking.amount.is_reached_by(&usage.allocated()));
            is_unmet && usage.waiting_containers() > 0
        };
        self.booked.iter().copied().filter(is_short).collect()
    }
}
