//! What a forecast costs: on a real server, for a job that would start after 10,000 others.

use anyhow::{Result, ensure};
use serde_json::json;

use super::reads;
use super::table::Table;
use crate::rest::Server;
use crate::workspace::{self, Profile};

const QUEUES: u64 = 100;
const NODES: u64 = 250;
const SLOTS: u64 = 16;
const WAITING: u64 = 10_000;

pub(super) fn measure() -> Result<Table> {
    let mut table = Table::new(format!(
        "{NODES} full nodes of {SLOTS} cores; {WAITING} jobs of 1 to 4 runs of 1 to 4 cores wait in {QUEUES} queues, with limits of up to 4 hours"
    ));
    let warpline = workspace::warpline(Profile::CURRENT)?;
    for policy in ["fair", "capacity"] {
        let queues: String = (0..QUEUES).map(|queue| format!("[queues.q{queue}]\n")).collect();
        // The nodes need not be heard from while it lasts.
        let quiet = "scheduler = { heartbeat_interval = \"1m\" }";
        let config = format!("policy = \"{policy}\"\nnode.enabled = false\n{quiet}\n{queues}");
        let server = Server::start(&warpline, &config)?;
        (0..NODES).try_for_each(|node| server.add_node(&format!("n{node}"), SLOTS))?;
        let mut rng = fastrand::Rng::with_seed(1);
        let mut job = |runs: u64, cores: u64| {
            json!({
                "command": ["true"],
                "queue": format!("q{}", rng.u64(..QUEUES)),
                "count": runs,
                "resources": { "memory-mb": cores * 1024, "vcores": cores },
                "time_limit_ms": rng.u64(10..=240) * 60_000,
            })
        };
        (0..NODES).try_for_each(|_| server.post("/api/v1/jobs", &job(SLOTS, 1)).map(drop))?;
        for number in 0..WAITING {
            server.post("/api/v1/jobs", &job(number % 4 + 1, number / 4 % 4 + 1))?;
        }
        // No preview comes from a cache, and this one is the last in its queue.
        let last = job(1, 4);
        let forecast = || {
            let preview = server.post("/api/v1/jobs/preview", &last)?;
            ensure!(preview["expected_start"].is_u64(), "no start was named: {preview}");
            Ok(())
        };
        table.push(reads::time(&server, &format!("forecast under {policy}"), || Ok(()), forecast)?);
        let snapshot = || server.text("/api/v1/queues").map(drop);
        table.push(reads::time(&server, &format!("snapshot under {policy}"), || Ok(()), snapshot)?);
    }
    Ok(table)
}
