//! The export of metrics through OpenTelemetry, under the same names as at `/metrics`.
//!
//! Observable instruments are counters or gauges, so a summary goes as the series that Prometheus makes of it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use opentelemetry::KeyValue;
use opentelemetry::metrics::{AsyncInstrument, MeterProvider};
use opentelemetry_otlp::MetricExporter;
use opentelemetry_sdk::metrics::{Instrument, SdkMeterProvider, Stream};

use crate::family::{Family, Kind};
use crate::telemetry::{is_exported, resource};
use crate::{Reading, SetupError, catalogue, timings};

/// Series of one instrument: room for six of each of 10,000 queues. The default of 2,000 would fold the rest into one.
const MAX_QUEUE_SERIES: usize = 65_536;

type Points = HashMap<String, Vec<(f64, Vec<KeyValue>)>>;

/// Exports at the interval that the environment sets, and once more when dropped.
pub struct MetricsExport {
    _provider: SdkMeterProvider,
}

impl MetricsExport {
    /// `None` unless the `OTEL_*` variables ask for an export. `read` is called on the exporter's own thread.
    pub fn start(
        read: impl Fn() -> Option<Reading> + Send + Sync + 'static,
    ) -> Result<Option<Self>, SetupError> {
        if !is_exported("METRICS")? {
            return Ok(None);
        }
        let per_queue = |instrument: &Instrument| {
            let stream = Stream::builder().with_cardinality_limit(MAX_QUEUE_SERIES);
            instrument.name().starts_with("warpline_queue_").then(|| stream.build().ok())?
        };
        let exporter = MetricExporter::builder().with_http().build()?;
        let provider = SdkMeterProvider::builder()
            .with_resource(resource())
            .with_periodic_exporter(exporter)
            .with_view(per_queue)
            .build();

        let (meter, read, latest) =
            (provider.meter("warpline"), Arc::new(read), Arc::new(Mutex::new(None::<Points>)));
        timings::export_through(&meter);
        for family in catalogue::families(&Reading::default()) {
            for &(suffix, is_counter) in parts(family.kind) {
                let name = format!("{}{suffix}", family.name);
                let (key, read, latest) = (name.clone(), read.clone(), latest.clone());
                // Each instrument takes its points out. The first to find its own gone begins the next round.
                let observe = move |instrument: &dyn AsyncInstrument<f64>| {
                    let mut latest = latest.lock().unwrap_or_else(PoisonError::into_inner);
                    if latest.as_ref().is_none_or(|points| !points.contains_key(&key)) {
                        *latest = read().map(|reading| points(&reading));
                    }
                    for (value, attributes) in
                        latest.as_mut().and_then(|points| points.remove(&key)).unwrap_or_default()
                    {
                        instrument.observe(value, &attributes);
                    }
                };
                if is_counter {
                    meter
                        .f64_observable_counter(name)
                        .with_description(family.help)
                        .with_callback(observe)
                        .build();
                } else {
                    meter
                        .f64_observable_gauge(name)
                        .with_description(family.help)
                        .with_callback(observe)
                        .build();
                }
            }
        }
        Ok(Some(Self { _provider: provider }))
    }
}

/// The observable instruments of a family: the end of each one's name, and whether it only grows.
fn parts(kind: Kind) -> &'static [(&'static str, bool)] {
    match kind {
        Kind::Counter => &[("", true)],
        Kind::Summary => &[("", false), ("_count", true), ("_sum", true)],
        Kind::Histogram => &[],
        Kind::Gauge => &[("", false)],
    }
}

fn points(reading: &Reading) -> Points {
    let mut points = Points::new();
    for Family { name, kind, series, .. } in catalogue::families(reading) {
        let mut by_part: HashMap<_, _> =
            parts(kind).iter().map(|&(suffix, _)| (suffix, Vec::new())).collect();
        for (labels, value) in series {
            value.samples(|suffix, more, figure| {
                let labels = labels.iter().copied().chain(more);
                let attributes = labels.map(|(key, value)| KeyValue::new(key, value.to_owned()));
                by_part.entry(suffix).and_modify(|part| part.push((figure, attributes.collect())));
            });
        }
        points.extend(by_part.into_iter().map(|(suffix, part)| (format!("{name}{suffix}"), part)));
    }
    points
}
