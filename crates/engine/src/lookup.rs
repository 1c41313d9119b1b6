//! Users' groups, and hosts' addresses and racks, which come from outside and are cached.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io;
use std::net::IpAddr;
use std::process::{Command, Output, Stdio};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;
use warpline_config::{Config, GroupSource, GroupsConfig, Topology};
use warpline_core::User;
use warpline_kerberos::Login;

use crate::parts::{Cache, Lookups, Slot};
use crate::{Engine, lock};

pub(crate) const DEFAULT_RACK: &str = "/default-rack";
const PROGRAM_TIMEOUT: Duration = Duration::from_secs(10);
const PROGRAMS_AT_ONCE: usize = 8;
/// Callers choose the names, so a cache that reaches this size starts afresh.
const MAX_CACHED: usize = 100_000;
const HOST_LIFETIME: Duration = Duration::from_secs(600);

impl<T> Cache<T> {
    fn new() -> Self {
        Self(Mutex::default())
    }

    fn slot(&self, name: &str, lifetime: Duration) -> Slot<T> {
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

impl Default for Lookups {
    fn default() -> Self {
        let programs = Semaphore::new(PROGRAMS_AT_ONCE);
        Self {
            groups: Cache::new(),
            racks: Cache::new(),
            addresses: Cache::new(),
            programs,
            directories: Default::default(),
            login: Default::default(),
        }
    }
}

impl Lookups {
    /// A user with their groups, the primary one first. A source that does not answer gives none.
    pub async fn user(&self, config: &Config, name: &str) -> User {
        self.try_user(config, name).await.unwrap_or_else(|error| {
            tracing::warn!("cannot look up the groups of {name:?}: {error}");
            User::new(name)
        })
    }

    /// For where a missing group would let somebody in.
    pub async fn try_user(&self, config: &Config, name: &str) -> io::Result<User> {
        if let Some(groups) = config.groups.users.get(name) {
            return Ok(User::new(name).with_groups(groups.clone()));
        }
        let slot = self.groups.slot(name, config.groups.cache);
        let groups =
            slot.get_or_try_init(|| Box::pin(self.ask_sources(&config.groups, name))).await?;
        Ok(User::new(name).with_groups(groups.clone()))
    }

    async fn ask_sources(&self, config: &GroupsConfig, name: &str) -> io::Result<Vec<String>> {
        let mut groups = Vec::new();
        for source in &config.sources {
            groups.extend(match source {
                _ if !config.combined && !groups.is_empty() => break,
                GroupSource::Machine => words(self.run("id", &["-Gn", "--", name]).await?),
                GroupSource::Ldap(directory) => self.directories.groups(directory, name).await?,
            });
        }
        let mut seen = HashSet::new();
        groups.retain(|group| seen.insert(group.clone()));
        Ok(groups)
    }

    /// The server's own principal, under Kerberos. The first call may ask the name service.
    pub fn login(&self, config: &Config) -> Option<&Login> {
        let find = || config.security().kerberos.as_ref()?.keytab.login().ok();
        self.login.get_or_init(find).as_ref()
    }

    /// What a host's name resolves to. IPv4 comes first, since Java takes that.
    pub async fn addresses_of(&self, host: &str) -> Vec<IpAddr> {
        if let Ok(address) = host.trim_matches(['[', ']']).parse::<IpAddr>() {
            return vec![address.to_canonical()];
        }
        let slot = self.addresses.slot(host, HOST_LIFETIME);
        let found = slot.get_or_try_init(async || {
            let found = tokio::time::timeout(PROGRAM_TIMEOUT, tokio::net::lookup_host((host, 0)));
            let mut found: Vec<_> = found.await??.map(|it| it.ip().to_canonical()).collect();
            found.sort_by_key(IpAddr::is_ipv6);
            io::Result::Ok(found)
        });
        found.await.cloned().unwrap_or_default()
    }

    pub(crate) fn forget(&self) {
        lock(&self.groups.0).clear();
        lock(&self.racks.0).clear();
        lock(&self.addresses.0).clear();
    }

    /// What a program prints. An error means that it gave no answer, which is not cached.
    async fn run(&self, program: impl AsRef<OsStr>, arguments: &[&str]) -> io::Result<Output> {
        let _turn = self.programs.acquire().await;
        let mut command = tokio::process::Command::new(program);
        command.args(arguments).stdin(Stdio::null()).kill_on_drop(true);
        tokio::time::timeout(PROGRAM_TIMEOUT, command.output()).await?
    }
}

fn words(output: Output) -> Vec<String> {
    String::from_utf8_lossy(&output.stdout).split_whitespace().map(Into::into).collect()
}

/// The name of the account that runs the server, or its number if it has none, as in many containers.
pub fn own_account() -> &'static str {
    static NAME: LazyLock<String> = LazyLock::new(|| {
        let name = Command::new("id").arg("-un").output().ok().and_then(|it| words(it).pop());
        name.unwrap_or_else(|| rustix::process::geteuid().as_raw().to_string())
    });
    &NAME
}

impl Engine {
    pub async fn user(&self, name: &str) -> User {
        self.shared.lookups.user(&self.config(), name).await
    }

    pub fn lookups(&self) -> &Lookups {
        &self.shared.lookups
    }

    /// The address by which host lists and racks know a node: that of its own name, wherever it calls from.
    /// Only a node that we will call is sure to have a real name, so another's is looked up only if it matters.
    pub(crate) async fn address_of_node(&self, host: &str, is_called: bool) -> Option<IpAddr> {
        let config = self.config();
        let mut listed = config.hosts.include.iter().chain(config.hosts.exclude.keys());
        let matters = is_called
            || config.topology != Topology::Flat
            || listed.any(|host| host.parse::<IpAddr>().is_ok());
        if matters { self.lookups().addresses_of(host).await.first().copied() } else { None }
    }

    /// The rack that the topology gives a host, or `/default-rack`.
    pub(crate) async fn rack_of(&self, host: &str, address: Option<IpAddr>) -> String {
        let (config, lookups) = (self.config(), &self.shared.lookups);
        let known_as = address.map_or(host.into(), |address| address.to_string());
        let rack = match &config.topology {
            Topology::Table(racks) => {
                racks.get(&host.to_lowercase()).or(racks.get(&known_as)).cloned()
            }
            Topology::Script { path, .. } if !known_as.starts_with('-') => {
                let slot = lookups.racks.slot(&known_as, HOST_LIFETIME);
                let printed = slot.get_or_try_init(async || {
                    let output = lookups.run(path, &[&known_as]).await?;
                    match output.status.success() {
                        true => Ok(words(output)),
                        false => Err(io::Error::other(output.status.to_string())),
                    }
                });
                printed.await.map(|words| words.first().cloned()).unwrap_or_else(|error| {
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

    /// Empties the caches. A reload does so too.
    pub fn forget_lookups(&self) {
        self.shared.lookups.forget();
    }
}
