//! The inner layer: puts a name to each request, from its token or, in Hadoop's simple mode, from what it claims.

use std::process::Command;

use anyhow::Context;
use axum::extract::{Query, Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use serde::Deserialize;
use subtle::ConstantTimeEq;
use warpline_engine::Engine;

use super::issued::{Issued, IssuedTokens};
use super::perimeter::ForeignHost;
use super::{Token, text};
use crate::error::ApiError;
use crate::shared::Shared;

const HADOOP_COOKIE: &str = "hadoop.auth";
const HADOOP_COOKIE_LIFE_MS: u64 = 36_000_000;
const MAX_NAME_BYTES: usize = 256;

pub(crate) struct Credentials {
    first: Token,
    pub(crate) issued: IssuedTokens,
    /// The account that runs the server, whom the first token names.
    pub(crate) operator: String,
    /// Set in simple mode: the name of those who give none.
    pub(crate) anonymous: Option<String>,
    /// Named after the port, because all the servers of a host share a browser's cookies.
    pub(crate) session_cookie: String,
}

#[derive(Clone)]
pub(super) struct Identity {
    pub(super) name: String,
    /// Those that the token names, in place of a look-up.
    pub(super) groups: Option<Vec<String>>,
    /// By the token alone; the configuration may name more administrators.
    pub(super) admin: bool,
    /// The id of the token that was shown.
    pub(super) token: Option<String>,
    pub(super) suspect: bool,
}

/// A token that a request has proved to hold.
enum Held {
    First,
    Issued(Issued),
}

#[derive(Deserialize)]
struct Claim {
    #[serde(rename = "user.name")]
    name: Option<String>,
}

impl Credentials {
    pub(crate) fn new(first: Token, engine: &Engine, port: u16) -> anyhow::Result<Self> {
        // For an account without a name, as in many containers, `id` prints the number.
        let account = Command::new("id")
            .arg("-un")
            .output()
            .context("cannot run `id` to name this account")?;
        Ok(Self {
            first,
            issued: IssuedTokens::load(engine)?,
            operator: String::from_utf8_lossy(&account.stdout).trim().into(),
            anonymous: engine.config().hadoop.as_ref().map(|hadoop| hadoop.static_user.clone()),
            session_cookie: format!("warpline.{port}"),
        })
    }

    fn held_as_token(&self, offered: &str) -> Option<Held> {
        if self.first.is(offered) {
            Some(Held::First)
        } else {
            self.issued.find(offered).map(Held::Issued)
        }
    }

    fn held_as_session(&self, offered: &str) -> Option<Held> {
        let held = match offered.split_once('.') {
            Some((id, _)) => Held::Issued(self.issued.get(id)?),
            None => Held::First,
        };
        bool::from(self.session(&held).as_bytes().ct_eq(offered.as_bytes())).then_some(held)
    }

    /// What a browser keeps in a token's place. Cookies reach every port of a host, so they must not hold the token itself.
    fn session(&self, held: &Held) -> String {
        match held {
            Held::First => self.first.sign("session"),
            Held::Issued(issued) => {
                format!("{}.{}", issued.info.id, self.first.sign(&issued.sha256))
            }
        }
    }

    /// A session for whoever typed this token, if it is one.
    pub(crate) fn sign_in(&self, typed: &str) -> Option<String> {
        self.held_as_token(typed).map(|held| self.session(&held))
    }

    /// An administrator's token may act under another name, with that user's rights alone.
    fn holder(&self, held: Held, claimed: Option<&str>) -> Result<Identity, ApiError> {
        let (name, groups, admin, id) = match held {
            Held::First => (self.operator.clone(), None, true, "first".into()),
            Held::Issued(Issued { info, .. }) => (info.user, info.groups, info.admin, info.id),
        };
        let own = Identity { name, groups, admin, token: Some(id), suspect: false };
        let claimed = claimed.map(|name| checked_name("user.name", name)).transpose()?;
        match claimed.filter(|claimed| *claimed != own.name) {
            None => Ok(own),
            Some(other) if admin => {
                Ok(Identity { name: other.into(), groups: None, admin: false, ..own })
            }
            Some(other) => Err(ApiError::forbidden(format!(
                "user {:?} may not act as {other:?}; leave out user.name",
                own.name
            ))),
        }
    }

    fn identify(&self, request: &Request, claimed: Option<&str>) -> Result<Identity, ApiError> {
        let headers = request.headers();
        let bearer = text(headers, header::AUTHORIZATION)
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        // A browser's session reads, and presses the pages' buttons. It cannot submit.
        let session = cookie(headers, &self.session_cookie).filter(|_| {
            request.method().is_safe() || request.uri().path().starts_with("/cluster/")
        });
        let held = bearer.and_then(|(_, token)| self.held_as_token(token));
        if let Some(held) = held.or_else(|| self.held_as_session(session?)) {
            return self.holder(held, claimed);
        }
        let Some(anonymous) = &self.anonymous else {
            let cause = if bearer.is_some() {
                "the server does not know this token"
            } else {
                "a token is needed"
            };
            let cure = "send `Authorization: Bearer` with the contents of the file `token` in its data folder";
            return Err(ApiError::new(StatusCode::UNAUTHORIZED, format!("{cause}: {cure}")));
        };
        let remembered = cookie(headers, HADOOP_COOKIE)
            .and_then(|fields| fields.split('&').find_map(|field| field.strip_prefix("u=")));
        Ok(Identity {
            name: checked_name("user.name", claimed.or(remembered).unwrap_or(anonymous))?.into(),
            groups: None,
            admin: false,
            token: None,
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
    let claimed = claim.name.as_deref().map(str::trim);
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
pub(crate) fn checked_name<'a>(field: &str, name: &'a str) -> Result<&'a str, ApiError> {
    let name = name.trim();
    let usual = name.chars().all(|c| c.is_alphanumeric() || "._-@$+".contains(c));
    if name.is_empty() || name.len() > MAX_NAME_BYTES || name.starts_with('-') || !usual {
        return Err(ApiError::invalid(format!(
            "{field} must be 1 to {MAX_NAME_BYTES} letters, digits or any of ._-@$+ and not begin with a hyphen"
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
