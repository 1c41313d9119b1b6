//! `warpline wait`

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;
use warpline_wire::{App, Job, RunState, Runs};

use crate::app;
use crate::client::{Client, Refusal, escape, for_up_to};
use crate::global::Global;
use crate::output::{self, one_line, remark};

/// A large job changes all the time, and what cannot be followed is only asked about.
const QUICKEST_LOOK: Duration = Duration::from_millis(250);
const BLIND_LOOK: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
#[command(
    after_help = "It exits as `run` would have for the first of them that did not succeed. Ctrl-C leaves them running."
)]
pub(crate) struct Args {
    /// Applications' ids, or just the numbers that end them
    #[arg(required = true, value_name = "APP")]
    apps: Vec<String>,
}

pub(crate) fn run(args: Args, global: &Global) -> Result<u8> {
    let client = global.client()?;
    // So that a mistyped one is told of now, and not when those before it have ended.
    let known = |typed: &String| {
        let id = app::resolve(&client, typed)?;
        client.get::<serde_json::Value>(&format!("/ws/v1/cluster/apps/{id}/state")).map(|_| id)
    };
    let (mut ended, mut first) = (Vec::new(), 0);
    for id in args.apps.iter().map(known).collect::<Result<Vec<_>>>()? {
        let app = patiently(|| end_of(&client, &id))?;
        let state = app::state(&app);
        let code = app::exit_code(&state, patiently(|| first_failure(&client, &app))?);
        if code != 0 && !global.json {
            remark!("{id} {state}: {}", one_line(&app.diagnostics));
        }
        first = if first == 0 { code } else { first };
        let mut app = serde_json::to_value(app)?;
        app["exit_code"] = code.into();
        ended.push(app);
    }
    if global.json {
        output::json(&json!({ "apps": ended }))?;
    }
    Ok(first)
}

fn end_of(client: &Client, id: &str) -> Result<App> {
    let mut version = Some(String::new());
    loop {
        let began = Instant::now();
        let follow = |after| {
            client.get::<Job>(&format!("/api/v1/jobs/{id}?after={}&wait_ms=30000", escape(after)))
        };
        let app = match version.as_deref().map(follow) {
            Some(Ok(job)) => {
                version = Some(job.version);
                job.app
            }
            Some(Err(error)) if !error.is::<Refusal>() => return Err(error),
            // It is another user's, or has a master outside the cluster.
            Some(Err(_)) | None => {
                version = None;
                app::explanation(client, id)?.app
            }
        };
        if app.ended_at.is_some() {
            return Ok(app);
        }
        let pause = if version.is_some() { QUICKEST_LOOK } else { BLIND_LOOK };
        thread::sleep(pause.saturating_sub(began.elapsed()));
    }
}

/// The exit code of the failed run with the lowest index, if we may know it.
fn first_failure(client: &Client, app: &App) -> Result<Option<i32>> {
    let mut from = (app.job && app.state == "FAILED").then_some(0);
    while let Some(index) = from {
        let page: Runs = match client
            .get(&format!("/api/v1/jobs/{}/runs?from={index}&skip_succeeded=true", app.id))
        {
            Err(error) if error.is::<Refusal>() => break,
            page => page?,
        };
        if let Some(run) = page.runs.iter().find(|run| run.state == RunState::Failed) {
            return Ok(run.exit_code);
        }
        from = page.next;
    }
    Ok(None)
}

/// Repeats a call for as long as the server is away, and says so once.
fn patiently<T>(call: impl Fn() -> Result<T>) -> Result<T> {
    for_up_to(Duration::MAX, |failures| {
        if failures == 1 {
            remark!("the server does not answer; waiting for it to come back");
        }
        call()
    })
}
