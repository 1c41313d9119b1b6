//! The configuration keys that move each limit, in the words of the operator's own files.

/// The kind of file that the configuration came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Dialect {
    #[default]
    Toml,
    FairXml,
    CapacityXml,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Setting {
    QueueMax,
    MaxRunningApps,
    UserMaxRunningApps,
    UserMax,
    DefaultUserMax,
    MasterShare,
    UserLimitFactor,
    MinimumUserLimit,
    NodeDelay,
    RackDelay,
    GrantRate,
    AvoidFailingNodes,
    Preemption,
    PreemptionThreshold,
    Preemptable,
    /// What decides a queue's due.
    QueueShare,
    /// Any other key or option, spelt alike in every dialect.
    Other(&'static str),
}

impl Setting {
    pub fn key(self, dialect: Dialect) -> &'static str {
        let [toml, fair, capacity] = match self {
            Self::QueueMax => ["max", "maxResources", "maximum-capacity"],
            Self::MaxRunningApps => ["max_running_apps", "maxRunningApps", "max-parallel-apps"],
            Self::UserMaxRunningApps => [
                "users.NAME.max_running_apps",
                "the user's maxRunningApps",
                "the user's max-parallel-apps",
            ],
            Self::UserMax => ["users.NAME.max"; 3],
            Self::DefaultUserMax => ["scheduler.user_max"; 3],
            Self::MasterShare => ["master_share", "maxAMShare", "maximum-am-resource-percent"],
            Self::UserLimitFactor => {
                ["capacity.user_limit_factor", "user-limit-factor", "user-limit-factor"]
            }
            Self::MinimumUserLimit => [
                "capacity.minimum_user_limit_percent",
                "minimum-user-limit-percent",
                "minimum-user-limit-percent",
            ],
            Self::NodeDelay => [
                "scheduler.node_delay",
                "yarn.scheduler.fair.locality.threshold.node",
                "node-locality-delay",
            ],
            Self::RackDelay => [
                "scheduler.rack_delay",
                "yarn.scheduler.fair.locality.threshold.rack",
                "rack-locality-additional-delay",
            ],
            Self::GrantRate => ["scheduler.grants_per_heartbeat"; 3],
            Self::AvoidFailingNodes => ["scheduler.avoid_failing_nodes"; 3],
            Self::Preemption => [
                "preemption.enabled",
                "yarn.scheduler.fair.preemption",
                "yarn.resourcemanager.scheduler.monitor.enable",
            ],
            Self::PreemptionThreshold => [
                "preemption.utilisation_threshold",
                "yarn.scheduler.fair.preemption.cluster-utilization-threshold",
                "preemption.utilisation_threshold",
            ],
            Self::Preemptable => ["preemptable", "allowPreemptionFrom", "disable_preemption"],
            Self::QueueShare => ["weight and guarantee", "weight and minResources", "capacity"],
            Self::Other(key) => [key; 3],
        };
        match dialect {
            Dialect::Toml => toml,
            Dialect::FairXml => fair,
            Dialect::CapacityXml => capacity,
        }
    }
}
