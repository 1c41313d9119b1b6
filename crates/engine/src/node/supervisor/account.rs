//! Runs a command under another Unix account.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::fchown;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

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
    pub(super) fn hand_over(&self, file: &File) -> io::Result<()> {
        fchown(file, Some(self.0.uid()), Some(self.0.primary_group_id()))
    }

    /// The process takes this account's ids and groups, and only then enters `cwd`: root could
    /// enter a folder that the account cannot.
    #[allow(unsafe_code)]
    pub(super) fn adopt(&self, command: &mut Command, cwd: &Path) -> io::Result<()> {
        let (uid, gid) = (self.0.uid(), self.0.primary_group_id());
        let groups: Vec<_> = self.0.groups().iter().flatten().map(uzers::Group::gid).collect();
        let cwd = CString::new(cwd.as_os_str().as_bytes())?;
        let switch = move || {
            // SAFETY: each pointer is to memory that this closure owns, with its true length.
            let failed = unsafe {
                libc::setgroups(groups.len(), groups.as_ptr()) != 0
                    || libc::setgid(gid) != 0
                    || libc::setuid(uid) != 0
                    || libc::chdir(cwd.as_ptr()) != 0
            };
            if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
        };
        // SAFETY: between fork and exec the closure makes system calls only, and takes no memory.
        unsafe { command.pre_exec(switch) };
        Ok(())
    }
}
