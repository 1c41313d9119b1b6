//! The little of ZooKeeper that is used, as a trait that tests can simulate, and the fence.

use std::sync::Arc;
use std::time::Duration;

use crate::layout::Paths;

/// A request that is too large is never answered, however often it is sent.
pub(crate) const MOST_LOST_REPLIES: usize = 20;

#[derive(Clone, Debug)]
pub(crate) struct Znode {
    pub(crate) data: Vec<u8>,
    pub(crate) version: i32,
    /// The session that it goes with, or 0.
    pub(crate) owner: i64,
}

/// Who may use a znode, and whether it outlives the session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// For the members alone.
    Private,
    PrivateEphemeral,
    /// Under the configured access list, as Hadoop's manager would make it.
    Shared,
    SharedEphemeral,
}

/// A step of a transaction. A number is the version that the znode must have.
#[derive(Clone, Debug)]
pub(crate) enum Op {
    Check(String, i32),
    Create(String, Vec<u8>, Kind),
    Set(String, Vec<u8>, Option<i32>),
    Delete(String, Option<i32>),
}

impl Op {
    pub(crate) fn path(&self) -> &str {
        let (Self::Check(path, _)
        | Self::Create(path, ..)
        | Self::Set(path, ..)
        | Self::Delete(path, _)) = self;
        path
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Fault {
    /// The request may have been carried out.
    #[error("the connection to ZooKeeper was lost")]
    Lost,
    /// Final: only a new session helps.
    #[error("there is no session with ZooKeeper: {0}")]
    Ended(String),
    /// The step of this index found a znode present, absent or changed. Nothing was done.
    #[error("another member has changed ZooKeeper meanwhile")]
    Conflict(usize),
    #[error("ZooKeeper refuses: {0}")]
    Refused(String),
}

/// Each call blocks. Reads see this session's earlier writes, and all that came before those.
pub(crate) trait Session: Send + Sync {
    fn id(&self) -> i64;

    fn timeout(&self) -> Duration;

    /// One after the other, not as of one moment.
    fn read(&self, paths: &[String]) -> Result<Vec<Option<Znode>>, Fault>;

    /// None for a znode that does not exist.
    fn children(&self, path: &str) -> Result<Vec<String>, Fault>;

    /// All or nothing.
    fn write(&self, ops: &[Op]) -> Result<(), Fault>;

    /// Gives a znode the access list that a new private one would get.
    fn protect(&self, path: &str) -> Result<(), Fault>;

    /// Gives a znode the shared access list, with or without the right to create and delete children.
    fn share(&self, path: &str, is_open: bool) -> Result<(), Fault>;

    /// Changes when the private list does.
    fn protection(&self) -> &str;
}

/// A session, and where the cluster's znodes are.
#[derive(Clone)]
pub(crate) struct Ensemble {
    pub(crate) session: Arc<dyn Session>,
    pub(crate) paths: Arc<Paths>,
}

impl Ensemble {
    pub(crate) fn read<const N: usize>(
        &self,
        paths: [&str; N],
    ) -> Result<[Option<Znode>; N], Fault> {
        let mut found = self.session.read(&paths.map(String::from))?.into_iter();
        Ok(paths.map(|_| found.next().flatten()))
    }

    /// Makes an empty znode, unless it exists. Those above it are shared.
    pub(crate) fn make(&self, path: &str, kind: Kind) -> Result<(), Fault> {
        if path.is_empty() || self.read([path])?[0].is_some() {
            return Ok(());
        }
        self.make(path.rsplit_once('/').unwrap_or_default().0, Kind::Shared)?;
        match self.session.write(&[Op::Create(path.to_owned(), Vec::new(), kind)]) {
            Err(Fault::Conflict(_)) if self.read([path])?[0].is_none() => {
                Err(Fault::Refused("the path at the end of its address does not exist".into()))
            }
            Err(Fault::Conflict(_)) => Ok(()),
            outcome => outcome,
        }
    }
}

/// The right to write, which ends when anybody begins another term.
#[derive(Clone)]
pub(crate) struct Fence {
    pub(crate) ensemble: Ensemble,
    /// That of the term's znode.
    pub(crate) version: i32,
}

impl Fence {
    /// Carries out `ops` once, if the term has not changed. Nobody else may write their znodes.
    pub(crate) fn write(&self, ops: impl IntoIterator<Item = Op>) -> Result<(), Fault> {
        let check = Op::Check(self.ensemble.paths.term.clone(), self.version);
        let ops: Vec<_> = [check].into_iter().chain(ops).collect();
        for lost in 0..MOST_LOST_REPLIES {
            match self.ensemble.session.write(&ops) {
                Err(Fault::Lost) => {}
                // The check has passed, so what is in the way is our own earlier try.
                Err(Fault::Conflict(1..)) if lost > 0 => return Ok(()),
                outcome => return outcome,
            }
        }
        Err(Fault::Refused(
            "it drops a request again and again; has jute.maxbuffer been lowered?".into(),
        ))
    }
}
