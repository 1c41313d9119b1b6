//! A job's runs.

use axum::Json;
use axum::extract::Query;
use serde::Deserialize;
use utoipa::IntoParams;
use warpline_core::AppId;
use warpline_http::{By, Id, Result};
use warpline_service::page_size;
use warpline_wire::Runs;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Page {
    /// The first index; defaults to 0.
    from: Option<u32>,
    /// The most runs, each with all its tries; defaults to 1,000.
    limit: Option<usize>,
}

/// Every try of the runs that have begun.
#[utoipa::path(get, path = "/api/v1/jobs/{id}/runs", tag = "jobs", params(("id" = String, Path), Page),
    responses((status = OK, description = "A page of runs", body = Runs)))]
pub(super) async fn list_runs(
    By(caller): By,
    Id(id): Id<AppId>,
    Query(page): Query<Page>,
) -> Result<Json<Runs>> {
    caller.require_view(id).await?;
    Ok(Json(caller.page_of_runs(id, page.from.unwrap_or(0), page_size(page.limit, 1000)?).await?))
}
