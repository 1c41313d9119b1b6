//! The configurations that were once in force. Going back to one is a reload.

use axum::Json;
use axum::extract::Path;
use warpline_config::Config;
use warpline_http::{ApiError, By, Result};
use warpline_service::{ConfigVersion, blocking};
use warpline_wire::{Configuration, Configurations};

/// The versions of the configuration that are kept.
#[utoipa::path(get, path = "/api/v1/configurations", tag = "configuration",
    responses((status = OK, description = "The versions", body = Configurations)))]
pub(super) async fn list_configurations(By(caller): By) -> Result<Json<Configurations>> {
    let configurations = caller.config_versions().await?.iter().map(describe).collect();
    Ok(Json(Configurations { configurations }))
}

/// One version, with its settings.
#[utoipa::path(get, path = "/api/v1/configurations/{version}", tag = "configuration",
    params(("version" = u64, Path)),
    responses((status = OK, description = "The version", body = Configuration)))]
pub(super) async fn get_configuration(
    By(caller): By,
    Path(version): Path<u64>,
) -> Result<Json<Configuration>> {
    let version = caller.config_version(version).await?;
    blocking(move || {
        // Not the files themselves: Hadoop's may hold passwords too.
        let toml = Config::from_bundle(&version.bundle)
            .map_err(warpline_service::Error::Config)?
            .to_toml_without_secrets();
        Ok::<_, ApiError>(Json(Configuration { toml: Some(toml), ..describe(&version) }))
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
        overrides_files: version.overrides.is_some(),
        toml: None,
    }
}
