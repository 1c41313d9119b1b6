//! Snapshots, taken whole or a slice at a time with other commands in between.

use std::iter::Enumerate;
use std::vec::IntoIter;

use crate::{AppId, Millis, PartitionId, QueueId, Scheduler, Snapshot};

/// A snapshot that still lacks some users and applications.
///
/// Its totals, queues and nodes are those of the moment at which it was begun. Each user and application is as it was
/// when its slice was taken, and one that had left by then is missing.
#[derive(Debug)]
pub struct SnapshotDraft {
    snapshot: Snapshot,
    partitions: Vec<PartitionId>,
    queues: Enumerate<IntoIter<QueueId>>,
    apps: IntoIter<AppId>,
}

impl SnapshotDraft {
    pub fn is_whole(&self) -> bool {
        self.queues.len() == 0 && self.apps.len() == 0
    }

    pub fn into_snapshot(self) -> Snapshot {
        self.snapshot
    }
}

impl Scheduler {
    pub fn snapshot(&mut self, now: Millis) -> Snapshot {
        let mut draft = self.begin_snapshot(now);
        self.extend_snapshot(now, &mut draft, usize::MAX);
        draft.into_snapshot()
    }

    pub fn begin_snapshot(&mut self, now: Millis) -> SnapshotDraft {
        let cluster = self.cluster_view(now);
        self.refresh(false);
        let order = self.state.books.top_down();
        let mut apps: Vec<AppId> = self.state.app_keys.keys().copied().collect();
        apps.sort_unstable();
        let snapshot = Snapshot {
            cluster,
            queues: self.queue_outlines(&order),
            apps: Vec::with_capacity(apps.len()),
            nodes: self.node_views(),
            holds: self.holds(),
            preemptions: self.state.preemption.records.iter().cloned().collect(),
        };
        let partitions = self.state.shown_partitions().collect();
        let (queues, apps) = (order.into_iter().enumerate(), apps.into_iter());
        SnapshotDraft { snapshot, partitions, queues, apps }
    }

    /// Adds about `count` more users and applications.
    pub fn extend_snapshot(&mut self, now: Millis, draft: &mut SnapshotDraft, mut count: usize) {
        self.advance(now);
        self.refresh(false);
        while count > 0
            && let Some((position, id)) = draft.queues.next()
        {
            let view = &mut draft.snapshot.queues[position];
            // Another queue may have its id by now.
            if self.state.books.queues.get(id).is_some_and(|queue| queue.name == view.name) {
                view.users = self.queue_user_views(id, &draft.partitions);
            }
            count = count.saturating_sub(1 + view.users.len());
        }
        for id in draft.apps.by_ref().take(count) {
            draft.snapshot.apps.extend(self.state.app_key(id).ok().map(|key| self.view_of(key)));
        }
    }
}
