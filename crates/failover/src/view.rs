//! What a member reads at the start of each step.

use std::collections::BTreeMap;

use prost::Message;

use crate::ensemble::{Ensemble, Znode};
use crate::error::Result;
use crate::layout::{Claim, Report, Snapshot, Term, decode};

pub(crate) struct View {
    /// The version of the term's znode, which counts the terms.
    pub(crate) term: i32,
    pub(crate) term_record: Term,
    pub(crate) lock: Option<Lock>,
    /// `None` until a log has been begun.
    pub(crate) snapshot: Option<Snapshot>,
    pub(crate) members: BTreeMap<String, Seen>,
}

pub(crate) struct Lock {
    pub(crate) claim: Claim,
    pub(crate) session: i64,
}

pub(crate) struct Seen {
    pub(crate) report: Report,
    /// It goes with the member's session, and says where its process runs.
    pub(crate) sign_of_life: Option<Znode>,
}

impl View {
    /// The term is read first, so a transaction that checks it also checks that the lock has not
    /// passed to another member since.
    pub(crate) fn read(ensemble: &Ensemble) -> Result<Self> {
        let paths = &ensemble.paths;
        let ids = ensemble.session.children(&paths.members)?;
        let of_members = ids.iter().flat_map(|id| [paths.member(id), paths.sign_of_life(id)]);
        let wanted = [&paths.term, &paths.lock, &paths.snapshot].map(String::clone);
        let wanted: Vec<_> = wanted.into_iter().chain(of_members).collect();
        let mut found = ensemble.session.read(&wanted)?.into_iter();
        let mut next = || found.next().flatten();

        let (term, lock, snapshot) = (next(), next(), next());
        let mut members = BTreeMap::new();
        for id in ids {
            if let (Some(report), sign_of_life) = (next(), next()) {
                let report = decode(&paths.member(&id), &report.data)?;
                members.insert(id, Seen { report, sign_of_life });
            }
        }
        Ok(Self {
            term: term.as_ref().map_or(0, |term| term.version),
            term_record: decode(&paths.term, term.as_ref().map_or(&[], |term| &term.data))?,
            lock: lock.map(|lock| Lock {
                claim: Claim::decode(&*lock.data).unwrap_or_default(),
                session: lock.owner,
            }),
            snapshot: snapshot.map(|it| decode(&paths.snapshot, &it.data)).transpose()?,
            members,
        })
    }

    /// The session of the process that runs as this member.
    pub(crate) fn session_of(&self, id: &str) -> Option<i64> {
        Some(self.members.get(id)?.sign_of_life.as_ref()?.owner)
    }

    /// The member that holds the lock, if its process is still the one that took it.
    pub(crate) fn active(&self) -> Option<(&str, &Report)> {
        let Lock { claim, session } = self.lock.as_ref().filter(|lock| lock.claim.is_warpline)?;
        let (id, seen) = self.members.get_key_value(&claim.member)?;
        (self.session_of(id) == Some(*session)).then_some((id, &seen.report))
    }

    /// The members that are alive, but for this one and the active.
    pub(crate) fn other_standbys<'a>(&'a self, own: &'a str) -> impl Iterator<Item = &'a Report> {
        let holder = self.lock.as_ref().map(|lock| &lock.claim.member);
        let others = self.members.iter().filter(move |(id, _)| *id != own && Some(*id) != holder);
        others.filter(|(_, seen)| seen.sign_of_life.is_some()).map(|(_, seen)| &seen.report)
    }
}
