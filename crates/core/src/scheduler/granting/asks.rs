//! Creates, changes and removes asks, and keeps what they have pending in the books.

use smallvec::SmallVec;

use super::waiting::toggle_in;
use crate::ask::{Ask, AskName, Listing, ListingState, Purpose};
use crate::locality::Membership;
use crate::ranking::{Lane, Mask};
use crate::scheduler::State;
use crate::{
    AppKey, AskKey, Change, Location, Millis, PartitionId, PlaceKey, PlacementTerms, Resources,
    Scheduler, ShapeKey,
};

/// An ask's entry for anywhere, checked and rounded.
pub(crate) struct Total {
    pub(crate) size: Resources,
    pub(crate) partition: PartitionId,
    pub(crate) count: u32,
    pub(crate) gang: bool,
    pub(crate) time_limit: Option<Millis>,
    pub(crate) terms: PlacementTerms,
}

impl Total {
    pub(crate) fn new(size: Resources, partition: PartitionId, count: u32) -> Self {
        Self {
            size,
            partition,
            count,
            gang: false,
            time_limit: None,
            terms: PlacementTerms::default(),
        }
    }
}

impl Scheduler {
    /// Finds the ask, or makes one with nothing wanted, and takes it out of line until [`Self::close_ask`].
    pub(crate) fn open_ask(&mut self, app: AppKey, name: AskName, purpose: Purpose) -> AskKey {
        let (priority, request_id, apart) = name;
        if let Some(&key) = self.state.books.apps[app].asks.get(&name) {
            self.state.unlist_ask(key);
            return key;
        }
        let size = Resources::ZERO;
        let shape = self.state.shapes.acquire(&size);
        let key = self.state.asks.insert(Ask {
            app,
            partition: PartitionId::DEFAULT,
            shape,
            size,
            count: 0,
            pending: 0,
            undelivered: 0,
            priority,
            request_id,
            apart,
            purpose,
            gang: false,
            time_limit: None,
            resting: false,
            woken_for: None,
            holds: Vec::new(),
            preferences: None,
            constrained: None,
            listings: SmallVec::new(),
        });
        self.state.books.apps[app].asks.insert(name, key);
        key
    }

    /// Sets the total of an open ask, as its master sees it.
    pub(crate) fn set_total(&mut self, key: AskKey, total: Total) {
        let ask = &self.state.asks[key];
        let count = total.count.saturating_sub(ask.undelivered);
        let reshaped = count > 0
            && (ask.size != total.size
                || ask.partition != total.partition
                || ask.gang != total.gang
                || ask.time_limit != total.time_limit
                || ask.terms().map_or(!total.terms.is_empty(), |terms| *terms != total.terms));
        let kept_holds =
            if reshaped || ask.gang && count != ask.count { 0 } else { count as usize };
        if ask.holds.len() > kept_holds {
            self.trim_holds(key, kept_holds);
            self.state.unlist_ask(key);
        }
        if reshaped {
            self.state.asks[key].count = 0;
            self.sync_ask(key);
            self.state.clear_terms(key);
            self.state.leave_racks(key);
            self.forget_recycled_shapes();
            let shape = self.state.shapes.acquire(&total.size);
            let ask = &mut self.state.asks[key];
            let old = std::mem::replace(&mut ask.shape, shape);
            (ask.size, ask.partition, ask.gang) = (total.size, total.partition, total.gang);
            ask.time_limit = total.time_limit;
            ask.search_afresh();
            self.state.tiny.resize_ask(key, Some(&ask.size));
            self.state.release_shape(old);
            if !total.terms.is_empty() {
                self.state.set_terms(key, total.terms);
            }
            self.state.lay_listings(key);
        }
        self.state.asks[key].count = count;
    }

    /// Applies a master's entry for a host or a rack to an open ask.
    pub(crate) fn set_preference(
        &mut self,
        key: AskKey,
        location: &Location,
        count: u32,
        relaxes: bool,
    ) {
        let state = &mut self.state;
        let ask = &mut state.asks[key];
        let (places, is_host) = (&mut state.nodes.places, matches!(location, Location::Host(_)));
        let Some(place) =
            places.find(location).or_else(|| (count > 0).then(|| places.add(location)))
        else {
            return;
        };
        let preferences = ask.preferences.get_or_insert_default();
        match preferences.list_mut(is_host).set(place, count, !is_host && !relaxes) {
            Membership::Added => {
                places.retain(place);
                state.books.apps[ask.app].preferences += 1;
                if is_host {
                    places.all[place].watchers.insert(key);
                } else if preferences.is_at_all_racks {
                    places.all[place].patient.insert((ask.shape, key));
                }
            }
            Membership::Revived => {}
            Membership::Removed => return state.forget_preference(key, place),
            Membership::Unchanged => return,
        }
        // Its search goes on from the log, so the room that this host has already must come up there.
        if is_host && preferences.hosts.in_vain_until.is_some() {
            let room = &state.nodes.free_indexes[ask.partition.index()];
            let nodes = places.all[place].nodes.iter().filter(|&&it| room.fits_on(it, &ask.size));
            nodes.for_each(|&node| state.nodes.log.push(node));
        }
    }

    /// Puts an open ask back in line, or removes it if nothing is left of it.
    pub(crate) fn close_ask(&mut self, key: AskKey) {
        let ask = &mut self.state.asks[key];
        ask.preferences.take_if(|preferences| preferences.is_empty());
        if let Some(preferences) = &mut ask.preferences {
            preferences.recount(ask.count);
        }
        self.sync_ask(key);
        self.state.holds.reconsider_oversized(Some(key));
        self.state.holds.review(&self.state.asks[key], key);
        let ask = &self.state.asks[key];
        // Hosts may be named a call ahead of the total.
        let names_places = ask
            .preferences
            .as_ref()
            .is_some_and(|preferences| preferences.hosts.sum + preferences.racks.sum > 0);
        if ask.count == 0 && ask.undelivered == 0 && !(names_places && ask.listings.is_empty()) {
            self.remove_ask(key);
        }
    }

    /// Sets the manager's own ask, for a master or for a job's runs.
    pub(crate) fn set_own_ask(&mut self, app: AppKey, purpose: Purpose, total: Total) {
        let key = self.open_ask(app, (0, -1, 0), purpose);
        self.set_total(key, total);
        if purpose == Purpose::Master {
            for (name, relaxes) in &self.state.books.apps[app].record.spec.clone().master_places {
                match Location::from_name(name) {
                    Location::Anywhere => self.set_relaxation(key, *relaxes),
                    place => self.set_preference(key, &place, 1, *relaxes),
                }
            }
        }
        self.close_ask(key);
    }

    /// Says whether an open ask settles for racks that it does not name.
    pub(crate) fn set_relaxation(&mut self, key: AskKey, relaxes: bool) {
        let preferences = &mut self.state.asks[key].preferences;
        if !relaxes || preferences.is_some() {
            preferences.get_or_insert_default().strict = !relaxes;
        }
    }

    /// Makes the books and the rankings agree with the ask's count and holds, and with whether its application is active.
    pub(crate) fn sync_ask(&mut self, key: AskKey) {
        let changed = self.state.recount_pending(key);
        self.state.relist_ask(key);
        let ask = &self.state.asks[key];
        let (app, partition) = (ask.app, ask.partition);
        self.state.books.apps[app].view = None;
        if changed {
            self.changed(app, partition, Change::Demand { app, partition });
        } else {
            self.state.holds.loan_review.is_stirred = true;
            self.state.wake_leaf(self.state.books.apps[app].queue);
        }
    }

    pub(crate) fn sync_asks(&mut self, app: AppKey) {
        for key in self.state.asks_of(app) {
            self.sync_ask(key);
        }
    }

    pub(crate) fn clear_asks(&mut self, app: AppKey) {
        for key in self.state.asks_of(app) {
            self.withdraw_ask(key);
        }
    }

    /// The ask must have nothing undelivered.
    pub(crate) fn withdraw_ask(&mut self, key: AskKey) {
        self.trim_holds(key, 0);
        self.state.asks[key].count = 0;
        self.sync_ask(key);
        self.remove_ask(key);
    }

    /// The ask must have nothing pending or held.
    pub(crate) fn remove_ask(&mut self, key: AskKey) {
        let state = &mut self.state;
        state.clear_terms(key);
        state.leave_racks(key);
        let ask = state.asks.remove(key);
        state.tiny.resize_ask(key, None);
        let app = &mut state.books.apps[ask.app];
        app.asks.remove(&ask.name());
        for place in ask.preferences.iter().flat_map(|preferences| {
            preferences.hosts.by_place.places().chain(preferences.racks.by_place.places())
        }) {
            state.nodes.places.all[place].watchers.remove(key);
            state.nodes.places.release(place);
            app.preferences -= 1;
        }
        state.release_shape(ask.shape);
    }

    fn forget_recycled_shapes(&mut self) {
        self.state.shapes.recycle(|bits| {
            // No ask carries these bits, so clearing them changes no ranking's mask.
            let rankings =
                self.state.books.queues.values_mut().flat_map(|queue| queue.rankings.iter_mut());
            rankings.for_each(|ranking| ranking.at_max &= !bits);
        });
    }
}

impl State {
    pub(crate) fn asks_of(&self, app: AppKey) -> SmallVec<[AskKey; 4]> {
        self.books.apps[app].asks.values().copied().collect()
    }

    fn release_shape(&mut self, key: ShapeKey) {
        if let Some(shape) = self.shapes.release(key) {
            self.nodes.free_indexes.iter_mut().for_each(|room| room.forget(key, shape.bit));
        }
    }

    /// Follows the removal of a place from the ask's preferences.
    pub(crate) fn forget_preference(&mut self, key: AskKey, place: PlaceKey) {
        let (ask, places) = (&self.asks[key], &mut self.nodes.places);
        places.all[place].watchers.remove(key);
        places.all[place].patient.remove((ask.shape, key));
        places.release(place);
        self.books.apps[ask.app].preferences -= 1;
    }

    /// Gives an ask that is out of line a listing in every lane that it may use.
    pub(crate) fn lay_listings(&mut self, key: AskKey) {
        let ask = &mut self.asks[key];
        let may_borrow =
            ask.partition == PartitionId::DEFAULT && ask.purpose != Purpose::Master && !ask.gang;
        let lenders = self
            .books
            .partitions()
            .filter(|partition| may_borrow && self.books.partitions[partition.index()].lends());
        let lanes = std::iter::once(Lane::own(ask.partition)).chain(lenders.map(Lane::borrowing));
        ask.listings = lanes
            .map(|lane| Listing { lane, state: ListingState::Idle, mask: Mask::default(), seen: 0 })
            .collect();
    }

    /// Takes the ask out of its application's rankings.
    pub(crate) fn unlist_ask(&mut self, key: AskKey) {
        for listing in 0..self.asks[key].listings.len() {
            self.list_as(key, listing, ListingState::Idle);
        }
    }

    /// Puts the ask in line afresh if it has something pending, and takes it out if not.
    pub(crate) fn relist_ask(&mut self, key: AskKey) {
        let state =
            if self.asks[key].pending > 0 { ListingState::Ready } else { ListingState::Idle };
        for listing in 0..self.asks[key].listings.len() {
            self.list_as(key, listing, state);
        }
    }

    /// Returns whether the amount changed.
    #[inline]
    pub(crate) fn recount_pending(&mut self, key: AskKey) -> bool {
        let ask = &mut self.asks[key];
        let app = &self.books.apps[ask.app];
        let pending = if app.active { ask.count - ask.holds.len() as u32 } else { 0 };
        let old = std::mem::replace(&mut ask.pending, pending);
        if old == pending {
            return false;
        }
        if (old == 0 || pending == 0) && ask.purpose != Purpose::Master {
            self.books.count_open_ask(app.queue_user, ask.partition, old == 0);
            if let Some(limit) = ask.time_limit {
                toggle_in(&mut self.timed_asks, (ask.partition, ask.shape), (limit, key), old == 0);
            }
        }
        // A fall is added as its two's complement.
        let count = u64::from(pending).wrapping_sub(old.into());
        let amount = ask.size.map(|amount| amount.wrapping_mul(count));
        self.books.change_usage(ask.app, ask.partition, |usage| {
            usage.pending += &amount;
            usage.pending_containers = usage.pending_containers.wrapping_add(count);
        });
        true
    }
}
