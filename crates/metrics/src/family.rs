//! Named, labelled figures, before they are given a form.

use smallvec::SmallVec;

use crate::Histogram;

pub(crate) type Label<'a> = (&'static str, &'a str);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Counter,
    Gauge,
    Summary,
    Histogram,
}

pub(crate) struct Family<'a> {
    pub(crate) name: &'static str,
    pub(crate) help: &'static str,
    pub(crate) kind: Kind,
    pub(crate) series: Vec<(SmallVec<[Label<'a>; 3]>, Value)>,
}

pub(crate) enum Value {
    Number(f64),
    Summary { count: u64, sum: f64, quantiles: Vec<(f64, f64)> },
    Histogram(Histogram),
}

impl<'a> Family<'a> {
    pub(crate) fn new(kind: Kind, name: &'static str, help: &'static str) -> Self {
        Self { name, help, kind, series: Vec::new() }
    }

    pub(crate) fn add(&mut self, labels: &[Label<'a>], value: impl Into<Value>) {
        self.series.push((labels.into(), value.into()));
    }
}

impl Kind {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Counter => "counter",
            Self::Gauge => "gauge",
            Self::Summary => "summary",
            Self::Histogram => "histogram",
        }
    }
}

impl Value {
    /// Its samples as Prometheus has them: the end of each one's name, a further label, and the figure.
    pub(crate) fn samples(&self, mut take: impl FnMut(&'static str, Option<Label<'_>>, f64)) {
        let (count, sum) = match self {
            Self::Number(number) => return take("", None, *number),
            Self::Summary { count, sum, quantiles } => {
                for (fraction, value) in quantiles {
                    take("", Some(("quantile", &fraction.to_string())), *value);
                }
                (*count, *sum)
            }
            Self::Histogram(samples) => {
                for (bound, count) in samples.buckets() {
                    take("_bucket", Some(("le", &bound.as_secs_f64().to_string())), count as f64);
                }
                take("_bucket", Some(("le", "+Inf")), samples.count as f64);
                (samples.count, samples.total.as_secs_f64())
            }
        };
        take("_sum", None, sum);
        take("_count", None, count as f64);
    }
}

impl From<f64> for Value {
    fn from(number: f64) -> Self {
        Self::Number(number)
    }
}

impl From<u64> for Value {
    fn from(number: u64) -> Self {
        Self::Number(number as f64)
    }
}
