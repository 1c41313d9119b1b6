//! Who goes first.

use warpline_core::{App, AppOrder, Rank, Resources, Usage};

use crate::measure::Measure;
use crate::table::Row;

/// Queues below their guarantees, then those above, then those with none. Within each, by priority and then by use.
#[inline]
pub(crate) fn of_queue(row: &Row, measure: &Measure, charged: &Resources) -> Rank {
    let (used, guarantee) = (measure.of(charged), row.guarantee.fraction);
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
    Rank::new(class << 30 | priority, share, !guarantee.to_bits())
}

/// By priority and arrival, or under a fair order by use alone, as in YARN.
#[inline]
pub(crate) fn of_app(leaf: &Row, measure: &Measure, app: &App, usage: &Usage) -> Rank {
    let used = match leaf.fair_order {
        None => return Rank::new(Rank::tier_of_priority(app.priority()), 0.0, app.arrival()),
        Some(AppOrder::Dominant) => usage.charged.dominant_share(&measure.total),
        Some(_) => usage.charged.memory() as f64,
    };
    let demand = usage.charged.memory().saturating_add(usage.pending.memory());
    let weight = if leaf.size_based_weight { (demand as f64 + 1.0).log2().max(1.0) } else { 1.0 };
    Rank::new(0, used / weight, app.arrival())
}
