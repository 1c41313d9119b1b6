//! Where the queues would settle if room could move freely. All figures are fractions of the partition.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use warpline_core::{Census, QueueCensus, QueueId, QueueUserId};

use super::Scene;
use crate::CapacityQueue;
use crate::users::weight_of;

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Standing {
    pub(super) used: f64,
    pub(super) guarantee: f64,
    pub(super) ideal: f64,
    /// Zero unless the parent goes by priority.
    pub(super) priority: i32,
    /// What it uses and may not lose.
    kept: f64,
    /// The most that it has use for and preemption would give it.
    wanted: f64,
}

pub(super) type Standings = BTreeMap<QueueId, Standing>;

pub(super) fn standings(scene: &Scene<'_>) -> Standings {
    let (mut standings, root) = (Standings::new(), scene.census.queue(QueueId::ROOT));
    survey(scene, root, &mut standings);
    share_out(scene.census, root, scene.measure.of(&root.max), &mut standings);
    standings
}

fn survey(scene: &Scene<'_>, queue: &QueueCensus, standings: &mut Standings) -> Standing {
    let Scene { census, measure, settings } = scene;
    let (used, guarantee) = (measure.of(&queue.usage.charged), measure.of(&queue.shares.guarantee));
    let (mut kept, mut wanted) = (0.0, 0.0);
    for &child in &queue.children {
        let child = survey(scene, census.queue(child), standings);
        (kept, wanted) = (kept + child.kept, wanted + child.wanted);
    }
    if queue.children.is_empty() {
        let reach = if settings.preemption.balance_beyond_guarantees { 1.0 } else { guarantee };
        wanted = demand(scene, queue, guarantee).min(reach).max(used);
    }
    let by_priority = census
        .path(queue.id)
        .skip(1)
        .find_map(|above| CapacityQueue::of(&above.spec).order_by_priority);
    let standing = Standing {
        used,
        guarantee,
        ideal: 0.0,
        priority: if by_priority == Some(true) {
            CapacityQueue::of(&queue.spec).priority
        } else {
            0
        },
        kept: if queue.spec.preemptable { kept } else { used },
        wanted: wanted.min(measure.of(&queue.max)),
    };
    standings.insert(queue.id, standing);
    standing
}

/// What a leaf's users hold and ask for, as far as the user limit factor lets them.
fn demand(scene: &Scene<'_>, leaf: &QueueCensus, guarantee: f64) -> f64 {
    let Scene { census, measure, .. } = scene;
    let mut by_user = BTreeMap::<QueueUserId, _>::new();
    for app in leaf.apps.iter().map(|&key| census.app(key)) {
        let demand = by_user
            .entry(app.queue_user)
            .or_insert_with(|| census.queue_user(app.queue_user).usage.charged.clone());
        *demand = &*demand + &app.startable;
    }
    let ceiling = scene.limits(leaf).user_ceiling(measure, guarantee).unwrap_or(f64::MAX);
    let weight = |queue_user| {
        weight_of(
            &census.queue_user(queue_user).user,
            census.path(leaf.id).map(|queue| &*queue.spec),
        )
    };
    by_user
        .into_iter()
        .map(|(queue_user, demand)| measure.of(&demand).min(ceiling * weight(queue_user)))
        .sum()
}

/// Guarantees first. What is left goes by priority and then in proportion to the guarantees; queues without one come last.
fn share_out(census: &Census, queue: &QueueCensus, ideal: f64, standings: &mut Standings) {
    standings.entry(queue.id).or_default().ideal = ideal;
    let mut children: Vec<_> = (queue.children.iter())
        .map(|&id| {
            let (child, standing) = (census.queue(id), standings[&id]);
            let has_none = standing.guarantee == 0.0;
            Part {
                id,
                class: (has_none, Reverse(standing.priority)),
                weight: if has_none { child.spec.weight.max(1e-9) } else { standing.guarantee },
                least: standing.wanted.min(standing.guarantee).max(standing.kept),
                most: standing.wanted,
            }
        })
        .collect();
    children.sort_by_key(|child| child.class);
    let mut spare = ideal - children.iter().map(|child| child.least).sum::<f64>();
    for class in children.chunk_by(|a, b| a.class == b.class) {
        let level = highest_level(class, spare);
        for child in class {
            spare -= child.at(level) - child.least;
            share_out(census, census.queue(child.id), child.at(level), standings);
        }
    }
}

struct Part {
    id: QueueId,
    class: (bool, Reverse<i32>),
    weight: f64,
    least: f64,
    most: f64,
}

impl Part {
    fn at(&self, level: f64) -> f64 {
        (self.weight * level).min(self.most).max(self.least)
    }
}

/// The highest level at which the parts together rise by no more than `spare`.
fn highest_level(parts: &[Part], spare: f64) -> f64 {
    let rise = |level| parts.iter().map(|part| part.at(level) - part.least).sum::<f64>();
    let (mut low, mut high) =
        (0.0, parts.iter().map(|part| part.most / part.weight).fold(0.0, f64::max));
    if rise(high) <= spare {
        return high;
    }
    for _ in 0..80 {
        let middle = f64::midpoint(low, high);
        *(if rise(middle) <= spare { &mut low } else { &mut high }) = middle;
    }
    low
}
