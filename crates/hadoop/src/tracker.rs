//! The resource tracker: NodeManagers register, heartbeat and leave.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use prost::Message;
use warpline_config::Service;
use warpline_core::{
    Attributes, ContainerId, NodeKind, NodeSpec, Rejected, ReportedContainer, ResourceTypes,
    allocation_tags, reported_attributes,
};
use warpline_service::reports::{Aggregation, HADOOP_VERSION};
use warpline_service::{
    Error, Heartbeat, HeartbeatReply, NodeOrder, NodeRegistration, Signal, Utilisation,
};

use crate::claim;
use crate::context::{Context, settings};
use crate::error::{Exception, Result, no_such_method};
use crate::launcher::NodeLauncher;
use crate::messages::{
    AttributeList, ContainerStatus, Empty, Fields, HeartbeatRequest, KeyId, LogReport, MasterKey,
    NodeContainer, NodeId, NodeStatus, OwnLabels, RegisterNodeReply, RegisterNodeRequest, Resource,
    SignalRequest, TRACKER_PROTOCOL, UnregisterNodeRequest, WireHeartbeatReply,
};
use crate::rpc::{Identity, Protocol, handle};
use crate::runs::RemoteRuns;
use crate::security::{Grantee, Ring};
use crate::{attributes, convert, master};

/// Of a [`WireHeartbeatReply`].
const FORGET_FIELD: u8 = 9;
const USUAL_ID_BYTES: usize = 32;
const SWEEP_INTERVAL: Duration = Duration::from_secs(300);

/// The label that a node gives itself, or why it is refused.
type LabelVerdict = Result<String, String>;

pub(crate) struct TrackerProtocol {
    context: Arc<Context>,
    runs: RemoteRuns,
}

impl Protocol for TrackerProtocol {
    type Session = ();

    const PROTOCOLS: &[&str] = &[TRACKER_PROTOCOL];

    async fn open(&self, peer: IpAddr, identity: Identity) -> Result<()> {
        let gate = self.context.active.gate();
        if let Identity::Ticket { principal, .. } = &identity {
            gate.admit_node(principal, peer).await.map_err(claim::unauthorized)?;
        }
        // Otherwise nothing depends on a node's name, and the rules need not give it one.
        if gate.config.security().services.contains_key(&Service::Tracker) {
            claim::admitted(&self.context.active, Service::Tracker, peer, identity).await?;
        }
        Ok(())
    }

    async fn call(&self, (): &(), method: &str, request: Bytes) -> Result<Vec<u8>> {
        // The rare calls are boxed, so that a heartbeat's future stays small.
        match method {
            "nodeHeartbeat" => self.heartbeat(Message::decode(&*request)?).await,
            "registerNodeManager" => {
                Box::pin(handle(request, |request| self.register(request))).await
            }
            "unRegisterNodeManager" => {
                Box::pin(handle(request, |request| self.unregister(request))).await
            }
            _ => Err(no_such_method(method)),
        }
    }
}

impl TrackerProtocol {
    pub(crate) fn new(context: &Arc<Context>, runs: &RemoteRuns) -> Self {
        Self { context: Arc::clone(context), runs: runs.clone() }
    }

    /// A node with an ephemeral port has a new id after each restart.
    pub(crate) async fn forget_departed_nodes(self: Arc<Self>) {
        loop {
            tokio::time::sleep(SWEEP_INTERVAL).await;
            self.runs.forget_departed_nodes();
            if let Some(secure) = &self.context.secure {
                secure.renewer.forget_departed_nodes();
            }
        }
    }

    async fn register(&self, request: RegisterNodeRequest) -> Result<RegisterNodeReply> {
        let Context { active, keys, .. } = &*self.context;
        let types = self.context.active.types();
        let http_address = address(&request.node.host, request.http_port)?;
        address(&request.node.host, request.node.port)?;
        let id = request.node.to_string();
        self.note_logs(&id, request.containers.iter().map(|it| &it.id), &request.log_reports);

        let offered = request.capacity.read_known(&types)?;
        let mut spec = NodeSpec::new(&id, offered.clone());
        spec.info.http_address = http_address;
        spec.info.version = request.version;
        spec.info.awaits_acknowledgement = true;
        (spec.info.kind, spec.kill_grace) =
            (NodeKind::NodeManager, crate::runs::GRACE.as_millis() as u64);
        let containers =
            request.containers.into_iter().map(|container| reported(container, &types));
        spec.containers = containers.collect::<Result<_>>()?;
        let label = self.own_label(request.labels).await?;
        spec.label = label.clone().and_then(Result::ok);
        let attributes = request.attributes.map(own_attributes);
        spec.attributes = attributes.clone().and_then(Result::ok).unwrap_or_default();
        self.runs.adopt(&spec.info, &spec.containers).await?;
        let _until_registered = self.runs.hold_reported_ends(&mut spec.containers);

        let mut registration = NodeRegistration::new(spec);
        registration.launcher = Some(NodeLauncher::new(&self.context, &self.runs));
        registration.apps = request.apps.iter().map(Into::into).collect();
        let health = request.status.and_then(|status| status.health);
        registration.illness = health.filter(|health| !health.healthy).map(|health| health.report);
        let mut reply = RegisterNodeReply {
            manager_id: active.cluster_timestamp() as i64,
            version: HADOOP_VERSION.into(),
            labels_accepted: matches!(label, Some(Ok(_))),
            attributes_accepted: matches!(attributes, Some(Ok(_))),
            diagnostics: label.and_then(Result::err).or(attributes.and_then(Result::err)),
            ..Default::default()
        };
        match active.register_node(registration).await {
            Ok(capacity) => {
                let keys = keys.get();
                reply.container_key = Some(keys.container.current.wire.clone());
                reply.node_key = Some(keys.node.current.wire.clone());
                reply.capacity = (capacity != offered).then(|| Resource::of(&capacity, &types));
            }
            Err(Error::NodeRefused(cause)) => {
                tracing::warn!("telling a node to shut down: {cause}");
                (reply.action, reply.diagnostics) = (WireHeartbeatReply::SHUTDOWN, Some(cause));
            }
            Err(error) => return Err(error.into()),
        }
        Ok(reply)
    }

    async fn heartbeat(&self, request: HeartbeatRequest) -> Result<Vec<u8>> {
        let HeartbeatRequest {
            mut status,
            container_key,
            node_key,
            labels,
            log_reports,
            attributes,
            tokens_version,
        } = request;
        let id = status.node.name();
        let gathering = status.gathering_logs.iter().map(Into::into);
        let secure = self.context.secure.as_ref();
        let (tokens_version, tokens) =
            secure.map(|it| it.renewer.heartbeat(&id, tokens_version, gathering)).unzip();
        self.note_logs(&id, status.containers.iter().map(|it| &it.id), &log_reports);
        let relabelled = match labels {
            Some(labels) => Box::pin(self.relabel(&id, labels)).await?,
            None => None,
        };
        let attributes = attributes.map(own_attributes);
        if let Some(Ok(own)) = attributes.clone() {
            Box::pin(self.context.active.set_own_attributes(id.clone(), own)).await?;
        }
        let enlarged = std::mem::take(&mut status.enlarged);
        let mut beat = read_status(status);
        for container in enlarged {
            let size = container.size.read_known(&self.context.active.types())?;
            beat.enlarged.push(((&container.id).into(), size));
        }
        self.runs.hold_ends(&id, &mut beat);
        let (action, cause) = match self.context.active.heartbeat(&id, beat)? {
            NodeOrder::Continue(orders) => {
                let ended_apps = self.runs.ended_apps(&id, &orders);
                let keys = self.context.keys.get();
                let reply = WireHeartbeatReply {
                    container_key: newer_key(&keys.container, container_key),
                    node_key: newer_key(&keys.node, node_key),
                    labels_accepted: matches!(relabelled, Some(Ok(_))),
                    attributes_accepted: attributes.as_ref().map(Result::is_ok),
                    diagnostics: relabelled
                        .and_then(Result::err)
                        .or(attributes.and_then(Result::err)),
                    ended_apps: ended_apps.into_iter().map(Into::into).collect(),
                    tokens: tokens.unwrap_or_default(),
                    tokens_version,
                    ..self.spell(&orders)
                };
                let mut out =
                    Vec::with_capacity(reply.encoded_len() + orders.forget.len() * USUAL_ID_BYTES);
                reply.encode_raw(&mut out);
                orders.forget.iter().for_each(|&id| out.container_id(FORGET_FIELD, id));
                return Ok(out);
            }
            NodeOrder::Resync(cause) => (WireHeartbeatReply::RESYNC, cause),
            NodeOrder::Shutdown(cause) => (WireHeartbeatReply::SHUTDOWN, cause),
        };
        Ok(WireHeartbeatReply { action, diagnostics: Some(cause), ..Default::default() }
            .encode_to_vec())
    }

    /// `None` unless nodes choose their own labels. A node whose label is refused goes on as it was.
    async fn own_label(&self, labels: Option<OwnLabels>) -> Result<Option<LabelVerdict>> {
        let is_distributed = settings(&self.context.active.config()).own_labels;
        let Some(OwnLabels { labels }) = labels.filter(|_| is_distributed) else { return Ok(None) };
        let known = self.context.active.labels().await?;
        Ok(Some(match &*labels {
            [] => Ok(String::new()),
            [own] if known.iter().any(|label| label.name == own.name) => Ok(own.name.clone()),
            [own] => Err(format!("the cluster has no label {:.100}", own.name)),
            _ => Err("a node can have only one label".into()),
        }))
    }

    async fn relabel(&self, node: &str, labels: OwnLabels) -> Result<Option<LabelVerdict>> {
        let verdict = self.own_label(Some(labels)).await?;
        if let Some(Ok(label)) = verdict.clone() {
            self.context.active.set_own_label(node.into(), label).await?;
        }
        Ok(verdict)
    }

    /// All but what it may forget.
    fn spell(&self, orders: &HeartbeatReply) -> WireHeartbeatReply {
        let config = self.context.active.config();
        let signal = |&(container, signal): &(ContainerId, Signal)| SignalRequest {
            container: container.into(),
            command: signal as i32 + 1,
        };
        let resized = orders.resized.iter().map(|(container, app)| {
            let grantee = Grantee::new(&self.context.active, &app.user.name, None);
            let keys = self.context.keys.get();
            master::signed(container, &config.cluster.types, &mut keys.container_signer(&grantee))
        });
        WireHeartbeatReply {
            resized: resized.collect(),
            response_id: orders.response_id,
            stop: orders.stop.iter().map(|&id| id.into()).collect(),
            next_interval: settings(&config).heartbeat_interval.as_millis() as i64,
            signals: orders.signals.iter().map(signal).collect(),
            capacity: orders
                .capacity
                .as_ref()
                .map(|size| Resource::of(size, &config.cluster.types)),
            ..Default::default()
        }
    }

    async fn unregister(&self, request: UnregisterNodeRequest) -> Result<Empty> {
        match self.context.active.unregister_node(request.node.to_string()).await {
            Ok(()) | Err(Error::Rejected(Rejected::UnknownNode(_))) => Ok(Empty {}),
            Err(error) => Err(error.into()),
        }
    }

    fn note_logs(
        &self,
        node: &str,
        containers: impl Iterator<Item = impl Into<ContainerId>>,
        reports: &[LogReport],
    ) {
        if settings(&self.context.active.config()).log_aggregation {
            let apps = containers.map(|id| id.into().app());
            let told = reports.iter().filter_map(|report| {
                Some(((&report.app).into(), Aggregation::from_number(report.status)?))
            });
            self.context
                .active
                .log_status
                .note(node, apps.map(|app| (app, Aggregation::NotStarted)).chain(told));
        }
    }
}

/// What a node calls itself ends up in links and in our own requests, so it must be no more than a host and a port.
fn address(host: &str, port: i32) -> Result<String> {
    let is_name = host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte));
    let is_host =
        is_name && !host.is_empty() || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
    if !is_host || u16::try_from(port).is_err() {
        return Err(Exception::Yarn.because(format!("{host:.100}:{port} is not a host and a port")));
    }
    Ok(NodeId { host: host.into(), port }.to_string())
}

/// A node whose attributes are refused is told why, and goes on as it was.
fn own_attributes(wire: AttributeList) -> Result<Attributes, String> {
    reported_attributes(attributes::read(wire.attributes)).map_err(|refusal| refusal.to_string())
}

fn reported(container: NodeContainer, types: &ResourceTypes) -> Result<ReportedContainer> {
    let mut reported =
        ReportedContainer::new((&container.id).into(), container.size.read_known(types)?);
    reported.priority = container.priority.value;
    reported.request_id = container.request_id;
    (reported.version, reported.tags) = (container.version as u32, allocation_tags(container.tags));
    reported.started = container.created.try_into().unwrap_or(0);
    reported.exit = (container.state == ContainerStatus::COMPLETE)
        .then(|| convert::exit(container.exit_status, container.diagnostics));
    Ok(reported)
}

fn read_status(status: NodeStatus) -> Heartbeat {
    let mut beat = Heartbeat { response_id: Some(status.response_id), ..Default::default() };
    let ended = status.containers.iter().filter(|it| it.state == ContainerStatus::COMPLETE).count();
    beat.finished.reserve_exact(ended);
    beat.running.reserve_exact(status.containers.len() - ended);
    for ContainerStatus { id, state, diagnostics, exit_status } in status.containers {
        match state {
            ContainerStatus::COMPLETE => {
                beat.finished.push(((&id).into(), convert::exit(exit_status, diagnostics)))
            }
            _ => beat.running.push((&id).into()),
        }
    }
    if let Some(health) = status.health {
        (beat.unhealthy, beat.health_report) = (!health.healthy, health.report);
    }
    beat.utilisation = status.node_utilisation.map(|node| {
        let megabytes = |amount: i32| amount.try_into().unwrap_or(0);
        let containers = status.containers_utilisation.unwrap_or_default();
        Utilisation {
            memory_mb: megabytes(node.memory),
            virtual_memory_mb: megabytes(node.virtual_memory),
            cores: node.cores,
            containers_memory_mb: megabytes(containers.memory),
            containers_virtual_memory_mb: megabytes(containers.virtual_memory),
            containers_cores: containers.cores,
        }
    });
    beat
}

/// A node keeps its last two keys, so one that has missed the key in use gets that before its successor.
fn newer_key(ring: &Ring, known: Option<KeyId>) -> Option<MasterKey> {
    let (known, newest) = (known?.id, ring.newest());
    let due = if known == ring.current.id() { newest } else { &ring.current };
    (known != newest.id()).then(|| due.wire.clone())
}
