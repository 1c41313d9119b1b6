use std::path::PathBuf;

use warpline_store::StoreError;

use crate::ensemble::Fault;

/// Why a member cannot go on. Each message says what to do next.
#[derive(Debug, thiserror::Error)]
pub enum FailoverError {
    #[error("{0}")]
    Settings(String),
    #[error(
        "the store in {dir} has state that the log in ZooKeeper, at {path}, does not come from. It \
         has been left as it was. To join with the other members' state, move that folder away; to \
         give them this one's, stop them and start this one with --replace-log"
    )]
    ForeignStore { dir: PathBuf, path: String },
    #[error(
        "the store in {dir} is an unfinished copy of another member's; start it as a member again, \
         or use the other's data folder"
    )]
    UnfinishedCopy { dir: PathBuf },
    #[error("{path} in ZooKeeper cannot be read; if a later release wrote it, run that release")]
    Unreadable { path: String },
    #[error("the disk has not synced for {seconds} s, so another member is to take over")]
    Stalled { seconds: u64 },
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("cannot become the active member: {0}")]
    Activation(String),
}

/// Why a step was not finished.
#[derive(Debug)]
pub(crate) enum Halt {
    /// The next may succeed.
    ZooKeeper(Fault),
    Fatal(FailoverError),
}

pub(crate) type Result<T, E = Halt> = std::result::Result<T, E>;

impl From<Fault> for Halt {
    fn from(fault: Fault) -> Self {
        Self::ZooKeeper(fault)
    }
}

impl From<FailoverError> for Halt {
    fn from(error: FailoverError) -> Self {
        Self::Fatal(error)
    }
}

impl From<StoreError> for Halt {
    fn from(error: StoreError) -> Self {
        Self::Fatal(error.into())
    }
}

pub(crate) fn unreadable(path: &str) -> Halt {
    FailoverError::Unreadable { path: path.to_owned() }.into()
}
