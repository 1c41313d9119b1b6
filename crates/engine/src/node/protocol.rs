//! What the server and the supervisor say to each other: one JSON value a line.
//!
//! The supervisor opens with a [`Greeting`], and from then on sends [`Event`](super::Event)s.

use std::fs::{DirBuilder, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Room, RunId, RunSpec};

pub(super) const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(super) struct Greeting {
    pub(super) version: u32,
}

#[derive(Serialize, Deserialize)]
pub(super) enum Request {
    /// A server's first words. Runs that it does not expect are stopped and forgotten.
    Attach {
        terms: Terms,
        expected: Vec<RunId>,
    },
    Start(Box<RunSpec>),
    Stop(RunId),
    Signal(RunId, i32),
    Forget(RunId),
    Resize(Room),
    Enforce {
        grace: Duration,
        memory: bool,
    },
}

/// The server's settings, as far as the supervisor needs them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Terms {
    pub(super) room: Room,
    pub(super) grace: Duration,
    pub(super) enforce_memory: bool,
    pub(super) cgroup: Option<PathBuf>,
}

/// One message or journal record, with its line end.
pub(super) fn line(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}

/// The supervisor's folder, which only its owner may enter: the socket in it starts commands.
pub(super) struct Home {
    pub(super) path: PathBuf,
    pub(super) handle: File,
}

impl Home {
    pub(super) fn open(data_dir: &Path) -> io::Result<Self> {
        let path = data_dir.join("node");
        DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
        Ok(Self { handle: File::open(&path)?, path })
    }

    /// Goes through the open folder, since a socket's path may not be longer than 107 bytes.
    pub(super) fn socket(&self) -> PathBuf {
        format!("/proc/self/fd/{}/socket", self.handle.as_raw_fd()).into()
    }
}
