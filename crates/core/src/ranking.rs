//! Who is next: children in rank order, each marked with the shapes that wait under it.
//!
//! The marks let the walk down the tree skip, exactly and without moving anyone, whatever cannot be placed now.

use std::ops::{BitOr, BitOrAssign};

use smallvec::SmallVec;

use crate::need::{Need, Supply};
use crate::{PartitionId, Rank};

/// One tree of rankings. Every partition has one for its own asks; a labelled one has a second for asks that borrow its idle room.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Lane(u32);

impl Lane {
    #[inline]
    pub(crate) fn own(partition: PartitionId) -> Self {
        Self((partition.0 * 2).saturating_sub(1))
    }

    pub(crate) fn borrowing(partition: PartitionId) -> Self {
        Self(partition.0 * 2)
    }

    #[inline]
    pub(crate) fn both(partition: PartitionId) -> impl Iterator<Item = Self> {
        (Self::own(partition).0..partition.0 * 2 + 1).map(Self)
    }

    pub(crate) fn all(partitions: usize) -> impl Iterator<Item = Self> {
        (0..partitions as u32 * 2 - 1).map(Self)
    }

    #[inline]
    pub(crate) fn partition(self) -> PartitionId {
        PartitionId(self.0.div_ceil(2))
    }

    #[inline]
    pub(crate) fn borrows(self) -> bool {
        self != Self::own(self.partition())
    }

    #[inline]
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// Sets of shapes, one bit each: those that want room, and those that would hold a node if overtaken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Mask {
    pub(crate) room: u64,
    pub(crate) hold: u64,
    /// Of the asks that wait for room on any node, and have no bit to be ruled out by.
    pub(crate) need: Need,
}

impl Mask {
    #[inline]
    pub(crate) fn new(room: u64, hold: u64) -> Self {
        Self { room, hold, need: Need::default() }
    }

    #[inline]
    pub(crate) fn has_bits(self) -> bool {
        self.room | self.hold != 0
    }

    #[inline]
    pub(crate) fn is_empty(self) -> bool {
        !self.has_bits() && self.need.is_none()
    }

    #[inline]
    pub(crate) fn without(self, shapes: u64) -> Self {
        Self { room: self.room & !shapes, hold: self.hold & !shapes, ..self }
    }

    #[inline]
    fn meets(self, other: Self) -> bool {
        (self.room & other.room) | (self.hold & other.hold) != 0
    }
}

impl BitOr for Mask {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        Self {
            room: self.room | other.room,
            hold: self.hold | other.hold,
            need: self.need.union(other.need),
        }
    }
}

impl BitOrAssign for Mask {
    #[inline]
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}

/// A rank and the child's key, packed so that two comparisons of integers order them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Position([u64; 3]);

impl Position {
    #[inline]
    pub(crate) fn new(rank: Rank, key: u32) -> Self {
        let Rank { tier, share, tie_break } = rank;
        Self([
            u64::from(tier) << 32 | share >> 32,
            share << 32 | tie_break >> 32,
            tie_break << 32 | u64::from(key),
        ])
    }

    #[inline]
    pub(crate) fn key(self) -> u32 {
        self.0[2] as u32
    }

    #[inline]
    pub(crate) fn rank(self) -> Rank {
        let [high, middle, low] = self.0;
        Rank {
            tier: (high >> 32) as u32,
            share: high << 32 | middle >> 32,
            tie_break: middle << 32 | low >> 32,
        }
    }

    #[inline]
    fn precedes(&self, other: &Self) -> bool {
        let head = |position: &Self| u128::from(position.0[0]) << 64 | u128::from(position.0[1]);
        (head(self) < head(other)) | ((head(self) == head(other)) & (self.0[2] < other.0[2]))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Entry {
    pub(crate) position: Position,
    pub(crate) mask: Mask,
}

const CHUNK: usize = 48;

#[derive(Clone, Debug, Default)]
struct Chunk {
    /// The few asks of an application, or users of a leaf, cost no second cache miss.
    entries: SmallVec<[Entry; 4]>,
    mask: Mask,
}

impl Chunk {
    #[inline]
    fn slot(&self, position: &Position) -> usize {
        self.entries.partition_point(|entry| entry.position.precedes(position))
    }

    /// Returns whether the mask changed.
    fn recount(&mut self) -> bool {
        let mask = self.entries.iter().fold(Mask::default(), |mask, entry| mask | entry.mask);
        std::mem::replace(&mut self.mask, mask) != mask
    }
}

/// A sorted list in chunks: one short array for the usual handful of children, and still quick for 100,000.
#[derive(Clone, Debug, Default)]
pub(crate) struct Ranking {
    /// Only a lone chunk may be empty.
    chunks: SmallVec<[Chunk; 1]>,
    mask: Mask,
    /// How the owner of this ranking stands in its parent's.
    pub(crate) listed: Option<Entry>,
    /// Shapes that do not fit under the owning queue's maximum.
    pub(crate) at_max: u64,
}

impl Ranking {
    /// What the parent should see.
    #[inline]
    pub(crate) fn mask(&self) -> Mask {
        self.mask.without(self.at_max)
    }

    #[inline]
    pub(crate) fn first(&self, filter: Mask) -> Option<&Entry> {
        let chunk = match &self.chunks[..] {
            [lone] => Some(lone).filter(|it| it.mask.meets(filter)),
            _ if !self.mask.meets(filter) => None,
            chunks => chunks.iter().find(|chunk| chunk.mask.meets(filter)),
        };
        chunk?.entries.iter().find(|entry| entry.mask.meets(filter))
    }

    /// The keys of the children whose marks meet the filter, in order.
    pub(crate) fn meeting(&self, filter: Mask) -> impl Iterator<Item = u32> {
        let chunks = if self.mask.meets(filter) { &self.chunks[..] } else { &[] };
        let chunks = chunks.iter().filter(move |chunk| chunk.mask.meets(filter));
        let entries = chunks.flat_map(|chunk| &chunk.entries);
        entries.filter(move |entry| entry.mask.meets(filter)).map(|entry| entry.position.key())
    }

    /// The keys of the children under which a waiting ask may fit, in order.
    pub(crate) fn suited_by(&self, supply: &Supply) -> impl Iterator<Item = u32> {
        let chunks = self.chunks.iter().filter(|chunk| chunk.mask.need.may_fit(supply));
        let entries = chunks.flat_map(|chunk| &chunk.entries);
        entries.filter(|entry| entry.mask.need.may_fit(supply)).map(|entry| entry.position.key())
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.chunks.iter().flat_map(|chunk| &chunk.entries)
    }

    #[inline(always)]
    pub(crate) fn replace(&mut self, old: Option<Entry>, new: Option<Entry>) {
        if let (Some(old), Some(new), [chunk]) = (&old, &new, &mut self.chunks[..]) {
            let from =
                chunk.entries.iter().position(|entry| entry.position.key() == old.position.key());
            slide(&mut chunk.entries, from.expect("a listed child is in its ranking"), *new);
            if old.mask != new.mask && chunk.recount() {
                self.mask = chunk.mask;
            }
        } else if old != new {
            self.remove_and_insert(old, new);
        }
    }

    fn remove_and_insert(&mut self, old: Option<Entry>, new: Option<Entry>) {
        if let Some(old) = old {
            self.remove(&old.position);
        }
        if let Some(new) = new {
            self.insert(new);
        }
    }

    fn chunk_of(&self, position: &Position) -> usize {
        let all_but_last = &self.chunks[..self.chunks.len() - 1];
        all_but_last.partition_point(|chunk| {
            chunk.entries.last().is_some_and(|last| last.position.precedes(position))
        })
    }

    fn insert(&mut self, entry: Entry) {
        if self.chunks.is_empty() {
            self.chunks.push(Chunk::default());
        }
        let at = self.chunk_of(&entry.position);
        let chunk = &mut self.chunks[at];
        chunk.entries.insert(chunk.slot(&entry.position), entry);
        chunk.mask |= entry.mask;
        self.mask |= entry.mask;
        if chunk.entries.len() > CHUNK {
            let mut upper = Chunk {
                entries: chunk.entries.drain(CHUNK / 2..).collect(),
                mask: Mask::default(),
            };
            chunk.recount();
            upper.recount();
            self.chunks.insert(at + 1, upper);
        }
    }

    fn remove(&mut self, position: &Position) {
        let at = self.chunk_of(position);
        let chunk = &mut self.chunks[at];
        let removed = chunk.entries.remove(chunk.slot(position));
        assert_eq!(removed.position, *position, "a listed child is in its ranking");
        if !chunk.recount() {
            return;
        }
        if chunk.entries.is_empty() && self.chunks.len() > 1 {
            self.chunks.remove(at);
        }
        // The mask can only have shrunk, so the recount may stop as soon as it is whole again.
        let mut mask = Mask::default();
        for chunk in &self.chunks {
            mask |= chunk.mask;
            if mask == self.mask {
                break;
            }
        }
        self.mask = mask;
    }

    pub(crate) fn is_sound(&self) -> bool {
        let whole = self.entries().fold(Mask::default(), |mask, entry| mask | entry.mask);
        whole == self.mask
            && self.entries().map(|entry| entry.position).is_sorted()
            && self.chunks.iter().all(|chunk| !chunk.clone().recount())
    }
}

/// Replaces the entry at `at` and moves it to its place, which is usually near.
#[inline]
fn slide(entries: &mut [Entry], mut at: usize, new: Entry) {
    while at > 0 && new.position.precedes(&entries[at - 1].position) {
        entries[at] = entries[at - 1];
        at -= 1;
    }
    while at + 1 < entries.len() && entries[at + 1].position.precedes(&new.position) {
        entries[at] = entries[at + 1];
        at += 1;
    }
    entries[at] = new;
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Resources;

    #[test]
    fn a_ranking_answers_as_a_scan_of_all_children_would() {
        for (seed, children) in [(1, 5), (2, 60), (3, 400)] {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut ranking, mut plain) =
                (Ranking::default(), vec![None::<(Rank, Entry)>; children]);
            for _ in 0..3000 {
                let key = random.usize(..children);
                let rank = Rank::new(
                    random.u32(..2),
                    f64::from(random.u32(..9)) / 7.0,
                    random.u64(..3) << 31,
                );
                let mut size = || Resources::new(random.u64(1..50), random.u64(..9));
                let (need, on_node) = (Need::of(&size(), 1), size());
                let mask = Mask { room: 1 << random.u32(..40), hold: random.u64(..2), need };
                let entry = Entry { position: Position::new(rank, key as u32), mask };
                assert_eq!((entry.position.rank(), entry.position.key()), (rank, key as u32));
                let new = (random.u8(..4) > 0).then_some((rank, entry));
                ranking.replace(
                    std::mem::replace(&mut plain[key], new).map(|old| old.1),
                    new.map(|new| new.1),
                );

                let filter = Mask::new(1 << random.u32(..40), 0);
                let matching = plain.iter().flatten().filter(|(_, entry)| entry.mask.meets(filter));
                assert_eq!(
                    ranking.first(filter),
                    matching.min_by_key(|(rank, _)| *rank).map(|(_, entry)| entry)
                );
                let supply = Supply::new(&on_node, &on_node);
                let suited = plain.iter().flatten().filter(|it| it.1.mask.need.may_fit(&supply));
                let first = suited.map(|(_, entry)| entry.position).min().map(Position::key);
                assert_eq!(ranking.suited_by(&supply).next(), first);
            }
            assert!(ranking.is_sound(), "seed {seed}");
        }
    }
}
