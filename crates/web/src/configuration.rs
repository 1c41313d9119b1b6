//! The configuration in force, and its versions.

use axum::Router;
use axum::extract::Query;
use axum::routing::get;
use serde::Deserialize;
use warpline_http::{By, Result};
use warpline_service::blocking;

use crate::Page;
use crate::parts::{Cell, Notice, Table};

pub(crate) fn routes() -> Router {
    Router::new().route("/cluster/configuration", get(configuration))
}

#[derive(Deserialize)]
struct Shown {
    version: Option<u64>,
}

async fn configuration(By(caller): By, Query(shown): Query<Shown>) -> Result<Page> {
    let in_force = caller.stats().config_version;
    let number = shown.version.unwrap_or(in_force);
    let bundle = caller.config_version(number).await?.bundle;
    let current = caller.config();
    let config = blocking(move || current.member_view(&bundle))
        .await?
        .map_err(warpline_service::Error::Config)?;

    let mut versions = caller.config_versions().await?;
    versions.sort_by_key(|version| std::cmp::Reverse(version.number));
    let rows = versions.iter().map(|version| {
        let origin = match version.restored_from {
            Some(earlier) => format!("a return to version {earlier}"),
            None if version.overrides.is_some() => "a change that is not in the files".into(),
            None => version
                .bundle
                .source()
                .path()
                .map_or("the defaults".into(), |path| path.display().to_string()),
        };
        [
            Cell::text(version.number)
                .to(format!("/cluster/configuration?version={}", version.number)),
            if version.number == in_force { Cell::state("in force") } else { Cell::default() },
            Cell::time(version.accepted),
            Cell::text(&version.by),
            Cell::text(&version.policy),
            Cell::text(origin),
        ]
    });
    let table = Table::new(["Version", "State", "Accepted", "By", "Policy", "From"], rows, "")
        .footer([Cell::text(
            "To bring an earlier version back, run: warpline config rollback VERSION",
        )]);

    // Only the scheduler's own settings are shown: Hadoop's files may hold passwords too.
    let text = Some(config.to_toml_without_secrets()).filter(|text| !text.trim().is_empty());
    let text = text.unwrap_or("# Nothing is set: one queue, and this machine as the node.".into());
    let warnings: Vec<_> = config.warnings.iter().map(ToString::to_string).collect();
    Ok(Page::new("Configuration", &caller)
        .with_some(
            "warnings",
            "Warnings",
            (!warnings.is_empty()).then(|| Notice::plain(warnings.join("\n"))),
        )
        .with("settings", format!("Version {number}, as warpline.toml"), Notice::listing(text))
        .with("versions", "Versions", table))
}
