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

/// A failure comes with what the other sources gave, which is not cached.
type Groups = Result<Vec<String>, (Vec<String>, io::Error)>;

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
        let groups = self.groups_of(config, name).await.unwrap_or_else(|(found, error)| {
            tracing::warn!("cannot look up the groups of {name:?}: {error}");
            found
        });
        User::new(name).with_groups(groups)
    }

    /// For where a missing group would let somebody in.
    pub async fn try_user(&self, config: &Config, name: &str) -> io::Result<User> {
        let groups = self.groups_of(config, name).await.map_err(|(_, error)| error)?;
        Ok(User::new(name).with_groups(groups))
    }

    async fn groups_of(&self, config: &Config, name: &str) -> Groups {
        if let Some(groups) = config.groups.users.get(name) {
            return Ok(groups.clone());
        }
        let slot = self.groups.slot(name, config.groups.cache);
        slot.get_or_try_init(|| Box::pin(self.ask_sources(&config.groups, name))).await.cloned()
    }

    async fn ask_sources(&self, config: &GroupsConfig, name: &str) -> Groups {
        let (mut groups, mut failure) = (Vec::new(), None);
        for source in &config.sources {
            let found = match source {
                _ if !config.combined && !groups.is_empty() => break,
                GroupSource::Machine => self.machine_groups("id", name).await,
                GroupSource::Ldap(directory) => self.directories.groups(directory, name).await,
            };
            match found {
                Ok(found) => groups.extend(found),
                Err(error) => failure = Some(error),
            }
        }
        let mut seen = HashSet::new();
        groups.retain(|group| seen.insert(group.clone()));
        match failure {
            None => Ok(groups),
            Some(error) => Err((groups, error)),
        }
    }

    /// Parted by NULs, or a member of `domain admins` would be one of `admins`. BusyBox has only spaces.
    async fn machine_groups(&self, id: &str, name: &str) -> io::Result<Vec<String>> {
        let listed = self.run(id, &["-Gnz", "--", name]).await?.stdout;
        if listed.is_empty() {
            return self.run(id, &["-Gn", "--", name]).await.map(words);
        }
        Ok(String::from_utf8_lossy(&listed).split_terminator('\0').map(Into::into).collect())
    }

    /// The server's own principal, under Kerberos. The first call may ask the name service.
    pub fn login(&self, config: &Config) -> Option<&Login> {
        let find = || config.security().kerberos.as_ref()?.keytab.login().ok();
        self.login.get_or_init(find).as_ref()
    }

    /// What a host's name resolves to. IPv4 comes first, since Java takes that.
    pub async fn addresses_of(&self, host: &str) -> Vec<IpAddr> {
        self.addresses_within(HOST_LIFETIME, host).await
    }

    /// A host may have moved, so an old answer is not enough to say no.
    pub async fn resolves_to(&self, host: &str, address: IpAddr) -> bool {
        self.addresses_of(host).await.contains(&address)
            || self.addresses_within(Duration::from_secs(1), host).await.contains(&address)
    }

    async fn addresses_within(&self, lifetime: Duration, host: &str) -> Vec<IpAddr> {
        if let Ok(address) = host.trim_matches(['[', ']']).parse::<IpAddr>() {
            return vec![address.to_canonical()];
        }
        let slot = self.addresses.slot(host, lifetime);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_groups_name_may_have_a_space() {
        let folder = tempfile::tempdir().unwrap();
        let id = folder.path().join("id").display().to_string();
        let script = r#"#!/bin/sh
            case "$1 $3" in
                "-Gnz alice") printf 'staff\0domain admins\0' ;;
                "-Gn alice") echo staff domain admins ;;
                "-Gn bob") echo staff wheel ;;
            esac"#;
        // By another process: a file that a child of ours has open for writing cannot be run.
        let write = ["-c", r#"printf %s "$1" > "$0"; chmod +x "$0""#, &id, script];
        assert!(Command::new("sh").args(write).status().unwrap().success());
        let lookups = Lookups::default();
        assert_eq!(lookups.machine_groups(&id, "alice").await.unwrap(), ["staff", "domain admins"]);
        assert_eq!(lookups.machine_groups(&id, "bob").await.unwrap(), ["staff", "wheel"]);
    }

    #[tokio::test]
    async fn a_silent_directory_takes_away_no_other_sources_groups() {
        let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let config = Config::from_toml(&format!(
            "[groups]\nsources = ['corp', 'machine']\n\
             ldap.corp = {{ urls = 'ldap://{}', base = 'dc=x', timeout = '50ms' }}",
            silent.local_addr().unwrap()
        ));
        let (config, lookups) = (config.unwrap(), Lookups::default());
        assert!(!lookups.user(&config, "root").await.groups.is_empty());
        assert!(lookups.try_user(&config, "root").await.is_err());
    }
}
