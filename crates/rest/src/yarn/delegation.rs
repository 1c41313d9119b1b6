//! Delegation tokens.

use axum::http::HeaderMap;
use axum::response::Response;
use serde::Deserialize;
use warpline_http::{ApiError, By, Result};

use super::Format;
use super::body::YarnBody;

const HEADER: &str = "Hadoop-YARN-RM-Delegation-Token";

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct TokenRequest {
    renewer: String,
}

rooted!(TokenRequest, "delegation-token");

pub(super) async fn issue(
    By(caller): By,
    format: Format,
    body: Result<YarnBody<TokenRequest>>,
) -> Result<Response> {
    caller.require_ticket()?;
    let token = caller.issue_delegation(&body?.0.renewer).await?;
    let info = object! {
        token: token.text,
        renewer: token.renewer,
        owner: token.owner,
        kind: "RM_DELEGATION_TOKEN",
        #[serde(rename = "expiration-time")] expires: token.expires,
        #[serde(rename = "max-validity")] max_date: token.max_date,
    };
    Ok(format.flat("delegation-token", &info))
}

pub(super) async fn renew(By(caller): By, format: Format, headers: HeaderMap) -> Result<Response> {
    caller.require_ticket()?;
    let expires = caller.renew_delegation(named_in(&headers)?).await?;
    Ok(format.flat(
        "delegation-token",
        &object! { #[serde(rename = "expiration-time")] expires: expires },
    ))
}

pub(super) async fn cancel(By(caller): By, headers: HeaderMap) -> Result<()> {
    caller.require_ticket()?;
    Ok(caller.cancel_delegation(named_in(&headers)?).await?)
}

fn named_in(headers: &HeaderMap) -> Result<&str> {
    let token = headers.get(HEADER).and_then(|token| token.to_str().ok());
    token.ok_or_else(|| ApiError::invalid(format!("the header {HEADER} must hold the token")))
}
