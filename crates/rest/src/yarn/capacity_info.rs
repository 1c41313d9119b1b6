//! The `scheduler` reply as the capacity scheduler shapes it.

use serde::{Serialize, Serializer};
use warpline_core::{
    Acl, Amount, AppOrder, MEMORY, Millis, QueueOrigin, QueueUserView, QueueView, Quota, Resources,
    Snapshot,
};
use warpline_service::reports::percent;

use super::resource::{Each, ResourceInfo, java_limit, max_allocation, partition_usage};

#[derive(Clone, Copy)]
pub(super) struct CapacityInfo<'a> {
    pub(super) snapshot: &'a Snapshot,
    pub(super) memory_only: bool,
    pub(super) queue: &'a QueueView,
    /// The one user whose figures are shown, if not everybody's are.
    pub(super) only_user: Option<&'a str>,
}

impl<'a> CapacityInfo<'a> {
    fn at(self, position: usize) -> Self {
        Self { queue: &self.snapshot.queues[position], ..self }
    }

    fn info(self, resources: &Resources) -> ResourceInfo<'a> {
        ResourceInfo::new(&self.snapshot.cluster.types, resources)
    }

    fn label(self, partition: usize) -> &'a str {
        &self.snapshot.cluster.partitions[partition].label.name
    }

    /// The partitions that the queue may use.
    fn partitions(self) -> impl Iterator<Item = usize> + Clone {
        (0..self.queue.partitions.len())
            .filter(move |&at| self.queue.spec.may_use_label(self.label(at)))
    }

    fn amount(self, partition: usize, index: usize) -> Amount {
        self.snapshot.configured_guarantee(self.queue, partition, index)
    }

    fn figures(self, partition: usize) -> impl Serialize {
        let view = &self.queue.partitions[partition];
        let memory_only = self.memory_only;
        let [[capacity, absolute], [max, absolute_max]] =
            [Snapshot::guaranteed_fractions, Snapshot::max_fractions].map(|fractions| {
                let fractions = fractions(self.snapshot, self.queue, partition);
                [fractions.of_parent, fractions.of_partition].map(|part| (part * 100.0) as f32)
            });
        let total = &self.snapshot.cluster.partitions[partition].total;
        let weight = match self.amount(partition, MEMORY) {
            Amount::Weight(weight) => Some(weight),
            _ => None,
        };
        let types = self.snapshot.cluster.types.all().iter().enumerate();
        let entries: Vec<_> = types
            .map(|(index, known)| (&known.name, spelling(self.amount(partition, index))))
            .collect();
        let vector: Vec<_> =
            entries.iter().map(|(name, value)| format!("{name}={value}")).collect();
        let entries: Vec<_> = entries
            .into_iter()
            .map(|(name, value)| object! { resourceName: name, resourceValue: value })
            .collect();
        object! {
            capacity: capacity,
            usedCapacity: percent(&view.usage.charged, &view.shares.guarantee, memory_only),
            maxCapacity: max,
            absoluteCapacity: absolute,
            absoluteMaxCapacity: absolute_max,
            absoluteUsedCapacity: percent(&view.usage.charged, total, memory_only),
            weight: weight.unwrap_or(-1.0),
            normalizedWeight: if weight.is_some() { capacity / 100.0 } else { 0.0 },
            queueCapacityVectorInfo: object! {
                configuredCapacityVector: format!("[{}]", vector.join(",")),
                capacityVectorEntries: entries,
            },
        }
    }

    fn partition_capacities(self, partition: usize) -> impl Serialize {
        let (view, label) = (&self.queue.partitions[partition], self.label(partition));
        let quota = self.queue.spec.quota_for(label).cloned().unwrap_or_default();
        let absolute = |quota: &Quota| {
            Resources::from_fn(self.snapshot.cluster.types.count(), |index| {
                match quota.get(index) {
                    Some(Amount::Absolute(amount)) => amount,
                    _ => 0,
                }
            })
        };
        object! {
            partitionName: label,
            #[serde(flatten)]
            figures: self.figures(partition),
            maxAMLimitPercentage: if self.queue.is_leaf { view.settings.master_share * 100.0 } else { 0.0 },
            configuredMinResource: self.info(&absolute(&quota.guarantee)),
            configuredMaxResource: self.info(&absolute(&quota.max)),
            effectiveMinResource: self.info(&view.shares.guarantee),
            effectiveMaxResource: self.info(&view.max),
        }
    }

    fn acls(self) -> impl Serialize {
        let spec = &self.queue.spec;
        let unset = if self.queue.parent.is_none() { Acl::everybody() } else { Acl::nobody() };
        let highest_priority = spec.priority_acls.iter().max_by_key(|acl| acl.max);
        let acls = [
            ("ADMINISTER_QUEUE", spec.admin_acl.as_ref().unwrap_or(&unset).to_string()),
            (
                "APPLICATION_MAX_PRIORITY",
                highest_priority.map_or("*".into(), |acl| acl.who.to_string()),
            ),
            ("SUBMIT_APP", spec.submit_acl.as_ref().unwrap_or(&unset).to_string()),
        ];
        object! { queueAcl: acls.map(|(access, acl)| object! { accessType: access, accessControlList: acl }) }
    }

    fn user(self, queue_user: &'a QueueUserView) -> impl Serialize {
        let (types, first) = (&*self.snapshot.cluster.types, &self.queue.partitions[0]);
        let usages = self.partitions().map(move |at| {
            let limits = [
                self.queue.partitions[at].shares.master_limit.as_ref(),
                queue_user.master_limit.as_ref().filter(|_| at == 0),
            ];
            partition_usage(types, self.label(at), &queue_user.usage[at], limits)
        });
        object! {
            username: &*queue_user.user,
            resourcesUsed: self.info(&queue_user.usage[0].charged),
            numPendingApplications: queue_user.apps.live - queue_user.apps.running,
            numActiveApplications: queue_user.apps.running,
            AMResourceUsed: self.info(&queue_user.usage[0].masters),
            userResourceLimit: self.info(queue_user.limit.as_ref().unwrap_or(&first.max)),
            resources: object! { resourceUsagesByPartition: Each(usages) },
            userWeight: queue_user.weight,
            isActive: queue_user.usage.iter().any(|usage| usage.waiting_containers() > 0),
        }
    }

    fn leaf_fields(self) -> impl Serialize {
        let (queue, spec, first) = (self.queue, &self.queue.spec, &self.queue.partitions[0]);
        let master_limit = first.shares.master_limit.as_ref().unwrap_or(&first.max);
        let user_master_limit =
            queue.users.iter().find_map(|queue_user| queue_user.master_limit.as_ref());
        let users = queue
            .users
            .iter()
            .filter(move |it| self.only_user.is_none_or(|only| *it.user == *only));
        let seconds =
            |lifetime: Option<Millis>| lifetime.map_or(-1, |millis| (millis / 1000) as i64);
        object! {
            numActiveApplications: queue.apps.running,
            numPendingApplications: queue.apps.live - queue.apps.running,
            numContainers: queue.partitions.iter().map(|view| view.usage.containers).sum::<u64>(),
            maxApplications: java_limit(first.shares.max_apps),
            maxApplicationsPerUser: java_limit(first.shares.max_apps_per_user),
            userLimit: first.settings.minimum_user_limit_percent,
            users: object! {; user: users.clone().next().is_some().then(|| Each(users.map(move |queue_user| self.user(queue_user)))) },
            userLimitFactor: first.settings.user_limit_factor.unwrap_or(-1.0),
            configuredMaxAMResourceLimit: first.settings.master_share,
            AMResourceLimit: self.info(master_limit),
            usedAMResource: self.info(&first.usage.masters),
            userAMResourceLimit: self.info(user_master_limit.unwrap_or(master_limit)),
            preemptionDisabled: !first.settings.is_preempted,
            intraQueuePreemptionDisabled: !first.settings.is_preempted_within,
            defaultPriority: spec.default_priority,
            isAutoCreatedLeafQueue: queue.origin == QueueOrigin::Dynamic,
            maxApplicationLifetime: seconds(spec.max_lifetime),
            defaultApplicationLifetime: seconds(spec.default_lifetime);
            defaultNodeLabelExpression: spec.default_label.as_ref(),
        }
    }

    /// There are no runs to report on, so the counts are those since the start, and the resources those held now.
    fn health(self) -> impl Serialize {
        let (cluster, last) = (&self.snapshot.cluster, self.snapshot.preemptions.last());
        let operations = ["last-allocation", "last-release", "last-preemption", "last-reservation"]
            .map(|operation| {
                let known = last.filter(|_| operation == "last-preemption");
                object! {
                    operation: operation,
                    nodeId: known.map_or("N/A", |record| &*record.node),
                    containerId: known.map_or("N/A".into(), |record| record.container.to_string()),
                    queue: known.map_or("N/A", |record| &*record.queue),
                }
            });
        let details = [
            ("releases", cluster.metrics.containers_released, Resources::ZERO),
            ("allocations", cluster.metrics.containers_allocated, cluster.usage.allocated()),
            ("reservations", cluster.usage.holds, cluster.usage.held.clone()),
        ];
        let details = details.map(|(operation, count, held)| object! { operation: operation, count: count, resources: self.info(&held) });
        object! { lastrun: cluster.now, operationsInfo: operations, lastRunDetails: details }
    }
}

impl Serialize for CapacityInfo<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let this = *self;
        let (queue, spec, first) = (this.queue, &this.queue.spec, &this.queue.partitions[0]);
        let is_root = queue.parent.is_none();
        let mode = match this.amount(0, MEMORY) {
            Amount::Absolute(_) => "absolute",
            Amount::Weight(_) => "weight",
            _ => "percentage",
        };
        let order = match first.settings.order {
            _ if !queue.is_leaf && first.settings.orders_by_priority => "priority-utilization",
            _ if !queue.is_leaf => "utilization",
            None | Some(AppOrder::Fifo) => "fifo",
            Some(_) => "fair",
        };
        let usages = this.partitions().map(move |at| {
            let view = &queue.partitions[at];
            let limit = view.shares.master_limit.as_ref();
            partition_usage(
                &this.snapshot.cluster.types,
                this.label(at),
                &view.usage,
                [limit, limit],
            )
        });
        let children = queue.children.iter().map(move |&at| this.at(at));
        let info = object! {
            queuePath: &*queue.name,
            queueName: &spec.name,
            #[serde(flatten)]
            figures: this.figures(0),
            numApplications: queue.apps.live,
            maxParallelApps: java_limit(spec.max_running_apps),
            isAbsoluteResource: mode == "absolute",
            state: queue.state.name(),
            resourcesUsed: this.info(&first.usage.charged),
            hideReservationQueues: false,
            nodeLabels: spec.labels.clone().unwrap_or_else(|| vec!["*".into()]),
            allocatedContainers: first.usage.containers,
            reservedContainers: first.usage.holds,
            pendingContainers: first.usage.waiting_containers(),
            capacities: object! { queueCapacitiesByPartition: Each(this.partitions().map(move |at| this.partition_capacities(at))) },
            resources: object! { resourceUsagesByPartition: Each(usages) },
            minEffectiveCapacity: this.info(&first.shares.guarantee),
            maxEffectiveCapacity: this.info(&first.max),
            maximumAllocation: this.info(&max_allocation(this.snapshot, queue)),
            queueAcls: this.acls(),
            queuePriority: first.settings.priority,
            orderingPolicyInfo: order,
            autoCreateChildQueueEnabled: spec.template.is_some(),
            leafQueueTemplate: object! {},
            mode: mode,
            queueType: if queue.is_leaf { "leaf" } else { "parent" },
            creationMethod: if queue.origin == QueueOrigin::Dynamic { "dynamicFlexible" } else { "static" },
            autoCreationEligibility: if spec.template.is_some() { "flexible" } else { "off" },
            autoQueueTemplateProperties: object! {},
            autoQueueParentTemplateProperties: object! {},
            autoQueueLeafTemplateProperties: object! {},
            #[serde(flatten)]
            leaf: queue.is_leaf.then(|| this.leaf_fields());
            r#type: is_root.then_some("capacityScheduler").or(queue.is_leaf.then_some("capacitySchedulerLeafQueueInfo")),
            queues: (!queue.children.is_empty()).then(|| object! { queue: Each(children) }),
            health: is_root.then(|| this.health()),
        };
        info.serialize(serializer)
    }
}

/// As `capacity-scheduler.xml` would write it.
fn spelling(amount: Amount) -> String {
    match amount {
        Amount::Absolute(amount) => format!("{amount}.0"),
        Amount::OfCluster(fraction) | Amount::OfParent(fraction) => {
            format!("{:?}%", (fraction * 100.0) as f32)
        }
        Amount::Weight(weight) => format!("{weight:?}w"),
    }
}
