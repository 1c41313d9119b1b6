//! The outer layer: where a request comes from, and whether another site made a browser send it.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;

use axum::extract::{ConnectInfo, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Uri, header};
use axum::middleware::Next;
use axum::response::Response;
use ipnet::IpNet;

use crate::error::ApiError;
use crate::{Result, text};

pub struct Perimeter {
    /// Beside loopback.
    pub networks: Vec<IpNet>,
    /// The names under which the server is known, beside `localhost` and any address.
    pub hosts: Vec<String>,
}

/// Marks a read whose `Host` is not one of ours: an alias nobody told us of, or a name that an attacker points at us.
#[derive(Clone, Copy)]
pub(super) struct ForeignHost;

impl Perimeter {
    fn knows(&self, authority: &str) -> bool {
        let Ok(authority) = authority.parse::<Authority>() else { return false };
        let host = authority.host().trim_end_matches('.');
        host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
            || host.eq_ignore_ascii_case("localhost")
            || self.hosts.iter().any(|known| {
                let name = known.split(':').next().unwrap_or_default();
                name.eq_ignore_ascii_case(host)
            })
    }

    /// Refuses a change that a page of another site could have asked for.
    fn check_origin(&self, headers: &HeaderMap) -> Result<()> {
        let host = text(headers, header::HOST);
        if let Some(host) = host.filter(|host| !self.knows(host)) {
            return Err(ApiError::forbidden(format!(
                "changes are not taken under the host name {host:?}; if it is this server's, add it to server.allowed_hosts"
            )));
        }
        let Some(origin) = headers.get(header::ORIGIN) else { return Ok(()) };
        let origin = String::from_utf8_lossy(origin.as_bytes());
        let site = origin.parse::<Uri>().ok().filter(|uri| uri.scheme().is_some());
        match site.as_ref().and_then(Uri::authority).zip(host) {
            Some((site, host)) if site == host => Ok(()),
            _ => Err(ApiError::forbidden(format!(
                "changes are not taken from pages of another origin ({origin})"
            ))),
        }
    }
}

pub async fn guard(
    State(perimeter): State<Arc<Perimeter>>,
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    warpline_service::check_peer(&perimeter.networks, peer.ip())?;
    if !request.method().is_safe() {
        perimeter.check_origin(request.headers())?;
    } else if text(request.headers(), header::HOST).is_some_and(|host| !perimeter.knows(host)) {
        request.extensions_mut().insert(ForeignHost);
    }
    Ok(next.run(request).await)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn perimeter() -> Perimeter {
        Perimeter { networks: Vec::new(), hosts: vec!["rm.example".into()] }
    }

    #[test]
    fn a_change_needs_our_host_and_our_origin() {
        for (host, origin, allowed) in [
            ("127.0.0.1:8088", None, true),
            ("[::1]:8088", Some("http://[::1]:8088"), true),
            ("RM.example.:8088", None, true),
            ("localhost:8088", Some("http://LOCALHOST:8088"), true),
            ("localhost:8088", Some("http://localhost:3000"), false),
            ("localhost:8088", Some("null"), false),
            ("other.example:8088", None, false),
            ("other.example:8088", Some("http://other.example:8088"), false),
            ("localhost.other.example", None, false),
        ] {
            let mut headers = HeaderMap::from_iter([(header::HOST, host.parse().unwrap())]);
            headers.extend(origin.map(|origin| (header::ORIGIN, origin.parse().unwrap())));
            assert_eq!(perimeter().check_origin(&headers).is_ok(), allowed, "{host} {origin:?}");
        }
    }
}
