//! The description of one application.

use std::sync::Arc;

use serde::Serialize;
use warpline_core::{AppKind, AppRecord, AppState, AppView, AskUpdate, Division, ResourceTypes};
use warpline_http::Result;
use warpline_service::reports::{
    QueueIndex, expiry_text, final_status, master_label, seconds_left,
};
use warpline_service::{Active, ClusterSnapshot};

use super::filter::Params;
use super::resource::{Each, ResourceInfo, entries, partition_usage};

const DESELECTABLE: [&str; 5] = [
    "resourceRequests",
    "timeouts",
    "appNodeLabelExpression",
    "amNodeLabelExpression",
    "resourceInfo",
];

/// What the descriptions in one reply have in common.
pub(super) struct Describer {
    active: Arc<Active>,
    queues: QueueIndex,
    deselected: Vec<&'static str>,
}

impl Describer {
    pub(super) fn new(
        active: &Arc<Active>,
        snapshot: Arc<ClusterSnapshot>,
        params: &Params,
    ) -> Result<Self> {
        let deselected = params.choices("deSelects", &DESELECTABLE)?;
        Ok(Self {
            active: Arc::clone(active),
            queues: QueueIndex::new(snapshot, active.config()),
            deselected,
        })
    }

    pub(super) fn describe<'a>(&'a self, view: &'a AppView) -> impl Serialize + use<'a> {
        let (record, cluster) = (&*view.record, &self.queues.snapshot.cluster);
        let (spec, types, usage) = (&*record.spec, &*cluster.types, &view.usage);
        let attempt = record.attempts.last();
        let master = attempt.and_then(|attempt| attempt.master.as_ref());
        let registration = attempt.and_then(|attempt| attempt.registration.as_ref());
        let queue = self.queues.get(&record.queue);
        let [of_queue, of_cluster] = self.queues.usage_percent(view);
        let tracking_ui = match record.state {
            AppState::Accepted => "UNASSIGNED",
            AppState::Running => "ApplicationMaster",
            AppState::Finished | AppState::Failed | AppState::Killed => "History",
        };

        let (live, unmanaged) = (!record.state.is_final(), matches!(spec.kind, AppKind::Unmanaged));
        let while_live = |amount: u64| if live { amount as i64 } else { -1 };
        let selected = |field: &str| !self.deselected.contains(&field);
        let allocated = usage.allocated();
        let seconds = view.resource_millis.map(|millis| millis / 1000);
        let preempted = &record.preempted;
        let preempted_seconds = preempted.resource_millis.map(|millis| millis / 1000);
        let label = spec.label.as_deref().unwrap_or_default();
        let resource_info = (live
            && cluster.division == Division::ByGuarantee
            && selected("resourceInfo"))
        .then(|| {
            let queue_user = queue.and_then(|queue| {
                queue.users.iter().find(|queue_user| *queue_user.user == *spec.user.name)
            });
            let limits = [
                queue.and_then(|queue| queue.partitions[0].shares.master_limit.as_ref()),
                queue_user.and_then(|queue_user| queue_user.master_limit.as_ref()),
            ];
            object! { resourceUsagesByPartition: [partition_usage(types, label, usage, limits)] }
        });

        object! {
            id: record.id.to_string(),
            user: &spec.user.name,
            name: &spec.name,
            queue: self.active.config().queue_for_clients(&record.queue),
            state: record.state.name(),
            finalStatus: final_status(record),
            progress: view.progress * 100.0,
            trackingUI: tracking_ui,
            diagnostics: view.diagnostics(),
            clusterId: self.active.cluster_timestamp(),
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
            queueUsagePercentage: of_queue,
            clusterUsagePercentage: of_cluster,
            resourceSecondsMap: entries(types, seconds),
            preemptedResourceMB: preempted.resources.memory(),
            preemptedResourceVCores: preempted.resources.vcores(),
            numNonAMContainerPreempted: preempted.containers - preempted.masters,
            numAMContainerPreempted: preempted.masters,
            preemptedMemorySeconds: preempted_seconds.memory(),
            preemptedVcoreSeconds: preempted_seconds.vcores(),
            logAggregationStatus: self.active.log_aggregation(record).name(),
            unmanagedApplication: unmanaged;
            trackingUrl: attempt.filter(|_| record.state != AppState::Accepted).map(|it| self.active.tracking_url(record, it)),
            amContainerLogs: master.map(|master| self.active.container_logs_url(&master.node_http_address, master.container, &spec.user.name)),
            amHostHttpAddress: master.map(|master| &*master.node_http_address),
            amRPCAddress: registration.map(|master| format!("{}:{}", master.host, master.rpc_port)),
            preemptedResourceSecondsMap: (preempted.containers > 0).then(|| entries(types, preempted_seconds)),
            resourceRequests: (!view.asks.is_empty() && selected("resourceRequests"))
                .then(|| Each(view.asks.iter().map(move |ask| resource_request(types, ask)))),
            appNodeLabelExpression: selected("appNodeLabelExpression").then_some(label),
            amNodeLabelExpression: selected("amNodeLabelExpression").then(|| master_label(spec).unwrap_or_default()),
            resourceInfo: resource_info,
            timeouts: selected("timeouts").then(|| object! { timeout: [lifetime(record)] }),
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

pub(super) fn lifetime(record: &AppRecord) -> impl Serialize + use<> {
    object! { r#type: "LIFETIME", expiryTime: expiry_text(record.expires), remainingTimeInSeconds: seconds_left(record) }
}
