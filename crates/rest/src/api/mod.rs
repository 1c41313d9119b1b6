//! `/api/v1`: what YARN's API lacks, and nothing that it has.

mod apps;
mod configurations;
mod drains;
mod events;
mod history;
mod jobs;
mod masters;
mod nodes;
mod output;
mod queues;
mod reload;
mod reservations;
mod runs;
mod state;
mod tokens;
mod usage;

use axum::Router;
use axum::body::Bytes;
use axum::http::header;
use axum::routing::get;
use serde_json::{Value, json};
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{Content, Ref, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use warpline_config::NodeResource;
use warpline_core::{ResourceTypes, Resources};
use warpline_http::{ApiError, Result};
use warpline_wire::{Amounts, Failure};

#[derive(OpenApi)]
#[openapi(
    info(title = "Warpline", description = "What Warpline adds to YARN's REST API at /ws/v1/cluster."),
    components(schemas(Failure)),
    security(("token" = []))
)]
struct Description;

pub(crate) fn routes() -> Router {
    let (router, description) = OpenApiRouter::with_openapi(Description::openapi())
        .routes(routes!(apps::list_apps))
        .routes(routes!(apps::kill_apps))
        .routes(routes!(apps::hold_apps))
        .routes(routes!(apps::release_apps))
        .routes(routes!(apps::explain_app))
        .routes(routes!(apps::get_attempt_metrics))
        .routes(routes!(apps::list_preemptions))
        .routes(routes!(configurations::list_configurations))
        .routes(routes!(configurations::get_configuration))
        .routes(routes!(drains::drain_node, drains::cancel_drain))
        .routes(routes!(drains::list_drains))
        .routes(routes!(events::follow_events))
        .routes(routes!(history::export_history))
        .routes(routes!(jobs::submit_job))
        .routes(routes!(jobs::preview_job))
        .routes(routes!(jobs::get_job))
        .routes(routes!(jobs::rerun_job))
        .routes(routes!(masters::register_master))
        .routes(routes!(masters::allocate))
        .routes(routes!(masters::finish_master))
        .routes(routes!(nodes::register_node))
        .routes(routes!(nodes::heartbeat))
        .routes(routes!(nodes::unregister_node))
        .routes(routes!(output::get_output))
        .routes(routes!(queues::list_queues))
        .routes(routes!(queues::get_queue))
        .routes(routes!(reload::reload))
        .routes(routes!(reservations::list_plans))
        .routes(routes!(reservations::list_reservations))
        .routes(routes!(reservations::preview_reservation))
        .routes(routes!(reservations::reservation_metrics))
        .routes(routes!(runs::list_runs))
        .routes(routes!(runs::list_lines))
        .routes(routes!(runs::kill_runs))
        .routes(routes!(state::verify_state))
        .routes(routes!(state::back_up_state))
        .routes(routes!(tokens::create_token, tokens::list_tokens))
        .routes(routes!(tokens::revoke_token))
        .routes(routes!(usage::get_usage))
        .split_for_parts();
    let mut description = json!(completed(description));
    mark_optional_bodies(&mut description);
    mark_unsigned(&mut description);
    let json = Bytes::from(description.to_string());
    router.route("/api/v1/openapi.json", get(([(header::CONTENT_TYPE, "application/json")], json)))
}

/// Adds what all routes share: the token, and the shape of a refusal.
fn completed(mut description: utoipa::openapi::OpenApi) -> utoipa::openapi::OpenApi {
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    description.components.get_or_insert_default().add_security_scheme("token", bearer);
    let failure = Content::new(Some(Ref::from_schema_name("Failure")));
    let refusal = ResponseBuilder::new()
        .description("A refusal, with its cause")
        .content("application/json", failure)
        .build();
    for item in description.paths.paths.values_mut() {
        for operation in
            [&mut item.get, &mut item.put, &mut item.post, &mut item.delete].into_iter().flatten()
        {
            operation.responses.responses.insert("default".into(), refusal.clone().into());
        }
    }
    description
}

/// No body reads as `{}`, so a body is required only if one of its fields is.
fn mark_optional_bodies(description: &mut Value) {
    let schemas = description["components"]["schemas"].clone();
    let paths = description["paths"].as_object_mut().into_iter().flat_map(|all| all.values_mut());
    let operations = paths.filter_map(Value::as_object_mut).flat_map(|path| path.values_mut());
    for body in operations.filter_map(|operation| operation.get_mut("requestBody")) {
        let reference = body["content"]["application/json"]["schema"]["$ref"].as_str();
        if let Some((_, name)) = reference.and_then(|reference| reference.rsplit_once('/')) {
            body["required"] = schemas[name]["required"].is_array().into();
        }
    }
}

/// utoipa describes a `u32` as an `int32` from 0, which leaves out half of what is taken and sent.
fn mark_unsigned(part: &mut Value) {
    if let (Some(format @ ("int32" | "int64")), true) =
        (part["format"].as_str(), part["minimum"] == 0)
    {
        part["format"] = format!("u{format}").into();
    }
    match part {
        Value::Object(fields) => fields.values_mut().for_each(mark_unsigned),
        Value::Array(items) => items.iter_mut().for_each(mark_unsigned),
        _ => {}
    }
}

/// The index of the resource type that a request's `field` names.
pub(crate) fn type_index(types: &ResourceTypes, field: &str, name: &str) -> Result<usize> {
    // Hadoop's name for it is `yarn.io/gpu`.
    let gpu = || types.all().iter().position(|it| name == "gpu" && NodeResource::is_gpu(&it.name));
    types.index(name.trim()).or_else(gpu).ok_or_else(|| {
        let known: Vec<_> = types.all().iter().map(|known| known.name.as_str()).collect();
        ApiError::invalid(format!(
            "{field}: there is no resource type {name:?}; this cluster has {}",
            known.join(", ")
        ))
    })
}

/// `defaults`, with the types that `amounts` names replaced.
fn resources(types: &ResourceTypes, amounts: &Amounts, defaults: Resources) -> Result<Resources> {
    amounts.iter().try_fold(defaults, |resources, (name, &amount)| {
        Ok(resources.with(type_index(types, "resources", name)?, amount))
    })
}
