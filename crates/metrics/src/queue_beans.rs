//! The beans of each queue, and of each user in it.

use std::collections::BTreeMap;

use warpline_core::{
    AppCounts, Division, Locality, QueueView, ResourceTypes, Resources, Snapshot, Usage,
};

use crate::beans::{Bean, Beans, Tag};
use crate::totals::AGE_BANDS;
use crate::{QueueTotals, fair_order, reservations};

const QUEUE: Tag = Tag("Queue", "queue");

/// What a user has in a queue and below it.
#[derive(Default)]
struct Tenancy {
    usage: Usage,
    apps: AppCounts,
}

pub(crate) fn add_all(beans: &mut Beans<'_, '_>) {
    let reading = beans.reading;
    let snapshot = reading.snapshot();
    let (types, mut tenancies) = (&*snapshot.cluster.types, tenancies(snapshot));
    for (queue, totals) in reading.queues() {
        let path: String = queue
            .name
            .split('.')
            .enumerate()
            .map(|(depth, part)| format!(",q{depth}={part}"))
            .collect();
        let users = tenancies.remove(&*queue.name).unwrap_or_default();
        beans.add("QueueMetrics", path.clone(), &[(QUEUE, &queue.name)], |bean| {
            match snapshot.cluster.division {
                Division::ByWeight => {
                    bean.tags
                        .push((Tag("SchedulingPolicy", "schedulingpolicy"), fair_order(queue)));
                    fair_extras(bean, types, queue);
                }
                Division::ByGuarantee => capacity_extras(bean, snapshot, queue),
                Division::Undivided => {}
            }
            present(bean, types, &queue.partitions[0].usage, queue.apps);
            let free = &snapshot.cluster.partitions[0];
            let room = queue.partitions[0].max.saturating_sub(&queue.partitions[0].usage.charged);
            bean.resources(
                "Available",
                types,
                &room.min(&free.total.saturating_sub(&free.usage.charged)),
            );
            bean.gauge(
                "ActiveUsers",
                users.values().filter(|user| user.usage.waiting_containers() > 0).count() as u64,
            );
            applications(bean, queue, &totals);
            containers(bean, queue);
        });
        let is_shown = |user: &str| reading.only_user.as_ref().is_none_or(|only| only == user);
        for (user, tenancy) in users.into_iter().filter(|(user, _)| is_shown(user)) {
            let tags = [(QUEUE, &*queue.name), (Tag("User", "user"), user)];
            beans.add("QueueMetrics", format!("{path},user={user}"), &tags, |bean| {
                present(bean, types, &tenancy.usage, tenancy.apps)
            });
        }
        beans.add("ReservationQueueMetrics", path, &[(QUEUE, &queue.name)], |bean| {
            reservations::fill_bean(bean, reading, &queue.name);
        });
    }
}

/// By queue, then user.
fn tenancies(snapshot: &Snapshot) -> BTreeMap<&str, BTreeMap<&str, Tenancy>> {
    let mut all: BTreeMap<_, BTreeMap<_, Tenancy>> = BTreeMap::new();
    for leaf in &snapshot.queues {
        for queue in
            std::iter::successors(Some(leaf), |queue| queue.parent.map(|at| &snapshot.queues[at]))
        {
            for queue_user in &leaf.users {
                let tenancy =
                    all.entry(&*queue.name).or_default().entry(&*queue_user.user).or_default();
                tenancy.usage.add(&queue_user.usage[0]);
                tenancy.apps.live += queue_user.apps.live;
                tenancy.apps.running += queue_user.apps.running;
            }
        }
    }
    all
}

/// As in Hadoop, the amounts are those on nodes without a label.
fn present(bean: &mut Bean<'_>, types: &ResourceTypes, usage: &Usage, apps: AppCounts) {
    bean.gauge("AppsPending", apps.live - apps.running);
    bean.gauge("AppsRunning", apps.running);
    bean.gauge("AllocatedContainers", usage.containers);
    bean.gauge("PendingContainers", usage.waiting_containers());
    bean.gauge("ReservedContainers", usage.holds);
    bean.resources("Allocated", types, &usage.allocated());
    bean.resources("Pending", types, &usage.waiting());
    bean.resources("Reserved", types, &usage.held);
}

fn applications(bean: &mut Bean<'_>, queue: &QueueView, totals: &QueueTotals) {
    let metrics = &queue.metrics;
    let all =
        [metrics.apps_submitted, metrics.apps_completed, metrics.apps_failed, metrics.apps_killed];
    let names = ["AppsSubmitted", "AppsCompleted", "AppsFailed", "AppsKilled"];
    for ((name, all), unmanaged) in names.into_iter().zip(all).zip(metrics.unmanaged) {
        bean.counter(name, all);
        bean.counter(["Unmanaged", name].concat(), unmanaged);
    }
    bean.gauge("UnmanagedAppsPending", totals.unmanaged_pending);
    bean.gauge("UnmanagedAppsRunning", totals.unmanaged_running);
    bean.gauge("ActiveApplications", totals.asking);
    for (minutes, count) in AGE_BANDS.iter().zip(totals.running_by_age) {
        bean.gauge(format!("running_{minutes}"), count);
    }
    for (reason, &count) in &totals.waits {
        bean.gauge(["AppsWaiting.", reason].concat(), count);
    }
    let delay = &metrics.first_container_delay;
    for name in ["AppAttemptFirstContainerAllocationDelay", "ContainerFirstAttemptAllocationDelay"]
    {
        bean.rate(name, delay);
    }
    for rank in [50, 90, 99] {
        let name = format!("AppAttemptFirstContainerAllocationDelay{rank}thPercentileLatency");
        bean.gauge(name, delay.quantile(f64::from(rank) / 100.0).unwrap_or(0));
    }
}

fn containers(bean: &mut Bean<'_>, queue: &QueueView) {
    let (metrics, preempted) = (&queue.metrics, &queue.metrics.preempted);
    let landed =
        |at| Locality::ALL.into_iter().filter_map(|asked| metrics.locality.get(at, asked)).sum();
    for (name, count) in [
        ("AggregateContainersAllocated", metrics.containers_allocated),
        ("AggregateContainersReleased", metrics.containers_released),
        ("AggregateNodeLocalContainersAllocated", landed(Locality::Node)),
        ("AggregateRackLocalContainersAllocated", landed(Locality::Rack)),
        ("AggregateOffSwitchContainersAllocated", landed(Locality::Any)),
        ("AggregateContainersPreempted", preempted.containers),
        ("AggregateMemoryMBPreempted", preempted.resources.memory()),
        ("AggregateVcoresPreempted", preempted.resources.vcores()),
        ("AggregateMemoryMBSecondsPreempted", preempted.resource_millis.memory() / 1000),
        ("AggregateVcoreSecondsPreempted", preempted.resource_millis.vcores() / 1000),
    ] {
        bean.counter(name, count);
    }
}

fn fair_extras(bean: &mut Bean<'_>, types: &ResourceTypes, queue: &QueueView) {
    let view = &queue.partitions[0];
    bean.gauge("MaxApps", queue.spec.max_running_apps.unwrap_or(u32::MAX).min(i32::MAX as u32));
    bean.resources("FairShare", types, &view.shares.fair_share);
    bean.resources("SteadyFairShare", types, &view.shares.steady_share);
    bean.resources("MinShare", types, &view.shares.guarantee);
    bean.resources("MaxShare", types, &view.max);
    bean.resources(
        "MaxAMShare",
        types,
        view.shares.master_limit.as_ref().unwrap_or(&Resources::ZERO),
    );
    bean.resources("AmResourceUsage", types, &view.usage.masters);
}

fn capacity_extras(bean: &mut Bean<'_>, snapshot: &Snapshot, queue: &QueueView) {
    let (types, total) = (&*snapshot.cluster.types, &snapshot.cluster.partitions[0].total);
    let (view, parent) =
        (&queue.partitions[0], &snapshot.queues[queue.parent.unwrap_or(0)].partitions[0]);
    let guarantee = &view.shares.guarantee;
    bean.resources("Guaranteed", types, guarantee);
    bean.resources("MaxCapacity", types, &view.max);
    bean.resources(
        "AMResourceLimit",
        types,
        view.shares.master_limit.as_ref().unwrap_or(&Resources::ZERO),
    );
    bean.resources("UsedAMResource", types, &view.usage.masters);
    for (name, part, whole) in [
        ("UsedCapacity", &view.usage.charged, guarantee),
        ("AbsoluteUsedCapacity", &view.usage.charged, total),
        ("GuaranteedCapacity", guarantee, &parent.shares.guarantee),
        ("GuaranteedAbsoluteCapacity", guarantee, total),
        ("MaxCapacity", &view.max, &parent.max),
        ("MaxAbsoluteCapacity", &view.max, total),
    ] {
        bean.real(
            name,
            if whole.memory() == 0 { 0.0 } else { part.memory() as f64 / whole.memory() as f64 },
        );
    }
}
