//! Why an ask waits: a cheap value from the check that refused, turned into words only when somebody asks.

use std::fmt;
use std::sync::Arc;

use crate::{
    AppId, Constraint, Dialect, Millis, OffEmbedded, QueueId, ResourceTypes, Resources, Setting,
};

pub(crate) const NEVER: &str = "it cannot start as things are configured";

/// A limit that binds, in one resource type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit {
    pub queue: QueueId,
    /// The index of the resource type.
    pub resource: usize,
    pub limit: u64,
    pub used: u64,
    pub asked: u64,
    pub setting: Setting,
}

impl Limit {
    /// The figures of the type at index `resource`.
    pub fn new(
        queue: QueueId,
        setting: Setting,
        resource: usize,
        asked: &Resources,
        used: &Resources,
        limit: &Resources,
    ) -> Self {
        let [asked, used, limit] = [asked, used, limit].map(|resources| resources.get(resource));
        Self { queue, resource, limit, used, asked, setting }
    }

    /// Refuses if `asked` on top of `used` would pass `limit` in a type that is asked for.
    #[inline]
    pub fn check(
        queue: QueueId,
        setting: Setting,
        asked: &Resources,
        used: &Resources,
        limit: &Resources,
    ) -> Result<(), Self> {
        asked
            .first_over_limit(used, limit)
            .map_or(Ok(()), |resource| Err(Self::new(queue, setting, resource, asked, used, limit)))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Blocked {
    /// Nothing is in the way; the ask is placed in its turn.
    NextInLine,
    /// Nodes are still reporting what they run, after a restart.
    Recovering,
    /// The partition has no usable node.
    NoNodes,
    /// No usable node is large enough, even when empty.
    NodesTooSmall,
    /// No node of a kind that may launch the application could take it.
    OffEmbedded(OffEmbedded),
    /// All usable nodes together are too small for the gang, even when empty.
    GangTooLarge {
        asked: u32,
        room_for: u32,
    },
    /// No node has room now, mostly for lack of the type at this index.
    NoRoom {
        resource: usize,
    },
    /// The only room is on nodes that are held for asks that go first.
    RoomHeld,
    /// The ask holds nodes until their containers end.
    Holding {
        nodes: u32,
    },
    /// Containers are being preempted for the ask.
    Preempting {
        until: Millis,
    },
    /// The only room is on nodes that the application has blocklisted.
    Blocklisted,
    AwaitingLocality {
        until: Millis,
        /// The delay that is running.
        delay: Setting,
    },
    /// The hosts and racks asked for have no room, and the ask takes no others.
    StrictLocality,
    /// The only room is on nodes that do not meet the ask's placement constraint.
    Constraint,
    /// The node of a container that is to grow has no room for the difference.
    NoRoomToGrow,
    /// Masters filled the nodes, and its own gave way to another application's tasks.
    GaveWay {
        to: AppId,
    },
    GangIncomplete {
        asked: u32,
        room_for: u32,
    },
    /// The nodes with room have had their grants for this heartbeat interval.
    GrantRate,
    /// The nodes with room have missed their heartbeats.
    NodesOverdue,
    /// The only room is on nodes on which this application, or several others, have failed at once.
    NodesFailing {
        until: Millis,
    },
    /// A run has failed, and is not asked for again before this time.
    RetryPause {
        until: Millis,
    },
    /// The job runs after this application, and so many others.
    Dependency {
        app: AppId,
        needs_success: bool,
        others: u32,
    },
    OnHold,
    /// The job has as many runs under way as it allows itself.
    MaxRunning {
        limit: u32,
    },
    AwaitingReservation {
        until: Millis,
    },
    QueueRunningApps {
        queue: QueueId,
        limit: u32,
    },
    UserRunningApps {
        limit: u32,
    },
    QueueMax(Limit),
    /// Over all queues.
    UserMax(Limit),
    UserLimit(Limit),
    MasterShare(Limit),
    UserMasterShare(Limit),
    /// The work could not be preempted, and might still have the room when a booking needs it.
    BookedRoom(Limit),
    /// There is no room, and the ask's booking is used up.
    BeyondBooking(Limit),
    /// Any other limit of a policy.
    PolicyLimit(Limit),
}

impl Blocked {
    /// A stable name, for APIs and metric labels.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::NextInLine => "next_in_line",
            Self::Recovering => "recovering",
            Self::NoNodes => "no_nodes",
            Self::NodesTooSmall => "nodes_too_small",
            Self::OffEmbedded(_) => "no_suitable_node",
            Self::GangTooLarge { .. } => "gang_too_large",
            Self::NodesFailing { .. } => "nodes_failing",
            Self::RetryPause { .. } => "retry_pause",
            Self::Dependency { .. } => "dependency",
            Self::OnHold => "on_hold",
            Self::MaxRunning { .. } => "max_running",
            Self::NoRoom { .. } => "no_room",
            Self::RoomHeld => "room_held",
            Self::Holding { .. } => "holding",
            Self::Preempting { .. } => "preempting",
            Self::Blocklisted => "blocklisted",
            Self::AwaitingLocality { .. } => "awaiting_locality",
            Self::StrictLocality => "strict_locality",
            Self::Constraint => "placement_constraint",
            Self::NoRoomToGrow => "no_room_to_grow",
            Self::GaveWay { .. } => "gave_way",
            Self::GangIncomplete { .. } => "gang_incomplete",
            Self::GrantRate => "grant_rate",
            Self::NodesOverdue => "nodes_overdue",
            Self::AwaitingReservation { .. } => "awaiting_reservation",
            Self::QueueRunningApps { .. } => "queue_running_apps",
            Self::UserRunningApps { .. } => "user_running_apps",
            Self::QueueMax(_) => "queue_max",
            Self::UserMax(_) => "user_max",
            Self::UserLimit(_) => "user_limit",
            Self::MasterShare(_) => "master_share",
            Self::UserMasterShare(_) => "user_master_share",
            Self::BookedRoom(_) => "booked_room",
            Self::BeyondBooking(_) => "beyond_booking",
            Self::PolicyLimit(_) => "policy_limit",
        }
    }

    pub fn limit(&self) -> Option<&Limit> {
        match self {
            Self::QueueMax(limit)
            | Self::UserMax(limit)
            | Self::UserLimit(limit)
            | Self::MasterShare(limit)
            | Self::UserMasterShare(limit)
            | Self::BookedRoom(limit)
            | Self::BeyondBooking(limit)
            | Self::PolicyLimit(limit) => Some(limit),
            _ => None,
        }
    }

    /// The setting that would move the limit.
    pub fn setting(&self) -> Option<Setting> {
        match self {
            Self::QueueRunningApps { .. } => Some(Setting::MaxRunningApps),
            Self::UserRunningApps { .. } => Some(Setting::UserMaxRunningApps),
            Self::AwaitingLocality { delay, .. } => Some(*delay),
            Self::GrantRate => Some(Setting::GrantRate),
            Self::GaveWay { .. } => Some(Setting::MasterShare),
            Self::NodesFailing { .. } => Some(Setting::AvoidFailingNodes),
            _ => self.limit().map(|limit| limit.setting),
        }
    }

    /// The queue whose limit binds.
    pub(crate) fn queue(&self) -> Option<QueueId> {
        match self {
            Self::QueueRunningApps { queue, .. } => Some(*queue),
            _ => self.limit().map(|limit| limit.queue),
        }
    }
}

/// A [`Blocked`] with all that is needed to put it in words, which `Display` does.
#[derive(Clone, Debug, PartialEq)]
pub struct Wait {
    pub reason: Blocked,
    /// The queue whose limit binds, or else the application's own.
    pub queue: Arc<str>,
    /// The size of one container.
    pub size: Resources,
    /// Empty for nodes without a label.
    pub label: Arc<str>,
    pub constraint: Option<Arc<Constraint>>,
    /// Set if the queue is below its share, and only this utilisation threshold keeps preemption from helping.
    pub preemption_threshold: Option<f64>,
    /// Set in an explanation if the queue is below its share, and preemption is off.
    pub(crate) lacks_preemption: bool,
    /// There is no room, and all that runs is masters, which may well wait for room themselves.
    pub(crate) masters_fill: bool,
    /// Set in an explanation if past use counts: the fractions of the partition for its leaf, and for its user there.
    pub past_use: Option<[f64; 2]>,
    /// Another application for which room is held that it could use, and when that has it at the latest.
    pub holder: Option<(AppId, Option<Millis>)>,
    /// Set if this keeps it from some of the nodes.
    pub(crate) off_embedded: Option<OffEmbedded>,
    pub(crate) now: Millis,
    pub(crate) types: Arc<ResourceTypes>,
    pub(crate) dialect: Dialect,
}

impl Wait {
    /// The key that moves the limit, as the operator's files spell it.
    pub fn setting_key(&self) -> Option<&'static str> {
        let setting = self.reason.setting().or(self.masters_fill.then_some(Setting::MasterShare));
        setting.map(|setting| setting.key(self.dialect))
    }

    /// The key that keeps preemption from winning the queue its share.
    pub fn preemption_key(&self) -> Option<&'static str> {
        let threshold = self.preemption_threshold.map(|_| Setting::PreemptionThreshold);
        let setting = threshold.or(self.lacks_preemption.then_some(Setting::Preemption))?;
        Some(setting.key(self.dialect))
    }

    fn write_reason(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (queue, size) = (&self.queue, self.types.describe(&self.size));
        let node = if self.label.is_empty() {
            "node".into()
        } else {
            format!("node labelled {}", self.label)
        };
        let seconds = |until: Millis| until.saturating_sub(self.now).div_ceil(1000);
        let figures = |limit: Limit| {
            let [asked, used, allowed] = [limit.asked, limit.used, limit.limit]
                .map(|amount| self.types.describe_amount(limit.resource, amount));
            format!("{used} of {allowed} in use, and {asked} more asked for")
        };
        match self.reason {
            Blocked::NextInLine => write!(f, "next in line"),
            Blocked::Recovering => {
                write!(f, "nodes are reporting their containers after a restart")
            }
            Blocked::NoNodes if self.label.is_empty() => {
                write!(f, "the cluster has no nodes that it can use")
            }
            Blocked::NoNodes => write!(f, "the cluster has no {node}"),
            Blocked::NodesTooSmall => write!(f, "no usable {node} is large enough for {size}"),
            Blocked::OffEmbedded(why) => {
                write!(f, "{}, and no {node} that it may use could take {size}", why.explanation())
            }
            Blocked::GangTooLarge { asked, room_for } => write!(
                f,
                "{NEVER}: the gang needs {asked} containers of {size} at once, and the usable nodes together hold {room_for}"
            ),
            Blocked::NodesFailing { .. } => {
                write!(
                    f,
                    "every {node} with room for {size} is avoided for a while, since work has failed there at once"
                )
            }
            Blocked::GaveWay { to } => {
                write!(
                    f,
                    "masters alone filled the nodes, so its own gave way to the tasks of {to}"
                )
            }
            Blocked::RetryPause { .. } => {
                write!(f, "a run has failed, and pauses before its next try")
            }
            Blocked::Dependency { app, needs_success, others } => {
                write!(
                    f,
                    "it runs after {app} has {}",
                    if needs_success { "succeeded" } else { "ended" }
                )?;
                match others {
                    0 => Ok(()),
                    1 => write!(f, ", and after 1 other application"),
                    _ => write!(f, ", and after {others} other applications"),
                }
            }
            Blocked::OnHold => write!(f, "it is on hold until it is released"),
            Blocked::MaxRunning { limit } => {
                write!(
                    f,
                    "the job is at its own limit of {limit} running at once (set by --max-running)"
                )
            }
            Blocked::NoRoom { resource } => {
                write!(
                    f,
                    "no {node} has room for {size}: not enough free {}",
                    self.types.name(resource)
                )
            }
            Blocked::RoomHeld => {
                write!(f, "the room for {size} is held for a request that goes first")
            }
            Blocked::Holding { nodes } => {
                let plural = if nodes == 1 { "" } else { "s" };
                write!(
                    f,
                    "no {node} has room for {size} yet, so room is held on {nodes} node{plural}"
                )
            }
            Blocked::Preempting { until } => {
                write!(f, "room for {size} is being preempted, within {} s", seconds(until))
            }
            Blocked::Blocklisted => {
                write!(f, "every {node} with room for {size} is on the application's blocklist")
            }
            Blocked::AwaitingLocality { until, .. } => {
                write!(
                    f,
                    "the hosts or racks asked for have no room; others will do in {} s",
                    seconds(until)
                )
            }
            Blocked::StrictLocality => {
                write!(
                    f,
                    "the hosts or racks asked for have no room for {size}, and relaxLocality is false"
                )
            }
            Blocked::Constraint => {
                write!(f, "no {node} with room for {size} meets its placement constraint")
            }
            Blocked::NoRoomToGrow => {
                write!(f, "a container is to grow by {size}, and its node has no room for that")
            }
            Blocked::GangIncomplete { asked, room_for } => {
                write!(
                    f,
                    "the gang needs {asked} containers of {size} at once, and there is room for {room_for}"
                )
            }
            Blocked::NodesOverdue => write!(f, "the nodes with room have missed their heartbeats"),
            Blocked::GrantRate => {
                write!(f, "the nodes with room have had their grants for this heartbeat")
            }
            Blocked::AwaitingReservation { until } => {
                write!(f, "its reservation starts in {:#}", crate::Span(seconds(until) * 1000))
            }
            Blocked::QueueRunningApps { limit, .. } => {
                write!(f, "queue {queue} is at its limit of {limit} running applications")
            }
            Blocked::UserRunningApps { limit } => {
                write!(f, "the user is at their limit of {limit} running applications")
            }
            Blocked::QueueMax(limit) | Blocked::UserMax(limit) if limit.asked > limit.limit => {
                let [asked, most] = [limit.asked, limit.limit]
                    .map(|amount| self.types.describe_amount(limit.resource, amount));
                let whose = if limit.setting == Setting::QueueMax {
                    format!("queue {queue}")
                } else {
                    "its user".into()
                };
                write!(f, "{NEVER}: it needs {asked} at once, and {whose} has a maximum of {most}")
            }
            Blocked::UserMax(limit) => {
                write!(f, "the user is at their maximum over all queues: {}", figures(limit))
            }
            Blocked::QueueMax(limit) => {
                write!(f, "queue {queue} is at its maximum: {}", figures(limit))
            }
            Blocked::UserLimit(limit) => {
                write!(f, "the user is at their limit in queue {queue}: {}", figures(limit))
            }
            Blocked::MasterShare(limit) => {
                write!(f, "the masters in queue {queue} are at their share: {}", figures(limit))
            }
            Blocked::UserMasterShare(limit) => {
                write!(
                    f,
                    "the user's masters in queue {queue} are at their share: {}",
                    figures(limit)
                )
            }
            Blocked::BookedRoom(limit) => write!(
                f,
                "the room is booked for a time when it may still run, and work in queue {queue} cannot be preempted: {}",
                figures(limit)
            ),
            Blocked::BeyondBooking(limit) => {
                write!(
                    f,
                    "its reservation is used up, and there is no room beyond it: {}",
                    figures(limit)
                )
            }
            Blocked::PolicyLimit(limit) => {
                write!(f, "queue {queue} is at a limit: {}", figures(limit))
            }
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write_reason(f)?;
        match &self.constraint {
            Some(constraint) if self.reason == Blocked::Constraint => write!(f, ": {constraint}")?,
            Some(constraint) => write!(f, "; its placement constraint is: {constraint}")?,
            None => {}
        }
        if self.masters_fill {
            write!(f, "; masters alone fill the nodes")?;
        }
        if let Some(key) = self.setting_key() {
            write!(f, " (set by {key})")?;
        }
        if let Some((app, due)) = self.holder {
            write!(f, "; the holder is {app}")?;
            if due.is_some() {
                write!(
                    f,
                    ", which lends the room to runs whose time limit ends before it can start"
                )?;
            }
        }
        if let Some(why) = self.off_embedded {
            write!(f, "; {}", why.explanation())?;
        }
        if let Some([queue, user]) = self.past_use.map(|shares| shares.map(|it| it * 100.0)) {
            write!(
                f,
                "; past use counts as {queue:.2}% of the nodes against its queue, and {user:.2}% against its user (set by fair.half_life)"
            )?;
        }
        let Some(key) = self.preemption_key() else { return Ok(()) };
        match self.preemption_threshold {
            Some(threshold) => {
                write!(f, "; nothing is preempted while utilisation is at or below {threshold}")
            }
            None => write!(f, "; its queue is below its share, but preemption is off"),
        }?;
        write!(f, " (set by {key})")
    }
}
