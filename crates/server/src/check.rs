//! What a start would refuse in a configuration that has loaded, short of taking a port or the data folder.

use warpline_config::{Config, Invalid};
use warpline_core::Scheduler;
use warpline_http::{Spnego, tls};

pub fn check(config: &Config) -> Result<(), Invalid> {
    let refused = |error: anyhow::Error| config.refused(format!("{error:#}"));
    config.server.tls.as_ref().map(tls::acceptor).transpose().map_err(refused)?;
    config.check_secure_mode().and_then(|()| Spnego::new(config)).map_err(refused)?;
    let failover = config.failover.as_ref().map(warpline_service::zookeeper_settings);
    failover.map(|it| it.check()).transpose().map_err(|error| config.refused(error))?;
    let scheduler = Scheduler::new(config.cluster.clone(), config.new_policy(), 0);
    scheduler.map(drop).map_err(|refusal| config.refused(refusal))
}
