//! The process's logs, and its export of traces.

use std::env;
use std::io::{IsTerminal, stderr};
use std::time::Duration;

use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{ExporterBuildError, SpanExporter};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing_subscriber::filter::{EnvFilter, LevelFilter};
use tracing_subscriber::layer::{Layer, SubscriberExt};
use tracing_subscriber::util::{SubscriberInitExt, TryInitError};

const FLUSH_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LogFormat {
    #[default]
    Text,
    /// One object to a line.
    Json,
}

#[derive(Debug, thiserror::Error)]
pub enum SetupError {
    #[error(
        "{variable} is {protocol:?}, but only http/protobuf is spoken; collectors take it on port 4318"
    )]
    Protocol { variable: String, protocol: String },
    #[error("cannot set up the OTLP export: {0}")]
    Exporter(#[from] ExporterBuildError),
    #[error("cannot set up logging: {0}")]
    Logging(#[from] TryInitError),
}

/// Logs go to standard error, filtered by `RUST_LOG`. Dropping this sends the last spans.
pub struct Telemetry {
    traces: Option<SdkTracerProvider>,
}

impl Telemetry {
    /// Call it once, outside any async runtime.
    pub fn start(format: LogFormat) -> Result<Self, SetupError> {
        let traces = if is_exported("TRACES")? {
            let exporter = SpanExporter::builder().with_http().build()?;
            let provider = SdkTracerProvider::builder()
                .with_resource(resource())
                .with_batch_exporter(exporter)
                .build();
            opentelemetry::global::set_tracer_provider(provider.clone());
            Some(provider)
        } else {
            None
        };
        let spans = traces.as_ref().map(|provider| {
            tracing_opentelemetry::layer().with_tracer(provider.tracer("warpline"))
        });
        let lines = tracing_subscriber::fmt::layer().with_writer(stderr);
        let lines = match format {
            LogFormat::Text => lines.with_ansi(stderr().is_terminal()).with_target(false).boxed(),
            LogFormat::Json => lines.json().flatten_event(true).boxed(),
        };
        let filter =
            EnvFilter::builder().with_default_directive(LevelFilter::INFO.into()).from_env_lossy();
        // That client logs each of its many tries to connect, and a member says what comes of them.
        let is_named = filter.to_string().contains("zookeeper_client");
        let quiet = "zookeeper_client=error".parse().ok().filter(|_| !is_named);
        let filter = quiet.into_iter().fold(filter, EnvFilter::add_directive);
        tracing_subscriber::registry().with(filter).with(lines).with(spans).try_init()?;
        Ok(Self { traces })
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        if let Some(Err(error)) =
            self.traces.take().map(|provider| provider.shutdown_with_timeout(FLUSH_PATIENCE))
        {
            tracing::warn!("the last traces were not exported: {error}");
        }
    }
}

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_lowercase()).filter(|value| !value.is_empty())
}

/// Whether the standard variables ask for `signal`, which is `METRICS` or `TRACES`, to be sent. Without any, nothing is.
pub(crate) fn is_exported(signal: &str) -> Result<bool, SetupError> {
    let setting = |key: &str| {
        let names =
            [format!("OTEL_EXPORTER_OTLP_{signal}_{key}"), format!("OTEL_EXPORTER_OTLP_{key}")];
        names.into_iter().find_map(|name| variable(&name).map(|value| (name, value)))
    };
    let asked = match variable(&format!("OTEL_{signal}_EXPORTER")) {
        Some(exporters) => exporters.split(',').any(|exporter| exporter.trim() == "otlp"),
        None => setting("ENDPOINT").is_some(),
    };
    if !asked || variable("OTEL_SDK_DISABLED").is_some_and(|disabled| disabled == "true") {
        return Ok(false);
    }
    match setting("PROTOCOL") {
        Some((variable, protocol)) if protocol != "http/protobuf" => {
            Err(SetupError::Protocol { variable, protocol })
        }
        _ => Ok(true),
    }
}

pub(crate) fn resource() -> Resource {
    let from_environment = Resource::builder().build();
    let name = from_environment.get(&"service.name".into());
    if name.is_some_and(|name| !name.as_str().starts_with("unknown_service")) {
        return from_environment;
    }
    Resource::builder().with_service_name("warpline").build()
}
