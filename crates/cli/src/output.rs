//! Writing results to standard output, and remarks to standard error.

use std::io::{self, Write};

use comfy_table::{Table, presets};
use rustix::termios::{OutputModes, tcgetattr};
use serde::Serialize;

/// A shell's code for a process that SIGPIPE ended.
pub(crate) const CLOSED_PIPE: u8 = 141;

/// Like `println!`, but ends the process quietly when the reader has gone, as after `| head`.
macro_rules! say {
    () => { $crate::output::bytes(b"\n") };
    ($($format:tt)+) => { $crate::output::bytes((format!($($format)+) + "\n").as_bytes()) };
}
pub(crate) use say;

/// Writes a line to standard error, marked as ours and not a job's.
macro_rules! remark {
    ($($format:tt)+) => { $crate::output::remark_line(&format!($($format)+)) };
}
pub(crate) use remark;

pub(crate) fn bytes(bytes: &[u8]) {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Ok(()) => {}
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            std::process::exit(CLOSED_PIPE.into())
        }
        Err(error) => {
            remark!("cannot write the output: {error}");
            std::process::exit(1);
        }
    }
}

pub(crate) fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe)
}

pub(crate) fn remark_line(text: &str) {
    // As it is while a job has our terminal.
    let is_raw =
        tcgetattr(io::stderr()).is_ok_and(|it| !it.output_modes.contains(OutputModes::OPOST));
    let _ = write!(io::stderr(), "warpline: {text}{}", if is_raw { "\r\n" } else { "\n" });
}

pub(crate) fn json(value: &impl Serialize) -> anyhow::Result<()> {
    say!("{}", serde_json::to_string_pretty(value)?);
    Ok(())
}

/// Aligned columns without rules, one line a row, so that `grep` and `awk` can read them.
pub(crate) fn table<R: IntoIterator<Item = String>>(
    header: &[&str],
    rows: impl IntoIterator<Item = R>,
) {
    let mut table = Table::new();
    table.load_style(presets::NOTHING);
    if !header.is_empty() {
        table.set_header(header);
    }
    for row in rows {
        table.add_row(row.into_iter().map(|cell| one_line(&cell)).collect::<Vec<_>>());
    }
    for column in table.column_iter_mut() {
        column.set_padding((0, 2));
    }
    say!("{}", table.trim_fmt());
}

/// Names and diagnostics come from other users; they must not move our cursor.
pub(crate) fn one_line(text: &str) -> String {
    text.trim_end().replace(char::is_control, " ")
}

pub(crate) fn error(error: &anyhow::Error, as_json: bool) {
    if as_json {
        let _ = writeln!(io::stderr(), "{}", serde_json::json!({ "error": format!("{error:#}") }));
    } else {
        remark!("{error:#}");
    }
}
