//! The four ports of a ResourceManager.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use ipnet::IpNet;
use tokio::net::{TcpListener, TcpSocket, lookup_host};
use tokio::task::JoinSet;
use warpline_engine::{Engine, EngineError};

use crate::admin::AdminService;
use crate::client::ClientService;
use crate::context::{Context, settings};
use crate::log_status::LogStatus;
use crate::master::MasterService;
use crate::rpc::Service;
use crate::rpc::server::{Admission, listen};
use crate::runs::RemoteRuns;
use crate::security::KeyStore;
use crate::tracker::TrackerService;

/// After a restart every node and master connects at once.
const BACKLOG: u32 = 4096;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    #[error("cannot listen on {address}, which {key} names: {error}")]
    Listen { key: &'static str, address: String, error: io::Error },
    #[error(
        "{address} ({key}) can be reached from other machines, and whoever can submit can run commands; \
         name the networks that may connect with --trust-network CIDR, or listen on 127.0.0.1"
    )]
    Untrusted { key: &'static str, address: String },
    #[error("cannot make an HTTP client: {0}")]
    Http(#[from] reqwest::Error),
    #[error(transparent)]
    Engine(#[from] EngineError),
}

/// Where each protocol is served.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Addresses {
    pub client: SocketAddr,
    pub scheduler: SocketAddr,
    pub tracker: SocketAddr,
    pub admin: SocketAddr,
}

/// Serves Hadoop's RPC until it is dropped.
pub struct RpcServer {
    addresses: Addresses,
    pub(crate) context: Arc<Context>,
    runs: RemoteRuns,
    _tasks: JoinSet<()>,
}

impl RpcServer {
    /// Listens where the engine's configuration says, for loopback and `networks`.
    /// `web_url` is the web server as others reach it, such as `http://rm.example:8088`.
    pub async fn start(
        engine: Engine,
        networks: Vec<IpNet>,
        web_url: Arc<str>,
    ) -> Result<Self, StartError> {
        let config = engine.config();
        let hadoop = settings(&config);
        let client = Port::bind("yarn.resourcemanager.address", &hadoop.client, &networks).await?;
        let scheduler =
            Port::bind("yarn.resourcemanager.scheduler.address", &hadoop.scheduler, &networks)
                .await?;
        let tracker =
            Port::bind("yarn.resourcemanager.resource-tracker.address", &hadoop.tracker, &networks)
                .await?;
        let admin =
            Port::bind("yarn.resourcemanager.admin.address", &hadoop.admin, &networks).await?;
        let addresses = Addresses {
            client: client.address,
            scheduler: scheduler.address,
            tracker: tracker.address,
            admin: admin.address,
        };

        let runs = RemoteRuns::new(engine.clone())?;
        let keys = KeyStore::open(engine.clone()).await?;
        let context = Arc::new(Context { engine, keys, web_url, log_status: Default::default() });
        let admission = Arc::new(Admission { networks, max_frame_bytes: hadoop.max_frame_bytes });
        let masters = MasterService::new(&context);
        let mut tasks = JoinSet::new();
        tasks.spawn(masters.clone().forget_ended_attempts());
        tasks.spawn(tracker.serve(TrackerService::new(&context, &runs), &admission));
        tasks.spawn(scheduler.serve(masters, &admission));
        tasks.spawn(client.serve(ClientService::new(&context), &admission));
        tasks.spawn(admin.serve(AdminService::new(&context), &admission));
        tasks.spawn(Arc::clone(&context).roll_keys());
        Ok(Self { addresses, context, runs, _tasks: tasks })
    }

    pub fn addresses(&self) -> Addresses {
        self.addresses
    }

    pub fn runs(&self) -> RemoteRuns {
        self.runs.clone()
    }

    pub fn log_status(&self) -> LogStatus {
        self.context.log_status.clone()
    }
}

struct Port {
    listener: TcpListener,
    address: SocketAddr,
}

impl Port {
    async fn bind(
        key: &'static str,
        address: &str,
        networks: &[IpNet],
    ) -> Result<Self, StartError> {
        let failed = |error| StartError::Listen { key, address: address.into(), error };
        // Java takes a name's IPv4 address first, so that is where nodes and clients will call.
        let found = lookup_host(address).await.map_err(failed)?.min_by_key(SocketAddr::is_ipv6);
        let found = found.ok_or_else(|| failed(io::ErrorKind::AddrNotAvailable.into()))?;
        if networks.is_empty() && !found.ip().to_canonical().is_loopback() {
            return Err(StartError::Untrusted { key, address: address.into() });
        }
        Self::open(found).map_err(failed)
    }

    fn open(address: SocketAddr) -> io::Result<Self> {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        let listener = socket.listen(BACKLOG)?;
        Ok(Self { address: listener.local_addr()?, listener })
    }

    fn serve<S: Service>(
        self,
        service: S,
        admission: &Arc<Admission>,
    ) -> impl Future<Output = ()> + use<S> {
        listen(self.listener, service, Arc::clone(admission))
    }
}
