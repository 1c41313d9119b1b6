//! Reports on queues, in the shape that the scheduler of the same name gives them.

use std::collections::HashSet;

use warpline_config::Config;
use warpline_core::{
    Amount, Division, MEMORY, QueueState, QueueView, Rejected, Resources, Snapshot, is_within,
};
use warpline_service::Error;

use super::Call;
use crate::error::Result;
use crate::java::int;
use crate::messages::{
    QueueCapacities, QueueInfo, QueuePartition, QueueReply, QueueRequest, QueueRights,
    QueueRightsReply, QueueStatistics, Resource,
};

const MAY_SUBMIT: i32 = 1;
const MAY_ADMINISTER: i32 = 2;

impl Call<'_> {
    /// An unknown queue is an empty reply, not an error.
    pub(super) async fn queue(&self, request: QueueRequest) -> Result<QueueReply> {
        let (viewer, config) = (self.caller.viewer().await?, self.caller.config());
        let snapshot = &viewer.snapshot;
        let queue = match self.caller.find_queue(snapshot, &request.name).await {
            Err(Error::Rejected(Rejected::UnknownQueue { .. } | Rejected::Invalid { .. })) => {
                return Ok(QueueReply { queue: None });
            }
            found => &snapshot.queues[found?],
        };
        let depth = match (request.with_children, request.recursive) {
            (true, true) => usize::MAX,
            (with_children, _) => with_children.into(),
        };
        let mut info = Describer { snapshot, config: &config }.describe(queue, depth);
        if request.with_apps {
            let is_below =
                |full: &str| full.starts_with(&*queue.name) && is_within(full, &queue.name);
            let views = viewer.snapshot.apps.iter();
            let views =
                views.filter(|it| is_below(&it.record.queue) && viewer.may_view(&it.record));
            info.apps = self.reports(&viewer, views);
        }
        Ok(QueueReply { queue: Some(info) })
    }

    pub(super) async fn queue_rights(&self) -> Result<QueueRightsReply> {
        let (snapshot, config) = (self.caller.snapshot().await?, self.caller.config());
        let describer = Describer { snapshot: &snapshot, config: &config };
        let queues = snapshot.queues.iter().map(|queue| {
            let (submit, administer) =
                self.caller.queue_rights(&snapshot, queue, &self.caller.user);
            let rights = [submit.then_some(MAY_SUBMIT), administer.then_some(MAY_ADMINISTER)];
            let rights = rights.into_iter().flatten().collect();
            QueueRights { queue: describer.name(queue).into(), rights }
        });
        Ok(QueueRightsReply { queues: queues.collect() })
    }
}

struct Describer<'a> {
    snapshot: &'a Snapshot,
    config: &'a Config,
}

impl Describer<'_> {
    /// The fair scheduler calls a queue by its full name, and the others by its last part.
    fn name<'q>(&self, queue: &'q QueueView) -> &'q str {
        match self.snapshot.cluster.division {
            Division::ByWeight => &queue.name,
            Division::ByGuarantee | Division::Undivided => &queue.spec.name,
        }
    }

    fn describe(&self, queue: &QueueView, depth: usize) -> QueueInfo {
        let children = queue.children.iter().filter(|_| depth > 0);
        let common = QueueInfo {
            name: self.name(queue).into(),
            path: queue.name.to_string(),
            state: match queue.state {
                QueueState::Running => 2,
                QueueState::Stopped => 1,
                QueueState::Draining => 3,
            },
            children: children
                .map(|&at| self.describe(&self.snapshot.queues[at], depth - 1))
                .collect(),
            labels: queue.spec.labels.clone().unwrap_or_else(|| vec!["*".into()]),
            default_label: queue.spec.default_label.clone(),
            statistics: self.statistics(queue),
            max_parallel_apps: queue.spec.max_running_apps.map_or(i32::MAX, int),
            max_running_apps: queue.spec.max_running_apps.map_or(i32::MAX, int),
            ..QueueInfo::default()
        };
        match self.snapshot.cluster.division {
            Division::ByGuarantee => self.under_capacity(queue, common),
            Division::ByWeight => self.under_fair(queue, common),
            Division::Undivided => QueueInfo {
                scheduler: "FifoScheduler".into(),
                capacity: 1.0,
                max_capacity: Some(1.0),
                current_capacity: fraction(
                    &queue.partitions[0].usage.charged,
                    &self.snapshot.cluster.total,
                    true,
                ),
                weight: -1.0,
                preemption_disabled: true,
                ..common
            },
        }
    }

    fn under_fair(&self, queue: &QueueView, common: QueueInfo) -> QueueInfo {
        let (view, total) = (&queue.partitions[0], &self.snapshot.cluster.partitions[0].total);
        let (shares, held) = (&view.shares, &view.usage.held);
        QueueInfo {
            scheduler: "FairScheduler".into(),
            capacity: fraction(&shares.fair_share, total, true),
            max_capacity: Some(fraction(&view.max, total, true)),
            current_capacity: fraction(&view.usage.charged, &shares.fair_share, true),
            weight: queue.spec.weight as f32,
            min_memory: shares.guarantee.memory() as i64,
            min_vcores: int(shares.guarantee.vcores()),
            // The maximum of cores stays unset, as on Hadoop: its client also prints that as the minimum of memory.
            max_memory: view.max.memory() as i64,
            held_memory: held.memory() as i64,
            held_vcores: int(held.vcores()),
            steady_memory: shares.steady_share.memory() as i64,
            steady_vcores: int(shares.steady_share.vcores()),
            // Under this scheduler's name, the `yarn` command reads the field the other way round.
            preemption_disabled: queue.spec.preemptable,
            ..common
        }
    }

    fn under_capacity(&self, queue: &QueueView, common: QueueInfo) -> QueueInfo {
        let (snapshot, view) = (self.snapshot, &queue.partitions[0]);
        let partitions = snapshot.cluster.partitions.iter().enumerate();
        let partitions = partitions.filter(|(_, it)| queue.spec.may_use_label(&it.label.name));
        let partitions: Vec<_> = partitions
            .map(|(at, it)| QueuePartition {
                label: it.label.name.clone(),
                figures: self.capacities(queue, at),
            })
            .collect();
        QueueInfo {
            scheduler: "CapacityScheduler".into(),
            capacity: partitions[0].figures.capacity,
            max_capacity: Some(partitions[0].figures.max_capacity),
            current_capacity: fraction(
                &view.usage.charged,
                &view.shares.guarantee,
                self.config.cluster.settings.memory_only,
            ),
            weight: match snapshot.configured_guarantee(queue, 0, MEMORY) {
                Amount::Weight(weight) => weight as f32,
                _ => -1.0,
            },
            preemption_disabled: !view.settings.is_preempted,
            inner_preemption_disabled: Some(!view.settings.is_preempted_within),
            partitions,
            ..common
        }
    }

    fn capacities(&self, queue: &QueueView, partition: usize) -> QueueCapacities {
        let (view, types) = (&queue.partitions[partition], &self.snapshot.cluster.types);
        let guarantee = self.snapshot.guaranteed_fractions(queue, partition);
        let max = self.snapshot.max_fractions(queue, partition);
        QueueCapacities {
            capacity: guarantee.of_parent as f32,
            absolute_capacity: guarantee.of_partition as f32,
            max_capacity: max.of_parent as f32,
            absolute_max_capacity: max.of_partition as f32,
            master_share: if queue.is_leaf { view.settings.master_share as f32 } else { 0.0 },
            guarantee: Resource::of(&view.shares.guarantee, types),
            max: Resource::of(&view.max, types),
        }
    }

    /// As in Hadoop, the amounts are those on nodes without a label.
    fn statistics(&self, queue: &QueueView) -> QueueStatistics {
        let (view, cluster) = (&queue.partitions[0], &self.snapshot.cluster.partitions[0]);
        let (usage, metrics, allocated) = (&view.usage, &queue.metrics, view.usage.allocated());
        // `yarn top` adds this up over queues, so it is what is left of a queue's own part.
        let own = if queue.parent.is_some() { &view.shares.guarantee } else { &cluster.total };
        let is_spent =
            fraction(&usage.charged, own, self.config.cluster.settings.memory_only) >= 1.0;
        let available = if is_spent { Resources::ZERO } else { own.saturating_sub(&usage.charged) };
        let mut users = HashSet::new();
        self.gather_asking_users(queue, &mut users);
        QueueStatistics {
            submitted: metrics.apps_submitted as i64,
            running: queue.apps.running.into(),
            pending: (queue.apps.live - queue.apps.running).into(),
            completed: metrics.apps_completed as i64,
            killed: metrics.apps_killed as i64,
            failed: metrics.apps_failed as i64,
            active_users: users.len() as i64,
            available_memory: available.memory() as i64,
            allocated_memory: allocated.memory() as i64,
            pending_memory: usage.waiting().memory() as i64,
            held_memory: usage.held.memory() as i64,
            available_vcores: available.vcores() as i64,
            allocated_vcores: allocated.vcores() as i64,
            pending_vcores: usage.waiting().vcores() as i64,
            held_vcores: usage.held.vcores() as i64,
            containers: usage.containers as i64,
            pending_containers: usage.waiting_containers() as i64,
            holds: usage.holds as i64,
        }
    }

    fn gather_asking_users<'q>(&'q self, queue: &'q QueueView, users: &mut HashSet<&'q str>) {
        let asking =
            queue.users.iter().filter(|queue_user| queue_user.usage[0].waiting_containers() > 0);
        users.extend(asking.map(|queue_user| &*queue_user.user));
        for &child in &queue.children {
            self.gather_asking_users(&self.snapshot.queues[child], users);
        }
    }
}

fn fraction(part: &Resources, whole: &Resources, memory_only: bool) -> f32 {
    warpline_service::reports::fraction(part, whole, memory_only) as f32
}
