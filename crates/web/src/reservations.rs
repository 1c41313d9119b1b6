//! Each plan's load over time, and the bookings.

use askama::Template;
use axum::extract::Query;
use axum::response::{Redirect, Response};
use axum::routing::{get, post};
use axum::{Form, Router};
use serde::Deserialize;
use warpline_core::{Millis, ResourceTypes};
use warpline_http::{By, Result, Target};
use warpline_reservation::{Filter, Interval, PlanView, Reservation};
use warpline_service::{Caller, blocking};

use crate::chart::{Chart, Charts, Shapes, Step};
use crate::parts::{Button, Cell, Notice, Table};
use crate::{Page, has_actions, link, words};

const PATH: &str = "/cluster/reservations";
const PAGE_SIZE: usize = 100;
const HOUR: Millis = 3_600_000;
const SPANS: [(&str, u32); 4] =
    [("Next hour", 1), ("Day", 24), ("Week", 7 * 24), ("Month", 30 * 24)];
/// A chart is drawn in at most this many steps, each as high as its peak.
const CHART_STEPS: Millis = 1000;

pub(crate) fn routes() -> Router {
    Router::new().route(PATH, get(show)).route("/cluster/reservations/cancel", post(cancel))
}

#[derive(Deserialize)]
struct Shown {
    hours: Option<u32>,
    #[serde(default)]
    from: usize,
}

#[derive(Template)]
#[template(
    source = "<footer>{% for span in spans %}{{ span|safe }}{% endfor %}</footer>",
    ext = "html"
)]
struct Spans {
    spans: [Cell; SPANS.len()],
}

async fn show(By(caller): By, Query(Shown { hours, from }): Query<Shown>) -> Result<Page> {
    let page = Page::new("Reservations", &caller);
    let hours = hours.unwrap_or(24).clamp(1, 2 * 366 * 24);
    let (mut bookings, now) = caller.bookings(Filter::default()).await?;
    let span = now..now + Millis::from(hours) * HOUR;
    let plans = caller.plans(None, span.clone()).await;
    let has_actions = has_actions(&caller);
    let config = caller.config();
    let page = blocking(move || {
        let types = &config.cluster.types;
        let has_plans = !plans.as_ref().is_ok_and(Vec::is_empty);
        let page = match plans {
            _ if !has_plans => {
                let how = "No queue is reservable. Set reservable = true on one, then book with: warpline reserve";
                page.with("plans", "", Notice::plain(how))
            }
            Ok(plans) => page.with("plans", "", charts(types, &plans, &span)),
            Err(too_much) => page.with("plans", "", Notice::trouble(too_much)),
        };
        let at = |hours: u32, from: usize| format!("{PATH}?hours={hours}&from={from}");
        let spans = SPANS.map(|(label, span)| match span == hours {
            true => Cell::short(label),
            false => Cell::short(label).to(at(span, from)),
        });
        bookings.sort_by_cached_key(|booking| {
            let nearest = booking.nearest_occurrence(now);
            (nearest.end <= now, nearest.start, booking.id)
        });
        let rows = bookings
            .iter()
            .skip(from)
            .take(PAGE_SIZE)
            .map(|booking| row(types, booking, has_actions.then_some(&caller), now));
        let headers = ["Reservation", "State", "Queue", "User", "Start", "Length", "Peak", ""];
        let table = Table::new(headers, rows, "Nothing is booked.").paged(
            from,
            PAGE_SIZE,
            bookings.len(),
            |from| at(hours, from),
        );
        page.with_some("spans", "", has_plans.then_some(Spans { spans }))
            .with("bookings", "Bookings", table)
    });
    Ok(page.await?)
}

fn charts(types: &ResourceTypes, plans: &[PlanView], span: &Interval) -> Charts {
    let charts = plans.iter().flat_map(|plan| {
        let peak = plan.booked.peak();
        words::shown(types, &plan.capacity).into_iter().map(move |index| {
            let [peak, size] =
                [&peak, &plan.capacity].map(|all| words::amount(types, index, all.get(index)));
            Chart {
                title: format!("{}: {}", plan.queue, words::resource(types, index)),
                summary: format!("at most {peak} of {size}"),
                ends: ["now".into(), format!("in {}", words::duration(span.end - span.start))],
                shapes: Shapes::new(&steps(plan, index, span), span.start, span.end),
            }
        })
    });
    Charts { charts: charts.collect(), legend: ["booked", "", "the plan"] }
}

fn steps(plan: &PlanView, index: usize, span: &Interval) -> Vec<Step> {
    let width = (span.end - span.start).div_ceil(CHART_STEPS);
    let mut steps: Vec<Step> = (0..CHART_STEPS)
        .map(|step| (span.start + step * width, [0, 0, plan.capacity.get(index)]))
        .collect();
    for (during, amount) in plan.booked.parts() {
        let [first, last] =
            [during.start, during.end - 1].map(|time| ((time - span.start) / width) as usize);
        for (_, [booked, ..]) in &mut steps[first..=last] {
            *booked = amount.get(index).max(*booked);
        }
    }
    steps
}

fn row(
    types: &ResourceTypes,
    booking: &Reservation,
    actor: Option<&Caller>,
    now: Millis,
) -> Vec<Cell> {
    let (id, Interval { start, end }) = (booking.id, booking.nearest_occurrence(now));
    let its_apps = link("/cluster/apps", &[("queue", &format!("{}.{id}", booking.queue))]);
    let reason = booking.dropped.as_ref().map_or("", |dropped| &dropped.reason);
    let period = booking.request.period.map(|period| format!("every {}", words::duration(period)));
    let may_cancel = actor.is_some_and(|it| it.admin || it.user.name == booking.user) && end > now;
    let cancel = may_cancel.then(|| Button {
        label: "Cancel",
        action: format!("{PATH}/cancel"),
        fields: vec![("id", id.to_string())],
        question: format!("Cancel {id}? Its room is given up at once."),
    });
    vec![
        Cell::id(id).to(its_apps).note(format_args!("{:.200}", booking.request.name)),
        Cell::state(booking.state(now).name()).note(reason),
        Cell::queue(&booking.queue),
        Cell::short(&booking.user),
        Cell::time(start).note(words::instant(start)),
        Cell::short(words::duration(end - start)).note(period.unwrap_or_default()),
        Cell::text(words::size(types, &booking.allocation.peak())),
        cancel.map_or_else(Cell::default, Cell::button),
    ]
}

#[derive(Deserialize)]
struct Chosen {
    id: String,
}

async fn cancel(By(caller): By, Form(chosen): Form<Chosen>) -> Result<Response> {
    let id = chosen.id.parse()?;
    Ok(Target::naming(id, caller.cancel_booking(id).await.map(|()| Redirect::to(PATH))))
}
