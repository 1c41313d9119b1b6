//! What readers cost: a real server with 1,000 queues and 10,000 applications is listed and scraped.

use std::collections::BTreeMap;
use std::io;
use std::time::Instant;

use anyhow::{Context, Result};
use reqwest::Method;
use serde_json::{Value, json};

use super::table::Table;
use crate::rest::Server;
use crate::workspace::{self, Profile};

const PARENTS: usize = 20;
const LEAVES: usize = 980;
const APPS: usize = 10_000;
const NODES: u64 = 100;
const CLIENTS: usize = 8;
const ROUNDS: usize = 21;

pub(super) fn measure() -> Result<Table> {
    let mut table = Table::new(format!(
        "{} queues; {APPS} applications, each with containers or asks; the median of {ROUNDS} reads, each after a change",
        PARENTS + LEAVES
    ));
    let warpline = workspace::warpline(Profile::CURRENT)?;
    for policy in ["fair", "capacity"] {
        let queues: String =
            (0..LEAVES).map(|leaf| format!("[queues.\"{}\"]\n", queue(leaf))).collect();
        let server = Server::start(
            &warpline,
            &format!("policy = \"{policy}\"\nnode.enabled = false\n{queues}"),
        )?;
        let app = fill(&server)?;
        for path in ["apps", "scheduler", "/metrics", "/prom", "/cluster/queues"] {
            let (mut bytes, mut wanted) = (0, 1);
            // No read may be answered from the snapshot of the one before.
            let change = || {
                wanted += 1;
                server.ask(&app, wanted)
            };
            let mut row = time(&server, &format!("{path} under {policy}"), change, || {
                let mut reply = server.request(Method::GET, path).send()?.error_for_status()?;
                bytes = io::copy(&mut reply, &mut io::sink())?;
                Ok(())
            })?;
            row["MB"] = json!(bytes as f64 / 1e6);
            table.push(row);
        }
    }
    Ok(table)
}

/// How long `read` takes, each time after `change`, and how long it holds the scheduler at a time.
pub(super) fn time(
    server: &Server,
    name: &str,
    mut change: impl FnMut() -> Result<()>,
    mut read: impl FnMut() -> Result<()>,
) -> Result<Value> {
    let (mut times, before) = (Vec::new(), snapshot_times(server)?);
    for _ in 0..ROUNDS {
        change()?;
        let started = Instant::now();
        read()?;
        times.push(started.elapsed().as_secs_f64() * 1000.0);
    }
    times.sort_by(f64::total_cmp);
    let after = snapshot_times(server)?;
    let taken = |key: &str| after[key] - before[key];
    let bounds = after.keys().filter(|key| taken(key) == taken("count"));
    let longest = bounds.filter_map(|key| key.parse().ok()).fold(f64::INFINITY, f64::min);
    Ok(json!({
        "read": name,
        "median_ms": times[ROUNDS / 2],
        "slowest_ms": times[ROUNDS - 1],
        "scheduler_held_mean_ms": taken("sum") * 1000.0 / taken("count"),
        "scheduler_held_at_most_ms": longest * 1000.0,
    }))
}

fn queue(leaf: usize) -> String {
    format!("p{}.q{leaf}", leaf % PARENTS)
}

/// Half of what is asked for fits. Returns one of the applications.
fn fill(server: &Server) -> Result<String> {
    (0..NODES).try_for_each(|node| server.add_node(&format!("n{node}"), APPS as u64 / NODES))?;
    let submit =
        |app: usize| server.play_master(&format!("user{}", app % 7), &queue(app % LEAVES), 2);
    std::thread::scope(|scope| {
        let clients = (0..CLIENTS).map(|client| {
            scope.spawn(move || {
                (client + 1..APPS).step_by(CLIENTS).try_for_each(|app| submit(app).map(drop))
            })
        });
        clients
            .collect::<Vec<_>>()
            .into_iter()
            .try_for_each(|client| client.join().ok().context("a client panicked")?)
    })?;
    submit(0)
}

/// The server's histogram of the time that its scheduler spent on snapshots: each bound, `count` and `sum`.
fn snapshot_times(server: &Server) -> Result<BTreeMap<String, f64>> {
    let text = server.text("/metrics")?;
    let figures = text.lines().filter_map(|line| {
        line.strip_prefix("warpline_scheduler_snapshot_seconds_")?.split_once(' ')
    });
    figures
        .map(|(key, value)| Ok((key.split('"').nth(1).unwrap_or(key).into(), value.parse()?)))
        .collect()
}
