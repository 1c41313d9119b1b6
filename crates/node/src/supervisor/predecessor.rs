//! The supervisor of protocol version 1, whose runs may still be going after an upgrade.
//!
//! A process cannot hand its children to another, so they stay with it, and we act as its server. It is
//! given no new run. Once the end of its last is in our journal it leaves, and its files are removed.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::{fs, mem};

use super::holdings::{Claim, Holdings};
use super::journal::{Entry, Journal};
use crate::protocol::{Home, Request, Terms, hear_greeting, line};
use crate::{Cause, Event, Exit, RunId};

pub(super) struct Predecessor {
    home: Home,
    boot: String,
    connection: Option<BufReader<UnixStream>>,
    /// The start of an event's line.
    partial: Vec<u8>,
    /// Those whose end it has yet to tell.
    runs: BTreeMap<RunId, Adopted>,
}

#[derive(Default)]
struct Adopted {
    started_at_ms: Option<u64>,
    claim: Claim,
}

impl Predecessor {
    /// `None` unless one has left its journal.
    pub(super) fn find(data_dir: &Path, boot: &str) -> io::Result<Option<Self>> {
        let home = Home::at(Home::parent(data_dir))?;
        let (boot, partial, runs) = (boot.to_owned(), Vec::new(), BTreeMap::new());
        let has_journal = home.path.join("journal").exists();
        Ok(has_journal.then_some(Self { home, boot, connection: None, partial, runs }))
    }

    /// Asks it about the runs that a server expects and we do not know. The others it stops. Returns
    /// the starts that are known already.
    pub(super) fn attach(
        &mut self,
        terms: &Terms,
        expected: Vec<RunId>,
        holdings: &mut Holdings,
    ) -> Vec<Event> {
        let unwanted = self.runs.keys().filter(|id| !expected.contains(id));
        for id in unwanted.cloned().collect::<Vec<_>>() {
            self.pass_on(&Request::Stop(id));
        }
        if self.connection.is_none() {
            self.connection = self.connect().ok();
            self.pass_on(&Request::Attach { terms: terms.clone(), expected: expected.clone() });
            let journal = Journal::open(&self.home.path, &self.boot, 0).map(|(journal, _)| journal);
            for id in expected {
                let mut run = Adopted::default();
                match journal.as_ref().map(|journal| journal.entries().get(&id)) {
                    Ok(Some(&Entry::Started { leader, .. })) if leader.is_there() => {
                        run.claim = holdings.claim_as_found(|name| leader.variable(name));
                    }
                    // If it is held back there, it would later take devices that we have given away.
                    Ok(None) => self.pass_on(&Request::Stop(id.clone())),
                    Ok(Some(_)) | Err(_) => {}
                }
                self.runs.entry(id).or_insert(run);
            }
        }
        let start = |(id, run): (&RunId, &Adopted)| {
            Some(Event::Started { id: id.clone(), at_ms: run.started_at_ms? })
        };
        self.runs.iter().filter_map(start).collect()
    }

    fn connect(&self) -> io::Result<BufReader<UnixStream>> {
        hear_greeting(UnixStream::connect(self.home.socket())?)
    }

    pub(super) fn has(&self, id: &RunId) -> bool {
        self.runs.contains_key(id)
    }

    pub(super) fn is_idle(&self) -> bool {
        self.runs.is_empty()
    }

    /// An error shows when the connection is next read.
    pub(super) fn pass_on(&mut self, request: &Request) {
        if let (Some(connection), Ok(line)) = (&mut self.connection, line(request)) {
            let _ = connection.get_mut().write_all(&line);
        }
    }

    /// What has happened to its runs since the last call.
    pub(super) fn news(&mut self, holdings: &mut Holdings) -> Vec<Event> {
        let mut events = Vec::new();
        if self.hear(&mut events).is_err() {
            self.connection = None;
        }
        // While it lives, it holds this lock.
        if self.connection.is_none() && !self.runs.is_empty() && self.home.handle.try_lock().is_ok()
        {
            events.extend(self.ends_in_its_journal().into_iter().map(Event::Exited));
        }
        events.retain_mut(|event| match event {
            Event::Started { id, at_ms } => {
                self.runs.get_mut(id).map(|run| run.started_at_ms = Some(*at_ms)).is_some()
            }
            Event::Exited(exit) => {
                if exit.cause == Cause::Stopped && exit.started_at_ms.is_none() {
                    exit.cause = Cause::NeverStarted;
                }
                self.runs.remove(&exit.id).map(|run| holdings.release(&run.claim)).is_some()
            }
        });
        events
    }

    fn hear(&mut self, events: &mut Vec<Event>) -> io::Result<()> {
        let Some(connection) = &mut self.connection else { return Ok(()) };
        connection.get_ref().set_nonblocking(true)?;
        loop {
            match connection.read_until(b'\n', &mut self.partial) {
                Ok(_) => events.push(serde_json::from_slice(&mem::take(&mut self.partial))?),
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    return connection.get_ref().set_nonblocking(false);
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// It has left or been killed, so nothing of its own will start or go on.
    fn ends_in_its_journal(&self) -> Vec<Exit> {
        let journal =
            Journal::open(&self.home.path, &self.boot, 0).and_then(|(mut journal, since)| {
                journal.write_off(since, &self.home.tags()?);
                Ok(journal)
            });
        let end = |id: &RunId| match &journal {
            Ok(journal) => journal.end_of(id),
            Err(error) => Exit::unseen(
                id.clone(),
                Cause::Lost,
                format!("lost: cannot read the record of runs: {error}"),
            ),
        };
        self.runs.keys().map(end).collect()
    }

    /// For when it has no run left, and our journal has all their ends. Returns whether it is gone.
    pub(super) fn dismiss(&mut self) -> bool {
        self.connection = None;
        if self.home.handle.try_lock().is_err() {
            return false;
        }
        // Kills what it may have left of runs that nobody expects.
        self.ends_in_its_journal();
        let _ = fs::remove_file(self.home.socket());
        let _ = fs::remove_file(self.home.path.join("journal"));
        true
    }
}
