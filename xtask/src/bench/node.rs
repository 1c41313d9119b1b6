//! What the embedded node adds to a run: many runs of `true`, beside `xargs -P` at the same width, and
//! one run that writes as fast as it can, beside the same command writing to a file.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::table::Table;
use crate::rest::Server;
use crate::workspace::{self, Profile};

const RUNS: u32 = 10_000;
const ROUNDS: usize = 3;
/// Above the default cap, so that both ends of the log are at work.
const OUTPUT_MB: u32 = 2048;

pub(super) fn measure() -> Result<Table> {
    let mut table = Table::new(format!(
        "From typing `warpline run` until it exits, in turn with the same work done directly; the median of {ROUNDS} rounds"
    ));
    let warpline = workspace::warpline(Profile::CURRENT)?;
    for policy in ["fair", "capacity"] {
        for width in [2, 8] {
            let node = format!("[node]\nmemory = \"{width}G\"\nvcores = {width}\n");
            let server = Server::start(&warpline, &format!("policy = \"{policy}\"\n{node}"))?;
            let mut ours = server.client(&warpline);
            ours.args(["run", "--count", &RUNS.to_string(), "--", "true"]);
            let mut xargs = shell(&format!("seq {RUNS} | xargs -n 1 -P {width} true"));
            let work = format!("{RUNS} runs of `true`, {width} at a time, {policy}; xargs");
            table.push(race(&work, || seconds(&mut ours), || seconds(&mut xargs))?);
        }
    }
    for (block, is_attached) in [("8K", false), ("1M", false), ("8K", true), ("1M", true)] {
        let writer =
            format!("dd if=/dev/zero bs={block} count={OUTPUT_MB}M iflag=count_bytes status=none");
        let ours = || {
            let server = Server::start(&warpline, "")?;
            let started = Instant::now();
            let mut run = server.client(&warpline);
            run.arg("run")
                .args((!is_attached).then_some("--detach"))
                .arg("--")
                .args(writer.split(' '));
            seconds(run.stdout(Stdio::null()))?;
            while !server.text("/api/v1/apps")?.contains("SUCCEEDED") {
                ensure!(started.elapsed() < Duration::from_secs(600), "{writer} did not succeed");
                std::thread::sleep(Duration::from_millis(20));
            }
            Ok(started.elapsed().as_secs_f64())
        };
        let direct = || {
            // It is removed only after the time has been taken.
            let file = tempfile::NamedTempFile::new()?;
            seconds(shell(&writer).stdout(file.reopen()?))
        };
        let how = if is_attached { "attached" } else { "detached" };
        table.push(race(
            &format!("{OUTPUT_MB} MB of output in writes of {block}, {how}; to a file"),
            ours,
            direct,
        )?);
    }
    Ok(table)
}

/// Each side returns the seconds that it took.
fn race(
    work: &str,
    mut ours: impl FnMut() -> Result<f64>,
    mut direct: impl FnMut() -> Result<f64>,
) -> Result<Value> {
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        times[0].push(ours()?);
        times[1].push(direct()?);
    }
    times.iter_mut().for_each(|times| times.sort_by(f64::total_cmp));
    let [ours, direct] = &times;
    Ok(json!({
        "work": work,
        "warpline_s": ours[ROUNDS / 2],
        "spread_s": ours[ROUNDS - 1] - ours[0],
        "direct_s": direct[ROUNDS / 2],
        "ratio": ours[ROUNDS / 2] / direct[ROUNDS / 2],
    }))
}

fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    command
}

fn seconds(command: &mut Command) -> Result<f64> {
    // Cargo's library path would slow every start of a process, on both sides.
    command.env_remove("LD_LIBRARY_PATH");
    let started = Instant::now();
    let output = command.output()?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(started.elapsed().as_secs_f64())
}
