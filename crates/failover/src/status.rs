//! What a member knows of itself and of the others.

use std::collections::BTreeSet;

use crate::Settings;
use crate::layout::Position;
use crate::view::View;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Status {
    pub id: String,
    pub is_active: bool,
    /// Without a session, what follows is as it was last seen.
    pub is_connected: bool,
    /// Why it could not take over now.
    pub not_ready: Option<String>,
    /// Whether callers have nothing to wait for here: this member is barred from taking over, or
    /// ZooKeeper vouches for an active that it cannot reach.
    pub sends_callers_on: bool,
    /// How often a member has become active since the log was begun, the first time aside.
    pub failovers: u64,
    /// By id, this one included.
    pub members: Vec<Peer>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Peer {
    pub id: String,
    pub url: String,
    pub has_lock: bool,
    pub is_alive: bool,
    pub is_ready: bool,
    /// What it lacks of the log, by its last report. `None` if it has none of it.
    pub lag_bytes: Option<u64>,
}

impl Status {
    /// A member that is configured and has never reported is taken to be at its configured address.
    pub(crate) fn update(&mut self, settings: &Settings, view: Option<&View>, own: Position) {
        let reports = || view.iter().flat_map(|view| &view.members);
        let ids: BTreeSet<_> = settings.members.keys().chain(reports().map(|(id, _)| id)).collect();
        let log = view.and_then(|view| view.snapshot.as_ref()).map(|it| it.position.log);
        let position_of = |id: &String| {
            let reported = view?.members.get(id)?.report.progress.position;
            Some(if *id == settings.id { own } else { reported }).filter(|at| Some(at.log) == log)
        };
        let end = ids.iter().filter_map(|id| position_of(id)).map(|at| at.bytes).max().unwrap_or(0);
        let scheme = settings.url.split_once("://").unwrap_or_default().0;
        // Until it has reported, what ZooKeeper says of this member is about an earlier process.
        let is_stale = |id: &String| *id == self.id && self.not_ready.is_some();
        let peer = |id: &String| {
            let seen = view.and_then(|view| view.members.get(id));
            let (is_alive, address) =
                (seen.is_some_and(|it| it.sign_of_life.is_some()), settings.members.get(id));
            let url = match seen {
                Some(seen) => seen.report.url.clone(),
                None => format!("{scheme}://{}", address?),
            };
            let lock = view.and_then(|view| view.lock.as_ref());
            let has_lock = lock.is_some_and(|lock| lock.claim.member == *id);
            // One that has left the configuration, and has stopped, is forgotten.
            (is_alive || address.is_some()).then(|| Peer {
                id: id.clone(),
                url,
                has_lock,
                is_alive,
                is_ready: is_alive && !is_stale(id) && seen.is_some_and(|it| it.report.is_ready),
                lag_bytes: position_of(id).map(|at| if has_lock { 0 } else { end - at.bytes }),
            })
        };
        self.members = ids.iter().filter_map(|id| peer(id)).collect();
        self.failovers = view.map_or(0, |view| view.term.cast_unsigned().saturating_sub(1).into());
    }

    pub fn others(&self) -> impl Iterator<Item = &Peer> {
        self.members.iter().filter(|peer| peer.id != self.id)
    }
}
