//! The embedded node: runs commands as processes on this machine.
//!
//! The processes belong to a supervisor, a second process of the same binary, so that they outlive
//! the server and their exit codes are still collected. [`Node`] is the server's end of a Unix
//! socket to it. Each run lives under a keeper, a child of the supervisor, which starts it, takes in
//! its orphans and writes its logs. Nothing here knows about queues, applications or retries.

mod cgroup;
mod inheritance;
mod input;
mod keeper;
mod link;
mod logs;
mod model;
mod processes;
mod protocol;
pub mod raw;
pub mod script;
mod supervisor;

pub use inheritance::{
    Inheritance, LIMITS, Limit, SIGNALS, UNLIMITED, UNREADABLE, raise_file_limit,
};
pub use input::{Offer, Taker};
pub use keeper::keep;
pub use link::{Node, Settings};
pub use logs::{Attachment, Log, LogWriter, Logs, Piece, Stream, cut_notice};
pub use model::{Capacity, Cause, DevicePool, Event, Exit, RunId, RunSpec};
pub use supervisor::supervise;

use sysinfo::{MemoryRefreshKind, RefreshKind, System};

/// What this machine has to offer.
pub struct MachineSize {
    pub memory_mb: u64,
    pub vcores: u32,
}

/// This machine's size, or that of the container that the server runs in.
pub fn machine_size() -> MachineSize {
    let memory = MemoryRefreshKind::nothing().with_ram();
    let system = System::new_with_specifics(RefreshKind::nothing().with_memory(memory));
    let bytes = system.map_or(0, |system| {
        let allowed = system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory);
        system.total_memory().min(allowed)
    });
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    MachineSize { memory_mb: bytes >> 20, vcores: u32::try_from(cores).unwrap_or(u32::MAX) }
}

/// The account that a job of `user` takes: their own, if this process is root's and they are not.
pub fn account_for(user: &str) -> Option<String> {
    let is_root = rustix::process::geteuid().is_root();
    (is_root && !["root", "0"].contains(&user)).then(|| user.to_owned())
}

/// This machine's name.
pub fn host_name() -> String {
    System::host_name().unwrap_or_else(|_| "localhost".to_owned())
}
