//! `warpline simulate`: replays a workload under one or more configurations.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use indicatif::{ProgressBar, ProgressStyle};
use warpline_config::{Config, Source};
use warpline_sim::{Cluster, Format, Gate, Model, Setup, Simulation, Size, Trace};

use crate::global::Global;
use crate::output::{self, remark};
use crate::words::{MEMORY, VCORES, parse_duration, parse_memory};

/// Apart from 1, which is an error, and 2, which is a misuse of the options.
const GATE_FAILED: u8 = 3;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The workload: exported history, a saved YARN apps reply, SLS, SYNTH, Rumen, SWIM, SWF, openb or sacct -P
    trace: PathBuf,
    /// A configuration to try: a TOML file, a Hadoop XML file or a folder; repeat it to compare
    #[arg(long, value_name = "PATH")]
    config: Vec<PathBuf>,
    /// Try each configuration's queues under these policies: fair, capacity, fifo
    #[arg(long, value_delimiter = ',', value_name = "NAMES")]
    policy: Vec<String>,
    /// A number of nodes, an SLS or openb node file, or a saved YARN nodes reply [default: from the trace]
    #[arg(long, value_name = "N|FILE")]
    nodes: Option<PathBuf>,
    /// The size of nodes that state none, such as 64G,16 or 64G,16,gpu=4
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    node_size: Option<Size>,
    /// Write one self-contained page with plots
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
    /// Exit with 3 if this holds: 'wait_p95>30s', 'prod:node_local<90%', or against the first configuration '*:wait_mean>+10%'
    #[arg(long, value_name = "CONDITION")]
    fail_if: Vec<Gate>,
    /// The trace's format: history, apps, sls, synth, rumen, swim, swf, openb or sacct [default: told from the file]
    #[arg(long)]
    format: Option<Format>,
    #[command(flatten, next_help_heading = "Where the trace is silent")]
    model: ModelArgs,
}

#[derive(clap::Args)]
struct ModelArgs {
    /// A task's memory and cores [default: 1G,1]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    task_size: Option<Size>,
    /// An application master's memory and cores, or none [default: 1G,1]
    #[arg(long, value_name = "SIZE")]
    master_size: Option<String>,
    /// The input of one map task [default: 128M]
    #[arg(long, value_name = "MEMORY", value_parser = parse_memory)]
    block_size: Option<u64>,
    /// The data that one reduce task shuffles and writes [default: 1G]
    #[arg(long, value_name = "MEMORY", value_parser = parse_memory)]
    reduce_size: Option<u64>,
    /// The MiB that a task gets through in a second [default: 4]
    #[arg(long, value_name = "MIB")]
    task_rate: Option<f64>,
    /// What a task spends on starting [default: 2s]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    task_startup: Option<Duration>,
    /// By what fraction a task's time may differ from the mean [default: 0.25]
    #[arg(long, value_name = "FRACTION")]
    task_spread: Option<f32>,
    /// The nodes that hold each map task's input; 0 for no preference [default: 3]
    #[arg(long, value_name = "N")]
    replicas: Option<u8>,
    /// The users who take turns to submit [default: 10]
    #[arg(long, value_name = "N")]
    users: Option<u32>,
    /// Seeds all that is drawn at random
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

pub(crate) fn run(args: Args, global: &Global) -> Result<ExitCode> {
    let setups = setups(&args.config, &args.policy)?;
    let cluster = args.nodes.as_deref().map(cluster).transpose()?;
    let trace = Trace::read(&args.trace, args.format, &args.model.model()?)?;
    warn_of_left_out(&args.trace, trace.left_out());
    if let Some((path, cluster)) = args.nodes.as_ref().zip(cluster.as_ref()) {
        warn_of_left_out(path, cluster.left_out());
    }
    if let Some(path) = &args.report {
        check_report_path(path, [&args.trace].into_iter().chain(&args.config).chain(&args.nodes))?;
    }

    let style =
        ProgressStyle::with_template("{wide_bar} {human_pos}/{human_len} tasks, {eta} left")?;
    let bar = ProgressBar::new(trace.task_count() * setups.len() as u64).with_style(style);
    let progress = |tasks| bar.inc(tasks);
    let mut simulation = Simulation::new(&trace);
    simulation.cluster = cluster.as_ref();
    simulation.node_size = args.node_size;
    simulation.progress = &progress;
    let report = simulation.run(&setups);
    bar.finish_and_clear();
    let report = report?;

    if let Some(path) = &args.report {
        let page = report.to_html(&file_name(&args.trace));
        fs::write(path, page).with_context(|| format!("cannot write {}", path.display()))?;
    }
    if global.json {
        output::json(&report)?;
    } else {
        output::bytes(report.to_string().as_bytes());
    }
    let breaches =
        Gate::judge(&args.fail_if, &report).map_err(|cause| anyhow!("--fail-if {cause}"))?;
    breaches.iter().for_each(|breach| remark!("--fail-if {breach}"));
    Ok(if breaches.is_empty() { ExitCode::SUCCESS } else { ExitCode::from(GATE_FAILED) })
}

fn setups(paths: &[PathBuf], policies: &[String]) -> Result<Vec<Setup>> {
    let mut configs = Vec::new();
    for path in paths {
        let config = Config::load(&Source::of(path))?;
        config.warnings.iter().for_each(|warning| remark!("{warning}"));
        let is_alone =
            paths.iter().filter(|other| file_name(other) == file_name(path)).count() == 1;
        configs.push((if is_alone { file_name(path) } else { path.display().to_string() }, config));
    }
    if configs.is_empty() {
        configs.push(("default".into(), Config::default()));
    }
    let setup = |name: String, config: Config| {
        Setup::new(name, config.cluster.clone(), move || config.new_policy())
    };
    if policies.is_empty() {
        return Ok(configs.into_iter().map(|(name, config)| setup(name, config)).collect());
    }
    let mut setups = Vec::new();
    for (name, config) in &configs {
        for policy in policies.iter().map(|policy| policy.trim().to_lowercase()) {
            let config = under(config, &policy).with_context(|| format!("--policy {policy}"))?;
            setups.push(setup(
                if configs.len() == 1 { policy } else { format!("{name}, {policy}") },
                config,
            ));
        }
    }
    Ok(setups)
}

fn under(config: &Config, policy: &str) -> Result<Config> {
    config.with_policy(policy).map_err(|invalid| {
        // An unknown name is the option's fault, not the file's.
        let unknown = invalid.errors().find(|error| error.key == "policy");
        unknown.map(|error| anyhow!("{}", error.message)).unwrap_or_else(|| invalid.into())
    })
}

fn cluster(nodes: &Path) -> Result<Cluster> {
    match nodes.to_string_lossy().trim().parse() {
        Ok(count) => Cluster::of(count).map_err(|cause| anyhow!("--nodes: {cause}")),
        Err(_) if !nodes.exists() => {
            bail!("--nodes: {} is neither a whole number nor a file", nodes.display())
        }
        Err(_) => Ok(Cluster::read(nodes)?),
    }
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or(path.as_os_str()).to_string_lossy().into_owned()
}

/// The report lists them all; this is for whoever sends it to a file or a program.
fn warn_of_left_out(path: &Path, rows: &[warpline_sim::LeftOut]) {
    if let [first, more @ ..] = rows {
        let more =
            if more.is_empty() { String::new() } else { format!(", and {} more", more.len()) };
        remark!(
            "{}: left out line {} ({}){more}",
            path.display(),
            first.line,
            output::one_line(&first.cause)
        );
    }
}

/// Fails before the work is done, not after it, and never at the cost of an input.
fn check_report_path<'a>(path: &Path, mut inputs: impl Iterator<Item = &'a PathBuf>) -> Result<()> {
    if let Ok(existing) = path.canonicalize()
        && inputs.any(|input| input.canonicalize().is_ok_and(|input| input == existing))
    {
        bail!("--report would overwrite {}, which is an input", path.display());
    }
    let opened = fs::File::options().append(true).create(true).open(path);
    opened.map(drop).with_context(|| format!("cannot write {}", path.display()))
}

impl ModelArgs {
    fn model(&self) -> Result<Model> {
        let mut model = Model::default();
        model.task_size = self.task_size.clone().unwrap_or(model.task_size);
        model.master_size = match self.master_size.as_deref() {
            None => model.master_size,
            Some(none) if none.trim().eq_ignore_ascii_case("none") => None,
            Some(size) => {
                Some(parse_size(size).map_err(|cause| anyhow!("--master-size: {cause}"))?)
            }
        };
        model.block_mb = self.block_size.unwrap_or(model.block_mb);
        model.reduce_mb = self.reduce_size.unwrap_or(model.reduce_mb);
        model.task_mb_per_second = self.task_rate.unwrap_or(model.task_mb_per_second);
        model.task_startup =
            self.task_startup.map_or(model.task_startup, |time| time.as_millis() as u64);
        model.task_spread = self.task_spread.unwrap_or(model.task_spread);
        model.replicas = self.replicas.unwrap_or(model.replicas);
        model.users = self.users.unwrap_or(model.users);
        model.seed = self.seed;
        Ok(model)
    }
}

/// `MEMORY,VCORES`, then any number of `NAME=AMOUNT`. The first two may be named too.
fn parse_size(text: &str) -> Result<Size, String> {
    let advice = || "write memory and cores, such as 8G,4 or 8G,4,gpu=1".to_owned();
    let mut size = Size::default();
    for (position, part) in text.split(',').map(str::trim).enumerate() {
        let (name, amount) = match (part.split_once('='), position) {
            (Some((name, amount)), _) => (name.trim(), amount),
            (None, 0) => (MEMORY, part),
            (None, 1) => (VCORES, part.trim_end_matches('s').trim_end_matches("vcore")),
            (None, _) => return Err(advice()),
        };
        size = match name {
            "memory" | MEMORY => size.with(MEMORY, parse_memory(amount)?),
            _ => size.with(name, amount.trim().parse().map_err(|_| advice())?),
        };
    }
    if size.memory_mb == 0 || size.vcores == 0 { Err(advice()) } else { Ok(size) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_type_them_and_as_the_report_prints_them() {
        for text in ["8G,4", "8192, 4", "8G, 4 vcores", "vcores=4,memory=8g"] {
            assert_eq!(parse_size(text), Ok(Size::new(8192, 4)), "{text}");
        }
        assert_eq!(parse_size("1G,1,gpu=2"), Ok(Size::new(1024, 1).with("gpu", 2)));
        for text in ["", "8G", "8G,0", "1,5G,2", "8G,4,gpu", "8G,four"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
