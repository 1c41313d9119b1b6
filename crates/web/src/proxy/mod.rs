//! The web proxy: `/proxy/APP/...` shows the pages of an application's master.

mod reach;
mod site;

use std::net::IpAddr;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::OriginalUri;
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{any, get};
use reqwest::Url;
use warpline_config::Config;
use warpline_core::{AppId, AppState};
use warpline_http::{ApiError, By, Result};
use warpline_service::Proof;

use site::Site;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const READ_TIMEOUT: Duration = Duration::from_secs(60);
const VIA: &str = "1.1 warpline";

/// Nothing that names the caller to us is among these.
const REQUEST_HEADERS: [HeaderName; 9] = [
    header::ACCEPT,
    header::ACCEPT_CHARSET,
    header::ACCEPT_ENCODING,
    header::ACCEPT_LANGUAGE,
    header::CONTENT_TYPE,
    header::IF_MODIFIED_SINCE,
    header::IF_NONE_MATCH,
    header::RANGE,
    header::USER_AGENT,
];

/// A master shares our origin, so it may set no cookie, nor anything else that outlasts its page.
const REPLY_HEADERS: [HeaderName; 13] = [
    header::ALLOW,
    header::CACHE_CONTROL,
    header::CONTENT_DISPOSITION,
    header::CONTENT_ENCODING,
    header::CONTENT_LENGTH,
    header::CONTENT_RANGE,
    header::CONTENT_SECURITY_POLICY,
    header::CONTENT_TYPE,
    header::ETAG,
    header::EXPIRES,
    header::LAST_MODIFIED,
    header::VARY,
    header::X_FRAME_OPTIONS,
];

pub(crate) fn routes() -> Router {
    Router::new()
        .route("/proxy/redirect/{*place}", get(sent_back))
        .route("/proxy/{*place}", any(serve))
}

/// A master sends here whoever calls it directly.
async fn sent_back(OriginalUri(uri): OriginalUri) -> Redirect {
    let place = uri.path_and_query().map_or("", |place| place.as_str());
    Redirect::temporary(&place.replacen("/redirect", "", 1))
}

async fn serve(
    By(caller): By,
    OriginalUri(uri): OriginalUri,
    method: Method,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response> {
    let (app, rest) = split(&uri)?;
    if headers.get_all(header::VIA).iter().any(|via| via == VIA) {
        let cause = "the master's tracking URL leads back to this proxy";
        return Err(ApiError::new(StatusCode::LOOP_DETECTED, cause));
    }
    let query: Vec<(String, String)> =
        serde_urlencoded::from_str(uri.query().unwrap_or_default()).unwrap_or_default();
    if caller.proof == Proof::Delegation
        && query.iter().any(|(key, _)| key.eq_ignore_ascii_case("delegation"))
    {
        return Err(ApiError::invalid(
            "the master would see a token in the address; send it in X-Hadoop-Delegation-Token",
        ));
    }
    if method.is_safe() {
        caller.require_view(app).await?;
    } else {
        caller.require_modify(app).await?;
    }
    let record = caller.app(app).await?.view.record;
    let master = record.attempts.last().and_then(|attempt| attempt.registration.as_ref());
    let site = master.and_then(|master| Site::parse(app, &master.tracking_url));
    let site = match (site, record.state, rest) {
        // Relative links need the slash.
        (Some(_), AppState::Running, None) => {
            let query = uri.query().map(|query| format!("?{query}")).unwrap_or_default();
            return Ok(Redirect::temporary(&format!("/proxy/{app}/{query}")).into_response());
        }
        (Some(site), AppState::Running | AppState::Finished, _) => site,
        _ => return Ok(Redirect::temporary(&format!("/cluster/app/{app}")).into_response()),
    };
    let url = site.page(rest.unwrap_or_default(), uri.query());
    if record.state.is_final() {
        // It names a history server now, which the browser can ask for itself.
        return Ok(Redirect::temporary(url.as_str()).into_response());
    }

    let address = reach::admit(&caller, &url).await?;
    let mut headers = only(&headers, &REQUEST_HEADERS);
    headers.insert(header::HOST, value(site.authority())?);
    headers.insert(header::VIA, HeaderValue::from_static(VIA));
    // Masters check their own ACLs against this.
    let user = serde_urlencoded::to_string([("proxy-user", &caller.user.name)]);
    headers.insert(header::COOKIE, value(&user.map_err(ApiError::internal)?)?);
    let source = reach::source(&caller.url, address).await;
    let request = client(&caller.config(), &url, address, source)?.request(method, url.clone());
    let reply = request.headers(headers).body(body).send().await.map_err(|error| {
        let cause = match error.is_timeout() {
            true => "does not answer",
            false if format!("{error:?}").contains("Certificate") => {
                "shows a certificate that the trust store does not vouch for"
            }
            false => "cannot be reached",
        };
        bad_gateway(format!("the master of {app}, at {}, {cause}", site.authority()))
    })?;

    let mut headers = only(reply.headers(), &REPLY_HEADERS);
    if caller.is_proven() {
        // Its scripts would otherwise act with the session of whoever opens the page.
        // Under a claimed name there is nothing to win, as its owner could claim that name too.
        let sandbox = HeaderValue::from_static("sandbox allow-scripts allow-forms allow-popups");
        headers.append(header::CONTENT_SECURITY_POLICY, sandbox);
    }
    if let Some(location) = reply.headers().get(header::LOCATION).and_then(|it| it.to_str().ok()) {
        let location = site.relocate(rest.unwrap_or_default(), location).ok_or_else(|| {
            bad_gateway(format!(
                "the master of {app} does not take this server for its proxy; see that \
                 yarn.resourcemanager.webapp.address names this machine on the nodes too"
            ))
        })?;
        headers.insert(header::LOCATION, value(&location)?);
    }
    Ok((reply.status(), headers, Body::from_stream(reply.bytes_stream())).into_response())
}

/// The application, and the path after its slash, still percent-encoded.
fn split(uri: &Uri) -> Result<(AppId, Option<&str>)> {
    let place = uri.path().strip_prefix("/proxy/").unwrap_or_default();
    let (app, rest) = place.split_once('/').map_or((place, None), |(app, rest)| (app, Some(rest)));
    Ok((app.parse()?, rest))
}

/// It calls the address that was checked, whatever the name resolves to next time.
fn client(
    config: &Config,
    url: &Url,
    address: IpAddr,
    source: Option<IpAddr>,
) -> Result<reqwest::Client> {
    let builder = match (reqwest::Client::builder(), &config.security().trust_store) {
        (builder, _) if url.scheme() == "http" => builder.tls_certs_only([]),
        (builder, Some(store)) => {
            builder.tls_backend_preconfigured(store.trusted().map_err(ApiError::internal)?)
        }
        (builder, None) => builder,
    };
    let builder = builder
        .resolve(reach::host(url), (address, 0).into())
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .local_address(source)
        .connect_timeout(CONNECT_TIMEOUT)
        .read_timeout(READ_TIMEOUT);
    builder.build().map_err(ApiError::internal)
}

fn only(headers: &HeaderMap, names: &[HeaderName]) -> HeaderMap {
    let kept = headers.iter().filter(|(name, _)| names.contains(name));
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}

fn value(text: &str) -> Result<HeaderValue> {
    text.parse().map_err(bad_gateway)
}

fn bad_gateway(cause: impl std::fmt::Display) -> ApiError {
    ApiError::new(StatusCode::BAD_GATEWAY, cause)
}
