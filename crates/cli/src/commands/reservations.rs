//! `warpline reservations`

use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::json;
use warpline_wire::{Plans, Reservation, Reservations};

use crate::client::{Client, escape};
use crate::global::Global;
use crate::output::{self, one_line, say};
use crate::timeline::{Axis, draw, reach};
use crate::when::Calendar;
use crate::words::{self, DAY, MINUTE, exact_duration, millis};

pub(super) const PERIODS: [(&str, &str, u64); 3] =
    [("hour", "hourly", 60 * MINUTE), ("day", "daily", DAY), ("week", "weekly", 7 * DAY)];

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only the reservation of this id or name, with each of its pieces
    id: Option<String>,
    /// Only this queue's
    #[arg(short, long)]
    queue: Option<String>,
    /// Only this user's
    #[arg(short, long)]
    user: Option<String>,
    /// Also those that have ended
    #[arg(short, long)]
    all: bool,
    /// How far the timeline looks ahead, such as 7d [default: to the last booking]
    #[arg(long = "for", value_name = "TIME", value_parser = words::parse_duration)]
    length: Option<Duration>,
    /// At most this many
    #[arg(short = 'n', long, value_name = "N", default_value_t = 50)]
    limit: usize,
}

pub(crate) fn run(args: Args, global: &Global) -> Result<()> {
    let client = global.client()?;
    let given = |name: &str, value: &Option<String>| {
        value.as_ref().map_or(String::new(), |value| format!("&{name}={}", escape(value)))
    };
    let of_queue = given("queue", &args.queue);
    let now = client.get::<Plans>(&format!("/api/v1/plans?from=0&to=0{of_queue}"))?.now;
    let (bookings, total) = match &args.id {
        Some(id) => (vec![fetch_one(&client, id)?], 1),
        None => {
            let (from, of_user) = (if args.all { 0 } else { now }, given("user", &args.user));
            let path =
                format!("/api/v1/reservations?limit={}&from={from}{of_queue}{of_user}", args.limit);
            let Reservations { reservations, total, .. } = client.get(&path)?;
            (reservations, total)
        }
    };
    let calendar = Calendar::local(now);
    let axis = Axis::new(&calendar, args.length.map_or_else(|| reach(&bookings, now), millis));
    let Plans { plans, from, to, .. } =
        client.get(&format!("/api/v1/plans?from={}&to={}{of_queue}", axis.start, axis.end()))?;
    if global.json {
        return output::json(
            &json!({ "from": from, "to": to, "plans": plans, "reservations": bookings, "total": total }),
        );
    }

    if plans.is_empty() {
        say!("No queue is reservable. Set `reservable = true` on one in the configuration.");
    }
    for plan in &plans {
        draw(plan, &bookings, &axis, &calendar);
    }
    match &bookings[..] {
        [] => say!("There are no reservations to show."),
        _ => list(&bookings, &calendar),
    }
    if total > bookings.len() {
        say!("These are the first {} of {total}; --limit shows more.", bookings.len());
    }
    if let ([booking], Some(_)) = (&bookings[..], &args.id) {
        say!();
        blocks_table(booking, &calendar);
    }
    Ok(())
}

/// An id as it is, or else the id of the caller's one booking of this name that has not ended.
pub(super) fn id_of(client: &Client, text: &str) -> Result<String> {
    let text = text.trim();
    if text.starts_with("reservation_") {
        return Ok(text.into());
    }
    // A script whose `reserve` failed has an empty id, which must not find a booking without a name.
    if text.is_empty() {
        bail!("the reservation's id is empty");
    }
    let named: Reservations =
        client.get(&format!("/api/v1/reservations?limit=10000&name={}", escape(text)))?;
    let current = named.reservations.into_iter().filter(|booking| booking.state != "ended");
    match &current.filter_map(|booking| booking.id).collect::<Vec<_>>()[..] {
        [id] => Ok(id.clone()),
        [] => bail!("{text:?} is neither an id nor the name of a current reservation of yours"),
        [first, second, ..] => bail!("{text:?} names both {first} and {second}; give the id"),
    }
}

pub(super) fn fetch_one(client: &Client, id_or_name: &str) -> Result<Reservation> {
    let id = &id_of(client, id_or_name)?;
    let mut found: Reservations = client.get(&format!("/api/v1/reservations?id={}", escape(id)))?;
    found.reservations.pop().with_context(|| format!("there is no reservation {id}"))
}

/// `4G, 4 vcores in root.etl from ... to ..., every day`
pub(super) fn outline(booking: &Reservation, calendar: &Calendar) -> String {
    let [start, end] = [booking.start, booking.end].map(|moment| calendar.show(moment));
    let most = if booking.blocks.len() > 1 { "up to " } else { "" };
    let repeats =
        booking.period_ms.map_or(String::new(), |every| format!(", every {}", period(every)));
    format!(
        "{most}{} in {} from {start} to {end}{repeats}",
        words::amounts(&booking.peak),
        booking.queue
    )
}

pub(super) fn blocks_table(booking: &Reservation, calendar: &Calendar) {
    let rows = booking.blocks.iter().map(|block| {
        [
            (block.stage + 1).to_string(),
            calendar.show(block.booked.start),
            exact_duration(block.booked.end - block.booked.start),
            block.containers.to_string(),
            words::amounts(&block.booked.resources),
        ]
    });
    output::table(&["STAGE", "START", "FOR", "CONTAINERS", "TOGETHER"], rows);
}

fn list(bookings: &[Reservation], calendar: &Calendar) {
    let rows = bookings.iter().map(|booking| {
        [
            booking.id.clone().unwrap_or_default(),
            words::or_dash(booking.name.chars().take(40).collect()),
            booking.user.clone(),
            booking.queue.clone(),
            booking.state.clone(),
            calendar.show(booking.start),
            exact_duration(booking.end - booking.start),
            booking.period_ms.map_or("-".into(), period),
            words::amounts(&booking.peak),
        ]
    });
    output::table(&["ID", "NAME", "USER", "QUEUE", "STATE", "START", "FOR", "EVERY", "PEAK"], rows);
    for booking in bookings {
        if let (Some(id), Some(reason)) = (&booking.id, &booking.reason) {
            say!("{id} was dropped: {}.", one_line(&calendar.localise(reason)));
        }
    }
}

/// As `--every` takes it.
fn period(millis: u64) -> String {
    let named = PERIODS.iter().find(|(.., length)| *length == millis);
    named.map_or_else(|| exact_duration(millis), |(name, ..)| (*name).into())
}
