//! YARN's REST API, `/ws/v1/cluster`, as Hadoop 3.5.0 shapes it.
#![allow(
    non_snake_case,
    non_camel_case_types,
    reason = "`object!` names its fields and their types as YARN does"
)]

/// An anonymous serialisable struct, with the given keys in YARN's own spelling.
/// Those after the semicolon take an `Option`, and are left out when it is `None`.
macro_rules! object {
    ($($(#[$meta:meta])* $key:ident: $value:expr),* $(,)? $(; $($optional:ident: $maybe:expr),* $(,)?)?) => {{
        #[derive(serde::Serialize)]
        struct Object<$($key,)* $($($optional),*)?> {
            $($(#[$meta])* $key: $key,)*
            $($(#[serde(skip_serializing_if = "Option::is_none")] $optional: Option<$optional>,)*)?
        }
        Object { $($key: $value,)* $($($optional: $maybe),*)? }
    }};
}

/// Gives a request's body the root key in which some clients wrap it.
macro_rules! rooted {
    ($body:ty, $root:literal) => {
        impl crate::yarn::body::Rooted for $body {
            const ROOT: &str = $root;
        }
    };
}

mod activities;
mod app_info;
mod apps;
mod attempts;
pub(crate) mod body;
mod capacity_info;
mod cluster;
mod control;
mod delegation;
pub(crate) mod filter;
mod format;
mod labels;
mod lenient;
mod nodes;
pub(crate) mod reservations;
mod resource;
mod scheduler;
mod scheduler_conf;
mod submit;
mod xml;

use axum::Router;
use axum::http::{Method, StatusCode};
use axum::routing::{get, post, put};

pub(crate) use cluster::cluster_info;
pub(crate) use format::Format;

pub(crate) fn routes() -> Router {
    let cluster = Router::new()
        .route("/", get(cluster::info))
        .route("/scheduler/app-activities/{id}", get(activities::of_app))
        .route("/scheduler/activities", get(activities::of_nodes))
        .route("/scheduler/bulk-activities", get(activities::of_nodes_in_bulk))
        .route("/apps", get(apps::list))
        .route("/apps/{id}", get(apps::one))
        .route("/appstatistics", get(apps::statistics))
        .route("/apps/{id}/appattempts", get(attempts::list_attempts))
        .route("/apps/{id}/appattempts/{attempt}", get(attempts::one_attempt))
        .route("/apps/{id}/appattempts/{attempt}/containers", get(attempts::list_containers))
        .route(
            "/apps/{id}/appattempts/{attempt}/containers/{container}",
            get(attempts::one_container),
        )
        .route("/containers/{container}/signal/{command}", post(attempts::signal))
        .route("/info", get(cluster::info))
        .route("/userinfo", get(cluster::user_info))
        .route("/metrics", get(cluster::metrics))
        .route("/delegation-token", post(delegation::issue).delete(delegation::cancel))
        .route("/delegation-token/expiration", post(delegation::renew))
        .route("/apps/{id}/state", get(control::get_state).put(control::put_state))
        .route("/apps/{id}/queue", get(control::get_queue).put(control::put_queue))
        .route("/apps/{id}/priority", get(control::get_priority).put(control::put_priority))
        .route("/apps/{id}/timeouts", get(control::get_timeouts))
        .route("/apps/{id}/timeouts/{type}", get(control::get_timeout))
        .route("/apps/{id}/timeout", put(control::put_timeout))
        .route("/get-node-labels", get(labels::labels))
        .route("/get-rm-node-labels", get(labels::partitions))
        .route("/get-node-to-labels", get(labels::labels_by_node))
        .route("/label-mappings", get(labels::nodes_by_label))
        .route("/nodes/{id}/get-labels", get(labels::labels_of_node))
        .route("/add-node-labels", post(labels::add))
        .route("/remove-node-labels", post(labels::remove))
        .route("/replace-node-to-labels", post(labels::replace_on_nodes))
        .route("/nodes/{id}/replace-labels", post(labels::replace_on_node))
        .route("/nodes", get(nodes::list))
        .route("/nodes/{id}", get(nodes::one))
        .route("/nodes/{id}/resource", post(nodes::resize))
        .route("/reservation/new-reservation", post(reservations::new_reservation))
        .route("/reservation/submit", post(reservations::submit))
        .route("/reservation/update", post(reservations::update))
        .route("/reservation/delete", post(reservations::delete))
        .route("/reservation/list", get(reservations::list))
        .route("/scheduler", get(scheduler::scheduler))
        .route("/scheduler-overview", get(scheduler::overview))
        .route("/queues/{queue}/access", get(scheduler::access))
        .route("/scheduler-conf", get(scheduler_conf::read).put(scheduler_conf::change))
        .route("/scheduler-conf/validate", post(scheduler_conf::validate))
        .route("/scheduler-conf/version", get(scheduler_conf::version))
        .route("/apps/new-application", post(submit::new_application))
        .route("/apps", post(submit::submit));
    Router::new().nest("/ws/v1/cluster", cluster.method_not_allowed_fallback(other_method))
}

/// Hadoop's clients ask with `OPTIONS` how to authenticate, and give up on any answer but 200 or 401.
async fn other_method(method: Method) -> StatusCode {
    if method == Method::OPTIONS { StatusCode::OK } else { StatusCode::METHOD_NOT_ALLOWED }
}
