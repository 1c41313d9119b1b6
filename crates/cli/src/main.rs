//! The `warpline` command. Its client commands use only the REST API.

mod app;
mod client;
mod commands;
mod endpoint;
mod global;
mod local;
mod members;
mod output;
mod queue_outline;
#[cfg(test)]
mod reference;
mod selection;
mod signpost;
mod tail;
mod ticket;
mod timeline;
mod when;
mod whole_file;
mod words;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use global::Global;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Shares machines between teams: queues, fair shares and reservations for any command.
#[derive(Parser)]
#[command(name = "warpline", version, max_term_width = 100)]
#[command(after_help = "New here? `warpline demo` shows it at work in under half a minute.")]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten, next_help_heading = "Options of every command")]
    global: Global,
}

#[derive(Subcommand)]
enum Command {
    /// Watch two teams share a machine, on a server of its own
    Demo,
    /// Start the server
    Serve(commands::serve::Args),
    /// Run a command through the queues; its output and exit code are its own
    Run(commands::run::Args),
    /// Run a job that has ended again, or only the runs of it that failed
    Rerun(commands::run::again::Args),
    /// Wait until applications have ended, and exit with their code
    Wait(commands::wait::Args),
    /// List applications, newest first
    Apps(commands::apps::Args),
    /// Show an application, and each run of a job
    Status(commands::status::Args),
    /// Print a job's output
    Logs(commands::logs::Args),
    /// Say why an application waits, and which setting would change that
    Explain(commands::explain::Args),
    /// Kill applications, or some runs of a job
    Kill(commands::kill::Args),
    /// Keep jobs from starting any more runs; those that have started go on
    Hold(selection::Selection),
    /// Let jobs that are on hold start runs again
    Release(selection::Selection),
    /// Move an application to another queue
    Move(commands::move_app::Args),
    /// Book containers ahead of time, or change or cancel a booking
    Reserve(Box<commands::reserve::Args>),
    /// Show what is booked, as a timeline
    Reservations(commands::reservations::Args),
    /// Show the queue tree and what each queue uses
    Queues,
    /// Say who has used what, waited how long, and lost how much to preemption
    Usage(commands::usage::Args),
    /// List the nodes
    Nodes,
    /// Give a node no new work, or cancel that
    Drain(commands::drain::Args),
    /// Check a configuration and print its queues; needs no server
    Check(commands::check::Args),
    /// Say whether it is safe to take over from the running Hadoop manager; changes nothing
    Preflight(commands::preflight::Args),
    /// Write Hadoop's configuration files as a warpline.toml that means the same
    Convert(commands::convert::Args),
    /// Have the server read its configuration again, all or nothing
    Reload(commands::reload::Args),
    /// List, compare and bring back earlier configurations
    #[command(subcommand)]
    Config(commands::config::Command),
    /// Check, back up and restore the stored state
    #[command(subcommand)]
    State(commands::state::Command),
    /// Make, list and revoke the tokens that name users
    #[command(subcommand)]
    Token(commands::token::Command),
    /// Write the man pages
    Man(commands::man::Args),
    /// Export the applications that have ended, as a workload to simulate
    #[command(subcommand)]
    History(commands::history::Command),
    /// Replay a workload under one or more configurations, in virtual time; needs no server
    Simulate(commands::simulate::Args),
    /// Print a shell's completion script
    Completions(commands::completions::Args),
    /// Own the embedded node's processes; the server starts this itself
    #[command(hide = true)]
    Supervise { folder: PathBuf },
    /// Start runs and write their logs; the supervisor starts this itself
    #[command(hide = true)]
    Keep { folder: PathBuf },
}

fn main() -> ExitCode {
    let Cli { command, global } = Cli::parse();
    run(command, &global).unwrap_or_else(|error| {
        output::error(&error, global.json);
        ExitCode::FAILURE
    })
}

fn run(command: Command, global: &Global) -> anyhow::Result<ExitCode> {
    let as_job = |outcome| Ok(commands::run::exit_code(outcome, global));
    match command {
        Command::Demo => return commands::demo::run(global),
        Command::Serve(args) => commands::serve::run(args, global)?,
        Command::Run(args) => return as_job(commands::run::run(args, global)),
        Command::Rerun(args) => return as_job(commands::run::again::run(args, global)),
        Command::Wait(args) => return as_job(commands::wait::run(args, global)),
        Command::Hold(jobs) => return commands::hold::run(&jobs, global, "hold", "on hold"),
        Command::Release(jobs) => return commands::hold::run(&jobs, global, "release", "released"),
        Command::Usage(args) => commands::usage::run(args, global)?,
        Command::Apps(args) => commands::apps::run(args, global)?,
        Command::Status(args) => commands::status::run(args, global)?,
        Command::Logs(args) => return commands::logs::run(args, global),
        Command::Explain(args) => commands::explain::run(args, global)?,
        Command::Kill(args) => return commands::kill::run(args, global),
        Command::Move(args) => commands::move_app::run(args, global)?,
        Command::Reserve(args) => return commands::reserve::run(&args, global),
        Command::Reservations(args) => commands::reservations::run(args, global)?,
        Command::Queues => commands::queues::run(global)?,
        Command::Nodes => commands::nodes::run(global)?,
        Command::Drain(args) => commands::drain::run(args, global)?,
        Command::Preflight(args) => return commands::preflight::run(args, global),
        Command::Check(args) => return commands::check::run(args, global),
        Command::Convert(args) => return commands::convert::run(args, global),
        Command::Reload(args) => commands::reload::run(None, &args, global)?,
        Command::Config(command) => commands::config::run(command, global)?,
        Command::State(command) => commands::state::run(command, global)?,
        Command::Token(command) => commands::token::run(command, global)?,
        Command::Man(args) => commands::man::run(args)?,
        Command::History(command) => commands::history::run(command, global)?,
        Command::Simulate(args) => return commands::simulate::run(args, global),
        Command::Completions(args) => commands::completions::run(args)?,
        Command::Keep { folder } => warpline_node::keep(&folder)?,
        Command::Supervise { folder } => warpline_node::supervise(&folder)?,
    }
    Ok(ExitCode::SUCCESS)
}
