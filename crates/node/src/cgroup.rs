//! Limits on memory and processes, and weights for the processor, through cgroup v2, in a subtree that was delegated to the server.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::RunSpec;
use super::logs::file_name;

const MOUNT: &str = "/sys/fs/cgroup";
/// A cgroup that hands controllers to its children may hold no process, so the server lives in this child.
const SERVER_LEAF: &str = "server";
/// The kernel's highest weight then stands for 500 cores, and the server, at its usual 100, counts as five.
const WEIGHT_OF_A_CORE: u64 = 20;
const MAX_WEIGHT: u64 = 10_000;

/// Prepares the cgroup delegated to this process to hold runs, if there is one.
pub(super) fn claim_delegated() -> Option<PathBuf> {
    let membership = fs::read_to_string("/proc/self/cgroup").ok()?;
    let own = membership.lines().find_map(|line| line.strip_prefix("0::/"))?;
    claim(&Path::new(MOUNT).join(own), std::process::id(), is_delegated)
        .inspect_err(|error| tracing::warn!(%error, "cannot use the delegated cgroup"))
        .ok()?
}

/// systemd marks what it delegates; others hand the folder to the user. Root can write everywhere, which proves nothing.
fn is_delegated(folder: &Path) -> bool {
    let marked = |name: &str| {
        let mut value = [0u8; 1];
        rustix::fs::getxattr(folder, name, &mut value[..]).is_ok() && value == *b"1"
    };
    let user = rustix::process::geteuid();
    let handed_over = || fs::metadata(folder).is_ok_and(|folder| folder.uid() == user.as_raw());
    marked("user.delegate") || marked("trusted.delegate") || (!user.is_root() && handed_over())
}

fn claim(
    own: &Path,
    pid: u32,
    is_delegated: impl Fn(&Path) -> bool,
) -> io::Result<Option<PathBuf>> {
    let root = own.parent().filter(|_| own.ends_with(SERVER_LEAF)).unwrap_or(own);
    let words = |file| fs::read_to_string(root.join(file)).unwrap_or_default();
    let pid = pid.to_string();
    let has_memory = words("cgroup.controllers").split_whitespace().any(|name| name == "memory");
    // A terminal's cgroup belongs to its user too, but it is the shell's and not ours to rearrange.
    let shared = words("cgroup.procs").split_whitespace().any(|member| member != pid);
    if !has_memory || shared || !is_delegated(root) {
        return Ok(None);
    }
    fs::create_dir_all(root.join(SERVER_LEAF))?;
    fs::write(root.join(SERVER_LEAF).join("cgroup.procs"), pid)?;
    fs::write(root.join("cgroup.subtree_control"), "+memory")?;
    for controller in ["cpu", "pids"] {
        if let Err(error) = fs::write(root.join("cgroup.subtree_control"), format!("+{controller}"))
        {
            tracing::warn!(%error, "runs go without the cgroup controller {controller}");
        }
    }
    Ok(Some(root.to_owned()))
}

/// The cgroup of one run. Dropping it removes it.
pub(super) struct RunGroup {
    folder: PathBuf,
}

impl RunGroup {
    pub(super) fn create(root: &Path, run: &RunSpec, limits_memory: bool) -> io::Result<Self> {
        let group = Self { folder: root.join(format!("run-{}", file_name(&run.id.name))) };
        fs::create_dir_all(&group.folder)?;
        // These two are absent where their controllers were not delegated.
        let weight = run.vcores.saturating_mul(WEIGHT_OF_A_CORE).clamp(1, MAX_WEIGHT);
        let _ = group.set("cpu.weight", &weight.to_string());
        let _ = run.max_processes.map(|most| group.set("pids.max", &most.to_string()));
        if limits_memory && run.memory_mb > 0 {
            group.set("memory.max", &run.memory_mb.saturating_mul(1 << 20).to_string())?;
            // Absent on kernels without swap accounting.
            let _ = group.set("memory.swap.max", "0");
        }
        group.set("memory.oom.group", "1")?;
        Ok(group)
    }

    /// A process joins by writing `0` to this file.
    pub(super) fn entrance(&self) -> PathBuf {
        self.folder.join("cgroup.procs")
    }

    pub(super) fn ran_out_of_memory(&self) -> bool {
        let events = fs::read_to_string(self.folder.join("memory.events")).unwrap_or_default();
        events.lines().filter_map(|line| line.strip_prefix("oom_kill ")).any(|count| count != "0")
    }

    /// Its limit on processes and threads, if that has refused one.
    pub(super) fn process_limit_met(&self) -> Option<u64> {
        let read = |file| fs::read_to_string(self.folder.join(file)).ok();
        read("pids.events")?.lines().find(|line| line.starts_with("max ") && *line != "max 0")?;
        read("pids.max")?.trim().parse().ok()
    }

    /// Needs Linux 5.14; before that, the signals sent to each process do the same.
    pub(super) fn kill(&self) {
        let _ = self.set("cgroup.kill", "1");
    }

    fn set(&self, file: &str, value: &str) -> io::Result<()> {
        fs::write(self.folder.join(file), value)
    }
}

impl Drop for RunGroup {
    fn drop(&mut self) {
        if fs::remove_dir(&self.folder).is_err() {
            self.kill();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cgroup(controllers: &str, members: &str) -> tempfile::TempDir {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("cgroup.controllers"), controllers).unwrap();
        fs::write(folder.path().join("cgroup.procs"), members).unwrap();
        folder
    }

    #[test]
    fn the_server_steps_into_a_leaf_of_its_delegated_cgroup() {
        let folder = cgroup("cpu memory pids\n", "77\n");
        let root = folder.path();
        assert_eq!(claim(root, 77, |_| true).unwrap().as_deref(), Some(root));
        assert_eq!(fs::read_to_string(root.join("server/cgroup.procs")).unwrap(), "77");
        assert!(root.join("cgroup.subtree_control").exists());
    }

    #[test]
    fn a_server_started_in_the_leaf_uses_its_parent() {
        let folder = cgroup("memory\n", "");
        let root = folder.path();
        let claimed = claim(&root.join("server"), 77, |asked| asked == root).unwrap();
        assert_eq!(claimed.as_deref(), Some(root));
    }

    #[test]
    fn any_other_cgroup_is_left_untouched() {
        for (controllers, members, delegated) in
            [("cpu pids", "77", true), ("memory", "12\n77", true), ("memory", "77", false)]
        {
            let folder = cgroup(controllers, members);
            assert_eq!(claim(folder.path(), 77, |_| delegated).unwrap(), None);
            assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
        }
    }
}
