//! The admin protocol: what `yarn rmadmin` calls.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use warpline_config::Service;
use warpline_core::{AttributeChange, Label, NodeInfo, NodeState, Rejected};
use warpline_service::reports::nodes_in;
use warpline_service::{Active, Caller, Candidate, Decommission, LabelChange, Principal};

use crate::error::{Result, no_such_method};
use crate::messages::{
    AboutUser, LabelList, MapAttributesRequest, Names, NodeId, NodeIds, NodeToLabels,
    NodesToLabels, RefreshNodesRequest, ResizeRequest,
};
use crate::rpc::{Identity, Protocol, handle};
use crate::{attributes, claim};

pub(crate) const PROTOCOL: &str = "yarn.server.api.ResourceManagerAdministrationProtocolPB";

pub(crate) struct AdminProtocol(pub(crate) Arc<Active>);

impl Protocol for AdminProtocol {
    type Session = Principal;

    const PROTOCOLS: &[&str] = &[PROTOCOL];

    async fn open(&self, peer: IpAddr, identity: Identity) -> Result<Principal> {
        claim::admitted(&self.0, Service::Admin, peer, identity).await
    }

    async fn call(&self, who: &Principal, method: &str, body: Bytes) -> Result<Vec<u8>> {
        let outcome = Call(self.0.caller(who).await).dispatch(method, body).await;
        if !["getGroupsForUser", "checkForDecommissioningNodes"].contains(&method) {
            self.0.audit_log.record(claim::audit_entry(who, method, None, &outcome)).await;
        }
        outcome
    }
}

struct Call(Caller);

impl Call {
    async fn dispatch(&self, method: &str, body: Bytes) -> Result<Vec<u8>> {
        let caller = &self.0;
        // Hadoop's secure manager keeps this for administrators too.
        if method == "getGroupsForUser" && (caller.admin || !caller.is_proven()) {
            return handle(body, |it| self.groups(it)).await;
        }
        if !caller.admin {
            return Err(claim::not_admin(&caller.user.name));
        }
        match method {
            // A reload is all or nothing, so each of these takes in every file.
            "refreshQueues" => {
                caller.reload(Candidate::Disk).await?;
                Ok(Vec::new())
            }
            "refreshAdminAcls"
            | "refreshClusterMaxPriority"
            | "refreshServiceAcls"
            | "refreshSuperUserGroupsConfiguration" => {
                caller.reload(Candidate::DiskAndChanges).await?;
                Ok(Vec::new())
            }
            "refreshUserToGroupsMappings" => {
                caller.forget_lookups()?;
                Ok(Vec::new())
            }
            "refreshNodes" => handle(body, |it| self.refresh_nodes(it)).await,
            "checkForDecommissioningNodes" => handle(body, |()| self.draining_nodes()).await,
            "updateNodeResource" => handle(body, |it| self.resize(it)).await,
            "addToClusterNodeLabels" => handle(body, |it| self.add_labels(it)).await,
            "removeFromClusterNodeLabels" => handle(body, |it| self.remove_labels(it)).await,
            "replaceLabelsOnNodes" => handle(body, |it| self.label_nodes(it)).await,

            "refreshNodesResources" => {
                caller.reload(Candidate::DiskAndChanges).await?;
                caller.apply_node_sizes().await?;
                Ok(Vec::new())
            }
            "mapAttributesToNodes" => handle(body, |it| self.map_attributes(it)).await,
            _ => Err(no_such_method(method)),
        }
    }

    async fn groups(&self, request: AboutUser) -> Result<Names> {
        Ok(Names { names: self.0.user(&request.user).await.groups })
    }

    async fn refresh_nodes(&self, request: RefreshNodesRequest) -> Result<()> {
        // The command sends -1 for "no timeout given", which Hadoop takes as no deadline at all.
        let timeout = request
            .timeout_seconds
            .map(|seconds| u64::try_from(seconds).map_or(Duration::MAX, Duration::from_secs));
        let how = match request.how {
            RefreshNodesRequest::GRACEFUL => Decommission::Graceful(timeout),
            RefreshNodesRequest::FORCEFUL => Decommission::Force,
            _ => Decommission::Now,
        };
        Ok(self.0.refresh_nodes(how).await?)
    }

    async fn draining_nodes(&self) -> Result<NodeIds> {
        let snapshot = self.0.snapshot().await?;
        let draining = nodes_in(&snapshot, NodeState::Decommissioning);
        Ok(NodeIds { nodes: draining.map(|node| NodeId::of(&node.info.id)).collect() })
    }

    /// Checks every node and size before it changes any.
    async fn resize(&self, request: ResizeRequest) -> Result<()> {
        let (snapshot, mut sizes) = (self.0.snapshot().await?, Vec::new());
        for resize in request.nodes {
            let id = resize.node.to_string();
            if !snapshot.node(&id).is_some_and(|node| node.state.is_present()) {
                return Err(Rejected::UnknownNode(id).into());
            }
            let capacity = resize.option.capacity.read(&snapshot.cluster.types)?;
            let timeout =
                resize.option.overcommit_timeout.try_into().ok().map(Duration::from_millis);
            sizes.push((id, capacity, timeout));
        }
        for (id, capacity, timeout) in sizes {
            self.0.resize_node(id, capacity, timeout).await?;
        }
        Ok(())
    }

    async fn map_attributes(&self, request: MapAttributesRequest) -> Result<()> {
        let how = match request.operation {
            2 => AttributeChange::Add,
            3 => AttributeChange::Remove,
            _ => AttributeChange::Replace,
        };
        if request.fail_on_unknown_nodes {
            let snapshot = self.0.snapshot().await?;
            let known: BTreeSet<_> = snapshot.nodes.iter().map(|node| &node.info.host).collect();
            if let Some(unknown) = request.hosts.iter().find(|it| !known.contains(&it.host)) {
                return Err(Rejected::UnknownNode(unknown.host.clone()).into());
            }
        }
        let hosts = request.hosts.into_iter().map(|it| (it.host, attributes::read(it.attributes)));
        Ok(self.0.change_attributes(how, hosts.collect()).await?)
    }

    async fn add_labels(&self, request: LabelList) -> Result<()> {
        let labels: Vec<_> = if request.labels.is_empty() {
            request.names.into_iter().map(|name| Label::new(name, true)).collect()
        } else {
            request.labels.into_iter().map(|it| Label::new(it.name, it.exclusive)).collect()
        };
        Ok(self.0.change_labels(labels.into_iter().map(LabelChange::Add).collect()).await?)
    }

    async fn remove_labels(&self, request: Names) -> Result<()> {
        Ok(self
            .0
            .change_labels(request.names.into_iter().map(LabelChange::Remove).collect())
            .await?)
    }

    async fn label_nodes(&self, request: NodesToLabels) -> Result<()> {
        let (snapshot, mut changes) = (self.0.snapshot().await?, Vec::new());
        for NodeToLabels { node, labels } in request.nodes {
            let is_meant = |it: &NodeInfo| {
                if node.port == 0 { it.host == node.host } else { it.id == node.to_string() }
            };
            let is_known = || snapshot.nodes.iter().any(|it| is_meant(&it.info));
            if request.fail_on_unknown_nodes == Some(true) && !is_known() {
                return Err(Rejected::UnknownNode(node.to_string()).into());
            }
            changes.push(LabelChange::replace(&node.to_string(), &labels)?);
        }
        Ok(self.0.change_labels(changes).await?)
    }
}
