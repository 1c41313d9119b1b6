//! What handlers are given: the active life in which a request is served, and who sent it.

use std::sync::Arc;

use axum::extract::{FromRequestParts, Request, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::Response;
use warpline_service::{Active, Caller, Principal, Service};

use crate::ApiError;

pub struct Serving(pub Arc<Active>);

pub struct By(pub Caller);

/// A layer that ties each request to the life in which it arrives. A standby has none, and refuses.
pub async fn while_active(
    State(service): State<Service>,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let standby = || ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "this server is a standby");
    request.extensions_mut().insert(service.active().ok_or_else(standby)?);
    Ok(next.run(request).await)
}

fn from_layer<T: Send + Sync + 'static>(parts: &Parts) -> Result<&T, ApiError> {
    parts
        .extensions
        .get()
        .ok_or_else(|| ApiError::internal("this route is outside a layer that it needs"))
}

impl<S: Sync> FromRequestParts<S> for Serving {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        from_layer(parts).cloned().map(Self)
    }
}

impl<S: Sync> FromRequestParts<S> for By {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
        Ok(Self(from_layer::<Arc<Active>>(parts)?.caller(from_layer::<Principal>(parts)?).await))
    }
}
