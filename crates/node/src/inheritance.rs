//! What a command takes from the shell that starts it, beside its folder and environment.

use std::collections::BTreeMap;
use std::fs;
use std::ops::RangeInclusive;
use std::sync::OnceLock;

use rustix::process::{Resource, Rlimit, getpriority_process, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};

pub const SIGNALS: RangeInclusive<i32> = 1..=64;
/// The value of a limit that is not set.
pub const UNLIMITED: u64 = u64::MAX;

/// Stands in for a standard input that cannot be delivered. Every read of it fails, also when it is
/// opened again as `/dev/stdin`. A write-only `/dev/null` would then read as empty, and Python does
/// not start with a folder in that place.
pub const UNREADABLE: &str = "/proc/self/ns/mnt";

/// One of the kernel's limits on a process.
pub struct Limit {
    /// As `prlimit` spells it.
    pub name: &'static str,
    pub(super) resource: Resource,
    /// The option of bash's `ulimit`, and the unit in which that counts.
    pub ulimit: (char, u64),
}

pub const LIMITS: [Limit; 16] = {
    const fn limit(name: &'static str, resource: Resource, option: char, unit: u64) -> Limit {
        Limit { name, resource, ulimit: (option, unit) }
    }
    [
        limit("as", Resource::As, 'v', 1024),
        limit("core", Resource::Core, 'c', 1024),
        limit("cpu", Resource::Cpu, 't', 1),
        limit("data", Resource::Data, 'd', 1024),
        limit("fsize", Resource::Fsize, 'f', 1024),
        limit("locks", Resource::Locks, 'x', 1),
        limit("memlock", Resource::Memlock, 'l', 1024),
        limit("msgqueue", Resource::Msgqueue, 'q', 1),
        limit("nice", Resource::Nice, 'e', 1),
        limit("nofile", Resource::Nofile, 'n', 1),
        limit("nproc", Resource::Nproc, 'u', 1),
        limit("rss", Resource::Rss, 'm', 1024),
        limit("rtprio", Resource::Rtprio, 'r', 1),
        limit("rttime", Resource::Rttime, 'R', 1),
        limit("sigpending", Resource::Sigpending, 'i', 1),
        limit("stack", Resource::Stack, 's', 1024),
    ]
};

/// What is left out is the node's own.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Inheritance {
    pub umask: Option<u32>,
    pub nice: Option<i32>,
    /// Soft limits, by their names in [`LIMITS`]. The node's hard limits cap them.
    pub limits: BTreeMap<String, u64>,
    /// Every other signal has its default action.
    pub ignored_signals: Vec<i32>,
    /// Whether reading standard input fails, unless it is delivered. Otherwise it is empty.
    pub has_input: bool,
    /// The ticket of an [`Offer`](super::Offer) of standard input.
    pub input_ticket: Option<String>,
    /// What is offered is a pseudo-terminal, which is to control the run and take its output too.
    pub has_terminal: bool,
    /// Standard error is the same pipe as standard output, so that they keep their order.
    pub merges_output: bool,
}

impl Inheritance {
    /// What a child of this process would get, without its standard input.
    pub fn of_this_process() -> Self {
        let status = fs::read("/proc/self/status").unwrap_or_default();
        let status = String::from_utf8_lossy(&status);
        let number = |key: &str, radix| {
            let digits = status.lines().find_map(|line| line.strip_prefix(key))?;
            u64::from_str_radix(digits.trim(), radix).ok()
        };
        let ignored = number("SigIgn:", 16).unwrap_or(0);
        // It is Rust's runtime that ignores PIPE, whatever the shell did.
        let is_ignored =
            |&signal: &i32| ignored >> (signal - 1) & 1 == 1 && signal != libc::SIGPIPE;
        let soft = |limit: &Limit| getrlimit(limit.resource).current.unwrap_or(UNLIMITED);
        Self {
            umask: number("Umask:", 8).map(|mask| mask as u32),
            nice: getpriority_process(None).ok(),
            limits: LIMITS.iter().map(|limit| (limit.name.into(), soft(limit))).collect(),
            ignored_signals: SIGNALS.filter(is_ignored).collect(),
            ..Self::default()
        }
    }
}

/// Lets this process open as many files as its hard limit allows. Returns the soft limit that it
/// was started with, which is the one for runs that name none: `select` fails above 1,024.
pub fn raise_file_limit() -> u64 {
    static AT_START: OnceLock<u64> = OnceLock::new();
    *AT_START.get_or_init(|| {
        let files = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
        files.current.unwrap_or(UNLIMITED)
    })
}
