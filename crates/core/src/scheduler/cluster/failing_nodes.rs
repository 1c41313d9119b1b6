//! Keeps work away from nodes on which it fails.
//!
//! Such a node is always the emptiest, so it would get every try. An application goes by its own failures: it tries those
//! nodes last, and after failing at once it waits for another. The cluster goes by several applications, and only by those
//! that do well elsewhere, so that a broken command cannot take a sound node away from everybody.

use crate::ask::{Ask, Purpose};
use crate::books::TrackRecord;
use crate::scheduler::State;
use crate::tags::Ration;
use crate::{App, AppId, AppKey, Exit, ExitReason, Millis, NodeKey, Role, Scheduler, Timer};

/// A failure this soon after the grant may well be the node's doing.
const AT_ONCE: Millis = 30_000;
/// Failures of one application, and applications that fail, before either is more than chance.
const ENOUGH: usize = 2;
const MAX_WITNESSES: usize = 16;

/// The applications that have failed at once on a node since anything last succeeded there.
#[derive(Clone, Debug, Default)]
pub(crate) struct Suspicion {
    /// Each with whether it has done well on another node.
    witnesses: Vec<(AppId, bool)>,
    /// When it is forgotten, and the node no longer avoided.
    pub(crate) until: Millis,
}

/// What a shell says of a command that it cannot run, or the node of one that it cannot start.
fn never_started(exit: &Exit) -> bool {
    matches!(exit.reason, ExitReason::LaunchFailed | ExitReason::Expired)
        || exit.reason == ExitReason::Exited && matches!(exit.code, 126 | 127)
}

impl Scheduler {
    /// Learns from the end of a run or a master that was granted at `granted`.
    pub(crate) fn judge_end(&mut self, key: AppKey, node: NodeKey, granted: Millis, exit: &Exit) {
        if exit.is_success() {
            return self.did_well(key, node);
        }
        if exit.reason != ExitReason::Exited && !never_started(exit) {
            return;
        }
        let state = &mut self.state;
        let failures = state.books.apps[key].track_record.failures.entry(node).or_default();
        *failures += 1;
        let is_telling = never_started(exit) || *failures as usize >= ENOUGH;
        let is_quick = never_started(exit) || state.end_time().saturating_sub(granted) < AT_ONCE;
        let span = state.books.settings.avoid_failing_nodes;
        if !is_quick || span == 0 || state.fares_better_on(key, node, granted) {
            return;
        }
        let until = state.now.saturating_add(span);
        if is_telling {
            self.bar(key, node, until);
        }
        self.suspect(key, node, until);
    }

    /// A run has succeeded on the node, or a master has registered from it.
    pub(crate) fn did_well(&mut self, key: AppKey, node: NodeKey) {
        self.state.clear_suspicion(node);
        let app = &mut self.state.books.apps[key];
        let (id, record) = (app.id(), &mut app.track_record);
        record.successes.insert(node);
        record.failures.remove(&node);
        if record.barred.remove(&node).is_some() {
            self.reconsider_nodes(key);
        }
        let mut accused = Vec::new();
        for (&other, suspicion) in &mut self.state.suspicions {
            if let Some(witness) = suspicion.witnesses.iter_mut().find(|it| **it == (id, false)) {
                witness.1 = true;
                accused.push(other);
            }
        }
        accused.into_iter().for_each(|other| self.avoid_if_proven(other));
    }

    /// What kept its master from starting says nothing about its tasks, for which it has a blocklist of its own.
    pub(crate) fn master_did_well(&mut self, key: AppKey) {
        let master = self.state.books.apps[key].attempt().master.as_ref();
        if let Some(container) = master.and_then(|it| self.state.container_key(it.container)) {
            self.did_well(key, self.state.containers[container].node);
        }
        self.state.books.apps[key].track_record = TrackRecord::default();
    }

    /// Rules the node out for the application, unless that leaves it too little. Then the fault is hardly the nodes'.
    fn bar(&mut self, key: AppKey, node: NodeKey, until: Millis) {
        let state = &mut self.state;
        state.books.apps[key].track_record.barred.insert(node, until);
        if state.has_other_nodes(key, node) {
            state.timers.insert((until, Timer::Pardon(key)));
        } else {
            state.books.apps[key].track_record.barred.clear();
        }
        self.reconsider_nodes(key);
    }

    pub(crate) fn pardon_nodes(&mut self, key: AppKey) {
        let now = self.state.now;
        self.state.books.apps[key].track_record.barred.retain(|_, until| *until > now);
        self.reconsider_nodes(key);
    }

    /// Follows a change in the nodes that an application rules out.
    pub(crate) fn reconsider_nodes(&mut self, app: AppKey) {
        for key in self.state.asks_of(app) {
            self.state.asks[key].search_afresh();
            self.stop_watching(key);
            self.state.holds.review(&self.state.asks[key], key);
        }
    }

    fn suspect(&mut self, key: AppKey, node: NodeKey, until: Millis) {
        let state = &mut self.state;
        let (id, is_proven) = (state.books.apps[key].id(), state.does_well_beside(key, node));
        let mut suspicion = state.suspicions.remove(&node).unwrap_or_default();
        state.timers.remove(&(suspicion.until, Timer::Suspicion(node)));
        state.timers.insert((until, Timer::Suspicion(node)));
        suspicion.until = until;
        suspicion.witnesses.retain(|&(other, _)| other != id);
        if suspicion.witnesses.len() == MAX_WITNESSES {
            let weakest = suspicion.witnesses.iter().position(|&(_, is_proven)| !is_proven);
            suspicion.witnesses.remove(weakest.unwrap_or(0));
        }
        // A run that has gone on elsewhere since is proof too, and sends no word of it.
        for (other, is_proven) in suspicion.witnesses.iter_mut().filter(|it| !it.1) {
            *is_proven =
                state.app_keys.get(other).is_some_and(|&other| state.does_well_beside(other, node));
        }
        suspicion.witnesses.push((id, is_proven));
        state.suspicions.insert(node, suspicion);
        self.avoid_if_proven(node);
    }

    /// At most half of a partition's nodes are avoided at a time.
    fn avoid_if_proven(&mut self, key: NodeKey) {
        let (state, node) = (&self.state, &self.state.nodes.all[key]);
        let proofs = state.suspicions[&key].witnesses.iter().filter(|it| it.1).count();
        if proofs < ENOUGH || node.is_avoided {
            return;
        }
        let suspects = state.suspicions.keys().map(|&other| &state.nodes.all[other]);
        let avoided = suspects.filter(|it| it.is_avoided && it.partition == node.partition).count();
        if (avoided + 1) * 2 <= state.books.partitions[node.partition.index()].usable_nodes {
            self.change_node(key, |state| state.nodes.all[key].is_avoided = true);
        }
    }

    pub(crate) fn end_suspicion(&mut self, key: NodeKey) {
        if self.state.suspicions.get(&key).is_some_and(|it| it.until <= self.state.now) {
            self.state.suspicions.remove(&key);
            if self.state.nodes.all[key].is_avoided {
                self.change_node(key, |state| state.nodes.all[key].is_avoided = false);
            }
        }
    }
}

impl State {
    /// How much reason the manager's own ask has to try the node last.
    pub(crate) fn mistrust(&self, ask: &Ask, node: NodeKey) -> usize {
        if matches!(ask.purpose, Purpose::Task | Purpose::Increase(..)) {
            return 0;
        }
        let own = self.books.apps[ask.app].track_record.failures.get(&node).copied().unwrap_or(0);
        let others = self.suspicions.get(&node).is_some_and(|it| it.witnesses.len() >= ENOUGH);
        own as usize + usize::from(others)
    }

    pub(crate) fn has_mistrust(&self, app: &App) -> bool {
        !app.track_record.failures.is_empty() || !self.suspicions.is_empty()
    }

    /// Something has succeeded there. What began before the node broke does not end its being avoided.
    #[inline]
    pub(crate) fn clear_suspicion(&mut self, node: NodeKey) {
        if !self.suspicions.is_empty() && !self.nodes.all[node].is_avoided {
            self.suspicions.remove(&node);
        }
    }

    /// Whether the application has succeeded on the node, or has a container there that outlives the one that failed.
    fn fares_better_on(&self, key: AppKey, node: NodeKey, granted: Millis) -> bool {
        let mut here = self.nodes.all[node].containers.iter().map(|&other| &self.containers[other]);
        self.books.apps[key].track_record.successes.contains(&node)
            || here
                .any(|live| live.app == key && live.granted <= granted && live.role != Role::Task)
    }

    fn does_well_beside(&self, key: AppKey, node: NodeKey) -> bool {
        let app = &self.books.apps[key];
        let mut lives = app.containers.iter().take(MAX_WITNESSES).map(|&it| &self.containers[it]);
        app.track_record.successes.iter().any(|&other| other != node)
            || lives.any(|live| live.node != node && self.now - live.granted >= AT_ONCE)
    }

    /// Whether the nodes that the application has not ruled out could hold its master, a run, or its gang.
    fn has_other_nodes(&self, key: AppKey, beside: NodeKey) -> bool {
        let app = &self.books.apps[key];
        let Some((size, count)) = app.record.spec.kind.first_need() else { return false };
        let others = self.nodes.in_partition(self.nodes.all[beside].partition);
        let open = others.map(|(_, node)| node).filter(|node| {
            node.is_responsive()
                && !app.rules_out(node)
                && app.record.spec.lets_master_on(&node.info)
        });
        let terms = app.record.spec.kind.terms();
        let mut ration = Ration::new(Some(&terms), app.tag_owner(), None);
        let places = open.map(|node| ration.take(node, size.times_in(&node.limit)));
        crate::scheduler::apps::sizes::add_up_to(places, count)
    }
}
