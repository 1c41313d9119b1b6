//! The log: the active adds to it, and standbys apply it. An entry never changes.

use std::sync::{Arc, OnceLock};

use prost::Message;
use warpline_store::{Batch, CommitLog, Store, StoreError};

use crate::ensemble::{Ensemble, Fault, Fence, Kind, Op};
use crate::error::Result;
use crate::layout::{Position, Progress};
use crate::mirror::HeldZnodes;
use crate::parts::{self, Assembly};

/// Entries are asked for this many at a time: few at first, since mostly there are none.
const FIRST_READ: u64 = 2;
const LATER_READS: u64 = 64;
/// A standby that is far behind stops after this many reads, to look after its other duties.
const READS_PER_STEP: usize = 64;

pub(crate) struct Appender {
    pub(crate) fence: Fence,
    /// The last entry, which may be part of a batch that an earlier active never finished.
    pub(crate) last: Position,
    pub(crate) writer: u64,
    pub(crate) is_abridged: bool,
    pub(crate) part_bytes: usize,
    /// Where the member learns that its term is over.
    pub(crate) failure: Arc<OnceLock<Fault>>,
    pub(crate) hadoop: HeldZnodes,
}

impl Appender {
    /// Adds the batch even if it is empty, and its position to it.
    pub(crate) fn add(&mut self, batch: &mut Batch) -> Result<(), Fault> {
        let mut parts = parts::cut(batch, self.part_bytes).into_iter().peekable();
        while let Some(mut part) = parts.next() {
            part.position = self.last.next(part.bytes.len(), self.writer);
            let path = self.fence.ensemble.paths.entry(part.position.log, part.position.number);
            let entry = Op::Create(path, part.encode_to_vec(), Kind::Private);
            let transactions = match parts.peek() {
                Some(_) => vec![vec![entry]],
                None => self.hadoop.with_edits(batch, entry)?,
            };
            transactions.into_iter().try_for_each(|ops| self.fence.write(ops))?;
            self.last = part.position;
        }
        let (position, is_abridged) = (self.last, self.is_abridged);
        Progress { position, is_abridged, is_unfinished: false }.add_to(batch);
        Ok(())
    }
}

impl CommitLog for Appender {
    fn append(&mut self, batch: &mut Batch) -> Result<(), StoreError> {
        let outcome = if batch.is_empty() { self.fence.write([]) } else { self.add(batch) };
        outcome.map_err(|fault| StoreError::Deposed {
            cause: self.failure.get_or_init(|| fault).to_string(),
        })
    }
}

/// Applies what follows the store's position. Returns the last entry, if it has come to the end.
pub(crate) fn apply(ensemble: &Ensemble, store: &Store) -> Result<Option<Position>> {
    let mut progress = Progress::load(store)?;
    let (mut last, mut assembly) = (progress.position, Assembly::default());
    let mut reads = 0;
    // Never in the middle of a batch, which the next call would begin again.
    while reads < READS_PER_STEP || last != progress.position {
        let count = if reads == 0 { FIRST_READ } else { LATER_READS };
        reads += 1;
        let paths: Vec<_> =
            (1..=count).map(|ahead| ensemble.paths.entry(last.log, last.number + ahead)).collect();
        let found = parts::read(ensemble, &paths)?;
        let (before, mut commit) = (progress, Batch::new());
        for (part, path) in found.iter().zip(&paths) {
            last = part.position;
            if let Some(batch) = assembly.add(part, path)? {
                commit.append(batch);
                progress.position = last;
            }
        }
        let is_at_end = found.len() < paths.len();
        progress.is_unfinished &= !is_at_end;
        if progress != before {
            progress.add_to(&mut commit);
            store.write(commit)?;
        }
        if is_at_end {
            return Ok(Some(last));
        }
    }
    Ok(None)
}
