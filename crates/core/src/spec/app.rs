//! Applications as they are submitted. Commands and credentials stay outside the core.

use std::sync::Arc;

use crate::{
    AppId, AttributeTest, Constraint, Domain, Location, Millis, NodeInfo, NodeKind, PlacementTerms,
    Resources, User,
};

/// What the runs of a job that is spread are known by.
pub(super) const RUN_TAG: &str = "run";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AppSpec {
    pub name: String,
    /// Such as `SPARK` or `MAPREDUCE`.
    pub app_type: String,
    pub tags: Vec<String>,
    pub user: User,
    /// Whom placement sees in place of `user`; see [`Settings::placed_for`](crate::Settings::placed_for). Not kept.
    pub placed_as: Option<User>,
    /// The queue asked for, by its full name, its name below `root`, or its last part if that is unique.
    pub queue: Option<String>,
    /// Puts the application in the child of `queue` that has this name.
    pub reservation: Option<String>,
    /// Higher goes first. `None` is the queue's default.
    pub priority: Option<i32>,
    pub kind: AppKind,
    /// The label of asks that name none.
    pub label: Option<String>,
    pub max_attempts: Option<u32>,
    /// Failures longer ago than this do not count towards `max_attempts`.
    pub failure_window: Option<Millis>,
    /// Containers outlive a failed attempt and pass to the next.
    pub keep_containers: bool,
    /// The application is killed this long after it was submitted.
    pub lifetime: Option<Millis>,
    /// Set if some kinds of node may not have its containers.
    pub off_embedded: Option<OffEmbedded>,
    /// Where its master should go: YARN's resource names, each with its `relax_locality`, as in an ask.
    pub master_places: Vec<(String, bool)>,
}

impl AppSpec {
    pub fn new(user: User, kind: AppKind) -> Self {
        Self { user, kind, ..Self::default() }
    }

    #[must_use]
    pub fn in_queue(mut self, queue: impl Into<String>) -> Self {
        self.queue = Some(queue.into());
        self
    }

    /// Whether [`Self::master_places`] let its master onto this node in the end.
    pub(crate) fn lets_master_on(&self, node: &NodeInfo) -> bool {
        let relaxes = |name: &str| self.master_places.iter().find(|it| it.0 == name).map(|it| it.1);
        relaxes(&node.host).is_some()
            || relaxes(&node.rack).or(relaxes(Location::Anywhere.name())).unwrap_or(true)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum AppKind {
    /// The manager starts a master of this size, under this label, which then asks for containers.
    Managed { master: Resources, label: Option<String> },
    /// The master runs outside the cluster.
    #[default]
    Unmanaged,
    /// The manager drives the runs itself.
    Job(JobSpec),
}

impl AppKind {
    /// For each run of a job.
    pub fn time_limit(&self) -> Option<Millis> {
        match self {
            Self::Job(job) => job.time_limit,
            Self::Managed { .. } | Self::Unmanaged => None,
        }
    }

    /// Those of the containers that the manager asks for itself.
    pub(crate) fn terms(&self) -> PlacementTerms {
        match self {
            Self::Job(job) => job.terms(),
            Self::Managed { .. } | Self::Unmanaged => PlacementTerms::default(),
        }
    }

    /// The size and the number of the containers that the manager must find at once to start it.
    pub(crate) fn first_need(&self) -> Option<(&Resources, u32)> {
        match self {
            Self::Managed { master, .. } => Some((master, 1)),
            Self::Unmanaged => None,
            Self::Job(job) => Some((&job.size, if job.gang { job.runs } else { 1 })),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobSpec {
    pub runs: u32,
    pub size: Resources,
    /// How often a failed run is tried again. A run that loses its container through no fault of its own always is.
    pub retries: u32,
    /// All runs start together or not at all, and if one fails or is taken away they all start again.
    pub gang: bool,
    /// Each run is stopped after this long. Its node does that; the core plans with it.
    pub time_limit: Option<Millis>,
    /// Runs go only to nodes that pass all of these.
    pub on: Vec<AttributeTest>,
    /// No two runs are on one node, or in one rack, at a time.
    pub spread: Option<Domain>,
    /// No more runs than this run at one time.
    pub max_running: Option<u32>,
    /// No run starts until all these have ended.
    pub after: Arc<[Dependency]>,
    /// Set if its runs are some of an earlier job's. Otherwise they are numbered from 0.
    pub subset: Option<Arc<Subset>>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Dependency {
    pub app: AppId,
    /// If it ends in any other way, so does the job that waits for it.
    pub needs_success: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Subset {
    /// Rising, one for each run.
    pub indexes: Vec<u32>,
    /// How many runs the first job had.
    pub of: u32,
}

impl JobSpec {
    pub fn new(runs: u32, size: Resources) -> Self {
        Self { runs, size, ..Self::default() }
    }

    /// Every run's index is below this.
    pub fn index_bound(&self) -> u32 {
        self.subset.as_ref().map_or(self.runs, |subset| subset.of)
    }

    /// The index of the run at this place among its own.
    pub fn index_at(&self, position: u32) -> u32 {
        self.subset.as_ref().map_or(position, |subset| subset.indexes[position as usize])
    }

    /// `None` if it has no run of this index.
    pub fn position_of(&self, index: u32) -> Option<u32> {
        match &self.subset {
            Some(subset) => subset.indexes.binary_search(&index).ok().map(|at| at as u32),
            None => (index < self.runs).then_some(index),
        }
    }

    pub(crate) fn terms(&self) -> PlacementTerms {
        let tests = self.on.iter().cloned().map(Constraint::Attribute);
        let apart = self.spread.map(|domain| Constraint::anti_affinity(domain, RUN_TAG));
        let constraint = Constraint::all(tests.chain(apart).collect());
        PlacementTerms::new(self.spread.map(|_| RUN_TAG.into()), constraint)
    }
}

/// Why an application is kept off the embedded node, or to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum OffEmbedded {
    /// It is launched in Hadoop's way, which only a NodeManager knows.
    HadoopLaunch,
    /// Its user's name was only claimed, and must not become an account on the server's machine.
    ClaimedName,
    /// It would run under the server's own account, which is not its user's.
    SharedAccount,
    /// It has a terminal, which only the embedded node can give it.
    Terminal,
}

impl OffEmbedded {
    #[inline]
    pub(crate) fn rules_out(self, node: NodeKind) -> bool {
        match self {
            Self::HadoopLaunch => node != NodeKind::NodeManager,
            Self::ClaimedName | Self::SharedAccount => node == NodeKind::Embedded,
            Self::Terminal => node != NodeKind::Embedded,
        }
    }

    pub fn explanation(self) -> &'static str {
        match self {
            Self::HadoopLaunch => {
                "it is launched in Hadoop's way, so it runs only on a NodeManager"
            }
            Self::Terminal => "only the embedded node can give it a terminal",
            Self::ClaimedName => "the embedded node runs nothing for a name that was only claimed",
            Self::SharedAccount => {
                "the embedded node would run it under the server's own account \
                 (allowed by node.shared_account = true)"
            }
        }
    }
}

/// Where a master can be reached.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Registration {
    pub host: String,
    pub rpc_port: i32,
    pub tracking_url: String,
}

/// How an application ended, in the order of YARN's numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Outcome {
    /// Its master unregistered without saying, as one that is aborted does.
    #[default]
    Undefined,
    Succeeded,
    Failed,
    Killed,
    /// Its master says that its parts ended in different ways.
    Ended,
}

impl Outcome {
    pub const ALL: [Self; 5] =
        [Self::Undefined, Self::Succeeded, Self::Failed, Self::Killed, Self::Ended];

    /// YARN's name for the final status.
    pub fn name(self) -> &'static str {
        match self {
            Self::Succeeded => "SUCCEEDED",
            Self::Failed => "FAILED",
            Self::Killed => "KILLED",
            Self::Undefined => "UNDEFINED",
            Self::Ended => "ENDED",
        }
    }
}
