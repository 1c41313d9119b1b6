//! Named, labelled figures, before they are given a form.

use std::borrow::Cow;

use prometheus::TextEncoder;
use prometheus::proto::{self, MetricFamily, MetricType};

use crate::Histogram;

pub(crate) type Label<'a> = (&'static str, &'a str);

pub(crate) struct Family<'a> {
    pub(crate) name: Cow<'static, str>,
    pub(crate) help: Cow<'static, str>,
    pub(crate) kind: MetricType,
    pub(crate) series: Vec<(Vec<Label<'a>>, Value)>,
}

pub(crate) enum Value {
    Number(f64),
    Summary { count: u64, sum: f64, quantiles: Vec<(f64, f64)> },
    Histogram(Histogram),
}

impl<'a> Family<'a> {
    pub(crate) fn new(
        kind: MetricType,
        name: impl Into<Cow<'static, str>>,
        help: impl Into<Cow<'static, str>>,
    ) -> Self {
        Self { name: name.into(), help: help.into(), kind, series: Vec::new() }
    }

    pub(crate) fn add(&mut self, labels: &[Label<'a>], value: impl Into<Value>) {
        self.series.push((labels.to_vec(), value.into()));
    }

    fn into_proto(self) -> MetricFamily {
        let mut family = MetricFamily::default();
        family.set_name(self.name.into());
        family.set_help(self.help.into());
        family.set_field_type(self.kind);
        family.set_metric(
            self.series
                .into_iter()
                .map(|(labels, value)| metric(self.kind, &labels, value))
                .collect(),
        );
        family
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

fn metric(kind: MetricType, labels: &[Label<'_>], value: Value) -> proto::Metric {
    fn made<T: Default>(fill: impl FnOnce(&mut T)) -> T {
        let mut made = T::default();
        fill(&mut made);
        made
    }
    let pairs = labels.iter().map(|&(name, value)| {
        made(|pair: &mut proto::LabelPair| {
            pair.set_name(name.into());
            pair.set_value(value.into());
        })
    });
    let mut metric = proto::Metric::from_label(pairs.collect());
    match value {
        Value::Number(number) if kind == MetricType::COUNTER => {
            metric.set_counter(made(|counter: &mut proto::Counter| counter.set_value(number)));
        }
        Value::Number(number) => {
            metric.set_gauge(made(|gauge: &mut proto::Gauge| gauge.set_value(number)))
        }
        Value::Summary { count, sum, quantiles } => {
            metric.set_summary(made(|summary: &mut proto::Summary| {
                summary.set_sample_count(count);
                summary.set_sample_sum(sum);
                let quantiles = quantiles.into_iter().map(|(fraction, value)| {
                    made(|quantile: &mut proto::Quantile| {
                        quantile.set_quantile(fraction);
                        quantile.set_value(value);
                    })
                });
                summary.set_quantile(quantiles.collect());
            }))
        }
        Value::Histogram(samples) => {
            metric.set_histogram(made(|histogram: &mut proto::Histogram| {
                histogram.set_sample_count(samples.count);
                histogram.set_sample_sum(samples.total.as_secs_f64());
                let buckets = samples.buckets.iter().map(|&(bound, count)| {
                    made(|bucket: &mut proto::Bucket| {
                        bucket.set_upper_bound(bound.as_secs_f64());
                        bucket.set_cumulative_count(count);
                    })
                });
                histogram.set_bucket(buckets.collect());
            }))
        }
    }
    metric
}

pub(crate) fn to_text(families: Vec<Family<'_>>) -> String {
    let mut text = String::new();
    for family in families.into_iter().filter(|family| !family.series.is_empty()) {
        let encoded = TextEncoder.encode_utf8(&[family.into_proto()], &mut text);
        encoded.expect("a family with a name and series can be written to a string");
    }
    text
}
