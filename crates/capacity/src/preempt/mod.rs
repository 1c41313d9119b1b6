//! Who is starved of a guarantee, and who may lose containers to them.

mod ideal;
mod within;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use warpline_core::{
    AppCensus, Bound, Census, Millis, PartitionId, Preemptor, QueueCensus, QueueId, Scope, Starved,
};

use self::ideal::{Standing, Standings};
use self::within::{Entitlements, in_order_of_service};
use crate::CapacitySettings;
use crate::limits::Limits;
use crate::measure::{Measure, round_down};

const GUARANTEE: &str = "guarantee";
const BALANCE: &str = "share of spare room";
/// The rule for what the usual floors do not yield, since they are rounded up: a container that fits in the winner's
/// guarantee may be taken from whoever is above theirs, however far below it that leaves them.
const STRADDLING: usize = 1;

/// Fractions of a partition that differ by less than this are equal.
const MARGIN: f64 = 1e-8;

/// What every step of the analysis reads.
struct Scene<'a> {
    census: &'a Census,
    measure: &'a Measure,
    settings: &'a CapacitySettings,
}

impl Scene<'_> {
    /// The limits on users are the same under every label.
    fn limits(&self, leaf: &QueueCensus) -> Limits {
        Limits::new(self.settings, &leaf.spec, "")
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Starvation {
    settings: CapacitySettings,
    measure: Measure,
    /// Since when each leaf has been asking and short, by what it is short of.
    starved_since: BTreeMap<PartitionId, BTreeMap<(QueueId, &'static str), Millis>>,
    standings: Standings,
    entitlements: Entitlements,
}

impl Starvation {
    pub(crate) fn new(settings: CapacitySettings, measure: Measure) -> Self {
        Self {
            settings,
            measure,
            starved_since: BTreeMap::new(),
            standings: Standings::new(),
            entitlements: Entitlements::default(),
        }
    }

    /// Whether `winner` has waited long enough to take from `loser` by the priorities of their queues alone.
    fn outranks(&self, census: &Census, winner: QueueId, loser: QueueId) -> bool {
        let since = self
            .starved_since
            .get(&census.partition)
            .and_then(|leaves| leaves.get(&(winner, GUARANTEE)));
        let waited = since.map(|&since| census.now.saturating_sub(since));
        let priority = |leaf, other| {
            census.apart(leaf, other).last().map(|queue| self.standings[&queue.id].priority)
        };
        waited
            .zip(self.settings.preemption.queue_priority_after)
            .is_some_and(|(waited, delay)| waited >= delay)
            && priority(winner, loser) > priority(loser, winner)
    }

    /// What a leaf keeps when room goes to a guarantee.
    fn least_for_guarantee(&self, leaf: &QueueCensus, standing: &Standing) -> f64 {
        let tolerated = standing.guarantee * (1.0 + self.settings.preemption.ignored_over_capacity);
        // The last container taken may straddle the mark, or large containers would never go.
        let container = standing.used / leaf.usage.containers.max(1) as f64;
        (standing.ideal.max(tolerated) - container * 0.999).max(standing.guarantee)
    }
}

impl Preemptor for Starvation {
    fn duplicate(&self) -> Option<Box<dyn Preemptor>> {
        Some(Box::new(self.clone()))
    }

    fn starved(&mut self, census: &Census) -> Vec<Starved> {
        self.measure = self.measure.with_total(&census.total);
        let scene = Scene { census, measure: &self.measure, settings: &self.settings };
        self.standings = ideal::standings(&scene);
        let leaves = || {
            census
                .queues()
                .filter(|queue| !queue.apps.is_empty())
                .map(|leaf| (leaf, self.standings[&leaf.id]))
        };

        let mut short: Vec<_> =
            leaves().filter(|(_, standing)| standing.ideal - standing.used > MARGIN).collect();
        short.sort_by_key(|(leaf, standing)| {
            let met = standing.used / standing.guarantee.max(MARGIN);
            (met >= 1.0, Reverse(standing.priority), met.to_bits(), leaf.last_turn)
        });
        let before = self.starved_since.remove(&census.partition).unwrap_or_default();
        let since = self.starved_since.entry(census.partition).or_default();
        let mut starved = Vec::new();
        for (leaf, Standing { used, guarantee, ideal, .. }) in short {
            let (cause, due) = if guarantee - used > MARGIN {
                (GUARANTEE, ideal.min(guarantee))
            } else {
                (BALANCE, ideal)
            };
            let began = before.get(&(leaf.id, cause)).copied().unwrap_or(census.now);
            since.insert((leaf.id, cause), began);
            let waited = census.now.saturating_sub(began);
            if cause == BALANCE && waited < self.settings.preemption.balance_after {
                continue;
            }
            let step = (due - used) * self.settings.preemption.natural_termination_factor.min(1.0);
            let target =
                Bound::new(Scope::Queue(leaf.id), self.measure.at_least(used + step.max(MARGIN)));
            let mut asking = in_order_of_service(&scene, leaf);
            asking.retain(|app| !app.startable.is_zero());
            starved.extend(
                asking.iter().map(|app| Starved::new(app.key, vec![target.clone()], cause)),
            );
            if cause == GUARANTEE {
                let within = census.only_in(&self.measure.counted, &leaf.shares.guarantee);
                let targets = vec![target, Bound::ceiling(Scope::Queue(leaf.id), within)];
                starved.extend(asking.iter().map(|app| Starved {
                    rule: STRADDLING,
                    is_guaranteed: true,
                    ..Starved::new(app.key, targets.clone(), cause)
                }));
            }
        }

        self.entitlements = Entitlements::default();
        if self.settings.preemption.within_queues {
            for (leaf, standing) in leaves().filter(|(leaf, _)| leaf.apps.len() > 1) {
                self.entitlements.survey(&scene, leaf, &standing, &mut starved);
            }
        }
        starved
    }

    fn floors(&self, census: &Census, starved: &Starved, victim: &AppCensus) -> Option<Vec<Bound>> {
        let winner = census.app(starved.app);
        if starved.cause == within::CAUSE {
            let scene = Scene { census, measure: &self.measure, settings: &self.settings };
            return self.entitlements.floors(&scene, winner, victim);
        }
        if victim.queue == winner.queue {
            return None;
        }
        if self.outranks(census, winner.queue, victim.queue) {
            return Some(Vec::new());
        }
        let floor = |queue: &QueueCensus| {
            if starved.rule == STRADDLING {
                let owed = self.measure.count(&census.queue(winner.queue).shares.guarantee);
                let tolerated = 1.0 + self.settings.preemption.ignored_over_capacity;
                let kept = queue.shares.guarantee.map(|it| round_down(it as f64 * tolerated));
                return Bound::ceiling(Scope::Queue(queue.id), census.only_in(&owed, &kept));
            }
            let standing = &self.standings[&queue.id];
            let least = match starved.cause {
                GUARANTEE if queue.id == victim.queue => self.least_for_guarantee(queue, standing),
                GUARANTEE => standing.guarantee,
                _ => standing.ideal.max(standing.guarantee),
            };
            Bound::new(Scope::Queue(queue.id), self.measure.at_least(least))
        };
        Some(census.apart(victim.queue, winner.queue).map(floor).collect())
    }
}
