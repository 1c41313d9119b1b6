//! What every protocol's handler is given.

use std::sync::Arc;

use warpline_config::{Config, HadoopConfig};
use warpline_core::ResourceTypes;
use warpline_engine::Engine;

use crate::log_status::LogStatus;
use crate::security::KeyStore;

pub(crate) struct Context {
    pub(crate) engine: Engine,
    pub(crate) keys: KeyStore,
    /// The web pages as others reach them, such as `http://rm.example:8088`.
    pub(crate) web_url: Arc<str>,
    pub(crate) log_status: LogStatus,
}

impl Context {
    pub(crate) async fn roll_keys(self: Arc<Self>) {
        self.keys.roll().await;
    }

    /// A reload may add types, so take them afresh for each call.
    pub(crate) fn types(&self) -> Arc<ResourceTypes> {
        Arc::clone(&self.engine.config().cluster.types)
    }
}

/// The listeners outlive a reload that drops Hadoop's settings, and then go by the defaults.
pub(crate) fn settings(config: &Config) -> &HadoopConfig {
    static DEFAULTS: std::sync::LazyLock<HadoopConfig> = std::sync::LazyLock::new(Default::default);
    config.hadoop.as_ref().unwrap_or(&DEFAULTS)
}
