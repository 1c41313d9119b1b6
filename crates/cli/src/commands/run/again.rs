//! `warpline rerun`

use std::time::Duration;

use anyhow::Result;
use warpline_wire::{Job, Rerun, RerunRequest};

use super::{Attendance, Order, START_PATIENCE, attend, environment, process};
use crate::app::{self, AppArg};
use crate::client::for_up_to;
use crate::global::Global;
use crate::output::{one_line, remark};
use crate::words;

/// The variables that differ between any two shells. `*` stands for the rest of a name.
const OF_THE_SESSION: &str = "_ COLUMNS DBUS_* DISPLAY GPG_TTY INVOCATION_ID JOURNAL_STREAM LINES OLDPWD PWD \
    SHLVL SSH_* STY TERM TERM_* TMUX TMUX_* VSCODE_* WARPLINE_* WINDOW WINDOWID XAUTHORITY XDG_SESSION_*";

#[derive(clap::Args)]
#[command(
    after_help = "The new job has the first one's command, folder and options, and the environment of this shell."
)]
pub(crate) struct Args {
    #[command(flatten)]
    app: AppArg,
    /// Only the runs that did not succeed, each with its index and line
    #[arg(long)]
    failed: bool,
    #[command(flatten)]
    order: Order,
    /// Another queue, outside any reservation
    #[arg(short, long)]
    queue: Option<String>,
    /// Another amount of memory for each run
    #[arg(short, long, value_name = "SIZE", value_parser = words::parse_memory)]
    memory: Option<u64>,
    /// Another time limit for each run
    #[arg(short, long, value_name = "TIME", value_parser = words::parse_span)]
    time_limit: Option<Duration>,
    #[command(flatten)]
    attendance: Attendance,
}

pub(crate) fn run(args: Args, global: &Global) -> Result<u8> {
    let first: Job = for_up_to(START_PATIENCE, |_| {
        let client = global.client()?;
        client.get(&format!("/api/v1/jobs/{}", args.app.id(&client)?))
    })?;
    let count = first.count - if args.failed { first.runs.succeeded } else { 0 };
    let mut request = RerunRequest {
        failed: args.failed,
        after: args.order.after,
        after_any: args.order.after_any,
        queue: args.queue,
        resources: args.memory.map(|memory| (words::MEMORY.into(), memory)).into_iter().collect(),
        time_limit_ms: args.time_limit.map(words::millis),
        env: environment(),
        process: process(),
        attached: !args.attendance.detach,
        id: None,
    };
    let input = args.attendance.connect(&mut request.process, count, global)?;
    attend(&args.attendance, input, global, |client, id| {
        let mut request = RerunRequest { id: Some(id.into()), ..request.clone() };
        for typed in request.after.iter_mut().chain(&mut request.after_any) {
            *typed = app::resolve(client, typed)?;
        }
        let Rerun { job, mut changed_variables } =
            client.post(&format!("/api/v1/jobs/{}/rerun", first.app.id), &request)?;
        changed_variables.retain(|name| !is_of_the_session(name));
        if !changed_variables.is_empty() {
            let names = one_line(&changed_variables.join(", "));
            remark!(
                "{id} has this shell's variables, of which these are not as they were the first time: {names}"
            );
        }
        Ok(job)
    })
}

fn is_of_the_session(name: &str) -> bool {
    let fits = |it: &str| it.strip_suffix('*').map_or(name == it, |start| name.starts_with(start));
    OF_THE_SESSION.split_whitespace().any(fits)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_variable_that_only_begins_like_a_sessions_is_not_passed_over() {
        assert!(["_", "TERM", "SSH_AUTH_SOCK"].into_iter().all(is_of_the_session));
        assert!(!["_JAVA_OPTIONS", "WINDOW_SIZE", "STYLE"].into_iter().any(is_of_the_session));
    }
}
