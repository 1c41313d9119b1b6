//! Hosts and racks, as small keys. One exists for as long as a node, an ask or a blocklist names it.

use std::collections::{BTreeSet, HashMap};

use smallvec::SmallVec;

use crate::slab::Slab;
use crate::{AskKey, Location, NodeKey, PlaceKey, ShapeKey};

#[derive(Clone, Debug)]
pub(crate) struct Place {
    pub(crate) location: Location,
    pub(crate) nodes: SmallVec<[NodeKey; 2]>,
    /// Where the next search of `nodes` starts.
    pub(crate) cursor: usize,
    /// Asks to wake, if they are waiting, when a node here gains room. A host lists an ask for as long as the ask names it,
    /// so that an ask with thousands of hosts is cheap to set aside; a rack, only while the ask waits for it.
    pub(crate) watchers: BTreeSet<AskKey>,
    /// In place of `watchers`, the asks that wait for this rack only until their delay ends. They may be many, so only as
    /// many are woken as fit.
    pub(crate) patient: BTreeSet<(ShapeKey, AskKey)>,
    references: u32,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Places {
    pub(crate) all: Slab<PlaceKey, Place>,
    by_location: HashMap<Location, PlaceKey, foldhash::fast::RandomState>,
}

impl Places {
    pub(crate) fn find(&self, location: &Location) -> Option<PlaceKey> {
        self.by_location.get(location).copied()
    }

    pub(crate) fn acquire(&mut self, location: &Location) -> PlaceKey {
        let key = self.find(location).unwrap_or_else(|| {
            let (nodes, watchers, patient) = Default::default();
            let key = self.all.insert(Place {
                location: location.clone(),
                nodes,
                cursor: 0,
                watchers,
                patient,
                references: 0,
            });
            self.by_location.insert(location.clone(), key);
            key
        });
        self.all[key].references += 1;
        key
    }

    pub(crate) fn release(&mut self, key: PlaceKey) {
        self.all[key].references -= 1;
        if self.all[key].references == 0 {
            self.by_location.remove(&self.all.remove(key).location);
        }
    }
}
