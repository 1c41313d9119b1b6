//! A reload, which is also how the policy is swapped. It is all or nothing.

use std::sync::Arc;

use warpline_config::Config;
use warpline_core::Policy;
use warpline_store::Batch;

use super::versions::read_version;
use crate::commands::unblock;
use crate::error::Result;
use crate::state::{Shared, State};
use crate::{
    Candidate, ConfigVersion, Decommission, Engine, Event, PendingSetting, RefusedReload, lock, now,
};

#[derive(Clone, Debug)]
pub struct Reloaded {
    pub version: u64,
    /// False if the same contents were already in force.
    pub changed: bool,
    pub config: Arc<Config>,
}

impl Engine {
    /// Puts a configuration in force, and keeps it as a version. Containers keep running.
    pub async fn reload(&self, candidate: Candidate, by: String) -> Result<Reloaded> {
        unblock(&self.shared, move |shared| reload(shared, candidate, &by)).await
    }
}

pub(crate) fn load(shared: &Shared, candidate: Candidate) -> Result<Config> {
    load_given(shared, &lock(&shared.versions), candidate)
}

fn load_given(shared: &Shared, versions: &ConfigVersion, candidate: Candidate) -> Result<Config> {
    let current = shared.config.load_full();
    let mut config = match (candidate, versions.overrides.as_ref()) {
        (Candidate::Disk | Candidate::DiskAndChanges, None) => current.reload(),
        // The version in force may have come from other files than those of this start.
        (Candidate::Disk | Candidate::DiskAndChanges, Some(files)) => {
            current.reload_from(&Config::load(files.source())?.bundle)
        }
        (Candidate::Bundle(bundle), _) => current.reload_from(&bundle),
        (Candidate::Version(number), _) => {
            current.reload_from(&read_version(&shared.store, number)?.bundle)
        }
    }?
    .servable()?;
    config.check_authentication(&shared.started_with)?;
    config.warn_of_restart(&shared.started_with);
    Ok(config)
}

pub(crate) fn reload(shared: &Shared, candidate: Candidate, by: &str) -> Result<Reloaded> {
    let outcome = try_reload(shared, candidate, by);
    match &outcome {
        Ok(Reloaded { version, config, .. }) => {
            tracing::info!(version, by, policy = config.policy.name(), "configuration reloaded");
            config.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
        }
        Err(error) => tracing::error!(by, "the configuration was not reloaded: {error}"),
    }
    let stats = &mut shared.published().stats;
    let (at, by) = (now(), by.to_owned());
    match &outcome {
        Ok(Reloaded { version, config, .. }) => {
            (stats.reloads, stats.config_version) = (stats.reloads + 1, *version);
            stats.refused_reload = None;
            let pending = config.awaiting_restart(&shared.started_with).into_iter().map(|key| {
                let earlier = stats.awaiting_restart.iter().find(|it| it.key == key).cloned();
                earlier.unwrap_or(PendingSetting { key, version: *version, at, by: by.clone() })
            });
            stats.awaiting_restart = pending.collect();
        }
        Err(error) => {
            stats.reload_failures += 1;
            stats.refused_reload = Some(RefusedReload { at, by, errors: error.to_string() }.into());
        }
    }
    outcome
}

fn try_reload(shared: &Shared, candidate: Candidate, by: &str) -> Result<Reloaded> {
    let mut versions = lock(&shared.versions);
    let mut config = load_given(shared, &versions, candidate.clone())?;
    let keeps = matches!(candidate, Candidate::DiskAndChanges)
        || matches!(candidate, Candidate::Disk) && config.has_stored_queues();
    let (base, candidate) = match versions.keeping_changes(&config).filter(|_| keeps) {
        Some((base, bundle)) => {
            config = load_given(shared, &base, Candidate::Bundle(bundle.clone()))?;
            (base, Candidate::Bundle(bundle))
        }
        None => (versions.clone(), candidate),
    };
    let config = Arc::new(config);
    let policy = (shared.compose)(&config);
    let mut records = Batch::new();
    let next = base.accept(&shared.store, &config, &candidate, by, &mut records)?;
    let reloaded = Reloaded {
        version: next.number,
        changed: next.number != versions.number,
        config: Arc::clone(&config),
    };
    let version = reloaded.version;
    shared.call_blocking(move |state| state.reload(config, policy, version, records))?;
    *versions = next;
    shared.lookups.forget();
    let _ = shared.reloads.0.try_send(());
    Ok(reloaded)
}

impl State {
    fn reload(
        &mut self,
        config: Arc<Config>,
        policy: Box<dyn Policy>,
        version: u64,
        records: Batch,
    ) -> Result<()> {
        self.scheduler.reload(self.now, config.cluster.clone(), policy)?;
        // Without `rmadmin` nothing else would act on the host lists. A drain ends no work.
        if self.shared.started_with.hadoop.is_none()
            && let Err(error) =
                self.apply_hosts(config.hosts.clone(), Decommission::Graceful(None), None)
        {
            tracing::error!("the host lists were not applied: {error}");
        }
        let before = self.shared.config.swap(config);
        self.reconfigure_embedded_node(&before);
        self.records.append(records);
        self.outgoing.event(&self.shared, || Event::Reloaded { version });
        Ok(())
    }
}
