//! What the active does beside its commits: snapshots, trimming, and copies for other members.

use std::time::Instant;

use prost::Message;
use warpline_store::Store;

use crate::ensemble::{Fault, Fence, Kind, Op};
use crate::error::Result;
use crate::layout::{Position, Progress, Request, Snapshot, parse_numbered};
use crate::replica::Replica;
use crate::settings::{Essentials, Limits};
use crate::shipment::{Shipment, WINDOW};
use crate::view::View;

const DELETED_AT_ONCE: usize = 500;

/// After any error but a lost reply, its term must end.
pub(crate) struct Upkeep {
    fence: Fence,
    essentials: Essentials,
    limits: Limits,
    snapshot: Snapshot,
    draft: Option<Shipment>,
    /// Each with the number of parts that have arrived.
    copies: Vec<(Shipment, u64)>,
    /// Whether ZooKeeper may have parts that nobody needs.
    has_stale_parts: bool,
}

impl Upkeep {
    pub(crate) fn new(fence: Fence, essentials: Essentials, limits: Limits) -> Self {
        let (snapshot, draft, copies) = Default::default();
        Self { fence, essentials, limits, snapshot, draft, copies, has_stale_parts: true }
    }

    pub(crate) fn resume(
        &mut self,
        replica: &mut Replica,
        view: &View,
        snapshot: Snapshot,
    ) -> Result<()> {
        self.snapshot = snapshot;
        let (session, paths) = (&self.fence.ensemble.session, &self.fence.ensemble.paths);
        if self.snapshot.protection != session.protection() {
            let reports = view.members.keys().map(|id| paths.member(id));
            for path in paths.fixed().into_iter().chain([&paths.snapshot]).cloned().chain(reports) {
                session.protect(&path)?;
            }
            self.begin_snapshot(replica)?;
        }
        Ok(())
    }

    /// Makes the first snapshot of a new log, which exists for the others only from then on.
    pub(crate) fn found(&mut self, replica: &mut Replica, replaced: Position) -> Result<()> {
        tracing::info!("beginning the log in ZooKeeper from this member's store");
        let own = Progress::load(&replica.store)?.position;
        self.snapshot = Snapshot { first_entry: own.number, replaced, ..Snapshot::default() };
        self.begin_snapshot(replica)?;
        while self.draft.is_some() {
            self.continue_snapshot()?;
        }
        self.sweep(&self.fence.ensemble.paths.log, |log, _| log == own.log)
    }

    /// Returns whether there is more to do at once.
    pub(crate) fn look_after(
        &mut self,
        replica: &mut Replica,
        view: &View,
        now: Instant,
    ) -> Result<bool> {
        let holder = view.lock.as_ref().map(|lock| lock.session);
        if (view.term, holder) != (self.fence.version, Some(replica.ensemble.session.id())) {
            return Err(Fault::Conflict(0).into());
        }
        replica.publish(view, false, now)?;
        let end = Progress::load(&replica.store)?.position;
        let growth = end.bytes - self.snapshot.position.bytes;
        if self.draft.is_none()
            && growth > self.snapshot.bytes.max(self.limits.bytes_between_snapshots)
        {
            self.begin_snapshot(replica)?;
        }
        self.continue_snapshot()?;
        let is_copying = self.serve_copies(replica, view)?;
        if self.has_stale_parts {
            self.sweep(&self.fence.ensemble.paths.parts, |id, index| {
                let is_copy =
                    |(copy, received): &(Shipment, u64)| copy.id == id && index >= *received;
                let is_draft = self.draft.as_ref().is_some_and(|draft| draft.id == id);
                id == self.snapshot.shipment || is_draft || self.copies.iter().any(is_copy)
            })?;
            self.has_stale_parts = false;
        }
        Ok(self.trim(view, end)? || is_copying || self.draft.is_some())
    }

    fn begin_snapshot(&mut self, replica: &mut Replica) -> Result<()> {
        let mut draft = Shipment::new(replica.random.u64(1..), &replica.store, self.essentials)?;
        draft.progress.is_abridged = true;
        self.draft = Some(draft);
        Ok(())
    }

    fn continue_snapshot(&mut self) -> Result<()> {
        let Some(draft) = &mut self.draft else { return Ok(()) };
        draft.send_part(&self.fence, self.limits.part_bytes)?;
        if !draft.is_sent() {
            return Ok(());
        }
        let ensemble = &self.fence.ensemble;
        let snapshot = Snapshot {
            shipment: draft.id,
            position: draft.progress.position,
            bytes: draft.bytes_sent,
            protection: ensemble.session.protection().to_owned(),
            ..self.snapshot.clone()
        };
        let (path, data) = (ensemble.paths.snapshot.clone(), snapshot.encode_to_vec());
        self.fence.write([match ensemble.read([&path])? {
            [Some(_)] => Op::Set(path, data, None),
            [None] => Op::Create(path, data, Kind::Private),
        }])?;
        (self.snapshot, self.draft, self.has_stale_parts) = (snapshot, None, true);
        Ok(())
    }

    /// Returns whether a part was sent.
    fn serve_copies(&mut self, replica: &Replica, view: &View) -> Result<bool> {
        let requests =
            view.other_standbys(&replica.settings.id).filter_map(|report| report.request);
        let requests: Vec<Request> = requests.filter(|it| it.term == self.fence.version).collect();
        let before = self.copies.len();
        self.copies.retain(|(copy, _)| requests.iter().any(|request| request.shipment == copy.id));
        self.has_stale_parts |= self.copies.len() < before;
        let mut has_sent = false;
        for request in requests {
            let known = self.copies.iter().position(|(copy, _)| copy.id == request.shipment);
            let index = known.unwrap_or(self.copies.len());
            if known.is_none() {
                let all = |store: &Store| Ok(Box::new(store.all_but(&[])) as _);
                self.copies.push((Shipment::new(request.shipment, &replica.store, all)?, 0));
            }
            let (copy, received) = &mut self.copies[index];
            self.has_stale_parts |=
                std::mem::replace(received, request.received) != request.received;
            if !copy.is_sent() && copy.parts_sent < request.received + WINDOW {
                copy.send_part(&self.fence, self.limits.part_bytes)?;
                has_sent = true;
            }
        }
        Ok(has_sent)
    }

    /// Deletes entries from before the snapshot that no member within reach lacks. Each keeps the
    /// one at its position, by which it knows the log for its own. Returns whether more are due.
    fn trim(&mut self, view: &View, end: Position) -> Result<bool> {
        let first = self.snapshot.first_entry;
        let members = view.members.values().map(|seen| seen.report.progress.position);
        let copies = self.copies.iter().map(|(copy, _)| copy.progress.position);
        let needed = members.chain(copies).filter(|at| {
            let lag = end.bytes.saturating_sub(at.bytes);
            at.log == end.log && at.number >= first && lag <= self.limits.bytes_kept
        });
        let due = needed.map(|at| at.number).fold(self.snapshot.position.number, u64::min);
        let first_entry = due.min(first + DELETED_AT_ONCE as u64);
        if first_entry <= first {
            return Ok(false);
        }
        let (paths, snapshot) =
            (&self.fence.ensemble.paths, Snapshot { first_entry, ..self.snapshot.clone() });
        let deletions =
            (first..first_entry).map(|number| Op::Delete(paths.entry(end.log, number), None));
        let note = Op::Set(paths.snapshot.clone(), snapshot.encode_to_vec(), None);
        self.fence.write(deletions.chain([note]))?;
        self.snapshot = snapshot;
        Ok(first_entry < due)
    }

    /// Deletes the entries or parts in a folder but those to keep.
    fn sweep(&self, folder: &str, keeps: impl Fn(u64, u64) -> bool) -> Result<()> {
        let mut names = self.fence.ensemble.session.children(folder)?;
        names.retain(|name| parse_numbered(name).is_some_and(|(id, number)| !keeps(id, number)));
        for names in names.chunks(DELETED_AT_ONCE) {
            self.fence
                .write(names.iter().map(|name| Op::Delete(format!("{folder}/{name}"), None)))?;
        }
        Ok(())
    }
}
