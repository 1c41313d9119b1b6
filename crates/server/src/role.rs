//! Makes this server the active one, as often as it is asked to. [`Service::stand_by`] is the way back.

use std::path::PathBuf;
use std::sync::Arc;

use warpline_config::Config;
use warpline_core::Policy;
use warpline_engine::{Engine, Options};
use warpline_failover::HeldZnodes;
use warpline_hadoop::RpcServer;
use warpline_service::{Active, Service};
use warpline_store::Store;

/// What outlasts an active life.
pub(crate) struct Host {
    pub(crate) service: Service,
    pub(crate) store: Store,
    pub(crate) data_dir: PathBuf,
    pub(crate) policy: fn(&Config) -> Box<dyn Policy>,
    /// The web server as this machine reaches it, and as others do.
    pub(crate) url: String,
    pub(crate) public_url: Arc<str>,
    pub(crate) serves_rpc: bool,
}

impl Host {
    /// Recovers from `store`, which is its own or that behind a log, and lets callers in. After an error it is a standby.
    pub(crate) async fn activate(
        &self,
        store: Store,
        config: Config,
        hadoop: Option<HeldZnodes>,
    ) -> anyhow::Result<Arc<Active>> {
        self.service.stand_by().await;
        if config.hadoop.is_some() {
            let (store, config, folder) = (store.clone(), config.clone(), self.data_dir.clone());
            let take_over =
                move || warpline_hadoop::take_over(&store, &config, &folder, hadoop.as_ref());
            tokio::task::spawn_blocking(take_over).await??;
        }
        let mut options = Options::new(config, &self.data_dir, self.policy);
        options.run_env.insert("WARPLINE_SERVER".into(), self.url.clone());
        let engine = tokio::task::spawn_blocking(|| Engine::start(store, options)).await??;
        let active = Active::begin(engine.clone(), self.public_url.clone(), &self.data_dir)
            .inspect_err(|_| engine.stop())?;
        self.service.pair().into_iter().for_each(|pair| active.attach(Arc::clone(pair)));
        if self.serves_rpc
            && let Err(error) = RpcServer::prepare(&active).await
        {
            active.end().await;
            return Err(error.into());
        }
        self.service.activate(Arc::clone(&active)).await;
        Ok(active)
    }
}
