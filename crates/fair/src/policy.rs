//! The fair policy's answers to the core.

use warpline_core::{
    AppKey, AppOrder, Blocked, Books, Change, Child, Claim, Dirty, Division, EffectiveSettings,
    Millis, PartitionId, Policy, Preemptor, QueueId, QueueUserId, Rank, Resources, Shares,
};

use crate::masters::MasterGate;
use crate::starvation::Starvation;
use crate::table::Table;
use crate::{FairSettings, masters, rank};

#[derive(Debug, Default)]
pub struct Fair {
    settings: FairSettings,
    /// By partition.
    tables: Vec<Table>,
    /// By queue.
    orders: Vec<AppOrder>,
    masters: MasterGate,
}

impl Fair {
    pub fn new(settings: FairSettings) -> Self {
        Self { settings, ..Self::default() }
    }

    /// What limits and headroom go by.
    fn share(&self, queue: QueueId, partition: PartitionId) -> &Resources {
        &self.tables[partition.index()].row(queue).rounded_share
    }

    fn master_share(&self, books: &Books, id: QueueId) -> Option<f64> {
        let queue = books.queue(id);
        let fraction = queue.spec().master_share.unwrap_or(self.settings.default_master_share);
        (queue.is_leaf() && fraction >= 0.0).then_some(fraction)
    }
}

impl Policy for Fair {
    fn name(&self) -> &'static str {
        "fair"
    }

    fn rebuild(&mut self, books: &Books) {
        self.tables = books
            .partitions()
            .map(|partition| Table::new(books, &self.settings, partition))
            .collect();
        self.orders = vec![self.settings.default_order; books.queue_bound()];
        for (id, queue) in books.queues() {
            self.orders[id.index()] = self.settings.order_of(queue.spec());
        }
        self.masters = MasterGate::default();
    }

    fn observe(&mut self, books: &Books, change: Change, _dirty: &mut Dirty) {
        match change {
            Change::Active { app, .. } => {
                for table in &mut self.tables {
                    table.review(books, books.app(app).queue());
                }
            }
            Change::Charged { app, partition, .. } | Change::Demand { app, partition }
                if partition != PartitionId::DEFAULT =>
            {
                self.tables[partition.index()].review(books, books.app(app).queue());
            }
            _ => {}
        }
    }

    fn refresh(&mut self, books: &Books, _now: Millis, _periodic: bool, dirty: &mut Dirty) {
        for table in &mut self.tables {
            table.refresh(books, &self.settings, &mut |leaf| dirty.wake(leaf));
        }
        self.masters.wake(books, dirty);
    }

    fn rank(&self, books: &Books, child: Child, partition: PartitionId) -> Rank {
        let total = books.total(partition);
        match child {
            Child::Queue(id) => rank::of_queue(
                self.tables[partition.index()].row(id),
                books.queue(id),
                partition,
                total,
            ),
            Child::App(key) => {
                let app = books.app(key);
                let order = self.orders[app.queue().index()];
                rank::of_app(app, partition, order, self.settings.size_based_weight, total)
            }
        }
    }

    fn shares_by_user(&self, books: &Books, leaf: QueueId) -> bool {
        self.settings.shares_by_user(books.queue(leaf).spec())
    }

    fn rank_user(&self, books: &Books, id: QueueUserId, partition: PartitionId) -> Rank {
        let user = books.queue_user(id);
        rank::of_user(user, partition, self.orders[user.queue().index()], books.total(partition))
    }

    fn ranks_queues_alone(&self) -> bool {
        true
    }

    fn half_life(&self) -> Option<Millis> {
        self.settings.half_life
    }

    fn may_grant(&self, books: &Books, claim: &Claim<'_>) -> Result<(), Blocked> {
        if claim.is_master
            && let Some(fraction) = self.master_share(books, claim.queue)
        {
            let share = self.share(claim.queue, claim.partition);
            self.masters.check(books, claim, fraction, share).map_err(Blocked::MasterShare)?;
        }
        Ok(())
    }

    /// What is left of the leaf's fair share, in the types that are shared out.
    fn headroom(&self, books: &Books, app: AppKey, partition: PartitionId) -> Option<Resources> {
        let leaf = books.app(app).queue();
        let (share, charged) =
            (self.share(leaf, partition), &books.queue(leaf).usage(partition).charged);
        let mut headroom = Resources::unlimited(books.types().count());
        for (index, amount) in share.iter() {
            headroom.set(index, amount.saturating_sub(charged.get(index)));
        }
        Some(headroom)
    }

    fn shares(&self, books: &Books, queue: QueueId, partition: PartitionId) -> Shares {
        let row = self.tables[partition.index()].row(queue);
        let mut shares = Shares::default();
        shares.guarantee = row.guarantee.clone();
        shares.fair_share = row.share.clone();
        shares.whole_share = row.share.max(&row.rounded_share.map(|amount| amount.min(1)));
        shares.steady_share = row.steady_share.clone();
        shares.master_limit = (self.master_share(books, queue))
            .map(|fraction| masters::limit(books, queue, partition, fraction, &row.rounded_share));
        shares
    }

    fn division(&self) -> Division {
        Division::ByWeight
    }

    fn settings(&self, books: &Books, id: QueueId, _: PartitionId) -> EffectiveSettings {
        let spec = books.queue(id).spec();
        EffectiveSettings {
            order: Some(self.settings.order_of(spec)),
            master_share: self.master_share(books, id).unwrap_or(-1.0),
            is_preempted: books.settings().preemption.enabled && spec.preemptable,
            ..EffectiveSettings::default()
        }
    }

    fn preemptor(&self) -> Option<Box<dyn Preemptor>> {
        Some(Box::new(Starvation::new(self.settings.clone())))
    }
}
