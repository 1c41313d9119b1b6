//! `scheduler`, whose shape depends on the policy, and the other routes about queues.

use axum::extract::Path;
use axum::response::Response;
use serde::{Serialize, Serializer};
use warpline_core::{Division, NodeState, QueueView, Resources, Snapshot};
use warpline_http::{By, Result, Serving};
use warpline_service::reports::{nodes_in, percent};
use warpline_service::{blocking, choice};

use super::Format;
use super::capacity_info::CapacityInfo;
use super::filter::Params;
use super::resource::{Each, ResourceInfo, java_limit, max_allocation};

pub(super) async fn scheduler(By(caller): By, format: Format) -> Result<Response> {
    fn reply(format: Format, info: impl Serialize) -> Response {
        format.wrapped("scheduler", &object! { schedulerInfo: info })
    }
    let (snapshot, config) = (caller.snapshot().await?, caller.config());
    let only_user = caller.only_user_shown();
    let memory_only = config.cluster.settings.memory_only;
    let describe = move || {
        let (snapshot, queue, only_user) = (&**snapshot, &snapshot.queues[0], only_user.as_deref());
        match snapshot.cluster.division {
            Division::ByGuarantee => {
                reply(format, CapacityInfo { snapshot, memory_only, queue, only_user })
            }
            Division::ByWeight => {
                let root = FairQueue { snapshot, queue };
                reply(format, object! { r#type: "fairScheduler", rootQueue: root })
            }
            Division::Undivided => reply(format, fifo_info(snapshot)),
        }
    };
    Ok(blocking(describe).await?)
}

fn fifo_info(snapshot: &Snapshot) -> impl Serialize {
    let cluster = &snapshot.cluster;
    let used = cluster.usage.allocated();
    object! {
        r#type: "fifoScheduler",
        capacity: 1.0,
        usedCapacity: percent(&used, &cluster.total, true) / 100.0,
        qstate: snapshot.queues[0].state.name(),
        minQueueMemoryCapacity: cluster.min_allocation.memory(),
        maxQueueMemoryCapacity: cluster.max_allocation.memory().min(i64::MAX as u64),
        numNodes: nodes_in(snapshot, NodeState::Running).count(),
        usedNodeCapacity: used.memory(),
        availNodeCapacity: cluster.total.memory().saturating_sub(used.memory()),
        totalNodeCapacity: cluster.total.memory(),
        numContainers: cluster.usage.containers,
    }
}

struct FairQueue<'a> {
    snapshot: &'a Snapshot,
    queue: &'a QueueView,
}

impl Serialize for FairQueue<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self { snapshot, queue } = *self;
        let (cluster, partition) = (&snapshot.cluster, &queue.partitions[0]);
        let (usage, shares) = (&partition.usage, &partition.shares);
        let info = |resources: &Resources| ResourceInfo::new(&cluster.types, resources);
        let children =
            queue.children.iter().map(|&at| FairQueue { queue: &snapshot.queues[at], ..*self });
        let total = &cluster.partitions[0].total;
        let above = queue.parent.map_or(total, |at| &snapshot.queues[at].partitions[0].max);
        let own_max = queue.spec.quota.max.own_ceiling(cluster.types.count(), total, above);
        let queue_info = object! {
            maxApps: java_limit(queue.spec.max_running_apps),
            minResources: info(&shares.guarantee),
            maxResources: info(&own_max.min(total)),
            usedResources: info(&usage.allocated()),
            amUsedResources: info(&usage.masters),
            amMaxResources: info(shares.master_limit.as_ref().unwrap_or(&Resources::ZERO)),
            demandResources: info(&usage.demand().min(&partition.max)),
            steadyFairResources: info(&shares.steady_share),
            fairResources: info(&shares.fair_share),
            clusterResources: info(&cluster.total),
            reservedResources: info(&usage.held),
            maxContainerAllocation: info(&max_allocation(snapshot, queue)),
            pendingContainers: usage.waiting_containers(),
            allocatedContainers: usage.containers,
            reservedContainers: usage.holds,
            queueName: &*queue.name,
            schedulingPolicy: warpline_metrics::fair_order(queue),
            preemptable: queue.spec.preemptable;
            r#type: queue.is_leaf.then_some("fairSchedulerLeafQueueInfo"),
            numPendingApps: queue.is_leaf.then(|| queue.apps.live - queue.apps.running),
            numActiveApps: queue.is_leaf.then_some(queue.apps.running),
            childQueues: (!queue.children.is_empty()).then(|| object! { queue: Each(children) }),
        };
        queue_info.serialize(serializer)
    }
}

pub(super) async fn overview(Serving(active): Serving, format: Format) -> Result<Response> {
    let config = active.config();
    let (types, settings) = (&config.cluster.types, &config.cluster.settings);
    let (initial, rest) = active.cluster().await?.policy.split_at(1);
    let names = types.all().iter().map(|known| match known.unit.as_str() {
        "" => known.name.clone(),
        unit => format!("{} (unit={unit})", known.name),
    });
    let overview = object! {
        schedulerType: format!("{}{rest} Scheduler", initial.to_uppercase()),
        schedulingResourceType: names.collect::<Vec<_>>().join(","),
        minimumAllocation: ResourceInfo::new(types, &settings.min_allocation),
        maximumAllocation: ResourceInfo::new(types, &active.max_allocation()),
        applicationPriority: settings.max_priority,
        schedulerBusy: (active.trend.rates().busy * 100.0).round() as u64,
        rmDispatcherEventQueueSize: 0,
        schedulerDispatcherEventQueueSize: active.stats().queued,
    };
    Ok(format.wrapped("scheduler", &overview))
}

pub(super) async fn access(
    By(caller): By,
    format: Format,
    Path(queue): Path<String>,
    params: Params,
) -> Result<Response> {
    const SUBMIT: &str = "SUBMIT_APPLICATIONS";
    let name = params.one("user").unwrap_or(&caller.user.name);
    if name != caller.user.name {
        caller.require_admin()?;
    }
    let right = choice(
        "queue-acl-type",
        params.one("queue-acl-type").unwrap_or(SUBMIT),
        &[SUBMIT, "ADMINISTER_QUEUE"],
    )?;
    let refusal = format!("user {name} does not have {right} on queue {queue}");
    let (user, snapshot) = (caller.user(name).await, caller.snapshot().await?);
    let queue = &snapshot.queues[caller.find_queue(&snapshot, &queue).await?];
    let (submit, administer) = caller.queue_rights(&snapshot, queue, &user);
    let allowed = if right == SUBMIT { submit } else { administer };
    let reply = object! { allowed: allowed, user: name, diagnostics: if allowed { String::new() } else { refusal } };
    Ok(format.flat("rmQueueAclInfo", &reply))
}
