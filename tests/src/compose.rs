//! The policy that a configuration names.

use warpline_capacity::Capacity;
use warpline_config::{Config, PolicyConfig};
use warpline_core::{Fifo, Policy};
use warpline_fair::Fair;

pub(crate) fn policy_of(config: &Config) -> Box<dyn Policy> {
    match &config.policy {
        PolicyConfig::Fifo => Box::new(Fifo),
        PolicyConfig::Fair(settings) => Box::new(Fair::new(settings.clone())),
        PolicyConfig::Capacity(settings) => Box::new(Capacity::new(settings.clone())),
    }
}
