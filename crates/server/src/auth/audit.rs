//! A layer that writes every request for a change to the audit log, whatever comes of it.

use std::net::SocketAddr;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::{Method, header};
use axum::middleware::Next;
use axum::response::Response;
use tracing::Instrument;
use warpline_engine::AuditEntry;

use super::identity::Identity;
use super::text;
use crate::error::ApiError;
use crate::shared::Shared;

/// The steady traffic of nodes and masters, and requests that only draw a number or try something out.
const ROUTINE: [&str; 5] =
    ["/preview", "/heartbeat", "/allocate", "/new-application", "/new-reservation"];

/// Part of a reply: what was made or changed, where neither the path nor `Location` says.
#[derive(Clone)]
pub(crate) struct Target(pub(crate) String);

pub(crate) async fn audit(
    State(shared): State<Shared>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let (method, path) = (request.method(), request.uri().path());
    let is_routine = method == Method::POST && ROUTINE.iter().any(|end| path.ends_with(end));
    let is_change = !method.is_safe() && !is_routine;
    let Some(identity) = request.extensions().get::<Identity>().filter(|_| is_change) else {
        return Ok(next.run(request).await);
    };
    // Careless callers put a whole token where its id belongs.
    let path = path.split_once("/tokens/").map_or(path, |(start, _)| &path[..start.len() + 7]);
    let mut entry = AuditEntry::new(&identity.name, format!("{method} {path}"));
    (entry.token, entry.from) = (identity.token.clone(), Some(peer.ip().to_canonical()));
    entry.real_user.clone_from(&identity.real_user);
    // In a task of its own: a caller who hangs up has still made the change.
    let recorded = async move {
        let response = next.run(request).await;
        let (status, noted) = (response.status(), response.extensions());
        entry.target = (noted.get::<Target>().map(|target| target.0.clone())).or_else(|| {
            text(response.headers(), header::LOCATION)?.split('?').next().map(Into::into)
        });
        // The cause is left out: it may quote the request's body.
        entry.refused = (status.as_u16() >= 400).then(|| status.to_string());
        shared.engine.audit(entry).await;
        response
    };
    tokio::spawn(recorded.in_current_span()).await.map_err(ApiError::internal)
}
