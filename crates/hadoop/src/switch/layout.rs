//! Where things are in the state store of Hadoop's manager, and its numbers for ends.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use prost::Message;
use warpline_core::{AppId, AppState, AttemptState, Outcome};
use warpline_failover::HadoopStore;

use super::{Result, SwitchError};

pub(super) const VERSION: &str = "RMVersionNode";
pub(super) const EPOCH: &str = "EpochNode";
pub(super) const KEYS: &str = "AMRMTokenSecretManagerRoot";
pub(super) const APPS: &str = "RMAppRoot";
pub(super) const DELEGATIONS: &str = "RMDTSecretManagerRoot";
/// The alias, in an attempt's credentials, of the key that its master knows clients by.
pub(super) const CLIENT_KEY: &[u8] = b"YARN_CLIENT_TOKEN_MASTER_KEY";
pub(super) const PLANS: &str = "ReservationSystemRoot";
/// Below it, by their number of digits, are the ids whose last digits are a level of their own.
const SPLIT_APPS: &str = "RMAppRoot/HIERARCHIES";

pub(super) const APP_ENDS: [(i32, AppState); 3] =
    [(8, AppState::Finished), (9, AppState::Failed), (10, AppState::Killed)];
pub(super) const ATTEMPT_ENDS: [(i32, AttemptState); 4] = [
    (6, AttemptState::Failed),
    (9, AttemptState::Finished),
    (9, AttemptState::Finishing),
    (10, AttemptState::Killed),
];
pub(super) const OUTCOMES: [(i32, Outcome); 5] = [
    (0, Outcome::Undefined),
    (1, Outcome::Succeeded),
    (2, Outcome::Failed),
    (3, Outcome::Killed),
    (4, Outcome::Ended),
];

pub(super) fn number_of<T: PartialEq>(table: &[(i32, T)], value: T) -> Option<i32> {
    table.iter().find(|(_, known)| *known == value).map(|(number, _)| *number)
}

pub(super) fn meaning_of<T: Copy>(table: &[(i32, T)], number: Option<i32>) -> Option<T> {
    table.iter().find(|(known, _)| Some(*known) == number).map(|(_, value)| *value)
}

pub(super) fn app_path(id: AppId, split: usize) -> String {
    let id = id.to_string();
    match id.split_at(id.len() - split) {
        (_, "") => format!("{APPS}/{id}"),
        (start, last) => format!("{SPLIT_APPS}/{split}/{start}/{last}"),
    }
}

pub(super) fn below(store: &dyn HadoopStore, path: &str) -> Result<Vec<String>> {
    Ok(store.children(path)?.iter().map(|name| format!("{path}/{name}")).collect())
}

/// Wherever they are, in the order of their ids.
pub(super) fn app_paths(store: &dyn HadoopStore) -> Result<Vec<(AppId, String)>> {
    let mut paths = below(store, APPS)?;
    for digits in below(store, SPLIT_APPS)? {
        for start in below(store, &digits)? {
            paths.extend(below(store, &start)?);
        }
    }
    let id_of = |path: &str| path[path.rfind("application_")?..].replace('/', "").parse().ok();
    let mut apps: Vec<_> =
        paths.into_iter().filter_map(|path| Some((id_of(&path)?, path))).collect();
    apps.sort();
    Ok(apps)
}

/// `None` if it is absent or empty.
pub(super) fn read<T: Message + Default>(store: &dyn HadoopStore, path: &str) -> Result<Option<T>> {
    let bytes = store.read(&[path.to_owned()])?.remove(0).filter(|bytes| !bytes.is_empty());
    bytes.map(|bytes| decode(path, &bytes)).transpose()
}

pub(super) fn decode<T: Message + Default>(path: &str, bytes: &[u8]) -> Result<T> {
    T::decode(bytes).map_err(|error| SwitchError::unreadable(path, error))
}

/// A `FileSystemRMStateStore` on a local path, read as if it had ZooKeeper's layout.
pub(super) struct Files(PathBuf);

impl Files {
    pub(super) fn under(folder: &Path) -> Self {
        Self(folder.join("FSRMStateRoot"))
    }

    fn read_one(&self, path: &str) -> Result<Option<Vec<u8>>, String> {
        let mut file = self.0.join(path);
        if path == KEYS {
            file.push("AMRMTokenSecretManagerNode");
        } else if file.is_dir() {
            file.push(path.rsplit('/').next().unwrap_or_default());
        }
        // A replacement that was written whole counts, though it was never moved into place.
        for file in [file.with_added_extension("new"), file] {
            match fs::read(&file) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                read => return read.map(Some).map_err(|it| format!("{}: {it}", file.display())),
            }
        }
        Ok(None)
    }
}

impl HadoopStore for Files {
    fn read(&self, paths: &[String]) -> Result<Vec<Option<Vec<u8>>>, String> {
        paths.iter().map(|path| self.read_one(path)).collect()
    }

    fn children(&self, path: &str) -> Result<Vec<String>, String> {
        let folder = self.0.join(path);
        let entries = match fs::read_dir(&folder).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
            Err(error) if error.kind() == ErrorKind::NotFound => Vec::new(),
            entries => entries.map_err(|error| format!("{}: {error}", folder.display()))?,
        };
        let names = entries.iter().map(|entry| entry.file_name().to_string_lossy().into_owned());
        let mut names: Vec<String> = names
            .filter(|name| !name.ends_with(".tmp") && !name.ends_with(".crc"))
            .map(|name| name.trim_end_matches(".new").to_owned())
            .filter(|name| !folder.ends_with(name))
            .collect();
        names.sort();
        names.dedup();
        Ok(names)
    }
}
