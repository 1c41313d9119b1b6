//! The dispositions and the mask of signals, which a process passes on to the programs that it starts.

#![allow(unsafe_code)]

use std::fs::File;
use std::os::fd::FromRawFd;
use std::{io, mem, ptr};

use crate::SIGNALS;

/// Blocks these and no others.
fn set_mask(signals: &[i32]) -> libc::sigset_t {
    // SAFETY: all zeros is a valid set, and each call is given a pointer to it.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigemptyset(&mut set);
        for &signal in signals {
            libc::sigaddset(&mut set, signal);
        }
        libc::sigprocmask(libc::SIG_SETMASK, &set, ptr::null_mut());
        set
    }
}

/// Makes system calls only, so it may be called between fork and exec.
pub(crate) fn restore_defaults_but(ignored: &[i32]) {
    for signal in SIGNALS {
        let action = if ignored.contains(&signal) { libc::SIG_IGN } else { libc::SIG_DFL };
        // The C library refuses to change its own two signals, yet leaves them ignored in what it spawns.
        // SAFETY: the kernel's structure begins with the action, which is no handler, and is no longer
        // than this. Signals that cannot be changed are refused.
        unsafe {
            libc::syscall(
                libc::SYS_rt_sigaction,
                signal,
                [action, 0, 0, 0, 0].as_ptr(),
                ptr::null::<u8>(),
                8_usize,
            )
        };
    }
    set_mask(&[]);
}

/// A file that has something to read whenever a child has ended. This process must have one thread.
pub(super) fn child_notices() -> io::Result<File> {
    let set = set_mask(&[libc::SIGCHLD]);
    // SAFETY: the set is valid, and a descriptor that comes back is new and nobody else's.
    match unsafe { libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) } {
        ..0 => Err(io::Error::last_os_error()),
        descriptor => Ok(unsafe { File::from_raw_fd(descriptor) }),
    }
}
