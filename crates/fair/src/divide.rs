//! Weighted max-min fairness in one resource type.

/// One of those who share an amount.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Claimant {
    pub(crate) weight: f64,
    pub(crate) min: u64,
    pub(crate) max: u64,
}

impl Claimant {
    fn share_at(&self, level: f64) -> u64 {
        ((self.weight * level) as u64).max(self.min).min(self.max)
    }
}

pub(crate) type Divide = fn(u64, &[Claimant]) -> Vec<u64>;

/// Gives each claimant its weight times a common level, within its bounds, at the lowest level that uses up `amount`.
///
/// As in YARN, shares are whole numbers and equal claimants get equal shares, so the sum can pass `amount`
/// by rounding. Minimums are honoured even when they do not fit.
pub(crate) fn divide(amount: u64, claimants: &[Claimant]) -> Vec<u64> {
    let [_, level] = levels(amount, claimants);
    claimants.iter().map(|claimant| claimant.share_at(level)).collect()
}

/// As [`divide`], but the shares never add up to more than `amount`. Minimums that do not fit are scaled down together.
pub(crate) fn divide_within(amount: u64, claimants: &[Claimant]) -> Vec<u64> {
    let minimums: u128 = claimants.iter().map(|it| u128::from(it.share_at(0.0))).sum();
    if minimums > amount.into() {
        let scaled = |it: &Claimant| u128::from(it.share_at(0.0)) * u128::from(amount) / minimums;
        return claimants.iter().map(|it| scaled(it) as u64).collect();
    }
    let [level, _] = levels(amount, claimants);
    claimants.iter().map(|claimant| claimant.share_at(level)).collect()
}

/// The highest level that takes no more than `amount`, and the lowest that takes no less.
fn levels(amount: u64, claimants: &[Claimant]) -> [f64; 2] {
    let taken_at = |level: f64| {
        claimants.iter().fold(0u64, |sum, claimant| sum.saturating_add(claimant.share_at(level)))
    };
    let weights: f64 = claimants.iter().map(|claimant| claimant.weight).sum();
    let amount = amount.min(taken_at(f64::MAX));
    if taken_at(0.0) >= amount {
        return [0.0; 2];
    }
    // Where no bound binds the answer lies between these two, and the search is short.
    let (even, rounded) =
        (amount as f64 / weights, (amount as f64 + claimants.len() as f64) / weights);
    let mut low = if taken_at(even) < amount { even } else { 0.0 };
    let mut high = rounded.clamp(f64::MIN_POSITIVE, f64::MAX);
    while taken_at(high) < amount {
        (low, high) = (high, (high * 2.0).min(f64::MAX));
    }
    loop {
        let middle = low.midpoint(high);
        if middle <= low || middle >= high || (high - low) * weights < 1e-3 {
            return [if taken_at(high) == amount { high } else { low }, high];
        }
        match taken_at(middle) {
            taken if taken == amount => return [middle; 2],
            taken if taken < amount => low = middle,
            _ => high = middle,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ANY: u64 = 1 << 62;

    fn check(name: &str, amount: u64, claimants: &[(f64, u64, u64)], expected: &[u64]) {
        let claimants: Vec<_> =
            claimants.iter().map(|&(weight, min, max)| Claimant { weight, min, max }).collect();
        assert_eq!(divide(amount, &claimants), expected, "{name}");
    }

    #[test]
    fn shares_follow_weights_within_bounds() {
        check("weights", 8, &[(3.0, 0, ANY), (1.0, 0, ANY)], &[6, 2]);
        check("equals stay equal", 655_360, &[(1.0, 0, ANY); 3], &[218_454; 3]);
        check("a minimum", 100, &[(9.0, 0, ANY), (1.0, 40, ANY)], &[60, 40]);
        check("a maximum", 100, &[(9.0, 0, 10), (1.0, 0, ANY), (2.0, 0, ANY)], &[10, 30, 60]);
        check("all at their maximum", 100, &[(1.0, 0, 10), (1.0, 0, 20)], &[10, 20]);
        check("no weight", 100, &[(0.0, 0, ANY), (0.0, 30, ANY), (1.0, 0, ANY)], &[0, 30, 70]);
        check("no weights at all", 100, &[(0.0, 0, ANY); 2], &[0, 0]);
        check("nothing to share", 0, &[(1.0, 0, ANY)], &[0]);
        check("nobody to share it", 100, &[], &[]);
    }

    #[test]
    fn whole_shares_never_add_up_to_more_than_there_is_and_lack_less_than_one_each() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let claimant = |_| Claimant {
                weight: random.u8(1..5).into(),
                min: random.u64(..6).saturating_sub(3),
                max: ANY,
            };
            let claimants: Vec<_> = (0..7).map(claimant).collect();
            let (amount, claimants) = (random.u64(..20), &claimants[random.usize(..7)..]);
            let sum: u64 = divide_within(amount, claimants).iter().sum();
            assert!(
                sum <= amount && amount - sum < claimants.len() as u64,
                "{amount} {claimants:?}"
            );
        }
    }

    #[test]
    fn extreme_figures_end_the_search() {
        check("huge minimums", 100, &[(1.0, ANY, ANY); 5], &[ANY; 5]);
        check("a tiny weight", 100, &[(1e-300, 0, ANY), (1.0, 0, 10)], &[90, 10]);
        check("huge weights", 100, &[(f64::MAX, 0, 50); 2], &[50, 50]);
    }
}
