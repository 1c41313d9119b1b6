//! A layer that writes every request for a change to the audit log, whatever comes of it.

use axum::Extension;
use axum::extract::{Request, State};
use axum::http::{Method, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tracing::Instrument;
use warpline_service::Principal;

use crate::error::ApiError;
use crate::{Result, Serving, text};

/// Part of a reply: what was made or changed, where neither the path nor `Location` says.
#[derive(Clone)]
pub struct Target(pub String);

impl Target {
    /// A reply that names `target` for the audit log, whatever has come of the change.
    pub fn naming(
        target: impl ToString,
        outcome: warpline_service::Result<impl IntoResponse>,
    ) -> Response {
        (Extension(Self(target.to_string())), outcome.map_err(ApiError::from)).into_response()
    }
}

/// What the log says of the path of a request that is not a read, unless it is left out.
pub type Audited = for<'a> fn(&Method, &'a str) -> Option<&'a str>;

pub async fn audit(
    State(audited): State<Audited>,
    Serving(active): Serving,
    request: Request,
    next: Next,
) -> Result<Response> {
    let method = request.method();
    let path = audited(method, request.uri().path()).filter(|_| !method.is_safe());
    let Some((path, who)) = path.zip(request.extensions().get::<Principal>()) else {
        return Ok(next.run(request).await);
    };
    let mut entry = who.asked(format!("{method} {path}"));
    // In a task of its own: a caller who hangs up has still made the change.
    let recorded = async move {
        let response = next.run(request).await;
        let (status, noted) = (response.status(), response.extensions());
        entry.target = (noted.get::<Target>().map(|target| target.0.clone())).or_else(|| {
            text(response.headers(), header::LOCATION)?.split('?').next().map(Into::into)
        });
        // The cause is left out: it may quote the request's body.
        entry.refused = (status.as_u16() >= 400).then(|| status.to_string());
        active.audit_log.record(entry).await;
        response
    };
    tokio::spawn(recorded.in_current_span()).await.map_err(ApiError::internal)
}
