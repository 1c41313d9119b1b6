//! The life of the server: start, signals, stop.

use std::fs::DirBuilder;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use axum::Router;
use axum::middleware::from_fn;
use axum::serve::ListenerExt;
use ipnet::IpNet;
use tokio::net::{TcpListener, lookup_host};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use warpline_config::Config;
use warpline_core::Policy;
use warpline_engine::open_store;
use warpline_failover::Settings;
use warpline_hadoop::{Addresses, RpcServer};
use warpline_http::{
    Credentials, Perimeter, Spnego, Token, WithSocket, believes_names, connections, tls,
};
use warpline_node as node;
use warpline_service::Service;

use crate::first_token::FirstToken;
use crate::pair::{self, Membership};
use crate::role::Host;
use crate::{export, routes};

const DEFAULT_LISTEN: &str = "127.0.0.1:8088";
/// How long requests in flight may take once the server is told to stop.
const GRACE: Duration = Duration::from_secs(3);

#[derive(Clone, Debug)]
pub struct Options {
    pub config: Config,
    pub data_dir: PathBuf,
    /// `HOST:PORT`, in place of the configuration's. Port 0 takes a free one.
    pub listen: Option<String>,
    /// Beside loopback and the configuration's.
    pub trust_networks: Vec<IpNet>,
    /// Makes the policy, at the start and at each reload.
    pub policy: fn(&Config) -> Box<dyn Policy>,
    /// In a pair: whether a store that is not of the log in ZooKeeper begins a new log in its place.
    pub replace_log: bool,
}

impl Options {
    pub fn new(config: Config, data_dir: impl Into<PathBuf>) -> Self {
        Self {
            config,
            data_dir: data_dir.into(),
            listen: None,
            trust_networks: Vec::new(),
            policy: Config::new_policy,
            replace_log: false,
        }
    }
}

/// A server that holds its port, and has recovered its state or joined its pair. It answers once it is [run](Self::run).
pub struct Server {
    host: Arc<Host>,
    membership: Option<Membership>,
    rpc: Option<RpcServer>,
    router: Router,
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    pages_url: String,
    token_path: PathBuf,
    terminate: Signal,
    interrupt: Signal,
    hang_up: Signal,
}

impl Server {
    pub async fn start(options: Options) -> anyhow::Result<Self> {
        let Options { config, data_dir, listen, trust_networks, policy, replace_log } = options;
        let (terminate, interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let hang_up = signal(SignalKind::hangup())?;
        config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let tls = config.server.tls.as_ref().map(tls::acceptor).transpose()?;
        config.check_secure_mode()?;
        let spnego = Spnego::new(&config)?;
        let scheme = if tls.is_some() { "https" } else { "http" };

        // Every follower, node and master keeps a connection open.
        node::raise_file_limit();
        let is_moved = listen.is_some();
        let listen = listen.or(config.server.listen.clone()).unwrap_or(DEFAULT_LISTEN.into());
        let networks = [trust_networks, config.server.trust_networks.clone()].concat();
        let listener = bind(&listen, &networks).await?;
        let address = listener.local_addr()?;
        let advertised = advertised(&config, address, is_moved);
        let mut hosts = config.server.allowed_hosts.clone();
        hosts.extend([host_of(&listen).into(), host_of(&advertised).into(), node::host_name()]);

        let created = DirBuilder::new().recursive(true).mode(0o700).create(&data_dir);
        created.with_context(|| format!("cannot create the data folder {}", data_dir.display()))?;
        let token_path = data_dir.join("token");
        let first_token = Token::load_or_create(&token_path)?;
        if tls.is_none() && !believes_names(&config) && !address.ip().to_canonical().is_loopback() {
            tracing::warn!(
                "tokens cross the network in the clear; set server.tls_certificate and tls_key"
            );
        }

        let (url, public_url) =
            (format!("{scheme}://{}", dialable(address)), format!("{scheme}://{advertised}"));
        let pages_url = format!("{scheme}://{}", by_name(&advertised, &listen, address, is_moved));
        let folder = data_dir.clone();
        let store = tokio::task::spawn_blocking(move || open_store(&folder)).await??;
        let (member, service) = match &config.failover {
            Some(failover) => {
                let url = public_url.clone();
                let settings = Settings {
                    url,
                    replaces_log: replace_log,
                    ..warpline_service::zookeeper_settings(failover)
                };
                pair::join(&config, settings, &store)
                    .map(|(member, service)| (Some(member), service))?
            }
            None => warpline_failover::leave(&store).map(|()| (None, Service::default()))?,
        };
        let mut rpc = None;
        if let Some(hadoop) = &config.hadoop {
            let ports =
                rpc.insert(RpcServer::start(&service, hadoop, networks.clone()).await?).addresses();
            tracing::info!(
                clients = %ports.client, masters = %ports.scheduler, nodes = %ports.tracker, admin = %ports.admin,
                "serving Hadoop's RPC"
            );
        }
        let credentials = Arc::new(
            Credentials::new(first_token, address.port(), warpline_web::PREFIX).with_spnego(spnego),
        );
        let router =
            routes::router(service.clone(), credentials.clone(), Perimeter { networks, hosts });
        let (public_url, serves_rpc) = (public_url.into(), rpc.is_some());
        let host = Arc::new(Host { service, store, data_dir, policy, url, public_url, serves_rpc });
        let membership = match member {
            Some(member) => {
                let token = FirstToken::new(&token_path, credentials);
                Some(Membership::begin(member, Arc::clone(&host), config, token)?)
            }
            None => host.activate(host.store.clone(), config, None).await.map(|_| None)?,
        };
        Ok(Self {
            host,
            membership,
            rpc,
            router,
            listener,
            tls,
            pages_url,
            token_path,
            terminate,
            interrupt,
            hang_up,
        })
    }

    /// Where a client on this machine finds the server.
    pub fn url(&self) -> String {
        self.host.url.clone()
    }

    /// Where a browser finds it.
    pub fn pages_url(&self) -> &str {
        &self.pages_url
    }

    /// Where Hadoop's RPC is served, if it is.
    pub fn rpc_addresses(&self) -> Option<Addresses> {
        self.rpc.as_ref().map(RpcServer::addresses)
    }

    pub fn token_path(&self) -> &Path {
        &self.token_path
    }

    /// Serves until SIGTERM or SIGINT. SIGHUP reloads the configuration, and a failed write is an error.
    pub async fn run(self) -> anyhow::Result<()> {
        self.run_until(std::future::pending()).await
    }

    /// As [`run`](Self::run), but also stops when `stop` is ready.
    pub async fn run_until(mut self, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
        let (service, stopping) = (&self.host.service, CancellationToken::new());
        let reloads = tokio::spawn(reload_on(self.hang_up, service.clone()));
        let export = export::start(service.clone()).await?;
        // A streamed reply's last, short chunk must not wait for an acknowledgement.
        let listener = self.listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let listener = WithSocket::open(listener, &self.host.data_dir);
        let router = listener.advertise(self.router);
        let shaped = |router: Router| router.layer(from_fn(warpline_rest::shape_refusals));
        let serving = connections::serve(
            listener,
            self.tls,
            router,
            shaped,
            Default::default(),
            stopping.clone(),
        );
        let control = self.membership.as_ref().map(Membership::control);
        let failed = async {
            match &mut self.membership {
                Some(membership) => membership.failed().await,
                None => {
                    let cause = service.until_active().await.failed().await;
                    anyhow!(
                        "stopping: {cause}. All that was acknowledged is stored; remove the cause and start again"
                    )
                }
            }
        };
        let told_to_stop = async {
            tokio::select! {
                _ = self.terminate.recv() => {}
                _ = self.interrupt.recv() => {}
                () = stop => {}
            }
            tracing::info!("stopping; running work carries on");
            // A standby takes the callers over, so none is kept waiting for the slowest request here.
            control.inspect(|control| control.stop());
            stopping.cancel();
            service.active().inspect(|active| active.closing.cancel());
            tokio::time::sleep(GRACE).await;
        };
        let failure = tokio::select! {
            () = serving => None,
            () = told_to_stop => None,
            failure = failed => Some(failure),
        };
        if let Some(membership) = &mut self.membership {
            membership.end().await;
        }
        drop(self.rpc);
        reloads.abort();
        export::stop(export).await;
        service.stand_by().await;
        tokio::task::spawn_blocking(move || self.host.store.close()).await?;
        failure.map_or(Ok(()), Err)
    }
}

async fn bind(listen: &str, networks: &[IpNet]) -> anyhow::Result<TcpListener> {
    let found = lookup_host(listen)
        .await
        .with_context(|| format!("cannot listen on {listen:?}; give HOST:PORT"))?;
    let addresses: Vec<_> = found.collect();
    ensure!(
        !networks.is_empty()
            || addresses.iter().all(|address| address.ip().to_canonical().is_loopback()),
        "{listen} can be reached from other machines, and whoever can submit can run commands; \
         name the networks that may connect with --trust-network CIDR, or listen on 127.0.0.1"
    );
    let bound = TcpListener::bind(&*addresses).await;
    bound.with_context(|| {
        format!("cannot listen on {listen}; --listen HOST:PORT chooses another address")
    })
}

fn host_of(authority: &str) -> &str {
    authority.rsplit_once(':').map_or(authority, |(host, _)| host)
}

fn dialable(mut address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() {
        address.set_ip(if address.is_ipv4() {
            Ipv4Addr::LOCALHOST.into()
        } else {
            Ipv6Addr::LOCALHOST.into()
        });
    }
    address
}

/// The `HOST:PORT` of links that are handed to other machines. A member's is as the others have
/// it, unless it `is_moved` by the command line.
fn advertised(config: &Config, address: SocketAddr, is_moved: bool) -> String {
    let member = config.failover.as_ref().and_then(|failover| failover.members.get(&failover.id));
    let mut named =
        member.into_iter().chain(config.hadoop.as_ref().map(|hadoop| &hadoop.web_address));
    match named.find(|named| !["0.0.0.0", "[::]"].contains(&host_of(named))) {
        Some(named) if Some(named) == member && !is_moved && !named.ends_with(":0") => {
            named.clone()
        }
        Some(named) => format!("{}:{}", host_of(named), address.port()),
        None if address.ip().is_unspecified() => {
            format!("{}:{}", node::host_name(), address.port())
        }
        None => address.to_string(),
    }
}

/// A `HOST:PORT` for browsers: certificates and SPNEGO go by the host's name.
fn by_name(advertised: &str, listen: &str, address: SocketAddr, is_moved: bool) -> String {
    let is_name =
        |authority| host_of(authority).trim_matches(['[', ']']).parse::<IpAddr>().is_err();
    let is_hidden = is_moved && address.ip().to_canonical().is_loopback();
    if is_name(advertised) && !is_hidden {
        advertised.into()
    } else if is_name(listen) {
        format!("{}:{}", host_of(listen), address.port())
    } else {
        dialable(address).to_string()
    }
}

async fn reload_on(mut hang_up: Signal, service: Service) {
    while hang_up.recv().await.is_some() {
        if let Some(active) = service.active() {
            active.reload_on_signal().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pages_are_announced_by_a_name_that_reaches_them() {
        for (advertised, listen, bound, is_moved, announced) in [
            ("rm.example:80", "0.0.0.0:80", "0.0.0.0:80", true, "rm.example:80"),
            ("rm.example:80", "127.0.0.1:80", "127.0.0.1:80", false, "rm.example:80"),
            ("rm.example:80", "127.0.0.1:0", "127.0.0.1:80", true, "127.0.0.1:80"),
            ("192.0.2.1:80", "rm.example:0", "192.0.2.1:80", false, "rm.example:80"),
            ("[::1]:80", "[::1]:0", "[::1]:80", false, "[::1]:80"),
        ] {
            assert_eq!(by_name(advertised, listen, bound.parse().unwrap(), is_moved), announced);
        }
    }
}
