//! The queue tree, in the same words under every policy.

use axum::Json;
use axum::extract::Path;
use warpline_core::{Distribution, HoldView, Resources, Snapshot};
use warpline_http::{ApiError, Result, Serving};
use warpline_metrics::QueueTotals;
use warpline_service::blocking;
use warpline_service::reports::{amounts, depth_first};
use warpline_wire::{Delay, Hold, MasterShare, Queue, Queues};

use super::apps::locality;

/// Every queue with its shares, use and metrics, summed over the node labels that it may use.
#[utoipa::path(get, path = "/api/v1/queues", tag = "queues",
    responses((status = OK, description = "The queue tree", body = Queues)))]
pub(super) async fn list_queues(Serving(active): Serving) -> Result<Json<Queues>> {
    let snapshot = active.snapshot().await?;
    Ok(Json(blocking(move || tree(&snapshot)).await?))
}

/// One queue, by its full name, its name below `root`, or its last part if that is unique.
#[utoipa::path(get, path = "/api/v1/queues/{name}", tag = "queues", params(("name" = String, Path)),
    responses((status = OK, description = "The queue", body = Queue)))]
pub(super) async fn get_queue(
    Serving(active): Serving,
    Path(name): Path<String>,
) -> Result<Json<Queue>> {
    let snapshot = active.snapshot().await?;
    let at = active.find_queue(&snapshot, &name).await.map_err(|error| match error {
        warpline_service::Error::Rejected(rejected) => ApiError::not_found(rejected),
        error => error.into(),
    })?;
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

fn describe(snapshot: &Snapshot, at: usize, totals: &QueueTotals) -> Queue {
    let queue = &snapshot.queues[at];
    let amounts = |resources: &Resources| amounts(&snapshot.cluster.types, resources);
    let holds = snapshot.holds.iter().take_while(|_| totals.usage.holds > 0);
    let hold = |hold: &HoldView| Hold {
        app: hold.app.to_string(),
        containers: hold.containers as u64,
        resources: amounts(&hold.size),
        due: hold.due,
    };
    Queue {
        name: queue.name.to_string(),
        depth: queue.name.matches('.').count(),
        leaf: queue.is_leaf,
        state: queue.state.name().into(),
        weight: Some(queue.spec.weight),
        guarantee: amounts(&totals.due.guarantee),
        share: amounts(&totals.due.share),
        steady_share: amounts(&totals.due.steady_share),
        max: amounts(&totals.due.max),
        used: amounts(&totals.usage.allocated()),
        pending: amounts(&totals.usage.waiting()),
        containers: totals.usage.containers,
        pending_containers: totals.usage.waiting_containers(),
        running_apps: queue.apps.running.into(),
        waiting_apps: (queue.apps.live - queue.apps.running).into(),
        waits: totals.waits.iter().map(|(&reason, &count)| (reason.into(), count)).collect(),
        master_share: MasterShare {
            used: amounts(&totals.usage.masters),
            limit: totals.master_limit.as_ref().map(amounts),
        },
        first_container_delay: delay(&queue.metrics.first_container_delay),
        locality: locality(&queue.metrics.locality),
        holds: holds.filter(|hold| hold.queue == queue.name).map(hold).collect(),
    }
}

fn delay(samples: &Distribution) -> Delay {
    let [p50_ms, p90_ms, p99_ms] =
        [0.5, 0.9, 0.99].map(|fraction| samples.quantile(fraction).unwrap_or(0) as f64);
    Delay { count: samples.count(), mean_ms: samples.mean().unwrap_or(0.0), p50_ms, p90_ms, p99_ms }
}
