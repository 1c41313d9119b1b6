//! The four ports of a ResourceManager.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use ipnet::IpNet;
use tokio::net::{TcpListener, TcpSocket, lookup_host};
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use warpline_config::HadoopConfig;
use warpline_service::{Active, Error, Found, RemoteOutput, RpcActivity, Service, check_peer};

use crate::admin::AdminProtocol;
use crate::client::ClientProtocol;
use crate::context::{Context, Secure};
use crate::error::Exception;
use crate::ha::{LONGEST_HOLD, MemberProtocol, standby_exception};
use crate::master::MasterProtocol;
use crate::pacing::PacedThread;
use crate::rpc::Protocol;
use crate::rpc::server::{Admission, connect, listen, refuse};
use crate::runs::RemoteRuns;
use crate::security::KeyStore;
use crate::tracker::TrackerProtocol;

/// After a restart every node and master connects at once.
const BACKLOG: u32 = 4096;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot listen on {address}, which {key} names: {error}")]
    Listen { key: &'static str, address: String, error: io::Error },
    #[error(
        "{address} ({key}) can be reached from other machines, and whoever can submit can run commands; \
         name the networks that may connect with --trust-network CIDR, or listen on 127.0.0.1"
    )]
    Untrusted { key: &'static str, address: String },
    #[error("cannot make an HTTP client: {0}")]
    Http(io::Error),
    #[error("cannot start the thread that serves nodes: {0}")]
    Thread(io::Error),
    #[error(transparent)]
    Kerberos(#[from] warpline_kerberos::Error),
    #[error(transparent)]
    Service(#[from] Error),
}

/// Where each protocol is served.
#[derive(Clone, Copy, Debug)]
pub struct Addresses {
    pub client: SocketAddr,
    pub scheduler: SocketAddr,
    pub tracker: SocketAddr,
    pub admin: SocketAddr,
}

/// Serves Hadoop's RPC until it is dropped.
pub struct RpcServer {
    addresses: Addresses,
    _tasks: JoinSet<()>,
    _nodes: PacedThread,
}

impl RpcServer {
    /// Listens for loopback and `networks`, whatever the role. A life is served once it has been [prepared](Self::prepare).
    pub async fn start(
        service: &Service,
        hadoop: &HadoopConfig,
        networks: Vec<IpNet>,
    ) -> Result<Self, StartError> {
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

        let login = hadoop.security.kerberos.as_ref().map(|it| it.keytab.login()).transpose()?;
        let (max_frame_bytes, protection) =
            (hadoop.max_frame_bytes, hadoop.security.protection.clone());
        let admission = Arc::new(Admission { networks, max_frame_bytes, login, protection });
        let mut tasks = JoinSet::new();
        let [of_nodes, of_masters, of_clients, of_admins] = [&tracker, &scheduler, &client, &admin]
            .map(|port| service.add_rpc_port(port.address.port()));
        let nodes = PacedThread::start(Arc::clone(&of_nodes)).map_err(StartError::Thread)?;
        let tracker = tracker.move_to(&nodes.runtime).map_err(StartError::Thread)?;
        tasks.spawn_on(
            tracker.serve::<TrackerProtocol>(service, &admission, of_nodes),
            &nodes.runtime,
        );
        tasks.spawn(scheduler.serve::<MasterProtocol>(service, &admission, of_masters));
        tasks.spawn(client.serve::<ClientProtocol>(service, &admission, of_clients));
        match service.pair().cloned() {
            Some(pair) => tasks.spawn(admin.serve_always(
                MemberProtocol { service: service.clone(), pair },
                admission,
                of_admins,
            )),
            None => tasks.spawn(admin.serve::<AdminProtocol>(service, &admission, of_admins)),
        };
        Ok(Self { addresses, _tasks: tasks, _nodes: nodes })
    }

    /// Gives a life its keys, launchers and protocols, before it is activated.
    pub async fn prepare(active: &Arc<Active>) -> Result<(), StartError> {
        let (runs, keys) = (
            RemoteRuns::new(active.clone()).map_err(StartError::Http)?,
            KeyStore::open(active.clone()).await?,
        );
        let context =
            Arc::new(Context { active: active.clone(), keys, secure: Secure::open(active).await? });
        let masters = MasterProtocol::new(&context);
        active.spawn(masters.clone().forget_ended_attempts());
        active.attach(Arc::new(masters));
        let tracker = Arc::new(TrackerProtocol::new(&context, &runs));
        active.spawn(Arc::clone(&tracker).forget_departed_nodes());
        active.attach(tracker);
        active.attach(Arc::new(ClientProtocol(context.clone())));
        active.attach(Arc::new(AdminProtocol(active.clone())));
        if runs.fetches_earlier() {
            active.spawn(runs.clone().fetch_earlier());
        }
        active.attach(Arc::new(runs) as Arc<dyn RemoteOutput>);
        active.spawn(async move { context.keys.roll().await });
        Ok(())
    }

    pub fn addresses(&self) -> Addresses {
        self.addresses
    }
}

struct Port {
    listener: TcpListener,
    address: SocketAddr,
}

impl Port {
    /// A connection is served by the `P` of the active life, and ends with that life. On a standby it is
    /// held, unanswered, until this member or another is active.
    fn serve<P: Protocol>(
        self,
        service: &Service,
        admission: &Arc<Admission>,
        activity: Arc<RpcActivity>,
    ) -> impl Future<Output = ()> + use<P> {
        let (service, admission) = (service.clone(), Arc::clone(admission));
        listen(self.listener, move |stream, peer| {
            let activity = Arc::clone(&activity);
            let (service, admission) = (service.clone(), Arc::clone(&admission));
            async move {
                if let Err(cause) = check_peer(&admission.networks, peer) {
                    tracing::warn!(%peer, "refusing an RPC connection: {cause}");
                    refuse(stream, Exception::AccessControl.because(cause)).await;
                    return None;
                }
                let Found::Here(active) = service.find_active(LONGEST_HOLD).await else {
                    refuse(stream, standby_exception()).await;
                    return None;
                };
                let protocol = active.part::<Arc<P>>()?;
                active.during(connect(stream, peer, &*protocol, &admission, &activity)).await
            }
        })
    }

    fn serve_always(
        self,
        protocol: MemberProtocol,
        admission: Arc<Admission>,
        activity: Arc<RpcActivity>,
    ) -> impl Future<Output = ()> {
        let shared = Arc::new((protocol, admission, activity));
        let serve = move |stream, peer| {
            let shared = Arc::clone(&shared);
            async move { connect(stream, peer, &shared.0, &shared.1, &shared.2).await }
        };
        listen(self.listener, serve)
    }

    fn move_to(self, runtime: &Handle) -> io::Result<Self> {
        let (listener, _inside) = (self.listener.into_std()?, runtime.enter());
        Ok(Self { listener: TcpListener::from_std(listener)?, ..self })
    }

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
}
