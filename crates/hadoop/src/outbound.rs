//! Requests to the cluster's other web servers, with our ticket where one asks for it.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::header::{AUTHORIZATION, COOKIE, HeaderValue, SET_COOKIE, WWW_AUTHENTICATE};
use reqwest::redirect::Policy;
use reqwest::{Client, Request, RequestBuilder, Response, StatusCode};
use warpline_config::SecurityConfig;
use warpline_kerberos::{Login, Target};
use warpline_service::lock;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);
const READ_TIMEOUT: Duration = Duration::from_secs(30);
const MOST_COOKIES: usize = 100_000;

#[derive(Clone)]
pub(crate) struct Outbound {
    pub(crate) http: Client,
    /// That of NodeManagers and of Hadoop's manager.
    pub(crate) scheme: &'static str,
    login: Option<Login>,
    /// By server. One saves it a ticket's check and us a round trip.
    cookies: Arc<Mutex<HashMap<String, HeaderValue>>>,
}

/// Without the URL, which may hold a token, and with the cause, which the error's own words leave out.
pub(crate) fn failed(error: reqwest::Error) -> io::Error {
    let error = error.without_url();
    let cause =
        std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source()).last();
    io::Error::other(cause.map(ToString::to_string).unwrap_or_default())
}

impl Outbound {
    /// A server may point elsewhere, but we ask only at the address that we were given.
    pub(crate) fn new(
        security: &SecurityConfig,
        login: Option<&Login>,
        with_tls: bool,
    ) -> io::Result<Self> {
        let http = Client::builder().no_proxy().redirect(Policy::none());
        let http = match &security.trust_store {
            // Reading the system's authorities takes time, and fails where there are none.
            _ if !with_tls => http.tls_certs_only([]),
            Some(store) => {
                let trusted =
                    store.trusted().map_err(|error| io::Error::other(format!("{error:#}")))?;
                http.tls_backend_preconfigured(trusted)
            }
            None => http,
        };
        let http = http
            .connect_timeout(CONNECT_TIMEOUT)
            .read_timeout(READ_TIMEOUT)
            .build()
            .map_err(failed)?;
        Ok(Self { http, scheme: security.scheme(), login: login.cloned(), cookies: Arc::default() })
    }

    pub(crate) async fn send(&self, request: RequestBuilder) -> io::Result<Response> {
        let mut request = request.build().map_err(failed)?;
        let (server, again) = (request.url().authority().to_owned(), request.try_clone());
        let cookie = lock(&self.cookies).get(&server).cloned();
        request.headers_mut().extend(cookie.map(|cookie| (COOKIE, cookie)));
        let reply = self.http.execute(request).await.map_err(failed)?;
        let challenges = reply.headers().get_all(WWW_AUTHENTICATE);
        let wants_ticket = reply.status() == StatusCode::UNAUTHORIZED
            && challenges.iter().any(|it| it.as_bytes().starts_with(b"Negotiate"));
        match self.login.as_ref().zip(again).filter(|_| wants_ticket) {
            Some((login, request)) => self.with_ticket(login, server, request).await,
            None => Ok(reply),
        }
    }

    async fn with_ticket(
        &self,
        login: &Login,
        server: String,
        mut request: Request,
    ) -> io::Result<Response> {
        let host = request.url().host_str().unwrap_or_default().to_owned();
        let (_, ticket) = login.call(Target::Web(host)).await.map_err(io::Error::other)?;
        let proof = HeaderValue::try_from(format!("Negotiate {}", BASE64_STANDARD.encode(ticket)));
        request.headers_mut().insert(AUTHORIZATION, proof.map_err(io::Error::other)?);
        let reply = self.http.execute(request).await.map_err(failed)?;
        let mut given = reply
            .headers()
            .get_all(SET_COOKIE)
            .iter()
            .filter_map(|it| it.to_str().ok()?.split(';').next());
        let cookie =
            given.find(|cookie| cookie.starts_with("hadoop.auth=")).and_then(|it| it.parse().ok());
        let mut cookies = lock(&self.cookies);
        if cookies.len() >= MOST_COOKIES {
            cookies.clear();
        }
        cookies.extend(cookie.map(|cookie| (server, cookie)));
        Ok(reply)
    }
}
