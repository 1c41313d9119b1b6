//! Every route, and the layers around them.

use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, Request};
use axum::http::{HeaderValue, header};
use axum::middleware::{
    from_fn, from_fn_with_state, map_request, map_response, map_response_with_state,
};
use axum::response::Response;
use axum::routing::get;
use tower::ServiceBuilder;
use tower_http::CompressionLevel;
use tower_http::compression::CompressionLayer;
use tower_http::trace::TraceLayer;
use warpline_http::{self as http, Audited, Credentials, Perimeter, standby};
use warpline_rest as rest;
use warpline_service::Service;
use warpline_web as web;

pub(crate) fn router(
    service: Service,
    credentials: Arc<Credentials>,
    perimeter: Perimeter,
) -> Router {
    let active = from_fn_with_state(service.clone(), http::while_active);
    let of_standby = rest::standby_routes()
        .merge(web::standby_routes())
        .route_layer(from_fn_with_state(credentials.clone(), standby::admit))
        .merge(web::assets());
    let all = rest::routes()
        .merge(web::routes())
        .layer(from_fn_with_state(rest::audited as Audited, http::audit))
        .layer(from_fn_with_state(credentials.clone(), http::identify))
        .merge(web::open_routes(credentials.clone()))
        .layer(active.clone())
        .layer(from_fn_with_state((service.clone(), of_standby), standby::by_role))
        .layer(from_fn_with_state(Arc::new(perimeter), http::guard))
        .route("/healthz", get(async || "ok\n"))
        .route("/isActive", get(standby::is_active).with_state(service.clone()))
        .route("/readyz", get(rest::ready).layer(active));

    // The query is left out of the span: it may hold a user's name, and a proxied one anything.
    let span = |request: &Request| tracing::debug_span!("request", method = %request.method(), path = request.uri().path());
    let layers = ServiceBuilder::new()
        .layer(TraceLayer::new_for_http().make_span_with(span).on_failure(()))
        .layer(CompressionLayer::new().quality(CompressionLevel::Fastest))
        .layer(map_response(forbid_sniffing))
        .layer(map_response_with_state(credentials, http::ask_for_ticket))
        .layer(from_fn(rest::shape_refusals))
        .layer(from_fn_with_state(service, web::dress))
        .layer(map_request(drop_trailing_slash))
        .layer(DefaultBodyLimit::max(http::MAX_BODY_BYTES));
    // Nested, so that the layers run before a route is chosen.
    Router::new().fallback_service(all).layer(layers)
}

/// A job's output must stay text, whatever it looks like.
async fn forbid_sniffing(mut response: Response) -> Response {
    response
        .headers_mut()
        .insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

/// YARN takes `apps/` for `apps`, and scripts rely on it.
async fn drop_trailing_slash(mut request: Request) -> Request {
    let (path, query) = (request.uri().path(), request.uri().query().unwrap_or_default());
    let ours = ["/ws/", "/api/", "/cluster/"].iter().any(|prefix| path.starts_with(prefix));
    if ours
        && path.ends_with('/')
        && let Ok(uri) = format!("{}?{query}", path.trim_end_matches('/')).parse()
    {
        *request.uri_mut() = uri;
    }
    request
}
