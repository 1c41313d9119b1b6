//! The queue tree, in the same words under every policy.

use axum::Json;
use axum::extract::{Path, State};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use warpline_core::{Distribution, Resources, Snapshot};
use warpline_metrics::QueueTotals;

use super::amounts;
use super::apps::locality;
use crate::error::ApiError;
use crate::shared::{Shared, blocking};
use crate::wire::{Delay, MasterShare, Queue, Queues};

pub(super) fn routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new().routes(routes!(list_queues)).routes(routes!(get_queue))
}

/// Every queue with its shares, use and metrics, summed over the node labels.
#[utoipa::path(get, path = "/api/v1/queues", tag = "queues",
    responses((status = OK, description = "The queue tree", body = Queues)))]
async fn list_queues(State(shared): State<Shared>) -> Result<Json<Queues>, ApiError> {
    let snapshot = shared.snapshot().await?;
    blocking(move || Json(tree(&snapshot))).await
}

/// One queue, by its full name, its name below `root`, or its last part if that is unique.
#[utoipa::path(get, path = "/api/v1/queues/{name}", tag = "queues", params(("name" = String, Path)),
    responses((status = OK, description = "The queue", body = Queue)))]
async fn get_queue(
    State(shared): State<Shared>,
    Path(name): Path<String>,
) -> Result<Json<Queue>, ApiError> {
    let name = shared
        .engine
        .read(move |scheduler, _| scheduler.resolve_queue(&name))
        .await?
        .map_err(ApiError::not_found)?;
    let snapshot = shared.snapshot().await?;
    let at = snapshot.queues.iter().position(|queue| queue.name == name);
    let at =
        at.ok_or_else(|| ApiError::not_found(format!("queue {name} has just been removed")))?;
    Ok(Json(describe(&snapshot, at, &QueueTotals::of_all(&snapshot)[at])))
}

pub(crate) fn tree(snapshot: &Snapshot) -> Queues {
    let totals = QueueTotals::of_all(snapshot);
    let cluster = &snapshot.cluster;
    Queues {
        policy: cluster.policy.into(),
        cluster: amounts(&cluster.types, &cluster.total),
        queues: depth_first(snapshot)
            .into_iter()
            .map(|at| describe(snapshot, at, &totals[at]))
            .collect(),
    }
}

/// Positions in the snapshot's list, with siblings in the order of their names.
pub(crate) fn depth_first(snapshot: &Snapshot) -> Vec<usize> {
    let (mut order, mut stack) = (Vec::new(), vec![0]);
    while let Some(at) = stack.pop() {
        order.push(at);
        let mut children = snapshot.queues[at].children.clone();
        children.sort_by_key(|&child| std::cmp::Reverse(&snapshot.queues[child].name));
        stack.extend(children);
    }
    order
}

fn describe(snapshot: &Snapshot, at: usize, totals: &QueueTotals) -> Queue {
    let queue = &snapshot.queues[at];
    let amounts = |resources: &Resources| amounts(&snapshot.cluster.types, resources);
    Queue {
        name: queue.name.to_string(),
        depth: queue.name.matches('.').count(),
        leaf: queue.is_leaf,
        state: queue.state.name().into(),
        weight: Some(queue.spec.weight),
        guarantee: amounts(&totals.guarantee),
        share: amounts(&totals.share),
        max: amounts(&totals.max),
        used: amounts(&totals.usage.allocated()),
        pending: amounts(&totals.usage.pending),
        containers: totals.usage.containers,
        pending_containers: totals.usage.pending_containers,
        running_apps: queue.apps.running.into(),
        waiting_apps: (queue.apps.live - queue.apps.running).into(),
        waits: totals.waits.iter().map(|(&reason, &count)| (reason.into(), count)).collect(),
        master_share: MasterShare {
            used: amounts(&totals.usage.masters),
            limit: totals.master_limit.as_ref().map(amounts),
        },
        first_container_delay: delay(&queue.metrics.first_container_delay),
        locality: locality(&queue.metrics.locality),
    }
}

fn delay(samples: &Distribution) -> Delay {
    let [p50_ms, p90_ms, p99_ms] =
        [0.5, 0.9, 0.99].map(|fraction| samples.quantile(fraction).unwrap_or(0) as f64);
    Delay { count: samples.count(), mean_ms: samples.mean().unwrap_or(0.0), p50_ms, p90_ms, p99_ms }
}
