//! What handlers are given: the active life in which a request is served, and who sent it.

use std::str::FromStr;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Path, Request, State};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::Response;
use warpline_core::InvalidId;
use warpline_service::{Active, Caller, Principal, Service};

use crate::{ApiError, Result};

pub struct Serving(pub Arc<Active>);

pub struct By(pub Caller);

/// A layer that ties each request to the life in which it arrives. A standby has none, and refuses.
pub async fn while_active(
    State(service): State<Service>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let standby = || ApiError::new(StatusCode::SERVICE_UNAVAILABLE, "this server is a standby");
    request.extensions_mut().insert(service.active().ok_or_else(standby)?);
    Ok(next.run(request).await)
}

fn from_layer<T: Send + Sync + 'static>(parts: &Parts) -> Result<&T> {
    parts
        .extensions
        .get()
        .ok_or_else(|| ApiError::internal("this route is outside a layer that it needs"))
}

impl<S: Sync> FromRequestParts<S> for Serving {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        from_layer(parts).cloned().map(Self)
    }
}

impl<S: Sync> FromRequestParts<S> for By {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Ok(Self(from_layer::<Arc<Active>>(parts)?.caller(from_layer::<Principal>(parts)?).await))
    }
}

/// The one parameter of a path, read as an id.
pub struct Id<T>(pub T);

impl<S: Send + Sync, T: FromStr<Err = InvalidId>> FromRequestParts<S> for Id<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let text = Path::<String>::from_request_parts(parts, state).await;
        Ok(Self(text.map_err(|error| ApiError::invalid(error.body_text()))?.parse()?))
    }
}
