//! Carries one of a run's outputs from a pipe to its log, and to the user's file if there is one.
//!
//! Given the file itself, a command that opens `/dev/stdout` would truncate it, and nothing could cap it.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::ops::Range;

use rustix::io::{ioctl_fionbio, ioctl_fionread};

use super::files::OutputFile;
use crate::LogWriter;

/// What a pipe holds unless it is told otherwise. All of an account's pipes share one quota, so only busy ones grow.
const SMALL_PIPE: usize = 64 << 10;
const LARGE_PIPE: usize = 1 << 20;

pub(super) struct Relay {
    /// `None` once it has no more to give.
    pipe: Option<PipeReader>,
    log: LogWriter,
    /// Gets every byte, whatever the log keeps.
    pub(super) file: Option<OutputFile>,
    buffer: Vec<u8>,
    /// The part of the buffer that the log has not taken yet.
    pending: Range<usize>,
    /// Once the run has no process left: what is still in the pipe. It may never close, since a
    /// descriptor can be passed to a process outside.
    left: Option<u64>,
    /// The first error that cost some output.
    pub(super) failure: Option<io::Error>,
}

impl Relay {
    pub(super) fn new(log: LogWriter) -> io::Result<(Self, PipeWriter)> {
        let (pipe, entrance) = io::pipe()?;
        ioctl_fionbio(&pipe, true)?;
        let (pipe, buffer) = (Some(pipe), Vec::new());
        Ok((
            Self { pipe, log, file: None, buffer, pending: 0..0, left: None, failure: None },
            entrance,
        ))
    }

    /// The pipe, if it is that which it waits for.
    pub(super) fn awaited(&self) -> Option<&PipeReader> {
        self.pipe.as_ref().filter(|_| !self.is_held_up())
    }

    /// Whether it waits for the attached reader.
    pub(super) fn is_held_up(&self) -> bool {
        !self.pending.is_empty()
    }

    pub(super) fn is_done(&self) -> bool {
        self.pipe.is_none() && !self.is_held_up()
    }

    pub(super) fn no_more_is_coming(&mut self) {
        self.left = self.pipe.as_ref().and_then(|pipe| ioctl_fionread(pipe).ok());
        self.pipe.take_if(|_| self.left.unwrap_or(0) == 0);
    }

    /// Passes on one pipeful at most. Returns whether the log took anything.
    pub(super) fn advance(&mut self) -> bool {
        if !self.is_held_up() {
            self.fill();
        }
        let before = self.pending.start;
        while self.is_held_up() {
            match self.log.write(&self.buffer[self.pending.clone()]) {
                Ok(0) => break,
                Ok(taken) => self.pending.start += taken,
                Err(error) => {
                    let _ = self.log.skip(self.pending.len() as u64);
                    self.pending.start = self.pending.end;
                    self.failure.get_or_insert(error);
                }
            }
        }
        self.pending.start > before
    }

    /// Passes on bytes that did not come through the pipe, after it is done.
    pub(super) fn append(&mut self, mut source: impl Read) {
        self.buffer.resize(LARGE_PIPE, 0);
        while self.is_done()
            && let Ok(length @ 1..) = source.read(&mut self.buffer)
        {
            self.pending = 0..length;
            self.advance();
        }
    }

    fn fill(&mut self) {
        let Some(pipe) = &mut self.pipe else { return };
        if self.buffer.is_empty() {
            self.buffer = vec![0; SMALL_PIPE];
        } else if self.pending.end == SMALL_PIPE && self.buffer.len() == SMALL_PIPE {
            let _ = rustix::pipe::fcntl_setpipe_size(&*pipe, LARGE_PIPE);
            self.buffer = vec![0; LARGE_PIPE];
        }
        match pipe.read(&mut self.buffer) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock && self.left.is_none() => {}
            Ok(0) | Err(_) => self.pipe = None,
            Ok(length) => {
                if let Some(Err(error)) =
                    self.file.as_mut().map(|it| it.write(&self.buffer[..length]))
                {
                    self.file = None;
                    self.failure.get_or_insert(error);
                }
                self.pending = 0..length;
                self.left = self.left.map(|left| left.saturating_sub(length as u64));
                self.pipe.take_if(|_| self.left == Some(0));
            }
        }
    }
}
