//! What YARN's reservation routes lack: plans, states and reasons, a dry run, and the metrics.

use axum::Json;
use axum::extract::Query;
use serde::Deserialize;
use utoipa::IntoParams;
use warpline_core::{Millis, ResourceTypes, Resources};
use warpline_http::{ApiError, By, Result, Serving};
use warpline_reservation::{Filter, Interval, Limit, NoRoom, Refused, Reservation, Timed};
use warpline_service::reports::amounts;
use warpline_service::{DAY, blocking, page_size};
use warpline_wire as wire;

use crate::yarn::body::YarnBody;
use crate::yarn::reservations::Submission;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct WhichPlans {
    /// Only this queue's.
    queue: Option<String>,
    /// Defaults to now.
    from: Option<u64>,
    /// Defaults to a day after `from`.
    to: Option<u64>,
}

/// Each plan's size, and what is booked in it over time.
#[utoipa::path(get, path = "/api/v1/plans", tag = "reservations", params(WhichPlans),
    responses((status = OK, description = "The plans", body = wire::Plans)))]
pub(super) async fn list_plans(
    Serving(active): Serving,
    Query(which): Query<WhichPlans>,
) -> Result<Json<wire::Plans>> {
    let now = warpline_service::now();
    let from = which.from.unwrap_or(now);
    let Interval { start: from, end: to } =
        stretch(from, which.to.unwrap_or(from.saturating_add(DAY)))?;
    let plans = active.plans(which.queue, from..to).await?;
    let types = &active.types();
    let plans = plans.iter().map(|plan| wire::Plan {
        queue: plan.queue.to_string(),
        capacity: amounts(types, &plan.capacity),
        step_ms: plan.step,
        booked: plan.booked.parts().map(|(during, amount)| booked(types, during, amount)).collect(),
    });
    Ok(Json(wire::Plans { now, from, to, plans: plans.collect() }))
}

fn stretch(from: Millis, to: Millis) -> Result<Interval> {
    // Far enough for anyone, and leaves the plans' arithmetic room to add a period.
    let [from, to] = [from, to].map(|time| time.min(i64::MAX as Millis));
    if to < from { Err(ApiError::invalid("to is before from")) } else { Ok(from..to) }
}

fn booked(types: &ResourceTypes, during: Interval, amount: &Resources) -> wire::Booked {
    wire::Booked { start: during.start, end: during.end, resources: amounts(types, amount) }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct WhichReservations {
    queue: Option<String>,
    id: Option<String>,
    user: Option<String>,
    /// Only those of this name: the caller's own, unless `user` is given.
    name: Option<String>,
    /// Only those with an occurrence that ends after this.
    from: Option<u64>,
    /// Only those with an occurrence that starts before this.
    to: Option<u64>,
    /// How many to skip.
    #[serde(default)]
    offset: usize,
    /// At most this many: up to 10,000, and 1,000 by default.
    limit: Option<usize>,
}

/// The bookings that the caller may see, with their state. Dropped ones come with the reason.
#[utoipa::path(get, path = "/api/v1/reservations", tag = "reservations", params(WhichReservations),
    responses((status = OK, description = "The bookings", body = wire::Reservations)))]
pub(super) async fn list_reservations(
    By(caller): By,
    Query(which): Query<WhichReservations>,
) -> Result<Json<wire::Reservations>> {
    let (offset, limit) = (which.offset, page_size(which.limit, 1_000)?);
    let mut filter = Filter::default();
    let own = which.name.is_some().then(|| caller.user.name.clone());
    (filter.queue, filter.user, filter.name) = (which.queue, which.user.or(own), which.name);
    filter.id = which.id.as_deref().map(str::parse).transpose()?;
    filter.during = Some(stretch(which.from.unwrap_or(0), which.to.unwrap_or(Millis::MAX))?);
    let (found, now) = caller.bookings(filter).await?;
    let config = caller.config();
    let describe_all = move || {
        let page = found.iter().skip(offset).take(limit);
        let reservations =
            page.map(|booking| describe(&config.cluster.types, booking, now)).collect();
        wire::Reservations { reservations, total: found.len() }
    };
    Ok(Json(blocking(describe_all).await?))
}

fn describe(types: &ResourceTypes, booking: &Reservation, now: Millis) -> wire::Reservation {
    let Interval { start, end } = booking.nearest_occurrence(now);
    let shift = start - booking.allocation.span().start;
    let blocks = booking.blocks.iter().map(|block| wire::Block {
        stage: block.stage,
        containers: block.containers,
        booked: booked(types, block.during.start + shift..block.during.end + shift, &block.amount),
    });
    wire::Reservation {
        id: Some(booking.id.to_string()),
        name: booking.request.name.clone(),
        queue: booking.queue.to_string(),
        user: booking.user.clone(),
        state: booking.state(now).name().into(),
        reason: booking.dropped.as_ref().map(|dropped| dropped.reason.clone()),
        accepted_at: booking.accepted_at,
        priority: booking.request.priority,
        period_ms: booking.request.period,
        time_zone: booking.request.calendar().map(|zone| zone.name().into()),
        start,
        end,
        peak: amounts(types, &booking.allocation.peak()),
        blocks: blocks.collect(),
    }
}

/// Where a request would land, or what it lacks and when it would fit. Nothing is booked.
///
/// The body is that of YARN's `reservation/submit`. If its `reservation-id` is booked already, an update is tried.
#[utoipa::path(post, path = "/api/v1/reservations/preview", tag = "reservations", request_body = Object,
    responses((status = OK, description = "The outcome", body = wire::Preview)))]
pub(super) async fn preview_reservation(
    By(caller): By,
    YarnBody(body): YarnBody<Submission>,
) -> Result<Json<wire::Preview>> {
    let id = body.reservation_id.as_deref().map(str::parse).transpose()?;
    let request = body.request(&caller)?;
    Ok(Json(match caller.preview_booking(id, body.queue, request).await {
        Ok((booking, now)) => {
            let mut reservation = describe(&caller.types(), &booking, now);
            reservation.id.take_if(|_| id.is_none());
            wire::Preview { reservation: Some(reservation), no_room: None }
        }
        Err(warpline_service::Error::Reservation(Refused::NoRoom(why))) => {
            wire::Preview { reservation: None, no_room: Some(no_room(&why)) }
        }
        Err(refused) => return Err(refused.into()),
    }))
}

fn no_room(why: &NoRoom) -> wire::NoRoom {
    let limit = match why.limit {
        Limit::UserMax => "user_max",
        Limit::UserAverage(_) => "user_average",
        Limit::Plan => "plan",
    };
    wire::NoRoom {
        message: why.to_string(),
        limit: limit.into(),
        allowed: amounts(&why.types, &why.allowed),
        shortfall: why.shortfall.as_ref().map(|lack| amounts(&why.types, &lack.amount)),
        shortfall_at: why.shortfall.as_ref().map(|lack| lack.at),
        earliest_start: why.earliest.as_ref().map(|fits| fits.start),
        earliest_end: why.earliest.as_ref().map(|fits| fits.end),
    }
}

/// The counts and latencies of the reservation system, for every queue.
#[utoipa::path(get, path = "/api/v1/reservations/metrics", tag = "reservations",
    responses((status = OK, description = "The metrics", body = wire::ReservationMetrics)))]
pub(super) async fn reservation_metrics(
    Serving(active): Serving,
) -> Result<Json<wire::ReservationMetrics>> {
    let (snapshot, mut counted) = (active.snapshot().await?, active.reservation_metrics().await?);
    let queues = snapshot.queues.iter().map(|queue| {
        let metrics = counted.remove(&queue.name).unwrap_or_default();
        let latencies = Timed::ALL.iter().map(|&timed| {
            let figures = metrics.get(timed);
            let [p50_ms, p75_ms, p90_ms, p95_ms, p99_ms] =
                figures.latencies.map(|time| time.as_secs_f64() * 1000.0);
            let (count, window_ms) = (figures.samples, timed.window());
            let latency =
                wire::WindowedLatency { count, window_ms, p50_ms, p75_ms, p90_ms, p95_ms, p99_ms };
            (timed.latency_name().into(), latency)
        });
        wire::QueueReservationMetrics {
            queue: queue.name.to_string(),
            counters: metrics
                .counters()
                .into_iter()
                .map(|(name, count)| (name.into(), count))
                .collect(),
            latencies: latencies.collect(),
        }
    });
    Ok(Json(wire::ReservationMetrics { queues: queues.collect() }))
}
