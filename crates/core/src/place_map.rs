//! A map from places, in the order of their addition as far as removals leave that.
//!
//! The usual few lie in place and are searched in order, which costs no cache miss. Only a long map has an index.

use std::hash::BuildHasher;

use hashbrown::HashTable;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use crate::PlaceKey;

const MAX_UNINDEXED: usize = 32;

#[derive(Clone, Debug, Default)]
pub(crate) struct PlaceMap<T> {
    entries: SmallVec<[(PlaceKey, T); 12]>,
    /// Positions: of all entries, or of none.
    index: HashTable<u32>,
}

fn hash(place: PlaceKey) -> u64 {
    FxBuildHasher.hash_one(place)
}

impl<T> PlaceMap<T> {
    #[inline]
    pub(crate) fn entries(&self) -> &[(PlaceKey, T)] {
        &self.entries
    }

    #[inline]
    pub(crate) fn places(&self) -> impl Iterator<Item = PlaceKey> {
        self.entries.iter().map(|&(place, _)| place)
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    fn position(&self, place: PlaceKey) -> Option<usize> {
        let entries = self.entries();
        if self.index.is_empty() {
            return entries.iter().position(|entry| entry.0 == place);
        }
        self.index.find(hash(place), |&at| entries[at as usize].0 == place).map(|&at| at as usize)
    }

    #[inline]
    pub(crate) fn get(&self, place: PlaceKey) -> Option<&T> {
        self.position(place).map(|at| &self.entries[at].1)
    }

    /// With its position.
    #[inline]
    pub(crate) fn get_mut(&mut self, place: PlaceKey) -> Option<(usize, &mut T)> {
        self.position(place).map(|at| (at, &mut self.entries[at].1))
    }

    /// For a place that it does not have.
    pub(crate) fn push(&mut self, place: PlaceKey, value: T) {
        self.entries.push((place, value));
        let (entries, index) = (&self.entries[..], &mut self.index);
        if !index.is_empty() || entries.len() > MAX_UNINDEXED {
            let hash_at = |&at: &u32| hash(entries[at as usize].0);
            for at in index.len() as u32..entries.len() as u32 {
                index.insert_unique(hash_at(&at), at, hash_at);
            }
        }
    }

    /// The last entry takes its position.
    pub(crate) fn remove_at(&mut self, at: usize) {
        let (place, _) = self.entries.swap_remove(at);
        let Ok(indexed) = self.index.find_entry(hash(place), |&it| it as usize == at) else {
            return;
        };
        indexed.remove();
        if let Some(&(moved, _)) = self.entries.get(at) {
            let last = self.entries.len() as u32;
            *self.index.find_mut(hash(moved), |&it| it == last).expect("all are indexed") =
                at as u32;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_agrees_with_a_plain_map_as_it_grows_and_shrinks() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut map, mut plain) = (PlaceMap::default(), BTreeMap::new());
        let (mut most, mut emptied) = (0, 0);
        for step in 0..20_000 {
            let (place, grows) = (PlaceKey(random.u32(..80)), step / 1000 % 3 == 0);
            match map.get_mut(place) {
                Some((at, _)) if !grows || random.bool() => {
                    map.remove_at(at);
                    plain.remove(&place);
                    emptied += usize::from(plain.is_empty());
                }
                None if grows => {
                    map.push(place, step);
                    plain.insert(place, step);
                }
                _ => {}
            }
            assert!((0..80).map(PlaceKey).all(|place| map.get(place) == plain.get(&place)));
            assert_eq!(map.len(), plain.len());
            most = most.max(map.len());
        }
        assert!(most > MAX_UNINDEXED && emptied > 1);
    }
}
