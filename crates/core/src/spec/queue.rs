//! One queue's settings, common to every policy.

use std::any::Any;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use crate::{Acl, Millis, Quota, Resources};

/// A queue and the queues under it. Inherited settings are resolved by whoever builds the tree.
#[derive(Clone, Debug)]
pub struct QueueSpec {
    /// The last part of the full name: `science` in `root.dev.science`.
    pub name: String,
    /// Empty in the specs that the books and views hand out; follow their own links instead.
    pub children: Vec<QueueSpec>,
    /// Makes a queue without children a parent all the same.
    pub is_parent: bool,
    pub weight: f64,
    /// The guarantee and maximum on nodes without a label.
    pub quota: PartitionQuota,
    /// The guarantee and maximum under each label. A label that is left out has no guarantee and no maximum.
    pub label_quotas: BTreeMap<String, PartitionQuota>,
    /// The labels that applications here may ask for; `None` is all.
    pub labels: Option<Vec<String>>,
    pub default_label: Option<String>,
    /// Takes no new applications, here or below.
    pub stopped: bool,
    /// Applications that may run at once, here and below. The rest wait.
    pub max_running_apps: Option<u32>,
    /// The largest container; the cluster's own limit applies too.
    pub max_allocation: Option<Resources>,
    /// The fraction that masters may use. `None` is the policy's default; a negative number turns the limit off.
    pub master_share: Option<f64>,
    /// `None` is the policy's default.
    pub order: Option<AppOrder>,
    pub default_priority: i32,
    pub default_lifetime: Option<Millis>,
    pub max_lifetime: Option<Millis>,
    /// Who may submit here or below, beside those whom an ancestor lets in. `None` adds nobody; on the root it is everybody.
    pub submit_acl: Option<Acl>,
    /// As `submit_acl`, for killing and moving applications. An administrator may also submit.
    pub admin_acl: Option<Acl>,
    /// Who may use which priorities. Empty lets everybody use any.
    pub priority_acls: Vec<PriorityAcl>,
    /// By tag, in lower case: the priority of applications that carry it, whatever they ask for.
    pub tag_priorities: BTreeMap<String, i32>,
    /// Whether containers here or below may be preempted.
    pub preemptable: bool,
    /// Lets placement create queues under this one.
    pub template: Option<Arc<Template>>,
    /// Set on the queue of an active reservation.
    pub booking: Option<Booking>,
    /// Settings that only one policy, or the reservation system, understands.
    pub extensions: Extensions,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PartitionQuota {
    pub guarantee: Quota,
    pub max: Quota,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PriorityAcl {
    pub who: Acl,
    pub max: i32,
    /// For their applications that name none, in place of the queue's default.
    pub default: Option<i32>,
}

/// How a queue orders what is directly under it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AppOrder {
    Fifo,
    /// Least memory first.
    Fair,
    /// Least dominant share first.
    Dominant,
}

/// The settings of queues that are created on demand.
#[derive(Clone, Debug, Default)]
pub struct Template {
    pub leaf: QueueSpec,
    /// For a parent that is created on the way to a leaf. Its own `template` applies below it; without one, this one does.
    pub parent: Option<QueueSpec>,
    /// For children of these names, takes the place of `leaf` and `parent`.
    pub by_name: BTreeMap<String, Arc<Template>>,
    /// The most children that the queue may have.
    pub max_children: Option<usize>,
    /// A created queue goes once it has been empty this long. `None` keeps it.
    pub remove_after: Option<Millis>,
}

/// Room on nodes without a label that a queue gets before all others, by preemption if need be, under any policy.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Booking {
    pub amount: Resources,
    /// The time from the warning to the kill when room is taken back for this booking.
    pub kill_after: Millis,
    /// Set before the booking starts: applications in the queue wait, and are told this time.
    pub waits_until: Option<Millis>,
}

/// At most one value of each type.
#[derive(Clone, Default)]
pub struct Extensions(Vec<Arc<dyn Any + Send + Sync>>);

impl Extensions {
    pub fn insert<T: Any + Send + Sync>(&mut self, value: T) {
        self.0.retain(|held| !held.is::<T>());
        self.0.push(Arc::new(value));
    }

    pub fn get<T: Any>(&self) -> Option<&T> {
        self.0.iter().find_map(|held| held.downcast_ref())
    }
}

impl fmt::Debug for Extensions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Extensions({})", self.0.len())
    }
}

impl Default for QueueSpec {
    fn default() -> Self {
        Self {
            name: String::new(),
            children: Vec::new(),
            is_parent: false,
            weight: 1.0,
            quota: PartitionQuota::default(),
            label_quotas: BTreeMap::new(),
            labels: None,
            default_label: None,
            stopped: false,
            max_running_apps: None,
            max_allocation: None,
            master_share: None,
            order: None,
            default_priority: 0,
            default_lifetime: None,
            max_lifetime: None,
            submit_acl: None,
            admin_acl: None,
            priority_acls: Vec::new(),
            tag_priorities: BTreeMap::new(),
            preemptable: true,
            template: None,
            booking: None,
            extensions: Extensions::default(),
        }
    }
}

impl QueueSpec {
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    #[must_use]
    pub fn with_children(mut self, children: impl IntoIterator<Item = QueueSpec>) -> Self {
        self.children.extend(children);
        self
    }

    /// The guarantee and maximum under `label`, which is empty for nodes without one.
    pub fn quota_for(&self, label: &str) -> Option<&PartitionQuota> {
        if label.is_empty() { Some(&self.quota) } else { self.label_quotas.get(label) }
    }

    pub fn may_use_label(&self, label: &str) -> bool {
        label.is_empty()
            || self.labels.as_ref().is_none_or(|labels| labels.iter().any(|known| known == label))
    }
}
