//! What the configuration says about one plan.

use std::collections::BTreeMap;
use std::sync::Arc;

use warpline_core::{
    Acl, ClusterSpec, Dialect, PartitionQuota, QueueSpec, ResourceTypes, Resources, User,
};

use crate::{PlanSettings, Refused, Sharing};

pub(crate) struct Terms {
    pub(crate) queue: Arc<str>,
    /// Positions among the children, from the root down to the queue.
    pub(crate) path: Vec<usize>,
    pub(crate) settings: PlanSettings,
    pub(crate) types: Arc<ResourceTypes>,
    pub(crate) dialect: Dialect,
    pub(crate) stopped: bool,
    /// The scheduler counts no other type, so none is booked.
    pub(crate) memory_only: bool,
    /// The queue of a running booking starts as a copy of this.
    pub(crate) child: QueueSpec,
    /// The largest container that any node has room for; zero while there is no node.
    pub(crate) largest_on_nodes: Resources,
    min_allocation: Resources,
    increment: Resources,
    max_allocation: Resources,
    /// Each right belongs to whoever is on any of its lists.
    submitters: Vec<Acl>,
    listers: Vec<Acl>,
    administrators: Vec<Acl>,
}

/// Whoever makes a call. A plain `&User` converts into one who has only what the access lists grant.
#[derive(Clone, Copy, Debug)]
pub struct Booker<'a> {
    pub(crate) user: &'a User,
    pub(crate) is_admin: bool,
}

impl<'a> Booker<'a> {
    /// `is_admin` gives every right, whatever the lists say.
    pub fn new(user: &'a User, is_admin: bool) -> Self {
        Self { user, is_admin }
    }

    pub(crate) fn denied(self, action: String) -> Refused {
        Refused::Denied { user: self.user.name.clone(), action }
    }
}

impl<'a> From<&'a User> for Booker<'a> {
    fn from(user: &'a User) -> Self {
        Self::new(user, false)
    }
}

#[derive(Clone, Copy)]
pub(crate) enum Right {
    Submit,
    List,
    Administer,
}

/// The terms of every reservable queue, by its full name.
pub(crate) fn find_plans(cluster: &ClusterSpec) -> BTreeMap<Arc<str>, Terms> {
    let mut plans = BTreeMap::new();
    let mut unvisited = vec![(Vec::new(), vec![&cluster.root])];
    while let Some((path, line)) = unvisited.pop() {
        let queue = line[line.len() - 1];
        if let Some(settings) = queue.extensions.get::<PlanSettings>() {
            let terms = Terms::new(cluster, &line, path, settings);
            plans.insert(terms.queue.clone(), terms);
            continue;
        }
        for (position, child) in queue.children.iter().enumerate() {
            unvisited.push(([&path[..], &[position]].concat(), [&line[..], &[child]].concat()));
        }
    }
    plans
}

impl Terms {
    /// `line` runs from the root down to the plan's queue.
    fn new(
        cluster: &ClusterSpec,
        line: &[&QueueSpec],
        path: Vec<usize>,
        settings: &PlanSettings,
    ) -> Self {
        let everybody = Acl { everybody: true, ..Acl::default() };
        let own_or_inherited =
            |own: &Option<Acl>, of_queue: fn(&QueueSpec) -> &Option<Acl>| match own {
                Some(acl) => vec![acl.clone()],
                None if of_queue(line[0]).is_none() => vec![everybody.clone()],
                None => line.iter().filter_map(|queue| of_queue(queue).clone()).collect(),
            };
        let mut administrators = own_or_inherited(&settings.admin_acl, |queue| &queue.admin_acl);
        administrators.extend(cluster.settings.admin_acl.clone());
        if !cluster.settings.acls_enabled {
            administrators = vec![everybody.clone()];
        }

        let queue = line[line.len() - 1];
        let mut child = queue.children.first().cloned().unwrap_or_default();
        child.quota = PartitionQuota::default();
        child.label_quotas.clear();
        // A booking is room without a label, and its owner decides how much of it goes to masters.
        child.default_label = None;
        child.master_share = Some(-1.0);
        // The plan has decided who may run in a booking before the core is asked.
        child.submit_acl = Some(everybody.clone());

        let mut settings = settings.clone();
        settings.step = settings.step.max(1);
        Self {
            queue: line
                .iter()
                .map(|queue| queue.name.as_str())
                .collect::<Vec<_>>()
                .join(".")
                .into(),
            path,
            types: cluster.types.clone(),
            dialect: cluster.settings.dialect,
            stopped: line.iter().any(|queue| queue.stopped),
            memory_only: cluster.settings.memory_only,
            child,
            largest_on_nodes: Resources::ZERO,
            min_allocation: cluster.settings.min_allocation.clone(),
            increment: cluster.settings.increment.clone(),
            max_allocation: (line.iter().filter_map(|queue| queue.max_allocation.as_ref()))
                .fold(cluster.settings.max_allocation.clone(), lesser_limit),
            submitters: own_or_inherited(&settings.submit_acl, |queue| &queue.submit_acl),
            listers: vec![settings.list_acl.clone().unwrap_or(everybody)],
            administrators,
            settings,
        }
    }

    /// The size that the scheduler gives a container that asks for `size`.
    pub(crate) fn rounded(&self, size: &Resources) -> Resources {
        size.max(&self.min_allocation).zip_with(&self.increment, |amount, increment| {
            amount.checked_next_multiple_of(increment).unwrap_or(amount)
        })
    }

    pub(crate) fn largest_container(&self) -> Resources {
        let limit = lesser_limit(self.max_allocation.clone(), &self.largest_on_nodes);
        lesser_limit(limit, &Resources::from_fn(self.types.count(), |_| Resources::LARGEST))
    }

    /// One user's part of a plan of this size.
    pub(crate) fn user_cap(&self, capacity: &Resources, fraction: f64) -> Resources {
        match self.settings.sharing {
            Sharing::NoOverCommit => capacity.clone(),
            Sharing::CapacityOverTime => {
                capacity.map(|amount| amount.min((amount as f64 * fraction + 1e-3) as u64))
            }
        }
    }

    pub(crate) fn allows(&self, by: Booker<'_>, right: Right) -> bool {
        let lists = match right {
            Right::Submit => &self.submitters,
            Right::List => &self.listers,
            Right::Administer => &self.administrators,
        };
        by.is_admin || lists.iter().chain(&self.administrators).any(|acl| acl.allows(by.user))
    }

    pub(crate) fn check_may_book(&self, by: Booker<'_>) -> Result<(), Refused> {
        if !self.allows(by, Right::Submit) {
            return Err(by.denied(format!("book in {}", self.queue)));
        }
        if self.stopped {
            return Err(Refused::OverLimit(format!(
                "queue {} is stopped and takes no new bookings",
                self.queue
            )));
        }
        Ok(())
    }
}

/// The tighter of two limits in which zero stands for none.
fn lesser_limit(a: Resources, b: &Resources) -> Resources {
    a.zip_with(b, |a, b| if a == 0 || b == 0 { a.max(b) } else { a.min(b) })
}
