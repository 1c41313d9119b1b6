//! A NodeManager that starts nothing, but checks tokens and keeps its lists as the real one does.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use hmac::{Hmac, KeyInit, Mac};
use prost::Message;
use sha1::Sha1;
use tokio::net::TcpListener;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;
use warpline_core::ContainerId;
use warpline_service::lock;

use super::{Rig, eventually};
use crate::error::{Exception, Result};
use crate::messages::*;
use crate::rpc::client::{CallError, Client};
use crate::rpc::server::{Admission, listen};
use crate::rpc::{Identity, Protocol, handle};

const RUNNING: i32 = 2;

pub(super) struct FakeNode {
    pub(super) id: NodeId,
    pub(super) http_port: i32,
    /// What it offers beside its slots.
    pub(super) others: Vec<ResourceInformation>,
    pub(super) health: NodeHealth,
    pub(super) response_id: i32,
    pub(super) tracker: Client,
    pub(super) books: Arc<Mutex<Books>>,
    slots: u64,
    launches: UnboundedReceiver<Started>,
    _port: JoinSet<()>,
}

#[derive(Default)]
pub(super) struct Books {
    /// Given in place of each start.
    pub(super) refusal: Option<SerializedException>,
    /// Starts get no answer.
    pub(super) is_stuck: bool,
    /// Starts get a closed connection.
    pub(super) is_down: bool,
    pub(super) calls: usize,
    container_keys: Vec<MasterKey>,
    node_keys: Vec<MasterKey>,
    manager_id: i64,
    containers: BTreeMap<ContainerId, NodeContainer>,
    /// Ends that a heartbeat has carried. Only a registration repeats them.
    reported: Vec<WireContainerId>,
}

/// What a node was told to start.
pub(super) struct Started {
    pub(super) id: ContainerId,
    pub(super) token: ContainerTokenIdentifier,
    pub(super) context: LaunchContext,
}

impl FakeNode {
    /// Not yet registered.
    pub(super) async fn new(rig: &Rig, slots: u64) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let id = NodeId::of(&listener.local_addr().unwrap().to_string());
        let (books, (started, launches)) = (Arc::<Mutex<Books>>::default(), unbounded_channel());
        let (mut port, protocol) =
            (JoinSet::new(), Arc::new(ContainerPort { books: Arc::clone(&books), started }));
        port.spawn(listen(listener, move |stream, peer| {
            let (protocol, admission) = (
                Arc::clone(&protocol),
                Admission {
                    networks: Vec::new(),
                    max_frame_bytes: 1 << 20,
                    login: None,
                    protection: warpline_config::Protection::ALL.into(),
                },
            );
            async move {
                crate::rpc::server::connect(
                    stream,
                    peer,
                    &*protocol,
                    &admission,
                    &Default::default(),
                )
                .await
            }
        }));
        let health = NodeHealth { healthy: true, report: String::new() };
        let tracker = connect(rig).await;
        // Its own port, so that a request for logs reaches nobody else's server.
        Self {
            http_port: id.port,
            others: Vec::new(),
            id,
            health,
            response_id: 0,
            tracker,
            books,
            slots,
            launches,
            _port: port,
        }
    }

    pub(super) async fn join(rig: &Rig, slots: u64) -> Self {
        let mut node = Self::new(rig, slots).await;
        assert_eq!(node.register().await.action, 0);
        node
    }

    /// After the manager's restart.
    pub(super) async fn rejoin(&mut self, rig: &Rig) {
        self.tracker = connect(rig).await;
        assert_eq!(self.beat().await.action, WireHeartbeatReply::RESYNC);
        assert_eq!(self.register().await.action, 0);
    }

    pub(super) fn registration(&self) -> RegisterNodeRequest {
        let containers = lock(&self.books).containers.values().cloned().collect();
        RegisterNodeRequest {
            node: self.id.clone(),
            http_port: self.http_port,
            capacity: Resource { others: self.others.clone(), ..slots(self.slots) },
            containers,
            status: Some(self.heartbeat().status),
            ..Default::default()
        }
    }

    pub(super) async fn register(&mut self) -> RegisterNodeReply {
        let request = self.registration();
        let reply: RegisterNodeReply =
            self.tracker.call("registerNodeManager", &request).await.unwrap();
        let mut books = lock(&self.books);
        books.container_keys = reply.container_key.iter().cloned().collect();
        books.node_keys = reply.node_key.iter().cloned().collect();
        (books.manager_id, self.response_id) = (reply.manager_id, 0);
        reply
    }

    pub(super) fn heartbeat(&self) -> HeartbeatRequest {
        let books = lock(&self.books);
        let status = |NodeContainer { id, state, diagnostics, exit_status, .. }| ContainerStatus {
            id,
            state,
            diagnostics,
            exit_status,
        };
        let newest = |keys: &[MasterKey]| keys.last().map(|key| KeyId { id: key.id });
        HeartbeatRequest {
            status: NodeStatus {
                node: self.id.clone(),
                response_id: self.response_id,
                containers: books
                    .containers
                    .values()
                    .filter(|it| !books.reported.contains(&it.id))
                    .cloned()
                    .map(status)
                    .collect(),
                health: Some(self.health.clone()),
                ..Default::default()
            },
            container_key: newest(&books.container_keys),
            node_key: newest(&books.node_keys),
            ..Default::default()
        }
    }

    pub(super) async fn beat(&mut self) -> WireHeartbeatReply {
        let request = self.heartbeat();
        let reply: WireHeartbeatReply = self.tracker.call("nodeHeartbeat", &request).await.unwrap();
        self.response_id = reply.response_id;
        let mut books = lock(&self.books);
        let ended = request.status.containers.into_iter().filter(|it| it.state != RUNNING);
        books.reported.extend(ended.map(|it| it.id));
        books.container_keys.extend(reply.container_key.clone());
        books.node_keys.extend(reply.node_key.clone());
        books.containers.retain(|&id, _| !reply.forget.contains(&id.into()));
        reply
    }

    pub(super) async fn beat_until(
        &mut self,
        holds: impl Fn(&WireHeartbeatReply) -> bool,
    ) -> WireHeartbeatReply {
        eventually("the node is told", async || Some(self.beat().await).filter(&holds)).await
    }

    /// The next container that the manager, or a master, starts here.
    pub(super) async fn launched(&mut self) -> Started {
        eventually("a container is started", async || self.launches.try_recv().ok()).await
    }

    /// The next heartbeat reports it.
    pub(super) fn end(&self, id: ContainerId, exit_status: i32, diagnostics: &str) {
        let mut books = lock(&self.books);
        let container = books.containers.get_mut(&id).unwrap();
        (container.state, container.exit_status) = (ContainerStatus::COMPLETE, exit_status);
        container.diagnostics = diagnostics.into();
    }

    pub(super) async fn unregister(&mut self) -> Result<Empty, CallError> {
        self.tracker
            .call("unRegisterNodeManager", &UnregisterNodeRequest { node: self.id.clone() })
            .await
    }
}

pub(super) fn slots(count: u64) -> Resource {
    Resource { memory: 1024 * count as i64, vcores: count as i32, others: Vec::new() }
}

async fn connect(rig: &Rig) -> Client {
    Client::connect(rig.ports().tracker, TRACKER_PROTOCOL, "yarn", None).await.unwrap()
}

/// With one of the two newest keys.
fn sign(keys: &[MasterKey], key_id: i32, identifier: &[u8]) -> Option<Vec<u8>> {
    let key = keys.iter().rev().take(2).find(|key| key.id == key_id)?;
    let signer = Hmac::<Sha1>::new_from_slice(&key.secret).unwrap();
    Some(signer.chain_update(identifier).finalize().into_bytes().to_vec())
}

struct ContainerPort {
    books: Arc<Mutex<Books>>,
    started: UnboundedSender<Started>,
}

impl Protocol for ContainerPort {
    type Session = NodeTokenIdentifier;

    const PROTOCOLS: &[&str] = &["yarn.api.ContainerManagementProtocolPB"];
    const PROOFS: crate::rpc::Proofs = crate::rpc::Proofs::Tokens;

    fn password(&self, identifier: &[u8]) -> Result<Vec<u8>> {
        let key_id = NodeTokenIdentifier::decode(identifier)?.key_id;
        let password = sign(&lock(&self.books).node_keys, key_id, identifier);
        password.ok_or_else(|| Exception::InvalidToken.because("the key is unknown"))
    }

    async fn open(&self, _: IpAddr, identity: Identity) -> Result<NodeTokenIdentifier> {
        let Identity::Token(identifier) = identity else {
            panic!("a node was called without a token")
        };
        Ok(Message::decode(&*identifier)?)
    }

    async fn call(
        &self,
        bearer: &NodeTokenIdentifier,
        method: &str,
        request: Bytes,
    ) -> Result<Vec<u8>> {
        assert_eq!(method, "startContainers");
        let is_stuck = {
            let mut books = lock(&self.books);
            books.calls += 1;
            if books.is_down {
                return Err(Exception::Stopping.because(""));
            }
            books.is_stuck
        };
        if is_stuck {
            std::future::pending::<()>().await;
        }
        handle(request, |StartRequests { requests }| async {
            let refusals =
                requests.into_iter().filter_map(|request| self.start(bearer, request).err());
            Ok(StartReply {
                failures: refusals.map(|exception| ContainerFailure { exception }).collect(),
            })
        })
        .await
    }
}

impl ContainerPort {
    fn start(
        &self,
        bearer: &NodeTokenIdentifier,
        request: StartRequest,
    ) -> Result<(), SerializedException> {
        let StartRequest { context, token: Token { identifier, password, .. } } = request;
        let mut books = lock(&self.books);
        let token = ContainerTokenIdentifier::decode(&*identifier).unwrap();
        let is_valid = sign(&books.container_keys, token.key_id, &identifier) == Some(password)
            && (token.manager_id, &token.id.attempt.app) == (books.manager_id, &bearer.attempt.app)
            && token.node == bearer.node.to_string()
            && token.expires > warpline_engine::now() as i64;
        if !is_valid {
            return Err(SerializedException {
                class: "InvalidToken".into(),
                message: format!("{token:?}"),
            });
        }
        books.refusal.clone().map_or(Ok(()), Err)?;
        let container = NodeContainer {
            id: token.id.clone(),
            state: RUNNING,
            size: token.size.clone(),
            priority: token.priority.clone(),
            request_id: token.request_id,
            ..Default::default()
        };
        let id = ContainerId::from(&token.id);
        books.containers.insert(id, container);
        let _ = self.started.send(Started { id, token, context });
        Ok(())
    }
}
