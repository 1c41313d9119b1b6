//! What an operator can set for the fair policy, beside what every policy shares in `QueueSpec`.

use warpline_core::{AppOrder, Millis, QueueSpec};

/// A timeout that never runs out.
pub const NEVER: Millis = Millis::MAX;

/// Settings for the whole cluster. The defaults are those of `warpline.toml`.
#[derive(Clone, Debug, PartialEq)]
pub struct FairSettings {
    /// The order of a queue that names none.
    pub default_order: AppOrder,
    /// The master share of a leaf that names none. A negative number turns the limit off.
    pub default_master_share: f64,
    /// Weighs an application by the logarithm of its demand for memory.
    pub size_based_weight: bool,
    /// Users in a leaf share it equally, unless its order is FIFO. Otherwise applications do.
    pub share_by_user: bool,
    /// Makes past use count against a queue and a user. Its weight halves in this time.
    pub half_life: Option<Millis>,
    /// How long a leaf stays below its guarantee before room is preempted for it.
    pub min_share_timeout: Millis,
    /// How long an application stays below the threshold before room is preempted for it.
    pub fair_share_timeout: Millis,
    /// The fraction of its fair share below which an application is starved.
    pub fair_share_threshold: f64,
    /// Whether a master may be preempted, once it is all that its application holds.
    pub preempt_masters: bool,
}

impl Default for FairSettings {
    fn default() -> Self {
        Self {
            default_order: AppOrder::Dominant,
            default_master_share: 0.5,
            size_based_weight: false,
            share_by_user: true,
            half_life: None,
            min_share_timeout: 5000,
            fair_share_timeout: 5000,
            fair_share_threshold: 1.0,
            preempt_masters: true,
        }
    }
}

impl FairSettings {
    /// What an empty allocation file means.
    pub fn hadoop() -> Self {
        Self {
            default_order: AppOrder::Fair,
            share_by_user: false,
            min_share_timeout: NEVER,
            fair_share_timeout: NEVER,
            fair_share_threshold: 0.5,
            ..Self::default()
        }
    }

    pub(crate) fn shares_by_user(&self, leaf: &QueueSpec) -> bool {
        self.share_by_user && self.order_of(leaf) != AppOrder::Fifo
    }

    pub(crate) fn order_of(&self, queue: &QueueSpec) -> AppOrder {
        queue.order.unwrap_or(self.default_order)
    }
}

/// One queue's settings, kept in its `extensions`. `None` is the parent's value, or at the root that of [`FairSettings`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FairQueue {
    pub min_share_timeout: Option<Millis>,
    pub fair_share_timeout: Option<Millis>,
    pub fair_share_threshold: Option<f64>,
    pub preempt_masters: Option<bool>,
}
