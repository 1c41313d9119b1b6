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
use crate::text;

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
    fn trusts(&self, peer: IpAddr) -> bool {
        let peer = peer.to_canonical();
        peer.is_loopback() || self.networks.iter().any(|network| network.contains(&peer))
    }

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
    fn check_origin(&self, headers: &HeaderMap) -> Result<(), ApiError> {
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
) -> Result<Response, ApiError> {
    if !perimeter.trusts(peer.ip()) {
        let peer = peer.ip().to_canonical();
        return Err(ApiError::forbidden(format!(
            "{peer} is in no network named by --trust-network"
        )));
    }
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
        Perimeter {
            networks: vec!["192.0.2.0/24".parse().unwrap()],
            hosts: vec!["rm.example".into()],
        }
    }

    #[test]
    fn only_loopback_and_named_networks_are_trusted() {
        for (peer, trusted) in [
            ("127.3.2.1", true),
            ("::1", true),
            ("192.0.2.9", true),
            ("::ffff:192.0.2.9", true),
            ("198.51.100.1", false),
            ("::ffff:198.51.100.1", false),
        ] {
            assert_eq!(perimeter().trusts(peer.parse().unwrap()), trusted, "{peer}");
        }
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
