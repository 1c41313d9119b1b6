//! Every queue's guarantee and limits in one partition.

use warpline_core::{AppOrder, Books, PartitionId, QueueId, QueueOrigin, Resources};

use crate::guarantee::{Guarantee, Sibling};
use crate::limits::Limits;
use crate::measure::Measure;
use crate::users::{Rivalry, Rivals};
use crate::{CapacityQueue, CapacitySettings};

#[derive(Clone, Debug, Default)]
pub(crate) struct Row {
    pub(crate) guarantee: Guarantee,
    /// The guarantee in whole units.
    pub(crate) guaranteed: Resources,
    pub(crate) weight: f64,
    /// Zero unless the parent goes by priority.
    pub(crate) priority: i32,
    /// How a leaf orders its applications; `None` is by arrival.
    pub(crate) fair_order: Option<AppOrder>,
    pub(crate) size_based_weight: bool,
    pub(crate) limits: Limits,
    /// Where the user limit factor stops a user of weight 1.
    pub(crate) user_ceiling: Option<Resources>,
    /// As of the latest update or change of applications, since it follows what other queues use.
    pub(crate) master_limit: Option<Resources>,
    pub(crate) rivalry: Rivalry,
}

#[derive(Debug)]
pub(crate) struct Table {
    pub(crate) partition: PartitionId,
    pub(crate) measure: Measure,
    pub(crate) rows: Vec<Row>,
    pub(crate) rivals: Rivals,
}

impl Table {
    pub(crate) fn new(books: &Books, settings: &CapacitySettings, partition: PartitionId) -> Self {
        let measure = Measure::new(books.settings(), books.types().count(), books.total(partition));
        let rows = vec![Row::default(); books.queue_bound()];
        let mut table = Self { partition, measure, rows, rivals: Rivals::default() };
        for (id, queue) in books.queues() {
            let (spec, row) = (queue.spec(), &mut table.rows[id.index()]);
            let by_priority = (books.path(id).skip(1))
                .find_map(|above| CapacityQueue::of(books.queue(above).spec()).order_by_priority);
            row.priority =
                if by_priority == Some(true) { CapacityQueue::of(spec).priority } else { 0 };
            row.weight = spec.weight;
            row.fair_order = spec.order.filter(|&order| order != AppOrder::Fifo);
            row.size_based_weight = CapacityQueue::of(spec).size_based_weight;
            if queue.is_leaf() {
                row.limits = Limits::new(settings, spec, books.label(partition));
            }
        }
        let whole = Guarantee::of_root(&table.measure, books.queue(QueueId::ROOT).max(partition));
        table.set_guarantee(books, QueueId::ROOT, whole);
        table
    }

    #[inline]
    pub(crate) fn row(&self, queue: QueueId) -> &Row {
        &self.rows[queue.index()]
    }

    fn sibling<'a>(&self, books: &'a Books, id: QueueId, is_busy: bool) -> Sibling<'a> {
        let queue = books.queue(id);
        let is_created_leaf = queue.origin() == QueueOrigin::Dynamic && queue.is_leaf();
        Sibling {
            spec: queue.spec(),
            max: queue.max(self.partition),
            created_and_busy: is_created_leaf.then_some(is_busy),
        }
    }

    /// Divides a parent's guarantee afresh, and names the children whose parts have changed.
    pub(crate) fn divide(
        &mut self,
        books: &Books,
        parent: QueueId,
        mut changed: impl FnMut(QueueId),
    ) {
        let children = books.queue(parent).children();
        let sibling = |&id: &QueueId| self.sibling(books, id, books.queue(id).apps().active > 0);
        let siblings: Vec<_> = children.iter().map(sibling).collect();
        let parts = self.row(parent).guarantee.divide(
            &self.measure,
            books.label(self.partition),
            &siblings,
        );
        for (&child, part) in children.iter().zip(parts) {
            if part != self.row(child).guarantee {
                self.set_guarantee(books, child, part);
                changed(child);
            }
        }
    }

    /// Whether a created leaf would get its template's guarantee, beside the siblings that have applications.
    pub(crate) fn can_guarantee(&self, books: &Books, leaf: QueueId) -> bool {
        let Some(parent) = books.queue(leaf).parent() else { return true };
        let part_beside = |others: &[QueueId]| {
            let in_use = |&id: &QueueId| {
                self.sibling(books, id, id == leaf || books.queue(id).apps().live > 0)
            };
            let others = others.iter().filter(|&&id| id != leaf);
            let siblings: Vec<_> = others.chain([&leaf]).map(in_use).collect();
            let label = books.label(self.partition);
            let parts = self.row(parent).guarantee.divide(&self.measure, label, &siblings);
            parts.last().is_some_and(|part| part.fraction > 0.0)
        };
        part_beside(books.queue(parent).children()) || !part_beside(&[])
    }

    fn set_guarantee(&mut self, books: &Books, id: QueueId, guarantee: Guarantee) {
        let (row, measure) = (&mut self.rows[id.index()], &self.measure);
        row.guaranteed = guarantee.resources();
        row.user_ceiling = (row.limits.user_ceiling(measure, guarantee.fraction))
            .map(|ceiling| measure.steps_up(&measure.counted, ceiling));
        row.guarantee = guarantee;
        if books.queue(id).is_leaf() {
            self.update_master_limit(books, id);
        } else {
            self.divide(books, id, |_| ());
        }
    }

    /// Says whether the limit has changed.
    pub(crate) fn update_master_limit(&mut self, books: &Books, leaf: QueueId) -> bool {
        let limit = self.current_master_limit(books, leaf);
        let kept = &mut self.rows[leaf.index()].master_limit;
        std::mem::replace(kept, limit) != *kept
    }

    pub(crate) fn current_master_limit(&self, books: &Books, leaf: QueueId) -> Option<Resources> {
        let (row, partition) = (self.row(leaf), self.partition);
        // Under a label YARN goes by the guarantee alone.
        if partition != PartitionId::DEFAULT && row.guarantee.fraction > 0.0 {
            return row.limits.master_limit(&self.measure, &row.guaranteed, &Resources::ZERO);
        }
        let own = &books.queue(leaf).usage(partition).charged;
        let reach = books.path(leaf).map(|id| books.queue(id)).fold(
            self.measure.total.clone(),
            |reach, queue| {
                let others = queue.usage(partition).charged.saturating_sub(own);
                reach.min(&queue.max(partition).saturating_sub(&others))
            },
        );
        row.limits.master_limit(
            &self.measure,
            &row.guaranteed,
            &self.measure.steps_down(&reach, 1.0),
        )
    }
}
