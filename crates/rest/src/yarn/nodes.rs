//! Nodes and their sizes.

use std::sync::Arc;

use axum::extract::Path;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use warpline_core::{NodeView, ResourceTypes, Resources};
use warpline_http::{By, Result, Serving};
use warpline_service::Active;

use super::Format;
use super::filter::Params;
use super::resource::{ResourceBody, ResourceInfo};
use crate::yarn::body::YarnBody;

const NODE_STATES: [&str; 8] = [
    "NEW",
    "RUNNING",
    "UNHEALTHY",
    "DECOMMISSIONED",
    "LOST",
    "REBOOTED",
    "DECOMMISSIONING",
    "SHUTDOWN",
];

pub(super) async fn list(
    Serving(active): Serving,
    format: Format,
    params: Params,
) -> Result<Response> {
    let states = params.choices("states", &NODE_STATES)?;
    let snapshot = active.snapshot().await?;
    let nodes = snapshot
        .nodes
        .iter()
        .filter(|node| states.is_empty() || states.contains(&node.state.name()));
    let (nodes, types) = (nodes.cloned().collect(), snapshot.cluster.types.clone());
    Ok(format.listing("nodes", "node", nodes, move |node: Arc<NodeView>, encoder| {
        encoder.put(&node_info(&active, &types, &node))
    }))
}

pub(super) async fn one(
    Serving(active): Serving,
    format: Format,
    Path(id): Path<String>,
) -> Result<Response> {
    let node = active.node(id).await?;
    Ok(format.wrapped("node", &node_info(&active, &active.types(), &node)))
}

fn node_info<'a>(
    active: &Active,
    types: &'a ResourceTypes,
    node: &'a NodeView,
) -> impl Serialize + use<'a> {
    let info = |resources: &Resources| ResourceInfo::new(types, resources);
    let present = node.state.is_present();
    let takes_work = node.state == warpline_core::NodeState::Running;
    let available =
        if takes_work { node.capacity.saturating_sub(&node.used) } else { Resources::ZERO };
    let real = active.utilisation(&node.info.id).unwrap_or_default();
    let percent =
        |part: f32, whole: u64| if whole == 0 { 0.0 } else { part.max(0.0) * 100.0 / whole as f32 };
    let attribute = |(name, value): (&'a String, &'a String)| {
        let (prefix, name) = name.split_once('/').unwrap_or_default();
        object! { prefix: prefix, name: name, r#type: "STRING", value: value }
    };
    let attributes: Vec<_> = node.attributes.iter().map(attribute).collect();
    object! {
        rack: &node.info.rack,
        state: node.state.name(),
        id: &node.info.id,
        nodeHostName: &node.info.host,
        nodeHTTPAddress: if present { node.info.http_address.as_str() } else { "" },
        lastHealthUpdate: active.last_report(node),
        version: &node.info.version,
        healthReport: &*node.health_report,
        numContainers: node.containers,
        usedMemoryMB: node.used.memory(),
        availMemoryMB: available.memory(),
        usedVirtualCores: node.used.vcores(),
        availableVirtualCores: available.vcores(),
        memUtilization: percent(real.memory_mb as f32, node.capacity.memory()),
        cpuUtilization: percent(real.cores, node.capacity.vcores()),
        // Every container is guaranteed; none is opportunistic, or queued on its node.
        numRunningOpportContainers: 0,
        usedMemoryOpportGB: 0,
        usedVirtualCoresOpport: 0,
        numQueuedContainers: 0,
        allocationTags: object! {},
        resourceUtilization: object! {
            nodePhysicalMemoryMB: real.memory_mb,
            nodeVirtualMemoryMB: real.virtual_memory_mb,
            nodeCPUUsage: real.cores,
            aggregatedContainersPhysicalMemoryMB: real.containers_memory_mb,
            aggregatedContainersVirtualMemoryMB: real.containers_virtual_memory_mb,
            containersCPUUsage: real.containers_cores,
        },
        nodeAttributesInfo: object! { ; nodeAttributeInfo: (!attributes.is_empty()).then_some(attributes), },
        totalResource: info(&node.capacity);
        usedResource: present.then(|| info(&node.used)),
        availableResource: present.then(|| info(&available)),
        nodeLabels: (!node.label.is_empty()).then_some([&*node.label]),
    }
}

#[derive(Deserialize)]
pub(super) struct NewSize {
    resource: ResourceBody,
    /// In milliseconds; a negative one is none.
    #[serde(rename = "overCommitTimeout")]
    timeout: Option<i64>,
}
rooted!(NewSize, "resourceOption");

pub(super) async fn resize(
    By(caller): By,
    format: Format,
    Path(id): Path<String>,
    YarnBody(body): YarnBody<NewSize>,
) -> Result<Response> {
    caller.require_admin()?;
    let types = &caller.types();
    let size = body.resource.resolve_over(
        caller.node(id.clone()).await?.capacity.clone(),
        types,
        "resource",
    )?;
    let timeout = body.timeout.and_then(|millis| millis.try_into().ok());
    caller.resize_node(id, size.clone(), timeout.map(std::time::Duration::from_millis)).await?;
    Ok(format.wrapped("resourceInfo", &ResourceInfo::new(types, &size)))
}
