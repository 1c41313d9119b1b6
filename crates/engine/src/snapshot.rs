//! Pictures of the whole cluster, built when somebody asks.

use std::ops::Deref;
use std::sync::Arc;
use std::time::{Duration, Instant};

use warpline_core::{AppView, Snapshot};

use crate::commands::Origin;
use crate::error::Result;
use crate::parts::{Readers, Underway};
use crate::state::State;
use crate::{ClusterSnapshot, Engine};

/// How long one turn works on a snapshot. The rest is left for the next turns.
pub(crate) const SLICE: Duration = Duration::from_millis(1);
pub(crate) const ITEMS_BETWEEN_CLOCK_READINGS: usize = 128;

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

impl Readers {
    /// When there is next work to do on a snapshot.
    pub(crate) fn due(&self) -> Option<Instant> {
        let is_wanted = self.current.is_some() || !self.waiting.is_empty();
        is_wanted.then(|| self.rest_until.unwrap_or_else(Instant::now))
    }
}

impl Engine {
    /// A picture that covers every write that has been answered.
    pub async fn snapshot(&self) -> Result<Arc<ClusterSnapshot>> {
        self.shared.ask(Origin::Client, |state, answer| state.readers.waiting.push(answer)).await
    }
}

impl State {
    /// Returns how long it worked on a snapshot, if it did.
    pub(crate) fn serve_readers(&mut self) -> Option<Duration> {
        let due = self.readers.due()?;
        let started = Instant::now();
        if started < due {
            return None;
        }
        let mut current = self.readers.current.take().unwrap_or_else(|| Underway {
            draft: self.scheduler.begin_snapshot(self.now),
            readers: std::mem::take(&mut self.readers.waiting),
            cost: Duration::ZERO,
        });
        loop {
            let count = ITEMS_BETWEEN_CLOCK_READINGS;
            self.scheduler.extend_snapshot(self.now, &mut current.draft, count);
            if current.draft.is_whole() {
                break;
            }
            if started.elapsed() >= SLICE {
                current.cost += started.elapsed();
                self.readers.current = Some(current);
                return Some(started.elapsed());
            }
        }
        let snapshot = Arc::new(self.with_ended(current.draft.into_snapshot()));
        for answer in current.readers {
            self.outgoing.reply(answer, Ok(Arc::clone(&snapshot)));
        }
        self.readers.rest_until = Some(Instant::now() + current.cost + started.elapsed());
        Some(started.elapsed())
    }

    fn with_ended(&mut self, live: Snapshot) -> ClusterSnapshot {
        self.trim_recent();
        let mut ended = self.recent.views();
        // One that ended after its slice was taken must not be there twice.
        let is_shown_live = |app: &AppView| {
            app.record.finished >= Some(live.cluster.now) && live.app(app.record.id).is_some()
        };
        if ended.iter().any(is_shown_live) {
            ended = ended.iter().filter(|app| !is_shown_live(app)).cloned().collect();
        }
        ClusterSnapshot { live, ended }
    }
}
