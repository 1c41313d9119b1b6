//! Bookings as they are stored.

use std::cell::OnceCell;

use warpline_core::{ResourceTypes, Resources};
use warpline_store::{
    Batch, Field, Garbled, Reader, Store, StoreError, Table, Writer, enums, records,
};

use crate::reservation::allocation_of;
use crate::{Block, Dropped, Interpreter, Request, Reservation, ReservationId, Stage, Zone};

pub(crate) const TABLE: Table = Table::new("reservations");

/// A stored booking that cannot be taken up again for now. It stays in the store.
#[derive(Debug, thiserror::Error)]
#[error("{id} books the resource type {name:?}, which is not configured")]
pub struct UnknownType {
    pub id: ReservationId,
    pub name: String,
}

/// Resources are stored by name, since the order of the types, and their units, can change between starts.
struct Names<'a> {
    types: &'a ResourceTypes,
    unknown: OnceCell<String>,
}

records! { Names<'_>;
    Reservation { 1 id, 2 queue, 3 user, 4 accepted_at, 5 request, 6 blocks, 7 dropped; allocation }
    ReservationId { 1 cluster, 2 sequence }
    Request { 1 name, 2 arrival, 3 deadline, 4 interpreter, 5 period, 6 priority, 7 stages, 8 zone }
    Stage { 1 size, 2 containers, 3 gang, 4 duration }
    Block { 1 stage, 2 during, 3 containers, 4 amount }
    Dropped { 1 at, 2 reason }
}

enums! { Names<'_>; Interpreter { 0 Any, 1 All, 2 Order, 3 OrderNoGap } }

impl Field<Names<'_>> for Zone {
    fn write(&self, tag: u32, out: &mut Writer<'_, Names<'_>>) {
        out.bytes(tag, self.name().as_bytes());
    }

    fn read(tag: u32, input: &mut Reader<'_, Names<'_>>) -> Result<Self, Garbled> {
        String::read(tag, input).map(Self::stored)
    }
}

/// Each type's name, unit and amount.
type Amounts = Vec<(String, String, u64)>;

impl Field<Names<'_>> for Resources {
    const REPEATS: bool = true;

    fn write(&self, tag: u32, out: &mut Writer<'_, Names<'_>>) {
        let named = self.iter().map(|(index, amount)| (&out.context.types.all()[index], amount));
        let amounts = named.map(|(known, amount)| (known.name.clone(), known.unit.clone(), amount));
        amounts.collect::<Amounts>().write(tag, out);
    }

    fn read(tag: u32, input: &mut Reader<'_, Names<'_>>) -> Result<Self, Garbled> {
        let (Names { types, unknown }, mut resources) = (input.context, Self::ZERO);
        for (name, unit, amount) in Amounts::read(tag, input)? {
            let index = types.index(&name);
            match index.zip(index.and_then(|index| types.convert(index, amount, &unit))) {
                Some((index, amount)) => resources.set(index, amount),
                None => drop(unknown.set(name)),
            }
        }
        Ok(resources)
    }
}

fn key(id: ReservationId) -> Vec<u8> {
    [id.cluster.to_be_bytes(), id.sequence.to_be_bytes()].concat()
}

pub(crate) fn id_of(key: &[u8]) -> Option<ReservationId> {
    let (cluster, sequence) = key.split_first_chunk()?;
    Some(ReservationId::new(
        u64::from_be_bytes(*cluster),
        u64::from_be_bytes(sequence.try_into().ok()?),
    ))
}

pub(crate) fn delete(batch: &mut Batch, id: ReservationId) {
    batch.delete(TABLE, key(id));
}

pub(crate) fn put(batch: &mut Batch, booking: &Reservation, types: &ResourceTypes) {
    let names = Names { types, unknown: OnceCell::new() };
    batch.put(TABLE, key(booking.id), warpline_store::encode(booking, &names));
}

pub(crate) fn decode(
    store: &Store,
    value: &[u8],
    types: &ResourceTypes,
) -> Result<Result<Reservation, UnknownType>, StoreError> {
    let names = Names { types, unknown: OnceCell::new() };
    let booking: Reservation = store.decode(value, &names)?;
    Ok(match names.unknown.into_inner() {
        Some(name) => Err(UnknownType { id: booking.id, name }),
        None => Ok(Reservation { allocation: allocation_of(&booking.blocks), ..booking }),
    })
}
