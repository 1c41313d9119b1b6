//! The nodes that have lately gained room, or come to meet a constraint.

use crate::NodeKey;

const KEPT: u64 = 4096;

/// Entries are numbered from the start, and only the latest are kept.
#[derive(Clone, Debug, Default)]
pub(crate) struct GrowthLog {
    ring: Vec<NodeKey>,
    pub(crate) end: u64,
}

impl GrowthLog {
    #[inline]
    pub(crate) fn push(&mut self, node: NodeKey) {
        match self.ring.get_mut((self.end % KEPT) as usize) {
            Some(oldest) => *oldest = node,
            None => self.ring.push(node),
        }
        self.end += 1;
    }

    /// The number of the oldest entry that is kept.
    #[inline]
    pub(crate) fn start(&self) -> u64 {
        self.end.saturating_sub(KEPT)
    }

    /// The first node that suits from an entry on, and the entry from which to go on next time.
    #[inline]
    pub(crate) fn search(
        &self,
        from: u64,
        suits: impl Fn(NodeKey) -> bool,
    ) -> (Option<NodeKey>, u64) {
        let at = (from..self.end).find(|&at| suits(self.get(at)));
        (at.map(|at| self.get(at)), at.unwrap_or(self.end))
    }

    #[inline]
    pub(crate) fn get(&self, number: u64) -> NodeKey {
        self.ring[(number % KEPT) as usize]
    }
}
