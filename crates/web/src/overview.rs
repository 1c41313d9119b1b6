//! The overview: use over the last hour, and what is waiting and why.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use warpline_core::{AppRecord, NodeState, PreemptionRecord, ResourceTypes, Snapshot, Wait};
use warpline_http::{By, Result};
use warpline_service::reports::nodes_in;
use warpline_service::{Active, Viewer};

use crate::address::Address;
use crate::chart::{Chart, Charts, lately};
use crate::list::List;
use crate::parts::{Cell, Facts, Notice, Table};
use crate::{Page, members, words};

pub(crate) async fn overview(By(caller): By, address: Address) -> Result<Page> {
    let viewer = caller.viewer().await?;
    let snapshot = &viewer.snapshot;
    let preempted = preemptions(&address, &snapshot.cluster.types, viewer.preemptions());
    Ok(Page::new("Overview", &caller)
        .with_some("trouble", "", trouble(&caller, snapshot))
        .with("totals", "", totals(snapshot))
        .with("use", "Use", use_charts(&caller, snapshot))
        .with("waiting", "What is waiting, and why", waiting(&address, &viewer))
        .with_some("members", "Members", caller.pair().map(|pair| members::table(&pair.status())))
        .with_some("preemptions", "Latest preemptions", preempted))
}

fn trouble(active: &Arc<Active>, snapshot: &Snapshot) -> Option<Notice> {
    if snapshot.cluster.recovering {
        Some(Notice::plain(
            "Nodes are reporting their containers after a restart. Nothing is granted until they have.",
        ))
    } else if active.stats().refused_reload.is_some() {
        Some(Notice::trouble(
            "The last reload was refused, so the configuration before it is in force. Administrators find its errors under Configuration.",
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
            Cell::short(cluster.policy)
                .to("/cluster/queues")
                .note(words::counted(snapshot.queues.len() as u64 - 1, "queue")),
        ),
    ])
}

fn use_charts(active: &Arc<Active>, snapshot: &Snapshot) -> Charts {
    let (cluster, samples) = (&snapshot.cluster, active.trend.samples());
    let (types, used) = (&cluster.types, cluster.usage.allocated());
    let span = lately(samples.front().map(|first| first.at), cluster.now);
    let charts = words::shown(types, &cluster.total).into_iter().map(|index| {
        let steps = samples.iter().map(|sample| {
            (sample.at, [&sample.used, &sample.pending, &sample.total].map(|all| all.get(index)))
        });
        let spell = |amount| words::amount(types, index, amount);
        let summary = format!("{} of {}", spell(used.get(index)), spell(cluster.total.get(index)));
        Chart::new(
            words::resource(types, index),
            summary,
            span.clone(),
            &steps.collect::<Vec<_>>(),
            spell,
        )
    });
    Charts { charts: charts.collect(), legend: ["in use", "asked for", "the cluster"] }
}

/// The applications that wait for one kind of reason in one queue, or are held back by it.
struct Waiting<'a> {
    oldest: &'a AppRecord,
    wait: &'a Wait,
    apps: u64,
    containers: u64,
}

fn waiting(address: &Address, viewer: &Viewer) -> Table {
    let mut groups = BTreeMap::new();
    for (app, wait) in viewer.apps().filter_map(|app| Some((app, app.wait.as_ref()?))) {
        let first = Waiting { oldest: &app.record, wait, apps: 0, containers: 0 };
        let group = groups.entry((&wait.queue, wait.reason.kind())).or_insert(first);
        group.apps += 1;
        group.containers += app.usage.waiting_containers();
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.sort_by_key(|group| Reverse((group.apps, group.containers)));
    List::new(address, "waiting", "row", groups)
        .search("Search queues and reasons", |it| format!("{} {}", it.wait.queue, it.wait))
        .named("Queue", Cell::queue, |it| &it.wait.queue)
        .column("Why", |it| Cell::text(it.wait))
        .by_name(|it| it.wait.reason.kind())
        .counted("Applications", |it| it.apps)
        .counted("Containers", |it| it.containers)
        .column("Oldest", |it| {
            Cell::named_app(it.oldest)
                .note("")
                .below([Cell::text("submitted"), Cell::time(it.oldest.submitted)])
        })
        .by_amount(|it| u64::MAX - it.oldest.submitted)
        .table("Nothing is waiting.")
}

pub(crate) fn preemptions<'a>(
    address: &Address,
    types: &ResourceTypes,
    records: impl DoubleEndedIterator<Item = &'a PreemptionRecord>,
) -> Option<Table> {
    List::new(address, "preemptions", "preemption", records.rev())
        .search("Search applications, queues and nodes", |it| {
            format!(
                "{} {} {} {} {}",
                it.container.app(),
                it.queue,
                it.node,
                it.for_app,
                it.for_queue
            )
        })
        .column("When", |it| Cell::time(it.at))
        .column("Taken from", |it| Cell::app(it.container.app()).note(&it.queue))
        .by_name(|it| &it.queue)
        .column("What", |it| {
            Cell::short(words::size(types, &it.size)).note(format!(
                "after {} on {}",
                words::duration(it.ran_for),
                it.node
            ))
        })
        .by_amount(|it| it.ran_for)
        .column("For", |it| Cell::app(it.for_app).note(&it.for_queue))
        .by_name(|it| &it.for_queue)
        .column("Starved of", |it| Cell::text(it.cause))
        .table("")
        .unless_empty()
}
