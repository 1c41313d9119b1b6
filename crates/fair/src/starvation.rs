//! Who is starved of a minimum or a fair share, and who may lose containers to them.

use std::collections::BTreeMap;

use warpline_core::{
    AppCensus, AppId, AppKey, AppOrder, Bound, Census, Millis, PartitionId, Preemptor, QueueCensus,
    QueueId, Resources, Scope, Starved,
};

use crate::rank::app_weight;
use crate::shares::fraction_of;
use crate::{FairQueue, FairSettings};

const MINIMUM_SHARE: &str = "minimum share";
const FAIR_SHARE: &str = "fair share";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Sufferer {
    Leaf(QueueId),
    App(AppId),
}

/// Since when each has been starved in one partition.
#[derive(Clone, Debug, Default)]
struct Clocks {
    before: BTreeMap<Sufferer, Millis>,
    now: BTreeMap<Sufferer, Millis>,
}

impl Clocks {
    /// Whoever is not reported starved again in this round starts afresh.
    fn begin_round(&mut self) {
        self.before = std::mem::take(&mut self.now);
    }

    fn starved_for(&mut self, who: Sufferer, now: Millis) -> Millis {
        let since = self.before.get(&who).copied().unwrap_or(now);
        self.now.insert(who, since);
        now.saturating_sub(since)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Starvation {
    settings: FairSettings,
    clocks: BTreeMap<PartitionId, Clocks>,
    /// The fair share of each application of the latest census.
    shares: BTreeMap<AppKey, Resources>,
}

impl Starvation {
    pub(crate) fn new(settings: FairSettings) -> Self {
        Self { settings, clocks: BTreeMap::new(), shares: BTreeMap::new() }
    }

    /// Applications of one priority split what those ahead of them do not want. In a FIFO leaf each is a class of its own.
    fn share_among<'a>(&mut self, census: &'a Census, leaf: &QueueCensus) -> Vec<&'a AppCensus> {
        let mut apps: Vec<_> = leaf.apps.iter().map(|&key| census.app(key)).collect();
        apps.retain(|app| !app.usage.charged.is_zero() || !app.startable.is_zero());
        apps.sort_by_key(|app| std::cmp::Reverse(app.priority));
        let in_order = self.settings.order_of(&leaf.spec) == AppOrder::Fifo;
        let weight = |app: &AppCensus| app_weight(self.settings.size_based_weight, &app.usage);
        let (whole, mut left) = (&leaf.shares.fair_share, 1.0);
        for class in apps.chunk_by(|a, b| !in_order && a.priority == b.priority) {
            let weights: f64 = class.iter().map(|app| weight(app)).sum();
            let mut demand = Resources::ZERO;
            for app in class {
                let fraction = left * weight(app) / weights;
                self.shares.insert(app.key, whole.map(|amount| fraction_of(amount, fraction)));
                demand = &(&demand + &app.usage.charged) + &app.startable;
            }
            left = f64::max(0.0, left - demand.dominant_share(whole));
        }
        apps
    }
}

fn inherited<T>(
    census: &Census,
    leaf: QueueId,
    read: impl Fn(&FairQueue) -> Option<T>,
) -> Option<T> {
    census.path(leaf).find_map(|queue| queue.spec.extensions.get().and_then(&read))
}

/// How much of `bound` is met, from 0 to 1; `None` once it is reached.
fn unmet(bound: &Bound, charged: &Resources) -> Option<f64> {
    (!bound.is_reached_by(charged)).then(|| charged.dominant_share(&bound.amount))
}

/// Where preemption for a leaf's minimum share stops, and how much of that it has.
fn minimum_shortfall(leaf: &QueueCensus) -> Option<(Vec<Bound>, f64)> {
    let (usage, shares) = (&leaf.usage, &leaf.shares);
    let wanted = &usage.charged + &usage.pending;
    let due = shares
        .guarantee
        .min(&shares.fair_share)
        .zip_with(&wanted, |due, wanted| if wanted > 0 { due } else { 0 });
    // The fair share is what protects a leaf from losing containers, so it must not win more than that.
    let targets =
        [due, shares.fair_share.clone()].map(|amount| Bound::new(Scope::Queue(leaf.id), amount));
    let met = unmet(&targets[0], &usage.charged)?;
    unmet(&targets[1], &usage.charged).map(|_| (targets.into(), met))
}

impl Preemptor for Starvation {
    fn duplicate(&self) -> Option<Box<dyn Preemptor>> {
        Some(Box::new(self.clone()))
    }

    fn starved(&mut self, census: &Census) -> Vec<Starved> {
        self.shares.clear();
        let mut clocks = self.clocks.remove(&census.partition).unwrap_or_default();
        clocks.begin_round();
        let (mut of_minimum, mut of_share) = (Vec::new(), Vec::new());
        for leaf in census.queues().filter(|queue| !queue.apps.is_empty()) {
            let mut asking = self.share_among(census, leaf);
            asking.retain(|app| !app.startable.is_zero());
            let settings = &self.settings;

            let timeout = inherited(census, leaf.id, |queue| queue.min_share_timeout);
            if !asking.is_empty()
                && let Some((targets, met)) = minimum_shortfall(leaf)
                && clocks.starved_for(Sufferer::Leaf(leaf.id), census.now)
                    >= timeout.unwrap_or(settings.min_share_timeout)
            {
                of_minimum.extend(
                    asking
                        .iter()
                        .map(|app| (met, Starved::new(app.key, targets.clone(), MINIMUM_SHARE))),
                );
            }

            let timeout = inherited(census, leaf.id, |queue| queue.fair_share_timeout);
            let threshold = inherited(census, leaf.id, |queue| queue.fair_share_threshold);
            let threshold = threshold.unwrap_or(settings.fair_share_threshold).min(1.0);
            for app in asking {
                let due = self.shares[&app.key].map(|amount| fraction_of(amount, threshold));
                let target = Bound::new(Scope::App(app.key), due);
                if let Some(met) = unmet(&target, &app.usage.charged)
                    && clocks.starved_for(Sufferer::App(app.id), census.now)
                        >= timeout.unwrap_or(settings.fair_share_timeout)
                {
                    of_share.push((met, Starved::new(app.key, vec![target], FAIR_SHARE)));
                }
            }
        }
        self.clocks.insert(census.partition, clocks);
        for list in [&mut of_minimum, &mut of_share] {
            list.sort_by(|a, b| a.0.total_cmp(&b.0));
        }
        of_minimum.into_iter().chain(of_share).map(|(_, starved)| starved).collect()
    }

    /// The victim keeps its fair share, and so does each of its queues that the starved application is not in.
    fn floors(&self, census: &Census, starved: &Starved, victim: &AppCensus) -> Option<Vec<Bound>> {
        let winner = census.app(starved.app);
        if victim.key == winner.key
            || (starved.cause == MINIMUM_SHARE && victim.queue == winner.queue)
        {
            return None;
        }
        let own = Bound::new(Scope::App(victim.key), self.shares.get(&victim.key)?.clone());
        let queues = (census.path(victim.queue))
            .take_while(|queue| census.path(winner.queue).all(|shared| shared.id != queue.id))
            .map(|queue| Bound::new(Scope::Queue(queue.id), queue.shares.fair_share.clone()));
        let may_lose_master = inherited(census, victim.queue, |queue| queue.preempt_masters)
            .unwrap_or(self.settings.preempt_masters);
        let master = (!may_lose_master)
            .then(|| Bound::new(Scope::App(victim.key), victim.usage.masters.clone()));
        Some(std::iter::once(own).chain(master).chain(queues).collect())
    }
}
