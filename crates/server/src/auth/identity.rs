//! The inner layer: puts a name to each request, from its token or, in Hadoop's simple mode, from what it claims.

use std::net::{IpAddr, SocketAddr};

use axum::extract::{ConnectInfo, Query, Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use subtle::ConstantTimeEq;
use warpline_config::{Config, HadoopConfig};
use warpline_engine::{Engine, Proof, own_account};

use super::issued::{Issued, IssuedTokens, PREFIX};
use super::perimeter::ForeignHost;
use super::sessions::{self, Sessions};
use super::{Token, text};
use crate::error::ApiError;
use crate::shared::Shared;

const HADOOP_COOKIE: &str = "hadoop.auth";
const HADOOP_COOKIE_LIFE_MS: u64 = 36_000_000;
const MAX_NAME_BYTES: usize = 256;
const FIRST_ID: &str = "first";

pub(crate) struct Credentials {
    /// It names the account that runs the server.
    first: Token,
    pub(crate) issued: IssuedTokens,
    sessions: Sessions,
    /// Named after the port, because all the servers of a host share a browser's cookies.
    pub(crate) session_cookie: String,
}

#[derive(Clone)]
pub(super) struct Identity {
    pub(super) name: String,
    /// Those that the token names, in place of a look-up.
    pub(super) groups: Option<Vec<String>>,
    pub(super) real_user: Option<String>,
    pub(super) proof: Proof,
    /// The id of the token that was shown.
    pub(super) token: Option<String>,
}

/// A token that a request has proved to hold.
enum Held {
    First,
    Issued(Issued),
}

impl Held {
    fn id(&self) -> &str {
        match self {
            Self::First => FIRST_ID,
            Self::Issued(issued) => &issued.info.id,
        }
    }

    fn into_identity(self) -> Identity {
        let token = Some(self.id().into());
        let (name, groups, admin) = match self {
            Self::First => (own_account().into(), None, true),
            Self::Issued(Issued { info, .. }) => (info.user, info.groups, info.admin),
        };
        Identity { name, groups, real_user: None, proof: Proof::Token { admin }, token }
    }
}

impl Credentials {
    pub(crate) fn new(first: Token, engine: &Engine, port: u16) -> anyhow::Result<Self> {
        Ok(Self {
            first,
            issued: IssuedTokens::load(engine)?,
            sessions: Sessions(engine.clone()),
            session_cookie: format!("warpline.{port}"),
        })
    }

    /// A session's cookie for whoever typed this token, if it is one.
    /// Cookies reach every port of a host, so they must not hold the token itself.
    pub(crate) async fn sign_in(&self, typed: &str) -> Result<Option<String>, ApiError> {
        let Some(held) = self.held_as_token(typed) else { return Ok(None) };
        let session = self.sessions.begin(held.id().into()).await?;
        Ok(Some(format!("{session}.{}", self.first.sign(&session))))
    }

    pub(crate) async fn sign_out(&self, headers: &HeaderMap) -> Result<(), ApiError> {
        match self.session(headers) {
            Some(session) => self.sessions.end(session).await,
            None => Ok(()),
        }
    }

    fn held_as_token(&self, offered: &str) -> Option<Held> {
        if self.first.is(offered) {
            Some(Held::First)
        } else {
            self.issued.find(offered).map(Held::Issued)
        }
    }

    /// The session in a request's cookie, if we signed it and it has not been ended.
    fn session<'a>(&self, headers: &'a HeaderMap) -> Option<&'a str> {
        let (session, signature) = cookie(headers, &self.session_cookie)?.rsplit_once('.')?;
        let is_ours = self.first.sign(session).as_bytes().ct_eq(signature.as_bytes());
        (is_ours.into() && self.sessions.is_open(session)).then_some(session)
    }

    fn held_as_session(&self, request: &Request) -> Option<Held> {
        // A browser's session reads, and presses the pages' buttons. It cannot submit.
        if !request.method().is_safe() && !request.uri().path().starts_with("/cluster/") {
            return None;
        }
        match sessions::token_of(self.session(request.headers())?)? {
            FIRST_ID => Some(Held::First),
            id => self.issued.get(id).map(Held::Issued),
        }
    }

    /// Who is calling, whomever they may want to act for.
    fn caller(
        &self,
        config: &Config,
        request: &Request,
        claimed: Option<&str>,
    ) -> Result<Identity, ApiError> {
        let bearer = text(request.headers(), header::AUTHORIZATION)
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, token)| token.trim());
        let held = bearer.and_then(|token| self.held_as_token(token));
        if let Some(held) = held.or_else(|| self.held_as_session(request)) {
            return Ok(held.into_identity());
        }
        // A gateway in front of Hadoop may pass on a token of its own beside the name.
        let has_bad_token =
            bearer.is_some_and(|token| token.starts_with(PREFIX) || claimed.is_none());
        let Some(hadoop) = simple_mode(config).filter(|_| !has_bad_token) else {
            let cause =
                bearer.map_or("a token is needed", |_| "the server does not know this token");
            let cure = "send `Authorization: Bearer` with the contents of the file `token` in its data folder";
            return Err(ApiError::new(StatusCode::UNAUTHORIZED, format!("{cause}: {cure}")));
        };
        let remembered = cookie(request.headers(), HADOOP_COOKIE)
            .and_then(|fields| fields.split('&').find_map(|field| field.strip_prefix("u=")));
        let anonymous = hadoop.anonymous.then_some(hadoop.static_user.as_str());
        let name = claimed.or(remembered).or(anonymous).ok_or_else(|| {
            ApiError::new(
                StatusCode::UNAUTHORIZED,
                "a name is needed: add ?user.name=, or show a token",
            )
        })?;
        let is_doubtful = request.extensions().get::<ForeignHost>().is_some();
        Ok(Identity {
            name: checked_name("user.name", name)?.into(),
            groups: None,
            real_user: None,
            proof: if is_doubtful { Proof::Doubtful } else { Proof::Claim },
            token: None,
        })
    }
}

impl Identity {
    /// With that user's rights alone. An administrator's token may act for anybody.
    async fn acting_for(self, engine: &Engine, name: &str, from: IpAddr) -> Result<Self, ApiError> {
        if self.proof != (Proof::Token { admin: true }) {
            engine.check_proxy(&self.name, name, from).await?;
        }
        Ok(Self { name: name.into(), groups: None, real_user: Some(self.name), ..self })
    }
}

fn simple_mode(config: &Config) -> Option<&HadoopConfig> {
    config.hadoop.as_ref().filter(|hadoop| hadoop.simple_web)
}

/// Whether the web port takes callers at their word.
pub(crate) fn believes_names(config: &Config) -> bool {
    simple_mode(config).is_some()
}

pub(crate) async fn identify(
    State(shared): State<Shared>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    let Query(query) = Query::<Vec<(String, String)>>::try_from_uri(request.uri())
        .map_err(|error| ApiError::invalid(error.body_text()))?;
    let given = |field: &str| {
        let found = query.iter().find(|(key, _)| key.eq_ignore_ascii_case(field));
        found.map(|(_, name)| name.as_str())
    };
    let config = shared.engine.config();
    let mut identity = shared.credentials.caller(&config, &request, given("user.name"))?;
    let checked = |field| given(field).map(|name| checked_name(field, name)).transpose();
    let claimed = checked("user.name")?;
    if let Some(name) = checked("doAs")?.or(claimed.filter(|name| *name != identity.name)) {
        identity = identity.acting_for(&shared.engine, name, peer.ip()).await?;
    }
    request.extensions_mut().insert(identity);
    let mut response = next.run(request).await;
    if let Some(name) = claimed.filter(|_| believes_names(&config)) {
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
