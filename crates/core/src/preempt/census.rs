//! The picture that the starvation analysis reads, and what a policy concludes from it.

use std::sync::Arc;

use crate::{
    AppId, AppKey, Millis, PartitionId, QueueId, QueueSpec, QueueUserId, Resources, Shares, Usage,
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
pub enum Scope {
    Queue(QueueId),
    QueueUser(QueueUserId),
    App(AppKey),
}

/// An amount that what is charged to a scope is compared with: a winner's target, or a loser's floor.
#[derive(Clone, Debug, PartialEq)]
pub struct Bound {
    pub scope: Scope,
    pub amount: Resources,
    is_ceiling: bool,
}

impl Bound {
    /// It is reached once the charge is at least the amount in any type where the amount is not zero. Zero is always reached.
    /// A winner gains until it has reached it, and a loser loses only what leaves it there.
    pub fn new(scope: Scope, amount: Resources) -> Self {
        Self { scope, amount, is_ceiling: false }
    }

    /// For containers that straddle the amount: a winner gains only what stays within it, and a loser loses only while it
    /// is above it. Types in which the amount is [`Resources::UNLIMITED`] do not count.
    pub fn ceiling(scope: Scope, amount: Resources) -> Self {
        Self { scope, amount, is_ceiling: true }
    }

    pub fn is_reached_by(&self, charged: &Resources) -> bool {
        self.amount.is_reached_by(charged)
    }

    /// Whether a winner that is charged this much may not have `gain`.
    pub(super) fn stops(&self, charged: &Resources, gain: &Resources) -> bool {
        if self.is_ceiling {
            !(charged + gain).fits_in(&self.amount)
        } else {
            self.is_reached_by(charged)
        }
    }

    /// Whether a loser that is charged this much may not lose `loss`.
    pub(super) fn protects(&self, charged: &Resources, loss: &Resources) -> bool {
        if self.is_ceiling {
            loss.iter().all(|(index, _)| charged.get(index) <= self.amount.get(index))
        } else {
            !self.is_reached_by(&charged.saturating_sub(loss))
        }
    }

    /// Whether a winner that is charged this much would be past the amount with `gain`.
    pub(super) fn is_passed(&self, charged: &Resources, gain: &Resources) -> bool {
        self.amount.iter().any(|(index, most)| charged.get(index) + gain.get(index) > most)
    }
}

#[derive(Clone, Debug)]
pub struct Starved {
    pub app: AppKey,
    /// Room is won for the application, one container at a time, until any of these is reached.
    /// For preemption to settle, a scope's floor must be no lower than its target.
    pub targets: Vec<Bound>,
    /// What it is starved of, such as "fair share".
    pub cause: &'static str,
    /// The preemptor's own number for the rule by which it may take. An application may be listed under several, the
    /// gentlest first; each gets what those before it have not won.
    pub rule: usize,
    /// Its targets keep it within a guarantee, so it goes before any hold.
    pub is_guaranteed: bool,
}

impl Starved {
    pub fn new(app: AppKey, targets: Vec<Bound>, cause: &'static str) -> Self {
        Self { app, targets, cause, rule: 0, is_guaranteed: false }
    }
}

/// One partition at one moment. Charges already leave out containers that have been warned, and count the holds made for them.
#[derive(Clone, Debug)]
pub struct Census {
    pub now: Millis,
    pub partition: PartitionId,
    pub total: Resources,
    /// The number of resource types.
    pub types: usize,
    pub(crate) queues: Vec<Option<QueueCensus>>,
    pub(crate) queue_users: Vec<Option<UserCensus>>,
    pub(crate) apps: Vec<Option<AppCensus>>,
}

#[derive(Clone, Debug)]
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
    /// Of those that are starved alike, the lowest goes first.
    pub last_turn: u64,
}

#[derive(Clone, Debug)]
pub struct UserCensus {
    pub user: Arc<str>,
    pub usage: Usage,
    pub limit: Option<Resources>,
    pub last_turn: u64,
}

#[derive(Clone, Debug)]
pub struct AppCensus {
    pub key: AppKey,
    pub id: AppId,
    pub queue: QueueId,
    pub queue_user: QueueUserId,
    pub priority: i32,
    pub arrival: u64,
    pub usage: Usage,
    /// The part of its pending demand that no limit on masters holds back.
    pub startable: Resources,
    /// What the first grant of that would be: one container, or a gang.
    pub next: Resources,
    /// It is a job whose runs start and stop together.
    pub is_gang: bool,
    /// Whether it was submitted to a reservation, though that may be over.
    pub(crate) was_booked: bool,
}

impl Census {
    pub fn queue(&self, id: QueueId) -> &QueueCensus {
        self.queues[id.index()].as_ref().expect("a queue of this census")
    }

    pub fn queue_user(&self, id: QueueUserId) -> &UserCensus {
        self.queue_users[id.index()].as_ref().expect("a user of this census")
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

    pub fn charged(&self, scope: Scope) -> &Resources {
        match scope {
            Scope::Queue(id) => &self.queue(id).usage.charged,
            Scope::QueueUser(id) => &self.queue_user(id).usage.charged,
            Scope::App(key) => &self.app(key).usage.charged,
        }
    }

    /// `leaf` and those of its ancestors that `other` is not under.
    pub fn apart(&self, leaf: QueueId, other: QueueId) -> impl Iterator<Item = &QueueCensus> {
        self.path(leaf)
            .take_while(move |queue| self.path(other).all(|shared| shared.id != queue.id))
    }

    /// `amount` in the types that `counted` has, and no limit in the others.
    pub fn only_in(&self, counted: &Resources, amount: &Resources) -> Resources {
        let of =
            |index| if counted.get(index) > 0 { amount.get(index) } else { Resources::UNLIMITED };
        Resources::from_fn(self.types, of)
    }

    /// A queue and its ancestors, up to the root.
    pub fn path(&self, id: QueueId) -> impl Iterator<Item = &QueueCensus> {
        std::iter::successors(Some(self.queue(id)), |queue| {
            queue.parent.map(|parent| self.queue(parent))
        })
    }
}
