//! Bookings as they are stored. A value starts with the number of its format; what has been released is never changed.

use serde::{Deserialize, Serialize};
use warpline_core::{ResourceTypes, Resources};
use warpline_store::{Batch, Table};

use crate::reservation::allocation_of;
use crate::{Block, Dropped, Interpreter, Request, Reservation, ReservationId, Stage};

pub(crate) const TABLE: Table = Table::new("reservations");
const FORMAT: u8 = 1;

/// Name, unit and amount, since the order of the types, and their units, can change between starts.
type Amounts = Vec<(String, String, u64)>;

#[derive(Serialize, Deserialize)]
struct Stored {
    id: (u64, u64),
    queue: String,
    user: String,
    accepted_at: u64,
    name: String,
    arrival: u64,
    deadline: u64,
    interpreter: u8,
    period: Option<u64>,
    priority: i32,
    stages: Vec<StoredStage>,
    blocks: Vec<StoredBlock>,
    dropped: Option<(u64, String)>,
}

#[derive(Serialize, Deserialize)]
struct StoredStage {
    size: Amounts,
    containers: u32,
    gang: u32,
    duration: u64,
}

#[derive(Serialize, Deserialize)]
struct StoredBlock {
    stage: usize,
    start: u64,
    end: u64,
    containers: u64,
    amount: Amounts,
}

/// A stored booking that cannot be taken up again. It stays in the store.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Unreadable {
    #[error("a stored reservation has format {0}, which is newer than this release reads")]
    Newer(u8),
    #[error("a stored reservation is damaged")]
    Damaged,
    #[error("{id} books the resource type {name:?}, which is not configured")]
    UnknownType { id: ReservationId, name: String },
}

fn key(id: ReservationId) -> Vec<u8> {
    [id.cluster.to_be_bytes(), id.sequence.to_be_bytes()].concat()
}

pub(crate) fn delete(batch: &mut Batch, id: ReservationId) {
    batch.delete(TABLE, key(id));
}

pub(crate) fn put(batch: &mut Batch, booking: &Reservation, types: &ResourceTypes) {
    batch.put(TABLE, key(booking.id), encode(booking, types));
}

pub(crate) fn encode(booking: &Reservation, types: &ResourceTypes) -> Vec<u8> {
    let amounts = |resources: &Resources| -> Amounts {
        let named = resources.iter().map(|(index, amount)| (&types.all()[index], amount));
        named.map(|(known, amount)| (known.name.clone(), known.unit.clone(), amount)).collect()
    };
    let stage = |stage: &Stage| StoredStage {
        size: amounts(&stage.size),
        containers: stage.containers,
        gang: stage.gang,
        duration: stage.duration,
    };
    let block = |block: &Block| StoredBlock {
        stage: block.stage,
        start: block.during.start,
        end: block.during.end,
        containers: block.containers,
        amount: amounts(&block.amount),
    };
    let request = &booking.request;
    let stored = Stored {
        id: (booking.id.cluster, booking.id.sequence),
        queue: booking.queue.to_string(),
        user: booking.user.clone(),
        accepted_at: booking.accepted_at,
        name: request.name.clone(),
        arrival: request.arrival,
        deadline: request.deadline,
        interpreter: request.interpreter.number(),
        period: request.period,
        priority: request.priority,
        stages: request.stages.iter().map(stage).collect(),
        blocks: booking.blocks.iter().map(block).collect(),
        dropped: booking.dropped.as_ref().map(|dropped| (dropped.at, dropped.reason.clone())),
    };
    postcard::to_extend(&stored, vec![FORMAT]).expect("plain data can be written to memory")
}

pub(crate) fn decode(value: &[u8], types: &ResourceTypes) -> Result<Reservation, Unreadable> {
    let stored: Stored = match value {
        [FORMAT, body @ ..] => postcard::from_bytes(body).map_err(|_| Unreadable::Damaged)?,
        [format, ..] => return Err(Unreadable::Newer(*format)),
        [] => return Err(Unreadable::Damaged),
    };
    let id = ReservationId::new(stored.id.0, stored.id.1);
    let resources = |amounts: Amounts| {
        amounts.into_iter().try_fold(Resources::ZERO, |resources, (name, unit, amount)| {
            let known = types
                .index(&name)
                .and_then(|index| Some((index, types.convert(index, amount, &unit)?)));
            known
                .map(|(index, amount)| resources.with(index, amount))
                .ok_or(Unreadable::UnknownType { id, name })
        })
    };
    let stage = |StoredStage { size, containers, gang, duration }| {
        Ok(Stage { size: resources(size)?, containers, gang, duration })
    };
    let block = |StoredBlock { stage, start, end, containers, amount }| {
        Ok(Block { stage, during: start..end, containers, amount: resources(amount)? })
    };
    let blocks: Vec<Block> =
        stored.blocks.into_iter().map(block).collect::<Result<_, Unreadable>>()?;
    Ok(Reservation {
        id,
        queue: stored.queue.into(),
        user: stored.user,
        accepted_at: stored.accepted_at,
        request: Request {
            name: stored.name,
            arrival: stored.arrival,
            deadline: stored.deadline,
            interpreter: Interpreter::from_number(stored.interpreter).ok_or(Unreadable::Damaged)?,
            stages: stored.stages.into_iter().map(stage).collect::<Result<_, Unreadable>>()?,
            period: stored.period,
            priority: stored.priority,
        },
        allocation: allocation_of(&blocks),
        blocks,
        dropped: stored.dropped.map(|(at, reason)| Dropped { at, reason }),
    })
}
