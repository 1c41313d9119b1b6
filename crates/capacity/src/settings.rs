//! What an operator can set for the capacity policy, beside what every policy shares in `QueueSpec`.

use std::collections::BTreeMap;

use warpline_core::{Millis, QueueSpec};

/// Settings for the whole cluster. The defaults are those of `warpline.toml`, which set no limit on users.
#[derive(Clone, Debug, PartialEq)]
pub struct CapacitySettings {
    /// Live applications in the cluster. A leaf that names no limit takes its capacity's fraction of this.
    pub max_applications: Option<u32>,
    /// Takes the place of that fraction, except in leaves with absolute capacities.
    pub max_applications_per_queue: Option<u32>,
    /// The master share of a leaf that names none. A negative number turns the limit off.
    pub default_master_share: f64,
    /// For leaves that name none; see [`CapacityQueue::minimum_user_limit_percent`].
    pub minimum_user_limit_percent: f64,
    /// For leaves that name none; see [`CapacityQueue::user_limit_factor`].
    pub user_limit_factor: Option<f64>,
    pub preemption: CapacityPreemption,
}

impl Default for CapacitySettings {
    fn default() -> Self {
        Self {
            max_applications: None,
            max_applications_per_queue: None,
            default_master_share: 0.5,
            minimum_user_limit_percent: 100.0,
            user_limit_factor: None,
            preemption: CapacityPreemption::default(),
        }
    }
}

impl CapacitySettings {
    pub(crate) fn master_share(&self, queue: &QueueSpec, label: &str) -> f64 {
        let own = CapacityQueue::of(queue).label_master_shares.get(label).copied();
        own.or(queue.master_share).unwrap_or(self.default_master_share)
    }

    /// What an empty `capacity-scheduler.xml` means.
    pub fn hadoop() -> Self {
        Self {
            max_applications: Some(10_000),
            default_master_share: 0.1,
            user_limit_factor: Some(1.0),
            preemption: CapacityPreemption {
                ignored_over_capacity: 0.1,
                natural_termination_factor: 0.2,
                balance_after: 285_000,
                ..CapacityPreemption::default()
            },
            ..Self::default()
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct CapacityPreemption {
    /// A leaf loses nothing while it is no more than this fraction above its guarantee.
    pub ignored_over_capacity: f64,
    /// The fraction of a leaf's shortfall that one round wins back.
    pub natural_termination_factor: f64,
    /// Also evens out what queues hold beyond their guarantees.
    pub balance_beyond_guarantees: bool,
    /// How long a leaf stays short of its part of the spare room before that is won for it.
    pub balance_after: Millis,
    /// A leaf that has been below its guarantee this long may take from queues of lower priority, even below their guarantees.
    pub queue_priority_after: Option<Millis>,
    /// Also preempts between the applications of one leaf.
    pub within_queues: bool,
    /// Only in leaves that use at least this fraction of their guarantee.
    pub within_queue_threshold: f64,
    /// The fraction of a leaf's guarantee that may change hands inside it in one round.
    pub within_queue_max_per_round: f64,
    /// Lets an application of higher priority take a user of the same leaf below their limit.
    pub priority_first: bool,
}

impl Default for CapacityPreemption {
    fn default() -> Self {
        Self {
            ignored_over_capacity: 0.0,
            natural_termination_factor: 1.0,
            balance_beyond_guarantees: false,
            balance_after: 0,
            queue_priority_after: None,
            within_queues: false,
            within_queue_threshold: 0.5,
            within_queue_max_per_round: 0.2,
            priority_first: false,
        }
    }
}

/// One queue's settings, kept in its `extensions`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CapacityQueue {
    /// Users who compete in a leaf are each held to an equal part of it, but never to less than this percentage.
    pub minimum_user_limit_percent: Option<f64>,
    /// One user may take this many times the leaf's guarantee. A negative number lifts that limit
    /// but, unlike no factor at all, still holds a user's masters to the master share of the guarantee.
    pub user_limit_factor: Option<f64>,
    /// Multiplies a user's limits, here and below.
    pub user_weights: BTreeMap<String, f64>,
    /// Submissions to a leaf with this many live applications are refused.
    pub max_applications: Option<u32>,
    /// Counts where the parent has `order_by_priority`.
    pub priority: i32,
    /// Serves the children of higher priority first, among those below their guarantees and among those above.
    /// Inherited.
    pub order_by_priority: Option<bool>,
    /// Under a fair order, weighs an application by the logarithm of its demand for memory.
    pub size_based_weight: bool,
    /// Master shares under labels, where they differ from the queue's own.
    pub label_master_shares: BTreeMap<String, f64>,
    /// `Some(false)` turns preemption within leaves off, here and below.
    pub preempt_within: Option<bool>,
    /// In a template: refuses the first application of a leaf whose guarantee the parent cannot spare.
    pub needs_guarantee: bool,
}

impl CapacityQueue {
    pub(crate) fn of(queue: &QueueSpec) -> &Self {
        static UNSET: CapacityQueue = CapacityQueue {
            minimum_user_limit_percent: None,
            user_limit_factor: None,
            user_weights: BTreeMap::new(),
            max_applications: None,
            priority: 0,
            order_by_priority: None,
            size_based_weight: false,
            label_master_shares: BTreeMap::new(),
            preempt_within: None,
            needs_guarantee: false,
        };
        queue.extensions.get().unwrap_or(&UNSET)
    }
}
