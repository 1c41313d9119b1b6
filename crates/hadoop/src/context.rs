//! What every protocol's handler is given. It lasts for one active life.

use std::sync::Arc;

use warpline_config::{Config, HadoopConfig};
use warpline_service::Active;

use crate::security::KeyStore;

pub(crate) struct Context {
    pub(crate) active: Arc<Active>,
    pub(crate) keys: KeyStore,
}

/// The listeners outlive a reload that drops Hadoop's settings, and then go by the defaults.
pub(crate) fn settings(config: &Config) -> &HadoopConfig {
    static DEFAULTS: std::sync::LazyLock<HadoopConfig> = std::sync::LazyLock::new(Default::default);
    config.hadoop.as_ref().unwrap_or(&DEFAULTS)
}
