//! What several commands need of applications.

use anyhow::{Result, bail};
use serde_json::{Value, json};
use warpline_wire::{App, Apps, Expected, Explanation, Run, RunCounts, Runs};

use crate::client::{Client, escape};
use crate::output::one_line;
use crate::when::Calendar;
use crate::words;

/// The argument that names an application.
#[derive(clap::Args)]
pub(crate) struct AppArg {
    /// An application's id, or just the number that ends it
    app: String,
}

impl AppArg {
    pub(crate) fn id(&self, client: &Client) -> Result<String> {
        resolve(client, &self.app)
    }
}

/// A bare number means the application whose id ends in it.
pub(crate) fn resolve(client: &Client, typed: &str) -> Result<String> {
    let typed = typed.trim();
    if typed.starts_with("application_")
        && typed.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    {
        return Ok(typed.to_owned());
    }
    let Ok(number) = typed.parse::<u32>() else {
        bail!("`{typed}` is not an application's id or number; `warpline apps` lists them");
    };
    let found = list(client, &[("number", &number.to_string())], 10)?.apps;
    match &found.into_iter().map(|app| app.id).collect::<Vec<_>>()[..] {
        [id] => Ok(id.clone()),
        [] => bail!("no application has the number {number}; `warpline apps` lists them"),
        several => bail!("{number} could mean {}; give the whole id", several.join(" or ")),
    }
}

/// Up to `limit` applications, newest first, over as many pages as that takes.
pub(crate) fn list(client: &Client, filters: &[(&str, &str)], limit: usize) -> Result<Apps> {
    const PAGE: usize = 1000;
    let query: String =
        filters.iter().map(|(key, value)| format!("&{key}={}", escape(value))).collect();
    let mut all: Apps = client.get(&format!("/api/v1/apps?limit={}{query}", limit.min(PAGE)))?;
    while let Some(cursor) = all.next.as_deref().map(escape).filter(|_| all.apps.len() < limit) {
        let wanted = PAGE.min(limit - all.apps.len());
        let page: Apps =
            client.get(&format!("/api/v1/apps?limit={wanted}&cursor={cursor}{query}"))?;
        all.apps.extend(page.apps);
        all.next = page.next;
    }
    Ok(all)
}

pub(crate) fn explanation(client: &Client, id: &str) -> Result<Explanation> {
    client.get(&format!("/api/v1/apps/{id}/explain"))
}

/// Every try of every run of a job that has begun.
pub(crate) fn tries(client: &Client, id: &str) -> Result<Vec<Run>> {
    let mut all = Vec::new();
    let mut from = Some(0);
    while let Some(index) = from {
        let page: Runs = client.get(&format!("/api/v1/jobs/{id}/runs?from={index}"))?;
        all.extend(page.runs);
        from = page.next;
    }
    Ok(all)
}

pub(crate) fn kill(client: &Client, id: &str) -> Result<()> {
    client
        .put::<Value>(&format!("/ws/v1/cluster/apps/{id}/state"), &json!({ "state": "KILLED" }))
        .map(drop)
}

/// One word in place of YARN's state and final status.
pub(crate) fn state(app: &App) -> String {
    match app.state.as_str() {
        "NEW" | "NEW_SAVING" | "SUBMITTED" | "ACCEPTED" => "waiting".into(),
        "FINISHED" if app.final_status != "UNDEFINED" => app.final_status.to_lowercase(),
        state => state.to_lowercase(),
    }
}

/// What a shell would report for an application that has ended in this `state`, given the code of its first run to fail.
pub(crate) fn exit_code(state: &str, failure: Option<i32>) -> u8 {
    match state {
        "succeeded" => 0,
        // As for a process ended by TERM.
        "killed" => 143,
        // A run that exits 0 when its time limit stops it has failed all the same.
        _ => {
            failure.and_then(|code| u8::try_from(code).ok()).filter(|&code| code != 0).unwrap_or(1)
        }
    }
}

/// Its diagnostics on one line, for a sentence that has already said that it waits.
pub(crate) fn reason(app: &App) -> String {
    Calendar::local(0).localise(&one_line(app.diagnostics.trim_start_matches("Waiting: ")))
}

/// When it starts, to follow "Starts"; `None` if it waits for nothing.
pub(crate) fn start(expected: &Expected) -> Option<String> {
    let Some(at) = expected.expected_start else {
        return expected
            .no_expected_start_because
            .as_ref()
            .map(|why| format!("at no known time: {why}"));
    };
    let (moment, node) = (words::moment(at), expected.expected_node.as_deref().unwrap_or_default());
    Some(match expected.expected_start_basis.as_deref() {
        Some("limits") => format!("by {moment}, on {node}, going by time limits"),
        _ => format!("at about {moment}, on {node}"),
    })
}

/// `3 succeeded, 2 running`, without the zeros.
pub(crate) fn run_counts(runs: &RunCounts) -> String {
    let counts = [
        (runs.succeeded, "succeeded"),
        (runs.failed, "failed"),
        (runs.killed, "killed"),
        (runs.running, "running"),
        (runs.waiting, "waiting"),
    ];
    let words = counts
        .iter()
        .filter(|(count, _)| *count > 0)
        .map(|(count, state)| format!("{count} {state}"));
    words.collect::<Vec<_>>().join(", ")
}
