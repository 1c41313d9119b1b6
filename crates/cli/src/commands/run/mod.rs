//! `warpline run`

pub(crate) mod again;
mod console;
mod input;
mod interrupt;
mod preview;
mod terminal;
mod texts;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;
use std::{env, io};

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;
use warpline_node::{Inheritance, UNLIMITED, raw};
use warpline_wire::{Job, JobRequest, Process};

use super::status;
use crate::client::{Client, Unreachable, for_up_to};
use crate::endpoint::TOKEN_VARIABLE;
use crate::global::Global;
use crate::output::{self, say};
use crate::tail::{Layout, Tail};
use crate::{app, words};
use console::Console;
use input::Input;
use interrupt::Interrupt;
use terminal::Terminal;

/// As with `env` and `timeout`: the failure is ours and not the command's.
const OUR_FAILURE: u8 = 125;
/// Enough for a script that has only just started the server.
const START_PATIENCE: Duration = Duration::from_secs(2);
const SUBMIT_PATIENCE: Duration = Duration::from_secs(15);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  warpline run -- make test
  warpline run --queue dev --memory 4G --gpus 1 -- python train.py
  warpline run --count 100 -- sh -c 'convert $WARPLINE_INDEX.png $WARPLINE_INDEX.jpg'
  warpline run --detach --after 12 --each-line rates.txt --output 'out/{index}.txt' --script fit.sh
  warpline run --gpus 1 --pty -- bash")]
pub(crate) struct Args {
    /// The queue to run in [default: chosen by the server's placement rules]
    #[arg(short, long)]
    queue: Option<String>,
    /// How many runs; each finds its own number, from 0, in WARPLINE_INDEX
    #[arg(short = 'n', long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    count: u32,
    /// A run for each line of this file that is not blank, which finds it in WARPLINE_ITEM; - is standard input
    #[arg(long, value_name = "FILE", conflicts_with = "count")]
    each_line: Option<PathBuf>,
    /// Have no more runs than this running at one time
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    max_running: Option<u32>,
    #[command(flatten)]
    order: Order,
    /// The memory of each run; one that uses more is killed
    #[arg(short, long, value_name = "SIZE", default_value = "1G", value_parser = words::parse_memory)]
    memory: u64,
    /// The cores of each run
    #[arg(short = 'c', long, value_name = "N", default_value_t = 1)]
    vcores: u64,
    /// The GPUs of each run, which finds them in CUDA_VISIBLE_DEVICES
    #[arg(long, value_name = "N")]
    gpus: Option<u64>,
    /// A custom resource for each run, such as licence=1; may be repeated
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
    /// Write standard output to this file, in which {app} and {index} are replaced; `logs` has it too
    #[arg(short, long, value_name = "PATTERN")]
    output: Option<OsString>,
    /// Likewise for standard error, which may go to the same file
    #[arg(short, long, value_name = "PATTERN")]
    error: Option<OsString>,
    /// Run a copy of this script, taken now; what follows -- is its arguments
    #[arg(long, value_name = "FILE")]
    script: Option<PathBuf>,
    /// Give the command this terminal, as for a shell; on the server's own machine only
    #[arg(long, conflicts_with_all = ["detach", "prefix", "count", "each_line", "output", "error", "json"])]
    pty: bool,
    #[command(flatten)]
    attendance: Attendance,
    /// Say where and when it would start, and submit nothing
    #[arg(long)]
    dry_run: bool,
    /// The program and its arguments, after --
    #[arg(required_unless_present = "script", trailing_var_arg = true)]
    command: Vec<OsString>,
}

/// What a job waits for.
#[derive(clap::Args)]
struct Order {
    /// Start only when this application has succeeded, and end if it does not; may be repeated
    #[arg(long, value_name = "APP", value_delimiter = ',')]
    after: Vec<String>,
    /// Start only when this application has ended, in whatever way; may be repeated
    #[arg(long, value_name = "APP", value_delimiter = ',')]
    after_any: Vec<String>,
}

/// Whether we stay with a job, and how we show it.
#[derive(clap::Args)]
struct Attendance {
    /// Put the run's index before each line of output
    #[arg(long, conflicts_with = "detach")]
    prefix: bool,
    /// Print the job's id and return at once
    #[arg(short, long)]
    detach: bool,
}

impl Attendance {
    /// Says in `process` what the job is to have of our standard streams.
    fn connect(&self, process: &mut Process, runs: u32, global: &Global) -> Result<Input> {
        process.merges_output = !self.detach && !global.json && outputs_are_one();
        Input::offer(process, runs == 1 && !self.detach).context("cannot pass on standard input")
    }
}

/// As at a terminal, or after `2>&1`. Read from two logs, they would lose their order.
fn outputs_are_one() -> bool {
    let place = |stat: rustix::fs::Stat| (stat.st_dev, stat.st_ino);
    let [out, errors] =
        [io::stdout().as_fd(), io::stderr().as_fd()].map(|it| rustix::fs::fstat(it).map(place));
    out.is_ok() && out == errors && out != rustix::fs::stat("/dev/null").map(place)
}

pub(crate) fn run(args: Args, global: &Global) -> Result<u8> {
    if args.dry_run { preview::show(args, global) } else { submit_and_follow(args, global) }
}

/// For the commands whose exit code is a job's.
pub(crate) fn exit_code(outcome: Result<u8>, global: &Global) -> ExitCode {
    let code = outcome.inspect_err(|error| output::error(error, global.json));
    code.unwrap_or(OUR_FAILURE).into()
}

fn submit_and_follow(args: Args, global: &Global) -> Result<u8> {
    let mut request = args.request()?;
    let input = match args.pty {
        true => Input::of_terminal(Terminal::offer(&mut request.process)?),
        false => {
            args.attendance.connect(&mut request.process, request.count.unwrap_or(1), global)?
        }
    };
    attend(&args.attendance, input, global, |client, id| {
        let request = JobRequest { id: Some(id.into()), ..resolved(client, &request)? };
        client.post("/api/v1/jobs", &request).map_err(|error| {
            match request.queue.is_none() && error.to_string().starts_with("there is no queue") {
                true => anyhow!("{error}; name one with --queue"),
                false => error,
            }
        })
    })
}

/// With ids in place of the numbers and names that were typed.
fn resolved(client: &Client, request: &JobRequest) -> Result<JobRequest> {
    let mut request = request.clone();
    for typed in request.after.iter_mut().chain(&mut request.after_any) {
        *typed = app::resolve(client, typed)?;
    }
    request.reservation =
        request.reservation.map(|text| super::reservations::id_of(client, &text)).transpose()?;
    Ok(request)
}

/// Submits a job, and follows it unless we are to detach. `submit` is given its id, so it can be repeated should the answer be lost.
fn attend(
    &Attendance { detach, prefix }: &Attendance,
    input: Input,
    global: &Global,
    submit: impl Fn(&Client, &str) -> Result<Job>,
) -> Result<u8> {
    let (client, id) = for_up_to(START_PATIENCE, |_| {
        let client = global.client()?;
        new_id(&client).map(|id| (client, id))
    })?;
    let interrupt = if detach { None } else { Some(Interrupt::watch(&id)?) };
    let job =
        for_up_to(SUBMIT_PATIENCE, |_| submit(&client, &id)).map_err(|error| match error
            .is::<Unreachable>()
        {
            true => error.context(format!("the submission of {id} was not confirmed")),
            false => error,
        })?;
    let Some(interrupt) = interrupt else {
        global.answer(&job, || say!("{id}"))?;
        return Ok(0);
    };
    interrupt.submitted(&client);
    let layout = Layout::of(job.count as usize, prefix);
    let mut console = Console::new(&job, layout, input, global.json);
    let mut tail =
        Tail::new(&client, &id, 0..job.index_bound.max(job.count), layout != Layout::AsWritten)
            .attached();
    let job = match tail.follow(&mut console) {
        // A command whose reader has gone, as after `| head`, would have died of it.
        Err(error) if output::is_closed_pipe(&error) => {
            return kill(&client, &id).map(|()| output::CLOSED_PIPE);
        }
        // Nor would it have gone on with nowhere to write.
        Err(error) if error.is::<io::Error>() => {
            kill(&client, &id)?;
            return Err(error.context(format!("cannot write the output, so {id} is killed")));
        }
        outcome => outcome.with_context(|| format!("cannot follow {id}"))?,
    };
    let code = match console.end(&job) {
        0 if tail.has_missed_output() => OUR_FAILURE,
        code => code,
    };
    if global.json {
        let report = |_| status::with_tries(&client, &job, &app::tries(&client, &id)?);
        output::json(&for_up_to(SUBMIT_PATIENCE, report)?)?;
    }
    Ok(interrupt.conclude().unwrap_or(code))
}

fn kill(client: &Client, id: &str) -> Result<()> {
    for_up_to(Duration::ZERO, |_| app::kill(client, id))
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
    fn request(&self) -> Result<JobRequest> {
        let cwd = env::current_dir().context("cannot tell the working folder")?;
        let size = [(words::MEMORY.into(), self.memory), (words::VCORES.into(), self.vcores)];
        let gpus = self.gpus.filter(|&gpus| gpus > 0).map(|gpus| ("gpu".into(), gpus));
        let lines = self.each_line.as_deref().map(texts::lines).transpose()?;
        let command = self
            .script
            .iter()
            .map(|path| path.as_os_str())
            .chain(self.command.iter().map(|word| &**word));
        let request = JobRequest {
            script: self.script.as_deref().map(texts::script).transpose()?,
            output: self.output.as_ref().map(raw::escape),
            error: self.error.as_ref().map(raw::escape),
            after: self.order.after.clone(),
            after_any: self.order.after_any.clone(),
            max_running: self.max_running,
            cwd: Some(raw::escape(cwd)),
            process: process(),
            attached: !self.attendance.detach,
            env: environment(),
            resources: size.into_iter().chain(self.resources.clone()).chain(gpus).collect(),
            name: self.name.clone(),
            command: command.map(raw::escape).collect(),
            queue: self.queue.clone(),
            count: Some(lines.as_ref().map_or(self.count, |lines| lines.len() as u32)),
            lines,
            gang: self.gang,
            on: self.on.clone(),
            spread: self.spread.clone(),
            retries: self.retries,
            time_limit_ms: self.time_limit.map(words::millis),
            priority: self.priority,
            label: self.label.clone(),
            reservation: self.reservation.clone(),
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
