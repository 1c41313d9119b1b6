//! `cargo xtask failover`: a pair under every kind of fault, against a real ZooKeeper.

mod faults;
mod load;
mod operations;
mod pair;
mod relay;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use crate::conformance::process;
use crate::conformance::tools::Tools;
use crate::workspace::{self, Profile};
use crate::zookeeper::{SMALL, ZooKeeper};
use pair::Pair;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Run only the cases whose names start with one of these [default: all but soak]
    cases: Vec<String>,
    /// Five kills, an outage of 3 s, and not the case far-behind: about two minutes
    #[arg(long, conflicts_with_all = ["kills", "outage"])]
    quick: bool,
    /// How often the active is killed under load, and its folder deleted
    #[arg(long, default_value_t = 200)]
    kills: u32,
    /// For how many seconds ZooKeeper is stopped, once sessions have had time to end
    #[arg(long, default_value_t = 120)]
    outage: u64,
    /// The length of the soak
    #[arg(long, default_value_t = 20)]
    minutes: u32,
    /// Keep each pair's folder, with its logs
    #[arg(long)]
    keep: bool,
}

/// What every case is given.
struct Stage {
    tools: Tools,
    warpline: PathBuf,
    /// One server, for the cases that need no other.
    zookeeper: ZooKeeper,
    kills: u32,
    outage: Duration,
    soak: Duration,
    keep: bool,
}

impl Stage {
    fn pair(&self, session: &str) -> Result<Pair> {
        Pair::new(self, &self.zookeeper.addresses, session)
    }
}

/// Each returns a line on what it has shown.
type Case = (&'static str, fn(&mut Stage) -> Result<String>);

const CASES: [Case; 11] = [
    ("becoming-a-pair", operations::becoming_a_pair),
    ("replacing-the-log", operations::replacing_the_log),
    ("secured", operations::secured),
    ("kills", faults::kills),
    ("paused", faults::paused),
    ("cut-off", faults::cut_off),
    ("lost-replies", faults::lost_replies),
    ("far-behind", faults::far_behind),
    ("zookeeper-down", faults::zookeeper_down),
    ("zookeeper-leader-killed", faults::leader_killed),
    ("soak", faults::soak),
];

pub(crate) fn run(args: &Args) -> Result<()> {
    for name in &args.cases {
        let names = CASES.map(|(name, _)| name);
        ensure!(
            names.iter().any(|case| case.starts_with(name)),
            "no case {name:?} among {names:?}"
        );
    }
    let is_chosen = |name: &str| match &args.cases[..] {
        [] => name != "soak" && !(args.quick && name == "far-behind"),
        starts => starts.iter().any(|start| name.starts_with(start)),
    };
    process::adopt_orphans()?;
    let (tools, warpline) = (Tools::prepare()?, workspace::warpline(Profile::Debug)?);
    let zookeeper = ZooKeeper::start(&tools, 1, SMALL, "")?;
    let (kills, outage) = if args.quick { (5, 3) } else { (args.kills, args.outage) };
    let (outage, soak) = (Duration::from_secs(outage), Duration::from_secs(60) * args.minutes);
    let mut stage = Stage { tools, warpline, zookeeper, kills, outage, soak, keep: args.keep };
    let mut failed = Vec::new();
    for (name, case) in CASES.into_iter().filter(|(name, _)| is_chosen(name)) {
        let started = Instant::now();
        let outcome = stage.zookeeper.revive().and_then(|()| case(&mut stage));
        failed.extend(outcome.is_err().then_some(name));
        match (outcome, started.elapsed().as_secs()) {
            (Ok(shown), seconds) => println!("ok      {name} ({seconds} s): {shown}"),
            (Err(error), seconds) => println!("FAILED  {name} ({seconds} s): {error:#}"),
        }
    }
    ensure!(
        failed.is_empty(),
        "failed: {}; run one again with --keep to read its logs",
        failed.join(", ")
    );
    Ok(())
}
