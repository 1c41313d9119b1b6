//! Summaries whose size does not grow with the length of a run.

use hdrhistogram::Histogram;
use warpline_core::Millis;

/// Durations, with an exact mean and maximum, and quantiles within 1%.
#[derive(Clone)]
pub(crate) struct Durations {
    histogram: Histogram<u64>,
    sum: u128,
    max: Millis,
}

impl Default for Durations {
    fn default() -> Self {
        Self { histogram: Histogram::new(2).expect("two digits are allowed"), sum: 0, max: 0 }
    }
}

impl Durations {
    pub(crate) fn record(&mut self, millis: Millis) {
        self.histogram.record(millis).expect("the histogram grows as needed");
        self.sum += u128::from(millis);
        self.max = self.max.max(millis);
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        self.histogram.add(&other.histogram).expect("the histogram grows as needed");
        self.sum += other.sum;
        self.max = self.max.max(other.max);
    }

    pub(crate) fn count(&self) -> u64 {
        self.histogram.len()
    }

    pub(crate) fn mean_seconds(&self) -> Option<f64> {
        (self.count() > 0).then(|| self.sum as f64 / self.count() as f64 / 1000.0)
    }

    pub(crate) fn quantile_seconds(&self, fraction: f64) -> Option<f64> {
        (self.count() > 0)
            .then(|| self.histogram.value_at_quantile(fraction).min(self.max) as f64 / 1000.0)
    }
}

/// An amount over time, in equal periods that double in length as the run goes on.
#[derive(Clone, Default)]
pub(crate) struct Timeline {
    /// A period is 2 to the power of this many milliseconds.
    shift: u32,
    /// The amount times the milliseconds for which it held, in each period.
    areas: Vec<f64>,
}

impl Timeline {
    const MOST_PERIODS: u64 = 256;

    pub(crate) fn add(&mut self, mut from: Millis, until: Millis, amount: u64) {
        self.cover(until);
        while from < until {
            let period = from >> self.shift;
            let end = until.min((period + 1) << self.shift);
            self.areas[period as usize] += (end - from) as f64 * amount as f64;
            from = end;
        }
    }

    pub(crate) fn merge(&mut self, other: &Self) {
        // This makes its periods at least as long as the other's.
        self.cover((other.areas.len().saturating_sub(1) as Millis) << other.shift);
        for (period, area) in other.areas.iter().enumerate() {
            self.areas[period >> (self.shift - other.shift)] += area;
        }
    }

    /// The mean amount in each period up to `end`. Timelines with the same end have the same periods.
    pub(crate) fn means(&self, end: Millis) -> Vec<(Millis, f64)> {
        let mut whole = self.clone();
        whole.cover(end);
        let starts = (0..end).step_by(1 << whole.shift);
        let mean = |(start, area): (Millis, &f64)| {
            (start, area / (end - start).min(1 << whole.shift) as f64)
        };
        starts.zip(&whole.areas).map(mean).collect()
    }

    fn cover(&mut self, until: Millis) {
        while until >> self.shift >= Self::MOST_PERIODS {
            self.shift += 1;
            self.areas = self.areas.chunks(2).map(|pair| pair.iter().sum()).collect();
        }
        let periods = (until >> self.shift) as usize + 1;
        if self.areas.len() < periods {
            self.areas.resize(periods, 0.0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn timelines_of_any_lengths_add_up() {
        for ends in [[100, 5000], [5000, 100], [256, 255], [0, 512]] {
            let (mut merged, mut whole) = <(Timeline, Timeline)>::default();
            for end in ends {
                let mut part = Timeline::default();
                part.add(0, end, 3);
                merged.merge(&part);
                whole.add(0, end, 3);
            }
            assert_eq!(merged.means(5000), whole.means(5000), "{ends:?}");
        }
    }

    #[test]
    fn a_timeline_keeps_its_area_as_its_periods_grow() {
        let mut timeline = Timeline::default();
        timeline.add(0, 100, 4);
        timeline.add(100, 1001, 2);
        let means = timeline.means(1001);
        assert_eq!(
            (means.len(), means[0], means[25], means[250]),
            (251, (0, 4.0), (100, 2.0), (1000, 2.0))
        );
    }
}
