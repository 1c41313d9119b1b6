//! What a standby serves itself. Its figures of the cluster would be wrong, so it has none.

use std::sync::Arc;

use axum::http::header;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Extension, Router};
use warpline_service::Pair;

use crate::observe::PROMETHEUS_TEXT;
use crate::yarn::{Format, cluster_info};

pub fn standby_routes() -> Router {
    Router::new()
        .route("/ws/v1/cluster", get(info))
        .route("/ws/v1/cluster/info", get(info))
        .route("/metrics", get(metrics))
        .route(
            "/jmx",
            get(([(header::CONTENT_TYPE, "application/json; charset=utf-8")], r#"{"beans":[]}"#)),
        )
        .route("/prom", get(([(header::CONTENT_TYPE, PROMETHEUS_TEXT)], "")))
}

async fn info(Extension(pair): Extension<Arc<Pair>>, format: Format) -> Response {
    cluster_info(pair.started, "STANDBY", Some(&pair), format)
}

async fn metrics(Extension(pair): Extension<Arc<Pair>>) -> Response {
    ([(header::CONTENT_TYPE, PROMETHEUS_TEXT)], pair.reading().prometheus_text()).into_response()
}
