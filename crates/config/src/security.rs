//! The settings of secure mode, and of the directories that groups come from.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use ipnet::IpNet;
use warpline_core::Acl;
use warpline_kerberos::{Login, NameRules};
use warpline_tls::KeyStore;

use crate::Config;

const DAY: Duration = Duration::from_secs(86_400);

#[derive(Clone, Debug, PartialEq)]
pub struct SecurityConfig {
    /// Set if the RPC ports demand a ticket or a token.
    pub kerberos: Option<KerberosConfig>,
    /// Set if the web port takes tickets.
    pub spnego: Option<SpnegoConfig>,
    pub name_rules: NameRules,
    /// A server offers all of these, and a client takes the first that is offered.
    pub protection: Vec<Protection>,
    /// A service without a list is open to all who may connect.
    pub services: BTreeMap<Service, ServiceList>,
    /// Whether the cluster's other web servers speak HTTPS, and whom they are checked against.
    pub https: bool,
    pub trust_store: Option<KeyStore>,
    pub delegation: DelegationConfig,
    pub renewal: RenewalConfig,
}

impl Default for SecurityConfig {
    fn default() -> Self {
        Self {
            kerberos: None,
            spnego: None,
            name_rules: NameRules::default(),
            protection: vec![Protection::Authentication],
            services: BTreeMap::new(),
            https: false,
            trust_store: None,
            delegation: DelegationConfig {
                renew_interval: DAY,
                max_life: 7 * DAY,
                key_interval: DAY,
            },
            renewal: RenewalConfig {
                namenode_principal: None,
                namenode_pattern: None,
                name_services: BTreeMap::new(),
                file_system: None,
                replace: false,
                replace_before: Duration::from_secs(3 * 3600),
                services_by_address: true,
                always_cancel: false,
                timeout: Duration::from_secs(60),
                plain_servers: Vec::new(),
            },
        }
    }
}

impl Config {
    /// Tries the keytab and the trust stores, which loading does not open.
    pub fn check_secure_mode(&self) -> anyhow::Result<()> {
        let security = self.security();
        let for_zookeeper = self.failover.iter().flat_map(|it| &it.kerberos).map(|it| &it.0);
        for keytab in security.kerberos.iter().map(|it| &it.keytab).chain(for_zookeeper) {
            let (login, written) = (keytab.login()?, &keytab.principal);
            let origin = format!("{written} is {} here", login.principal);
            login.check().map_err(|cause| match written.contains("_HOST") {
                true => anyhow::anyhow!("{origin}: {cause}"),
                false => cause.into(),
            })?;
        }
        let of_directories = self.groups.sources.iter().filter_map(|source| match source {
            GroupSource::Ldap(directory) => directory.trust_store.as_ref(),
            GroupSource::Machine => None,
        });
        let own = security.trust_store.iter().filter(|_| security.https);
        own.chain(of_directories).try_for_each(|store| store.trusted().map(drop))
    }
}

impl SecurityConfig {
    /// That of the cluster's other web servers.
    pub fn scheme(&self) -> &'static str {
        if self.https { "https" } else { "http" }
    }
}

/// A principal as it is written, with its keytab.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Keytab {
    pub principal: String,
    /// What `_HOST` stands for.
    pub host: String,
    pub file: PathBuf,
}

impl Keytab {
    /// It may ask the name service.
    pub fn login(&self) -> warpline_kerberos::Result<Login> {
        Login::new(&self.principal, &self.host, self.file.clone())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct KerberosConfig {
    pub keytab: Keytab,
    /// Who may register a node. Its `_HOST` is the caller's.
    pub node_principal: String,
}

#[derive(Clone, Debug, PartialEq)]
pub struct SpnegoConfig {
    pub keytab: Keytab,
    pub cookie_life: Duration,
    /// Holds what signs the cookie, if other servers are to take it too.
    pub secret_file: Option<PathBuf>,
    /// What anybody may read.
    pub open_paths: Vec<String>,
}

/// SASL's qualities of protection, by their bits in RFC 4752.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    Authentication = 1,
    Integrity = 2,
    Privacy = 4,
}

impl Protection {
    pub const ALL: [Self; 3] = [Self::Authentication, Self::Integrity, Self::Privacy];

    pub fn name(self) -> &'static str {
        match self {
            Self::Authentication => "authentication",
            Self::Integrity => "integrity",
            Self::Privacy => "privacy",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Service {
    Client,
    Master,
    Tracker,
    Admin,
    Failover,
}

impl Service {
    pub const ALL: [Self; 5] =
        [Self::Client, Self::Master, Self::Tracker, Self::Admin, Self::Failover];

    /// Its name in `warpline.toml`.
    pub fn name(self) -> &'static str {
        ["client", "master", "tracker", "admin", "failover"][self as usize]
    }

    /// What its keys in `hadoop-policy.xml` begin with.
    pub fn hadoop_prefix(self) -> &'static str {
        match self {
            Self::Client => "security.applicationclient.protocol",
            Self::Master => "security.applicationmaster.protocol",
            Self::Tracker => "security.resourcetracker.protocol",
            Self::Admin => "security.resourcemanager-administration.protocol",
            Self::Failover => "security.ha.service.protocol",
        }
    }
}

/// Who may use a service, and from where. A user `~NAME` stands for whomever NAME acts for.
#[derive(Clone, Debug, PartialEq)]
pub struct ServiceList {
    pub allow: Acl,
    pub block: Acl,
    pub hosts: HostList,
    pub blocked_hosts: HostList,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct HostList {
    pub networks: Vec<IpNet>,
    /// They are looked up when somebody calls.
    pub names: Vec<String>,
}

/// For the delegation tokens that we issue.
#[derive(Clone, Debug, PartialEq)]
pub struct DelegationConfig {
    pub renew_interval: Duration,
    pub max_life: Duration,
    pub key_interval: Duration,
}

/// For the tokens that applications bring.
#[derive(Clone, Debug, PartialEq)]
pub struct RenewalConfig {
    pub namenode_principal: Option<String>,
    /// A glob that other clusters' NameNodes fit.
    pub namenode_pattern: Option<String>,
    /// The NameNodes of each, as `host:port`.
    pub name_services: BTreeMap<String, Vec<String>>,
    /// Where new tokens come from: a name service, or `host:port`.
    pub file_system: Option<String>,
    /// Whether the manager may get tokens for users, and how long before an old one's last moment.
    pub replace: bool,
    pub replace_before: Duration,
    /// Whether a token names its NameNode by address, or by name.
    pub services_by_address: bool,
    pub always_cancel: bool,
    pub timeout: Duration,
    /// The key servers and timeline servers that may be shown our ticket without TLS, as `host:port`.
    pub plain_servers: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum GroupSource {
    Machine,
    Ldap(Box<LdapConfig>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct LdapConfig {
    /// Tried in turn.
    pub urls: Vec<String>,
    pub trust_store: Option<KeyStore>,
    /// Empty: no bind.
    pub bind_user: String,
    pub bind_password: String,
    pub bind_password_file: Option<PathBuf>,
    pub user_base: String,
    pub group_base: String,
    /// `{0}` is the user's name.
    pub user_filter: String,
    pub group_filter: String,
    /// The user's attributes that are `{0}`, `{1}` and so on in the group filter, which is then the whole filter.
    pub filter_attributes: Vec<String>,
    pub member_attribute: String,
    pub name_attribute: String,
    pub member_of_attribute: Option<String>,
    pub uid_attribute: String,
    pub gid_attribute: String,
    /// How many levels of groups in groups count.
    pub nesting: u32,
    pub timeout: Duration,
}
