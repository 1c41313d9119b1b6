//! `warpline run`

mod console;
mod input;
mod interrupt;
mod preview;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::process::ExitCode;
use std::time::{Duration, Instant};
use std::{env, io, thread};

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;
use warpline_node::{Inheritance, UNLIMITED, raw};
use warpline_wire::{Job, JobRequest, Process};

use super::status;
use crate::client::{Client, RECONNECT_PAUSE, Unreachable};
use crate::endpoint::TOKEN_VARIABLE;
use crate::global::Global;
use crate::output::{self, say};
use crate::tail::{Layout, Tail};
use crate::{app, words};
use console::Console;
use input::Input;
use interrupt::Interrupt;

/// As with `env` and `timeout`: the failure is ours and not the command's.
const OUR_FAILURE: u8 = 125;
/// Enough for a script that has only just started the server.
const START_PATIENCE: Duration = Duration::from_secs(2);
const SUBMIT_PATIENCE: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  warpline run -- make test
  warpline run --queue dev --memory 4G --resource gpu=1 -- python train.py
  warpline run --count 100 -- sh -c 'convert $WARPLINE_INDEX.png $WARPLINE_INDEX.jpg'")]
pub(crate) struct Args {
    /// The queue to run in [default: chosen by the server's placement rules]
    #[arg(short, long)]
    queue: Option<String>,
    /// How many runs; each finds its own number, from 0, in WARPLINE_INDEX
    #[arg(short = 'n', long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    count: u32,
    /// The memory of each run; one that uses more is killed
    #[arg(short, long, value_name = "SIZE", default_value = "1G", value_parser = words::parse_memory)]
    memory: u64,
    /// The cores of each run
    #[arg(short = 'c', long, value_name = "N", default_value_t = 1)]
    vcores: u64,
    /// A custom resource for each run, such as gpu=1; may be repeated
    #[arg(short, long = "resource", value_name = "NAME=N", value_parser = words::parse_resource)]
    resources: Vec<(String, u64)>,
    /// Start all runs together or none
    #[arg(long)]
    gang: bool,
    /// Run only on nodes with this attribute, such as disk=nvme, 'os!=8,9' or gpu; may be repeated
    #[arg(long, value_name = "TEST")]
    on: Vec<String>,
    /// Never have two runs on one node, or in one rack
    #[arg(long, value_name = "WHERE", value_parser = ["node", "rack"], ignore_case = true)]
    spread: Option<String>,
    /// How often a failed run is tried again
    #[arg(long, value_name = "N", default_value_t = 0)]
    retries: u32,
    /// Stop a run after this long, such as 90s or 2h
    #[arg(short, long, value_name = "TIME", value_parser = words::parse_span)]
    time_limit: Option<Duration>,
    /// Within a queue, higher goes first
    #[arg(short, long, value_name = "N", allow_negative_numbers = true)]
    priority: Option<i32>,
    /// Run only on nodes with this label
    #[arg(long)]
    label: Option<String>,
    /// Run inside the reservation of this id or name
    #[arg(long, value_name = "ID")]
    reservation: Option<String>,
    /// The name in listings, which everybody sees [default: the program's base name]
    #[arg(long)]
    name: Option<String>,
    /// Put the run's index before each line of output
    #[arg(long, conflicts_with = "detach")]
    prefix: bool,
    /// Print the job's id and return at once
    #[arg(short, long)]
    detach: bool,
    /// Say where and when it would start, and submit nothing
    #[arg(long)]
    dry_run: bool,
    /// The program and its arguments, after --
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub(crate) fn run(args: Args, global: &Global) -> Result<ExitCode> {
    let act = if args.dry_run { preview::show } else { submit_and_follow };
    let code = act(args, global).unwrap_or_else(|error| {
        output::error(&error, global.json);
        OUR_FAILURE
    });
    Ok(code.into())
}

fn submit_and_follow(args: Args, global: &Global) -> Result<u8> {
    let (detach, prefix, count) = (args.detach, args.prefix, args.count);
    let mut request = args.into_request()?;
    let input = Input::offer(&mut request.process, count == 1 && !detach)
        .context("cannot pass on standard input")?;
    let (client, id) = for_up_to(START_PATIENCE, || {
        let client = global.client()?;
        new_id(&client).map(|id| (client, id))
    })?;
    request.id = Some(id.clone());
    request.reservation =
        request.reservation.map(|text| super::reservations::id_of(&client, &text)).transpose()?;
    let interrupt = if detach { None } else { Some(Interrupt::watch(&id)?) };
    let job = submit(&client, &id, &request)?;
    let Some(interrupt) = interrupt else {
        match global.json {
            true => output::json(&job)?,
            false => say!("{id}"),
        }
        return Ok(0);
    };
    interrupt.submitted(&client);
    let layout = Layout::of(count as usize, prefix);
    let mut console = Console::new(&job, layout, input, global.json);
    let mut tail = Tail::new(&client, &id, 0..count, layout != Layout::AsWritten).attached();
    let job = match tail.follow(&mut console) {
        // A command whose reader has gone, as after `| head`, would have died of it.
        Err(error) if output::is_closed_pipe(&error) => {
            return app::kill(&client, &id).map(|()| output::CLOSED_PIPE);
        }
        // Nor would it have gone on with nowhere to write.
        Err(error) if error.is::<io::Error>() => {
            app::kill(&client, &id)?;
            return Err(error.context(format!("cannot write the output, so {id} is killed")));
        }
        outcome => outcome.with_context(|| format!("cannot follow {id}"))?,
    };
    let code = match console.end(&job) {
        0 if tail.has_missed_output() => OUR_FAILURE,
        code => code,
    };
    if global.json {
        output::json(&status::with_tries(&job, &app::tries(&client, &id)?)?)?;
    }
    Ok(interrupt.conclude().unwrap_or(code))
}

/// The request names its job, so it can be repeated should the answer be lost.
fn submit(client: &Client, id: &str, request: &JobRequest) -> Result<Job> {
    for_up_to(SUBMIT_PATIENCE, || client.post("/api/v1/jobs", request)).map_err(|error| {
        if error.is::<Unreachable>() {
            error.context(format!("the submission of {id} was not confirmed"))
        } else if request.queue.is_none() && error.to_string().starts_with("there is no queue") {
            anyhow!("{error}; name one with --queue")
        } else {
            error
        }
    })
}

/// Repeats a call while the server is away.
fn for_up_to<T>(patience: Duration, call: impl Fn() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + patience;
    loop {
        match call() {
            Err(error) if error.is::<Unreachable>() && Instant::now() < deadline => {
                thread::sleep(RECONNECT_PAUSE)
            }
            outcome => return outcome,
        }
    }
}

fn new_id(client: &Client) -> Result<String> {
    #[derive(Deserialize)]
    struct NewApplication {
        #[serde(rename = "application-id")]
        id: String,
    }
    Ok(client
        .post::<NewApplication>("/ws/v1/cluster/apps/new-application", &serde_json::json!({}))?
        .id)
}

impl Args {
    fn into_request(self) -> Result<JobRequest> {
        let cwd = env::current_dir().context("cannot tell the working folder")?;
        let size = [(words::MEMORY.into(), self.memory), (words::VCORES.into(), self.vcores)];
        let request = JobRequest {
            cwd: Some(raw::escape(cwd)),
            process: process(),
            attached: !self.detach,
            env: environment(),
            resources: size.into_iter().chain(self.resources).collect(),
            name: self.name,
            command: self.command.iter().map(raw::escape).collect(),
            queue: self.queue,
            count: Some(self.count),
            gang: self.gang,
            on: self.on,
            spread: self.spread,
            retries: self.retries,
            time_limit_ms: self.time_limit.map(words::millis),
            priority: self.priority,
            label: self.label,
            reservation: self.reservation,
            ..Default::default()
        };
        Ok(request)
    }
}

/// Without our token: the server stores a job's environment, and keeps tokens only as hashes.
fn environment() -> BTreeMap<String, String> {
    let variables = env::vars_os().filter(|(name, _)| name != TOKEN_VARIABLE);
    variables.map(|(name, value)| (raw::escape(name), raw::escape(value))).collect()
}

fn process() -> Process {
    let Inheritance { umask, nice, limits, ignored_signals, .. } = Inheritance::of_this_process();
    let limits =
        limits.into_iter().map(|(name, soft)| (name, Some(soft).filter(|&soft| soft != UNLIMITED)));
    Process { umask, nice, limits: limits.collect(), ignored_signals, ..Process::default() }
}
