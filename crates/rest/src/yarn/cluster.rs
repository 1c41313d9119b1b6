//! The cluster as a whole: `info`, `userinfo` and `metrics`.

use axum::response::Response;
use warpline_core::{NodeState, Resources};
use warpline_http::{By, Result, Serving};
use warpline_service::Pair;
use warpline_service::reports::{HADOOP_VERSION, nodes_in};

use super::Format;
use super::resource::ResourceInfo;

pub(super) async fn info(Serving(active): Serving, format: Format) -> Response {
    cluster_info(active.cluster_timestamp(), "ACTIVE", active.pair().as_deref(), format)
}

pub(crate) fn cluster_info(
    started: u64,
    role: &str,
    pair: Option<&Pair>,
    format: Format,
) -> Response {
    let zookeeper = match pair.map(|pair| pair.status().is_connected) {
        Some(true) => "CONNECTED",
        Some(false) => "DISCONNECTED",
        None => "ResourceManager HA is not enabled.",
    };
    let build = concat!("Warpline ", env!("CARGO_PKG_VERSION"));
    let info = object! {
        id: started,
        startedOn: started,
        state: "STARTED",
        haState: role,
        rmStateStoreName: "sled",
        resourceManagerVersion: HADOOP_VERSION,
        resourceManagerBuildVersion: build,
        // Builds are reproducible, and so carry no date.
        resourceManagerVersionBuiltOn: "Unknown",
        hadoopVersion: HADOOP_VERSION,
        hadoopBuildVersion: build,
        hadoopVersionBuiltOn: "Unknown",
        haZooKeeperConnectionState: zookeeper,
    };
    format.wrapped("clusterInfo", &info)
}

pub(super) async fn user_info(By(caller): By, format: Format) -> Response {
    format.flat(
        "clusterUserInfo",
        &object! { rmLoginUser: warpline_service::own_account(), requestedUser: &caller.user.name },
    )
}

pub(super) async fn metrics(Serving(active): Serving, format: Format) -> Result<Response> {
    let snapshot = active.snapshot().await?;
    let (cluster, rates) = (&snapshot.cluster, active.trend.rates());
    // As in YARN, the plain figures are those of the nodes without a label.
    let (total, usage) = (&cluster.partitions[0].total, &cluster.partitions[0].usage);
    let (allocated, available) = (usage.allocated(), total.saturating_sub(&usage.allocated()));
    let utilised = active.utilised(&snapshot);
    let nodes = |state| nodes_in(&snapshot, state).count();
    let info = |resources: &Resources| ResourceInfo::new(&cluster.types, resources);
    let metrics = object! {
        appsSubmitted: cluster.metrics.apps_submitted,
        appsCompleted: cluster.metrics.apps_completed,
        appsPending: cluster.apps.live - cluster.apps.running,
        appsRunning: cluster.apps.running,
        appsFailed: cluster.metrics.apps_failed,
        appsKilled: cluster.metrics.apps_killed,
        reservedMB: usage.held.memory(),
        availableMB: available.memory(),
        allocatedMB: allocated.memory(),
        pendingMB: usage.waiting().memory(),
        reservedVirtualCores: usage.held.vcores(),
        availableVirtualCores: available.vcores(),
        allocatedVirtualCores: allocated.vcores(),
        pendingVirtualCores: usage.waiting().vcores(),
        containersAllocated: usage.containers,
        containersReserved: usage.holds,
        containersPending: usage.waiting_containers(),
        totalMB: total.memory(),
        utilizedMB: utilised.memory(),
        totalVirtualCores: total.vcores(),
        utilizedVirtualCores: utilised.vcores(),
        utilizedMBPercent: (utilised.memory() * 100).checked_div(cluster.total.memory()).unwrap_or(0),
        utilizedVirtualCoresPercent: (utilised.vcores() * 100).checked_div(cluster.total.vcores()).unwrap_or(0),
        rmSchedulerBusyPercent: (rates.busy * 100.0).round() as u64,
        totalNodes: snapshot.nodes.len(),
        lostNodes: nodes(NodeState::Lost),
        unhealthyNodes: nodes(NodeState::Unhealthy),
        decommissioningNodes: nodes(NodeState::Decommissioning),
        decommissionedNodes: nodes(NodeState::Decommissioned),
        rebootedNodes: 0,
        activeNodes: nodes(NodeState::Running),
        shutdownNodes: nodes(NodeState::Shutdown),
        containerAssignedPerSecond: rates.grants_per_second.round() as u64,
        totalUsedResourcesAcrossPartition: info(&cluster.usage.allocated()),
        totalClusterResourcesAcrossPartition: info(&cluster.total),
        totalReservedResourcesAcrossPartition: info(&cluster.usage.held),
        totalAllocatedContainersAcrossPartition: cluster.usage.containers,
        crossPartitionMetricsAvailable: true,
        rmEventQueueSize: 0,
        schedulerEventQueueSize: active.stats().queued,
    };
    Ok(format.wrapped("clusterMetrics", &metrics))
}
