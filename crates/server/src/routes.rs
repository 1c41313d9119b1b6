//! Every route, and the layers around them.

use std::sync::Arc;

use axum::Router;
use axum::extract::{DefaultBodyLimit, OriginalUri, Request, State};
use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::middleware::{from_fn, from_fn_with_state, map_request, map_response};
use axum::response::Response;
use axum::routing::get;
use tower::ServiceBuilder;
use tower_http::CompressionLevel;
use tower_http::compression::CompressionLayer;
use tower_http::trace::TraceLayer;

use crate::auth::{self, Perimeter};
use crate::error::{ApiError, shape_refusals};
use crate::shared::Shared;
use crate::{api, body, observe, pages, proxy, yarn};

pub(crate) fn router(shared: Shared, perimeter: Perimeter) -> Router {
    let guarded = Router::new()
        .merge(api::routes())
        .merge(yarn::routes())
        .merge(observe::routes())
        .merge(pages::routes(&shared))
        .merge(proxy::routes())
        .fallback(no_such_route)
        .layer(from_fn_with_state(shared.clone(), auth::audit))
        .layer(from_fn_with_state(shared.clone(), auth::identify))
        .merge(pages::open_routes())
        .layer(from_fn_with_state(Arc::new(perimeter), auth::guard));
    let all = guarded
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .with_state(shared.clone());

    // The query is left out of the span: it may hold a user's name, and a proxied one anything.
    let span = |request: &Request| tracing::debug_span!("request", method = %request.method(), path = request.uri().path());
    let layers = ServiceBuilder::new()
        .layer(TraceLayer::new_for_http().make_span_with(span).on_failure(()))
        .layer(CompressionLayer::new().quality(CompressionLevel::Fastest))
        .layer(map_response(forbid_sniffing))
        .layer(from_fn(shape_refusals))
        .layer(from_fn_with_state(shared, pages::dress))
        .layer(map_request(drop_trailing_slash))
        .layer(DefaultBodyLimit::max(body::MAX_BYTES));
    // Nested, so that the layers run before a route is chosen.
    Router::new().fallback_service(all).layer(layers)
}

async fn no_such_route(method: Method, OriginalUri(uri): OriginalUri) -> ApiError {
    ApiError::not_found(format!(
        "there is no route {method} {}; /api/v1/openapi.json lists ours",
        uri.path()
    ))
}

/// Ready means that the scheduler answers, and grants.
async fn ready(State(shared): State<Shared>) -> Result<&'static str, ApiError> {
    let not_ready = |cause: String| Err(ApiError::new(StatusCode::SERVICE_UNAVAILABLE, cause));
    // Asked first, since the scheduler's answer would wait for that disk too.
    if let Some(wait) = shared.engine.stats().stalled {
        return not_ready(format!("the disk has not synced for {} s", wait.as_secs()));
    }
    shared.engine.read(|_, _| ()).await?;
    if shared.engine.is_recovering() {
        return not_ready("nodes are reporting their containers after a restart".into());
    }
    Ok("ready\n")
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
