//! `scheduler-conf`: reading, checking and changing the properties of `capacity-scheduler.xml`.
//!
//! A change becomes a version of the configuration like any other. The files on disk stay as they are.

use std::collections::BTreeMap;

use axum::response::Response;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;
use warpline_config::{Bundle, Config, Source};
use warpline_core::Dialect;
use warpline_http::{ApiError, By, Result, Serving};
use warpline_service::{Candidate, blocking};

use super::Format;
use super::submit::JavaMap;
use crate::yarn::body::YarnBody;

const PREFIX: &str = "yarn.scheduler.capacity.";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case", deny_unknown_fields)]
pub(super) struct Mutation {
    add_queue: Vec<QueueChange>,
    update_queue: Vec<QueueChange>,
    remove_queue: Vec<String>,
    global_updates: JavaMap<Option<String>>,
    #[serde(rename = "subClusterId")]
    _sub_cluster: String,
}
rooted!(Mutation, "sched-conf");

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case", expecting = "an object with a queue-name and params")]
struct QueueChange {
    queue_name: String,
    #[serde(default)]
    params: JavaMap<Option<String>>,
}

#[derive(Debug, PartialEq)]
struct Properties(BTreeMap<String, String>);

impl Properties {
    fn of(config: &Config) -> Result<Self> {
        match (config.cluster.settings.dialect, &config.hadoop, config.bundle.source()) {
            (Dialect::CapacityXml, Some(hadoop), Source::HadoopDir(_)) => Ok(Self(
                hadoop
                    .properties
                    .clone()
                    .into_iter()
                    .filter(|(key, _)| key.starts_with(PREFIX))
                    .collect(),
            )),
            _ => Err(ApiError::invalid(
                "scheduler-conf is for the capacity-scheduler.xml of --hadoop-conf; otherwise edit the file and reload",
            )),
        }
    }

    /// No value, or an empty one, removes the property.
    fn set(&mut self, key: String, value: Option<String>) {
        match value.filter(|value| !value.is_empty()) {
            Some(value) => self.0.insert(key, value),
            None => self.0.remove(&key),
        };
    }

    /// The key that lists a queue and its siblings, those in the list, and where the queue is among them.
    fn family(&self, queue: &str) -> Result<(String, Vec<String>, Option<usize>)> {
        let (parent, name) = queue
            .rsplit_once('.')
            .ok_or_else(|| ApiError::invalid(format!("{queue:?} is not a full name below root")))?;
        let key = format!("{PREFIX}{parent}.queues");
        let listed = self.0.get(&key).into_iter().flat_map(|list| list.split(',')).map(str::trim);
        let siblings: Vec<String> =
            listed.filter(|sibling| !sibling.is_empty()).map(Into::into).collect();
        let position = siblings.iter().position(|sibling| sibling == name);
        Ok((key, siblings, position))
    }

    fn require(&self, queue: &str) -> Result<()> {
        if queue == "root" || self.family(queue)?.2.is_some() {
            return Ok(());
        }
        Err(ApiError::invalid(format!("there is no queue {queue:?}")))
    }

    fn set_all(&mut self, QueueChange { queue_name, params }: QueueChange) {
        params
            .pairs()
            .for_each(|(key, value)| self.set(format!("{PREFIX}{queue_name}.{key}"), value));
    }

    fn apply(&mut self, mutation: Mutation) -> Result<()> {
        for queue in mutation.remove_queue {
            self.require(&queue)?;
            let (key, mut siblings, position) = self.family(&queue)?;
            position.map(|at| siblings.remove(at));
            self.set(key, Some(siblings.join(",")));
            let own = format!("{PREFIX}{queue}.");
            self.0.retain(|key, _| !key.starts_with(&own));
        }
        for change in mutation.add_queue {
            let (key, mut siblings, position) = self.family(&change.queue_name)?;
            if position.is_some() {
                return Err(ApiError::invalid(format!(
                    "queue {} exists already",
                    change.queue_name
                )));
            }
            let (parent, name) = change.queue_name.rsplit_once('.').unwrap_or_default();
            self.require(parent)?;
            siblings.push(name.into());
            self.set(key, Some(siblings.join(",")));
            self.set_all(change);
        }
        for change in mutation.update_queue {
            self.require(&change.queue_name)?;
            self.set_all(change);
        }
        for (key, value) in mutation.global_updates.pairs() {
            if !key.starts_with(PREFIX) {
                return Err(ApiError::invalid(format!(
                    "global-updates: {key:?} does not begin with {PREFIX}"
                )));
            }
            self.set(key, value);
        }
        Ok(())
    }

    fn listing(&self) -> impl Serialize {
        object! { property: self.0.iter().map(|(name, value)| object! { name: name, value: value }).collect::<Vec<_>>() }
    }
}

/// The files in force, with the mutation applied.
fn mutated(config: &Config, mutation: Mutation) -> Result<(Properties, Bundle)> {
    let mut properties = Properties::of(config)?;
    let before = properties.0.clone();
    properties.apply(mutation)?;
    // A variable would be filled from any file of the configuration, passwords included, and read back.
    let mut changed = properties.0.iter().filter(|(key, value)| before.get(*key) != Some(value));
    if let Some((key, _)) = changed.find(|(_, value)| value.contains("${")) {
        return Err(ApiError::invalid(format!("{key}: a value may not refer to a variable")));
    }
    let bundle = config.bundle.with_capacity_file(&properties.0);
    Ok((properties, bundle))
}

pub(super) async fn read(By(caller): By, format: Format) -> Result<Response> {
    caller.require_admin()?;
    Ok(format.flat("configuration", &Properties::of(&caller.config())?.listing()))
}

pub(super) async fn validate(
    By(caller): By,
    format: Format,
    YarnBody(mutation): YarnBody<Mutation>,
) -> Result<Response> {
    caller.require_admin()?;
    let config = caller.config();
    let (properties, bundle) = blocking(move || mutated(&config, mutation)).await??;
    caller.dry_run(Candidate::Bundle(bundle)).await?;
    Ok(format.flat("configuration", &properties.listing()))
}

pub(super) async fn change(By(caller): By, YarnBody(mutation): YarnBody<Mutation>) -> Result<()> {
    // Two changes at once would each start from the same version, and one would be lost.
    static TURN: Mutex<()> = Mutex::const_new(());
    caller.require_admin()?;
    let _turn = TURN.lock().await;
    let config = caller.config();
    let (_, bundle) = blocking(move || mutated(&config, mutation)).await??;
    caller.reload(Candidate::Bundle(bundle)).await?;
    // Hadoop sends a sentence here, which clients that expect JSON fail on.
    Ok(())
}

pub(super) async fn version(Serving(active): Serving, format: Format) -> Response {
    format.wrapped("configversion", &object! { versionID: active.stats().config_version })
}
