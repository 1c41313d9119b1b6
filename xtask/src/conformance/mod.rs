//! Runs Hadoop's own NodeManagers and clients against Warpline, or against Hadoop's ResourceManager.

mod cases;
mod cluster;
mod process;
mod site;
mod tools;
mod yarn;

use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Result, bail, ensure};

use crate::workspace::{self, Profile};
use tools::Tools;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Run only the cases whose names start with one of these
    cases: Vec<String>,
    /// The manager under test
    #[arg(long, value_enum, default_value_t = Manager::Warpline)]
    manager: Manager,
    /// Rewrite the recorded outcomes with what Hadoop's manager does
    #[arg(long)]
    record: bool,
    /// Keep each cluster's folder, with its logs
    #[arg(long)]
    keep: bool,
    /// List the cases
    #[arg(long)]
    list: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Manager {
    Warpline,
    Hadoop,
}

/// What every case is given.
struct Suite {
    tools: Tools,
    /// The binary under test; `None` when Hadoop's manager takes its place.
    warpline: Option<PathBuf>,
    record: bool,
    keep: bool,
}

impl Suite {
    /// A folder for one case's files and logs.
    fn scratch(&self) -> Result<tempfile::TempDir> {
        let home =
            tempfile::Builder::new().prefix("conformance-").disable_cleanup(self.keep).tempdir()?;
        if self.keep {
            println!("        logs in {}", home.path().display());
        }
        Ok(home)
    }
}

struct Case {
    name: &'static str,
    /// False if it tries something that Hadoop's manager lacks.
    runs_on_hadoop: bool,
    run: fn(&Suite) -> Result<()>,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let is_named = |case: &Case, name: &String| case.name.starts_with(name.as_str());
    for name in &args.cases {
        ensure!(cases::ALL.iter().any(|case| is_named(case, name)), "no case {name:?}; see --list");
    }
    let chosen = cases::ALL
        .iter()
        .filter(|case| args.cases.is_empty() || args.cases.iter().any(|name| is_named(case, name)))
        .filter(|case| args.manager == Manager::Warpline || case.runs_on_hadoop);
    if args.list {
        chosen.for_each(|case| println!("{}", case.name));
        return Ok(());
    }
    ensure!(!args.record || args.manager == Manager::Hadoop, "--record needs --manager hadoop");

    process::adopt_orphans()?;
    let warpline = (args.manager == Manager::Warpline).then(|| workspace::warpline(Profile::Debug));
    let suite = Suite {
        warpline: warpline.transpose()?,
        tools: Tools::prepare()?,
        record: args.record,
        keep: args.keep,
    };
    if args.cases.is_empty() {
        suite.tools.check_python()?;
    }
    let mut failed = Vec::new();
    for case in chosen {
        let started = Instant::now();
        let outcome = (case.run)(&suite);
        let seconds = started.elapsed().as_secs();
        match outcome {
            Ok(()) => println!("ok      {} ({seconds} s)", case.name),
            Err(error) => {
                println!("FAILED  {} ({seconds} s): {error:#}", case.name);
                failed.push(case.name);
            }
        }
    }
    if !failed.is_empty() {
        bail!("failed: {}; run one again with --keep to read its logs", failed.join(", "));
    }
    Ok(())
}
