//! First come, first served: the smallest policy.

use crate::{
    AppKind, Blocked, Books, Change, Child, Claim, Dirty, EffectiveSettings, Limit, PartitionId,
    Policy, Queue, QueueId, Rank, Resources, Setting, Shares,
};

/// Serves applications by priority, then by arrival, whatever their queues' weights and guarantees.
#[derive(Clone, Copy, Debug, Default)]
pub struct Fifo;

/// Without some limit, a burst of masters would fill the cluster and leave no room for their tasks.
const DEFAULT_MASTER_SHARE: f64 = 0.5;

fn master_share(queue: &Queue) -> f64 {
    queue.spec().master_share.unwrap_or(DEFAULT_MASTER_SHARE)
}

fn master_limit(queue: &Queue, partition: PartitionId, share: f64) -> Option<Resources> {
    (share >= 0.0).then(|| queue.max(partition).map(|amount| (amount as f64 * share).ceil() as u64))
}

/// A queue's first master may be of any size.
fn check_masters(books: &Books, claim: &Claim<'_>, id: QueueId, share: f64) -> Result<(), Blocked> {
    let queue = books.queue(id);
    let masters = &queue.usage(claim.partition).masters;
    let Some(limit) = master_limit(queue, claim.partition, share).filter(|_| !masters.is_zero())
    else {
        return Ok(());
    };
    let counted = books.settings().counted(claim.size);
    Limit::check(id, Setting::MasterShare, &counted, masters, &limit).map_err(Blocked::MasterShare)
}

impl Policy for Fifo {
    fn name(&self) -> &'static str {
        "fifo"
    }

    fn rank(&self, books: &Books, child: Child, partition: PartitionId) -> Rank {
        match child {
            Child::App(app) => books.app(app).seniority(),
            Child::Queue(queue) => books.queue(queue).first_in_line(partition).unwrap_or_default(),
        }
    }

    fn ranks_across_queues(&self) -> bool {
        true
    }

    fn observe(&mut self, books: &Books, change: Change, dirty: &mut Dirty) {
        let (app, master_is_gone) = match change {
            Change::Active { app, active } => (app, !active),
            Change::Charged { app, partition, rose: false } => {
                (app, books.app(app).usage(partition).masters.is_zero())
            }
            _ => return,
        };
        if master_is_gone && matches!(books.app(app).record.spec.kind, AppKind::Managed { .. }) {
            dirty.wake_all();
        }
    }

    fn may_grant(&self, books: &Books, claim: &Claim<'_>) -> Result<(), Blocked> {
        if !claim.is_master {
            return Ok(());
        }
        let leaf = books.queue(claim.queue);
        check_masters(books, claim, claim.queue, master_share(leaf))?;
        // Every leaf may reach the whole cluster, so the default shares of two would fill it.
        match leaf.spec().master_share {
            Some(_) => Ok(()),
            None => check_masters(books, claim, QueueId::ROOT, DEFAULT_MASTER_SHARE),
        }
    }

    fn shares(&self, books: &Books, id: QueueId, partition: PartitionId) -> Shares {
        let queue = books.queue(id);
        let share = master_share(queue);
        let master_limit = master_limit(queue, partition, share).filter(|_| queue.is_leaf());
        Shares { master_limit, ..Shares::default() }
    }

    fn settings(&self, books: &Books, id: QueueId, _: PartitionId) -> EffectiveSettings {
        let master_share = master_share(books.queue(id));
        EffectiveSettings { master_share, ..EffectiveSettings::default() }
    }
}
