//! The files of a run that are outside the data folder: the copy of its script, and those that its output goes to.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::Mode;
use rustix::process::umask;
use tempfile::TempDir;

use super::account::{Account, Ids};
use crate::raw::unescape;
use crate::script;

/// Dropping it removes it.
pub(super) struct ScriptCopy {
    _folder: TempDir,
    /// What takes the place of the script's name in the command.
    pub(super) words: Vec<OsString>,
}

impl ScriptCopy {
    pub(super) fn create(name: &str, text: &str, account: Option<&Account>) -> io::Result<Self> {
        let private = Permissions::from_mode(0o700);
        let mut folder = tempfile::Builder::new();
        let folder = folder.prefix("warpline-script-").permissions(private.clone()).tempdir()?;
        let path = folder.path().join(unescape(script::file_name(name)));
        let mut file = File::create_new(&path)?;
        file.write_all(unescape(text).as_encoded_bytes())?;
        file.set_permissions(private)?;
        if let Some(account) = account {
            account.hand_over(&file)?;
            // The folder stays ours, since we remove whatever is in it.
            fs::set_permissions(folder.path(), Permissions::from_mode(0o711))?;
        }
        let words = script::interpreter(text).into_iter().map(unescape).chain([path.into()]);
        Ok(Self { words: words.collect(), _folder: folder })
    }
}

/// It is opened and written with the rights of the run's account, so that account's quota holds too.
pub(super) struct OutputFile {
    file: File,
    path: PathBuf,
    owner: Option<Ids>,
}

impl OutputFile {
    /// Empties it, or makes it and the folders above it.
    pub(super) fn create(
        path: &str,
        account: Option<&Account>,
        mask: Option<u32>,
    ) -> io::Result<Self> {
        let (path, owner) = (PathBuf::from(unescape(path)), account.map(Account::ids));
        let own_mask = mask.map(|mask| umask(Mode::from_raw_mode(mask)));
        let file = act_as(owner.as_ref(), || open(&path));
        own_mask.map(umask);
        Ok(Self { file: file.map_err(|error| naming(&path, error))?, path, owner })
    }

    pub(super) fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let written = act_as(self.owner.as_ref(), || self.file.write_all(bytes));
        written.map_err(|error| naming(&self.path, error))
    }
}

pub(super) fn act_as<T>(
    owner: Option<&Ids>,
    work: impl FnOnce() -> io::Result<T>,
) -> io::Result<T> {
    match owner {
        Some(owner) => owner.act(work),
        None => work(),
    }
}

fn open(path: &Path) -> io::Result<File> {
    path.parent().into_iter().try_for_each(fs::create_dir_all)?;
    // A pipe or a terminal could keep us waiting for good.
    let flags = libc::O_TRUNC | libc::O_NONBLOCK | libc::O_NOCTTY;
    let file = File::options().append(true).create(true).custom_flags(flags).open(path)?;
    let kind = file.metadata()?.file_type();
    match kind.is_file() || kind.is_char_device() {
        true => Ok(file),
        false => Err(io::Error::other("it is not a file")),
    }
}

fn naming(path: &Path, error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
