//! The running tasks, in the order in which they end.
//!
//! A heap and a map of tens of thousands of tasks miss the processor's cache at every step. Here a task is appended to
//! a slice of time, which is sorted once, when its turn comes.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use warpline_core::{ContainerId, Millis};

const SLICE: Millis = 128;

struct Entry<T> {
    key: Reverse<(Millis, ContainerId)>,
    /// `None` once it has been cancelled.
    task: Option<T>,
}

struct Slice<T> {
    entries: Vec<Entry<T>>,
    is_sorted: bool,
}

impl<T> Slice<T> {
    /// The first to end is last.
    fn sorted(&mut self) -> &mut Vec<Entry<T>> {
        if !std::mem::replace(&mut self.is_sorted, true) {
            self.entries.sort_by_cached_key(|entry| entry.key);
        }
        &mut self.entries
    }
}

pub(super) struct Agenda<T> {
    /// None is empty.
    slices: BTreeMap<Millis, Slice<T>>,
    first: Option<Millis>,
    /// Kept only from the first cancellation on, since many replays have none.
    ends: Option<FxHashMap<ContainerId, Millis>>,
}

impl<T> Agenda<T> {
    pub(super) fn new() -> Self {
        Self { slices: BTreeMap::new(), first: None, ends: None }
    }

    pub(super) fn add(&mut self, end: Millis, container: ContainerId, task: T) {
        let empty = Slice { entries: Vec::new(), is_sorted: true };
        let slice = self.slices.entry(end / SLICE).or_insert(empty);
        slice.entries.push(Entry { key: Reverse((end, container)), task: Some(task) });
        slice.is_sorted = false;
        self.first = Some(self.first.map_or(end, |first| first.min(end)));
        if let Some(ends) = &mut self.ends {
            ends.insert(container, end);
        }
    }

    /// When the next task ends, or would have if it had not been cancelled.
    pub(super) fn next_end(&self) -> Option<Millis> {
        self.first
    }

    pub(super) fn take_ended(&mut self, now: Millis) -> Option<(ContainerId, T)> {
        while self.first? <= now {
            let mut slice = self.slices.first_entry()?;
            let Entry { key: Reverse((_, container)), task } = slice.get_mut().sorted().pop()?;
            if slice.get().entries.is_empty() {
                slice.remove();
            }
            let next = self.slices.values_mut().next().and_then(|slice| slice.sorted().last());
            self.first = next.map(|entry| entry.key.0.0);
            if let Some(ends) = &mut self.ends {
                ends.remove(&container);
            }
            if let Some(task) = task {
                return Some((container, task));
            }
        }
        None
    }

    pub(super) fn cancel(&mut self, container: ContainerId) -> Option<T> {
        let ends = self.ends.get_or_insert_with(|| {
            let keys = self.slices.values().flat_map(|slice| &slice.entries).map(|entry| entry.key);
            keys.map(|Reverse((end, container))| (container, end)).collect()
        });
        let end = ends.remove(&container)?;
        let entries = self.slices.get_mut(&(end / SLICE))?.sorted();
        let at =
            entries.binary_search_by_key(&Reverse((end, container)), |entry| entry.key).ok()?;
        entries[at].task.take()
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use warpline_core::AppId;

    use super::*;

    #[test]
    fn tasks_end_in_the_order_of_a_sorted_set() {
        let container = |serial| AppId::new(0, 1).attempt(1).container(serial);
        let (mut agenda, mut model) = (Agenda::new(), BTreeSet::new());
        let (mut random, mut now) = (fastrand::Rng::with_seed(1), 0);
        for serial in 0..3000 {
            let end = now + random.u64(0..5 * SLICE);
            agenda.add(end, container(serial), serial);
            model.insert((end, serial));
            if serial > 1000 && random.bool() {
                let victim = serial - random.u64(0..50);
                let was_running = model.extract_if(.., |&(_, it)| it == victim).count() == 1;
                assert_eq!(agenda.cancel(container(victim)), was_running.then_some(victim));
            }
            now += random.u64(0..20);
            let ended: Vec<_> = std::iter::from_fn(|| agenda.take_ended(now)).collect();
            let due = model.extract_if(..(now + 1, 0), |_| true).map(|(_, it)| (container(it), it));
            assert_eq!(ended, due.collect::<Vec<_>>());
            assert!(model.first().is_none_or(|&(end, _)| agenda.next_end().unwrap() <= end));
        }
    }
}
