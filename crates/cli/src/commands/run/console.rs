//! What `run` shows: the command's output, and on standard error whatever else is worth knowing.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressStyle};
use warpline_wire::{Job, Run, RunState};

use super::OUR_FAILURE;
use super::input::Input;
use crate::output::{one_line, remark};
use crate::tail::{Layout, Reader, Stream};
use crate::{app, words};

/// A shorter wait is not worth a word.
const NOTICEABLE_WAIT: Duration = Duration::from_millis(300);
/// After so many, failed runs, and likewise cuts, are only counted.
const FAILURES_TOLD: u32 = 20;

pub(super) struct Console {
    layout: Layout,
    input: Input,
    /// Whether each of the two streams goes to a file, and so not to us.
    in_files: [bool; 2],
    /// Standard output is kept for the JSON.
    all_to_stderr: bool,
    many: bool,
    bar: ProgressBar,
    waiting_since: Option<Instant>,
    /// The last reason given, without its figures, which change all the time.
    told_wait: String,
    failures: u32,
    cuts: u32,
    /// The index and exit code of the first run that failed for good.
    first_failure: Option<(u32, Option<i32>)>,
}

impl Console {
    pub(super) fn new(job: &Job, layout: Layout, input: Input, all_to_stderr: bool) -> Self {
        let many = job.count > 1;
        let style = ProgressStyle::with_template("{bar:24.cyan} {pos}/{len} {elapsed}  {wide_msg}");
        // It also hides itself when standard error is not a terminal.
        let bar = if many { ProgressBar::new(job.count.into()) } else { ProgressBar::hidden() };
        Self {
            layout,
            input,
            in_files: [job.output.is_some(), job.error.is_some()],
            cuts: 0,
            all_to_stderr,
            many,
            bar: bar.with_style(style.expect("the template is valid")),
            waiting_since: None,
            told_wait: String::new(),
            failures: 0,
            first_failure: None,
        }
    }

    /// Sums up, and returns the exit code.
    pub(super) fn end(&mut self, job: &Job) -> u8 {
        self.bar.finish_and_clear();
        self.input.close();
        let (id, state) = (&job.app.id, app::state(&job.app));
        let (runs, took) = (
            words::count(job.count, "run"),
            words::elapsed(job.app.submitted_at, job.app.ended_at),
        );
        match (state.as_str(), self.first_failure) {
            ("succeeded", _) => {
                if self.many {
                    remark!("all {runs} exited 0, in {took}");
                }
                if self.cuts > 0 { OUR_FAILURE } else { 0 }
            }
            ("failed", Some((_, code))) => {
                if self.many {
                    remark!(
                        "{} of {runs} failed, in {took}; see `warpline status {id}`",
                        job.runs.failed
                    );
                }
                app::exit_code(&state, code)
            }
            _ => {
                match one_line(&job.app.diagnostics) {
                    sentence if sentence.contains(id) => remark!("{sentence}"),
                    cause => remark!("{id} {state}: {cause}"),
                }
                app::exit_code(&state, None)
            }
        }
    }
}

impl Reader for Console {
    fn output(&mut self, run: &Run, stream: Stream, bytes: &[u8]) -> Result<()> {
        if self.in_files[usize::from(stream == Stream::Stderr)] {
            return Ok(());
        }
        let bytes = &self.layout.apply(run, bytes);
        Ok(self.bar.suspend(|| match stream {
            Stream::Stdout if !self.all_to_stderr => {
                io::stdout().write_all(bytes).and_then(|()| io::stdout().flush())
            }
            _ => io::stderr().write_all(bytes),
        })?)
    }

    fn cut(&mut self, run: &Run, stream: Stream, bytes: u64) -> Result<()> {
        if self.in_files[usize::from(stream == Stream::Stderr)] {
            return Ok(());
        }
        self.cuts += 1;
        if self.cuts > FAILURES_TOLD {
            return Ok(());
        }
        let (index, name) = (run.index, stream.name());
        self.remark(&format!(
            "{bytes} bytes of the {name} of run {index} were cut before we could read them"
        ));
        Ok(())
    }

    fn try_ended(&mut self, run: &Run) {
        if let Some(text) = self.input.remark_on(run) {
            self.remark(&text);
        }
        let next = match run.state {
            RunState::Retried => "; trying again",
            RunState::Failed => "",
            _ => return,
        };
        if next.is_empty() && self.first_failure.is_none_or(|(index, _)| run.index < index) {
            self.first_failure = Some((run.index, run.exit_code));
        }
        let what = match (run.diagnostics.as_str(), run.exit_code) {
            // A lone command's exit code speaks for itself.
            ("", _) if !self.many && next.is_empty() => return,
            ("", Some(code)) => format!("exited {code}"),
            ("", None) => "failed".to_owned(),
            (diagnostics, _) => one_line(diagnostics),
        };
        self.failures += 1;
        if self.failures <= FAILURES_TOLD {
            let who = if self.many { format!("run {}: ", run.index) } else { String::new() };
            self.remark(&format!("{who}{what}{next}"));
        }
    }

    fn progress(&mut self, job: &Job) {
        let reason = app::reason(&job.app);
        let waits = job.runs.waiting > 0 && job.app.ended_at.is_none() && !reason.is_empty();
        let counts = app::run_counts(&job.runs);
        self.bar.set_position((job.count - job.runs.waiting - job.runs.running).into());
        self.bar.set_message(if waits { format!("{counts}: {reason}") } else { counts });
        if !waits || job.runs.running > 0 {
            self.waiting_since = None;
        } else if self.waiting_since.get_or_insert_with(Instant::now).elapsed() >= NOTICEABLE_WAIT {
            let kind = reason.replace(|c: char| c.is_ascii_digit(), "");
            if kind != self.told_wait {
                self.remark(&format!("{} is waiting: {reason}", job.app.id));
                self.told_wait = kind;
            }
        }
    }

    fn remark(&mut self, text: &str) {
        self.bar.suspend(|| remark!("{text}"));
    }
}
