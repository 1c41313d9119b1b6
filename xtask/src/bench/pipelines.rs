//! How the cost of a chain of dependent jobs, and of a sweep, grows with its length.

use std::fs;
use std::path::Path;
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use serde_json::{Value, json};

use super::table::Table;
use crate::rest::Server;
use crate::workspace::{self, Profile};

const NODE: &str = "[node]\nmemory = \"8G\"\nvcores = 8\n";

pub(super) fn measure() -> Result<Table> {
    let mut table = Table::new(
        "Runs of `true` on the embedded node, from the first submission to the last end, beside a tenth of them",
    );
    let warpline = workspace::warpline(Profile::CURRENT)?;
    type Work = fn(&Server, &Path, u32) -> Result<()>;
    let cases: [(&str, Work, u32); 2] = [("chain", chain, 10_000), ("sweep", sweep, 100_000)];
    for (name, work, length) in cases {
        let cost = |length| {
            let server = Server::start(&warpline, NODE)?;
            let (started, idle) = (Instant::now(), server.cpu_seconds()?);
            work(&server, &warpline, length)?;
            anyhow::Ok((started.elapsed().as_secs_f64(), server.cpu_seconds()? - idle))
        };
        let (tenth, whole) = (cost(length / 10)?, cost(length)?);
        table.push(json!({
            "work": format!("a {name} of {length}"),
            "seconds": whole.0,
            "times_a_tenth": whole.0 / tenth.0,
            "server_cpu_s": whole.1,
            "cpu_times_a_tenth": whole.1 / tenth.1,
        }));
    }
    Ok(table)
}

/// Its head waits until all are in, and `warpline wait` follows its tail.
fn chain(server: &Server, warpline: &Path, length: u32) -> Result<()> {
    let submit = |job: Value| {
        let reply = server.request(Method::POST, "/api/v1/jobs").json(&job).send()?;
        let job: Value = reply.error_for_status()?.json()?;
        anyhow::Ok(job["id"].as_str().context("no id")?.to_owned())
    };
    let gate = submit(json!({ "command": ["sleep", "36000"] }))?;
    let head = submit(json!({ "command": ["true"], "after_any": [gate] }))?;
    let tail = (1..length)
        .try_fold(head, |last, _| submit(json!({ "command": ["true"], "after": [last] })))?;
    call(server, warpline, &["kill", &gate])?;
    call(server, warpline, &["wait", &tail])
}

fn sweep(server: &Server, warpline: &Path, length: u32) -> Result<()> {
    fs::write(
        server.path("lines"),
        String::from_iter((0..length).map(|at| format!("data/{at}.csv,0.1,adam\n"))),
    )?;
    call(server, warpline, &["run", "--each-line", "lines", "--", "true"])
}

fn call(server: &Server, warpline: &Path, args: &[&str]) -> Result<()> {
    let mut client = server.client(warpline);
    // Cargo's library path would slow every start of a process.
    client.args(args).current_dir(server.path("")).env_remove("LD_LIBRARY_PATH");
    let output = client.stdin(Stdio::null()).output()?;
    ensure!(output.status.success(), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}
