//! `warpline state`. It asks the server if one is running, and otherwise opens the store itself.

use std::fs::File;
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde_json::json;
use warpline_engine::{EngineError, back_up_state, latest_backup, restore_state, verify_state};
use warpline_server::stored_state;
use warpline_wire::StoredState;

use crate::global::Global;
use crate::output::{self, say};
use crate::{whole_file, words};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Read every stored record and check it; changes nothing
    Verify,
    /// Write the stored state, as of one moment, to a file
    Backup {
        /// Where to write it; only its owner may read it, since it holds secrets
        file: PathBuf,
        /// Replace the file if it exists
        #[arg(long)]
        force: bool,
    },
    /// Make a stopped server's store from a backup; the store that was there is moved aside
    Restore {
        /// A file that `warpline state backup` wrote
        #[arg(required_unless_present = "latest")]
        file: Option<PathBuf>,
        /// Take the last backup that the server made by itself
        #[arg(long, conflicts_with = "file")]
        latest: bool,
    },
}

pub(crate) fn run(command: Command, global: &Global) -> Result<()> {
    match command {
        Command::Verify => verify(global),
        Command::Backup { file, force } => back_up(&file, force, global),
        Command::Restore { file, .. } => restore(file, global),
    }
}

/// `None` if a server must be asked instead: one was named, or one has the store open.
fn without_server<T>(
    global: &Global,
    work: impl FnOnce(&Path) -> Result<T, EngineError>,
) -> Result<Option<T>> {
    if global.server().is_some() {
        return Ok(None);
    }
    match work(&global.data_dir()?) {
        Err(error) if error.is_store_in_use() => Ok(None),
        outcome => Ok(Some(outcome?)),
    }
}

fn verify(global: &Global) -> Result<()> {
    let state: StoredState = match without_server(global, verify_state)? {
        Some(report) => stored_state(report),
        None => global.client()?.patient().post("/api/v1/state/verify", &json!({}))?,
    };
    global.answer(&state, || say!("The store is whole: {}.", contents(&state)))
}

fn back_up(file: &Path, force: bool, global: &Global) -> Result<()> {
    let name = file.display();
    ensure!(force || !file.is_file(), "{name} exists; --force replaces it");
    let bytes = whole_file::write(file, |draft| {
        if without_server(global, |data_dir| back_up_state(data_dir, &mut *draft))?.is_none() {
            let mut backup = global.client()?.patient().fetch_made("/api/v1/state/backup")?;
            io::copy(&mut backup, draft).context("the backup was cut short")?;
        }
        Ok(())
    })?;
    let path = std::path::absolute(file)?;
    global.answer(&json!({ "file": path.to_string_lossy(), "bytes": bytes }), || {
        say!("Wrote {name}, {}.", words::count(bytes, "byte"))
    })
}

fn restore(file: Option<PathBuf>, global: &Global) -> Result<()> {
    ensure!(
        global.server().is_none() || global.data_dir.is_some(),
        "a backup is restored into a folder and not through a server; name one with --data-dir"
    );
    let data_dir = global.data_dir()?;
    let folder = data_dir.display();
    let file = file.or_else(|| latest_backup(&data_dir));
    let file = file.with_context(|| format!("the server has made no backup in {folder}"))?;
    let backup = File::open(&file).with_context(|| format!("cannot read {}", file.display()))?;
    let (state, replaced) = match restore_state(&data_dir, BufReader::new(backup)) {
        Err(error) if error.is_store_in_use() => {
            bail!("a server is running in {folder}; stop it first. Nothing was changed")
        }
        outcome => outcome.map(|(report, replaced)| (stored_state(report), replaced))?,
    };
    let replaced = replaced.map(|path| path.display().to_string());
    if global.json {
        return output::json(&json!({ "restored": state, "replaced_store": replaced }));
    }
    say!("Restored {} into {folder}: {}.", file.display(), contents(&state));
    if let Some(replaced) = replaced {
        say!("The store that was there is now {replaced}.");
    }
    Ok(())
}

fn contents(state: &StoredState) -> String {
    let counts = [
        (state.live_apps, "live application"),
        (state.ended_apps, "ended application"),
        (state.runs, "run"),
        (state.nodes, "node"),
        (state.configurations, "configuration"),
    ];
    let counts = counts.map(|(number, noun)| words::count(number, noun)).join(", ");
    format!("{counts}, in {}", words::count(state.records, "record"))
}
