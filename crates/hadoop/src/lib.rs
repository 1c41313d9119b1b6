//! Hadoop's RPC and the YARN protocols, so that stock NodeManagers, masters and clients take Warpline for
//! their ResourceManager.
//!
//! Each protocol translates its calls for the engine and holds no scheduling rule. Tokens are signed, and
//! messages encoded, on the runtime's threads, never on the scheduler's.

mod admin;
mod caller;
mod client;
mod context;
mod convert;
mod error;
mod launcher;
mod log_status;
mod master;
mod messages;
mod ports;
mod rpc;
mod runs;
mod security;
#[cfg(feature = "stand-in")]
pub mod stand_in;
#[cfg(test)]
mod tests;
mod tracker;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use log_status::{Aggregation, LogStatus};
pub use ports::{Addresses, RpcServer, StartError};
pub use runs::RemoteRuns;

/// What these locks guard is whole between any two statements, so poison carries no news.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
