//! Preemption between the applications of one leaf, for priorities and user limits.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use warpline_core::{AppCensus, AppKey, AppOrder, Bound, QueueCensus, QueueUserId, Scope, Starved};

use super::ideal::Standing;
use super::{MARGIN, Scene};
use crate::CapacityQueue;
use crate::users::weight_of;

pub(super) const CAUSE: &str = "place in its queue";

/// What applications and users would hold if their leaves' present room were handed out afresh.
#[derive(Clone, Debug, Default)]
pub(super) struct Entitlements {
    apps: BTreeMap<AppKey, f64>,
    users: BTreeMap<QueueUserId, f64>,
}

impl Entitlements {
    /// Works out one leaf, and adds its applications that are owed room to `starved`.
    pub(super) fn survey(
        &mut self,
        scene: &Scene<'_>,
        leaf: &QueueCensus,
        standing: &Standing,
        starved: &mut Vec<Starved>,
    ) {
        let Scene { census, measure, settings } = scene;
        let enabled =
            census.path(leaf.id).find_map(|queue| CapacityQueue::of(&queue.spec).preempt_within);
        if enabled == Some(false)
            || standing.used < standing.guarantee * settings.preemption.within_queue_threshold
        {
            return;
        }
        let apps = in_order_of_service(scene, leaf);
        self.set_user_limits(scene, leaf, standing, &apps);

        // Masters stay where they are.
        let mut left = standing.used - measure.of(&leaf.usage.masters);
        let mut given = BTreeMap::new();
        let whole = if standing.guarantee > 0.0 { standing.guarantee } else { standing.used };
        let mut budget = whole * settings.preemption.within_queue_max_per_round;
        for app in apps {
            let given = given
                .entry(app.queue_user)
                .or_insert_with(|| measure.of(&census.queue_user(app.queue_user).usage.masters));
            let (used, master) = (measure.of(&app.usage.charged), measure.of(&app.usage.masters));
            let demand = measure.of(&(&app.usage.charged + &app.startable)) - master;
            let part = demand.min(self.users[&app.queue_user] - *given).min(left).max(0.0);
            (*given, left) = (*given + part, left - part);
            self.apps.insert(app.key, master + part);
            let owed = (master + part - used).min(budget);
            if owed > MARGIN {
                budget -= owed;
                let target = Bound::new(Scope::App(app.key), measure.at_least(used + owed));
                starved.push(Starved::new(app.key, vec![target], CAUSE));
            }
        }
    }

    /// Every user counts here, also those who want nothing more.
    fn set_user_limits(
        &mut self,
        scene: &Scene<'_>,
        leaf: &QueueCensus,
        standing: &Standing,
        apps: &[&AppCensus],
    ) {
        let Scene { census, measure, .. } = scene;
        let weight = |queue_user| {
            weight_of(
                &census.queue_user(queue_user).user,
                census.path(leaf.id).map(|queue| &*queue.spec),
            )
        };
        let weights: BTreeMap<_, _> =
            apps.iter().map(|app| (app.queue_user, weight(app.queue_user))).collect();
        let size = standing.used.max(standing.guarantee);
        let equal_part =
            scene.limits(leaf).minimum_user_share.max(1.0 / weights.values().sum::<f64>());
        let ceiling =
            scene.limits(leaf).user_ceiling(measure, standing.guarantee).unwrap_or(f64::MAX);
        let limit = (size * equal_part).min(ceiling);
        self.users
            .extend(weights.into_iter().map(|(queue_user, weight)| (queue_user, limit * weight)));
    }

    pub(super) fn floors(
        &self,
        scene: &Scene<'_>,
        winner: &AppCensus,
        victim: &AppCensus,
    ) -> Option<Vec<Bound>> {
        if victim.queue != winner.queue
            || (victim.queue_user == winner.queue_user && victim.priority >= winner.priority)
        {
            return None;
        }
        let floor = |scope, fraction: &f64| Bound::new(scope, scene.measure.at_least(*fraction));
        let mut floors = vec![floor(Scope::App(victim.key), self.apps.get(&victim.key)?)];
        if !(scene.settings.preemption.priority_first && victim.priority < winner.priority) {
            floors.push(floor(
                Scope::QueueUser(victim.queue_user),
                self.users.get(&victim.queue_user)?,
            ));
        }
        Some(floors)
    }
}

/// The applications that hold or may start anything.
pub(super) fn in_order_of_service<'a>(scene: &Scene<'a>, leaf: &QueueCensus) -> Vec<&'a AppCensus> {
    let Scene { census, measure, settings } = scene;
    let mut apps: Vec<_> = leaf.apps.iter().map(|&key| census.app(key)).collect();
    apps.retain(|app| !app.usage.charged.is_zero() || !app.startable.is_zero());
    if leaf.spec.order.is_some_and(|order| order != AppOrder::Fifo)
        && !settings.preemption.priority_first
    {
        let used = |app: &AppCensus| {
            [&census.queue_user(app.queue_user).usage, &app.usage]
                .map(|usage| measure.of(&usage.charged).to_bits())
        };
        apps.sort_by_key(|app| used(app));
    } else {
        apps.sort_by_key(|app| Reverse(app.priority));
    }
    apps
}
