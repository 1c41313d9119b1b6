//! The Unix socket, on which the kernel says who calls, so that an account of this machine needs no token.
//!
//! Its name is new at each start, so nobody can have taken it first, and a client learns it from the refusal that it gets
//! on the port. It is a file: an abstract socket would also answer the root of a container that shares the network.

use std::fs::{self, Permissions};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, io};

use axum::Router;
use axum::extract::ConnectInfo;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::map_response;
use axum::response::Response;
use axum::serve::Listener;
use tokio::net::{UnixListener, UnixStream};
use tokio_util::either::Either;
use warpline_service::{Active, Principal, Proof, blocking, own_account, random_bytes};
use warpline_wire::{SOCKET_HEADER, SOCKET_PREFIX};

use crate::{ApiError, Result};

/// Where a connection comes from.
#[derive(Clone, Copy, Debug)]
pub struct Peer {
    pub(crate) address: SocketAddr,
    pub(crate) account: Option<LocalAccount>,
}

/// Marks a request that came through the socket, from this user id.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LocalAccount(u32);

impl From<SocketAddr> for Peer {
    fn from(address: SocketAddr) -> Self {
        Self { address, account: None }
    }
}

/// The port's listener, and the socket beside it. Dropping it removes the socket.
pub struct WithSocket<L> {
    port: L,
    socket: Option<(UnixListener, PathBuf)>,
}

impl<L: Listener<Addr = SocketAddr>> WithSocket<L> {
    /// `socket` in the data folder leads to it. If it cannot be made, the port alone is served.
    pub fn open(port: L, data_dir: &Path) -> Self {
        let socket = bind(&data_dir.join("socket")).inspect_err(|error| {
            tracing::warn!("cannot make the Unix socket, so local accounts need tokens: {error}")
        });
        Self { port, socket: socket.ok() }
    }

    /// Has `router` name the socket to the callers on this machine whom it asks for a token.
    pub fn advertise(&self, router: Router) -> Router {
        let path = self.socket.as_ref().and_then(|(_, path)| path.to_str());
        let Some(path) = path.and_then(|path| HeaderValue::try_from(path).ok()) else {
            return router;
        };
        let own = self.port.local_addr().ok().map(|address| address.ip());
        router.layer(map_response(move |peer: ConnectInfo<SocketAddr>, mut response: Response| {
            let is_local = peer.ip().to_canonical().is_loopback() || Some(peer.ip()) == own;
            if is_local && response.status() == StatusCode::UNAUTHORIZED {
                response.headers_mut().insert(SOCKET_HEADER, path.clone());
            }
            std::future::ready(response)
        }))
    }
}

fn bind(link: &Path) -> io::Result<(UnixListener, PathBuf)> {
    let is_ours = |path: &PathBuf| {
        path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(SOCKET_PREFIX))
    };
    // A server that was killed has left its own. In a copy of a folder, the link may lead to one that lives.
    let is_dead = |path: &PathBuf| std::os::unix::net::UnixStream::connect(path).is_err();
    let _ = fs::read_link(link).ok().filter(is_ours).filter(is_dead).map(fs::remove_file);
    let _ = fs::remove_file(link);
    // `TMPDIR` may be closed to other accounts. The variable is systemd's.
    let folder = env::var_os("RUNTIME_DIRECTORY").map_or("/tmp".into(), PathBuf::from);
    let path = folder.join(format!("{SOCKET_PREFIX}{}", hex::encode(random_bytes(12))));
    symlink(&path, link)?;
    let listener = UnixListener::bind(&path)?;
    fs::set_permissions(&path, Permissions::from_mode(0o666))?;
    Ok((listener, path))
}

impl<L> Drop for WithSocket<L> {
    fn drop(&mut self) {
        let _ = self.socket.as_ref().map(|(_, path)| fs::remove_file(path));
    }
}

impl<L: Listener<Addr = SocketAddr>> Listener for WithSocket<L> {
    type Io = Either<L::Io, UnixStream>;
    type Addr = Peer;

    async fn accept(&mut self) -> (Self::Io, Peer) {
        loop {
            let local = async { Some(Listener::accept(&mut self.socket.as_mut()?.0).await.0) };
            tokio::select! {
                (stream, address) = self.port.accept() => return (Either::Left(stream), address.into()),
                Some(stream) = local => {
                    if let Ok(caller) = stream.peer_cred() {
                        let address = (Ipv4Addr::LOCALHOST, 0).into();
                        let account = Some(LocalAccount(caller.uid()));
                        return (Either::Right(stream), Peer { address, account });
                    }
                }
            }
        }
    }

    fn local_addr(&self) -> io::Result<Peer> {
        self.port.local_addr().map(Peer::from)
    }
}

impl LocalAccount {
    /// The kernel's word is as good as a token. The server's own account could read the first, and so administers.
    pub(crate) async fn principal(self, active: &Active, from: IpAddr) -> Result<Principal> {
        let is_own = self.0 == rustix::process::geteuid().as_raw();
        let name = match is_own {
            true => Some(own_account().to_owned()),
            false => {
                blocking(move || Some(uzers::get_user_by_uid(self.0)?.name().to_str()?.into()))
                    .await?
            }
        };
        let is_listed = match (&name, &active.config().server.local_users) {
            (Some(name), Some(list)) => list.allows(&active.user(name).await),
            (_, None) => is_own,
            (None, _) => false,
        };
        match name {
            Some(name) if is_listed => {
                Ok(Principal::new(&name, Proof::Token { admin: is_own }, from))
            }
            _ => {
                let name = name.unwrap_or_else(|| format!("with the id {}", self.0));
                let cause = format!("the account {name} is not in server.local_users");
                Err(ApiError::new(StatusCode::UNAUTHORIZED, cause))
            }
        }
    }
}
