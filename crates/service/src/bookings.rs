//! Reservations, with the caller's rights to them.

use std::collections::BTreeSet;
use std::sync::Arc;

use warpline_core::Millis;
use warpline_reservation::{
    Booker, Filter, Interval, PlanView, Refused, Request, Reservation, ReservationId, Reservations,
};

use crate::{Active, Caller, Result};

type Booking = Arc<Reservation>;

impl Active {
    /// The size of one plan or of each, and what is booked in it `during` that time.
    pub async fn plans(&self, queue: Option<String>, during: Interval) -> Result<Vec<PlanView>> {
        self.engine.read_plans(move |plans, _| plans.plans(queue.as_deref(), during)).await
    }
}

impl Caller {
    pub async fn book(&self, id: ReservationId, queue: String, request: Request) -> Result<()> {
        self.change(id, move |plans, now, by| plans.submit(now, id, &queue, by, request)).await
    }

    pub async fn rebook(&self, id: ReservationId, request: Request) -> Result<()> {
        self.change(id, move |plans, now, by| plans.update(now, id, by, request)).await
    }

    pub async fn cancel_booking(&self, id: ReservationId) -> Result<()> {
        self.change(id, move |plans, now, by| plans.delete(now, id, by)).await
    }

    /// What a request would get, and the time. If `id` is booked already, an update is tried.
    pub async fn preview_booking(
        &self,
        id: Option<ReservationId>,
        queue: String,
        request: Request,
    ) -> Result<(Reservation, Millis)> {
        self.read(move |plans, now, by| match id.filter(|&id| plans.get(id).is_some()) {
            Some(id) => plans.preview_update(now, id, by, request),
            None => plans.preview(now, id.unwrap_or_default(), &queue, by, request),
        })
        .await
    }

    /// Those that they may see, and the time.
    pub async fn bookings(&self, filter: Filter) -> Result<(Vec<Booking>, Millis)> {
        self.read(move |plans, _, by| plans.list(by, &filter)).await
    }

    pub async fn changeable_bookings(&self) -> Result<BTreeSet<ReservationId>> {
        Ok(self.read(|plans, _, by| Ok(plans.changeable(by).collect())).await?.0)
    }

    /// Those that they may see, without the dropped ones, as YARN lists them.
    pub async fn standing_bookings(&self, filter: Filter) -> Result<Vec<Booking>> {
        Ok(self.read(move |plans, _, by| plans.list_standing(by, &filter)).await?.0)
    }

    async fn change(
        &self,
        id: ReservationId,
        change: impl FnOnce(&mut Reservations, Millis, Booker<'_>) -> Result<Booking, Refused>
        + Send
        + 'static,
    ) -> Result<()> {
        let (user, admin) = (self.user.clone(), self.admin);
        self.engine
            .change_booking(id, move |plans, now| change(plans, now, Booker::new(&user, admin)))
            .await
            .map(drop)
    }

    async fn read<T: Send + 'static>(
        &self,
        look: impl FnOnce(&Reservations, Millis, Booker<'_>) -> Result<T, Refused> + Send + 'static,
    ) -> Result<(T, Millis)> {
        let (user, admin) = (self.user.clone(), self.admin);
        self.engine
            .read_plans(move |plans, now| Ok((look(plans, now, Booker::new(&user, admin))?, now)))
            .await
    }
}
