//! The REST routes: YARN's `/ws/v1/cluster`, our own `/api/v1`, and the metrics. They decode, call the service, and encode.

mod api;
mod observe;
mod refusals;
mod standby;
mod yarn;

use axum::Router;
use axum::extract::OriginalUri;
use axum::http::Method;
use warpline_http::ApiError;

pub use observe::ready;
pub use refusals::shape_refusals;
pub use standby::standby_routes;

/// The steady traffic of nodes and masters, and requests that only draw a number or try something out.
const ROUTINE: [&str; 5] =
    ["/preview", "/heartbeat", "/allocate", "/new-application", "/new-reservation"];

pub fn routes() -> Router {
    api::routes().merge(yarn::routes()).merge(observe::routes()).fallback(no_such_route)
}

/// See [`Audited`](warpline_http::Audited).
pub fn audited<'a>(method: &Method, path: &'a str) -> Option<&'a str> {
    let is_routine = method == Method::POST && ROUTINE.iter().any(|end| path.ends_with(end));
    // Careless callers put a whole token where its id belongs.
    (!is_routine)
        .then(|| path.split_once("/tokens/").map_or(path, |(start, _)| &path[..start.len() + 7]))
}

async fn no_such_route(method: Method, OriginalUri(uri): OriginalUri) -> ApiError {
    ApiError::not_found(format!(
        "there is no route {method} {}; /api/v1/openapi.json lists ours",
        uri.path()
    ))
}
