//! `cargo xtask crash`, `faults`, `starvation` and `fuzz`: seeded tests of `cargo test`, run at length.

use anyhow::{Context, Result, ensure};

use crate::workspace;

#[derive(clap::Args)]
pub(crate) struct Crash {
    /// How often the server is killed under load
    #[arg(long, default_value_t = 200)]
    rounds: u64,
}

#[derive(clap::Args)]
pub(crate) struct Seeds {
    /// How many seeds to simulate
    #[arg(long, default_value_t = 10_000)]
    seeds: u64,
    /// The first of them
    #[arg(long, default_value_t = 0)]
    from: u64,
}

impl Seeds {
    fn variable(&self) -> (&'static str, String) {
        ("WARPLINE_SEEDS", format!("{}..{}", self.from, self.from.saturating_add(self.seeds)))
    }
}

#[derive(clap::Args)]
pub(crate) struct Fuzz {
    /// Fuzz only the parsers whose names start with this, such as toml or traces
    #[arg(default_value = "")]
    parser: String,
    /// The time for each parser
    #[arg(long, default_value_t = 30)]
    seconds: u64,
    /// The first seed [default: a random one]
    #[arg(long)]
    from: Option<u64>,
}

pub(crate) fn crash(args: &Crash) -> Result<()> {
    run_test(
        &["--package", "warpline-cli", "--test", "all"],
        "crash::nothing_that_was_acknowledged_is_missing_or_changed",
        ("WARPLINE_ROUNDS", args.rounds.to_string()),
    )
}

pub(crate) fn faults(args: &Seeds) -> Result<()> {
    run_test(
        &["--package", "warpline-failover", "--lib", "--release"],
        "tests::faults::faults_lose_no_commit_and_leave_all_stores_equal",
        args.variable(),
    )?;
    run_test(
        &["--package", "warpline-engine", "--lib", "--release"],
        "tests::simulation::faults_lose_nothing_that_was_acknowledged_and_stop_nothing_for_good",
        args.variable(),
    )
}

pub(crate) fn starvation(args: &Seeds) -> Result<()> {
    for (package, module) in
        [("warpline-tests", "random"), ("warpline-engine", "tests::simulation")]
    {
        for policy in ["fair", "capacity"] {
            let name = format!("{module}::crowds::nobody_starves_under_{policy}");
            run_test(&["--package", package, "--lib", "--release"], &name, args.variable())?;
        }
    }
    Ok(())
}

/// In debug mode, where arithmetic that overflows panics.
pub(crate) fn fuzz(args: &Fuzz) -> Result<()> {
    let from = args.from.unwrap_or_else(|| fastrand::u32(..).into());
    println!("Seeds from {from}");
    let mut cargo = workspace::cargo();
    cargo.args(["test", "--workspace", "--lib", "--no-fail-fast"]);
    cargo.args(["--", "--show-output", &format!("::fuzzed_{}", args.parser)]);
    cargo.env("WARPLINE_FUZZ_FROM", from.to_string());
    cargo.env("WARPLINE_FUZZ_SECONDS", args.seconds.to_string());
    let output = cargo.output().context("cannot run cargo")?;
    let report = String::from_utf8_lossy(&output.stdout);
    print!("{report}");
    ensure!(output.status.success(), "a parser mishandled its input");
    ensure!(report.contains("::fuzzed_"), "no parser is called {:?}", args.parser);
    Ok(())
}

fn run_test(target: &[&str], name: &str, (variable, value): (&str, String)) -> Result<()> {
    let mut cargo = workspace::cargo();
    cargo.arg("test").args(target).args(["--", "--exact", "--nocapture", name]);
    let output = cargo.env(variable, value).output().context("cannot run cargo")?;
    let report = String::from_utf8_lossy(&output.stdout);
    print!("{report}");
    // Cargo is content with a name that matches no test.
    ensure!(output.status.success() && report.contains(" 1 passed;"), "{name} did not pass");
    Ok(())
}
