//! What a member of a pair does with a request while it is not the active one.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{ConnectInfo, OriginalUri, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use axum::{Extension, Router};
use tower::ServiceExt;
use warpline_service::{Found, Pair, Service};
use warpline_wire::MEMBERS_HEADER;

use crate::{ApiError, Credentials, secure};

/// Long enough for a failover after a crash, and shorter than the patience of most clients.
const HOLD: Duration = Duration::from_secs(3);

/// A layer. A standby serves the reads that `own` has, holds the rest for a moment, and redirects them.
pub async fn by_role(
    State((service, own)): State<(Service, Router)>,
    request: Request,
    next: Next,
) -> Response {
    let Some(pair) = service.pair() else { return next.run(request).await };
    let asks_for_members = request.headers().contains_key(MEMBERS_HEADER);
    let mut response = match answer(&service, pair, own, request).await {
        Ok(response) => response,
        Err(request) => next.run(request).await,
    };
    if asks_for_members {
        let urls: Vec<_> = pair.status().members.into_iter().map(|member| member.url).collect();
        if let Ok(urls) = HeaderValue::try_from(urls.join(",")) {
            response.headers_mut().insert(MEMBERS_HEADER, urls);
        }
    }
    response
}

/// Gives the request back if this member is the active one, or becomes it meanwhile.
async fn answer(
    service: &Service,
    pair: &Arc<Pair>,
    own: Router,
    request: Request,
) -> Result<Response, Request> {
    if service.active().is_some() {
        return Err(request);
    }
    let (parts, body) = request.into_parts();
    if parts.method.is_safe() {
        let mut copy = Request::from_parts(parts.clone(), Body::empty());
        copy.extensions_mut().insert(Arc::clone(pair));
        let response = own.oneshot(copy).await.into_response();
        // A browser cannot sign in here, but it can at the active.
        let is_for_browser = parts.uri.path().starts_with("/cluster/");
        match response.status() {
            StatusCode::NOT_FOUND => {}
            StatusCode::UNAUTHORIZED if is_for_browser => {}
            _ => return Ok(response),
        }
    }
    let uri = parts.extensions.get().map_or(&parts.uri, |OriginalUri(uri)| uri);
    let place = uri.path_and_query().map_or("/", |place| place.as_str());
    let no_active = "this member is a standby, and none is active";
    Ok(match service.find_active(HOLD).await {
        Found::Here(_) => return Err(Request::from_parts(parts, body)),
        Found::Elsewhere(url) => Redirect::temporary(&format!("{url}{place}")).into_response(),
        // As on Hadoop: a redirect to nowhere, which a browser tries again.
        Found::Nowhere => {
            (StatusCode::TEMPORARY_REDIRECT, [(header::REFRESH, "3")], format!("{no_active}\n"))
                .into_response()
        }
    })
}

/// A layer for a standby's own routes, which are open to whomever the active would serve.
pub async fn admit(
    State(credentials): State<Arc<Credentials>>,
    Extension(pair): Extension<Arc<Pair>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    if credentials.admits_to_standby(&pair, &request) || secure::is_open(&pair.config, &request) {
        return Ok(next.run(request).await);
    }
    let Some((_, added)) =
        credentials.by_ticket(&pair.config, request.headers(), peer.ip()).await?
    else {
        let cause = "a token, a ticket, or where names are believed a name, is needed";
        return Err(ApiError::new(StatusCode::UNAUTHORIZED, cause));
    };
    Ok((added, next.run(request).await).into_response())
}

/// Hadoop's `/isActive`, which load balancers and the other members ask.
pub async fn is_active(State(service): State<Service>) -> (StatusCode, &'static str) {
    match service.active() {
        Some(_) => (StatusCode::OK, "active\n"),
        None => (StatusCode::METHOD_NOT_ALLOWED, "standby\n"),
    }
}
