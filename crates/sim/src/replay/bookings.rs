//! Jobs with a deadline book their room ahead, through the real plans and plan follower.

use warpline_core::{AppId, AppSpec, ClusterSpec, Millis, Resources, Scheduler};
use warpline_reservation::{Interpreter, Nodes, Request, ReservationId, Reservations, Stage};

use super::start::resources;
use crate::trace::{Job, Tasks};

pub(super) struct Bookings {
    plans: Reservations,
    /// When a booking next starts, ends or changes size.
    pub(super) next_change: Option<Millis>,
}

impl Bookings {
    pub(super) fn new(spec: &ClusterSpec, scheduler: &mut Scheduler) -> Self {
        let mut plans = Reservations::new(spec);
        plans.set_nodes(Nodes::from(&scheduler.cluster_view(0)));
        Self { plans, next_change: None }
    }

    /// Books the job's stages and points `spec` at the booking. Returns false if the plan has no room.
    pub(super) fn book(
        &mut self,
        now: Millis,
        app: AppId,
        job: &Job,
        spec: &mut AppSpec,
        scheduler: &mut Scheduler,
    ) -> bool {
        let id = ReservationId::new(app.cluster, app.sequence.into());
        let (queue, deadline) =
            (spec.queue.as_deref().unwrap_or_default(), now + job.deadline.unwrap_or(0));
        let stages: Vec<Stage> = job
            .tasks
            .chunk_by(|a, b| a.stage == b.stage)
            .map(|tasks| stage(job, tasks, scheduler))
            .collect();
        let piecemeal = stages.iter().map(|stage| stage.clone().in_gangs_of(1)).collect();
        self.plans.set_unpreemptable(scheduler.unpreemptable_work());
        let is_booked =
            [stages, piecemeal].into_iter().take(if job.gang { 1 } else { 2 }).any(|stages| {
                let mut request = Request::new(now, deadline, stages);
                request.interpreter = Interpreter::Order;
                self.plans.submit(now, id, queue, &spec.user, request).is_ok()
            });
        let admission = is_booked.then(|| self.plans.admit(now, id, &spec.user, Some(queue)));
        let Some(Ok(admission)) = admission else { return false };
        (admission.instructions.into_iter().chain(self.plans.follow_one(now, id)))
            .for_each(|instruction| instruction.apply(scheduler, now));
        spec.reservation = Some(id.to_string());
        self.next_change = self.plans.next_change(now);
        true
    }

    /// A copy for a forecast to follow.
    pub(super) fn rehearse(&self) -> Reservations {
        self.plans.rehearse()
    }

    pub(super) fn follow(&mut self, now: Millis, scheduler: &mut Scheduler) {
        if self.next_change.is_some_and(|at| at <= now) {
            self.plans
                .follow(now)
                .into_iter()
                .for_each(|instruction| instruction.apply(scheduler, now));
            self.next_change = self.plans.next_change(now);
        }
    }
}

/// Room for all of a stage's tasks and their master, each as large and as long as the largest and longest.
fn stage(job: &Job, tasks: &[Tasks], scheduler: &Scheduler) -> Stage {
    let sizes = tasks.iter().map(|tasks| &tasks.size).chain(&job.master);
    let size = sizes
        .fold(Resources::ZERO, |largest, size| largest.max(&resources(scheduler.types(), size)));
    let containers =
        tasks.iter().map(|tasks| tasks.count).sum::<u32>() + u32::from(job.master.is_some());
    let duration = tasks.iter().map(|tasks| tasks.delay + tasks.duration).max().unwrap_or(0);
    Stage::new(size, containers, duration.max(1))
}
