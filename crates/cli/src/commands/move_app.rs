//! `warpline move`

use std::process::ExitCode;

use anyhow::Result;
use serde_json::{Value, json};

use crate::app::{self, AppArg};
use crate::global::Global;
use crate::output::{self, one_line, say};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    app: AppArg,
    /// The queue to move it to
    queue: String,
}

pub(crate) fn run(args: Args, global: &Global) -> Result<ExitCode> {
    let client = global.client()?;
    let id = args.app.id(&client)?;
    client.put::<Value>(
        &format!("/ws/v1/cluster/apps/{id}/queue"),
        &json!({ "queue": args.queue }),
    )?;
    let app = app::explanation(&client, &id)?.app;
    match global.json {
        true => output::json(&app)?,
        false => say!("{id} is now in {}", one_line(&app.queue)),
    }
    Ok(ExitCode::SUCCESS)
}
