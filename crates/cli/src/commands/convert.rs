//! `warpline convert`: Hadoop's files as a `warpline.toml`.

use std::fs::File;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use warpline_config::{Config, Source};

use super::check;
use crate::global::Global;
use crate::output;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A folder of Hadoop's XML files, or one of them
    path: PathBuf,
    /// Write to this file, which must not exist yet, instead of standard output
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<ExitCode> {
    let config = match Config::load(&Source::of(&args.path)) {
        Ok(config) => config,
        Err(invalid) => return check::refuse(&invalid, global),
    };
    let toml = config.to_toml();
    if let Some(path) = &args.output {
        File::create_new(path)
            .and_then(|mut file| file.write_all(toml.as_bytes()))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    if global.json {
        output::json(&serde_json::json!({ "toml": toml, "diagnostics": config.warnings }))?;
        return Ok(ExitCode::SUCCESS);
    }
    check::print_diagnostics(&config.warnings);
    if args.output.is_none() {
        output::bytes(toml.as_bytes());
    }
    Ok(ExitCode::SUCCESS)
}
