//! The audit log: one JSON line for each change that somebody asked for, over any protocol.

use std::fs::{self, File};
use std::io::{self, Write};
use std::net::IpAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use serde::Serialize;

use crate::lock;

const FILE: &str = "audit.log";
const ROTATE_AT_BYTES: u64 = 32 << 20;
const OLD_FILES_KEPT: u32 = 7;
/// Callers choose much of what is written, and must not be able to push the rest out with a few lines.
const MAX_FIELD_BYTES: usize = 512;

/// Who asked for what, and what came of it. It must hold no secret.
#[derive(Clone, Debug, Default, Serialize)]
pub struct AuditEntry {
    pub user: String,
    /// Who really asked, if they acted for `user`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub real_user: Option<String>,
    /// The id of the token that was shown.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<IpAddr>,
    /// An HTTP method and path, or an RPC method.
    pub action: String,
    /// What was made or changed, where the action does not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
    /// Why it was not done.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused: Option<String>,
}

/// Counts the lines written and synced, so that callers who wait together share one sync.
pub struct AuditLog {
    folder: PathBuf,
    written: AtomicU64,
    synced: tokio::sync::Mutex<u64>,
}

impl AuditLog {
    pub(crate) fn new(folder: &Path) -> Self {
        Self { folder: folder.into(), written: AtomicU64::new(0), synced: Default::default() }
    }

    /// Appends to `audit.log` in the data folder, and syncs it. A failure is logged, and stops nothing.
    pub async fn record(&self, entry: AuditEntry) {
        if let Err(error) = self.write(entry).await {
            tracing::error!("cannot write {FILE}: {error}");
        }
    }

    async fn write(&self, entry: AuditEntry) -> io::Result<()> {
        let file = append(&self.folder, entry, ROTATE_AT_BYTES)?;
        let line = self.written.fetch_add(1, Ordering::AcqRel) + 1;
        let mut synced = self.synced.lock().await;
        if *synced < line {
            let (written, path) = (self.written.load(Ordering::Acquire), self.folder.join(FILE));
            // Later lines are in a new file if this one has been moved meanwhile.
            let sync = move || File::open(path).iter().chain([&file]).try_for_each(File::sync_data);
            tokio::task::spawn_blocking(sync).await??;
            *synced = written;
        }
        Ok(())
    }
}

/// Opens the file each time, so that whoever collects it may move it away at any moment.
fn append(folder: &Path, mut entry: AuditEntry, rotate_at_bytes: u64) -> io::Result<File> {
    #[derive(Serialize)]
    struct Line {
        time: String,
        #[serde(flatten)]
        entry: AuditEntry,
    }
    static WRITING: Mutex<()> = Mutex::new(());

    let optional = entry.target.iter_mut().chain(&mut entry.refused).chain(&mut entry.real_user);
    for text in optional.chain([&mut entry.user, &mut entry.action]) {
        text.truncate(text.floor_char_boundary(MAX_FIELD_BYTES));
    }
    let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
    let line = serde_json::to_string(&Line { time, entry })? + "\n";
    let _turn = lock(&WRITING);
    let mut file = File::options().create(true).append(true).mode(0o600).open(folder.join(FILE))?;
    file.write_all(line.as_bytes())?;
    let length = file.metadata()?.len();
    if length == line.len() as u64 {
        File::open(folder)?.sync_all()?;
    }
    if length < rotate_at_bytes {
        return Ok(file);
    }
    file.sync_data()?;
    let old = |age: u32| folder.join(format!("{FILE}.{age}"));
    for age in (1..OLD_FILES_KEPT).rev().filter(|&age| old(age).exists()) {
        fs::rename(old(age), old(age + 1))?;
    }
    fs::rename(folder.join(FILE), old(1))?;
    Ok(file)
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    fn entry(user: &str, action: String) -> AuditEntry {
        AuditEntry { user: user.into(), action, ..AuditEntry::default() }
    }

    #[test]
    fn an_entry_is_one_short_line_whatever_it_holds() {
        let folder = tempfile::tempdir().unwrap();
        let entry = entry("a\n{\"user\":\"b\"}", "€".repeat(10_000));
        append(folder.path(), entry.clone(), u64::MAX).unwrap();
        let text = fs::read_to_string(folder.path().join(FILE)).unwrap();
        assert!(text.lines().count() == 1 && text.len() < 2 * MAX_FIELD_BYTES, "{text}");
        assert_eq!(serde_json::from_str::<Value>(&text).unwrap()["user"], entry.user);
    }

    #[test]
    fn the_oldest_file_goes_first() {
        let folder = tempfile::tempdir().unwrap();
        for number in 0..10 {
            append(folder.path(), entry("a", format!("step {number}")), 1).unwrap();
        }
        let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
        assert_eq!(folder.path().read_dir().unwrap().count(), 7);
        assert!(read("audit.log.1").contains("step 9") && read("audit.log.7").contains("step 3"));
    }
}
