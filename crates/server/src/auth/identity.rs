//! The inner layer: puts a name to each request, from its token or, in Hadoop's simple mode, from what it claims.

use std::process::Command;

use anyhow::Context;
use axum::extract::{Query, Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use serde::Deserialize;
use warpline_config::Config;

use super::perimeter::ForeignHost;
use super::{Token, text};
use crate::error::ApiError;
use crate::shared::Shared;

const HADOOP_COOKIE: &str = "hadoop.auth";
const HADOOP_COOKIE_LIFE_MS: u64 = 36_000_000;
const MAX_NAME_BYTES: usize = 256;

pub(crate) struct Credentials {
    pub(crate) token: Token,
    /// The account that runs the server, whom the token names.
    pub(crate) operator: String,
    /// Set in simple mode: the name of those who give none.
    pub(crate) anonymous: Option<String>,
    /// Named after the port, because all the servers of a host share a browser's cookies.
    pub(crate) session_cookie: String,
}

#[derive(Clone)]
pub(super) struct Identity {
    pub(super) name: String,
    pub(super) is_operator: bool,
    pub(super) suspect: bool,
}

#[derive(Deserialize)]
struct Claim {
    #[serde(rename = "user.name")]
    name: Option<String>,
}

impl Credentials {
    pub(crate) fn new(token: Token, config: &Config, port: u16) -> anyhow::Result<Self> {
        // For an account without a name, as in many containers, `id` prints the number.
        let account = Command::new("id")
            .arg("-un")
            .output()
            .context("cannot run `id` to name this account")?;
        Ok(Self {
            token,
            operator: String::from_utf8_lossy(&account.stdout).trim().into(),
            anonymous: config.hadoop.as_ref().map(|hadoop| hadoop.static_user.clone()),
            session_cookie: format!("warpline.{port}"),
        })
    }

    fn identify(&self, request: &Request, claimed: Option<&str>) -> Result<Identity, ApiError> {
        let headers = request.headers();
        let bearer = text(headers, header::AUTHORIZATION)
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        // A browser's session reads, and presses the pages' buttons. It cannot submit.
        let in_session = (request.method().is_safe()
            || request.uri().path().starts_with("/cluster/"))
            && cookie(headers, &self.session_cookie)
                .is_some_and(|session| self.token.is_session(session));

        if in_session || bearer.is_some_and(|(_, token)| self.token.is(token)) {
            let name = claimed.unwrap_or(&self.operator);
            return Ok(Identity {
                name: name.into(),
                is_operator: name == self.operator,
                suspect: false,
            });
        }
        let Some(anonymous) = &self.anonymous else {
            let cause = if bearer.is_some() {
                "this is not the server's token"
            } else {
                "a token is needed"
            };
            let cure = "send `Authorization: Bearer` with the contents of the file `token` in its data folder";
            return Err(ApiError::new(StatusCode::UNAUTHORIZED, format!("{cause}: {cure}")));
        };
        let remembered = cookie(headers, HADOOP_COOKIE)
            .and_then(|fields| fields.split('&').find_map(|field| field.strip_prefix("u=")));
        Ok(Identity {
            name: checked(claimed.or(remembered).unwrap_or(anonymous))?.into(),
            is_operator: false,
            suspect: request.extensions().get::<ForeignHost>().is_some(),
        })
    }
}

pub(crate) async fn identify(
    State(shared): State<Shared>,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let Query(claim) = Query::<Claim>::try_from_uri(request.uri())
        .map_err(|error| ApiError::invalid(error.body_text()))?;
    let claimed = claim.name.as_deref().map(checked).transpose()?;
    let identity = shared.credentials.identify(&request, claimed)?;
    request.extensions_mut().insert(identity);
    let mut response = next.run(request).await;
    if let Some(name) = claimed.filter(|_| shared.credentials.anonymous.is_some()) {
        // Unsigned: a signature would guard nothing where any name is believed.
        let expires = warpline_engine::now() + HADOOP_COOKIE_LIFE_MS;
        let cookie = format!(
            r#"{HADOOP_COOKIE}="u={name}&p={name}&t=simple&e={expires}"; Path=/; HttpOnly; SameSite=Lax"#
        );
        response
            .headers_mut()
            .append(header::SET_COOKIE, HeaderValue::try_from(cookie).map_err(ApiError::invalid)?);
    }
    Ok(response)
}

/// A name goes into cookies, paths and the arguments of a group look-up, so it is held to what accounts are called.
fn checked(name: &str) -> Result<&str, ApiError> {
    let name = name.trim();
    let usual = name.chars().all(|c| c.is_alphanumeric() || "._-@$+".contains(c));
    if name.is_empty() || name.len() > MAX_NAME_BYTES || name.starts_with('-') || !usual {
        return Err(ApiError::invalid(format!(
            "user.name must be 1 to {MAX_NAME_BYTES} letters, digits or any of ._-@$+ and not begin with a hyphen"
        )));
    }
    Ok(name)
}

fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let lines = headers
        .get_all(header::COOKIE)
        .iter()
        .filter_map(|line| str::from_utf8(line.as_bytes()).ok());
    let mut pairs =
        lines.flat_map(|line| line.split(';')).filter_map(|pair| pair.trim().split_once('='));
    pairs.find(|(key, _)| *key == name).map(|(_, value)| value.trim_matches('"'))
}
