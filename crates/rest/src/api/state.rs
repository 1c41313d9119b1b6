//! Checking and backing up the store of a running server.

use axum::Json;
use axum::body::Body;
use axum::http::header;
use axum::response::IntoResponse;
use tokio_util::io::ReaderStream;
use warpline_http::{ApiError, By, Result};
use warpline_service::reports::stored_state;
use warpline_wire::StoredState;

/// Reads every stored record and checks it. Changes wait while the checksums are compared.
#[utoipa::path(post, path = "/api/v1/state/verify", tag = "state",
    responses((status = OK, description = "What the store holds", body = StoredState)))]
pub(super) async fn verify_state(By(caller): By) -> Result<Json<StoredState>> {
    Ok(Json(stored_state(caller.verify_state().await?)))
}

/// Makes a backup as of one moment. It holds keys, and the environments of live jobs.
#[utoipa::path(post, path = "/api/v1/state/backup", tag = "state",
    responses((status = OK, description = "What `warpline state restore` reads", content_type = "application/octet-stream")))]
pub(super) async fn back_up_state(By(caller): By) -> Result<impl IntoResponse> {
    let file = tokio::fs::File::from_std(caller.back_up_state().await?);
    let length = file.metadata().await.map_err(ApiError::internal)?.len();
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
        (header::CONTENT_LENGTH, length.to_string()),
    ];
    Ok((headers, Body::from_stream(ReaderStream::with_capacity(file, 1 << 16))))
}
