//! Files as streams of numbered rows or JSON records, and what went wrong in them.

mod number;
mod records;
mod rows;

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::{Path, PathBuf};

use flate2::bufread::MultiGzDecoder;
use serde::Serialize;

pub(crate) use number::may_be_grouped;
pub(crate) use records::{Object, for_each_record};
pub(crate) use rows::{Header, Row, Separator, for_each_row};

/// How much of a file is looked at to tell its format.
const HEAD_BYTES: u64 = 64 << 10;
/// The archives of traces hand them out compressed.
const GZIP_MARK: [u8; 2] = [0x1f, 0x8b];

/// Why a whole file cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", path.display())]
pub struct ReadError {
    path: PathBuf,
    cause: String,
}

impl ReadError {
    pub(crate) fn new(path: &Path, cause: impl ToString) -> Self {
        Self { path: path.to_owned(), cause: cause.to_string() }
    }
}

/// A row or record that was left out, and why.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct LeftOut {
    pub line: u64,
    pub cause: String,
}

/// Why one row or record gives nothing.
#[derive(Debug)]
pub(crate) enum Fault {
    /// It cannot be understood.
    Bad(String),
    /// It is well formed but describes nothing to replay, such as a job that never ran.
    Empty(String),
    /// The rest of the file cannot be used either.
    Fatal(String),
}

impl From<String> for Fault {
    fn from(cause: String) -> Self {
        Self::Bad(cause)
    }
}

/// The fate of every row of a file.
#[derive(Default)]
pub(crate) struct Tally {
    rows: usize,
    bad: usize,
    first_bad: Option<String>,
    left_out: Vec<LeftOut>,
}

impl Tally {
    pub(crate) fn count(&mut self, line: u64, outcome: Result<(), Fault>) -> Result<(), String> {
        self.rows += 1;
        match outcome {
            Ok(()) => {}
            Err(Fault::Fatal(cause)) => return Err(format!("line {line}: {cause}")),
            Err(Fault::Empty(cause)) => self.left_out.push(LeftOut { line, cause }),
            Err(Fault::Bad(cause)) => {
                self.bad += 1;
                self.first_bad.get_or_insert_with(|| format!("line {line}: {cause}"));
                self.left_out.push(LeftOut { line, cause });
            }
        }
        Ok(())
    }

    /// Refuses a file that is mostly bad rows: the remainder would be a misleading sample.
    pub(crate) fn finish(self, kept: usize, what: &str) -> Result<Vec<LeftOut>, String> {
        match (self.first_bad, self.left_out.first()) {
            (Some(first), _) if self.rows == 1 => Err(first),
            (Some(first), _) if self.bad * 2 > self.rows => Err(format!(
                "{} of {} rows cannot be read; the first is {first}",
                self.bad, self.rows
            )),
            (_, Some(LeftOut { line, cause })) if kept == 0 => {
                Err(format!("no {what} to use; line {line}: {cause}"))
            }
            _ if kept == 0 => Err(format!("the file holds no {what}")),
            _ => Ok(self.left_out),
        }
    }
}

/// A text stream whose first part can be looked at before it is read.
pub(crate) struct Input {
    head: String,
    stream: Box<dyn BufRead>,
}

impl Input {
    pub(crate) fn open(path: &Path) -> Result<Self, String> {
        File::open(path).and_then(Self::new).map_err(|error| error.to_string())
    }

    pub(crate) fn new(bytes: impl Read + 'static) -> io::Result<Self> {
        let mut bytes = BufReader::new(bytes);
        let bytes: Box<dyn Read> = match bytes.fill_buf()?.starts_with(&GZIP_MARK) {
            true => Box::new(MultiGzDecoder::new(bytes)),
            false => Box::new(bytes),
        };
        let decoded = encoding_rs_io::DecodeReaderBytesBuilder::new().strip_bom(true).build(bytes);
        let mut text = LineFeeds { inner: decoded, after_return: false };
        let mut head = Vec::new();
        text.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
        Ok(Self {
            head: String::from_utf8_lossy(&head).into_owned(),
            stream: Box::new(BufReader::new(Cursor::new(head).chain(text))),
        })
    }

    pub(crate) fn is_blank(&self) -> bool {
        self.head.trim().is_empty()
    }

    pub(crate) fn is_json(&self) -> bool {
        self.head.trim_start().starts_with(['{', '['])
    }

    /// What is wrong with a file that no reader knows, if that can be told.
    pub(crate) fn evident_fault(&self) -> Option<String> {
        let json = self.head.lines().position(|line| line.starts_with(['{', '[']));
        if self.is_blank() {
            Some("the file is empty".into())
        } else if self.head.contains('\0') {
            Some("this is not text; unpack it, or save it as CSV".into())
        } else if self.head.trim_start().starts_with('<') {
            Some("this is XML or HTML; fetch a reply with `Accept: application/json`".into())
        } else {
            json.map(|before| {
                format!("JSON begins on line {}; remove what comes before it", before + 1)
            })
        }
    }

    /// The first row near the top, under any separator, that `recognise` accepts.
    pub(crate) fn find_row<T>(
        &self,
        recognise: impl Fn(&Row) -> Option<T>,
    ) -> Option<(Separator, T)> {
        rows::find(&self.head, recognise)
    }
}

/// Turns CR and CRLF into LF, so that every reader counts lines as an editor does.
struct LineFeeds<R> {
    inner: R,
    after_return: bool,
}

impl<R: Read> Read for LineFeeds<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let read = self.inner.read(buffer)?;
            let mut kept = 0;
            for index in 0..read {
                let byte = buffer[index];
                if !(self.after_return && byte == b'\n') {
                    buffer[kept] = if byte == b'\r' { b'\n' } else { byte };
                    kept += 1;
                }
                self.after_return = byte == b'\r';
            }
            if kept > 0 || read == 0 {
                return Ok(kept);
            }
        }
    }
}
