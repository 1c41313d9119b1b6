//! The overview: use over the last hour, and what is waiting and why.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Router;
use axum::routing::get;
use warpline_core::{AppView, Millis, NodeState, PreemptionRecord, ResourceTypes, Snapshot, Wait};
use warpline_http::{By, Result};
use warpline_service::reports::nodes_in;
use warpline_service::{Active, Viewer, trend};

use crate::chart::{Chart, Charts, Shapes};
use crate::parts::{Cell, Facts, Notice, Table};
use crate::{Page, members, words};

const MAX_ROWS: usize = 20;
/// A server that has just started shows this much time, not an hour that is all but empty.
const MIN_SPAN: Millis = 10_000;

pub(crate) fn routes() -> Router {
    Router::new().route("/cluster", get(overview)).route("/cluster/cluster", get(overview))
}

async fn overview(By(caller): By) -> Result<Page> {
    let viewer = caller.viewer().await?;
    let snapshot = &viewer.snapshot;
    let preempted = preemptions(&snapshot.cluster.types, viewer.preemptions());
    Ok(Page::new("Overview", &caller)
        .with_some("trouble", "", trouble(&caller, snapshot))
        .with("totals", "", totals(snapshot))
        .with("use", "Use", use_charts(&caller, snapshot))
        .with("waiting", "What is waiting, and why", waiting(&viewer))
        .with_some("members", "Members", caller.pair().map(|pair| members::table(&pair.status())))
        .with_some("preemptions", "Latest preemptions", preempted))
}

fn trouble(active: &Arc<Active>, snapshot: &Snapshot) -> Option<Notice> {
    if snapshot.cluster.recovering {
        Some(Notice::plain(
            "Nodes are reporting their containers after a restart. Nothing is granted until they have.",
        ))
    } else if active.stats().last_reload_failed {
        Some(Notice::trouble(
            "The last reload was refused, so the configuration before it is in force. To list the errors, run: warpline reload",
        ))
    } else if active.pair().is_some_and(|pair| !pair.status().others().any(|it| it.is_ready)) {
        Some(Notice::trouble("No standby is ready to take over from this member."))
    } else {
        None
    }
}

fn totals(snapshot: &Snapshot) -> Facts {
    let cluster = &snapshot.cluster;
    let usable = nodes_in(snapshot, NodeState::Running).count();
    let out = snapshot.nodes.len() - usable;
    let delay = &cluster.metrics.first_container_delay;
    let [median, slow] = [0.5, 0.99].map(|fraction| delay.quantile(fraction).map(words::duration));
    let accepted = words::number((cluster.apps.live - cluster.apps.running).into());
    Facts::tiles([
        (
            "Running applications",
            Cell::number(cluster.apps.running)
                .to("/cluster/apps?states=RUNNING")
                .note(format!("{accepted} yet to start")),
        ),
        (
            "Containers",
            Cell::number(cluster.usage.containers)
                .note(format!("{} asked for", words::number(cluster.usage.waiting_containers()))),
        ),
        (
            "Nodes",
            Cell::number(usable as u64).to("/cluster/nodes").note(format!("{out} out of service")),
        ),
        (
            "First container",
            Cell::short(median.unwrap_or("–".into()))
                .note(slow.map_or("none yet".into(), |slow| format!("median; p99 {slow}"))),
        ),
        (
            "Policy",
            Cell::short(cluster.policy).to("/cluster/queues").note(
                match snapshot.queues.len() as u64 - 1 {
                    1 => "1 queue".into(),
                    count => format!("{} queues", words::number(count)),
                },
            ),
        ),
    ])
}

fn use_charts(active: &Arc<Active>, snapshot: &Snapshot) -> Charts {
    let (cluster, samples) = (&snapshot.cluster, active.trend.samples());
    let (types, used) = (&cluster.types, cluster.usage.allocated());
    let span = samples
        .front()
        .map_or(0, |first| cluster.now.saturating_sub(first.at))
        .clamp(MIN_SPAN, trend::SPAN);
    let charts = words::shown(types, &cluster.total).into_iter().map(|index| {
        let steps = samples.iter().map(|sample| {
            (sample.at, [&sample.used, &sample.pending, &sample.total].map(|all| all.get(index)))
        });
        let [used, total] =
            [&used, &cluster.total].map(|all| words::amount(types, index, all.get(index)));
        Chart {
            title: words::resource(types, index).into(),
            summary: format!("{used} of {total}"),
            ends: [format!("{} ago", words::duration(span)), "now".into()],
            shapes: Shapes::new(
                &steps.collect::<Vec<_>>(),
                cluster.now.saturating_sub(span),
                cluster.now,
            ),
        }
    });
    Charts { charts: charts.collect(), legend: ["in use", "asked for", "the cluster"] }
}

/// One row for each queue and reason, with the words of the application that has waited longest.
fn waiting(viewer: &Viewer) -> Table {
    let snapshot = &viewer.snapshot;
    let mut groups: BTreeMap<(&str, &str), (&AppView, &Wait, u64, u64)> = BTreeMap::new();
    for (app, wait) in viewer.apps().filter_map(|app| Some((app, app.wait.as_ref()?))) {
        let (.., apps, containers) =
            groups.entry((&app.record.queue, wait.reason.kind())).or_insert((app, wait, 0, 0));
        *apps += 1;
        *containers += app.usage.waiting_containers();
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|&(.., apps, containers)| Reverse((apps, containers)));
    let more = groups.len().saturating_sub(MAX_ROWS);
    let rows = groups.into_iter().take(MAX_ROWS).map(|(oldest, wait, apps, containers)| {
        let record = &oldest.record;
        let oldest = Cell::text(super::apps::name_of(&record.spec.name))
            .to(format!("/cluster/app/{}", record.id));
        let oldest = oldest
            .note(format!("submitted {}", words::relative(record.submitted, snapshot.cluster.now)));
        [
            Cell::queue(&record.queue),
            Cell::text(wait),
            Cell::number(apps),
            Cell::number(containers),
            oldest,
        ]
    });
    Table::new(
        ["Queue", "Why", "Applications", "Containers", "Oldest"],
        rows,
        "Nothing is waiting.",
    )
    .footer(
        (more > 0)
            .then(|| Cell::text(format!("{more} more, among the queues")).to("/cluster/queues")),
    )
}

pub(crate) fn preemptions<'a>(
    types: &ResourceTypes,
    records: impl DoubleEndedIterator<Item = &'a PreemptionRecord>,
) -> Option<Table> {
    let rows = records.rev().take(MAX_ROWS).map(|record| {
        [
            Cell::time(record.at),
            Cell::app(record.container.app()).note(&record.queue),
            Cell::short(words::size(types, &record.size)).note(format!(
                "after {} on {}",
                words::duration(record.ran_for),
                record.node
            )),
            Cell::app(record.for_app).note(&record.for_queue),
            Cell::text(record.cause),
        ]
    });
    Table::new(["When", "Taken from", "What", "For", "Starved of"], rows, "").unless_empty()
}
