//! `warpline apps`

use std::process::ExitCode;

use anyhow::Result;
use warpline_server::wire::App;

use crate::global::Global;
use crate::output::{self, remark};
use crate::{app, words};

const NAME_WIDTH: usize = 48;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only those in these states
    #[arg(short, long, value_delimiter = ',', ignore_case = true)]
    state: Vec<State>,
    /// Only those in this queue
    #[arg(short, long)]
    queue: Option<String>,
    /// Only this user's
    #[arg(short, long)]
    user: Option<String>,
    /// Only those whose name or id has this text
    #[arg(long, value_name = "TEXT")]
    search: Option<String>,
    /// How many of the newest to list; 0 lists all
    #[arg(short = 'n', long, value_name = "N", default_value_t = 50)]
    limit: usize,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum State {
    #[value(alias = "accepted")]
    Waiting,
    Running,
    #[value(alias = "finished")]
    Succeeded,
    Failed,
    Killed,
}

impl State {
    fn in_yarn(self) -> &'static str {
        match self {
            Self::Waiting => "ACCEPTED",
            Self::Running => "RUNNING",
            Self::Succeeded => "FINISHED",
            Self::Failed => "FAILED",
            Self::Killed => "KILLED",
        }
    }
}

pub(crate) fn run(args: Args, global: &Global) -> Result<ExitCode> {
    let states = args.state.iter().map(|state| state.in_yarn()).collect::<Vec<_>>().join(",");
    let states = Some(states).filter(|states| !states.is_empty());
    let filters = [
        ("states", &states),
        ("queue", &args.queue),
        ("user", &args.user),
        ("search", &args.search),
    ];
    let filters: Vec<_> =
        filters.iter().filter_map(|(key, value)| Some((*key, value.as_deref()?))).collect();
    let limit = if args.limit == 0 { usize::MAX } else { args.limit };
    let listing = app::list(&global.client()?, &filters, limit)?;
    if global.json {
        output::json(&listing)?;
    } else if listing.apps.is_empty() && filters.is_empty() {
        remark!("no applications yet; try `warpline run -- echo hello`");
    } else if listing.apps.is_empty() {
        remark!("no application matches");
    } else {
        let header = ["ID", "STATE", "QUEUE", "USER", "DONE", "CONTAINERS", "TIME", "NAME"];
        output::table(&header, listing.apps.iter().map(row));
        if listing.next.is_some() {
            remark!("these are the newest {limit}; --limit 0 lists all");
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn row(app: &App) -> [String; 8] {
    let containers = match (app.containers, app.pending_containers) {
        (0, 0) => "-".to_owned(),
        (held, 0) => held.to_string(),
        (held, pending) => format!("{held}/{}", held + pending),
    };
    // YARN's progress is whole at the end, however that came.
    let done = match app.state.as_str() {
        "FAILED" | "KILLED" => "-".to_owned(),
        _ => format!("{:.0}%", (app.progress * 100.0).floor()),
    };
    let name = match app.name.char_indices().nth(NAME_WIDTH) {
        Some((end, _)) => format!("{}…", &app.name[..end]),
        None => app.name.clone(),
    };
    [
        app.id.clone(),
        app::state(app),
        app.queue.clone(),
        app.user.clone(),
        done,
        containers,
        words::elapsed(app.submitted_at, app.ended_at),
        name,
    ]
}
