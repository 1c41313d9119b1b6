//! The supervisor's keepers. One that is done with a run takes the next, since starting a keeper costs
//! more than most short runs do.

use std::collections::HashMap;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixDatagram;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{ChildStdin, Command, Stdio};
use std::time::{Duration, Instant};

use crate::keeper::{Order, Report};
use crate::processes::Identity;
use crate::protocol::line;

/// A keeper that has had no run for this long is sent away.
const LONGEST_IDLE: Duration = Duration::from_secs(2);
const LONGEST_REPORT: usize = 16 << 10;

pub(super) struct Keepers {
    data_dir: PathBuf,
    reports: UnixDatagram,
    /// The other end, of which each keeper has a copy.
    reporting: UnixDatagram,
    buffer: Vec<u8>,
    /// All that have not been collected, by pid.
    all: HashMap<i32, Keeper>,
    /// Each with the time since which it is, the longest first.
    idle: Vec<(i32, Instant)>,
}

struct Keeper {
    identity: Identity,
    /// `None` once it has been sent away.
    orders: Option<ChildStdin>,
}

impl Keepers {
    pub(super) fn new(data_dir: &Path) -> io::Result<Self> {
        let (reports, reporting) = UnixDatagram::pair()?;
        reports.set_nonblocking(true)?;
        let (data_dir, buffer) = (data_dir.into(), vec![0; LONGEST_REPORT]);
        Ok(Self { data_dir, reports, reporting, buffer, all: HashMap::new(), idle: Vec::new() })
    }

    /// Can be read whenever [`Self::next_report`] has something.
    pub(super) fn reports(&self) -> io::Result<UnixDatagram> {
        self.reports.try_clone()
    }

    pub(super) fn next_report(&mut self) -> Option<(i32, Report)> {
        let length = self.reports.recv(&mut self.buffer).ok()?;
        Some(serde_json::from_slice(&self.buffer[..length]).expect("keepers are this same program"))
    }

    /// Gives the order to a keeper that has no run.
    pub(super) fn assign(&mut self, order: &Order) -> io::Result<Identity> {
        while let Some((pid, _)) = self.idle.pop() {
            if let Ok(keeper) = self.tell(pid, order) {
                return Ok(keeper);
            }
        }
        let pid = self.hire()?;
        self.tell(pid, order)
    }

    pub(super) fn tell(&mut self, pid: i32, order: &Order) -> io::Result<Identity> {
        let Some(Keeper { identity, orders: Some(orders) }) = self.all.get_mut(&pid) else {
            return Err(io::ErrorKind::BrokenPipe.into());
        };
        orders.write_all(&line(order)?).map(|()| *identity)
    }

    fn hire(&mut self) -> io::Result<i32> {
        // This very program, even if an upgrade has replaced its file.
        let mut child = Command::new("/proc/self/exe")
            .arg0("warpline")
            .arg("keep")
            .arg(&self.data_dir)
            .stdin(Stdio::piped())
            .stdout(OwnedFd::from(self.reporting.try_clone()?))
            .spawn()?;
        let pid = child.id() as i32;
        self.all.insert(pid, Keeper { identity: Identity::of(pid), orders: child.stdin.take() });
        Ok(pid)
    }

    pub(super) fn is_free_again(&mut self, pid: i32) {
        self.idle.push((pid, Instant::now()));
    }

    pub(super) fn dismiss_idle(&mut self, now: Instant) {
        let overdue = self.idle.partition_point(|&(_, since)| since + LONGEST_IDLE <= now);
        for (pid, _) in self.idle.drain(..overdue) {
            self.all.entry(pid).and_modify(|keeper| keeper.orders = None);
        }
    }

    pub(super) fn has_ended(&mut self, pid: i32) {
        self.all.remove(&pid);
        self.idle.retain(|&(idle, _)| idle != pid);
    }

    pub(super) fn pids(&self) -> impl Iterator<Item = i32> {
        self.all.keys().copied()
    }
}
