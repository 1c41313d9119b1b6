//! `cargo xtask soak`: a steady load on a real server, whose memory, files and disk must level off.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use reqwest::Method;
use serde_json::json;

use crate::rest::Server;
use crate::workspace::{self, Profile};

const SAMPLES: u32 = 60;
const USERS: u64 = 100;
const POLICIES: [&str; 3] = ["fair", "capacity", "fifo"];
/// A round is one job and one master. The pace is fixed, so that runs on different machines compare.
const ROUND: Duration = Duration::from_millis(50);
const ROUNDS_PER_RELOAD: u64 = 100;

/// Each figure, and the rise that is noise: a tenth of it, plus this much.
/// The store's file grows and shrinks by segments of 8 MB.
const FIGURES: [(&str, f64); 4] =
    [("memory, MB", 2.0), ("open files", 4.0), ("threads", 4.0), ("disk, MB", 17.0)];
type Sample = [f64; FIGURES.len()];

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(long, default_value_t = 20)]
    minutes: u32,
}

fn configuration(reloads: u64) -> String {
    let policy = POLICIES[reloads as usize % POLICIES.len()];
    format!(
        r#"policy = "{policy}"
        node = {{ memory = "16G", vcores = 16 }}
        history = {{ max_applications = 2000, max_config_versions = 10, backup_interval = "30s" }}
        queues = {{ jobs = {{}}, masters = {{}}, passing{reloads} = {{}} }}"#
    )
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let server = Server::start(&workspace::warpline(Profile::Release)?, &configuration(0))?;
    let (start, length) = (Instant::now(), Duration::from_secs(60) * args.minutes);
    let (mut samples, mut rounds) = (Vec::new(), 0);
    for number in 1..=SAMPLES {
        while start.elapsed() < length * number / SAMPLES {
            let next = Instant::now() + ROUND;
            rounds += 1;
            round(&server, rounds)?;
            std::thread::sleep(next.saturating_duration_since(Instant::now()));
        }
        let sample = measure(&server)?;
        let figures = FIGURES.iter().zip(sample).map(|((name, _), n)| format!("{name} {n:.0}"));
        eprintln!("{:>5} s: {}", start.elapsed().as_secs(), figures.collect::<Vec<_>>().join("; "));
        samples.push(sample);
    }
    println!("{} applications and {} swaps of the policy", 2 * rounds, rounds / ROUNDS_PER_RELOAD);
    judge(&samples)
}

fn round(server: &Server, number: u64) -> Result<()> {
    let job = json!({ "queue": "jobs", "command": ["echo", "soak"], "count": 2 });
    let mut job = server.post("/api/v1/jobs", &job)?;
    let id = job["id"].as_str().context("a job without an id")?.to_owned();

    let app = server.play_master(&format!("user{}", number % USERS), "masters", 3)?;
    let passing = format!("passing{}", (number - 1) / ROUNDS_PER_RELOAD);
    server.change(Method::PUT, &format!("apps/{app}/queue"), &json!({ "queue": passing }))?;
    if number.is_multiple_of(ROUNDS_PER_RELOAD) {
        fs::write(server.path("warpline.toml"), configuration(number / ROUNDS_PER_RELOAD))?;
        server.post("/api/v1/reload", &json!({}))?;
        for path in ["/metrics", "/jmx", "/cluster", "scheduler", "apps?limit=100"] {
            server.text(path)?;
        }
    }
    server.change(Method::PUT, &format!("apps/{app}/state"), &json!({ "state": "KILLED" }))?;

    while job["ended_at"].is_null() {
        let seen = job["version"].as_str().context("a job without a version")?;
        job = server.get(&format!("/api/v1/jobs/{id}?after={seen}"))?;
    }
    ensure!(job["runs"]["succeeded"] == 2, "a job failed: {job}");
    Ok(())
}

/// Of the server and the supervisor of its runs together.
fn measure(server: &Server) -> Result<Sample> {
    let home = PathBuf::from(format!("/proc/{}", server.pid()));
    let children = entries(&home.join("task"))
        .filter_map(|task| fs::read_to_string(task.join("children")).ok());
    let children = children.collect::<Vec<_>>().join(" ");
    let children = children.split_whitespace().map(|pid| Path::new("/proc").join(pid));
    let (mut kilobytes, mut files, mut threads) = (0.0, 0, 0);
    for process in children.chain([home]) {
        let status = fs::read_to_string(process.join("status"))?;
        let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
        kilobytes += resident.context("no VmRSS")?.trim_end_matches("kB").trim().parse::<f64>()?;
        files += entries(&process.join("fd")).count();
        threads += entries(&process.join("task")).count();
    }
    // The audit log grows by design, up to a limit that takes hours to reach.
    let kept =
        entries(&server.path("data")).filter(|path| !path.to_string_lossy().contains("audit.log"));
    let disk = kept.map(|path| server.bytes_under(path)).sum::<u64>() as f64;
    Ok([kilobytes / 1024.0, files as f64, threads as f64, disk / 1_048_576.0])
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The first third is for history and caches to fill. The last must be no higher than the second.
fn judge(samples: &[Sample]) -> Result<()> {
    let (middle, last) = samples[samples.len() / 3..].split_at(samples.len() / 3);
    let mut rising = Vec::new();
    for (index, (name, noise)) in FIGURES.into_iter().enumerate() {
        let [before, after] = [middle, last]
            .map(|third| third.iter().map(|sample| sample[index]).fold(0.0, f64::max));
        println!("{name}: at most {before:.1} in the second third, and {after:.1} in the last");
        if after > before * 1.1 + noise {
            rising.push(name);
        }
    }
    ensure!(rising.is_empty(), "these did not level off: {}", rising.join("; "));
    Ok(())
}
