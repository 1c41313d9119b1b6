//! `warpline status`

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::Value;
use warpline_wire::{App, Job, Lines, Run, Runs};

use crate::app::{self, AppArg};
use crate::client::{Client, Refusal};
use crate::global::Global;
use crate::output::{self, remark, say};
use crate::words;

const TRIES_SHOWN: usize = 50;
const LINE_WIDTH: usize = 60;
const COLUMNS: [&str; 9] = ["RUN", "TRY", "STATE", "EXIT", "TIME", "NODE", "GPUS", "LINE", "NOTE"];

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    app: AppArg,
    /// List every run of a large job, not only the first 50 that have not succeeded
    #[arg(short, long)]
    all: bool,
}

pub(crate) fn run(args: Args, global: &Global) -> Result<()> {
    let client = global.client()?;
    let id = args.app.id(&client)?;
    let app = app::explanation(&client, &id)?.app;
    let job = match app.job.then(|| client.get::<Job>(&format!("/api/v1/jobs/{id}"))) {
        // Of another user's job, there is still what the listings show.
        Some(Err(refusal)) if refusal.is::<Refusal>() => {
            remark!("its command and runs are left out: {refusal}");
            None
        }
        job => job.transpose()?,
    };
    if let Some(job) = job {
        if global.json {
            output::json(&with_tries(&client, &job, &app::tries(&client, &id)?)?)?;
        } else {
            print_facts(&job.app, Some(&job));
            let (tries, are_all) = tries_to_show(&client, &job, args.all)?;
            print_tries(&client, &id, &tries)?;
            if !are_all {
                say!("\nThe others are listed with --all.");
            }
        }
    } else if global.json {
        output::json(&app)?;
    } else {
        print_facts(&app, None);
    }
    Ok(())
}

/// A job as JSON, with every try of its runs.
pub(super) fn with_tries(client: &Client, job: &Job, tries: &[Run]) -> Result<Value> {
    let lines = lines_of(client, &job.app.id, tries)?;
    let mut job = serde_json::to_value(job)?;
    job["tries"] = serde_json::to_value(tries)?;
    for (at, run) in tries.iter().enumerate() {
        job["tries"][at]["line"] = lines.get(&run.index).cloned().into();
    }
    Ok(job)
}

/// At least those of these runs, if the job has lines.
fn lines_of(client: &Client, id: &str, runs: &[Run]) -> Result<BTreeMap<u32, String>> {
    if (1..=TRIES_SHOWN).contains(&runs.len()) {
        let indexes = Vec::from_iter(runs.iter().map(|run| run.index.to_string())).join(",");
        return Ok(client.get::<Lines>(&format!("/api/v1/jobs/{id}/lines?runs={indexes}"))?.lines);
    }
    let (mut lines, mut unread) = (BTreeMap::new(), Some(0));
    for run in runs {
        if unread.is_some_and(|first| first <= run.index) {
            let page: Lines =
                client.get(&format!("/api/v1/jobs/{id}/lines?from={}&limit=10000", run.index))?;
            lines.extend(page.lines);
            unread = page.next;
        }
    }
    Ok(lines)
}

fn print_facts(app: &App, job: Option<&Job>) {
    let took = words::elapsed(app.submitted_at, app.ended_at);
    let command = job.map(|job| words::command_line(&job.command));
    let named = job.is_none_or(|job| !job.command.join(" ").starts_with(&app.name));
    let holding =
        || format!("{} ({})", words::count(app.containers, "container"), words::amounts(&app.used));
    let runs = |job: &Job| {
        format!(
            "{} x ({}): {}",
            job.count,
            words::amounts(&job.resources),
            app::run_counts(&job.runs)
        )
    };
    let waits = app.diagnostics.starts_with("Waiting: ");
    let list = |ids: &[String]| Some(ids.join(", ")).filter(|text| !text.is_empty());
    let facts = [
        ("Application", Some(app.id.clone())),
        ("Name", named.then(|| app.name.clone())),
        ("Command", command),
        ("Type", job.is_none().then(|| app.kind.clone())),
        ("State", Some(app::state(app))),
        ("Queue", Some(app.queue.clone())),
        ("User", Some(app.user.clone())),
        (
            "Submitted",
            Some(
                words::moment(app.submitted_at)
                    + &app.ended_at.map_or(format!(", {took} ago"), |_| String::new()),
            ),
        ),
        ("Ended", app.ended_at.map(|at| format!("{}, after {took}", words::moment(at)))),
        ("Runs", job.map(runs)),
        ("After", job.and_then(|job| list(&job.after))),
        ("After any end of", job.and_then(|job| list(&job.after_any))),
        (
            "On hold by",
            job.and_then(|job| job.on_hold_by.clone()).filter(|_| app.ended_at.is_none()),
        ),
        ("Output", job.and_then(|job| job.output.clone())),
        ("Error", job.and_then(|job| job.error.clone())),
        ("Uses", (app.containers > 0).then(holding)),
        (
            if waits { "Waiting" } else { "Diagnostics" },
            Some(app::reason(app)).filter(|text| !text.is_empty()),
        ),
        // A time that is known is part of the above.
        ("Starts", app::start(&app.expected).filter(|_| app.expected.expected_start.is_none())),
    ];
    output::table(&[], facts.into_iter().filter_map(|(name, fact)| Some([name.to_owned(), fact?])));
}

/// Also returns whether those are all.
fn tries_to_show(client: &Client, job: &Job, all: bool) -> Result<(Vec<Run>, bool)> {
    let id = &job.app.id;
    if all {
        return Ok((app::tries(client, id)?, true));
    }
    let page = |skip: bool| {
        client.get::<Runs>(&format!(
            "/api/v1/jobs/{id}/runs?limit={TRIES_SHOWN}&skip_succeeded={skip}"
        ))
    };
    let first = page(false)?;
    if first.next.is_none() && first.runs.len() <= TRIES_SHOWN {
        return Ok((first.runs, true));
    }
    let mut tries = if job.runs.succeeded == job.count { Vec::new() } else { page(true)?.runs };
    tries.truncate(TRIES_SHOWN);
    Ok((tries, false))
}

fn print_tries(client: &Client, id: &str, shown: &[Run]) -> Result<()> {
    if !shown.is_empty() {
        say!();
        let lines = lines_of(client, id, shown)?;
        let has_gpus = shown.iter().any(|run| !run.gpus.is_empty());
        let is_shown =
            |name: &&str| (*name != "GPUS" || has_gpus) && (*name != "LINE" || !lines.is_empty());
        let cells = |run: &Run| {
            let cells = COLUMNS.into_iter().zip(row(run, lines.get(&run.index)));
            cells.filter(|(name, _)| is_shown(name)).map(|(_, cell)| cell).collect::<Vec<_>>()
        };
        output::table(
            &Vec::from_iter(COLUMNS.into_iter().filter(is_shown)),
            shown.iter().map(cells),
        );
    }
    Ok(())
}

fn row(run: &Run, line: Option<&String>) -> [String; 9] {
    [
        run.index.to_string(),
        run.try_number.to_string(),
        format!("{:?}", run.state).to_lowercase(),
        run.exit_code.map_or("-".into(), |code| code.to_string()),
        words::elapsed(run.started_at, run.ended_at),
        run.node.clone(),
        words::or_dash(run.gpus.join(",")),
        line.map_or(String::new(), |line| format!("{line:.LINE_WIDTH$}")),
        run.diagnostics.clone(),
    ]
}
