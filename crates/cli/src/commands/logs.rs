//! `warpline logs`

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use serde_json::json;
use warpline_node::cut_notice;
use warpline_wire::{Job, Run};

use crate::app::{self, AppArg};
use crate::global::Global;
use crate::output::{self, remark, say};
use crate::tail::{Layout, Reader, Stream, Tail};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    app: AppArg,
    /// Keep printing until the job ends; Ctrl-C leaves it running
    #[arg(short, long)]
    follow: bool,
    /// Only the run with this index
    #[arg(long, value_name = "INDEX")]
    run: Option<u32>,
    /// Put the run's index before each line
    #[arg(long)]
    prefix: bool,
}

pub(crate) fn run(args: Args, global: &Global) -> Result<ExitCode> {
    let client = global.client()?;
    let id = args.app.id(&client)?;
    let job: Job = client.get(&format!("/api/v1/jobs/{id}"))?;
    let bound = job.index_bound.max(job.count);
    let indexes = args.run.map_or(0..bound, |index| index..index.saturating_add(1));
    ensure!(indexes.start < bound, "the runs of {id} are numbered 0 to {}", bound - 1);
    if app::state(&job.app) == "waiting" {
        remark!("{id} has not started: {}", app::reason(&job.app));
    }
    let layout = Layout::of(indexes.len().min(job.count as usize), args.prefix);
    let mut tail = Tail::new(&client, &id, indexes, layout != Layout::AsWritten || global.json);
    let mut printer = Printer { layout, json: global.json };
    if args.follow {
        tail.follow(&mut printer)?;
    } else {
        tail.read(&mut printer)?;
    }
    Ok(if tail.has_missed_output() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

struct Printer {
    layout: Layout,
    json: bool,
}

impl Reader for Printer {
    fn output(&mut self, run: &Run, stream: Stream, bytes: &[u8]) -> Result<()> {
        if self.json {
            let text = String::from_utf8_lossy(bytes);
            say!(
                "{}",
                json!({ "index": run.index, "try": run.try_number, "stream": stream.name(), "text": text })
            );
            return Ok(());
        }
        let bytes = &self.layout.apply(run, bytes);
        match stream {
            Stream::Stdout => output::bytes(bytes),
            Stream::Stderr => io::stderr().write_all(bytes)?,
        }
        Ok(())
    }

    fn cut(&mut self, run: &Run, stream: Stream, bytes: u64) -> Result<()> {
        let notice = cut_notice(bytes);
        let is_on_new_line = self.json || self.layout != Layout::AsWritten;
        self.output(
            run,
            stream,
            if is_on_new_line { notice.trim_start() } else { &notice }.as_bytes(),
        )
    }

    fn remark(&mut self, text: &str) {
        remark!("{text}");
    }
}
