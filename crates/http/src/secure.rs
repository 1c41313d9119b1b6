//! Puts a name to a request under Kerberos, from a ticket or a delegation token. No claim counts here.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Json;
use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use serde_json::json;
use warpline_config::{Config, Service};
use warpline_service::{Active, AuditEntry, Principal, Proof};

use crate::perimeter::ForeignHost;
use crate::{ApiError, Credentials, Result, checked_name, spnego, text};

const TOKEN_HEADERS: [HeaderName; 2] = [
    HeaderName::from_static("x-hadoop-delegation-token"),
    HeaderName::from_static("hadoop-yarn-auth-delegation-token"),
];

pub(crate) fn is_on(config: &Config) -> bool {
    config.security().kerberos.is_some() || config.security().spnego.is_some()
}

pub(crate) fn is_open(config: &Config, request: &Request) -> bool {
    let mut open = config.security().spnego.iter().flat_map(|it| &it.open_paths);
    request.method().is_safe() && open.any(|path| path == request.uri().path())
}

/// A layer, outside those that reshape refusals.
pub async fn ask_for_ticket(
    State(credentials): State<Arc<Credentials>>,
    mut response: Response,
) -> Response {
    if credentials.spnego.is_some() && response.status() == StatusCode::UNAUTHORIZED {
        response
            .headers_mut()
            .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static(spnego::SCHEME));
    }
    response
}

/// For a request that shows none of Warpline's own tokens. `given` reads its query.
pub(crate) async fn serve<'a>(
    credentials: &Credentials,
    active: &Arc<Active>,
    from: IpAddr,
    given: impl Fn(&str) -> Option<&'a str>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    let (config, headers) = (active.config(), request.headers());
    let token =
        TOKEN_HEADERS.into_iter().find_map(|name| text(headers, name)).or(given("delegation"));
    let proven = match token {
        Some(token) => {
            Some((active.delegated(&active.find_delegation(token)?, from)?, HeaderMap::new()))
        }
        None => credentials.by_ticket(&config, headers, from).await?,
    };
    let Some((mut who, added)) = proven else {
        let nobody = config.hadoop.as_ref().filter(|_| is_open(&config, &request)).ok_or_else(|| {
            let cure = match credentials.spnego {
                Some(_) => "a Kerberos ticket is needed: run kinit, and let the browser or curl negotiate",
                None => "a token is needed",
            };
            ApiError::new(StatusCode::UNAUTHORIZED, cure)
        })?;
        request.extensions_mut().insert(Principal::new(&nobody.static_user, Proof::Doubtful, from));
        return Ok(next.run(request).await);
    };
    let answer = async {
        if let Some(name) = given("doAs") {
            who = who.acting_for(checked_name("doAs", name)?, active).await?;
        }
        active.gate().admit(Service::Client, &who).await?;
        // A browser may get our ticket for an alias that another site has pointed at us. TLS rules that out.
        if request.extensions().get::<ForeignHost>().is_some() && config.server.tls.is_none() {
            who.proof = Proof::Doubtful;
        }
        let operation =
            given("op").map(str::to_uppercase).filter(|it| it.ends_with("DELEGATIONTOKEN"));
        if let Some(operation) = operation {
            return manage_token(active, &who, &operation, request.method(), &given).await;
        }
        // Java's clients open with it, to get the cookie.
        if request.method() == Method::OPTIONS {
            return Ok(StatusCode::OK.into_response());
        }
        request.extensions_mut().insert(who);
        Ok(next.run(request).await)
    };
    let mut response = answer.await.into_response();
    for (name, value) in &added {
        response.headers_mut().append(name, value.clone());
    }
    Ok(response)
}

/// Hadoop takes these on any path.
async fn manage_token<'a>(
    active: &Arc<Active>,
    who: &Principal,
    operation: &str,
    method: &Method,
    given: &impl Fn(&str) -> Option<&'a str>,
) -> Result<Response> {
    let (caller, token) = (active.caller(who).await, given("token").unwrap_or_default());
    let outcome = match (method.as_str(), operation) {
        ("GET", "GETDELEGATIONTOKEN") => {
            let issued = caller.issue_delegation(given("renewer").unwrap_or(&who.name)).await;
            issued
                .map(|token| Json(json!({ "Token": { "urlString": token.text } })).into_response())
        }
        ("PUT", "RENEWDELEGATIONTOKEN") => caller
            .renew_delegation(token)
            .await
            .map(|at| Json(json!({ "long": at })).into_response()),
        ("PUT", "CANCELDELEGATIONTOKEN") => {
            caller.cancel_delegation(token).await.map(IntoResponse::into_response)
        }
        _ => {
            return Err(ApiError::invalid(
                "GET gets a delegation token, and PUT renews or cancels one",
            ));
        }
    };
    let response = outcome.map_err(ApiError::from).into_response();
    let refused = Some(response.status()).filter(|it| !it.is_success()).map(|it| it.to_string());
    active.audit_log.record(AuditEntry { refused, ..who.asked(operation) }).await;
    Ok(response)
}
