//! A standby's step: follow the log, and take the lock once it is free.

use std::sync::Arc;
use std::time::{Duration, Instant};

use prost::Message;
use warpline_store::Batch;

use crate::ensemble::{Ensemble, Fault, Fence, Kind, Op};
use crate::error::Result;
use crate::hadoop;
use crate::layout::{Claim, Position, Progress, Snapshot, Term};
use crate::log::{self, Appender};
use crate::mirror::HeldZnodes;
use crate::replica::{Registration, Replica, Standing};
use crate::settings::{Essentials, Limits};
use crate::upkeep::Upkeep;
use crate::view::{Lock, View};

/// How long a member leaves a free lock to one that has more to offer, or that has yet to start.
const COURTESY: Duration = Duration::from_secs(3);
const HADOOP_CHECK_INTERVAL: Duration = Duration::from_secs(5);
/// A member's lock is written twice when it is made, and Hadoop's once. So a transaction that is
/// meant for a member's can never delete one that Hadoop has made since.
const LOCK_VERSION: i32 = 1;

/// What became of a connection to another member's web port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    Open,
    Refused,
    Silent,
}

pub(crate) enum Step {
    /// There is more to do at once.
    Busy,
    Ready,
    /// It cannot take over yet, and may soon.
    Unready(String),
    /// It will not take over unless somebody acts.
    Barred(String),
    Won(Box<(Appender, Upkeep)>),
}

pub(crate) struct Standby {
    essentials: Essentials,
    limits: Limits,
    /// The session of the active whose port was last found open.
    reached: Option<i64>,
    /// Since when the lock's holder, by its session, has not been reached.
    pub(crate) unreached: Option<(i64, Instant)>,
    vacant_since: Option<Instant>,
    barred: Option<(Instant, String)>,
    /// After a handover, until then or until another member has the lock.
    pub(crate) abstains_until: Option<Instant>,
}

impl Standby {
    pub(crate) fn new(essentials: Essentials, limits: Limits) -> Self {
        let (reached, unreached, vacant_since, barred, abstains_until) = Default::default();
        Self { essentials, limits, reached, unreached, vacant_since, barred, abstains_until }
    }

    pub(crate) fn step(
        &mut self,
        replica: &mut Replica,
        view: &View,
        probe: &dyn Fn(&str) -> Reach,
        now: Instant,
    ) -> Result<Step> {
        match replica.register(view)? {
            Registration::Done => {}
            Registration::JustDone => return Ok(Step::Busy),
            Registration::Taken(place) => {
                let id = &replica.settings.id;
                return Ok(Step::Barred(format!(
                    "{place} is the member {id} already; see --rm-id"
                )));
            }
        }
        if release(&replica.ensemble, view)? {
            return Ok(Step::Busy);
        }
        let is_vacant = self.is_vacant(view, probe, now);
        let source = view.active().filter(|_| !is_vacant).map(|(_, report)| report);
        let step = match replica.follow(view, source)? {
            Standing::CatchingUp => Step::Busy,
            Standing::Waiting => Step::Unready("it waits for a copy of the store".into()),
            _ if view.lock.as_ref().is_some_and(|lock| !lock.claim.is_warpline) => {
                match replica.settings.reads_hadoop_store {
                    true => Step::Ready,
                    false => Step::Barred("Hadoop's manager is the active one".into()),
                }
            }
            Standing::Founder if !is_vacant => {
                Step::Unready("it has no log to follow while another member has the lock".into())
            }
            Standing::Current if !is_vacant => Step::Ready,
            standing => self.stand(replica, view, standing == Standing::Founder, now)?,
        };
        if !matches!(step, Step::Won(_)) {
            replica.publish(view, matches!(step, Step::Ready), now)?;
        }
        Ok(step)
    }

    /// Whether the lock is free, or its holder has ended and only its session lingers. A wrong
    /// guess costs a failover and nothing else, because the term fences the loser.
    fn is_vacant(&mut self, view: &View, probe: &dyn Fn(&str) -> Reach, now: Instant) -> bool {
        let unreached = self.unreached.take();
        let is_vacant = match (&view.lock, view.active()) {
            (None, _) => true,
            // Another process has taken its holder's place.
            (Some(Lock { claim, .. }), None) => {
                claim.is_warpline && view.members.contains_key(&claim.member)
            }
            (Some(lock), Some((_, active))) => match probe(&active.url) {
                Reach::Open => {
                    self.reached = Some(lock.session);
                    false
                }
                reach => {
                    let earlier = unreached.filter(|(session, _)| *session == lock.session);
                    self.unreached = earlier.or(Some((lock.session, now)));
                    // A port that never was open may be behind a firewall.
                    reach == Reach::Refused && self.reached == Some(lock.session)
                }
            },
        };
        self.vacant_since = is_vacant.then(|| self.vacant_since.unwrap_or(now));
        self.abstains_until.take_if(|until| !is_vacant || *until <= now);
        is_vacant
    }

    fn stand(
        &mut self,
        replica: &mut Replica,
        view: &View,
        founds: bool,
        now: Instant,
    ) -> Result<Step> {
        let is_courteous = self.vacant_since.is_some_and(|since| now < since + COURTESY);
        let progress = Progress::load(&replica.store)?;
        if founds {
            if let Some(why) = why_not_found(replica, view, progress, is_courteous) {
                return Ok(Step::Unready(why));
            }
        } else {
            let mut others = view.other_standbys(&replica.settings.id);
            let has_better = progress.is_abridged
                && others.any(|other| other.is_ready && !other.progress.is_abridged);
            if self.abstains_until.is_some() || (has_better && is_courteous) {
                return Ok(Step::Ready);
            }
        }
        self.barred.take_if(|(since, _)| *since + HADOOP_CHECK_INTERVAL <= now);
        if let Some((_, why)) = &self.barred {
            return Ok(Step::Barred(why.clone()));
        }
        match hadoop::clearance(&replica.ensemble, &replica.settings, &view.term_record)? {
            Ok(term) => {
                let fence = take_lock(replica, view, &term)?;
                (self.vacant_since, self.unreached) = (None, None);
                Ok(Step::Won(Box::new(self.begin_term(replica, view, fence, founds)?)))
            }
            Err(why) => Ok(Step::Barred(self.barred.insert((now, why)).1.clone())),
        }
    }

    fn begin_term(
        &self,
        replica: &mut Replica,
        view: &View,
        fence: Fence,
        founds: bool,
    ) -> Result<(Appender, Upkeep)> {
        // Nobody else writes from now on, but the last active may have until a moment ago.
        let snapshot = View::read(&replica.ensemble)?.snapshot;
        let Progress { position, is_abridged, .. } = Progress::load(&replica.store)?;
        let log_of = |snapshot: &Option<Snapshot>| snapshot.as_ref().map(|it| it.position.log);
        let is_trimmed = snapshot.as_ref().is_some_and(|it| position.number < it.first_entry);
        if log_of(&snapshot) != log_of(&view.snapshot) || (is_trimmed && !founds) {
            return Err(Fault::Conflict(0).into());
        }
        let mut last =
            founds.then(|| Position { log: replica.random.u64(1..), ..Position::default() });
        let last = loop {
            match last {
                Some(last) => break last,
                None => last = log::apply(&replica.ensemble, &replica.store)?,
            }
        };
        let failure = Arc::default();
        let mut appender = Appender {
            hadoop: HeldZnodes::new(fence.clone(), Arc::clone(&failure)),
            fence: fence.clone(),
            last,
            writer: replica.random.u64(..),
            is_abridged,
            part_bytes: self.limits.part_bytes,
            failure,
        };
        // It closes whatever the last active left unfinished, and gives a new log its first entry.
        let mut opening = Batch::new();
        appender.add(&mut opening)?;
        replica.store.write(opening)?;
        let mut upkeep = Upkeep::new(fence, self.essentials, self.limits);
        match snapshot {
            Some(snapshot) if !founds => upkeep.resume(replica, view, snapshot)?,
            Some(old) => upkeep.found(replica, Position { number: u64::MAX, ..old.position })?,
            None => upkeep.found(replica, position)?,
        }
        Ok((appender, upkeep))
    }
}

/// A log must be begun from the store that has the most.
fn why_not_found(
    replica: &Replica,
    view: &View,
    own: Progress,
    is_courteous: bool,
) -> Option<String> {
    let (settings, has_state) = (&replica.settings, replica.has_state());
    if own.is_unfinished {
        return Some("ZooKeeper has no log, and this store is an unfinished copy".into());
    }
    if has_state && (own.position.log == 0 || settings.replaces_log) {
        return None;
    }
    settings.members.keys().filter(|id| **id != settings.id).find_map(|id| {
        let Some(other) = view.members.get(id).map(|seen| &seen.report) else {
            return is_courteous
                .then(|| format!("ZooKeeper has no log yet, and {id} has not been seen"));
        };
        let theirs = other.progress.position;
        let is_ahead = theirs.log == own.position.log && theirs.number > own.position.number;
        let has_more = other.has_state && !other.progress.is_unfinished && (!has_state || is_ahead);
        has_more.then(|| format!("ZooKeeper has no log yet, and {id} has the state to begin it"))
    })
}

/// Takes the lock and raises the term, in one transaction.
fn take_lock(replica: &Replica, view: &View, term: &Term) -> Result<Fence, Fault> {
    let (ensemble, settings) = (&replica.ensemble, &replica.settings);
    let (cluster, member) = (settings.cluster.clone(), settings.id.clone());
    let claim = Claim { cluster, member, is_warpline: true }.encode_to_vec();
    let (lock, breadcrumb) = (&ensemble.paths.lock, ensemble.paths.breadcrumb.clone());
    let mut ops = vec![Op::Set(ensemble.paths.term.clone(), term.encode_to_vec(), Some(view.term))];
    ops.extend(view.lock.as_ref().map(|_| Op::Delete(lock.clone(), Some(LOCK_VERSION))));
    ops.push(Op::Create(lock.clone(), claim.clone(), Kind::SharedEphemeral));
    ops.push(Op::Set(lock.clone(), claim.clone(), None));
    ops.push(match ensemble.read([&breadcrumb])? {
        [Some(_)] => Op::Set(breadcrumb, claim, None),
        [None] => Op::Create(breadcrumb, claim, Kind::Shared),
    });
    ensemble.session.write(&ops)?;
    Ok(Fence { ensemble: ensemble.clone(), version: view.term.wrapping_add(1) })
}

/// Gives up the lock, if this session has it: after a term, or after an election whose reply was lost.
pub(crate) fn release(ensemble: &Ensemble, view: &View) -> Result<bool, Fault> {
    let Ensemble { session, paths } = ensemble;
    if view.lock.as_ref().is_none_or(|lock| lock.session != session.id()) {
        return Ok(false);
    }
    let unchanged = Op::Check(paths.term.clone(), view.term);
    session.write(&[unchanged, Op::Delete(paths.lock.clone(), Some(LOCK_VERSION))]).map(|()| true)
}
