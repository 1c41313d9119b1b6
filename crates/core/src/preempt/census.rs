//! The picture that the starvation analysis reads, and what a policy concludes from it.

use std::sync::Arc;

use crate::{
    AppId, AppKey, Millis, PartitionId, QueueId, QueueSpec, Resources, Shares, TenantId, Usage,
};

/// A policy's starvation analysis. It says who is owed what and who may lose what; the core finds the containers.
///
/// It keeps its own state, such as since when a queue has been starved, from one census to the next until a reload.
pub trait Preemptor: Send {
    /// The applications that are owed room, most deserving first.
    fn starved(&mut self, census: &Census) -> Vec<Starved>;

    /// What must remain if `victim` loses containers to `starved`; `None` if it may lose nothing.
    /// Called after `starved`, on the same census.
    fn floors(&self, census: &Census, starved: &Starved, victim: &AppCensus) -> Option<Vec<Bound>>;

    /// A copy with its clocks, for a forecast. Without one, the forecast's clocks start afresh.
    fn duplicate(&self) -> Option<Box<dyn Preemptor>> {
        None
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Scope {
    Queue(QueueId),
    Tenant(TenantId),
    App(AppKey),
}

/// An amount that what is charged to a scope is compared with.
///
/// It is reached once the charge is at least the amount in any type where the amount is not zero. Zero is always reached.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Bound {
    pub scope: Scope,
    pub amount: Resources,
}

impl Bound {
    pub fn new(scope: Scope, amount: Resources) -> Self {
        Self { scope, amount }
    }

    pub fn is_reached_by(&self, charged: &Resources) -> bool {
        self.amount.is_reached_by(charged)
    }
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Starved {
    pub app: AppKey,
    /// Room is won for the application, one container at a time, until any of these is reached.
    /// For preemption to settle, a scope's floor must be no lower than its target.
    pub targets: Vec<Bound>,
    /// What it is starved of, such as "fair share".
    pub cause: &'static str,
}

impl Starved {
    pub fn new(app: AppKey, targets: Vec<Bound>, cause: &'static str) -> Self {
        Self { app, targets, cause }
    }
}

/// One partition at one moment. Charges already leave out containers that have been warned, and count the holds made for them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Census {
    pub now: Millis,
    pub partition: PartitionId,
    pub total: Resources,
    pub(crate) queues: Vec<Option<QueueCensus>>,
    pub(crate) tenants: Vec<Option<TenantCensus>>,
    pub(crate) apps: Vec<Option<AppCensus>>,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct QueueCensus {
    pub id: QueueId,
    pub name: Arc<str>,
    pub spec: Arc<QueueSpec>,
    pub parent: Option<QueueId>,
    pub children: Vec<QueueId>,
    /// The active applications directly in it, in the order of their arrival.
    pub apps: Vec<AppKey>,
    pub usage: Usage,
    pub max: Resources,
    pub shares: Shares,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TenantCensus {
    pub user: Arc<str>,
    pub usage: Usage,
    pub limit: Option<Resources>,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct AppCensus {
    pub key: AppKey,
    pub id: AppId,
    pub queue: QueueId,
    pub tenant: TenantId,
    pub priority: i32,
    pub arrival: u64,
    pub usage: Usage,
    /// The part of its pending demand that no limit on masters holds back.
    pub startable: Resources,
    /// Whether it was submitted to a reservation, though that may be over.
    pub(crate) was_booked: bool,
}

impl Census {
    pub fn queue(&self, id: QueueId) -> &QueueCensus {
        self.queues[id.index()].as_ref().expect("a queue of this census")
    }

    pub fn tenant(&self, id: TenantId) -> &TenantCensus {
        self.tenants[id.index()].as_ref().expect("a tenant of this census")
    }

    pub fn app(&self, key: AppKey) -> &AppCensus {
        self.apps[key.index()].as_ref().expect("an application of this census")
    }

    pub fn queues(&self) -> impl Iterator<Item = &QueueCensus> {
        self.queues.iter().flatten()
    }

    pub fn apps(&self) -> impl Iterator<Item = &AppCensus> {
        self.apps.iter().flatten()
    }

    /// The same moment with nobody starved, which makes a preemptor start its clocks afresh.
    pub(super) fn without_apps(&self) -> Self {
        let mut blank = Self { apps: Vec::new(), ..self.clone() };
        blank.queues.iter_mut().flatten().for_each(|queue| queue.apps.clear());
        blank
    }

    /// A queue and its ancestors, up to the root.
    pub fn path(&self, id: QueueId) -> impl Iterator<Item = &QueueCensus> {
        std::iter::successors(Some(self.queue(id)), |queue| {
            queue.parent.map(|parent| self.queue(parent))
        })
    }
}
