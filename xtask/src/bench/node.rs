//! What the embedded node adds to a run: many runs of `true`, beside `xargs -P` at the same width.

use std::process::Command;
use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::json;

use super::table::Table;
use crate::rest::Server;
use crate::workspace::{self, Profile};

const RUNS: u32 = 10_000;
const ROUNDS: usize = 3;

pub(super) fn measure() -> Result<Table> {
    let mut table = Table::new(format!(
        "{RUNS} runs of `true`, from typing `warpline run` until it exits; the median of {ROUNDS} rounds, in turn with xargs"
    ));
    let warpline = workspace::warpline(Profile::CURRENT)?;
    for policy in ["fair", "capacity"] {
        for width in [2, 8] {
            let node = format!("[node]\nmemory = \"{width}G\"\nvcores = {width}\n");
            let server = Server::start(&warpline, &format!("policy = \"{policy}\"\n{node}"))?;
            let mut ours = server.client(&warpline);
            ours.args(["run", "--count", &RUNS.to_string(), "--", "true"]);
            let mut xargs = Command::new("sh");
            xargs.args(["-c", &format!("seq {RUNS} | xargs -n 1 -P {width} true")]);
            let mut times = [Vec::new(), Vec::new()];
            for _ in 0..ROUNDS {
                times[0].push(seconds(&mut ours)?);
                times[1].push(seconds(&mut xargs)?);
            }
            times.iter_mut().for_each(|times| times.sort_by(f64::total_cmp));
            let [ours, xargs] = &times;
            table.push(json!({
                "policy": policy,
                "width": width,
                "warpline_s": ours[ROUNDS / 2],
                "spread_s": ours[ROUNDS - 1] - ours[0],
                "xargs_s": xargs[ROUNDS / 2],
                "ratio": ours[ROUNDS / 2] / xargs[ROUNDS / 2],
            }));
        }
    }
    Ok(table)
}

fn seconds(command: &mut Command) -> Result<f64> {
    // Cargo's library path would slow every start of a process, on both sides.
    command.env_remove("LD_LIBRARY_PATH");
    let started = Instant::now();
    let output = command.output()?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(started.elapsed().as_secs_f64())
}
