use std::io;

use warpline_config::Invalid;
use warpline_core::{AttemptId, InvalidId, Rejected};
use warpline_reservation::Refused;
use warpline_store::StoreError;

pub(crate) type Result<T, E = EngineError> = std::result::Result<T, E>;

/// Why the engine did not do what was asked.
#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    #[error(transparent)]
    Rejected(#[from] Rejected),
    #[error(transparent)]
    Reservation(#[from] Refused),
    #[error("{1}")]
    Refused(ErrorKind, String),
    #[error("{app} has no attempt {0}", app = .0.app)]
    NoSuchAttempt(AttemptId),
    #[error("the scheduler has too many requests waiting; try again in a moment")]
    Overloaded,
    #[error(
        "the data folder's disk has only {} MB free, so no new application is accepted; free some space",
        free_bytes >> 20
    )]
    DiskFull { free_bytes: u64 },
    #[error("the server is stopping or becoming a standby")]
    Stopped,
    #[error(transparent)]
    Config(#[from] Invalid),
    /// The node may not join, and should shut down.
    #[error("{0}")]
    NodeRefused(String),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("cannot {action}: {error}")]
    Io { action: &'static str, error: io::Error },
}

/// What a protocol needs to know to choose its status code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    NotFound,
    Invalid,
    Forbidden,
    Conflict,
    /// The same request may succeed later.
    Unavailable,
    Internal,
}

impl ErrorKind {
    pub fn because(self, cause: impl ToString) -> EngineError {
        EngineError::Refused(self, cause.to_string())
    }
}

impl From<InvalidId> for EngineError {
    fn from(error: InvalidId) -> Self {
        ErrorKind::Invalid.because(error)
    }
}

impl EngineError {
    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Reservation(refused) => match refused {
                Refused::Unknown(_) => ErrorKind::NotFound,
                Refused::Denied { .. } => ErrorKind::Forbidden,
                Refused::Duplicate(_) => ErrorKind::Conflict,
                Refused::Recovering => ErrorKind::Unavailable,
                _ => ErrorKind::Invalid,
            },
            Self::Refused(kind, _) => *kind,
            Self::NoSuchAttempt(_)
            | Self::Rejected(
                Rejected::UnknownApp(_)
                | Rejected::UnknownAttempt(_)
                | Rejected::UnknownContainer(_)
                | Rejected::UnknownNode(_),
            ) => ErrorKind::NotFound,
            Self::NodeRefused(_) | Self::Rejected(Rejected::Denied { .. }) => ErrorKind::Forbidden,
            Self::Rejected(
                Rejected::DuplicateApp(_)
                | Rejected::AppEnded(_)
                | Rejected::NotRegistered(_)
                | Rejected::AlreadyRegistered(_)
                | Rejected::OutOfStep { .. },
            ) => ErrorKind::Conflict,
            Self::Rejected(_) | Self::Config(_) => ErrorKind::Invalid,
            Self::Overloaded
            | Self::DiskFull { .. }
            | Self::Stopped
            | Self::Store(StoreError::Closed) => ErrorKind::Unavailable,
            Self::Store(_) | Self::Io { .. } => ErrorKind::Internal,
        }
    }

    /// Whether a server has the store open, so that it must be asked instead.
    pub fn is_store_in_use(&self) -> bool {
        matches!(self, Self::Store(StoreError::InUse { .. }))
    }

    pub(crate) fn io(action: &'static str) -> impl FnOnce(io::Error) -> Self {
        move |error| Self::Io { action, error }
    }
}
