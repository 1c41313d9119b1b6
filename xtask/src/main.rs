//! Benchmarks and checks for this repository: `cargo xtask --help`.

mod bench;
mod conformance;
mod dist;
mod failover;
mod large_cluster;
mod realm;
mod rest;
mod samples;
mod seeded;
mod soak;
mod vm;
mod workspace;
mod zookeeper;

use clap::{Parser, Subcommand};

/// As in the server, so that benchmarks measure the same.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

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
    /// Kill the server at random moments under load, and check that nothing acknowledged is lost
    Crash(seeded::Crash),
    /// Simulate the engine, and the log of a pair, under every kind of fault, from many seeds
    Faults(seeded::Seeds),
    /// Crowd a few devices, in the core and in the engine, and check that nobody starves
    Starvation(seeded::Seeds),
    /// Kill, pause and cut off the members of a pair, against a real ZooKeeper
    Failover(failover::Args),
    /// Feed the parsers damaged input: RPC, credentials, key stores, configurations, traces and more
    Fuzz(seeded::Fuzz),
    /// Load a server for a long time, and check that memory, files and disk level off
    Soak(soak::Args),
    /// Build the release archive, and try what is in it
    Dist(dist::Args),
    /// Install the archive in a virtual machine with systemd, and check cgroups, restarts and accounts
    Vm(vm::Args),
}

fn main() -> anyhow::Result<()> {
    match Cli::parse().task {
        Task::Bench(args) => bench::run(&args),
        Task::Dist(args) => dist::run(&args),
        Task::Vm(args) => vm::check(&args),
        Task::Samples(args) => samples::run(&args),
        Task::Conformance(args) => conformance::run(&args),
        Task::Crash(args) => seeded::crash(&args),
        Task::Faults(args) => seeded::faults(&args),
        Task::Starvation(args) => seeded::starvation(&args),
        Task::Failover(args) => failover::run(&args),
        Task::Fuzz(args) => seeded::fuzz(&args),
        Task::Soak(args) => soak::run(&args),
    }
}
