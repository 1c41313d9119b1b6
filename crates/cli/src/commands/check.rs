//! `warpline check`: every error and trap in a configuration, and the queue tree that it means.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use serde::Serialize;
use warpline_config::{Config, Diagnostic, Invalid, Severity, Source};
use warpline_core::Resources;

use super::check_kerberos::Findings;
use crate::global::Global;
use crate::output::{self, say};
use crate::queue_outline::{self, Row};
use crate::words;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A warpline.toml, one of Hadoop's XML files, or a folder of them
    path: PathBuf,
    /// The cluster's memory, to see shares as amounts [default: the embedded node's, if the file gives it]
    #[arg(long, value_name = "SIZE", value_parser = words::parse_memory, requires = "vcores")]
    memory: Option<u64>,
    /// The cluster's vcores, with --memory
    #[arg(long, value_name = "N", requires = "memory")]
    vcores: Option<u64>,
    /// Exit with 1 for warnings too
    #[arg(long)]
    strict: bool,
    /// Show the user's name that a Kerberos principal gets, and by which rule; exit with 1 if it gets none
    #[arg(long, value_name = "NAME")]
    principal: Vec<String>,
}

#[derive(Serialize)]
struct Verdict<'a> {
    valid: bool,
    diagnostics: &'a [Diagnostic],
    policy: Option<&'static str>,
    queues: &'a [Row],
    kerberos: &'a Findings,
}

pub(crate) fn run(args: Args, global: &Global) -> anyhow::Result<ExitCode> {
    let (config, total) = match load(&args) {
        Ok(loaded) => loaded,
        Err(invalid) => return refuse(&invalid, global),
    };
    let rows = queue_outline::rows(&config, total.as_ref());
    let kerberos = Findings::of(&config, &args.principal);
    if global.json {
        let policy = Some(config.policy.name());
        output::json(&Verdict {
            valid: true,
            diagnostics: &config.warnings,
            policy,
            queues: &rows,
            kerberos: &kerberos,
        })?;
    } else {
        queue_outline::print(&config, &rows);
        kerberos.print();
        print_diagnostics(&config.warnings);
        say!(
            "\nValid: the {} policy, {}, {}.",
            config.policy.name(),
            words::count(rows.len() as u64, "queue"),
            words::count(config.warnings.len() as u64, "warning")
        );
    }
    Ok(if kerberos.refuses_a_name() || args.strict && !config.warnings.is_empty() {
        ExitCode::FAILURE
    } else {
        ExitCode::SUCCESS
    })
}

fn load(args: &Args) -> Result<(Config, Option<Resources>), Invalid> {
    let config = Config::load(&Source::of(&args.path))?;
    warpline_server::check(&config)?;
    let node = config.node.as_ref().filter(|_| config.hadoop.is_none());
    let size = args
        .memory
        .zip(args.vcores)
        .or_else(|| node.and_then(|node| node.memory_mb.zip(node.vcores)));
    let Some((memory, vcores)) = size else { return Ok((config, None)) };
    let mut total = Resources::new(memory.min(Resources::LARGEST), vcores.min(Resources::LARGEST));
    for resource in node.iter().flat_map(|node| &node.resources) {
        if let Some(index) = config.cluster.types.index(&resource.name) {
            total.set(index, resource.amount);
        }
    }
    Ok((config.for_cluster_of(&total)?, Some(total)))
}

/// Prints why a configuration is refused.
pub(crate) fn refuse(invalid: &Invalid, global: &Global) -> anyhow::Result<ExitCode> {
    if global.json {
        output::json(&Verdict {
            valid: false,
            diagnostics: &invalid.diagnostics,
            policy: None,
            queues: &[],
            kerberos: &Findings::default(),
        })?;
    } else {
        print_diagnostics(&invalid.diagnostics);
        let errors =
            invalid.diagnostics.iter().filter(|found| found.severity == Severity::Error).count();
        output::remark!("the configuration has {}", words::count(errors as u64, "error"));
    }
    Ok(ExitCode::FAILURE)
}

/// As compilers print them, so that editors can jump to each.
pub(crate) fn print_diagnostics(diagnostics: &[Diagnostic]) {
    for diagnostic in diagnostics {
        let _ = writeln!(io::stderr(), "{diagnostic}");
    }
}
