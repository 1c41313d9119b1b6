//! What a pair costs beside a single server, and what a failover costs beside Hadoop's.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result};
use serde_json::json;

use super::manager::Manager;
use super::report::quantile;
use super::set_up::SetUp;
use super::{Args, CEILING, Part, STANDARD, Window, rust_driver};
use crate::bench::durable::{kill_wave, submit_wave};
use crate::bench::table::Table;
use crate::conformance::process::{Process, adopt_orphans, wait_until};
use crate::conformance::time_failover;
use crate::conformance::tools::Tools;
use crate::workspace::{self, Profile};
use crate::zookeeper::ZooKeeper;

/// With the JVM's own choice of compiler and collector.
const ZOOKEEPER_FLAGS: &str = "-Xmx1g";
/// Waves of submissions that are not counted, in which that JVM warms up.
const WARM_UPS: usize = 2;
const MEASURES: [&str; 4] = [
    "containers a second, standard load",
    "containers a second, ten times the asks",
    "ms for an allocate call, standard load",
    "durable submissions a second",
];

impl Args {
    pub(in crate::bench) fn pair(&self) -> Result<Table> {
        rust_driver::allow_connections(STANDARD.nodes)?;
        let (tools, warpline) = (Tools::prepare()?, workspace::warpline(Profile::CURRENT)?);
        let set_up = SetUp::WarplineFair;
        let single = self.figures(&mut Manager::start(set_up, &tools, &warpline)?)?;

        let zookeeper = ZooKeeper::start(&tools, 1, ZOOKEEPER_FLAGS, "")?;
        let (setup, _) = set_up.configuration().paired(&zookeeper.addresses[0])?;
        let mut active = Manager::start_with(set_up, setup, &tools, &warpline)?;
        let mut standby = start_standby(&warpline, active.home.path())?;
        let is_ready =
            || standby.ensure_running().map(|()| standby.output().contains("ready to take over"));
        let paired = wait_until("the standby", is_ready).and_then(|()| self.figures(&mut active));
        standby.ensure_running()?;
        standby.crash()?;

        let mut table = Table::new(
            "medians; the drivers, both members and one ZooKeeper server share the machine",
        );
        for ((measure, single), pair) in MEASURES.iter().zip(single).zip(paired?) {
            table.push(json!({ "measure": measure, "single_server": single, "pair": pair, "ratio": pair / single }));
        }
        Ok(table)
    }

    fn figures(&self, manager: &mut Manager) -> Result<[f64; 4]> {
        let url = format!("http://{}", manager.web);
        let token = fs::read_to_string(manager.home.path().join("data/token"))?;
        let mut rates = Vec::new();
        for _ in 0..WARM_UPS + self.windows as usize {
            let started = Instant::now();
            let wave = submit_wave(&url, token.trim())?;
            rates.push(wave.len() as f64 / started.elapsed().as_secs_f64());
            kill_wave(&url, token.trim(), &wave)?;
        }
        let standard = self.run(manager, Part::Rust, STANDARD, 1)?;
        let ceiling = self.run(manager, Part::Ceiling, CEILING, 1)?;
        let [rate, most] =
            [&standard, &ceiling].map(|run| run.windows.iter().map(Window::rate).collect());
        let median = |samples| quantile(samples, 0.5).unwrap_or(f64::NAN);
        Ok([rate, most, standard.call_millis, rates.split_off(WARM_UPS)].map(median))
    }
}

fn start_standby(warpline: &Path, home: &Path) -> Result<Process> {
    let mut serve = Command::new(warpline);
    serve.args(["serve", "--hadoop-conf", "conf", "--data-dir", "standby", "--rm-id", "rm2"]);
    Process::start(serve.current_dir(home), &home.join("standby.log"))
}

pub(in crate::bench) fn failover() -> Result<Table> {
    adopt_orphans()?;
    let mut table = Table::new(
        "from SIGKILL of the active until a running master has started its next container, with default clients",
    );
    for (name, warpline) in
        [("Hadoop", None), ("Warpline", Some(workspace::warpline(Profile::CURRENT)?))]
    {
        let time = time_failover(warpline).context(name)?;
        table.push(json!({ "pair": name, "seconds": time.as_secs_f64() }));
    }
    Ok(table)
}
