//! The settings that are not the scheduler's.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use ipnet::IpNet;
use warpline_core::Acl;
use warpline_tls::Identity;

use crate::security::{GroupSource, HostList, Keytab, SecurityConfig};

const DAY: Duration = Duration::from_secs(86_400);

/// The embedded node.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeConfig {
    pub name: Option<String>,
    /// `None`: this machine's.
    pub memory_mb: Option<u64>,
    /// `None`: this machine's.
    pub vcores: Option<u64>,
    pub resources: Vec<NodeResource>,
    pub attributes: warpline_core::Attributes,
    /// The time between TERM and KILL.
    pub kill_grace: Duration,
    pub enforce_memory: bool,
    /// Of each run, with their threads, where it has a cgroup.
    pub max_processes: Option<u64>,
    /// Whether a server that runs as root runs each job under its submitter's account.
    pub switch_account: bool,
    /// Whether other users' jobs may run under the server's own account, where it does not switch.
    pub shared_account: bool,
}

impl Default for NodeConfig {
    fn default() -> Self {
        Self {
            name: None,
            memory_mb: None,
            vcores: None,
            resources: Vec::new(),
            attributes: Default::default(),
            kill_grace: Duration::from_secs(5),
            enforce_memory: true,
            max_processes: Some(16_384),
            switch_account: true,
            shared_account: false,
        }
    }
}

/// What the embedded node has of one custom resource type.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeResource {
    /// One of the cluster's resource types.
    pub name: String,
    pub amount: u64,
    /// Empty, or one id for each unit.
    pub devices: Vec<String>,
    /// The environment variable that tells a run its devices.
    pub variable: Option<String>,
}

impl NodeResource {
    /// The variable that tells a run its GPUs.
    pub const GPU_VARIABLE: &str = "CUDA_VISIBLE_DEVICES";

    pub fn is_gpu(type_name: &str) -> bool {
        matches!(type_name.rsplit('/').next(), Some("gpu" | "gpus"))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct ServerConfig {
    /// `host:port`.
    pub listen: Option<String>,
    pub data_dir: Option<PathBuf>,
    pub trust_networks: Vec<IpNet>,
    /// Names, besides its own, that a browser may use for the server.
    pub allowed_hosts: Vec<String>,
    /// Hosts, besides the nodes, on which the web proxy may call a master.
    pub proxy_hosts: Vec<String>,
    pub tls: Option<Identity>,
    pub acls_enabled: bool,
    pub admins: Acl,
    /// Who else may look into and change every application.
    pub app_admins: Acl,
    /// The accounts that the Unix socket lets in. `None`: the server's own.
    pub local_users: Option<Acl>,
    /// Off, REST takes no applications but the jobs of those who show a token.
    pub rest_submissions: bool,
    /// On, listings have only the applications that the caller may look into.
    pub private_listings: bool,
    /// Off, the pages only show.
    pub page_actions: bool,
    pub max_tags: Option<usize>,
    /// Where it is set, a tag is also held to printable ASCII.
    pub max_tag_length: Option<usize>,
    /// The most queues that get metrics of their own.
    pub max_queue_metrics: Option<usize>,
}

impl Default for ServerConfig {
    fn default() -> Self {
        Self {
            listen: None,
            data_dir: None,
            trust_networks: Vec::new(),
            allowed_hosts: Vec::new(),
            proxy_hosts: Vec::new(),
            tls: None,
            acls_enabled: true,
            admins: Acl::nobody(),
            app_admins: Acl::nobody(),
            local_users: None,
            rest_submissions: true,
            private_listings: false,
            page_actions: true,
            max_tags: None,
            max_tag_length: None,
            max_queue_metrics: None,
        }
    }
}

impl ServerConfig {
    /// Who may look into and change every application, by either list.
    pub fn managers_of_apps(&self) -> Acl {
        let (mut acl, more) = (self.admins.clone(), self.app_admins.clone());
        acl.everybody |= more.everybody;
        acl.users.extend(more.users);
        acl.groups.extend(more.groups);
        acl
    }
}

/// PEM files.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TlsConfig {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

/// How much of the past is kept.
#[derive(Clone, Debug, PartialEq)]
pub struct HistoryConfig {
    pub max_age: Duration,
    /// Finished applications on disk.
    pub max_applications: usize,
    /// Finished applications in memory, and so in listings.
    pub max_in_memory: usize,
    pub max_config_versions: usize,
    /// The bytes that are kept of each output of each try.
    pub max_output: u64,
    /// The time between the backups that the server makes by itself.
    pub backup_interval: Option<Duration>,
}

impl Default for HistoryConfig {
    fn default() -> Self {
        Self {
            max_age: 30 * DAY,
            max_applications: 100_000,
            max_in_memory: 1000,
            max_config_versions: 100,
            max_output: 1 << 30,
            backup_interval: Some(Duration::from_secs(3600)),
        }
    }
}

/// How long nodes are waited for.
#[derive(Clone, Debug, PartialEq)]
pub struct LivenessConfig {
    /// A node that is silent for this time is lost.
    pub node_expiry: Duration,
    /// How long scheduling waits after a restart for the known nodes to report.
    pub recovery_wait: Duration,
}

impl Default for LivenessConfig {
    fn default() -> Self {
        Self { node_expiry: Duration::from_secs(600), recovery_wait: Duration::from_secs(10) }
    }
}

/// `None` leaves an amount as the node says.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeSize {
    pub memory_mb: Option<u64>,
    pub vcores: Option<u64>,
    /// After which containers that no longer fit are preempted.
    pub timeout: Option<Duration>,
}

impl NodeSize {
    pub fn over(&self, own: &warpline_core::Resources) -> warpline_core::Resources {
        (own.clone())
            .with(warpline_core::MEMORY, self.memory_mb.unwrap_or(own.memory()))
            .with(warpline_core::VCORES, self.vcores.unwrap_or(own.vcores()))
    }
}

/// Hadoop's RPC listeners. Addresses are `host:port`.
#[derive(Clone, Debug, PartialEq)]
pub struct HadoopConfig {
    pub client: String,
    pub scheduler: String,
    pub tracker: String,
    pub admin: String,
    /// Where clients and masters are told to find the web pages.
    pub web_address: String,
    /// A separate web proxy, if the cluster has one.
    pub proxy_address: Option<String>,
    pub heartbeat_interval: Duration,
    /// For the keys of container and node tokens.
    pub key_roll_interval: Duration,
    /// For the key of masters' tokens.
    pub master_key_roll_interval: Duration,
    pub token_algorithm: TokenAlgorithm,
    pub token_key_bits: u32,
    pub log_aggregation: bool,
    /// From an application's end until nodes that have not gathered its logs count as late.
    pub log_aggregation_timeout: Duration,
    /// Whether NodeManagers choose their own labels.
    pub own_labels: bool,
    /// Whether an application's queue is given by the last part of its name, as the capacity scheduler did until Hadoop 3.3.
    pub short_queue_names: bool,
    /// If set, each scheduling request stands by itself, and is rejected after so many tries.
    pub placement_tries: Option<u32>,
    pub profiles: BTreeMap<String, warpline_core::Resources>,
    /// By node id. These go before what the nodes say.
    pub node_sizes: BTreeMap<String, NodeSize>,
    /// For a graceful drain that names no deadline. `None`: wait for ever.
    pub decommission_timeout: Option<Duration>,
    pub max_frame_bytes: usize,
    /// Whether the web port believes `user.name`, as the RPC ports believe their callers.
    pub simple_web: bool,
    /// Whether it then also serves a request that names nobody.
    pub anonymous: bool,
    /// By the name of whoever acts for others.
    pub proxy_users: BTreeMap<String, ProxyUser>,
    /// The user of a web request that names none.
    pub static_user: String,
    pub security: SecurityConfig,
    pub state: HadoopState,
    /// The site files' `yarn.*` properties, with variables replaced. Empty when read from TOML.
    pub properties: BTreeMap<String, String>,
}

impl Default for HadoopConfig {
    fn default() -> Self {
        Self {
            client: "127.0.0.1:8032".to_owned(),
            scheduler: "127.0.0.1:8030".to_owned(),
            tracker: "127.0.0.1:8031".to_owned(),
            admin: "127.0.0.1:8033".to_owned(),
            web_address: "127.0.0.1:8088".to_owned(),
            proxy_address: None,
            heartbeat_interval: Duration::from_secs(1),
            key_roll_interval: DAY,
            master_key_roll_interval: DAY,
            token_algorithm: TokenAlgorithm::HmacSha1,
            token_key_bits: 64,
            log_aggregation: false,
            log_aggregation_timeout: Duration::from_secs(600),
            own_labels: false,
            short_queue_names: false,
            placement_tries: None,
            profiles: BTreeMap::new(),
            node_sizes: BTreeMap::new(),
            decommission_timeout: Some(Duration::from_secs(3600)),
            max_frame_bytes: 128 << 20,
            simple_web: false,
            anonymous: true,
            proxy_users: BTreeMap::new(),
            static_user: "dr.who".to_owned(),
            security: SecurityConfig::default(),
            state: HadoopState::NotKept,
            properties: BTreeMap::new(),
        }
    }
}

/// Where Hadoop's own manager keeps its state, by Hadoop's files.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum HadoopState {
    #[default]
    NotKept,
    Folder(PathBuf),
    ZooKeeper {
        /// How to reach it.
        ensemble: Box<FailoverConfig>,
        /// How many of an application id's last digits are a level of their own.
        split: usize,
        /// Whether a pair keeps it current.
        mirror: bool,
    },
    /// Where Warpline cannot read it, in words.
    Elsewhere(String),
}

/// This server as one of several, of which ZooKeeper keeps one active.
#[derive(Clone, Debug, PartialEq)]
pub struct FailoverConfig {
    /// `host:port` with commas between, and perhaps a path to work under at the end.
    pub zookeeper: String,
    pub cluster: String,
    /// Each one's web address, as `host:port`, by id.
    pub members: BTreeMap<String, String>,
    pub id: String,
    pub session_timeout: Duration,
    /// Both as Hadoop spells them: entries with commas between, or `@` and a file.
    pub auth: Option<String>,
    pub acl: String,
    /// With it, ZooKeeper is reached over TLS.
    pub tls_authority: Option<PathBuf>,
    pub tls_identity: Option<TlsConfig>,
    /// Whom to log in as, and the principal of ZooKeeper's servers.
    pub kerberos: Option<(Keytab, String)>,
    pub election_path: String,
    pub log_path: String,
    pub hadoop_store_path: String,
}

impl Default for FailoverConfig {
    fn default() -> Self {
        Self {
            zookeeper: String::new(),
            cluster: String::new(),
            members: BTreeMap::new(),
            id: String::new(),
            session_timeout: Duration::from_secs(10),
            auth: None,
            acl: "world:anyone:rwcda".to_owned(),
            tls_authority: None,
            tls_identity: None,
            kerberos: None,
            election_path: "/yarn-leader-election".to_owned(),
            log_path: "/warpline".to_owned(),
            hadoop_store_path: "/rmstore".to_owned(),
        }
    }
}

/// What signs Hadoop's tokens. Every node must use the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenAlgorithm {
    HmacSha1,
    HmacSha256,
    HmacSha512,
}

/// For whom one user may act, and from where.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProxyUser {
    pub users: Acl,
    pub hosts: HostList,
}

/// How a host's rack is found.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Topology {
    /// One rack.
    #[default]
    Flat,
    /// A program that prints a host's rack.
    Script { path: PathBuf },
    /// Racks by address, or by host name in lower case.
    Table(BTreeMap<String, String>),
}

/// Which hosts may be nodes. Names are in lower case.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hosts {
    /// Empty: all.
    pub include: BTreeSet<String>,
    /// Each with the time it has to drain, if it has its own.
    pub exclude: BTreeMap<String, Option<Duration>>,
    /// An include file that is named and not there. See [`crate::Config::servable`].
    pub missing_include: Option<PathBuf>,
}

impl Hosts {
    /// Whether a host known by these names and addresses may be a node.
    pub fn admits(&self, names: &[&str]) -> bool {
        let names: Vec<String> = names.iter().map(|name| name.to_lowercase()).collect();
        (self.include.is_empty() || names.iter().any(|name| self.include.contains(name)))
            && !names.iter().any(|name| self.exclude.contains_key(name))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct GroupsConfig {
    /// Groups by user, the primary one first. For these users the system is not asked.
    pub users: BTreeMap<String, Vec<String>>,
    /// How long the system's answer is kept.
    pub cache: Duration,
    pub sources: Vec<GroupSource>,
    /// Whether all sources count, or only the first that has any group for a user.
    pub combined: bool,
}

impl Default for GroupsConfig {
    fn default() -> Self {
        Self {
            users: BTreeMap::new(),
            cache: Duration::from_secs(300),
            sources: vec![GroupSource::Machine],
            combined: true,
        }
    }
}
