//! Child processes that cannot outlive their case, and waiting for things to happen.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, waitpid};
use tokio::signal::unix::{SignalKind, signal};

/// Long enough for a machine that is busy with other work.
const PATIENCE: Duration = Duration::from_secs(360);

/// Held while a child is started.
static STARTING: Mutex<()> = Mutex::new(());

/// A child whose output goes to a file.
pub(crate) struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    pub(crate) fn start(command: &mut Command, log: &Path) -> Result<Self> {
        let file = File::options().create(true).append(true).open(log)?;
        let _starting = STARTING.lock();
        let child = command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).spawn();
        let child = child.with_context(|| format!("cannot run {:?}", command.get_program()))?;
        Ok(Self { child, log: log.into() })
    }

    /// Waits for a successful end, and returns the output.
    pub(crate) fn finish(mut self) -> Result<String> {
        ensure!(self.wait()?.success(), "{}", self.last_words());
        Ok(self.output())
    }

    pub(crate) fn wait(&mut self) -> Result<ExitStatus> {
        wait_for("a program to end", || Ok(self.child.try_wait()?))
            .with_context(|| self.last_words())
    }

    pub(crate) fn ensure_running(&mut self) -> Result<()> {
        ensure!(self.child.try_wait()?.is_none(), "ended early: {}", self.last_words());
        Ok(())
    }

    /// Waits for something that it is to bring about, and so fails as soon as it has ended.
    pub(crate) fn until(
        &mut self,
        what: &str,
        mut check: impl FnMut() -> Result<bool>,
    ) -> Result<()> {
        wait_until(what, || self.ensure_running().and_then(|()| check()))
    }

    pub(super) fn has_ended(&mut self) -> Result<bool> {
        Ok(self.child.try_wait()?.is_some())
    }

    /// Asks it to stop, as `kill` does.
    pub(crate) fn terminate(&self) -> Result<()> {
        self.signal(Signal::TERM)
    }

    pub(crate) fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    /// Kills it and everything that it started, as a power cut would.
    pub(crate) fn crash(&mut self) -> Result<()> {
        let mut tree = vec![Pid::from_child(&self.child)];
        let mut next = 0;
        while let Some(&pid) = tree.get(next) {
            // Stopped first, so that it starts nothing more.
            let _ = kill_process(pid, Signal::STOP);
            tree.extend(children_of(pid));
            next += 1;
        }
        for pid in tree {
            let _ = kill_process(pid, Signal::KILL);
        }
        self.child.wait()?;
        Ok(())
    }

    pub(crate) fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn last_words(&self) -> String {
        let output = self.output();
        let lines: Vec<_> = output.lines().filter(|line| !line.starts_with("\tat ")).collect();
        format!("{}:\n{}", self.log.display(), lines[lines.len().saturating_sub(25)..].join("\n"))
    }
}

/// Runs a program for as long as it takes. Returns whether it succeeded, and what it printed.
pub(super) fn output(command: &mut Command) -> std::io::Result<(bool, String)> {
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let child = {
        let _starting = STARTING.lock();
        command.spawn()?
    };
    let ended = child.wait_with_output()?;
    Ok((
        ended.status.success(),
        String::from_utf8_lossy(&[ended.stdout, ended.stderr].concat()).into(),
    ))
}

/// Makes orphaned descendants our children, and has an interrupt kill them: containers leave their NodeManager's process group.
pub(crate) fn adopt_orphans() -> Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_child_subreaper(Some(getpid()))?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let listen = |kind| runtime.block_on(async { signal(kind) });
    let (mut interrupt, mut terminate) =
        (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?);
    std::thread::spawn(move || {
        runtime.block_on(async {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
        });
        let _no_more_starts = STARTING.lock();
        kill_descendants();
        std::process::exit(130)
    });
    Ok(())
}

/// Kills every descendant of this process.
pub(super) fn kill_descendants() {
    loop {
        let children = children_of(getpid());
        if children.is_empty() {
            return;
        }
        for child in children {
            let _ = kill_process(child, Signal::KILL);
            let _ = waitpid(Some(child), WaitOptions::empty());
        }
    }
}

fn children_of(parent: Pid) -> Vec<Pid> {
    let child = |entry: fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let stat = fs::read_to_string(entry.path().join("stat")).ok()?;
        let its_parent = stat.rsplit_once(") ")?.1.split(' ').nth(1)?.parse().ok()?;
        (Pid::from_raw(its_parent) == Some(parent)).then_some(pid)
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(child).collect()
}

pub(super) fn wait_for<T>(what: &str, check: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    poll(what, PATIENCE, Duration::from_millis(250), check)
}

/// Until `check` gives a value or an error.
pub(crate) fn poll<T>(
    what: &str,
    patience: Duration,
    pause: Duration,
    mut check: impl FnMut() -> Result<Option<T>>,
) -> Result<T> {
    let deadline = Instant::now() + patience;
    while Instant::now() < deadline {
        if let Some(found) = check().with_context(|| format!("while waiting for {what}"))? {
            return Ok(found);
        }
        std::thread::sleep(pause);
    }
    bail!("gave up waiting for {what}")
}

pub(crate) fn wait_until(what: &str, mut check: impl FnMut() -> Result<bool>) -> Result<()> {
    wait_for(what, || Ok(check()?.then_some(())))
}

/// Of all a process's threads, in user and kernel mode.
pub(crate) fn cpu_seconds(pid: u32) -> Result<f64> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat"))?;
    let fields = stat.rsplit_once(") ").context("no process name")?.1.split(' ');
    let ticks = fields.skip(11).take(2).map(str::parse::<u64>).sum::<Result<u64, _>>()?;
    Ok(ticks as f64 / rustix::param::clock_ticks_per_second() as f64)
}
