//! The OTLP export of metrics, which lasts as long as the process.

use std::time::Duration;

use tokio::runtime::Handle;
use warpline_metrics::MetricsExport;
use warpline_service::Service;

const EXPORT_PATIENCE: Duration = Duration::from_secs(2);

/// Starts the OTLP export of metrics, if the environment asks for it.
pub(crate) async fn start(service: Service) -> anyhow::Result<Option<MetricsExport>> {
    let runtime = Handle::current();
    let read = move || match service.active() {
        Some(active) => runtime.block_on(active.reading()).ok(),
        None => Some(service.pair()?.reading()),
    };
    Ok(tokio::task::spawn_blocking(|| MetricsExport::start(read)).await??)
}

/// Sends the last figures, but does not let a collector that is down hold up the shutdown.
pub(crate) async fn stop(export: Option<MetricsExport>) {
    let (done, sent) = tokio::sync::oneshot::channel::<()>();
    std::thread::spawn(move || drop((export, done)));
    let _ = tokio::time::timeout(EXPORT_PATIENCE, sent).await;
}
