//! One member's store during one session: saying where it stands, and keeping it up with the log.

use std::sync::Arc;
use std::time::{Duration, Instant};

use prost::Message;
use warpline_store::{LOG_POSITION, Store, StoreError};

use crate::ensemble::{Ensemble, Fault, Kind, Op};
use crate::error::{FailoverError, Result};
use crate::layout::{Position, Progress, Report, Request, Snapshot};
use crate::shipment::{Arrived, Delivery};
use crate::view::View;
use crate::{Settings, log, parts};

/// A report in which only the position has changed is written no more often.
const REPORT_INTERVAL: Duration = Duration::from_millis(500);

/// Makes a member's store a single server's.
pub fn leave(store: &Store) -> Result<(), FailoverError> {
    if Progress::load(store)?.is_unfinished {
        return Err(FailoverError::UnfinishedCopy { dir: store.dir().to_owned() });
    }
    Ok(store.leave_log()?)
}

/// How a store stands to the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Standing {
    /// There is no log yet, or none that this store is to follow.
    Founder,
    /// It needs a snapshot or a copy, and none is arriving.
    Waiting,
    CatchingUp,
    Current,
}

pub(crate) enum Registration {
    Done,
    /// What is read from now on is no older than anything that this store has.
    JustDone,
    /// Another process, at this place, runs as this member.
    Taken(String),
}

pub(crate) struct Replica {
    pub(crate) ensemble: Ensemble,
    pub(crate) store: Store,
    pub(crate) settings: Arc<Settings>,
    pub(crate) random: fastrand::Rng,
    is_registered: bool,
    /// The log in which this session has found the store's position.
    verified: Option<u64>,
    /// With the term whose active was asked for it. A snapshot has none.
    delivery: Option<(Delivery, Option<i32>)>,
    reported: Option<Instant>,
}

impl Replica {
    pub(crate) fn new(
        ensemble: Ensemble,
        store: Store,
        settings: Arc<Settings>,
        seed: u64,
    ) -> Self {
        let random = fastrand::Rng::with_seed(seed);
        let (is_registered, verified, delivery, reported) = (false, None, None, None);
        Self { ensemble, store, settings, random, is_registered, verified, delivery, reported }
    }

    pub(crate) fn register(&mut self, view: &View) -> Result<Registration> {
        let (Ensemble { session, paths }, id) = (&self.ensemble, &self.settings.id);
        if self.is_registered && view.session_of(id) == Some(session.id()) {
            return Ok(Registration::Done);
        }
        self.ensemble.make(&paths.election, Kind::Shared)?;
        for path in paths.fixed() {
            self.ensemble.make(path, Kind::Private)?;
        }
        let place = format!("{} on {}", self.settings.url, self.settings.machine);
        let (alive, own) = (paths.sign_of_life(id), paths.member(id));
        let [earlier, report] = self.ensemble.read([&alive, &own])?;
        // We hold the port that an earlier process in this place had, so that one has ended.
        if let Some(other) = earlier.as_ref().filter(|earlier| earlier.data != place.as_bytes()) {
            return Ok(Registration::Taken(String::from_utf8_lossy(&other.data).into_owned()));
        }
        let fresh = self.report(false)?.encode_to_vec();
        let mut ops = Vec::from_iter(earlier.map(|_| Op::Delete(alive.clone(), None)));
        ops.push(Op::Create(alive, place.into(), Kind::PrivateEphemeral));
        ops.push(match report {
            Some(_) => Op::Set(own, fresh, None),
            None => Op::Create(own, fresh, Kind::Private),
        });
        session.write(&ops)?;
        self.is_registered = true;
        Ok(Registration::JustDone)
    }

    pub(crate) fn has_state(&self) -> bool {
        self.store.summary().tables.keys().any(|table| table != LOG_POSITION.name())
    }

    fn report(&self, is_ready: bool) -> Result<Report, StoreError> {
        let request = self.delivery.as_ref().and_then(|(delivery, term)| {
            Some(Request { shipment: delivery.id, term: (*term)?, received: delivery.received })
        });
        let (progress, has_state) = (Progress::load(&self.store)?, self.has_state());
        Ok(Report { url: self.settings.url.clone(), progress, has_state, is_ready, request })
    }

    pub(crate) fn publish(&mut self, view: &View, is_ready: bool, now: Instant) -> Result<()> {
        let (id, report) = (&self.settings.id, self.report(is_ready)?);
        let Some(mut known) = view.members.get(id).map(|seen| seen.report.clone()) else {
            return Ok(());
        };
        if self.reported.is_some_and(|at| now < at + REPORT_INTERVAL) {
            known.progress.position = report.progress.position;
        }
        if known != report {
            let path = self.ensemble.paths.member(id);
            self.ensemble.session.write(&[Op::Set(path, report.encode_to_vec(), None)])?;
            self.reported = Some(now);
        }
        Ok(())
    }

    /// `source` is the active's report, if that can be asked for a copy.
    pub(crate) fn follow(&mut self, view: &View, source: Option<&Report>) -> Result<Standing> {
        let Some(snapshot) = &view.snapshot else { return Ok(Standing::Founder) };
        let progress = Progress::load(&self.store)?;
        let Some(is_in_log) = self.is_in_log(progress, snapshot)? else {
            if self.settings.replaces_log {
                return Ok(Standing::Founder);
            }
            let (dir, path) = (self.store.dir().to_owned(), self.ensemble.paths.root.clone());
            return Err(FailoverError::ForeignStore { dir, path }.into());
        };
        let lacks_history =
            progress.is_abridged && source.is_some_and(|it| !it.progress.is_abridged);
        if !is_in_log || lacks_history {
            return self.fetch(snapshot, source.map(|_| view.term));
        }
        self.delivery = None;
        let end = log::apply(&self.ensemble, &self.store)?;
        Ok(if end.is_some() { Standing::Current } else { Standing::CatchingUp })
    }

    /// Whether the store can go on from its position. `None` if it has state that the log lacks.
    fn is_in_log(&mut self, progress: Progress, snapshot: &Snapshot) -> Result<Option<bool>> {
        let (own, replaced) = (progress.position, snapshot.replaced);
        if own.log != snapshot.position.log {
            let is_replaced =
                own.log != 0 && own.log == replaced.log && own.number <= replaced.number;
            return Ok(
                (progress.is_unfinished || !self.has_state() || is_replaced).then_some(false)
            );
        }
        if own.number < snapshot.first_entry {
            return Ok(Some(false));
        }
        if self.verified != Some(own.log) {
            if self.entry_at(own)? != Some(own) {
                // It may just have been trimmed.
                let is_unchanged = View::read(&self.ensemble)?.snapshot.as_ref() == Some(snapshot);
                return if is_unchanged { Ok(None) } else { Err(Fault::Conflict(0).into()) };
            }
            self.verified = Some(own.log);
        }
        Ok(Some(true))
    }

    fn entry_at(&self, position: Position) -> Result<Option<Position>> {
        let path = self.ensemble.paths.entry(position.log, position.number);
        Ok(parts::read(&self.ensemble, &[path])?.pop().map(|entry| entry.position))
    }

    /// Takes a whole copy from the active of `term`, or else the snapshot.
    fn fetch(&mut self, snapshot: &Snapshot, term: Option<i32>) -> Result<Standing> {
        self.delivery.take_if(|(delivery, asked)| {
            *asked != term || (term.is_none() && delivery.id != snapshot.shipment)
        });
        let (delivery, _) = self.delivery.get_or_insert_with(|| {
            let source = if term.is_some() { "the active's store" } else { "the snapshot" };
            tracing::info!("the log cannot bring this store up to date, so it takes {source}");
            (Delivery::new(term.map_or(snapshot.shipment, |_| self.random.u64(1..))), term)
        });
        match delivery.receive(&self.ensemble, &self.store)? {
            Arrived::Nothing => return Ok(Standing::Waiting),
            Arrived::Some => {}
            Arrived::All => self.delivery = None,
        }
        Ok(Standing::CatchingUp)
    }
}
