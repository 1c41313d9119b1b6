//! Who has used what: by user or by queue, day by day.

use askama::Template;
use warpline_core::{MEMORY, ResourceTypes, VCORES};
use warpline_http::{By, Result};
use warpline_service::{DAY, blocking, given, now};
use warpline_wire::{Hours, Usage, UsageBy, UsageQuery, UsageRow};

use crate::address::Address;
use crate::list::List;
use crate::parts::{Cell, Controls, Table};
use crate::{Page, words};

const PERIODS: [(&str, u64); 4] = [("Week", 7), ("Month", 30), ("Quarter", 90), ("Year", 365)];
/// Those who used most have a colour each, and all others share the last.
const NAMED: usize = 7;

/// A column for each day, with a part for each series.
#[derive(Template)]
#[template(path = "stacks.html")]
struct Stacks {
    title: String,
    summary: String,
    series: Vec<String>,
    /// A tooltip, and each series' percentage of the height.
    columns: Vec<(String, Vec<(usize, f64)>)>,
    scale: [(u32, String); 2],
    ends: [String; 2],
}

/// Of one resource type. Memory is told in gigabytes.
#[derive(Clone, Copy)]
struct Measure<'a>(&'a ResourceTypes, usize);

impl Measure<'_> {
    fn of(self, hours: &Hours) -> f64 {
        hours.get(self.0.name(self.1)).unwrap_or(&0.0) / if self.1 == MEMORY { 1024.0 } else { 1.0 }
    }

    fn unit(self) -> String {
        match self.1 {
            MEMORY => "GB hours".into(),
            VCORES => "Vcore hours".into(),
            index => format!("{} hours", self.0.name(index)),
        }
    }
}

pub(crate) async fn usage(By(caller): By, address: Address) -> Result<Page> {
    let days = address.number("days")?.unwrap_or(30).clamp(1, 366);
    let by = if address.get("by") == "queue" { UsageBy::Queue } else { UsageBy::User };
    let query = UsageQuery {
        since: Some(now().saturating_sub((days - 1) * DAY)),
        by: Some(by),
        user: given(address.get("user")),
        queue: given(address.get("queue")),
        daily: Some(true),
        ..UsageQuery::default()
    };
    let (mut usage, types) = (caller.usage(&query).await?, caller.types());
    let page = blocking(move || {
        let measure = Measure(&types, types.index(address.get("resource")).unwrap_or(MEMORY));
        usage.rows.sort_by(|a, b| {
            measure.of(&b.resource_hours).total_cmp(&measure.of(&a.resource_hours))
        });
        let to = |name, value: &str| address.with(name, value).with("from", "").with("sort", "");
        let groups = [("By user", "", UsageBy::User), ("By queue", "queue", UsageBy::Queue)];
        let groups = groups.map(|(label, value, it)| Cell::tab(label, to("by", value), it == by));
        let periods =
            PERIODS.map(|(label, it)| Cell::tab(label, to("days", &it.to_string()), it == days));
        let resources = (0..types.count()).map(|index| {
            Cell::tab(
                words::resource(&types, index),
                to("resource", types.name(index)),
                index == measure.1,
            )
        });
        Page::new("Usage", &caller)
            .with_some(
                "choices",
                "",
                Controls::of(
                    groups
                        .into_iter()
                        .chain([Cell::text("Period")])
                        .chain(periods)
                        .chain([Cell::text("Chart")])
                        .chain(resources),
                ),
            )
            .with_some("chart", "", (!usage.rows.is_empty()).then(|| stacks(&usage, measure, days)))
            .with("totals", "", table(&address, &usage, &types))
            .still()
    });
    Ok(page.await?)
}

fn stacks(usage: &Usage, measure: Measure, days: u64) -> Stacks {
    let mut amounts = vec![[0.0; NAMED + 1]; days as usize];
    for (position, row) in usage.rows.iter().enumerate() {
        for day in &row.days {
            if let Some(parts) =
                amounts.get_mut((day.start.saturating_sub(usage.since) / DAY) as usize)
            {
                parts[position.min(NAMED)] += measure.of(&day.resource_hours);
            }
        }
    }
    let sum = |parts: &[f64; NAMED + 1]| parts.iter().sum::<f64>();
    let highest = amounts.iter().map(sum).fold(f64::MIN_POSITIVE, f64::max);
    let date = |day: u64| words::date(usage.since + day * DAY);
    let column = |(parts, day): (&[f64; NAMED + 1], u64)| {
        let heights =
            parts.iter().map(|part| part * 80.0 / highest).enumerate().filter(|it| it.1 > 0.0);
        (format!("{}: {}", date(day), words::figure(sum(parts))), heights.collect())
    };
    let others = usage.rows.len().checked_sub(NAMED).filter(|&others| others > 0);
    let names = usage.rows.iter().take(NAMED).map(|row| row.name.clone());
    Stacks {
        title: format!("{} on each day, in UTC", measure.unit()),
        summary: format!("{} in all", words::figure(amounts.iter().map(sum).sum())),
        series: names.chain(others.map(|others| words::counted(others as u64, "other"))).collect(),
        columns: amounts.iter().zip(0..).map(column).collect(),
        scale: [(80, words::figure(highest)), (40, words::figure(highest / 2.0))],
        ends: [date(0), date(days - 1)],
    }
}

fn table(address: &Address, usage: &Usage, types: &ResourceTypes) -> Table {
    let is_by_user = usage.by == UsageBy::User;
    let (header, noun, other) =
        if is_by_user { ("User", "user", "queue") } else { ("Queue", "queue", "") };
    let mut list = List::new(address, "", noun, &usage.rows)
        .search("Search the names", |row| row.name.clone())
        .text_field("user", "Only this user")
        .text_field("queue", "Only this queue")
        .column(header, |row| {
            let divided =
                address.with(noun, &row.name).with("by", other).with("search", "").with("from", "");
            Cell::text(&row.name).to(divided)
        })
        .by_name(|row| &row.name);
    for measure in (0..types.count()).map(|index| Measure(types, index)) {
        let hours = move |row: &&UsageRow| measure.of(&row.resource_hours);
        list = list
            .column(measure.unit(), move |row| {
                let lost = Some(measure.of(&row.preempted_hours)).filter(|&lost| lost > 0.0);
                Cell::short(words::figure(hours(row))).note(
                    lost.map_or(String::new(), |it| format!("{} preempted", words::figure(it))),
                )
            })
            .by_amount(move |row| hours(row).to_bits());
    }
    list.counted("Containers", |row| row.containers)
        .column("Mean wait", |row| match row.apps_started {
            0 => Cell::text("–"),
            _ => Cell::short(words::duration(row.mean_wait_ms))
                .note(format!("longest {}", words::duration(row.longest_wait_ms))),
        })
        .by_amount(|row| row.mean_wait_ms)
        .table("Nothing has run in this time.")
}
