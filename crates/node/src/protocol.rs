//! What the server and the supervisor say to each other: one JSON value a line.
//!
//! The supervisor opens with a [`Greeting`], and from then on sends [`Event`](super::Event)s.

use std::fs::{DirBuilder, File};
use std::io::{self, BufRead, BufReader};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Capacity, RunId, RunSpec};

/// Each version's supervisor has a [`Home`] of its own, so that runs carry on under the one that
/// started them while new runs get a new one. Adding a field with a default needs no new version.
pub(super) const VERSION: u32 = 2;
pub(super) const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
pub(super) struct Greeting {
    pub(super) version: u32,
}

pub(super) fn hear_greeting(stream: UnixStream) -> io::Result<BufReader<UnixStream>> {
    stream.set_read_timeout(Some(CONNECT_TIMEOUT))?;
    let mut reader = BufReader::new(stream);
    let mut text = String::new();
    reader.read_line(&mut text)?;
    serde_json::from_str::<Greeting>(&text)?;
    reader.get_ref().set_read_timeout(None)?;
    Ok(reader)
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
    Resize(Capacity),
    Enforce {
        grace: Duration,
        memory: bool,
    },
}

/// The server's settings, as far as the supervisor needs them.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Terms {
    pub(super) room: Capacity,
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
        let path = Self::parent(data_dir).join(VERSION.to_string());
        DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
        Self::at(path)
    }

    pub(super) fn at(path: PathBuf) -> io::Result<Self> {
        Ok(Self { handle: File::open(&path)?, path })
    }

    /// The folder of all versions, which is also the home of version 1.
    pub(super) fn parent(data_dir: &Path) -> PathBuf {
        data_dir.join("node")
    }

    /// What marks a run's processes. It differs from those of any other home on the machine.
    pub(super) fn tags(&self) -> io::Result<Tags> {
        let folder = self.handle.metadata()?;
        Ok(Tags(format!("{}.{}", folder.dev(), folder.ino())))
    }

    /// Goes through the open folder, since a socket's path may not be longer than 107 bytes.
    pub(super) fn socket(&self) -> PathBuf {
        format!("/proc/self/fd/{}/socket", self.handle.as_raw_fd()).into()
    }
}

pub(super) struct Tags(String);

impl Tags {
    pub(super) fn of(&self, id: &RunId) -> String {
        format!("{}/{}/{}", self.0, id.app, id.name)
    }
}
