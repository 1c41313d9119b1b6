//! Dense storage addressed by typed keys.

use std::ops::{Index, IndexMut};

pub(crate) trait Key: Copy {
    fn from_index(index: usize) -> Self;
    fn to_index(self) -> usize;
}

/// Keys are bare indexes, without a generation, so that policies can keep plain vectors beside the books.
#[derive(Clone, Debug)]
pub(crate) struct Slab<K, T> {
    slots: Vec<Option<T>>,
    vacant: Vec<K>,
}

impl<K, T> Default for Slab<K, T> {
    fn default() -> Self {
        Self { slots: Vec::new(), vacant: Vec::new() }
    }
}

impl<K: Key, T> Slab<K, T> {
    #[inline]
    pub(crate) fn insert(&mut self, value: T) -> K {
        if let Some(key) = self.vacant.pop() {
            self.slots[key.to_index()] = Some(value);
            return key;
        }
        self.slots.push(Some(value));
        K::from_index(self.slots.len() - 1)
    }

    /// The key that the next insertion gets.
    pub(crate) fn next_key(&self) -> K {
        self.vacant.last().copied().unwrap_or_else(|| K::from_index(self.slots.len()))
    }

    #[inline]
    pub(crate) fn remove(&mut self, key: K) -> T {
        self.vacant.push(key);
        self.slots[key.to_index()].take().expect("an entity is removed once")
    }

    #[inline]
    pub(crate) fn get(&self, key: K) -> Option<&T> {
        self.slots.get(key.to_index())?.as_ref()
    }

    pub(crate) fn len(&self) -> usize {
        self.slots.len() - self.vacant.len()
    }

    /// One more than the largest index in use.
    pub(crate) fn bound(&self) -> usize {
        self.slots.len()
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (K, &T)> {
        self.slots
            .iter()
            .enumerate()
            .filter_map(|(index, slot)| Some((K::from_index(index), slot.as_ref()?)))
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.slots.iter_mut().flatten()
    }

    /// The keys in use, detached from the slab so that the caller may change it meanwhile.
    pub(crate) fn keys(&self) -> Vec<K> {
        self.iter().map(|(key, _)| key).collect()
    }
}

impl<K: Key, T> Index<K> for Slab<K, T> {
    type Output = T;

    #[inline]
    #[track_caller]
    fn index(&self, key: K) -> &T {
        self.slots[key.to_index()].as_ref().expect("a key outlived its entity")
    }
}

impl<K: Key, T> IndexMut<K> for Slab<K, T> {
    #[inline]
    #[track_caller]
    fn index_mut(&mut self, key: K) -> &mut T {
        self.slots[key.to_index()].as_mut().expect("a key outlived its entity")
    }
}
