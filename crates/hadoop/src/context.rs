//! What every protocol's handler is given. It lasts for one active life.

use std::sync::Arc;

use warpline_config::{Config, HadoopConfig};
use warpline_service::{Active, AppTokens, DelegationStore, Error};

use crate::renewal::{RealIssuers, Renewer};
use crate::security::{ClientKeys, Delegations, KeyStore};

pub(crate) struct Context {
    pub(crate) active: Arc<Active>,
    pub(crate) keys: KeyStore,
    pub(crate) secure: Option<Secure>,
}

/// What there is only under Kerberos.
pub(crate) struct Secure {
    pub(crate) delegations: Arc<Delegations>,
    pub(crate) client_keys: ClientKeys,
    pub(crate) renewer: Arc<Renewer>,
}

impl Secure {
    pub(crate) async fn open(active: &Arc<Active>) -> Result<Option<Self>, Error> {
        let Some(login) = active.gate().login() else { return Ok(None) };
        let (client_keys, records) =
            ClientKeys::load(active.store(), settings(&active.config()).token_algorithm)?;
        active.write(records).await?;
        let delegations = Delegations::open(Arc::clone(active))?;
        active.spawn(Arc::clone(&delegations).sweep_from_now_on());
        let issuers = RealIssuers::new(Arc::clone(active), login.clone(), Arc::clone(&delegations));
        let renewer = Renewer::start(active, Box::new(issuers))?;
        active.attach(Arc::clone(&delegations) as Arc<dyn DelegationStore>);
        active.attach(Arc::clone(&renewer) as Arc<dyn AppTokens>);
        Ok(Some(Self { delegations, client_keys, renewer }))
    }
}

/// The listeners outlive a reload that drops Hadoop's settings, and then go by the defaults.
pub(crate) fn settings(config: &Config) -> &HadoopConfig {
    static DEFAULTS: std::sync::LazyLock<HadoopConfig> = std::sync::LazyLock::new(Default::default);
    config.hadoop.as_ref().unwrap_or(&DEFAULTS)
}
