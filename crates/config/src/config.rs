//! A whole configuration, and the ways to load one.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use warpline_capacity::{Capacity, CapacitySettings};
use warpline_core::{ClusterSpec, Dialect, Fifo, Policy, ResourceTypes, Resources};
use warpline_fair::{Fair, FairSettings};

use crate::bundle::{Bundle, Files, Source};
use crate::diagnostic::{Diagnostic, Invalid, Origin, Report};
use crate::document::{Table, Value, parse_toml, same_key, write_toml};
use crate::hadoop::Translation;
use crate::read::{Context, read};
use crate::security::SecurityConfig;
use crate::settings::{
    FailoverConfig, GroupsConfig, HadoopConfig, HadoopState, HistoryConfig, Hosts, LivenessConfig,
    NodeConfig, ServerConfig, Topology,
};
use crate::{bundle, hadoop};

/// The parser keeps every token, which can take a hundred times the file's size.
const MAX_TOML_BYTES: usize = 8 << 20;

#[derive(Clone, Debug)]
pub struct Config {
    pub cluster: ClusterSpec,
    pub policy: PolicyConfig,
    /// `None` when the embedded node is off.
    pub node: Option<NodeConfig>,
    pub server: ServerConfig,
    pub history: HistoryConfig,
    pub liveness: LivenessConfig,
    /// `None` when Hadoop's RPC is off.
    pub hadoop: Option<HadoopConfig>,
    /// `None` for a single server.
    pub failover: Option<FailoverConfig>,
    /// Which of several managers the files were read as. A reload keeps it.
    pub member: Option<String>,
    pub topology: Topology,
    pub hosts: Hosts,
    pub groups: GroupsConfig,
    /// Whether to reload when the files change.
    pub watch: bool,
    pub warnings: Vec<Diagnostic>,
    /// What this was read from.
    pub bundle: Bundle,
    pub(crate) document: Arc<Table>,
}

/// The policy in force, with its cluster-wide settings. Its settings for each queue are in the queue tree.
#[derive(Clone, Debug)]
pub enum PolicyConfig {
    Fifo,
    Fair(FairSettings),
    Capacity(CapacitySettings),
}

impl PolicyConfig {
    /// The value of the key `policy`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Fifo => "fifo",
            Self::Fair(_) => "fair",
            Self::Capacity(_) => "capacity",
        }
    }
}

impl Default for Config {
    /// One queue, and this machine as the node.
    fn default() -> Self {
        Self::from_bundle(&Bundle::default()).expect("an empty configuration is valid")
    }
}

/// What a load takes from elsewhere than its files.
#[derive(Default)]
pub(crate) struct Overrides<'a> {
    types_in_use: Option<&'a ResourceTypes>,
    member: Option<&'a str>,
    policy: Option<&'a str>,
    total: Option<&'a Resources>,
    /// The files that are in force. One that has vanished is an error, not a return to the defaults.
    replaces: Option<&'a Bundle>,
}

impl Config {
    /// The policy that it names.
    pub fn new_policy(&self) -> Box<dyn Policy> {
        match &self.policy {
            PolicyConfig::Fifo => Box::new(Fifo),
            PolicyConfig::Fair(settings) => Box::new(Fair::new(settings.clone())),
            PolicyConfig::Capacity(settings) => Box::new(Capacity::new(settings.clone())),
        }
    }

    /// What each queue gets of `total` when every queue is busy, by its full name. It is empty where the policy has no shares.
    pub fn steady_shares(&self, total: &Resources) -> HashMap<String, Resources> {
        match &self.policy {
            PolicyConfig::Fair(settings) => {
                let figures = warpline_fair::resolve(&self.cluster, settings, "", total);
                figures
                    .into_iter()
                    .map(|queue| (queue.name, queue.steady_share.min(&queue.max)))
                    .collect()
            }
            PolicyConfig::Capacity(settings) => {
                let figures = warpline_capacity::resolve(&self.cluster, settings, "", total);
                figures.into_iter().map(|queue| (queue.name, queue.guarantee)).collect()
            }
            PolicyConfig::Fifo => HashMap::new(),
        }
    }

    /// A queue's full name as Hadoop's clients are told it in reports on applications.
    pub fn queue_for_clients<'a>(&self, full_name: &'a str) -> &'a str {
        let is_short = self.hadoop.as_ref().is_some_and(|hadoop| hadoop.short_queue_names);
        full_name.rsplit_once('.').filter(|_| is_short).map_or(full_name, |(_, last)| last)
    }

    pub fn load(source: &Source) -> Result<Self, Invalid> {
        load(Files::on_disk(source), &Overrides::default())
    }

    /// Loads without touching the disk.
    pub fn from_bundle(bundle: &Bundle) -> Result<Self, Invalid> {
        load(Files::replay(bundle), &Overrides::default())
    }

    pub fn from_toml(text: &str) -> Result<Self, Invalid> {
        const NAME: &str = "warpline.toml";
        Self::from_bundle(&Bundle::new(Source::Toml(NAME.into())).with_file(NAME, text))
    }

    /// Refuses what may be checked away from its cluster, but must not be put in force.
    pub fn servable(self) -> Result<Self, Invalid> {
        let report = Report::default();
        if let Some(path) = &self.hosts.missing_include {
            let message = "no such file, and without this include file any host could join";
            report.error(&bundle::origin(path), message);
        }
        report.finish().map(|_| self)
    }

    /// Reads the files again. The resource types of this configuration keep their indexes.
    pub fn reload(&self) -> Result<Self, Invalid> {
        let overrides = Overrides { replaces: Some(&self.bundle), ..self.kept() };
        load(Files::on_disk(self.bundle.source()), &overrides)
    }

    /// As [`Config::reload`], from other files.
    pub fn reload_from(&self, bundle: &Bundle) -> Result<Self, Invalid> {
        load(Files::replay(bundle), &self.kept())
    }

    /// Other files by themselves, but as this member reads them.
    pub fn member_view(&self, bundle: &Bundle) -> Result<Self, Invalid> {
        load(
            Files::replay(bundle),
            &Overrides { member: self.member.as_deref(), ..Overrides::default() },
        )
    }

    /// The same files, as the member with this id reads them.
    pub fn as_member(&self, id: &str) -> Result<Self, Invalid> {
        let overrides = Overrides { member: Some(id), ..self.kept() };
        let config = load(Files::replay(&self.bundle), &overrides)?;
        match config.member {
            Some(_) => Ok(config),
            None => Err(config.refused(format!(
                "there is no member {id}: set yarn.resourcemanager.ha.enabled, or add [failover]"
            ))),
        }
    }

    /// The same files, as if they named another policy.
    pub fn with_policy(&self, policy: &str) -> Result<Self, Invalid> {
        load(Files::replay(&self.bundle), &Overrides { policy: Some(policy), ..self.kept() })
    }

    /// The same files, with the warnings that depend on the size of the cluster too.
    pub fn for_cluster_of(&self, total: &Resources) -> Result<Self, Invalid> {
        let overrides =
            Overrides { policy: Some(self.policy.name()), total: Some(total), ..self.kept() };
        load(Files::replay(&self.bundle), &overrides)
    }

    /// Those of secure mode, which is off without Hadoop's RPC.
    pub fn security(&self) -> &SecurityConfig {
        static OFF: LazyLock<SecurityConfig> = LazyLock::new(SecurityConfig::default);
        self.hadoop.as_ref().map_or(&OFF, |hadoop| &hadoop.security)
    }

    /// A `warpline.toml` that means the same.
    pub fn to_toml(&self) -> String {
        write_toml(&self.document)
    }

    /// The same, to be shown.
    pub fn to_toml_without_secrets(&self) -> String {
        let mut document = Table::clone(&self.document);
        hide_secrets(&mut document);
        write_toml(&document)
    }

    /// This configuration refused, for a fault that only its user can find.
    pub fn refused(&self, cause: impl ToString) -> Invalid {
        let report = Report::default();
        let path = self.bundle.source().path().unwrap_or(Path::new("defaults"));
        report.error(&bundle::origin(path), cause.to_string());
        let mut invalid = report.finish().expect_err("it has an error");
        invalid.diagnostics.extend(self.warnings.iter().cloned());
        invalid
    }

    fn kept(&self) -> Overrides<'_> {
        Overrides {
            types_in_use: Some(&self.cluster.types),
            member: self.member.as_deref(),
            ..Overrides::default()
        }
    }
}

fn hide_secrets(table: &mut Table) {
    const SECRETS: [&str; 5] =
        ["auth", "bind_password", "tls_key_password", "tls_store_password", "trust_store_password"];
    for (key, node) in &mut table.entries {
        match &mut node.value {
            Value::Table(inner) => hide_secrets(inner),
            value if SECRETS.iter().any(|secret| same_key(key, secret)) => {
                *value = "(not shown)".into()
            }
            _ => {}
        }
    }
}

fn load(files: Files, overrides: &Overrides) -> Result<Config, Invalid> {
    let report = Report::default();
    let config = interpret(&files, overrides, &report);
    let bundle = files.into_bundle();
    for lost in overrides.replaces.iter().flat_map(|earlier| bundle.lost_since(earlier)) {
        report.error(&bundle::origin(lost), "no such file");
    }
    let warnings = report.finish()?;
    Ok(Config { warnings, bundle, ..config.expect("reading stops early only after an error") })
}

pub(crate) fn interpret(files: &Files, overrides: &Overrides, report: &Report) -> Option<Config> {
    let source = files.source();
    let path = source.path().unwrap_or(Path::new("warpline.toml"));
    let file = bundle::origin(path);
    let folder =
        if matches!(source, Source::HadoopDir(_)) { path } else { path.parent().unwrap_or(path) };
    let plain = |document| Translation {
        state: HadoopState::NotKept,
        document,
        dialect: Dialect::Toml,
        properties: Default::default(),
        member: None,
    };
    let Translation { mut document, dialect, properties, member, state } = match &source {
        Source::Defaults => plain(Table::default()),
        Source::Toml(_) => plain(toml_file(path, &file, files, report)?),
        Source::HadoopDir(_) => hadoop::translate_folder(path, overrides.member, files, report)?,
        Source::HadoopFile(_) => hadoop::translate_file(path, overrides.member, files, report)?,
    };
    if let Some(policy) = overrides.policy {
        document.entries.retain(|(key, _)| !same_key(key, "policy"));
        document.push("policy", policy, &file.with_key("policy"));
    }
    let context = Context {
        files,
        report,
        folder,
        types_in_use: overrides.types_in_use,
        member: overrides.member,
        dialect,
        total: overrides.total,
    };
    let mut config = read(document, &file, &context);
    config.member = config.member.or(member);
    if let Some(hadoop) = &mut config.hadoop {
        (hadoop.properties, hadoop.state) = (properties, state);
        if let HadoopState::ZooKeeper { ensemble, .. } = &mut hadoop.state {
            ensemble.kerberos = config.failover.as_ref().and_then(|it| it.kerberos.clone());
        }
    }
    Some(config)
}

fn toml_file(path: &Path, file: &Origin, files: &Files, report: &Report) -> Option<Table> {
    let text = bundle::decode(&files.required(path, report)?, file, report)?;
    if text.trim_start().starts_with('<') {
        report.error(
            file,
            "this is XML, not TOML; give one of Hadoop's files a name that ends in .xml",
        );
        return None;
    }
    if text.len() > MAX_TOML_BYTES {
        report.error(file, format!("a TOML file may hold {} MiB", MAX_TOML_BYTES >> 20));
        return None;
    }
    if text.trim().is_empty() {
        report.warn(file, "the file is empty, so every setting has its default");
    }
    // Text pasted from a web page has no-break spaces, which nobody can see.
    parse_toml(&text.replace('\u{a0}', " ").replace("\r\n", "\n").replace('\r', "\n"), file, report)
}
