//! Turns a run's description into a process.

use std::ffi::{CString, OsString};
use std::fs::File;
use std::io::{self, PipeWriter, Write};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use rustix::fs::Mode;
use rustix::process::{
    Rlimit, chdir, getrlimit, ioctl_tiocsctty, setpriority_process, setrlimit, setsid, umask,
};
use serde::{Deserialize, Serialize};

use super::account::Account;
use super::files::ScriptCopy;
use super::{Assignment, signals};
use crate::processes::Identity;
use crate::raw::{shown, unescape};
use crate::{Inheritance, LIMITS, RunSpec, UNLIMITED, UNREADABLE, script};

/// A shell's codes for a command that it could not run.
const NOT_FOUND: i32 = 127;
const NOT_RUNNABLE: i32 = 126;
const SHELL: &str = "/bin/sh";

/// Why there is no process.
#[derive(Serialize, Deserialize)]
pub(crate) struct Failure {
    pub(crate) code: i32,
    pub(crate) reason: String,
}

impl Failure {
    pub(crate) fn new(reason: String) -> Self {
        Self { code: NOT_RUNNABLE, reason: super::brief(&reason) }
    }

    pub(crate) fn because(doing: &str) -> impl Fn(io::Error) -> Self {
        move |error| Self::new(format!("cannot {doing}: {error}"))
    }
}

/// What the keeper has made ready for a run.
pub(super) struct Surroundings<'a> {
    pub(super) account: Option<&'a Account>,
    /// The submitter's, if it was delivered.
    pub(super) input: Option<OwnedFd>,
    pub(super) output: [PipeWriter; 2],
    pub(super) script: Option<&'a ScriptCopy>,
    /// The working folder of a run that has neither its own nor an account.
    pub(super) folder: &'a Path,
    pub(super) log_dir: Option<&'a Path>,
}

/// Starts the command in a process group of its own. The keeper's loop collects it, with its orphans.
pub(super) fn spawn(assignment: &Assignment, with: &Surroundings<'_>) -> Result<Identity, Failure> {
    let spec = &assignment.spec;
    let mut words: Vec<OsString> = spec.command.iter().map(|word| unescape(word)).collect();
    if words.is_empty() {
        return Err(Failure::new("the command is empty".into()));
    }
    if let Some(script) = with.script {
        words.splice(..1, script.words.iter().cloned());
    }
    let own_cwd = spec.cwd.as_deref().map(|cwd| PathBuf::from(unescape(cwd)));
    let cwd = own_cwd.as_deref().or(with.account.map(Account::home)).unwrap_or(with.folder);
    let start = |words: &[OsString]| {
        command(words, cwd, assignment, with)
            .map(|mut command| command.spawn())
            .map_err(Failure::because("start"))
    };
    let mut outcome = start(&words)?;
    // As in a shell, a script needs no first line that names its interpreter.
    if outcome.as_ref().is_err_and(|error| error.raw_os_error() == Some(libc::ENOEXEC)) {
        words.splice(..0, [SHELL, "-c", r#"exec "$0" "$@""#].map(OsString::from));
        outcome = start(&words)?;
    }
    outcome.map(|child| Identity::of(child.id() as i32)).map_err(|error| explain(&error, spec, cwd))
}

#[allow(unsafe_code)]
fn command(
    words: &[OsString],
    cwd: &Path,
    Assignment { spec, variables, cgroup }: &Assignment,
    with: &Surroundings<'_>,
) -> io::Result<Command> {
    let input: Stdio = match &with.input {
        Some(input) => input.try_clone()?.into(),
        None if spec.inheritance.has_input => File::open(UNREADABLE)?.into(),
        None => Stdio::null(),
    };
    let Inheritance { has_terminal, merges_output, .. } = spec.inheritance;
    let output = |stream: usize| -> io::Result<Stdio> {
        Ok(match with.input.as_ref().filter(|_| has_terminal) {
            Some(terminal) => terminal.try_clone()?.into(),
            None => with.output[if merges_output { 0 } else { stream }].try_clone()?.into(),
        })
    };
    let inherited =
        ["PATH", "HOME"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    let mut command = Command::new(&words[0]);
    if !has_terminal {
        command.process_group(0);
    }
    command
        .args(&words[1..])
        .stdin(input)
        .stdout(output(0)?)
        .stderr(output(1)?)
        .env_clear()
        .envs(inherited)
        .envs(with.account.map(|account| ("HOME", account.home())))
        .envs(spec.account.iter().flat_map(|name| [("USER", name), ("LOGNAME", name)]))
        .envs(spec.env.iter().map(|(name, value)| (unescape(name), unescape(value))))
        .envs(variables)
        .envs(with.log_dir.map(|folder| ("LOG_DIRS", folder)));

    let mut cgroup = cgroup.as_ref().map(File::create).transpose()?;
    let (inherit, nice) = (inherit(&spec.inheritance), spec.inheritance.nice);
    let switch_account = with.account.map(Account::switch);
    let cwd = CString::new(cwd.as_os_str().as_bytes())?;
    let terminal =
        with.input.as_ref().filter(|_| has_terminal).map(OwnedFd::try_clone).transpose()?;
    let prepare = move || {
        // First, so that nothing that it starts or allocates is outside.
        cgroup.iter_mut().try_for_each(|entrance| entrance.write_all(b"0"))?;
        if let Some(terminal) = &terminal {
            setsid()?;
            ioctl_tiocsctty(terminal)?;
        }
        inherit()?;
        switch_account.iter().try_for_each(|switch| switch())?;
        // These come last, since root may do what the account may not.
        if let Some(nice) = nice.filter(|&nice| nice < 0) {
            let _ = setpriority_process(None, nice);
        }
        Ok(chdir(&*cwd)?)
    };
    // SAFETY: between fork and exec the closure makes system calls only, and takes no lock or memory.
    unsafe { command.pre_exec(prepare) };
    Ok(command)
}

/// Returns what gives a process its inheritance. That makes system calls only.
fn inherit(inheritance: &Inheritance) -> impl Fn() -> io::Result<()> + use<> {
    let Inheritance { umask: mask, nice, limits, ignored_signals, .. } = inheritance.clone();
    let limits: Vec<_> = (LIMITS.iter())
        .filter_map(|limit| {
            let (soft, own) = (*limits.get(limit.name)?, getrlimit(limit.resource));
            let current =
                Some(soft.min(own.maximum.unwrap_or(UNLIMITED))).filter(|&soft| soft != UNLIMITED);
            (current != own.current).then_some((limit.resource, Rlimit { current, ..own }))
        })
        .collect();
    move || {
        signals::restore_defaults_but(&ignored_signals);
        // Our allocator turns huge pages off for this process and all that it starts.
        #[cfg(target_os = "linux")]
        let _ = rustix::thread::disable_transparent_huge_pages(false);
        if let Some(mask) = mask {
            umask(Mode::from_raw_mode(mask));
        }
        if let Some(nice) = nice {
            // Refused if it is below the server's own, unless that is root.
            let _ = setpriority_process(None, nice.max(0));
        }
        Ok(limits.iter().try_for_each(|&(resource, limit)| setrlimit(resource, limit))?)
    }
}

/// Where a program named without a folder may be.
fn candidates(name: &str, spec: &RunSpec, cwd: &Path) -> Vec<PathBuf> {
    let folders =
        spec.env.get("PATH").map(|list| unescape(list)).or_else(|| std::env::var_os("PATH"));
    let folders = folders.iter().flat_map(std::env::split_paths);
    folders.map(|folder| cwd.join(folder).join(unescape(name))).collect()
}

pub(super) fn find_account(name: &str) -> Result<Account, Failure> {
    Account::named(name).ok_or_else(|| {
        Failure::new(format!(
            "this machine has no account {name:?} to run it under; create one, or set node.switch_account = false to run all jobs as root"
        ))
    })
}

fn explain(error: &io::Error, spec: &RunSpec, cwd: &Path) -> Failure {
    let (word, program) = (&spec.command[0], shown(&spec.command[0]));
    // A search that finds nothing also says "denied" if it met a closed folder on the way.
    let is_denied = error.kind() == io::ErrorKind::PermissionDenied;
    let is_missing = error.kind() == io::ErrorKind::NotFound
        || (is_denied
            && !program.contains('/')
            && !candidates(word, spec, cwd).iter().any(|file| file.exists()));
    let refused = spec.account.as_ref().filter(|_| is_denied && !is_missing);
    if !cwd.is_dir() {
        Failure::new(format!("its working folder {} is not there", cwd.display()))
    } else if let Some(text) = &spec.script {
        let interpreter = shown(script::interpreter(text)[0]);
        Failure::new(format!(
            "cannot run {program} with {interpreter} in {}: {error}",
            cwd.display()
        ))
    } else if let Some(account) = refused {
        Failure::new(format!("{account} may not enter {}, or may not run {program}", cwd.display()))
    } else if !is_missing {
        Failure::new(format!("cannot run {program}: {error}"))
    } else if program.contains('/') && cwd.join(unescape(word)).exists() {
        Failure::new(format!(
            "cannot run {program}: the interpreter on its first line is not there"
        ))
    } else if program.contains(char::is_whitespace) {
        let reason = format!("{program}: command not found; give a shell line as: sh -c 'LINE'");
        Failure { code: NOT_FOUND, ..Failure::new(reason) }
    } else {
        Failure { code: NOT_FOUND, ..Failure::new(format!("{program}: command not found")) }
    }
}
