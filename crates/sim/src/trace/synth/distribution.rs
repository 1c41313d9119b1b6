//! The distributions that a SYNTH file can name.

use std::f64::consts::TAU;

use fastrand::Rng;

use crate::input::Object;

/// Choices, each as likely as its weight makes it.
pub(super) struct Weighted<T> {
    /// Each choice after the sum of the weights up to and including its own.
    choices: Vec<(f64, T)>,
}

impl<T> Weighted<T> {
    pub(super) fn new(name: &str, mut choices: Vec<(f64, T)>) -> Result<Self, String> {
        if choices.iter().any(|(weight, _)| *weight < 0.0) {
            return Err(format!("{name} has a negative weight"));
        }
        choices.retain(|(weight, _)| *weight > 0.0);
        if choices.is_empty() {
            return Err(format!("{name} needs an entry with a weight above 0"));
        }
        let mut sum = 0.0;
        for (weight, _) in &mut choices {
            sum += *weight;
            *weight = sum;
        }
        Ok(Self { choices })
    }

    /// The objects listed under `list`, each weighted by its own field `weight`.
    pub(super) fn read(
        parent: Object<'_>,
        list: &str,
        weight: &str,
        read: impl Fn(Object<'_>) -> Result<T, String>,
    ) -> Result<Self, String> {
        let choice = |object: Object| Ok((object.real(weight)?.unwrap_or(1.0), read(object)?));
        Self::new(
            list,
            parent.objects(list)?.into_iter().map(choice).collect::<Result<_, String>>()?,
        )
    }

    pub(super) fn pick(&self, rng: &mut Rng) -> &T {
        let last = self.choices.len() - 1;
        let point = rng.f64() * self.choices[last].0;
        &self.choices[self.choices.partition_point(|(sum, _)| *sum <= point).min(last)].1
    }
}

pub(super) enum Distribution {
    Constant(f64),
    Normal { mean: f64, deviation: f64 },
    LogNormal { mean: f64, deviation: f64 },
    Discrete(Weighted<f64>),
}

impl Default for Distribution {
    fn default() -> Self {
        Self::Constant(0.0)
    }
}

impl Distribution {
    /// A bare number, `{val, std, dist}`, or `{discrete, weights}`.
    pub(super) fn read(parent: Object<'_>, key: &str) -> Result<Option<Self>, String> {
        let Ok(Some(object)) = parent.object(key) else {
            return parent.real(key)?.map(|value| Self::around(key, value, 0.0)).transpose();
        };
        if object.has("discrete") {
            let (values, mut weights) = (object.reals("discrete")?, object.reals("weights")?);
            if weights.is_empty() {
                weights = vec![1.0; values.len()];
            } else if weights.len() != values.len() {
                return Err(format!("{key} needs one weight for each of its discrete values"));
            }
            return Ok(Some(Self::Discrete(Weighted::new(
                key,
                weights.into_iter().zip(values).collect(),
            )?)));
        }
        let mean =
            object.real("val")?.ok_or_else(|| format!("{key} has neither val nor discrete"))?;
        let deviation = object.real("std")?.unwrap_or(0.0);
        let log_normal = Self::around(key, mean, deviation)?;
        match object.text("dist").map(|name| name.to_uppercase()).as_deref() {
            None | Some("LOGNORM") => Ok(Some(log_normal)),
            Some("NORM") => Ok(Some(Self::Normal { mean, deviation })),
            Some(other) => Err(format!("{key}: dist is {other}, not LOGNORM or NORM")),
        }
    }

    /// The keys `STEM_avg` and `STEM_stddev`.
    pub(super) fn read_pair(object: Object<'_>, stem: &str) -> Result<Self, String> {
        let part =
            |suffix| object.real(&format!("{stem}_{suffix}")).map(|value| value.unwrap_or(0.0));
        Self::around(stem, part("avg")?, part("stddev")?)
    }

    fn around(name: &str, mean: f64, deviation: f64) -> Result<Self, String> {
        if mean < 0.0 || deviation < 0.0 {
            Err(format!("{name} cannot be negative"))
        } else if mean == 0.0 || deviation == 0.0 {
            Ok(Self::Constant(mean))
        } else {
            Ok(Self::LogNormal { mean, deviation })
        }
    }

    pub(super) fn is_constant(&self) -> bool {
        matches!(self, Self::Constant(_))
    }

    pub(super) fn draw(&self, rng: &mut Rng) -> f64 {
        let value = match *self {
            Self::Constant(value) => value,
            Self::Normal { mean, deviation } => mean + deviation * standard_normal(rng),
            Self::LogNormal { mean, deviation } => {
                let variance = (deviation / mean).powi(2).ln_1p();
                mean * (variance.sqrt() * standard_normal(rng) - variance / 2.0).exp()
            }
            Self::Discrete(ref values) => *values.pick(rng),
        };
        value.max(0.0)
    }

    pub(super) fn draw_whole(&self, rng: &mut Rng) -> u64 {
        self.draw(rng).round() as u64
    }
}

/// The Box-Muller transform.
fn standard_normal(rng: &mut Rng) -> f64 {
    (-2.0 * (1.0 - rng.f64()).ln()).sqrt() * (TAU * rng.f64()).cos()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_normal_has_the_mean_and_deviation_it_is_given() {
        let (distribution, mut rng) =
            (Distribution::around("x", 100.0, 40.0).unwrap(), Rng::with_seed(1));
        let draws: Vec<f64> = (0..20_000).map(|_| distribution.draw(&mut rng)).collect();
        let mean = draws.iter().sum::<f64>() / 20_000.0;
        let deviation = (draws.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / 20_000.0).sqrt();
        assert!((mean - 100.0).abs() < 1.5 && (deviation - 40.0).abs() < 1.5, "{mean} {deviation}");
    }
}
