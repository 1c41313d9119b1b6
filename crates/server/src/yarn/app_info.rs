//! The description of one application.

use std::collections::HashMap;
use std::sync::Arc;

use serde::Serialize;
use warpline_config::{Config, PolicyConfig};
use warpline_core::{
    AppKind, AppRecord, AppState, AppView, AskUpdate, ContainerId, Millis, ResourceTypes,
};
use warpline_engine::ClusterSnapshot;
use warpline_hadoop::{Aggregation, LogStatus};

use super::filter::Params;
use super::percent;
use super::resource::{Each, ResourceInfo, entries, partition_usage};
use crate::api::apps::final_status;
use crate::error::ApiError;
use crate::shared::Shared;

const DESELECTABLE: [&str; 5] = [
    "resourceRequests",
    "timeouts",
    "appNodeLabelExpression",
    "amNodeLabelExpression",
    "resourceInfo",
];

/// What the descriptions in one reply have in common.
pub(super) struct Describer {
    snapshot: Arc<ClusterSnapshot>,
    queues: HashMap<Arc<str>, usize>,
    deselected: Vec<&'static str>,
    url: Arc<str>,
    cluster_id: u64,
    is_capacity: bool,
    memory_only: bool,
    config: Arc<Config>,
    log_status: LogStatus,
}

impl Describer {
    pub(super) fn new(
        shared: &Shared,
        snapshot: Arc<ClusterSnapshot>,
        params: &Params,
    ) -> Result<Self, ApiError> {
        let deselected = params.choices("deSelects", &DESELECTABLE)?;
        let config = shared.engine.config();
        Ok(Self {
            queues: snapshot
                .queues
                .iter()
                .enumerate()
                .map(|(at, queue)| (queue.name.clone(), at))
                .collect(),
            snapshot,
            deselected,
            url: shared.url.clone(),
            cluster_id: shared.engine.cluster_timestamp(),
            is_capacity: matches!(config.policy, PolicyConfig::Capacity(_)),
            memory_only: config.cluster.settings.memory_only,
            log_status: shared.log_status.clone(),
            config,
        })
    }

    fn aggregation(&self, app: &AppRecord) -> Aggregation {
        let of = |hadoop| self.log_status.of(app, hadoop, warpline_engine::now());
        self.config.hadoop.as_ref().map_or(Aggregation::Disabled, of)
    }

    pub(super) fn describe<'a>(&'a self, view: &'a AppView) -> impl Serialize + use<'a> {
        let (record, cluster) = (&*view.record, &self.snapshot.cluster);
        let (spec, types, usage) = (&*record.spec, &*cluster.types, &view.usage);
        let attempt = record.attempts.last();
        let master = attempt.and_then(|attempt| attempt.master.as_ref());
        let registration = attempt.and_then(|attempt| attempt.registration.as_ref());
        let queue = self.queues.get(&record.queue).map(|&at| &self.snapshot.queues[at]);
        let (tracking_ui, tracking_url) = tracking(&self.url, record);

        let (live, unmanaged) = (!record.state.is_final(), matches!(spec.kind, AppKind::Unmanaged));
        let while_live = |amount: u64| if live { amount as i64 } else { -1 };
        let selected = |field: &str| !self.deselected.contains(&field);
        let allocated = usage.allocated();
        let seconds = view.resource_millis.map(|millis| millis / 1000);
        let preempted = &record.preempted;
        let preempted_seconds = preempted.resource_millis.map(|millis| millis / 1000);
        let label = spec.label.as_deref().unwrap_or_default();
        let master_label = match &spec.kind {
            AppKind::Managed { label: own, .. } => own.as_deref().unwrap_or(label),
            _ => label,
        };
        let resource_info = (live && self.is_capacity && selected("resourceInfo")).then(|| {
            let tenant = queue.and_then(|queue| {
                queue.users.iter().find(|tenant| *tenant.user == *spec.user.name)
            });
            let limits = [
                queue.and_then(|queue| queue.partitions[0].shares.master_limit.as_ref()),
                tenant.and_then(|tenant| tenant.master_limit.as_ref()),
            ];
            object! { resourceUsagesByPartition: [partition_usage(types, label, usage, limits)] }
        });

        object! {
            id: record.id.to_string(),
            user: &spec.user.name,
            name: &spec.name,
            queue: &*record.queue,
            state: record.state.name(),
            finalStatus: final_status(record),
            progress: view.progress * 100.0,
            trackingUI: tracking_ui,
            diagnostics: view.diagnostics(),
            clusterId: self.cluster_id,
            applicationType: &spec.app_type,
            applicationTags: spec.tags.join(","),
            priority: record.priority,
            startedTime: record.submitted,
            launchTime: record.launched.map_or(-i64::from(unmanaged), |at| at as i64),
            finishedTime: record.finished.unwrap_or(0),
            elapsedTime: record.finished.unwrap_or(cluster.now).saturating_sub(record.submitted),
            masterNodeId: master.map_or("", |master| &*master.node),
            allocatedMB: while_live(allocated.memory()),
            allocatedVCores: while_live(allocated.vcores()),
            reservedMB: while_live(usage.held.memory()),
            reservedVCores: while_live(usage.held.vcores()),
            runningContainers: while_live(usage.containers),
            memorySeconds: seconds.memory(),
            vcoreSeconds: seconds.vcores(),
            queueUsagePercentage: queue.map_or(0.0, |queue| percent(&allocated, self.snapshot.due(queue), self.memory_only)),
            clusterUsagePercentage: percent(&allocated, &cluster.total, self.memory_only),
            resourceSecondsMap: entries(types, seconds),
            preemptedResourceMB: preempted.resources.memory(),
            preemptedResourceVCores: preempted.resources.vcores(),
            numNonAMContainerPreempted: preempted.containers - preempted.masters,
            numAMContainerPreempted: preempted.masters,
            preemptedMemorySeconds: preempted_seconds.memory(),
            preemptedVcoreSeconds: preempted_seconds.vcores(),
            logAggregationStatus: self.aggregation(record).name(),
            unmanagedApplication: unmanaged;
            trackingUrl: tracking_url,
            amContainerLogs: master.map(|master| container_logs_url(&master.node_http_address, master.container, &spec.user.name)),
            amHostHttpAddress: master.map(|master| &*master.node_http_address),
            amRPCAddress: registration.map(|master| format!("{}:{}", master.host, master.rpc_port)),
            preemptedResourceSecondsMap: (preempted.containers > 0).then(|| entries(types, preempted_seconds)),
            resourceRequests: (!view.asks.is_empty() && selected("resourceRequests"))
                .then(|| Each(view.asks.iter().map(move |ask| resource_request(types, ask)))),
            appNodeLabelExpression: selected("appNodeLabelExpression").then_some(label),
            amNodeLabelExpression: selected("amNodeLabelExpression").then_some(master_label),
            resourceInfo: resource_info,
            timeouts: selected("timeouts").then(|| object! { timeout: [lifetime(record, cluster.now)] }),
        }
    }
}

fn resource_request<'a>(types: &'a ResourceTypes, ask: &'a AskUpdate) -> impl Serialize {
    object! {
        priority: ask.priority,
        allocationRequestId: ask.request_id,
        resourceName: ask.location.name(),
        capability: ResourceInfo::new(types, &ask.size),
        numContainers: ask.count,
        relaxLocality: ask.relax_locality,
        nodeLabelExpression: ask.label.as_deref().unwrap_or_default(),
        executionTypeRequest: object! { executionType: "GUARANTEED", enforceExecutionType: false },
    }
}

/// What the tracking link is called, and where it leads.
pub(crate) fn tracking(server: &str, record: &AppRecord) -> (&'static str, Option<String>) {
    let registration = record.attempts.last().and_then(|attempt| attempt.registration.as_ref());
    let has_pages =
        registration.is_some_and(|master| !matches!(master.tracking_url.trim(), "" | "N/A"));
    let url = if has_pages && matches!(record.state, AppState::Running | AppState::Finished) {
        format!("{server}/proxy/{}/", record.id)
    } else {
        format!("{server}/cluster/app/{}", record.id)
    };
    match record.state {
        AppState::Accepted => ("UNASSIGNED", None),
        AppState::Running => ("ApplicationMaster", Some(url)),
        _ => ("History", Some(url)),
    }
}

/// Empty for a node that serves no pages.
pub(crate) fn container_logs_url(
    node_http_address: &str,
    container: ContainerId,
    user: &str,
) -> String {
    match node_http_address {
        "" => String::new(),
        address => format!("http://{address}/node/containerlogs/{container}/{user}"),
    }
}

pub(super) fn lifetime(record: &AppRecord, now: Millis) -> impl Serialize + use<> {
    let at =
        record.expires.and_then(|at| jiff::Timestamp::from_millisecond(at.try_into().ok()?).ok());
    let left = |at: Millis| {
        if record.state.is_final() { 0 } else { (at.saturating_sub(now) / 1000) as i64 }
    };
    object! {
        r#type: "LIFETIME",
        expiryTime: at.map_or("UNLIMITED".into(), |at| at.strftime("%Y-%m-%dT%H:%M:%S%.3f+0000").to_string()),
        remainingTimeInSeconds: record.expires.map_or(-1, left),
    }
}
