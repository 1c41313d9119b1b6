//! Reads `warpline.toml`, or Hadoop's XML files, into one typed and validated [`Config`].
//!
//! Both formats become the same document, in which every value remembers its file, line and key. One reader gives that
//! document its meaning, so a converted file means the same, and every error names a place in the user's own files.

mod bundle;
mod config;
mod diagnostic;
mod document;
mod gpus;
mod hadoop;
mod provenance;
mod read;
mod restart;
mod security;
mod settings;
#[cfg(test)]
mod tests;

pub use bundle::{Bundle, Source, property_file};
pub use config::{Config, PolicyConfig};
pub use diagnostic::{Diagnostic, Invalid, Severity};
pub use hadoop::keys::is_classed;
pub use hadoop::state::QUEUE_STORE;
pub use provenance::{QueueSetting, SettingSource};
pub use security::{
    DelegationConfig, GroupSource, HostList, KerberosConfig, Keytab, LdapConfig, Protection,
    RenewalConfig, SecurityConfig, Service, ServiceList, SpnegoConfig,
};
pub use settings::{
    FailoverConfig, GroupsConfig, HadoopConfig, HadoopState, HistoryConfig, Hosts, LivenessConfig,
    NodeConfig, NodeResource, ProxyUser, ServerConfig, TlsConfig, TokenAlgorithm, Topology,
};
