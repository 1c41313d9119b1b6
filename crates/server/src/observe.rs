//! Hands the engine's figures to the metrics crate: `/metrics`, `/jmx`, `/prom`, OTLP and the trace.

use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use tokio::runtime::Handle;
use tokio::sync::broadcast::error::RecvError;
use warpline_config::PolicyConfig;
use warpline_engine::{Engine, Event, Timing};
use warpline_metrics::{Histogram, MetricsExport, Reading};

use crate::api::reservations;
use crate::auth::Caller;
use crate::error::ApiError;
use crate::shared::{Shared, blocking};
use crate::yarn::filter::Params;
use crate::yarn::utilised;

const PROMETHEUS_TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";
const EXPORT_PATIENCE: Duration = Duration::from_secs(2);

pub(crate) fn routes() -> Router<Shared> {
    Router::new().route("/metrics", get(metrics)).route("/jmx", get(jmx)).route("/prom", get(prom))
}

async fn reading(shared: &Shared) -> Result<Reading, ApiError> {
    let (snapshot, stats, rates) =
        (shared.snapshot().await?, shared.engine.stats(), shared.trend.rates());
    let utilised = utilised(&shared.engine, &snapshot);
    let mut reading = Reading::new(snapshot);
    reading.host = warpline_node::host_name();
    reading.started = shared.engine.cluster_timestamp();
    let config = shared.engine.config();
    reading.max_queues = config.server.max_queue_metrics;
    if let PolicyConfig::Fair(settings) = &config.policy {
        reading.fair_order = Some(settings.default_order);
    }
    reading.reservations = reservations::figures(shared).await?;
    reading.utilised = utilised;
    reading.grants_per_second = rates.grants_per_second;
    (reading.busy, reading.peak_busy) = (rates.busy, rates.peak_busy);
    (reading.step, reading.lag, reading.sync) =
        (histogram(&stats.step), histogram(&stats.lag), histogram(&stats.sync));
    (reading.update, reading.analysis) = (histogram(&stats.update), histogram(&stats.analysis));
    reading.snapshot_time = histogram(&stats.snapshot);
    reading.queued_commands = stats.queued as u64;
    (reading.reloads, reading.reload_failures) = (stats.reloads, stats.reload_failures);
    (reading.last_reload_failed, reading.config_version) =
        (stats.last_reload_failed, stats.config_version);
    reading.free_bytes = stats.free_bytes;
    Ok(reading)
}

/// For the forms that have figures by user.
async fn reading_for(shared: &Shared, caller: &Caller) -> Result<Reading, ApiError> {
    let mut reading = reading(shared).await?;
    reading.only_user = shared.engine.only_user_shown(caller);
    Ok(reading)
}

fn histogram(timing: &Timing) -> Histogram {
    Histogram { count: timing.count, total: timing.sum, buckets: timing.buckets().collect() }
}

async fn metrics(State(shared): State<Shared>) -> Result<Response, ApiError> {
    let reading = reading(&shared).await?;
    let text = blocking(move || reading.prometheus_text()).await?;
    Ok(([(header::CONTENT_TYPE, PROMETHEUS_TEXT)], text).into_response())
}

async fn prom(State(shared): State<Shared>, caller: Caller) -> Result<Response, ApiError> {
    let reading = reading_for(&shared, &caller).await?;
    let text = blocking(move || reading.hadoop_prometheus_text()).await?;
    Ok(([(header::CONTENT_TYPE, PROMETHEUS_TEXT)], text).into_response())
}

async fn jmx(
    State(shared): State<Shared>,
    caller: Caller,
    params: Params,
) -> Result<Response, ApiError> {
    let reading = reading_for(&shared, &caller).await?;
    let json = blocking(move || match params.one("get") {
        Some(get) => {
            let (name, attribute) = get
                .split_once("::")
                .ok_or_else(|| ApiError::invalid("get: give BEAN::ATTRIBUTE"))?;
            reading.jmx(name, Some(attribute)).map_err(ApiError::invalid)
        }
        None => reading.jmx(params.one("qry").unwrap_or("*:*"), None).map_err(ApiError::invalid),
    });
    Ok(([(header::CONTENT_TYPE, "application/json; charset=utf-8")], json.await??).into_response())
}

/// Starts the OTLP export of metrics, if the environment asks for it.
pub(crate) async fn start_export(shared: &Shared) -> anyhow::Result<Option<MetricsExport>> {
    let (shared, runtime) = (shared.clone(), Handle::current());
    let read = move || runtime.block_on(reading(&shared)).ok();
    Ok(tokio::task::spawn_blocking(|| MetricsExport::start(read)).await??)
}

/// Sends the last figures, but does not let a collector that is down hold up the shutdown.
pub(crate) async fn stop_export(export: Option<MetricsExport>) {
    let (done, sent) = tokio::sync::oneshot::channel::<()>();
    std::thread::spawn(move || drop((export, done)));
    let _ = tokio::time::timeout(EXPORT_PATIENCE, sent).await;
}

/// Traces each application from its submission to its first container.
pub(crate) fn trace_applications(engine: &Engine) -> impl Future<Output = ()> + use<> {
    let mut events = engine.subscribe();
    async move {
        loop {
            match events.recv().await {
                Ok(Event::FirstContainer(record)) => {
                    warpline_metrics::trace_first_container(&record)
                }
                Ok(_) | Err(RecvError::Lagged(_)) => {}
                Err(RecvError::Closed) => return,
            }
        }
    }
}
