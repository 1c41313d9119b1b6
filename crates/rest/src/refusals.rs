//! The layer that gives every refusal the shape of its API.

use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde_json::json;
use warpline_http::ApiError;

use crate::yarn::Format;

/// Rewrites refusals under `/ws` as YARN's, and puts axum's own plain-text ones under `/ws` and `/api` into JSON.
pub async fn shape_refusals(request: Request, next: Next) -> Response {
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
        if yarn { as_remote_exception(&error, format) } else { error.into_response() }.into_parts();
    parts.headers.remove(header::CONTENT_LENGTH);
    parts.headers.extend(shaped.headers);
    Response::from_parts(parts, body)
}

/// The shape that YARN's clients look for, with the Java class that they know for this status.
fn as_remote_exception(error: &ApiError, format: Format) -> Response {
    let (package, exception) = match error.status {
        StatusCode::UNAUTHORIZED => ("security.authorize", "AuthorizationException"),
        StatusCode::FORBIDDEN => ("yarn.webapp", "ForbiddenException"),
        StatusCode::NOT_FOUND => ("yarn.webapp", "NotFoundException"),
        StatusCode::CONFLICT => ("yarn.webapp", "ConflictException"),
        status if status.is_server_error() => ("yarn.exceptions", "YarnException"),
        _ => ("yarn.webapp", "BadRequestException"),
    };
    let class = format!("org.apache.hadoop.{package}.{exception}");
    let body = json!({ "exception": exception, "message": error.message, "javaClassName": class });
    format.wrapped("RemoteException", &body)
}
