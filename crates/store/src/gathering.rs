//! Batches that wait together share one commit.

use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};

use crate::backend::Done;
use crate::{Batch, StoreError};

/// With this many batches waiting, `submit` blocks.
pub(crate) const QUEUED_BATCHES: usize = 1024;

/// A commit costs as much processor time as dozens of records. After one that several batches
/// shared, the next waits for company: this long for each of its records, up to the limit.
const PER_RECORD: Duration = Duration::from_micros(30);
const LONGEST: Duration = Duration::from_millis(2);
const CROWD: usize = 3;

/// `requests` is `None` once the store is closed.
pub(crate) fn send(requests: Option<Sender<(Batch, Done)>>, batch: Batch, done: Done) {
    let Some(requests) = requests else { return done(Err(StoreError::Closed)) };
    if let Err(refused) = requests.send((batch, done)) {
        let (_, done) = refused.into_inner();
        done(Err(StoreError::Closed));
    }
}

pub(crate) struct Gathering {
    until: Instant,
    /// What the batches that were last merged have earned the next.
    pause: Duration,
}

impl Gathering {
    pub(crate) fn new() -> Self {
        Self { until: Instant::now(), pause: Duration::ZERO }
    }

    /// One batch of this and all that wait, and whom to tell of it.
    pub(crate) fn merge(
        &mut self,
        (mut batch, done): (Batch, Done),
        requests: &Receiver<(Batch, Done)>,
    ) -> (Batch, Vec<Done>) {
        if !batch.is_empty() {
            std::thread::sleep(self.until.saturating_duration_since(Instant::now()));
        }
        let (mut waiting, mut sharers) = (vec![done], usize::from(!batch.is_empty()));
        for (later, done) in requests.try_iter().take(requests.len()) {
            sharers += usize::from(!later.is_empty());
            batch.append(later);
            waiting.push(done);
        }
        let records = if sharers >= CROWD { batch.changes.len() as u32 } else { 0 };
        self.pause = LONGEST.min(PER_RECORD * records);
        (batch, waiting)
    }

    pub(crate) fn committed(&mut self) {
        self.until = Instant::now() + self.pause;
    }
}
