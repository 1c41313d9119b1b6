//! Who goes first.

use warpline_core::{App, AppOrder, PartitionId, Queue, Rank};

use crate::measure::Measure;
use crate::table::Row;

/// Queues below their guarantees, then those above, then those with none. Within each, by priority then by use, and
/// then in turns.
#[inline]
pub(crate) fn of_queue(
    row: &Row,
    measure: &Measure,
    queue: &Queue,
    partition: PartitionId,
) -> Rank {
    let (used, guarantee) =
        (queue.usage(partition).share_of(&measure.counted), row.guarantee.fraction);
    // Single precision, so that queues exactly in proportion tie and the larger goes first.
    let per = |whole: f64| f64::from((used / whole) as f32);
    let (class, share) = if guarantee > 0.0 {
        (u32::from(per(guarantee) >= 1.0), per(guarantee))
    } else if row.weight > 0.0 {
        (2, per(row.weight))
    } else {
        (3, used)
    };
    const SPAN: i32 = 1 << 28;
    let priority = SPAN.abs_diff(row.priority.clamp(-SPAN, SPAN));
    Rank::new(
        class << 30 | priority,
        share,
        Rank::turns(share, guarantee, queue.last_turn(partition)),
    )
}

/// By priority and arrival, or under a fair order by use alone, as in YARN.
#[inline]
pub(crate) fn of_app(leaf: &Row, measure: &Measure, app: &App, partition: PartitionId) -> Rank {
    let usage = app.usage(partition);
    let used = match leaf.fair_order {
        None => return Rank::new(Rank::tier_of_priority(app.priority()), 0.0, app.arrival()),
        Some(AppOrder::Dominant) => usage.share_of(&measure.total),
        Some(_) => usage.charged.memory() as f64,
    };
    let demand = usage.charged.memory().saturating_add(usage.pending.memory());
    let weight = if leaf.size_based_weight { (demand as f64 + 1.0).log2().max(1.0) } else { 1.0 };
    Rank::new(0, used / weight, app.last_turn(partition))
}
