//! `warpline history`: the applications that have ended, as a workload for the simulator.

use std::io::{self, Read};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::client::broken;
use crate::global::Global;
use crate::{output, whole_file, words};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Write the nodes and the ended applications as JSON lines, for `warpline simulate`
    Export {
        /// Only applications submitted within this time, such as 24h [default: all that are kept]
        #[arg(long, value_name = "TIME", value_parser = words::parse_duration)]
        since: Option<Duration>,
        /// Write to this file in place of standard output
        #[arg(long, short, value_name = "FILE")]
        output: Option<PathBuf>,
    },
}

pub(crate) fn run(Command::Export { since, output }: Command, global: &Global) -> Result<()> {
    let since = since.map_or(0, |span| words::now().saturating_sub(words::millis(span)));
    let mut lines = global.client()?.download(&format!("/api/v1/history?since={since}"))?;
    match output {
        Some(path) => {
            whole_file::write(&path, |file| {
                io::copy(&mut lines, file).map(drop).context("the export was cut short")
            })?;
        }
        None => {
            let mut buffer = [0; 1 << 16];
            while let read @ 1.. = lines.read(&mut buffer).map_err(broken)? {
                output::bytes(&buffer[..read]);
            }
        }
    }
    Ok(())
}
