//! Finds, for the asks of starved applications, the containers whose end would let them fit. The newest go first.

use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::analysis::{Claimant, Proposal, Source};
use super::ledger::{Account, Cap, Ledger, Loser, Victim};
use super::occupancy::{NodeOccupancy, Occupancy, Want};
use crate::tags::{TagIndex, TagOwner};
use crate::{
    AppCensus, AppId, AppKey, Census, ContainerId, Locality, Millis, NodeKey, Resources, Scope,
};

/// Nodes and containers looked at in one analysis. Those who are starved most come first, and the rest get a later turn.
const MAX_WORK: usize = 2_000_000;

pub(super) fn plan(
    census: &Census,
    mut occupancy: Occupancy,
    claimants: &[Claimant<'_>],
    max_per_round: f64,
) -> Vec<Proposal> {
    occupancy.candidates.sort_unstable_by_key(|candidate| {
        (candidate.is_master, Reverse((candidate.granted, candidate.id)))
    });
    let mut wants = std::mem::take(&mut occupancy.wants);
    let tags = occupancy.tags.take();
    let field = Field::new(census, &occupancy);
    let ledger = Ledger::new(|account| match account {
        Account::Node(key) => field.node(key).used.clone(),
        Account::Scope(scope) => census.charged(scope).clone(),
    });
    let (taken, total_taken, proposals) = Default::default();
    let mut planner =
        Planner { field: &field, ledger, tags, taken, total_taken, max_per_round, proposals };
    for claimant in claimants.iter().take_while(|_| field.work.get() < MAX_WORK) {
        let Some(wants) = wants.get_mut(&claimant.starved.app) else { continue };
        let losers = Losers { field: &field, claimant, known: RefCell::default() };
        wants.iter_mut().for_each(|want| planner.serve(&losers, want));
    }
    planner.proposals
}

struct Field<'a> {
    census: &'a Census,
    occupancy: &'a Occupancy,
    /// Positions in the occupancy's candidates.
    by_node: Vec<Vec<usize>>,
    /// Positions in its nodes, by key.
    node_at: Vec<usize>,
    /// By candidate. Those of one kind have the same application, size and role, so all are spared or none.
    kinds: Vec<usize>,
    /// By kind: the last pass that found it spared.
    spared_in: Vec<Cell<Option<Pass>>>,
    work: Cell<usize>,
}

/// A stretch of ranking during which nothing is taken, named by the work done before it.
type Pass = usize;

impl<'a> Field<'a> {
    fn new(census: &'a Census, occupancy: &'a Occupancy) -> Self {
        let Occupancy { nodes, candidates, .. } = occupancy;
        let mut node_at = vec![0; nodes.last().map_or(0, |node| node.key.index() + 1)];
        nodes.iter().enumerate().for_each(|(at, node)| node_at[node.key.index()] = at);
        let (mut by_node, mut kinds) = (vec![Vec::new(); nodes.len()], Vec::new());
        let mut known = HashMap::with_hasher(foldhash::fast::RandomState::default());
        for (at, it) in candidates.iter().enumerate() {
            by_node[it.node].push(at);
            let next = known.len();
            kinds.push(*known.entry((it.app, &it.size, it.is_master)).or_insert(next));
        }
        let spared_in = vec![Cell::new(None); known.len()];
        Self { census, occupancy, by_node, node_at, kinds, spared_in, work: Cell::new(0) }
    }

    fn node(&self, key: NodeKey) -> &NodeOccupancy {
        &self.occupancy.nodes[self.node_at[key.index()]]
    }

    /// Counts one step, and says whether there is time for it.
    fn spend(&self) -> bool {
        self.work.replace(self.work.get() + 1) < MAX_WORK
    }

    fn scopes_of(&self, app: &AppCensus) -> Vec<Scope> {
        let queues = self.census.path(app.queue).map(|queue| Scope::Queue(queue.id));
        [Scope::App(app.key), Scope::QueueUser(app.queue_user)].into_iter().chain(queues).collect()
    }
}

/// Whom one search may take from.
#[derive(Clone, Copy)]
struct Reach {
    circle: usize,
    masters: bool,
}

/// By application and circle.
type Verdicts = FxHashMap<(AppKey, usize), Option<Arc<Loser>>>;

/// Who may lose containers to one claimant, worked out on demand.
struct Losers<'a> {
    field: &'a Field<'a>,
    claimant: &'a Claimant<'a>,
    known: RefCell<Verdicts>,
}

impl Losers<'_> {
    /// Those of the candidates at these positions that are within reach and not taken yet.
    fn victims(
        &self,
        positions: impl Iterator<Item = usize>,
        reach: Reach,
        taken: &FxHashSet<ContainerId>,
    ) -> impl Iterator<Item = Victim> {
        let Field { census, occupancy, .. } = self.field;
        let candidates =
            positions.take_while(|_| self.field.spend()).map(|at| &occupancy.candidates[at]);
        let open = candidates.filter(move |candidate| {
            (reach.masters || !candidate.is_master) && !taken.contains(&candidate.id)
        });
        open.filter_map(move |candidate| {
            let mut known = self.known.borrow_mut();
            let loser = known.entry((candidate.app, reach.circle)).or_insert_with(|| {
                let app = census.app(candidate.app);
                let floors = self.claimant.floors(census, app, reach.circle)?;
                Some(Arc::new(Loser { scopes: self.field.scopes_of(app), floors }))
            });
            let (loser, node) = (loser.clone()?, occupancy.nodes[candidate.node].key);
            Some(Victim {
                container: candidate.id,
                node,
                size: candidate.size.clone(),
                is_master: candidate.is_master,
                loser,
            })
        })
    }
}

struct Planner<'a, F> {
    field: &'a Field<'a>,
    ledger: Ledger<F>,
    tags: Option<TagIndex>,
    taken: FxHashSet<ContainerId>,
    /// Other than for bookings.
    total_taken: Resources,
    max_per_round: f64,
    proposals: Vec<Proposal>,
}

enum Attempt {
    Placed(Vec<Victim>),
    NotHere,
    /// A limit binds, and those under it have too little to give.
    Nowhere,
}

impl<F: Fn(Account) -> Resources> Planner<'_, F> {
    fn is_done_with(&self, claimant: &Claimant<'_>, want: &Want) -> bool {
        let gain = want.size.times(if want.gang { want.count.into() } else { 1 });
        let is_round_full = !self.total_taken.is_zero()
            && self.total_taken.dominant_share(&self.field.census.total) >= self.max_per_round;
        self.ledger.has_reached_any(&claimant.starved.targets, &gain)
            || is_round_full && matches!(claimant.source, Source::Policy(_))
    }

    fn serve(&mut self, losers: &Losers<'_>, want: &mut Want) {
        let (Field { census, occupancy, .. }, claimant) = (self.field, losers.claimant);
        let app = census.app(claimant.starved.app);
        let scopes = self.field.scopes_of(app);
        let user_had = want
            .at_user_limit
            .then(|| self.ledger.balance(Account::Scope(Scope::QueueUser(app.queue_user))));
        let ceilings = census.path(app.queue).filter_map(|queue| {
            Some((Scope::Queue(queue.id), occupancy.ceilings.get(&queue.id)?.clone()))
        });
        let limits =
            ceilings.chain(user_had.clone().map(|had| (Scope::QueueUser(app.queue_user), had)));
        let limits: Vec<Cap> =
            limits.map(|(scope, limit)| Cap { account: Account::Scope(scope), limit }).collect();

        let mut places: Vec<(NodeKey, Vec<Victim>)> = Vec::new();
        let has_masters = occupancy.candidates.last().is_some_and(|it| it.is_master);
        let reaches = [false].into_iter().chain(has_masters.then_some(true)).flat_map(|masters| {
            (0..claimant.circles()).map(move |circle| Reach { circle, masters })
        });
        for reach in reaches {
            let is_done = |planner: &Self, want: &Want, places: &[_]| {
                want.count == 0 || places.is_empty() && planner.is_done_with(claimant, want)
            };
            if is_done(self, want, &places) {
                break;
            }
            let pass = self.field.work.get();
            let ranked = (0..occupancy.nodes.len())
                .filter_map(|node| self.rank_node(losers, want, node, reach, pass));
            let mut nodes: BinaryHeap<_> = ranked.collect();
            while let Some((_, Reverse(at))) = nodes.pop().filter(|_| !is_done(self, want, &places))
            {
                let node = &occupancy.nodes[at];
                let victims = match self.attempt(losers, want, &limits, at, reach) {
                    Attempt::Placed(victims) => victims,
                    Attempt::NotHere => continue,
                    Attempt::Nowhere => break,
                };
                self.ledger.charge(node.key, &scopes, &want.size);
                self.taken.extend(victims.iter().map(|victim| victim.container));
                if let Some(preferences) = &mut want.preferences {
                    preferences.fulfil(node.host, node.rack, want.count);
                }
                self.count_tags(want, app.id, node.key, true);
                want.count -= 1;
                places.push((node.key, victims));
                if !want.gang || want.count == 0 {
                    self.propose(
                        claimant,
                        want,
                        &scopes,
                        user_had.clone(),
                        std::mem::take(&mut places),
                    );
                }
                nodes.extend(self.rank_node(losers, want, at, reach, self.field.work.get()));
            }
        }
        // What is left is part of a gang.
        want.count += places.len() as u32;
        for (node, victims) in places {
            self.ledger.refund(node, &scopes, &want.size);
            self.count_tags(want, app.id, node, false);
            for victim in victims {
                self.ledger.give_back(&victim);
                self.taken.remove(&victim.container);
            }
        }
    }

    /// A container that is planned counts against constraints as it will once granted.
    fn count_tags(&mut self, want: &Want, id: AppId, node: NodeKey, is_added: bool) {
        if let (Some(tags), Some((terms, spec))) = (&mut self.tags, &want.terms) {
            let site = self.field.node(node).site();
            tags.count(terms.tags(), TagOwner { id, app_tags: &spec.tags }, site, is_added);
        }
    }

    fn accepts(&self, losers: &Losers<'_>, want: &Want, node: &NodeOccupancy) -> bool {
        let constraint = want.terms.as_ref().and_then(|(terms, _)| terms.constraint.as_ref());
        accepts(want, node)
            && constraint.zip(self.tags.as_ref()).is_none_or(|(constraint, tags)| {
                let asker = self.field.census.app(losers.claimant.starved.app).id;
                tags.meets(constraint, asker, node.site(), &node.attributes)
            })
    }

    /// Nodes with room come first, then those with the newest container to give. `None` if the node is of no use.
    fn rank_node(
        &self,
        losers: &Losers<'_>,
        want: &Want,
        at: usize,
        reach: Reach,
        pass: Pass,
    ) -> Option<(Millis, Reverse<usize>)> {
        let node = &self.field.occupancy.nodes[at];
        if !self.field.spend() || !self.accepts(losers, want, node) {
            return None;
        }
        let kept = node.kept_for.filter(|&(holder, _)| !losers.claimant.goes_before(holder));
        if self.ledger.fits(&want.size, &[cap_of(node)]) {
            return kept.is_none().then_some((Millis::MAX, Reverse(at)));
        }
        if kept.is_some_and(|(_, is_due)| is_due) {
            return None;
        }
        let Field { occupancy, by_node, kinds, spared_in, .. } = self.field;
        let may_go = |&&candidate: &&usize| {
            let spared = &spared_in[kinds[candidate]];
            if spared.get() == Some(pass)
                || self.taken.contains(&occupancy.candidates[candidate].id)
            {
                self.field.spend();
                return false;
            }
            let mut victim = losers.victims(std::iter::once(candidate), reach, &self.taken);
            let may_go = victim.any(|victim| self.ledger.may_take(&victim));
            spared.set((!may_go).then_some(pass));
            may_go
        };
        let newest = by_node[at].iter().find(may_go)?;
        Some((occupancy.candidates[*newest].granted, Reverse(at)))
    }

    fn attempt(
        &mut self,
        losers: &Losers<'_>,
        want: &Want,
        limits: &[Cap],
        at: usize,
        reach: Reach,
    ) -> Attempt {
        let Field { occupancy, by_node, .. } = self.field;
        // A strict ask may have used up its preference for this node since it was ranked.
        if !self.accepts(losers, want, &occupancy.nodes[at]) {
            return Attempt::NotHere;
        }
        let here = || by_node[at].iter().copied();
        let on_node = cap_of(&occupancy.nodes[at]);
        let unless_needed = |victim: Victim| {
            let tags = occupancy.tagged.get(&victim.container);
            (!tags.is_some_and(|tags| wants_to_be_near(want, tags))).then_some(victim)
        };
        let candidates = losers.victims(here(), reach, &self.taken).filter_map(unless_needed);
        let Some(victims) =
            self.ledger.make_room(&want.size, std::slice::from_ref(&on_node), candidates)
        else {
            return Attempt::NotHere;
        };
        if self.ledger.fits(&want.size, limits) {
            return Attempt::Placed(victims);
        }
        victims.iter().for_each(|victim| self.ledger.give_back(victim));
        let elsewhere =
            (0..occupancy.candidates.len()).filter(|&other| occupancy.candidates[other].node != at);
        let candidates =
            losers.victims(here().chain(elsewhere), reach, &self.taken).filter_map(unless_needed);
        let caps = [limits, &[on_node]].concat();
        self.ledger
            .make_room(&want.size, &caps, candidates)
            .map_or(Attempt::Nowhere, Attempt::Placed)
    }

    fn propose(
        &mut self,
        claimant: &Claimant<'_>,
        want: &Want,
        scopes: &[Scope],
        user_had: Option<Resources>,
        places: Vec<(NodeKey, Vec<Victim>)>,
    ) {
        let booked = match claimant.source {
            Source::Booking { kill_after } => Some(kill_after),
            Source::Policy(_) => {
                places
                    .iter()
                    .flat_map(|(_, victims)| victims)
                    .for_each(|victim| self.total_taken += &victim.size);
                None
            }
        };
        self.proposals.push(Proposal {
            app: self.field.census.app(claimant.starved.app).id,
            scopes: scopes.to_vec(),
            partition: self.field.census.partition,
            ask: want.name,
            size: want.size.clone(),
            gang: want.gang,
            user_had,
            targets: claimant.starved.targets.clone(),
            cause: claimant.starved.cause,
            booked,
            places,
        });
    }
}

fn cap_of(node: &NodeOccupancy) -> Cap {
    Cap { account: Account::Node(node.key), limit: node.limit.clone() }
}

/// Taking a container with such tags could undo what makes the node suit.
fn wants_to_be_near(want: &Want, tags: &[String]) -> bool {
    let mut is_wanted = false;
    if let Some(constraint) = want.terms.as_ref().and_then(|(terms, _)| terms.constraint.as_ref()) {
        constraint.for_each_bound(&mut |it| is_wanted |= it.min > 0 && tags.contains(&it.tag));
    }
    is_wanted
}

fn accepts(want: &Want, node: &NodeOccupancy) -> bool {
    if let Some(only) = want.only_node {
        return only == node.key;
    }
    want.size.fits_in(&node.limit)
        && !want.blocklist.contains(&node.host)
        && !want.blocklist.contains(&node.rack)
        && !want.off_embedded.is_some_and(|why| why.rules_out(node.kind))
        && !want.barred.contains(&node.key)
        && want
            .preferences
            .as_ref()
            .is_none_or(|preferences| preferences.accepts(node.host, node.rack, Locality::Any))
}
