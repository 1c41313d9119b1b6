//! Reads that change nothing, so that the processor fetches the memory of a batch at once and not piece by piece.
//!
//! In a large cluster a container, its node and the node's room are seldom in the cache, and each is found through the last.

use std::hint::black_box;
use std::sync::Arc;

use smallvec::SmallVec;

use crate::scheduler::State;
use crate::{ContainerId, ContainerKey, NodeInfo};

/// More than this many reads are not under way at once anyhow.
pub(crate) const BATCH: usize = 32;

impl State {
    pub(crate) fn read_ahead_of_ends(&self, ids: impl Iterator<Item = ContainerId>) {
        let keys: SmallVec<[ContainerKey; BATCH]> =
            ids.filter_map(|id| self.container_key(id)).collect();
        let containers = || keys.iter().map(|&key| &self.containers[key]);
        for live in containers() {
            black_box((live.size.memory(), live.granted, live.warned_for.is_some()));
            let node = &self.nodes.all[live.node];
            black_box((node.used.memory(), node.limit.memory(), node.view.is_some()));
            black_box((node.containers.first().copied(), node.containers.last().copied()));
        }
        for node in containers().map(|live| &self.nodes.all[live.node]) {
            let room = &self.nodes.free_indexes[node.partition.index()];
            black_box(node.slot.map(|slot| room.available(slot).is_zero()));
        }
    }
}

/// Changing a reference count stalls the processor until that count has arrived.
pub(crate) fn read_counts<'a>(nodes: impl Iterator<Item = &'a Arc<NodeInfo>>) {
    black_box(nodes.map(Arc::strong_count).sum::<usize>());
}
