//! Limits containers that take so little of a node that its size does not limit their number.

use std::collections::BTreeSet;

use crate::scheduler::State;
use crate::{AskKey, Rejected, Resources};

const TINY_BELOW_MB: u64 = 64;
/// Live and asked for, in the whole cluster.
const MAX_TINY: u64 = 10_000;

/// What has little memory. Whether its cores count can change with a reload.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tiny {
    /// Live containers that have more than memory, and those that have nothing else.
    containers: [u64; 2],
    asks: BTreeSet<AskKey>,
}

fn is_memory_alone(size: &Resources) -> bool {
    size.iter().count() == 1
}

impl Tiny {
    #[inline]
    pub(crate) fn count_container(&mut self, size: &Resources, is_added: bool) {
        if size.memory() < TINY_BELOW_MB {
            let count = &mut self.containers[usize::from(is_memory_alone(size))];
            *count = if is_added { *count + 1 } else { *count - 1 };
        }
    }

    /// Notes an ask's new size, or with `None` its removal.
    #[inline]
    pub(crate) fn resize_ask(&mut self, key: AskKey, size: Option<&Resources>) {
        if size.is_some_and(|size| size.memory() < TINY_BELOW_MB) {
            self.asks.insert(key);
        } else if !self.asks.is_empty() {
            self.asks.remove(&key);
        }
    }
}

impl State {
    #[inline]
    fn is_tiny(&self, size: &Resources) -> bool {
        size.memory() < TINY_BELOW_MB && (self.books.settings.memory_only || is_memory_alone(size))
    }

    /// Refuses sizes and counts that would pass the limit. Each may take the place of an ask's present count.
    #[inline]
    pub(crate) fn check_tiny<'a>(
        &self,
        wanted: impl Iterator<Item = (&'a Resources, u32)>,
        replaced: impl FnOnce() -> BTreeSet<AskKey>,
    ) -> Result<(), Rejected> {
        let tiny = wanted.filter(|(size, _)| self.is_tiny(size));
        let asked: u64 = tiny.map(|(_, count)| u64::from(count)).sum();
        if asked == 0 {
            return Ok(());
        }
        let (replaced, [with_more, mut others]) = (replaced(), self.tiny.containers);
        others += if self.books.settings.memory_only { with_more } else { 0 };
        let mut before = 0;
        for &key in self.tiny.asks.iter().filter(|&&key| self.is_tiny(&self.asks[key].size)) {
            let ask = &self.asks[key];
            if replaced.contains(&key) {
                // Its master still counts the grants that it has not heard of.
                others -= u64::from(ask.undelivered).min(others);
                before += u64::from(ask.count) + u64::from(ask.undelivered);
            } else {
                others += u64::from(ask.count);
            }
        }
        if asked <= before || asked + others <= MAX_TINY {
            return Ok(());
        }
        let cores = if self.books.settings.memory_only { "" } else { " and no core" };
        Err(Rejected::OverLimit(format!(
            "the cluster takes {MAX_TINY} containers of under {TINY_BELOW_MB} MB{cores}: {asked} were \
             asked for, and {others} run or wait; ask for larger ones"
        )))
    }
}
