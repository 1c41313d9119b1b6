//! Room that bookings will need. It is lent meanwhile, but not to work that could not give it back.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::ask::{Ask, Purpose};
use crate::nodes::Node;
use crate::scheduler::State;
use crate::{
    App, AskKey, Blocked, Limit, Millis, NodeKey, PartitionId, Queue, QueueId, Resources,
    Scheduler, Setting,
};

/// What all plans together have booked from now on.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct BookedAhead {
    /// For each queue with a plan at or below it, by name: each moment at which more of some type is
    /// booked there than at any before it, with the most so far.
    pub peaks: BTreeMap<Arc<str>, Vec<(Millis, Resources)>>,
    /// The next few groups of containers to start: when, the size of each, and how many.
    pub next: Vec<(Millis, Resources, u64)>,
}

/// The room under one queue's maximum that no booking can take back.
#[derive(Clone, Debug, Default)]
pub struct Unpreemptable {
    pub queue: Arc<str>,
    pub max: Resources,
    /// Each part with the time by which it is free.
    pub work: Vec<(Millis, Resources)>,
}

/// By node: the room that the next bookings are expected to take there, and from when.
pub(crate) type Earmarks = BTreeMap<NodeKey, (Millis, Resources)>;

impl Scheduler {
    pub fn set_booked_ahead(&mut self, now: Millis, ahead: BookedAhead) {
        self.advance(now);
        self.state.stale |= self.state.booked_ahead.peaks != ahead.peaks;
        (self.state.booked_ahead, self.state.earmarks) = (ahead, None);
        self.state.holds.limits_eased = true;
    }

    /// For each queue that has such work at or below it.
    pub fn unpreemptable_work(&mut self) -> Vec<Unpreemptable> {
        self.settle();
        let (state, partition) = (&self.state, PartitionId::DEFAULT);
        let mut under = BTreeMap::<QueueId, Vec<_>>::new();
        for leaf in state.unpreemptable_leaves() {
            let queue = &state.books.queues[leaf];
            let mut work = vec![(Millis::MAX, queue.usage(partition).held.clone())];
            let apps = queue.app_keys().map(|key| &state.books.apps[key]);
            for app in apps.filter(|app| app.record.spec.reservation.is_none()) {
                let containers = app.containers.iter().map(|&key| &state.containers[key]);
                let unlabelled =
                    containers.filter(|live| state.nodes.all[live.node].partition == partition);
                work.extend(
                    unlabelled
                        .map(|live| (state.latest_end(live).min(last_day(app)), live.size.clone())),
                );
            }
            state
                .books
                .path(leaf)
                .for_each(|id| under.entry(id).or_default().extend_from_slice(&work));
        }
        let describe = |(id, work)| {
            let queue: &Queue = &state.books.queues[id];
            Unpreemptable { queue: queue.name.clone(), max: queue.max(partition).clone(), work }
        };
        under.into_iter().map(describe).collect()
    }
}

fn last_day(app: &App) -> Millis {
    app.record.expires.unwrap_or(Millis::MAX)
}

impl State {
    /// What runs in a booking gives way to the other bookings of its plan, whatever its queue says.
    fn resists_bookings(&self, leaf: QueueId) -> bool {
        let queues = &self.books.queues;
        queues[leaf].spec.booking.is_none()
            && self.books.path(leaf).any(|id| !queues[id].spec.preemptable)
    }

    /// Whether the verdict on a claim in this leaf turns on how long its work may run.
    #[inline]
    pub(crate) fn minds_booked_room(&self, leaf: QueueId) -> bool {
        !self.booked_ahead.peaks.is_empty() && self.resists_bookings(leaf)
    }

    fn unpreemptable_leaves(&self) -> impl Iterator<Item = QueueId> {
        let busy =
            self.books.queues.iter().filter(|(_, queue)| queue.is_leaf && queue.counts.live > 0);
        busy.map(|(id, _)| id).filter(|&leaf| self.resists_bookings(leaf))
    }

    /// Until when a container that the ask got now might run.
    fn would_last_until(&self, ask: &Ask) -> Millis {
        let limit = self.now.saturating_add(ask.time_limit.unwrap_or(Millis::MAX));
        limit.min(last_day(&self.books.apps[ask.app]))
    }

    /// Refuses work that cannot be preempted if it might still have room that is booked when that is needed.
    #[inline]
    pub(crate) fn check_booked_room(&self, key: AskKey, size: &Resources) -> Result<(), Blocked> {
        if self.booked_ahead.peaks.is_empty() {
            return Ok(());
        }
        let (ask, partition) = (&self.asks[key], PartitionId::DEFAULT);
        let (leaf, end) = (self.books.apps[ask.app].queue, self.would_last_until(ask));
        if ask.partition != partition || !self.resists_bookings(leaf) {
            return Ok(());
        }
        let own_holds = ask.size.times(ask.holds.len() as u64);
        self.books.path(leaf).try_for_each(|id| {
            let queue = &self.books.queues[id];
            let peaks = self.booked_ahead.peaks.get(&queue.name).into_iter().flatten();
            let Some((_, booked)) = peaks.rev().find(|(from, _)| *from < end) else {
                return Ok(());
            };
            let leaves = self
                .unpreemptable_leaves()
                .filter(|&other| self.books.path(other).any(|it| it == id));
            let charged = leaves.map(|other| &self.books.queues[other].usage(partition).charged);
            let used =
                charged.fold(Resources::ZERO, |sum, part| &sum + part).saturating_sub(&own_holds);
            let unbooked = queue.max(partition).zip_with(booked, |max, booked| match booked {
                0 => Resources::UNLIMITED,
                _ => max.saturating_sub(booked),
            });
            Limit::check(leaf, Setting::Preemptable, size, &used, &unbooked)
                .map_err(Blocked::BookedRoom)
        })
    }

    /// Says so if the ask waits like any other because its booking is used up.
    pub(crate) fn beyond_booking(&self, key: AskKey) -> Option<Blocked> {
        let (ask, partition) = (&self.asks[key], PartitionId::DEFAULT);
        let leaf = self.books.apps[ask.app].queue;
        let queue = &self.books.queues[leaf];
        let (booked, used) =
            (&queue.spec.booking.as_ref()?.amount, queue.usage(partition).allocated());
        let (resource, _) = booked.iter().find(|&(index, amount)| used.get(index) >= amount)?;
        let option =
            ["reserve --memory", "reserve --vcores", "reserve --resource"][resource.min(2)];
        let limit = Limit::new(leaf, Setting::Other(option), resource, &ask.size, &used, booked);
        (ask.partition == partition).then_some(Blocked::BeyondBooking(limit))
    }

    /// Whether the ask is for runs whose time limit reaches into the next booking.
    #[inline]
    pub(crate) fn outlasts_a_booking(&self, ask: &Ask) -> bool {
        self.booked_ahead.next.first().is_some_and(|(start, ..)| {
            ask.purpose == Purpose::Run
                && ask.time_limit.is_some()
                && *start < self.would_last_until(ask)
                && self.books.queues[self.books.apps[ask.app].queue].spec.booking.is_none()
        })
    }

    /// Works out the earmarks, if the ask has to mind them.
    #[inline]
    pub(crate) fn earmark_against(&mut self, key: AskKey) {
        if self.earmarks.is_none() && self.outlasts_a_booking(&self.asks[key]) {
            self.earmarks = Some(self.earmark());
        }
    }

    /// What such runs can take of a node's room and leave the next bookings theirs.
    pub(crate) fn clear_of_bookings(&self, ask: &Ask, key: NodeKey, room: &Resources) -> Resources {
        let needed = self.earmarks.as_ref().and_then(|earmarks| earmarks.get(&key));
        match needed.filter(|(from, _)| *from < self.would_last_until(ask)) {
            Some((from, booked)) => {
                self.free_at(&self.nodes.all[key], *from).saturating_sub(booked).min(room)
            }
            None => room.clone(),
        }
    }

    /// A node on which such a run leaves the next bookings their room.
    pub(crate) fn node_clear_of_bookings(
        &mut self,
        key: AskKey,
        partition: PartitionId,
    ) -> Option<NodeKey> {
        self.earmark_against(key);
        let ask = &self.asks[key];
        let level = self.level(ask);
        let mut fitting = self.nodes.free_indexes[partition.index()].fitting(&ask.size);
        let clear = fitting.find(|&(node, room)| {
            self.accepts(ask, &self.nodes.all[node], level)
                && self.mistrust(ask, node) == 0
                && ask.size.fits_in(&self.clear_of_bookings(ask, node, room))
        });
        clear.map(|(node, _)| node)
    }

    /// Plans count totals, so this only guesses at nodes: as few as will do, of those that are emptiest by then.
    fn earmark(&self) -> Earmarks {
        let mut earmarks = Earmarks::new();
        for (start, size, count) in &self.booked_ahead.next {
            let usable = (self.nodes.all.iter())
                .filter(|(_, node)| node.is_responsive() && node.partition == PartitionId::DEFAULT);
            let room_for = |(key, node)| {
                let taken = earmarks.get(&key).map_or(&Resources::ZERO, |(_, room)| room).clone();
                (Reverse(size.times_in(&self.free_at(node, *start).saturating_sub(&taken))), key)
            };
            let mut nodes: Vec<_> = usable.map(room_for).collect();
            nodes.sort_unstable();
            let mut left = *count;
            for (Reverse(fit), key) in nodes {
                let here = fit.min(left);
                if here == 0 {
                    break;
                }
                earmarks.entry(key).or_insert((*start, Resources::ZERO)).1 += &size.times(here);
                left -= here;
            }
        }
        earmarks
    }

    /// What the node has, less the containers that may still run at that time.
    fn free_at(&self, node: &Node, time: Millis) -> Resources {
        let staying = node
            .containers
            .iter()
            .map(|&key| &self.containers[key])
            .filter(|live| live.limit_at > time);
        staying.fold(node.limit.clone(), |free, live| free.saturating_sub(&live.size))
    }
}
