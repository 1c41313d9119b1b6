//! `warpline kill`

use std::process::ExitCode;

use anyhow::{Result, anyhow};
use serde_json::json;
use warpline_wire::{KillRequest, Killed};

use crate::app;
use crate::global::Global;
use crate::output::{self, say};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Applications' ids, or just the numbers that end them
    #[arg(required = true, value_name = "APP")]
    apps: Vec<String>,
}

/// One that cannot be killed does not spare the rest.
pub(crate) fn run(args: Args, global: &Global) -> Result<ExitCode> {
    let client = global.client()?;
    let ids = args.apps.iter().map(|typed| app::resolve(&client, typed));
    let apps = ids.filter_map(|id| id.inspect_err(|error| output::error(error, global.json)).ok());
    let Killed { apps: ended, refused } =
        client.post("/api/v1/apps/kill", &KillRequest { apps: apps.collect() })?;
    refused.values().for_each(|cause| output::error(&anyhow!("{cause}"), global.json));
    if global.json {
        output::json(&json!({ "apps": ended }))?;
    } else {
        for app in &ended {
            match app::state(app).as_str() {
                "killed" => say!("{} killed", app.id),
                state => say!("{} had already ended ({state})", app.id),
            }
        }
    }
    Ok(if ended.len() == args.apps.len() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
