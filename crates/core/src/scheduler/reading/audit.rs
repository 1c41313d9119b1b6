//! Recounts, the slow and plain way, everything that the scheduler keeps running totals of.

use std::collections::{BTreeMap, BTreeSet};

use crate::ask::{ListingState, Purpose};
use crate::ranking::{Entry, Lane, Mask, Ranking};
use crate::scheduler::State;
use crate::scheduler::granting::containers::Phase;
use crate::{
    AppCounts, AppKey, AppState, AskKey, Child, Millis, NodeState, PartitionId, PriorityGroupKey,
    QueueId, Rank, Resources, Role, RunState, Scheduler, Usage,
};

macro_rules! ensure {
    ($holds:expr, $($complaint:tt)+) => {
        if !$holds {
            return Err(format!($($complaint)+));
        }
    };
}

impl Scheduler {
    /// Checks every cached total and index against a recount, and names the first that is wrong.
    pub fn audit(&self) -> Result<(), String> {
        let state = &self.state;
        state.audit_nodes()?;
        state.audit_asks()?;
        state.audit_usage()?;
        state.audit_apps()?;
        state.audit_tags()?;
        ensure!(state.warnings_are_sound(), "a warning and its container disagree");
        let is_behind = state.stale
            || !(state.uncharged.is_empty()
                && state.unranked.is_empty()
                && state.remarked.is_empty());
        if is_behind { Ok(()) } else { state.audit_rankings() }
    }

    /// As [`Self::audit`], and checks that nothing that fits and is allowed is left waiting.
    /// That holds only straight after a [`Self::schedule`] that did not run out of budget.
    pub fn audit_settled(&self) -> Result<(), String> {
        self.audit()?;
        let state = &self.state;
        if state.is_recovering() {
            return Ok(());
        }
        // Ranks lag behind past use.
        if state.books.half_life.is_none() {
            self.audit_ranks()?;
        }
        for (key, app) in state.books.apps.iter() {
            ensure!(
                app.active || state.shut_gate(key).is_some(),
                "{} is held back by no limit",
                app.id()
            );
        }
        for (key, ask) in state.asks.iter() {
            let id = state.books.apps[ask.app].id();
            for listing in ask.listings.iter().filter(|_| ask.pending > 0) {
                let is_allowed = match listing.lane.borrows() {
                    true => self.may_borrow(key),
                    false => self.check_limits(key).is_ok(),
                };
                ensure!(
                    !is_allowed || !state.has_room(key, listing.lane.partition()),
                    "{id} could have {:?}: {listing:?}",
                    ask.size
                );
            }
            for &hold in ask.holds.iter().filter(|&&hold| state.limits_allow_converting(hold)) {
                let node = &state.nodes.all[state.holds.all[hold].node];
                ensure!(
                    state.meets_constraint(ask, node.key),
                    "{id} holds {} against its constraint",
                    node.info.id
                );
                let fits_in_place = !ask.gang && state.has_room_in_place(hold);
                ensure!(
                    !fits_in_place && !state.has_room(key, ask.partition),
                    "{id} holds {} for nothing",
                    node.info.id
                );
            }
        }
        Ok(())
    }

    /// Ranks are worked out late, and only where something has changed, so each is asked for again here.
    fn audit_ranks(&self) -> Result<(), String> {
        let books = &self.state.books;
        let apps = books.apps.iter().map(|(key, app)| (Child::App(key), &app.rankings));
        for (child, rankings) in
            apps.chain(books.queues().map(|(id, it)| (Child::Queue(id), &it.rankings)))
        {
            for (lane, ranking) in Lane::all(books.partitions.len())
                .zip(rankings.iter())
                .filter(|(lane, _)| !lane.borrows())
            {
                let Some(listed) = ranking.listed.map(|it| it.position.rank()) else { continue };
                // A turn that an application takes under one label does not move it under the others.
                let rank = Rank {
                    tie_break: listed.tie_break,
                    ..self.policy.rank(books, child, lane.partition())
                };
                ensure!(
                    listed == rank,
                    "{child:?} stands at {listed:?}, not {rank:?}, under {}",
                    self.policy.name()
                );
            }
        }
        Ok(())
    }
}

impl State {
    fn has_room(&self, key: AskKey, partition: PartitionId) -> bool {
        let ask = &self.asks[key];
        let accepted = self
            .nodes
            .in_partition(partition)
            .filter(|(_, node)| self.accepts(ask, node, self.level(ask)));
        let mut ration = self.ration(ask);
        let places = accepted.map(|(_, it)| ration.take(it, ask.size.times_in(&it.available())));
        crate::scheduler::apps::sizes::add_up_to(places, ask.unit())
    }

    fn audit_nodes(&self) -> Result<(), String> {
        let mut totals = vec![(Resources::ZERO, 0); self.books.partitions.len()];
        let (mut containers, mut holds) = (0, 0);
        for (key, node) in self.nodes.all.iter() {
            let (id, mut recount) = (&node.info.id, [Resources::ZERO; 3]);
            for &container in &node.containers {
                let live = &self.containers[container];
                ensure!(
                    live.node == key && self.container_key(live.id) == Some(container),
                    "{} is misfiled on {id}",
                    live.id
                );
                recount[0] += &live.size;
                if live.role == Role::Master {
                    recount[1] += &live.size;
                }
            }
            for &hold in &node.holds {
                recount[2] += &self.asks[self.holds.all[hold].ask].size;
            }
            let timed =
                node.containers.iter().filter(|&&it| self.containers[it].limit_at < Millis::MAX);
            ensure!(timed.count() == node.timed as usize, "{id} miscounts its time limits");
            let cached = [node.used.clone(), node.masters.clone(), node.held.clone()];
            ensure!(
                recount == cached,
                "{id} has {recount:?} used, for masters and held, not {cached:?}"
            );
            ensure!(
                node.used.fits_in(&node.limit) || node.was_overfull,
                "{id} is over-committed: {:?} of {:?}",
                node.used,
                node.limit
            );
            ensure!(
                node.state == NodeState::Running || node.holds.is_empty(),
                "{id} is held though not running"
            );
            ensure!(
                node.slot.is_some() == node.state.is_present(),
                "{id} is wrongly in or out of the index"
            );
            let indexed = node
                .slot
                .map(|slot| self.nodes.free_indexes[node.partition.index()].available(slot));
            ensure!(
                indexed.is_none_or(|indexed| *indexed == node.available()),
                "{id} is indexed with {indexed:?}"
            );
            let total = &mut totals[node.partition.index()];
            total.0 += &node.contribution();
            total.1 += usize::from(node.state == NodeState::Running);
            (containers, holds) = (containers + node.containers.len(), holds + node.holds.len());
        }
        ensure!(
            containers == self.containers.len() && holds == self.holds.all.len(),
            "a container or hold is on no node"
        );
        for ((partition, recount), room) in
            self.books.partitions.iter().zip(totals).zip(&self.nodes.free_indexes)
        {
            ensure!(
                (partition.total.clone(), partition.usable_nodes) == recount,
                "partition {:?} has {recount:?}",
                partition.label
            );
            ensure!(
                !self.nodes.grown.is_empty() || room.is_sound(),
                "the index of partition {:?} misses room",
                partition.label
            );
        }
        Ok(())
    }

    fn audit_asks(&self) -> Result<(), String> {
        let mut undelivered = BTreeMap::<AskKey, u32>::new();
        for (_, live) in self.containers.iter() {
            if let Phase::Granted { ask, .. } = live.phase {
                *undelivered.entry(ask).or_default() += 1;
            }
        }
        let mut references = BTreeMap::<_, u32>::new();
        for (key, ask) in self.asks.iter() {
            let app = &self.books.apps[ask.app];
            let id = app.id();
            ensure!(app.asks.get(&ask.name()) == Some(&key), "{id} does not list one of its asks");
            ensure!(
                ask.pending == u32::from(app.active) * (ask.count - ask.holds.len() as u32),
                "{id} miscounts what is pending"
            );
            ensure!(
                ask.undelivered == undelivered.remove(&key).unwrap_or(0),
                "{id} miscounts what is undelivered"
            );
            ensure!(
                ask.size == self.shapes.all[ask.shape].size,
                "an ask of {id} has the wrong shape"
            );
            ensure!(
                ask.holds.iter().all(|&hold| self.holds.all[hold].ask == key),
                "{id} lists another's hold"
            );
            ensure!(
                !ask.gang || ask.holds.is_empty() || ask.pending == 0,
                "a gang of {id} holds part of what it needs"
            );
            ensure!(
                ask.listings
                    .iter()
                    .all(|listing| (listing.state == ListingState::Idle) == (ask.pending == 0)),
                "{id} is wrongly listed"
            );
            for list in ask
                .preferences
                .iter()
                .flat_map(|preferences| [&preferences.hosts, &preferences.racks])
            {
                ensure!(
                    list.sum
                        == list
                            .by_place
                            .entries()
                            .iter()
                            .map(|(_, preference)| u64::from(preference.count))
                            .sum(),
                    "{id} miscounts its preferences"
                );
            }
            *references.entry(ask.shape).or_default() += 1;
        }
        let timed = self.asks.iter().filter(|(_, ask)| ask.pending > 0);
        let timed =
            timed.filter_map(|(key, it)| Some(((it.partition, it.shape), (it.time_limit?, key))));
        let listed =
            self.timed_asks.iter().flat_map(|(&at, asks)| asks.iter().map(move |&it| (at, it)));
        ensure!(
            timed.collect::<BTreeSet<_>>().into_iter().eq(listed),
            "an ask's time limit is misfiled"
        );
        ensure!(undelivered.is_empty(), "an undelivered container has lost its ask");
        ensure!(
            self.shapes.all.iter().all(|(key, shape)| references.get(&key) == Some(&shape.asks)),
            "a shape is miscounted"
        );
        Ok(())
    }

    fn audit_usage(&self) -> Result<(), String> {
        let books = &self.books;
        let mut of_apps = BTreeMap::<_, Usage>::new();
        let mut open_asks = BTreeMap::<_, u32>::new();
        for (_, live) in self.containers.iter() {
            let masters =
                if live.role == Role::Master { live.size.clone() } else { Resources::ZERO };
            let one = Usage { charged: live.size.clone(), masters, containers: 1, ..Usage::NONE };
            of_apps.entry((live.app, self.nodes.all[live.node].partition)).or_default().add(&one);
        }
        for (_, ask) in self.asks.iter() {
            let (holds, pending_containers) = (ask.holds.len() as u64, ask.pending.into());
            let (held, pending) = (ask.size.times(holds), ask.size.times(pending_containers));
            let part = Usage {
                charged: held.clone(),
                held,
                holds,
                pending,
                pending_containers,
                ..Usage::NONE
            };
            of_apps.entry((ask.app, ask.partition)).or_default().add(&part);
            let is_open = ask.pending > 0 && ask.purpose != Purpose::Master;
            *open_asks.entry((books.apps[ask.app].queue_user, ask.partition)).or_default() +=
                u32::from(is_open);
        }
        for partition in books.partitions() {
            let (mut of_queues, mut of_queue_users) = (
                vec![Usage::NONE; books.queue_bound()],
                vec![Usage::NONE; books.queue_user_bound()],
            );
            for (key, app) in books.apps.iter() {
                let recount = of_apps.remove(&(key, partition)).unwrap_or_default();
                ensure!(
                    *app.usage(partition) == recount,
                    "{} has {recount:?}, not {:?}",
                    app.id(),
                    app.usage(partition)
                );
                of_queue_users[app.queue_user.index()].add(&recount);
                books.path(app.queue).for_each(|queue| of_queues[queue.index()].add(&recount));
            }
            for (id, queue_user) in books.queue_users.iter() {
                ensure!(
                    *queue_user.usage(partition) == of_queue_users[id.index()],
                    "user {} has {:?}",
                    queue_user.user,
                    of_queue_users[id.index()]
                );
                let cached =
                    queue_user.slices.get(partition.index()).map_or(0, |slice| slice.open_asks);
                ensure!(
                    cached == open_asks.remove(&(id, partition)).unwrap_or(0),
                    "user {} miscounts open asks",
                    queue_user.user
                );
            }
            for (id, queue) in books.queues() {
                ensure!(
                    *queue.usage(partition) == of_queues[id.index()],
                    "{} has {:?}",
                    queue.name,
                    of_queues[id.index()]
                );
                let asking = queue
                    .queue_users()
                    .filter(|&queue_user| books.queue_users[queue_user].is_asking(partition))
                    .count();
                ensure!(
                    queue.asking_queue_users(partition) as usize == asking,
                    "{} has {asking} users asking",
                    queue.name
                );
            }
        }
        Ok(())
    }

    fn audit_apps(&self) -> Result<(), String> {
        let books = &self.books;
        let (mut of_queues, mut of_queue_users) = (
            vec![AppCounts::default(); books.queue_bound()],
            vec![AppCounts::default(); books.queue_user_bound()],
        );
        let mut of_users = BTreeMap::<&str, u32>::new();
        for (key, app) in books.apps.iter() {
            let (id, queue, usage) = (app.id(), &books.queues[app.queue], app.total_usage());
            ensure!(
                self.app_keys.get(&id) == Some(&key) && queue.apps.get(&app.arrival) == Some(&key),
                "{id} is misfiled"
            );
            ensure!(
                queue.is_leaf
                    && queue.name == app.record.queue
                    && books.queue_users[app.queue_user].queue == app.queue,
                "{id} is astray"
            );
            ensure!(app.active != app.gate.is_some(), "{id} must be either active or at a gate");
            ensure!(
                usage.containers == app.containers.len() as u64,
                "{id} does not list its containers"
            );
            ensure!(usage.holds == app.session.holds.into(), "{id} miscounts its holds");
            let running = app.job.runs.iter().filter(|run| run.state == RunState::Running).count();
            ensure!(running == app.record.runs.running as usize, "{id} miscounts its runs");
            let count = |counts: &mut AppCounts| {
                counts.live += 1;
                counts.active += u32::from(app.active);
                counts.running += u32::from(app.record.state == AppState::Running);
            };
            count(&mut of_queue_users[app.queue_user.index()]);
            books.path(app.queue).for_each(|queue| count(&mut of_queues[queue.index()]));
            *of_users.entry(&app.record.spec.user.name).or_default() += u32::from(app.active);
        }
        ensure!(
            self.app_keys.len() == books.apps.len(),
            "an application that has left is still listed"
        );
        ensure!(
            books.queues().all(|(id, queue)| queue.counts == of_queues[id.index()]),
            "a queue miscounts its applications"
        );
        let counts_right = |(id, queue_user): (crate::QueueUserId, &crate::QueueUser)| {
            queue_user.counts == of_queue_users[id.index()] && queue_user.counts.live > 0
        };
        ensure!(
            books.queue_users.iter().all(counts_right),
            "a user's applications in a queue are miscounted"
        );
        ensure!(
            of_users.iter().all(|(user, &active)| self
                .users
                .get(*user)
                .map_or(0, |apps| apps.active)
                == active),
            "a user is miscounted"
        );
        Ok(())
    }

    fn audit_rankings(&self) -> Result<(), String> {
        let books = &self.books;
        let holds = |ranking: &Ranking, expected: BTreeMap<u32, Mask>| {
            ranking.is_sound()
                && ranking
                    .entries()
                    .map(|entry| (entry.position.key(), entry.mask))
                    .collect::<BTreeMap<_, _>>()
                    == expected
        };
        let marked = |(_, mask): &(u32, Mask)| !mask.is_empty();
        for lane in Lane::all(books.partitions.len()) {
            for (_, app) in books.apps.iter() {
                let listings = app.asks.values().flat_map(|&key| {
                    self.asks[key].listings.iter().map(move |listing| (key, listing))
                });
                let expected = listings
                    .filter(|(_, listing)| listing.lane == lane)
                    .map(|(key, listing)| (key.0, listing.mask))
                    .filter(marked);
                ensure!(
                    holds(
                        app.rankings.get(lane.index()).unwrap_or(&Ranking::default()),
                        expected.collect()
                    ),
                    "the ranking of {} is wrong",
                    app.id()
                );
            }
            let lists = |ranking: &Ranking, children: Vec<(u32, &Ranking)>| {
                let expected =
                    children.iter().map(|(key, ranking)| (*key, ranking.mask())).filter(marked);
                let listed = children.iter().filter_map(|(_, ranking)| ranking.listed);
                let listed: BTreeSet<_> = listed.map(|entry: Entry| entry.position).collect();
                holds(ranking, expected.collect())
                    && ranking.entries().map(|it| it.position).eq(listed)
            };
            let of_app = |key: AppKey| Some((key.0, books.apps[key].rankings.get(lane.index())?));
            let mut members = BTreeMap::<_, Vec<_>>::new();
            for (key, app) in books.apps.iter() {
                let priority_group = &books.priority_groups[app.priority_group];
                let is_its_own = (priority_group.queue_user, priority_group.priority)
                    == (app.queue_user, app.priority());
                ensure!(is_its_own, "{} is in another's priority group", app.id());
                let is_in_use = books.queues[app.queue].shares_by_user;
                members
                    .entry(app.priority_group)
                    .or_default()
                    .extend(of_app(key).filter(|_| is_in_use));
            }
            ensure!(
                members.len() == books.priority_groups.len(),
                "a priority group has no applications"
            );
            for (key, apps) in members {
                let ranking = books.priority_groups[key].rankings.get(lane.index());
                ensure!(
                    lists(ranking.unwrap_or(&Ranking::default()), apps),
                    "the ranking of a priority group is wrong"
                );
            }
            for (id, queue) in books.queues() {
                let priority_groups = queue
                    .queue_users()
                    .flat_map(|queue_user| &books.queue_users[queue_user].priority_groups);
                let of_priority_group = |&key: &PriorityGroupKey| {
                    Some((key.0, books.priority_groups[key].rankings.get(lane.index())?))
                };
                let of_queue = |&id: &QueueId| (id.0, &books.queues[id].rankings[lane.index()]);
                let children = match (queue.is_leaf, queue.shares_by_user) {
                    (true, true) => priority_groups.filter_map(of_priority_group).collect(),
                    (true, false) => queue.app_keys().filter_map(of_app).collect(),
                    (false, _) => queue.children.iter().map(of_queue).collect(),
                };
                let ranking = &queue.rankings[lane.index()];
                ensure!(lists(ranking, children), "the ranking of {} is wrong", queue.name);
                ensure!(
                    id != QueueId::ROOT || ranking.listed.is_none(),
                    "the root is in a ranking"
                );
            }
        }
        Ok(())
    }
}
