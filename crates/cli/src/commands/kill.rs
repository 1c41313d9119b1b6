//! `warpline kill`

use std::collections::BTreeSet;
use std::io::{self, IsTerminal};
use std::ops::RangeInclusive;
use std::process::ExitCode;

use anyhow::{Result, anyhow, bail, ensure};
use serde_json::json;
use warpline_wire::{KillRequest, KillRunsRequest, Killed, KilledRuns};

use crate::client::Client;
use crate::global::Global;
use crate::output::{self, remark, say};
use crate::selection::{AT_ONCE, Selection};
use crate::{app, words};

/// As many as a request has room for.
const MAX_RUNS_AT_ONCE: usize = 400_000;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Only these runs of one job, such as 3 or 3,10-19; the others go on
    #[arg(long, value_name = "INDEX", value_delimiter = ',', value_parser = indexes, conflicts_with_all = ["user", "queue"])]
    run: Vec<RangeInclusive<u32>>,
    /// With --user or --queue at a terminal, do not ask first
    #[arg(short, long)]
    yes: bool,
}

fn indexes(text: &str) -> Result<RangeInclusive<u32>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.trim().parse(), last.trim().parse()) {
        (Ok(first), Ok(last)) if first <= last => Ok(first..=last),
        _ => Err("write an index, or a range such as 10-19"),
    }
}

/// One that cannot be killed does not spare the rest.
pub(crate) fn run(args: Args, global: &Global) -> Result<ExitCode> {
    let client = global.client()?;
    let (ids, are_known) = args.selection.ids(&client, global, false)?;
    if !args.run.is_empty() {
        return match &ids[..] {
            _ if !are_known => Ok(ExitCode::FAILURE),
            [id] => kill_runs(&client, id, args.run, global),
            _ => bail!("--run is for the runs of one job"),
        };
    }
    if !args.selection.is_by_name() {
        remark!("this ends {}", words::count(ids.len() as u64, "application"));
        ensure!(args.yes || ids.is_empty() || is_confirmed()?, "nothing was killed");
    }
    let mut all = Killed::default();
    for apps in ids.chunks(AT_ONCE) {
        let some: Killed = client.post("/api/v1/apps/kill", &KillRequest { apps: apps.into() })?;
        all.apps.extend(some.apps);
        all.refused.extend(some.refused);
    }
    all.refused.values().for_each(|cause| output::error(&anyhow!("{cause}"), global.json));
    if global.json {
        output::json(&json!({ "apps": all.apps }))?;
    } else {
        for app in &all.apps {
            match app::state(app).as_str() {
                "killed" => say!("{} killed", app.id),
                state => say!("{} had already ended ({state})", app.id),
            }
        }
    }
    Ok(if are_known && all.refused.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// A script is not asked.
fn is_confirmed() -> io::Result<bool> {
    if !io::stdin().is_terminal() || !io::stderr().is_terminal() {
        return Ok(true);
    }
    eprint!("Go on? [y/N] ");
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
}

fn kill_runs(
    client: &Client,
    id: &str,
    ranges: Vec<RangeInclusive<u32>>,
    global: &Global,
) -> Result<ExitCode> {
    let runs = Vec::from_iter(ranges.into_iter().flatten().take(MAX_RUNS_AT_ONCE + 1));
    ensure!(runs.len() <= MAX_RUNS_AT_ONCE, "name at most {MAX_RUNS_AT_ONCE} runs at once");
    let runs = Vec::from_iter(BTreeSet::from_iter(runs));
    let named = runs.len() as u32;
    remark!("this ends {} of {id}", words::count(named, "run"));
    let outcome: KilledRuns =
        client.post(&format!("/api/v1/jobs/{id}/kill-runs"), &KillRunsRequest { runs })?;
    match named - outcome.killed {
        _ if global.json => output::json(&outcome)?,
        0 => say!("{} killed", words::count(named, "run")),
        ended => say!("{} killed; {ended} had already ended", words::count(outcome.killed, "run")),
    }
    Ok(ExitCode::SUCCESS)
}
