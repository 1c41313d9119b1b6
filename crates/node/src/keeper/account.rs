//! Runs a command under another Unix account.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::fchown;
use std::path::Path;

use rustix::process::{getegid, getgroups};
use uzers::os::unix::UserExt;

pub(super) struct Account(uzers::User);

pub(super) struct Ids {
    uid: u32,
    gid: u32,
    groups: Vec<u32>,
}

impl Account {
    pub(super) fn named(name: &str) -> Option<Self> {
        uzers::get_user_by_name(name).map(Self)
    }

    /// Its home folder, or `/` for an account that has none.
    pub(super) fn home(&self) -> &Path {
        Some(self.0.home_dir()).filter(|home| home.is_dir()).unwrap_or(Path::new("/"))
    }

    /// Without this, a command could not open `/dev/stdout` for itself.
    pub(super) fn hand_over(&self, file: impl AsFd) -> io::Result<()> {
        fchown(file, Some(self.0.uid()), Some(self.0.primary_group_id()))
    }

    pub(super) fn ids(&self) -> Ids {
        let groups = self.0.groups().iter().flatten().map(uzers::Group::gid).collect();
        Ids { uid: self.0.uid(), gid: self.0.primary_group_id(), groups }
    }

    /// Returns what gives a process this account's ids and groups. That makes system calls only.
    #[allow(unsafe_code)]
    pub(super) fn switch(&self) -> impl Fn() -> io::Result<()> + use<> {
        let Ids { uid, gid, groups } = self.ids();
        move || {
            // SAFETY: the pointer is to memory that this closure owns, with its true length.
            let failed = unsafe {
                libc::setgroups(groups.len(), groups.as_ptr()) != 0
                    || libc::setgid(gid) != 0
                    || libc::setuid(uid) != 0
            };
            if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
        }
    }
}

impl Ids {
    /// Does `work` with these rights in place of root's. The real id stays root's, so the account cannot signal or trace us meanwhile.
    pub(super) fn act<T>(&self, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        let groups = getgroups()?.iter().map(|group| group.as_raw()).collect();
        let own = Self { uid: 0, gid: getegid().as_raw(), groups };
        let outcome = self.assume().and_then(|()| work());
        own.assume().expect("root can take its rights back");
        outcome
    }

    #[allow(unsafe_code)]
    fn assume(&self) -> io::Result<()> {
        // SAFETY: the pointer is to our own list, with its true length.
        let failed = unsafe {
            libc::seteuid(0) != 0
                || libc::setgroups(self.groups.len(), self.groups.as_ptr()) != 0
                || libc::setegid(self.gid) != 0
                || libc::seteuid(self.uid) != 0
        };
        if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
    }
}
