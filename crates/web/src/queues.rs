//! The queue tree: guarantee, use and maximum, the limit that binds, and the first-container delay.

use std::collections::HashMap;

use axum::Router;
use axum::routing::get;
use warpline_core::{QueueState, QueueView, Wait};
use warpline_http::{By, Result};
use warpline_metrics::QueueTotals;
use warpline_service::reports::depth_first;
use warpline_service::{Viewer, blocking};

use crate::parts::{Cell, Table};
use crate::{Page, link, words};

pub(crate) fn routes() -> Router {
    // The second is where YARN has it.
    Router::new().route("/cluster/queues", get(queues)).route("/cluster/scheduler", get(queues))
}

async fn queues(By(caller): By) -> Result<Page> {
    let (page, viewer) = (Page::new("Queues", &caller), caller.viewer().await?);
    Ok(blocking(move || page.with("tree", "", tree(&viewer))).await?)
}

fn tree(viewer: &Viewer) -> Table {
    let snapshot = &viewer.snapshot;
    let (types, total) = (&snapshot.cluster.types, &snapshot.cluster.total);
    let shown = words::shown(types, total);
    let totals = QueueTotals::of_all(snapshot);
    // Backwards, so that each queue keeps the reason of its oldest application.
    let waits = snapshot
        .apps
        .iter()
        .rev()
        .filter(|app| viewer.lists(&app.record))
        .filter_map(|app| app.wait.as_ref());
    let binding: HashMap<&str, &Wait> = waits.map(|wait| (&*wait.queue, wait)).collect();

    let rows = depth_first(snapshot).into_iter().map(|at| {
        let (queue, totals) = (&snapshot.queues[at], &totals[at]);
        let used = totals.usage.allocated();
        let bars = shown.iter().map(|&index| {
            let [used, guarantee, max] =
                [&used, &totals.due.guarantee, &totals.due.max].map(|all| all.get(index));
            let text = |amount| words::amount(types, index, amount);
            Cell::bar(text(used), used, total.get(index), [Some(guarantee), Some(max)])
                .note(format!("guarantee {} · max {}", text(guarantee), text(max)))
        });
        let accepted = queue.apps.live - queue.apps.running;
        let delay = &queue.metrics.first_container_delay;
        let [median, slow] =
            [0.5, 0.99].map(|fraction| delay.quantile(fraction).map(words::duration));
        let rest = [
            Cell::number(queue.apps.running).note(if accepted > 0 {
                format!("+{accepted} to start")
            } else {
                String::new()
            }),
            Cell::short(median.unwrap_or("–".into()))
                .note(slow.map_or(String::new(), |slow| format!("p99 {slow}"))),
            binding.get(&*queue.name).map_or_else(Cell::default, Cell::text),
        ];
        [name(queue)].into_iter().chain(bars).chain(rest).collect::<Vec<_>>()
    });
    let resources = shown.iter().map(|&index| words::resource(types, index));
    let headers = ["Queue"].into_iter().chain(resources).chain([
        "Running",
        "First container",
        "Binding limit",
    ]);
    Table::new(headers, rows, "").footer([Cell::text(format!(
        "Policy: {}. A bar spans the cluster: its track ends at the queue's maximum, and the mark is its guarantee.",
        snapshot.cluster.policy
    ))])
}

fn name(queue: &QueueView) -> Cell {
    let note = match queue.state {
        QueueState::Running if queue.spec.weight == 1.0 => String::new(),
        QueueState::Running => format!("weight {}", queue.spec.weight as f32),
        state => state.name().to_lowercase(),
    };
    let cell = Cell::short(&queue.spec.name).to(link("/cluster/apps", &[("queue", &queue.name)]));
    cell.tooltip(&queue.name).note(note).indent(queue.name.matches('.').count())
}
