//! Every queue's shares in one partition, kept up to date as queues become active and idle.

use warpline_core::{AppOrder, Books, PartitionId, QueueId, Resources};

use crate::FairSettings;
use crate::divide::{Divide, divide, divide_within};
use crate::shares::{
    Sibling, counted, divide_share, guarantee, guarantee_base, own_max, weight_under,
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Row {
    pub(crate) weight: f64,
    /// Whether the parent compares its children by memory alone.
    pub(crate) by_memory: bool,
    pub(crate) guarantee: Resources,
    /// Its share among the active queues. Demand plays no part, so grants and releases leave it as it is.
    pub(crate) share: Resources,
    /// The same as YARN has it: rounded up, and never below the guarantee, so that siblings can pass their parent's.
    pub(crate) rounded_share: Resources,
    pub(crate) steady_share: Resources,
    is_active: bool,
    is_stale: bool,
}

#[derive(Debug)]
pub(crate) struct Table {
    partition: PartitionId,
    rows: Vec<Row>,
    /// The parents of queues that have become active or idle.
    stale: Vec<QueueId>,
}

impl Table {
    pub(crate) fn new(books: &Books, settings: &FairSettings, partition: PartitionId) -> Self {
        let rows = vec![Row::default(); books.queue_bound()];
        let mut table = Self { partition, rows, stale: Vec::new() };
        let (total, label) = (books.total(partition), books.label(partition));
        let spec = books.queue(QueueId::ROOT).spec();
        table.rows[QueueId::ROOT.index()] = Row {
            guarantee: guarantee(spec, label, books.types().count(), total, total),
            share: total.clone(),
            rounded_share: total.clone(),
            steady_share: total.clone(),
            is_active: table.is_active(books, QueueId::ROOT),
            ..Row::default()
        };
        table.fill_in_below(books, settings, QueueId::ROOT);
        table.share_out(books, settings, QueueId::ROOT, &mut |_| ());
        table
    }

    #[inline]
    pub(crate) fn row(&self, queue: QueueId) -> &Row {
        &self.rows[queue.index()]
    }

    /// Notes any queue from `leaf` upwards that has become active or idle.
    pub(crate) fn review(&mut self, books: &Books, leaf: QueueId) {
        for id in books.path(leaf) {
            let is_active = self.is_active(books, id);
            if std::mem::replace(&mut self.rows[id.index()].is_active, is_active) == is_active {
                break;
            }
            if let Some(parent) = books.queue(id).parent()
                && !std::mem::replace(&mut self.rows[parent.index()].is_stale, true)
            {
                self.stale.push(parent);
            }
        }
    }

    /// Brings the shares up to date, and names each active leaf whose share has changed.
    pub(crate) fn refresh(
        &mut self,
        books: &Books,
        settings: &FairSettings,
        changed: &mut impl FnMut(QueueId),
    ) {
        while let Some(parent) = self.stale.pop() {
            if self.row(parent).is_stale {
                self.share_out(books, settings, parent, changed);
            }
        }
    }

    /// Under a label only those who want such nodes count, so that the rest do not dilute their shares.
    fn is_active(&self, books: &Books, id: QueueId) -> bool {
        let queue = books.queue(id);
        if self.partition == PartitionId::DEFAULT {
            return queue.apps().active > 0;
        }
        let usage = queue.usage(self.partition);
        !usage.charged.is_zero() || !usage.pending.is_zero()
    }

    fn fill_in_below(&mut self, books: &Books, settings: &FairSettings, parent: QueueId) {
        let (total, label) = (books.total(self.partition), books.label(self.partition));
        let queue = books.queue(parent);
        let (max, steady_share) =
            (queue.max(self.partition), self.row(parent).steady_share.clone());
        let base = guarantee_base(&self.row(parent).guarantee, &steady_share.min(max));
        for &child in queue.children() {
            let spec = books.queue(child).spec();
            self.rows[child.index()] = Row {
                weight: weight_under(spec, label),
                by_memory: settings.order_of(queue.spec()) == AppOrder::Fair,
                guarantee: guarantee(spec, label, books.types().count(), total, &base),
                is_active: self.is_active(books, child),
                ..Row::default()
            };
        }
        let own_max =
            |child| own_max(books.queue(child).spec(), label, books.types().count(), total, max);
        let whole = counted(settings.order_of(queue.spec()), &steady_share);
        let shares = self.divide(&whole, queue.children(), own_max, divide);
        for (&child, share) in queue.children().iter().zip(shares) {
            self.rows[child.index()].steady_share = share;
            if !books.queue(child).is_leaf() {
                self.fill_in_below(books, settings, child);
            }
        }
    }

    fn share_out(
        &mut self,
        books: &Books,
        settings: &FairSettings,
        parent: QueueId,
        changed: &mut impl FnMut(QueueId),
    ) {
        self.rows[parent.index()].is_stale = false;
        let queue = books.queue(parent);
        let children = queue.children();
        let active: Vec<_> =
            children.iter().copied().filter(|&child| self.row(child).is_active).collect();
        let max_of = |child| books.queue(child).max(self.partition).clone();
        let parts = |share: &Resources, divide: Divide| {
            let usable = share.min(queue.max(self.partition));
            self.divide(&counted(settings.order_of(queue.spec()), &usable), &active, max_of, divide)
        };
        let Row { share, rounded_share, .. } = self.row(parent);
        let mut shares = parts(share, divide_within).into_iter().zip(parts(rounded_share, divide));
        for &child in children {
            let row = &mut self.rows[child.index()];
            let new = if row.is_active { shares.next() } else { None }.unwrap_or_default();
            if (&new.0, &new.1) == (&row.share, &row.rounded_share) {
                continue;
            }
            (row.share, row.rounded_share) = new;
            if !books.queue(child).is_leaf() {
                self.share_out(books, settings, child, changed);
            } else if row.is_active {
                changed(child);
            }
        }
    }

    fn divide(
        &self,
        whole: &Resources,
        among: &[QueueId],
        max_of: impl Fn(QueueId) -> Resources,
        divide: Divide,
    ) -> Vec<Resources> {
        let siblings: Vec<_> = (among.iter())
            .map(|&child| Sibling {
                weight: self.row(child).weight,
                guarantee: &self.row(child).guarantee,
                max: max_of(child),
            })
            .collect();
        divide_share(whole, &siblings, divide)
    }
}
