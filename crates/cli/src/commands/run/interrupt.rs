//! Ctrl-C and TERM kill the job, as they would a command run directly.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::{Arc, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::signal::unix::{SignalKind, signal};

use crate::client::Client;
use crate::output::remark;

/// A signal this soon after the first is the same one: `timeout`, for one, also signals our whole group.
const ECHO: Duration = Duration::from_millis(300);
const INTERRUPTED: u8 = 130;

pub(super) struct Interrupt {
    exit_code: Arc<OnceLock<u8>>,
    /// Set once there is a job to kill.
    client: Arc<OnceLock<Client>>,
}

impl Interrupt {
    /// Begins before the submission, so that no moment is left in which a signal would leave the job behind.
    pub(super) fn watch(id: &str) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (mut interrupt, mut terminate) = runtime.block_on(async {
            anyhow::Ok((signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?))
        })?;
        let mut next_signal = move || {
            runtime.block_on(async {
                tokio::select! { _ = interrupt.recv() => INTERRUPTED, _ = terminate.recv() => 143 }
            })
        };
        let this = Self { exit_code: Arc::default(), client: Arc::default() };
        let (exit_code, client, id) = (this.exit_code.clone(), this.client.clone(), id.to_owned());
        thread::spawn(move || {
            let code = next_signal();
            let _ = exit_code.set(code);
            let leave = move |id: &str, why: &str| {
                super::terminal::restore();
                remark!("{why}; if the job is still there, end it with `warpline kill {id}`");
                std::process::exit(code.into());
            };
            let job = id.clone();
            thread::spawn(move || {
                if let Err(error) = super::kill(client.wait(), &job) {
                    leave(&job, &format!("cannot kill the job ({error:#})"));
                }
            });
            let first_at = Instant::now();
            while first_at.elapsed() < ECHO {
                next_signal();
            }
            leave(&id, "not waiting any longer");
        });
        Ok(this)
    }

    pub(super) fn submitted(&self, client: &Client) {
        let _ = self.client.set(client.clone());
    }

    /// What a shell would report, if a signal has come.
    ///
    /// After Ctrl-C at a terminal it does not return. A shell gives up its loop or script only if the
    /// command has died of the signal, and takes any exit code to mean that it coped.
    pub(super) fn conclude(&self) -> Option<u8> {
        let code = self.exit_code.get().copied();
        let terminals =
            [rustix::termios::tcgetpgrp(io::stdin()), rustix::termios::tcgetpgrp(io::stderr())];
        if code == Some(INTERRUPTED) && terminals.contains(&Ok(rustix::process::getpgrp())) {
            // A new program is rid of our handler.
            let _ = Command::new("/bin/sh").args(["-c", "kill -INT $$"]).exec();
        }
        code
    }
}
