//! The nodes, containers and asks of one partition, copied for the planner.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::ledger::{Account, Cap, Ledger};
use crate::ask::{Ask, AskName, Purpose};
use crate::locality::LocalityPreferences;
use crate::scheduler::State;
use crate::tags::{Site, TagIndex};
use crate::{
    AppKey, AppSpec, AskKey, Attributes, Blocked, ContainerId, Millis, NodeKey, NodeKind,
    OffEmbedded, PartitionId, PlaceKey, PlacementTerms, QueueId, Resources, Role, Scheduler, Scope,
};

/// The most containers copied for one analysis. A larger partition is gone over in turns.
const MAX_CANDIDATES: usize = 30_000;
/// The most asks of one application that are considered.
const MAX_WANTS: usize = 64;

#[derive(Debug)]
pub(super) struct Occupancy {
    /// In key order.
    pub(super) nodes: Vec<NodeOccupancy>,
    pub(super) candidates: Vec<Candidate>,
    pub(super) wants: BTreeMap<AppKey, Vec<Want>>,
    pub(super) ceilings: BTreeMap<QueueId, Resources>,
    /// As they will be once the preemptions under way are done. `None` unless some want has a constraint.
    pub(super) tags: Option<TagIndex>,
    /// The candidates that have tags, if that matters.
    pub(super) tagged: BTreeMap<ContainerId, Arc<Vec<String>>>,
}

#[derive(Debug)]
pub(super) struct NodeOccupancy {
    pub(super) key: NodeKey,
    pub(super) host: PlaceKey,
    pub(super) rack: PlaceKey,
    pub(super) kind: NodeKind,
    pub(super) attributes: Arc<Attributes>,
    pub(super) limit: Resources,
    /// Less the containers that have been warned, plus the holds made for them.
    pub(super) used: Resources,
    /// The holder whose turn it is here, and whether it is due. Only a guarantee or a booking may have the idle room,
    /// or if it is due, any.
    pub(super) kept_for: Option<(AppKey, bool)>,
}

impl NodeOccupancy {
    pub(super) fn site(&self) -> Site {
        Site { node: self.key, rack: self.rack }
    }
}

/// A container that has not been warned.
#[derive(Debug)]
pub(super) struct Candidate {
    pub(super) id: ContainerId,
    pub(super) app: AppKey,
    /// A position in [`Occupancy::nodes`].
    pub(super) node: usize,
    pub(super) size: Resources,
    pub(super) granted: Millis,
    pub(super) is_master: bool,
}

/// The part of an ask for which nothing is being preempted yet.
#[derive(Clone, Debug)]
pub(super) struct Want {
    pub(super) name: AskName,
    pub(super) size: Resources,
    pub(super) count: u32,
    pub(super) gang: bool,
    /// Its user may gain only what they lose.
    pub(super) at_user_limit: bool,
    /// Only if they rule nodes out for good.
    pub(super) preferences: Option<LocalityPreferences>,
    pub(super) blocklist: BTreeSet<PlaceKey>,
    pub(super) off_embedded: Option<OffEmbedded>,
    pub(super) barred: Vec<NodeKey>,
    pub(super) only_node: Option<NodeKey>,
    /// With its application's spec, which says who has its tags.
    pub(super) terms: Option<(PlacementTerms, Arc<AppSpec>)>,
}

impl Scheduler {
    pub(super) fn occupancy(
        &self,
        partition: PartitionId,
        outlook: &Ledger<impl Fn(Account) -> Resources>,
    ) -> Occupancy {
        let state = &self.state;
        let usable = state.nodes.in_partition(partition).filter(|(_, node)| node.is_responsive());
        let kept = state.nodes_kept_for_holders();
        let listed = usable.map(|(key, node)| NodeOccupancy {
            key,
            host: node.host,
            rack: node.rack,
            kind: node.kind,
            attributes: node.attributes.clone(),
            limit: node.limit.clone(),
            used: outlook.balance(Account::Node(key)),
            kept_for: kept.get(&key).copied(),
        });
        let nodes: Vec<NodeOccupancy> = listed.collect();
        let start = state.preemption.occupancy_cursor % nodes.len().max(1);
        let containers = (start..nodes.len()).chain(0..start).flat_map(|node| {
            let lives = state.nodes.all[nodes[node].key]
                .containers
                .iter()
                .map(|&key| &state.containers[key]);
            lives.filter(|live| live.warned_for.is_none()).map(move |live| Candidate {
                id: live.id,
                app: live.app,
                node,
                size: live.size.clone(),
                granted: live.granted,
                is_master: live.role == Role::Master,
            })
        });
        let candidates: Vec<Candidate> = containers.take(MAX_CANDIDATES).collect();
        let wants =
            state.books.apps.iter().filter(|(_, app)| app.active && !app.asks.is_empty()).map(
                |(key, app)| {
                    (
                        key,
                        app.asks
                            .values()
                            .filter_map(|&ask| self.want(ask, partition))
                            .take(MAX_WANTS)
                            .collect(),
                    )
                },
            );
        let ceilings = state
            .books
            .queues()
            .filter_map(|(id, queue)| Some((id, queue.slices[partition.index()].ceiling.clone()?)));
        let wants: BTreeMap<AppKey, Vec<Want>> = wants.collect();
        let mut terms = wants.values().flatten().filter_map(|want| want.terms.as_ref());
        let tags = terms.any(|(terms, _)| terms.constraint.is_some()).then(|| state.tags_ahead());
        let tagged = candidates.iter().take_while(|_| tags.is_some()).filter_map(|it| {
            Some((it.id, state.containers[state.container_key(it.id)?].tags.clone()?))
        });
        let tagged = tagged.collect();
        Occupancy { nodes, candidates, wants, ceilings: ceilings.collect(), tags, tagged }
    }

    fn want(&self, key: AskKey, partition: PartitionId) -> Option<Want> {
        let ask = &self.state.asks[key];
        let (app, count) = (&self.state.books.apps[ask.app], self.startable(key, partition));
        let at_user_limit = match self.policy_verdict(key) {
            Ok(()) => false,
            Err(Blocked::UserLimit(_)) => true,
            Err(_) => return None,
        };
        let is_strict = |preferences: &&LocalityPreferences| {
            preferences.strict
                || preferences.racks.by_place.entries().iter().any(|(_, it)| it.strict)
        };
        (count > 0).then(|| Want {
            name: ask.name(),
            size: ask.size.clone(),
            count,
            gang: ask.gang,
            at_user_limit,
            preferences: ask.binding_preferences().filter(is_strict).cloned(),
            blocklist: app.session.blocklist.clone(),
            off_embedded: app.off_embedded,
            barred: app.track_record.barred.keys().copied().collect(),
            only_node: ask.only_node(),
            terms: ask.terms().map(|terms| (terms.clone(), app.record.spec.clone())),
        })
    }

    /// The ask's containers for which nothing is being preempted yet, unless a limit on masters holds them back.
    pub(super) fn startable(&self, key: AskKey, partition: PartitionId) -> u32 {
        let ask = &self.state.asks[key];
        let is_barred = || {
            ask.purpose == Purpose::Master
                && matches!(
                    self.policy_verdict(key),
                    Err(Blocked::MasterShare(_) | Blocked::UserMasterShare(_))
                )
        };
        if ask.partition != partition || is_barred() {
            return 0;
        }
        ask.pending
            + ask
                .holds
                .iter()
                .filter(|&&hold| self.state.holds.all[hold].eviction.is_none())
                .count() as u32
    }

    /// An ask that is held in full passed its limits when the holds were made.
    pub(super) fn policy_verdict(&self, key: AskKey) -> Result<(), Blocked> {
        if self.state.asks[key].pending == 0 {
            Ok(())
        } else {
            self.with_claim(key, |claim| {
                self.state.check_booked_room(key, claim.size).and_then(|()| self.ask_policy(claim))
            })
        }
    }
}

impl State {
    /// With the tags of the containers for which room is being preempted.
    fn tags_ahead(&self) -> TagIndex {
        let mut tags = self.tags.clone();
        for (_, hold) in self.holds.all.iter().filter(|(_, hold)| hold.eviction.is_some()) {
            let (ask, site) = (&self.asks[hold.ask], self.nodes.all[hold.node].site());
            if let Some(terms) = ask.terms() {
                tags.count(terms.tags(), self.books.apps[ask.app].tag_owner(), site, true);
            }
        }
        tags
    }

    /// The application, its user, and its queues from the leaf up.
    pub(super) fn scopes_of(&self, key: AppKey) -> Vec<Scope> {
        let app = &self.books.apps[key];
        [Scope::App(key), Scope::QueueUser(app.queue_user)]
            .into_iter()
            .chain(self.books.path(app.queue).map(Scope::Queue))
            .collect()
    }

    /// What one more container of the ask must fit under.
    pub(super) fn caps_of(
        &self,
        ask: &Ask,
        node: NodeKey,
        user_had: Option<&Resources>,
    ) -> Vec<Cap> {
        let app = &self.books.apps[ask.app];
        let ceilings = self.books.path(app.queue).filter_map(|id| {
            Some((
                Scope::Queue(id),
                self.books.queues[id].slices[ask.partition.index()].ceiling.as_ref()?,
            ))
        });
        let scopes = ceilings.chain(user_had.map(|had| (Scope::QueueUser(app.queue_user), had)));
        let caps = scopes.map(|(scope, limit)| (Account::Scope(scope), limit));
        let on_node = (Account::Node(node), &self.nodes.all[node].limit);
        caps.chain([on_node])
            .map(|(account, limit)| Cap { account, limit: limit.clone() })
            .collect()
    }

    /// The containers of a partition as they are now, without holds.
    pub(super) fn ledger(&self, partition: PartitionId) -> Ledger<impl Fn(Account) -> Resources> {
        let books = &self.books;
        Ledger::new(move |account| {
            let usage = match account {
                Account::Node(node) => return self.nodes.all[node].used.clone(),
                Account::Scope(Scope::Queue(id)) => {
                    books.queues.get(id).map(|queue| queue.usage(partition))
                }
                Account::Scope(Scope::QueueUser(id)) => {
                    books.queue_users.get(id).map(|queue_user| queue_user.usage(partition))
                }
                Account::Scope(Scope::App(key)) => {
                    books.apps.get(key).map(|app| app.usage(partition))
                }
            };
            usage.map(crate::Usage::allocated).unwrap_or_default()
        })
    }

    /// The containers of a partition as they will be once the preemptions under way are done.
    pub(super) fn outlook(&self, partition: PartitionId) -> Ledger<impl Fn(Account) -> Resources> {
        let mut ledger = self.ledger(partition);
        let victims = self.preemption.warnings.values().flatten().map(|warning| &warning.victim);
        victims
            .filter(|victim| self.nodes.all[victim.node].partition == partition)
            .for_each(|victim| ledger.take(victim));
        for (_, hold) in self.holds.all.iter().filter(|(_, hold)| hold.eviction.is_some()) {
            let ask = &self.asks[hold.ask];
            if ask.partition == partition {
                ledger.charge(hold.node, &self.scopes_of(ask.app), &ask.size);
            }
        }
        ledger
    }
}
