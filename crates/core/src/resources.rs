//! Resource vectors.

use std::fmt;
use std::ops::{Add, AddAssign, SubAssign};

/// The index of memory, counted in MiB.
pub const MEMORY: usize = 0;
/// The index of virtual cores.
pub const VCORES: usize = 1;

const INLINE: usize = 4;

/// An amount of each resource type, by the type's index in [`ResourceTypes`](crate::ResourceTypes).
///
/// One vector can be larger in memory and smaller in cores than another, so there is no `Ord`.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Resources {
    head: [u64; INLINE],
    /// Types past the first few. Never empty and never ends in zero, so that equal vectors compare equal.
    #[expect(clippy::box_collection, reason = "a thin pointer keeps the common case small")]
    tail: Option<Box<Vec<u64>>>,
}

impl Resources {
    pub const ZERO: Self = Self { head: [0; INLINE], tail: None };

    /// Stands for "no limit" in one type of a maximum. Small enough that sums with real amounts do not overflow.
    pub const UNLIMITED: u64 = 1 << 62;

    /// The most of one type that a node, or one ask in total, may have.
    pub const LARGEST: u64 = 1 << 46;

    pub const fn new(memory_mb: u64, vcores: u64) -> Self {
        Self { head: [memory_mb, vcores, 0, 0], tail: None }
    }

    /// A vector of `types` amounts.
    pub fn from_fn(types: usize, mut amount: impl FnMut(usize) -> u64) -> Self {
        let mut resources = Self::ZERO;
        for index in 0..types {
            resources.set(index, amount(index));
        }
        resources
    }

    pub fn unlimited(types: usize) -> Self {
        Self::from_fn(types, |_| Self::UNLIMITED)
    }

    #[must_use]
    pub fn with(mut self, index: usize, amount: u64) -> Self {
        self.set(index, amount);
        self
    }

    #[inline]
    pub fn memory(&self) -> u64 {
        self.head[MEMORY]
    }

    #[inline]
    pub fn vcores(&self) -> u64 {
        self.head[VCORES]
    }

    #[inline]
    pub fn get(&self, index: usize) -> u64 {
        match self.head.get(index) {
            Some(&amount) => amount,
            None => self.tail().get(index - INLINE).copied().unwrap_or(0),
        }
    }

    #[inline]
    pub fn set(&mut self, index: usize, amount: u64) {
        match self.head.get_mut(index) {
            Some(slot) => *slot = amount,
            None => self.set_in_tail(index - INLINE, amount),
        }
    }

    /// The index and amount of every type that is not zero.
    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = (usize, u64)> + '_ {
        self.head.iter().chain(self.tail()).copied().enumerate().filter(|&(_, amount)| amount > 0)
    }

    #[inline]
    pub fn is_zero(&self) -> bool {
        self.head == [0; INLINE] && self.tail.is_none()
    }

    /// Whether it has any type beyond memory and vcores.
    #[inline]
    pub(crate) fn has_devices(&self) -> bool {
        self.head[VCORES + 1..].iter().fold(0, |any, amount| any | amount) > 0
            || self.tail.is_some()
    }

    /// Whether this is at most `room` in every type.
    #[inline]
    pub fn fits_in(&self, room: &Self) -> bool {
        let head_fits = self
            .head
            .iter()
            .zip(&room.head)
            .fold(true, |fits, (mine, theirs)| fits & (mine <= theirs));
        head_fits && (self.tail.is_none() || self.first_above(room).is_none())
    }

    /// The first type in which this is more than `room`.
    pub fn first_above(&self, room: &Self) -> Option<usize> {
        self.iter().find(|&(index, amount)| amount > room.get(index)).map(|(index, _)| index)
    }

    /// The first type in which adding this to `used` would pass `limit`. Types that this does not use never bind.
    #[inline]
    pub fn first_over_limit(&self, used: &Self, limit: &Self) -> Option<usize> {
        let is_over = |&index: &usize| {
            let amount = self.get(index);
            amount > 0 && amount.saturating_add(used.get(index)) > limit.get(index)
        };
        (0..INLINE).find(is_over).or_else(|| (INLINE..INLINE + self.tail().len()).find(is_over))
    }

    /// Whether `charged` has come up to this in any type where this is not zero. Zero is always reached.
    pub(crate) fn is_reached_by(&self, charged: &Self) -> bool {
        self.is_zero() || self.iter().any(|(index, amount)| charged.get(index) >= amount)
    }

    /// How many of these fit in `room`; `u64::MAX` if this is zero.
    pub fn times_in(&self, room: &Self) -> u64 {
        self.iter().map(|(index, amount)| room.get(index) / amount).min().unwrap_or(u64::MAX)
    }

    /// The largest fraction of `total` that this takes, over the types that `total` has.
    #[inline(always)]
    pub fn dominant_share(&self, total: &Self) -> f64 {
        // Signed numbers become floats in one instruction, and a plain comparison need not mind NaN.
        let float = |amount: u64| amount.min(i64::MAX as u64) as i64 as f64;
        let share = |index: usize| match total.head[index] {
            0 => 0.0,
            whole => float(self.head[index]) / float(whole),
        };
        let (memory, vcores) = (share(MEMORY), share(VCORES));
        let most = if vcores > memory { vcores } else { memory };
        if !self.has_devices() {
            return most;
        }
        self.device_share(total).max(most)
    }

    #[inline(never)]
    fn device_share(&self, total: &Self) -> f64 {
        let devices = self.iter().filter(|&(index, _)| index > VCORES && total.get(index) > 0);
        devices.map(|(index, amount)| amount as f64 / total.get(index) as f64).fold(0.0, f64::max)
    }

    #[must_use]
    #[inline]
    pub fn saturating_sub(&self, other: &Self) -> Self {
        self.zip_with(other, u64::saturating_sub)
    }

    /// The lesser in each type.
    #[must_use]
    #[inline]
    pub fn min(&self, other: &Self) -> Self {
        self.zip_with(other, u64::min)
    }

    /// The greater in each type.
    #[must_use]
    #[inline]
    pub fn max(&self, other: &Self) -> Self {
        self.zip_with(other, u64::max)
    }

    #[must_use]
    #[inline]
    pub fn times(&self, count: u64) -> Self {
        self.map(|amount| amount.saturating_mul(count))
    }

    /// Applies `change`, which must leave zero as it is, to every type.
    #[must_use]
    #[inline]
    pub fn map(&self, change: impl Fn(u64) -> u64) -> Self {
        self.zip_with(&Self::ZERO, |amount, _| change(amount))
    }

    /// Combines two vectors type by type. `combine(0, 0)` must be zero.
    #[must_use]
    #[inline]
    pub fn zip_with(&self, other: &Self, combine: impl Fn(u64, u64) -> u64) -> Self {
        if self.tail.is_some() || other.tail.is_some() {
            return self.zip_with_tails(other, &combine);
        }
        Self {
            head: std::array::from_fn(|index| combine(self.head[index], other.head[index])),
            tail: None,
        }
    }

    #[cold]
    fn zip_with_tails(&self, other: &Self, combine: &dyn Fn(u64, u64) -> u64) -> Self {
        let mut result = self.clone();
        result.update(other, combine);
        result
    }

    #[inline]
    pub(crate) fn update(&mut self, other: &Self, combine: impl Fn(u64, u64) -> u64) {
        for (mine, &theirs) in self.head.iter_mut().zip(&other.head) {
            *mine = combine(*mine, theirs);
        }
        if self.tail.is_some() || other.tail.is_some() {
            self.update_tail(other, &combine);
        }
    }

    #[cold]
    fn update_tail(&mut self, other: &Self, combine: &dyn Fn(u64, u64) -> u64) {
        for index in (INLINE..INLINE + self.tail().len().max(other.tail().len())).rev() {
            self.set(index, combine(self.get(index), other.get(index)));
        }
    }

    #[inline]
    fn tail(&self) -> &[u64] {
        self.tail.as_deref().map_or(&[], Vec::as_slice)
    }

    fn set_in_tail(&mut self, position: usize, amount: u64) {
        let tail = self.tail.get_or_insert_default();
        tail.resize(tail.len().max(position + 1), 0);
        tail[position] = amount;
        tail.truncate(tail.iter().rposition(|&amount| amount > 0).map_or(0, |last| last + 1));
        if tail.is_empty() {
            self.tail = None;
        }
    }
}

/// Wraps rather than panics, so that subtracting what was added always restores a running total.
impl AddAssign<&Resources> for Resources {
    #[inline]
    fn add_assign(&mut self, other: &Self) {
        self.update(other, u64::wrapping_add);
    }
}

/// For taking back what was added. Use [`Resources::saturating_sub`] where the result could be negative.
impl SubAssign<&Resources> for Resources {
    #[inline]
    fn sub_assign(&mut self, other: &Self) {
        self.update(other, u64::wrapping_sub);
    }
}

/// Saturates.
impl Add for &Resources {
    type Output = Resources;

    #[inline]
    fn add(self, other: Self) -> Resources {
        self.zip_with(other, u64::saturating_add)
    }
}

impl FromIterator<u64> for Resources {
    fn from_iter<I: IntoIterator<Item = u64>>(amounts: I) -> Self {
        amounts
            .into_iter()
            .enumerate()
            .fold(Self::ZERO, |resources, (index, amount)| resources.with(index, amount))
    }
}

impl fmt::Debug for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let types = self.iter().last().map_or(0, |(index, _)| index + 1).max(2);
        write!(f, "{:?}", (0..types).map(|index| self.get(index)).collect::<Vec<_>>())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_of_types_behaves_like_a_plain_vector() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let [a, b] = [(); 2]
                .map(|()| (0..9).map(|_| random.u64(0..4).saturating_sub(1)).collect::<Vec<_>>());
            let (left, right): (Resources, Resources) =
                (a.iter().copied().collect(), b.iter().copied().collect());
            let pairs = || a.iter().zip(&b);
            assert_eq!(left.fits_in(&right), pairs().all(|(a, b)| a <= b));
            assert_eq!(left.min(&right), pairs().map(|(a, b)| *a.min(b)).collect());
            assert_eq!(
                left.saturating_sub(&right),
                pairs().map(|(a, b)| a.saturating_sub(*b)).collect()
            );
            let mut sum = &left + &right;
            sum -= &right;
            assert_eq!(sum, left);
            let shares = pairs().filter(|(_, b)| **b > 0).map(|(a, b)| *a as f64 / *b as f64);
            assert_eq!(left.dominant_share(&right), shares.fold(0.0, f64::max));
            assert_eq!(
                left.first_over_limit(&Resources::ZERO, &right),
                pairs().position(|(a, b)| a > b)
            );
        }
    }

    #[test]
    fn a_limit_binds_only_in_the_types_asked_for() {
        let (used, limit) = (Resources::new(4, 9), Resources::new(8, 4));
        assert_eq!(Resources::new(4, 0).first_over_limit(&used, &limit), None);
        assert_eq!(Resources::new(4, 1).first_over_limit(&used, &limit), Some(VCORES));
    }
}
