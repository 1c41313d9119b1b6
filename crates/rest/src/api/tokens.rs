//! Making, listing and revoking tokens.

use axum::extract::Path;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::{Extension, Json};
use warpline_http::{ApiError, By, JsonBody, Result, Target, checked_name};
use warpline_wire::{NewToken, TokenInfo, TokenRequest, Tokens};

const MAX_GROUPS: usize = 1024;

/// Makes a token. The reply is the only place where it ever stands.
#[utoipa::path(post, path = "/api/v1/tokens", tag = "tokens", request_body = TokenRequest,
    responses((status = CREATED, description = "The token", body = NewToken)))]
pub(super) async fn create_token(
    By(caller): By,
    JsonBody(mut request): JsonBody<TokenRequest>,
) -> Result<impl IntoResponse> {
    caller.require_proven_admin()?;
    request.user = checked_name("user", &request.user)?.into();
    if request.groups.as_ref().is_some_and(|groups| groups.len() > MAX_GROUPS) {
        return Err(ApiError::invalid(format!("groups: a token names at most {MAX_GROUPS}")));
    }
    for group in request.groups.iter_mut().flatten() {
        *group = checked_name("groups: each", group)?.into();
    }
    if request.lifetime_ms == Some(0) {
        return Err(ApiError::invalid("lifetime_ms: give more than 0, or leave it out for no end"));
    }
    let token = caller.create_token(request).await?;
    Ok((
        StatusCode::CREATED,
        [(header::CACHE_CONTROL, "no-store")],
        audited(&token.info),
        Json(token),
    ))
}

/// The tokens that have not been revoked.
#[utoipa::path(get, path = "/api/v1/tokens", tag = "tokens",
    responses((status = OK, description = "The tokens, without their secrets", body = Tokens)))]
pub(super) async fn list_tokens(By(caller): By) -> Result<Json<Tokens>> {
    Ok(Json(Tokens { tokens: caller.list_tokens()? }))
}

/// Ends a token, and the browser sessions made with it. Its user's applications go on.
#[utoipa::path(delete, path = "/api/v1/tokens/{id}", tag = "tokens", params(("id" = String, Path)),
    responses((status = OK, description = "The token that was revoked", body = TokenInfo)))]
pub(super) async fn revoke_token(
    By(caller): By,
    Path(id): Path<String>,
) -> Result<impl IntoResponse> {
    let token = caller.revoke_token(&id).await?;
    Ok((audited(&token), Json(token)))
}

fn audited(token: &TokenInfo) -> Extension<Target> {
    let role = if token.admin { ", an administrator" } else { "" };
    Extension(Target(format!("{} for {}{role}", token.id, token.user)))
}
