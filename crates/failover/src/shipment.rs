//! A store's records on their way through ZooKeeper: a snapshot, or a whole copy for one member.
//!
//! They are read while commits go on. The position is taken first, so the log from there puts
//! right whatever was caught in the middle of a change.

use std::collections::VecDeque;

use prost::Message;
use warpline_store::{Batch, Store, StoreError};

use crate::ensemble::{Ensemble, Fence, Kind, Op};
use crate::error::Result;
use crate::layout::{Part, Progress};
use crate::parts::{self, Assembly};
use crate::settings::Records;

/// How many parts of a copy wait in ZooKeeper at most, and are read at a time.
pub(crate) const WINDOW: u64 = 32;

pub(crate) struct Shipment {
    pub(crate) id: u64,
    pub(crate) progress: Progress,
    pub(crate) parts_sent: u64,
    pub(crate) bytes_sent: u64,
    /// `None` once all have been read.
    records: Option<Records>,
    unsent: VecDeque<Part>,
}

impl Shipment {
    pub(crate) fn new(
        id: u64,
        store: &Store,
        select: impl FnOnce(&Store) -> Result<Records, StoreError>,
    ) -> Result<Self> {
        let progress = Progress::load(store)?;
        let records = Some(select(store)?);
        Ok(Self { id, progress, parts_sent: 0, bytes_sent: 0, records, unsent: VecDeque::new() })
    }

    pub(crate) fn is_sent(&self) -> bool {
        self.records.is_none() && self.unsent.is_empty()
    }

    pub(crate) fn send_part(&mut self, fence: &Fence, part_bytes: usize) -> Result<()> {
        if self.unsent.is_empty() {
            self.read_on(part_bytes)?;
        }
        let Some(part) = self.unsent.pop_front() else { return Ok(()) };
        let path = fence.ensemble.paths.part(self.id, self.parts_sent);
        fence.write([Op::Create(path, part.encode_to_vec(), Kind::Private)])?;
        self.parts_sent += 1;
        self.bytes_sent += part.bytes.len() as u64;
        Ok(())
    }

    fn read_on(&mut self, part_bytes: usize) -> Result<()> {
        let Some(records) = &mut self.records else { return Ok(()) };
        let (mut batch, mut bytes) = (Batch::new(), 0);
        while bytes < part_bytes * 3 / 4 {
            let Some(record) = records.next().transpose()? else {
                self.records = None;
                break;
            };
            bytes += record.bytes();
            batch.append(record);
        }
        self.unsent = parts::cut(&batch, part_bytes).into();
        if let (None, Some(last)) = (&self.records, self.unsent.back_mut()) {
            last.end = Some(self.progress);
        }
        Ok(())
    }
}

/// A shipment that takes the place of all that a store holds.
pub(crate) struct Delivery {
    pub(crate) id: u64,
    pub(crate) received: u64,
    assembly: Assembly,
}

pub(crate) enum Arrived {
    Nothing,
    Some,
    All,
}

impl Delivery {
    pub(crate) fn new(id: u64) -> Self {
        Self { id, received: 0, assembly: Assembly::default() }
    }

    pub(crate) fn receive(&mut self, ensemble: &Ensemble, store: &Store) -> Result<Arrived> {
        let indexes = self.received..self.received + WINDOW;
        let paths: Vec<_> = indexes.map(|index| ensemble.paths.part(self.id, index)).collect();
        let found = parts::read(ensemble, &paths)?;
        let Some(last) = found.last() else { return Ok(Arrived::Nothing) };
        if self.received == 0 {
            let mut mark = Batch::new();
            Progress { is_unfinished: true, ..Progress::default() }.add_to(&mut mark);
            store.write(mark)?;
            store.clear()?;
        }
        for (part, path) in found.iter().zip(&paths) {
            if let Some(mut batch) = self.assembly.add(part, path)? {
                part.end.inspect(|end| Progress { is_unfinished: true, ..*end }.add_to(&mut batch));
                store.write(batch)?;
            }
            self.received += 1;
        }
        Ok(if last.end.is_some() { Arrived::All } else { Arrived::Some })
    }
}
