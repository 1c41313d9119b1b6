//! The inner layer: puts a name to each request, from its token or, in Hadoop's simple mode, from what it claims.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use arc_swap::ArcSwap;
use axum::extract::{ConnectInfo, Query, Request, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::Response;
use subtle::ConstantTimeEq;
use warpline_config::{Config, HadoopConfig, Service};
use warpline_service::{Active, Pair, Principal, Proof, TOKEN_PREFIX, own_account, token_of};

use crate::error::ApiError;
use crate::local::LocalAccount;
use crate::perimeter::ForeignHost;
use crate::{Result, Serving, Spnego, Token, secure, text};

pub(crate) const HADOOP_COOKIE: &str = "hadoop.auth";
const HADOOP_COOKIE_LIFE_MS: u64 = 36_000_000;
const MAX_NAME_BYTES: usize = 256;
const FIRST_ID: &str = "first";

pub struct Credentials {
    /// It names the account that runs the server.
    first: ArcSwap<Token>,
    /// A browser's session reads, and presses the buttons under this path. It cannot submit.
    session_scope: &'static str,
    /// Named after the port, because all the servers of a host share a browser's cookies.
    pub session_cookie: String,
    pub(crate) spnego: Option<Spnego>,
}

impl Credentials {
    pub fn new(first: Token, port: u16, session_scope: &'static str) -> Self {
        let first = ArcSwap::from_pointee(first);
        Self { first, session_scope, session_cookie: format!("warpline.{port}"), spnego: None }
    }

    pub fn with_spnego(self, spnego: Option<Spnego>) -> Self {
        Self { spnego, ..self }
    }

    pub(crate) async fn by_ticket(
        &self,
        config: &Config,
        headers: &HeaderMap,
        from: IpAddr,
    ) -> Result<Option<(Principal, HeaderMap)>> {
        let Some(spnego) = &self.spnego else { return Ok(None) };
        spnego.caller(config, &self.first.load_full(), headers, from).await
    }

    pub fn replace_first(&self, first: Token) {
        self.first.store(Arc::new(first));
    }

    /// A standby shows only its role, so it matters that the caller would be served, and not who they are.
    pub(crate) fn admits_to_standby(&self, pair: &Pair, request: &Request) -> bool {
        let is_known = |token| self.first.load().is(token) || pair.knows_token(token);
        let query = Query::<Vec<(String, String)>>::try_from_uri(request.uri()).unwrap_or_default();
        let is_named = query
            .iter()
            .any(|(key, name)| key.eq_ignore_ascii_case("user.name") && !name.is_empty())
            || cookie(request.headers(), HADOOP_COOKIE).is_some();
        let session = self.session(request.headers()).filter(|it| pair.has_session(it));
        bearer(request).is_some_and(is_known)
            || session.and_then(token_of).is_some_and(|id| id == FIRST_ID || pair.has_token(id))
            || simple_mode(&pair.config).is_some_and(|hadoop| hadoop.anonymous || is_named)
    }

    /// A session's cookie for whoever typed this token, if it is one.
    /// Cookies reach every port of a host, so they must not hold the token itself.
    pub async fn sign_in(&self, active: &Active, typed: &str) -> Result<Option<String>> {
        let Some(token) = self.id_of(active, typed) else { return Ok(None) };
        let session = active.begin_session(token).await?;
        Ok(Some(format!("{session}.{}", self.first.load().sign(&session))))
    }

    pub async fn sign_out(&self, active: &Active, headers: &HeaderMap) -> Result<()> {
        match self.session(headers).filter(|it| active.has_session(it)) {
            Some(session) => Ok(active.end_session(session).await?),
            None => Ok(()),
        }
    }

    /// The id of the token whose secret this is.
    fn id_of(&self, active: &Active, offered: &str) -> Option<String> {
        if self.first.load().is(offered) {
            Some(FIRST_ID.into())
        } else {
            Some(active.find_token(offered)?.id)
        }
    }

    /// The session in a request's cookie, if we signed it. It may have been ended since.
    fn session<'a>(&self, headers: &'a HeaderMap) -> Option<&'a str> {
        let (session, signature) = cookie(headers, &self.session_cookie)?.rsplit_once('.')?;
        let is_ours = self.first.load().sign(session).as_bytes().ct_eq(signature.as_bytes());
        bool::from(is_ours).then_some(session)
    }

    /// Whom the token names that a request proves to hold, by its secret or by a session.
    fn holder(
        &self,
        active: &Active,
        request: &Request,
        bearer: Option<&str>,
        from: IpAddr,
    ) -> Option<Principal> {
        let takes_session =
            request.method().is_safe() || request.uri().path().starts_with(self.session_scope);
        let by_session = || {
            let session = self.session(request.headers())?;
            token_of(session).filter(|_| takes_session && active.has_session(session))
        };
        let by_secret = bearer.and_then(|token| self.id_of(active, token));
        let id = by_secret.or_else(|| by_session().map(Into::into))?;
        let (name, groups, admin) = match id.as_str() {
            FIRST_ID => (own_account().into(), None, true),
            id => active.token(id).map(|token| (token.user, token.groups, token.admin))?,
        };
        let mut holder = Principal::new(&name, Proof::Token { admin }, from);
        (holder.groups, holder.token) = (groups, Some(id));
        Some(holder)
    }

    /// Who is calling, whomever they may want to act for.
    fn caller(
        &self,
        active: &Active,
        request: &Request,
        claimed: Option<&str>,
        from: IpAddr,
    ) -> Result<Principal> {
        let bearer = bearer(request);
        if let Some(holder) = self.holder(active, request, bearer, from) {
            return Ok(holder);
        }
        let config = active.config();
        // A gateway in front of Hadoop may pass on a token of its own beside the name.
        let has_bad_token =
            bearer.is_some_and(|token| token.starts_with(TOKEN_PREFIX) || claimed.is_none());
        let Some(hadoop) = simple_mode(&config).filter(|_| !has_bad_token) else {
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
        let proof = if is_doubtful { Proof::Doubtful } else { Proof::Claim };
        Ok(Principal::new(checked_name("user.name", name)?, proof, from))
    }
}

fn bearer(request: &Request) -> Option<&str> {
    let (scheme, token) = text(request.headers(), header::AUTHORIZATION)?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

fn simple_mode(config: &Config) -> Option<&HadoopConfig> {
    config.hadoop.as_ref().filter(|hadoop| hadoop.simple_web)
}

/// Whether the web port takes callers at their word.
pub fn believes_names(config: &Config) -> bool {
    simple_mode(config).is_some()
}

pub async fn identify(
    State(credentials): State<Arc<Credentials>>,
    Serving(active): Serving,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let Query(query) = Query::<Vec<(String, String)>>::try_from_uri(request.uri())
        .map_err(|error| ApiError::invalid(error.body_text()))?;
    take_identity_off(request.uri_mut());
    let given = |field: &str| {
        let found = query.iter().find(|(key, _)| key.eq_ignore_ascii_case(field));
        found.map(|(_, name)| name.as_str())
    };
    let account = request.extensions().get::<LocalAccount>().filter(|_| bearer(&request).is_none());
    let mut identity = match account.copied() {
        Some(account) => account.principal(&active, peer.ip()).await?,
        None => match credentials.caller(&active, &request, given("user.name"), peer.ip()) {
            Err(_) if bearer(&request).is_none() && secure::is_on(&active.config()) => {
                return secure::serve(&credentials, &active, peer.ip(), given, request, next).await;
            }
            identity => identity?,
        },
    };
    let checked = |field| given(field).map(|name| checked_name(field, name)).transpose();
    let claimed = checked("user.name")?;
    if let Some(name) = checked("doAs")?.or(claimed.filter(|name| *name != identity.name)) {
        identity = identity.acting_for(name, &active).await?;
    }
    active.gate().admit(Service::Client, &identity).await?;
    request.extensions_mut().insert(identity);
    let mut response = next.run(request).await;
    if let Some(name) = claimed.filter(|_| believes_names(&active.config())) {
        // Unsigned: a signature would guard nothing where any name is believed.
        let expires = warpline_service::now() + HADOOP_COOKIE_LIFE_MS;
        let cookie = format!(
            r#"{HADOOP_COOKIE}="u={name}&p={name}&t=simple&e={expires}"; Path=/; HttpOnly; SameSite=Lax"#
        );
        response
            .headers_mut()
            .append(header::SET_COOKIE, HeaderValue::try_from(cookie).map_err(ApiError::invalid)?);
    }
    Ok(response)
}

/// These parameters are this layer's: no route need know them, and no page repeats them in its links.
fn take_identity_off(uri: &mut Uri) {
    let Some(query) = uri.query() else { return };
    let is_for_route = |pair: &&str| {
        let key = pair.split('=').next().unwrap_or_default();
        !["user.name", "doAs", "delegation"].iter().any(|ours| key.eq_ignore_ascii_case(ours))
    };
    let rest = Vec::from_iter(query.split('&').filter(is_for_route)).join("&");
    if let Ok(shorter) = format!("{}?{rest}", uri.path()).parse() {
        *uri = shorter;
    }
}

/// A name goes into cookies, paths and the arguments of a group look-up, so it is held to what accounts are called.
pub fn checked_name<'a>(field: &str, name: &'a str) -> Result<&'a str> {
    let name = name.trim();
    let usual = name.chars().all(|c| c.is_alphanumeric() || "._-@$+".contains(c));
    if name.is_empty() || name.len() > MAX_NAME_BYTES || name.starts_with('-') || !usual {
        return Err(ApiError::invalid(format!(
            "{field} must be 1 to {MAX_NAME_BYTES} letters, digits or any of ._-@$+ and not begin with a hyphen"
        )));
    }
    Ok(name)
}

pub(crate) fn cookie<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    let lines = headers
        .get_all(header::COOKIE)
        .iter()
        .filter_map(|line| str::from_utf8(line.as_bytes()).ok());
    let mut pairs =
        lines.flat_map(|line| line.split(';')).filter_map(|pair| pair.trim().split_once('='));
    pairs.find(|(key, _)| *key == name).map(|(_, value)| value.trim_matches('"'))
}
