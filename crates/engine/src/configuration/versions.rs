//! Every configuration that was accepted, with the contents of its files.

use std::path::Path;

use warpline_config::{Bundle, Config};
use warpline_core::ResourceTypes;
use warpline_store::{Batch, Store};

use crate::commands::unblock;
use crate::error::Result;
use crate::stored::CONFIGS;
use crate::{ConfigVersion, Engine, ErrorKind, now, stored};

/// Where a new configuration comes from.
#[derive(Clone, Debug)]
pub enum Candidate {
    /// The files that the server was started with, as they are now.
    Disk,
    /// The same, but a change that was made without the files stays, unless its own file has been edited.
    DiskAndChanges,
    /// Other contents. The files are left alone, and overridden until they change or are reloaded.
    Bundle(Bundle),
    /// An earlier version, likewise.
    Version(u64),
}

impl ConfigVersion {
    /// Chooses the configuration of a start. A rollback outlasts a restart, unless the files have changed.
    pub(crate) fn resume(
        store: &Store,
        config: Config,
        records: &mut Batch,
    ) -> Result<(Self, Config)> {
        let last = Self::last(store)?.unwrap_or_default();
        if let Some(carried) = last.carried_over(&config, records) {
            return Ok(carried);
        }
        // A start from the last good version leaves the note of what the files held as it is.
        if last.number > 0 && last.bundle == config.bundle && config.bundle.changed_on_disk() {
            return Ok((last, config));
        }
        if last.overrides.as_ref() == Some(&config.bundle) {
            tracing::warn!(
                "version {} of the configuration is in force, not the files; `warpline reload` goes back to them",
                last.number
            );
            let config = config.reload_from(&last.bundle)?;
            return Ok((last, config));
        }
        if let Some((last, bundle)) = last.keeping_changes(&config) {
            let config = config.reload_from(&bundle)?;
            return Ok((
                last.accept(store, &config, &Candidate::Bundle(bundle), "start", records)?,
                config,
            ));
        }
        Ok((last.accept(store, &config, &Candidate::Disk, "start", records)?, config))
    }

    /// What another member has put in force outlasts a failover, unless this one's files have been
    /// written since. It also stands in for files that cannot be loaded now.
    fn carried_over(&self, own: &Config, records: &mut Batch) -> Option<(Self, Config)> {
        own.failover.as_ref().filter(|_| self.number > 0)?;
        let is_anothers = self.member != own.member;
        let is_older = is_anothers && !own.bundle.touched_since(self.accepted);
        if !is_older && !own.bundle.changed_on_disk() {
            return None;
        }
        let config = own.reload_from(&self.bundle).ok().filter(|it| it.failover.is_some())?;
        let mut next = self.clone();
        if is_anothers {
            next.member.clone_from(&own.member);
            next.overrides = (own.bundle != config.bundle).then(|| own.bundle.clone());
            next.save(records);
        }
        let (ours, theirs) = (own.bundle.files(), config.bundle.files());
        if !ours.map(|(_, contents)| contents).eq(theirs.map(|(_, contents)| contents)) {
            tracing::warn!(
                "version {} of the configuration is in force, not this member's files; `warpline reload` goes to them",
                self.number
            );
        }
        Some((next, config))
    }

    fn save(&self, records: &mut Batch) {
        let bytes = stored::encode(self, &ResourceTypes::default());
        records.put(CONFIGS, self.number.to_be_bytes(), bytes);
    }

    fn last(store: &Store) -> Result<Option<Self>> {
        store.scan(CONFIGS).next_back().map(|record| Self::decode(store, &record?)).transpose()
    }

    fn decode(store: &Store, (key, bytes): &(Vec<u8>, Vec<u8>)) -> Result<Self> {
        let number = key.as_slice().try_into().map_or(0, u64::from_be_bytes);
        Ok(Self { number, ..stored::decode(store, bytes, &ResourceTypes::default())? })
    }

    /// The files as they were last accepted.
    pub(super) fn files(&self) -> &Bundle {
        self.overrides.as_ref().unwrap_or(&self.bundle)
    }

    /// A change that was made without the files outlives edits to other files than its own. As on Hadoop, stored
    /// queues outlive edits to theirs too.
    /// Returns this version as if made over `disk`, and `disk` with the change.
    pub(super) fn keeping_changes(&self, of_files: &Config) -> Option<(Self, Bundle)> {
        let (disk, base) = (&of_files.bundle, self.overrides.as_ref()?);
        let changed = if of_files.has_stored_queues() {
            disk.with_capacity_file_of(&self.bundle)?
        } else if self.restored_from.is_none() && base.source() == disk.source() {
            disk.with_changes(base, &self.bundle)
        } else {
            return None;
        };
        let version = Self { overrides: Some(disk.clone()), ..self.clone() };
        (changed != *disk).then_some((version, changed))
    }

    /// What will be in force once `records` are stored. The same contents make no new version.
    pub(crate) fn accept(
        &self,
        store: &Store,
        config: &Config,
        candidate: &Candidate,
        by: &str,
        records: &mut Batch,
    ) -> Result<Self> {
        let from_files = matches!(candidate, Candidate::Disk | Candidate::DiskAndChanges)
            || *self.files() == config.bundle;
        let overrides = (!from_files).then(|| self.files().clone());
        let mut next = self.clone();
        if self.number == 0 || self.bundle != config.bundle {
            next = Self {
                number: self.number + 1,
                accepted: now(),
                by: by.to_owned(),
                policy: config.policy.name().to_owned(),
                restored_from: match candidate {
                    Candidate::Version(number) => Some(*number),
                    _ => None,
                },
                bundle: config.bundle.clone(),
                overrides: None,
                member: None,
            };
        }
        next.overrides = overrides;
        next.member.clone_from(&config.member);
        next.save(records);
        let last_dropped =
            next.number.saturating_sub(config.history.max_config_versions.max(1) as u64);
        for record in store.range(CONFIGS, ..=last_dropped.to_be_bytes()) {
            records.delete(CONFIGS, record?.0);
        }
        Ok(next)
    }
}

pub(super) fn read_version(store: &Store, number: u64) -> Result<ConfigVersion> {
    let key = number.to_be_bytes();
    let missing = || {
        ErrorKind::NotFound.because(format!("there is no version {number} of the configuration"))
    };
    let bytes = store.get(CONFIGS, key)?.ok_or_else(missing)?;
    ConfigVersion::decode(store, &(key.to_vec(), bytes))
}

impl Engine {
    /// The versions that are kept, the one in force first.
    pub async fn config_versions(&self) -> Result<Vec<ConfigVersion>> {
        unblock(&self.shared, |shared| {
            shared
                .store
                .scan(CONFIGS)
                .rev()
                .map(|record| ConfigVersion::decode(&shared.store, &record?))
                .collect()
        })
        .await
    }

    pub async fn config_version(&self, number: u64) -> Result<ConfigVersion> {
        unblock(&self.shared, move |shared| read_version(&shared.store, number)).await
    }
}

/// The configuration that was last in force in a data folder whose server is not running.
pub fn last_good_config(data_dir: &Path) -> Result<Config> {
    let last = stored::inspect(data_dir, ConfigVersion::last)?;
    let last =
        last.ok_or_else(|| ErrorKind::NotFound.because("there is no stored configuration"))?;
    Ok(Config::from_bundle(&last.bundle)?)
}
