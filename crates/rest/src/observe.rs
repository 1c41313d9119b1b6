//! What monitors read: `/metrics`, `/jmx`, `/prom`, and readiness.

use axum::Router;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use warpline_http::{ApiError, By, Result, Serving};
use warpline_metrics::Reading;
use warpline_service::{Caller, blocking};

use crate::yarn::filter::Params;

pub(crate) const PROMETHEUS_TEXT: &str = "text/plain; version=0.0.4; charset=utf-8";

pub(crate) fn routes() -> Router {
    Router::new().route("/metrics", get(metrics)).route("/jmx", get(jmx)).route("/prom", get(prom))
}

/// For the forms that have figures by user.
async fn reading_for(caller: &Caller) -> Result<Reading> {
    let mut reading = caller.reading().await?;
    reading.only_user = caller.only_user_shown();
    Ok(reading)
}

async fn metrics(Serving(active): Serving) -> Result<Response> {
    let reading = active.reading().await?;
    let text = blocking(move || reading.prometheus_text()).await?;
    Ok(([(header::CONTENT_TYPE, PROMETHEUS_TEXT)], text).into_response())
}

async fn prom(By(caller): By) -> Result<Response> {
    let reading = reading_for(&caller).await?;
    let text = blocking(move || reading.hadoop_prometheus_text()).await?;
    Ok(([(header::CONTENT_TYPE, PROMETHEUS_TEXT)], text).into_response())
}

async fn jmx(By(caller): By, params: Params) -> Result<Response> {
    let reading = reading_for(&caller).await?;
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

/// Ready means that the scheduler answers, and grants.
pub async fn ready(Serving(active): Serving) -> Result<&'static str> {
    let not_ready = |cause: String| Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, cause));
    // Asked first, since the scheduler's answer would wait for that disk too.
    if let Some(wait) = active.stats().stalled {
        return not_ready(format!(
            "the disk, or in a pair ZooKeeper, has not synced for {} s",
            wait.as_secs()
        ));
    }
    active.cluster().await?;
    if active.is_recovering() {
        return not_ready("nodes are reporting their containers after a restart".into());
    }
    Ok("ready\n")
}
