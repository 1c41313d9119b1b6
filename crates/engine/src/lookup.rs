//! Users' groups and hosts' racks, which come from outside programs and are cached.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::{OnceCell, Semaphore};
use warpline_config::Topology;
use warpline_core::User;

use crate::Engine;
use crate::shared::lock;

pub(crate) const DEFAULT_RACK: &str = "/default-rack";
const PROGRAM_TIMEOUT: Duration = Duration::from_secs(10);
const PROGRAMS_AT_ONCE: usize = 8;
/// Callers choose the names, so a cache that reaches this size starts afresh.
const MAX_CACHED: usize = 100_000;
const RACK_LIFETIME: Duration = Duration::from_secs(600);

pub(crate) struct Lookups {
    groups: Cache,
    racks: Cache,
    programs: Semaphore,
}

type Words = Vec<String>;
type Slot = Arc<OnceCell<Words>>;

/// Callers that ask for one name at once share one look-up.
#[derive(Default)]
struct Cache(Mutex<HashMap<String, (Instant, Slot)>>);

impl Cache {
    fn slot(&self, name: &str, lifetime: Duration) -> Slot {
        let mut slots = lock(&self.0);
        if let Some((_, slot)) = slots.get(name).filter(|(since, _)| since.elapsed() < lifetime) {
            return Arc::clone(slot);
        }
        if slots.len() >= MAX_CACHED {
            slots.clear();
        }
        let slot = Arc::default();
        slots.insert(name.to_owned(), (Instant::now(), Arc::clone(&slot)));
        slot
    }
}

impl Lookups {
    pub(crate) fn new() -> Self {
        let programs = Semaphore::new(PROGRAMS_AT_ONCE);
        Self { groups: Cache::default(), racks: Cache::default(), programs }
    }

    pub(crate) fn forget(&self) {
        lock(&self.groups.0).clear();
        lock(&self.racks.0).clear();
    }

    /// The words that a program prints. An error means that it gave no answer, which is not cached.
    async fn words(&self, program: impl AsRef<OsStr>, arguments: &[&str]) -> io::Result<Words> {
        let _turn = self.programs.acquire().await;
        let mut command = tokio::process::Command::new(program);
        command.args(arguments).stdin(Stdio::null()).kill_on_drop(true);
        let output = tokio::time::timeout(PROGRAM_TIMEOUT, command.output()).await??;
        Ok(String::from_utf8_lossy(&output.stdout).split_whitespace().map(Into::into).collect())
    }
}

impl Engine {
    /// A user with their groups: the configured ones, or else this machine's. The primary comes first.
    pub async fn user(&self, name: &str) -> User {
        let (config, lookups) = (self.config(), &self.shared.lookups);
        if let Some(groups) = config.groups.users.get(name) {
            return User::new(name).with_groups(groups.clone());
        }
        let slot = lookups.groups.slot(name, config.groups.cache);
        let groups = slot.get_or_try_init(async || lookups.words("id", &["-Gn", "--", name]).await);
        let groups = groups.await.cloned().unwrap_or_else(|error| {
            tracing::warn!("cannot look up the groups of {name:?}: {error}");
            Vec::new()
        });
        User::new(name).with_groups(groups)
    }

    /// The rack that the topology gives a host, or `/default-rack`.
    pub async fn rack_of(&self, host: &str) -> String {
        let (config, lookups) = (self.config(), &self.shared.lookups);
        let rack = match &config.topology {
            Topology::Table(racks) => racks.get(host).cloned(),
            Topology::Script { path, .. } if !host.starts_with('-') => {
                let slot = lookups.racks.slot(host, RACK_LIFETIME);
                let words = slot.get_or_try_init(async || lookups.words(path, &[host]).await).await;
                words.map(|words| words.first().cloned()).unwrap_or_else(|error| {
                    tracing::warn!("the topology script {} failed: {error}", path.display());
                    None
                })
            }
            _ => None,
        };
        match rack {
            Some(rack) if rack.starts_with('/') => rack,
            Some(rack) => format!("/{rack}"),
            None => DEFAULT_RACK.to_owned(),
        }
    }

    /// Empties the caches of groups and racks. A reload does so too.
    pub fn forget_lookups(&self) {
        self.shared.lookups.forget();
    }
}
