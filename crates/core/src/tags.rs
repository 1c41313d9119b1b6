//! How many containers with each allocation tag are on each node and in each rack, and who cares.

use std::collections::HashMap;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::nodes::Node;
use crate::{
    AppId, Attributes, Cardinality, Constraint, Domain, Namespace, NodeKey, PlaceKey,
    PlacementTerms,
};

type ByName<T> = HashMap<String, T, foldhash::fast::RandomState>;

/// A node, as constraints see it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Site {
    pub(crate) node: NodeKey,
    pub(crate) rack: PlaceKey,
}

/// A node or a rack.
type Spot = (Domain, u32);

impl Site {
    #[inline]
    fn spot(self, domain: Domain) -> Spot {
        (domain, if domain == Domain::Node { self.node.0 } else { self.rack.0 })
    }
}

/// An application, with the tags that it was submitted with.
#[derive(Clone, Copy, Debug)]
pub(crate) struct TagOwner<'a> {
    pub(crate) id: AppId,
    pub(crate) app_tags: &'a [String],
}

impl TagOwner<'_> {
    /// Whether its containers count for a constraint of `asker`'s.
    pub(crate) fn is_in(self, namespace: &Namespace, asker: AppId) -> bool {
        match namespace {
            Namespace::Own => self.id == asker,
            Namespace::Others => self.id != asker,
            Namespace::All => true,
            Namespace::App(id) => self.id == *id,
            Namespace::AppTag(tag) => self.app_tags.contains(tag),
        }
    }
}

/// A bound that some ask puts on a count. Asks with equal ones share it, so a change costs no more for there being many.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Threshold {
    domain: Domain,
    min: u32,
    max: u32,
    /// Whose containers are left out.
    except: Option<AppId>,
    /// A gang cares how far below the maximum a count is.
    is_gangs: bool,
}

/// One tag, among the containers of some applications.
#[derive(Clone, Debug, Default)]
struct Tally {
    counts: FxHashMap<Spot, u32>,
    thresholds: SmallVec<[(Threshold, u32); 1]>,
}

#[derive(Clone, Debug, Default)]
struct Tag {
    everyone: Tally,
    by_app: FxHashMap<AppId, Tally>,
    by_app_tag: ByName<Tally>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct TagIndex(ByName<Tag>);

/// How far around a node a change may have made some constraint hold, and made some fail.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Crossings {
    pub(crate) opened: Option<Domain>,
    pub(crate) closed: Option<Domain>,
}

impl Tally {
    #[inline]
    fn at(&self, spot: Spot) -> u32 {
        self.counts.get(&spot).copied().unwrap_or(0)
    }

    fn is_unused(&self) -> bool {
        self.counts.is_empty() && self.thresholds.is_empty()
    }

    #[inline]
    fn count(&mut self, site: Site, is_added: bool) {
        for spot in [Domain::Node, Domain::Rack].map(|domain| site.spot(domain)) {
            let count = self.counts.entry(spot).or_default();
            *count = if is_added { *count + 1 } else { *count - 1 };
            if *count == 0 {
                self.counts.remove(&spot);
            }
        }
    }

    /// For a count that has just changed by one.
    #[inline]
    fn note_crossings(
        &self,
        by_app: Option<&FxHashMap<AppId, Self>>,
        (site, is_added): (Site, bool),
        crossings: &mut Crossings,
    ) {
        for &(Threshold { domain, min, max, except, is_gangs }, _) in &self.thresholds {
            let spot = site.spot(domain);
            let left_out = except.and_then(|id| by_app?.get(&id)).map_or(0, |it| it.at(spot));
            let count = self.at(spot) - left_out;
            let (opened, closed) = match is_added {
                true => (count == min, count.checked_sub(1) == Some(max)),
                false => (count == max || is_gangs && count < max, count + 1 == min),
            };
            for (reach, crossed) in
                [(&mut crossings.opened, opened), (&mut crossings.closed, closed)]
            {
                if crossed && *reach != Some(Domain::Rack) {
                    *reach = Some(domain);
                }
            }
        }
    }
}

/// As `entry`, without a copy of the name each time.
#[inline]
fn named<'a, T: Default>(table: &'a mut ByName<T>, name: &str) -> &'a mut T {
    if !table.contains_key(name) {
        table.insert(name.into(), T::default());
    }
    table.get_mut(name).expect("just added")
}

impl Tag {
    fn is_unused(&self) -> bool {
        self.everyone.is_unused() && self.by_app.is_empty() && self.by_app_tag.is_empty()
    }

    #[inline]
    fn change_app(&mut self, id: AppId, change: impl FnOnce(&mut Tally)) {
        let tally = self.by_app.entry(id).or_default();
        change(tally);
        if tally.is_unused() {
            self.by_app.remove(&id);
        }
    }

    fn change_app_tag(&mut self, app_tag: &str, change: impl FnOnce(&mut Tally)) {
        let tally = named(&mut self.by_app_tag, app_tag);
        change(tally);
        if tally.is_unused() {
            self.by_app_tag.remove(app_tag);
        }
    }
}

impl TagIndex {
    #[inline]
    fn change(&mut self, name: &str, change: impl FnOnce(&mut Tag)) {
        let tag = named(&mut self.0, name);
        change(tag);
        if tag.is_unused() {
            self.0.remove(name);
        }
    }

    /// Adds a container's tags, or takes them away.
    pub(crate) fn count(
        &mut self,
        tags: &[String],
        owner: TagOwner<'_>,
        site: Site,
        is_added: bool,
    ) -> Crossings {
        let mut crossings = Crossings::default();
        for name in tags {
            self.change(name, |tag| {
                let mut count = |tally: &mut Tally| {
                    tally.count(site, is_added);
                    tally.note_crossings(None, (site, is_added), &mut crossings);
                };
                tag.change_app(owner.id, &mut count);
                for (at, app_tag) in owner.app_tags.iter().enumerate() {
                    if !owner.app_tags[..at].contains(app_tag) {
                        tag.change_app_tag(app_tag, &mut count);
                    }
                }
                tag.everyone.count(site, is_added);
                tag.everyone.note_crossings(Some(&tag.by_app), (site, is_added), &mut crossings);
            });
        }
        crossings
    }

    /// Starts or stops reporting the changes that matter to an ask's constraint.
    pub(crate) fn watch(&mut self, constraint: &Constraint, asker: AppId, gang: bool, add: bool) {
        constraint.for_each_bound(&mut |Cardinality { domain, namespace, tag, min, max }| {
            let except = (*namespace == Namespace::Others).then_some(asker);
            let threshold =
                Threshold { domain: *domain, min: *min, max: *max, except, is_gangs: gang };
            let toggle = |Tally { thresholds, .. }: &mut Tally| match thresholds
                .iter()
                .position(|(known, _)| *known == threshold)
            {
                Some(at) if add => thresholds[at].1 += 1,
                Some(at) if thresholds[at].1 > 1 => thresholds[at].1 -= 1,
                Some(at) => drop(thresholds.swap_remove(at)),
                None => thresholds.push((threshold, 1)),
            };
            self.change(tag, |tag| match namespace {
                Namespace::Own => tag.change_app(asker, toggle),
                Namespace::App(id) => tag.change_app(*id, toggle),
                Namespace::AppTag(app_tag) => tag.change_app_tag(app_tag, toggle),
                Namespace::Others | Namespace::All => toggle(&mut tag.everyone),
            });
        });
    }

    #[inline]
    fn cardinality(&self, bound: &Cardinality, asker: AppId, site: Site) -> u32 {
        let Some(tag) = self.0.get(&bound.tag) else { return 0 };
        let spot = site.spot(bound.domain);
        let of_app = |id: AppId| tag.by_app.get(&id).map_or(0, |tally| tally.at(spot));
        match &bound.namespace {
            Namespace::Own => of_app(asker),
            Namespace::Others => tag.everyone.at(spot) - of_app(asker),
            Namespace::All => tag.everyone.at(spot),
            Namespace::App(id) => of_app(*id),
            Namespace::AppTag(name) => tag.by_app_tag.get(name).map_or(0, |tally| tally.at(spot)),
        }
    }

    #[inline]
    pub(crate) fn meets(
        &self,
        constraint: &Constraint,
        asker: AppId,
        site: Site,
        attributes: &Attributes,
    ) -> bool {
        constraint.holds(attributes, &|bound| bound.admits(self.cardinality(bound, asker, site)))
    }

    /// Whether the two have the same counts and thresholds.
    pub(crate) fn agrees_with(&self, other: &Self) -> bool {
        let same = |own: &Tally, other: Option<&Tally>| {
            other.is_some_and(|other| {
                own.counts == other.counts
                    && own.thresholds.len() == other.thresholds.len()
                    && own.thresholds.iter().all(|it| other.thresholds.contains(it))
            })
        };
        let covers = |own: &Self, other: &Self| {
            own.0.iter().all(|(name, own)| {
                other.0.get(name).is_some_and(|other| {
                    same(&own.everyone, Some(&other.everyone))
                        && own.by_app.iter().all(|(id, it)| same(it, other.by_app.get(id)))
                        && own
                            .by_app_tag
                            .iter()
                            .all(|(tag, it)| same(it, other.by_app_tag.get(tag)))
                })
            })
        };
        covers(self, other) && covers(other, self)
    }
}

/// Hands out places for several containers of one ask, each of which counts against the next.
pub(crate) struct Ration<'a> {
    terms: Option<&'a PlacementTerms>,
    owner: TagOwner<'a>,
    /// `None` asks what could be had if the tags that are there now were as the ask would like.
    present: Option<&'a TagIndex>,
    taken: FxHashMap<Spot, u64>,
}

impl<'a> Ration<'a> {
    pub(crate) fn new(
        terms: Option<&'a PlacementTerms>,
        owner: TagOwner<'a>,
        present: Option<&'a TagIndex>,
    ) -> Self {
        Self { terms, owner, present, taken: FxHashMap::default() }
    }

    /// Takes as many of `count` places on the node as the constraint allows.
    pub(crate) fn take(&mut self, node: &Node, count: u64) -> u64 {
        let Some(terms @ PlacementTerms { constraint: Some(constraint), .. }) = self.terms else {
            return count;
        };
        let (site, id) = (node.site(), self.owner.id);
        let is_met = match self.present {
            Some(index) => index.meets(constraint, id, site, &node.attributes),
            None => constraint.holds(&node.attributes, &|_| true),
        };
        let bounds = terms.own_bounds().filter(|it| self.owner.is_in(&it.namespace, id));
        let allowed = bounds.map(|bound| {
            let there = self.present.map_or(0, |index| index.cardinality(bound, id, site));
            let taken = self.taken.get(&site.spot(bound.domain)).copied().unwrap_or(0);
            (u64::from(bound.max) + 1).saturating_sub(u64::from(there).saturating_add(taken))
        });
        let count = allowed.fold(if is_met { count } else { 0 }, u64::min);
        if count > 0 {
            for domain in [Domain::Node, Domain::Rack] {
                let taken = self.taken.entry(site.spot(domain)).or_default();
                *taken = taken.saturating_add(count);
            }
        }
        count
    }
}
