//! The accounts.

use axum::Json;
use axum::extract::Query;
use warpline_http::{By, Result};
use warpline_wire::{Usage, UsageQuery};

/// Resource-hours, waits and work lost to preemption, by user or queue. They outlive the history.
#[utoipa::path(get, path = "/api/v1/usage", tag = "applications", params(UsageQuery),
    responses((status = OK, description = "The report", body = Usage)))]
pub(super) async fn get_usage(
    By(caller): By,
    Query(query): Query<UsageQuery>,
) -> Result<Json<Usage>> {
    Ok(Json(caller.usage(&query).await?))
}
