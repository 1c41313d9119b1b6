//! Which queue a job goes to, and what each queue is guaranteed.

use std::collections::HashMap;
use std::sync::Arc;

use warpline_core::{Millis, QueueState, QueueView, Resources, Scheduler};
use warpline_reservation::PlanSettings;

/// Sends each job to its own queue, or spreads it over the leaves if it has none in this configuration.
pub(super) struct Router {
    /// The configured leaves that take applications, by name.
    leaves: Vec<Arc<str>>,
    /// The reservable queues. Each counts as a leaf, with all that runs under it.
    plans: Vec<Arc<str>>,
    /// Parents below the root under which queues are created on demand.
    open_parents: Vec<Arc<str>>,
    /// What each name in the trace means here.
    meanings: HashMap<String, Option<Arc<str>>>,
    spread: usize,
}

impl Router {
    pub(super) fn new(queues: &[QueueView]) -> Self {
        let names = |keep: fn(&QueueView) -> bool| {
            let mut names: Vec<_> =
                queues.iter().filter(|queue| keep(queue)).map(|queue| queue.name.clone()).collect();
            names.sort();
            names
        };
        let plans = names(|queue| queue.spec.extensions.get::<PlanSettings>().is_some());
        let leaves = names(|queue| queue.is_leaf && queue.state == QueueState::Running);
        Self {
            leaves: leaves.into_iter().map(|leaf| plan_or_self(&plans, leaf)).collect(),
            plans,
            open_parents: names(|queue| queue.parent.is_some() && queue.spec.template.is_some()),
            meanings: HashMap::new(),
            spread: 0,
        }
    }

    /// `None` if there are no leaves to spread over, which leaves the choice to the placement rules.
    pub(super) fn route(&mut self, named: Option<&str>, scheduler: &Scheduler) -> Option<Arc<str>> {
        if let Some(name) = named {
            if !self.meanings.contains_key(name) {
                self.meanings.insert(name.to_owned(), self.meaning(name, scheduler));
            }
            if let Some(queue) = &self.meanings[name] {
                return Some(queue.clone());
            }
        }
        let leaf = self.leaves.get(self.spread.checked_rem(self.leaves.len())?).cloned();
        self.spread += 1;
        leaf
    }

    fn meaning(&self, name: &str, scheduler: &Scheduler) -> Option<Arc<str>> {
        let is_below = |queue: &str, parent: &str| {
            queue.strip_prefix(parent).is_some_and(|rest| rest.starts_with('.'))
        };
        match scheduler.resolve_queue(name) {
            Ok(found) if self.leaves.iter().any(|leaf| is_below(leaf, &found)) => None,
            Ok(found) => Some(plan_or_self(&self.plans, found)),
            Err(_) => {
                let full = if name.starts_with("root.") {
                    name.to_owned()
                } else {
                    format!("root.{name}")
                };
                self.open_parents.iter().any(|parent| is_below(&full, parent)).then(|| full.into())
            }
        }
    }

    pub(super) fn is_plan(&self, queue: &str) -> bool {
        self.plans.iter().any(|plan| **plan == *queue)
    }

    /// The name under which a queue is reported.
    pub(super) fn reported(&self, queue: Arc<str>) -> Arc<str> {
        plan_or_self(&self.plans, queue)
    }

    pub(super) fn assumption(&self) -> Option<String> {
        (self.spread > 0).then(|| match &self.leaves[..] {
            [only] => {
                format!("{} jobs with no queue in this configuration go to {only}.", self.spread)
            }
            leaves => format!(
                "{} jobs with no queue in this configuration go to its {} leaves in turn, by name.",
                self.spread,
                leaves.len()
            ),
        })
    }
}

fn plan_or_self(plans: &[Arc<str>], queue: Arc<str>) -> Arc<str> {
    let parent = queue.rsplit_once('.').map_or("", |(parent, _)| parent);
    plans.iter().find(|plan| ***plan == *parent).cloned().unwrap_or(queue)
}

/// Each queue's guarantee. Where the policy gives it none, that is its part of its parent's, by weight.
pub(super) fn guarantees(scheduler: &mut Scheduler, now: Millis) -> Vec<(Arc<str>, Resources)> {
    let (total, queues) = (scheduler.cluster_view(now).total, scheduler.queue_views(now));
    let types = scheduler.types().count();
    let mut guarantees = vec![total.clone(); queues.len()];
    for (position, queue) in queues.iter().enumerate() {
        let weights: f64 = queue.children.iter().map(|&child| queues[child].spec.weight).sum();
        for &child in &queue.children {
            let (view, parent) = (&queues[child], &guarantees[position]);
            let of_policy = view
                .partitions
                .iter()
                .fold(Resources::ZERO, |sum, part| &sum + &part.shares.guarantee);
            let as_written = Resources::from_fn(types, |index| {
                let amount = view.spec.quota.guarantee.resolve(
                    index,
                    total.get(index) as f64,
                    parent.get(index) as f64,
                );
                amount.unwrap_or(0.0) as u64
            });
            let by_weight =
                parent.map(|amount| (amount as f64 * view.spec.weight / weights + 1e-6) as u64);
            guarantees[child] = [of_policy, as_written]
                .into_iter()
                .find(|amount| !amount.is_zero())
                .unwrap_or(by_weight);
        }
    }
    queues.into_iter().map(|queue| queue.name).zip(guarantees).collect()
}
