//! `warpline preflight`: whether it is safe to take over from Hadoop's manager as it runs now.

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::json;
use warpline_config::{Config, Source};
use warpline_server::{Figure, Preflight};

use super::check;
use crate::global::Global;
use crate::output::{self, say};
use crate::words::{self, count};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder of Hadoop's XML files, as the server would be given it
    #[arg(long, value_name = "DIR")]
    hadoop_conf: PathBuf,
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<ExitCode> {
    let config = Config::load(&Source::HadoopDir(args.hadoop_conf));
    let config = match config.and_then(|it| warpline_server::check(&it).map(|()| it)) {
        Ok(config) => config,
        Err(invalid) => return check::refuse(&invalid, global),
    };
    let report = warpline_server::preflight(&config, Config::new_policy);
    let is_safe = report.obstacles.is_empty();
    if global.json {
        let mut verdict = json!(report);
        (verdict["safe"], verdict["diagnostics"]) = (is_safe.into(), json!(config.warnings));
        output::json(&verdict)?;
    } else {
        check::print_diagnostics(&config.warnings);
        print(&report);
    }
    Ok(if is_safe { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn print(report: &Preflight) {
    if let Some((url, release)) = &report.manager {
        say!("Hadoop {release} is active at {url}.");
        for (release, nodes) in &report.node_releases {
            say!("It has {} of {release}.", count(*nodes as u64, "node"));
        }
        say!(
            "{} and {} would carry over, with the history of {}.\n",
            count(report.live_apps as u64, "live application"),
            count(report.reservations as u64, "reservation"),
            count(report.ended_apps as u64, "ended application"),
        );
    }
    if !report.queues.is_empty() {
        let header = ["HADOOP / WARPLINE", "SHARE", "MAX", "MAX VCORES", "RUNNING APPS", "APPS"];
        let rows = report.queues.iter().map(|queue| {
            std::array::from_fn::<_, 6, _>(|at| match at.checked_sub(1) {
                Some(figure) => side_by_side(&queue.figures[figure]),
                None => queue.queue.clone(),
            })
        });
        output::table(&header, rows);
        say!("");
    }
    report.cautions.iter().for_each(|caution| say!("Caution: {}.", output::one_line(caution)));
    report
        .obstacles
        .iter()
        .for_each(|obstacle| say!("In the way: {}.", output::one_line(obstacle)));
    say!("A switch is {}.", if report.obstacles.is_empty() { "safe" } else { "not safe" });
}

fn side_by_side(figure: &Figure) -> String {
    let [hadoop, warpline] = [figure.hadoop, figure.warpline].map(|amount| match amount {
        Some(megabytes) if figure.name.ends_with("_mb") => words::memory(megabytes),
        Some(amount) => amount.to_string(),
        None => "-".into(),
    });
    format!("{hadoop} / {warpline}{}", if figure.differs { " !" } else { "" })
}
