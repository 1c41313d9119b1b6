//! A table by partition or by lane. Most clusters have only the first, which lies in place and is found by one test.

use std::iter::once;
use std::ops::{Index, IndexMut};

/// It always has its first element, and grows on demand.
#[derive(Clone, Debug, Default)]
#[repr(C)]
pub(crate) struct ByIndex<T> {
    first: T,
    others: Vec<T>,
}

impl<T> ByIndex<T> {
    #[inline(always)]
    pub(crate) fn get(&self, index: usize) -> Option<&T> {
        if index == 0 { Some(&self.first) } else { self.others.get(index - 1) }
    }

    #[inline(always)]
    pub(crate) fn get_mut(&mut self, index: usize) -> Option<&mut T> {
        if index == 0 { Some(&mut self.first) } else { self.others.get_mut(index - 1) }
    }

    #[inline(always)]
    pub(crate) fn grown_to(&mut self, index: usize) -> &mut T
    where
        T: Default,
    {
        if index > self.others.len() {
            self.others.resize_with(index, T::default);
        }
        &mut self[index]
    }

    #[inline]
    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        once(&self.first).chain(&self.others)
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        once(&mut self.first).chain(&mut self.others)
    }
}

impl<T> Index<usize> for ByIndex<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, index: usize) -> &T {
        if index == 0 { &self.first } else { &self.others[index - 1] }
    }
}

impl<T> IndexMut<usize> for ByIndex<T> {
    #[inline(always)]
    fn index_mut(&mut self, index: usize) -> &mut T {
        if index == 0 { &mut self.first } else { &mut self.others[index - 1] }
    }
}

impl<T: Default> FromIterator<T> for ByIndex<T> {
    fn from_iter<I: IntoIterator<Item = T>>(elements: I) -> Self {
        let mut elements = elements.into_iter();
        Self { first: elements.next().unwrap_or_default(), others: elements.collect() }
    }
}
