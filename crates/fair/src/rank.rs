//! Who goes first.

use warpline_core::{App, AppOrder, MEMORY, PartitionId, Queue, QueueUser, Rank, Resources, Usage};

use crate::table::Row;

const BELOW_GUARANTEE: u32 = 0;
const WEIGHTED: u32 = 1;
const WEIGHTLESS: u32 = 2;

/// Queues below their guarantees go first, the furthest below ahead; then the least use for the weight. Equals take turns.
#[inline]
pub(crate) fn of_queue(
    row: &Row,
    queue: &Queue,
    partition: PartitionId,
    total: &Resources,
) -> Rank {
    let (usage, last_turn) = (queue.usage(partition), queue.last_turn(partition));
    if !row.guarantee.is_zero()
        && let Some(met) = guarantee_met(row, usage, total).filter(|&met| met < 1.0)
    {
        return Rank::new(BELOW_GUARANTEE, met, last_turn);
    }
    let used = measure(row.by_memory, usage, queue.past_use(partition), total);
    if row.weight > 0.0 {
        // Single precision, so that queues exactly in proportion tie and the heavier goes first.
        let share = f64::from((used / row.weight) as f32);
        Rank::new(WEIGHTED, share, Rank::turns(share, row.weight, last_turn))
    } else {
        Rank::new(WEIGHTLESS, used, last_turn)
    }
}

#[inline]
pub(crate) fn of_user(
    user: &QueueUser,
    partition: PartitionId,
    order: AppOrder,
    total: &Resources,
) -> Rank {
    let used =
        measure(order == AppOrder::Fair, user.usage(partition), user.past_use(partition), total);
    Rank::new(0, used, user.last_turn(partition))
}

/// The fraction of its guarantee that a queue has, if the guarantee covers anything that it wants.
fn guarantee_met(row: &Row, usage: &Usage, total: &Resources) -> Option<f64> {
    let met = |index: usize| {
        let used = usage.charged.get(index);
        let due = row.guarantee.get(index).min(used.saturating_add(usage.pending.get(index)));
        (due > 0).then(|| used as f64 / due as f64)
    };
    if row.by_memory {
        return met(MEMORY);
    }
    let fractions =
        total.iter().map(|(index, whole)| (index, usage.charged.get(index) as f64 / whole as f64));
    let (dominant, _) =
        fractions.fold((MEMORY, 0.0), |most, next| if next.1 > most.1 { next } else { most });
    met(dominant)
        .or_else(|| row.guarantee.iter().filter_map(|(index, _)| met(index)).reduce(f64::max))
}

#[inline]
pub(crate) fn of_app(
    app: &App,
    partition: PartitionId,
    order: AppOrder,
    by_size: bool,
    total: &Resources,
) -> Rank {
    let (tier, usage) = (Rank::tier_of_priority(app.priority()), app.usage(partition));
    if order == AppOrder::Fifo {
        return Rank::new(tier, 0.0, app.arrival());
    }
    let used = measure(order == AppOrder::Fair, usage, 0.0, total);
    let share = if by_size { used / app_weight(by_size, usage) } else { used };
    Rank::new(tier, share, app.last_turn(partition))
}

#[inline]
pub(crate) fn app_weight(by_size: bool, usage: &Usage) -> f64 {
    if !by_size {
        return 1.0;
    }
    let demand = usage.charged.memory().saturating_add(usage.pending.memory());
    (demand as f64 + 1.0).log2().max(1.0)
}

#[inline]
fn measure(by_memory: bool, usage: &Usage, past: f64, total: &Resources) -> f64 {
    if by_memory {
        usage.charged.memory() as f64 + past * total.memory() as f64
    } else {
        usage.share_of(total) + past
    }
}
