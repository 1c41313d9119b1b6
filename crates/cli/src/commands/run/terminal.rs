//! `run --pty`. The job gets one end of a new pseudo-terminal, and we join the other to our own terminal.
//!
//! Nothing of it passes through the server, so a session outlasts a restart and is in no log. Should we die, the job is hung up on.

use std::fs::File;
use std::io::{self, IsTerminal, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use anyhow::{Result, ensure};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr, tcsetwinsize};
use tokio::signal::unix::{SignalKind, signal};
use warpline_node::Offer;
use warpline_wire::Process;

/// Puts the terminal back if we are killed, unless somebody else already has. It waits for the end of its input.
const WATCHER: &str = r#"trap '' HUP INT QUIT TERM TTOU
before=$(stty -g <&2); echo; read -r _; raw=$(stty -g <&2); echo; read -r _
[ "$(stty -g <&2)" != "$raw" ] || stty "$before" <&2"#;

/// Set while our terminal is raw.
static RAW: Mutex<Option<Raw>> = Mutex::new(None);

struct Raw {
    before: Termios,
    watcher: Option<Child>,
}

/// Dropping it shows the job's last output, and restores our terminal.
pub(super) struct Terminal {
    /// Closing the pipe tells the thread to end once nothing is left to show.
    showing: Option<(PipeWriter, JoinHandle<io::Result<()>>)>,
}

impl Terminal {
    /// Ours stays as it is until the job starts, so that Ctrl-C ends the wait.
    pub(super) fn offer(process: &mut Process) -> Result<Self> {
        ensure!(io::stdin().is_terminal(), "--pty needs a terminal, and standard input is not one");
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let ours = Arc::new(File::from(openpt(flags)?));
        unlockpt(&*ours)?;
        let theirs = ioctl_tiocgptpeer(&*ours, flags)?;
        tcsetattr(&theirs, OptionalActions::Now, &tcgetattr(io::stdin())?)?;
        follow_size(Arc::clone(&ours))?;

        let (offer, keys) = (Offer::new()?, Arc::clone(&ours));
        (process.has_terminal, process.input_ticket) = (true, Some(offer.ticket()));
        thread::spawn(move || {
            let mut keys = Some(keys);
            // One that was preempted comes again.
            while let Ok(taker) = offer.next_taker() {
                if let Some(keys) = keys.take() {
                    make_raw()?;
                    thread::spawn(move || pass_keys(&keys));
                }
                let _ = taker.give(theirs.as_fd());
            }
            io::Result::Ok(())
        });
        let (ended, end) = io::pipe()?;
        Ok(Self { showing: Some((end, thread::spawn(move || show(&ours, &ended)))) })
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if let Some((end, showing)) = self.showing.take() {
            drop(end);
            let _ = showing.join();
        }
        restore();
    }
}

fn make_raw() -> io::Result<()> {
    let mut state = RAW.lock().unwrap_or_else(PoisonError::into_inner);
    let before = tcgetattr(io::stdin())?;
    let mut raw = before.clone();
    raw.make_raw();
    let mut watcher = Command::new("/bin/sh");
    watcher.args(["-c", WATCHER]).stdin(Stdio::piped()).stdout(Stdio::piped()).process_group(0);
    let mut watcher = watcher.stderr(io::stdin().as_fd().try_clone_to_owned()?).spawn().ok();
    let has_looked = |it: &mut Child| it.stdout.as_mut().map(|out| out.read(&mut [0]).is_ok());
    watcher.as_mut().map(has_looked);
    tcsetattr(io::stdin(), OptionalActions::Drain, &raw)?;
    if let Some(watcher) = &mut watcher {
        watcher.stdin.as_mut().map(|orders| orders.write_all(b"\n").is_ok());
        has_looked(watcher);
    }
    *state = Some(Raw { before, watcher });
    Ok(())
}

/// Does nothing unless our terminal is raw.
pub(super) fn restore() {
    if let Some(Raw { before, watcher }) = RAW.lock().unwrap_or_else(PoisonError::into_inner).take()
    {
        let _ = tcsetattr(io::stdin(), OptionalActions::Drain, &before);
        let _ = watcher.map(|mut watcher| watcher.kill().and_then(|()| watcher.wait()));
    }
}

fn pass_keys(mut job: &File) -> io::Result<()> {
    let mut keys = [0; 4096];
    while let length @ 1.. = io::stdin().read(&mut keys)? {
        job.write_all(&keys[..length])?;
    }
    Ok(())
}

fn show(mut job: &File, ended: &PipeReader) -> io::Result<()> {
    let mut bytes = [0; 16 << 10];
    loop {
        let mut awaited = [PollFd::new(job, PollFlags::IN), PollFd::new(ended, PollFlags::IN)];
        rustix::io::retry_on_intr(|| poll(&mut awaited, None))?;
        if !awaited[0].revents().contains(PollFlags::IN) {
            return Ok(());
        }
        let length = job.read(&mut bytes)?;
        crate::output::bytes(&bytes[..length]);
    }
}

/// Setting the size has the kernel signal the job.
fn follow_size(job: Arc<File>) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut changes = runtime.block_on(async { signal(SignalKind::window_change()) })?;
    let copy = move || tcgetwinsize(io::stdin()).and_then(|size| tcsetwinsize(&*job, size));
    copy()?;
    thread::spawn(move || {
        while runtime.block_on(changes.recv()).is_some() {
            let _ = copy();
        }
    });
    Ok(())
}
