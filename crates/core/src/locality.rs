//! The hosts and racks that an ask names, and how long it holds out for them.

use crate::place_map::PlaceMap;
use crate::{Locality, Millis, PlaceKey};

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Preference {
    pub(crate) count: u32,
    /// Grants here that the master has not heard of.
    pub(crate) undelivered: u32,
    /// On a rack: only the hosts that were named will do.
    pub(crate) strict: bool,
}

/// An ask's preferred hosts, or its preferred racks.
#[derive(Clone, Debug, Default)]
pub(crate) struct PreferenceList {
    pub(crate) by_place: PlaceMap<Preference>,
    pub(crate) sum: u64,
    /// Where the last search ended.
    cursor: usize,
    /// If set, only the nodes that have grown since this entry of the log can have room here.
    pub(crate) in_vain_until: Option<u64>,
}

/// What a change did to a place's presence in a list.
pub(crate) enum Membership {
    Added,
    /// It was listed only for its undelivered grants, and is wanted again.
    Revived,
    Removed,
    Unchanged,
}

impl PreferenceList {
    fn wanted(&self, place: PlaceKey) -> Option<&Preference> {
        self.by_place.get(place).filter(|preference| preference.count > 0)
    }

    /// The places in which any node will do, starting after the last one used.
    pub(crate) fn open(&self) -> impl Iterator<Item = PlaceKey> {
        let (before, after) =
            self.by_place.entries().split_at(self.cursor.min(self.by_place.len()));
        let round = after.iter().chain(before);
        round
            .filter(|(_, preference)| preference.count > 0 && !preference.strict)
            .map(|&(place, _)| place)
    }

    /// A quick test that lets through every place in the list, and few others while the list is short.
    pub(crate) fn sieve(&self) -> impl Fn(PlaceKey) -> bool + use<> {
        const WORDS: usize = 4;
        let spot = |place: PlaceKey| (place.index() / 64 % WORDS, 1u64 << (place.0 % 64));
        let mut words = [u64::MAX; WORDS];
        if self.by_place.len() <= WORDS * 32 {
            words = [0; WORDS];
            self.by_place.places().map(spot).for_each(|(at, bit)| words[at] |= bit);
        }
        move |place| words[spot(place).0] & spot(place).1 != 0
    }

    /// Sets the count as the master sees it. A place stays listed while anything is wanted or undelivered there.
    pub(crate) fn set(&mut self, place: PlaceKey, count: u32, strict: bool) -> Membership {
        let Some((at, listed)) = self.by_place.get_mut(place) else {
            if count == 0 {
                return Membership::Unchanged;
            }
            self.by_place.push(place, Preference { count, undelivered: 0, strict });
            self.sum += u64::from(count);
            return Membership::Added;
        };
        let Preference { count: old, undelivered, .. } = *listed;
        let count = count.saturating_sub(undelivered);
        *listed = Preference { count, undelivered, strict };
        self.sum = self.sum - u64::from(old) + u64::from(count);
        match (old, count, undelivered) {
            (_, 0, 0) => {
                self.by_place.remove_at(at);
                Membership::Removed
            }
            (0, 1.., _) => Membership::Revived,
            _ => Membership::Unchanged,
        }
    }

    fn take(&mut self, place: PlaceKey) -> bool {
        let Some((at, preference)) = self.by_place.get_mut(place).filter(|(_, it)| it.count > 0)
        else {
            return false;
        };
        preference.count -= 1;
        preference.undelivered += 1;
        self.sum -= 1;
        self.cursor = at + 1;
        true
    }

    fn give_back(&mut self, place: PlaceKey) {
        if let Some((_, preference)) = self.by_place.get_mut(place) {
            self.in_vain_until = None;
            preference.count += 1;
            preference.undelivered = preference.undelivered.saturating_sub(1);
            self.sum += 1;
        }
    }

    /// Notes that the master has heard of its grants here. Says whether that removed the place.
    pub(crate) fn deliver(&mut self, place: PlaceKey) -> bool {
        let Some((at, preference)) = self.by_place.get_mut(place) else { return false };
        preference.undelivered = 0;
        let is_spent = preference.count == 0;
        if is_spent {
            self.by_place.remove_at(at);
        }
        is_spent
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct LocalityPreferences {
    pub(crate) hosts: PreferenceList,
    pub(crate) racks: PreferenceList,
    /// Racks that were not named will not do.
    pub(crate) strict: bool,
    /// How many of the wanted containers name hosts, and how many name at least racks.
    for_hosts: u32,
    for_racks: u32,
    /// When racks, and then all nodes, will do. Set at the first placement that is declined.
    racks_from: Option<Millis>,
    any_from: Option<Millis>,
    /// The last time for which a timer was set.
    pub(crate) timer: Option<Millis>,
    /// Whether each of its racks lists it as patient.
    pub(crate) is_at_all_racks: bool,
}

/// Which preferences one grant used up.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fulfilled {
    pub(crate) landed: Locality,
    pub(crate) asked: Locality,
    used_rack: bool,
}

impl Fulfilled {
    pub(crate) const ANYWHERE: Self =
        Self { landed: Locality::Any, asked: Locality::Any, used_rack: false };
}

impl LocalityPreferences {
    pub(crate) fn list_mut(&mut self, is_host: bool) -> &mut PreferenceList {
        if is_host { &mut self.hosts } else { &mut self.racks }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.hosts.by_place.len() + self.racks.by_place.len() == 0 && !self.strict
    }

    pub(crate) fn recount(&mut self, count: u32) {
        self.for_hosts = self.hosts.sum.min(count.into()) as u32;
        self.for_racks = self.racks.sum.max(self.hosts.sum).min(count.into()) as u32;
    }

    /// The least local placement that will do now, for an ask of `count` containers.
    pub(crate) fn level(&self, count: u32, now: Millis) -> Locality {
        let has_come = |time: Option<Millis>| time.is_some_and(|time| time <= now);
        if !self.strict && (count > self.for_racks || has_come(self.any_from)) {
            Locality::Any
        } else if self.for_hosts == 0 || has_come(self.racks_from) {
            Locality::Rack
        } else {
            Locality::Node
        }
    }

    /// When more nodes will next do.
    pub(crate) fn next_relaxation(&self, count: u32, now: Millis) -> Option<Millis> {
        match self.level(count, now) {
            Locality::Node if self.racks.open().next().is_some() => self.racks_from,
            Locality::Node | Locality::Rack => self.any_from.filter(|_| !self.strict),
            Locality::Any => None,
        }
    }

    pub(crate) fn start_delays(&mut self, now: Millis, node_delay: Millis, rack_delay: Millis) {
        let node_delay = if self.for_hosts > 0 { node_delay } else { 0 };
        let racks_from = *self.racks_from.get_or_insert(now.saturating_add(node_delay));
        self.any_from.get_or_insert(racks_from.max(now).saturating_add(rack_delay));
    }

    pub(crate) fn stop_delays(&mut self) {
        (self.racks_from, self.any_from) = (None, None);
    }

    pub(crate) fn accepts(&self, host: PlaceKey, rack: PlaceKey, level: Locality) -> bool {
        self.hosts.wanted(host).is_some()
            || level > Locality::Node
                && match self.racks.wanted(rack) {
                    Some(preference) => !preference.strict,
                    None => !self.strict && level == Locality::Any,
                }
    }

    /// Takes one container on this host off an ask of `count`.
    pub(crate) fn fulfil(&mut self, host: PlaceKey, rack: PlaceKey, count: u32) -> Fulfilled {
        let (used_host, used_rack) = (self.hosts.take(host), self.racks.take(rack));
        let landed = match (used_host, used_rack) {
            (true, _) => Locality::Node,
            (false, true) => Locality::Rack,
            (false, false) => Locality::Any,
        };
        // It counts against the least demanding of the wanted containers that asked for at least this much.
        let asked = match landed {
            Locality::Any if count > self.for_racks => Locality::Any,
            Locality::Any | Locality::Rack
                if self.for_racks > self.for_hosts || self.for_hosts == 0 =>
            {
                Locality::Rack
            }
            _ => Locality::Node,
        };
        self.for_hosts = self.for_hosts.saturating_sub((asked == Locality::Node).into());
        self.for_racks = self.for_racks.saturating_sub((asked != Locality::Any).into());
        match landed {
            Locality::Node => self.stop_delays(),
            Locality::Rack => self.any_from = None,
            Locality::Any => {}
        }
        Fulfilled { landed, asked, used_rack }
    }

    /// Undoes [`Self::fulfil`], for an ask that is back at `count`.
    pub(crate) fn restore(
        &mut self,
        host: PlaceKey,
        rack: PlaceKey,
        fulfilled: Fulfilled,
        count: u32,
    ) {
        if fulfilled.landed == Locality::Node {
            self.hosts.give_back(host);
        }
        if fulfilled.used_rack {
            self.racks.give_back(rack);
        }
        self.recount(count);
    }
}
