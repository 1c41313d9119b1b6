//! Saving the plans, and taking them up again after a restart.

use std::sync::Arc;

use warpline_store::{Batch, Store, StoreError};

use super::Reservations;
use crate::record::{self, UnknownType};

impl Reservations {
    /// What has changed since the last call. Write it to the store before answering whoever made the change.
    pub fn take_unsaved(&mut self) -> Batch {
        let mut batch = Batch::new();
        for id in std::mem::take(&mut self.unsaved) {
            match self.get(id) {
                Some(booking) => record::put(&mut batch, booking, &self.cluster.types),
                None => record::delete(&mut batch, id),
            }
        }
        batch
    }

    /// Takes up the stored bookings as they are, and counts nothing.
    ///
    /// Returns those that were left in the store because the configuration lacks one of their resource types.
    pub fn restore(&mut self, store: &Store) -> Result<Vec<UnknownType>, StoreError> {
        let (mut bookings, mut left) = (Vec::new(), Vec::new());
        for entry in store.scan(record::TABLE) {
            match record::decode(store, &entry?.1, &self.cluster.types)? {
                Ok(booking) => bookings.push(booking),
                Err(unknown) => left.push(unknown),
            }
        }
        // In this order each one lands near the end of its plan's timeline.
        bookings.sort_by_key(|booking| booking.allocation.span().start);
        for booking in bookings {
            self.plans.entry(booking.queue.clone()).or_default().put(Arc::new(booking));
        }
        Ok(left)
    }
}
