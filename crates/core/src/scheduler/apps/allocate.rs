//! The conversation with a master: register, then allocate again and again.

use std::collections::BTreeSet;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::ask::{AskName, Purpose};
use crate::scheduler::State;
use crate::scheduler::granting::asks::Total;
use crate::scheduler::granting::containers::{EndedBy, Phase};
use crate::{
    AllocateReply, AllocateRequest, AppKey, AppKind, AppState, AskKey, AskUpdate, AttemptId,
    AttemptState, Container, ContainerId, ContainerKey, Effect, Exit, ExitReason, Location, Millis,
    QueueId, RegisterReply, Registration, Rejected, RejectedAsk, Resources, Scheduler,
};

const MAX_ASKS: usize = 100_000;
/// Hosts and racks named by one attempt: in its asks, and again in its blocklist.
const MAX_PLACES: usize = 1_000_000;
const MAX_NAME: usize = 1024;
const MAX_URL: usize = 64 << 10;

/// One for each of a request's entries for anywhere.
type Totals = SmallVec<[Total; 1]>;

/// Response ids wrap at 2^31.
fn after(response_id: i32) -> i32 {
    response_id.wrapping_add(1) & i32::MAX
}

/// The name of the ask that an entry is for, unless it is an ask of its own.
fn restated(update: &AskUpdate) -> Option<AskName> {
    let is_apart = update.patience.is_some() && update.location == Location::Anywhere;
    (!is_apart).then_some((update.priority, update.request_id, 0))
}

fn check_length(field: &'static str, text: &str, most: usize) -> Result<(), Rejected> {
    if text.len() > most {
        Err(Rejected::invalid(field, format!("it is longer than {most} bytes")))
    } else {
        Ok(())
    }
}

impl Scheduler {
    pub fn register_master(
        &mut self,
        now: Millis,
        attempt: AttemptId,
        registration: Registration,
    ) -> Result<RegisterReply, Rejected> {
        self.advance(now);
        let state = &mut self.state;
        let key = state.current_attempt(attempt)?;
        check_length("host", &registration.host, MAX_NAME)?;
        check_length("tracking URL", &registration.tracking_url, MAX_URL)?;
        let app = &mut state.books.apps[key];
        let may_return =
            app.record.spec.keep_containers && app.record.spec.kind == AppKind::Unmanaged;
        match app.attempt().state {
            AttemptState::Scheduled => {
                return Err(Rejected::invalid(
                    "attempt",
                    format!("the master of {attempt} has no container yet"),
                ));
            }
            AttemptState::Finishing => return Err(Rejected::AppEnded(attempt.app)),
            _ if app.session.registered && !may_return => {
                return Err(Rejected::AlreadyRegistered(attempt));
            }
            _ => {}
        }
        let record = app.attempt_mut();
        (record.state, record.registration) = (AttemptState::Running, Some(Arc::new(registration)));
        let session = &mut app.session;
        (session.registered, session.reply, session.reply_is_due) = (true, Arc::default(), false);
        session.node_changes_seen = state.nodes.changes_dropped + state.nodes.changes.len();
        if let Some(started) = session.master_started.take() {
            state.books.queues[QueueId::ROOT]
                .metrics
                .master_register_delay
                .record(state.now - started);
        }
        state.set_app_state(key, AppState::Running);
        state.expect_master(key);
        state.announce(key);
        self.master_did_well(key);

        let state = &self.state;
        let app = &state.books.apps[key];
        let is_kept = |&&key: &&ContainerKey| {
            let live = &state.containers[key];
            live.id.attempt < attempt || may_return && !matches!(live.phase, Phase::Granted { .. })
        };
        let mut kept: Vec<Container> =
            app.containers.iter().filter(is_kept).map(|&key| state.describe(key)).collect();
        kept.sort_by_key(|container| container.id);
        let max_allocation = state.max_allocation(Some(&state.books.queues[app.queue].spec));
        Ok(RegisterReply { queue: app.record.queue.clone(), max_allocation, kept })
    }

    /// Records a master's asks, releases and blocklist. Follow with [`Self::schedule`], then [`Self::allocate_reply`].
    pub fn allocate(
        &mut self,
        now: Millis,
        attempt: AttemptId,
        request: AllocateRequest,
    ) -> Result<(), Rejected> {
        self.advance(now);
        let state = &mut self.state;
        let key = state.registered_attempt(attempt)?;
        state.read_ahead_of_call(key);
        let app = &state.books.apps[key];
        let expected = app.session.reply.response_id;
        match request.response_id {
            Some(got) if after(got) == expected || got == expected && app.session.reply_is_due => {
                return Ok(());
            }
            Some(got) if got != expected => return Err(Rejected::OutOfStep { expected, got }),
            _ => {}
        }
        // A master that has unregistered gets nothing more, but its heartbeats are no error.
        let request =
            if app.record.state.is_final() { AllocateRequest::default() } else { request };
        let totals = state.check_request(key, attempt, &request)?;
        state.set_tracking_url(key, request.tracking_url)?;

        let app = &mut state.books.apps[key];
        let is_finishing = app.record.state.is_final();
        let session = &mut app.session;
        session.reply_is_due = true;
        session.progress =
            if request.progress.is_nan() { 0.0 } else { request.progress.clamp(0.0, 1.0) };
        let heard = session.unacknowledged.drain(..std::mem::take(&mut session.told));
        state
            .effects
            .extend(heard.map(|(container, node)| Effect::Acknowledge { container, node }));
        if !is_finishing {
            state.expect_master(key);
        }
        for id in request.releases {
            self.release(key, id);
        }
        if !request.resizes.is_empty() {
            self.ask_for_resizes(key, request.resizes);
        }
        if !request.blocklist_add.is_empty() || !request.blocklist_remove.is_empty() {
            self.update_blocklist(key, &request.blocklist_add, &request.blocklist_remove);
        }
        if !request.asks.is_empty() {
            self.update_asks(key, &request.asks, totals);
        }
        Ok(())
    }

    /// Delivers what has been granted. Until the next new call of [`Self::allocate`], it returns the same reply.
    pub fn allocate_reply(
        &mut self,
        now: Millis,
        attempt: AttemptId,
    ) -> Result<Arc<AllocateReply>, Rejected> {
        self.advance(now);
        let key = self.state.registered_attempt(attempt)?;
        let session = &mut self.state.books.apps[key].session;
        if !std::mem::take(&mut session.reply_is_due) {
            return Ok(session.reply.clone());
        }
        session.told = session.unacknowledged.len();
        let (finished, found) =
            (std::mem::take(&mut session.finished), std::mem::take(&mut session.found));
        let (response_id, mut preempting) =
            (after(session.reply.response_id), Vec::from_iter(session.warned.iter().copied()));
        if !self.state.overcommitted.is_empty() {
            preempting.extend(self.state.excess_of(key));
            preempting.sort_unstable();
            preempting.dedup();
        }
        let granted = self.deliver(key);
        let (resized, refused_resizes) = self.state.deliver_resizes(key);
        self.settle();
        let rejected = self.reject_overdue_asks(key);
        let updated_nodes = self.state.node_changes_for(key);
        let state = &self.state;
        let reply = Arc::new(AllocateReply {
            response_id,
            granted,
            finished,
            kept: found
                .into_iter()
                .filter_map(|id| state.container_key(id))
                .map(|key| state.describe(key))
                .collect(),
            preempting,
            resized,
            refused_resizes,
            rejected,
            updated_nodes,
            headroom: self.headroom(key),
            cluster_nodes: state
                .books
                .partitions
                .iter()
                .map(|partition| partition.usable_nodes)
                .sum(),
            priority: state.books.apps[key].priority(),
        });
        self.state.books.apps[key].session.reply = reply.clone();
        Ok(reply)
    }

    /// An empty call and the grants of its reply, for a caller that plays the master and knows the rest already.
    pub fn fetch_grants(
        &mut self,
        now: Millis,
        attempt: AttemptId,
    ) -> Result<Vec<Container>, Rejected> {
        self.advance(now);
        let key = self.state.registered_attempt(attempt)?;
        self.state.books.apps[key].session.finished.clear();
        self.state.expect_master(key);
        Ok(self.deliver(key))
    }

    pub(crate) fn deliver(&mut self, app: AppKey) -> Vec<Container> {
        let mut undelivered = std::mem::take(&mut self.state.books.apps[app].session.undelivered);
        self.state.read_ahead_of_delivery(app, &undelivered);
        let granted: Vec<Container> =
            undelivered.iter().map(|&key| self.state.describe(key)).collect();
        for key in undelivered.drain(..) {
            let state = &mut self.state;
            let live = &mut state.containers[key];
            let Phase::Granted { ask: ask_key, .. } =
                std::mem::replace(&mut live.phase, Phase::Delivered { at: state.now })
            else {
                unreachable!("only granted containers are undelivered");
            };
            let node = live.node;
            state.asks[ask_key].undelivered -= 1;
            if state.asks[ask_key].preferences.is_some() {
                let node = &state.nodes.all[node];
                for (place, is_host) in [(node.host, true), (node.rack, false)] {
                    let preferences = state.asks[ask_key].preferences.as_mut();
                    if preferences.is_some_and(|it| it.list_mut(is_host).deliver(place)) {
                        state.forget_preference(ask_key, place);
                    }
                }
            }
            if state.asks[ask_key].count == 0 && state.asks[ask_key].undelivered == 0 {
                self.remove_ask(ask_key);
            }
        }
        self.state.books.apps[app].session.undelivered = undelivered;
        if !granted.is_empty() {
            self.state.handed_over(app);
        }
        granted
    }

    /// Counts one reply against the patience of the asks that have any, and withdraws those that have none left.
    #[inline]
    fn reject_overdue_asks(&mut self, app: AppKey) -> Vec<RejectedAsk> {
        let mut rejected = Vec::new();
        if self.state.books.apps[app].session.impatient.is_empty() || self.state.is_recovering() {
            return rejected;
        }
        let mut impatient = std::mem::take(&mut self.state.books.apps[app].session.impatient);
        impatient.retain_mut(|(name, left)| {
            let Some(&key) = self.state.books.apps[app].asks.get(name) else { return false };
            let waits_on = *left > 0;
            *left = left.saturating_sub(1);
            if !waits_on {
                let by_limit = self.state.asks[key].pending > 0 && self.check_limits(key).is_err();
                rejected.push(RejectedAsk { ask: self.state.total_of(key), by_limit });
                self.withdraw_ask(key);
            }
            waits_on
        });
        self.state.books.apps[app].session.impatient = impatient;
        rejected
    }

    fn headroom(&self, key: AppKey) -> Resources {
        let (books, app) = (&self.state.books, &self.state.books.apps[key]);
        let queue = &books.queues[app.queue];
        let asked_in = app.asks.values().next().map(|&ask| self.state.asks[ask].partition);
        let usual =
            || self.state.partition_for(&queue.spec, [None, app.record.spec.label.as_deref()]).ok();
        let partition = asked_in.or_else(usual).unwrap_or(crate::PartitionId::DEFAULT);
        let allowed = self
            .policy
            .headroom(books, key, partition)
            .unwrap_or_else(|| books.total(partition).clone());
        let left = books.path(app.queue).map(|id| &books.queues[id].slices[partition.index()]);
        left.fold(allowed, |least, slice| {
            least.min(&slice.max.saturating_sub(&slice.usage.charged))
        })
    }

    fn release(&mut self, app: AppKey, id: ContainerId) {
        match self.state.container_key(id) {
            Some(key) if self.state.containers[key].role == crate::Role::Task => {
                self.end_container(key, Exit::because(ExitReason::Released), EndedBy::Manager);
            }
            None if id.epoch() < self.state.epoch.into() => {
                let early = &mut self.state.books.apps[app].session.released_early;
                early.extend(Some(id).filter(|_| early.len() < MAX_ASKS));
            }
            _ => {}
        }
    }

    fn update_blocklist(&mut self, app: AppKey, added: &[String], removed: &[String]) {
        let (places, blocklist) =
            (&mut self.state.nodes.places, &mut self.state.books.apps[app].session.blocklist);
        for name in added {
            let place = places.acquire(&Location::from_name(name));
            if !blocklist.insert(place) {
                places.release(place);
            }
        }
        for name in removed {
            if let Some(place) =
                places.find(&Location::from_name(name)).filter(|place| blocklist.remove(place))
            {
                places.release(place);
            }
        }
        self.state.books.apps[app].view = None;
        self.reconsider_nodes(app);
    }

    fn update_asks(&mut self, app: AppKey, updates: &[AskUpdate], totals: Totals) {
        let (mut opened, mut totals) =
            (SmallVec::<[(AskName, AskKey); 4]>::new(), totals.into_iter());
        for update in updates {
            let name = restated(update).unwrap_or_else(|| {
                let session = &mut self.state.books.apps[app].session;
                let name = session.name_apart(update.priority, update.request_id);
                session.impatient.extend(update.patience.map(|replies| (name, replies)));
                name
            });
            if opened.last().is_none_or(|&(last, _)| last != name) {
                opened.push((name, self.open_ask(app, name, Purpose::Task)));
            }
            let (_, key) = opened[opened.len() - 1];
            if update.location != Location::Anywhere {
                self.set_preference(key, &update.location, update.count, update.relax_locality);
                continue;
            }
            let total = totals.next().expect("each entry for anywhere has a total");
            if total.count > 0 {
                self.state.books.apps[app].attempt_mut().first_ask.get_or_insert(self.state.now);
            }
            self.set_total(key, total);
            self.set_relaxation(key, update.relax_locality);
        }
        opened.sort_unstable();
        opened.dedup();
        opened.into_iter().for_each(|(_, key)| self.close_ask(key));
    }
}

impl State {
    #[inline]
    fn registered_attempt(&self, id: AttemptId) -> Result<AppKey, Rejected> {
        let key = self.current_attempt(id)?;
        if self.books.apps[key].session.registered {
            Ok(key)
        } else {
            Err(Rejected::NotRegistered(id))
        }
    }

    fn check_request(
        &self,
        key: AppKey,
        attempt: AttemptId,
        request: &AllocateRequest,
    ) -> Result<Totals, Rejected> {
        let app = &self.books.apps[key];
        if let Some(foreign) = request.releases.iter().find(|id| id.app() != attempt.app) {
            return Err(Rejected::invalid(
                "release",
                format!("{foreign} belongs to another application"),
            ));
        }
        for name in &request.blocklist_add {
            check_length("blocklist", name, MAX_NAME)?;
            if name == "*" {
                return Err(Rejected::invalid("blocklist", "it cannot name every node"));
            }
        }
        let wanted = || request.asks.iter().filter(|update| update.count > 0);
        if app.asks.len() + request.asks.len() > MAX_ASKS {
            let names = wanted().filter_map(restated).filter(|name| !app.asks.contains_key(name));
            let apart = wanted().filter(|update| restated(update).is_none()).count();
            if app.asks.len() + apart + names.collect::<BTreeSet<_>>().len() > MAX_ASKS {
                return Err(Rejected::OverLimit(format!("an attempt may have {MAX_ASKS} asks")));
            }
        }
        if app.preferences + wanted().count() > MAX_PLACES
            || app.session.blocklist.len() + request.blocklist_add.len() > MAX_PLACES
        {
            return Err(Rejected::OverLimit(format!(
                "an attempt may name {MAX_PLACES} hosts and racks"
            )));
        }
        let weight: usize = wanted().map(|update| update.terms.weight()).sum();
        if weight > 0 {
            crate::PlacementTerms::check_total(app.session.constraint_weight + weight)?;
        }
        let (queue, app_label) =
            (&self.books.queues[app.queue].spec, app.record.spec.label.as_deref());
        let mut totals = Totals::new();
        for update in &request.asks {
            let AskUpdate { size, count, gang, time_limit, terms, .. } = update;
            match &update.location {
                // Withdrawing an ask is always allowed, whatever its size and label have become.
                Location::Anywhere if *count == 0 => {
                    totals.push(Total::new(Resources::ZERO, crate::PartitionId::DEFAULT, 0));
                }
                Location::Anywhere => {
                    let labels = [update.label.as_deref(), app_label];
                    let total = self.check_total(queue, size, labels, *count, *gang)?;
                    if !terms.is_empty() {
                        terms.check(*gang)?;
                    }
                    totals.push(Total { time_limit: *time_limit, terms: terms.clone(), ..total });
                }
                place => check_length("resource name", place.name(), MAX_NAME)?,
            }
        }
        let replaced = || {
            let updates = request.asks.iter().filter(|it| it.location == Location::Anywhere);
            updates.filter_map(|it| app.asks.get(&restated(it)?)).copied().collect()
        };
        self.check_tiny(totals.iter().map(|it| (&it.size, it.count)), replaced)?;
        Ok(totals)
    }

    pub(crate) fn set_tracking_url(
        &mut self,
        key: AppKey,
        url: Option<String>,
    ) -> Result<(), Rejected> {
        let Some(url) = url.filter(|url| !url.is_empty()) else { return Ok(()) };
        check_length("tracking URL", &url, MAX_URL)?;
        let attempt = self.books.apps[key].attempt_mut();
        if let Some(registration) =
            attempt.registration.as_mut().filter(|registration| registration.tracking_url != url)
        {
            Arc::make_mut(registration).tracking_url = url;
            self.announce(key);
        }
        Ok(())
    }

    fn node_changes_for(&mut self, key: AppKey) -> Vec<Arc<crate::NodeView>> {
        let end = self.nodes.changes_dropped + self.nodes.changes.len();
        let seen = std::mem::replace(&mut self.books.apps[key].session.node_changes_seen, end);
        if seen == end {
            return Vec::new();
        }
        let mut changed: Vec<_> = self
            .nodes
            .changes
            .iter()
            .skip(seen.saturating_sub(self.nodes.changes_dropped))
            .copied()
            .collect();
        changed.sort_unstable();
        changed.dedup();
        changed.retain(|&node| self.nodes.all.get(node).is_some());
        changed.into_iter().map(|node| self.node_view(node)).collect()
    }
}
