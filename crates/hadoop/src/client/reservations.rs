//! Making, changing, deleting and listing reservations.

use std::fmt::Display;

use warpline_core::ResourceTypes;
use warpline_reservation::{Filter, Refused, Request, Reservation, ReservationId, Stage};
use warpline_service::Error;

use super::Call;
use crate::error::{RemoteError, Result};
use crate::java::{int, long};
use crate::messages::{
    AboutReservation, BookRequest, BookedAmount, BookingReport, BookingReports, BookingsRequest,
    Definition, Priority, RebookRequest, Resource, WireReservationId, WireStage, WireStages,
};

impl From<ReservationId> for WireReservationId {
    fn from(id: ReservationId) -> Self {
        Self { cluster_timestamp: id.cluster as i64, id: id.sequence as i64 }
    }
}

impl From<&WireReservationId> for ReservationId {
    fn from(id: &WireReservationId) -> Self {
        Self::new(id.cluster_timestamp as u64, id.id as u64)
    }
}

impl From<Refused> for RemoteError {
    fn from(refused: Refused) -> Self {
        Error::from(refused).into()
    }
}

impl Call<'_> {
    pub(super) fn new_reservation(&self) -> AboutReservation {
        AboutReservation { id: Some(self.caller.new_reservation_id().into()) }
    }

    pub(super) async fn book(&self, call: BookRequest) -> Result<()> {
        let (id, request) = (named(call.id)?, request(call.definition, &self.caller.types())?);
        Ok(self.caller.book(self.changing(id), call.queue, request).await?)
    }

    pub(super) async fn rebook(&self, call: RebookRequest) -> Result<()> {
        let (id, request) = (named(call.id)?, request(call.definition, &self.caller.types())?);
        Ok(self.caller.rebook(self.changing(id), request).await?)
    }

    pub(super) async fn cancel_booking(&self, call: AboutReservation) -> Result<()> {
        Ok(self.caller.cancel_booking(self.changing(named(call.id)?)).await?)
    }

    pub(super) async fn bookings(&self, call: BookingsRequest) -> Result<BookingReports> {
        let mut filter = Filter {
            queue: Some(call.queue).filter(|queue| !queue.is_empty()),
            id: (!call.id.is_empty()).then(|| call.id.parse()).transpose()?,
            ..Default::default()
        };
        filter.set_yarn_times(call.start.unwrap_or(-1), call.end.unwrap_or(-1))?;
        let (found, types) = (self.caller.standing_bookings(filter).await?, self.caller.types());
        let reports = found.iter().map(|booking| report(booking, &types, call.with_allocations));
        Ok(BookingReports { reports: reports.collect() })
    }
}

fn named(id: Option<WireReservationId>) -> Result<ReservationId, Refused> {
    let missing =
        || Refused::invalid("reservation id", "it is missing; createReservation gives one");
    id.as_ref().map(Into::into).ok_or_else(missing)
}

pub(crate) fn request(definition: Option<Definition>, types: &ResourceTypes) -> Result<Request> {
    let definition = definition.ok_or_else(|| Refused::invalid("definition", "it is missing"))?;
    let stage = |stage: &WireStage| {
        let containers = unsigned("number of containers", stage.containers)?;
        let whole =
            Stage::new(stage.size.read(types)?, containers, unsigned("duration", stage.duration)?);
        Ok(whole.in_gangs_of(unsigned("concurrency", stage.gang)?))
    };
    let mut request = Request::new(
        unsigned("arrival", definition.arrival)?,
        unsigned("deadline", definition.deadline)?,
        definition.stages.each.iter().map(stage).collect::<Result<_>>()?,
    );
    if let Some(number) = definition.stages.interpreter {
        request.interpreter = number.to_string().parse()?;
    }
    request.name = definition.name;
    request.period = Request::parse_period(&definition.recurrence)?;
    request.set_yarn_priority(definition.priority.value);
    Ok(request)
}

fn unsigned<S: Copy + Display, U: TryFrom<S>>(field: &'static str, value: S) -> Result<U, Refused> {
    value.try_into().map_err(|_| Refused::invalid(field, format!("{value} is negative")))
}

pub(crate) fn report(
    booking: &Reservation,
    types: &ResourceTypes,
    with_allocations: bool,
) -> BookingReport {
    let request = &booking.request;
    let stages = request.stages.iter().map(|stage| WireStage {
        size: Resource::of(&stage.size, types),
        containers: int(stage.containers),
        gang: int(stage.gang),
        duration: long(stage.duration),
    });
    let allocations = if with_allocations { booking.yarn_allocations() } else { Vec::new() };
    let allocations = allocations.into_iter().map(|(during, amount)| BookedAmount {
        start: long(during.start),
        end: long(during.end),
        amount: Resource::of(&amount, types),
    });
    BookingReport {
        definition: Definition {
            stages: WireStages {
                each: stages.collect(),
                interpreter: Some(request.interpreter.number().into()),
            },
            arrival: long(request.arrival),
            deadline: long(request.deadline),
            name: request.name.clone(),
            recurrence: request.period.unwrap_or(0).to_string(),
            priority: Priority { value: request.priority },
        },
        allocations: allocations.collect(),
        user: booking.user.clone(),
        accepted_at: long(booking.accepted_at),
        id: booking.id.into(),
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;
    use warpline_core::Resources;
    use warpline_reservation::Interpreter;

    use super::*;

    fn definition(stage: WireStage) -> Definition {
        let stages = WireStages { each: vec![stage], interpreter: None };
        Definition { stages, arrival: 1000, deadline: 9000, ..Definition::default() }
    }

    #[test]
    fn what_java_leaves_out_has_javas_default() {
        // A capability of 1024 MB and 1 vcore, and a duration of 100 ms.
        let stage =
            WireStage::decode(&[0x0a, 5, 0x08, 0x80, 0x08, 0x10, 1, 0x20, 100][..]).unwrap();
        let read = request(Some(definition(stage)), &ResourceTypes::default()).unwrap();
        assert_eq!(read.stages, [Stage::new(Resources::new(1024, 1), 1, 100)]);
        assert_eq!((read.interpreter, read.period, read.priority), (Interpreter::All, None, 0));
    }

    #[test]
    fn negative_numbers_and_unknown_interpreters_are_refused_by_name() {
        type Spoil = fn(&mut Definition);
        let spoilers: [(Spoil, &str); 4] = [
            (|it| it.arrival = -5, "invalid arrival: -5 is negative"),
            (|it| it.stages.each[0].duration = -1, "invalid duration: -1 is negative"),
            (|it| it.stages.each[0].gang = -2, "invalid concurrency: -2 is negative"),
            (|it| it.stages.interpreter = Some(4), "invalid interpreter"),
        ];
        for (spoil, cause) in spoilers {
            let mut spoilt = definition(WireStage::default());
            spoil(&mut spoilt);
            let refusal = request(Some(spoilt), &ResourceTypes::default()).unwrap_err();
            assert!(refusal.message.starts_with(cause), "{refusal}");
        }
    }
}
