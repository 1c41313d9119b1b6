//! Runs a command under another Unix account.

use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::fchown;
use std::path::Path;

use uzers::os::unix::UserExt;

pub(super) struct Account(uzers::User);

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

    /// Returns what gives a process this account's ids and groups. That makes system calls only.
    #[allow(unsafe_code)]
    pub(super) fn switch(&self) -> impl Fn() -> io::Result<()> + use<> {
        let (uid, gid) = (self.0.uid(), self.0.primary_group_id());
        let groups: Vec<_> = self.0.groups().iter().flatten().map(uzers::Group::gid).collect();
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
