//! Hadoop's RPC and the YARN protocols, so that stock NodeManagers, masters and clients take Warpline for
//! their ResourceManager.
//!
//! Each protocol translates its calls for the service and holds no rule. Tokens are signed, and
//! messages encoded, on the runtime's threads, never on the scheduler's.

mod admin;
mod attributes;
mod claim;
mod client;
mod context;
mod convert;
mod error;
mod ha;
mod java;
mod launcher;
mod master;
pub mod messages;
mod outbound;
mod pacing;
mod ports;
mod profiles;
mod renewal;
mod rpc;
mod runs;
mod security;
mod switch;
#[cfg(test)]
mod tests;
mod tracker;

pub use ports::{Addresses, RpcServer, StartError};
pub use rpc::client::{CallError, Client, Offer};
pub use switch::{
    Figure, Preflight, QueueFigures, SwitchError, preflight, take_over, watch_hadoop,
};
