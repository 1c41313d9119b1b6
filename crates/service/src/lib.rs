//! What a caller may do and see, once for all front ends. It is their only way to the engine.
//!
//! A front end keeps the [`Service`], takes its [`Active`] life for a request or a connection, and makes the
//! [`Principal`] into a [`Caller`]. What needs a right is a call of the caller's; the rest are the life's.

mod access;
mod active;
mod audit;
mod bookings;
mod calls;
mod delegation;
mod filter;
mod followers;
mod gate;
mod jobs;
mod pair;
mod principal;
pub mod reports;
mod role;
mod sessions;
mod submission;
#[cfg(test)]
mod tests;
mod tokens;
pub mod trend;
mod visibility;

pub use access::Caller;
pub use active::{Active, RemoteOutput};
pub use audit::AuditEntry;
pub use delegation::{AppTokens, Delegation, DelegationStore};
pub use filter::{APP_STATES, AppFilter, choice, choices, page_size};
pub use followers::News;
pub use gate::Gate;
pub use jobs::Repeat;
pub use pair::{AskActive, Pair, zookeeper_settings};
pub use principal::{Principal, Proof, check_peer};
pub use role::{Found, Service};
pub use sessions::{SESSION_LIFE, token_of};
pub use submission::{YarnSubmission, given};
pub use tokens::TOKEN_PREFIX;
pub use visibility::{Seen, Viewer};
pub use warpline_engine::{
    AppDetail, BRIEF_PATIENCE, Candidate, Changes, ClusterSnapshot, ConfigVersion, DAY,
    Decommission, DryRun, EngineError as Error, ErrorKind, Event, FORECAST_PATIENCE, Handover,
    Heartbeat, HeartbeatReply, JobTexts, LabelChange, Launch, LaunchSpec, Launcher, LocalFile,
    NodeOrder, NodeRegistration, Preview, RefusedReload, Reloaded, Signal, Utilisation,
    default_job_name, is_live, last_start, lock, next_epoch, now, own_account,
};
pub use warpline_failover::Status;
pub use warpline_metrics::RenewalFigures;
pub use warpline_metrics::RpcActivity;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Runs work whose cost grows with the cluster where it holds up no other request.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| ErrorKind::Internal.because(error))
}

pub fn random_bytes(count: usize) -> Vec<u8> {
    let mut bytes = vec![0; count];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}
