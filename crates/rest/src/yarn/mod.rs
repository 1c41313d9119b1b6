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

mod activities;
mod app_info;
mod apps;
mod attempts;
pub(crate) mod body;
mod capacity_info;
mod cluster;
mod control;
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
use axum::routing::get;

pub(crate) use format::Format;

pub(crate) fn routes() -> Router {
    let cluster = Router::new()
        .route("/", get(cluster::info))
        .merge(activities::routes())
        .merge(apps::routes())
        .merge(attempts::routes())
        .merge(cluster::routes())
        .merge(control::routes())
        .merge(labels::routes())
        .merge(nodes::routes())
        .merge(reservations::routes())
        .merge(scheduler::routes())
        .merge(scheduler_conf::routes())
        .merge(submit::routes());
    Router::new().nest("/ws/v1/cluster", cluster)
}
