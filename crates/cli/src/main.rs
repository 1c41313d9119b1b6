//! The `warpline` command. Its client commands use only the REST API.

mod client;
mod commands;
mod global;
mod output;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use global::Global;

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
    /// Print a shell's completion script
    Completions(commands::completions::Args),
    /// Own the embedded node's processes; the server starts this itself
    #[command(hide = true)]
    Supervise { folder: PathBuf },
}

fn main() -> ExitCode {
    let Cli { command, global } = Cli::parse();
    let outcome = match command {
        Command::Completions(args) => commands::completions::run(args),
        Command::Supervise { folder } => warpline_engine::node::supervise(&folder)
            .map(|()| ExitCode::SUCCESS)
            .map_err(Into::into),
    };
    outcome.unwrap_or_else(|error| {
        output::error(&error, global.json);
        ExitCode::FAILURE
    })
}
