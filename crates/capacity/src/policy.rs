//! The capacity policy's answers to the core.

use std::collections::BTreeSet;

use warpline_core::{
    Amount, AppKey, Blocked, Books, Change, Child, Claim, Dialect, Dirty, Division,
    EffectiveSettings, MEMORY, Millis, PartitionId, Policy, Preemptor, QueueId, QueueOrigin,
    QueueUserId, Rank, Rejected, Resources, Shares, User,
};

use crate::limits::max_apps;
use crate::preempt::Starvation;
use crate::table::Table;
use crate::users::weight_of;
use crate::{CapacityQueue, CapacitySettings, rank};

#[derive(Debug, Default)]
pub struct Capacity {
    settings: CapacitySettings,
    /// By partition.
    tables: Vec<Table>,
    /// By user, so that no grant looks up a name.
    user_weights: Vec<f64>,
    /// Leaves whose master limit, or set of rivals, needs another look.
    stale_leaves: BTreeSet<QueueId>,
    /// Parents of created leaves that have become busy or idle.
    stale_parents: BTreeSet<QueueId>,
}

impl Capacity {
    pub fn new(settings: CapacitySettings) -> Self {
        Self { settings, ..Self::default() }
    }

    #[inline]
    fn weight(&self, queue_user: QueueUserId) -> f64 {
        self.user_weights.get(queue_user.index()).copied().unwrap_or(1.0)
    }

    fn look_up_weight(&mut self, books: &Books, id: QueueUserId) {
        let queue_user = books.queue_user(id);
        let path = books.path(queue_user.queue()).map(|queue| books.queue(queue).spec());
        self.user_weights.resize(books.queue_user_bound().max(self.user_weights.len()), 1.0);
        self.user_weights[id.index()] = weight_of(queue_user.user(), path);
    }

    /// Says whether a limit in the leaf may have moved.
    fn update_leaf(&mut self, books: &Books, leaf: QueueId) -> bool {
        let mut moved = false;
        for table in &mut self.tables {
            moved |= table.update_master_limit(books, leaf);
            if table.has_starting_users(leaf) {
                for queue_user in books.queue(leaf).queue_users() {
                    table.recount(
                        books,
                        queue_user,
                        self.user_weights.get(queue_user.index()).copied().unwrap_or(1.0),
                    );
                }
                moved = true;
            }
        }
        moved
    }

    /// A leaf's limits on live applications: in all, and for one user.
    fn max_apps(&self, books: &Books, leaf: QueueId) -> Option<(u32, u32)> {
        let queue = books.queue(leaf);
        // An idle created leaf has no guarantee to take a fraction of.
        let with_nodes = (self.tables.iter().enumerate()).filter(|(_, table)| {
            table.measure.has_nodes() && queue.origin() == QueueOrigin::Configured
        });
        // A plan's default queue is given all of its parent, and keeps that limit while bookings take its room.
        let is_whole = queue.spec().quota.guarantee.get(MEMORY) == Some(Amount::OfParent(1.0));
        let unlabelled = queue.parent().filter(|_| is_whole).unwrap_or(leaf);
        let guarantees = with_nodes.map(|(partition, table)| {
            let is_unlabelled = partition == PartitionId::DEFAULT.index();
            &table.row(if is_unlabelled { unlabelled } else { leaf }).guarantee
        });
        let path: Vec<_> = books.path(leaf).map(|id| books.queue(id).spec()).collect();
        let all = max_apps(&self.settings, &path, guarantees).filter(|_| queue.is_leaf())?;
        Some((all, self.tables[0].row(leaf).limits.max_apps_per_user(all)))
    }
}

impl Policy for Capacity {
    fn name(&self) -> &'static str {
        "capacity"
    }

    fn rebuild(&mut self, books: &Books) {
        self.tables = books
            .partitions()
            .map(|partition| Table::new(books, &self.settings, partition))
            .collect();
        self.stale_leaves.clear();
        self.stale_parents.clear();
        for (id, queue) in books.queues().filter(|(_, queue)| queue.is_leaf()) {
            for queue_user in queue.queue_users() {
                self.look_up_weight(books, queue_user);
                for table in &mut self.tables {
                    table.recount(books, queue_user, self.user_weights[queue_user.index()]);
                }
            }
            self.update_leaf(books, id);
        }
    }

    fn observe(&mut self, books: &Books, change: Change, _dirty: &mut Dirty) {
        match change {
            Change::Active { app, active } => {
                let (id, queue_user) = (books.app(app).queue(), books.app(app).queue_user());
                self.look_up_weight(books, queue_user);
                for table in &mut self.tables {
                    table.recount(books, queue_user, self.user_weights[queue_user.index()]);
                }
                self.stale_leaves.insert(id);
                let leaf = books.queue(id);
                if leaf.origin() == QueueOrigin::Dynamic
                    && leaf.apps().active == u32::from(active)
                    && !leaf.spec().quota.guarantee.is_unset()
                {
                    self.stale_parents.extend(leaf.parent());
                }
            }
            Change::Charged { app, partition, .. } | Change::Demand { app, partition } => {
                let app = books.app(app);
                let weight = self.weight(app.queue_user());
                if self.tables[partition.index()].recount(books, app.queue_user(), weight) {
                    self.stale_leaves.insert(app.queue());
                }
            }
        }
    }

    fn refresh(&mut self, books: &Books, _now: Millis, periodic: bool, dirty: &mut Dirty) {
        while let Some(parent) = self.stale_parents.pop_first() {
            for table in &mut self.tables {
                table.divide(books, parent, |child| {
                    dirty.rerank(Child::Queue(child));
                    dirty.wake_all();
                });
            }
        }
        if periodic {
            let busy =
                books.queues().filter(|(_, queue)| queue.is_leaf() && queue.apps().active > 0);
            self.stale_leaves.extend(busy.map(|(id, _)| id));
        }
        while let Some(leaf) = self.stale_leaves.pop_first() {
            if self.update_leaf(books, leaf) {
                dirty.wake(leaf);
            }
        }
    }

    fn admit(&self, books: &Books, id: QueueId, user: &User) -> Result<(), Rejected> {
        let queue = books.queue(id);
        if CapacityQueue::of(queue.spec()).needs_guarantee
            && queue.apps().live == 0
            && !self.tables[PartitionId::DEFAULT.index()].can_guarantee(books, id)
        {
            let key = match books.settings().dialect {
                Dialect::Toml => "capacity.needs_guarantee",
                _ => "auto-create-child-queue.fail-on-exceeding-parent-capacity",
            };
            return Err(Rejected::OverLimit(format!(
                "the parent of queue {} has promised all its capacity to other queues (set by {key})",
                queue.name()
            )));
        }
        let Some((all, each)) = self.max_apps(books, id) else { return Ok(()) };
        let (name, own) = (
            queue.name(),
            queue.queue_user(&user.name).map_or(0, |id| books.queue_user(id).apps().live),
        );
        let [key, user_keys] = match books.settings().dialect {
            Dialect::Toml => ["capacity.max_applications", "its user limit settings"],
            _ => ["maximum-applications", "minimum-user-limit-percent and user-limit-factor"],
        };
        if queue.apps().live >= all {
            Err(Rejected::OverLimit(format!(
                "queue {name} is at its limit of {all} applications (set by {key})"
            )))
        } else if own >= each {
            Err(Rejected::OverLimit(format!(
                "user {:?} is at their limit of {each} applications in queue {name} (set by {key}, with {user_keys})",
                user.name
            )))
        } else {
            Ok(())
        }
    }

    fn rank(&self, books: &Books, child: Child, partition: PartitionId) -> Rank {
        let table = &self.tables[partition.index()];
        match child {
            Child::Queue(id) => {
                rank::of_queue(table.row(id), &table.measure, books.queue(id), partition)
            }
            Child::App(key) => {
                let app = books.app(key);
                rank::of_app(table.row(app.queue()), &table.measure, app, partition)
            }
        }
    }

    fn ranks_queues_alone(&self) -> bool {
        true
    }

    fn may_grant(&self, books: &Books, claim: &Claim<'_>) -> Result<(), Blocked> {
        let (table, weight) =
            (&self.tables[claim.partition.index()], self.weight(claim.queue_user));
        if claim.is_master {
            table.check_master(books, claim.queue_user, weight, claim.size)?;
        }
        table.check_user(books, claim.queue_user, weight, claim.size)
    }

    /// What is left of the user's limit, in the types that count.
    fn headroom(&self, books: &Books, app: AppKey, partition: PartitionId) -> Option<Resources> {
        let (table, app) = (&self.tables[partition.index()], books.app(app));
        let (limit, _) =
            table.binding_user_limit(books, app.queue(), self.weight(app.queue_user()))?;
        let used = &books.queue_user(app.queue_user()).usage(partition).charged;
        let mut headroom = Resources::unlimited(table.measure.types);
        for (index, _) in table.measure.counted.iter() {
            headroom.set(index, limit.get(index).saturating_sub(used.get(index)));
        }
        Some(headroom)
    }

    fn shares(&self, books: &Books, id: QueueId, partition: PartitionId) -> Shares {
        let table = &self.tables[partition.index()];
        let row = table.row(id);
        let mut shares = Shares::default();
        shares.guarantee = row.guaranteed.clone();
        shares.fair_share = row.guaranteed.clone();
        shares.whole_share = row.guaranteed.clone();
        shares.steady_share = row.guaranteed.clone();
        shares.master_limit = match books.queue(id).apps().active {
            0 => table.current_master_limit(books, id),
            _ => row.master_limit.clone(),
        };
        (shares.max_apps, shares.max_apps_per_user) = self.max_apps(books, id).unzip();
        shares
    }

    fn user_limit(
        &self,
        books: &Books,
        queue_user: QueueUserId,
        partition: PartitionId,
        masters: bool,
    ) -> Option<Resources> {
        let (table, leaf) = (&self.tables[partition.index()], books.queue_user(queue_user).queue());
        if masters {
            return table.user_master_limit(leaf, self.weight(queue_user));
        }
        table.binding_user_limit(books, leaf, self.weight(queue_user)).map(|(limit, _)| limit)
    }

    fn division(&self) -> Division {
        Division::ByGuarantee
    }

    fn settings(&self, books: &Books, id: QueueId, partition: PartitionId) -> EffectiveSettings {
        let (spec, defaults) = (books.queue(id).spec(), &self.settings);
        let (own, lineage) = (CapacityQueue::of(spec), || {
            books.path(id).map(|id| CapacityQueue::of(books.queue(id).spec()))
        });
        let is_preempted = books.settings().preemption.enabled && spec.preemptable;
        let within = lineage().find_map(|queue| queue.preempt_within) != Some(false);
        EffectiveSettings {
            order: spec.order,
            priority: own.priority,
            orders_by_priority: lineage().find_map(|queue| queue.order_by_priority) == Some(true),
            master_share: defaults.master_share(spec, books.label(partition)),
            minimum_user_limit_percent: own
                .minimum_user_limit_percent
                .unwrap_or(defaults.minimum_user_limit_percent),
            user_limit_factor: own.user_limit_factor.or(defaults.user_limit_factor),
            is_preempted,
            is_preempted_within: is_preempted && defaults.preemption.within_queues && within,
        }
    }

    fn user_weight(&self, queue_user: QueueUserId) -> f64 {
        self.weight(queue_user)
    }

    fn preemptor(&self) -> Option<Box<dyn Preemptor>> {
        let measure = self.tables.first()?.measure.clone();
        Some(Box::new(Starvation::new(self.settings.clone(), measure)))
    }
}
