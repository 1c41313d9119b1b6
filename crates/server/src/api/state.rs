//! Checking and backing up the store of a running server.

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use tokio_util::io::ReaderStream;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::auth::Caller;
use crate::error::ApiError;
use crate::shared::Shared;
use crate::wire::StoredState;

pub(super) fn routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new().routes(routes!(verify_state)).routes(routes!(back_up_state))
}

/// Reads every stored record and checks it. Changes wait while the checksums are compared.
#[utoipa::path(post, path = "/api/v1/state/verify", tag = "state",
    responses((status = OK, description = "What the store holds", body = StoredState)))]
async fn verify_state(
    State(shared): State<Shared>,
    caller: Caller,
) -> Result<Json<StoredState>, ApiError> {
    caller.require_admin()?;
    Ok(Json(shared.engine.verify_state().await?.into()))
}

/// Makes a backup as of one moment. It holds keys, and the environments of live jobs.
#[utoipa::path(post, path = "/api/v1/state/backup", tag = "state",
    responses((status = OK, description = "What `warpline state restore` reads", content_type = "application/octet-stream")))]
async fn back_up_state(
    State(shared): State<Shared>,
    caller: Caller,
) -> Result<impl IntoResponse, ApiError> {
    caller.require_proven_admin()?;
    let file = tokio::fs::File::from_std(shared.engine.back_up_state().await?);
    let length = file.metadata().await.map_err(ApiError::internal)?.len();
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
        (header::CONTENT_LENGTH, length.to_string()),
    ];
    Ok((headers, Body::from_stream(ReaderStream::with_capacity(file, 1 << 16))))
}
