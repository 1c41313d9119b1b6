//! The stored bookings without their plans, for taking over from another manager and handing back.

use warpline_core::ResourceTypes;
use warpline_store::{Batch, Store, StoreError};

use crate::record::{self, TABLE};
use crate::{Reservation, ReservationId};

fn if_standing(
    store: &Store,
    value: &[u8],
    types: &ResourceTypes,
) -> Result<Option<Reservation>, StoreError> {
    Ok(record::decode(store, value, types)?.ok().filter(|booking| booking.dropped.is_none()))
}

/// Those that hold room.
pub fn standing(store: &Store, types: &ResourceTypes) -> Result<Vec<Reservation>, StoreError> {
    store
        .scan(TABLE)
        .filter_map(|row| row.and_then(|row| if_standing(store, &row.1, types)).transpose())
        .collect()
}

/// Those that a commit changes, each as it then is if it holds room.
pub fn changed(
    commit: &Batch,
    store: &Store,
    types: &ResourceTypes,
) -> Result<Vec<(ReservationId, Option<Reservation>)>, StoreError> {
    let changes =
        commit.changes_to(TABLE).filter_map(|(key, value)| Some((record::id_of(key)?, value)));
    changes
        .map(|(id, value)| Ok((id, value.map_or(Ok(None), |it| if_standing(store, it, types))?)))
        .collect()
}

/// Puts these in the place of those that stand. One that is unchanged keeps its record, which says more.
pub fn replace_all(
    store: &Store,
    records: &mut Batch,
    bookings: Vec<Reservation>,
    types: &ResourceTypes,
) -> Result<(), StoreError> {
    let mut wanted: std::collections::BTreeMap<_, _> =
        bookings.into_iter().map(|it| (it.id, it)).collect();
    for own in standing(store, types)? {
        match wanted.get(&own.id) {
            Some(same) if same.accepted_at == own.accepted_at => drop(wanted.remove(&own.id)),
            Some(_) => {}
            None => record::delete(records, own.id),
        }
    }
    wanted.values().for_each(|booking| record::put(records, booking, types));
    Ok(())
}
