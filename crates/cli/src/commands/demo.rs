//! `warpline demo`: two teams compete on a real server, driven through its REST API like any other.

use std::io::{IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use warpline_config::{Config, Source};
use warpline_server::{Options, Server};
use warpline_wire::{Job, JobRequest, Queue, Queues};

use super::serve::program_name;
use crate::client::{Client, Unreachable};
use crate::endpoint::Endpoint;
use crate::global::Global;
use crate::output;
use crate::signpost::Signpost;
use crate::{app, words};

const SLOTS: u64 = 8;
const TEAMS: [Team; 2] = [
    Team { name: "product", weight: 3, slot: "██", colour: 36 },
    Team { name: "research", weight: 1, slot: "▒▒", colour: 33 },
];
/// A little work, and a pause of 0.7 to 1.6 s so that it is slow enough to watch on any machine.
const WORK: &str = "seq $WARPLINE_INDEX 9999 | cksum; n=$((7 + WARPLINE_INDEX * 3 % 10)); sleep $((n / 10)).$((n % 10))";
const RUNS: u32 = 500;
const FRAME: Duration = Duration::from_millis(400);
/// Shares have settled once they are the same for so many frames.
const STEADY_FRAMES: u32 = 4;
const TIME_ALLOWED: Duration = Duration::from_secs(25);

struct Team {
    name: &'static str,
    weight: u32,
    slot: &'static str,
    colour: u8,
}

pub(crate) fn run(global: &Global) -> Result<ExitCode> {
    let folder = tempfile::Builder::new().prefix("warpline-demo-").tempdir()?;
    let config_file = folder.path().join("warpline.toml");
    write_config(&config_file, "fair")?;
    let mut options = Options::new(Config::load(&Source::of(&config_file))?, folder.path());
    options.listen = Some("127.0.0.1:0".into());
    let runtime = tokio::runtime::Runtime::new()?;
    let server = runtime.block_on(Server::start(options))?;
    let url = server.url();
    let _signpost = Signpost::put_up(folder.path(), &url, None)?;
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let serving = runtime.spawn(server.run_until(async { drop(stopped.await) }));

    let client = Client::new(Endpoint::of_folder(folder.path()))?;
    let mut show = Show { client, quiet: global.json, began: Instant::now(), frames: Vec::new() };
    let outcome = show.play(&url, &config_file);
    drop(stop);
    runtime.block_on(serving)??;
    match outcome {
        // Ctrl-C has stopped the server. Its runs end when their data folder goes.
        Err(error) if error.is::<Unreachable>() => Ok(130.into()),
        Err(error) if output::is_closed_pipe(&error) => Ok(output::CLOSED_PIPE.into()),
        outcome => outcome.map(|()| ExitCode::SUCCESS),
    }
}

fn write_config(file: &Path, policy: &str) -> Result<()> {
    let queues: String = TEAMS
        .iter()
        .map(|team| format!("[queues.{}]\nweight = {}\n", team.name, team.weight))
        .collect();
    let text =
        format!("policy = \"{policy}\"\n[node]\nmemory = \"{SLOTS}G\"\nvcores = {SLOTS}\n{queues}");
    fs::write(file, text).with_context(|| format!("cannot write {}", file.display()))
}

struct Show {
    client: Client,
    quiet: bool,
    began: Instant,
    frames: Vec<Value>,
}

impl Show {
    fn play(&mut self, url: &str, config_file: &Path) -> Result<()> {
        let [product, research] = &TEAMS;
        self.tell(&format!(
            "{}\nThe server is real ({url}), and so is the process in each slot.\n\n  {}  weight {}\n  {} weight {}",
            styled(1, &format!("Two teams share a machine of {SLOTS} slots.")),
            product.label(),
            product.weight,
            research.label(),
            research.weight,
        ))?;

        self.scene(&format!(
            "Research submits {RUNS} short runs. Nobody else is here, so it gets every slot."
        ))?;
        let research_job = self.submit(research)?;
        self.watch_until([0, SLOTS])?;

        self.scene(
            "Product submits as many. Slots change hands as runs end, until the shares are 3 to 1.",
        )?;
        let product_job = self.submit(product)?;
        self.watch_until([6, 2])?;
        if let Some(wait) = app::explanation(&self.client, &research_job)?.waits.first() {
            self.tell(&format!(
                "\n  Every wait has a reason. Research's, now:\n  {}",
                styled(3, &wait.message)
            ))?;
        }

        self.scene("The policy changes from fair to capacity, live. Nothing restarts, and the shares hold.")?;
        write_config(config_file, "capacity")?;
        self.client.post::<Value>("/api/v1/reload", &json!({}))?;
        self.watch_until([6, 2])?;

        self.scene("Product kills its job, and research has the room back at once.")?;
        app::kill(&self.client, &product_job)?;
        self.watch_until([0, SLOTS])?;
        app::kill(&self.client, &research_job)?;
        self.conclude([&product_job, &research_job])
    }

    fn submit(&self, team: &Team) -> Result<String> {
        let request = JobRequest {
            command: ["sh", "-c", WORK].map(String::from).into(),
            queue: Some(team.name.into()),
            count: Some(RUNS),
            ..Default::default()
        };
        Ok(self.client.post::<Job>("/api/v1/jobs", &request)?.app.id)
    }

    /// Shows who holds the slots, frame by frame, until that has settled as foretold.
    fn watch_until(&mut self, foretold: [u64; 2]) -> Result<()> {
        let mut steady = 0;
        while steady < STEADY_FRAMES {
            let queues: Queues = self.client.get("/api/v1/queues")?;
            let held = TEAMS
                .each_ref()
                .map(|team| team.queue(&queues).map_or(0, |queue| queue.containers));
            let elapsed = self.began.elapsed();
            self.tell(&frame(elapsed, held))?;
            self.frames.push(json!({
                "at_ms": elapsed.as_millis() as u64,
                "policy": queues.policy,
                TEAMS[0].name: held[0],
                TEAMS[1].name: held[1],
            }));
            ensure!(
                elapsed < TIME_ALLOWED,
                "the shares have not settled in time; is this machine very busy?"
            );
            steady = if held == foretold { steady + 1 } else { 0 };
            thread::sleep(FRAME);
        }
        Ok(())
    }

    fn conclude(&self, jobs: [&str; 2]) -> Result<()> {
        let queues: Queues = self.client.get("/api/v1/queues")?;
        let mut results = Vec::new();
        for (team, id) in TEAMS.iter().zip(jobs) {
            let job: Job = self.client.get(&format!("/api/v1/jobs/{id}"))?;
            let delay_ms = team
                .queue(&queues)
                .context("a team's queue is gone")?
                .first_container_delay
                .mean_ms;
            results.push((team, job.runs.succeeded, delay_ms));
        }
        if self.quiet {
            let teams = results.iter().map(|(team, runs, delay_ms)| {
                json!({ "name": team.name, "weight": team.weight, "runs_succeeded": runs, "first_container_delay_ms": delay_ms })
            });
            return output::json(
                &json!({ "frames": self.frames, "teams": teams.collect::<Vec<_>>() }),
            );
        }
        self.scene("First-container delay, from asking to starting:")?;
        for (team, runs, delay_ms) in results {
            let delay = words::duration(delay_ms.round() as u64);
            self.tell(&format!(
                "  {} {:>pad$}, and {runs} runs finished",
                team.label(),
                delay,
                pad = 14 - team.name.len()
            ))?;
        }
        let program = words::command_line(&[program_name()]);
        self.scene("Your turn:")?;
        self.tell(&format!("  {program} serve"))?;
        self.tell(&format!("  {program} run -- echo hello    # in another terminal"))?;
        self.tell(&format!("  {program} queues"))?;
        Ok(())
    }

    fn scene(&self, title: &str) -> io::Result<()> {
        self.tell(&format!("\n{}", styled(1, title)))
    }

    /// A reader that has gone is an error to pass up, so that the server's folder is still removed.
    fn tell(&self, text: &str) -> io::Result<()> {
        if self.quiet { Ok(()) } else { writeln!(io::stdout(), "{text}") }
    }
}

impl Team {
    fn queue<'a>(&self, queues: &'a Queues) -> Option<&'a Queue> {
        queues.queues.iter().find(|queue| queue.name.strip_prefix("root.") == Some(self.name))
    }

    fn label(&self) -> String {
        format!("{} {}", styled(self.colour, self.slot), self.name)
    }
}

fn frame(elapsed: Duration, held: [u64; 2]) -> String {
    let slots = |team: &Team, held: u64| {
        styled(team.colour, &format!("{} ", team.slot).repeat(held as usize))
    };
    let free = ".. ".repeat(SLOTS.saturating_sub(held[0] + held[1]) as usize);
    let [left, right] = &TEAMS;
    format!(
        "  {:4.1}s  {}{free}{} {} {}, {} {}",
        elapsed.as_secs_f64(),
        slots(left, held[0]),
        slots(right, held[1]),
        left.name,
        held[0],
        right.name,
        held[1],
    )
}

/// With an ANSI style, where there is a terminal to show it.
fn styled(style: u8, text: &str) -> String {
    let wanted =
        io::stdout().is_terminal() && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    if wanted { format!("\x1b[{style}m{text}\x1b[0m") } else { text.to_owned() }
}
