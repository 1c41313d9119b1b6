//! Reloads, and queues that come and go between them.

use std::sync::Arc;

use super::labels::check_label_name;
use crate::{
    AppId, ClusterSpec, Millis, Policy, QueueId, QueueOrigin, QueueSpec, Rejected, Scheduler, Timer,
};

impl Scheduler {
    /// Changes the configuration and the policy together, or refuses and changes neither.
    ///
    /// Containers keep running and metrics carry on. Queues that are left out drain. Holds and preemption warnings start afresh.
    pub fn reload(
        &mut self,
        now: Millis,
        spec: ClusterSpec,
        policy: Box<dyn Policy>,
    ) -> Result<(), Rejected> {
        self.advance(now);
        let ClusterSpec { types, root, placement, settings } = spec;
        let books = &self.state.books;
        if let Some((kept, _)) = books
            .types
            .all()
            .iter()
            .zip(0..)
            .find(|&(kept, index)| types.all().get(index) != Some(kept))
        {
            let cause = format!(
                "{} cannot be removed, moved or given another unit without a restart",
                kept.name
            );
            return Err(Rejected::invalid("resource type", cause));
        }
        settings.labels.iter().try_for_each(|label| check_label_name(&label.name))?;
        let tree = books.flatten(root)?;

        let state = &mut self.state;
        state.stale = true;
        state.preemption.restart();
        state.placement = placement;
        (state.books.types, state.books.settings) = (types, settings);
        state.books.reshape(tree);
        for label in state.books.settings.labels.clone() {
            state.define_label(&label);
        }
        state.expiry_sweep = state.expiry_sweep.map(|_| state.now);
        state.set_half_life(policy.half_life());
        state.next_ageing = 0;
        self.policy = policy;
        self.repartition_all();
        self.list_bookings();
        self.review_gates(self.state.books.apps.keys());
        for queue in self.state.books.queues.keys() {
            self.tidy_queue(queue);
        }
        self.settle();
        self.preemptor = self.policy.preemptor();
        Ok(())
    }

    /// Makes or changes a leaf under `parent` that reloads leave alone, such as a reservation's.
    pub fn put_queue(
        &mut self,
        now: Millis,
        parent: &str,
        spec: QueueSpec,
    ) -> Result<(), Rejected> {
        self.advance(now);
        let books = &mut self.state.books;
        let parent = books.find_queue(parent)?;
        let booked = |spec: &QueueSpec| spec.booking.clone().unwrap_or_default().amount;
        let before = books.by_full_name(&format!("{}.{}", books.queues[parent].name, spec.name));
        let grows =
            before.is_some_and(|id| !booked(&spec).fits_in(&booked(&books.queues[id].spec)));
        let id = books.put_managed(parent, spec)?;
        let apps: Vec<_> = books.queues[id].app_keys().collect();
        if grows {
            // Containers that were marked as surplus may be within the booking now.
            apps.iter().for_each(|&app| self.state.unwarn_app(app));
            self.state.preemption.invalidate();
        }
        self.state.stale = true;
        self.state.preemption.look_soon();
        self.list_bookings();
        self.review_gates(apps);
        Ok(())
    }

    /// Removes a queue that [`Self::put_queue`] made. It loses its booking at once, and goes with its last application.
    pub fn remove_queue(&mut self, now: Millis, name: &str) -> Result<(), Rejected> {
        self.advance(now);
        let id = self.state.books.find_queue(name)?;
        let queue = &mut self.state.books.queues[id];
        if !matches!(queue.origin, QueueOrigin::Managed | QueueOrigin::Removed) {
            return Err(Rejected::invalid(
                "queue",
                format!("{} can only be removed by a reload", queue.name),
            ));
        }
        Arc::make_mut(&mut queue.spec).booking = None;
        let apps = queue.app_keys().collect();
        self.retire_queue(id);
        self.list_bookings();
        self.review_gates(apps);
        Ok(())
    }

    /// The applications directly in a queue, by arrival.
    pub fn queue_apps(&self, name: &str) -> Vec<AppId> {
        let books = &self.state.books;
        books
            .find_queue(name)
            .into_iter()
            .flat_map(|id| books.queues[id].app_keys())
            .map(|key| books.apps[key].id())
            .collect()
    }

    /// The full name for a full name, a name below `root`, or a last part that only one queue has.
    pub fn resolve_queue(&self, name: &str) -> Result<Arc<str>, Rejected> {
        Ok(self.state.books.queues[self.state.books.find_queue(name)?].name.clone())
    }

    fn list_bookings(&mut self) {
        let has_started = |spec: &QueueSpec| {
            spec.booking.as_ref().is_some_and(|booking| booking.waits_until.is_none())
        };
        let booked =
            self.state.books.queues().filter(|(_, queue)| {
                queue.origin == QueueOrigin::Managed && has_started(&queue.spec)
            });
        self.state.booked = booked.map(|(id, _)| id).collect();
    }

    pub(crate) fn retire_queue(&mut self, id: QueueId) {
        self.state.books.queues[id].origin = QueueOrigin::Removed;
        self.state.stale = true;
        self.tidy_queue(id);
    }

    /// Deletes a removed queue that has drained, or plans the removal of a created one that is empty; likewise above it.
    pub(crate) fn tidy_queue(&mut self, mut id: QueueId) {
        let state = &mut self.state;
        while let Some(parent) = state.books.queues.get(id).and_then(|queue| queue.parent) {
            if !state.books.delete_if_drained(id) {
                state.books.queues[id].last_used = state.now;
                return state
                    .timers
                    .extend(state.idle_deadline(id).map(|at| (at, Timer::IdleQueue(id))));
            }
            state.stale = true;
            state.preemption.invalidate();
            id = parent;
        }
    }

    pub(crate) fn remove_if_idle(&mut self, id: QueueId) {
        if self.state.idle_deadline(id).is_some_and(|at| at <= self.state.now) {
            self.retire_queue(id);
        }
    }
}

impl crate::scheduler::State {
    /// When an empty queue that placement created is to go.
    fn idle_deadline(&self, id: QueueId) -> Option<Millis> {
        let queue = self.books.queues.get(id)?;
        let is_idle = queue.origin == QueueOrigin::Dynamic
            && queue.counts.live == 0
            && queue.children.is_empty();
        let template =
            self.books.queues[queue.parent?].spec.template.as_ref().filter(|_| is_idle)?;
        Some(queue.last_used.saturating_add(template.remove_after?))
    }
}
