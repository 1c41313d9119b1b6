//! Masters that fill the nodes, or a queue's maximum, and all wait for room for their tasks.
//!
//! A master's share is checked only when it starts, so this comes about once nodes are lost or more leaves are active.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::sizes::can_hold;
use crate::ask::Purpose;
use crate::books::GaveWay;
use crate::ranking::Lane;
use crate::scheduler::{Live, State};
use crate::{
    App, AppId, AskKey, Locality, Millis, PartitionId, QueueId, Resources, Role, Scheduler,
};

const CAUSE: &str = "tasks";
/// The newest masters that are considered, and the oldest applications that they might give way to.
const MAX_CONSIDERED: usize = 64;

#[derive(Clone, Debug, Default)]
pub(crate) struct Deadlocks {
    /// Since when each queue has had nothing but masters, and more has been asked for.
    since: BTreeMap<(PartitionId, QueueId), Millis>,
    /// Applications whose masters have given way.
    kept_out: Vec<AppId>,
}

impl Deadlocks {
    pub(crate) fn keeps_any_out(&self) -> bool {
        !self.kept_out.is_empty()
    }
}

impl Scheduler {
    /// Has masters give way where a deadlock has lasted as long as a warning of preemption does, and lets earlier ones back.
    pub(crate) fn relieve_deadlocks(&mut self) {
        self.let_back_in();
        let (now, patience) = (self.state.now, self.state.books.settings.preemption.kill_after);
        let before = std::mem::take(&mut self.state.deadlocks.since);
        for place in self.state.deadlocked() {
            let mut since = before.get(&place).copied().unwrap_or(now);
            if now - since >= patience {
                since = now;
                self.relieve(place.0, place.1);
            }
            self.state.deadlocks.since.insert(place, since);
        }
    }

    /// A master that came back sooner would take the room again, since a leaf's first may always start.
    fn let_back_in(&mut self) {
        for id in std::mem::take(&mut self.state.deadlocks.kept_out) {
            let state = &mut self.state;
            let Ok(key) = state.app_key(id) else { continue };
            let Some(GaveWay { to, partition, nodes }) = state.books.apps[key].gave_way else {
                continue;
            };
            let other = state.app_key(to).ok().map(|other| &state.books.apps[other]);
            let is_needed = other
                .is_some_and(|other| state.waiting_tasks(other, partition).is_some())
                && state.books.partitions[partition.index()].usable_nodes <= nodes;
            if is_needed {
                state.deadlocks.kept_out.push(id);
            } else {
                state.books.apps[key].gave_way = None;
                self.resume_attempt(key);
            }
        }
    }

    fn relieve(&mut self, partition: PartitionId, scope: QueueId) {
        let Some((ask, doomed)) = self.plan_relief(partition, scope) else { return };
        let winner = self.state.asks[ask].app;
        let nodes = self.state.books.partitions[partition.index()].usable_nodes;
        let gave_way = GaveWay { to: self.state.books.apps[winner].id(), partition, nodes };
        for master in doomed {
            self.state.books.apps[master.app].gave_way = Some(gave_way);
            self.state.deadlocks.kept_out.push(master.id.app());
            self.kill_for(master.id, winner, CAUSE);
        }
        // Before another master takes the room.
        self.settle();
        self.catch_up();
        if self.state.asks[ask].pending > 0 {
            self.try_ask(ask, Lane::own(partition), false);
        }
    }

    /// The ask of the oldest application that can be helped, and the fewest of the newest masters that must go for it.
    fn plan_relief(&self, partition: PartitionId, scope: QueueId) -> Option<(AskKey, Vec<Live>)> {
        let (state, books) = (&self.state, &self.state.books);
        let app_of = |master: &Live| &books.apps[master.app];
        let is_in_the_way = |live: &&Live| {
            live.role == Role::Master
                && state.nodes.all[live.node].partition == partition
                && books.path(app_of(live).queue).any(|id| id == scope)
        };
        let mut masters: Vec<&Live> =
            state.containers.iter().map(|it| it.1).filter(is_in_the_way).collect();
        masters.sort_by_key(|master| Reverse((master.granted, app_of(master).arrival)));
        let waits = |master: &Live| state.waiting_tasks(app_of(master), partition);
        // If one does not wait it may yet end, so only those beyond their share go.
        let all_wait = masters.iter().all(|master| waits(master).is_some());
        let waiters =
            masters.iter().enumerate().rev().filter_map(|(at, it)| Some((at, waits(it)?)));
        waiters.take(MAX_CONSIDERED).find_map(|(at, ask)| {
            let may_go = |it: &&&Live| {
                books.path(app_of(it).queue).all(|id| books.queues[id].spec.preemptable)
            };
            let (mut beyond, mut within) = (Vec::new(), Vec::new());
            for &master in masters[..at].iter().filter(may_go).take(MAX_CONSIDERED) {
                let leaf = app_of(master).queue;
                let left = state.masters_left(leaf, partition, &beyond);
                let limit = self.policy.shares(books, leaf, partition).master_limit;
                let is_beyond = limit.is_some_and(|it| !books.settings.counted(&left).fits_in(&it));
                if is_beyond { &mut beyond } else { &mut within }.push(master);
            }
            beyond.extend(within.into_iter().filter(|_| all_wait));
            let enough =
                (0..=beyond.len()).find(|&count| state.fits_without(ask, &beyond[..count]))?;
            beyond.truncate(enough);
            for spared in (0..enough).rev() {
                let master = beyond.remove(spared);
                if !state.fits_without(ask, &beyond) {
                    beyond.insert(spared, master);
                }
            }
            (enough > 0).then(|| (ask, beyond.into_iter().cloned().collect()))
        })
    }
}

impl State {
    fn deadlocked(&self) -> Vec<(PartitionId, QueueId)> {
        let books = &self.books;
        let has_masters =
            |&it: &PartitionId| !books.queues[QueueId::ROOT].usage(it).masters.is_zero();
        let deadlocked_in = |partition: PartitionId| {
            let deadlocked = books.queues().filter(move |(id, queue)| {
                let (slice, usage) = (&queue.slices[partition.index()], queue.usage(partition));
                (*id == QueueId::ROOT || slice.ceiling.is_some())
                    && usage.waiting_containers() > 0
                    && usage.containers > 1
                    && usage.masters == usage.allocated()
            });
            deadlocked.map(move |(id, _)| (partition, id))
        };
        books.partitions().filter(has_masters).flat_map(deadlocked_in).collect()
    }

    /// The application's first ask for tasks in the partition.
    fn waiting_tasks(&self, app: &App, partition: PartitionId) -> Option<AskKey> {
        app.asks.values().copied().find(|&key| {
            let ask = &self.asks[key];
            ask.purpose == Purpose::Task && ask.partition == partition && ask.count > 0
        })
    }

    fn masters_left(&self, queue: QueueId, partition: PartitionId, gone: &[&Live]) -> Resources {
        let books = &self.books;
        let under =
            gone.iter().filter(|it| books.path(books.apps[it.app].queue).any(|id| id == queue));
        let all = books.queues[queue].usage(partition).masters.clone();
        under.fold(all, |left, master| left.saturating_sub(&master.size))
    }

    /// Whether the masters that stay leave the ask room, on the nodes and under its queues' maximums.
    fn fits_without(&self, key: AskKey, gone: &[&Live]) -> bool {
        let (books, ask) = (&self.books, &self.asks[key]);
        let need = ask.size.times(ask.unit().into());
        let is_under_maximum = |id: QueueId| {
            books.queues[id].slices[ask.partition.index()].ceiling.as_ref().is_none_or(|most| {
                need.first_over_limit(&self.masters_left(id, ask.partition, gone), most).is_none()
            })
        };
        let nodes = self.nodes.in_partition(ask.partition);
        let taken = nodes
            .filter(|(_, node)| node.is_responsive() && self.accepts(ask, node, Locality::Any));
        let rooms = taken.map(|(key, node)| {
            let here = gone.iter().filter(|master| master.node == key);
            node.limit.saturating_sub(
                &here.fold(node.masters.clone(), |left, it| left.saturating_sub(&it.size)),
            )
        });
        books.path(books.apps[ask.app].queue).all(is_under_maximum)
            && can_hold(rooms, &ask.size, ask.unit())
    }
}
