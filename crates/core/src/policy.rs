//! What a scheduling policy must answer. A policy advises; the core keeps the books and acts.

use crate::{
    AppKey, AppOrder, Blocked, Books, Millis, PartitionId, Preemptor, QueueId, QueueUserId,
    Rejected, Resources, User,
};

/// A policy's state is a cache of the [`Books`] that it can rebuild at any time, which is what makes a live swap safe.
///
/// The core enforces queue maximums and limits on running applications itself, under every policy.
pub trait Policy: Send {
    fn name(&self) -> &'static str;

    /// Starts afresh. Called first, and before any other call once queues, settings or a partition's total have changed.
    fn rebuild(&mut self, _books: &Books) {}

    /// Hears of a change that the books already show.
    ///
    /// The core itself then ranks the application and its queues again, and asks `may_grant` again for what waits in its leaf.
    /// `dirty` is for effects beyond that.
    fn observe(&mut self, _books: &Books, _change: Change, _dirty: &mut Dirty) {}

    /// Called before each round of grants and each view, so it must be cheap when nothing has changed.
    /// `periodic` is set once per update interval while there are applications.
    fn refresh(&mut self, _books: &Books, _now: Millis, _periodic: bool, _dirty: &mut Dirty) {}

    /// May refuse a submission or a move into the leaf `queue`.
    fn admit(&self, _books: &Books, _queue: QueueId, _user: &User) -> Result<(), Rejected> {
        Ok(())
    }

    /// A child's place among its siblings; the lowest goes first.
    fn rank(&self, books: &Books, child: Child, partition: PartitionId) -> Rank;

    /// Whether a queue only ranks as its first application does, so that applications are compared whatever their queues.
    fn ranks_across_queues(&self) -> bool {
        false
    }

    /// Whether a queue's rank is the same whoever is in line below it. The core can then leave more waiting asks as they are.
    fn ranks_queues_alone(&self) -> bool {
        false
    }

    /// Whether a leaf's room goes first to a user, by [`rank_user`](Self::rank_user), and then to one of their applications.
    /// Higher priorities go before either.
    fn shares_by_user(&self, _books: &Books, _leaf: QueueId) -> bool {
        false
    }

    /// A user's place among those in a leaf that shares by user. The tier is not used.
    fn rank_user(&self, _books: &Books, _queue_user: QueueUserId, _partition: PartitionId) -> Rank {
        Rank::default()
    }

    /// Has the books keep each queue's and each user's `past_use`, which loses half its weight in this time.
    fn half_life(&self) -> Option<Millis> {
        None
    }

    /// May hold back a claim. The verdict depends on the claim and the books alone, so that equal claims can wait as a group.
    fn may_grant(&self, _books: &Books, _claim: &Claim<'_>) -> Result<(), Blocked> {
        Ok(())
    }

    /// What more the policy would let an application have. The core lowers it to queue maximums and free room.
    fn headroom(&self, _books: &Books, _app: AppKey, _partition: PartitionId) -> Option<Resources> {
        None
    }

    /// A queue's figures, for display and for the starvation analysis.
    fn shares(&self, _books: &Books, _queue: QueueId, _partition: PartitionId) -> Shares {
        Shares::default()
    }

    /// A user's limit in a leaf, on all containers or on masters, for display and for the starvation analysis.
    fn user_limit(
        &self,
        _books: &Books,
        _queue_user: QueueUserId,
        _partition: PartitionId,
        _masters: bool,
    ) -> Option<Resources> {
        None
    }

    /// How it divides the cluster, which decides the shape of YARN's reports on queues.
    fn division(&self) -> Division {
        Division::Undivided
    }

    /// A queue's settings as they take effect, for display.
    fn settings(
        &self,
        _books: &Books,
        _queue: QueueId,
        _partition: PartitionId,
    ) -> EffectiveSettings {
        EffectiveSettings::default()
    }

    /// What a user's limits in a leaf are multiplied by, for display.
    fn user_weight(&self, _queue_user: QueueUserId) -> f64 {
        1.0
    }

    /// The starvation analysis, which runs on another thread.
    fn preemptor(&self) -> Option<Box<dyn Preemptor>> {
        None
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Child {
    Queue(QueueId),
    App(AppKey),
}

/// Compared by tier, then share, then tie-break. The core settles what is still equal by key.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank {
    pub(crate) tier: u32,
    pub(crate) share: u64,
    pub(crate) tie_break: u64,
}

impl Rank {
    /// `share` must not be negative.
    #[inline]
    pub fn new(tier: u32, share: f64, tie_break: u64) -> Self {
        // The bits of floats that are not negative sort as the floats do.
        Self { tier, share: share.abs().to_bits(), tie_break }
    }

    #[inline]
    pub(crate) fn of_priority(self, priority: i32) -> Self {
        Self { tier: Self::tier_of_priority(priority), ..self }
    }

    /// A tie-break by which equals take turns. Of those that have something, the one with the larger claim goes first;
    /// those that have nothing take turns whatever their claims, or the smaller would never be served.
    #[inline]
    pub fn turns(share: f64, claim: f64, last_turn: u64) -> u64 {
        const TURN_BITS: u32 = 44;
        const CLAIM_BITS: u32 = u64::BITS - TURN_BITS;
        let claim = u64::from(!(claim as f32).to_bits() << 1 >> (u32::BITS - CLAIM_BITS));
        let turn = last_turn & ((1 << TURN_BITS) - 1);
        if share > 0.0 { claim << TURN_BITS | turn } else { turn << CLAIM_BITS | claim }
    }

    /// The tier that puts higher priorities first.
    #[inline]
    pub fn tier_of_priority(priority: i32) -> u32 {
        i32::MAX.abs_diff(priority)
    }
}

/// A request to charge one container, or a whole gang, to a user in a leaf.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Claim<'a> {
    pub queue: QueueId,
    pub queue_user: QueueUserId,
    pub partition: PartitionId,
    pub size: &'a Resources,
    pub is_master: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// The application joined its leaf's active applications, or is about to be gone from the books or the leaf.
    /// In the second case its usage is already taken out of its user and queues, and their counts are lowered.
    Active { app: AppKey, active: bool },
    /// What is charged to the application rose or fell.
    Charged { app: AppKey, partition: PartitionId, rose: bool },
    /// The application's pending demand changed at its own wish.
    Demand { app: AppKey, partition: PartitionId },
}

/// Where a policy says whose ranks or limits have moved.
#[derive(Clone, Debug, Default)]
pub struct Dirty {
    pub(crate) reranked: Vec<Child>,
    pub(crate) woken: Vec<QueueId>,
    pub(crate) wake_all: bool,
}

impl Dirty {
    pub fn rerank(&mut self, child: Child) {
        self.reranked.push(child);
    }

    /// Has `may_grant` asked again for what waits in this leaf.
    pub fn wake(&mut self, leaf: QueueId) {
        self.woken.push(leaf);
    }

    /// As [`wake`](Self::wake), for every leaf in which `may_grant` holds something back.
    pub fn wake_all(&mut self) {
        self.wake_all = true;
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Shares {
    /// What it is promised: in YARN's words, its minimum share or its effective capacity.
    pub guarantee: Resources,
    /// The queue's due among the queues that are active now. Those of siblings add up to no more than their parent's.
    pub fair_share: Resources,
    /// The same, but one unit of a type in which it is due less: what preemption wins for it, and leaves it.
    pub whole_share: Resources,
    /// Its due if all queues were active.
    pub steady_share: Resources,
    pub master_limit: Option<Resources>,
    /// Live applications beyond which submissions are refused: in all, and for one user.
    pub max_apps: Option<u32>,
    pub max_apps_per_user: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Division {
    /// Queues have no part of their own.
    #[default]
    Undivided,
    /// Among the queues that are active, by their weights.
    ByWeight,
    /// By guarantees, with what is spare lent out.
    ByGuarantee,
}

/// With the policy's defaults and what is inherited filled in.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct EffectiveSettings {
    pub order: Option<AppOrder>,
    pub priority: i32,
    /// Whether children of higher priority are served first.
    pub orders_by_priority: bool,
    /// A negative one is no limit.
    pub master_share: f64,
    pub minimum_user_limit_percent: f64,
    pub user_limit_factor: Option<f64>,
    /// Whether its work may be preempted; and for others in the same leaf too.
    pub is_preempted: bool,
    pub is_preempted_within: bool,
}
