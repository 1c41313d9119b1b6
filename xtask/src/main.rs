//! Benchmarks and checks for this repository: `cargo xtask --help`.

mod bench;
mod conformance;
mod rest;
mod samples;
mod workspace;

use clap::{Parser, Subcommand};

#[derive(Parser)]
#[command(name = "cargo xtask", about)]
struct Cli {
    #[command(subcommand)]
    task: Task,
}

#[derive(Subcommand)]
enum Task {
    /// Measure speed and memory, in release mode
    Bench(bench::Args),
    /// Check a folder of real files against what Hadoop made of them
    Samples(samples::Args),
    /// Run Hadoop's NodeManagers, MapReduce, Spark and the yarn command against Warpline
    Conformance(conformance::Args),
}

fn main() -> anyhow::Result<()> {
    match Cli::parse().task {
        Task::Bench(args) => bench::run(&args),
        Task::Samples(args) => samples::run(&args),
        Task::Conformance(args) => conformance::run(&args),
    }
}
