//! The life of the server: start, signals, stop.

use std::fs::DirBuilder;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use axum::serve::ListenerExt;
use ipnet::IpNet;
use tokio::net::{TcpListener, lookup_host};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use warpline_config::{Config, Invalid};
use warpline_core::Scheduler;
use warpline_engine::{Candidate, Engine};
use warpline_hadoop::RpcServer;
use warpline_node as node;

use crate::auth::{Credentials, Perimeter, Token, believes_names};
use crate::policies::compose_policy;
use crate::shared::{Services, Shared};
use crate::{connections, observe, routes, tls, trend};

const DEFAULT_LISTEN: &str = "127.0.0.1:8088";
/// How long requests in flight may take once the server is told to stop.
const GRACE: Duration = Duration::from_secs(3);

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    pub config: Config,
    pub data_dir: PathBuf,
    /// `HOST:PORT`, in place of the configuration's. Port 0 takes a free one.
    pub listen: Option<String>,
    /// Beside loopback and the configuration's.
    pub trust_networks: Vec<IpNet>,
}

impl Options {
    pub fn new(config: Config, data_dir: impl Into<PathBuf>) -> Self {
        Self { config, data_dir: data_dir.into(), listen: None, trust_networks: Vec::new() }
    }
}

/// Tries what a start would refuse in a configuration that has loaded, short of taking a port or the data folder.
pub fn check(config: &Config) -> Result<(), Invalid> {
    let tls = config.server.tls.as_ref().map(tls::acceptor).transpose();
    tls.map_err(|error| config.refused(format!("{error:#}")))?;
    let scheduler = Scheduler::new(config.cluster.clone(), compose_policy(config), 0);
    scheduler.map(drop).map_err(|refusal| config.refused(refusal))
}

/// A server that has recovered its state and holds its port. It answers once it is [run](Self::run).
pub struct Server {
    shared: Shared,
    rpc: Option<RpcServer>,
    perimeter: Perimeter,
    listener: TcpListener,
    tls: Option<TlsAcceptor>,
    url: String,
    token_path: PathBuf,
    terminate: Signal,
    interrupt: Signal,
    hang_up: Signal,
}

impl Server {
    pub async fn start(options: Options) -> anyhow::Result<Self> {
        let Options { config, data_dir, listen, trust_networks } = options;
        let (terminate, interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        let hang_up = signal(SignalKind::hangup())?;
        config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        let tls = config.server.tls.as_ref().map(tls::acceptor).transpose()?;
        let scheme = if tls.is_some() { "https" } else { "http" };

        // Every follower, node and master keeps a connection open.
        node::raise_file_limit();
        let listen = listen.or(config.server.listen.clone()).unwrap_or(DEFAULT_LISTEN.into());
        let networks = [trust_networks, config.server.trust_networks.clone()].concat();
        let listener = bind(&listen, &networks).await?;
        let address = listener.local_addr()?;
        let advertised = advertised(&config, address);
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

        let url = format!("{scheme}://{}", dialable(address));
        let mut options = warpline_engine::Options::new(config, data_dir, compose_policy);
        options.run_env.insert("WARPLINE_SERVER".into(), url.clone());
        let engine = tokio::task::spawn_blocking(|| Engine::start(options)).await??;
        let public_url = format!("{scheme}://{advertised}").into();
        let rpc = start_rpc(&engine, &networks, &public_url).await?;
        let shared = Shared::new(Services {
            credentials: Credentials::new(first_token, &engine, address.port())?,
            engine,
            remote_runs: rpc.as_ref().map(RpcServer::runs),
            log_status: rpc.as_ref().map(RpcServer::log_status).unwrap_or_default(),
            url: public_url,
            followers: Default::default(),
            trend: Arc::default(),
            stopping: Default::default(),
        });
        let perimeter = Perimeter { networks, hosts };
        Ok(Self {
            shared,
            rpc,
            perimeter,
            listener,
            tls,
            url,
            token_path,
            terminate,
            interrupt,
            hang_up,
        })
    }

    /// Where a client on this machine finds the server.
    pub fn url(&self) -> String {
        self.url.clone()
    }

    pub fn token_path(&self) -> &Path {
        &self.token_path
    }

    pub fn engine(&self) -> &Engine {
        &self.shared.engine
    }

    /// Serves until SIGTERM or SIGINT. SIGHUP reloads the configuration.
    pub async fn run(self) -> anyhow::Result<()> {
        self.run_until(std::future::pending()).await
    }

    /// As [`run`](Self::run), but also stops when `stop` is ready.
    pub async fn run_until(mut self, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
        let shared = self.shared;
        let mut chores = JoinSet::new();
        chores.spawn(reload_on(self.hang_up, shared.engine.clone()));
        chores.spawn(trend::record(shared.clone()));
        chores.spawn(observe::trace_applications(&shared.engine));
        let export = observe::start_export(&shared).await?;

        let router = routes::router(shared.clone(), self.perimeter);
        // A streamed reply's last, short chunk must not wait for an acknowledgement.
        let listener = self.listener.tap_io(|stream| drop(stream.set_nodelay(true)));
        let serving = connections::serve(
            listener,
            self.tls,
            router,
            Default::default(),
            shared.stopping.clone(),
        );
        let told_to_stop = async {
            tokio::select! {
                _ = self.terminate.recv() => {}
                _ = self.interrupt.recv() => {}
                () = stop => {}
            }
            tracing::info!("stopping; running work carries on");
            shared.stopping.cancel();
            tokio::time::sleep(GRACE).await;
        };
        tokio::select! {
            () = serving => {}
            () = told_to_stop => {}
        }
        drop(self.rpc);
        chores.shutdown().await;
        observe::stop_export(export).await;
        tokio::task::spawn_blocking(move || shared.engine.shutdown()).await?;
        Ok(())
    }
}

/// Comes after the engine's recovery, because Hadoop's clients retry a closed port but never an error.
async fn start_rpc(
    engine: &Engine,
    networks: &[IpNet],
    url: &Arc<str>,
) -> anyhow::Result<Option<RpcServer>> {
    if engine.config().hadoop.is_none() {
        return Ok(None);
    }
    let started = RpcServer::start(engine.clone(), networks.to_vec(), Arc::clone(url)).await;
    let rpc = started.inspect_err(|_| engine.shutdown())?;
    let ports = rpc.addresses();
    tracing::info!(
        clients = %ports.client, masters = %ports.scheduler, nodes = %ports.tracker, admin = %ports.admin,
        "serving Hadoop's RPC"
    );
    Ok(Some(rpc))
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

/// The `HOST:PORT` of links that are handed to other machines.
fn advertised(config: &Config, address: SocketAddr) -> String {
    let named = config.hadoop.as_ref().map(|hadoop| host_of(&hadoop.web_address));
    match named.filter(|host| !["0.0.0.0", "[::]"].contains(host)) {
        Some(host) => format!("{host}:{}", address.port()),
        None if address.ip().is_unspecified() => {
            format!("{}:{}", node::host_name(), address.port())
        }
        None => address.to_string(),
    }
}

async fn reload_on(mut hang_up: Signal, engine: Engine) {
    while hang_up.recv().await.is_some() {
        // The engine logs the outcome.
        let _ = engine.reload(Candidate::Disk, "SIGHUP".into()).await;
    }
}
