//! `warpline status`

use std::process::ExitCode;

use anyhow::Result;
use serde_json::Value;
use warpline_wire::{App, Job, Run, RunState};

use crate::app::{self, AppArg};
use crate::client::Refusal;
use crate::global::Global;
use crate::output::{self, remark, say};
use crate::words;

const TRIES_SHOWN: usize = 50;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    app: AppArg,
    /// List every run of a large job, not only the first 50 that have not succeeded
    #[arg(short, long)]
    all: bool,
}

pub(crate) fn run(args: Args, global: &Global) -> Result<ExitCode> {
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
        let tries = app::tries(&client, &id)?;
        if global.json {
            output::json(&with_tries(&job, &tries)?)?;
        } else {
            print_facts(&job.app, Some(&job));
            print_tries(&tries, args.all);
        }
    } else if global.json {
        output::json(&app)?;
    } else {
        print_facts(&app, None);
    }
    Ok(ExitCode::SUCCESS)
}

/// A job as JSON, with every try of its runs.
pub(super) fn with_tries(job: &Job, tries: &[Run]) -> Result<Value> {
    let mut job = serde_json::to_value(job)?;
    job["tries"] = serde_json::to_value(tries)?;
    Ok(job)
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
    let waits = app.ended_at.is_none() && app.pending_containers > 0;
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
        ("Holds", (app.containers > 0).then(holding)),
        (
            if waits { "Waiting" } else { "Diagnostics" },
            Some(app::reason(app)).filter(|text| !text.is_empty()),
        ),
        // A time that is known is part of the above.
        ("Starts", app::start(&app.expected).filter(|_| app.expected.expected_start.is_none())),
    ];
    output::table(&[], facts.into_iter().filter_map(|(name, fact)| Some([name.to_owned(), fact?])));
}

fn print_tries(tries: &[Run], all: bool) {
    let mut shown: Vec<&Run> = tries.iter().collect();
    if !all && shown.len() > TRIES_SHOWN {
        shown.retain(|run| !matches!(run.state, RunState::Succeeded));
        shown.truncate(TRIES_SHOWN);
    }
    if !shown.is_empty() {
        say!();
        output::table(
            &["RUN", "TRY", "STATE", "EXIT", "TIME", "NODE", "NOTE"],
            shown.iter().copied().map(row),
        );
    }
    if shown.len() < tries.len() {
        say!("\n{} more are listed with --all.", tries.len() - shown.len());
    }
}

fn row(run: &Run) -> [String; 7] {
    [
        run.index.to_string(),
        run.try_number.to_string(),
        format!("{:?}", run.state).to_lowercase(),
        run.exit_code.map_or("-".into(), |code| code.to_string()),
        words::elapsed(run.started_at, run.ended_at),
        run.node.clone(),
        run.diagnostics.clone(),
    ]
}
