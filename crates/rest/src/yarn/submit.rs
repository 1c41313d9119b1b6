//! Submitting an application that brings its own master.

use std::collections::BTreeMap;

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD_NO_PAD;
use serde::Deserialize;
use warpline_core::{AppId, AppKind, ResourceTypes};
use warpline_http::{ApiError, By, Result};
use warpline_service::{LaunchSpec, LocalFile, YarnSubmission, choice, given};

use super::Format;
use super::resource::{ResourceBody, ResourceInfo};
use crate::yarn::body::YarnBody;

pub(super) async fn new_application(By(caller): By, format: Format) -> Result<Response> {
    // A job takes its id from here too.
    caller.require_rest_submissions(true)?;
    let types = &caller.types();
    let reply = object! {
        #[serde(rename = "application-id")]
        id: caller.new_app_id().to_string(),
        #[serde(rename = "maximum-resource-capability")]
        maximum: ResourceInfo::new(types, &caller.max_allocation()),
    };
    Ok(format.flat("NewApplication", &reply))
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub(super) struct Submission {
    application_id: Option<String>,
    application_name: Option<String>,
    application_type: String,
    application_tags: Tags,
    queue: String,
    priority: Option<i32>,
    am_container_spec: MasterSpec,
    #[serde(rename = "unmanaged-AM")]
    unmanaged: bool,
    resource: Option<ResourceBody>,
    max_app_attempts: i32,
    attempt_failures_validity_interval: i64,
    keep_containers_across_application_attempts: bool,
    app_node_label_expression: String,
    am_container_node_label_expression: String,
    reservation_id: String,
}
rooted!(Submission, "application-submission-context");

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object with a list called tag")]
struct Tags {
    tag: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case", expecting = "an object")]
struct MasterSpec {
    commands: Commands,
    environment: JavaMap<String>,
    local_resources: JavaMap<LocalResource>,
    service_data: JavaMap<String>,
    credentials: Credentials,
    application_acls: JavaMap<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object with a command")]
struct Commands {
    command: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, expecting = "an object")]
struct Credentials {
    tokens: JavaMap<String>,
    secrets: JavaMap<String>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct LocalResource {
    resource: String,
    r#type: String,
    visibility: String,
    size: i64,
    timestamp: i64,
    pattern: Option<String>,
}

/// Other fields are refused, since a plain `{"NAME": "value"}` would otherwise read as empty.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = r#"{"entry": [{"key": ..., "value": ...}]}"#)]
pub(super) struct JavaMap<T> {
    #[serde(default = "Vec::new")]
    entry: Vec<Entry<T>>,
}

#[derive(Deserialize)]
#[serde(expecting = "an object with a key and a value")]
struct Entry<T> {
    key: String,
    value: T,
}

impl<T> Default for JavaMap<T> {
    fn default() -> Self {
        Self { entry: Vec::new() }
    }
}

impl<T> JavaMap<T> {
    pub(super) fn pairs(self) -> impl Iterator<Item = (String, T)> {
        self.entry.into_iter().map(|entry| (entry.key, entry.value))
    }
}

pub(super) async fn submit(
    By(caller): By,
    YarnBody(body): YarnBody<Submission>,
) -> Result<Response> {
    caller.require_rest_submissions(false)?;
    let id = body.application_id.as_deref();
    let id = id.ok_or_else(|| {
        ApiError::invalid("application-id is missing; POST apps/new-application gives one")
    })?;
    let id: AppId =
        id.parse().map_err(|cause| ApiError::invalid(format!("application-id: {cause}")))?;
    let submission = YarnSubmission {
        kind: kind(&body, &caller.types())?,
        name: body.application_name.unwrap_or("N/A".into()),
        app_type: body.application_type,
        tags: body.application_tags.tag,
        queue: Some(body.queue),
        master_places: Vec::new(),
        reservation: given(&body.reservation_id),
        priority: body.priority,
        label: body.app_node_label_expression,
        max_attempts: body.max_app_attempts,
        failure_window: body.attempt_failures_validity_interval,
        keep_containers: body.keep_containers_across_application_attempts,
        lifetime_seconds: None,
    };
    caller
        .submit(id, submission.into_spec(&caller.user)?, launch_spec(body.am_container_spec)?)
        .await?;
    Ok((
        StatusCode::ACCEPTED,
        [(header::LOCATION, format!("{}/ws/v1/cluster/apps/{id}", caller.url))],
    )
        .into_response())
}

fn kind(body: &Submission, types: &ResourceTypes) -> Result<AppKind> {
    if body.unmanaged {
        return Ok(AppKind::Unmanaged);
    }
    let master =
        body.resource.as_ref().map(|resource| resource.resolve(types, "resource")).transpose()?;
    let master = master.filter(|master| !master.is_zero());
    let master = master.ok_or_else(|| {
        ApiError::invalid("resource: give the master's memory and vCores, or set unmanaged-AM")
    })?;
    if body.am_container_spec.commands.command.iter().all(|command| command.trim().is_empty()) {
        return Err(ApiError::invalid(
            "am-container-spec.commands.command: give the master's command, or set unmanaged-AM",
        ));
    }
    Ok(AppKind::Managed { master, label: given(&body.am_container_node_label_expression) })
}

fn launch_spec(master: MasterSpec) -> Result<LaunchSpec> {
    let mut launch = LaunchSpec {
        commands: master.commands.command,
        env: master.environment.pairs().collect(),
        tokens: master.credentials.tokens.pairs().collect(),
        secrets: master.credentials.secrets.pairs().collect(),
        service_data: decoded("service-data", master.service_data.pairs())?,
        ..Default::default()
    };
    decoded("credentials.tokens", launch.tokens.clone())?;
    decoded("credentials.secrets", launch.secrets.clone())?;
    for (name, resource) in master.local_resources.pairs() {
        let field = format!("am-container-spec.local-resources: {name}");
        let LocalResource { resource: url, r#type, visibility, size, timestamp, pattern } =
            resource;
        let kind =
            choice(&format!("{field}: type"), &r#type, &["FILE", "ARCHIVE", "PATTERN"])?.into();
        let known = ["PUBLIC", "PRIVATE", "APPLICATION"];
        let visibility = choice(&format!("{field}: visibility"), &visibility, &known)?.into();
        launch.files.insert(name, LocalFile { url, kind, visibility, size, timestamp, pattern });
    }
    for (access, acl) in master.application_acls.pairs() {
        match choice("am-container-spec.application-acls", &access, &["VIEW_APP", "MODIFY_APP"])? {
            "VIEW_APP" => launch.view_acl = Some(acl),
            _ => launch.modify_acl = Some(acl),
        }
    }
    Ok(launch)
}

/// Reads base64 in either alphabet, padded or not, as Hadoop does.
fn decoded(
    field: &str,
    pairs: impl IntoIterator<Item = (String, String)>,
) -> Result<BTreeMap<String, Vec<u8>>> {
    let decode = |(key, text): (String, String)| {
        let text = text.replace('-', "+").replace('_', "/").replace(['=', '\r', '\n', ' '], "");
        match BASE64_STANDARD_NO_PAD.decode(text) {
            Ok(bytes) => Ok((key, bytes)),
            Err(_) => Err(ApiError::invalid(format!(
                "am-container-spec.{field}: the value of {key:?} is not base64"
            ))),
        }
    };
    pairs.into_iter().map(decode).collect()
}
