//! `warpline kill`

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;
use warpline_server::wire::App;

use crate::app;
use crate::client::Client;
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
    let mut ended = Vec::new();
    for typed in &args.apps {
        match kill(&client, typed) {
            Ok(app) => ended.push(app),
            Err(error) => output::error(&error, global.json),
        }
    }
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

fn kill(client: &Client, typed: &str) -> Result<App> {
    let id = app::resolve(client, typed)?;
    app::kill(client, &id)?;
    Ok(app::explanation(client, &id)?.app)
}
