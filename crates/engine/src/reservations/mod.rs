//! Reservations. The plans have a thread of their own, so that no search delays allocation.

mod planner;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use crossbeam_channel::Sender;
use tokio::sync::oneshot;
use warpline_core::{AppId, AppSpec, Millis, NodeState, Resources};
use warpline_reservation::{Metrics, Refused, Reservation, ReservationId, Reservations};

use self::planner::Task;
use crate::error::Result;
use crate::parts::Answer;
use crate::{Engine, EngineError};

pub(crate) use self::planner::{Planner, PlannerLink};

/// The most calls that may wait in each of the planner's two lines.
const MAX_WAITING: usize = 1_024;

async fn ask<T: Send + 'static>(
    line: &Sender<Task>,
    task: impl FnOnce(&mut Planner, Answer<T>) + Send + 'static,
) -> Result<T> {
    if line.len() >= MAX_WAITING {
        return Err(EngineError::Overloaded);
    }
    let (answer, reply) = oneshot::channel();
    line.send(Box::new(move |planner| task(planner, answer))).map_err(|_| EngineError::Stopped)?;
    reply.await.unwrap_or(Err(EngineError::Stopped))
}

impl Engine {
    pub fn new_reservation_id(&self) -> ReservationId {
        let sequence = self.planner.last_sequence.fetch_add(1, Ordering::Relaxed) + 1;
        ReservationId::new(self.shared.cluster_timestamp, sequence)
    }

    /// Submits, updates or deletes the booking `id`. By the answer it is stored, and its queue has followed.
    pub async fn change_booking(
        &self,
        id: ReservationId,
        change: impl FnOnce(&mut Reservations, Millis) -> Result<Arc<Reservation>, Refused>
        + Send
        + 'static,
    ) -> Result<Arc<Reservation>> {
        let link = &self.planner;
        if id.cluster == self.shared.cluster_timestamp
            && id.sequence > link.last_sequence.load(Ordering::Relaxed)
        {
            let cause = format!("{id} has not been handed out; ask for a new reservation id");
            return Err(Refused::invalid("reservation id", cause).into());
        }
        ask(&link.searches, move |planner, answer| {
            let now = planner.catch_up();
            let outcome = change(&mut planner.plans, now);
            let instructions = planner.plans.follow_one(now, id);
            planner.hand_over(instructions, answer, outcome);
        })
        .await
    }

    /// Looks at the plans, or tries a request on them.
    pub async fn read_plans<T: Send + 'static>(
        &self,
        look: impl FnOnce(&Reservations, Millis) -> Result<T, Refused> + Send + 'static,
    ) -> Result<T> {
        ask(&self.planner.searches, move |planner, answer| {
            let now = planner.catch_up();
            let outcome = look(&planner.plans, now);
            planner.hand_over(Vec::new(), answer, outcome);
        })
        .await
    }

    /// The bookings that do not fit on the nodes that remain once the present drains have ended.
    pub async fn endangered_bookings(&self) -> Result<Vec<ReservationId>> {
        let snapshot = self.snapshot().await?;
        let staying = snapshot
            .nodes
            .iter()
            .filter(|node| node.state == NodeState::Running && node.label.is_empty());
        let total = staying.fold(Resources::ZERO, |total, node| &total + &node.capacity);
        self.read_plans(move |plans, now| Ok(plans.endangered(now, &total))).await
    }

    /// By the queue's full name. A queue that is missing has only zeros.
    pub async fn reservation_metrics(&self) -> Result<BTreeMap<Arc<str>, Metrics>> {
        let report = |planner: &mut Planner, answer: Answer<_>| {
            let _ = answer.send(Ok(planner.plans.metrics(planner.wall())));
        };
        ask(&self.planner.quick, report).await
    }

    /// Readies the queue of the reservation that an application names, if any, and points it there.
    pub(crate) async fn admit_to_reservation(&self, app: AppId, spec: &mut AppSpec) -> Result<()> {
        let Some(named) = spec.reservation.as_deref() else { return Ok(()) };
        let (id, user, queue) = (named.parse()?, spec.user.clone(), spec.queue.clone());
        let admitted = ask(&self.planner.quick, move |planner, answer| {
            let now = planner.catch_up();
            match planner.plans.admit(now, id, &user, queue.as_deref()) {
                Ok(leave) => planner.hand_over(leave.instructions, answer, Ok(leave.queue)),
                Err(refused) => planner.hand_over(Vec::new(), answer, Err(refused)),
            }
        });
        match admitted.await {
            Ok(queue) => {
                (spec.queue, spec.reservation) = (Some(queue.to_string()), Some(id.to_string()))
            }
            // The repeat of an accepted submission may come after its booking has ended.
            Err(EngineError::Reservation(_)) if self.app(app).await.is_ok() => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
