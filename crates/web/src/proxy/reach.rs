//! Which addresses the proxy may call. A master chooses its URL, and must not get us to fetch for it
//! from machines that its own containers might not reach.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, UdpSocket};

use reqwest::Url;
use tokio::net::lookup_host;
use warpline_http::{ApiError, Result};
use warpline_service::Active;

use super::bad_gateway;

/// The address of the URL's host, if that is a node or a host that the operator has named.
pub(crate) async fn admit(active: &Active, url: &Url) -> Result<IpAddr> {
    let host = host(url);
    let address = resolve(host).await;
    let address =
        address.ok_or_else(|| bad_gateway(format!("the master's host {host} is unknown")))?;
    let is_named = |name: &String| name.eq_ignore_ascii_case(host) || name.parse() == Ok(address);
    let (is_here, mut aliases) = (is_own(address), vec![address]);
    if is_here {
        aliases.extend([IpAddr::from(Ipv4Addr::LOCALHOST), Ipv6Addr::LOCALHOST.into()]);
    }
    if active.config().server.proxy_hosts.iter().any(is_named)
        || is_here && active.embedded_node().is_some()
        || active.has_node_at(host.into(), aliases).await?
    {
        return Ok(address);
    }
    Err(ApiError::forbidden(format!(
        "the master's pages are on {host}, which is not a node; if it is a gateway, add it to \
         server.proxy_hosts (warpline.server.proxy-hosts in yarn-site.xml)"
    )))
}

/// The address to call from. Hadoop's masters answer only the one that the server's name resolves to.
pub(crate) async fn source(server_url: &str, target: IpAddr) -> Option<IpAddr> {
    let own = resolve(host(&server_url.parse().ok()?)).await?;
    let has_route = own.is_ipv4() == target.is_ipv4() && (!own.is_loopback() || is_own(target));
    (has_route && is_own(own)).then_some(own)
}

pub(crate) fn host(url: &Url) -> &str {
    url.host_str().unwrap_or_default().trim_matches(['[', ']'])
}

/// Java takes a name's IPv4 address first, so that is where a master listens.
async fn resolve(host: &str) -> Option<IpAddr> {
    let found = lookup_host((host, 0)).await.ok()?;
    found.map(|found| found.ip().to_canonical()).min_by_key(IpAddr::is_ipv6)
}

/// Whether this machine has the address.
fn is_own(address: IpAddr) -> bool {
    UdpSocket::bind((address, 0)).is_ok()
}
