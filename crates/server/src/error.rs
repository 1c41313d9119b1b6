//! Refusals, and the layer that gives every one of them the JSON shape of its API.

use std::fmt::Display;

use axum::Json;
use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde_json::json;
use warpline_core::{InvalidId, Rejected};
use warpline_engine::{EngineError, ErrorKind};

use crate::wire::Failure;
use crate::yarn::Format;

/// A request that was not carried out, and why.
#[derive(Clone, Debug)]
pub(crate) struct ApiError {
    pub(crate) status: StatusCode,
    pub(crate) message: String,
}

impl ApiError {
    pub(crate) fn new(status: StatusCode, message: impl Display) -> Self {
        Self { status, message: message.to_string() }
    }

    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(crate) fn forbidden(message: impl Display) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    pub(crate) fn not_found(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub(crate) fn conflict(message: impl Display) -> Self {
        Self::new(StatusCode::CONFLICT, message)
    }

    pub(crate) fn internal(message: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }

    /// One of axum's own refusals, whose cause is its body.
    pub(crate) async fn from_plain(status: StatusCode, body: Body) -> Self {
        Self::new(
            status,
            String::from_utf8_lossy(&to_bytes(body, usize::MAX).await.unwrap_or_default()),
        )
    }

    fn kind(&self) -> &'static str {
        match self.status {
            StatusCode::UNAUTHORIZED => "unauthenticated",
            StatusCode::FORBIDDEN => "forbidden",
            StatusCode::NOT_FOUND => "not_found",
            StatusCode::CONFLICT => "conflict",
            StatusCode::PAYLOAD_TOO_LARGE => "too_large",
            StatusCode::SERVICE_UNAVAILABLE => "unavailable",
            status if status.is_server_error() => "internal",
            _ => "invalid",
        }
    }

    /// The shape that YARN's clients look for, with the Java class that they know for this status.
    fn as_remote_exception(&self, format: Format) -> Response {
        let (package, exception) = match self.status {
            StatusCode::UNAUTHORIZED => ("security.authorize", "AuthorizationException"),
            StatusCode::FORBIDDEN => ("yarn.webapp", "ForbiddenException"),
            StatusCode::NOT_FOUND => ("yarn.webapp", "NotFoundException"),
            StatusCode::CONFLICT => ("yarn.webapp", "ConflictException"),
            status if status.is_server_error() => ("yarn.exceptions", "YarnException"),
            _ => ("yarn.webapp", "BadRequestException"),
        };
        let class = format!("org.apache.hadoop.{package}.{exception}");
        let body =
            json!({ "exception": exception, "message": self.message, "javaClassName": class });
        format.wrapped("RemoteException", &body)
    }
}

impl From<EngineError> for ApiError {
    fn from(error: EngineError) -> Self {
        let status = match error.kind() {
            ErrorKind::Invalid => StatusCode::BAD_REQUEST,
            ErrorKind::Forbidden => StatusCode::FORBIDDEN,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::Conflict => StatusCode::CONFLICT,
            ErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(status, error)
    }
}

impl From<Rejected> for ApiError {
    fn from(rejected: Rejected) -> Self {
        EngineError::Rejected(rejected).into()
    }
}

impl From<InvalidId> for ApiError {
    fn from(error: InvalidId) -> Self {
        Self::invalid(error)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let failure = Failure { error: self.kind().into(), message: self.message.clone() };
        let mut response = (self.status, Json(failure)).into_response();
        let headers = response.headers_mut();
        match self.status {
            StatusCode::UNAUTHORIZED => {
                headers.insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))
            }
            StatusCode::SERVICE_UNAVAILABLE => {
                headers.insert(header::RETRY_AFTER, HeaderValue::from_static("1"))
            }
            _ => None,
        };
        response.extensions_mut().insert(self);
        response
    }
}

/// Rewrites refusals under `/ws` as YARN's, and puts axum's own plain-text ones under `/ws` and `/api` into JSON.
pub(crate) async fn shape_refusals(request: Request, next: Next) -> Response {
    let (method, uri) = (request.method().clone(), request.uri().clone());
    let format = Format::of(request.headers());
    let response = next.run(request).await;
    let (status, path) = (response.status(), uri.path());
    let yarn = path.starts_with("/ws/");
    if !(status.is_client_error() || status.is_server_error())
        || !(yarn || path.starts_with("/api/"))
    {
        return response;
    }
    let (mut parts, body) = response.into_parts();
    let error = match parts.extensions.remove::<ApiError>() {
        Some(error) => error,
        None if status == StatusCode::METHOD_NOT_ALLOWED => {
            ApiError::new(status, format!("{path} does not take {method}"))
        }
        None => ApiError::from_plain(status, body).await,
    };
    let (shaped, body) =
        if yarn { error.as_remote_exception(format) } else { error.into_response() }.into_parts();
    parts.headers.remove(header::CONTENT_LENGTH);
    parts.headers.extend(shaped.headers);
    Response::from_parts(parts, body)
}
