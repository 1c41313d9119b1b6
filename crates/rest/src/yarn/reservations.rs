//! YARN's five reservation routes.

use std::sync::Arc;

use axum::http::StatusCode;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use warpline_core::{Millis, ResourceTypes};
use warpline_http::{ApiError, By, Result, Serving, Target};
use warpline_reservation::{Filter, Interpreter, Request, Reservation, ReservationId, Stage};
use warpline_service::{Active, blocking};

use super::Format;
use super::filter::Params;
use super::resource::{Each, ResourceBody, ResourceInfo};
use crate::yarn::body::YarnBody;

/// The body of `submit`. Those of `update` and `delete` are parts of it, under other root keys.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(crate) struct Submission {
    pub(crate) queue: String,
    pub(crate) reservation_id: Option<String>,
    reservation_definition: Option<Definition>,
}

#[derive(Deserialize)]
#[serde(transparent)]
pub(super) struct Update(Submission);

#[derive(Deserialize)]
#[serde(transparent)]
pub(super) struct Deletion(Submission);
rooted!(Submission, "reservation-submission-context");
rooted!(Update, "reservation-update-context");
rooted!(Deletion, "reservation-delete-context");

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", expecting = "an object with an arrival and a deadline")]
struct Definition {
    arrival: Millis,
    deadline: Millis,
    reservation_requests: Stages,
    #[serde(default)]
    reservation_name: String,
    recurrence_expression: Option<Value>,
    /// Not one of YARN's.
    time_zone: Option<String>,
    #[serde(default)]
    priority: i32,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", expecting = "an object with a list called reservation-request")]
struct Stages {
    reservation_request_interpreter: Option<Value>,
    #[serde(default)]
    reservation_request: Vec<StageBody>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", expecting = "an object with a capability and a duration")]
struct StageBody {
    capability: ResourceBody,
    num_containers: u32,
    min_concurrency: Option<u32>,
    duration: Millis,
}

impl Submission {
    fn id(&self) -> Result<ReservationId> {
        let missing = "reservation-id is missing; POST reservation/new-reservation gives one";
        Ok(self.reservation_id.as_deref().ok_or_else(|| ApiError::invalid(missing))?.parse()?)
    }

    pub(crate) fn request(&self, active: &Arc<Active>) -> Result<Request> {
        let definition = self.reservation_definition.as_ref();
        let definition =
            definition.ok_or_else(|| ApiError::invalid("reservation-definition is missing"))?;
        let (stages, config) = (&definition.reservation_requests, active.config());
        let stage = |body: &StageBody| {
            let size = body.capability.resolve(&config.cluster.types, "capability")?;
            let stage = Stage::new(size, body.num_containers, body.duration);
            Ok(stage.in_gangs_of(body.min_concurrency.unwrap_or(1)))
        };
        let listed: Result<_> = stages.reservation_request.iter().map(stage).collect();
        let mut request = Request::new(definition.arrival, definition.deadline, listed?);
        request.name = definition.reservation_name.clone();
        request.set_yarn_priority(definition.priority);
        if let Some(interpreter) = &stages.reservation_request_interpreter {
            request.interpreter = spelling(interpreter).parse::<Interpreter>()?;
        }
        if let Some(expression) = &definition.recurrence_expression {
            request.period = Request::parse_period(&spelling(expression))?;
        }
        request.zone = definition.time_zone.as_deref().map(str::parse).transpose()?;
        Ok(request)
    }
}

/// For fields that clients send as a number or as a string.
fn spelling(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

pub(super) async fn new_reservation(Serving(active): Serving, format: Format) -> Response {
    let reply = object! {
        #[serde(rename = "reservation-id")]
        id: active.new_reservation_id().to_string(),
    };
    format.flat("new-reservation", &reply)
}

pub(super) async fn submit(
    By(caller): By,
    YarnBody(body): YarnBody<Submission>,
) -> Result<Response> {
    let (id, request) = (body.id()?, body.request(&caller)?);
    Ok(Target::naming(
        id,
        caller.book(id, body.queue, request).await.map(|()| StatusCode::ACCEPTED),
    ))
}

pub(super) async fn update(
    By(caller): By,
    format: Format,
    YarnBody(Update(body)): YarnBody<Update>,
) -> Result<Response> {
    let (id, request) = (body.id()?, body.request(&caller)?);
    let done = |()| format.flat("reservation-update-response", &Map::new());
    Ok(Target::naming(id, caller.rebook(id, request).await.map(done)))
}

pub(super) async fn delete(
    By(caller): By,
    format: Format,
    YarnBody(Deletion(body)): YarnBody<Deletion>,
) -> Result<Response> {
    let (id, done) = (body.id()?, |()| format.flat("reservation-delete-response", &Map::new()));
    Ok(Target::naming(id, caller.cancel_booking(id).await.map(done)))
}

pub(super) async fn list(By(caller): By, format: Format, params: Params) -> Result<Response> {
    let mut filter = Filter {
        queue: params.one("queue").map(Into::into),
        id: params.one("reservation-id").map(str::parse).transpose()?,
        ..Default::default()
    };
    let [start, end] = ["start-time", "end-time"].map(|name| params.parsed(name));
    filter.set_yarn_times(start?.unwrap_or(-1), end?.unwrap_or(-1))?;
    let with_allocations =
        params.choices("include-resource-allocations", &["true", "false"])? == ["true"];

    let bookings = caller.standing_bookings(filter).await?;
    let config = caller.config();
    let reply = blocking(move || {
        let each =
            bookings.iter().map(|booking| info(&config.cluster.types, booking, with_allocations));
        let listed = object! { ; reservations: (!bookings.is_empty()).then_some(Each(each)) };
        format.flat("reservationListInfo", &listed)
    });
    Ok(reply.await?)
}

fn info<'a>(
    types: &'a ResourceTypes,
    booking: &'a Reservation,
    with_allocations: bool,
) -> impl Serialize + 'a {
    #[derive(Serialize)]
    #[serde(rename_all = "kebab-case")]
    struct Info<'a, A, D> {
        acceptance_time: Millis,
        user: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        resource_allocations: Option<A>,
        reservation_id: String,
        reservation_definition: D,
    }
    let request = &booking.request;
    let stages = request.stages.iter().map(move |stage| {
        object! {
            capability: ResourceInfo::new(types, &stage.size),
            #[serde(rename = "min-concurrency")]
            gang: stage.gang,
            #[serde(rename = "num-containers")]
            containers: stage.containers,
            duration: stage.duration,
        }
    });
    let allocations = || {
        let each = booking.yarn_allocations().into_iter().map(|(during, amount)| {
            object! { resource: ResourceInfo::new(types, &amount), startTime: during.start, endTime: during.end }
        });
        each.collect::<Vec<_>>()
    };
    Info {
        acceptance_time: booking.accepted_at,
        user: &booking.user,
        resource_allocations: with_allocations.then(allocations),
        reservation_id: booking.id.to_string(),
        reservation_definition: object! {
            arrival: request.arrival,
            deadline: request.deadline,
            #[serde(rename = "reservation-requests")]
            requests: object! {
                #[serde(rename = "reservation-request-interpreter")]
                interpreter: request.interpreter.number(),
                #[serde(rename = "reservation-request")]
                stages: Each(stages),
            },
            #[serde(rename = "reservation-name")]
            name: &request.name,
            priority: request.priority,
            #[serde(rename = "recurrence-expression")]
            period: request.period.unwrap_or(0).to_string(),
        },
    }
}
