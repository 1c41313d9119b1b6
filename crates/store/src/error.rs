use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::FORMAT;
use crate::batch::MAX_KEY_BYTES;

/// Why the store refused or failed. Each message says what to do next.
#[derive(Debug, Clone, thiserror::Error)]
pub enum StoreError {
    #[error(
        "the store in {dir} is already open in another process; stop that server, or give this one \
         a folder of its own with --data-dir"
    )]
    InUse { dir: PathBuf },
    #[error(
        "{path} has format {found}, and this release reads formats up to {supported}; run the \
         release that wrote it, or a later one"
    )]
    Newer { path: PathBuf, found: u32, supported: u8 },
    #[error(
        "the store in {dir} is damaged: {cause}. It has been left as it was; bring back a backup \
         with `warpline state restore`, or move the folder away to start empty"
    )]
    Damaged { dir: PathBuf, cause: String },
    #[error("there is no store in {dir}; check --data-dir")]
    Missing { dir: PathBuf },
    #[error("this is not a whole backup: {cause}. Nothing was changed")]
    BadBackup { cause: String },
    #[error("cannot {action} {path}: {error}")]
    Io { action: &'static str, path: PathBuf, error: Arc<io::Error> },
    #[error("a key of {length} bytes is longer than the limit of {}", MAX_KEY_BYTES)]
    KeyTooLong { length: usize },
    #[error("this member is no longer the active one: {cause}")]
    Deposed { cause: String },
    #[error("the store is closed")]
    Closed,
}

impl StoreError {
    /// `found` if this release reads that format.
    pub(crate) fn check_format(found: u32, path: &Path) -> Result<u8, Self> {
        let known = u8::try_from(found).ok().filter(|found| *found <= FORMAT);
        known.ok_or_else(|| Self::Newer { path: path.to_owned(), found, supported: FORMAT })
    }

    pub(crate) fn io(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |error| Self::Io { action, path: path.to_owned(), error: Arc::new(error) }
    }

    pub fn damaged(dir: &Path, cause: impl Into<String>) -> Self {
        Self::Damaged { dir: dir.to_owned(), cause: cause.into() }
    }

    /// Sled reports a short or garbled file as an I/O error too, but never with an error number.
    pub(crate) fn from_sled(action: &'static str, dir: &Path, error: sled::Error) -> Self {
        match error {
            sled::Error::Io(error) if error.raw_os_error().is_some() => {
                Self::io(action, dir)(error)
            }
            // sled's copy of an error keeps its kind, but has its debug form as the message.
            sled::Error::Io(error) if action == "write to" => {
                let is_copy = error.to_string().starts_with("Os {");
                Self::io(action, dir)(if is_copy { error.kind().into() } else { error })
            }
            sled::Error::Corruption { .. } => Self::damaged(dir, "its database is garbled"),
            error => Self::damaged(dir, format!("its database cannot be read ({error})")),
        }
    }
}
