//! `warpline usage`

use anyhow::Result;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use warpline_wire::{Hours, Usage, UsageRow};

use crate::client::escape;
use crate::global::Global;
use crate::output::{self, remark, say};
use crate::words::{self, DAY};

#[derive(clap::Args)]
#[command(after_help = "Use is counted by whole days, which begin at midnight in UTC.

Examples:
  warpline usage --since 7d
  warpline usage --since 2026-11 --until 2026-12 --by queue --csv")]
pub(crate) struct Args {
    /// A time ago such as 7d, a date, or a month such as 2026-11
    #[arg(long, value_name = "TIME", default_value = "30d", value_parser = past_moment)]
    since: u64,
    /// Leave out the days that begin at this time or later [default: now]
    #[arg(long, value_name = "TIME", value_parser = past_moment)]
    until: Option<u64>,
    /// What each row is
    #[arg(long, default_value = "user", value_parser = ["user", "queue"])]
    by: String,
    /// Only this user's
    #[arg(short, long)]
    user: Option<String>,
    /// Only in this queue and below it
    #[arg(short, long)]
    queue: Option<String>,
    /// Print CSV, with every column
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

fn past_moment(text: &str) -> Result<u64, String> {
    let (text, now) = (text.trim().to_lowercase(), words::now());
    let date = text.parse::<Date>().or_else(|_| format!("{text}-01").parse());
    let midnight = date.and_then(|date| TimeZone::UTC.to_timestamp(date.at(0, 0, 0, 0)));
    match (text.as_str(), text.parse::<Timestamp>().or(midnight)) {
        ("now", _) => Ok(now),
        ("today", _) => Ok(now / DAY * DAY),
        ("yesterday", _) => Ok((now / DAY - 1) * DAY),
        (_, Ok(moment)) => Ok(moment.as_millisecond().max(0) as u64),
        (text, Err(_)) => match words::parse_duration(text.trim_end_matches(" ago")) {
            Ok(span) => Ok(now.saturating_sub(words::millis(span))),
            Err(_) => Err("write a time ago such as 7d, a date such as 2026-11-30, or a month such as 2026-11".into()),
        },
    }
}

pub(crate) fn run(args: Args, global: &Global) -> Result<()> {
    let until = args.until.map(|until| until.to_string());
    let given = [("until", &until), ("user", &args.user), ("queue", &args.queue)];
    let given =
        given.iter().filter_map(|(key, value)| Some(format!("&{key}={}", escape(value.as_ref()?))));
    let (since, by, more) = (args.since, &args.by, String::from_iter(given));
    let usage: Usage =
        global.client()?.get(&format!("/api/v1/usage?since={since}&by={by}{more}"))?;
    let mut types = Vec::from_iter(
        usage.rows.iter().take(1).flat_map(|row| row.resource_hours.keys().cloned()),
    );
    types.retain(|name| name != words::MEMORY && name != words::VCORES);
    types.splice(..0, [words::MEMORY, words::VCORES].map(String::from));
    if global.json {
        output::json(&usage)?;
    } else if args.csv {
        output::bytes(&csv(&usage.rows, by, &types)?);
    } else {
        print(&usage, by, &types);
    }
    Ok(())
}

/// Memory is in gigabytes.
fn figure(hours: &Hours, name: &str) -> f64 {
    hours.get(name).map_or(0.0, |hours| if name == words::MEMORY { hours / 1024.0 } else { *hours })
}

fn unit(name: &str) -> &str {
    match name {
        words::MEMORY => "GB",
        words::VCORES => "vcore",
        name => name,
    }
}

fn print(usage: &Usage, by: &str, types: &[String]) {
    let [since, until] = [usage.since, usage.until].map(|at| {
        Timestamp::from_millisecond(at as i64).unwrap_or_default().strftime("%F %H:%M").to_string()
    });
    if usage.rows.is_empty() {
        return remark!("nothing ran from {since} to {until} UTC");
    }
    let short = |hours: f64| {
        if hours > 0.0 && hours < 0.005 { "<0.01".into() } else { format!("{hours:.2}") }
    };
    let row = |row: &UsageRow| {
        let lost = types.iter().map(|name| (figure(&row.preempted_hours, name), unit(name)));
        let lost = lost
            .filter(|(hours, _)| *hours > 0.0)
            .map(|(hours, unit)| format!("{} {unit}-h", short(hours)));
        let wait = |millis| if row.apps_started > 0 { words::duration(millis) } else { "-".into() };
        let mut cells = vec![row.name.clone()];
        cells.extend(types.iter().map(|name| short(figure(&row.resource_hours, name))));
        cells.extend([
            row.apps_started.to_string(),
            row.containers.to_string(),
            wait(row.mean_wait_ms),
            wait(row.longest_wait_ms),
            row.preempted_containers.to_string(),
            words::or_dash(Vec::from_iter(lost).join(", ")),
        ]);
        cells
    };
    let hours = types.iter().map(|name| format!("{}-HOURS", unit(name).to_uppercase()));
    let rest =
        ["APPS", "CONTAINERS", "MEAN WAIT", "LONGEST WAIT", "PREEMPTED", "LOST"].map(String::from);
    let header = Vec::from_iter([by.to_uppercase()].into_iter().chain(hours).chain(rest));
    output::table(&Vec::from_iter(header.iter().map(String::as_str)), usage.rows.iter().map(row));
    say!("\nFrom {since} to {until} UTC.");
}

fn csv(rows: &[UsageRow], by: &str, types: &[String]) -> Result<Vec<u8>> {
    let mut csv = csv::Writer::from_writer(Vec::new());
    let columns = |lead: &str| {
        Vec::from_iter(
            types.iter().map(|name| format!("{lead}{}_hours", unit(name).to_lowercase())),
        )
    };
    let counts =
        ["apps_started", "containers", "mean_wait_s", "longest_wait_s", "preempted_containers"];
    csv.write_record(
        [vec![by.into()], columns(""), counts.map(String::from).into(), columns("preempted_")]
            .concat(),
    )?;
    for row in rows {
        let figures =
            |hours| Vec::from_iter(types.iter().map(|name| format!("{:.6}", figure(hours, name))));
        let seconds = |millis: u64| format!("{:.3}", millis as f64 / 1000.0);
        let counts = vec![
            row.apps_started.to_string(),
            row.containers.to_string(),
            seconds(row.mean_wait_ms),
            seconds(row.longest_wait_ms),
            row.preempted_containers.to_string(),
        ];
        let name = vec![as_text(&row.name)];
        csv.write_record(
            [name, figures(&row.resource_hours), counts, figures(&row.preempted_hours)].concat(),
        )?;
    }
    Ok(csv.into_inner()?)
}

/// A spreadsheet would take it for a formula, also after a separator that is its locale's.
fn as_text(name: &str) -> String {
    let is_formula =
        |part: &str| part.trim_start_matches([' ', '"']).starts_with(['=', '+', '-', '@']);
    let name = output::one_line(name);
    name.split_inclusive(';')
        .map(|part| format!("{}{part}", if is_formula(part) { "'" } else { "" }))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_never_a_formula() {
        let names = ["ada", "=1+1", "@x", "\t+1", "a;-b", "a-b@c"].map(as_text);
        assert_eq!(names, ["ada", "'=1+1", "'@x", "' +1", "a;'-b", "a-b@c"]);
    }

    #[test]
    fn dates_and_months_begin_in_utc() {
        for text in ["1970-02-01", "1970-02", " 1970-02-01T01:00:00+01:00"] {
            assert_eq!(past_moment(text), Ok(31 * DAY), "{text}");
        }
        assert!(["01/02/1970", "7", "1970-13"].iter().all(|text| past_moment(text).is_err()));
    }
}
