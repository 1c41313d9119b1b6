//! Resources over time, run-length encoded.

use std::ops::Range;

use warpline_core::{Millis, Resources};

/// A stretch of time, without its end.
pub type Interval = Range<Millis>;

static NOTHING: Resources = Resources::ZERO;

/// An amount for every moment, kept as the moments at which it changes. It starts and ends at zero.
///
/// No two neighbours are equal, so timelines that agree at every moment compare equal.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Timeline {
    changes: Vec<(Millis, Resources)>,
}

impl Timeline {
    /// The sum of amounts that may overlap and come in any order.
    pub(crate) fn sum<'a>(parts: impl IntoIterator<Item = (Interval, &'a Resources)>) -> Self {
        let mut edges = Vec::new();
        for (during, amount) in parts.into_iter().filter(|(during, _)| !during.is_empty()) {
            edges.extend([(during.start, true, amount), (during.end, false, amount)]);
        }
        edges.sort_unstable_by_key(|&(at, ..)| at);
        let (mut sum, mut level) = (Self::default(), Resources::ZERO);
        for together in edges.chunk_by(|a, b| a.0 == b.0) {
            for &(_, rises, amount) in together {
                if rises {
                    level += amount;
                } else {
                    level -= amount;
                }
            }
            sum.push(together[0].0, &level);
        }
        sum
    }

    fn push(&mut self, at: Millis, level: &Resources) {
        if self.level_before(self.changes.len()) != level {
            self.changes.push((at, level.clone()));
        }
    }

    fn level_before(&self, position: usize) -> &Resources {
        position.checked_sub(1).map_or(&NOTHING, |previous| &self.changes[previous].1)
    }

    fn position_after(&self, time: Millis) -> usize {
        self.changes.partition_point(|&(at, _)| at <= time)
    }

    pub fn at(&self, time: Millis) -> &Resources {
        self.level_before(self.position_after(time))
    }

    /// From the first moment with something until the last; empty if there is none.
    pub fn span(&self) -> Interval {
        self.changes.first().zip(self.changes.last()).map_or(0..0, |(first, last)| first.0..last.0)
    }

    /// The stretches that are not zero, in order.
    pub fn parts(&self) -> impl Iterator<Item = (Interval, &Resources)> {
        self.cover(self.span()).filter(|(_, amount)| !amount.is_zero())
    }

    /// The most of each type at any moment.
    pub fn peak(&self) -> Resources {
        self.changes.iter().fold(Resources::ZERO, |peak, (_, level)| peak.max(level))
    }

    pub(crate) fn len(&self) -> usize {
        self.changes.len()
    }

    pub(crate) fn next_change(&self, after: Millis) -> Option<Millis> {
        self.changes.get(self.position_after(after)).map(|&(at, _)| at)
    }

    /// All of `range`, in stretches of one amount each, zeros included.
    pub fn cover(&self, range: Interval) -> impl Iterator<Item = (Interval, &Resources)> {
        let (mut position, mut start) = (self.position_after(range.start), range.start);
        std::iter::from_fn(move || {
            (start < range.end).then(|| {
                let end =
                    self.changes.get(position).map_or(range.end, |next| next.0.min(range.end));
                let stretch = (start..end, self.level_before(position));
                (position, start) = (position + 1, end);
                stretch
            })
        })
    }

    /// What lies in `range`, and zero outside it.
    pub(crate) fn slice(&self, range: Interval) -> Self {
        let mut slice = Self::default();
        self.cover(range.clone()).for_each(|(during, level)| slice.push(during.start, level));
        slice.push(range.end, &NOTHING);
        slice
    }

    pub(crate) fn moved_earlier(mut self, by: Millis) -> Self {
        self.changes.iter_mut().for_each(|(at, _)| *at -= by);
        self
    }

    /// Runs time backwards: the moment `t` becomes `sum - t`. Nothing may lie beyond `sum`.
    pub(crate) fn mirrored(&self, sum: Millis) -> Self {
        let backwards = self.changes.iter().enumerate().rev();
        let changes =
            backwards.map(|(position, (at, _))| (sum - at, self.level_before(position).clone()));
        Self { changes: changes.collect() }
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.merge(other, |mine, theirs| mine + theirs);
    }

    pub(crate) fn subtract(&mut self, other: &Self) {
        self.merge(other, Resources::saturating_sub);
    }

    pub(crate) fn raise_to(&mut self, other: &Self) {
        self.merge(other, Resources::max);
    }

    /// Visits only the span of `other`, so `combine` must leave an amount alone when given zero.
    fn merge(&mut self, other: &Self, combine: impl Fn(&Resources, &Resources) -> Resources) {
        let span = other.span();
        let from = self.changes.partition_point(|&(at, _)| at < span.start);
        let to = self.position_after(span.end);
        let mut merged: Vec<(Millis, Resources)> = Vec::with_capacity(to - from + other.len());
        let (mut mine, mut theirs) = (from, 0);
        loop {
            let my_next = self.changes[..to].get(mine).map(|&(at, _)| at);
            let their_next = other.changes.get(theirs).map(|&(at, _)| at);
            let Some(at) = my_next.into_iter().chain(their_next).min() else { break };
            mine += usize::from(my_next == Some(at));
            theirs += usize::from(their_next == Some(at));
            let level = combine(self.level_before(mine), other.level_before(theirs));
            if level != *merged.last().map_or(self.level_before(from), |(_, last)| last) {
                merged.push((at, level));
            }
        }
        self.changes.splice(from..to, merged);
    }
}
