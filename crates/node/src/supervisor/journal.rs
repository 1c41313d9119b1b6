//! What the supervisor must not forget: which runs it has started, and how they ended.
//!
//! A start is written before the process exists, so a run that is missing here never ran. Lines are
//! not synced: they survive the end of any process, and after a reboot, which the boot id shows, we
//! no longer draw conclusions from what is missing.
//!
//! Each line is JSON, so a record grows by a field with a default, which an older reader passes over.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

use crate::processes::{Identity, kill_survivors};
use crate::protocol::{Tags, VERSION, line};
use crate::{Cause, Exit, RunId};

pub(super) const SUPERVISOR_KILLED: &str = "lost when the supervisor of runs was killed";
/// The file is rewritten once it has this many lines more than four for each entry.
const SPARE_LINES: usize = 4096;
const TOUCH_INTERVAL: Duration = Duration::from_secs(30);

#[derive(Clone, Serialize, Deserialize)]
struct Header {
    version: u32,
    boot: String,
    /// When the supervisor began, in clock ticks since boot. All of its runs are younger.
    since: u64,
    /// Whether every run that a server may ask about, and that was started, is in this file.
    complete: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Entry {
    Starting,
    Started {
        leader: Identity,
        at_ms: u64,
        /// Version 1 had none.
        #[serde(default)]
        keeper: Option<Identity>,
    },
    Exited(Exit),
}

pub(super) struct Journal {
    path: PathBuf,
    header: Header,
    entries: BTreeMap<RunId, Entry>,
    /// `None` while the file lacks something, as after a full disk.
    file: Option<File>,
    lines: usize,
    /// The file's own time, which says when its runs were last known to be going.
    touched: SystemTime,
}

impl Journal {
    /// Also returns when the previous supervisor began, if that was since this boot.
    pub(super) fn open(folder: &Path, boot: &str, since: u64) -> io::Result<(Self, Option<u64>)> {
        let path = folder.join("journal");
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            bytes => bytes?,
        };
        // A last line without its end was never acted on.
        let mut lines =
            bytes.split_inclusive(|&byte| byte == b'\n').filter(|line| line.ends_with(b"\n"));
        let previous = lines.next().and_then(|line| serde_json::from_slice::<Header>(line).ok());
        if previous.as_ref().is_some_and(|header| header.version > VERSION) {
            return Err(io::Error::other(format!("{} is from a newer Warpline", path.display())));
        }
        let previous = previous.filter(|header| header.boot == boot);
        let mut complete = previous.as_ref().is_some_and(|header| header.complete);
        let mut entries = BTreeMap::new();
        for line in lines {
            match serde_json::from_slice(line) {
                Ok((id, entry)) => drop(entries.insert(id, entry)),
                Err(_) => complete = false,
            }
        }
        let header = Header { version: VERSION, boot: boot.to_owned(), since, complete };
        let touched = fs::metadata(&path).and_then(|it| it.modified()).unwrap_or(SystemTime::now());
        let journal = Self { path, header, entries, file: None, lines: 0, touched };
        Ok((journal, previous.map(|header| header.since)))
    }

    pub(super) fn entries(&self) -> &BTreeMap<RunId, Entry> {
        &self.entries
    }

    /// Counts the runs that a killed supervisor left as lost, once none of their processes is left.
    /// `previous` is what [`Self::open`] returned.
    pub(super) fn write_off(&mut self, previous: Option<u64>, tags: &Tags) {
        let reason =
            if previous.is_some() { SUPERVISOR_KILLED } else { "lost when the machine restarted" };
        let (mut doomed, mut lost) = (HashSet::new(), HashSet::new());
        for (id, entry) in &mut self.entries {
            let started_at_ms = match *entry {
                Entry::Starting => None,
                Entry::Started { leader, at_ms, keeper } => {
                    doomed.extend(keeper.into_iter().chain([leader]));
                    Some(at_ms)
                }
                Entry::Exited(_) => continue,
            };
            lost.insert(tags.of(id));
            let mut exit = Exit { started_at_ms, ..Exit::unseen(id.clone(), Cause::Lost, reason) };
            if previous.is_none() {
                // Nobody has used anything while the machine was off.
                let last_seen = self.touched.duration_since(UNIX_EPOCH).unwrap_or_default();
                exit.ended_at_ms = (last_seen.as_millis() as u64).max(started_at_ms.unwrap_or(0));
            }
            *entry = Entry::Exited(exit);
            self.file = None;
        }
        if let Some(since) = previous.filter(|_| !lost.is_empty()) {
            kill_survivors(since, &lost, doomed);
        }
    }

    /// Notes that its runs are still going.
    pub(super) fn touch(&mut self) {
        if self.touched.elapsed().is_ok_and(|age| age < TOUCH_INTERVAL) {
            return;
        }
        self.touched = SystemTime::now();
        let _ = self.file.as_ref().map(|file| file.set_modified(self.touched));
    }

    /// How a run ended that is not going now.
    pub(super) fn end_of(&self, id: &RunId) -> Exit {
        let (cause, reason) = match self.entries.get(id) {
            Some(Entry::Exited(exit)) => return exit.clone(),
            None if self.is_complete() => {
                (Cause::NeverStarted, "the server stopped before it could be started")
            }
            Some(Entry::Starting | Entry::Started { .. }) | None => {
                (Cause::Lost, "lost: the machine restarted, or its record of runs is gone")
            }
        };
        Exit::unseen(id.clone(), cause, reason)
    }

    /// Whether a run that has no entry was certainly never started.
    fn is_complete(&self) -> bool {
        self.header.complete
    }

    /// Says that every run that the server knows of now has its entry.
    pub(super) fn mark_complete(&mut self) {
        if !self.header.complete {
            self.header.complete = true;
            self.file = None;
        }
    }

    /// On an error the entry is still kept in memory, and written with the next one.
    pub(super) fn record(&mut self, id: &RunId, entry: Entry) -> io::Result<()> {
        let line = line(&(id, &entry));
        self.entries.insert(id.clone(), entry);
        match self.file.take().filter(|_| self.lines < 4 * self.entries.len() + SPARE_LINES) {
            Some(mut file) => {
                file.write_all(&line?)?;
                self.lines += 1;
                self.file = Some(file);
                Ok(())
            }
            None => self.rewrite(),
        }
    }

    /// Its lines stay until the next rewrite, which is harmless: no server will expect the run.
    pub(super) fn forget(&mut self, id: &RunId) {
        self.entries.remove(id);
    }

    /// Brings the file up to date, if it is behind.
    pub(super) fn catch_up(&mut self) -> io::Result<()> {
        if self.file.is_some() { Ok(()) } else { self.rewrite() }
    }

    pub(super) fn sync(&mut self) -> io::Result<()> {
        self.catch_up()?;
        self.file.as_ref().map_or(Ok(()), File::sync_data)
    }

    fn rewrite(&mut self) -> io::Result<()> {
        let mut bytes = line(&self.header)?;
        for entry in &self.entries {
            bytes.extend(line(&entry)?);
        }
        let draft = self.path.with_extension("new");
        let mut file = File::create(&draft)?;
        file.write_all(&bytes)?;
        fs::rename(draft, &self.path)?;
        self.lines = self.entries.len();
        self.file = Some(file);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn id(name: impl ToString) -> RunId {
        RunId { app: "app".into(), name: name.to_string() }
    }

    fn with_one_start(folder: &Path) -> Journal {
        let (mut journal, _) = Journal::open(folder, "boot-1", 5).unwrap();
        assert!(!journal.is_complete(), "an absent file says nothing of the past");
        journal.mark_complete();
        journal.record(&id("a"), Entry::Starting).unwrap();
        journal
    }

    #[test]
    fn absence_proves_nothing_after_a_reboot_or_damage() {
        for (boot, tail, complete) in [
            ("boot-1", "", true),
            ("boot-1", "[{\"app\":", true),
            ("boot-1", "\0\0\0\n", false),
            ("boot-2", "", false),
        ] {
            let folder = tempfile::tempdir().unwrap();
            with_one_start(folder.path()).file.unwrap().write_all(tail.as_bytes()).unwrap();
            let (mut journal, previous) = Journal::open(folder.path(), boot, 9).unwrap();
            assert_eq!(previous, (boot == "boot-1").then_some(5));
            assert_eq!(journal.entries().get(&id("a")), Some(&Entry::Starting));
            assert_eq!(journal.is_complete(), complete, "{boot} {tail:?}");

            journal.catch_up().unwrap();
            let (again, _) = Journal::open(folder.path(), boot, 12).unwrap();
            assert_eq!(again.is_complete(), complete, "the doubt lasts until a server attaches");
        }
    }

    #[test]
    fn a_run_lost_in_a_reboot_ended_when_it_was_last_seen() {
        let folder = tempfile::tempdir().unwrap();
        let file = with_one_start(folder.path()).file.unwrap();
        file.set_modified(UNIX_EPOCH + Duration::from_secs(7)).unwrap();
        let (mut journal, previous) = Journal::open(folder.path(), "boot-2", 9).unwrap();
        journal.write_off(
            previous,
            &crate::protocol::Home::open(folder.path()).unwrap().tags().unwrap(),
        );
        assert_eq!(journal.end_of(&id("a")).ended_at_ms, 7000);
    }

    #[test]
    fn fields_of_a_later_release_are_passed_over() {
        let folder = tempfile::tempdir().unwrap();
        let text = r#"{"version":2,"boot":"b","since":5,"complete":true,"later":1}
[{"app":"app","name":"a","later":1},{"Started":{"leader":{"pid":7,"since":8},"at_ms":9,"later":[]}}]
"#;
        fs::write(folder.path().join("journal"), text).unwrap();
        let (journal, _) = Journal::open(folder.path(), "b", 9).unwrap();
        let started =
            Entry::Started { leader: Identity { pid: 7, since: 8 }, at_ms: 9, keeper: None };
        assert_eq!((journal.is_complete(), &journal.entries()[&id("a")]), (true, &started));
    }

    #[test]
    fn the_file_does_not_grow_with_history() {
        let folder = tempfile::tempdir().unwrap();
        let mut journal = with_one_start(folder.path());
        for run in 0..3 * SPARE_LINES {
            journal.record(&id(run), Entry::Starting).unwrap();
            journal.forget(&id(run));
        }
        let (reopened, _) = Journal::open(folder.path(), "boot-1", 9).unwrap();
        assert!(reopened.entries().len() < SPARE_LINES + 10);
        assert!(reopened.entries().contains_key(&id("a")));
    }

    #[test]
    fn what_could_not_be_written_is_written_later() {
        let folder = tempfile::tempdir().unwrap();
        let mut journal = with_one_start(folder.path());
        journal.file = Some(File::open(&journal.path).unwrap());
        journal.record(&id("b"), Entry::Starting).unwrap_err();
        journal.catch_up().unwrap();
        assert_eq!(Journal::open(folder.path(), "boot-1", 9).unwrap().0.entries().len(), 2);
    }
}
