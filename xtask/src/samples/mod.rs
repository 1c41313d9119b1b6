//! `cargo xtask samples DIR`: checks real files, which are kept outside the repository.

mod configurations;
mod replies;
mod traces;

use std::path::PathBuf;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder with `outcomes.json`, `fair/`, `capacity/`, `site/` and the other samples
    dir: PathBuf,
    /// Check only this kind
    #[arg(value_parser = ["configurations", "traces", "replies"])]
    only: Option<String>,
}

pub(crate) fn run(args: &Args) -> anyhow::Result<()> {
    let mut tally = Tally::default();
    let is_wanted = |kind: &str| args.only.as_ref().is_none_or(|only| only == kind);
    if is_wanted("configurations") {
        configurations::check(&args.dir, &mut tally)?;
    }
    if is_wanted("traces") {
        traces::check(&args.dir, &mut tally);
    }
    if is_wanted("replies") {
        replies::check(&args.dir, &mut tally)?;
    }
    println!("{} passed, {} failed", tally.passed, tally.failed);
    anyhow::ensure!(tally.failed == 0, "some samples failed");
    Ok(())
}

#[derive(Default)]
pub(crate) struct Tally {
    passed: usize,
    failed: usize,
}

impl Tally {
    /// Prints one sample's outcome: what was seen, or what is wrong.
    pub(crate) fn record(&mut self, sample: &str, outcome: anyhow::Result<String>) {
        match outcome {
            Ok(seen) => {
                self.passed += 1;
                println!("ok    {sample}: {seen}");
            }
            Err(error) => {
                self.failed += 1;
                println!("FAIL  {sample}: {error:#}");
            }
        }
    }
}
