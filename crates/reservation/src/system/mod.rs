//! Every plan of a cluster, behind the calls that users and the engine make.

mod ahead;
mod booking;
mod follower;
mod listing;
mod replanning;
mod storage;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use warpline_core::{BookedAhead, ClusterSpec, ClusterView, Millis, Resources, Unpreemptable};

pub use self::follower::Admission;
use self::follower::OpenQueue;
pub use self::listing::{Filter, PlanView};
use crate::metrics::Recorder;
use crate::plan::Plan;
use crate::size::plan_size;
use crate::terms::{Terms, find_plans};
use crate::{Metrics, Refused, Reservation, ReservationId};

/// What plans need to know of the nodes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Nodes {
    /// The sum of those without a label.
    pub total: Resources,
    pub largest_container: Resources,
    /// More are expected to report after a restart, so no booking is dropped for want of them.
    pub recovering: bool,
}

impl From<&ClusterView> for Nodes {
    fn from(cluster: &ClusterView) -> Self {
        Self {
            total: cluster
                .partitions
                .first()
                .map(|partition| partition.total.clone())
                .unwrap_or_default(),
            largest_container: cluster.max_allocation.clone(),
            recovering: cluster.recovering,
        }
    }
}

/// The reservation system. Like the core it has one owner, and is told the time.
pub struct Reservations {
    cluster: ClusterSpec,
    nodes: Nodes,
    /// Of the queues that are reservable now.
    terms: BTreeMap<Arc<str>, Terms>,
    /// A plan whose queue is no longer reservable lies dormant with its bookings dropped, so that undoing a mistaken reload loses nothing.
    plans: BTreeMap<Arc<str>, Plan>,
    open: BTreeMap<ReservationId, OpenQueue>,
    unsaved: BTreeSet<ReservationId>,
    /// When dropped bookings are next tried. Whatever may have made room sets it to zero.
    next_retry: Millis,
    unpreemptable: Vec<Unpreemptable>,
    /// What the core was last told of the future, and until when that is true. A change to a plan sets it to zero.
    told_ahead: BookedAhead,
    ahead_holds_until: Millis,
    /// The latest deletions, so that a call that comes too late counts as a failure in the right queue.
    deleted: VecDeque<(ReservationId, Arc<str>)>,
    recorder: Recorder,
    stopwatch: Box<dyn Fn() -> Duration + Send>,
}

impl Reservations {
    /// Latencies are all zero until [`with_stopwatch`](Self::with_stopwatch) is called.
    pub fn new(cluster: &ClusterSpec) -> Self {
        let mut reservations = Self {
            cluster: ClusterSpec::default(),
            nodes: Nodes::default(),
            terms: BTreeMap::new(),
            plans: BTreeMap::new(),
            open: BTreeMap::new(),
            unsaved: BTreeSet::new(),
            next_retry: 0,
            unpreemptable: Vec::new(),
            told_ahead: BookedAhead::default(),
            ahead_holds_until: 0,
            deleted: VecDeque::new(),
            recorder: Recorder::default(),
            stopwatch: Box::new(Duration::default),
        };
        reservations.reload(cluster);
        reservations
    }

    /// `stopwatch` gives the time since some fixed moment. It feeds the metrics and no decision.
    #[must_use]
    pub fn with_stopwatch(mut self, stopwatch: impl Fn() -> Duration + Send + 'static) -> Self {
        self.stopwatch = Box::new(stopwatch);
        self
    }

    /// Takes up a new configuration. Bookings and metrics stay.
    pub fn reload(&mut self, cluster: &ClusterSpec) {
        self.cluster = cluster.clone();
        self.terms = find_plans(cluster);
        self.open.values_mut().for_each(OpenQueue::mark_stale);
        self.resize_plans();
    }

    pub fn set_nodes(&mut self, nodes: Nodes) {
        if nodes != self.nodes {
            self.nodes = nodes;
            self.resize_plans();
        }
    }

    fn resize_plans(&mut self) {
        (self.next_retry, self.ahead_holds_until) = (0, 0);
        for (queue, terms) in &mut self.terms {
            terms.largest_on_nodes = self.nodes.largest_container.clone();
            self.plans.entry(queue.clone()).or_default().capacity =
                plan_size(&self.cluster, &terms.path, &self.nodes.total);
        }
    }

    /// For every plan that has counted anything, and its ancestors. Other queues have [`Metrics::default`].
    pub fn metrics(&self, now: Millis) -> BTreeMap<Arc<str>, Metrics> {
        self.recorder.by_queue(now)
    }

    pub fn get(&self, id: ReservationId) -> Option<&Arc<Reservation>> {
        self.plans.values().find_map(|plan| plan.get(id))
    }

    /// The plan of a queue, by its full name, its name below `root`, or its last part. No name means the only plan.
    fn resolve(&self, name: &str) -> Result<&Terms, Refused> {
        let name = name.trim();
        if let Some(terms) =
            self.terms.get(name).or_else(|| self.terms.get(format!("root.{name}").as_str()))
        {
            return Ok(terms);
        }
        let is_meant =
            |terms: &&Terms| name.is_empty() || terms.queue.rsplit('.').next() == Some(name);
        match self.terms.values().filter(is_meant).collect::<Vec<_>>()[..] {
            [terms] => Ok(terms),
            [] if name.is_empty() => {
                Err(Refused::invalid("queue", "the configuration makes no queue reservable"))
            }
            [] => Err(self.not_reservable(name)),
            ref several => {
                let names: Vec<&str> = several.iter().take(20).map(|terms| &*terms.queue).collect();
                Err(Refused::invalid("queue", format!("name one of {}", names.join(", "))))
            }
        }
    }

    fn not_reservable(&self, name: &str) -> Refused {
        Refused::NotReservable {
            name: format!("{name:.200}"),
            known: self.terms.keys().cloned().collect(),
        }
    }

    fn put(&mut self, booking: Arc<Reservation>) {
        self.unsaved.insert(booking.id);
        let plan = self.plans.entry(booking.queue.clone()).or_default();
        if plan.get(booking.id).is_some() {
            self.next_retry = 0;
        }
        self.ahead_holds_until = 0;
        plan.put(booking);
    }
}

#[cfg(test)]
impl Reservations {
    pub(crate) fn plan(&self, queue: &str) -> &Plan {
        &self.plans[queue]
    }
}
