//! Who is starved of a minimum or a fair share, and who may lose containers to them.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use warpline_core::{
    AppCensus, AppId, AppKey, AppOrder, Bound, Census, Millis, PartitionId, Preemptor, QueueCensus,
    QueueId, QueueUserId, Resources, Scope, Starved,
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

/// Where the winner and the loser part: in different leaves, as different users of one leaf, or only as applications.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Queue,
    User,
    App,
}

/// What a loser keeps. Each is tried only for what those before it have not yielded.
#[derive(Clone, Copy, Debug)]
enum Keeps {
    /// Its share at the level where they part, and at each below.
    EveryShare,
    /// Its share at that level alone. Of many small applications each may be within its own, and all above their queue's.
    Share,
    /// Above its share, it keeps this fraction of it, which is what the winner will have of its own.
    AsMuch(f64),
    /// Above its share and its guarantee, it keeps nothing: the winner's container fits in a guarantee.
    Guarantee,
}

#[derive(Clone, Debug)]
pub(crate) struct Starvation {
    settings: FairSettings,
    clocks: BTreeMap<PartitionId, Clocks>,
    /// Of the latest census: the shares of applications, and of users who share a leaf.
    app_shares: BTreeMap<AppKey, Resources>,
    user_shares: BTreeMap<QueueUserId, Resources>,
    /// By [`Starved::rule`].
    rules: Vec<(Level, Keeps)>,
}

/// A fraction of a share, rounded down, but not to nothing.
fn part_of(whole: &Resources, fraction: f64) -> Resources {
    if fraction <= 0.0 {
        return Resources::ZERO;
    }
    whole.map(|amount| ((amount as f64 * fraction * (1.0 + 1e-12)) as u64).max(amount.min(1)))
}

impl Starvation {
    pub(crate) fn new(settings: FairSettings) -> Self {
        let (clocks, app_shares, user_shares, rules) = Default::default();
        Self { settings, clocks, app_shares, user_shares, rules }
    }

    /// Applications of one priority split what those ahead of them do not want. In a FIFO leaf each is a class of its own.
    fn share_among<'a>(&mut self, census: &'a Census, leaf: &QueueCensus) -> Vec<&'a AppCensus> {
        let mut apps: Vec<_> = leaf.apps.iter().map(|&key| census.app(key)).collect();
        apps.retain(|app| !app.usage.charged.is_zero() || !app.startable.is_zero());
        apps.sort_by_key(|app| Reverse(app.priority));
        let in_order = self.settings.order_of(&leaf.spec) == AppOrder::Fifo;
        let by_user = self.settings.shares_by_user(&leaf.spec);
        let weight = |app: &AppCensus| app_weight(self.settings.size_based_weight, &app.usage);
        let (whole, mut left, mut of_users) = (&leaf.shares.whole_share, 1.0, BTreeMap::new());
        for class in apps.chunk_by(|a, b| !in_order && a.priority == b.priority) {
            let user = |app: &AppCensus| by_user.then_some(app.queue_user);
            let mut weights = BTreeMap::<_, f64>::new();
            class.iter().for_each(|app| *weights.entry(user(app)).or_default() += weight(app));
            let mut demand = Resources::ZERO;
            for app in class {
                let fraction = left / weights.len() as f64 * weight(app) / weights[&user(app)];
                self.app_shares.insert(app.key, part_of(whole, fraction));
                *of_users.entry(user(app)).or_insert(0.0) += fraction;
                demand = &(&demand + &app.usage.charged) + &app.startable;
            }
            left = f64::max(0.0, left - demand.dominant_share(whole));
        }
        if of_users.len() > 1 {
            let shares =
                of_users.into_iter().filter_map(|(user, it)| Some((user?, part_of(whole, it))));
            self.user_shares.extend(shares);
        }
        apps
    }

    /// The shares of an application's leaf, user and itself, from `level` down.
    fn shares_of(&self, census: &Census, app: &AppCensus, level: Level) -> Vec<(Level, Bound)> {
        let shares = [
            (
                Level::Queue,
                Scope::Queue(app.queue),
                Some(&census.queue(app.queue).shares.whole_share),
            ),
            (Level::User, Scope::QueueUser(app.queue_user), self.user_shares.get(&app.queue_user)),
            (Level::App, Scope::App(app.key), self.app_shares.get(&app.key)),
        ];
        let from_there = shares.into_iter().filter(|(own, ..)| *own >= level);
        from_there
            .filter_map(|(own, scope, it)| Some((own, Bound::new(scope, it?.clone()))))
            .collect()
    }

    fn claim(
        &mut self,
        app: AppKey,
        targets: Vec<Bound>,
        cause: &'static str,
        rule: (Level, Keeps),
    ) -> Starved {
        self.rules.push(rule);
        let is_guaranteed = matches!(rule.1, Keeps::Guarantee);
        Starved { rule: self.rules.len() - 1, is_guaranteed, ..Starved::new(app, targets, cause) }
    }

    fn claims_of_minimum(
        &mut self,
        census: &Census,
        app: &AppCensus,
        targets: &[Bound],
    ) -> Vec<Starved> {
        let due = guaranteed(census.queue(app.queue));
        let within = Bound::ceiling(Scope::Queue(app.queue), census.only_in(&due, &due));
        let rules =
            [(Keeps::EveryShare, None), (Keeps::Share, None), (Keeps::Guarantee, Some(within))];
        let claim = |(keeps, within)| {
            let targets = targets.iter().cloned().chain(within).collect();
            self.claim(app.key, targets, MINIMUM_SHARE, (Level::Queue, keeps))
        };
        rules.map(claim).into()
    }

    /// It takes from other leaves only while its own is below its share, and likewise from other users.
    fn claims_of_share(&mut self, census: &Census, app: &AppCensus, own: &Bound) -> Vec<Starved> {
        let shares = self.shares_of(census, app, Level::Queue);
        let mut claims = Vec::new();
        for (at, (level, share)) in shares.iter().enumerate() {
            let below = shares[at..].iter().map(|(_, share)| share.clone());
            let mut targets: Vec<Bound> = below.chain([own.clone()]).collect();
            let is_alone = *level == Level::App && census.queue(app.queue).apps.len() == 1;
            if is_alone || targets.iter().any(|it| it.is_reached_by(census.charged(it.scope))) {
                continue;
            }
            claims.push(self.claim(
                app.key,
                targets.clone(),
                FAIR_SHARE,
                (*level, Keeps::EveryShare),
            ));
            if *level != Level::App {
                claims.push(self.claim(
                    app.key,
                    targets.clone(),
                    FAIR_SHARE,
                    (*level, Keeps::Share),
                ));
            }
            let after = census.charged(share.scope) + &app.next;
            let fraction = after.dominant_share(&share.amount);
            if fraction < 1.0 {
                targets.push(Bound::ceiling(share.scope, census.only_in(&share.amount, &after)));
                claims.push(self.claim(
                    app.key,
                    targets,
                    FAIR_SHARE,
                    (*level, Keeps::AsMuch(fraction)),
                ));
            }
        }
        claims
    }
}

/// What a leaf can count on: its guarantee, as far as its share goes.
fn guaranteed(leaf: &QueueCensus) -> Resources {
    leaf.shares.guarantee.min(&leaf.shares.whole_share)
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
    let due = guaranteed(leaf).zip_with(&wanted, |due, wanted| if wanted > 0 { due } else { 0 });
    // The fair share is what protects a leaf from losing containers, so it must not win more than that.
    let targets =
        [due, shares.whole_share.clone()].map(|amount| Bound::new(Scope::Queue(leaf.id), amount));
    let met = unmet(&targets[0], &usage.charged)?;
    unmet(&targets[1], &usage.charged).map(|_| (targets.into(), met))
}

impl Preemptor for Starvation {
    fn duplicate(&self) -> Option<Box<dyn Preemptor>> {
        Some(Box::new(self.clone()))
    }

    fn starved(&mut self, census: &Census) -> Vec<Starved> {
        self.app_shares.clear();
        self.user_shares.clear();
        self.rules.clear();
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
                of_minimum.extend(asking.iter().map(|&app| (met, app, targets.clone())));
            }

            let timeout = inherited(census, leaf.id, |queue| queue.fair_share_timeout);
            let threshold = inherited(census, leaf.id, |queue| queue.fair_share_threshold);
            let threshold = threshold.unwrap_or(settings.fair_share_threshold).min(1.0);
            for app in asking {
                let due = self.app_shares[&app.key].map(|amount| fraction_of(amount, threshold));
                let target = Bound::new(Scope::App(app.key), due);
                if let Some(met) = unmet(&target, &app.usage.charged)
                    && clocks.starved_for(Sufferer::App(app.id), census.now)
                        >= timeout.unwrap_or(settings.fair_share_timeout)
                {
                    of_share.push((met, app, target));
                }
            }
        }
        self.clocks.insert(census.partition, clocks);
        // Equals take turns here too.
        let place = |met: f64, app: &AppCensus| {
            let user = self
                .user_shares
                .get(&app.queue_user)
                .map(|_| census.queue_user(app.queue_user).last_turn);
            (met.to_bits(), census.queue(app.queue).last_turn, Reverse(app.priority), user)
        };
        of_minimum.sort_by_key(|(met, app, _)| place(*met, app));
        of_share.sort_by_key(|(met, app, _)| place(*met, app));
        let mut starved = Vec::new();
        for (_, app, targets) in of_minimum {
            starved.extend(self.claims_of_minimum(census, app, &targets));
        }
        for (_, app, target) in of_share {
            starved.extend(self.claims_of_share(census, app, &target));
        }
        starved
    }

    fn floors(&self, census: &Census, starved: &Starved, victim: &AppCensus) -> Option<Vec<Bound>> {
        let (winner, (level, keeps)) = (census.app(starved.app), self.rules[starved.rule]);
        let parts_at = match victim {
            _ if victim.key == winner.key => return None,
            _ if victim.queue != winner.queue => Level::Queue,
            _ if victim.queue_user != winner.queue_user
                && self.user_shares.contains_key(&victim.queue_user) =>
            {
                Level::User
            }
            _ => Level::App,
        };
        if parts_at != level {
            return None;
        }
        let apart = || census.apart(victim.queue, winner.queue);
        let mut floors: Vec<Bound> = (self.shares_of(census, victim, level).into_iter())
            .filter(|(own, _)| *own == level || matches!(keeps, Keeps::EveryShare))
            .map(|(_, share)| share)
            .chain(
                apart()
                    .skip(1)
                    .map(|it| Bound::new(Scope::Queue(it.id), it.shares.whole_share.clone())),
            )
            .collect();
        match keeps {
            Keeps::EveryShare | Keeps::Share => {}
            Keeps::AsMuch(fraction) => {
                let both = |Bound { scope, amount, .. }| {
                    let kept = amount.map(|amount| fraction_of(amount, fraction));
                    let above = Bound::ceiling(scope, census.only_in(&amount, &amount));
                    [Bound::new(scope, kept), above]
                };
                floors = floors.into_iter().flat_map(both).collect();
            }
            Keeps::Guarantee => {
                let ceiling = |id, counted: &Resources, amount: &Resources| {
                    Bound::ceiling(Scope::Queue(id), census.only_in(counted, amount))
                };
                let [owed, own] = [winner, victim].map(|app| guaranteed(census.queue(app.queue)));
                floors = apart().map(|it| ceiling(it.id, &owed, &it.shares.fair_share)).collect();
                floors.extend((!own.is_zero()).then(|| ceiling(victim.queue, &own, &own)));
            }
        }
        let may_lose_master = matches!(keeps, Keeps::EveryShare | Keeps::Guarantee)
            && inherited(census, victim.queue, |queue| queue.preempt_masters)
                .unwrap_or(self.settings.preempt_masters);
        if !may_lose_master {
            floors.push(Bound::new(Scope::App(victim.key), victim.usage.masters.clone()));
        }
        Some(floors)
    }
}
