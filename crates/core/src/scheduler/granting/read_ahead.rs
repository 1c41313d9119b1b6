//! Fetches the memory of a batch in stages, each of which says where the next lies. Nothing here changes anything.
//!
//! In a large cluster a container, its application, its node and the node's room are seldom in the cache, and each is
//! found through the last. One at a time, the wait for them takes longer than all the work.

use std::mem::offset_of;

use smallvec::SmallVec;

use super::containers::hash;
use crate::nodes::Node;
use crate::prefetch::{prefetch, prefetch_count, prefetch_start};
use crate::scheduler::State;
use crate::{App, AppKey, AskKey, ContainerId, ContainerKey, NodeKey, Queue};

/// More than this would push its own start out of the cache.
pub(crate) const BATCH: usize = 64;
pub(crate) const WHOLE: usize = usize::MAX;
/// What a grant or a release touches.
const OF_NODE: usize = offset_of!(Node, masters);
const OF_QUEUE: usize = offset_of!(Queue, spec);
/// Its usage.
pub(super) const OF_APP: usize = offset_of!(App, rankings);

impl State {
    pub(crate) fn read_ahead_of_ends(&self, ids: impl Iterator<Item = ContainerId>) {
        let ids: SmallVec<[_; BATCH]> = ids.collect();
        let runs = ids.chunk_by(|a, b| a.app() == b.app());
        let runs: SmallVec<[_; BATCH]> =
            runs.filter_map(|run| Some((*self.app_keys.get(&run[0].app())?, run))).collect();
        runs.iter().for_each(|&(app, _)| self.books.apps.prefetch(app, WHOLE));
        let mut keys = SmallVec::<[ContainerKey; BATCH]>::new();
        for &(app, run) in &runs {
            let app = &self.books.apps[app];
            self.read_ahead_around(app);
            // The first whose hash matches is nearly always the one.
            for &key in run.iter().filter_map(|&id| app.containers.find(hash(id), |_| true)) {
                self.containers.prefetch(key, WHOLE);
                keys.push(key);
            }
        }
        keys.iter().for_each(|&key| self.nodes.all.prefetch(self.containers[key].node, OF_NODE));
        for node in keys.iter().map(|&key| &self.nodes.all[self.containers[key].node]) {
            let index = &self.nodes.free_indexes[node.partition.index()];
            node.slot.into_iter().for_each(|slot| prefetch(index.available(slot)));
        }
    }

    /// What lies outside an application, and changes with its usage.
    #[inline]
    fn read_ahead_around(&self, app: &App) {
        self.books.queue_users.prefetch(app.queue_user, WHOLE);
        self.books.priority_groups.prefetch(app.priority_group, WHOLE);
        self.books.queues.prefetch(app.queue, OF_QUEUE);
        app.record.attempts.last().into_iter().for_each(prefetch);
        app.session.summary.0.last().into_iter().for_each(prefetch);
        prefetch(&app.record.spec.kind);
        prefetch(&*app.session.reply);
        prefetch(&app.session.undelivered[..app.session.undelivered.len().min(1)]);
    }

    #[inline]
    pub(super) fn read_ahead_of_try(&self, key: AskKey) {
        let app = &self.books.apps[self.asks[key].app];
        self.asks[key].preferences.as_deref().into_iter().for_each(prefetch);
        self.books.queue_users.prefetch(app.queue_user, WHOLE);
        app.record.attempts.last().into_iter().for_each(prefetch);
        prefetch_start(&app.session.undelivered[app.session.undelivered.len()..], 1);
    }

    /// The last reply is about to be dropped, and the next to be made.
    #[inline]
    pub(crate) fn read_ahead_of_call(&self, key: AppKey) {
        let app = &self.books.apps[key];
        prefetch(&*self.books.queues[app.queue].spec);
        let (reply, undelivered) = (&app.session.reply, &app.session.undelivered);
        prefetch(&reply.granted[..reply.granted.len().min(BATCH)]);
        prefetch(&reply.finished[..reply.finished.len().min(BATCH)]);
        undelivered.iter().take(BATCH).for_each(|&key| self.containers.prefetch(key, WHOLE));
        app.asks.values().take(1).for_each(|&ask| self.asks.prefetch(ask, WHOLE));
    }

    #[inline]
    pub(crate) fn read_ahead_of_delivery(&self, app: AppKey, keys: &[ContainerKey]) {
        let last_granted = self.books.apps[app].session.reply.granted.iter();
        last_granted.take(BATCH).for_each(|container| prefetch_count(&container.node));
        let nodes = keys.iter().take(BATCH).map(|&key| &self.nodes.all[self.containers[key].node]);
        nodes.for_each(|node| prefetch_count(&node.info));
    }

    pub(crate) fn read_ahead_of_offers(&self, nodes: &[NodeKey]) {
        for node in nodes.iter().filter_map(|&node| self.nodes.all.get(node)) {
            self.nodes.places.all.prefetch(node.host, WHOLE);
        }
    }

    #[inline]
    pub(crate) fn read_ahead_of_grant(&self, key: AskKey) {
        self.asks.prefetch(key, WHOLE);
        let ask = &self.asks[key];
        self.books.apps.prefetch(ask.app, WHOLE);
        ask.preferences.as_deref().into_iter().for_each(prefetch);
        self.read_ahead_around(&self.books.apps[ask.app]);
    }
}
