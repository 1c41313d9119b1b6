//! Pictures of the whole cluster, built when somebody asks.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use warpline_core::{AppView, Snapshot};

use crate::Engine;
use crate::error::Result;
use crate::shared::{Answer, Caller};
use crate::state::State;

/// After a snapshot the next waits this many times what it cost, which caps the readers' share of the thread.
const REST_FACTOR: u32 = 4;

/// The core's snapshot, and the applications that have lately left it.
#[derive(Debug)]
pub struct ClusterSnapshot {
    live: Snapshot,
    /// The last to end, in id order. [`Engine::history`] has the rest.
    pub ended: Arc<[AppView]>,
    /// How many ended applications the store holds.
    pub stored_apps: u64,
}

impl Deref for ClusterSnapshot {
    type Target = Snapshot;

    fn deref(&self) -> &Snapshot {
        &self.live
    }
}

impl ClusterSnapshot {
    /// The live and the lately ended applications, in id order.
    pub fn all_apps(&self) -> impl Iterator<Item = &AppView> {
        let (mut live, mut ended) =
            (self.live.apps.iter().peekable(), self.ended.iter().peekable());
        std::iter::from_fn(move || {
            let next_live = live.peek().map(|app| app.record.id);
            ended
                .next_if(|app| next_live.is_none_or(|id| app.record.id < id))
                .or_else(|| live.next())
        })
    }
}

/// Those who wait for the next snapshot.
#[derive(Default)]
pub(crate) struct Readers {
    waiting: Vec<Answer<Arc<ClusterSnapshot>>>,
    rest_until: Option<Instant>,
}

impl Readers {
    /// When the next snapshot should be built.
    pub(crate) fn due(&self) -> Option<Instant> {
        (!self.waiting.is_empty()).then(|| self.rest_until.unwrap_or_else(Instant::now))
    }
}

impl Engine {
    /// A picture that covers every write that has been answered.
    pub async fn snapshot(&self) -> Result<Arc<ClusterSnapshot>> {
        self.shared.ask(Caller::Client, |state, answer| state.readers.waiting.push(answer)).await
    }
}

impl State {
    /// Returns how long the snapshot took, if one was built.
    pub(crate) fn serve_readers(&mut self) -> Option<Duration> {
        let due = self.readers.due()?;
        let started = Instant::now();
        if started < due {
            return None;
        }
        self.trim_recent();
        let snapshot = Arc::new(ClusterSnapshot {
            live: self.scheduler.snapshot(self.now),
            ended: self.recent.views(),
            stored_apps: self.shared.stored_apps.load(Ordering::Relaxed),
        });
        for answer in self.readers.waiting.drain(..) {
            self.outgoing.reply(answer, Ok(Arc::clone(&snapshot)));
        }
        let cost = started.elapsed();
        self.readers.rest_until = Some(Instant::now() + cost * REST_FACTOR);
        Some(cost)
    }
}
