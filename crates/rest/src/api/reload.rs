//! Reloading the configuration, for real or as a dry run.

use std::collections::BTreeMap;

use axum::extract::Query;
use axum::{Extension, Json};
use serde::Deserialize;
use utoipa::IntoParams;
use warpline_config::Config;
use warpline_http::{By, JsonBody, Result, Target};
use warpline_service::{Candidate, DryRun, Reloaded};
use warpline_wire::{AppForecast, QueueForecast, Reload};

use super::queues::tree;

/// Unknown fields are refused: a misspelt `dry_run` must not reload for real.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub(super) struct Mode {
    /// Change nothing, and show from the live state what would happen.
    dry_run: Option<bool>,
    /// Take this earlier version in place of the files, which are left as they are.
    version: Option<u64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Nothing {}

/// Reads the configuration files again. It is all or nothing: a refusal lists every error, one to a line.
#[utoipa::path(post, path = "/api/v1/reload", tag = "configuration", params(Mode),
    responses((status = OK, description = "What changed, or would", body = Reload)))]
pub(super) async fn reload(
    By(caller): By,
    Query(mode): Query<Mode>,
    _: JsonBody<Nothing>,
) -> Result<(Extension<Target>, Json<Reload>)> {
    if let Some(version) = mode.version {
        // A mistyped number is not a failed reload, which raises an alert.
        caller.config_version(version).await?;
    }
    let candidate = mode.version.map_or(Candidate::Disk, Candidate::Version);
    let (target, reload) = if mode.dry_run == Some(true) {
        let rehearsal = caller.dry_run(candidate).await?;
        let changed = rehearsal.config.bundle != caller.config().bundle;
        ("dry run".into(), forecast(&rehearsal, changed))
    } else {
        let Reloaded { config, version, changed, .. } = caller.reload(candidate).await?;
        (format!("version {version}"), outcome(&config, Some(version), changed))
    };
    Ok((Extension(Target(target)), Json(reload)))
}

fn outcome(config: &Config, version: Option<u64>, changed: bool) -> Reload {
    let warnings = config.warnings.iter().map(ToString::to_string).collect();
    Reload {
        policy: config.policy.name().into(),
        version,
        changed,
        warnings,
        queues: Vec::new(),
        apps: Vec::new(),
    }
}

fn forecast(rehearsal: &DryRun, changed: bool) -> Reload {
    let mut before: BTreeMap<_, _> = tree(&rehearsal.before)
        .queues
        .into_iter()
        .map(|queue| (queue.name.clone(), queue))
        .collect();
    let mut queues = Vec::new();
    for after in tree(&rehearsal.after).queues {
        queues.push(QueueForecast {
            name: after.name.clone(),
            before: before.remove(&after.name),
            after: Some(after),
        });
    }
    queues.extend(before.into_iter().map(|(name, queue)| QueueForecast {
        name,
        before: Some(queue),
        after: None,
    }));
    let apps = rehearsal.apps.iter().map(|forecast| AppForecast {
        app: forecast.app.to_string(),
        queue: forecast.queue.to_string(),
        starting: forecast.starting,
        preempted: forecast.preempted,
        waiting: forecast.waiting,
        reason: forecast.wait.as_ref().map(ToString::to_string),
    });
    Reload { queues, apps: apps.collect(), ..outcome(&rehearsal.config, None, changed) }
}
