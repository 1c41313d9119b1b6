//! Turns a run's description into a process.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::fs::{Access, access};

use super::account::Account;
use super::processes::{Identity, Process, TAG_VARIABLE};
use crate::node::cgroup::RunGroup;
use crate::node::{Logs, RunSpec, Stream};

/// A shell's codes for a command that it could not run.
const NOT_FOUND: i32 = 127;
const NOT_RUNNABLE: i32 = 126;
const SHELL: &str = "/bin/sh";

pub(super) struct Spawned {
    pub(super) leader: Identity,
    pub(super) cgroup: Option<RunGroup>,
}

/// Why there is no process.
pub(super) struct Failure {
    pub(super) code: i32,
    pub(super) reason: String,
}

impl Failure {
    pub(super) fn new(reason: String) -> Self {
        Self { code: NOT_RUNNABLE, reason }
    }

    pub(super) fn because(doing: &str) -> impl Fn(io::Error) -> Self {
        move |error| Self::new(format!("cannot {doing}: {error}"))
    }
}

/// Starts the command in a process group of its own. The caller must collect the process.
pub(super) fn spawn(
    spec: &RunSpec,
    tag: &str,
    devices: BTreeMap<String, String>,
    logs: &Logs,
    cgroup_root: Option<&Path>,
) -> Result<Spawned, Failure> {
    let Some((program, arguments)) = spec.command.split_first() else {
        return Err(Failure::new("the command is empty".into()));
    };
    let account = spec.account.as_deref().map(find_account).transpose()?;
    let log_folder =
        logs.create_folder(&spec.id.app).map_err(Failure::because("create its logs"))?;
    // Appending keeps the order of writers that open /dev/stdout for themselves.
    let log = |stream| {
        let file = File::options().create(true).append(true).open(logs.path(&spec.id, stream));
        let hand_over = |file| account.iter().try_for_each(|to| to.hand_over(&file)).map(|()| file);
        file.and_then(hand_over).map_err(Failure::because("create its logs"))
    };
    let home = account.as_ref().map(Account::home);
    let cwd = spec.cwd.as_deref().or(home).unwrap_or(&log_folder);
    let inherited =
        ["PATH", "HOME"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    // Left to search a `PATH` that is not our own, the standard library would `fork` where `posix_spawn` does.
    let is_runnable = |file: &PathBuf| access(file, Access::EXEC_OK).is_ok() && file.is_file();
    let found = account
        .is_none()
        .then(|| candidates(program, spec, cwd).into_iter().find(is_runnable))
        .flatten();
    let mut command = Command::new(found.as_deref().unwrap_or(program.as_ref()));
    command
        .arg0(program)
        .args(arguments)
        .process_group(0)
        .stdin(Stdio::null())
        .stdout(log(Stream::Stdout)?)
        .stderr(log(Stream::Stderr)?)
        .env_clear()
        .envs(inherited)
        .envs(home.map(|home| ("HOME", home)))
        .envs(spec.account.iter().flat_map(|name| [("USER", name), ("LOGNAME", name)]))
        .envs(&spec.env)
        .envs(&devices)
        .env("WARPLINE_APP", &spec.id.app)
        .env("WARPLINE_INDEX", spec.index.to_string())
        .env("WARPLINE_COUNT", spec.count.to_string())
        .env("WARPLINE_TRY", spec.attempt.to_string())
        .env(TAG_VARIABLE, tag);
    let cgroup = cgroup_root
        .map(|root| confine(&mut command, root, spec))
        .transpose()
        .map_err(Failure::because("create its cgroup"))?;
    match &account {
        Some(account) => account.adopt(&mut command, cwd).map_err(Failure::because("start"))?,
        None => drop(command.current_dir(cwd)),
    }
    let pid = match command.spawn() {
        Ok(child) => child.id() as i32,
        // As in a shell, a script needs no first line that names its interpreter.
        Err(error) if error.raw_os_error() == Some(libc::ENOEXEC) && program != SHELL => {
            let mut script = spec.clone();
            script.command.splice(..0, [SHELL, "-c", r#"exec "$0" "$@""#].map(String::from));
            drop(cgroup);
            return spawn(&script, tag, devices, logs, cgroup_root);
        }
        Err(error) => return Err(explain(&error, spec, cwd)),
    };
    let leader = Process::read(pid).map_or(Identity { pid, since: 0 }, |process| process.identity);
    Ok(Spawned { leader, cgroup })
}

/// Where a program named without a folder may be, in order.
fn candidates(name: &str, spec: &RunSpec, cwd: &Path) -> Vec<PathBuf> {
    let folders = spec.env.get("PATH").cloned().or_else(|| std::env::var("PATH").ok());
    let folders = folders.iter().filter(|_| !name.contains('/')).flat_map(|list| list.split(':'));
    folders.map(|folder| cwd.join(folder).join(name)).collect()
}

fn find_account(name: &str) -> Result<Account, Failure> {
    Account::named(name).ok_or_else(|| {
        Failure::new(format!(
            "this machine has no account {name:?} to run it under; create one, or set node.switch_account = false to run all jobs as root"
        ))
    })
}

/// The process joins its cgroup before the command begins, so that nothing it starts or allocates is outside.
#[allow(unsafe_code)]
fn confine(command: &mut Command, root: &Path, spec: &RunSpec) -> io::Result<RunGroup> {
    let cgroup = RunGroup::create(root, &spec.id.name, spec.memory_mb)?;
    let mut entrance = cgroup.entrance()?;
    // SAFETY: between fork and exec the closure makes one `write` call, and takes no lock or memory.
    unsafe { command.pre_exec(move || entrance.write_all(b"0")) };
    Ok(cgroup)
}

fn explain(error: &io::Error, spec: &RunSpec, cwd: &Path) -> Failure {
    let program = &spec.command[0];
    // A search that finds nothing also says "denied" if it met a closed folder on the way.
    let is_denied = error.kind() == io::ErrorKind::PermissionDenied;
    let is_missing = error.kind() == io::ErrorKind::NotFound
        || (is_denied
            && !program.contains('/')
            && !candidates(program, spec, cwd).iter().any(|file| file.exists()));
    let refused = spec.account.as_ref().filter(|_| is_denied && !is_missing);
    if !cwd.is_dir() {
        Failure::new(format!("its working folder {} is not there", cwd.display()))
    } else if let Some(account) = refused {
        Failure::new(format!("{account} may not enter {}, or may not run {program}", cwd.display()))
    } else if !is_missing {
        Failure::new(format!("cannot run {program}: {error}"))
    } else if program.contains('/') && cwd.join(program).exists() {
        Failure::new(format!(
            "cannot run {program}: the interpreter on its first line is not there"
        ))
    } else if program.contains(char::is_whitespace) {
        let reason = format!("{program}: command not found; give a shell line as: sh -c 'LINE'");
        Failure { code: NOT_FOUND, reason }
    } else {
        Failure { code: NOT_FOUND, reason: format!("{program}: command not found") }
    }
}
