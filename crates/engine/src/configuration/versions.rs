//! Every configuration that was accepted, with the contents of its files.

use std::path::Path;

use warpline_config::{Bundle, Config};
use warpline_core::{Millis, ResourceTypes};
use warpline_store::{Batch, Store};

use crate::error::Result;
use crate::shared::unblock;
use crate::stored::{self, CONFIGS};
use crate::{Candidate, Engine, ErrorKind, now};

#[derive(Clone, Debug)]
pub struct ConfigVersion {
    pub number: u64,
    pub accepted: Millis,
    /// A user, or what else caused it.
    pub by: String,
    pub policy: String,
    /// The version that this one brought back.
    pub restored_from: Option<u64>,
    /// Whether it was put in force without the files being changed.
    pub overrides_files: bool,
    pub bundle: Bundle,
}

#[derive(Clone, Default)]
pub(crate) struct StoredVersion {
    pub(crate) accepted: Millis,
    pub(crate) by: String,
    pub(crate) policy: String,
    pub(crate) restored_from: Option<u64>,
    pub(crate) bundle: Bundle,
    /// What the files held when they were last accepted, if this version did not come from them.
    pub(crate) overrides: Option<Bundle>,
}

/// The version in force. Its number is 0 only in a new store.
#[derive(Clone, Default)]
pub(crate) struct Versions {
    number: u64,
    version: StoredVersion,
}

impl Versions {
    /// Chooses the configuration of a start. A rollback outlasts a restart, unless the files have changed.
    pub(crate) fn resume(
        store: &Store,
        config: Config,
        records: &mut Batch,
    ) -> Result<(Self, Config)> {
        let last = Self::last(store)?.unwrap_or_default();
        // A start from the last good version leaves the note of what the files held as it is.
        if last.number > 0
            && last.version.bundle == config.bundle
            && config.bundle.changed_on_disk()
        {
            return Ok((last, config));
        }
        if last.overridden() == Some(&config.bundle) {
            tracing::warn!(
                "version {} of the configuration is in force, not the files; `warpline reload` goes back to them",
                last.number
            );
            let config = config.reload_from(&last.version.bundle)?;
            return Ok((last, config));
        }
        if let Some((last, bundle)) = last.keeping_changes(&config.bundle) {
            let config = config.reload_from(&bundle)?;
            return Ok((
                last.accept(store, &config, &Candidate::Bundle(bundle), "start", records)?,
                config,
            ));
        }
        Ok((last.accept(store, &config, &Candidate::Disk, "start", records)?, config))
    }

    fn last(store: &Store) -> Result<Option<Self>> {
        store.scan(CONFIGS).next_back().map(|record| Self::decode(store, &record?)).transpose()
    }

    fn decode(store: &Store, (key, bytes): &(Vec<u8>, Vec<u8>)) -> Result<Self> {
        let number = key.as_slice().try_into().map_or(0, u64::from_be_bytes);
        Ok(Self { number, version: stored::decode(store, bytes, &ResourceTypes::default())? })
    }

    pub(crate) fn latest(&self) -> u64 {
        self.number
    }

    pub(super) fn overridden(&self) -> Option<&Bundle> {
        self.version.overrides.as_ref()
    }

    /// The files as they were last accepted.
    pub(super) fn files(&self) -> &Bundle {
        self.overridden().unwrap_or(&self.version.bundle)
    }

    /// A change that was made without the files outlives edits to other files than its own.
    /// Returns this version as if made over `disk`, and `disk` with the change.
    pub(super) fn keeping_changes(&self, disk: &Bundle) -> Option<(Self, Bundle)> {
        let is_change = self.version.restored_from.is_none();
        let base = self.overridden().filter(|base| is_change && base.source() == disk.source())?;
        let changed = disk.with_changes(base, &self.version.bundle);
        let version = StoredVersion { overrides: Some(disk.clone()), ..self.version.clone() };
        (changed != *disk).then_some((Self { number: self.number, version }, changed))
    }

    /// What will be in force once `records` are stored. The same contents make no new version.
    pub(super) fn accept(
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
        if self.number == 0 || self.version.bundle != config.bundle {
            next.number += 1;
            next.version = StoredVersion {
                accepted: now(),
                by: by.to_owned(),
                policy: config.policy.name().to_owned(),
                restored_from: match candidate {
                    Candidate::Version(number) => Some(*number),
                    _ => None,
                },
                bundle: config.bundle.clone(),
                overrides: None,
            };
        }
        next.version.overrides = overrides;
        let bytes = stored::encode(&next.version, &ResourceTypes::default());
        records.put(CONFIGS, next.number.to_be_bytes(), bytes);
        let last_dropped =
            next.number.saturating_sub(config.history.max_config_versions.max(1) as u64);
        for record in store.range(CONFIGS, ..=last_dropped.to_be_bytes()) {
            records.delete(CONFIGS, record?.0);
        }
        Ok(next)
    }

    fn into_public(self) -> ConfigVersion {
        let StoredVersion { accepted, by, policy, restored_from, bundle, overrides } = self.version;
        let (number, overrides_files) = (self.number, overrides.is_some());
        ConfigVersion { number, accepted, by, policy, restored_from, overrides_files, bundle }
    }
}

pub(super) fn read_version(store: &Store, number: u64) -> Result<ConfigVersion> {
    let key = number.to_be_bytes();
    let missing = || {
        ErrorKind::NotFound.because(format!("there is no version {number} of the configuration"))
    };
    let bytes = store.get(CONFIGS, key)?.ok_or_else(missing)?;
    Ok(Versions::decode(store, &(key.to_vec(), bytes))?.into_public())
}

impl Engine {
    /// The versions that are kept, the one in force first.
    pub async fn config_versions(&self) -> Result<Vec<ConfigVersion>> {
        unblock(&self.shared, |shared| {
            let decode = |record| Ok(Versions::decode(&shared.store, &record)?.into_public());
            shared.store.scan(CONFIGS).rev().map(|record| decode(record?)).collect()
        })
        .await
    }

    pub async fn config_version(&self, number: u64) -> Result<ConfigVersion> {
        unblock(&self.shared, move |shared| read_version(&shared.store, number)).await
    }
}

/// The configuration that was last in force in a data folder whose server is not running.
pub fn last_good_config(data_dir: &Path) -> Result<Config> {
    let last = stored::inspect(data_dir, Versions::last)?;
    let last =
        last.ok_or_else(|| ErrorKind::NotFound.because("there is no stored configuration"))?;
    Ok(Config::from_bundle(&last.version.bundle)?)
}
