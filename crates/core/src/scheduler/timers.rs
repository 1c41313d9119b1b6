//! What is to happen at a given time. A timer says only where to look, so one that has been overtaken does no harm.

use super::{Phase, State};
use crate::{AppKey, AskKey, Millis, NodeKey, QueueId, Scheduler};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Timer {
    /// An ask's locality delay ends.
    Relax(AskKey),
    Unthrottle(NodeKey),
    Drain(NodeKey),
    /// Containers are due to be preempted for holds on this node.
    Evict(NodeKey),
    /// These two are removed with their application.
    Lifetime(AppKey),
    Silence(AppKey),
    IdleQueue(QueueId),
    /// A job's pause before a retry ends.
    Retry(AppKey),
    /// Applications have ended for which jobs wait.
    Dependents,
    /// An application takes a node again on which it failed.
    Pardon(AppKey),
    /// What is held against a node is forgotten.
    Suspicion(NodeKey),
    /// An increase that its node has not confirmed expires.
    RollBack(AppKey),
    /// What a node runs must fit on it again.
    Overcommit(NodeKey),
    /// Grants resume, whether or not all nodes have come back.
    EndRecovery,
    /// The containers of nodes that have not come back are lost.
    GiveUpOnNodes,
}

impl Scheduler {
    /// The time by which [`Self::schedule`] should next be called, if no command comes first.
    pub fn next_deadline(&self) -> Option<Millis> {
        let state = &self.state;
        let root = &state.books.queues[QueueId::ROOT];
        let has_waiters = root.slices.iter().any(|slice| slice.usage.waiting_containers() > 0)
            || state.deadlocks.keeps_any_out();
        let first_timer = state.timers.first().map(|&(at, _)| at);
        let periodic = [Some(state.next_update()), state.preemption.next_analysis(state.now)]
            .map(|at| at.filter(|_| has_waiters));
        [first_timer, state.expiry_sweep, state.ageing_deadline()]
            .into_iter()
            .chain(periodic)
            .flatten()
            .min()
    }

    /// Holds the last `span` against no master, launch or awaited node: the caller was paused, or its clock jumped.
    pub fn overlook(&mut self, span: Millis) {
        let state = &mut self.state;
        let postpone = |at: &mut Millis| *at = at.saturating_add(span);
        for app in state.books.apps.values_mut() {
            app.session.silent_at.iter_mut().for_each(postpone);
        }
        for container in state.containers.values_mut() {
            if let Phase::Delivered { at } = &mut container.phase {
                postpone(at);
            }
        }
        let awaits_nodes = |&(_, timer): &(Millis, Timer)| {
            matches!(timer, Timer::EndRecovery | Timer::GiveUpOnNodes)
        };
        let waits: Vec<_> = state.timers.extract_if(.., awaits_nodes).collect();
        state.timers.extend(waits.into_iter().map(|(at, timer)| (at.saturating_add(span), timer)));
    }

    #[inline]
    pub(super) fn fire_timers(&mut self) {
        let now = self.state.now;
        if self.state.expiry_sweep.is_some_and(|at| at <= now) {
            self.expire_containers();
        }
        while let Some(&(at, timer)) = self.state.timers.first().filter(|&&(at, _)| at <= now) {
            self.state.timers.remove(&(at, timer));
            self.fire(timer);
        }
    }

    fn fire(&mut self, timer: Timer) {
        let state = &mut self.state;
        match timer {
            Timer::Relax(ask) if state.asks.get(ask).is_some() => self.stop_watching(ask),
            Timer::Unthrottle(node) if state.nodes.all.get(node).is_some() => {
                state.nodes.all[node].throttled = false;
                state.nodes.grew(node);
            }
            Timer::Evict(node) if state.nodes.all.get(node).is_some() => self.evict_for(node),
            Timer::Retry(app) if state.books.apps.get(app).is_some() => self.end_pauses(app),
            Timer::Pardon(app) if state.books.apps.get(app).is_some() => self.pardon_nodes(app),
            Timer::RollBack(app) if state.books.apps.get(app).is_some() => {
                self.roll_back_increases(app)
            }
            Timer::Overcommit(node) => self.end_overcommit(node),
            Timer::Relax(_)
            | Timer::RollBack(_)
            | Timer::Unthrottle(_)
            | Timer::Evict(_)
            | Timer::Retry(_)
            | Timer::Pardon(_) => {}
            Timer::Dependents => self.follow_endings(),
            Timer::Suspicion(node) => self.end_suspicion(node),
            Timer::Drain(node) => self.review_drain(node),
            Timer::Lifetime(app) => {
                let (now, record) = (state.now, &state.books.apps[app].record);
                let (id, seconds) = (
                    record.id,
                    record.expires.unwrap_or(now).saturating_sub(record.submitted) / 1000,
                );
                // Refused only if its master has unregistered meanwhile.
                let _ = self.kill(
                    now,
                    id,
                    &format!("Killed at the end of its lifetime of {seconds} s."),
                );
            }
            Timer::Silence(app) => self.master_may_be_silent(app),
            Timer::IdleQueue(queue) => self.remove_if_idle(queue),
            Timer::EndRecovery => state.recovery.awaited.clear(),
            Timer::GiveUpOnNodes => self.give_up_on_all(),
        }
    }
}

impl State {
    #[inline]
    pub(super) fn next_update(&self) -> Millis {
        self.last_update
            .map_or(0, |last| last.saturating_add(self.books.settings.update_interval.max(1)))
    }
}
