//! Finds the processes of each run in `/proc`, wherever they have moved.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::fs::DirEntryExt;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::process::{Pid, PidfdFlags, Signal, kill_process, pidfd_open, pidfd_send_signal};
use serde::{Deserialize, Serialize};

/// Holds a run's tag. It tells whose a process is once its supervisor has been killed.
pub(super) const TAG_VARIABLE: &str = "WARPLINE_RUN_TAG";

/// Names a process for as long as the machine is up; a pid alone is soon used again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Identity {
    pub(super) pid: i32,
    /// When it began, in clock ticks since boot.
    pub(super) since: u64,
}

impl Identity {
    /// Of a process that cannot have been collected yet.
    pub(super) fn of(pid: i32) -> Self {
        Process::read(pid).map_or(Self { pid, since: 0 }, |process| process.identity)
    }

    pub(super) fn is_there(self) -> bool {
        Process::read(self.pid).is_some_and(|process| process.identity == self)
    }

    /// From the environment that its program began with.
    pub(super) fn variable(self, name: &str) -> Option<String> {
        let environment = fs::read(format!("/proc/{}/environ", self.pid)).ok()?;
        let mut variables = environment.split(|&byte| byte == 0);
        let value =
            variables.find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))?;
        String::from_utf8(value.to_vec()).ok()
    }

    /// Signals this process, and never a later one with its pid.
    pub(super) fn signal(self, signal: Signal) {
        let Some(pid) = Pid::from_raw(self.pid) else { return };
        let handle = pidfd_open(pid, PidfdFlags::empty());
        if self.is_there() {
            let _ = match handle {
                Ok(handle) => pidfd_send_signal(handle, signal),
                Err(Errno::SRCH) => Ok(()),
                // Before Linux 5.3, or under a system call filter.
                Err(_) => kill_process(pid, signal),
            };
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Process {
    pub(super) identity: Identity,
    pub(super) group: i32,
    parent: i32,
    zombie: bool,
    resident_pages: u64,
}

impl Process {
    pub(super) fn read(pid: i32) -> Option<Self> {
        Self::parse(pid, &String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/stat")).ok()?))
    }

    fn parse(pid: i32, stat: &str) -> Option<Self> {
        // The name, in parentheses, may hold anything. These are the fields from the third on.
        let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').take(22).collect();
        Some(Self {
            identity: Identity { pid, since: fields.get(19)?.parse().ok()? },
            zombie: fields[0] == "Z",
            parent: fields[1].parse().ok()?,
            group: fields[2].parse().ok()?,
            resident_pages: fields.get(21)?.parse().ok()?,
        })
    }

    /// Cheap, but too high: it has mapped files in it, and shared pages once for each sharer.
    pub(super) fn resident_bytes(&self) -> u64 {
        self.resident_pages * rustix::param::page_size() as u64
    }

    /// This process's part of the memory that the kernel cannot take back. Slow for a large process.
    pub(super) fn own_bytes(&self) -> u64 {
        let rollup = match fs::read_to_string(format!("/proc/{}/smaps_rollup", self.identity.pid)) {
            Ok(rollup) => rollup,
            Err(_) => return Self::read(self.identity.pid).map_or(0, |now| now.resident_bytes()),
        };
        let kilobytes = |key: &str| -> Option<u64> {
            let value = rollup.lines().find_map(|line| line.strip_prefix(key))?;
            value.trim_end_matches("kB").trim().parse().ok()
        };
        let own = kilobytes("Pss_Anon:")
            .map(|anonymous| anonymous + kilobytes("Pss_Shmem:").unwrap_or(0));
        own.or_else(|| kilobytes("Pss:")).unwrap_or(0) << 10
    }

    fn tag(&self) -> Option<String> {
        self.identity.variable(TAG_VARIABLE)
    }
}

/// Every pid, with the inode of its folder, which a later process of that pid does not share.
fn listing() -> impl Iterator<Item = (i32, u64)> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.ino())))
}

/// This process's descendants, apart from keepers.
#[derive(Default)]
pub(super) struct Census {
    /// By the pid of the keeper that they are under.
    pub(super) kept: HashMap<i32, Vec<Process>>,
    /// Those that are under none.
    pub(super) strays: Vec<Process>,
}

/// Remembers enough that a look reads only our own processes and those that are new on the machine.
#[derive(Default)]
pub(super) struct ProcessTable {
    foreign: HashMap<i32, u64>,
}

impl ProcessTable {
    /// Orphans become their keeper's children, so ancestry alone tells whose a process is.
    pub(super) fn census(&mut self, keepers: impl Iterator<Item = i32>) -> Census {
        // For this process and each descendant met so far: its keeper.
        let mut family: HashMap<i32, Option<i32>> = keepers.map(|pid| (pid, Some(pid))).collect();
        family.insert(std::process::id() as i32, None);
        let mut census = Census::default();
        let mut unplaced = self.read_all_but(&family);
        // Parents mostly come before their children; pids wrap around, so it may take more passes.
        loop {
            let before = unplaced.len();
            unplaced.retain_mut(|(process, inode)| {
                let pid = process.identity.pid;
                if !family.contains_key(&process.parent) && !self.is_foreign(process.parent) {
                    // Its parent may have ended since we read it.
                    let Some(now) = Process::read(pid) else { return false };
                    *process = now;
                }
                if self.is_foreign(process.parent) {
                    self.foreign.insert(pid, *inode);
                    return false;
                }
                let Some(&keeper) = family.get(&process.parent) else { return true };
                family.insert(pid, keeper);
                match keeper {
                    Some(keeper) => census.kept.entry(keeper).or_default().push(*process),
                    None => census.strays.push(*process),
                }
                false
            });
            if unplaced.is_empty() || unplaced.len() == before {
                break;
            }
        }
        census
    }

    /// Reads every process that is neither in `known` nor known to be someone else's.
    fn read_all_but<T>(&mut self, known: &HashMap<i32, T>) -> Vec<(Process, u64)> {
        let mut foreign = HashMap::with_capacity(self.foreign.len());
        let mut others = Vec::new();
        for (pid, inode) in listing().filter(|(pid, _)| !known.contains_key(pid)) {
            if self.foreign.get(&pid) == Some(&inode) {
                foreign.insert(pid, inode);
            } else {
                others.extend(Process::read(pid).map(|process| (process, inode)));
            }
        }
        self.foreign = foreign;
        others
    }

    /// The first processes have the parent 0, and pid 1 may be hidden from us.
    fn is_foreign(&self, pid: i32) -> bool {
        pid <= 1 || self.foreign.contains_key(&pid)
    }
}

/// Kills what is left of the runs of a supervisor that began at `since` and was itself killed, and
/// waits until it is gone: nobody could learn how those runs end, and a retry must not run beside them.
pub(super) fn kill_survivors(since: u64, tags: &HashSet<String>, mut doomed: HashSet<Identity>) {
    let deadline = Instant::now() + Duration::from_secs(10);
    while Instant::now() < deadline {
        let mut young: Vec<Process> = listing().filter_map(|(pid, _)| Process::read(pid)).collect();
        young.retain(|process| process.identity.since >= since && !process.zombie);
        young.sort_by_key(|process| process.identity.since);
        let mut found = HashSet::new();
        young.retain(|process| {
            (doomed.contains(&process.identity)
                || found.contains(&process.parent)
                || found.contains(&process.group)
                || process.tag().is_some_and(|tag| tags.contains(&tag)))
                && found.insert(process.identity.pid)
        });
        if young.is_empty() {
            return;
        }
        for process in young {
            process.identity.signal(Signal::KILL);
            doomed.insert(process.identity);
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::Command;

    use super::*;

    #[test]
    fn a_name_cannot_pass_for_fields() {
        let stat = "9 (a) Z 1 (b) S 7 8 8 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 4321 1000 55 0";
        let identity = Identity { pid: 9, since: 4321 };
        let expected = Process { identity, group: 8, parent: 7, zombie: false, resident_pages: 55 };
        assert_eq!(Process::parse(9, stat), Some(expected));
    }

    #[test]
    fn a_later_process_with_the_same_pid_is_spared() {
        let mut child = Command::new("sleep").arg("600").spawn().unwrap();
        let actual = Process::read(child.id() as i32).unwrap().identity;
        let earlier = Identity { since: actual.since - 1, ..actual };
        earlier.signal(Signal::KILL);
        kill_survivors(actual.since, &HashSet::new(), [earlier].into());
        actual.signal(Signal::TERM);
        assert_eq!(child.wait().unwrap().signal(), Some(Signal::TERM.as_raw()));
    }
}
