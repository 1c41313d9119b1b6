//! The configurations that were once in force. Going back to one is a reload.

use axum::Json;
use axum::extract::{Path, State};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use warpline_config::Config;
use warpline_engine::{ConfigVersion, EngineError};

use crate::auth::Caller;
use crate::error::ApiError;
use crate::shared::{Shared, blocking};
use crate::wire::{Configuration, Configurations};

pub(super) fn routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new().routes(routes!(list_configurations)).routes(routes!(get_configuration))
}

/// The versions of the configuration that are kept.
#[utoipa::path(get, path = "/api/v1/configurations", tag = "configuration",
    responses((status = OK, description = "The versions", body = Configurations)))]
async fn list_configurations(
    State(shared): State<Shared>,
    caller: Caller,
) -> Result<Json<Configurations>, ApiError> {
    caller.require_admin()?;
    let configurations = shared.engine.config_versions().await?.iter().map(describe).collect();
    Ok(Json(Configurations { configurations }))
}

/// One version, with its settings.
#[utoipa::path(get, path = "/api/v1/configurations/{version}", tag = "configuration",
    params(("version" = u64, Path)),
    responses((status = OK, description = "The version", body = Configuration)))]
async fn get_configuration(
    State(shared): State<Shared>,
    caller: Caller,
    Path(version): Path<u64>,
) -> Result<Json<Configuration>, ApiError> {
    caller.require_admin()?;
    let version = shared.engine.config_version(version).await?;
    blocking(move || {
        // Not the files themselves: Hadoop's may hold passwords too.
        let toml = Config::from_bundle(&version.bundle).map_err(EngineError::Config)?.to_toml();
        Ok(Json(Configuration { toml: Some(toml), ..describe(&version) }))
    })
    .await?
}

fn describe(version: &ConfigVersion) -> Configuration {
    Configuration {
        version: version.number,
        accepted_at: version.accepted,
        by: version.by.clone(),
        policy: version.policy.clone(),
        source: version.bundle.source().path().map(|path| path.display().to_string()),
        restored_from: version.restored_from,
        overrides_files: version.overrides_files,
        toml: None,
    }
}
